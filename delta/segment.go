package delta

import (
	"encoding/binary"
	"runtime"
	"slices"
	"sort"
	"sync"

	"deltafs/delta/dv"
	"deltafs/delta/store"
)

// A segment is some of the files added by one commit, or by one row group of a
// checkpoint, with only what a listing needs. It is immutable, and never empty.
type segment struct {
	data   block            // a record for each row, then their paths
	runs   []run            // rows are grouped by partition
	dvs    []*dv.Descriptor // sparse
	origin *origin
}

// A run is the rows whose partitionValues have one spelling.
type run struct {
	values     string // JSON
	start, end int32
}

type record struct {
	size, modTime int64
	hash          uint32 // of the FileID
	originRow     int32  // where the origin has the row
	pathEnd       uint32
}

const recordSize = 28

func (r record) put(at []byte) {
	_ = at[recordSize-1]
	binary.LittleEndian.PutUint64(at, uint64(r.size))
	binary.LittleEndian.PutUint64(at[8:], uint64(r.modTime))
	binary.LittleEndian.PutUint32(at[16:], r.hash)
	binary.LittleEndian.PutUint32(at[20:], uint32(r.originRow))
	binary.LittleEndian.PutUint32(at[24:], r.pathEnd)
}

func (s *segment) record(row int32) record {
	at, order := s.data.bytes[row*recordSize:][:recordSize], binary.LittleEndian
	r := record{int64(order.Uint64(at)), int64(order.Uint64(at[8:])), order.Uint32(at[16:]), int32(order.Uint32(at[20:])), order.Uint32(at[24:])}
	runtime.KeepAlive(s)
	return r
}

func (s *segment) rows() int { return int(s.runs[len(s.runs)-1].end) }

func (s *segment) runOf(row int32) int {
	return sort.Search(len(s.runs), func(i int) bool { return s.runs[i].end > row })
}

func (s *segment) pathRange(row int32) (start, end int) {
	if start = s.rows() * recordSize; row > 0 {
		start = int(s.record(row - 1).pathEnd)
	}
	return start, int(s.record(row).pathEnd)
}

func (s *segment) uri(row int32) store.URI { return store.URI(s.data.text(s.pathRange(row))) }

func (s *segment) dv(row int32) *dv.Descriptor { return sparseAt(s.dvs, int(row)) }

func (s *segment) id(row int32) FileID { return fileID(s.uri(row), s.dv(row)) }

// is reports whether a row has this id, mostly without copying its path.
func (s *segment) is(row int32, id FileID) bool {
	start, end := s.pathRange(row)
	plain := string(s.data.bytes[start:end]) == id.Path && canonicalPath(id.Path) == id.Path
	return plain && s.dv(row).ID() == id.DV || s.id(row) == id
}

// A sparse slice ends at its last pointer that isn't nil.
func sparseAt[T any](sparse []*T, i int) *T {
	if i < len(sparse) {
		return sparse[i]
	}
	return nil
}

func sparseSet[T any](sparse []*T, i int, value *T) []*T {
	if value != nil {
		sparse = append(sparse, make([]*T, max(0, i+1-len(sparse)))...)
		sparse[i] = value
	}
	return sparse
}

// keep copies the wanted rows, if any, so that the others can be freed.
func (s *segment) keep(wanted func(row int32) bool) []*segment {
	b := newSegmentBuilder()
	for _, run := range s.runs {
		values := []byte(run.values)
		for row := run.start; row < run.end; row++ {
			if r := s.record(row); wanted(row) {
				b.add(&fileAction{path: []byte(s.uri(row)), partitionValues: values, size: r.size, modTime: r.modTime, dv: s.dv(row)}, r.originRow)
			}
		}
	}
	kept := b.finish()
	setOrigin(kept, s.origin)
	return kept
}

// A segment ends at either bound.
const (
	segmentRows  = 4096
	segmentBytes = 1 << 20
)

// segmentBuilder makes segments row by row, in buffers that are reused.
type segmentBuilder struct {
	done  []*segment
	rows  []pendingRow
	paths []byte
	runs  []run // until the segment is cut, end is the number of rows
	data  []byte

	spellings map[string]*spelling
	last      *spelling
}

type pendingRow struct {
	record
	run int32
	dv  *dv.Descriptor
}

// A spelling is one text of partitionValues, and its run in the segment that last had it.
type spelling struct {
	text         string
	segment, run int
}

var segmentBuilders = sync.Pool{New: func() any { return &segmentBuilder{spellings: map[string]*spelling{}} }}

func newSegmentBuilder() *segmentBuilder { return segmentBuilders.Get().(*segmentBuilder) }

func (b *segmentBuilder) add(f *fileAction, originRow int32) {
	if b.last == nil || b.last.text != string(f.partitionValues) {
		if b.last = b.spellings[string(f.partitionValues)]; b.last == nil {
			b.last = &spelling{text: string(f.partitionValues), segment: -1}
			b.spellings[b.last.text] = b.last
		}
	}
	if b.last.segment != len(b.done) {
		b.last.segment, b.last.run = len(b.done), len(b.runs)
		b.runs = append(b.runs, run{values: b.last.text})
	}
	if len(b.rows) == segmentRows/32 { // there are many: grow once, and leave no garbage
		b.rows, b.paths = slices.Grow(b.rows, segmentRows-len(b.rows)), slices.Grow(b.paths, min(32*len(b.paths), segmentBytes))
	}
	b.runs[b.last.run].end++
	b.paths = append(b.paths, f.path...)
	b.rows = append(b.rows, pendingRow{record{f.size, f.modTime, f.hash(), originRow, uint32(len(b.paths))}, int32(b.last.run), f.dv})
	if len(b.rows) == segmentRows || len(b.paths) >= segmentBytes {
		b.cut()
	}
}

// cut ends a segment, grouping its rows by run.
func (b *segmentBuilder) cut() {
	if len(b.rows) == 0 {
		return
	}
	s := &segment{runs: make([]run, len(b.runs))}
	var start int32
	for i, counted := range b.runs {
		s.runs[i], start = run{counted.values, start, start}, start+counted.end
	}
	var order [segmentRows]int32
	for i := range b.rows {
		r := &s.runs[b.rows[i].run]
		order[r.end] = int32(i)
		r.end++
	}
	records := len(b.rows) * recordSize
	b.data = slices.Grow(b.data[:0], records+len(b.paths))[:records]
	for row, i := range order[:len(b.rows)] {
		r, pathStart := b.rows[i].record, uint32(0)
		if i > 0 {
			pathStart = b.rows[i-1].pathEnd
		}
		b.data = append(b.data, b.paths[pathStart:r.pathEnd]...)
		r.pathEnd = uint32(len(b.data))
		r.put(b.data[row*recordSize:])
		s.dvs = sparseSet(s.dvs, row, b.rows[i].dv)
	}
	s.data = newBlock(b.data)
	clear(b.rows)
	b.done, b.rows, b.paths, b.runs = append(b.done, s), b.rows[:0], b.paths[:0], b.runs[:0]
}

// finish returns the segments, and gives up the builder.
func (b *segmentBuilder) finish() []*segment {
	b.cut()
	segments := b.done
	b.done, b.last = nil, nil
	clear(b.spellings)
	segmentBuilders.Put(b)
	return segments
}
