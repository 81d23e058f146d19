package change

import (
	"bytes"
	"math/bits"
	"sync"

	"deltafs/delta/column"
	"deltafs/delta/fault"
	"deltafs/delta/schema"
)

// key is the columns that identify a row.
type key struct {
	leaves []int // in the table's schema
	schema *schema.Schema

	seed    column.HashKey
	hashers sync.Pool
}

// hasher returns a hasher of keys, for the caller to put back in k.hashers.
func (k *key) hasher() *column.Hasher {
	if h, ok := k.hashers.Get().(*column.Hasher); ok {
		return h
	}
	return column.NewHasher(k.seed)
}

// of returns the key columns of a batch in the table's schema.
func (k *key) of(b *column.Batch) *column.Batch {
	out := &column.Batch{Schema: k.schema, Rows: b.Rows}
	for _, leaf := range k.leaves {
		out.Leaves = append(out.Leaves, b.Leaves[leaf])
	}
	return out
}

// index finds input rows by their keys. Lookups are safe for concurrent use.
type index struct {
	key   *key
	rows  *column.Batch
	keyer *column.Keyer
	// slots is an open hash table of the upper half of a hash and a row plus one.
	slots []uint64
	// filter has a bit per hash. It stays in the processor's cache, and turns
	// away most of the table's rows, which the input doesn't have.
	filter []uint64

	mu      sync.Mutex
	matched []bool
}

// newIndex indexes rows, and refuses two that have the same key.
func newIndex(k *key, rows *column.Batch) (*index, error) {
	size := 1 << bits.Len(uint(2*rows.Rows+64))
	x := &index{key: k, rows: rows, slots: make([]uint64, size), filter: make([]uint64, size/8), matched: make([]bool, rows.Rows)}
	if rows.Rows == 0 {
		return x, nil
	}
	x.keyer = column.NewKeyer(rows, k.leaves)
	p, hasher := prober{index: x, theirs: x.keyer}, k.hasher()
	defer k.hashers.Put(hasher)
	for lo := 0; lo < rows.Rows; lo += column.BatchRows {
		for i, hash := range hasher.Rows(k.of(rows).Slice(lo, min(lo+column.BatchRows, rows.Rows))) {
			slot, found := p.probe(hash, lo+i)
			if found {
				return nil, fault.New(fault.Rejected, "the input has more than one row with %s; keep one of them", spell(rows, k.leaves, lo+i))
			}
			x.slots[slot] = hash>>32<<32 | uint64(lo+i+1)
			x.filter[hash>>6&uint64(len(x.filter)-1)] |= 1 << (hash & 63)
		}
	}
	return x, nil
}

// lookUp returns those rows of a batch of keys that the input has, and their input rows.
func (x *index) lookUp(keys *column.Batch) (rows, inputRows []int32) {
	hasher := x.key.hasher()
	defer x.key.hashers.Put(hasher)
	p := prober{index: x, theirs: column.NewKeyer(keys, nil)}
	for row, hash := range hasher.Rows(keys) {
		if x.filter[hash>>6&uint64(len(x.filter)-1)]>>(hash&63)&1 == 0 {
			continue
		}
		if slot, found := p.probe(hash, row); found {
			rows, inputRows = append(rows, int32(row)), append(inputRows, int32(x.slots[slot])-1)
		}
	}
	return rows, inputRows
}

type prober struct {
	*index
	theirs *column.Keyer
	a, b   []byte
}

// probe returns the slot that has the key of one of their rows, or else the free one where it would go.
func (p *prober) probe(hash uint64, row int) (slot uint64, found bool) {
	for slot = hash; ; slot++ {
		slot &= uint64(len(p.slots) - 1)
		held := p.slots[slot]
		if held == 0 {
			return slot, false
		}
		if held>>32 == hash>>32 {
			p.a, p.b = p.keyer.Append(p.a[:0], int(int32(held)-1)), p.theirs.Append(p.b[:0], row)
			if bytes.Equal(p.a, p.b) {
				return slot, true
			}
		}
	}
}

func (x *index) markMatched(inputRows []int32) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, row := range inputRows {
		x.matched[row] = true
	}
}

func (x *index) unmatched() (rows []int32) {
	for row, matched := range x.matched {
		if !matched {
			rows = append(rows, int32(row))
		}
	}
	return rows
}
