package column

import (
	"encoding/binary"
	"iter"
	"math/bits"

	"deltafs/delta/ahead"
	"deltafs/delta/schema"
)

// BatchRows is about how many rows a producer puts in a batch.
const BatchRows = 8192

// Batch is whole rows, with a vector for each leaf of Schema. A leaf that wasn't
// asked for may be nil.
type Batch struct {
	Schema *schema.Schema
	Rows   int
	Leaves []*Vector
}

// Batches is a stream of rows. A batch is read-only, and valid only until the
// next is asked for, because producers reuse their buffers.
type Batches = iter.Seq2[*Batch, error]

// Slice returns rows lo to hi without copying.
func (b *Batch) Slice(lo, hi int) *Batch {
	if lo == 0 && hi == b.Rows {
		return b
	}
	part := &Batch{Schema: b.Schema, Rows: hi - lo, Leaves: make([]*Vector, len(b.Leaves))}
	for i, v := range b.Leaves {
		switch {
		case v == nil:
		case v.Leaf.MaxRep == 0:
			part.Leaves[i] = v.Slice(lo, hi)
		default:
			first := skipRows(v.Rep, 0, lo)
			end := v.Len
			if hi < b.Rows {
				end = skipRows(v.Rep, first, hi-lo)
			}
			part.Leaves[i] = v.Slice(first, end)
		}
	}
	return part
}

// Cut returns the first so many rows and the rest, without copying. Unlike
// slicing run after run, it never goes back over the rows before.
func (b *Batch) Cut(rows int) (head, rest *Batch) { return b.Slice(0, rows), b.Slice(rows, b.Rows) }

// skipRows returns the entry that lies the given number of rows after entry.
func skipRows(rep []uint8, entry, rows int) int {
	const low = 0x7f7f7f7f7f7f7f7f
	for ; entry+8 <= len(rep); entry += 8 {
		word := binary.LittleEndian.Uint64(rep[entry:])
		starts := bits.OnesCount64(^(word&low + low | word | low)) // the bytes that are zero
		if starts > rows {
			break
		}
		rows -= starts
	}
	for ; entry < len(rep); entry++ {
		if rep[entry] == 0 {
			if rows == 0 {
				break
			}
			rows--
		}
	}
	return entry
}

// Take copies the given rows, in the given order. In a loop, a Taker is cheaper.
func (b *Batch) Take(rows []int32) *Batch { return new(Taker).Take(b, rows) }

// Clone returns a copy that outlives b. Dictionaries are shared.
func (b *Batch) Clone() *Batch { return new(Taker).Copy(b) }

// Size is the bytes that b occupies, its dictionaries included.
func (b *Batch) Size() int {
	size := 0
	for _, v := range b.Leaves {
		if v != nil {
			size += v.Size()
		}
	}
	return size
}

// Entries counts the entries of all b's leaves.
func (b *Batch) Entries() (n int) {
	for _, v := range b.Leaves {
		if v != nil {
			n += v.Len
		}
	}
	return n
}

// Taker copies rows out of batches into buffers that it reuses.
type Taker struct {
	leaves  []buffers
	entries [ahead.Hands][]int32
}

// buffers is the memory behind one vector.
type buffers struct {
	def, rep []uint8
	codes    []int32
	values   Values
}

// Take returns the given rows of b, valid until the next call. Dictionaries are shared.
func (t *Taker) Take(b *Batch, rows []int32) *Batch {
	if len(rows) == b.Rows && b.Rows > 0 && isIdentity(rows) {
		return t.Copy(b)
	}
	if len(t.leaves) < len(b.Leaves) {
		t.leaves = make([]buffers, len(b.Leaves))
	}
	taken := &Batch{Schema: b.Schema, Rows: len(rows), Leaves: make([]*Vector, len(b.Leaves))}
	_ = ahead.Spread(len(b.Leaves), len(rows)*len(b.Leaves), func(hand, i int) error {
		if v := b.Leaves[i]; v != nil {
			taken.Leaves[i] = t.leaves[i].take(v, entriesOf(v, nil, rows, &t.entries[hand]))
		}
		return nil
	})
	return taken
}

func isIdentity(rows []int32) bool {
	for i, row := range rows {
		if int(row) != i {
			return false
		}
	}
	return true
}

func (buf *buffers) take(v *Vector, entries []int32) *Vector {
	out := &Vector{Leaf: v.Leaf, Len: len(entries), Values: &buf.values}
	if v.Def != nil {
		buf.def = gather(buf.def[:0], v.Def, entries)
		out.Def = buf.def
	}
	if v.Rep != nil {
		buf.rep = gather(buf.rep[:0], v.Rep, entries)
		out.Rep = buf.rep
	}
	buf.values.Reset()
	switch storage := v.Leaf.Storage; {
	case v.Codes == nil && storage == schema.I64 && out.Sparse():
		buf.values.I64 = gatherPresent(buf.values.I64, v.Values.I64, entries, out)
	case v.Codes == nil && storage == schema.I32 && out.Sparse():
		buf.values.I32 = gatherPresent(buf.values.I32, v.Values.I32, entries, out)
	case v.Codes == nil:
		buf.values.AppendAt(storage, v.Values, entries)
	case len(entries) > 0:
		buf.codes = gather(buf.codes[:0], v.Codes, entries)
		out.Codes, out.Values = buf.codes, v.Values
	}
	return out
}

// Copy is Take for every row.
func (t *Taker) Copy(b *Batch) *Batch {
	if len(t.leaves) < len(b.Leaves) {
		t.leaves = make([]buffers, len(b.Leaves))
	}
	clone := &Batch{Schema: b.Schema, Rows: b.Rows, Leaves: make([]*Vector, len(b.Leaves))}
	for i, v := range b.Leaves {
		if v == nil {
			continue
		}
		buf := &t.leaves[i]
		c := &Vector{Leaf: v.Leaf, Len: v.Len, Values: v.Values}
		c.Def, c.Rep, c.Codes = copyInto(&buf.def, v.Def), copyInto(&buf.rep, v.Rep), copyInto(&buf.codes, v.Codes)
		if v.Codes == nil {
			buf.values.Reset()
			buf.values.AppendAll(v.Leaf.Storage, v.Values)
			c.Values = &buf.values
		}
		clone.Leaves[i] = c
	}
	return clone
}

// copyInto returns a copy of s, which is nil only if s is.
func copyInto[T any](buffer *[]T, s []T) []T {
	if len(s) == 0 {
		return s[:0:0]
	}
	*buffer = append((*buffer)[:0], s...)
	return *buffer
}
