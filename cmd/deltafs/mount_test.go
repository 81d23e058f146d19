package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func wantOutput(t testing.TB, want, program string, args ...string) {
	t.Helper()
	if got := strings.Join(strings.Fields(run(t, program, args...)), " "); got != want {
		t.Errorf("%s %q: got %q, want %q", program, args, got, want)
	}
}

func TestMountLayout(t *testing.T) {
	o := threeVersions(t)
	d := mount(t, o.dir, "--read-only")
	t.Setenv("LC_ALL", "C")
	for dir, names := range map[string]string{
		"":               "@diff @info @latest @ts @v README",
		"@latest":        "p=a p=b",
		"@latest/p=b":    "part-1-1.parquet part-2-2.parquet",
		"@latest/@where": "",
		"@v":             "0 1 2",
		"@v/0":           "",
		"@ts":            "2024-06-02T10:00:00.000Z 2024-06-02T11:00:00.000Z 2024-06-02T12:00:00.000Z",
		"@diff":          "",
		"@diff/2":        "added removed",
		"@info":          "errors.log history.jsonl log table.json version",
		"@info/log":      "00000000000000000000.json 00000000000000000001.json 00000000000000000002.json",
	} {
		wantOutput(t, names, "ls", "-A", d.path(dir))
	}
	for path, ids := range map[string][]int64{
		"@latest":                                {1, 2, 3, 4},
		"@latest.parquet":                        {1, 2, 3, 4},
		"@latest/@where/id > 2.parquet":          {3, 4},
		"@v/1":                                   {1, 2, 3},
		"@v/1.parquet":                           {1, 2, 3},
		"@v/1/@where/p = 'a'.parquet":            {1, 2},
		"@ts/2024-06-02T11:00:00.000Z":           {1, 2, 3},
		"@ts/2024-06-02 11:59":                   {1, 2, 3},
		"@ts/2024-06-02T19:30:00+08:00.parquet":  {1, 2, 3},
		"@ts/2024-06-03":                         {1, 2, 3, 4},
		"@diff/0/added":                          {},
		"@diff/2/added":                          {4},
		"@diff/2/removed.parquet":                {},
		"@diff/0..2/added/@where/id < 2.parquet": {1},
	} {
		wantIDsAt(t, d.path(path), ids...)
	}
	wantOutput(t, "id,p 4,b", "cat", d.path("@diff/2/added.csv"))
	wantOutput(t, "2", "cat", d.path("@info/version"))
	run(t, "diff", "-r", d.path("@info/log"), filepath.Join(o.dir, "_delta_log"))
	wantOutput(t, "755 2024-06-02 11:00:00.000000000 +0000", "stat", "-c", "%a %y", d.path("@v/1"))
	wantOutput(t, "644", "stat", "-c", "%a", d.path("@v/1/p=a/part-1-0.parquet"))
	wantOutput(t, "", "cat", d.path("@info/errors.log"))

	var described struct{ Version int }
	noError(t, json.Unmarshal([]byte(run(t, "cat", d.path("@info/table.json"))), &described))
	if described.Version != 2 {
		t.Errorf("table.json is of version %d", described.Version)
	}
	history := strings.Split(strings.TrimSpace(run(t, "cat", d.path("@info/history.jsonl"))), "\n")
	if len(history) != 3 || !strings.Contains(history[2], `"version":2`) {
		t.Errorf("history.jsonl: %q", history)
	}

	for _, path := range []string{"@v/01", "@v/-1", "@v/1.txt", "@v/1/p=c", "@latest/_metadata", "@diff/1..", "@diff/1/both", "@append"} {
		wantExplained(t, d, path, syscall.ENOENT, "")
	}
	wantExplained(t, d, "@v/3", syscall.ENOENT, "the latest is 2")
	wantExplained(t, d, "@ts/2024-06-02", syscall.ENOENT, "@ts/2024-06-02: ENOENT")
	wantExplained(t, d, "@ts/2999-01-01", syscall.ENOENT, "in the future")
	wantExplained(t, d, "@diff/2..1", syscall.ENOENT, "@diff/1..2")
	wantExplained(t, d, "@latest/@where/id >.csv", syscall.EINVAL, "id >.csv: EINVAL")
	wantExplained(t, d, "@latest/@where/price > 1.csv", syscall.EINVAL, "price")
	wantExplained(t, d, "@latest/@where/\x1b[2J\n", syscall.ENOENT, `\x1b[2J\n`)
}

func TestMountRefusesChanges(t *testing.T) {
	o := threeVersions(t)
	for _, flag := range []string{"--read-only=true", "--read-only=false"} {
		d := mount(t, o.dir, flag)
		for _, dir := range []string{d.path("@latest/p=a"), d.path("@v/2/p=a")} {
			file, fresh := filepath.Join(dir, "part-1-0.parquet"), filepath.Join(dir, "new")
			_, appending := os.OpenFile(file, os.O_WRONLY|os.O_APPEND, 0)
			for call, err := range map[string]error{
				"append": appending, "create": os.WriteFile(fresh, nil, 0o644), "truncate": os.Truncate(file, 0),
				"chmod": os.Chmod(file, 0o600), "utimes": os.Chtimes(file, time.Now(), time.Now()),
				"unlink": syscall.Unlink(file), "rmdir": syscall.Rmdir(dir), "mkdir": os.Mkdir(fresh, 0o755),
				"rename": os.Rename(file, fresh), "link": os.Link(file, fresh), "symlink": os.Symlink(file, fresh),
				"mkfifo": syscall.Mkfifo(fresh, 0o644), "mkdir in the root": os.Mkdir(d.path("new"), 0o755),
			} {
				if !errors.Is(err, syscall.EROFS) {
					t.Errorf("%s, %s in %s: got %v, want EROFS", flag, call, dir, err)
				}
			}
		}
		wantIDsAt(t, d.path("@latest"), 1, 2, 3, 4)
	}
}

