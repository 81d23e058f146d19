package column

import (
	"slices"

	"deltafs/delta/schema"
)

// extend lengthens s by n and also returns the new part.
func extend[T any](s []T, n int) (all, added []T) {
	if len(s)+n > cap(s) {
		// Doubling: append's gentler growth copies a large column five times over.
		s = slices.Grow(s, max(n, len(s)))
	}
	all = s[:len(s)+n]
	return all, all[len(s):]
}

// Sized returns n elements of unspecified content, in the memory of s if that has room.
func Sized[T any](s []T, n int) []T { return slices.Grow(s[:0], n)[:n] }

// Fill sets every element of s to v.
func Fill[T any](s []T, v T) {
	head := s[:min(len(s), 16)]
	for i := range head {
		head[i] = v
	}
	for n := len(head); n < len(s); n *= 2 {
		copy(s[n:], s[:n])
	}
}

func gather[T any](dst, src []T, at []int32) []T {
	dst, out := extend(dst, len(at))
	for i, j := range at {
		out[i] = src[j]
	}
	return dst
}

// gatherPresent is gather, into an empty dst, for only the entries that hold a value in out.
func gatherPresent[T any](dst, src []T, at []int32, out *Vector) []T {
	dst = Sized(dst, len(at))
	clear(dst)
	for entry := range out.EachPresent {
		dst[entry] = src[at[entry]]
	}
	return dst
}

// entriesOf lists the entries of the given rows, in scratch if they differ.
// starts is v.RowStarts, if that is at hand.
func entriesOf(v *Vector, starts, rows []int32, scratch *[]int32) []int32 {
	if v.Leaf.MaxRep == 0 {
		return rows
	}
	entries := (*scratch)[:0]
	if starts == nil && slices.IsSorted(rows) { // perhaps only a few, so don't find every row
		start, at := 0, int32(0)
		for _, row := range rows {
			start, at = skipRows(v.Rep, start, int(row-at)), row
			entries = append(entries, int32(start))
			for e := start + 1; e < len(v.Rep) && v.Rep[e] != 0; e++ {
				entries = append(entries, int32(e))
			}
		}
	} else {
		if starts == nil {
			starts = v.RowStarts()
		}
		for _, row := range rows {
			for e := starts[row]; e < starts[row+1]; e++ {
				entries = append(entries, e)
			}
		}
	}
	*scratch = entries
	return entries
}

// AppendAll adds every value of src.
func (v *Values) AppendAll(s schema.Storage, src *Values) {
	switch {
	case s == schema.I32:
		v.I32 = appendAll(v.I32, src.I32)
	case s == schema.I64:
		v.I64 = appendAll(v.I64, src.I64)
	case len(src.Off) > 1:
		v.startBytes()
		shift := uint32(len(v.Data)) - src.Off[0]
		v.Data = appendAll(v.Data, src.Data[src.Off[0]:src.Off[len(src.Off)-1]])
		var off []uint32
		v.Off, off = extend(v.Off, len(src.Off)-1)
		for i, end := range src.Off[1:] {
			off[i] = end + shift
		}
	}
}

func appendAll[T any](dst, src []T) []T {
	dst, out := extend(dst, len(src))
	copy(out, src)
	return dst
}

// AppendAt adds the values of src at the given slots.
func (v *Values) AppendAt(s schema.Storage, src *Values, at []int32) {
	switch s {
	case schema.I32:
		v.I32 = gather(v.I32, src.I32, at)
	case schema.I64:
		v.I64 = gather(v.I64, src.I64, at)
	default:
		if inRuns(at) {
			v.appendByteRuns(src, at)
		} else {
			v.appendBytesAt(src, at)
		}
	}
}

// inRuns guesses whether slots mostly follow each other, as do the rows that a
// filter keeps and the codes of values that seldom repeat.
func inRuns(at []int32) bool {
	const samples, length = 8, 8
	if len(at) < samples*length {
		return false
	}
	breaks := 0
	for i := range samples {
		if from := i * (len(at) / samples); at[from+length-1]-at[from] != length-1 {
			breaks++
		}
	}
	return breaks <= samples/4
}

func (v *Values) appendByteRuns(src *Values, at []int32) {
	for len(at) > 0 {
		first, n := at[0], 1
		for n < len(at) && at[n] == first+int32(n) {
			n++
		}
		v.AppendAll(schema.Bytes, &Values{Off: src.Off[first:][:n+1], Data: src.Data})
		at = at[n:]
	}
}

// Short is the size up to which a value is moved by CopyShort, overrun and all,
// which costs far less than a call to copy.
const Short = 32

// CopyShort copies Short bytes, in halves: the compiler makes a call of anything longer.
func CopyShort(dst, src *[Short]byte) {
	*(*[Short / 2]byte)(dst[:]) = [Short / 2]byte(src[:])
	*(*[Short / 2]byte)(dst[Short/2:]) = [Short / 2]byte(src[Short/2:])
}

func (v *Values) appendBytesAt(src *Values, at []int32) {
	v.startBytes()
	var off []uint32
	v.Off, off = extend(v.Off, len(at))
	pos, end := len(v.Data), len(v.Data)
	for i, j := range at {
		end += int(src.Off[j+1] - src.Off[j])
		off[i] = uint32(end)
	}
	data, _ := extend(v.Data, end-pos+Short)
	from := src.Data
	for i, j := range at {
		start, n := int(src.Off[j]), int(off[i])-pos
		if n <= Short && start+Short <= len(from) {
			CopyShort((*[Short]byte)(data[pos:]), (*[Short]byte)(from[start:]))
		} else {
			copy(data[pos:], from[start:start+n])
		}
		pos += n
	}
	v.Data = data[:end]
}
