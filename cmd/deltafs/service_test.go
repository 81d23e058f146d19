package main

import (
	"encoding/json"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
)

// detachedMountPoint returns a directory that is unmounted when the test ends.
func detachedMountPoint(t *testing.T) string {
	needFUSE(t)
	dir := filepath.Join(t.TempDir(), "mnt")
	t.Cleanup(func() { _ = exec.Command("deltafs", "unmount", dir).Run() })
	return dir
}

func TestDaemonReturnsOnceMounted(t *testing.T) {
	dir, logFile := detachedMountPoint(t), filepath.Join(t.TempDir(), "log")
	run(t, "deltafs", "mount", threeVersions(t).dir, dir, "--daemon", "--log-file", logFile, "--log-format", "json", "--metrics", ":0")
	wantIDsAt(t, dir+"/@latest", 1, 2, 3, 4)

	var url string
	waitUntil(t, "the metrics' address is logged", func() bool {
		for line := range strings.Lines(run(t, "cat", logFile)) {
			var record struct{ URL string }
			noError(t, json.Unmarshal([]byte(line), &record))
			url += record.URL
		}
		return url != ""
	})
	if !strings.HasPrefix(url, "http://127.0.0.1:") {
		t.Fatalf("metrics are at %s", url)
	}
	reply, err := http.Get(url)
	noError(t, err)
	defer reply.Body.Close()
	metrics, err := io.ReadAll(reply.Body)
	noError(t, err)
	for _, want := range []string{`deltafs_request_duration_seconds_count\{op="open"\} [1-9]`, `deltafs_store_requests_total 0`, `deltafs_cache_memory_bytes \d`} {
		if !regexp.MustCompile(want).Match(metrics) {
			t.Errorf("no %s in:\n%s", want, metrics)
		}
	}
	run(t, "deltafs", "unmount", dir)
	waitUntil(t, "the daemon ends", func() bool { return strings.Contains(run(t, "cat", logFile), `"msg":"unmounted"`) })
}

func TestDaemonReturnsItsError(t *testing.T) {
	dir, missing := detachedMountPoint(t), filepath.Join(t.TempDir(), "missing")
	if r := try(t, "deltafs", "mount", missing, dir, "--daemon"); r.code != 1 || !strings.Contains(r.stderr, missing) {
		t.Errorf("got %+v", r)
	}
	if r := try(t, "deltafs", "mount", missing, dir, "--daemon", "--log-level", "loud"); r.code != 2 {
		t.Errorf("got %+v", r)
	}
}

func TestSystemdHearsOfReadiness(t *testing.T) {
	socket := filepath.Join(t.TempDir(), "s")
	systemd, err := net.ListenPacket("unixgram", socket)
	noError(t, err)
	defer systemd.Close()
	t.Setenv("NOTIFY_SOCKET", socket)
	mount(t, threeVersions(t).dir)
	noError(t, systemd.SetDeadline(time.Now().Add(time.Minute)))
	message := make([]byte, 100)
	if n, _, err := systemd.ReadFrom(message); string(message[:n]) != "READY=1" {
		t.Errorf("got %q, %v", message[:n], err)
	}
}

func TestMountHelperArguments(t *testing.T) {
	call, err := parseHelperCall([]string{"-t", "fuse.deltafs", "s3://lake/t", "/mnt", "-n", "-o", "ro,_netdev,x-systemd.automount,allow_other,cache_size=1GiB,env_file=/e"})
	want := []string{"mount", "--daemon", "--read-only", "--allow-other", "--cache-size=1GiB", "--", "s3://lake/t", "/mnt"}
	if err != nil || !slices.Equal(call.args, want) || call.envFile != "/e" {
		t.Errorf("got %+v, %v", call, err)
	}
	for _, options := range []string{"readonly", "cache_size", "secret_key=hunter2"} {
		if _, err := parseHelperCall([]string{"t", "mnt", "-o", options}); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v", options, err)
		}
	}
}

// No option can pass for the source or the mount point, or for anything but a flag.
func FuzzMountHelperOptions(f *testing.F) {
	f.Add(`ro,_netdev,x-a=b,allow_other,cache_size=1GiB,"env_file=/e,f"`)
	f.Fuzz(func(t *testing.T, options string) {
		call, err := parseHelperCall([]string{"source", "mnt", "-o", options})
		if err != nil {
			return
		}
		flags, rest := call.args[1:len(call.args)-3], call.args[len(call.args)-3:]
		isWord := func(arg string) bool { return !strings.HasPrefix(arg, "--") || arg == "--" }
		if !slices.Equal(rest, []string{"--", "source", "mnt"}) || slices.ContainsFunc(flags, isWord) {
			t.Errorf("got %q", call.args)
		}
	})
}

func TestMountHelperMounts(t *testing.T) {
	dir, envFile := detachedMountPoint(t), filepath.Join(t.TempDir(), "env")
	bucket := serveGated(t, threeVersions(t))
	noError(t, os.WriteFile(envFile, []byte("# the key\nAWS_SECRET_ACCESS_KEY=\"from-the-file\"\n"), 0o600))
	helper := exec.Command("deltafs", bucket.url, dir, "-o", "ro,nofail,env_file="+envFile)
	helper.Args[0] = "mount.fuse.deltafs"
	helper.Env = slices.Concat(os.Environ(), isolatedEnv(t.TempDir()), []string{"AWS_SECRET_ACCESS_KEY="})
	if output, err := helper.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	wantIDsAt(t, dir+"/@latest", 1, 2, 3, 4)
	if shown := run(t, "cat", "/proc/self/mounts", dir+"/@info/table.json"); strings.Contains(shown, "from-the-file") {
		t.Error("the secret shows in the mount table or @info")
	}
}

func TestRemountReadsDataFromTheCache(t *testing.T) {
	bucket, home := serveGated(t, threeVersions(t)), t.TempDir()
	d := mountIn(t, home, bucket.url)
	wantIDsAt(t, d.path("@v/2"), 1, 2, 3, 4)
	d.cleanUp()
	bucket.stalling.Store(true) // any request for a data file would now hang
	t.Setenv("DELTAFS_STORE_TIMEOUT", "1s")
	d = mountIn(t, home, bucket.url)
	wantIDsAt(t, d.path("@v/1"), 1, 2, 3)
	wantIDsAt(t, d.path("@latest"), 1, 2, 3, 4)
}
