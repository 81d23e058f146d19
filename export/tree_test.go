package export_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"deltafs/cache"
	"deltafs/delta"
	"deltafs/delta/alter"
	"deltafs/delta/column/columntest"
	"deltafs/delta/deltatest"
	"deltafs/delta/fault"
	"deltafs/delta/pq"
	"deltafs/delta/schema"
	"deltafs/delta/store"
	"deltafs/delta/store/storetest"
	"deltafs/delta/view"
	"deltafs/export"
)

const withVectors = "delta.enableDeletionVectors=true"

func ok[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func diskCache(t *testing.T, dir string) *cache.Cache {
	c := ok(cache.Open(dir, cache.Options{Disk: 64 << 20, Memory: 8 << 20}))
	t.Cleanup(func() { c.Close() })
	return c
}

// contentBytes reads in odd steps, which cross the ends of extents, and closes c.
func contentBytes(t *testing.T, c export.Content) []byte {
	t.Helper()
	defer c.Close()
	var data []byte
	for step := make([]byte, 997); ; {
		n, err := c.ReadAt(t.Context(), step, int64(len(data)))
		if data = append(data, step[:n]...); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			t.Fatal(err)
		}
	}
	if int64(len(data)) != c.Size() {
		t.Fatalf("read %d bytes of %d", len(data), c.Size())
	}
	return data
}

// expectParquet checks that data has exactly the columns of s, and the given rows.
func expectParquet(t *testing.T, data []byte, s *schema.Schema, want ...[]any) {
	t.Helper()
	binding := ok(ok(pq.Open(t.Context(), pq.Bytes(data))).Bind(s, pq.BindOptions{}))
	if !binding.Exact() {
		t.Fatalf("the file has the columns %s, want %s", ok(binding.File.Schema()).Type(), s.Type())
	}
	var got [][]any
	for g := range binding.File.RowGroups() {
		got = append(got, columntest.Collect(t, binding.Read(t.Context(), g))...)
	}
	wanted := columntest.Sorted(columntest.Rows(columntest.Batch(t, s, want)))
	if diff := cmp.Diff(wanted, columntest.Sorted(got), cmpopts.EquateEmpty()); diff != "" {
		t.Fatalf("rows (-want +got):\n%s", diff)
	}
}

func walk(s *delta.Snapshot, c *cache.Cache) (paths []string, files []*export.File) {
	for path, f := range export.NewTree(view.Of(s), c).Walk() {
		paths, files = append(paths, path), append(files, f)
	}
	return paths, files
}

// served returns the bytes of a version's only file, whose size must be known beforehand.
func served(t *testing.T, s *delta.Snapshot, c *cache.Cache) []byte {
	t.Helper()
	_, files := walk(s, c)
	size := ok(files[0].Size(t.Context()))
	data := contentBytes(t, ok(files[0].Open(t.Context())))
	if len(files) != 1 || int64(len(data)) != size {
		t.Fatalf("%d files; the first has %d bytes, but its size was %d", len(files), len(data), size)
	}
	return data
}

func addFile(table *deltatest.Table, add delta.Add) *delta.Snapshot {
	return table.Commit(delta.Commit{Adds: []delta.Add{add}})
}

func firstFile(s *delta.Snapshot) delta.File { return slices.Collect(s.Files())[0] }

func TestTrueFileIsServedAsStored(t *testing.T) {
	table := deltatest.New(t, "id INT, day DATE", "day")
	s := table.Append([]any{1, "2024-06-02"})
	paths, files := walk(s, nil)
	if want := "day=2024-06-02/" + filepath.Base(string(firstFile(s).URI)); paths[0] != want {
		t.Errorf("path %q, want %q", paths[0], want)
	}
	content := ok(files[0].Open(t.Context()))
	if _, whole := content.(export.Local).Whole(); !whole {
		t.Error("not offered for passthrough")
	}
	stored := filepath.Join(table.Dir, string(firstFile(s).URI))
	want := ok(os.ReadFile(stored))
	// An open file outlives a vacuum. After one it is still listed, with its size.
	ok(0, os.Remove(stored))
	if !bytes.Equal(contentBytes(t, content), want) {
		t.Error("the bytes differ from the stored ones")
	}
	_, files = walk(s, nil)
	if size := ok(files[0].Size(t.Context())); size != int64(len(want)) {
		t.Errorf("size %d, want %d", size, len(want))
	}
	if _, err := files[0].Open(t.Context()); !errors.Is(err, fault.Vacuumed) {
		t.Errorf("opening a vacuumed file: %v", err)
	}
}

