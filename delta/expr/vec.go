package expr

import (
	"bytes"
	"cmp"
	"math"
	"slices"

	"deltafs/delta/column"
	"deltafs/delta/schema"
)

// The state of a slot. A failure is a value like null until it reaches the top
// of the expression, so that "n <> 0 AND 1/n > 2", the arms of a CASE and unused
// dictionary entries can all be computed for whole columns without false alarms.
const (
	valid uint8 = iota
	null
	failed
)

// vec holds a term's value for every row, or one value that stands for all rows.
type vec struct {
	mask  int     // row i is in slot i&mask
	state []uint8 // nil if every slot is valid

	ints []int64 // numbers and times; floats and doubles are both a double's bits
	high []int64 // the upper half of decimals past 18 digits

	off  []uint32 // strings and binaries
	data []byte

	err      error // why the first slot that failed did
	borrowed bool  // ints belongs to a frame, and goes back to it
}

func isText(t schema.Type) bool { return t.Kind == schema.String || t.Kind == schema.Binary }
func isWide(t schema.Type) bool { return t.Kind == schema.Decimal && t.Precision > 18 }

func (v *vec) int(i int) int64     { return v.ints[i&v.mask] }
func (v *vec) float(i int) float64 { return math.Float64frombits(uint64(v.int(i))) }

func (v *vec) text(i int) []byte {
	i &= v.mask
	return v.data[v.off[i]:v.off[i+1]]
}

func (v *vec) wide(i int) column.Int128 {
	if v.high == nil {
		return column.Int128Of(v.int(i))
	}
	return column.Int128{Hi: v.high[i&v.mask], Lo: uint64(v.int(i))}
}

func (v *vec) stateAt(i int) uint8 {
	if v.state == nil {
		return valid
	}
	return v.state[i&v.mask]
}

func (v *vec) len() int { return max(len(v.ints), len(v.off)-1) }

func (v *vec) mark(i int, state uint8) {
	if v.state == nil {
		if state == valid {
			return
		}
		v.state = make([]uint8, v.len())
	}
	v.state[i] = state
}

func (v *vec) fail(i int, err error) {
	if err == errNull { // never wrapped, and this runs per row
		v.mark(i, null)
		return
	}
	v.mark(i, failed)
	if v.err == nil {
		v.err = err
	}
}

// copy sets slot i, which must be the next one if v holds text, to row j of from.
func (v *vec) copy(i int, from *vec, j int) {
	state := from.stateAt(j)
	if v.mark(i, state); state == failed && v.err == nil {
		v.err = from.err
	}
	if v.off != nil {
		if len(v.data) > maxText {
			v.fail(i, errTooLong)
		} else {
			v.data = append(v.data, from.text(j)...)
		}
		v.off[i+1] = uint32(len(v.data))
		return
	}
	v.ints[i] = from.int(j)
	if v.high != nil {
		v.high[i] = from.high[j&from.mask]
	}
}

func floatBits(f float64) int64 { return int64(math.Float64bits(f)) }

func truth(b bool) int64 {
	if b {
		return 1
	}
	return 0
}

// compare orders row i of a and row j of b, both valid and of the given kind.
func compare(kind schema.Kind, a *vec, i int, b *vec, j int) int {
	switch {
	case a.off != nil:
		return bytes.Compare(a.text(i), b.text(j))
	case a.high != nil:
		return a.wide(i).Compare(b.wide(j))
	case kind.Floating():
		return column.CompareFloats(a.float(i), b.float(j))
	}
	return cmp.Compare(a.int(i), b.int(j))
}

// load presents n stored values of type t as a vec, without copying where it can.
func (f *frame) load(t schema.Type, values *column.Values, n int) *vec {
	switch {
	case n == 0:
		return f.alloc(t, 0)
	case isText(t):
		return &vec{mask: -1, off: values.Off[:n+1], data: values.Data}
	case t.Storage() == schema.I64:
		return &vec{mask: -1, ints: values.I64[:n]}
	}
	v := f.alloc(t, n)
	switch {
	case isWide(t):
		for i := range n {
			if b := values.Bytes(i); len(b) == 16 {
				wide := column.Int128From(b)
				v.high[i], v.ints[i] = wide.Hi, int64(wide.Lo)
			}
		}
	case t.Kind == schema.Float:
		for i, bits := range values.I32[:n] {
			v.ints[i] = floatBits(float64(math.Float32frombits(uint32(bits))))
		}
	default:
		for i, x := range values.I32[:n] {
			v.ints[i] = int64(x)
		}
	}
	return v
}

// values copies v, of type t, into its stored form.
func (v *vec) values(t schema.Type) *column.Values {
	switch {
	case isText(t):
		return &column.Values{Off: v.off, Data: v.data}
	case t.Storage() == schema.I64:
		return &column.Values{I64: slices.Clone(v.ints)}
	case isWide(t):
		out := &column.Values{Off: make([]uint32, len(v.ints)+1), Data: make([]byte, 0, 16*len(v.ints))}
		for i := range v.ints {
			out.Data = v.wide(i).AppendBytes(out.Data)
			out.Off[i+1] = uint32(len(out.Data))
		}
		return out
	}
	out := &column.Values{I32: make([]int32, len(v.ints))}
	for i, x := range v.ints {
		if t.Kind == schema.Float {
			x = int64(math.Float32bits(float32(v.float(i))))
		}
		out.I32[i] = int32(x)
	}
	return out
}

// scalar makes a constant of a stored value.
func scalar(t schema.Type, value column.Value) *vec {
	var f frame
	if value.Null {
		v := f.alloc(t, 1).constant()
		v.mark(0, null)
		return v
	}
	return f.load(t, &column.Values{
		I32: []int32{int32(value.Int)}, I64: []int64{value.Int},
		Off: []uint32{0, uint32(len(value.Bytes))}, Data: []byte(value.Bytes),
	}, 1).constant()
}

// constant makes a vec of one slot stand for every row.
func (v *vec) constant() *vec {
	v.mask, v.borrowed = 0, false
	return v
}

// gather returns the given slots of v, of type t.
func (f *frame) gather(t schema.Type, v *vec, slots []int32) *vec {
	out := f.alloc(t, len(slots))
	if v.off != nil || v.high != nil {
		for i, slot := range slots {
			out.copy(i, v, int(slot))
		}
		return out
	}
	for i, slot := range slots {
		out.ints[i] = v.int(int(slot))
	}
	if v.state != nil {
		out.state, out.err = make([]uint8, len(slots)), v.err
		for i, slot := range slots {
			out.state[i] = v.state[int(slot)&v.mask]
		}
	}
	return out
}
