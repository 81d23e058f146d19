package write_test

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"deltafs/delta"
	"deltafs/delta/alter"
	"deltafs/delta/column"
	"deltafs/delta/column/columntest"
	"deltafs/delta/deltatest"
	"deltafs/delta/fault"
	"deltafs/delta/pq"
	"deltafs/delta/store/storetest"
	"deltafs/delta/view"
	"deltafs/delta/write"
)

// files maps paths under "in" to contents.
type files map[string]string

func parquet(t testing.TB, ddl string, rows ...[]any) string {
	t.Helper()
	var out bytes.Buffer
	s := columntest.Schema(t, ddl)
	w := pq.NewWriter(&out, s, pq.Options{RowGroupRows: 2})
	must(t, w.Write(columntest.Batch(t, s, rows)))
	_, err := w.Close()
	must(t, err)
	return out.String()
}

func gzipped(t testing.TB, text string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, err := w.Write([]byte(text))
	must(t, errors.Join(err, w.Close()))
	return out.String()
}

func (f files) lay(t testing.TB) (dir string) {
	dir = t.TempDir()
	for name, content := range f {
		path := filepath.Join(dir, "in", name)
		must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		must(t, os.WriteFile(path, []byte(content), 0o644))
	}
	return dir
}

func (f files) commit(t testing.TB, table *deltatest.Table, opts write.Options) (write.Result, error) {
	opts.Input.Dir = f.lay(t)
	return write.Commit(t.Context(), table.Table, []string{"in"}, opts)
}

func (f files) mustCommit(t testing.TB, table *deltatest.Table, opts write.Options) write.Result {
	t.Helper()
	result, err := f.commit(t, table, opts)
	must(t, err)
	return result
}

func wantRows(t testing.TB, table *deltatest.Table, rows ...[]any) {
	t.Helper()
	same(t, columntest.Sorted(columntest.Rows(columntest.Batch(t, table.Snapshot().Schema, rows))), table.Rows())
}

func TestEveryKindOfInputMakesOneVersion(t *testing.T) {
	table := deltatest.New(t, "id LONG NOT NULL, name STRING, dt DATE", "dt")
	result := files{
		"a.csv":                           "ID,dt\n1,2024-06-01\n",
		"b.jsonl.gz":                      gzipped(t, `{"id":2,"name":"b","dt":"2024-06-02"}`),
		"dt=2024-06-03/c.parquet":         parquet(t, "id LONG, name STRING", []any{3, "c"}),
		"dt=2024-06-03/d.parquet.gz":      gzipped(t, parquet(t, "NAME STRING, id SHORT, __index_level_0__ LONG", []any{"d", 4, 9})),
		"dt=NULL/name=e%2Ff/e.tsv":        "id\n5\n",
		"dt=2024-06-04/both.parquet":      parquet(t, "id DOUBLE, dt DATE", []any{6, "2024-06-04"}),
		"empty.jsonl":                     "",
		"_SUCCESS":                        "",
		".c.parquet.crc":                  "x",
		"_temporary/0/unfinished.parquet": "x",
	}.mustCommit(t, table, write.Options{})
	same(t, [2]int64{1, 6}, [2]int64{result.Version, result.RowsAdded})
	wantRows(t, table, []any{1, nil, "2024-06-01"}, []any{2, "b", "2024-06-02"}, []any{3, "c", "2024-06-03"},
		[]any{4, "d", "2024-06-03"}, []any{5, "e/f", nil}, []any{6, nil, "2024-06-04"})
}

func TestAFittingFileIsStoredAsItIsWithExactStatistics(t *testing.T) {
	table := deltatest.New(t, "id LONG, s STRUCT<x: DOUBLE, y: STRING>")
	content := parquet(t, "id LONG, s STRUCT<x: DOUBLE, y: STRING>",
		[]any{5, []any{1.5, "m"}}, []any{nil, nil}, []any{-3, []any{"NaN", "z"}}, []any{9, []any{nil, "a"}}, []any{0, nil})
	files{"a.parquet": content}.mustCommit(t, table, write.Options{})
	stored, err := os.ReadFile(dataFiles(t, table.Dir)[0])
	must(t, err)
	same(t, content, string(stored))
	commit, err := table.ReadCommit(t.Context(), 1)
	must(t, err)
	same(t, `{"numRecords":5,"minValues":{"id":-3,"s":{"y":"a"}},"maxValues":{"id":9,"s":{"y":"z"}},"nullCount":{"id":1,"s":{"x":3,"y":2}}}`,
		commit.Adds[0].Stats)
}

