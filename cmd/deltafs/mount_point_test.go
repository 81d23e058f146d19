package main

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func wantRefusal(t testing.TB, message string, args ...string) {
	t.Helper()
	if r := try(t, "deltafs", args...); r.code != 1 || !strings.Contains(r.stderr, message) {
		t.Errorf("deltafs %q: exit code %d, %q; want 1 and %q", args, r.code, r.stderr, message)
	}
}

func wantCleanExit(t testing.TB, d *daemon) {
	t.Helper()
	<-d.exited
	if code := d.cmd.ProcessState.ExitCode(); code != 0 {
		t.Errorf("exit code %d", code)
	}
	if names, err := os.ReadDir(d.dir); err != nil || len(names) > 0 {
		t.Errorf("the mount point has %v, %v", names, err)
	}
}

func TestMountEndsOnASignalEvenIfBusy(t *testing.T) {
	o := threeVersions(t)
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP} {
		d := mount(t, o.dir)
		held, err := os.Open(d.path("@latest.csv"))
		noError(t, err)
		d.stop(signal)
		wantCleanExit(t, d)
		held.Close()
	}
}

func TestUnmount(t *testing.T) {
	o, home := threeVersions(t), t.TempDir()
	d := mountIn(t, home, o.dir)
	wantRefusal(t, "deltafs unmount "+d.dir, "mount", o.dir, d.dir)
	held, err := os.Open(d.path("README"))
	noError(t, err)
	wantRefusal(t, "--lazy", "unmount", d.dir)
	noError(t, held.Close())
	run(t, "deltafs", "unmount", d.dir)
	wantCleanExit(t, d)
	wantRefusal(t, "not a deltafs mount", "unmount", d.dir)

	// A lazily unmounted daemon leaves its successor alone.
	d = mountIn(t, home, o.dir, "--read-only")
	held, err = os.Open(d.path("README"))
	noError(t, err)
	defer held.Close()
	run(t, "deltafs", "unmount", "--lazy", d.dir)
	successor := mountIn(t, home, o.dir, "--read-only")
	d.stop(syscall.SIGTERM)
	wantIDsAt(t, successor.path("@latest"), 1, 2, 3, 4)
}

func TestMountTakesOverItsDeadMountPoint(t *testing.T) {
	o, home := threeVersions(t), t.TempDir()
	d := mountIn(t, home, o.dir)
	wantIDsAt(t, d.path("@v/1"), 1, 2, 3)
	d.stop(syscall.SIGKILL)
	d = mountIn(t, home, o.dir)
	wantIDsAt(t, d.path("@v/1"), 1, 2, 3)
	d.stop(syscall.SIGKILL)
	run(t, "deltafs", "unmount", d.dir)
	wantOutput(t, "", "ls", d.dir)
}

func TestMountRefusesBadPaths(t *testing.T) {
	needFUSE(t)
	o, elsewhere := threeVersions(t), t.TempDir()
	link, fresh, plain := elsewhere+"/link", elsewhere+"/mnt", t.TempDir()
	noError(t, os.Symlink(o.dir, link))
	for _, dir := range []string{o.dir, o.dir + "/mnt", filepath.Dir(o.dir), link + "/mnt"} {
		wantRefusal(t, "overlaps the table", "mount", o.dir, dir)
	}
	wantRefusal(t, "not empty", "mount", o.dir, elsewhere)
	run(t, "cp", "-r", o.dir+"/p=a", o.dir+"/"+commitName(0), plain)
	wantRefusal(t, "not a directory", "mount", o.dir, filepath.Join(plain, filepath.Base(commitName(0))))
	wantRefusal(t, "no such file", "mount", elsewhere+"/missing", fresh)
	wantRefusal(t, "is not a Delta table", "mount", plain, fresh)
	wantOutput(t, "link", "ls", elsewhere)
}

func TestMountSaysWhatTheMachineLacks(t *testing.T) {
	needFUSE(t)
	if try(t, "unshare", "--mount", "true").code != 0 {
		t.Skip("can't make a mount namespace here")
	}
	o := threeVersions(t)
	for hide, advice := range map[string]string{
		`mount -t tmpfs none /dev; exec "$@"`: "modprobe fuse",
		`for f in /usr/bin/fusermount*; do [ ! -e "$f" ] || mount --bind /dev/null "$f"; done
		 exec setpriv --bounding-set -sys_admin "$@"`: "install the fuse3 package",
	} {
		r := try(t, "unshare", "--mount", "sh", "-ec", hide, "sh", "timeout", "60", "deltafs", "mount", o.dir, t.TempDir())
		if r.code != 1 || !strings.Contains(r.stderr, advice) {
			t.Errorf("exit code %d, %q; want 1 and %q", r.code, r.stderr, advice)
		}
	}
}
