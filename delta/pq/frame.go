package pq

import (
	"bytes"
	"context"
	"encoding/binary"

	"github.com/parquet-go/parquet-go/encoding/thrift"
)

// A Frame is all that a footer says around its row counts and row groups: the
// schema before them, and the writer's metadata after. Files with one Frame bind
// alike, and comparing it costs far less than parsing a wide footer.
type Frame struct{ head, tail []byte }

// Frame returns the file's frame. It is nil if how the file binds depends on
// more than that, or its footer is in an unusual order.
func (f *File) Frame(ctx context.Context) (*Frame, error) {
	if f.calendar.dates || f.calendar.int96 {
		return nil, nil
	}
	footer, err := ReadFooter(ctx, f.src)
	if err != nil {
		return nil, err
	}
	footer = footer[:len(footer)-trailerSize]
	const schemaField, groupsField = 2, 4
	var frame Frame
	r, last := thriftReader{data: footer, kind: thrift.STRUCT}, 0
	for id := range r.fields() {
		if id <= last {
			return nil, nil
		}
		switch r.skip(); id {
		case schemaField:
			frame.head = bytes.Clone(footer[:r.at])
		case groupsField:
			frame.tail = bytes.Clone(r.rest())
		}
		last = id
	}
	if r.failed || frame.head == nil || frame.tail == nil {
		return nil, nil
	}
	return &frame, nil
}

// Fits reports whether src ends in a footer with this frame. It doesn't check
// what lies within, as Open does.
func (f *Frame) Fits(ctx context.Context, src Source) (bool, error) {
	size, least := src.Size(), int64(len(f.head)+len(f.tail)+trailerSize)
	if size < least {
		return false, nil
	}
	buf := getBuffer()
	defer buf.release()
	end := buf.sized(len(f.tail) + trailerSize)
	if err := readFull(ctx, src, end, size-int64(len(end))); err != nil {
		return false, err
	}
	n := int64(binary.LittleEndian.Uint32(end[len(f.tail):])) + trailerSize
	if !bytes.HasPrefix(end, f.tail) || !bytes.HasSuffix(end, []byte(Magic)) || n < least || n > size {
		return false, nil
	}
	start := buf.sized(len(f.head))
	err := readFull(ctx, src, start, size-n)
	return err == nil && bytes.Equal(start, f.head), err
}

// Equal reports whether two frames are the same.
func (f *Frame) Equal(g *Frame) bool {
	return bytes.Equal(f.head, g.head) && bytes.Equal(f.tail, g.tail)
}
