package vacuum

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"deltafs/delta"
	"deltafs/delta/deltatest"
	"deltafs/delta/dv"
	"deltafs/delta/fault"
	"deltafs/delta/restore"
	"deltafs/delta/store"
	"deltafs/delta/store/storetest"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

var nothing = Options{Retain: new(time.Duration(0)), Force: true}

func inDays(n time.Duration) time.Time { return time.Now().Add(n * delta.Day) }

// onDisk returns the size of each file under dir, by its relative path.
func onDisk(t *testing.T, dir string) map[string]int64 {
	t.Helper()
	sizes := map[string]int64{}
	err := fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			sizes[path] = must(entry.Info()).Size()
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return sizes
}

func plant(t *testing.T, dir string, paths ...string) {
	t.Helper()
	for _, path := range paths {
		path = filepath.Join(dir, path)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte("x"), 0o644)); err != nil {
			t.Fatal(err)
		}
	}
}

// wantDeleted runs a vacuum, and checks exactly which files left the disk.
func wantDeleted(t *testing.T, table *deltatest.Table, options Options, now time.Time, want ...string) Result {
	t.Helper()
	gone := onDisk(t, table.Dir)
	result, err := run(t.Context(), table.Table, options, now)
	if err != nil {
		t.Fatal(err)
	}
	for path := range onDisk(t, table.Dir) {
		delete(gone, path)
	}
	slices.Sort(want)
	if diff := cmp.Diff(want, slices.Sorted(maps.Keys(gone))); diff != "" {
		t.Fatalf("deleted files (-want +got):\n%s", diff)
	}
	return result
}

// commitRaw commits actions as any other writer might.
func commitRaw(t *testing.T, table *deltatest.Table, c delta.Commit) {
	t.Helper()
	if err := table.Store().PutIfAbsent(t.Context(), delta.CommitKey(table.Snapshot().Version+1), c.Encode()); err != nil {
		t.Fatal(err)
	}
}

// truncate removes every file, and returns their paths.
func truncate(t *testing.T, table *deltatest.Table) (paths []string) {
	var c delta.Commit
	for f := range table.Snapshot().Files() {
		c.Removes = append(c.Removes, delta.Remove{Path: f.URI, DataChange: true}) // undated, as the protocol allows
		paths = append(paths, f.ID().Path)
	}
	commitRaw(t, table, c)
	return paths
}

func TestOnlyTheTablesOwnFilesGo(t *testing.T) {
	table := deltatest.New(t, "id INT, _p STRING", "_p")
	table.Append([]any{1, "a"})
	orphans := []string{
		"lost.parquet", "_p=b/part-0.snappy.parquet", "_change_data/_p=a/cdc-0.parquet",
		"ab/deletion_vector_d2c639aa-8816-431a-aaf6-d3fe2512ff61.bin",
	}
	plant(t, table.Dir, orphans...)
	plant(t, table.Dir, "notes.txt", "model.bin", "_p=a/.hidden.parquet", "_p=a/_SUCCESS", "_temporary/0/a.parquet", ".trash/a.parquet",
		"_delta_log/x.parquet", "inner/_delta_log/00000000000000000000.json", "inner/a.parquet", "inner/x=1/b.parquet")
	outside := t.TempDir()
	plant(t, outside, "a.parquet")
	if err := os.Symlink(outside, filepath.Join(table.Dir, "linked")); err != nil {
		t.Fatal(err)
	}
	var c delta.Commit
	for _, path := range []string{outside + "/a.parquet", "linked/a.parquet", must(filepath.Rel(table.Dir, outside)) + "/a.parquet",
		"inner/a.parquet", string(delta.CommitKey(0))} {
		c.Removes = append(c.Removes, delta.Remove{Path: store.URI(path)})
	}
	commitRaw(t, table, c)

	wantDeleted(t, table, nothing, inDays(6))
	if result := wantDeleted(t, table, Options{}, inDays(8), orphans...); result.Orphans != len(orphans) {
		t.Errorf("got %+v", result)
	}
	if len(onDisk(t, outside)) != 1 {
		t.Error("a file outside the table is gone")
	}
	if _, err := os.Stat(filepath.Join(table.Dir, "_p=b")); err == nil {
		t.Error("an emptied directory is left")
	}
}

