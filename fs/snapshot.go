package fs

import (
	"context"
	"errors"
	"path"
	"syscall"
	"time"

	"deltafs/delta/fault"
	"deltafs/export"
)

// snapshotDir is a directory of one fixed view: its root or a partition.
type snapshotDir struct {
	selection
	path string
}

// viewEntry is the entry for a selection as a directory or, given a format, as one file.
func viewEntry(s selection, format *export.Format, ttl time.Duration) entry {
	if format != nil {
		return entry{file: oneFile{s, *format}, identity: s.identity(), ttl: ttl}
	}
	return entry{dir: &snapshotDir{selection: s}, identity: s.identity(), ttl: ttl}
}

// cutFormat splits a one-file extension off a name. The format is nil if there is none.
func cutFormat(name string) (stem string, format *export.Format) {
	ext := path.Ext(name)
	if f, ok := export.FormatOf(ext); ok && ext != "" {
		return name[:len(name)-len(ext)], &f
	}
	return name, nil
}

func (d *snapshotDir) modTime(ctx context.Context) (time.Time, time.Duration, error) {
	if err := d.checkGeneration(); err != nil {
		return time.Time{}, 0, err
	}
	committed, err := d.commitTime(ctx)
	return committed, forever, err
}

func (d *snapshotDir) lookup(ctx context.Context, name string) (entry, error) {
	if d.path == "" && name == whereName {
		return entry{dir: whereDir{sinceMount{d.table}, d.filtered}, ttl: forever}, nil
	}
	v, err := d.load(ctx)
	if err != nil {
		return entry{}, err
	}
	found, err := v.lookup(d.path, name)
	if err != nil {
		return entry{}, err
	}
	return d.entryOf(v, found), nil
}

func (d *snapshotDir) filtered(_ context.Context, _, filter string, format export.Format) (entry, error) {
	s := d.selection
	s.where = filter
	return viewEntry(s, &format, forever), nil
}

func (d *snapshotDir) list(ctx context.Context) (listing, error) {
	v, err := d.load(ctx)
	if err != nil {
		return listing{}, err
	}
	entries, err := v.tree.List(d.path)
	return listing{
		count: len(entries),
		at:    func(i int) (string, entry) { return entries[i].Name, d.entryOf(v, entries[i]) },
		fixed: true,
	}, err
}

func (d *snapshotDir) entryOf(v *loaded, e export.Entry) entry {
	if e.File == nil {
		return entry{dir: &snapshotDir{d.selection, path.Join(d.path, e.Name)}, ttl: forever, attrs: &attrs{modTime: v.committed}}
	}
	return entry{file: &dataFile{d, e.Name}, ttl: forever, attrs: knownAttrs(e.File)}
}

// lookup finds a name in the view's tree, or returns a bare ENOENT.
func (v *loaded) lookup(dir, name string) (export.Entry, error) {
	found, err := v.tree.Lookup(dir, name)
	if errors.Is(err, fault.NotFound) {
		err = syscall.ENOENT
	}
	return found, err
}

func knownAttrs(f *export.File) *attrs {
	if size, ok := f.KnownSize(); ok {
		return &attrs{size, f.ModTime()}
	}
	return nil
}

// dataFile is a Parquet file in a snapshot directory.
type dataFile struct {
	dir  *snapshotDir
	name string
}

func (f *dataFile) resolve(ctx context.Context) (*export.File, error) {
	v, err := f.dir.load(ctx)
	if err != nil {
		return nil, err
	}
	found, err := v.tree.Lookup(f.dir.path, f.name)
	return found.File, err
}

func (f *dataFile) stat(ctx context.Context) (attrs, error) {
	file, err := f.resolve(ctx)
	if err != nil {
		return attrs{}, err
	}
	return statData(ctx, file)
}

func (f *dataFile) open(ctx context.Context) (export.Content, error) {
	file, err := f.resolve(ctx)
	if err != nil {
		return nil, err
	}
	return file.Open(ctx)
}

func statData(ctx context.Context, file *export.File) (attrs, error) {
	size, err := file.Size(ctx)
	return attrs{size, file.ModTime()}, err
}
