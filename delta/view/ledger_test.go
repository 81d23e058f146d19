package view

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestLedgerLeavesTheSurplus(t *testing.T) {
	const secondSide = 1 << 20
	for _, distinct := range []int{1, 50, 20_000} {
		rng := rand.New(rand.NewPCG(1, uint64(distinct)))
		var places []uint64
		rowAt, want := map[uint64]int{}, map[int]int{}
		for i := range uint64(30_000) {
			side, row := rng.IntN(2), rng.IntN(distinct)
			places = append(places, uint64(side)*secondSide+i)
			rowAt[places[i]] = row
			want[row] += 1 - 2*side
		}
		maps.DeleteFunc(want, func(_, surplus int) bool { return surplus == 0 })

		// Each run gives the rows other fingerprints, as other hash keys would.
		run := func(capacity int) (left []uint64, spilled bool) {
			prints := make([]fingerprint, distinct)
			for i := range prints {
				prints[i] = fingerprint{rng.Uint64(), rng.Uint64()}
			}
			l := newLedger(secondSide, capacity)
			defer l.close()
			for batch := range slices.Chunk(places, 700) {
				var marks []mark
				for _, place := range batch {
					marks = append(marks, mark{prints[rowAt[place]], place})
				}
				if err := l.enter(marks); err != nil {
					t.Fatal(err)
				}
			}
			if err := l.settle(t.Context(), func(place uint64) { left = append(left, place) }); err != nil {
				t.Fatal(err)
			}
			slices.Sort(left)
			return left, l.spill != nil
		}
		for _, capacity := range []int{100, 5000, ledgerMarks} {
			left, spilled := run(capacity)
			if capacity == 100 && !spilled {
				t.Errorf("%d distinct rows in a ledger of %d didn't spill", distinct, capacity)
			}
			got := [2]map[int]int{{}, {}}
			for _, place := range left {
				side := int(place / secondSide)
				got[side][rowAt[place]] += 1 - 2*side
			}
			rows := len(got[0]) + len(got[1])
			if maps.Copy(got[0], got[1]); rows != len(want) || !maps.Equal(got[0], want) {
				t.Errorf("%d distinct rows, capacity %d: the wrong marks are left", distinct, capacity)
			}
			if again, _ := run(capacity); !slices.Equal(again, left) {
				t.Errorf("%d distinct rows, capacity %d: what is left depends on the hash keys", distinct, capacity)
			}
		}
	}
}
