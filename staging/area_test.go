package staging

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"deltafs/delta"
	"deltafs/delta/deltatest"
	"deltafs/delta/fault"
	"deltafs/delta/store/storetest"
	"deltafs/delta/write"
)

func init() { settleEvery = time.Millisecond }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, stateDir, mountPoint string, log Log) *Area {
	t.Helper()
	a, err := Open(t.Context(), stateDir, "/lake/orders", mountPoint, log)
	must(t, err)
	t.Cleanup(func() { a.Close() })
	return a
}

func stage(t *testing.T, a *Area, name, content string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(a.path(StagingDir, name)), 0o755))
	must(t, os.WriteFile(a.path(StagingDir, name), []byte(content), 0o644))
}

func names(t *testing.T, a *Area, dir string) string {
	t.Helper()
	entries, err := os.ReadDir(a.path(dir))
	must(t, err)
	var found []string
	for _, entry := range entries {
		found = append(found, entry.Name())
	}
	return strings.Join(found, " ")
}

func committer(ctx context.Context, table *delta.Table) Commit {
	return func(paths []string, claim delta.Claim) error {
		_, err := write.Commit(ctx, table, paths, write.Options{Commit: delta.CommitOptions{Claim: claim, RetryFor: 20 * time.Millisecond}})
		return err
	}
}

func TestEveryStorageFailureLeavesTheBatchCommittedOnceOrStaged(t *testing.T) {
	for _, how := range []storetest.Fault{storetest.Before, storetest.After} {
		for _, outage := range []bool{false, true} {
			for n, reached := 1, true; reached; n++ {
				reached = failCall(t, n, how, outage)
			}
		}
	}
}

// failCall fails the nth storage call of a commit and, in an outage, all that follow.
func failCall(t *testing.T, n int, how storetest.Fault, outage bool) (reached bool) {
	table := deltatest.New(t, "id BIGINT, p STRING", "p")
	var mu sync.Mutex
	calls, armed := 0, false
	faulty, err := delta.Open(t.Context(), storetest.Faulty(table.Store(), func(storetest.Call) storetest.Fault {
		mu.Lock()
		defer mu.Unlock()
		if !armed {
			return storetest.None
		}
		if calls++; calls == n {
			return how
		} else if calls > n && outage {
			return storetest.Before
		}
		return storetest.None
	}), delta.Options{})
	must(t, err)
	a := open(t, t.TempDir(), "/mnt", faulty)
	stage(t, a, "job/a.csv", "id,p\n1,x\n2,y\n")

	armed = true
	err = a.Commit(t.Context(), []string{"job"}, committer(t.Context(), faulty))
	mu.Lock()
	armed = false
	mu.Unlock()
	for deadline := time.Now().Add(time.Minute); names(t, a, claimsDir) != "" && time.Now().Before(deadline); {
		time.Sleep(time.Millisecond)
	}

	state := fmt.Sprintf("%d rows, staged: %s", len(table.Rows()), names(t, a, StagingDir))
	allowed := []string{"2 rows, staged: ", "0 rows, staged: job job.error"}
	if err == nil {
		allowed = allowed[:1]
	} else if !errors.Is(err, fault.Unknown) {
		allowed = allowed[1:]
	}
	if !slices.Contains(allowed, state) {
		t.Fatalf("call %d failing (%v, outage %t) gave %v, and left %s", n, how, outage, err, state)
	}
	return calls >= n
}

func TestACrashIsSettledByTheLog(t *testing.T) {
	for landed, want := range map[bool]string{
		false: "0 rows, staged: a.csv a.csv.error, receipts: ",
		true:  "1 rows, staged: , receipts: b.csv",
	} {
		table, stateDir := deltatest.New(t, "id BIGINT"), t.TempDir()
		a := open(t, stateDir, "/mnt", table.Table)
		stage(t, a, "a.csv", "id\n1\n")
		var crashing sync.WaitGroup
		crashing.Go(func() {
			_ = a.Append(t.Context(), StagingDir+"/a.csv", "b.csv", func(paths []string, claim delta.Claim) error {
				if landed {
					_ = committer(t.Context(), table.Table)(paths, claim)
				}
				runtime.Goexit()
				return nil
			})
		})
		crashing.Wait()
		must(t, a.Close())

		a = open(t, stateDir, "/mnt", table.Table)
		got := fmt.Sprintf("%d rows, staged: %s, receipts: %s", len(table.Rows()), names(t, a, StagingDir), names(t, a, receiptsDir))
		if got != want || names(t, a, claimsDir) != "" {
			t.Errorf("got %q with claims %q, want %q", got, names(t, a, claimsDir), want)
		}
	}
}

