package pq

import (
	"bytes"
	"context"
	"encoding/binary"
	"math"
	"strings"

	"github.com/parquet-go/parquet-go/format"

	"deltafs/delta/column"
	"deltafs/delta/schema"
)

// Stats returns what the footer reliably says of a wanted leaf in row group g.
// Nulls counts entries without a value, whichever ancestor is null or empty.
func (b *Binding) Stats(g, leaf int) column.Stats {
	p := &b.leaves[leaf]
	s := column.Stats{Min: column.Null, Max: column.Null, Nulls: -1}
	if p.stored == nil {
		if p.shredded == nil && p.leaf.MaxRep == 0 {
			s.Nulls = b.File.GroupRows(g)
		}
		return s
	}
	meta := &b.File.Meta.RowGroups[g].Columns[p.stored.leaf].MetaData
	if p.stored.def == 0 {
		s.Nulls = 0
	} else if meta.Statistics.NullCount <= meta.NumValues {
		s.Nulls = meta.Statistics.NullCount
	}
	if s.Nulls == meta.NumValues {
		return s
	}
	if !p.legacy && p.form != formFloat16 {
		s.Min, s.Max = p.bounds(p.stored, meta)
	}
	s.NaN = p.from.Type.Kind.Floating() && (s.Max.Null || !boundsRuleOutNaN(b.File.Meta.CreatedBy))
	return s
}

// boundsRuleOutNaN reports whether a writer gives a chunk with a NaN no usable
// bounds. Others leave NaNs out of the bounds, with no sign of them.
func boundsRuleOutNaN(createdBy string) bool {
	version, mr := strings.CutPrefix(createdBy, "parquet-mr version ")
	return createdBy == createdByWriter || mr && !versionBefore(version, 1, 10) && versionBefore(version, 1, 17)
}

// bounds converts a chunk's bounds, or gives nulls.
func (c conversion) bounds(n *node, meta *format.ColumnMetaData) (lo, hi column.Value) {
	s := &meta.Statistics
	if s.MinValue == nil || s.MaxValue == nil {
		return column.Null, column.Null
	}
	var raw column.Values
	storage := rawStorage(n.element)
	for _, bound := range [][]byte{s.MinValue, s.MaxValue} {
		var number [8]byte
		copy(number[:], bound)
		raw.Append(storage, column.Value{Int: int64(binary.LittleEndian.Uint64(number[:])), Bytes: string(bound)})
	}
	c.lossless, c.checked = false, false
	values, err := (&converter{conversion: &c}).apply(raw)
	if err != nil {
		return column.Null, column.Null
	}
	lo, hi = values.Value(c.to.Storage, 0), values.Value(c.to.Storage, 1)
	if column.Compare(c.to.Type, lo, hi) > 0 {
		return column.Null, column.Null
	}
	return lo, hi
}

// scan adds the values of a wanted leaf in row group g to stats.
func (b *Binding) scan(ctx context.Context, g, leaf int, stats *Stats) error {
	for batch, err := range b.ReadLeaves(ctx, g, []int{leaf}) {
		if err != nil {
			return err
		}
		stats.Add(batch.Leaves[leaf])
	}
	return nil
}

// Stats gathers the exact statistics of one leaf's values.
type Stats struct {
	leaf   *schema.Leaf
	result column.Stats // Min and Max are null until there is a value other than NaN

	dictionary *column.Values
	seen       []bool // by code in dictionary
}

// NewStats returns the statistics of no values.
func NewStats(leaf *schema.Leaf) *Stats {
	return &Stats{leaf: leaf, result: column.Stats{Min: column.Null, Max: column.Null}}
}

// Stats returns the statistics so far. Min and Max leave out NaN, and are null
// if there is no other value.
func (s *Stats) Stats() column.Stats { return s.result }

// Merge takes in the exact statistics of other values of the leaf.
func (s *Stats) Merge(other column.Stats) {
	s.result.Nulls += other.Nulls
	s.result.NaN = s.result.NaN || other.NaN
	if !other.Min.Null {
		s.widen(other.Min, other.Max)
	}
}

