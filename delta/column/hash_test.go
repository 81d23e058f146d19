package column_test

import (
	"math/rand/v2"
	"testing"

	"deltafs/delta/column"
	"deltafs/delta/column/columntest"
)

func TestHashesAreEqualExactlyWhenKeysAre(t *testing.T) {
	for seed := range uint64(200) {
		rng := rand.New(rand.NewPCG(seed, 0))
		s := columntest.RandomSchema(rng).Select([]int{0})
		key := column.NewHashKey()
		key.SQLFloats = true
		hasher := column.NewHasher(key)
		hashOf, keyOf := map[string]uint64{}, map[uint64]string{}
		for range 4 {
			batch := columntest.Random(rng, s, 100)
			keyer := column.NewKeyer(batch, nil)
			for row, hash := range hasher.Rows(batch) {
				spelled := string(keyer.Append(nil, row))
				if other, seen := hashOf[spelled]; seen && other != hash {
					t.Fatalf("seed %d: equal rows of %s hash apart", seed, s.Type())
				}
				if other, seen := keyOf[hash]; seen && other != spelled {
					t.Fatalf("seed %d: different rows of %s hash alike", seed, s.Type())
				}
				hashOf[spelled], keyOf[hash] = hash, spelled
			}
		}
	}
}
