package fs

import (
	"context"
	"errors"
	"os"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"deltafs/delta"
	"deltafs/delta/fault"
	"deltafs/delta/store"
)

// place is a directory of the source: a table's root, or a folder that may have
// tables below it. Which of the two is found out when it is entered.
type place struct {
	server *Server
	key    store.Key
	table  atomic.Pointer[table]
	folder atomic.Pointer[folder]
}

// folder is the subdirectories of a place that was no table when it was read.
type folder struct {
	names []string // sorted
	read  time.Time
}

func (p *place) modTime(context.Context) (time.Time, time.Duration, error) {
	return p.server.started, forever, nil
}

// resolve returns the table's root or the folder, as of since or later.
func (p *place) resolve(ctx context.Context, since time.Time) (directory, *folder, error) {
	if t := p.table.Load(); t != nil {
		return rootDir{sinceMount{t}}, nil, nil
	}
	if f := p.folder.Load(); f != nil && !f.read.Before(since) {
		return nil, f, nil
	}
	t, err := p.server.tableAt(ctx, p.key)
	if err == nil {
		p.table.Store(t)
		return p.resolve(ctx, since)
	}
	if !errors.Is(err, errNoTable) {
		return nil, nil, err
	}
	f, err := readFolder(ctx, p.server.opts.Source, p.key)
	if err == nil {
		p.folder.Store(f)
	}
	return nil, f, err
}

func readFolder(ctx context.Context, source *store.Store, key store.Key) (*folder, error) {
	f := &folder{read: time.Now()}
	for object, err := range source.List(ctx, key, store.ListOptions{NamesOnly: true}) {
		if err != nil {
			return nil, err
		}
		if name := path.Base(string(object.Key)); object.IsDir && !hiddenFolder(name) {
			f.names = append(f.names, name)
		}
	}
	slices.Sort(f.names)
	return f, nil
}

func hiddenFolder(name string) bool {
	return strings.HasPrefix(name, ".") || name == string(delta.LogDir)
}

func (p *place) lookup(ctx context.Context, name string) (entry, error) {
	// The kernel keeps asking on its way into a table. That must cost no request,
	// and work while the store is away.
	if _, open := p.server.ways.Load(p.childKey(name)); open && p.table.Load() == nil {
		return p.child(name), nil
	}
	asked := time.Now()
	// A name that the last reading lacks may be a table that was created just now.
	for _, since := range []time.Time{asked.Add(-p.server.opts.Refresh), asked} {
		root, f, err := p.resolve(ctx, since)
		if err != nil {
			return entry{}, err
		}
		if root != nil {
			return root.lookup(ctx, name)
		}
		if _, ok := slices.BinarySearch(f.names, name); ok {
			return p.child(name), nil
		}
		if hiddenFolder(name) {
			break
		}
	}
	return entry{}, syscall.ENOENT
}

func (p *place) childKey(name string) store.Key { return store.Key(path.Join(string(p.key), name)) }

func (p *place) child(name string) entry {
	return entry{
		dir:   &place{server: p.server, key: p.childKey(name)},
		ttl:   min(maxTTL, p.server.opts.Refresh),
		attrs: &attrs{modTime: p.server.started},
	}
}

func (p *place) list(ctx context.Context) (listing, error) {
	root, f, err := p.resolve(ctx, time.Now().Add(-p.server.opts.Refresh))
	switch {
	case err != nil:
		return listing{}, err
	case root != nil:
		return root.list(ctx)
	}
	return listing{count: len(f.names), at: func(i int) (string, entry) { return f.names[i], p.child(f.names[i]) }}, nil
}

var errNoTable = errors.New("no table here")

// tableAt opens the table at key, once, or returns errNoTable.
func (s *Server) tableAt(ctx context.Context, key store.Key) (*table, error) {
	return s.tables.get(ctx, key, func(ctx context.Context) (*table, error) {
		began := time.Now()
		opened, err := s.openTable(ctx, key)
		if err != nil {
			return nil, err
		}
		t := &table{server: s, key: key, delta: opened, pins: pins{refresh: s.opts.Refresh}}
		t.times, _ = lru.New[string, head](keptTimes) // fails only for a size below 1
		// Opening has just read the log, which counts as the first look.
		t.head = head{opened.Generation(), opened.LastSeen()}
		t.look = &look{began: began, done: make(chan struct{}), head: t.head}
		close(t.look.done)
		if s.opts.Writes != nil {
			if t.writable, err = s.opts.Writes.attach(ctx, t); err != nil {
				return nil, err
			}
		}
		for dir := path.Clean(string(key)); dir != "."; dir = path.Dir(dir) {
			s.ways.Store(store.Key(dir), true)
		}
		return t, nil
	})
}

// openTable spares the source, which usually is a table, the request that asks whether it is one.
func (s *Server) openTable(ctx context.Context, key store.Key) (*delta.Table, error) {
	location := s.opts.Source
	if key != "" {
		location = location.Sub(key)
	} else if t, err := s.opts.OpenTable(ctx, location); !errors.Is(err, fault.NotFound) {
		return t, err
	}
	found, err := delta.IsTable(ctx, location)
	if err != nil {
		return nil, err
	}
	if !found {
		return nil, errNoTable
	}
	return s.opts.OpenTable(ctx, location)
}

// maxProbes is how many folders a mount reads before it takes it on trust that
// there are tables further down.
func maxProbes(source *store.Store) int {
	if source.IsLocal() {
		return 20_000
	}
	return 64
}

// check refuses a source that is certain to have no table, which is nearly
// always a mistyped path.
func (p *place) check(ctx context.Context) error {
	root, top, err := p.resolve(ctx, time.Now())
	if err != nil {
		return err
	}
	if root != nil {
		go p.table.Load().warmUp()
		return nil
	}
	source := p.server.opts.Source
	queue := slices.DeleteFunc(slices.Clone(top.names), isPartition)
	for i := 0; i < len(queue); i++ {
		key := store.Key(queue[i])
		// A folder that can't be read is for whoever enters it to find.
		if found, err := delta.IsTable(ctx, source.Sub(key)); found || err != nil || i == maxProbes(source) {
			return ctx.Err()
		}
		f, err := readFolder(ctx, source, key)
		if err != nil {
			return ctx.Err()
		}
		for _, name := range f.names {
			if !isPartition(name) {
				queue = append(queue, path.Join(queue[i], name))
			}
		}
	}
	return noTableIn(source)
}

func noTableIn(source *store.Store) error {
	if local, ok := source.LocalPath(""); ok {
		if _, err := os.Stat(local); err != nil {
			return fault.New(fault.NotFound, "no Delta table at %s: %w; check the path", source, errors.Unwrap(err))
		}
	}
	return fault.New(fault.NotFound, "%s is not a Delta table (it has no commits in _delta_log), nor a folder of tables; check the path, or make one with \"deltafs create\"", source)
}

// warmUp loads the newest version while the kernel mounts, and logs any trouble with it.
func (t *table) warmUp() {
	if _, err := t.newest(t.server.life); err != nil {
		_ = t.explain(latestName, err)
	}
}

// isPartition recognizes a directory of plain partitioned Parquet, where no table is to be expected.
func isPartition(name string) bool { return strings.Contains(name, "=") }
