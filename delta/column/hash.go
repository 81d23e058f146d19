package column

import (
	"encoding/binary"
	"hash/maphash"
	"math"
	"math/bits"
	"math/rand/v2"

	"deltafs/delta/ahead"
	"deltafs/delta/schema"
)

// HashKey picks one of a family of hash functions. Hashes compare only under one
// key, and nobody who lacks it can write rows that collide.
type HashKey struct {
	// SQLFloats makes all NaNs hash alike, and both zeros, as Compare has them.
	SQLFloats bool

	long                   maphash.Seed
	start, null, low, high uint64
	first, second          uint64 // odd multipliers
}

// odd has the bits that a multiplier must have.
const odd = 1<<63 | 1

// NewHashKey draws a key at random.
func NewHashKey() HashKey {
	return HashKey{
		long: maphash.MakeSeed(), start: rand.Uint64(), null: rand.Uint64(), low: rand.Uint64(), high: rand.Uint64(),
		first: rand.Uint64() | odd, second: rand.Uint64() | odd,
	}
}

// Hasher hashes whole rows a leaf at a time, and each dictionary entry once. A
// row's hash doesn't depend on how its batch is coded.
//
// Each leaf has a keyed hash of its own, and a row's is made from their sum, so
// the leaves can be taken in any order and on any core.
type Hasher struct {
	key    HashKey
	leaves []leafHasher
	hands  [ahead.Hands]hashHand
}

type leafHasher struct {
	mask, factor uint64
	dictionary   *Values
	words        []uint64 // of its values
}

// hashHand is what one goroutine works in.
type hashHand struct {
	sums           []uint64 // by row; empty until it takes a leaf of this batch
	words, entries []uint64
}

// NewHasher returns a hasher for batches of one schema.
func NewHasher(key HashKey) *Hasher { return &Hasher{key: key} }

func fold(x, y uint64) uint64 {
	hi, lo := bits.Mul64(x, y)
	return hi ^ lo
}

// Rows returns a hash of each row of b, over the leaves that aren't nil. The
// slice is valid until the next call.
func (h *Hasher) Rows(b *Batch) []uint64 {
	if h.leaves == nil {
		draw := rand.NewPCG(h.key.start, h.key.null)
		h.leaves = make([]leafHasher, len(b.Leaves))
		for i := range h.leaves {
			h.leaves[i] = leafHasher{mask: draw.Uint64(), factor: draw.Uint64() | odd}
		}
	}
	rows := h.hands[0].begin(b.Rows)
	_ = ahead.Spread(len(b.Leaves), b.Entries(), func(hand, leaf int) error {
		if v, w := b.Leaves[leaf], &h.hands[hand]; v != nil {
			w.begin(b.Rows)
			h.leaves[leaf].add(w, &h.key, v)
		}
		return nil
	})
	for i := 1; i < len(h.hands); i++ {
		for row, sum := range h.hands[i].sums {
			rows[row] += sum
		}
		h.hands[i].sums = h.hands[i].sums[:0]
	}
	h.hands[0].sums = rows[:0]
	start, first, second := h.key.start, h.key.first, h.key.second
	for i, sum := range rows {
		rows[i] = fold(fold(sum^start, first), second)
	}
	return rows
}

func (w *hashHand) begin(rows int) []uint64 {
	if len(w.sums) == 0 {
		w.sums = Sized(w.sums, rows)
		clear(w.sums)
	}
	return w.sums
}

// add adds the leaf's hash to each row's sum. An integer is its own word.
func (l *leafHasher) add(w *hashHand, key *HashKey, v *Vector) {
	switch exact := !key.SQLFloats || !v.Leaf.Type.Kind.Floating(); {
	case exact && v.Leaf.Storage == schema.I32:
		addWords(l, w, key, v, v.Values.I32)
	case exact && v.Leaf.Storage == schema.I64:
		addWords(l, w, key, v, v.Values.I64)
	case v.Codes == nil:
		w.words = key.wordsOf(w.words, v.Leaf, v.Values)
		addWords(l, w, key, v, w.words)
	default:
		if l.dictionary != v.Values {
			l.dictionary, l.words = v.Values, key.wordsOf(l.words, v.Leaf, v.Values)
		}
		addWords(l, w, key, v, l.words)
	}
}

type word interface{ int32 | int64 | uint64 }

