package write

import (
	"encoding/binary"
	"slices"

	"deltafs/delta/column"
	"deltafs/delta/schema"
)

// A router numbers the partitions it meets, from 0, and tells each row's.
type router struct {
	leaves     []int
	partitions [][]column.Value // by number

	columns []*interner
	// pairs[i] numbers the combinations of columns 0 to i+1, from the number of
	// columns 0 to i and that of column i+1.
	pairs    []map[uint64]int32
	ids, own []int32
}

func newRouter(leaves []int) *router {
	r := &router{leaves: leaves}
	for i := range leaves {
		r.columns = append(r.columns, &interner{numbers: map[string]int32{}, null: -1})
		if i > 0 {
			r.pairs = append(r.pairs, map[uint64]int32{})
		}
	}
	if len(leaves) == 0 {
		r.partitions = [][]column.Value{nil}
	}
	return r
}

// route returns each row's partition number, valid until the next call. Without
// partition columns it returns a single 0.
func (r *router) route(b *column.Batch) []int32 {
	if len(r.leaves) == 0 {
		return []int32{0}
	}
	r.ids = r.columns[0].number(r.ids, b.Leaves[r.leaves[0]])
	for i, pairs := range r.pairs {
		r.own = r.columns[i+1].number(r.own, b.Leaves[r.leaves[i+1]])
		lastKey, last := uint64(0), int32(-1)
		for row, own := range r.own {
			if key := uint64(r.ids[row])<<32 | uint64(own); last < 0 || key != lastKey {
				id, known := pairs[key]
				if !known {
					id = int32(len(pairs))
					pairs[key] = id
				}
				lastKey, last = key, id
			}
			r.ids[row] = last
		}
	}
	for row, id := range r.ids {
		if int(id) == len(r.partitions) {
			r.partitions = append(r.partitions, r.valuesAt(b, row))
		}
	}
	return r.ids
}

func (r *router) valuesAt(b *column.Batch, row int) []column.Value {
	values := make([]column.Value, len(r.leaves))
	for i, leaf := range r.leaves {
		if v := b.Leaves[leaf]; isNullPartition(v, row) {
			values[i] = column.Value{Null: true}
		} else {
			values[i] = v.Value(row)
		}
	}
	return values
}

// isNullPartition follows the protocol, in which an empty partition value is null.
func isNullPartition(v *column.Vector, row int) bool {
	return v.IsNull(row) || v.Leaf.Storage == schema.Bytes && len(v.Values.Bytes(v.Slot(row))) == 0
}

// An interner numbers the distinct values of one column in order of appearance.
type interner struct {
	numbers map[string]int32 // by the value's bytes; null is ""
	null    int32            // -1 until a null appears

	dictionary *column.Values
	byCode     []int32 // for dictionary; -1 until the code appears

	// recent spares most integers the map. Dates and other close values don't collide in it.
	recent [1024]struct {
		value  int64
		number int32 // plus one
	}
}

func (n *interner) number(dst []int32, v *column.Vector) []int32 {
	dst = slices.Grow(dst[:0], v.Len)[:v.Len]
	if v.Codes != nil && v.Values != n.dictionary {
		n.dictionary, n.byCode = v.Values, slices.Repeat([]int32{-1}, v.Values.Len())
	}
	for row := range dst {
		switch {
		case v.Def != nil && v.Def[row] == 0:
			if n.null < 0 {
				n.null = n.ofBytes(nil)
			}
			dst[row] = n.null
		case v.Codes != nil:
			code := v.Codes[row]
			if n.byCode[code] < 0 {
				n.byCode[code] = n.ofSlot(v, int(code))
			}
			dst[row] = n.byCode[code]
		default:
			dst[row] = n.ofSlot(v, row)
		}
	}
	return dst
}

func (n *interner) ofSlot(v *column.Vector, i int) int32 {
	var value int64
	switch v.Leaf.Storage {
	case schema.I32:
		value = int64(v.Values.I32[i])
	case schema.I64:
		value = v.Values.I64[i]
	default:
		return n.ofBytes(v.Values.Bytes(i))
	}
	recent := &n.recent[uint64(value)%uint64(len(n.recent))]
	if recent.number == 0 || recent.value != value {
		var key [8]byte
		binary.LittleEndian.PutUint64(key[:], uint64(value))
		recent.value, recent.number = value, n.ofBytes(key[:])+1
	}
	return recent.number - 1
}

func (n *interner) ofBytes(key []byte) int32 {
	number, known := n.numbers[string(key)]
	if !known {
		number = int32(len(n.numbers))
		n.numbers[string(key)] = number
	}
	return number
}
