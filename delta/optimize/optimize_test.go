package optimize

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"

	"deltafs/delta"
	"deltafs/delta/alter"
	"deltafs/delta/column"
	"deltafs/delta/column/columntest"
	"deltafs/delta/deltatest"
	"deltafs/delta/expr"
	"deltafs/delta/fault"
	"deltafs/delta/schema"
	"deltafs/delta/store/storetest"
	"deltafs/delta/view"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// rowsOf returns a version's rows, with their ids if it tracks them.
func rowsOf(t *testing.T, s *delta.Snapshot) []string {
	t.Helper()
	var rows [][]any
	v := view.Of(s)
	for f := range v.Files() {
		r := must(v.Open(t.Context(), f))
		for g := range r.File.RowGroups() {
			for batch, err := range r.Read(t.Context(), g, view.ReadOptions{RowIDs: s.Config.RowTracking}) {
				rows = append(rows, columntest.Rows(must(batch, err).Batch)...)
			}
		}
		r.Close()
	}
	return columntest.Sorted(rows)
}

// optimize runs twice, and checks in storage that the rows are the same and the second run idle.
func optimize(t *testing.T, table *deltatest.Table, opts Options) Result {
	t.Helper()
	before := rowsOf(t, table.Snapshot())
	result := must(Run(t.Context(), table.Table, opts))
	fresh := must(must(delta.Open(t.Context(), table.Store(), delta.Options{})).Latest(t.Context()))
	if after := rowsOf(t, fresh); !slices.Equal(before, after) {
		t.Fatalf("%+v changed the rows: %.2000s", opts, cmp.Diff(before, after))
	}
	if again := must(Run(t.Context(), table.Table, opts)); again.Committed || again.Version != fresh.Version {
		t.Fatalf("after %+v, a second run did %+v", result, again)
	}
	if result.Committed {
		commit := must(table.ReadCommit(t.Context(), result.Version))
		if slices.ContainsFunc(commit.Adds, func(a delta.Add) bool { return a.DataChange }) ||
			slices.ContainsFunc(commit.Removes, func(r delta.Remove) bool { return r.DataChange }) {
			t.Fatal("the commit claims to change data")
		}
	}
	return result
}

func TestRandomHistoriesKeepTheirRows(t *testing.T) {
	partitions := []any{"10:00", "a%3Ab", "a b+c", "x/y", "广东", nil}
	features := []string{"p", "delta.enableRowTracking=true", "delta.columnMapping.mode=name", "delta.enableChangeDataFeed=true"}
	for seed := range uint64(16) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			rng := rand.New(rand.NewPCG(seed, 2))
			options := []string{"delta.enableDeletionVectors=true", "delta.dataSkippingNumIndexedCols=-1"}
			for i, feature := range features {
				if seed>>i&1 == 0 {
					options = append(options, feature)
				}
			}
			table := deltatest.NewIn(t, storetest.Temp(t), columntest.Schema(t, "p STRING").Append(columntest.RandomSchema(rng).Fields...), options...)
			for step := range 14 {
				s := table.Snapshot()
				files := slices.Collect(view.Of(s).Files())
				switch choice := rng.IntN(10); {
				case choice < 5 || len(files) == 0:
					rows := columntest.RandomRows(rng, s.Schema, 1+rng.IntN(60))
					for _, row := range rows {
						row[0] = partitions[rng.IntN(len(partitions))]
					}
					table.Append(rows...)
				case choice < 7:
					if f := files[rng.IntN(len(files))]; f.DV == nil {
						table.Hide(f.File, rng.Uint64N(uint64(must(s.Rows(t.Context(), f.File)))))
					}
				case choice == 7:
					table.Alter(alter.Changes{AddColumns: columntest.Schema(t, fmt.Sprintf("added%d DECIMAL(22,2)", step)).Fields})
				default:
					optimize(t, table, randomOptions(rng, s))
				}
			}
			optimize(t, table, randomOptions(rng, table.Snapshot()))
		})
	}
}

func randomOptions(rng *rand.Rand, s *delta.Snapshot) Options {
	opts := Options{TargetSize: MinTargetSize << rng.IntN(8)}
	for _, leaf := range s.DataSchema.Leaves {
		if leaf.MaxRep == 0 && s.HasStats(leaf.Index) && rng.IntN(4) == 0 && len(opts.ZOrderBy) < 3 {
			opts.ZOrderBy = append(opts.ZOrderBy, leaf.Name())
		}
	}
	return opts
}

