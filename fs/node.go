package fs

import (
	"context"
	"fmt"
	"hash/maphash"
	"path"
	"runtime/debug"
	"strings"
	"syscall"
	"time"

	gofs "github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"
)

// forever is the kernel timeout of what can't change.
const forever = time.Hour

// node is what read-only directories and files have in common.
type node struct {
	gofs.Inode
	readOnly
	server *Server
	table  *table // nil down to a table's root
}

// serve runs one request against n, or against its child name, and returns its errno.
func (n *node) serve(ctx context.Context, op, name string, work func(context.Context) error) syscall.Errno {
	began := time.Now()
	ctx, done := n.server.interruptible(ctx)
	defer done()
	err := guarded(func() error { return work(ctx) })
	code := errno(err)
	if needsExplaining(err) {
		where := path.Join(n.Path(nil), name)
		if t := n.owner(); t != nil {
			_ = t.explain(strings.TrimPrefix(strings.TrimPrefix(where, string(t.key)), "/"), err)
		} else {
			n.server.logError(where, code, err)
		}
	}
	if observe := n.server.opts.Observe; observe != nil {
		observe(op, time.Since(began), code)
	}
	return code
}

// guarded turns a panic in work into an error, so that it fails one request
// and not the mount.
func guarded(work func() error) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("internal error; please report it: %v\n%s", p, debug.Stack())
		}
	}()
	return work()
}

// owner returns the table that n's children belong to, if there is one.
func (n *node) owner() *table {
	if n.table != nil {
		return n.table
	}
	if d, ok := n.Operations().(*dirNode); ok {
		if p, ok := d.dir.(*place); ok {
			return p.table.Load()
		}
	}
	return nil
}

// Statfs reports block and name sizes. A table has no capacity of its own.
func (n *node) Statfs(_ context.Context, out *fuse.StatfsOut) syscall.Errno {
	out.Bsize, out.Frsize, out.NameLen = 4096, 4096, 255
	return 0
}

// entry is what a name stands for: a directory, a file or a writable node.
type entry struct {
	dir      directory
	file     body
	writable gofs.InodeEmbedder

	// identity tells the entry from whatever else has had its name.
	identity string
	// ttl is how long the kernel may take the name to mean this entry.
	ttl time.Duration
	// attrs is nil if it takes work to find them.
	attrs *attrs
}

// attrs are the attributes that differ from node to node.
type attrs struct {
	size    int64
	modTime time.Time
}

func (a attrs) fill(out *fuse.Attr, mode uint32) {
	out.Mode, out.Nlink = mode, 1
	out.Size, out.Blocks = uint64(a.size), uint64(a.size+511)/512
	out.Blksize = 128 << 10
	out.SetTimes(&a.modTime, &a.modTime, &a.modTime)
}

const (
	dirMode  = syscall.S_IFDIR | 0o755
	fileMode = syscall.S_IFREG | 0o644
)

// unresolved marks a listed file that it takes a lookup to identify.
func (e entry) unresolved() bool { return e.dir == nil && e.file == nil && e.writable == nil }

func (e entry) kind() uint32 {
	if e.dir != nil {
		return syscall.S_IFDIR
	}
	return syscall.S_IFREG
}

var inodeSeeds = [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}

// inodeID numbers a child. The number is the same after the kernel has forgotten
// it, which cp and find check. With the generation, it has 94 bits of hash.
func inodeID(parent gofs.StableAttr, name, identity string, kind uint32) gofs.StableAttr {
	key := struct {
		parent         gofs.StableAttr
		name, identity string
	}{parent, name, identity}
	return gofs.StableAttr{
		Mode: kind,
		Ino:  maphash.Comparable(inodeSeeds[0], key)>>2 | 1<<62,
		Gen:  maphash.Comparable(inodeSeeds[1], key) >> 32,
	}
}