// Add takes in every entry of v.
func (s *Stats) Add(v *column.Vector) {
	if v.Codes == nil && v.Def == nil {
		s.addValues(v.Values)
		return
	}
	w := getScratch()
	defer w.release()
	slots := w.presentSlots(v)
	s.result.Nulls += int64(v.Len - len(slots))
	if v.Codes != nil {
		if s.dictionary != v.Values {
			s.dictionary, s.seen = v.Values, resize(s.seen, v.Values.Len())
			clear(s.seen)
		}
		w.fresh = w.fresh[:0]
		for _, code := range slots {
			if !s.seen[code] {
				s.seen[code], w.fresh = true, append(w.fresh, code)
			}
		}
		slots = w.fresh
	}
	s.addValues(w.gather(v.Values, s.leaf.Storage, slots))
}

func (s *Stats) widen(lo, hi column.Value) {
	r := &s.result
	if r.Min.Null || column.Compare(s.leaf.Type, lo, r.Min) < 0 {
		r.Min = lo
	}
	if column.Compare(s.leaf.Type, hi, r.Max) > 0 {
		r.Max = hi
	}
}

// addValues takes in values of which none is null.
func (s *Stats) addValues(v *column.Values) {
	switch kind := s.leaf.Type.Kind; {
	case v.Len() == 0:
	case kind == schema.Float:
		addFloats(s, v.F32())
	case kind == schema.Double:
		addFloats(s, v.F64())
	case s.leaf.Storage == schema.I32:
		s.widen(integerBounds(v.I32))
	case s.leaf.Storage == schema.I64:
		s.widen(integerBounds(v.I64))
	default:
		lo, hi := byteBounds(v, kind == schema.Decimal)
		s.widen(v.Value(schema.Bytes, lo), v.Value(schema.Bytes, hi))
	}
}

func integerBounds[T integer](values []T) (column.Value, column.Value) {
	lo, hi := values[0], values[0]
	for _, x := range values {
		lo, hi = min(lo, x), max(hi, x)
	}
	return column.Value{Int: int64(lo)}, column.Value{Int: int64(hi)}
}

func addFloats[T float32 | float64](s *Stats, values []T) {
	lo, hi := T(math.Inf(1)), T(math.Inf(-1))
	for _, x := range values {
		if x >= lo && x <= hi {
			continue
		}
		if math.IsNaN(float64(x)) {
			s.result.NaN = true
		} else {
			lo, hi = min(lo, x), max(hi, x)
		}
	}
	if kind := s.leaf.Type.Kind; lo <= hi {
		s.widen(column.FloatValue(kind, float64(lo)), column.FloatValue(kind, float64(hi)))
	}
}

// head is a value's first 16 bytes, padded with zeros, as numbers that order as it does.
type head struct{ a, b uint64 }

var headMasks = func() (masks [17]head) {
	for n := range masks {
		masks[n] = head{^(math.MaxUint64 >> (8 * n)), ^(math.MaxUint64 >> (8 * max(n-8, 0)))}
	}
	return masks
}()

func headOf(data []byte, from, to uint32) head {
	rest, mask := data[from:], &headMasks[min(to-from, 16)]
	if len(rest) < 16 {
		var padded [16]byte
		copy(padded[:], rest)
		rest = padded[:]
	}
	return head{binary.BigEndian.Uint64(rest) & mask.a, binary.BigEndian.Uint64(rest[8:]) & mask.b}
}

func (h head) less(o head) bool { return h.a < o.a || h.a == o.a && h.b < o.b }

// byteBounds returns the slots of the least and greatest values.
func byteBounds(v *column.Values, signed bool) (lo, hi int) {
	var sign uint64
	if signed {
		sign = 1 << 63
	}
	least := headOf(v.Data, v.Off[0], v.Off[1])
	least.a ^= sign
	most := least
	for i := 1; i < len(v.Off)-1; i++ {
		h := headOf(v.Data, v.Off[i], v.Off[i+1])
		h.a ^= sign
		if h.less(least) || h == least && bytes.Compare(v.Bytes(i), v.Bytes(lo)) < 0 {
			lo, least = i, h
		} else if most.less(h) || h == most && bytes.Compare(v.Bytes(i), v.Bytes(hi)) > 0 {
			hi, most = i, h
		}
	}
	return lo, hi
}
