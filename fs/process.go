package fs

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
)

// thread is a caller, as FUSE names it. It is 0 for every caller from outside
// the daemon's PID namespace.
type thread uint32

// process is the id of a thread group.
type process uint32

// procNumbers returns the named numbers of one of the thread's files in /proc.
func (t thread) procNumbers(file string, base int, names ...string) ([]uint64, bool) {
	return procNumbers(fmt.Sprintf("/proc/%d/task/%d/%s", t, t, file), base, names...)
}

func procNumbers(path string, base int, names ...string) ([]uint64, bool) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, false
	}
	numbers := make([]uint64, len(names))
	for i, name := range names {
		_, rest, _ := bytes.Cut(text, []byte("\n"+name+":"))
		value, _, _ := bytes.Cut(rest, []byte("\n"))
		if numbers[i], err = strconv.ParseUint(string(bytes.TrimSpace(value)), base, 64); err != nil {
			return nil, false
		}
	}
	return numbers, true
}

// stopSignals is the mask of signals that ask a program to give up. The kernel
// turns any other fatal signal into a pending SIGKILL.
const stopSignals = 1<<(syscall.SIGHUP-1) | 1<<(syscall.SIGINT-1) | 1<<(syscall.SIGQUIT-1) |
	1<<(syscall.SIGKILL-1) | 1<<(syscall.SIGTERM-1)

// toldToStop reports whether the signal that interrupted the thread asks it to
// give up. If that can't be seen, it does: a caller must stay killable.
func (t thread) toldToStop() bool {
	masks, ok := t.procNumbers("status", 16, "SigPnd", "ShdPnd", "SigBlk")
	return !ok || (masks[0]|masks[1])&^masks[2]&stopSignals != 0
}

// ioCalls counts the thread's read and write calls, or is 0 if they are hidden.
// While it stands still, the thread has taken in no news and reported no result.
func (t thread) ioCalls() uint64 {
	if calls, ok := t.procNumbers("io", 10, "syscr", "syscw"); ok {
		return calls[0] + calls[1]
	}
	return 0
}

// effects grows whenever any thread of the process writes or waits for a child:
// the ways in which it could have a commit made. It is 0 if they are hidden.
func (p process) effects() (count uint64) {
	if writes, ok := procNumbers(fmt.Sprintf("/proc/%d/io", p), 10, "syscw"); ok {
		count = writes[0]
	}
	const childFaults = 8 // cminflt's place after the command name, which may hold anything
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", p))
	if fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:]); len(fields) > childFaults {
		faults, _ := strconv.ParseUint(string(fields[childFaults]), 10, 64)
		count += faults
	}
	return count
}

func (p process) exited() bool {
	return p != 0 && errors.Is(syscall.Kill(int(p), 0), syscall.ESRCH)
}

// threadGroups remembers which process each recent caller belongs to.
type threadGroups struct {
	known *lru.Cache[thread, membership]
}

type membership struct {
	process process
	seen    time.Time
}

func newThreadGroups() *threadGroups {
	known, _ := lru.New[thread, membership](4096) // fails only for a size below 1
	return &threadGroups{known}
}

func (g *threadGroups) processOf(t thread) process {
	// A thread id is not reused within a second.
	if m, ok := g.known.Get(t); ok && time.Since(m.seen) < time.Second {
		return m.process
	}
	p := process(t)
	if group, ok := t.procNumbers("status", 10, "Tgid"); ok {
		p = process(group[0])
	}
	g.known.Add(t, membership{p, time.Now()})
	return p
}

// workingDirectories returns the working directory of every visible process.
func workingDirectories() []string {
	links, _ := filepath.Glob("/proc/[0-9]*") // fails only for a malformed pattern
	var dirs []string
	for _, link := range links {
		if dir, err := os.Readlink(link + "/cwd"); err == nil {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}
