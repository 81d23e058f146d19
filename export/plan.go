package export

import (
	"bytes"
	"context"
	"sort"

	"deltafs/delta/pq"
	"deltafs/delta/view"
)

// plan is a served Parquet file as a list of extents. Once built it doesn't
// change, and holds nothing open.
type plan struct {
	*splicer
	files   []view.File
	extents []extent
	size    int64
	// whole means that the file is files[0], byte for byte.
	whole bool
}

type extentKind uint8

const (
	storedBytes  extentKind = iota // a range of a stored file
	derivedBytes                   // a re-encoded chunk, from the cache
	literalBytes
	zeroBytes
)

type extent struct {
	kind          extentKind
	sum           uint32 // of derived bytes
	start, length int64  // in the served file
	chunkID
	offset int64 // in the stored file
	data   []byte
}

func literal(data []byte) extent {
	return extent{kind: literalBytes, length: int64(len(data)), data: data}
}

// start begins the file, and returns the output through which to add its rows.
func (p *plan) start() *output {
	p.add(literal([]byte(pq.Magic)))
	return p.output(func(_ context.Context, c part) error {
		switch {
		case c.encoded == nil:
			p.add(extent{kind: storedBytes, chunkID: c.chunkID, offset: c.offset, length: c.length})
		case c.encoded.Data != nil:
			p.add(literal(bytes.Clone(c.encoded.Data)))
		default:
			p.add(extent{kind: derivedBytes, chunkID: c.chunkID, length: c.length, sum: c.encoded.Sum})
		}
		return nil
	})
}

// add appends e, or lengthens the last extent if e continues it.
func (p *plan) add(e extent) {
	e.start = p.size
	p.size += e.length
	if n := len(p.extents); n > 0 && e.kind == storedBytes {
		if last := &p.extents[n-1]; last.kind == storedBytes && last.file == e.file && last.offset+last.length == e.offset {
			last.length += e.length
			return
		}
	}
	p.extents = append(p.extents, e)
}

// find returns the index of the extent that holds the byte at off.
func (p *plan) find(off int64) int {
	return sort.Search(len(p.extents), func(i int) bool { return p.extents[i].start+p.extents[i].length > off })
}
