package column

import (
	"encoding/binary"
	"math"

	"deltafs/delta/schema"
)

// Keyer spells rows as bytes that are equal exactly when the rows are: nulls
// equal nulls, NaNs equal NaNs, and -0 equals 0. Keys compare across batches
// whose chosen leaves have the same types and levels.
type Keyer struct {
	vectors []*Vector
	starts  [][]int32
}

// NewKeyer keys the rows of b by the given leaves, or by all of them if nil.
func NewKeyer(b *Batch, leaves []int) *Keyer {
	k := &Keyer{vectors: b.Leaves}
	if leaves != nil {
		k.vectors = make([]*Vector, len(leaves))
		for i, leaf := range leaves {
			k.vectors[i] = b.Leaves[leaf]
		}
	}
	for _, v := range k.vectors {
		k.starts = append(k.starts, v.RowStarts())
	}
	return k
}

// Append appends the key of one row.
func (k *Keyer) Append(dst []byte, row int) []byte {
	for i, v := range k.vectors {
		starts := k.starts[i]
		if starts == nil {
			dst = AppendKey(dst, v, row)
			continue
		}
		dst = binary.AppendUvarint(dst, uint64(starts[row+1]-starts[row]))
		for e := starts[row]; e < starts[row+1]; e++ {
			dst = AppendKey(append(dst, v.Rep[e]), v, int(e))
		}
	}
	return dst
}

// AppendKey appends the key of one entry.
func AppendKey(dst []byte, v *Vector, entry int) []byte {
	level := v.Level(entry)
	if dst = append(dst, level); level < v.Leaf.MaxDef {
		return dst
	}
	slot := v.Slot(entry)
	switch kind := v.Leaf.Type.Kind; {
	case kind.Floating():
		f := v.Values.Value(v.Leaf.Storage, slot).Float(kind)
		if math.IsNaN(f) {
			f = math.NaN()
		} else if f == 0 {
			f = 0
		}
		return binary.LittleEndian.AppendUint64(dst, math.Float64bits(f))
	case v.Leaf.Storage == schema.I32:
		return binary.LittleEndian.AppendUint32(dst, uint32(v.Values.I32[slot]))
	case v.Leaf.Storage == schema.I64:
		return binary.LittleEndian.AppendUint64(dst, uint64(v.Values.I64[slot]))
	default:
		value := v.Values.Bytes(slot)
		return append(binary.AppendUvarint(dst, uint64(len(value))), value...)
	}
}
