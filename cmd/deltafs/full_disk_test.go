package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// smallDisk is a filesystem of one mebibyte.
type smallDisk struct {
	t   *testing.T
	dir string
}

func newSmallDisk(t *testing.T) smallDisk {
	dir := t.TempDir()
	if err := syscall.Mount("tmpfs", dir, "tmpfs", 0, "size=1m,mode=0700"); errors.Is(err, syscall.EPERM) {
		t.Skip("only root can mount a tmpfs")
	} else {
		noError(t, err)
	}
	t.Cleanup(func() { _ = syscall.Unmount(dir, syscall.MNT_DETACH) })
	return smallDisk{t, dir}
}

// fill leaves that many pages free.
func (d smallDisk) fill(pages int64) {
	ballast := filepath.Join(d.dir, "ballast")
	if err := os.WriteFile(ballast, make([]byte, 2<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
		d.t.Fatalf("the disk isn't full: %v", err)
	}
	info, err := os.Stat(ballast)
	noError(d.t, err)
	noError(d.t, os.Truncate(ballast, info.Size()-pages*int64(os.Getpagesize())))
}

func (d smallDisk) empty() { noError(d.t, os.Remove(filepath.Join(d.dir, "ballast"))) }

func TestFullTableDisk(t *testing.T) {
	disk := newSmallDisk(t)
	table, input := disk.dir+"/table", filepath.Join(t.TempDir(), "in.parquet")
	run(t, "deltafs", "create", table, "--schema", "id BIGINT")
	noError(t, os.WriteFile(input, idsParquet(t, int64(1)), 0o644))
	before, _ := filesUnder(table)
	for pages := range int64(2) { // no room for the data file, and then none for the commit
		disk.fill(pages)
		r := try(t, "deltafs", "commit", table, input)
		if after, _ := filesUnder(table); r.code != 1 || !strings.Contains(r.stderr, "no space left") || !slices.Equal(after, before) {
			t.Errorf("with %d pages free: got %+v, leaving %v", pages, r, after)
		}
	}
	d := mount(t, table)
	if err := os.WriteFile(d.path("@append/a.parquet"), idsParquet(t, int64(1)), 0o644); !errors.Is(err, syscall.ENOSPC) {
		t.Errorf("append: got %v", err)
	}
	disk.empty()
	noError(t, os.WriteFile(d.path("@ctl/commit"), []byte("a.parquet\n"), 0))
	wantIDsAt(t, d.path("@latest"), 1)
}

// TestFullStateDisk runs out of room at each step of an append in turn.
func TestFullStateDisk(t *testing.T) {
	disk, table := newSmallDisk(t), filepath.Join(t.TempDir(), "table")
	run(t, "deltafs", "create", table, "--schema", "id BIGINT")
	d := mount(t, table, "--state-dir", disk.dir+"/state")
	namesIn(t, d.path("@append"))
	committed := []int64{}
	for pages := range int64(6) {
		disk.fill(pages)
		err := os.WriteFile(d.path("@append", fmt.Sprint(pages, ".parquet")), idsParquet(t, pages), 0o644)
		if err == nil {
			committed = append(committed, pages)
		} else if !errors.Is(err, syscall.ENOSPC) {
			t.Errorf("with %d pages free: got %v", pages, err)
		}
		wantIDsAt(t, d.path("@latest"), committed...)
	}
	if len(committed) == 0 || committed[0] == 0 {
		t.Errorf("appends succeeded with these numbers of pages free: %v", committed)
	}
}

func TestFullCacheDisk(t *testing.T) {
	disk, bucket := newSmallDisk(t), serveGated(t, threeVersions(t))
	for pages := range int64(3) {
		disk.fill(pages)
		d := mount(t, bucket.url, "--cache-dir", fmt.Sprint(disk.dir, "/cache", pages))
		wantIDsAt(t, d.path("@latest"), 1, 2, 3, 4)
		wantIDsAt(t, d.path("@v/1"), 1, 2, 3)
		if !strings.Contains(d.log(), "no space left") {
			t.Errorf("with %d pages free, the log doesn't tell:\n%s", pages, d.log())
		}
		d.cleanUp()
	}
}
