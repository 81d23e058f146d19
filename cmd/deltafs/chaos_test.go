package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

	"deltafs/delta/store/cloud/cloudtest"
)

// TestFlakyStore makes 1,000 commits and uncached reads through two mounts, while
// one request in twelve fails, stalls, is cut off or loses its reply.
func TestFlakyStore(t *testing.T) {
	const commits, readers, readsEach = 200, 8, 100
	chaos := cloudtest.NewChaos(1, 1.0/12)
	cloudtest.S3(t, chaos.Proxy)
	t.Setenv("DELTAFS_STORE_TIMEOUT", "250ms")
	const table = "s3://lake/table"
	for try(t, "deltafs", "create", table, "--schema", "id BIGINT", "--if-not-exists").code != 0 {
		if slices.Max(chaos.Counts()) > 20 {
			t.Fatal("the table can't be created")
		}
	}
	flags := []string{"--cache-size", "0", "--cache-memory", "0"}
	mounts := []*daemon{mount(t, table, flags...), mount(t, table, flags...)}

	// Several mishaps in a row may fail a call. That is allowed, if rare.
	var failures atomic.Int32
	var group errgroup.Group
	acknowledged := make([]bool, commits)
	for first, d := range mounts {
		group.Go(func() error {
			for id := first; id < commits; id += len(mounts) {
				err := os.WriteFile(d.path("@append", fmt.Sprint(id, ".parquet")), idsParquet(t, int64(id)), 0o644)
				if acknowledged[id] = err == nil; err != nil {
					failures.Add(1)
				}
			}
			return nil
		})
	}
	noError(t, group.Wait())

	healthy := func(d *daemon) (files []string, ids []int64) {
		waitUntil(t, "the table can be read", func() bool {
			var listErr, readErr error
			_, refreshErr := os.Stat(d.path("@v", "99999")) // makes the mount look at the log
			files, listErr = filesUnder(d.path("@latest"))
			ids, readErr = idsIn(files...)
			return errors.Is(refreshErr, os.ErrNotExist) && listErr == nil && readErr == nil
		})
		return files, ids
	}
	files, ids := healthy(mounts[0])
	for id, acked := range acknowledged {
		if acked && !slices.Contains(ids, int64(id)) {
			t.Errorf("commit %d was lost", id)
		}
	}
	if len(slices.Compact(slices.Clone(ids))) != len(ids) {
		t.Errorf("a commit was doubled: %v", ids)
	}

	// Each version has inodes of its own, so the kernel's cache serves none of these.
	for reader := range readers {
		group.Go(func() error {
			for i := range readsEach {
				version := len(files) - reader
				listed, err := filesUnder(mounts[1].path("@v", fmt.Sprint(version)))
				var got []byte
				if err == nil {
					got, err = os.ReadFile(listed[i])
				}
				if err != nil {
					failures.Add(1)
					continue
				}
				found, err := idsIn(mounts[0].path("@latest", filepath.Base(listed[i])))
				if err != nil {
					failures.Add(1)
				} else if len(listed) != version || !slices.Equal(got, idsParquet(t, found[0])) {
					return fmt.Errorf("%s, one of %d files, isn't what was committed", listed[i], len(listed))
				}
			}
			return nil
		})
	}
	noError(t, group.Wait())
	if failures.Load() > 50 || slices.Min(chaos.Counts()) < 10 {
		t.Errorf("%d calls failed, under these counts of mishaps: %v", failures.Load(), chaos.Counts())
	}
	t.Logf("%d calls failed; mishaps: %v", failures.Load(), chaos.Counts())
}
