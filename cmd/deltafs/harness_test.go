package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
)

// TestMain puts this binary on PATH as deltafs. Mounts run in child processes,
// because a process that reads its own mount can deadlock.
func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"deltafs": main, "mount.fuse.deltafs": main})
}

// isolatedEnv keeps a child's cache and state in home.
func isolatedEnv(home string) []string {
	return []string{
		"XDG_CACHE_HOME=" + filepath.Join(home, "cache"),
		"XDG_STATE_HOME=" + filepath.Join(home, "state"),
		"TZ=UTC",
		"AWS_EC2_METADATA_DISABLED=true",
	}
}

// result is how a command ended.
type result struct {
	stdout, stderr string
	code           int
}

// try runs a program to its end.
func try(t testing.TB, program string, args ...string) result {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env = append(os.Environ(), isolatedEnv(t.TempDir())...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		t.Fatal(err)
	}
	return result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// run runs a program that must succeed, and returns its output.
func run(t testing.TB, program string, args ...string) string {
	t.Helper()
	r := try(t, program, args...)
	if r.code != 0 {
		t.Fatalf("%s %q: exit code %d\n%s", program, args, r.code, r.stderr)
	}
	return r.stdout
}

// needFUSE skips the test on a machine that can't mount, except in CI.
func needFUSE(t testing.TB) {
	t.Helper()
	device, err := os.OpenFile("/dev/fuse", os.O_RDWR, 0)
	if err == nil {
		device.Close()
		if os.Geteuid() != 0 {
			_, err = exec.LookPath("fusermount3")
		}
	}
	if err != nil && os.Getenv("CI") != "" {
		t.Fatal(err)
	} else if err != nil {
		t.Skipf("can't mount here: %v", err)
	}
}

// daemon is a running deltafs mount.
type daemon struct {
	dir    string
	cmd    *exec.Cmd
	exited chan struct{}

	mu     sync.Mutex
	output bytes.Buffer
}

func (d *daemon) Write(p []byte) (int, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.output.Write(p)
}

// log is what the daemon has printed.
func (d *daemon) log() string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.output.String()
}

// path joins names to the mount point.
func (d *daemon) path(names ...string) string {
	return filepath.Join(append([]string{d.dir}, names...)...)
}

// stop signals the daemon and waits for it to end. After SIGKILL the dead mount stays.
func (d *daemon) stop(signal syscall.Signal) {
	_ = d.cmd.Process.Signal(signal)
	select {
	case <-d.exited:
	case <-time.After(30 * time.Second):
		_ = d.cmd.Process.Kill()
		<-d.exited
	}
}

func (d *daemon) cleanUp() {
	d.stop(syscall.SIGTERM)
	if syscall.Unmount(d.dir, syscall.MNT_DETACH) == syscall.EPERM {
		_ = exec.Command("fusermount3", "-uz", d.dir).Run()
	}
}

// isLiveMount reports whether dir answers from another device than its parent.
func isLiveMount(dir string) bool {
	var fs syscall.Statfs_t
	var self, parent syscall.Stat_t
	return syscall.Statfs(dir, &fs) == nil && syscall.Stat(dir, &self) == nil &&
		syscall.Stat(filepath.Dir(dir), &parent) == nil && self.Dev != parent.Dev
}

func startDaemon(cmd *exec.Cmd, dir string) (*daemon, error) {
	d := &daemon{dir: dir, cmd: cmd, exited: make(chan struct{})}
	cmd.Stdout, cmd.Stderr = d, d
	if err := os.Mkdir(dir, 0o755); err != nil && !os.IsExist(err) {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		_ = cmd.Wait()
		close(d.exited)
	}()
	for deadline := time.After(time.Minute); !isLiveMount(dir); {
		select {
		case <-d.exited:
			return nil, fmt.Errorf("the mount ended: %s", d.log())
		case <-deadline:
			d.cleanUp()
			return nil, fmt.Errorf("not mounted in time: %s", d.log())
		case <-time.After(2 * time.Millisecond):
		}
	}
	return d, nil
}

// mount mounts source, with a cache and state of its own, until the test ends.
func mount(t testing.TB, source string, flags ...string) *daemon {
	t.Helper()
	return mountIn(t, t.TempDir(), source, flags...)
}

// mountIn mounts source at home/mnt, with the cache and state that are in home.
func mountIn(t testing.TB, home, source string, flags ...string) *daemon {
	t.Helper()
	needFUSE(t)
	dir := filepath.Join(home, "mnt")
	cmd := exec.Command("deltafs", append([]string{"mount", source, dir}, flags...)...)
	cmd.Env = append(os.Environ(), isolatedEnv(home)...)
	d, err := startDaemon(cmd, dir)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		d.cleanUp()
		if log := d.log(); t.Failed() || strings.Contains(log, "DATA RACE") {
			t.Errorf("the daemon's log:\n%s", log)
		}
	})
	return d
}

// TestScripts runs testdata/script/*.txtar. Besides testscript's own commands,
// `mount SOURCE DIR [FLAG...]` mounts until the script ends.
func TestScripts(t *testing.T) {
	needFUSE(t)
	testscript.Run(t, testscript.Params{
		Dir:                 "../../testdata/script",
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			env.Vars = append(env.Vars, isolatedEnv(env.WorkDir)...)
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"mount": func(ts *testscript.TestScript, _ bool, args []string) {
				cmd := exec.Command("deltafs", append([]string{"mount"}, args...)...)
				cmd.Dir = ts.MkAbs(".")
				cmd.Env = append(os.Environ(), isolatedEnv(ts.Getenv("WORK"))...)
				d, err := startDaemon(cmd, ts.MkAbs(args[1]))
				ts.Check(err)
				ts.Defer(func() {
					d.cleanUp()
					ts.Logf("the daemon's log:\n%s", d.log())
				})
			},
		},
	})
}