// numbers returns n rows of BIGINT columns, each a function of the row's number.
func numbers(s *schema.Schema, first, n int, columns ...func(i int) int64) *column.Batch {
	b := &column.Batch{Schema: s, Rows: n}
	for c, value := range columns {
		values := make([]int64, n)
		for i := range values {
			values[i] = value(first + i)
		}
		b.Leaves = append(b.Leaves, &column.Vector{Leaf: s.Leaves[c], Len: n, Values: &column.Values{I64: values}})
	}
	return b
}

func serial(i int) int64 { return int64(i) }

func TestLargeGroupsAreCopiedAndSmallOnesMerged(t *testing.T) {
	for _, tracking := range []string{"false", "true"} {
		table := deltatest.New(t, "id BIGINT NOT NULL", "delta.enableDeletionVectors=true", "delta.enableRowTracking="+tracking)
		s := table.Snapshot().Schema
		worn := slices.Collect(table.AppendBatch(numbers(s, 0, largeRows, serial)).Files())[0]
		table.Hide(worn, 7)
		table.AppendBatch(numbers(s, largeRows, largeRows, serial))
		table.Append([]any{-1})
		table.Append([]any{-2})
		if tracking == "true" {
			table.Alter(alter.Changes{AddColumns: columntest.Schema(t, "note STRING").Fields})
		}
		result := optimize(t, table, Options{})
		if result.FilesRemoved != 4 || result.FilesAdded != 1 || result.RowsCopied != largeRows || result.DeletionVectorsRemoved != 1 {
			t.Fatalf("got %+v", result)
		}
		v := view.Of(table.Snapshot())
		r := must(v.Open(t.Context(), slices.Collect(v.Files())[0]))
		if r.File.RowGroups() != 2 || r.File.GroupRows(0) != largeRows || r.File.GroupRows(1) != largeRows+1 {
			t.Errorf("got %d row groups, the first of %d rows", r.File.RowGroups(), r.File.GroupRows(0))
		}
		r.Close()
	}
}

func matching(t *testing.T, s *delta.Snapshot, where string) int {
	t.Helper()
	return len(must(view.Candidates(t.Context(), s, must(must(expr.Parse(where)).Bind(s.Schema)))))
}

func TestZOrderClustersSkewAndCommonPrefixes(t *testing.T) {
	table := deltatest.New(t, "url STRING, s STRUCT<amount: DOUBLE>, id BIGINT")
	rng := rand.New(rand.NewPCG(1, 1))
	for range 4 {
		rows := make([][]any, 8000)
		for i := range rows {
			rows[i] = []any{fmt.Sprintf("https://shop.example/item/%05d", rng.IntN(100_000)), []any{1 / (rng.Float64() + 1e-9)}, rng.Int64()}
		}
		table.Append(rows...)
	}
	// So small a target also makes more cells than one dealing takes.
	optimize(t, table, Options{ZOrderBy: []string{"URL", "s.amount"}, TargetSize: 16 << 10})
	s := table.Snapshot()
	for _, where := range []string{"url = 'https://shop.example/item/31337'", "s.amount = 1.3"} {
		if n := matching(t, s, where); s.NumFiles() < 32 || n > s.NumFiles()/4 {
			t.Errorf("%s reads %d of %d files", where, n, s.NumFiles())
		}
	}
	if n := matching(t, s, "url = 'https://shop.example/item/31337' AND s.amount = 1.3"); n > 2 {
		t.Errorf("a point is in %d files", n)
	}
}

func TestZOrderSpillsWhatOutgrowsItsMemory(t *testing.T) {
	const rows = 700_000
	table := deltatest.New(t, "id BIGINT, x BIGINT")
	table.AppendBatch(numbers(table.Snapshot().Schema, 0, rows, serial, func(i int) int64 { return int64(i * 7919 % 1000) }))
	opts := Options{ZOrderBy: []string{"x"}, Memory: MinMemory, TargetSize: 1 << 20}
	must(Run(t.Context(), table.Table, opts))
	seen := make([]bool, rows)
	for b, err := range view.Of(table.Snapshot()).Batches(t.Context()) {
		for i := range must(b, err).Rows {
			id := b.Leaves[0].Value(i).Int
			if seen[id] || b.Leaves[1].Value(i).Int != id*7919%1000 {
				t.Fatalf("row %d is doubled or changed", id)
			}
			seen[id] = true
		}
	}
	if n := matching(t, table.Snapshot(), "x = 500"); slices.Contains(seen, false) || n != 1 {
		t.Errorf("lost row %d; one value is in %d files", slices.Index(seen, false), n)
	}
}

