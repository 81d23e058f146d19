package fs

import (
	"context"
	"syscall"
	"time"

	gofs "github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"
)

// directory is one kind of read-only directory, apart from FUSE.
type directory interface {
	// lookup returns a bare ENOENT for a name that needs no explanation.
	lookup(ctx context.Context, name string) (entry, error)
	// list is complete or fails.
	list(ctx context.Context) (listing, error)
	// modTime also returns how long the answer stays good.
	modTime(ctx context.Context) (time.Time, time.Duration, error)
}

// listing is a directory's entries at one moment. They are made as the kernel
// reads them, on any goroutine.
type listing struct {
	count int
	at    func(i int) (name string, e entry)
	fixed bool // the kernel may keep it
}

// listNames lists the names that a directory's lookup knows.
func listNames(ctx context.Context, d directory, names ...string) (listing, error) {
	entries := make([]entry, len(names))
	for i, name := range names {
		var err error
		if entries[i], err = d.lookup(ctx, name); err != nil {
			return listing{}, err
		}
	}
	return listing{count: len(names), at: func(i int) (string, entry) { return names[i], entries[i] }}, nil
}

// sinceMount dates a directory that belongs to no version.
type sinceMount struct{ *table }

func (d sinceMount) modTime(context.Context) (time.Time, time.Duration, error) {
	return d.server.started, forever, nil
}

// dirNode serves a directory to the kernel.
type dirNode struct {
	node
	dir directory
}

var _ interface {
	gofs.NodeLookuper
	gofs.NodeGetattrer
	gofs.NodeOpendirHandler
	gofs.NodeStatfser
} = (*dirNode)(nil)

func (n *dirNode) Getattr(ctx context.Context, _ gofs.FileHandle, out *fuse.AttrOut) syscall.Errno {
	return n.serve(ctx, "getattr", "", func(ctx context.Context) error {
		modTime, ttl, err := n.dir.modTime(ctx)
		attrs{modTime: modTime}.fill(&out.Attr, dirMode)
		out.SetTimeout(ttl)
		return err
	})
}

func (n *dirNode) Lookup(ctx context.Context, name string, out *fuse.EntryOut) (child *gofs.Inode, code syscall.Errno) {
	code = n.serve(ctx, "lookup", name, func(ctx context.Context) error {
		e, err := n.dir.lookup(ctx, name)
		if err != nil {
			return err
		}
		child, err = n.install(ctx, name, e, n.idOf(name, e), out)
		return err
	})
	return child, code
}

func (n *dirNode) idOf(name string, e entry) gofs.StableAttr {
	return inodeID(n.StableAttr(), name, e.identity, e.kind())
}

// install returns the inode for an entry, and describes it in out.
func (n *dirNode) install(ctx context.Context, name string, e entry, id gofs.StableAttr, out *fuse.EntryOut) (*gofs.Inode, error) {
	if e.writable != nil {
		return n.owner().installWritable(ctx, &n.Inode, e.writable, out)
	}
	out.SetEntryTimeout(e.ttl)
	switch {
	case e.file != nil:
		n.server.describeFile(id, e.attrs, out)
	case e.attrs != nil:
		e.attrs.fill(&out.Attr, dirMode)
		out.SetAttrTimeout(e.ttl)
	default:
		attrs{modTime: n.server.started}.fill(&out.Attr, dirMode)
	}

	child := n.GetChild(name)
	if child == nil {
		n.server.inodes.spend()
	} else if child.StableAttr() == id {
		return child, nil
	}
	if e.dir != nil {
		return n.NewInode(ctx, &dirNode{server: n.server, table: n.owner(), dir: e.dir}, id), nil
	}
	return n.NewInode(ctx, &fileNode{server: n.server, table: n.owner(), body: e.file}, id), nil
}
