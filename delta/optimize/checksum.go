package optimize

import (
	"encoding/binary"
	"hash/maphash"
	"math"
	"math/bits"
	"slices"
	"sync/atomic"

	"deltafs/delta/column"
	"deltafs/delta/schema"
)

// summed passes batches through, adding a hash of each row to total. The total
// ignores the order of rows and how they are coded, and nothing else: unlike
// SQL's equality, it tells -0 from 0.
func summed(batches column.Batches, total *atomic.Uint64) column.Batches {
	return func(yield func(*column.Batch, error) bool) {
		var c checksum
		for batch, err := range batches {
			if err == nil {
				total.Add(c.of(batch))
			}
			if !yield(batch, err) {
				return
			}
		}
	}
}

type checksum struct {
	rows, entries []uint64
	dictionaries  []hashedDictionary // by leaf
}

type hashedDictionary struct {
	values *column.Values
	hashes []uint64
}

var longSeed = maphash.MakeSeed()

// scramble is a bijection, so a change to one value always changes its row's hash.
func scramble(x uint64) uint64 { return bits.RotateLeft64(x*0x9e3779b97f4a7c15, 29) }

func sized[T any](s []T, n int) []T { return slices.Grow(s[:0], n)[:n] }

func (c *checksum) of(b *column.Batch) (sum uint64) {
	if c.dictionaries == nil {
		c.dictionaries = make([]hashedDictionary, len(b.Leaves))
	}
	c.rows = sized(c.rows, b.Rows)
	rows := c.rows
	clear(rows)
	for leaf, v := range b.Leaves {
		if v == nil {
			continue
		}
		entries := c.hashEntries(&c.dictionaries[leaf], v)
		if v.Rep == nil {
			for i, h := range entries[:len(rows)] {
				rows[i] = scramble(rows[i] ^ h)
			}
			continue
		}
		row := -1
		for i, level := range v.Rep {
			if level == 0 {
				row++
			}
			rows[row] = scramble(scramble(rows[row]+uint64(level)+1) ^ entries[i])
		}
	}
	for _, h := range rows {
		sum += scramble(scramble(h+1) ^ h>>32)
	}
	return sum
}

func (c *checksum) hashEntries(d *hashedDictionary, v *column.Vector) []uint64 {
	if v.Codes == nil {
		c.entries = hashValues(c.entries, v.Leaf.Storage, v.Values)
	} else {
		if d.values != v.Values {
			d.values, d.hashes = v.Values, hashValues(d.hashes, v.Leaf.Storage, v.Values)
		}
		c.entries = sized(c.entries, len(v.Codes))
		entries, hashes := c.entries[:len(v.Codes)], d.hashes
		for i, code := range v.Codes {
			entries[i] = hashes[code]
		}
	}
	const null = 0x6a09e667f3bcc908
	entries, maxDef := c.entries[:len(v.Def)], v.Leaf.MaxDef
	for i, level := range v.Def {
		h := entries[i]
		if level < maxDef {
			h = null + uint64(level)
		}
		entries[i] = h
	}
	return c.entries
}

func hashValues(dst []uint64, storage schema.Storage, values *column.Values) []uint64 {
	dst = sized(dst, values.Len())
	switch storage {
	case schema.I32:
		for i, x := range values.I32[:len(dst)] {
			dst[i] = uint64(x)
		}
	case schema.I64:
		for i, x := range values.I64[:len(dst)] {
			dst[i] = uint64(x)
		}
	default:
		for i := range dst {
			from, n := values.Off[i], values.Off[i+1]-values.Off[i]
			rest := values.Data[from:]
			if n > 16 {
				dst[i] = maphash.Bytes(longSeed, rest[:n])
				continue
			}
			if len(rest) < 16 {
				rest = append(rest[:n:n], make([]byte, 16)...)
			}
			a := binary.LittleEndian.Uint64(rest) &^ (math.MaxUint64 << (8 * n))
			b := binary.LittleEndian.Uint64(rest[8:]) &^ (math.MaxUint64 << (8 * (max(n, 8) - 8)))
			dst[i] = scramble(scramble(a+uint64(n)<<59) ^ b + uint64(n))
		}
	}
	return dst
}
