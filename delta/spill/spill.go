// Package spill parks column batches in a temporary file, for work that
// outgrows its memory budget.
package spill

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"os"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"deltafs/delta/column"
	"deltafs/delta/fault"
	"deltafs/delta/schema"
)

// File holds batches until it is closed. It is safe for concurrent use, and
// touches the disk only once something is appended.
type File struct {
	dir string

	mu   sync.Mutex
	file *os.File
	size int64
}

// Ref locates one batch in a File.
type Ref struct {
	// Rows is the number of rows in the batch.
	Rows int

	offset int64
	length int
	sum    uint32
}

const largeTempDir = "/var/tmp"

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	buffers    = sync.Pool{New: func() any { return new([]byte) }}
)

// New returns an empty File in dir, which is as for Temp.
func New(dir string) *File { return &File{dir: dir} }

// Temp creates a file with no name in dir, so that not even a crash leaves it behind.
// An empty dir means $TMPDIR, or else /var/tmp, since /tmp is often held in memory.
func Temp(dir string) (*os.File, error) {
	if dir == "" && os.Getenv("TMPDIR") == "" && unix.Access(largeTempDir, unix.W_OK) == nil {
		dir = largeTempDir
	}
	file, err := os.CreateTemp(dir, "deltafs-spill-")
	if err != nil {
		return nil, fmt.Errorf("create a temporary file (TMPDIR chooses where): %w", err)
	}
	if err := os.Remove(file.Name()); err != nil {
		_ = file.Close()
		return nil, err
	}
	return file, nil
}

// Append stores a copy of b, which must have all its leaves.
func (f *File) Append(b *column.Batch) (Ref, error) {
	buffer := buffers.Get().(*[]byte)
	defer buffers.Put(buffer)
	data := (*buffer)[:0]
	for _, v := range b.Leaves {
		data = appendVector(data, v)
	}
	*buffer = data

	file, offset, err := f.reserve(len(data))
	if err != nil {
		return Ref{}, err
	}
	if _, err := file.WriteAt(data, offset); err != nil {
		return Ref{}, fmt.Errorf("spill to a temporary file (TMPDIR chooses where): %w", err)
	}
	return Ref{Rows: b.Rows, offset: offset, length: len(data), sum: crc32.Checksum(data, castagnoli)}, nil
}

func (f *File) reserve(length int) (file *os.File, offset int64, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.file == nil {
		if f.file, err = Temp(f.dir); err != nil {
			return nil, 0, err
		}
	}
	offset = f.size
	f.size += int64(length)
	return f.file, offset, nil
}

// Read returns a batch that was appended with schema s. The caller owns it.
func (f *File) Read(ref Ref, s *schema.Schema) (*column.Batch, error) {
	f.mu.Lock()
	file := f.file
	f.mu.Unlock()

	// Allocated as words, since the vectors point into it.
	data := cast[byte](make([]int64, ref.length/alignment))
	if _, err := file.ReadAt(data, ref.offset); err != nil {
		return nil, fmt.Errorf("read back a temporary file: %w", err)
	}
	if crc32.Checksum(data, castagnoli) != ref.sum {
		return nil, fault.New(fault.Corrupt, "temporary file %s did not return what was written to it; check that disk", file.Name())
	}
	b := &column.Batch{Schema: s, Rows: ref.Rows, Leaves: make([]*column.Vector, len(s.Leaves))}
	for i, leaf := range s.Leaves {
		b.Leaves[i] = readVector(&data, leaf)
	}
	return b, nil
}

// Close frees the disk space.
func (f *File) Close() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.file == nil {
		return nil
	}
	file := f.file
	f.file, f.size = nil, 0
	return file.Close()
}

// A vector is stored as its length and seven slices, each one its byte count
// and its memory, padded so that the next can be used where it lies. A sparse
// vector's numbers are stored without the slots of its nulls.
const alignment = 8

func appendVector(dst []byte, v *column.Vector) []byte {
	if v.Codes != nil && v.Values.Len() > v.Len {
		v = v.Flat()
	}
	values := v.Values
	dst = binary.NativeEndian.AppendUint64(dst, uint64(v.Len))
	dst = appendSlice(dst, v.Def)
	dst = appendSlice(dst, v.Rep)
	dst = appendSlice(dst, v.Codes)
	dst = appendNumbers(dst, values.I32, v, schema.I32)
	dst = appendNumbers(dst, values.I64, v, schema.I64)
	dst = appendSlice(dst, values.Off)
	if len(values.Off) == 0 {
		return appendSlice[byte](dst, nil)
	}
	return appendSlice(dst, values.Data[values.Off[0]:values.Off[len(values.Off)-1]])
}

func readVector(src *[]byte, leaf *schema.Leaf) *column.Vector {
	v := &column.Vector{Leaf: leaf, Len: readLength(src), Values: &column.Values{}}
	v.Def = readSlice[uint8](src)
	v.Rep = readSlice[uint8](src)
	v.Codes = readSlice[int32](src)
	v.Values.I32 = readNumbers[int32](src, v, schema.I32)
	v.Values.I64 = readNumbers[int64](src, v, schema.I64)
	v.Values.Off = readSlice[uint32](src)
	v.Values.Data = readSlice[byte](src)
	if offsets := v.Values.Off; len(offsets) > 0 && offsets[0] != 0 {
		first := offsets[0]
		for i := range offsets {
			offsets[i] -= first
		}
	}
	return v
}

type word interface {
	uint8 | int32 | uint32 | int64
}

func appendSlice[T word](dst []byte, s []T) []byte {
	raw := cast[byte](s)
	dst = binary.NativeEndian.AppendUint64(dst, uint64(len(raw)))
	dst = append(dst, raw...)
	return append(dst, make([]byte, padding(len(raw)))...)
}

func readSlice[T word](src *[]byte) []T {
	n := readLength(src)
	raw := (*src)[:n]
	*src = (*src)[n+padding(n):]
	return cast[T](raw)
}

func thinned(v *column.Vector, storage schema.Storage) bool {
	return v.Leaf.Storage == storage && v.Codes == nil && v.Sparse()
}

func appendNumbers[T word](dst []byte, s []T, v *column.Vector, storage schema.Storage) []byte {
	if !thinned(v, storage) {
		return appendSlice(dst, s)
	}
	present := make([]T, 0, v.Present())
	for entry := range v.EachPresent {
		present = append(present, s[entry])
	}
	return appendSlice(dst, present)
}

func readNumbers[T word](src *[]byte, v *column.Vector, storage schema.Storage) []T {
	stored := readSlice[T](src)
	if !thinned(v, storage) {
		return stored
	}
	s := make([]T, v.Len)
	for entry := range v.EachPresent {
		s[entry], stored = stored[0], stored[1:]
	}
	return s
}

func readLength(src *[]byte) int {
	n := binary.NativeEndian.Uint64(*src)
	*src = (*src)[alignment:]
	return int(n)
}

func padding(n int) int { return -n & (alignment - 1) }

// cast views the memory of s as another type. An empty slice becomes nil.
func cast[To, From word](s []From) []To {
	if len(s) == 0 {
		return nil
	}
	n := len(s) * int(unsafe.Sizeof(s[0])) / int(unsafe.Sizeof(To(0)))
	return unsafe.Slice((*To)(unsafe.Pointer(&s[0])), n)
}
