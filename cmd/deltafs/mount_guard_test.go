package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func TestMountOpensNothingOutsideTheTable(t *testing.T) {
	home := t.TempDir()
	neighbour := newOutsider(t, home+"/neighbour")
	o := newOutsider(t, home+"/table")
	noError(t, os.Symlink(neighbour.dir, o.dir+"/link"))
	paths := []string{
		"../neighbour/", "%2E%2E/neighbour/", "p=a/../../neighbour/", o.dir + "/../neighbour/",
		neighbour.dir + "/", "file://" + neighbour.dir + "/", "link/", "other://" + neighbour.dir + "/",
	}
	for i := range paths {
		secret := neighbour.add(fmt.Sprint(i), 42)
		paths[i] += neighbour.live[i]
		secret["add"].(action)["path"] = paths[i]
		o.commit(secret)
	}
	d := mount(t, o.dir)
	for i, path := range paths {
		if files, err := filesUnder(d.path("@latest", fmt.Sprint("p=", i))); err != nil || len(files) != 1 {
			t.Errorf("%s is listed as %v, %v", path, files, err)
		}
		for _, name := range []string{"@latest/p=%d", "@latest/@where/p = '%d'.parquet", "@latest/@where/p = '%d'.csv"} {
			if ids, err := idsAt(d.path(fmt.Sprintf(name, i))); !errors.Is(err, syscall.EACCES) && !errors.Is(err, syscall.EOPNOTSUPP) {
				t.Errorf("%s, as %s: got %v, %v", path, name, ids, err)
			}
		}
	}
	wantExplained(t, d, "@latest/p=4", syscall.EACCES, "--allow-external")

	d = mount(t, o.dir, "--allow-external", neighbour.dir)
	wantIDsAt(t, d.path("@latest/p=4"), 42)
	wantIDsAt(t, d.path("@latest/p=5"), 42)
}

func TestMountKeepsHostileTextAsText(t *testing.T) {
	const escapes = "\x1b]0;title\x07\u009b2J\u202e"
	values := []string{"..", ".", "../../x", "/etc/passwd", "a/b", "a\x00b", "a\nb", "%2F", "x.csv", escapes}
	o := newOutsider(t, t.TempDir())
	var want []int64
	var adds []action
	for i, value := range values {
		adds, want = append(adds, o.add("stored", int64(i))), append(want, int64(i))
		adds[i]["add"].(action)["partitionValues"] = action{"p": value}
	}
	o.commit(adds...)
	run(t, "deltafs", "alter", o.dir, "--set", "note="+escapes, "--message", escapes)

	d := mount(t, o.dir)
	wantIDsAt(t, d.path("@latest"), want...)
	wantExplained(t, d, "@latest/@where/"+escapes+".csv", syscall.EINVAL, `\x1b`)
	if partitions, err := os.ReadDir(d.path("@latest")); err != nil || len(partitions) != len(values) {
		t.Errorf("got partitions %q, %v", partitions, err)
	}
	for what, output := range map[string]string{
		"@info":   run(t, "cat", d.path("@info/history.jsonl"), d.path("@info/table.json"), d.path("@info/errors.log")),
		"history": run(t, "deltafs", "history", o.dir),
		"--json":  run(t, "deltafs", "history", o.dir, "--json"),
		"the log": d.log(),
	} {
		if i := strings.IndexAny(output, "\x1b\x07\u009b\u202e"); i >= 0 {
			t.Errorf("%s has %.20q", what, output[i:])
		}
	}
}

func TestMountForOtherUsers(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can act as another user")
	}
	asNobody := func(script string, d *daemon) result {
		return try(t, "setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "sh", "-ec", `cd "$0"; `+script, d.dir)
	}
	o := threeVersions(t)
	for flag, canRead := range map[string]bool{"--allow-other=true": true, "--allow-other=false": false} {
		home := t.TempDir()
		noError(t, errors.Join(os.Chmod(home, 0o755), os.Chmod(filepath.Dir(home), 0o755)))
		d := mountIn(t, home, o.dir, flag)
		if r := asNobody("cat @latest.csv @v/1/p=a/* @info/version", d); (r.code == 0) != canRead {
			t.Errorf("%s: reading: exit code %d, %s", flag, r.code, r.stderr)
		}
		if !canRead {
			continue
		}
		noError(t, os.WriteFile(d.path("@staging/new.csv"), []byte("id,p\n5,a\n"), 0o666))
		for _, script := range []string{
			"ls @staging", "cat @staging/new.csv", "touch @staging/x", "rm -f @staging/new.csv", "mv @staging/new.csv @append/",
			"ls @append", "cp @latest.parquet @append/x.parquet", "echo new.csv > @ctl/commit", "echo run > @ctl/vacuum",
		} {
			if r := asNobody(script, d); r.code == 0 || !strings.Contains(r.stderr, "Permission denied") {
				t.Errorf("%s: exit code %d, %s", script, r.code, r.stderr)
			}
		}
		wantOutput(t, "2", "cat", d.path("@info/version"))
	}
}

// A file that is open outlasts a vacuum. A view of many files reads to its end or fails.
func TestMountReadDuringAnothersVacuum(t *testing.T) {
	for _, flag := range []string{"--no-passthrough=true", "--no-passthrough=false"} {
		o := newOutsider(t, t.TempDir())
		ids := make([]int64, 400_000) // more than the kernel reads ahead
		for i := range ids {
			ids[i] = int64(i) * 7919
		}
		o.commit(o.add("a", ids...), o.add("b", ids...))
		o.commit(o.metadata("added"))
		o.overwrite("a")
		d, reference := mount(t, o.dir, flag), mount(t, o.dir)

		mustOutlast := map[string]bool{"@v/1/p=a/part-1-0.parquet": true, "@v/2/p=a/part-1-0.parquet": true, "@v/2.parquet": false, "@v/2.csv": false}
		open, want := map[string]*os.File{}, map[string]string{}
		for name := range mustOutlast {
			file, err := os.Open(d.path(name))
			noError(t, err)
			defer file.Close()
			open[name], want[name] = file, run(t, "cat", reference.path(name))
		}
		run(t, "deltafs", "vacuum", o.dir, "--retain", "0", "--force")
		for name, file := range open {
			got, err := io.ReadAll(file)
			if err == nil && string(got) != want[name] || err != nil && mustOutlast[name] || !strings.HasPrefix(want[name], string(got)) {
				t.Errorf("%s, %s: read %d of %d bytes, %v", flag, name, len(got), len(want[name]), err)
			}
		}
		wantExplained(t, d, "@v/1/p=b", syscall.ENODATA, "vacuumed")
		wantIDsAt(t, d.path("@latest"), 3)
	}
}
