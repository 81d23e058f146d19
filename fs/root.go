package fs

import (
	"context"
	_ "embed"
	"maps"
	"slices"
	"syscall"

	gofs "github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"
)

var (
	//go:embed readme/reading.txt
	readmeReading string
	//go:embed readme/writing.txt
	readmeWriting string
)

// rootDir is the top of one table's layout.
type rootDir struct{ sinceMount }

func (d rootDir) list(ctx context.Context) (listing, error) {
	names := slices.AppendSeq([]string{"README", latestName, "@v", "@ts", "@diff", "@info"}, maps.Keys(d.writable))
	slices.Sort(names)
	return listNames(ctx, d, names...)
}

func (d rootDir) lookup(ctx context.Context, name string) (entry, error) {
	switch name {
	case "README":
		text := readmeReading
		if len(d.writable) > 0 {
			text += readmeWriting
		}
		return textEntry([]byte(text), "", d.server.started, forever), nil
	case latestName:
		return entry{dir: &latestDir{table: d.table}, ttl: forever}, nil
	case "@v":
		return entry{dir: versionsDir(d), ttl: forever}, nil
	case "@ts":
		return entry{dir: timesDir(d), ttl: forever}, nil
	case "@diff":
		return entry{dir: diffsDir(d), ttl: forever}, nil
	case "@info":
		return entry{dir: infoDir(d), ttl: forever}, nil
	}
	if stem, format := cutFormat(name); stem == latestName {
		return d.latestFile(ctx, name, "", *format)
	}
	if writable, ok := d.writable[name]; ok {
		return entry{writable: writable}, nil
	}
	return entry{}, syscall.ENOENT
}

// installWritable returns the inode of one of the write side's entries under root.
func (t *table) installWritable(ctx context.Context, root *gofs.Inode, writable gofs.InodeEmbedder, out *fuse.EntryOut) (*gofs.Inode, error) {
	var found fuse.AttrOut
	if code := writable.(gofs.NodeGetattrer).Getattr(ctx, nil, &found); code != 0 {
		return nil, code
	}
	out.Attr = found.Attr
	out.SetAttrTimeout(found.Timeout())
	out.SetEntryTimeout(forever)

	t.installing.Lock()
	defer t.installing.Unlock()
	t.root.Store(root)
	return root.NewPersistentInode(ctx, writable, gofs.StableAttr{Mode: found.Mode, Ino: found.Ino}), nil
}
