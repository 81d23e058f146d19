package pq

import (
	"bytes"
	"hash/maphash"
	"math/bits"
	"math/rand/v2"

	"deltafs/delta/column"
	"deltafs/delta/schema"
)

// The seeds keep crafted values from colliding. Codes follow first appearance,
// so they don't depend on them.
var (
	bytesSeed    = maphash.MakeSeed()
	seedA, seedB = rand.Uint64(), rand.Uint64()
)

// dictionary gives each distinct value of a chunk a code.
type dictionary struct {
	storage schema.Storage
	values  column.Values
	heads   []head  // of byte values
	table   []int32 // open addressing; a code plus 1, or 0 if free

	source *column.Values // the incoming dictionary that recode translates
	recode []int32        // our code plus 1, or 0 if not yet known
}

func (d *dictionary) reset() {
	empty(&d.values)
	d.table, d.heads, d.source = d.table[:0], d.heads[:0], nil
}

func (d *dictionary) len() int { return d.values.Len() }

// memory is the heap that d holds.
func (d *dictionary) memory() int {
	v := &d.values
	return 4*(cap(v.I32)+cap(v.Off)+cap(d.table)+cap(d.recode)) + 8*cap(v.I64) + cap(v.Data) + 16*cap(d.heads)
}

func mix(a, b uint64) uint64 {
	hi, lo := bits.Mul64(a^seedA, b^seedB)
	return (hi ^ lo) * 0x9e3779b97f4a7c15 >> 32
}

func hashBytes(h head, value []byte) uint64 {
	if len(value) > 16 {
		return maphash.Bytes(bytesSeed, value)
	}
	return mix(h.a, h.b+uint64(len(value)))
}

// grow enlarges the table, which is never more than a third full: quickly while it is small.
func (d *dictionary) grow() {
	size := max(4*len(d.table), 256)
	if size > 1<<16 {
		size /= 2
	}
	d.table = resize(d.table[:0], size)
	clear(d.table)
	mask := uint64(len(d.table) - 1)
	for code := range d.len() {
		var at uint64
		switch d.storage {
		case schema.I32:
			at = mix(uint64(d.values.I32[code]), 0)
		case schema.I64:
			at = mix(uint64(d.values.I64[code]), 0)
		default:
			at = hashBytes(d.heads[code], d.values.Bytes(code))
		}
		for d.table[at&mask] != 0 {
			at++
		}
		d.table[at&mask] = int32(code + 1)
	}
}

func (d *dictionary) crowded(n int) bool { return 3*n > len(d.table) }

// intern fills codes with the code of each value.
func (d *dictionary) intern(values *column.Values, codes []int32) {
	if len(d.table) == 0 {
		d.grow()
	}
	switch d.storage {
	case schema.I32:
		internIntegers(d, &d.values.I32, values.I32, codes)
	case schema.I64:
		internIntegers(d, &d.values.I64, values.I64, codes)
	default:
		d.internBytes(values, codes)
	}
}

func internIntegers[T integer](d *dictionary, known *[]T, values []T, codes []int32) {
	table, keys := d.table, *known
	for i, x := range values[:len(codes)] {
		at := mix(uint64(x), 0) & uint64(len(table)-1)
		code := table[at]
		for code != 0 && keys[code-1] != x {
			at = (at + 1) & uint64(len(table)-1)
			code = table[at]
		}
		if code == 0 {
			keys = append(room(keys, 1), x)
			code, *known = int32(len(keys)), keys
			if table[at] = code; d.crowded(len(keys)) {
				d.grow()
				table = d.table
			}
		}
		codes[i] = code - 1
	}
}

func (d *dictionary) internBytes(values *column.Values, codes []int32) {
	for i := range codes {
		from, to := values.Off[i], values.Off[i+1]
		value, h := values.Data[from:to], headOf(values.Data, from, to)
		mask := uint64(len(d.table) - 1)
		at := hashBytes(h, value) & mask
		code := d.table[at]
		for ; code != 0; code = d.table[at] {
			if d.heads[code-1] == h {
				known := d.values.Bytes(int(code - 1))
				if len(known) == len(value) && (len(value) <= 16 || bytes.Equal(known, value)) {
					break
				}
			}
			at = (at + 1) & mask
		}
		if code == 0 {
			d.heads, d.values.Data = append(room(d.heads, 1), h), append(room(d.values.Data, len(value)), value...)
			d.values.Off = append(room(d.values.Off, 1), uint32(len(d.values.Data)))
			code = int32(len(d.heads))
			if d.table[at] = code; d.crowded(len(d.heads)) {
				d.grow()
			}
		}
		codes[i] = code - 1
	}
}

// translate fills codes with our codes for those of another dictionary, looking
// each of its values up only once.
func (d *dictionary) translate(w *scratch, source *column.Values, theirs, codes []int32) {
	if d.source != source {
		d.source, d.recode = source, resize(d.recode, source.Len())
		clear(d.recode)
	}
	recode, fresh := d.recode, w.fresh[:0]
	codes = codes[:len(theirs)]
	for i, code := range theirs {
		ours := recode[code]
		if ours == 0 {
			recode[code], fresh = -1, append(fresh, code)
		}
		codes[i] = ours - 1
	}
	if w.fresh = fresh; len(fresh) == 0 {
		return
	}
	w.codes = resize(w.codes, len(fresh))
	d.intern(w.gather(source, d.storage, fresh), w.codes)
	for i, code := range fresh {
		recode[code] = w.codes[i] + 1
	}
	for i, code := range theirs {
		codes[i] = recode[code] - 1
	}
}
