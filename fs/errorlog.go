package fs

import (
	"bytes"
	"fmt"
	"strconv"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"deltafs/delta"
	"deltafs/delta/fault"
)

const (
	// maxErrorLog is the size past which errors.log loses its older half.
	maxErrorLog = 256 << 10
	// maxErrorLine cuts a cause that quotes a great deal of input.
	maxErrorLine = 4 << 10
	// repeatsFor is how long the same line isn't written again: one command often
	// fails the same way many times.
	repeatsFor = 5 * time.Second
)

// errorLog is the text of @info/errors.log.
type errorLog struct {
	mu      sync.Mutex
	text    []byte // only appended to or replaced, as readers keep prefixes of it
	lines   int
	last    string
	written time.Time
}

// add logs a failure, and reports whether it is news.
func (l *errorLog) add(path string, code syscall.Errno, err error) bool {
	line := fmt.Sprintf("%s: %s: %v", path, unix.ErrnoName(code), err)
	line = fault.Printable(line[:min(len(line), maxErrorLine)])
	l.mu.Lock()
	defer l.mu.Unlock()
	if line == l.last && time.Since(l.written) < repeatsFor {
		return false
	}
	if len(l.text) > maxErrorLog {
		_, newer, _ := bytes.Cut(l.text[len(l.text)/2:], []byte("\n"))
		l.text = bytes.Clone(newer)
	}
	l.lines, l.last, l.written = l.lines+1, line, time.Now()
	l.text = fmt.Appendf(l.text, "%s %s\n", l.written.UTC().Format(delta.TimeLayout), line)
	return true
}

// entry returns the log as it stands.
func (l *errorLog) entry(mounted time.Time) entry {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.lines == 0 {
		return textEntry(nil, "", mounted, 0)
	}
	return textEntry(l.text, strconv.Itoa(l.lines), l.written, 0)
}
