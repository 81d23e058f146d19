package fs

import (
	"context"
	"errors"
	"hash/maphash"
	"path"
	"syscall"
	"time"

	"deltafs/delta/fault"
	"deltafs/export"
)

const (
	latestName = "@latest"
	// minTimeTTL keeps a tiny refresh interval from costing a look at the log for
	// each part of each path. It delays only the directories' mtimes.
	minTimeTTL = 50 * time.Millisecond
)

// latestDir is @latest or a partition in it. Its inode stays the same from
// version to version; which version it shows depends on who asks (see pins).
type latestDir struct {
	table *table
	path  string
}

func (d *latestDir) modTime(ctx context.Context) (time.Time, time.Duration, error) {
	// The kernel asks on its way to every file, also for a reader who is pinned to
	// a version that is fine. Trouble with the newest one is for a listing to report.
	h, err := d.table.known(ctx)
	var committed time.Time
	if err == nil {
		committed, err = d.table.at(h).commitTime(ctx)
	}
	ttl := max(minTimeTTL, d.table.ttl())
	if err != nil && !errors.Is(err, context.Canceled) {
		return d.table.server.started, ttl, nil
	}
	return committed, ttl, err
}

func (d *latestDir) list(ctx context.Context) (listing, error) {
	v, entries, err := d.step(ctx)
	if errors.Is(err, errNoPartition) {
		err = syscall.ENOENT
	}
	if err != nil {
		return listing{}, err
	}
	d.table.pins.names.add(v.head, d.path, entries)
	v.tree.ExpectReads(ctx, entries) // a size in the listing spares each open a lookup
	return listing{
		count: len(entries),
		at:    func(i int) (string, entry) { return entries[i].Name, d.entryOf(v, entries[i]) },
	}, nil
}

var errNoPartition = errors.New("not in this version")

// step lists the directory as part of one of the caller's walks, or begins one.
func (d *latestDir) step(ctx context.Context) (*loaded, []export.Entry, error) {
	t := d.table
	s := step{t.server.threads.observe(callerThread(ctx)), d.path}
	if h, ok := t.pins.continueWalk(s); ok {
		if v, entries, err := d.listAt(ctx, h); !errors.Is(err, errNoPartition) && !errors.Is(err, errRecreated) {
			return v, entries, err
		}
	}
	h, err := t.current(ctx)
	if err != nil {
		return nil, nil, err
	}
	v, entries, err := d.listAt(ctx, h)
	if err == nil {
		t.pins.beginWalk(s, h)
	}
	return v, entries, err
}

func (d *latestDir) listAt(ctx context.Context, h head) (*loaded, []export.Entry, error) {
	v, err := d.table.at(h).load(ctx)
	if err != nil {
		return nil, nil, err
	}
	entries, err := v.tree.List(d.path)
	if errors.Is(err, fault.NotFound) {
		err = errNoPartition
	}
	return v, entries, err
}

func (d *latestDir) lookup(ctx context.Context, name string) (entry, error) {
	if d.path == "" && name == whereName {
		return entry{dir: whereDir{sinceMount{d.table}, d.table.latestFile}, ttl: forever}, nil
	}
	v, found, err := d.find(ctx, name)
	if err != nil {
		return entry{}, err
	}
	return d.entryOf(v, found), nil
}

// find looks for a name in the version that the caller listed this directory in,
// then in the newest, then in the last one where anybody saw it listed.
func (d *latestDir) find(ctx context.Context, name string) (*loaded, export.Entry, error) {
	t := d.table
	for _, h := range t.pins.versionsListed(t.server.threads.processOf(callerThread(ctx)), d.path) {
		v, err := t.at(h).load(ctx)
		if err != nil {
			continue // the newest version may still have the file
		}
		if found, err := v.lookup(d.path, name); err == nil {
			return v, found, nil
		}
	}
	v, err := t.newest(ctx)
	if err != nil {
		return nil, export.Entry{}, err
	}
	found, err := v.lookup(d.path, name)
	if err == nil {
		return v, found, nil
	}
	h, ok := t.pins.names.lastListed(d.path, name)
	if !ok || h.generation != v.generation {
		return nil, export.Entry{}, err
	}
	if v, err = t.at(h).load(ctx); err != nil {
		return nil, export.Entry{}, err
	}
	found, err = v.lookup(d.path, name)
	return v, found, err
}

// entryOf lets the kernel keep names for a moment, which spares ls -l a request
// for each file. A name that outlives its version is meant to stay openable, and
// open catches one whose bytes differ between versions.
func (d *latestDir) entryOf(v *loaded, e export.Entry) entry {
	ttl := min(maxTTL, d.table.server.opts.Refresh)
	if e.File == nil {
		return entry{dir: &latestDir{d.table, path.Join(d.path, e.Name)}, ttl: ttl, attrs: &attrs{modTime: v.committed}}
	}
	id := e.File.ID()
	return entry{file: &latestData{d, v.head, e.Name, digestOf(id)}, identity: id, ttl: ttl, attrs: knownAttrs(e.File)}
}

// latestData is a Parquet file under @latest.
type latestData struct {
	dir  *latestDir
	seen head // a version that has it
	name string
	id   digest
}

// digest stands for a file's ID, which is too long to keep with every inode.
type digest [2]uint64

func digestOf(id string) digest {
	return digest{maphash.String(inodeSeeds[0], id), maphash.String(inodeSeeds[1], id)}
}

// resolve also reports whether the name means another file to the caller.
func (f *latestData) resolve(ctx context.Context) (file *export.File, replaced bool, err error) {
	// The caller's version is at hand; the one it was first seen in may be long gone.
	_, found, err := f.dir.find(ctx, f.name)
	if err == nil && found.File != nil && digestOf(found.File.ID()) == f.id {
		return found.File, false, nil
	}
	replaced = err == nil
	file, err = (&dataFile{&snapshotDir{f.dir.table.at(f.seen), f.dir.path}, f.name}).resolve(ctx)
	return file, replaced, err
}

func (f *latestData) stat(ctx context.Context) (attrs, error) {
	file, _, err := f.resolve(ctx)
	if err != nil {
		return attrs{}, err
	}
	return statData(ctx, file)
}

func (f *latestData) open(ctx context.Context) (export.Content, error) {
	file, replaced, err := f.resolve(ctx)
	if replaced {
		return nil, syscall.ESTALE // the kernel looks the name up again, for this caller
	}
	if err != nil {
		return nil, err
	}
	return file.Open(ctx)
}

func (f *latestData) opened(ctx context.Context) (closed func(thread), atOnce bool) {
	t := f.dir.table
	return t.pins.fileOpened(t.server.threads.processOf(callerThread(ctx)), f.dir.path), false
}
