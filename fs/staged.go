package fs

import (
	"context"
	"path"
	"strings"
	"syscall"

	gofs "github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"deltafs/delta/fault"
	"deltafs/staging"
)

// stagedNode is an ordinary file or directory of the staging area. The kernel
// keeps no names or attributes for it, because commits move it unannounced.
type stagedNode struct {
	*gofs.LoopbackNode
	writer *writer
}

var _ interface {
	gofs.NodeWrapChilder
	gofs.NodeOpener
	gofs.NodeCreater
	gofs.NodeTmpfiler
	gofs.NodeRenamer
} = (*stagedNode)(nil)

func (n *stagedNode) WrapChild(_ context.Context, child gofs.InodeEmbedder) gofs.InodeEmbedder {
	if loopback, ok := child.(*gofs.LoopbackNode); ok {
		return &stagedNode{loopback, n.writer}
	}
	return child
}

// inArea is the path of a child of n, relative to both the area and the table's root.
func (n *stagedNode) inArea(name string) string {
	return path.Join(n.Path(n.writer.table.root.Load()), name)
}

// refuse explains why a name can't be made.
func (n *stagedNode) refuse(name, why string) syscall.Errno {
	return n.writer.table.explain(n.inArea(name), fault.New(fault.Denied, "%s", why))
}

// stagedFile is an open stagedNode.
type stagedFile struct {
	*gofs.LoopbackFile
	closed func() // nil for a reader
}

// PassthroughFd declines: the area must see when each writer has finished.
func (f *stagedFile) PassthroughFd() (int, bool) { return 0, false }

// Ioctl declines: the backing disk's controls are not the mount's.
func (f *stagedFile) Ioctl(context.Context, uint32, uint64, []byte, []byte) (int32, syscall.Errno) {
	return 0, syscall.ENOTTY
}

func (f *stagedFile) Release(ctx context.Context) syscall.Errno {
	if f.closed != nil {
		defer f.closed()
	}
	return f.LoopbackFile.Release(ctx)
}

func forWriting(flags uint32) bool { return flags&syscall.O_ACCMODE != syscall.O_RDONLY }

// open wraps the handle that loopback returns, and tells the area of a writer.
func (n *stagedNode) open(ctx context.Context, flags uint32, loopback func(flags uint32) (gofs.FileHandle, syscall.Errno)) (gofs.FileHandle, uint32, syscall.Errno) {
	var file stagedFile
	var code syscall.Errno
	file.closed = n.writer.area.OpenForWriting(func() (uint64, bool) {
		var handle gofs.FileHandle
		if handle, code = loopback(flags &^ syscall.O_DIRECT); code != 0 {
			return 0, false
		}
		file.LoopbackFile = handle.(*gofs.LoopbackFile)
		var out fuse.AttrOut
		writing := forWriting(flags) && file.Getattr(ctx, &out) == 0
		return out.Ino, writing
	})
	if code != 0 {
		return nil, 0, code
	}
	if flags&syscall.O_ACCMODE == syscall.O_WRONLY {
		return &file, fuse.FOPEN_DIRECT_IO, 0 // spares a copy, and such a file can't be mapped anyway
	}
	return &file, 0, 0
}

func (n *stagedNode) Open(ctx context.Context, flags uint32) (gofs.FileHandle, uint32, syscall.Errno) {
	return n.open(ctx, flags, func(flags uint32) (gofs.FileHandle, syscall.Errno) {
		handle, _, code := n.LoopbackNode.Open(ctx, flags)
		return handle, code
	})
}

func (n *stagedNode) Create(ctx context.Context, name string, flags, mode uint32, out *fuse.EntryOut) (child *gofs.Inode, file gofs.FileHandle, fileFlags uint32, code syscall.Errno) {
	file, fileFlags, code = n.open(ctx, flags, func(flags uint32) (handle gofs.FileHandle, code syscall.Errno) {
		child, handle, _, code = n.LoopbackNode.Create(ctx, name, flags, mode, out)
		return handle, code
	})
	return child, file, fileFlags, code
}

