package fs

import (
	"context"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	gofs "github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"deltafs/staging"
)

// appendFile is a name in @append. Each open file that is written to has an
// upload of its own, so writers of one name never mix their bytes.
type appendFile struct {
	gofs.Inode
	writer   *writer
	unlinked atomic.Bool

	mu      sync.Mutex
	writers int             // files open for writing
	emptied bool            // created or truncated, and not written since
	newest  *staging.Upload // the upload that stat describes; nil once it has ended
}

var _ interface {
	gofs.NodeGetattrer
	gofs.NodeSetattrer
	gofs.NodeOpener
} = (*appendFile)(nil)

// name is empty once the file has been unlinked or replaced.
func (f *appendFile) name() string {
	name, _ := f.Parent()
	return name
}

func (f *appendFile) beingWritten() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.emptied || f.newest != nil
}

func (f *appendFile) attrs(name string) (attrs, syscall.Errno) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case f.emptied:
		return attrs{modTime: time.Now()}, 0
	case f.newest != nil:
		info, err := f.newest.Stat()
		if err != nil {
			return attrs{}, errno(err)
		}
		return attrs{info.Size(), info.ModTime()}, 0
	case name == "":
		return attrs{}, syscall.ENOENT
	}
	receipt, err := f.writer.area.Receipt(name)
	return attrs{receipt.Size, receipt.ModTime}, errno(err)
}

func (f *appendFile) Getattr(_ context.Context, _ gofs.FileHandle, out *fuse.AttrOut) syscall.Errno {
	found, code := f.attrs(f.name())
	if code == syscall.ENOENT { // it has left @append, but is still open
		found, code = attrs{modTime: time.Now()}, 0
	}
	found.fill(&out.Attr, fileMode)
	return code
}

// Setattr keeps the size and mtime. It accepts modes and owners, which copying
// tools set, but they mean nothing to a table.
func (f *appendFile) Setattr(ctx context.Context, handle gofs.FileHandle, in *fuse.SetAttrIn, out *fuse.AttrOut) syscall.Errno {
	if size, ok := in.GetSize(); ok {
		if code := f.truncate(ctx, handle, int64(size)); code != 0 {
			return code
		}
	}
	if mtime, ok := in.GetMTime(); ok {
		f.mu.Lock()
		path := f.writer.area.ReceiptPath(f.name())
		if f.newest != nil {
			path = f.newest.Name()
		}
		if !f.emptied {
			_ = os.Chtimes(path, mtime, mtime) // gone only if the file is being committed, or was rejected
		}
		f.mu.Unlock()
	}
	return f.Getattr(ctx, handle, out)
}

func (f *appendFile) truncate(ctx context.Context, handle gofs.FileHandle, size int64) syscall.Errno {
	if h, ok := handle.(*uploadHandle); ok && (size > 0 || h.started()) {
		return h.modify(ctx, func(u *staging.Upload) error { return u.Truncate(size) })
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if size > 0 || f.writers == 0 {
		return syscall.EPERM
	}
	f.emptied = true
	return 0
}

func (f *appendFile) Open(_ context.Context, flags uint32) (gofs.FileHandle, uint32, syscall.Errno) {
	if !forWriting(flags) {
		return receiptHandle{}, fuse.FOPEN_DIRECT_IO, 0
	}
	name := f.name()
	if !isParquetName(name) {
		return nil, 0, syscall.EACCES
	}
	return f.open(name, flags&syscall.O_TRUNC != 0), fuse.FOPEN_DIRECT_IO, 0
}

func (f *appendFile) open(name string, empty bool) *uploadHandle {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.writers++
	f.emptied = f.emptied || empty
	return &uploadHandle{file: f, openedAs: name}
}

func (f *appendFile) uploadBegan(u *staging.Upload) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.newest, f.emptied = u, false
}

func (f *appendFile) uploadEnded(u *staging.Upload) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.newest == u {
		f.newest = nil
	}
}

// release reports whether the last writer has left the file empty.
func (f *appendFile) release() (leftEmpty bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.writers--; f.writers == 0 {
		leftEmpty, f.emptied = f.emptied, false
	}
	return leftEmpty
}

// receiptHandle can be opened, for stat and fsync, but has no content.
type receiptHandle struct{}

func (receiptHandle) Read(context.Context, []byte, int64) (fuse.ReadResult, syscall.Errno) {
	return nil, syscall.ENODATA
}

func (receiptHandle) Fsync(context.Context, uint32) syscall.Errno { return 0 }
