package pq

import (
	"sync"
	"unsafe"
)

// padding is the spare capacity after every page, so that bit unpacking and
// fixed-size copies may read past its end.
const padding = 64

// maxPooled keeps one huge page from staying in memory.
const maxPooled = 8 << 20

// buffer is reusable scratch memory.
type buffer struct{ b []byte }

var buffers = sync.Pool{New: func() any { return new(buffer) }}

func getBuffer() *buffer { return buffers.Get().(*buffer) }

func (b *buffer) release() {
	if cap(b.b) <= maxPooled {
		buffers.Put(b)
	}
}

// sized returns n bytes of unspecified content, followed by padding.
func (b *buffer) sized(n int) []byte {
	if cap(b.b) < n+padding {
		b.b = make([]byte, n+n/8+padding)
	}
	return b.b[:n]
}

// resize returns s with length n. Elements that it adds are unspecified.
func resize[T any](s []T, n int) []T {
	if n > cap(s) {
		// Doubling: append's gentler growth copies a large buffer five times over.
		s = append(make([]T, 0, max(n, 2*cap(s))), s...)
	}
	return s[:n]
}

// room returns s with spare capacity for n more elements.
func room[T any](s []T, n int) []T { return resize(s, len(s)+n)[:len(s)] }

// extend lengthens *s by n elements and returns them.
func extend[T any](s *[]T, n int) []T {
	old := len(*s)
	*s = resize(*s, old+n)
	return (*s)[old:]
}

type integer interface{ int32 | int64 }

// bytesOf views integers as Parquet stores them. Hosts are little-endian.
func bytesOf[T integer](s []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(s))), len(s)*int(unsafe.Sizeof(T(0))))
}