func TestCorrections(t *testing.T) {
	for name, c := range map[string]struct {
		stored, table string
		rows, want    [][]any
	}{
		"added column":    {"a INT", "a INT, b ARRAY<STRING>, c STRING", [][]any{{1}}, [][]any{{1, nil, nil}}},
		"hidden column":   {"a INT, _change_type STRING", "a INT", [][]any{{1, "insert"}}, [][]any{{1}}},
		"reordered":       {"b STRING, a INT", "a INT, b STRING", [][]any{{"x", 1}}, [][]any{{1, "x"}}},
		"another case":    {"A INT", "a INT", [][]any{{1}}, [][]any{{1}}},
		"no stored field": {"gone INT", "a INT", [][]any{{1}, {2}}, [][]any{{nil}, {nil}}},
		"widened": {
			"a INT, d DECIMAL(5,1), e DATE", "a BIGINT, d DECIMAL(25,3), e TIMESTAMP_NTZ",
			[][]any{{-1, "-1.5", "2024-06-02"}}, [][]any{{-1, "-1.500", "2024-06-02T00:00:00"}},
		},
		"nested field added": {
			"l ARRAY<STRUCT<a: INT, gone: INT>>", "l ARRAY<STRUCT<b: STRING, a: INT>>",
			[][]any{{[]any{[]any{1, 2}, nil}}, {[]any{}}, {nil}}, [][]any{{[]any{[]any{nil, 1}, nil}}, {[]any{}}, {nil}},
		},
	} {
		t.Run(name, func(t *testing.T) {
			table := deltatest.New(t, c.table)
			s := addFile(table, table.File(columntest.Schema(t, c.stored), pq.Options{}, c.rows...))
			expectParquet(t, served(t, s, nil), s.Schema, c.want...)
		})
	}
}

func TestRenamingChangesOnlyTheFooter(t *testing.T) {
	table := deltatest.New(t, "id INT, note STRING", "delta.columnMapping.mode=name")
	before := table.Append([]any{1, "a"})
	after := table.Alter(alter.Changes{RenameColumns: map[string]string{"note": "text"}})
	data := served(t, after, nil)
	expectParquet(t, data, after.Schema, []any{1, "a"})

	stored := ok(os.ReadFile(filepath.Join(table.Dir, string(firstFile(after).URI))))
	if body := stored[:ok(pq.Open(t.Context(), pq.Bytes(stored))).FooterOffset]; !bytes.HasPrefix(data, body) {
		t.Error("the chunks are not the stored ones")
	}
	oldPaths, oldFiles := walk(before, nil)
	newPaths, newFiles := walk(after, nil)
	if oldPaths[0] == newPaths[0] || oldFiles[0].ID() == newFiles[0].ID() {
		t.Error("other bytes have the same name or identity")
	}
}

func TestDerivedBytesAreAlwaysTheSame(t *testing.T) {
	for seed := range uint64(20) {
		rng := rand.New(rand.NewPCG(seed, 0))
		s := columntest.RandomSchema(rng)
		table := deltatest.NewIn(t, storetest.Temp(t), s, withVectors)
		rows := columntest.RandomRows(rng, s, 900)
		f := firstFile(addFile(table, table.File(s, pq.Options{RowGroupRows: 300}, rows...)))
		// The first row group loses a row, the second none and the third all.
		hidden := []uint64{7}
		for i := range uint64(300) {
			hidden = append(hidden, 600+i)
		}
		snapshot := table.Hide(f, hidden...)

		data := served(t, snapshot, nil)
		expectParquet(t, data, s, slices.Concat(rows[:7], rows[8:600])...)
		c := diskCache(t, t.TempDir())
		cold, warm := served(t, snapshot, c), served(t, snapshot, c)
		if !bytes.Equal(cold, data) || !bytes.Equal(warm, data) {
			t.Fatalf("seed %d: the bytes depend on the cache", seed)
		}
	}
}

