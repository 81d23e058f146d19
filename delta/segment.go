package delta

import (
	"bytes"
	"encoding/json"
	"io"
	"sync"

	"github.com/go-faster/jx"

	"deltafs/delta/dv"
	"deltafs/delta/store"
)

// A segment is the files added by one commit, or by one row group of a
// checkpoint, with only what a listing needs. It is immutable once built, and
// keeps rows in flat columns that the garbage collector needn't scan.
type segment struct {
	blocks   []string // hold the paths
	paths    []span   // empty for a checkpoint's rows that add no file
	hashes   []uint32 // of each FileID
	sizes    []int64
	modTimes []int64
	dvs      []*dv.Descriptor // may be short

	partitions []string // each distinct partitionValues, as JSON
	partition  []int32  // indexes partitions

	origin     *origin
	originRows []int32 // where origin has each row; nil if at the same position
}

type span struct{ block, start, end uint32 }

func (s *segment) uri(row int32) store.URI {
	p := s.paths[row]
	return store.URI(s.blocks[p.block][p.start:p.end])
}

func (s *segment) dv(row int32) *dv.Descriptor {
	if int(row) < len(s.dvs) {
		return s.dvs[row]
	}
	return nil
}

func (s *segment) setDV(row int, d *dv.Descriptor) {
	if d != nil {
		s.dvs = append(s.dvs, make([]*dv.Descriptor, row+1-len(s.dvs))...)
		s.dvs[row] = d
	}
}

func (s *segment) id(row int32) FileID { return fileID(s.uri(row), s.dv(row)) }

func (s *segment) originRow(row int32) int32 {
	if s.originRows == nil {
		return row
	}
	return s.originRows[row]
}

// keep copies the given rows, so that the others' memory can be freed.
func (s *segment) keep(rows []int32) *segment {
	b := newSegmentBuilder()
	originRows := make([]int32, len(rows))
	for i, row := range rows {
		b.add([]byte(s.uri(row)), []byte(s.partitions[s.partition[row]]), s.sizes[row], s.modTimes[row], s.dv(row))
		originRows[i] = s.originRow(row)
	}
	kept := b.finish()
	kept.origin, kept.originRows = s.origin, originRows
	return kept
}

// segmentBuilder makes a segment row by row, in buffers that are reused.
type segmentBuilder struct {
	segment
	text    []byte
	numbers map[string]int32
}

// blockSize keeps a span's offsets small, however large a commit is.
const blockSize = 4 << 20

var segmentBuilders = sync.Pool{New: func() any { return &segmentBuilder{numbers: map[string]int32{}} }}

func newSegmentBuilder() *segmentBuilder { return segmentBuilders.Get().(*segmentBuilder) }

func (b *segmentBuilder) add(path, partitionValues []byte, size, modTime int64, deleted *dv.Descriptor) {
	if len(b.text) > blockSize {
		b.blocks, b.text = append(b.blocks, string(b.text)), b.text[:0]
	}
	b.setDV(len(b.paths), deleted)
	b.paths = append(b.paths, span{uint32(len(b.blocks)), uint32(len(b.text)), uint32(len(b.text) + len(path))})
	b.text = append(b.text, path...)
	b.sizes, b.modTimes = append(b.sizes, size), append(b.modTimes, modTime)
	number, ok := b.numbers[string(partitionValues)]
	if !ok {
		number = int32(len(b.partitions))
		b.partitions = append(b.partitions, string(partitionValues))
		b.numbers[b.partitions[number]] = number
	}
	b.partition = append(b.partition, number)
}

// finish returns the segment, and gives up the builder.
func (b *segmentBuilder) finish() *segment {
	s := &segment{
		blocks: append(b.blocks, string(b.text)), dvs: b.dvs, partitions: b.partitions,
		paths: drain(&b.paths), sizes: drain(&b.sizes), modTimes: drain(&b.modTimes), partition: drain(&b.partition),
	}
	s.hashes = make([]uint32, len(s.paths))
	for row := range s.hashes {
		s.hashes[row] = s.id(int32(row)).hash()
	}
	b.blocks, b.dvs, b.partitions, b.text = nil, nil, nil, b.text[:0]
	clear(b.numbers)
	segmentBuilders.Put(b)
	return s
}

// drain empties a buffer into a slice of just the right size.
func drain[T any](buffer *[]T) []T {
	exact := append([]T(nil), *buffer...)
	*buffer = (*buffer)[:0]
	return exact
}

// A change is what a commit or a checkpoint does to a ledger.
type change struct {
	table    Commit // only the actions that concern no file
	segments []*segment
	removes  []removal
	sidecars []store.Object
}

// A removal keeps its place among the adds: as in Spark, should a commit both
// add and remove a file, the later line wins.
type removal struct {
	id    FileID
	after int
}

// scanChange reads a commit or a JSON checkpoint, skipping the details of its files.
func scanChange(r io.Reader) (*change, error) {
	c, b := &change{}, newSegmentBuilder()
	var f fileAction
	err := scanActions(r, func(d *jx.Decoder, name []byte) (err error) {
		switch string(name) {
		case "add":
			err = f.decode(d, true, false)
			b.add(f.path, f.partitionValues, f.size, f.modTime, f.dv)
		case "remove":
			err = f.decode(d, false, false)
			c.removes = append(c.removes, removal{fileID(store.URI(f.path), f.dv), len(b.paths)})
		default:
			err = c.decodeAction(d, name)
		}
		return err
	})
	c.segments = []*segment{b.finish()}
	return c, err
}

// decodeAction reads an action that concerns no data file.
func (c *change) decodeAction(d *jx.Decoder, name []byte) error {
	if string(name) != "sidecar" {
		return c.table.decodeTableAction(d, name)
	}
	s, err := decodeStruct[sidecar](d)
	c.sidecars = append(c.sidecars, sidecarObject(*s))
	return err
}

// changeOf is scanChange for a commit that is already in memory.
func changeOf(c *Commit) (*change, error) {
	result := &change{table: Commit{Protocol: c.Protocol, Metadata: c.Metadata, Txns: c.Txns, Domains: c.Domains}}
	for _, remove := range c.Removes {
		result.removes = append(result.removes, removal{id: remove.ID()})
	}
	b := newSegmentBuilder()
	var values bytes.Buffer
	encoder := json.NewEncoder(&values)
	for _, add := range c.Adds {
		values.Reset()
		if err := encoder.Encode(orEmpty(add.PartitionValues)); err != nil {
			return nil, err
		}
		b.add([]byte(add.Path), bytes.TrimSpace(values.Bytes()), add.Size, add.ModificationTime, add.DeletionVector)
	}
	s := b.finish()
	s.origin = loadedOrigin(detailsOf(c.Adds))
	result.segments = []*segment{s}
	return result, nil
}