func (n *stagedNode) Tmpfile(ctx context.Context, flags, mode uint32, out *fuse.EntryOut) (child *gofs.Inode, file gofs.FileHandle, fileFlags uint32, code syscall.Errno) {
	file, fileFlags, code = n.open(ctx, flags, func(flags uint32) (handle gofs.FileHandle, code syscall.Errno) {
		child, handle, _, code = n.LoopbackNode.Tmpfile(ctx, flags, mode, out)
		return handle, code
	})
	return child, file, fileFlags, code
}

// Symlink, Link and Mknod give the errno of a filesystem without them, on which
// tools fall back to copying.

func (*stagedNode) Symlink(context.Context, string, string, *fuse.EntryOut) (*gofs.Inode, syscall.Errno) {
	return nil, syscall.EPERM
}

func (*stagedNode) Link(context.Context, gofs.InodeEmbedder, string, *fuse.EntryOut) (*gofs.Inode, syscall.Errno) {
	return nil, syscall.EPERM
}

func (*stagedNode) Mknod(context.Context, string, uint32, uint32, *fuse.EntryOut) (*gofs.Inode, syscall.Errno) {
	return nil, syscall.EPERM
}

// staged is implemented by every node that is backed by the area.
type staged interface{ backed() *stagedNode }

func (n *stagedNode) backed() *stagedNode { return n }

func (n *stagedNode) Rename(ctx context.Context, name string, newParent gofs.InodeEmbedder, newName string, flags uint32) syscall.Errno {
	target, ok := newParent.(staged)
	if !ok {
		return syscall.EROFS
	}
	if target.backed().writer != n.writer {
		return syscall.EXDEV // another table's: mv copies
	}
	from, to := n.inArea(name), target.backed().inArea(newName)
	if _, intoAppend := newParent.(*appendDir); intoAppend && !temporary(newName) {
		if flags&^unix.RENAME_NOREPLACE != 0 {
			return syscall.EOPNOTSUPP
		}
		return n.writer.appendAs(ctx, newName, func(ctx context.Context, commit staging.Commit) error {
			return n.writer.area.Append(ctx, from, newName, commit)
		})
	}
	if strings.HasPrefix(to, staging.AppendDir) && !strings.HasPrefix(from, staging.AppendDir) {
		return target.backed().refuse(newName, "a temporary name is never committed; rename the batch to a plain name in @append")
	}
	dir := n.writer.area.Dir()
	return gofs.ToErrno(unix.Renameat2(unix.AT_FDCWD, path.Join(dir, from), unix.AT_FDCWD, path.Join(dir, to), uint(flags)))
}

// topNode is @staging or @append itself. Its mode and owner are what keep other
// users out, so they stay as they are whatever `cp -a` or rsync asks.
type topNode struct {
	stagedNode
	name string
}

func (w *writer) topNode(name string) topNode {
	return topNode{stagedNode{&gofs.LoopbackNode{RootData: w.backing}, w}, name}
}

// Getattr works before the node has a place in the tree.
func (n *topNode) Getattr(_ context.Context, _ gofs.FileHandle, out *fuse.AttrOut) syscall.Errno {
	var st syscall.Stat_t
	err := syscall.Stat(path.Join(n.writer.area.Dir(), n.name), &st)
	out.FromStat(&st)
	return gofs.ToErrno(err)
}

func (n *topNode) Setattr(ctx context.Context, f gofs.FileHandle, in *fuse.SetAttrIn, out *fuse.AttrOut) syscall.Errno {
	in.Valid &^= fuse.FATTR_MODE | fuse.FATTR_UID | fuse.FATTR_GID
	return n.stagedNode.Setattr(ctx, f, in, out)
}

// stagingDir is @staging.
type stagingDir struct{ topNode }
