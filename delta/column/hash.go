package column

import (
	"encoding/binary"
	"hash/maphash"
	"math"
	"math/bits"
	"math/rand/v2"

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

// NewHashKey draws a key at random.
func NewHashKey() HashKey {
	const odd = 1<<63 | 1
	return HashKey{
		long: maphash.MakeSeed(), start: rand.Uint64(), null: rand.Uint64(), low: rand.Uint64(), high: rand.Uint64(),
		first: rand.Uint64() | odd, second: rand.Uint64() | odd,
	}
}

// Hasher hashes whole rows a leaf at a time, and each dictionary entry once. A
// row's hash doesn't depend on how its batch is coded.
type Hasher struct {
	key           HashKey
	rows, entries []uint64
	dictionaries  []hashedDictionary // by leaf
}

type hashedDictionary struct {
	values *Values
	hashes []uint64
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
	if h.dictionaries == nil {
		h.dictionaries = make([]hashedDictionary, len(b.Leaves))
	}
	h.rows = Sized(h.rows, b.Rows)
	rows, first, second := h.rows, h.key.first, h.key.second
	for i := range rows {
		rows[i] = h.key.start
	}
	for leaf, v := range b.Leaves {
		if v == nil {
			continue
		}
		entries := h.hashEntries(&h.dictionaries[leaf], v)
		if v.Rep == nil {
			for i, entry := range entries[:len(rows)] {
				rows[i] = fold(fold(rows[i]^entry, first), second)
			}
			continue
		}
		row := -1
		for i, level := range v.Rep {
			if level == 0 {
				row++
			}
			rows[row] = fold(fold(fold(rows[row]^uint64(level), second)^entries[i], first), second)
		}
	}
	return rows
}

// hashEntries returns a word for each entry of v. That of a null says at which
// level it is null.
func (h *Hasher) hashEntries(d *hashedDictionary, v *Vector) []uint64 {
	switch exact := !h.key.SQLFloats || !v.Leaf.Type.Kind.Floating(); {
	case v.Codes == nil:
		h.entries = h.key.hashValues(h.entries, v.Leaf, v.Values)
	case exact && v.Leaf.Storage == schema.I32:
		h.entries = wordsAt(h.entries, v.Values.I32, v.Codes)
	case exact && v.Leaf.Storage == schema.I64:
		h.entries = wordsAt(h.entries, v.Values.I64, v.Codes)
	default:
		if d.values != v.Values {
			d.values, d.hashes = v.Values, h.key.hashValues(d.hashes, v.Leaf, v.Values)
		}
		h.entries = wordsAt(h.entries, d.hashes, v.Codes)
	}
	entries, maxDef, null := h.entries[:len(v.Def)], v.Leaf.MaxDef, h.key.null
	for i, level := range v.Def {
		entry := entries[i]
		if level < maxDef {
			entry = null + uint64(level)
		}
		entries[i] = entry
	}
	return h.entries
}

func wordsAt[T int32 | int64 | uint64](dst []uint64, words []T, codes []int32) []uint64 {
	dst = Sized(dst, len(codes))
	for i, code := range codes {
		dst[i] = uint64(words[code])
	}
	return dst
}

func (k *HashKey) hashValues(dst []uint64, leaf *schema.Leaf, values *Values) []uint64 {
	dst = Sized(dst, values.Len())
	switch {
	case k.SQLFloats && leaf.Type.Kind == schema.Float:
		for i, f := range values.F32()[:len(dst)] {
			dst[i] = sqlFloatBits(float64(f))
		}
	case k.SQLFloats && leaf.Type.Kind == schema.Double:
		for i, f := range values.F64()[:len(dst)] {
			dst[i] = sqlFloatBits(f)
		}
	case leaf.Storage == schema.I32:
		for i, x := range values.I32[:len(dst)] {
			dst[i] = uint64(x)
		}
	case leaf.Storage == schema.I64:
		for i, x := range values.I64[:len(dst)] {
			dst[i] = uint64(x)
		}
	default:
		k.hashBytes(dst, values)
	}
	return dst
}

func (k *HashKey) hashBytes(dst []uint64, values *Values) {
	for i := range dst {
		from, n := values.Off[i], values.Off[i+1]-values.Off[i]
		rest := values.Data[from:]
		if n > 16 {
			dst[i] = maphash.Bytes(k.long, rest[:n])
			continue
		}
		// Short values are read as two words, less the bytes of the values after them.
		if len(rest) < 16 {
			rest = append(rest[:n:n], make([]byte, 16)...)
		}
		low := binary.LittleEndian.Uint64(rest) &^ (math.MaxUint64 << (8 * n))
		high := binary.LittleEndian.Uint64(rest[8:]) &^ (math.MaxUint64 << (8 * (max(n, 8) - 8)))
		dst[i] = fold(low^k.low, high^k.high) + uint64(n)*k.first
	}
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
