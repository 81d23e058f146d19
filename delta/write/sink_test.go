package write_test

import (
	"fmt"
	"io/fs"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"deltafs/delta"
	"deltafs/delta/column"
	"deltafs/delta/column/columntest"
	"deltafs/delta/deltatest"
	"deltafs/delta/pq"
	"deltafs/delta/schema"
	"deltafs/delta/store/storetest"
	"deltafs/delta/view"
	"deltafs/delta/write"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func same[T any](t testing.TB, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("(-want +got):\n%s", diff)
	}
}

// dataFiles lists what lies under a table's root outside its log.
func dataFiles(t testing.TB, root string) (files []string) {
	t.Helper()
	must(t, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && !strings.Contains(path, "_delta_log") {
			files = append(files, path)
		}
		return err
	}))
	return files
}

func commitBatches(t *testing.T, table *deltatest.Table, opts write.SinkOptions, batches ...*column.Batch) []delta.Add {
	t.Helper()
	txn, err := table.Begin(t.Context(), delta.CommitOptions{})
	must(t, err)
	opts.DataChange = true
	sink := write.NewSink(t.Context(), txn.Target(), opts)
	for _, b := range batches {
		must(t, sink.Write(b))
	}
	adds, err := sink.Close()
	must(t, err)
	txn.Add(adds...)
	_, err = txn.Commit(t.Context(), delta.Operation{Name: "WRITE"})
	must(t, err)
	return adds
}

func TestRandomRowsComeBackWhateverTheMemory(t *testing.T) {
	for seed := range uint64(12) {
		rng := rand.New(rand.NewPCG(seed, 1))
		data := columntest.RandomSchema(rng)
		if data.Type().Has(schema.Void) || data.Type().Has(schema.YearMonth) || data.Type().Has(schema.DayTime) {
			data = columntest.Schema(t, "a ARRAY<STRUCT<b: STRING, c: DECIMAL(30,2)>>, m MAP<STRING, DOUBLE>")
		}
		s := data.Append(columntest.Schema(t, "p_int INT, p_text STRING").Fields...)
		table := deltatest.NewIn(t, storetest.Temp(t), s, "p_text", "p_int", "delta.columnMapping.mode="+[]string{"none", "name", "id"}[seed%3])
		var all [][]any
		var batches []*column.Batch
		partitions := map[string]bool{}
		for range 6 {
			rows := columntest.RandomRows(rng, data, 60)
			for i := range rows {
				number, text := []any{nil, 0, -1, 1024}[rng.IntN(4)], []any{nil, "a/b", "广东 x"}[rng.IntN(3)]
				rows[i], partitions[fmt.Sprint(number, "|", text)] = append(rows[i], number, text), true
			}
			batches = append(batches, columntest.Batch(t, s, rows))
			all = append(all, columntest.Rows(batches[len(batches)-1])...)
		}
		adds := commitBatches(t, table, write.SinkOptions{Memory: []int64{1, 1 << 20, 0, 1 << 16}[seed%4]}, batches...)
		same(t, columntest.Sorted(all), table.Rows())
		same(t, len(partitions), len(adds))
	}
}

func TestFileIsCutBeforeItsFooterOutgrowsTheMemory(t *testing.T) {
	table := deltatest.New(t, "a INT, b INT, c INT, d INT, e INT, f INT, g INT, h INT")
	batch := columntest.Random(rand.New(rand.NewPCG(1, 1)), table.Snapshot().Schema, 1024)
	// Little memory keeps the writer from running far ahead of the encoding.
	opts := write.SinkOptions{Memory: 1 << 20, Parquet: pq.Options{RowGroupRows: 1}}
	var rows []int64
	for _, add := range commitBatches(t, table, opts, slices.Repeat([]*column.Batch{batch}, 11)...) {
		rows = append(rows, delta.NumRecords(add.Stats))
	}
	if len(rows) != 2 || rows[0]+rows[1] != 11*1024 {
		t.Fatalf("the files have %v rows", rows)
	}
}

func TestManyPartitionsGetOneFileEachWithRowsInOrder(t *testing.T) {
	const partitions = 150
	table := deltatest.New(t, "n LONG, p INT", "p")
	s := table.Snapshot().Schema
	var batches []*column.Batch
	for round := range 5 {
		var rows [][]any
		for i := range 2 * partitions {
			rows = append(rows, []any{round*2*partitions + i, i * 7 % partitions})
		}
		batches = append(batches, columntest.Batch(t, s, rows))
	}
	// Two files at a time, so that buckets themselves overflow.
	same(t, partitions, len(commitBatches(t, table, write.SinkOptions{Memory: 4096}, batches...)))
	numbers := map[any][]int64{}
	for _, row := range columntest.Collect(t, view.Of(table.Snapshot()).Batches(t.Context())) {
		numbers[row[1]] = append(numbers[row[1]], row[0].(int64))
	}
	for p, ns := range numbers {
		if len(ns) != 10 || !slices.IsSorted(ns) {
			t.Fatalf("partition %v has %v", p, ns)
		}
	}
}

func TestFilesEndAtTheTargetSize(t *testing.T) {
	table := deltatest.New(t, "n LONG")
	var batches []*column.Batch
	var all [][]any
	for i := range 10 {
		var rows [][]any
		for j := range 500 {
			rows = append(rows, []any{int64(i*500+j) * 0x9e3779b97f})
		}
		batches, all = append(batches, columntest.Batch(t, table.Snapshot().Schema, rows)), append(all, rows...)
	}
	if adds := commitBatches(t, table, write.SinkOptions{TargetSize: 8000, Memory: 1 << 19}, batches...); len(adds) != 5 {
		t.Errorf("got %d files of two batches each, want 5", len(adds))
	}
	same(t, all, columntest.Collect(t, view.Of(table.Snapshot()).Batches(t.Context())))
}

func TestAnEmptyPartitionValueIsNull(t *testing.T) {
	table := deltatest.New(t, "n LONG, p STRING", "p")
	same(t, 1, table.Append([]any{1, ""}, []any{2, nil}).NumFiles())
	same(t, columntest.Sorted([][]any{{int64(1), nil}, {int64(2), nil}}), table.Rows())
}

func TestAbortLeavesNoFile(t *testing.T) {
	table := deltatest.New(t, "n LONG, p INT", "p")
	s := table.Snapshot()
	for _, closed := range []bool{false, true} {
		sink := write.NewSink(t.Context(), s, write.SinkOptions{Memory: 1, TargetSize: 1})
		for i := range 5 {
			must(t, sink.Write(columntest.Batch(t, s.Schema, [][]any{{1, i}, {2, i + 1}})))
		}
		if closed {
			_, err := sink.Close()
			must(t, err)
		}
		sink.Abort()
		same(t, nil, dataFiles(t, table.Dir))
	}
}
