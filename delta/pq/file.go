// Package pq reads and writes Parquet as column batches, and lets callers move
// stored column chunks under a new footer without decoding them.
package pq

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"sync"

	"github.com/parquet-go/parquet-go/format"

	"deltafs/delta/fault"
)

// Limits on what is read. A file past one is refused with fault.TooLarge.
const (
	MaxFooterSize = 256 << 20 // bytes of file metadata
	MaxPageSize   = 512 << 20 // bytes of one page, once decompressed and decoded
	MaxDepth      = 200       // nested Parquet groups
	MaxColumns    = 1 << 20   // groups and leaves in a schema

	maxBatchEntries = 1 << 27 // entries of one repeated column in one batch
	maxBatchBytes   = 1 << 31 // bytes of one column in one batch
)

// Magic starts and ends every Parquet file.
const Magic = "PAR1"

const (
	trailerSize = 8 // the footer's length, then Magic
	tailGuess   = 32 << 10
)

// Source is the bytes of a file. ReadAt is called concurrently.
type Source interface {
	ReadAt(ctx context.Context, p []byte, off int64) (int, error)
	Size() int64
}

type readerSource struct {
	r    io.ReaderAt
	size int64
}

func (s readerSource) Size() int64 { return s.size }

func (s readerSource) ReadAt(_ context.Context, p []byte, off int64) (int, error) {
	return s.r.ReadAt(p, off)
}

// Bytes returns a Source that reads b.
func Bytes(b []byte) Source { return readerSource{bytes.NewReader(b), int64(len(b))} }

// OSFile returns a Source that reads f, at the size it has now.
func OSFile(f *os.File) (Source, error) {
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	return fileSource{readerSource{f, info.Size()}, f}, nil
}

type fileSource struct {
	readerSource
	file *os.File
}

// File lets CopyGroup have the kernel copy chunks.
func (s fileSource) File() *os.File { return s.file }

func readFull(ctx context.Context, src Source, p []byte, off int64) error {
	n, err := src.ReadAt(ctx, p, off)
	switch {
	case n == len(p):
		return nil
	case err == nil, errors.Is(err, io.EOF):
		return fault.New(fault.Corrupt, "the Parquet file ends at byte %d, short of its %d bytes", off+int64(n), src.Size())
	}
	return err
}

// File is an open Parquet file. It is safe for concurrent use.
type File struct {
	// Meta is the footer, read-only. Bounds that can't be trusted have been
	// dropped from it, and a NullCount of -1 stands for an absent one. The
	// deprecated Min and Max repeat the bounds if they are known to be exact.
	Meta *format.FileMetaData
	// FooterOffset is where the footer starts. It is 0 for a File from WithMeta.
	FooterOffset int64

	tree
	src      Source
	calendar calendar
	seek     sync.Mutex // held while a copy moves a local source's file position
}

// Open reads and checks a file's footer.
func Open(ctx context.Context, src Source) (*File, error) {
	footer, err := ReadFooter(ctx, src)
	if err != nil {
		return nil, err
	}
	meta, err := ParseFooter(footer)
	if err != nil {
		return nil, err
	}
	f, err := WithMeta(src, meta)
	if err != nil {
		return nil, err
	}
	f.FooterOffset = src.Size() - int64(len(footer))
	return f, nil
}

// ReadFooter returns the end of a file, from the start of its footer.
func ReadFooter(ctx context.Context, src Source) ([]byte, error) {
	size := src.Size()
	if size < int64(len(Magic))+trailerSize {
		return nil, fault.New(fault.Corrupt, "not a complete Parquet file: it has only %d bytes", size)
	}
	buf := getBuffer()
	defer buf.release()
	tail := buf.sized(int(min(size, tailGuess)))
	if err := readFull(ctx, src, tail, size-int64(len(tail))); err != nil {
		return nil, err
	}
	switch string(tail[len(tail)-len(Magic):]) {
	case Magic:
	case "PARE":
		return nil, errEncrypted
	default:
		return nil, fault.New(fault.Corrupt, "not a complete Parquet file: it doesn't end in %s", Magic)
	}
	n := int64(binary.LittleEndian.Uint32(tail[len(tail)-trailerSize:])) + trailerSize
	if n > size-int64(len(Magic)) {
		return nil, fault.New(fault.Corrupt, "the Parquet footer claims %d bytes of a file of %d", n, size)
	}
	if n > MaxFooterSize {
		return nil, fault.New(fault.TooLarge, "the Parquet footer has %d bytes; the limit is %d MiB", n, MaxFooterSize>>20)
	}
	missing := int(n) - len(tail)
	if missing <= 0 {
		return bytes.Clone(tail[-missing:]), nil
	}
	footer := make([]byte, n)
	copy(footer[missing:], tail)
	return footer, readFull(ctx, src, footer[:missing], size-n)
}