func TestOptimizeWriteMergesSmallFiles(t *testing.T) {
	input := files{"a.parquet": parquet(t, "id LONG", []any{1}), "b.parquet": parquet(t, "id LONG", []any{2})}
	for setting, want := range map[string]int{"false": 2, "true": 1} {
		table := deltatest.New(t, "id LONG", "delta.autoOptimize.optimizeWrite="+setting)
		same(t, want, input.mustCommit(t, table, write.Options{}).FilesAdded)
		wantRows(t, table, []any{1}, []any{2})
	}
}

// Row groups this large are decoded a share of the columns to a goroutine.
func TestLargeRowGroupsKeepTheirRowsTogether(t *testing.T) {
	s := columntest.Schema(t, "a LONG, b LONG")
	const n = 100_000
	a, b := make([]int64, n), make([]int64, n)
	for i := range a {
		a[i] = int64(i) * 0x1e3779b97f4a7c15
		b[i] = -a[i]
	}
	var out bytes.Buffer
	w := pq.NewWriter(&out, s, pq.Options{})
	must(t, w.Write(&column.Batch{Schema: s, Rows: n, Leaves: []*column.Vector{
		{Leaf: s.Leaves[0], Len: n, Values: &column.Values{I64: a}}, {Leaf: s.Leaves[1], Len: n, Values: &column.Values{I64: b}},
	}}))
	_, err := w.Close()
	must(t, err)
	table := deltatest.New(t, "b LONG, a LONG")
	files{"a.parquet": out.String()}.mustCommit(t, table, write.Options{})
	var gotA, gotB []int64
	for batch, err := range view.Of(table.Snapshot()).Batches(t.Context()) {
		must(t, err)
		gotB, gotA = append(gotB, batch.Leaves[0].Flat().Values.I64...), append(gotA, batch.Leaves[1].Flat().Values.I64...)
	}
	if !slices.Equal(a, gotA) || !slices.Equal(b, gotB) {
		t.Error("the rows differ")
	}
	if _, err := (files{"a.parquet": out.String()}).commit(t, deltatest.New(t, "a LONG, b INT"), write.Options{}); !errors.Is(err, fault.Rejected) {
		t.Errorf("a long that is no int: %v", err)
	}
}

// A file this wide is read with borrowed buffers.
func TestWideFilesWithLargePages(t *testing.T) {
	var ddl []string
	for i := range 130 {
		ddl = append(ddl, fmt.Sprintf("c%d STRING", i))
	}
	rng := rand.New(rand.NewPCG(1, 2))
	rows := make([][]any, 30)
	for i := range rows {
		rows[i] = make([]any, len(ddl))
		for _, c := range []int{0, 77, 129} {
			noise := make([]byte, 100_000)
			for j := range noise {
				noise[j] = 'a' + byte(rng.IntN(26))
			}
			rows[i][c] = string(noise)
		}
	}
	var out bytes.Buffer
	s := columntest.Schema(t, strings.Join(ddl, ","))
	w := pq.NewWriter(&out, s, pq.Options{})
	must(t, w.Write(columntest.Batch(t, s, rows)))
	_, err := w.Close()
	must(t, err)
	table := deltatest.New(t, strings.Join(ddl, ","), "c1")
	files{"a.parquet": out.String()}.mustCommit(t, table, write.Options{})
	if !slices.Equal(columntest.Sorted(rows), table.Rows()) {
		t.Error("the rows differ")
	}
}

