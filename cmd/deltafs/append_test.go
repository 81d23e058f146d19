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

	"deltafs/delta/column/columntest"
	"deltafs/delta/deltatest"
	"deltafs/delta/pq"
)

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
	noError(t, w.Write(columntest.Batch(t, s, rows)))
	_, err := w.Close()
	noError(t, err)
	return file.Bytes()
}

func namesIn(t testing.TB, dir string) string {
	t.Helper()
	entries, err := os.ReadDir(dir)
	noError(t, err)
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
	waitUntil(t, fmt.Sprintf("%s has %q", dir, want), func() bool { return namesIn(t, dir) == want })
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
		noError(t, os.WriteFile(source, content, 0o644))
		target := m.path("@append", fmt.Sprint(i, ".parquet"))
		run(t, "sh", "-ec", script, "sh", source, target, m.path("@staging"))

		version, err := os.ReadFile(m.path("@info/version"))
		noError(t, err)
		receipt, err := os.Stat(target)
		noError(t, err)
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
	noError(t, os.WriteFile(target, idsParquet(t, 1), 0o644))
	m.stop(syscall.SIGKILL)
	mountIn(t, home, table.Dir)

	if err := os.WriteFile(target, idsParquet(t, 1), 0o644); !errors.Is(err, syscall.EEXIST) {
		t.Errorf("the same bytes again: %v", err)
	}
	if _, err := os.ReadFile(target); !errors.Is(err, syscall.ENODATA) {
		t.Errorf("reading a receipt: %v", err)
	}
	noError(t, os.WriteFile(target, idsParquet(t, 2), 0o644))
	noError(t, os.Remove(target))
	noError(t, os.WriteFile(target, idsParquet(t, 2), 0o644))
	if want := columntest.Sorted([][]any{{1}, {2}, {2}}); !slices.Equal(table.Rows(), want) {
		t.Errorf("got %v, want %v", table.Rows(), want)
	}
}

func TestWhatIsNotCommittedEndsUpInStaging(t *testing.T) {
	table := deltatest.New(t, "id BIGINT NOT NULL")
	m := mount(t, table.Dir)
	whole, source := idsParquet(t, 1), filepath.Join(t.TempDir(), "whole")
	noError(t, os.WriteFile(source, whole, 0o644))

	for name, content := range map[string][]byte{"cut.parquet": whole[:len(whole)-1], "null.parquet": idsParquet(t, 1, nil)} {
		if err := os.WriteFile(m.path("@append", name), content, 0o644); !errors.Is(err, syscall.EBADMSG) {
			t.Errorf("%s: %v", name, err)
		}
	}
	noError(t, os.WriteFile(m.path("@append/empty.parquet"), nil, 0o644))

	// dd has written every byte, but is killed while it waits for more.
	dd := exec.Command("dd", "bs=1M", "of="+m.path("@append/killed.parquet"))
	input, err := dd.StdinPipe()
	noError(t, err)
	noError(t, dd.Start())
	_, err = input.Write(whole)
	noError(t, err)
	waitUntil(t, "dd has written", func() bool {
		info, err := os.Stat(m.path("@append/killed.parquet"))
		return err == nil && info.Size() == int64(len(whole))
	})
	noError(t, dd.Process.Kill())
	_ = dd.Wait()

	awaitNames(t, m.path("@staging"), "cut.parquet cut.parquet.error empty.parquet empty.parquet.error "+
		"killed.parquet killed.parquet.error null.parquet null.parquet.error")
	awaitNames(t, m.path("@append"), "")
	reason, err := os.ReadFile(m.path("@staging/null.parquet.error"))
	noError(t, err)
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
		noError(t, err)
		_, err = f.Write(idsParquet(t, id))
		noError(t, err)
		files = append(files, f)
	}
	noError(t, errors.Join(files[0].Close(), files[1].Close()))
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
