package pq

import (
	"encoding/binary"
	"iter"
	"unsafe"

	"github.com/parquet-go/parquet-go/encoding/thrift"
)

// Row groups and page headers are coded here rather than by reflection: they
// are nearly all of a file's metadata, the library's decoder allocates whatever
// a damaged length asks for, and it can't tell a null count of zero from none.

const maxThriftDepth = 32

// thriftReader reads the compact protocol. After a failure every read gives zero.
type thriftReader struct {
	data   []byte
	at     int
	failed bool
	kind   thrift.Type // of the field or list element about to be read
	unread bool        // the current field's value hasn't been consumed
	depth  int
}

func (r *thriftReader) fail() { r.failed, r.at = true, len(r.data) }

func (r *thriftReader) take(n uint64) []byte {
	rest := r.rest()
	if n > uint64(len(rest)) {
		r.fail()
		return nil
	}
	r.at += int(n)
	return rest[:n:n]
}

// The reader moves by position: a change to a slice would be a pointer for the collector to note.
func (r *thriftReader) rest() []byte { return r.data[r.at:] }

func (r *thriftReader) byte() byte {
	if r.at >= len(r.data) {
		r.fail()
		return 0
	}
	r.at++
	return r.data[r.at-1]
}

func (r *thriftReader) uvarint() uint64 {
	v, n := binary.Uvarint(r.rest())
	if n <= 0 {
		r.fail()
		return 0
	}
	r.at += n
	return v
}

func (r *thriftReader) varint() int64 {
	v := r.uvarint()
	return int64(v>>1) ^ -int64(v&1)
}

// expect claims the current value, which must be of a kind from lo to hi.
func (r *thriftReader) expect(lo, hi thrift.Type) {
	r.unread = false
	if r.kind < lo || r.kind > hi {
		r.fail()
	}
}

func (r *thriftReader) int64() int64 {
	r.expect(thrift.I16, thrift.I64)
	return r.varint()
}

func (r *thriftReader) int32() int32 { return int32(r.int64()) }

func (r *thriftReader) bool() bool {
	r.expect(thrift.TRUE, thrift.FALSE)
	return r.kind == thrift.TRUE
}

func (r *thriftReader) bytes() []byte {
	r.expect(thrift.BINARY, thrift.BINARY)
	return r.take(r.uvarint())
}

// string shares the reader's memory, which must never change.
func (r *thriftReader) string() string {
	b := r.bytes()
	return unsafe.String(unsafe.SliceData(b), len(b))
}

// fields yields the id of each field of a struct, skipping those left unread.
func (r *thriftReader) fields() iter.Seq[int] {
	return func(yield func(int) bool) {
		r.expect(thrift.STRUCT, thrift.STRUCT)
		for id := r.nextField(0); id != 0 && yield(id); {
			id = r.nextField(id)
		}
		r.kind = thrift.STRUCT
	}
}

func (r *thriftReader) nextField(last int) int {
	if r.unread {
		r.skip()
	}
	header := r.byte()
	if header == 0 {
		return 0
	}
	r.kind, r.unread = thrift.Type(header&0xf), true
	if delta := int(header >> 4); delta != 0 {
		return last + delta
	}
	id := int(r.varint())
	if id <= 0 {
		r.fail()
	}
	return max(id, 0)
}

// list starts a list whose elements take at least minSize bytes each.
func (r *thriftReader) list(minSize int) int {
	r.expect(thrift.LIST, thrift.SET)
	header := r.byte()
	n := uint64(header >> 4)
	if n == 0xf {
		n = r.uvarint()
	}
	if n > uint64(len(r.rest())/minSize) {
		r.fail()
		return 0
	}
	r.kind = thrift.Type(header & 0xf)
	return int(n)
}

func (r *thriftReader) skip() {
	r.unread = false
	if r.depth++; r.depth > maxThriftDepth || r.failed {
		r.fail()
		return
	}
	switch r.kind {
	case thrift.TRUE, thrift.FALSE:
	case thrift.I8:
		r.take(1)
	case thrift.I16, thrift.I32, thrift.I64:
		r.uvarint()
	case thrift.DOUBLE:
		r.take(8)
	case thrift.BINARY:
		r.bytes()
	case thrift.LIST, thrift.SET:
		n := r.list(1)
		kind := max(r.kind, thrift.I8) // a boolean in a list takes a byte
		for range n {
			r.kind = kind
			r.skip()
		}
	case thrift.STRUCT:
		for id := r.nextField(0); id != 0; {
			id = r.nextField(id)
		}
	default:
		r.fail()
	}
	r.depth--
}

// unmarshal reads a struct that holds no lists through the library.
func (r *thriftReader) unmarshal(v any) {
	r.expect(thrift.STRUCT, thrift.STRUCT)
	start := r.at
	r.skip()
	r.kind = thrift.STRUCT
	if r.failed || thrift.Unmarshal(new(thrift.CompactProtocol), r.data[start:r.at], v) != nil {
		r.fail()
	}
}

// thriftWriter writes the compact protocol. Fields come in rising order of id.
type thriftWriter struct {
	data []byte
	last int // the id of the current struct's latest field
}

func (w *thriftWriter) field(id int, kind thrift.Type) {
	w.data = append(w.data, byte(id-w.last)<<4|byte(kind))
	w.last = id
}

func (w *thriftWriter) varint(v int64) { w.data = binary.AppendVarint(w.data, v) }

func (w *thriftWriter) int32(id int, v int32) {
	w.field(id, thrift.I32)
	w.varint(int64(v))
}

func (w *thriftWriter) int64(id int, v int64) {
	w.field(id, thrift.I64)
	w.varint(v)
}

func (w *thriftWriter) text(s string) {
	w.data = append(binary.AppendUvarint(w.data, uint64(len(s))), s...)
}

func (w *thriftWriter) string(id int, s string) {
	w.field(id, thrift.BINARY)
	w.text(s)
}

func (w *thriftWriter) list(id int, kind thrift.Type, n int) {
	w.field(id, thrift.LIST)
	w.data = append(w.data, byte(min(n, 0xf))<<4|byte(kind))
	if n >= 0xf {
		w.data = binary.AppendUvarint(w.data, uint64(n))
	}
}

// element writes a struct that isn't a field of another.
func (w *thriftWriter) element(fields func()) {
	outer := w.last
	w.last = 0
	fields()
	w.data, w.last = append(w.data, 0), outer
}

func (w *thriftWriter) group(id int, fields func()) {
	w.field(id, thrift.STRUCT)
	w.element(fields)
}