var errEncrypted = fault.New(fault.Unsupported, "the Parquet file is encrypted")

// WithMeta opens a file whose footer, from ParseFooter or another File's Meta,
// is already at hand. It does no I/O.
func WithMeta(src Source, meta *format.FileMetaData) (*File, error) {
	tree, err := treeOf(meta.Schema)
	if err != nil {
		return nil, err
	}
	f := &File{Meta: meta, src: src, tree: tree, calendar: calendarOf(meta)}
	var rows int64
	for g := range meta.RowGroups {
		if err := f.checkGroup(g); err != nil {
			return nil, err
		}
		rows += f.GroupRows(g)
	}
	// Some early writers left the total at zero.
	if rows != meta.NumRows && meta.NumRows != 0 {
		return nil, fault.New(fault.Corrupt, "the Parquet footer counts %d rows, but its row groups hold %d", meta.NumRows, rows)
	}
	return f, nil
}

func (f *File) checkGroup(g int) error {
	group := &f.Meta.RowGroups[g]
	if len(group.Columns) != len(f.leaves) || group.NumRows < 0 || group.NumRows > 1<<40 {
		return fault.New(fault.Corrupt, "Parquet row group %d has %d rows and %d columns; the schema has %d columns",
			g, group.NumRows, len(group.Columns), len(f.leaves))
	}
	if group.NumRows == 0 {
		return nil
	}
	for i, leaf := range f.leaves {
		meta := &group.Columns[i].MetaData
		off, n := f.Chunk(g, i)
		inside := off >= int64(len(Magic)) && n > 0 && n <= f.src.Size()-trailerSize-off
		counted := meta.NumValues == group.NumRows || leaf.rep > 0 && meta.NumValues > group.NumRows
		if !inside || !counted || meta.Type != leaf.element.Type.V {
			return fault.New(fault.Corrupt, "the Parquet footer misdescribes column %q in row group %d", leaf.path(), g)
		}
	}
	return nil
}

// Preload reads the whole file into memory, so that reading it does no more I/O.
// Call it before sharing f.
func (f *File) Preload(ctx context.Context) error {
	whole := make([]byte, f.src.Size())
	if err := readFull(ctx, f.src, whole, 0); err != nil {
		return err
	}
	f.src = Bytes(whole)
	return nil
}

// Rows returns how many rows the file stores.
func (f *File) Rows() int64 {
	var rows int64
	for g := range f.Meta.RowGroups {
		rows += f.GroupRows(g)
	}
	return rows
}

// RowGroups returns the number of row groups.
func (f *File) RowGroups() int { return len(f.Meta.RowGroups) }

// GroupRows returns the number of rows in row group g. A group without rows
// may have no valid chunks.
func (f *File) GroupRows(g int) int64 { return f.Meta.RowGroups[g].NumRows }

// GroupSize returns the stored bytes of row group g.
func (f *File) GroupSize(g int) int64 {
	var size int64
	for i := range f.leaves {
		_, n := f.Chunk(g, i)
		size += n
	}
	return size
}

// Chunk returns where a stored leaf's pages lie in row group g.
func (f *File) Chunk(g, storedLeaf int) (offset, length int64) {
	meta := &f.Meta.RowGroups[g].Columns[storedLeaf].MetaData
	return chunkStart(meta), meta.TotalCompressedSize
}

func chunkStart(meta *format.ColumnMetaData) int64 {
	if dict := meta.DictionaryPageOffset; dict > 0 && (dict < meta.DataPageOffset || meta.DataPageOffset == 0) {
		return dict
	}
	return meta.DataPageOffset
}
