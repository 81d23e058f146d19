package view_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"deltafs/delta"
	"deltafs/delta/alter"
	"deltafs/delta/column"
	"deltafs/delta/column/columntest"
	"deltafs/delta/deltatest"
	"deltafs/delta/expr"
	"deltafs/delta/fault"
	"deltafs/delta/pq"
	"deltafs/delta/store/storetest"
	"deltafs/delta/view"
)

const (
	withVectors = "delta.enableDeletionVectors=true"
	withMapping = "delta.columnMapping.mode=name"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func expectRows(t *testing.T, what string, v *view.View, want ...[]any) {
	t.Helper()
	got := columntest.Sorted(columntest.Collect(t, v.Batches(t.Context())))
	spelled := columntest.Sorted(columntest.Rows(columntest.Batch(t, v.Schema, want)))
	if diff := cmp.Diff(spelled, got, cmpopts.EquateEmpty()); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
	if n := must(v.Count(t.Context())); n != int64(len(want)) {
		t.Fatalf("%s: counted %d rows, want %d", what, n, len(want))
	}
}

func diff(t *testing.T, older, newer *delta.Snapshot) (added, removed *view.View) {
	t.Helper()
	added, removed, err := view.Diff(t.Context(), older, newer)
	if err != nil {
		t.Fatal(err)
	}
	return added, removed
}

func files(s *delta.Snapshot) []delta.File { return slices.Collect(s.Files()) }

func TestMasksAcrossBatchesAndRowGroups(t *testing.T) {
	table := deltatest.New(t, "id BIGINT", withVectors)
	var rows, want [][]any
	var hidden []uint64
	for i := range 30_000 {
		rows = append(rows, []any{i})
		if i%63 == 0 || i >= 8000 && i < 21_000 {
			hidden = append(hidden, uint64(i))
		} else if i%5 != 0 {
			want = append(want, []any{i})
		}
	}
	add := table.File(table.Snapshot().Schema, pq.Options{RowGroupRows: 10_001}, rows...)
	s := table.Hide(files(table.Commit(delta.Commit{Adds: []delta.Add{add}}))[0], hidden...)
	// Dividing by zero would be an error, but only hidden rows do it.
	v := must(view.Of(s).Where(t.Context(), must(expr.Parse("id % 5 <> 0 AND 1 / (id % 63) > 0"))))
	expectRows(t, "filtered", v, want...)

	r := must(v.Open(t.Context(), slices.Collect(v.Files())[0]))
	defer r.Close()
	for g := range r.File.RowGroups() {
		for batch, err := range r.Read(t.Context(), g, view.ReadOptions{Positions: true}) {
			if err != nil || !slices.Equal(batch.Positions, batch.Leaves[0].Flat().Values.I64[:batch.Rows]) {
				t.Fatalf("row group %d: positions differ from ids (%v)", g, err)
			}
		}
	}
}

func TestWhereSkipsFiles(t *testing.T) {
	table := deltatest.New(t, "id INT, zip STRING", "zip")
	table.Append([]any{1, "001"}, []any{2, "001"}, []any{3, nil})
	s := table.Append([]any{10, "001"}, []any{11, "002"})
	for _, c := range []struct {
		condition string
		files     int
		want      [][]any
	}{
		{"zip LIKE '%2'", 1, [][]any{{11, "002"}}},
		{"zip IS NULL", 1, [][]any{{3, nil}}},
		{"zip <> '001'", 1, [][]any{{11, "002"}}},
		{"id = 2 AND zip = '001'", 1, [][]any{{2, "001"}}},
		{"id > 2 OR zip = '002'", 3, [][]any{{3, nil}, {10, "001"}, {11, "002"}}},
		{"NULL", 0, nil},
	} {
		v := must(view.Of(s).Where(t.Context(), must(expr.Parse(c.condition))))
		expectRows(t, c.condition, v, c.want...)
		if v.NumFiles() != c.files {
			t.Errorf("%s: %d files, want %d", c.condition, v.NumFiles(), c.files)
		}
	}
	for _, bad := range []string{"nope = 1", "id + 1"} {
		if _, err := view.Of(s).Where(t.Context(), must(expr.Parse(bad))); err == nil {
			t.Errorf("%s was accepted", bad)
		}
	}
}

func TestDamageIsNamed(t *testing.T) {
	for name, c := range map[string]struct {
		damage func(*deltatest.Table, delta.File, string) error
		want   error
	}{
		"vacuumed": {func(_ *deltatest.Table, _ delta.File, path string) error { return os.Remove(path) }, fault.Vacuumed},
		"cut off":  {func(_ *deltatest.Table, _ delta.File, path string) error { return os.Truncate(path, 20) }, fault.Corrupt},
		"vector past the end": {func(table *deltatest.Table, f delta.File, _ string) error {
			table.Hide(f, 2)
			return nil
		}, fault.Corrupt},
	} {
		table := deltatest.New(t, "id INT", withVectors)
		f := files(table.Append([]any{1}, []any{2}))[0]
		if err := c.damage(table, f, filepath.Join(table.Dir, string(f.URI))); err != nil {
			t.Fatal(err)
		}
		v := view.Of(table.Snapshot())
		_, err := v.Count(t.Context())
		if !errors.Is(err, c.want) {
			t.Fatalf("%s: got %v, want %v", name, err, c.want)
		}
		if again := v.Explain(view.File{File: f}, err); again.Error() != err.Error() {
			t.Errorf("%s: the file is named again: %v", name, again)
		}
	}
}

func TestRowIDs(t *testing.T) {
	table := deltatest.New(t, "n INT", "delta.enableRowTracking=true", withVectors)
	stored := columntest.Schema(t, fmt.Sprintf("n INT, `%s` BIGINT", table.Snapshot().Config.RowIDColumn))
	add := table.File(stored, pq.Options{}, []any{1, 7}, []any{2, nil}, []any{3, nil})
	add.BaseRowID, add.DefaultRowCommitVersion = new(int64(100)), new(int64(1))
	s := table.Hide(files(table.Commit(delta.Commit{Adds: []delta.Add{add}}))[0], 1)

	r := must(view.Of(s).Open(t.Context(), view.File{File: files(s)[0]}))
	defer r.Close()
	var got [][]any
	for rows, err := range r.Read(t.Context(), 0, view.ReadOptions{RowIDs: true}) {
		got = append(got, columntest.Rows(must(rows, err).Batch)...)
	}
	if want := "[[1 7 1] [3 102 1]]"; fmt.Sprint(got) != want {
		t.Errorf("got %v, want %s", got, want)
	}
}

// surplus is the multiset difference a - b, by the keys of whole rows.
func surplus(t *testing.T, a, b *view.View) map[string]int {
	counts := map[string]int{}
	for sign, v := range map[int]*view.View{1: a, -1: b} {
		for batch, err := range v.Batches(t.Context()) {
			keyer := column.NewKeyer(must(batch, err), nil)
			for row := range batch.Rows {
				counts[string(keyer.Append(nil, row))] += sign
			}
		}
	}
	for key, n := range counts {
		if n <= 0 {
			delete(counts, key)
		}
	}
	return counts
}

func TestDiffOfRandomHistories(t *testing.T) {
	for seed := range uint64(25) {
		rng := rand.New(rand.NewPCG(seed, 0))
		s := columntest.RandomSchema(rng)
		table := deltatest.NewIn(t, storetest.Temp(t), s, withVectors)
		pool := columntest.RandomRows(rng, s, 25)
		history := []*delta.Snapshot{table.Snapshot()}
		for range 6 {
			last := history[len(history)-1]
			live := files(last)
			if len(live) > 0 && rng.IntN(3) == 0 {
				history = append(history, table.Hide(live[rng.IntN(len(live))], rng.Uint64N(20), rng.Uint64N(20)))
				continue
			}
			var rows [][]any
			for range 20 {
				rows = append(rows, pool[rng.IntN(len(pool))])
			}
			commit := delta.Commit{Adds: []delta.Add{table.File(s, pq.Options{RowGroupRows: 7}, rows...)}}
			if len(live) > 0 && rng.IntN(3) > 0 {
				commit.Removes = append(commit.Removes, must(last.Add(t.Context(), live[0])).Remove(time.Now(), true))
			}
			history = append(history, table.Commit(commit))
		}
		for i, older := range history {
			for _, newer := range history[i:] {
				added, removed := diff(t, older, newer)
				none := view.Of(older).With(nil)
				if !cmp.Equal(surplus(t, added, none), surplus(t, view.Of(newer), view.Of(older))) ||
					!cmp.Equal(surplus(t, removed, none), surplus(t, view.Of(older), view.Of(newer))) {
					t.Fatalf("seed %d: the difference of versions %d and %d is wrong", seed, older.Version, newer.Version)
				}
				if again, _ := diff(t, older, newer); again.Key() != added.Key() {
					t.Fatalf("seed %d: the same difference chose other rows", seed)
				}
			}
		}
	}
}

// Appends, deletion vectors and rearrangements are compared with the data files gone.
func TestDiffReadsNoRowsItNeedNot(t *testing.T) {
	table := deltatest.New(t, "id INT", withVectors)
	first := table.Append([]any{1}, []any{2}, []any{3})
	hidden := table.Hide(files(first)[0], 1)
	compacted := table.File(first.Schema, pq.Options{}, []any{1}, []any{3})
	compacted.DataChange = false
	old := must(hidden.Add(t.Context(), files(hidden)[0])).Remove(time.Now(), false)
	optimized := table.Commit(delta.Commit{Adds: []delta.Add{compacted}, Removes: []delta.Remove{old}})
	appended := table.Append([]any{4})
	for _, path := range must(filepath.Glob(filepath.Join(table.Dir, "*.parquet"))) {
		must(0, os.Remove(path))
	}
	for i, c := range []struct {
		older, newer   *delta.Snapshot
		added, removed int
	}{{nil, first, 1, 0}, {first, hidden, 0, 1}, {hidden, optimized, 0, 0}, {optimized, appended, 1, 0}} {
		if added, removed := diff(t, c.older, c.newer); added.NumFiles() != c.added || removed.NumFiles() != c.removed {
			t.Errorf("case %d: %d files added and %d removed, want %d and %d", i, added.NumFiles(), removed.NumFiles(), c.added, c.removed)
		}
	}
}

func TestDiffFollowsMappedColumns(t *testing.T) {
	table := deltatest.New(t, "id INT, note STRING, day DATE", withMapping, "day")
	first := table.Append([]any{1, "a", "2024-06-01"}, []any{2, nil, "2024-06-01"})
	table.Alter(alter.Changes{RenameColumns: map[string]string{"note": "remark", "day": "dt"}})
	grown := table.Alter(alter.Changes{AddColumns: columntest.Schema(t, "note STRING").Fields})
	added, removed := diff(t, first, grown)
	expectRows(t, "added by renaming and adding", added)
	expectRows(t, "removed by renaming and adding", removed)

	dropped := table.Alter(alter.Changes{DropColumns: []string{"remark"}})
	added, removed = diff(t, first, dropped)
	// The new note has the old one's name, but none of its values.
	expectRows(t, "added by dropping", added, []any{1, "2024-06-01", nil})
	expectRows(t, "removed by dropping", removed, []any{1, "a", "2024-06-01"})
	if got := view.Dropped(grown, dropped); !slices.Equal(got, []string{"remark"}) {
		t.Errorf("dropped %q", got)
	}
}

func TestDiffAcrossTypes(t *testing.T) {
	table := deltatest.New(t, "n INT, s STRUCT<a: INT>, code INT", "delta.enableTypeWidening=true")
	first := table.Append([]any{1, []any{1}, nil}, []any{2, nil, nil}, []any{3, []any{nil}, 5})
	s := table.Redefine(columntest.Schema(t, "s STRUCT<b: STRING, a: BIGINT>, n DOUBLE, code STRING")).Schema
	replacement := table.File(s, pq.Options{}, []any{[]any{nil, 1}, 1, nil}, []any{[]any{nil, nil}, 2, nil}, []any{[]any{nil, nil}, 3, "5"})
	old := must(first.Add(t.Context(), files(first)[0])).Remove(time.Now(), true)
	second := table.Commit(delta.Commit{Adds: []delta.Add{replacement}, Removes: []delta.Remove{old}})

	added, removed := diff(t, first, second)
	expectRows(t, "added", added, []any{[]any{nil, nil}, 2, nil}, []any{[]any{nil, nil}, 3, "5"})
	expectRows(t, "removed", removed, []any{2, nil, nil}, []any{3, []any{nil}, 5})
	if _, err := view.Of(first).As(t.Context(), second); !errors.Is(err, fault.Rejected) {
		t.Errorf("reading numbers as strings: %v", err)
	}
}

func TestDiffAcrossRepartitioning(t *testing.T) {
	table := deltatest.New(t, "id INT, zip STRING", "zip")
	first := table.Append([]any{1, "a"}, []any{2, "b"})
	metadata := first.Metadata
	metadata.PartitionColumns = nil
	commit := delta.Commit{Metadata: &metadata, Adds: []delta.Add{table.File(first.Schema, pq.Options{}, []any{1, "a"}, []any{2, "c"})}}
	for _, f := range files(first) {
		commit.Removes = append(commit.Removes, must(first.Add(t.Context(), f)).Remove(time.Now(), true))
	}
	added, removed := diff(t, first, table.Commit(commit))
	expectRows(t, "added", added, []any{2, "c"})
	expectRows(t, "removed", removed, []any{2, "b"})
}

func TestDiffOfTooManyRowsIsRefusedFromTheLog(t *testing.T) {
	table := deltatest.New(t, "id INT")
	huge := delta.Add{Path: "absent", Size: 1, DataChange: true, Stats: fmt.Sprintf(`{"numRecords":%d}`, view.MaxDiffRows)}
	older, rewritten := table.Commit(delta.Commit{Adds: []delta.Add{huge}}), huge
	rewritten.Path = "absent too"
	newer := table.Commit(delta.Commit{Adds: []delta.Add{rewritten}, Removes: []delta.Remove{huge.Remove(time.Now(), true)}})
	if _, _, err := view.Diff(t.Context(), older, newer); !errors.Is(err, fault.TooLarge) {
		t.Errorf("got %v", err)
	}
}
