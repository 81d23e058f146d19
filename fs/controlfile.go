package fs

import (
	"bytes"
	"context"
	"strings"
	"sync"
	"syscall"
	"unicode/utf8"

	gofs "github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"
	"github.com/kballard/go-shellquote"

	"deltafs/delta/fault"
)

// maxControlLine is the longest line that a control file takes.
const maxControlLine = 1 << 20

// controlFile is one caller's view of a control.
type controlFile struct {
	gofs.Inode
	control *control
}

func (f *controlFile) Getattr(_ context.Context, _ gofs.FileHandle, out *fuse.AttrOut) syscall.Errno {
	f.control.describe(&out.Attr)
	return 0
}

// Setattr lets truncation and touch succeed, and changes nothing.
func (f *controlFile) Setattr(ctx context.Context, h gofs.FileHandle, _ *fuse.SetAttrIn, out *fuse.AttrOut) syscall.Errno {
	return f.Getattr(ctx, h, out)
}

func (f *controlFile) Open(context.Context, uint32) (gofs.FileHandle, uint32, syscall.Errno) {
	return &controlHandle{control: f.control}, fuse.FOPEN_DIRECT_IO, 0
}

// controlHandle takes one command line, and runs it at most once.
type controlHandle struct {
	control *control

	mu      sync.Mutex
	read    []byte // what a reader is partway through
	line    []byte
	authors authors
	ran     bool
	outcome syscall.Errno
}

var _ interface {
	gofs.FileReader
	gofs.FileWriter
	gofs.FileFsyncer
	gofs.FileFlusher
} = (*controlHandle)(nil)

func (h *controlHandle) Read(_ context.Context, dst []byte, off int64) (fuse.ReadResult, syscall.Errno) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if off == 0 || h.read == nil {
		h.read = h.control.content()
	}
	n := copy(dst, h.read[min(off, int64(len(h.read))):])
	return fuse.ReadResultData(dst[:n]), 0
}

func (h *controlHandle) Write(ctx context.Context, data []byte, _ int64) (uint32, syscall.Errno) {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case !h.ran:
		h.line = append(h.line, data...)
		h.authors.add(ctx, h.control.writer.table.server.threads)
		if bytes.IndexByte(data, '\n') >= 0 || len(h.line) > maxControlLine {
			h.ran, h.outcome = true, h.control.run(ctx, h.line)
		}
	case h.outcome == 0 && len(bytes.TrimSpace(data)) > 0:
		return 0, h.control.writer.table.explain(controlDirName+"/"+h.control.name, errSecondLine)
	}
	if h.outcome != 0 {
		return 0, h.outcome
	}
	return uint32(len(data)), 0
}

func (*controlHandle) Fsync(context.Context, uint32) syscall.Errno { return 0 }

// Flush runs a line that has no newline, when its own writer closes the file. What
// a killed writer leaves may be half a predicate, so it never runs.
func (h *controlHandle) Flush(ctx context.Context) syscall.Errno {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.ran || !h.authors.has(ctx, h.control.writer.table.server.threads) {
		return 0
	}
	if h.ran = true; !callerThread(ctx).dying() {
		h.outcome = h.control.run(ctx, h.line)
	}
	return h.outcome
}

var errSecondLine = fault.New(fault.Usage, "a control file takes one line each time it is opened")

// splitControlLine splits a line into words by the shell's rules of quoting.
func splitControlLine(text string) ([]string, error) {
	line := strings.TrimSpace(strings.TrimPrefix(text, "\ufeff"))
	switch {
	case len(text) > maxControlLine:
		return nil, fault.New(fault.TooLarge, "the line is longer than %d bytes", maxControlLine)
	case !utf8.ValidString(line) || strings.ContainsRune(line, 0):
		return nil, fault.New(fault.Usage, "the line is not UTF-8 text")
	case line == "":
		return nil, fault.New(fault.Usage, `the line is empty; write "run" to use the defaults`)
	case strings.ContainsAny(line, "\r\n"):
		return nil, errSecondLine
	case line == "run":
		return nil, nil
	}
	args, err := shellquote.Split(line)
	if err != nil {
		return nil, fault.New(fault.Usage, "the line's quoting is wrong: %w", err)
	}
	return args, nil
}
