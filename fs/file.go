package fs

import (
	"context"
	"errors"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"syscall"

	gofs "github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"deltafs/delta/fault"
	"deltafs/export"
)

// body is one kind of read-only file, apart from FUSE. Its bytes never change.
type body interface {
	stat(ctx context.Context) (attrs, error)
	open(ctx context.Context) (export.Content, error)
}

// A closeWatcher is a body that follows its readers' opens and closes.
type closeWatcher interface {
	// opened returns what to call, once, when the reader closes the file:
	// atOnce before close returns, which costs the reader a request, or else soon after.
	opened(ctx context.Context) (closed func(by thread), atOnce bool)
}

// fileNode serves a body to the kernel.
type fileNode struct {
	node
	body  body
	attrs atomic.Pointer[attrs] // once settled
}

var _ interface {
	gofs.NodeGetattrer
	gofs.NodeOpener
	gofs.NodeOnForgetter
} = (*fileNode)(nil)

// unsettledSize stands in for a size that GETATTR has yet to find. No call
// reports it. It is large because reading past the end is harmless, and
// stopping before it is not.
const unsettledSize = 1 << 50

// describeFile fills in a file's attributes for a lookup, without any work.
func (s *Server) describeFile(id gofs.StableAttr, known *attrs, out *fuse.EntryOut) {
	if n, ok := s.settled.Load(id); ok {
		known = n.(*fileNode).attrs.Load()
	}
	if known == nil {
		attrs{unsettledSize, s.started}.fill(&out.Attr, fileMode)
		return
	}
	known.fill(&out.Attr, fileMode)
	out.SetAttrTimeout(forever)
}

// settle finds n's attributes, and keeps them for as long as the kernel keeps n.
func (n *fileNode) settle(ctx context.Context) (*attrs, error) {
	if a := n.attrs.Load(); a != nil {
		return a, nil
	}
	a, err := n.body.stat(ctx)
	if err != nil {
		return nil, err
	}
	n.attrs.CompareAndSwap(nil, &a)
	n.server.settled.Store(n.StableAttr(), n)
	return n.attrs.Load(), nil
}

func (n *fileNode) OnForget() {
	if n.attrs.Load() != nil {
		n.server.settled.CompareAndDelete(n.StableAttr(), n)
	}
}

func (n *fileNode) Getattr(ctx context.Context, _ gofs.FileHandle, out *fuse.AttrOut) syscall.Errno {
	return n.serve(ctx, "getattr", "", func(ctx context.Context) error {
		a, err := n.settle(ctx)
		if err != nil {
			return err
		}
		a.fill(&out.Attr, fileMode)
		out.SetTimeout(forever)
		return nil
	})
}

func (n *fileNode) Open(ctx context.Context, flags uint32) (gofs.FileHandle, uint32, syscall.Errno) {
	if flags&syscall.O_ACCMODE != syscall.O_RDONLY || flags&syscall.O_TRUNC != 0 {
		return nil, 0, syscall.EROFS
	}
	h := &fileHandle{node: n}
	if code := n.serve(ctx, "open", "", h.open); code != 0 {
		return nil, 0, code
	}
	var flush bool
	if watcher, ok := n.body.(closeWatcher); ok {
		h.closed, flush = watcher.opened(ctx)
	}
	if flush {
		h.reader = n.server.threads.processOf(callerThread(ctx))
		return h, fuse.FOPEN_KEEP_CACHE, 0
	}
	return h, fuse.FOPEN_KEEP_CACHE | fuse.FOPEN_NOFLUSH, 0
}

// fileHandle is an open file.
type fileHandle struct {
	node    *fileNode
	content export.Content
	local   export.Local // the same, if any of it lies in local files

	closed    func(by thread)
	reader    process
	closeOnce sync.Once
}

var _ interface {
	gofs.FileReader
	gofs.FilePassthroughFder
	gofs.FileFlusher
	gofs.FileFsyncer
	gofs.FileReleaser
} = (*fileHandle)(nil)

func (h *fileHandle) open(ctx context.Context) error {
	n := h.node
	announced, err := n.settle(ctx)
	if err != nil {
		return err
	}
	if h.content, err = n.body.open(ctx); err != nil {
		return err
	}
	if size := h.content.Size(); size != announced.size {
		// The footer called for a correction that the log didn't show. No byte has
		// been served, and ESTALE makes the kernel start over with the right size.
		n.attrs.Store(&attrs{size, announced.modTime})
		_ = n.NotifyContent(-1, 0) // fails only if the kernel has nothing to forget
		_ = h.content.Close()      // nothing was written
		return syscall.ESTALE
	}
	h.local, _ = h.content.(export.Local)
	return nil
}

func (h *fileHandle) PassthroughFd() (int, bool) {
	if h.local == nil || h.node.server.opts.NoPassthrough {
		return 0, false
	}
	file, ok := h.local.Whole()
	if !ok {
		return 0, false
	}
	return int(file.Fd()), true
}

func (h *fileHandle) Read(ctx context.Context, dest []byte, off int64) (result fuse.ReadResult, code syscall.Errno) {
	dest = dest[:max(0, min(int64(len(dest)), h.content.Size()-off))]
	if len(dest) == 0 {
		return fuse.ReadResultData(nil), 0
	}
	code = h.node.serve(ctx, "read", "", func(ctx context.Context) error {
		if h.local != nil {
			if file, at, release, ok := h.local.Range(ctx, off, len(dest)); ok {
				result = &splicedRange{fuse.ReadResultFd(file.Fd(), at, len(dest)), file, at, release}
				return nil
			}
		}
		n, err := h.content.ReadAt(ctx, dest, off)
		if n == len(dest) {
			result = fuse.ReadResultData(dest)
			return nil
		}
		// The kernel would take a short read for the end of the file.
		if err == nil || errors.Is(err, io.EOF) {
			return fault.New(fault.Corrupt, "the file ends at byte %d of %d; it changed in storage", off+int64(n), h.content.Size())
		}
		return err
	})
	return result, code
}

// splicedRange is a reply that the kernel takes straight from a local file.
type splicedRange struct {
	fuse.ReadResult
	file    *os.File
	at      int64
	release func()
}

// Seekable is how go-fuse recognizes a reply that it can splice.
func (r *splicedRange) Seekable() (fd uintptr, off int64, size int) {
	return r.file.Fd(), r.at, r.Size()
}

func (r *splicedRange) Done() {
	if r.release != nil {
		r.release()
	}
}

func (h *fileHandle) Fsync(context.Context, uint32) syscall.Errno { return 0 }

// Flush, unlike Release, arrives before close returns. It also arrives when a
// child of the reader closes its copy of the descriptor.
func (h *fileHandle) Flush(ctx context.Context) syscall.Errno {
	if caller := callerThread(ctx); h.closed != nil && h.node.server.threads.processOf(caller) == h.reader && !caller.execing() {
		h.closeOnce.Do(func() { h.closed(caller) })
	}
	return 0
}

func (h *fileHandle) Release(context.Context) syscall.Errno {
	if h.closed != nil {
		h.closeOnce.Do(func() { h.closed(0) })
	}
	return errno(h.content.Close())
}
