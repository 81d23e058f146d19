package fs

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"syscall"
	"testing"

	"deltafs/delta/fault"
)

func TestErrno(t *testing.T) {
	for err, want := range map[error]syscall.Errno{
		nil:                                      0,
		syscall.ENOTEMPTY:                        syscall.ENOTEMPTY,
		errors.New("odd"):                        syscall.EIO,
		&os.PathError{Err: syscall.ENOSPC}:       syscall.ENOSPC,
		fmt.Errorf("read: %w", context.Canceled): syscall.EINTR,
		fault.New(fault.Unavailable, "%w", context.Canceled):                  syscall.EINTR,
		fault.New(fault.Unknown, "%w", context.Canceled):                      syscall.EIO, // a retry could commit twice
		fault.New(fault.Vacuumed, "%w", fault.New(fault.NotFound, "no file")): syscall.ENODATA,
	} {
		if got := errno(err); got != want {
			t.Errorf("errno(%v) = %v, want %v", err, got, want)
		}
	}
}

func TestPanicFailsOnlyItsRequest(t *testing.T) {
	s := &Server{life: t.Context(), opts: Options{Logger: slog.New(slog.DiscardHandler)}}
	n := &node{server: s, table: &table{server: s}}
	builds := newMemo[int, int](t.Context(), 1, nil)
	for name, work := range map[string]func(context.Context) error{
		"handler": func(context.Context) error { panic("boom") },
		"build": func(ctx context.Context) error {
			_, err := builds.get(ctx, 0, func(context.Context) (int, error) { panic("boom") })
			return err
		},
	} {
		code := n.serve(t.Context(), "open", name, work)
		if log := string(n.table.errors.text); code != syscall.EIO || !strings.Contains(log, name+": EIO: internal error") {
			t.Errorf("%s: got %v, and the log %q", name, code, log)
		}
	}
}

func TestErrorLogIsBounded(t *testing.T) {
	var log errorLog
	for i := range 1000 {
		log.add(fmt.Sprint("@v/", i), syscall.EIO, errors.New(strings.Repeat("x\n", 500)))
	}
	if log.add("@v/999", syscall.EIO, errors.New(strings.Repeat("x\n", 500))) {
		t.Error("a repeat was logged")
	}
	lines := strings.Split(strings.TrimSpace(string(log.text)), "\n")
	if len(log.text) > maxErrorLog+maxErrorLine || !strings.Contains(lines[0], "Z @v/") || !strings.Contains(lines[len(lines)-1], " @v/999: EIO: x") {
		t.Errorf("%d bytes, from %.50q to %.50q", len(log.text), lines[0], lines[len(lines)-1])
	}
}
