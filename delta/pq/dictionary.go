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
	keys    []key   // of byte values
	table   []int32 // open addressing; a code plus 1, or 0 if free

	source *column.Values // the incoming dictionary that recode translates
	recode []int32        // our code plus 1, or 0 if not yet known
	unseen int            // how many of those are 0
	// While every value is from one Distinct source, there is no table.
	adopting bool
}

func (d *dictionary) reset() {
	empty(&d.values)
	d.table, d.keys, d.source = d.table[:0], d.keys[:0], nil
}

func (d *dictionary) len() int { return d.values.Len() }

// memory is the heap that d holds.
func (d *dictionary) memory() int {
	v := &d.values
	return 4*(cap(v.I32)+cap(v.Off)+cap(d.table)+cap(d.recode)) + 8*cap(v.I64) + cap(v.Data) + 16*cap(d.keys)
}

func mix(a, b uint64) uint64 {
	hi, lo := bits.Mul64(a^seedA, b^seedB)
	return (hi ^ lo) * 0x9e3779b97f4a7c15 >> 32
}

// A key stands for a byte value. That of a short value is its bytes and its
// length, and so is exact. That of a long one is a hash, and the long bit.
type key struct{ a, b uint64 }

const longKey = 1 << 7

func keysOf(keys []key, data []byte, offsets []uint32) {
	for i := range keys {
		if from, to := offsets[i], offsets[i+1]; to-from < 16 {
			h := headOf(data, from, to)
			keys[i] = key{h.a, h.b | uint64(to-from)}
		} else {
			keys[i] = key{maphash.Bytes(bytesSeed, data[from:to]), longKey}
		}
	}
}

// grow enlarges the table, which is never more than a third full: quickly while it is small.
func (d *dictionary) grow() {
	size := max(4*len(d.table), 256)
	if size > 1<<16 {
		size /= 2
	}
	size = max(size, 1<<bits.Len(uint(3*d.len())))
	if size >= 1<<14 {
		// It will probably get as large as it did for an earlier chunk.
		size = max(size, 1<<bits.Len(uint(cap(d.table)))>>1)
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
			at = mix(d.keys[code].a, d.keys[code].b)
		}
		for d.table[at&mask] != 0 {
			at++
		}
		d.table[at&mask] = int32(code + 1)
	}
}

func (d *dictionary) crowded(n int) bool { return 3*n > len(d.table) }

// internBlock is how many values are looked up together. Those found at the first
// try are settled with no branch, in loops so short that their cache misses
// overlap. The search for the rest is then in memory that these have fetched.
const internBlock = 256

// intern fills codes with the code of each value.
func (d *dictionary) intern(values *column.Values, codes []int32) {
	if d.adopting = false; len(d.table) == 0 {
		if d.storage == schema.Bytes {
			d.keys = resize(d.keys, d.len())
			keysOf(d.keys, d.values.Data, d.values.Off)
		}
		d.grow()
	}
	for lo, hi := 0, 0; lo < len(codes); lo = hi {
		switch hi = min(lo+internBlock, len(codes)); d.storage {
		case schema.I32:
			internIntegers(d, &d.values.I32, values.I32[lo:hi], codes[lo:hi])
		case schema.I64:
			internIntegers(d, &d.values.I64, values.I64[lo:hi], codes[lo:hi])
		default:
			d.internBytes(values.Data, values.Off[lo:hi+1], codes[lo:hi])
		}
	}
}

// guess replaces each hash by the code in its slot. A free slot gives code 0,
// which is as good a guess as any.
func (d *dictionary) guess(hashes []int32) {
	mask := int32(len(d.table) - 1)
	for i := range hashes {
		hashes[i] &= mask
	}
	fetch(hashes, d.table, hashes)
	for i, slot := range hashes {
		hashes[i] = max(slot-1, 0)
	}
}

// fetch does nothing but load, so the processor has many loads under way at once.
//
//go:noinline
func fetch[T any](dst, src []T, at []int32) {
	dst = dst[:len(at)]
	for i, j := range at {
		dst[i] = src[j]
	}
}

// nonzero returns 1 unless x is 0.
func nonzero(x uint64) uint8 { return uint8((x | -x) >> 63) }

// misses has a 1 for each value of a block that wasn't found at the first try.
type misses [internBlock]uint8

// list replaces the first n flags by the positions of those that are set.
func (m *misses) list(n int) []uint8 {
	found := 0
	for i, flag := range m[:n] {
		m[found] = uint8(i)
		found += int(flag)
	}
	return m[:found]
}

