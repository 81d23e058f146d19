// Package column holds rows in memory as typed columns. Nested values are kept
// as Parquet keeps them, in leaves with definition and repetition levels, so
// moving rows never assembles them.
package column

import (
	"bytes"
	"unsafe"

	"deltafs/delta/schema"
)

// Values is a run of primitive values in the slice that their leaf's Storage names.
type Values struct {
	I32  []int32
	I64  []int64
	Off  []uint32 // value i is Data[Off[i]:Off[i+1]]; Off[0] need not be 0
	Data []byte

	// Distinct marks a dictionary that is known to list no value twice.
	Distinct bool
}

// Len is the number of values.
func (v *Values) Len() int { return len(v.I32) + len(v.I64) + max(len(v.Off)-1, 0) }

// Bytes returns value i of Bytes storage, without copying.
func (v *Values) Bytes(i int) []byte { return v.Data[v.Off[i]:v.Off[i+1]] }

// F32 views I32 as the floats whose bits it holds.
func (v *Values) F32() []float32 {
	return unsafe.Slice((*float32)(unsafe.Pointer(unsafe.SliceData(v.I32))), len(v.I32))
}

// F64 views I64 as the doubles whose bits it holds.
func (v *Values) F64() []float64 {
	return unsafe.Slice((*float64)(unsafe.Pointer(unsafe.SliceData(v.I64))), len(v.I64))
}

// Value copies out value i.
func (v *Values) Value(s schema.Storage, i int) Value {
	switch s {
	case schema.I32:
		return Value{Int: int64(v.I32[i])}
	case schema.I64:
		return Value{Int: v.I64[i]}
	default:
		return Value{Bytes: string(v.Bytes(i))}
	}
}

// Append adds one value. A null takes a slot like any other.
func (v *Values) Append(s schema.Storage, x Value) {
	switch s {
	case schema.I32:
		v.I32 = append(v.I32, int32(x.Int))
	case schema.I64:
		v.I64 = append(v.I64, x.Int)
	default:
		v.startBytes()
		v.Data = append(v.Data, x.Bytes...)
		v.Off = append(v.Off, uint32(len(v.Data)))
	}
}

func (v *Values) startBytes() {
	if len(v.Off) == 0 {
		v.Off = append(v.Off, uint32(len(v.Data)))
	}
}

// Reset empties v and keeps its buffers.
func (v *Values) Reset() { v.I32, v.I64, v.Off, v.Data = v.I32[:0], v.I64[:0], v.Off[:0], v.Data[:0] }

// Size is the bytes that the values occupy.
func (v *Values) Size() int {
	size := 4*len(v.I32) + 8*len(v.I64) + 4*len(v.Off)
	if len(v.Off) > 0 {
		size += int(v.Off[len(v.Off)-1] - v.Off[0])
	}
	return size
}

func (v *Values) slice(s schema.Storage, lo, hi int) *Values {
	switch {
	case lo == hi:
		return &Values{}
	case s == schema.I32:
		return &Values{I32: v.I32[lo:hi]}
	case s == schema.I64:
		return &Values{I64: v.I64[lo:hi]}
	default:
		return &Values{Off: v.Off[lo : hi+1], Data: v.Data}
	}
}

// Vector is one leaf of a batch. It has an entry for each row or, under an array
// or map, for each element and each empty or null collection.
type Vector struct {
	Leaf *schema.Leaf
	Len  int
	Def  []uint8 // nil when every entry is at Leaf.MaxDef
	Rep  []uint8 // nil when Leaf.MaxRep is 0

	// Values has a slot for every entry, whose content is unspecified for a null.
	// When Codes is set, Values is instead a dictionary, which never changes: work
	// on it may be remembered by its address. Nulls have valid codes too.
	Values *Values
	Codes  []int32
}

// IsNull reports whether entry i holds no value.
func (v *Vector) IsNull(i int) bool { return v.Def != nil && v.Def[i] < v.Leaf.MaxDef }

// Present counts the entries that hold a value.
func (v *Vector) Present() int {
	if v.Def == nil {
		return v.Len
	}
	return bytes.Count(v.Def[:v.Len], []byte{v.Leaf.MaxDef})
}