func TestWherePicksPartitionsAndBadRequestsChangeNothing(t *testing.T) {
	table := deltatest.New(t, "dt DATE, id INT, tags ARRAY<INT>, late INT", "dt", "delta.dataSkippingNumIndexedCols=1")
	for i := range 2 {
		table.Append([]any{"2024-06-01", i, nil, 0}, []any{"2024-06-02", i, nil, 0}, []any{nil, i, nil, 0})
	}
	for want, opts := range map[string]Options{
		"only partition columns": {Where: must(expr.Parse("id > 0"))},
		"is a partition column":  {ZOrderBy: []string{"dt"}},
		"simple type":            {ZOrderBy: []string{"tags"}},
		"no statistics":          {ZOrderBy: []string{"late"}},
		"twice":                  {ZOrderBy: []string{"id", "ID"}},
		"nope":                   {ZOrderBy: []string{"nope"}},
		"at least 64 MiB":        {Memory: 512},
		"give a unit":            {TargetSize: 256},
	} {
		if _, err := Run(t.Context(), table.Table, opts); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	result := optimize(t, table, Options{Where: must(expr.Parse("dt >= '2024-06-02'"))})
	if result.Version != 3 || result.Partitions != 1 || table.Snapshot().NumFiles() != 5 {
		t.Errorf("got %+v", result)
	}
}

func dataFiles(t *testing.T, dir string) (names []string) {
	t.Helper()
	must(0, filepath.WalkDir(dir, func(path string, d fs.DirEntry, err error) error {
		if err == nil && !d.IsDir() && !strings.Contains(path, "_delta_log") {
			names = append(names, path)
		}
		return err
	}))
	return names
}

func twoFiles(t *testing.T, options ...string) *deltatest.Table {
	t.Helper()
	table := deltatest.New(t, "id INT", options...)
	table.Append([]any{1}, []any{2})
	table.Append([]any{3})
	return table
}

// meanwhile returns options that call do once, while files are being written.
func meanwhile(do func()) Options {
	once := sync.OnceFunc(do)
	return Options{Progress: func(done, _ int64) {
		if done > 0 {
			once()
		}
	}}
}

func TestAnAppendMeanwhileIsKept(t *testing.T) {
	table := twoFiles(t)
	result := must(Run(t.Context(), table.Table, meanwhile(func() { table.Append([]any{4}) })))
	if rows := table.Rows(); result.Version != 4 || len(rows) != 4 {
		t.Errorf("got %+v and rows %v", result, rows)
	}
}

func TestADeleteMeanwhileIsNotUndone(t *testing.T) {
	table := twoFiles(t, "delta.enableDeletionVectors=true")
	files := dataFiles(t, table.Dir)
	_, err := Run(t.Context(), table.Table, meanwhile(func() {
		table.Hide(slices.Collect(table.Snapshot().Files())[0], 0)
	}))
	files = append(must(filepath.Glob(table.Dir+"/deletion_vector_*.bin")), files...)
	if !errors.Is(err, fault.Conflict) || len(table.Rows()) != 2 || !slices.Equal(files, dataFiles(t, table.Dir)) {
		t.Errorf("got %v, rows %v and files %v", err, table.Rows(), dataFiles(t, table.Dir))
	}
}

func TestCancellingLeavesNothing(t *testing.T) {
	table := twoFiles(t)
	files := dataFiles(t, table.Dir)
	ctx, cancel := context.WithCancel(t.Context())
	_, err := Run(ctx, table.Table, meanwhile(cancel))
	if !errors.Is(err, context.Canceled) || table.Snapshot().Version != 2 || !slices.Equal(files, dataFiles(t, table.Dir)) {
		t.Errorf("got %v and files %v", err, dataFiles(t, table.Dir))
	}
}

func TestEachStorageFailureKeepsTheRows(t *testing.T) {
	for _, when := range []storetest.Fault{storetest.Before, storetest.After} {
		for n := 1; ; n++ {
			hook, reached := storetest.FailNth(n, when)
			table := twoFiles(t)
			rows := table.Rows()
			faulty, err := delta.Open(t.Context(), storetest.Faulty(table.Store(), hook), delta.Options{})
			if err == nil {
				_, err = Run(t.Context(), faulty, Options{})
			}
			if !reached() {
				break
			}
			if want := 2 + int(table.Snapshot().Version-2); !slices.Equal(rows, table.Rows()) || len(dataFiles(t, table.Dir)) != want && !errors.Is(err, fault.Unknown) {
				t.Fatalf("call %d: %v left rows %v and files %v", n, err, table.Rows(), dataFiles(t, table.Dir))
			}
		}
	}
}

func TestAWrongRowCountStopsTheCommit(t *testing.T) {
	table := twoFiles(t)
	log, _ := table.Store().LocalPath(delta.CommitKey(1))
	must(0, os.WriteFile(log, []byte(strings.Replace(string(must(os.ReadFile(log))), `numRecords\":2`, `numRecords\":0`, 1)), 0o600))
	for _, opts := range []Options{{}, {ZOrderBy: []string{"id"}}} {
		if _, err := Run(t.Context(), must(delta.Open(t.Context(), table.Store(), delta.Options{})), opts); !errors.Is(err, fault.Corrupt) {
			t.Errorf("got %v", err)
		}
	}
}

func TestChecksumSeesEverythingButOrder(t *testing.T) {
	s := columntest.Schema(t, "a DOUBLE, b STRING, c ARRAY<INT>")
	sum := func(rows ...[]any) uint64 {
		var total atomic.Uint64
		one := func(yield func(*column.Batch, error) bool) { yield(columntest.Batch(t, s, rows), nil) }
		must(0, each(summed(one, &total), ignore))
		return total.Load()
	}
	first, second := []any{0.0, "x", []any{1, 2}}, []any{1.0, "", []any{}}
	if sum(first, second) != sum(second, first) {
		t.Error("order matters")
	}
	for _, changed := range [][][]any{
		{{"-0.0", "x", []any{1, 2}}, second},
		{{0.0, "x\x00", []any{1, 2}}, second},
		{{0.0, "x", []any{2, 1}}, second},
		{first, {1.0, nil, []any{}}},
		{first, {1.0, "", nil}},
		{{0.0, "", []any{1, 2}}, {1.0, "x", []any{}}},
		{first, first, second},
	} {
		if sum(changed...) == sum(first, second) {
			t.Errorf("%v has the same checksum", changed)
		}
	}
}

func TestAutoWaitsForFiftySmallFiles(t *testing.T) {
	table := deltatest.New(t, "p INT, id INT", "p", "delta.autoOptimize.autoCompact=true")
	for i := range autoMinFiles {
		rows := [][]any{{1, i}}
		if i > 0 {
			rows = append(rows, []any{2, i})
		}
		result := must(Auto(t.Context(), table.Table, table.Append(rows...).Version))
		if last := i == autoMinFiles-1; result.Committed != last || last && result.FilesRemoved != autoMinFiles {
			t.Fatalf("after %d files: %+v", i+1, result)
		}
	}
	if s := table.Snapshot(); s.NumFiles() != autoMinFiles || len(table.Rows()) != 2*autoMinFiles-1 {
		t.Errorf("got %d files and %d rows", s.NumFiles(), len(table.Rows()))
	}
}

func TestFewMergedRowsStillMakeARowGroupForEachCore(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2))
	const each = largeRows / 2
	table := deltatest.New(t, "id BIGINT NOT NULL")
	for i := range 8 {
		table.AppendBatch(numbers(table.Snapshot().Schema, i*each, each, serial))
	}
	must(Run(t.Context(), table.Table, Options{}))
	v := view.Of(table.Snapshot())
	r := must(v.Open(t.Context(), slices.Collect(v.Files())[0]))
	defer r.Close()
	if r.File.RowGroups() != 2 || r.File.GroupRows(0) != 4*each || r.File.GroupRows(1) != 4*each {
		t.Errorf("got %d row groups, the first of %d rows", r.File.RowGroups(), r.File.GroupRows(0))
	}
}
