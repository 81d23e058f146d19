package main

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"runtime"
	"strconv"
	"strings"
	"testing"
)

// mountLatest mounts a table with partitions a and b, so that each commit shows at once.
func mountLatest(t *testing.T) (*outsider, *daemon) {
	// A walk belongs to a thread, and these tests start several in one process.
	runtime.LockOSThread()
	t.Cleanup(runtime.UnlockOSThread)
	o := newOutsider(t, t.TempDir())
	o.overwrite("a", "b")
	return o, mount(t, o.dir, "--refresh", "0")
}

func TestLatestPinsAWalk(t *testing.T) {
	o, d := mountLatest(t)
	partitions, err := os.ReadDir(d.path("@latest"))
	noError(t, err)
	var files []string
	for _, partition := range partitions {
		o.overwrite("a", "c")
		wantOutput(t, "p=a p=c", "ls", d.path("@latest")) // another process
		found, err := filesUnder(d.path("@latest", partition.Name()))
		noError(t, err)
		files = append(files, found...)
	}
	o.overwrite("d")
	if ids, err := idsIn(files...); err != nil || fmt.Sprint(ids) != "[1 1]" {
		t.Errorf("got ids %v, %v; want those of version 1", ids, err)
	}
	run(t, "cat", files...) // as find | xargs would

	wantIDsAt(t, d.path("@latest"), 4)
	if r := try(t, "ls", d.path("@latest/p=b")); r.code == 0 {
		t.Errorf("a partition that is gone lists as %q", r.stdout)
	}
}

func TestLatestMovesForPollers(t *testing.T) {
	o, d := mountLatest(t)
	for _, path := range []string{"@latest", "@latest/p=a", "@latest.parquet", "@latest/@where/id > 0.parquet"} {
		for range 3 {
			o.overwrite("a")
			wantIDsAt(t, d.path(path), int64(o.version-1))
		}
	}

	// This one neither reads nor writes between its listings.
	polled := make(chan error)
	go func() {
		for {
			if names, err := os.ReadDir(d.path("@latest")); err != nil || names[0].Name() == "p=z" {
				polled <- err
				return
			}
		}
	}()
	o.overwrite("a")
	o.overwrite("z")
	noError(t, <-polled)
}

func TestLatestFileStaysWhileItIsOpen(t *testing.T) {
	o, d := mountLatest(t)
	first, err := os.Open(d.path("@latest.parquet"))
	noError(t, err)
	o.overwrite("a")
	wantOutput(t, "id,p 2,a", "cat", d.path("@latest.csv"))
	run(t, "cmp", d.path("@latest.parquet"), d.path("@v/2.parquet"))
	wantIDsAt(t, d.path("@latest.parquet"), 1, 1)
	data, err := io.ReadAll(first)
	noError(t, err)
	if !bytes.Equal(data, []byte(run(t, "cat", d.path("@v/1.parquet")))) {
		t.Error("the open file changed")
	}
	noError(t, first.Close())
	wantIDsAt(t, d.path("@latest.parquet"), 2)
}

// A new column changes a file's bytes and not its name, which the kernel has cached.
func TestLatestGivesEachReaderItsOwnSchema(t *testing.T) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	o := threeVersions(t)
	d := mount(t, o.dir)
	files, err := filesUnder(d.path("@latest"))
	noError(t, err)
	o.commit(o.metadata("added"))
	run(t, "ls", d.path("@v/3")) // makes the mount look at once
	for range 2 {
		if !strings.Contains(run(t, "cat", files[0]), "added") {
			t.Error("a new process gets the old schema")
		}
		if data, err := os.ReadFile(files[0]); err != nil || bytes.Contains(data, []byte("added")) {
			t.Errorf("the pinned process gets the new schema, or %v", err)
		}
	}
}

func TestLatestNeverTears(t *testing.T) {
	o, d := mountLatest(t)
	const readers, reads = 3, 100
	finished := make(chan error, readers)
	for range readers {
		go func() {
			runtime.LockOSThread()
			for range reads {
				if ids, err := idsAt(d.path("@latest")); err != nil || len(ids) != 2 || ids[0] != ids[1] {
					finished <- fmt.Errorf("got ids %v, %w", ids, err)
					return
				}
			}
			finished <- nil
		}()
	}
	for len(finished) < readers {
		o.overwrite("a", strconv.Itoa(o.version%3))
		_, err := os.Stat(d.path("@v", strconv.Itoa(o.version-1))) // keeps pace with the readers
		noError(t, err)
	}
	for range readers {
		noError(t, <-finished)
	}
}

// A crawl makes the mount drop inodes, but not those that a process stands in.
func TestMountSurvivesACrawl(t *testing.T) {
	o := newOutsider(t, t.TempDir())
	adds := []action{o.add("a", 1)}
	for i := range 1999 {
		adds = append(adds, action{"add": action{
			"path": fmt.Sprintf("%d.parquet", i), "partitionValues": action{"p": "b"}, "size": 1, "modificationTime": 0, "dataChange": true,
			"stats": `{"numRecords":1,"nullCount":{"id":0}}`,
		}})
	}
	o.commit(adds...)
	for range 79 {
		o.commit()
	}
	d := mount(t, o.dir, "--refresh", "0")
	held, err := os.Open(d.path("@v/1/p=a/part-1-0.parquet"))
	noError(t, err)
	defer held.Close()

	inside := d.path("@latest/p=a")
	// The kernel calls an open file deleted once it has dropped the name.
	const script = `cd "$1"; find ../../@v -type f -size +0 | wc -l
		until readlink "$2" | grep -q deleted; do sleep 0.05; done
		env pwd -P; ls`
	wantOutput(t, "160000 "+inside+" part-1-0.parquet",
		"sh", "-ec", script, "sh", inside, fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), held.Fd()))
	if data, err := io.ReadAll(held); err != nil || !bytes.HasSuffix(data, []byte("PAR1")) {
		t.Errorf("the open file reads as %q, %v", data, err)
	}
}