// Sparse reports whether so few entries hold a value that EachPresent beats a loop over them all.
func (v *Vector) Sparse() bool { return 12*v.Present() < v.Len }

// EachPresent yields the entries that hold a value. v must have Def.
func (v *Vector) EachPresent(yield func(entry int) bool) {
	def, maxDef := v.Def[:v.Len], v.Leaf.MaxDef
	for entry := 0; ; entry++ {
		gap := bytes.IndexByte(def[entry:], maxDef)
		if entry += gap; gap < 0 || !yield(entry) {
			return
		}
	}
}

// Level is the definition level of entry i.
func (v *Vector) Level(i int) uint8 {
	if v.Def == nil {
		return v.Leaf.MaxDef
	}
	return v.Def[i]
}

// Slot is where in Values entry i is.
func (v *Vector) Slot(i int) int {
	if v.Codes != nil {
		return int(v.Codes[i])
	}
	return i
}

// Value copies out entry i.
func (v *Vector) Value(i int) Value {
	if v.IsNull(i) {
		return Null
	}
	return v.Values.Value(v.Leaf.Storage, v.Slot(i))
}

// RowStarts lists the first entry of each row, then Len. It is nil when entries
// and rows are the same.
func (v *Vector) RowStarts() []int32 {
	if v.Leaf.MaxRep == 0 {
		return nil
	}
	starts, rows := make([]int32, v.Len+1), 0
	for i, rep := range v.Rep {
		// Without a branch, since rows differ in length.
		starts[rows] = int32(i)
		rows += int((uint32(rep) - 1) >> 31)
	}
	starts[rows] = int32(v.Len)
	return starts[:rows+1]
}

// RowOf is the row to which an entry belongs.
func (v *Vector) RowOf(entry int) int {
	if v.Leaf.MaxRep == 0 {
		return entry
	}
	row := -1
	for _, rep := range v.Rep[:entry+1] {
		if rep == 0 {
			row++
		}
	}
	return row
}

// Flat returns v without a dictionary; v itself if it has none.
func (v *Vector) Flat() *Vector {
	if v.Codes == nil {
		return v
	}
	flat := &Vector{Leaf: v.Leaf, Len: v.Len, Def: v.Def, Rep: v.Rep, Values: &Values{}}
	flat.Values.AppendAt(v.Leaf.Storage, v.Values, v.Codes)
	return flat
}

// As returns the same entries under another leaf of the same type and levels.
func (v *Vector) As(leaf *schema.Leaf) *Vector {
	if v.Leaf == leaf {
		return v
	}
	same := *v
	same.Leaf = leaf
	return &same
}

// Slice returns entries lo to hi without copying.
func (v *Vector) Slice(lo, hi int) *Vector {
	part := &Vector{Leaf: v.Leaf, Len: hi - lo, Values: v.Values}
	if v.Def != nil {
		part.Def = v.Def[lo:hi]
	}
	if v.Rep != nil {
		part.Rep = v.Rep[lo:hi]
	}
	if v.Codes != nil {
		part.Codes = v.Codes[lo:hi]
	} else {
		part.Values = v.Values.slice(v.Leaf.Storage, lo, hi)
	}
	return part
}

// Size is the bytes that v occupies, its dictionary included.
func (v *Vector) Size() int { return len(v.Def) + len(v.Rep) + 4*len(v.Codes) + v.Values.Size() }

var (
	zeroCodes  [1 << 16]int32
	zeroLevels [1 << 16]uint8
)

// zeros returns n zeros that must not be written to.
func zeros[T any](shared []T, n int) []T {
	if n <= len(shared) {
		return shared[:n:n]
	}
	return make([]T, n)
}

// Constant returns n rows that hold one value. A null makes the whole top-level
// column null, so it serves for a leaf of any depth.
func Constant(leaf *schema.Leaf, value Value, n int) *Vector {
	v := &Vector{Leaf: leaf, Len: n, Values: &Values{}, Codes: zeros(zeroCodes[:], n)}
	if value.Null {
		v.Def, value = zeros(zeroLevels[:], n), Zero(leaf.Type)
	}
	if leaf.MaxRep > 0 {
		v.Rep = zeros(zeroLevels[:], n)
	}
	v.Values.Append(leaf.Storage, value)
	return v
}