func TestRejectionsSayWhereAndChangeNothing(t *testing.T) {
	const ddl = "id LONG NOT NULL, code VARCHAR(3), tags ARRAY<STRUCT<k: STRING NOT NULL>>, twice LONG GENERATED ALWAYS AS (id * 2), p STRING NOT NULL"
	const columns = "id LONG, code STRING, tags ARRAY<STRUCT<k: STRING>>, twice LONG"
	good := []any{1, "广东省", []any{nil, []any{"k"}}, 2}
	fitting := func(bad []any) files { return files{"p=x/f.parquet": parquet(t, columns, good, good, good, bad)} }
	damaged := []byte(parquet(t, columns, good))
	damaged[30] ^= 0xff
	table := deltatest.New(t, ddl, "p")
	table.Alter(alter.Changes{AddChecks: map[string]string{"small": "id < 100"}})
	for want, input := range map[string]files{
		"in/p=x/f.parquet: row 4: column id: expected a value (it is NOT NULL), found null": fitting([]any{nil, nil, nil, nil}),
		`row 4: column code: expected at most 3 characters, found "abcd"`:                   fitting([]any{1, "abcd", nil, 2}),
		"row 4: column tags.element.k: expected a value":                                    fitting([]any{1, nil, []any{[]any{"k"}, []any{nil}}, 2}),
		"row 4: column twice: expected 2 (it is generated as id * 2), found 3":              fitting([]any{1, nil, nil, 3}),
		"row 4: expected constraint small (id < 100) to be true, found id = 100":            fitting([]any{100, nil, nil, 200}),
		"in/f.csv: line 3: expected constraint small":                                       {"f.csv": "id,p\n1,x\n200,y\n"},
		"column p: expected a value (it is NOT NULL), found an empty string":                {"f.jsonl": `{"id":1,"p":""}`},
		`row 2, column "id": expected long, found double "1.5"`:                             {"p=x/f.parquet": parquet(t, "id DOUBLE", []any{1}, []any{1.5})},
		`column "id": expected long, found string`:                                          {"p=x/f.parquet": parquet(t, "id STRING", []any{"1"})},
		"the table has no column extra":                                                     {"p=x/f.parquet": parquet(t, "id LONG, extra INT", []any{1, 1})},
		"the table has no column tags.element.v":                                            {"p=x/f.parquet": parquet(t, "id LONG, tags ARRAY<STRUCT<v: INT>>", []any{1, nil})},
		"the table has no column q, which a directory names":                                {"p=x/q=1/f.csv": "id\n1\n"},
		"column id is NOT NULL, and the file doesn't have it":                               {"p=x/f.csv": "code\nabc\n"},
		"partition column p is neither in the file nor in its path":                         {"f.parquet": parquet(t, columns, good)},
		`column p: expected "x", as its directory says, found "y"`:                          {"p=x/f.csv": "id,p\n1,y\n"},
		`column id, in its directory's name: expected long, found "one"`:                    {"p=x/id=one/f.csv": "code\nabc\n"},
		"its path gives column p two values":                                                {"p=x/p=y/f.csv": "id\n1\n"},
		"in/notes.docx is of an unknown kind":                                               {"p=x/f.csv": "id\n1\n", "notes.docx": "x"},
		"in holds no data files":                                                            {"_SUCCESS": ""},
		"in is a Delta table":                                                               {"_delta_log/0.json": "", "p=x/f.csv": "id\n1\n"},
		"in/p=x/f.parquet: not a complete Parquet file":                                     {"p=x/f.parquet": parquet(t, columns, good)[:40]},
		"in/p=x/f.parquet: column \"id\" of Parquet row group 0 can't be read":              {"p=x/f.parquet": string(damaged)},
		"in/p=x/f.csv.gz is not a complete gzip file":                                       {"p=x/f.csv.gz": gzipped(t, "id\n1\n2\n")[:25]},
		"in/p=y/z.csv: line 2: column id: expected a value":                                 {"p=x/f.parquet": parquet(t, columns, good), "p=y/z.csv": "id,code\n,a\n"},
	} {
		_, err := input.commit(t, table, write.Options{})
		if kind, _ := errors.AsType[fault.Kind](err); kind != fault.Rejected || !strings.Contains(err.Error(), want) {
			t.Errorf("got  %v (%s)\nwant %s", err, kind, want)
		}
		same(t, nil, dataFiles(t, table.Dir))
	}
	same(t, 1, table.Snapshot().Version)
}