// addWords is add, given a word for each slot. A null column adds nothing.
func addWords[T word](l *leafHasher, w *hashHand, key *HashKey, v *Vector, words []T) {
	switch sums := w.sums; {
	case v.Rep != nil:
		l.addLists(sums, entryWords(l, w, key, v, words), v.Rep, key)
	case v.Def == nil:
		addEach(sums, words, v.Codes, l.mask, l.factor)
	case v.Leaf.MaxDef == 1 && v.Sparse():
		for row := range v.EachPresent {
			sums[row] += fold(uint64(words[v.Slot(row)])^l.mask, l.factor)
		}
	default:
		addEach(sums, entryWords(l, w, key, v, words), nil, l.mask, l.factor)
	}
}

func addEach[T word](sums []uint64, words []T, codes []int32, mask, factor uint64) {
	if codes == nil {
		for i, word := range words[:len(sums)] {
			sums[i] += fold(uint64(word)^mask, factor)
		}
		return
	}
	for i, code := range codes[:len(sums)] {
		sums[i] += fold(uint64(words[code])^mask, factor)
	}
}

// addLists hashes each entry with its level and its place in the row.
func (l *leafHasher) addLists(sums, entries []uint64, rep []uint8, key *HashKey) {
	mask, factor, first, second := l.mask, l.factor, key.first, key.second
	row, place := -1, uint64(0)
	for i, level := range rep[:len(entries)] {
		// Without a branch, since rows differ in length.
		starts := (uint64(level) - 1) >> 63
		row, place = row+int(starts), (place+1)&(starts-1)
		sums[row] += fold(fold(entries[i]^mask, factor)^(place<<8|uint64(level))*first, second)
	}
}

// entryWords returns a word for each entry. That of a null says at which level it is null.
func entryWords[T word](l *leafHasher, w *hashHand, key *HashKey, v *Vector, words []T) []uint64 {
	w.entries = Sized(w.entries, v.Len)
	entries := w.entries
	if v.Codes == nil {
		for i, word := range words[:len(entries)] {
			entries[i] = uint64(word)
		}
	} else {
		for i, code := range v.Codes[:len(entries)] {
			entries[i] = uint64(words[code])
		}
	}
	maxDef, mask, null := uint64(v.Leaf.MaxDef), l.mask, key.null|1
	for i, level := range v.Def {
		isNull := -((uint64(level) - maxDef) >> 63)
		entries[i] ^= (entries[i] ^ mask ^ uint64(level)*null) & isNull
	}
	return entries
}

// wordsOf reduces floats or byte values to words.
func (k *HashKey) wordsOf(dst []uint64, leaf *schema.Leaf, values *Values) []uint64 {
	dst = Sized(dst, values.Len())
	switch leaf.Storage {
	case schema.I32:
		for i, f := range values.F32()[:len(dst)] {
			dst[i] = sqlFloatBits(float64(f))
		}
	case schema.I64:
		for i, f := range values.F64()[:len(dst)] {
			dst[i] = sqlFloatBits(f)
		}
	default:
		k.hashBytes(dst, values)
	}
	return dst
}

// shortMasks keep the first n bytes of two little-endian words.
var shortMasks = func() (masks [17][2]uint64) {
	for n := range masks {
		masks[n] = [2]uint64{^(math.MaxUint64 << (8 * n)), ^(math.MaxUint64 << (8 * max(n-8, 0)))}
	}
	return masks
}()

func (k *HashKey) hashBytes(dst []uint64, values *Values) {
	for done := 0; done < len(dst); done++ {
		if done += k.hashShort(dst[done:], values.Data, values.Off[done:]); done == len(dst) {
			return
		}
		if value := values.Bytes(done); len(value) > 16 {
			dst[done] = maphash.Bytes(k.long, value)
		} else { // too near the end of the data
			var padded [16]byte
			k.hashShort(dst[done:done+1], padded[:], []uint32{0, uint32(copy(padded[:], value))})
		}
	}
}

// hashShort reads values as two words each, for as long as it can, and counts them.
func (k *HashKey) hashShort(dst []uint64, data []byte, off []uint32) int {
	from := int(off[0])
	for i, end := range off[1:][:len(dst)] {
		n := uint(int(end) - from)
		if n > 16 || from+16 > len(data) {
			return i
		}
		value, mask := (*[16]byte)(data[from:from+16]), &shortMasks[n]
		low, high := binary.LittleEndian.Uint64(value[:])&mask[0], binary.LittleEndian.Uint64(value[8:])&mask[1]
		dst[i], from = fold(low^k.low, high^k.high)+uint64(n)*k.first, int(end)
	}
	return len(dst)
}

func sqlFloatBits(f float64) uint64 {
	switch {
	case f == 0:
		return 0
	case math.IsNaN(f):
		return math.Float64bits(math.NaN())
	default:
		return math.Float64bits(f)
	}
}
