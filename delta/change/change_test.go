package change_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"deltafs/delta"
	"deltafs/delta/alter"
	"deltafs/delta/change"
	"deltafs/delta/column/columntest"
	"deltafs/delta/deltatest"
	"deltafs/delta/expr"
	"deltafs/delta/fault"
	"deltafs/delta/pq"
	"deltafs/delta/schema"
	"deltafs/delta/store"
	"deltafs/delta/store/storetest"
	"deltafs/delta/view"
	"deltafs/delta/write"
)

const (
	vectors  = "delta.enableDeletionVectors=true"
	feed     = "delta.enableChangeDataFeed=true"
	tracking = "delta.enableRowTracking=true"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func where(text string) *expr.Expr { return must(expr.Parse(text)) }

func set(texts ...string) (all []change.Assignment) {
	for _, text := range texts {
		path, value, err := expr.ParseAssignment(text)
		all = append(all, change.Assignment{Path: path, Value: must(value, err)})
	}
	return all
}

func csv(t *testing.T, lines ...string) []string {
	path := filepath.Join(t.TempDir(), "input.csv")
	if err := os.WriteFile(path, []byte(strings.Join(lines, "\n")+"\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	return []string{path}
}

func wantRows(t *testing.T, table *deltatest.Table, rows ...[]any) {
	t.Helper()
	want := columntest.Sorted(columntest.Rows(columntest.Batch(t, table.Snapshot().Schema, rows)))
	if diff := cmp.Diff(want, table.Rows()); diff != "" {
		t.Fatalf("rows (-want +got):\n%s", diff)
	}
}

func filesUnder(dir string) (paths []string) {
	_ = filepath.WalkDir(dir, func(path string, d fs.DirEntry, _ error) error {
		if !d.IsDir() {
			paths = append(paths, path)
		}
		return nil
	})
	return paths
}

// identities maps each row's first column to its row id and row commit version.
func identities(t *testing.T, s *delta.Snapshot) map[int64][2]int64 {
	ids, v := map[int64][2]int64{}, view.Of(s)
	for f := range v.Files() {
		r := must(v.Open(t.Context(), f))
		for g := range r.File.RowGroups() {
			for rows, err := range r.Read(t.Context(), g, view.ReadOptions{RowIDs: true}) {
				for _, row := range columntest.Rows(must(rows, err).Batch) {
					ids[row[0].(int64)] = [2]int64{row[len(row)-2].(int64), row[len(row)-1].(int64)}
				}
			}
		}
		r.Close()
	}
	return ids
}

// changeData returns a commit's change data as "kind id n", in order.
func changeData(t *testing.T, s *delta.Snapshot) (lines []string) {
	stored := s.DataSchema.Physical(s.Mapping).Append(schema.Field{Name: write.ChangeTypeColumn, Type: schema.Of(schema.String), Nullable: true})
	for _, cdc := range must(s.Table.ReadCommit(t.Context(), s.Version)).CDC {
		_, key, err := s.Table.Store().Resolve(t.Context(), cdc.Path)
		file := must(pq.Open(t.Context(), pq.Bytes(must(s.Table.Store().ReadAll(t.Context(), must(key, err))))))
		for g := range file.RowGroups() {
			for _, row := range columntest.Collect(t, must(file.Bind(stored, pq.BindOptions{})).Read(t.Context(), g)) {
				lines = append(lines, fmt.Sprint(row[len(row)-1], " ", row[0], " ", row[1]))
			}
		}
	}
	slices.Sort(lines)
	return lines
}

type order struct {
	n int64
	p string
}

// model is a table of "id, n, p" in memory, and what the last step did to it.
type model struct {
	rows    map[int64]order
	changes []string
	counts  change.Result
}

func (m *model) put(id int64, now order) {
	if old, ok := m.rows[id]; ok {
		m.changes = append(m.changes, fmt.Sprint("update_preimage ", id, " ", old.n), fmt.Sprint("update_postimage ", id, " ", now.n))
		m.counts.RowsUpdated++
	} else {
		m.changes = append(m.changes, fmt.Sprint("insert ", id, " ", now.n))
		m.counts.RowsAdded++
	}
	m.rows[id] = now
}

func (m *model) remove(id int64) {
	m.changes = append(m.changes, fmt.Sprint("delete ", id, " ", m.rows[id].n))
	m.counts.RowsDeleted++
	delete(m.rows, id)
}

// step does one random operation to both the model and the table.
func (m *model) step(t *testing.T, rng *rand.Rand, table *delta.Table, opts change.Options) (change.Result, error) {
	m.changes, m.counts = nil, change.Result{}
	partition := func() string { return []string{"a", "10:00", "x/y"}[rng.IntN(3)] }
	k, p := rng.Int64N(7), partition()
	text, picks := fmt.Sprintf("n %% 7 = %d", k), func(_ int64, o order) bool { return o.n%7 == k }
	switch rng.IntN(4) {
	case 0:
		text, picks = "p = '"+p+"'", func(_ int64, o order) bool { return o.p == p }
	case 1:
		text, picks = fmt.Sprintf("id BETWEEN %d AND %d", 40*k, 40*k+9), func(id int64, _ order) bool { return id >= 40*k && id <= 40*k+9 }
	}
	picked := slices.DeleteFunc(slices.Collect(maps.Keys(m.rows)), func(id int64) bool { return !picks(id, m.rows[id]) })
	lines := []string{"id,n,p"}
	switch rng.IntN(5) {
	case 0:
		for _, id := range picked {
			m.remove(id)
		}
		return change.Delete(t.Context(), table, where(text), opts)
	case 1:
		for _, id := range picked {
			m.put(id, order{m.rows[id].n + 1, p})
		}
		return change.Update(t.Context(), table, where(text), set("n = n + 1", "p = '"+p+"'"), opts)
	case 2:
		for _, id := range picked {
			m.remove(id)
		}
		for id := range int64(300) {
			if _, taken := m.rows[id]; !taken && !slices.Contains(picked, id) && picks(id, order{id, p}) {
				m.put(id, order{id, p})
				lines = append(lines, fmt.Sprintf("%d,%d,%s", id, id, p))
			}
		}
		return change.Replace(t.Context(), table, csv(t, lines...), where(text), opts)
	}
	for _, id := range rng.Perm(300)[:1+rng.IntN(120)] {
		o := order{rng.Int64N(1000), partition()}
		m.put(int64(id), o)
		lines = append(lines, fmt.Sprintf("%d,%d,%s", id, o.n, o.p))
	}
	opts.Memory = int64(rng.IntN(2)) * 8 << 10 // so little that most inputs spill
	return change.Upsert(t.Context(), table, csv(t, lines...), []string{"ID"}, opts)
}

func TestRandomChangesMatchAModel(t *testing.T) {
	for seed, options := range [][]string{
		{}, {"p"}, {"p", vectors}, {"p", feed, tracking}, {vectors, feed, tracking, "delta.columnMapping.mode=name"},
	} {
		t.Run(fmt.Sprint(options), func(t *testing.T) {
			t.Parallel()
			rng, m := rand.New(rand.NewPCG(uint64(seed), 1)), model{rows: map[int64]order{}}
			table := deltatest.New(t, "id BIGINT, n BIGINT, p STRING", options...)
			var before map[int64][2]int64
			for range 40 {
				got := must(m.step(t, rng, table.Table, change.Options{}))
				if want := m.counts; got.RowsAdded != want.RowsAdded || got.RowsUpdated != want.RowsUpdated || got.RowsDeleted != want.RowsDeleted {
					t.Fatalf("result %+v, want the rows of %+v", got, want)
				}
				var rows [][]any
				for id, o := range m.rows {
					rows = append(rows, []any{id, o.n, o.p})
				}
				wantRows(t, table, rows...)
				s := table.Snapshot()
				if s.Config.DeletionVectors && got.RowsCopied > 0 {
					t.Fatalf("rows were copied in spite of deletion vectors: %+v", got)
				}
				if slices.Sort(m.changes); s.Config.ChangeDataFeed && got.ChangeFiles+got.DeletionVectors+int(got.RowsCopied+got.RowsUpdated) > 0 {
					if diff := cmp.Diff(m.changes, changeData(t, s)); diff != "" {
						t.Fatalf("change data (-want +got):\n%s", diff)
					}
				}
				if s.Config.RowTracking {
					now := identities(t, s)
					checkIdentities(t, before, now, m.changes, s.Version)
					before = now
				}
			}
		})
	}
}

func checkIdentities(t *testing.T, before, now map[int64][2]int64, changes []string, version int64) {
	seen := map[int64]bool{}
	for id, got := range now {
		want, existed := before[id]
		if !existed {
			want[0] = got[0]
		}
		if slices.ContainsFunc(changes, func(line string) bool { return strings.Contains(line, fmt.Sprint(" ", id, " ")) }) {
			want[1] = version
		}
		if got != want || seen[got[0]] {
			t.Fatalf("row %d has the identity %v, want %v and no other row with it", id, got, want)
		}
		seen[got[0]] = true
	}
}

func TestOnlyFilesThatCanMatchAreOpened(t *testing.T) {
	table := deltatest.New(t, "id BIGINT, p STRING", "p")
	for i := range 4 {
		table.Append([]any{10 * i, "a"}, []any{10*i + 2, "a"}, []any{10*i + 1, "b"})
	}
	var mu sync.Mutex
	opened := map[store.Key]bool{}
	watched := delta.New(storetest.Faulty(table.Store(), func(c storetest.Call) storetest.Fault {
		mu.Lock()
		defer mu.Unlock()
		if c.Op == store.OpOpen {
			opened[c.Key] = true
		}
		return storetest.None
	}), delta.Options{})
	if r := must(change.Delete(t.Context(), watched, where("p = 'b' AND id > 20"), change.Options{})); r.RowsDeleted != 2 || len(opened) != 0 {
		t.Errorf("whole files: %+v, opening %v", r, opened)
	}
	if r := must(change.Upsert(t.Context(), watched, csv(t, "id,p", "0,a", "32,a"), []string{"id"}, change.Options{})); r.RowsUpdated != 2 || len(opened) != 2 {
		t.Errorf("two keys: %+v, opening %v", r, opened)
	}
	if r := must(change.Delete(t.Context(), watched, where("id = 21"), change.Options{})); r.Committed || r.Version != 6 {
		t.Errorf("no match: %+v", r)
	}
}

func TestUntouchedRowGroupsAndOldDeletionsSurviveARewrite(t *testing.T) {
	table := deltatest.New(t, "id BIGINT", vectors)
	var rows [][]any
	for id := range 12 {
		rows = append(rows, []any{id})
	}
	txn := must(table.Begin(t.Context(), delta.CommitOptions{}))
	sink := write.NewSink(t.Context(), txn.Target(), write.SinkOptions{DataChange: true, Parquet: pq.Options{RowGroupRows: 3}})
	must(sink, sink.Write(columntest.Batch(t, txn.Snapshot.Schema, rows)))
	txn.Add(must(sink.Close())...)
	must(txn.Commit(t.Context(), delta.Operation{Name: "WRITE"}))
	must(change.Delete(t.Context(), table.Table, where("id = 3"), change.Options{}))
	table.Alter(alter.Changes{Set: map[string]string{"delta.enableDeletionVectors": "false"}})
	if r := must(change.Delete(t.Context(), table.Table, where("id IN (3, 11)"), change.Options{})); r.RowsDeleted != 1 || r.RowsCopied != 10 {
		t.Errorf("%+v", r)
	}
	wantRows(t, table, slices.Delete(rows[:11], 3, 4)...)
}

func TestUpdateOfFieldsDefaultsAndGeneratedColumns(t *testing.T) {
	table := deltatest.New(t, `id INT, twice INT GENERATED ALWAYS AS (id * 2), note STRING DEFAULT 'none',
		r STRUCT<a: INT, tags: ARRAY<STRING>, inner: STRUCT<b: INT>>`)
	table.Append([]any{1, 2, "x", nil}, []any{2, 4, "y", []any{5, []any{"t"}, []any{6}}}, []any{nil, nil, "z", nil})
	must(change.Update(t.Context(), table.Table, where("id > 0"), set("id = id + 10", "r.inner.b = id", "note = DEFAULT"), change.Options{}))
	wantRows(t, table, []any{11, 22, "none", []any{nil, nil, []any{1}}}, []any{12, 24, "none", []any{5, []any{"t"}, []any{2}}}, []any{nil, nil, "z", nil})
	must(change.Update(t.Context(), table.Table, where("id = 12"), set("r.tags = NULL", "r.a = nullif(r.a, 5)"), change.Options{}))
	must(change.Update(t.Context(), table.Table, where("id = 11"), set("r = NULL"), change.Options{}))
	wantRows(t, table, []any{11, 22, "none", nil}, []any{12, 24, "none", []any{nil, nil, []any{2}}}, []any{nil, nil, "z", nil})
}

func TestUpdateNeverRedatesARowFromAnotherTimeZone(t *testing.T) {
	table := deltatest.New(t, "n INT, ts TIMESTAMP, dt DATE GENERATED ALWAYS AS (CAST(ts AS DATE))")
	table.Append([]any{1, "2024-06-01T20:00:00Z", "2024-06-02"})
	if _, err := change.Update(t.Context(), table.Table, where("true"), set("n = 2"), change.Options{}); !errors.Is(err, fault.Rejected) {
		t.Errorf("got %v, and the rows %v", err, table.Rows())
	}
}

func TestUpsertKeepsWhatTheInputLacks(t *testing.T) {
	table := deltatest.New(t, "id INT, shop STRING, status STRING, amount INT NOT NULL, p STRING", "p")
	table.Append([]any{1, "s", "new", 5, "a"}, []any{1, "s", "new", 6, "b"}, []any{1, "t", "new", 7, "a"})
	opts := change.Options{Input: write.InputOptions{MergeSchema: true}}
	must(change.Upsert(t.Context(), table.Table, csv(t, "shop,id,status,carrier", "s,1,sent,post"), []string{"id", "shop"}, opts))
	wantRows(t, table, []any{1, "s", "sent", 5, "a", "post"}, []any{1, "s", "sent", 6, "b", "post"}, []any{1, "t", "new", 7, "a", nil})
}

func TestUpsertNumbersNewRowsOnly(t *testing.T) {
	table := deltatest.New(t, "id BIGINT GENERATED ALWAYS AS IDENTITY, name STRING, n INT")
	must(change.Upsert(t.Context(), table.Table, csv(t, "name,n", "a,1"), []string{"name"}, change.Options{}))
	must(change.Upsert(t.Context(), table.Table, csv(t, "name,n", "b,2", "a,3"), []string{"name"}, change.Options{}))
	must(change.Upsert(t.Context(), table.Table, csv(t, "id,n", "2,4"), []string{"id"}, change.Options{}))
	wantRows(t, table, []any{1, "a", 3}, []any{2, "b", 4})
	if _, err := change.Upsert(t.Context(), table.Table, csv(t, "id,n", "9,4"), []string{"id"}, change.Options{}); !errors.Is(err, fault.Rejected) {
		t.Errorf("a new row with an identity of its own: %v", err)
	}
}

func TestRefusalsChangeNothing(t *testing.T) {
	table := deltatest.New(t, "id INT NOT NULL, n INT, g INT GENERATED ALWAYS AS (id + 1), p STRING", "p", feed)
	table.Alter(alter.Changes{AddChecks: map[string]string{"positive": "n > 0"}})
	table.Append([]any{1, 1, 2, "a"}, []any{2, 2, 3, "a"}, []any{3, 3, 4, "b"}, []any{4, 4, 5, "b"})
	ctx, before := t.Context(), filesUnder(table.Dir)
	update := func(texts ...string) error {
		_, err := change.Update(ctx, table.Table, where("id IN (1, 3)"), set(texts...), change.Options{})
		return err
	}
	upsert := func(memory int64, lines ...string) error {
		_, err := change.Upsert(ctx, table.Table, csv(t, lines...), []string{"id"}, change.Options{Memory: memory})
		return err
	}
	_, outside := change.Replace(ctx, table.Table, csv(t, "id,n,p", "7,7,b"), where("p = 'a'"), change.Options{})
	_, number := change.Delete(ctx, table.Table, where("id"), change.Options{})
	for says, err := range map[string]error{
		"constraint positive":           update("n = 3 - n"),
		"column id: expected":           update("id = NULL"),
		"division by zero":              update("n = 1 / (id - 3) + 9"),
		"it is generated":               update("g = 1"),
		"N is set twice":                update("n = 1", "N = 2"),
		"more than one row with id = 9": upsert(0, "id,n,p", "9,1,a", "1,1,a", "9,2,b"),
		"more than one row with id = 1": upsert(64, "id,n,p", "1,1,a", "2,1,a", "1,2,b"),
		"row 2 of the input has no":     upsert(0, "id,n,p", "9,1,a", ",1,a"),
		"no column id":                  upsert(0, "n,p", "1,a"),
		"id = 9 is new, but partition":  upsert(0, "id,n", "1,5", "9,1"),
		"id = 2: column g":              upsert(0, "id,g", "1,2", "2,9"),
		"outside p = 'a', with p = b":   outside,
		"true or false":                 number,
	} {
		if !errors.Is(err, fault.Rejected) || !strings.Contains(err.Error(), says) {
			t.Errorf("got %v, want a refusal that says %q", err, says)
		}
	}
	if diff := cmp.Diff(before, filesUnder(table.Dir)); diff != "" {
		t.Errorf("files were left behind:\n%s", diff)
	}
}

// interrupted returns the table as seen by a writer whose first try at a commit is forestalled.
func interrupted(table *deltatest.Table, rival func()) *delta.Table {
	var once sync.Once
	return delta.New(storetest.Faulty(table.Store(), func(c storetest.Call) storetest.Fault {
		if c.Op == store.OpPutIfAbsent {
			once.Do(rival)
		}
		return storetest.None
	}), delta.Options{})
}

func TestOtherWritersMeanwhile(t *testing.T) {
	ctx := t.Context()
	fresh := func(options ...string) *deltatest.Table {
		table := deltatest.New(t, "id INT, n INT", options...)
		table.Append([]any{1, 0}, []any{2, 0})
		return table
	}
	for _, options := range [][]string{{feed}, {feed, vectors, tracking}} {
		table := fresh(options...)
		late := interrupted(table, func() { table.Append([]any{1, 5}, []any{3, 0}) })
		r := must(change.Update(ctx, late, where("id = 1"), set("n = n + 1"), change.Options{}))
		wantRows(t, table, []any{1, 1}, []any{1, 6}, []any{2, 0}, []any{3, 0})
		c := must(table.ReadCommit(ctx, r.Version))
		if got := changeData(t, table.Snapshot()); len(got) != 4 || *c.Info.ReadVersion != 1 || c.Info.OperationMetrics["numUpdatedRows"] != "2" {
			t.Errorf("the update was not extended to the appended row: %v, %+v", got, c.Info)
		}
	}

	table := fresh(feed)
	must(change.Delete(ctx, interrupted(table, func() { table.Append([]any{1, 5}, []any{3, 0}) }), where("id < 3"), change.Options{}))
	if got := changeData(t, table.Snapshot()); !slices.Equal(got, []string{"delete 1 0", "delete 1 5", "delete 2 0"}) {
		t.Errorf("a whole file and then part of one: %v", got)
	}

	table = fresh()
	must(change.Upsert(ctx, interrupted(table, func() { table.Append([]any{3, 0}) }), csv(t, "id,n", "3,7"), []string{"id"}, change.Options{}))
	wantRows(t, table, []any{1, 0}, []any{2, 0}, []any{3, 7})

	table = fresh(vectors)
	increment := func(on *delta.Table, opts change.Options) error {
		_, err := change.Update(ctx, on, where("id = 1"), set("n = n + 1"), opts)
		return err
	}
	if err := increment(interrupted(table, func() { _ = increment(table.Table, change.Options{}) }), change.Options{}); err != nil {
		t.Fatal(err)
	}
	wantRows(t, table, []any{1, 2}, []any{2, 0})

	table = fresh()
	table.Append([]any{9, 9})
	if err := increment(table.Table, change.Options{Commit: delta.CommitOptions{ReadVersion: new(int64(1))}}); !errors.Is(err, fault.Conflict) {
		t.Errorf("with a version to read, an append must conflict as in Spark: %v", err)
	}
	_, err := change.Replace(ctx, interrupted(table, func() { table.Append([]any{1, 5}) }), csv(t, "id,n", "1,7"), where("id = 1"), change.Options{})
	if !errors.Is(err, fault.Conflict) {
		t.Errorf("an overwrite took rows appended meanwhile: %v", err)
	}
}

func TestEachStorageCallFailing(t *testing.T) {
	for _, options := range [][]string{{"p", feed}, {"p", feed, vectors}} {
		for _, kind := range []storetest.Fault{storetest.Before, storetest.After} {
			t.Run(fmt.Sprint(options, kind), func(t *testing.T) {
				t.Parallel()
				for n := 1; ; n++ {
					table := deltatest.New(t, "id INT, n INT, p STRING", options...)
					table.Append([]any{1, 0, "a"}, []any{2, 0, "a"})
					before := filesUnder(table.Dir)
					hook, reached := storetest.FailNth(n, kind)
					faulty := delta.New(storetest.Faulty(table.Store(), hook), delta.Options{})
					_, err := change.Upsert(t.Context(), faulty, csv(t, "id,n,p", "1,1,a", "3,1,b"), []string{"id"}, change.Options{})
					if err == nil {
						wantRows(t, table, []any{1, 1, "a"}, []any{2, 0, "a"}, []any{3, 1, "b"})
					} else if diff := cmp.Diff(before, filesUnder(table.Dir)); diff != "" || !reached() {
						t.Fatalf("call %d: %v, leaving\n%s", n, err, diff)
					}
					if !reached() {
						return
					}
				}
			})
		}
	}
}

func TestCancellingLeavesNoFile(t *testing.T) {
	table := deltatest.New(t, "id INT, p STRING", "p", feed)
	table.Append([]any{1, "a"}, []any{2, "a"}, []any{1, "b"}, []any{2, "b"})
	before := filesUnder(table.Dir)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	faulty := delta.New(storetest.Faulty(table.Store(), func(c storetest.Call) storetest.Fault {
		if c.Op == store.OpCommit {
			cancel()
		}
		return storetest.None
	}), delta.Options{})
	if _, err := change.Delete(ctx, faulty, where("id = 1"), change.Options{}); !errors.Is(err, context.Canceled) || !slices.Equal(before, filesUnder(table.Dir)) {
		t.Error(err, filesUnder(table.Dir))
	}
}
