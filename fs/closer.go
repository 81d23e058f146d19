package fs

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// A flush may be a writer's close, a forked child dropping its copy of the
// descriptor, or a killed process losing all of them. This file tells them apart.

// authors are the processes that have written to an open file.
type authors []process

func (a *authors) add(ctx context.Context, threads *threadGroups) {
	if p := threads.processOf(callerThread(ctx)); !slices.Contains(*a, p) {
		*a = append(*a, p)
	}
}

func (a *authors) has(ctx context.Context, threads *threadGroups) bool {
	return slices.Contains(*a, threads.processOf(callerThread(ctx)))
}

// programSize is how much of its executable the thread has mapped, as in "12 kB".
func (t thread) programSize() (size string, hasMemory bool) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%d/status", t, t))
	_, rest, found := strings.Cut(string(status), "\nVmExe:")
	size, _, _ = strings.Cut(rest, "\n")
	return strings.TrimSpace(size), found
}

// execing reports whether the thread is closing files on its way to another
// program. On many kernels, reading its stat or io then waits for the exec, which
// waits for the flush.
func (t thread) execing() bool {
	size, _ := t.programSize()
	return size == "0 kB"
}

// dying reports whether the thread is exiting because of a signal or a failure.
func (t thread) dying() bool {
	// An exiting thread gives up its memory before its files, and one in exec doesn't.
	if _, hasMemory := t.programSize(); hasMemory {
		return false
	}
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/task/%d/stat", t, t))
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	const exitCode = 52 - 3 // proc_pid_stat(5) numbers from 1, and the name is field 2
	return err == nil && len(fields) > exitCode && fields[exitCode] != "0"
}

// openAnywhere reports whether a visible process has a descriptor for the file at
// this path under the mount point, wherever it sees the mount.
func openAnywhere(path string) bool {
	processes, _ := filepath.Glob("/proc/[0-9]*") // fails only for a malformed pattern
	for _, dir := range slices.Backward(processes) {
		descriptors, _ := os.ReadDir(dir + "/fd")
		for _, fd := range descriptors {
			if target, _ := os.Readlink(dir + "/fd/" + fd.Name()); strings.HasSuffix(target, "/"+path) {
				return true
			}
		}
	}
	return false
}