// spied opens the table again, and counts the data files that are opened.
func spied(t *testing.T, table *deltatest.Table, opens *int) *delta.Snapshot {
	opener := func(ctx context.Context, s *store.Store, key store.Key, size, modTime int64) (store.Reader, error) {
		*opens++
		return store.Direct(ctx, s, key, size, modTime)
	}
	return ok(ok(delta.Open(t.Context(), table.Store(), delta.Options{Opener: opener})).Latest(t.Context()))
}

func TestSizesComeFromTheLogOrAreRemembered(t *testing.T) {
	table := deltatest.New(t, "id INT")
	table.Append([]any{1})
	dir := t.TempDir()
	expectOpens := func(what string, want int) {
		t.Helper()
		var opens int
		c := diskCache(t, dir)
		defer c.Close()
		_, files := walk(spied(t, table, &opens), c)
		size := ok(files[0].Size(t.Context()))
		if known, _ := files[0].KnownSize(); opens != want || known != size {
			t.Errorf("%s: %d files opened, want %d; size %d, then %d", what, opens, want, size, known)
		}
	}
	expectOpens("a true file", 0)
	table.Alter(alter.Changes{AddColumns: columntest.Schema(t, "extra INT").Fields})
	expectOpens("a file that lacks a column", 1)
	expectOpens("the same after a restart", 0)
}

func TestSizesWithoutStatistics(t *testing.T) {
	table := deltatest.New(t, "a INT, b STRING")
	var s *delta.Snapshot
	for i := range 24 {
		ddl := []string{"a INT, b STRING", "a INT, b STRING", "a INT, c STRING", "a INT, B STRING"}[i%4]
		rows := slices.Repeat([][]any{{i, strings.Repeat("x", i)}}, 1+i*i)
		s = addFile(table, table.File(columntest.Schema(t, ddl), pq.Options{RowGroupRows: 100}, rows...))
	}
	_, files := walk(s, nil)
	_, others := walk(s, nil)
	for i, f := range files {
		if size, data := ok(f.Size(t.Context())), contentBytes(t, ok(others[i].Open(t.Context()))); size != int64(len(data)) {
			t.Errorf("file %d has the size %d, and %d bytes", i, size, len(data))
		}
	}
}

func TestCorrectionsThatTheLogHides(t *testing.T) {
	withStats := func(ddl string, row ...any) *delta.Snapshot {
		table := deltatest.New(t, "a INT, b STRING")
		add := table.File(columntest.Schema(t, ddl), pq.Options{}, row)
		add.Stats = `{"numRecords":1,"nullCount":{"a":0,"b":0}}`
		return addFile(table, add)
	}
	surplus := withStats("secret STRING, b STRING, a INT", "hunter2", "x", 1)
	data := served(t, surplus, nil)
	expectParquet(t, data, surplus.Schema, []any{1, "x"})
	if bytes.Contains(data, []byte("hunter2")) {
		t.Error("the bytes of a hidden column are served")
	}

	// There is room for a missing column where a hidden one was.
	swapped := withStats("a INT, secret STRING", 1, strings.Repeat("long ", 100))
	expectParquet(t, served(t, swapped, nil), swapped.Schema, []any{1, nil})

	lacking := withStats("a INT", 1)
	_, files := walk(lacking, nil)
	claimed := ok(files[0].Size(t.Context()))
	data = contentBytes(t, ok(files[0].Open(t.Context())))
	expectParquet(t, data, lacking.Schema, []any{1, nil})
	if known, _ := files[0].KnownSize(); claimed != firstFile(lacking).Size || known != int64(len(data)) {
		t.Errorf("sizes %d and then %d, for %d bytes", claimed, known, len(data))
	}
	served(t, lacking, nil) // A new tree no longer believes the statistics.
}