func TestARejectedBatchNeverMixesWithItsSuccessor(t *testing.T) {
	a := open(t, t.TempDir(), "/mnt", deltatest.New(t, "id BIGINT").Table)
	stage(t, a, "job/old.csv", "")
	err := a.Commit(t.Context(), []string{"job"}, func(paths []string, _ delta.Claim) error {
		stage(t, a, "job/new.csv", "")
		return fault.New(fault.Rejected, "%s/old.csv is bad", paths[0])
	})
	if err == nil || err.Error() != "job/old.csv is bad" {
		t.Errorf("got %v", err)
	}
	if got := names(t, a, StagingDir) + "; " + names(t, a, StagingDir+"/job-2"); got != "job job-2 job-2.error; old.csv" {
		t.Errorf("got %s", got)
	}
}

func TestNamesStayInsideStaging(t *testing.T) {
	a := open(t, t.TempDir(), "/mnt", deltatest.New(t, "id BIGINT").Table)
	outside := t.TempDir()
	must(t, os.WriteFile(filepath.Join(outside, "a.csv"), nil, 0o644))
	must(t, os.Symlink(outside, a.path(StagingDir, "link")))
	stage(t, a, "job/a.csv", "")
	for line, kind := range map[string]fault.Kind{
		"../lock": fault.Denied, outside: fault.Denied, ".": fault.Denied, "link/a.csv": fault.Denied,
		"missing": fault.NotFound, "job job/a.csv": fault.Usage,
	} {
		err := a.Commit(t.Context(), strings.Fields(line), func([]string, delta.Claim) error { return nil })
		if !errors.Is(err, kind) {
			t.Errorf("%s: got %v, want %v", line, err, kind)
		}
	}
}

func TestEachMountPointFindsItsOwnArea(t *testing.T) {
	log, stateDir := deltatest.New(t, "id BIGINT").Table, t.TempDir()
	first := open(t, stateDir, "/old", log)
	stage(t, first, "first", "")
	must(t, first.Close())

	moved, second := open(t, stateDir, "/a", log), open(t, stateDir, "/b", log)
	stage(t, second, "second", "")
	must(t, errors.Join(moved.Close(), second.Close()))

	for _, c := range [][2]string{{"/b", "second"}, {"/c", ""}, {"/a", "first"}} {
		if got := names(t, open(t, stateDir, c[0], log), StagingDir); got != c[1] {
			t.Errorf("%s has %q, want %q", c[0], got, c[1])
		}
	}
}

// TestAreasOfFormatOneAreRead spells out what an area holds on disk, which every
// later version must still open.
func TestAreasOfFormatOneAreRead(t *testing.T) {
	log, stateDir := deltatest.New(t, "id BIGINT").Table, t.TempDir()
	a := open(t, stateDir, "/mnt", log)
	must(t, a.Close())
	for path, content := range map[string]string{
		"claims/a.json":       `{"format":1,"txnId":"a","since":0,"moves":[{"as":"new.csv","back":"old.csv"}]}`,
		"claims/a/new.csv":    "claimed",
		"claims/b.json":       `{"format":1,"tx`,
		"claims/b/b.csv":      "its manifest was cut short",
		"claims/c/c.csv":      "committed",
		"uploads/1/d.parquet": "being written",
		"receipts/e.parquet":  `{"format":1,"txnId":"e","since":0,"moves":[],"receipt":"e.parquet","size":7,"digest":"xxh64:0"}`,
	} {
		must(t, os.MkdirAll(filepath.Dir(a.path(path)), 0o700))
		must(t, os.WriteFile(a.path(path), []byte(content), 0o600))
	}
	a = open(t, stateDir, "/mnt", log)
	receipt, err := a.Receipt("e.parquet")
	must(t, err)
	got := fmt.Sprint(names(t, a, StagingDir), "; ", names(t, a, claimsDir), names(t, a, uploadsDir), receipt.Size)
	if want := "b.csv b.csv.error d.parquet d.parquet.error old.csv old.csv.error; 7"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
