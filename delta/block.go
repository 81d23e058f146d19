package delta

import (
	"bytes"
	"os"
	"runtime"
	"sync"

	"golang.org/x/sys/unix"

	"deltafs/delta/spill"
)

// A block is immutable bytes. A large one is kept in a mapped temporary file
// rather than on the heap, so that of a table's millions of paths and statistics
// only those in use take memory, and the kernel can take that back.
//
// The mapping ends when no block refers to it: copy whatever must outlive one,
// and keep the block alive while reading it.
type block struct {
	bytes []byte
	shelf *shelf // nil on the heap
	at    int    // in the shelf
}

const (
	smallBlock = 64 << 10
	shelfSize  = 16 << 20
)

// A shelf is one mapped file, which has no name.
type shelf struct {
	mapped []byte
	file   *os.File // closed when collected
	used   int
}

// openShelf is the one with room left.
var openShelf struct {
	sync.Mutex
	*shelf
}

// newBlock copies data. Without room in the temporary directory, the heap serves.
func newBlock(data []byte) block {
	if len(data) >= smallBlock {
		if s, at := reserveShelf(len(data)); s != nil {
			if _, err := s.file.WriteAt(data, int64(at)); err == nil {
				return block{s.mapped[at : at+len(data)], s, at}
			}
		}
	}
	return block{bytes: bytes.Clone(data)}
}

func reserveShelf(size int) (s *shelf, at int) {
	openShelf.Lock()
	defer openShelf.Unlock()
	if s = openShelf.shelf; s == nil || s.used+size > len(s.mapped) {
		if s = newShelf(max(size, shelfSize)); s == nil {
			openShelf.shelf = nil
			return nil, 0
		}
		openShelf.shelf = s
	}
	s.used += size
	return s, s.used - size
}

func newShelf(size int) *shelf {
	file, err := spill.Temp("")
	if err != nil {
		return nil
	}
	mapped, err := unix.Mmap(int(file.Fd()), 0, size, unix.PROT_READ, unix.MAP_SHARED)
	if err != nil {
		file.Close()
		return nil
	}
	s := &shelf{mapped: mapped, file: file}
	runtime.AddCleanup(s, func(mapped []byte) { _ = unix.Munmap(mapped) }, mapped)
	return s
}

// text copies out the bytes from start to end.
func (b *block) text(start, end int) string {
	text := string(b.bytes[start:end])
	runtime.KeepAlive(b)
	return text
}

// fetch is text for a caller that jumps about. It takes a system call, where
// text would bring the whole block into the process's memory.
func (b *block) fetch(start, end int) string {
	if b.shelf != nil {
		text := make([]byte, end-start)
		if _, err := b.shelf.file.ReadAt(text, int64(b.at+start)); err == nil {
			return string(text)
		}
	}
	return b.text(start, end)
}

// rest tells the kernel that the block, having been read, won't be needed soon.
func (b *block) rest() {
	if b.shelf != nil {
		_ = unix.Madvise(b.shelf.mapped, unix.MADV_DONTNEED) // only advice
		runtime.KeepAlive(b)
	}
}