func TestPathsThatAreRefused(t *testing.T) {
	table := deltatest.New(t, "id LONG")
	dir := files{"a.csv": "id\n1\n", "sub/b.csv": "id\n2\n", "_c.csv": "id\n3\n"}.lay(t)
	must(t, os.Symlink("../a.csv", filepath.Join(dir, "in/sub/link.csv")))
	for want, paths := range map[string][]string{
		"in/sub/link.csv is a symbolic link": {"in/sub"},
		"is named twice":                     {"in/a.csv", "in/sub/../a.csv"},
		"in/gone.csv does not exist":         {"in/gone.csv"},
		"are never data":                     {"in/_c.csv"},
	} {
		_, err := write.Commit(t.Context(), table.Table, paths, write.Options{Input: write.InputOptions{Dir: dir}})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v: got %v, want %s", paths, err, want)
		}
	}
}

func TestDirectoriesAboveTheInputOnlyGiveMissingPartitionValues(t *testing.T) {
	table := deltatest.New(t, "id LONG, p STRING", "p")
	dir := files{"run=7/id=9/p=x/a.csv": "id\n1\n", "run=7/id=9/p=x/b.csv": "id,p\n2,y\n"}.lay(t)
	_, err := write.Commit(t.Context(), table.Table, []string{dir + "/in/run=7/id=9/p=x/a.csv", dir + "/in/run=7/id=9/p=x/b.csv"}, write.Options{})
	must(t, err)
	wantRows(t, table, []any{1, "x"}, []any{2, "y"})
}

func TestOmittedColumnsAreFilled(t *testing.T) {
	table := deltatest.New(t, "n BIGINT GENERATED ALWAYS AS IDENTITY (START WITH 10 INCREMENT BY -3), ts TIMESTAMP, "+
		"status STRING DEFAULT 'new' NOT NULL, dt DATE GENERATED ALWAYS AS (CAST(ts AS DATE))", "dt")
	files{"a.csv": "ts\n2024-06-01T10:00:00Z\n2024-06-02T10:00:00Z\n"}.mustCommit(t, table, write.Options{})
	files{"a.csv": "ts,status\n,paid\n"}.mustCommit(t, table, write.Options{})
	wantRows(t, table, []any{10, "2024-06-01T10:00:00Z", "new", "2024-06-01"}, []any{7, "2024-06-02T10:00:00Z", "new", "2024-06-02"},
		[]any{4, nil, "paid", nil})
	if _, err := (files{"a.csv": "n,status\n1,x\n"}).commit(t, table, write.Options{}); !errors.Is(err, fault.Rejected) {
		t.Errorf("an explicit identity: %v", err)
	}
}

func TestRacingAppendsNeverShareAnIdentity(t *testing.T) {
	table := deltatest.New(t, "n BIGINT GENERATED BY DEFAULT AS IDENTITY, x INT")
	var writers sync.WaitGroup
	var want [][]any
	for i := range 4 {
		want = append(want, []any{2*i + 1, 0}, []any{2*i + 2, 0})
		writers.Go(func() {
			if _, err := (files{"a.csv": "x\n0\n0\n"}).commit(t, table, write.Options{}); err != nil {
				t.Error(err)
			}
		})
	}
	writers.Wait()
	wantRows(t, table, want...)
	same(t, 4, len(dataFiles(t, table.Dir)))
}