// A file's size may be unknown until it is opened; calls that never ask for it must get every byte too.
func TestMountReadsWithoutStat(t *testing.T) {
	o := newOutsider(t, t.TempDir())
	ids := make([]int64, 300_000)
	for i := range ids {
		ids[i] = int64(i) * 7919
	}
	o.commit(o.add("a", ids...))
	o.commit(o.metadata("added"))
	reference := mount(t, o.dir)
	for _, flag := range []string{"--no-passthrough=true", "--no-passthrough=false"} {
		mapped, sent := mount(t, o.dir, flag), mount(t, o.dir, flag)
		for _, name := range []string{"@v/1/p=a/part-1-0.parquet", "@v/2/p=a/part-1-0.parquet", "@latest.parquet", "@latest.csv"} {
			want, err := os.ReadFile(reference.path(name))
			noError(t, err)

			fd, err := unix.Open(mapped.path(name), unix.O_RDONLY|unix.O_CLOEXEC, 0)
			noError(t, err)
			pages, err := unix.Mmap(fd, 0, len(want), unix.PROT_READ, unix.MAP_SHARED)
			noError(t, err)
			if !bytes.Equal(pages, want) {
				t.Errorf("%s: mmap of %s differs", flag, name)
			}
			noError(t, errors.Join(unix.Munmap(pages), unix.Close(fd)))

			fd, err = unix.Open(sent.path(name), unix.O_RDONLY|unix.O_CLOEXEC, 0)
			noError(t, err)
			out, err := os.Create(filepath.Join(t.TempDir(), "sent"))
			noError(t, err)
			for n := 1; n > 0; {
				n, err = unix.Sendfile(int(out.Fd()), fd, nil, 1<<30)
				noError(t, err)
			}
			noError(t, errors.Join(out.Close(), unix.Close(fd)))
			run(t, "cmp", out.Name(), reference.path(name))
		}
	}
}

// Statistics can claim a column that a file lacks. Only open finds out.
func TestMountCorrectsASizeAtOpen(t *testing.T) {
	o := newOutsider(t, t.TempDir())
	add := o.add("a", 1, 2)
	add["add"].(action)["stats"] = `{"numRecords":2,"nullCount":{"id":0,"added":0}}`
	o.commit(o.metadata("added"), add)
	d := mount(t, o.dir)
	file := d.path("@latest/p=a/part-1-0.parquet")
	run(t, "ls", "-lR", d.path("@latest"))
	if data := run(t, "cat", file); !strings.Contains(data, "added") {
		t.Error("the added column is missing")
	}
	wantIDsAt(t, file, 1, 2)
}

func TestMountOfATableThatIsReplaced(t *testing.T) {
	o := threeVersions(t)
	d := mount(t, o.dir, "--refresh", "0")
	wantIDsAt(t, d.path("@latest"), 1, 2, 3, 4)
	wantIDsAt(t, d.path("@v/1"), 1, 2, 3)
	old, err := os.OpenRoot(d.path("@v/1"))
	noError(t, err)
	defer old.Close()

	noError(t, os.RemoveAll(o.dir))
	for _, path := range []string{"@latest", "@latest.parquet", "@v/1"} {
		wantExplained(t, d, path, syscall.ENOENT, o.dir)
	}

	o = newOutsider(t, o.dir)
	o.commit(o.add("a", 8, 9)) // under a name that the old table had
	for _, path := range []string{"@latest", "@latest.parquet", "@v/1", "@diff/1/added"} {
		wantIDsAt(t, d.path(path), 8, 9)
	}
	wantOutput(t, "0 1", "ls", d.path("@v"))
	if _, err := old.ReadFile("p=a/part-1-0.parquet"); !errors.Is(err, syscall.ESTALE) {
		t.Errorf("reading in the old table's directory: got %v, want ESTALE", err)
	}
}

func TestMountOfAFolderOfTables(t *testing.T) {
	lake := t.TempDir()
	orders, broken := newOutsider(t, lake+"/silver/orders"), newOutsider(t, lake+"/silver/broken")
	orders.overwrite("a")
	broken.put(commitName(0), []byte("{"), firstCommitTime)
	orders.put("../notes.txt", nil, firstCommitTime)
	d := mount(t, lake)

	wantOutput(t, "broken orders", "ls", d.path("silver"))
	if ids, err := idsAt(d.path("silver/broken/@latest")); !errors.Is(err, syscall.EIO) {
		t.Errorf("the broken table: got %v, %v", ids, err)
	}
	if log := run(t, "cat", d.path("silver/broken/@info/errors.log")); !strings.Contains(log, " @latest: EIO") {
		t.Errorf("the broken table's errors.log: %q", log)
	}
	wantIDsAt(t, d.path("silver/orders/@latest"), 1)
	wantOutput(t, "", "cat", d.path("silver/orders/@info/errors.log"))

	newOutsider(t, lake+"/gold/totals").overwrite("a", "b")
	wantIDsAt(t, d.path("gold/totals/@latest"), 1, 1)
}