func TestEachVersionListsItsOwnFilesWhileOthersAreHeld(t *testing.T) {
	table := deltatest.New(t, "id BIGINT, p STRING", "p", withVectors)
	table.Append([]any{1, "a"}, []any{2, "a"}, []any{3, "b"})
	table.Append([]any{4, "b"})
	table.Hide(firstFile(table.Snapshot()), 0)
	table.Commit(delta.Commit{Removes: []delta.Remove{ok(table.Snapshot().Add(t.Context(), firstFile(table.Snapshot()))).Remove(time.Now(), true)}})
	latest := table.Append([]any{5, "a"}).Version

	var held [][]*export.File
	for version := range latest + 1 {
		alone := ok(ok(delta.Open(t.Context(), table.Store(), delta.Options{})).At(t.Context(), version))
		want, _ := walk(alone, nil)
		got, files := walk(table.Version(version), nil)
		if held = append(held, files); !slices.Equal(got, want) {
			t.Errorf("version %d lists %q, want %q", version, got, want)
		}
	}
	runtime.KeepAlive(held)
}

func TestDirectoryNames(t *testing.T) {
	table := deltatest.New(t, "id INT, _p STRING", "_p")
	want := map[any]string{
		nil: "__HIVE_DEFAULT_PARTITION__", "../x": "..%2Fx", "a%3A b+c": "a%253A b+c", "广东": "广东",
		"Null": "%4Eull", "\x1b[2J": "%1B%5B2J",
	}
	for value := range want {
		table.Append([]any{1, value})
	}
	tree := export.NewTree(view.Of(table.Snapshot()), nil)
	for _, text := range want {
		name := "%5Fp=" + text
		if entry, err := tree.Lookup("", name); err != nil || entry.File != nil || len(ok(tree.List(name))) != 1 {
			t.Errorf("no directory %q of one file: %v", name, err)
		}
	}
	if _, err := tree.List("%5Fp=other"); !errors.Is(err, fault.NotFound) {
		t.Errorf("listing an absent partition: %v", err)
	}
}

func TestUnspellablePartitionMovesIntoFiles(t *testing.T) {
	for _, value := range []string{strings.Repeat("/", 90), delta.NullPartition} {
		table := deltatest.New(t, "url STRING, id INT, day DATE", "url", "day")
		s := table.Append([]any{value, 1, "2024-06-02"})
		if paths, _ := walk(s, nil); filepath.Dir(paths[0]) != "day=2024-06-02" {
			t.Errorf("path %q", paths[0])
		}
		expectParquet(t, served(t, s, nil), columntest.Schema(t, "url STRING, id INT"), []any{value, 1})
	}
}

func TestFileNamesAreSafeAndDistinct(t *testing.T) {
	table := deltatest.New(t, "id INT")
	var commit delta.Commit
	long := strings.Repeat("长", 200)
	for _, path := range []string{"a/data.parquet", "b/data.parquet", "data", "_x.parquet", ".parquet", "x%2F..%0Ay", long + "1", long + "2", "plain.parquet"} {
		commit.Adds = append(commit.Adds, delta.Add{Path: store.URI(path), Size: 1})
	}
	paths, _ := walk(table.Commit(commit), nil)
	if len(slices.Compact(slices.Clone(paths))) != len(commit.Adds) || !slices.Contains(paths, "plain.parquet") {
		t.Errorf("names: %q", paths)
	}
	for _, name := range paths {
		if len(name) > 255 || !strings.HasSuffix(name, ".parquet") || strings.ContainsAny(name[:1], "._") || strings.ContainsAny(name, "/\n") {
			t.Errorf("unsafe name %q", name)
		}
	}
}
