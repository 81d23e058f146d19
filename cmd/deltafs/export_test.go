package main

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"deltafs/delta/deltatest"
	"deltafs/delta/store"
	"deltafs/delta/store/storetest"
)

// objectsUnder returns the content of each object, by its directory or, at the top, its name.
func objectsUnder(t *testing.T, location string) map[string]string {
	t.Helper()
	bucket, objects := storetest.Open(t, location), map[string]string{}
	for object, err := range bucket.List(t.Context(), "", store.ListOptions{Recursive: true}) {
		noError(t, err)
		data, err := bucket.ReadAll(t.Context(), object.Key)
		noError(t, err)
		name, _, _ := strings.Cut(string(object.Key), "/")
		objects[name] += string(data)
	}
	return objects
}

func TestExportToABucket(t *testing.T) {
	b := serveGated(t, threeVersions(t))
	table := deltatest.New(t, "id LONG, p INT", "p")
	table.Append([]any{1, 1})
	table.Append([]any{2, 2})
	wantNames := func(location, want string) {
		t.Helper()
		if got := strings.Join(slices.Sorted(maps.Keys(objectsUnder(t, location))), " "); got != want {
			t.Errorf("%s holds %q, want %q", location, got, want)
		}
	}

	run(t, "deltafs", "export", table.Dir, "s3://lake/one/rows.csv")
	wantRefusal(t, "pass --force", "export", table.Dir, "s3://lake/one/rows.csv", "--version", "1")
	run(t, "deltafs", "export", table.Dir, "s3://lake/tree")
	wantNames("s3://lake/tree", "_SUCCESS p=1 p=2")
	wantRefusal(t, "pass --force", "export", table.Dir, "s3://lake/tree", "--version", "1")
	run(t, "deltafs", "export", table.Dir, "s3://lake/tree", "--version", "1", "--force")
	wantNames("s3://lake/tree", "_SUCCESS p=1")
	wantRefusal(t, "isn't an earlier export", "export", table.Dir, b.url, "--force")
	wantRefusal(t, "overlaps the table", "export", b.url, b.url+"/rows.csv")

	earlier := objectsUnder(t, "s3://lake/tree")
	run(t, "deltafs", "export", table.Dir, "s3://lake/tree", "--version", "1", "--force")
	if !maps.Equal(objectsUnder(t, "s3://lake/tree"), earlier) {
		t.Error("exporting the same files again changed what the directory holds")
	}
	run(t, "deltafs", "export", table.Dir, "s3://lake/both")
	both := objectsUnder(t, "s3://lake/both")

	noError(t, os.RemoveAll(filepath.Join(table.Dir, "p=2")))
	for _, dest := range []string{"one/rows.csv", "one/new.csv", "tree", "both", "new"} {
		wantRefusal(t, "vacuumed or deleted", "export", table.Dir, "s3://lake/"+dest, "--force")
	}
	if got := objectsUnder(t, "s3://lake/one"); len(got) != 1 || got["rows.csv"] != "id,p\n1,1\n2,2\n" {
		t.Errorf("after failures: %q", got)
	}
	wantNames("s3://lake/tree", "_SUCCESS p=1")
	wantNames("s3://lake/new", "")
	if !maps.Equal(objectsUnder(t, "s3://lake/tree"), earlier) || !maps.Equal(objectsUnder(t, "s3://lake/both"), both) {
		t.Error("a failed export changed the earlier one")
	}
}

func TestExportLeavesNothingAfterCtrlC(t *testing.T) {
	b := serveGated(t, threeVersions(t))
	for _, name := range []string{"rows.csv", "tree"} {
		dir := t.TempDir()
		export, _ := startStalled(t, b, "deltafs", "export", b.url, filepath.Join(dir, name))
		noError(t, export.Process.Signal(syscall.SIGINT))
		if export.Wait() == nil {
			t.Errorf("%s: the export succeeded", name)
		}
		wantOutput(t, "", "ls", "-A", dir)
		waitUntil(t, "its requests end", func() bool { return b.stalled.Load() == 0 })
	}
}

func TestExportToATerminalShowsControlsAsText(t *testing.T) {
	var shown strings.Builder
	_, err := terminalWriter{&shown}.Write([]byte("a\t\x1b[2J\n"))
	noError(t, err)
	if want := "a\t\\x1b[2J\n"; shown.String() != want {
		t.Errorf("got %q, want %q", &shown, want)
	}
}