func TestWriteInFlightHasADayWhateverTheRetention(t *testing.T) {
	table := deltatest.New(t, "id INT", "delta.deletedFileRetentionDuration=interval 0 hours")
	plant(t, table.Dir, "pending.parquet")
	wantDeleted(t, table, nothing, time.Now().Add(23*time.Hour))
	wantDeleted(t, table, nothing, time.Now().Add(25*time.Hour), "pending.parquet")
}

func TestShortRetentionNeedsForce(t *testing.T) {
	table := deltatest.New(t, "id INT")
	table.Append([]any{1})
	dead := truncate(t, table)
	if _, err := Run(t.Context(), table.Table, Options{Retain: new(time.Hour)}); !errors.Is(err, fault.Rejected) {
		t.Errorf("got %v", err)
	}
	wantDeleted(t, table, Options{}, inDays(6))
	wantDeleted(t, table, Options{Retain: new(9 * delta.Day)}, inDays(8))
	wantDeleted(t, table, nothing, time.Now(), dead...)
}

func TestMissingLiveFileStopsEverything(t *testing.T) {
	table := deltatest.New(t, "id INT")
	table.Append([]any{1})
	truncate(t, table)
	plant(t, table.Dir, "a%20b.parquet") // by a writer that forgot to encode the path
	commitRaw(t, table, delta.Commit{Adds: []delta.Add{{Path: "a%20b.parquet", Size: 1}}})
	before := onDisk(t, table.Dir)
	_, err := run(t.Context(), table.Table, nothing, inDays(40))
	if !errors.Is(err, fault.Corrupt) || !strings.Contains(err.Error(), "a b.parquet") || !maps.Equal(before, onDisk(t, table.Dir)) {
		t.Errorf("got %v, and the files %v", err, onDisk(t, table.Dir))
	}
}

func TestOtherNamesOfALiveFileSpareIt(t *testing.T) {
	table := deltatest.New(t, "id INT")
	plant(t, table.Dir, "a b.parquet", "store/real.parquet")
	if err := os.Symlink("store/real.parquet", filepath.Join(table.Dir, "link.parquet")); err != nil {
		t.Fatal(err)
	}
	commitRaw(t, table, delta.Commit{
		Removes: []delta.Remove{{Path: "a%20b.parquet"}},
		Adds:    []delta.Add{{Path: store.URI("file://" + table.Dir + "/a%20b.parquet")}, {Path: "link.parquet"}},
	})
	wantDeleted(t, table, nothing, inDays(8))
}

func TestFilesNamedThroughAnAliasOfTheRootStay(t *testing.T) {
	table := deltatest.New(t, "id INT")
	const vectors = "deletion_vector_d2c639aa-8816-431a-aaf6-d3fe2512ff61.bin"
	plant(t, table.Dir, "p=1/a b.parquet", vectors, "removed.parquet", "orphan.parquet")
	commitRaw(t, table, delta.Commit{
		Adds: []delta.Add{{
			Path:           "s3://alias/t/p=1/a%20b.parquet",
			DeletionVector: &dv.Descriptor{StorageType: dv.Absolute, PathOrInlineDV: "/bind/t/" + vectors},
		}},
		Removes: []delta.Remove{{Path: "dbfs:/mnt/t/removed.parquet", DeletionTimestamp: inDays(7).UnixMilli()}},
	})
	wantDeleted(t, table, Options{}, inDays(8), "orphan.parquet")
}

func TestRestoreDuringTheListingKeepsItsFiles(t *testing.T) {
	table := deltatest.New(t, "id INT")
	table.Append([]any{1})
	truncate(t, table)
	var once sync.Once
	racing := storetest.Faulty(table.Store(), func(c storetest.Call) storetest.Fault {
		if c.Op == store.OpList && c.Key == "" {
			once.Do(func() { must(restore.To(t.Context(), table.Table, 1, restore.Options{})) })
		}
		return storetest.None
	})
	if result := must(Run(t.Context(), delta.New(racing, delta.Options{}), nothing)); result.Version != 3 || len(table.Rows()) != 1 {
		t.Errorf("got %+v", result)
	}
}

