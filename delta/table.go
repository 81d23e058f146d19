package delta

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"deltafs/delta/fault"
	"deltafs/delta/store"
)

// Options configure a Table.
type Options struct {
	// Opener opens checkpoints, data files and deletion vectors. The default is store.Direct.
	Opener store.Opener
}

// Table is a Delta table in a store. It makes requests only when called.
type Table struct {
	store  *store.Store
	opener store.Opener

	committers committers

	listTurn  gate // held while changing the listing
	refreshes atomic.Uint64
	refreshed uint64 // the number of the last refresh that succeeded; guarded by listTurn

	unproven atomic.Bool // some file was read without an ETag that shows it to be the one listed

	mu         sync.Mutex
	generation uint64
	listing    *listing  // nil while there is no table
	ledgers    []*ledger // least recently used first
	snapshots  *simplelru.LRU[int64, *Snapshot]
	id         string          // of the newest snapshot seen
	newest     int64           // its version
	timestamps map[int64]int64 // in-commit timestamps, or noTimestamp, by version
}

// New returns the table in s without looking at it, so it need not exist yet.
func New(s *store.Store, options Options) *Table {
	t := &Table{store: s, opener: options.Opener, listTurn: newGate(), timestamps: map[int64]int64{}}
	if t.opener == nil {
		t.opener = store.Direct
	}
	t.unproven.Store(s.IsLocal())
	t.snapshots, _ = simplelru.NewLRU[int64, *Snapshot](keptSnapshots, nil) // fails only on a size below 1
	return t
}

// Open returns the table in s, or fault.NotFound if there is none. It only lists
// the log: a version that can't be read fails when it is asked for.
func Open(ctx context.Context, s *store.Store, options Options) (*Table, error) {
	t := New(s, options)
	if _, err := t.Refresh(ctx); err != nil {
		return nil, err
	}
	return t, nil
}

// IsTable reports whether s has a log directory with anything in it, more cheaply than Open.
func IsTable(ctx context.Context, s *store.Store) (bool, error) {
	for _, err := range s.List(ctx, LogDir, store.ListOptions{NamesOnly: true}) {
		return err == nil, err
	}
	return false, nil
}

// Store returns the store whose root is the table's.
func (t *Table) Store() *store.Store { return t.store }

// Opener returns what opens the table's immutable files.
func (t *Table) Opener() store.Opener { return t.opener }

// Generation changes when the table is found to have been deleted or replaced.
// Whatever was learnt of its versions before then no longer holds.
func (t *Table) Generation() uint64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.generation
}

func (t *Table) known() *listing {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.listing
}

// Refresh looks for new commits, and returns the latest version. It sees every
// commit that was complete when it was called, at a cost that doesn't grow with the history.
func (t *Table) Refresh(ctx context.Context) (int64, error) {
	l, err := t.refresh(ctx)
	if err != nil {
		return -1, err
	}
	return l.latest, nil
}

func (t *Table) refresh(ctx context.Context) (*listing, error) {
	before := t.refreshes.Load()
	if err := t.listTurn.enter(ctx); err != nil {
		return nil, err
	}
	defer t.listTurn.leave()
	l := t.known()
	if l != nil && t.refreshed > before { // one that began after this call has done the work
		return l, nil
	}
	number := t.refreshes.Add(1)
	l, err := t.advance(ctx, l)
	if err == nil {
		t.refreshed = number
	}
	return l, err
}

// advance adds the newest files to l. The caller holds listTurn.
func (t *Table) advance(ctx context.Context, l *listing) (*listing, error) {
	if l == nil {
		return t.replaceListing(ctx, false, false)
	}
	objects, err := l.news(ctx, t.store)
	if err != nil {
		return nil, err
	}
	same, present := l.unchanged(objects)
	if same {
		return t.publish(l.with(objects)), nil
	}
	if present {
		return t.replaceListing(ctx, false, true)
	}
	replaced, err := t.wasReplaced(ctx, l)
	if err != nil {
		return nil, err
	}
	return t.replaceListing(ctx, false, replaced)
}

// wasReplaced tells why l's anchor is gone: either log cleanup has overtaken
// it, or the table was deleted.
func (t *Table) wasReplaced(ctx context.Context, l *listing) (bool, error) {
	now, err := New(t.store, Options{t.opener}).Latest(ctx)
	if errors.Is(err, fault.NotFound) || errors.Is(err, fault.Corrupt) || errors.Is(err, fault.Unsupported) {
		return true, nil
	} else if err != nil {
		return false, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return now.Version <= l.latest || now.Metadata.ID != t.id, nil
}

// replaceListing lists the log anew, forgetting everything first if the table was replaced.
func (t *Table) replaceListing(ctx context.Context, whole, replaced bool) (*listing, error) {
	if replaced {
		t.mu.Lock()
		t.generation++
		t.listing, t.ledgers, t.id, t.newest = nil, nil, "", 0
		t.snapshots.Purge()
		clear(t.timestamps)
		t.mu.Unlock()
	}
	l, err := listLog(ctx, t.store, whole)
	if err != nil {
		return nil, err
	}
	return t.publish(l), nil
}

func (t *Table) publish(l *listing) *listing {
	t.mu.Lock()
	defer t.mu.Unlock()
	l.generation, t.listing = t.generation, l
	return l
}

// relist lists the whole log, to learn of old versions or of files that have gone.
func (t *Table) relist(ctx context.Context) (*listing, error) {
	if err := t.listTurn.enter(ctx); err != nil {
		return nil, err
	}
	defer t.listTurn.leave()
	old := t.known()
	l, listErr := listLog(ctx, t.store, true)
	// Checking the old anchor after the listing shows that both are of one table.
	now, err := t.advance(ctx, old)
	switch {
	case err != nil:
		return nil, err
	case old == nil || now.generation != old.generation:
		return t.replaceListing(ctx, true, false)
	case listErr != nil:
		return nil, listErr
	case l.latest < now.latest:
		return t.advance(ctx, l)
	default:
		return t.publish(l), nil
	}
}

// wholeListing returns a listing of the log from its start, refreshed.
func (t *Table) wholeListing(ctx context.Context) (*listing, error) {
	l, err := t.refresh(ctx)
	if err != nil {
		return nil, err
	}
	if l.whole && len(l.commits) > 0 {
		// Cleanup takes the oldest commit first.
		if oldest, err := probe(ctx, t.store, nil, l.commits[0].version, l.commits[0].version+1); err != nil || oldest != nil {
			return l, err
		}
	}
	return t.relist(ctx)
}

// noteCheckpoint adds to the listing the checkpoint of a version that refreshes have already passed.
func (t *Table) noteCheckpoint(ctx context.Context, version int64) error {
	if err := t.listTurn.enter(ctx); err != nil {
		return err
	}
	defer t.listTurn.leave()
	l := t.known()
	if l == nil || version < 0 || version > l.latest || l.hasCheckpoint(version) {
		return nil
	}
	o, err := t.store.Stat(ctx, versionPrefix(version)+classicSuffix)
	objects := []store.Object{o}
	if errors.Is(err, fault.NotFound) {
		objects, err = listFrom(ctx, t.store, version)
	}
	if err != nil {
		return err
	}
	var parts []store.Object
	for _, o := range objects {
		if v, suffix, _ := splitLogKey(o.Key); v <= l.latest && suffix != commitSuffix {
			parts = append(parts, o)
		}
	}
	t.publish(l.with(parts))
	return nil
}

// LastSeen returns the newest version that the last refresh found, or -1. It does no I/O.
func (t *Table) LastSeen() int64 {
	if l := t.known(); l != nil {
		return l.latest
	}
	return -1
}
