package fs

import (
	"context"
	"syscall"

	gofs "github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"
)

func (n *dirNode) OpendirHandle(ctx context.Context, _ uint32) (gofs.FileHandle, uint32, syscall.Errno) {
	h := &dirHandle{node: n}
	if code := h.relist(ctx); code != 0 {
		return nil, 0, code
	}
	if h.listing.fixed {
		return h, fuse.FOPEN_CACHE_DIR, 0
	}
	return h, 0, 0
}

// dirHandle is an open directory. go-fuse serializes the calls on it.
type dirHandle struct {
	node    *dirNode
	listing listing
	next    int // counts "." and ".."

	page, nextPage *page
	// The entry that Readdirent gave last, which READDIRPLUS looks up next.
	dirent fuse.DirEntry
	last   *pageEntry
}

var _ interface {
	gofs.FileReaddirenter
	gofs.FileLookuper
	gofs.FileSeekdirer
	gofs.FileFsyncdirer
} = (*dirHandle)(nil)

const (
	dotEntries = 2
	// pageSize is about what fits in one reply to the kernel.
	pageSize = 128
)

// page is a run of a listing's entries. The next one is made while the caller
// works through the last: finding a size means parsing statistics.
type page struct {
	first   int
	made    chan struct{}
	entries []pageEntry
	err     error
}

type pageEntry struct {
	entry
	name string
	id   gofs.StableAttr
}

func (p *page) fill(n *dirNode, l listing) {
	defer close(p.made)
	p.entries = make([]pageEntry, min(pageSize, l.count-p.first))
	p.err = guarded(func() error {
		for i := range p.entries {
			name, e := l.at(p.first + i)
			p.entries[i] = pageEntry{e, name, n.idOf(name, e)}
		}
		return nil
	})
}

func (h *dirHandle) entryAt(i int) (*pageEntry, error) {
	if first := i - i%pageSize; h.page == nil || h.page.first != first {
		h.page, h.nextPage = h.nextPage, nil
		if first+pageSize < h.listing.count {
			h.nextPage = &page{first: first + pageSize, made: make(chan struct{})}
			go h.nextPage.fill(h.node, h.listing)
		}
		if h.page == nil || h.page.first != first {
			h.page = &page{first: first, made: make(chan struct{})}
			h.page.fill(h.node, h.listing)
		}
		<-h.page.made
	}
	return &h.page.entries[i%pageSize], h.page.err
}

func (h *dirHandle) relist(ctx context.Context) syscall.Errno {
	return h.node.serve(ctx, "opendir", "", func(ctx context.Context) error {
		fresh, err := h.node.dir.list(ctx)
		if err == nil {
			h.listing, h.page, h.nextPage = fresh, nil, nil
		}
		return err
	})
}

func (h *dirHandle) Readdirent(ctx context.Context) (*fuse.DirEntry, syscall.Errno) {
	switch {
	case h.next >= h.listing.count+dotEntries:
		return nil, 0
	case h.next < dotEntries:
		dir := &h.node.Inode
		if _, parent := dir.Parent(); h.next == 1 && parent != nil {
			dir = parent
		}
		h.dirent = fuse.DirEntry{Name: ".."[:h.next+1], Mode: syscall.S_IFDIR, Ino: dir.StableAttr().Ino}
	default:
		e, err := h.entryAt(h.next - dotEntries)
		if err != nil {
			return nil, h.node.serve(ctx, "readdir", "", func(context.Context) error { return err })
		}
		h.last, h.dirent = e, fuse.DirEntry{Name: e.name, Mode: e.id.Mode, Ino: e.id.Ino}
		if e.writable != nil {
			h.dirent.Mode, h.dirent.Ino = syscall.S_IFDIR, 0 // its own to choose
		}
	}
	h.next++
	h.dirent.Off = uint64(h.next)
	return &h.dirent, 0
}

func (h *dirHandle) Lookup(ctx context.Context, name string, out *fuse.EntryOut) (*gofs.Inode, syscall.Errno) {
	// The names differ when go-fuse repeats an earlier entry. The entry stays
	// listed, and a plain LOOKUP follows if it is wanted.
	if h.last == nil || name != h.last.name || h.last.unresolved() {
		return nil, syscall.ENOENT
	}
	// Sizes are unknown until somebody asks for one, so a listing of names alone
	// makes no inodes. One that the kernel has may be out of date, and is replaced.
	if h.last.file != nil && h.last.attrs == nil && h.node.GetChild(name) == nil {
		return nil, syscall.ENOENT
	}
	child, err := h.node.install(ctx, name, h.last.entry, h.last.id, out)
	return child, errno(err)
}

// Seekdir to the start lists again, as rewinddir promises.
func (h *dirHandle) Seekdir(ctx context.Context, off uint64) syscall.Errno {
	if off == 0 && !h.listing.fixed {
		if code := h.relist(ctx); code != 0 {
			return code
		}
	}
	h.next = int(min(off, uint64(h.listing.count+dotEntries)))
	return 0
}

func (h *dirHandle) Fsyncdir(context.Context, uint32) syscall.Errno { return 0 }