func internIntegers[T integer](d *dictionary, known *[]T, values []T, codes []int32) {
	if len(*known) == 0 {
		*known, d.table[mix(uint64(values[0]), 0)&uint64(len(d.table)-1)] = append(*known, values[0]), 1
	}
	table, keys := d.table, room(*known, len(values))
	for i, x := range values {
		codes[i] = int32(mix(uint64(x), 0))
	}
	d.guess(codes)
	var guessed [internBlock]T
	fetch(guessed[:], keys, codes)
	var missed misses
	for i, x := range values {
		missed[i] = nonzero(uint64(guessed[i] ^ x))
	}
	for _, i := range missed.list(len(codes)) {
		x := values[i]
		at := mix(uint64(x), 0) & uint64(len(table)-1)
		code := table[at]
		for code != 0 && keys[code-1] != x {
			at = (at + 1) & uint64(len(table)-1)
			code = table[at]
		}
		if code == 0 {
			keys = append(keys, x)
			code = int32(len(keys))
			if table[at] = code; d.crowded(len(keys)) {
				*known = keys
				d.grow()
				table = d.table
			}
		}
		codes[i] = code - 1
	}
	*known = keys
}

func (d *dictionary) internBytes(data []byte, offsets []uint32, codes []int32) {
	var block, guessed [internBlock]key
	keys := block[:len(codes)]
	keysOf(keys, data, offsets)
	if len(d.keys) == 0 {
		d.findBytes(keys[0], data[offsets[0]:offsets[1]])
	}
	for i, k := range keys {
		codes[i] = int32(mix(k.a, k.b))
	}
	d.guess(codes)
	fetch(guessed[:], d.keys, codes)
	var missed misses
	for i, k := range keys {
		missed[i] = nonzero((guessed[i].a ^ k.a) | (guessed[i].b ^ k.b) | k.b&longKey)
	}
	for _, i := range missed.list(len(codes)) {
		codes[i] = d.findBytes(keys[i], data[offsets[i]:offsets[int(i)+1]])
	}
}

// findBytes returns the code of a value, which it adds if it is new.
func (d *dictionary) findBytes(k key, value []byte) int32 {
	mask := uint64(len(d.table) - 1)
	at := mix(k.a, k.b) & mask
	for ; d.table[at] != 0; at = (at + 1) & mask {
		if code := d.table[at] - 1; d.keys[code] == k && (k.b != longKey || bytes.Equal(d.values.Bytes(int(code)), value)) {
			return code
		}
	}
	d.keys, d.values.Data = append(room(d.keys, 1), k), append(room(d.values.Data, len(value)), value...)
	d.values.Off = append(room(d.values.Off, 1), uint32(len(d.values.Data)))
	if d.table[at] = int32(len(d.keys)); d.crowded(len(d.keys)) {
		d.grow()
	}
	return int32(len(d.keys) - 1)
}

// translate fills codes with our codes for those of another dictionary, looking
// each of its values up only once.
func (d *dictionary) translate(w *scratch, source *column.Values, theirs, codes []int32) {
	if d.source != source {
		d.source, d.recode, d.unseen = source, resize(d.recode, source.Len()), source.Len()
		d.adopting = source.Distinct && d.len() == 0 && len(d.table) == 0
		clear(d.recode)
	} else if d.lookUp(theirs, codes) {
		return
	}
	// Without a branch, since new values come at random.
	w.fresh = resize(w.fresh, len(theirs))
	recode, fresh, n, unseen := d.recode, w.fresh, 0, d.unseen
	for _, code := range theirs {
		isNew := int32(uint32(recode[code]-1) >> 31)
		fresh[n] = code
		recode[code] |= isNew
		if n += int(isNew); n == unseen {
			break
		}
	}
	fresh, d.unseen = fresh[:n], unseen-n
	if next := int32(d.len()); d.adopting {
		d.values.AppendAt(d.storage, source, fresh)
		for i, code := range fresh {
			recode[code] = next + int32(i) + 1
		}
	} else {
		w.codes = resize(w.codes, len(fresh))
		d.intern(w.gather(source, d.storage, fresh), w.codes)
		for i, code := range fresh {
			recode[code] = w.codes[i] + 1
		}
	}
	d.lookUp(theirs, codes)
}

// lookUp fills codes from recode, and reports whether that knew them all. It gives up early if not.
func (d *dictionary) lookUp(theirs, codes []int32) bool {
	recode := d.recode
	codes = codes[:len(theirs)]
	for i, code := range theirs {
		ours := recode[code] - 1
		if codes[i] = ours; ours < 0 {
			return false
		}
	}
	return true
}
