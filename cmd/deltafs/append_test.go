package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"deltafs/delta/column/columntest"
	"deltafs/delta/deltatest"
	"deltafs/delta/pq"
)

func orFail(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// idsParquet is a file whose one column, id, has these values.
func idsParquet(t testing.TB, ids ...any) []byte {
	t.Helper()
	var rows [][]any
	for _, id := range ids {
		rows = append(rows, []any{id})
	}
	var file bytes.Buffer
	s := columntest.Schema(t, "id BIGINT")
	w := pq.NewWriter(&file, s, pq.Options{})
	orFail(t, w.Write(columntest.Batch(t, s, rows)))
	_, err := w.Close()
	orFail(t, err)
	return file.Bytes()
}

func namesIn(t testing.TB, dir string) string {
	t.Helper()
	entries, err := os.ReadDir(dir)
	orFail(t, err)
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return strings.Join(names, " ")
}

// awaitNames waits for a listing that follows the release of a file, which the
// kernel reports after close has returned.
func awaitNames(t testing.TB, dir, want string) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); namesIn(t, dir) != want; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("%s has %q, want %q", dir, namesIn(t, dir), want)
		}
	}
}

func TestEachToolAppendsExactlyOnce(t *testing.T) {
	table := deltatest.New(t, "id BIGINT")
	m := mount(t, table.Dir)
	for i, script := range []string{
		`cp "$1" "$2"`,
		`cp -p "$1" "$2"`,
		`mv "$1" "$2"`,
		`cat "$1" > "$2"`,
		`{ head -c 20 "$1"; /bin/true; tail -c +21 "$1"; } > "$2"`,
		`exec 3> "$2"; cat "$1" >&3; exec 3>&-`,
		`cp "$1" "$2.tmp" && mv "$2.tmp" "$2"`,
		`cp "$1" "$2.parquet" && mv "$2.parquet" "$2" && chmod 600 "$2" && touch "$2"`,
		`cp "$1" "$3/f" && mv "$3/f" "$2"`,
	} {
		content, source := idsParquet(t, i), filepath.Join(t.TempDir(), "in.parquet")
		orFail(t, os.WriteFile(source, content, 0o644))
		target := m.path("@append", fmt.Sprint(i, ".parquet"))
		run(t, "sh", "-ec", script, "sh", source, target, m.path("@staging"))

		version, err := os.ReadFile(m.path("@info/version"))
		orFail(t, err)
		receipt, err := os.Stat(target)
		orFail(t, err)
		if string(version) != fmt.Sprintln(i+1) || len(table.Rows()) != i+1 || receipt.Size() != int64(len(content)) {
			t.Fatalf("%s: version %s, %d rows, a receipt of %d bytes", script, version, len(table.Rows()), receipt.Size())
		}
	}
	if staged := namesIn(t, m.path("@staging")); staged != "" {
		t.Errorf("@staging has %s", staged)
	}
}

func TestAReceiptRefusesTheSameBytesAcrossRemounts(t *testing.T) {
	table, home := deltatest.New(t, "id BIGINT"), t.TempDir()
	m := mountIn(t, home, table.Dir)
	target := m.path("@append/a.parquet")
	orFail(t, os.WriteFile(target, idsParquet(t, 1), 0o644))
	m.stop(syscall.SIGKILL)
	mountIn(t, home, table.Dir)

	if err := os.WriteFile(target, idsParquet(t, 1), 0o644); !errors.Is(err, syscall.EEXIST) {
		t.Errorf("the same bytes again: %v", err)
	}
	if _, err := os.ReadFile(target); !errors.Is(err, syscall.ENODATA) {
		t.Errorf("reading a receipt: %v", err)
	}
	orFail(t, os.WriteFile(target, idsParquet(t, 2), 0o644))
	orFail(t, os.Remove(target))
	orFail(t, os.WriteFile(target, idsParquet(t, 2), 0o644))
	if want := columntest.Sorted([][]any{{1}, {2}, {2}}); !slices.Equal(table.Rows(), want) {
		t.Errorf("got %v, want %v", table.Rows(), want)
	}
}

func TestWhatIsNotCommittedEndsUpInStaging(t *testing.T) {
	table := deltatest.New(t, "id BIGINT NOT NULL")
	m := mount(t, table.Dir)
	whole, source := idsParquet(t, 1), filepath.Join(t.TempDir(), "whole")
	orFail(t, os.WriteFile(source, whole, 0o644))

	for name, content := range map[string][]byte{"cut.parquet": whole[:len(whole)-1], "null.parquet": idsParquet(t, 1, nil)} {
		if err := os.WriteFile(m.path("@append", name), content, 0o644); !errors.Is(err, syscall.EBADMSG) {
			t.Errorf("%s: %v", name, err)
		}
	}
	orFail(t, os.WriteFile(m.path("@append/empty.parquet"), nil, 0o644))

	// dd has written every byte, but is killed while it waits for more.
	dd := exec.Command("dd", "bs=1M", "of="+m.path("@append/killed.parquet"))
	input, err := dd.StdinPipe()
	orFail(t, err)
	orFail(t, dd.Start())
	_, err = input.Write(whole)
	orFail(t, err)
	for size := int64(0); size < int64(len(whole)); time.Sleep(time.Millisecond) {
		if info, err := os.Stat(m.path("@append/killed.parquet")); err == nil {
			size = info.Size()
		}
	}
	orFail(t, dd.Process.Kill())
	_ = dd.Wait()

	awaitNames(t, m.path("@staging"), "cut.parquet cut.parquet.error empty.parquet empty.parquet.error "+
		"killed.parquet killed.parquet.error null.parquet null.parquet.error")
	awaitNames(t, m.path("@append"), "")
	reason, err := os.ReadFile(m.path("@staging/null.parquet.error"))
	orFail(t, err)
	if !strings.HasPrefix(string(reason), "null.parquet") || !strings.Contains(string(reason), "row 2") || table.Snapshot().Version != 0 {
		t.Errorf("version %d, and the reason is %s", table.Snapshot().Version, reason)
	}
}

func TestWritersOfOneNameDoNotMix(t *testing.T) {
	table := deltatest.New(t, "id BIGINT")
	target := mount(t, table.Dir).path("@append/same.parquet")
	var files []*os.File
	for id := range 2 {
		f, err := os.Create(target)
		orFail(t, err)
		_, err = f.Write(idsParquet(t, id))
		orFail(t, err)
		files = append(files, f)
	}
	orFail(t, errors.Join(files[0].Close(), files[1].Close()))
	if want := columntest.Sorted([][]any{{0}, {1}}); !slices.Equal(table.Rows(), want) {
		t.Errorf("got %v, want %v", table.Rows(), want)
	}
}

func TestCommitsThroughAMountAreCheckpointed(t *testing.T) {
	table := deltatest.New(t, "id BIGINT", "delta.checkpointInterval=4")
	m := mount(t, table.Dir)
	var writers sync.WaitGroup
	for id := range 8 {
		content := idsParquet(t, id)
		writers.Go(func() {
			if err := os.WriteFile(m.path("@append", fmt.Sprint(id, ".parquet")), content, 0o644); err != nil {
				t.Error(err)
			}
		})
	}
	writers.Wait()
	m.stop(syscall.SIGTERM)
	if log := namesIn(t, table.Dir+"/_delta_log"); len(table.Rows()) != 8 || !strings.Contains(log, "08.checkpoint.parquet") {
		t.Errorf("%d rows; the log has %s", len(table.Rows()), log)
	}
}
