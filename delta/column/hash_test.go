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

func TestARowHashesAlikeInABatchOfAnySize(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 0))
	s := columntest.Schema(t, "a INT, b STRING, c BIGINT, d ARRAY<STRING>, e STRUCT<x: DOUBLE, y: STRING>, f DATE, g STRING, h INT")
	batch, key := columntest.Random(rng, s, 10_000), column.NewHashKey()
	whole, single := column.NewHasher(key), column.NewHasher(key)
	for range 2 { // nothing may be left from the first time
		for row, hash := range whole.Rows(batch) {
			if row%37 == 0 && single.Rows(batch.Take([]int32{int32(row)}))[0] != hash {
				t.Fatalf("row %d hashes otherwise by itself", row)
			}
		}
	}
}

func TestValuesThatSwapPlacesHashApart(t *testing.T) {
	s := columntest.Schema(t, "a INT, b INT, c ARRAY<INT>")
	rows := [][]any{{1, 2, nil}, {2, 1, nil}, {nil, 1, nil}, {1, nil, nil}, {0, nil, nil}, {nil, nil, nil},
		{nil, nil, []any{}}, {nil, nil, []any{nil}}, {nil, nil, []any{1, 2}}, {nil, nil, []any{2, 1}}}
	seen := map[uint64]int{}
	for row, hash := range column.NewHasher(column.NewHashKey()).Rows(columntest.Batch(t, s, rows)) {
		if other, taken := seen[hash]; taken {
			t.Errorf("%v and %v hash alike", rows[other], rows[row])
		}
		seen[hash] = row
	}
}
