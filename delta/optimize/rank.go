package optimize

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math"
	"slices"
	"sort"

	"deltafs/delta/column"
	"deltafs/delta/schema"
)

// ranker places a column's values among a sample's quantiles. Ranks, unlike the
// values' own bits, spread evenly however skewed the column is and whatever
// prefix its strings share.
type ranker struct {
	leaf *schema.Leaf
	// Range i holds the values from bound i-1 up to, but not including, bound i.
	keys   []int64  // of the bounds
	bounds [][]byte // of a textual column, to settle ties between keys
	prefix []byte   // that every bound starts with, and keys leave out
	bits   []uint32 // each range's share of a place on the curve
	null   uint32
}

func newRanker(sample *column.Vector, width int, spread func(rank uint32) uint32) *ranker {
	r := &ranker{leaf: sample.Leaf}
	values := r.sorted(sample.Flat())
	nulls := sample.Len - values.Len()
	// A range ranks by its middle row, so that the top bit splits the rows most evenly.
	bitsOf := func(lo, hi int) uint32 {
		return spread(uint32(min((lo+hi)<<width/(2*max(sample.Len, 1)), 1<<width-1)))
	}
	r.null = bitsOf(0, nulls)
	var bounds column.Values
	start, step := 0, max(sample.Len>>width, 1)
	for i, previous := 1, 0; i < values.Len(); i++ {
		if r.compare(values, previous, i) == 0 {
			continue
		}
		// A frequent value gets a range of its own, apart from the rare ones before it.
		frequent := i+step <= values.Len() && r.compare(values, i, i+step-1) == 0
		if previous = i; i-start >= step || frequent {
			bounds.AppendAt(r.leaf.Storage, values, []int32{int32(i)})
			r.bits, start = append(r.bits, bitsOf(nulls+start, nulls+i)), i
		}
	}
	r.bits = append(r.bits, bitsOf(nulls+start, sample.Len))
	r.setBounds(&bounds)
	return r
}

// sorted returns the sample's values in order, without its nulls.
func (r *ranker) sorted(sample *column.Vector) *column.Values {
	var order []int32
	for i := range sample.Len {
		if !sample.IsNull(i) {
			order = append(order, int32(i))
		}
	}
	slices.SortFunc(order, func(a, b int32) int { return r.compare(sample.Values, int(a), int(b)) })
	values := new(column.Values)
	values.AppendAt(r.leaf.Storage, sample.Values, order)
	return values
}

func (r *ranker) textual() bool {
	return r.leaf.Storage == schema.Bytes && r.leaf.Type.Kind != schema.Decimal
}

func (r *ranker) compare(values *column.Values, a, b int) int {
	if r.textual() {
		return bytes.Compare(values.Bytes(a), values.Bytes(b))
	}
	return cmp.Compare(r.number(values, a), r.number(values, b))
}

// number returns an integer that orders as value i does, or nearly so for a wide decimal.
func (r *ranker) number(values *column.Values, i int) int64 {
	switch kind := r.leaf.Type.Kind; {
	case kind == schema.Float:
		return floatOrder(float64(values.F32()[i]))
	case kind == schema.Double:
		return floatOrder(values.F64()[i])
	case r.leaf.Storage == schema.I32:
		return int64(values.I32[i])
	case r.leaf.Storage == schema.I64:
		return values.I64[i]
	case len(values.Bytes(i)) == 0: // the slot of a null
		return 0
	}
	x := column.Int128From(values.Bytes(i))
	if x.Hi == int64(x.Lo)>>63 {
		return floatOrder(float64(int64(x.Lo)))
	}
	return floatOrder(math.Ldexp(float64(x.Hi), 64) + float64(x.Lo))
}

func floatOrder(f float64) int64 {
	if math.IsNaN(f) {
		return math.MaxInt64
	}
	bits := int64(math.Float64bits(f))
	return bits ^ int64(uint64(bits>>63)>>1)
}

func (r *ranker) setBounds(bounds *column.Values) {
	n := bounds.Len()
	if !r.textual() || n == 0 {
		for i := range n {
			r.keys = append(r.keys, r.number(bounds, i))
		}
		return
	}
	r.prefix = bounds.Bytes(0)
	for !bytes.HasPrefix(bounds.Bytes(n-1), r.prefix) {
		r.prefix = r.prefix[:len(r.prefix)-1]
	}
	for i := range n {
		r.bounds = append(r.bounds, bounds.Bytes(i))
		r.keys = append(r.keys, textKey(bounds.Bytes(i)[len(r.prefix):]))
	}
}

// textKey orders as the first eight bytes of text do.
func textKey(text []byte) int64 {
	var head [8]byte
	copy(head[:], text)
	return int64(binary.BigEndian.Uint64(head[:]) ^ 1<<63)
}

// rank returns the bits of every value, in dst.
func (r *ranker) rank(dst []uint32, values *column.Values) []uint32 {
	dst = column.Sized(dst, values.Len())
	textual := r.textual()
	for i := range dst {
		if textual {
			dst[i] = r.bits[r.textRange(values.Bytes(i))]
		} else {
			dst[i] = r.bits[countUpTo(r.keys, r.number(values, i))]
		}
	}
	return dst
}

func (r *ranker) textRange(text []byte) int {
	rest, ok := bytes.CutPrefix(text, r.prefix)
	if !ok && bytes.Compare(text, r.prefix) < 0 {
		return 0
	} else if !ok {
		return len(r.keys)
	}
	key := textKey(rest)
	n := countUpTo(r.keys, key)
	if n == 0 || r.keys[n-1] != key || bytes.Compare(r.bounds[n-1], text) <= 0 {
		return n
	}
	return sort.Search(n, func(i int) bool { return bytes.Compare(r.bounds[i], text) > 0 })
}

// countUpTo counts the sorted keys that are at most key. The search has no
// branch for the processor to mispredict.
func countUpTo(keys []int64, key int64) int {
	base := 0
	for n := len(keys) + 1; n > 1; n -= n / 2 {
		var past int
		if keys[base+n/2-1] <= key {
			past = 1
		}
		base += n / 2 & -past
	}
	return base
}
