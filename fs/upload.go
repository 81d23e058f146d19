package fs

import (
	"context"
	"encoding/binary"
	"io"
	"sync"
	"syscall"

	gofs "github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"deltafs/delta/fault"
	"deltafs/staging"
)

// uploadHandle is a file in @append that is open for writing. The kernel flushes
// it at every close of every copy of its descriptor, and can't say which is the
// last. It commits at the first flush that comes from a process that wrote to it,
// is not the death of that process, and finds a whole Parquet file.
type uploadHandle struct {
	file     *appendFile
	openedAs string

	mu      sync.Mutex
	upload  *staging.Upload // nil until the first write
	authors authors
	ended   bool
	outcome syscall.Errno // what every flush returns once it has ended
}

var _ interface {
	gofs.FileReader
	gofs.FileWriter
	gofs.FileFsyncer
	gofs.FileFlusher
	gofs.FileReleaser
} = (*uploadHandle)(nil)

var (
	errIncomplete = fault.New(fault.Rejected, "not a complete Parquet file: it has no footer, so its writer stopped early or wrote something else")
	errKilled     = fault.New(fault.Rejected, "not committed: its writer failed or was killed before closing it")
	errUnclosed   = fault.New(fault.Rejected, "not committed: the process that wrote it never closed it")
	errReplaced   = fault.New(fault.Conflict, "not committed: another file took its name while it was being written")
)

func (h *uploadHandle) started() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.upload != nil
}

// modify changes the upload, which it starts if need be. A failed change ends
// it, so that a file with a hole is never committed.
func (h *uploadHandle) modify(ctx context.Context, change func(*staging.Upload) error) syscall.Errno {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.ended {
		return syscall.EPERM
	}
	w := h.file.writer
	if h.upload == nil {
		upload, err := w.area.NewUpload(h.openedAs)
		if err != nil {
			h.ended, h.outcome = true, w.table.explain(staging.AppendDir+"/"+h.openedAs, err)
			return h.outcome
		}
		h.upload = upload
		h.file.uploadBegan(upload)
	}
	h.authors.add(ctx, w.table.server.threads)
	if err := change(h.upload); err != nil {
		return h.abandon(err)
	}
	return 0
}

func (h *uploadHandle) Write(ctx context.Context, data []byte, off int64) (uint32, syscall.Errno) {
	code := h.modify(ctx, func(u *staging.Upload) error {
		_, err := u.WriteAt(data, off)
		return err
	})
	if code != 0 {
		return 0, code
	}
	return uint32(len(data)), 0
}

func (h *uploadHandle) Read(_ context.Context, dst []byte, off int64) (fuse.ReadResult, syscall.Errno) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.upload == nil {
		return fuse.ReadResultData(nil), 0
	}
	n, err := h.upload.ReadAt(dst, off)
	if err != nil && err != io.EOF {
		return nil, errno(err)
	}
	return fuse.ReadResultData(dst[:n]), 0
}

// Fsync promises nothing: close is what makes the rows durable.
func (*uploadHandle) Fsync(context.Context, uint32) syscall.Errno { return 0 }

func (h *uploadHandle) Flush(ctx context.Context) syscall.Errno {
	h.mu.Lock()
	defer h.mu.Unlock()
	w, closer, name := h.file.writer, callerThread(ctx), h.file.name()
	switch {
	case h.ended || h.upload == nil || h.file.unlinked.Load() || !h.authors.has(ctx, w.table.server.threads):
		return h.outcome
	case closer.dying():
		return h.abandon(errKilled)
	case name == "":
		return h.abandon(errReplaced)
	case !wholeParquet(h.upload):
		if closer == 0 || openAnywhere(h.file.Path(nil)) {
			return 0
		}
		return h.abandon(errIncomplete)
	}
	h.ended = true
	h.outcome = w.appendAs(ctx, name, func(ctx context.Context, commit staging.Commit) error {
		return h.upload.Commit(ctx, name, commit)
	})
	h.file.uploadEnded(h.upload)
	return h.outcome
}

// abandon ends the upload by moving it to @staging.
func (h *uploadHandle) abandon(cause error) syscall.Errno {
	name := h.file.name()
	if name == "" {
		name = h.openedAs
	}
	h.upload.Abandon(name, cause)
	h.file.uploadEnded(h.upload)
	h.ended, h.outcome = true, h.file.writer.table.explain(staging.AppendDir+"/"+name, cause)
	return h.outcome
}

func (h *uploadHandle) Release(context.Context) syscall.Errno {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.file.release() && h.upload == nil && !h.ended {
		h.upload, _ = h.file.writer.area.NewUpload(h.openedAs) // an empty file is no loss
	}
	if h.upload == nil {
		return 0
	}
	switch {
	case h.ended:
	case h.file.unlinked.Load():
		h.upload.Discard()
	case wholeParquet(h.upload):
		_ = h.abandon(errUnclosed)
	default:
		_ = h.abandon(errIncomplete)
	}
	h.file.uploadEnded(h.upload)
	return errno(h.upload.Close())
}

// wholeParquet reports whether the upload ends as a Parquet file does: with the
// length of a footer that it has room for, and the magic.
func wholeParquet(u *staging.Upload) bool {
	info, err := u.Stat()
	if err != nil {
		return false
	}
	var tail [8]byte
	if _, err := u.ReadAt(tail[:], info.Size()-int64(len(tail))); err != nil {
		return false
	}
	return string(tail[4:]) == "PAR1" && int64(binary.LittleEndian.Uint32(tail[:])) <= info.Size()-12
}
