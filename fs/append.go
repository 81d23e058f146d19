package fs

import (
	"context"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"

	gofs "github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"deltafs/staging"
)

// appendDir is @append. Its temporary names are ordinary staged files. Any other
// name is an appendFile: a Parquet file being written, or the receipt of one.
type appendDir struct{ topNode }

// temporarySuffixes are what tools call a file until they rename it into place.
var temporarySuffixes = []string{".tmp", ".temp", ".part", ".partial", ".filepart", ".crdownload", ".inprogress"}

func temporary(name string) bool {
	return name[0] == '.' || name[0] == '_' || slices.Contains(temporarySuffixes, path.Ext(name))
}

func isParquetName(name string) bool { return strings.EqualFold(path.Ext(name), ".parquet") }

const onlyParquet = "only *.parquet files can be written in @append, because nothing shows when a text file " +
	"or a directory is complete; write it in @staging, then mv it to @append"

// file returns the node that the kernel knows by that name, if it is an appendFile.
func (d *appendDir) file(name string) *appendFile {
	if child := d.GetChild(name); child != nil {
		f, _ := child.Operations().(*appendFile)
		return f
	}
	return nil
}

// nodeCount makes the identities of nodes that nothing else tells apart.
var nodeCount atomic.Uint64

func (d *appendDir) newFile(ctx context.Context, name string) *appendFile {
	f := &appendFile{writer: d.writer}
	d.NewInode(ctx, f, inodeID(d.StableAttr(), name, strconv.FormatUint(nodeCount.Add(1), 10), syscall.S_IFREG))
	return f
}

func (d *appendDir) Lookup(ctx context.Context, name string, out *fuse.EntryOut) (*gofs.Inode, syscall.Errno) {
	if temporary(name) {
		return d.topNode.Lookup(ctx, name, out)
	}
	f := d.file(name)
	if f == nil {
		f = d.newFile(ctx, name)
	}
	found, code := f.attrs(name)
	if code != 0 {
		return nil, code
	}
	found.fill(&out.Attr, fileMode)
	return f.EmbeddedInode(), 0
}

func (d *appendDir) OpendirHandle(context.Context, uint32) (gofs.FileHandle, uint32, syscall.Errno) {
	modes := map[string]uint32{}
	for _, dir := range []string{path.Join(d.writer.area.Dir(), staging.AppendDir), d.writer.area.ReceiptPath("")} {
		entries, err := os.ReadDir(dir)
		if err != nil {
			return nil, 0, gofs.ToErrno(err)
		}
		for _, entry := range entries {
			modes[entry.Name()] = syscall.S_IFREG
			if entry.IsDir() {
				modes[entry.Name()] = syscall.S_IFDIR
			}
		}
	}
	for name := range d.Children() {
		if f := d.file(name); f != nil && f.beingWritten() {
			modes[name] = syscall.S_IFREG
		}
	}
	return listedDir(modes), 0, 0
}

func (d *appendDir) Create(ctx context.Context, name string, flags, mode uint32, out *fuse.EntryOut) (*gofs.Inode, gofs.FileHandle, uint32, syscall.Errno) {
	if temporary(name) {
		return d.topNode.Create(ctx, name, flags, mode, out)
	}
	if !isParquetName(name) {
		return nil, nil, 0, d.refuse(name, onlyParquet)
	}
	f := d.newFile(ctx, name)
	handle := f.open(name, true)
	found, _ := f.attrs(name)
	found.fill(&out.Attr, fileMode)
	return f.EmbeddedInode(), handle, fuse.FOPEN_DIRECT_IO, 0
}

func (d *appendDir) Mkdir(ctx context.Context, name string, mode uint32, out *fuse.EntryOut) (*gofs.Inode, syscall.Errno) {
	if temporary(name) {
		return d.topNode.Mkdir(ctx, name, mode, out)
	}
	return nil, d.refuse(name, onlyParquet)
}

func (d *appendDir) Unlink(ctx context.Context, name string) syscall.Errno {
	if temporary(name) {
		return d.topNode.Unlink(ctx, name)
	}
	err := os.Remove(d.writer.area.ReceiptPath(name))
	if f := d.file(name); f != nil && f.beingWritten() {
		f.unlinked.Store(true)
		return 0
	}
	return gofs.ToErrno(err)
}

// Rename of an appendFile never commits: the commit belongs to the file, not its name.
func (d *appendDir) Rename(ctx context.Context, name string, newParent gofs.InodeEmbedder, newName string, flags uint32) syscall.Errno {
	if temporary(name) {
		return d.topNode.Rename(ctx, name, newParent, newName, flags)
	}
	f := d.file(name)
	writing := f != nil && f.beingWritten()
	if newParent.EmbeddedInode() != d.EmbeddedInode() || temporary(newName) || flags&gofs.RENAME_EXCHANGE != 0 || writing && !isParquetName(newName) {
		return d.refuse(name, "a receipt has no content, and a file being written commits when closed; either can only take another name in @append")
	}
	if err := os.Rename(d.writer.area.ReceiptPath(name), d.writer.area.ReceiptPath(newName)); !writing {
		return gofs.ToErrno(err)
	}
	return 0
}