func TestModes(t *testing.T) {
	table := deltatest.New(t, "id LONG, p INT", "p")
	table.Append([]any{1, 1}, []any{2, 2}, []any{3, nil})
	result := files{"a.csv": "id,p\n4,2\n5,\n6,3\n"}.mustCommit(t, table, write.Options{Mode: write.OverwritePartitions})
	same(t, 2, result.FilesRemoved)
	wantRows(t, table, []any{1, 1}, []any{4, 2}, []any{5, nil}, []any{6, 3})

	// Version 2 touched partition 2, but not partition 1.
	stale := write.Options{Mode: write.OverwritePartitions, Commit: delta.CommitOptions{ReadVersion: new(int64(1))}}
	before := dataFiles(t, table.Dir)
	if _, err := (files{"a.csv": "id,p\n7,2\n"}).commit(t, table, stale); !errors.Is(err, fault.Conflict) {
		t.Errorf("overwriting a partition that has since changed: %v", err)
	}
	same(t, before, dataFiles(t, table.Dir))
	files{"a.csv": "id,p\n7,1\n"}.mustCommit(t, table, stale)

	once := write.Options{Mode: write.Overwrite, Commit: delta.CommitOptions{AppID: "job", AppVersion: 3}}
	files{"a.csv": "id,p\n8,8\n"}.mustCommit(t, table, once)
	same(t, true, files{"a.csv": "id,p\n9,9\n"}.mustCommit(t, table, once).Skipped)
	wantRows(t, table, []any{8, 8})

	table.Alter(alter.Changes{Set: map[string]string{"delta.appendOnly": "true"}})
	if _, err := (files{"a.csv": "id,p\n7,2\n"}).commit(t, table, write.Options{Mode: write.Overwrite}); !errors.Is(err, fault.Rejected) {
		t.Errorf("overwriting an append-only table: %v", err)
	}
}

func TestSchemaEvolution(t *testing.T) {
	merge := write.Options{Input: write.InputOptions{MergeSchema: true}}
	for _, mapping := range []string{"none", "name", "id"} {
		table := deltatest.New(t, "id INT, s STRUCT<a: INT>, p INT", "p", "delta.columnMapping.mode="+mapping, "delta.enableTypeWidening=true")
		table.Append([]any{1, []any{1}, 1})
		files{
			"p=2/a.parquet":       parquet(t, "ID LONG, s STRUCT<b: TIMESTAMP_NTZ>, more INT", []any{1 << 40, []any{"2024-06-01"}, 7}),
			"p=3/zip=00123/b.csv": "more,note\n1.5,x\n",
		}.mustCommit(t, table, merge)
		same(t, "struct<id:long,s:struct<a:integer,b:timestamp_ntz>,p:integer,more:double,note:string,zip:string>", table.Snapshot().Schema.Type().String())
		same(t, true, table.Snapshot().Has(delta.TimestampNTZ))
		wantRows(t, table, []any{1, []any{1, nil}, 1, nil, nil, nil}, []any{1 << 40, []any{nil, "2024-06-01"}, 2, 7, nil, nil},
			[]any{nil, nil, 3, 1.5, "x", "00123"})

		files{"a.parquet": parquet(t, "id STRING, q DATE", []any{"x", "2024-06-01"})}.mustCommit(t, table,
			write.Options{Mode: write.Overwrite, Input: write.InputOptions{OverwriteSchema: true, PartitionBy: []string{"Q"}}})
		same(t, []string{"q"}, table.Snapshot().PartitionColumns)
		wantRows(t, table, []any{"x", "2024-06-01"})
	}

	table := deltatest.New(t, "id INT")
	if _, err := (files{"a.parquet": parquet(t, "id LONG", []any{1 << 40})}).commit(t, table, merge); !errors.Is(err, fault.Rejected) {
		t.Errorf("widening without the feature: %v", err)
	}
}

func TestEachStorageFailureLeavesTheRowsOnceOrNotAtAll(t *testing.T) {
	input := files{"p=1/a.parquet": parquet(t, "id LONG", []any{1}), "b.csv": "id,p\n2,2\n3,3\n"}
	for _, when := range []storetest.Fault{storetest.Before, storetest.After} {
		for n, more := 1, true; more; n++ {
			table := deltatest.New(t, "id LONG, p INT", "p")
			hook, reached := storetest.FailNth(n, when)
			faulty := delta.New(storetest.Faulty(table.Store(), hook), delta.Options{})
			_, err := write.Commit(t.Context(), faulty, []string{"in"}, write.Options{Input: write.InputOptions{Dir: input.lay(t)}})
			if more = reached(); err != nil && more {
				if !errors.Is(err, storetest.ErrInjected) {
					t.Errorf("call %d failed, but the error is %v", n, err)
				}
				same(t, 0, table.Snapshot().Version)
				same(t, nil, dataFiles(t, table.Dir))
				continue
			}
			wantRows(t, table, []any{1, 1}, []any{2, 2}, []any{3, 3})
		}
	}
}
