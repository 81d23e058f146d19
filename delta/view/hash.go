package view

import (
	"hash/maphash"
	"math"
	"math/bits"
	"math/rand/v2"

	"deltafs/delta/column"
	"deltafs/delta/schema"
)

// fingerprint stands for a row or a value. Its 128 bits come from keys drawn
// afresh for each comparison, so no table can be written to collide.
type fingerprint struct{ a, b uint64 }

type hashKeys struct {
	seeds       [2]maphash.Seed
	multipliers [4]uint64
	start, null fingerprint
}

func newHashKeys() *hashKeys {
	k := &hashKeys{
		seeds: [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()},
		start: fingerprint{rand.Uint64(), rand.Uint64()},
		null:  fingerprint{rand.Uint64(), rand.Uint64()},
	}
	for i := range k.multipliers {
		k.multipliers[i] = rand.Uint64() | 1<<63 | 1
	}
	return k
}

func fold(x, y uint64) uint64 {
	hi, lo := bits.Mul64(x, y)
	return hi ^ lo
}

// absorb returns the fingerprint of a sequence h followed by the value v.
func (k *hashKeys) absorb(h, v fingerprint) fingerprint {
	return fingerprint{
		fold(fold(h.a^v.a, k.multipliers[0]), k.multipliers[1]),
		fold(fold(h.b^v.b, k.multipliers[2]), k.multipliers[3]),
	}
}

// hasher fingerprints rows a column at a time, and each dictionary entry once.
type hasher struct {
	*hashKeys
	dictionaries []hashedDictionary // by leaf
	entries      []fingerprint
}

type hashedDictionary struct {
	values *column.Values
	hashes []fingerprint
}

func newHasher(keys *hashKeys, s *schema.Schema) *hasher {
	return &hasher{hashKeys: keys, dictionaries: make([]hashedDictionary, len(s.Leaves))}
}

// hash sets the fingerprint of one mark for each row of b.
func (h *hasher) hash(b *column.Batch, marks []mark) {
	for i := range marks {
		marks[i].fingerprint = h.start
	}
	for leaf, v := range b.Leaves {
		entries := h.hashEntries(leaf, v)
		if v.Rep == nil {
			for i, e := range entries[:len(marks)] {
				marks[i].fingerprint = h.absorb(marks[i].fingerprint, e)
			}
			continue
		}
		row := -1
		for i, e := range entries {
			level := uint64(v.Rep[i])
			if level == 0 {
				row++
			}
			m := &marks[row]
			m.fingerprint = h.absorb(h.absorb(m.fingerprint, fingerprint{level, level}), e)
		}
	}
}

// hashEntries returns a fingerprint for each entry of v. That of a null says at
// which level it is null.
func (h *hasher) hashEntries(leaf int, v *column.Vector) []fingerprint {
	h.entries = h.entries[:0]
	if v.Codes == nil {
		h.entries = h.appendValues(h.entries, v.Leaf, v.Values)[:v.Len]
	} else {
		dictionary := &h.dictionaries[leaf]
		if dictionary.values != v.Values {
			dictionary.values, dictionary.hashes = v.Values, h.appendValues(dictionary.hashes[:0], v.Leaf, v.Values)
		}
		for _, code := range v.Codes {
			h.entries = append(h.entries, dictionary.hashes[code])
		}
	}
	for i, level := range v.Def {
		if level < v.Leaf.MaxDef {
			h.entries[i] = fingerprint{h.null.a + uint64(level), h.null.b + uint64(level)}
		}
	}
	return h.entries
}

func (h *hasher) appendValues(dst []fingerprint, leaf *schema.Leaf, values *column.Values) []fingerprint {
	switch {
	case leaf.Type.Kind == schema.Float:
		for _, f := range values.F32() {
			dst = append(dst, floatFingerprint(float64(f)))
		}
	case leaf.Type.Kind == schema.Double:
		for _, f := range values.F64() {
			dst = append(dst, floatFingerprint(f))
		}
	case leaf.Storage == schema.I32:
		for _, n := range values.I32 {
			dst = append(dst, fingerprint{uint64(n), uint64(n)})
		}
	case leaf.Storage == schema.I64:
		for _, n := range values.I64 {
			dst = append(dst, fingerprint{uint64(n), uint64(n)})
		}
	default:
		for i := range values.Len() {
			text := values.Bytes(i)
			dst = append(dst, fingerprint{maphash.Bytes(h.seeds[0], text), maphash.Bytes(h.seeds[1], text)})
		}
	}
	return dst
}

// floatFingerprint makes all NaNs equal, and both zeros, as SQL's EXCEPT does.
func floatFingerprint(f float64) fingerprint {
	switch {
	case math.IsNaN(f):
		f = math.NaN()
	case f == 0:
		f = 0
	}
	return fingerprint{math.Float64bits(f), math.Float64bits(f)}
}