// withOldLog has versions 0 to 5, each replacing the rows, and checkpoints at 2 and 4.
func withOldLog(t *testing.T, properties ...string) *deltatest.Table {
	table := deltatest.New(t, "id INT", properties...)
	table.Append([]any{1})
	for range 2 {
		truncate(t, table)
		must(table.WriteCheckpoint(t.Context(), table.Snapshot()))
		table.Append([]any{1})
	}
	return table
}

func logFiles(t *testing.T, table *deltatest.Table) string {
	names := slices.Sorted(maps.Keys(onDisk(t, filepath.Join(table.Dir, "_delta_log"))))
	names = slices.DeleteFunc(names, func(name string) bool { return name[0] != '0' })
	return strings.NewReplacer("0000000000000000000", "", ".parquet", "").Replace(strings.Join(names, " "))
}

func TestLogCleanup(t *testing.T) {
	const whole = "0.json 1.json 2.checkpoint 2.json 3.json 4.checkpoint 4.json 5.json"
	for name, c := range map[string]struct {
		property string
		days     time.Duration
		damage   bool
		want     string
	}{
		"within retention":      {"x=", 29, false, whole},
		"expired":               {"x=", 32, false, "4.checkpoint 4.json 5.json"},
		"turned off":            {"delta.enableExpiredLogCleanup=false", 32, false, whole},
		"files kept for longer": {"delta.deletedFileRetentionDuration=interval 60 days", 32, false, whole},
		"damaged checkpoint":    {"x=", 32, true, "2.checkpoint 2.json 3.json 4.checkpoint 4.json 5.json"},
		"V2":                    {"delta.checkpointPolicy=v2", 32, false, "4.checkpoint 4.json 5.json"},
	} {
		t.Run(name, func(t *testing.T) {
			table := withOldLog(t, c.property)
			if c.damage {
				plant(t, table.Dir, "_delta_log/00000000000000000004.checkpoint.parquet")
			}
			must(run(t.Context(), table.Table, Options{}, inDays(c.days)))
			if got := logFiles(t, table); got != c.want {
				t.Errorf("the log has %s", got)
			}
			if name == "V2" && len(onDisk(t, filepath.Join(table.Dir, "_delta_log/_sidecars"))) != 1 {
				t.Error("want just the sidecar of the remaining checkpoint")
			}
			if rows := deltatest.Rows(t, must(delta.New(table.Store(), delta.Options{}).Latest(t.Context()))); len(rows) != 1 {
				t.Errorf("the rows are %q", rows)
			}
		})
	}
}

func TestEachStorageCallFailing(t *testing.T) {
	original := withOldLog(t)
	for n := 1; ; n++ {
		dir := t.TempDir()
		if err := os.CopyFS(dir, os.DirFS(original.Dir)); err != nil {
			t.Fatal(err)
		}
		s := storetest.Open(t, dir)
		hook, reached := storetest.FailNth(n, storetest.Before)
		_, err := run(t.Context(), delta.New(storetest.Faulty(s, hook), delta.Options{}), Options{}, inDays(32))
		if err != nil && !errors.Is(err, fault.Unavailable) {
			t.Fatalf("with call %d failing: %v", n, err)
		}
		again := delta.New(s, delta.Options{})
		must(run(t.Context(), again, Options{}, inDays(32)))
		if files := onDisk(t, dir); len(deltatest.Rows(t, must(again.Latest(t.Context())))) != 1 || len(files) != 5 {
			t.Fatalf("after call %d failed, and a second run: %v", n, files)
		}
		if !reached() {
			return
		}
	}
}

func TestParseRetention(t *testing.T) {
	for text, want := range map[string]string{"0": "0s", "168h": "7d", "1d12h": "36h", "2 weeks": "14d", "1.5h": "90m", "7": "", "-1h": "", "1 month": ""} {
		if d, err := ParseRetention(text); (err != nil) != (want == "") || err == nil && FormatRetention(d) != want {
			t.Errorf("%q: got %s (%v), want %q", text, d, err, want)
		}
	}
}
