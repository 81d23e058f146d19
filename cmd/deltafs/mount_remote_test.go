package main

import (
	"bytes"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"

	"deltafs/delta/deltatest"
)

// gatedBucket is an S3 server that a test can stall or take away.
type gatedBucket struct {
	url      string
	requests atomic.Int64
	stalled  atomic.Int64 // requests for data files that are waiting
	stalling atomic.Bool
	refusing atomic.Bool
}

// serveGated copies a table into a bucket.
func serveGated(t *testing.T, o *outsider) *gatedBucket {
	backend, b := s3mem.New(), &gatedBucket{}
	noError(t, backend.CreateBucket("lake"))
	files, err := filesUnder(o.dir)
	noError(t, err)
	for _, file := range files {
		data, err := os.ReadFile(file)
		noError(t, err)
		key := filepath.Join("table", strings.TrimPrefix(file, o.dir))
		_, err = backend.PutObject("lake", key, map[string]string{"Last-Modified": time.Now().UTC().Format(http.TimeFormat)}, bytes.NewReader(data), int64(len(data)), nil)
		noError(t, err)
	}
	s3 := gofakes3.New(backend).Server()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		b.requests.Add(1)
		if strings.HasSuffix(r.URL.Path, ".parquet") {
			b.stalled.Add(1)
			for b.stalling.Load() && r.Context().Err() == nil {
				time.Sleep(time.Millisecond)
			}
			b.stalled.Add(-1)
		}
		if b.refusing.Load() {
			http.Error(w, "", http.StatusForbidden) // unlike a 503, not worth retrying
			return
		}
		s3.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	t.Setenv("AWS_ACCESS_KEY_ID", "test")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "test")
	t.Setenv("AWS_REGION", "us-east-1")
	t.Setenv("AWS_ENDPOINT_URL", server.URL)
	b.url = "s3://lake/table"
	return b
}

// startStalled starts a program, and returns once it waits for a data file.
func startStalled(t *testing.T, b *gatedBucket, program string, args ...string) (*exec.Cmd, *bytes.Buffer) {
	t.Helper()
	b.stalling.Store(true)
	var output bytes.Buffer
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Stdout, cmd.Stderr = &output, &output
	noError(t, cmd.Start())
	waitUntil(t, "the view is being built", func() bool { return b.stalled.Load() > 0 })
	return cmd, &output
}

func TestMountBuildBlocksNothingAndStopsOnCtrlC(t *testing.T) {
	o := threeVersions(t)
	for _, path := range []string{"@v/2.csv", "@latest.parquet", "@v/2/@where/id > 1.csv"} {
		b := serveGated(t, o)
		d := mount(t, b.url, "--read-only")
		// The shell handles the signal, so only EINTR can end its open.
		reader, _ := startStalled(t, b, "dash", "-c", `trap 'exit 3' INT; exec < "$0"`, d.path(path))
		run(t, "ls", "-R", d.path("@v"), d.path("@latest"), d.path("README"))
		wantOutput(t, "2", "cat", d.path("@info/version"))

		// The kernel reports only the first signal.
		noError(t, reader.Process.Signal(syscall.SIGCHLD))
		time.Sleep(10 * time.Millisecond)
		noError(t, reader.Process.Signal(syscall.SIGINT))
		if reader.Wait() == nil {
			t.Errorf("%s opened", path)
		}
		b.stalling.Store(false)
		wantIDsAt(t, d.path("@latest.parquet"), 1, 2, 3, 4)
		wantOutput(t, "", "cat", d.path("@info/errors.log"))
	}
}

func TestMountIgnoresStraySignals(t *testing.T) {
	b := serveGated(t, threeVersions(t))
	d := mount(t, b.url, "--read-only")
	reader, output := startStalled(t, b, "dash", "-c", `trap : USR1 CHLD URG; exec < "$0"; cat`, d.path("@diff/2/added.csv"))
	for _, signal := range []syscall.Signal{syscall.SIGUSR1, syscall.SIGCHLD, syscall.SIGURG} {
		noError(t, reader.Process.Signal(signal))
		time.Sleep(40 * time.Millisecond)
	}
	b.stalling.Store(false)
	if err := reader.Wait(); err != nil || output.String() != "id,p\n4,b\n" {
		t.Errorf("got %q, %v", output, err)
	}
}

func TestMountKeepsDeletionVectorsThroughAnOutage(t *testing.T) {
	table := deltatest.New(t, "id BIGINT", "delta.enableDeletionVectors=true")
	for file := range table.Append([]any{1}, []any{2}, []any{3}).Files() {
		table.Hide(file, 1)
	}
	b := serveGated(t, &outsider{dir: table.Dir})
	d := mount(t, b.url, "--read-only")
	wantOutput(t, "id 1 3", "cat", d.path("@v/2.csv"))
	b.refusing.Store(true)
	wantOutput(t, `{"id":1} {"id":3}`, "cat", d.path("@v/2.jsonl"))
}

func TestMountIsSilentWhenIdleAndOutlastsAnOutage(t *testing.T) {
	b := serveGated(t, threeVersions(t))
	d := mount(t, b.url, "--read-only", "--refresh", "1ms")
	readCached := func() {
		wantIDsAt(t, d.path("@v/1"), 1, 2, 3)
		wantIDsAt(t, d.path("@v/2.parquet"), 1, 2, 3, 4)
	}
	readCached()
	wantIDsAt(t, d.path("@latest"), 1, 2, 3, 4)

	// Read-ahead may still be finishing; a mount that polled would never fall silent.
	waitUntil(t, "the mount is silent", func() bool {
		before := b.requests.Load()
		time.Sleep(1200 * time.Millisecond)
		return b.requests.Load() == before
	})

	b.refusing.Store(true)
	readCached()
	for _, path := range []string{"@latest", "@latest.csv", "@info/version", "@v/3"} {
		wantExplained(t, d, path, syscall.EACCES, path)
	}
	b.refusing.Store(false)
	waitUntil(t, "@latest is back", func() bool { return try(t, "ls", d.path("@latest")).code == 0 })
	wantIDsAt(t, d.path("@latest"), 1, 2, 3, 4)
}

func TestMountEndsWithWorkInFlight(t *testing.T) {
	b := serveGated(t, threeVersions(t))
	for _, script := range []string{`cat "$0/@latest.csv"`, `/bin/echo run > "$0/@ctl/optimize"`} {
		d := mount(t, b.url)
		caller, output := startStalled(t, b, "sh", "-c", script, d.dir)
		d.stop(syscall.SIGTERM)
		wantCleanExit(t, d)
		if caller.Wait() == nil {
			t.Errorf("%s succeeded: %q", script, output)
		}
		waitUntil(t, "the work stops", func() bool { return b.stalled.Load() == 0 })
	}
	b.stalling.Store(false)
	d := mount(t, b.url)
	wantOutput(t, "2", "cat", d.path("@info/version"))
	wantIDsAt(t, d.path("@latest"), 1, 2, 3, 4)
}
