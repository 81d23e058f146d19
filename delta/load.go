package delta

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"

	"deltafs/delta/ahead"
	"deltafs/delta/fault"
	"deltafs/delta/store"
)

// Latest refreshes the table and returns its newest version.
func (t *Table) Latest(ctx context.Context) (*Snapshot, error) {
	for {
		l, err := t.refresh(ctx)
		if err != nil {
			return nil, err
		}
		s, err := t.At(ctx, l.latest)
		if t.Generation() == l.generation {
			return s, err
		}
	}
}

// At returns a version. It is fault.NotFound if that is yet to be committed or
// has been cleaned out of the log, and fault.Corrupt or fault.Unsupported if it
// can't be read correctly.
func (t *Table) At(ctx context.Context, version int64) (*Snapshot, error) {
	for {
		if s, err := t.held(version); s != nil || err != nil {
			return s, err
		}
		l := t.known()
		var err error
		if l == nil || version > l.latest {
			if l, err = t.refresh(ctx); err != nil {
				return nil, err
			}
		}
		if version < 0 || version > l.latest {
			return nil, fault.New(fault.NotFound, "table %s has no version %d: the latest is %d", t.store, version, l.latest)
		}
		built, err := t.build(ctx, l, version)
		if isDamage(err) && !errors.Is(err, fault.TooLarge) { // the listing may be partial, or out of date
			if l, err = t.relist(ctx); err != nil {
				return nil, err
			}
			built, err = t.build(ctx, l, version)
		}
		if err != nil {
			return nil, fmt.Errorf("table %s, version %d: %w", t.store, version, err)
		}
		if sound, err := t.stillIn(ctx, l.generation); err != nil {
			return nil, err
		} else if sound {
			return t.hand(built, l.generation, version)
		}
	}
}

// stillIn reports whether all that has been read of the log is of the table that
// was listed in a generation. Unless the store has shown each file to be the one
// listed, that takes another look, to see that the table is still in place.
func (t *Table) stillIn(ctx context.Context, generation uint64) (bool, error) {
	if t.unproven.Load() {
		if _, err := t.refresh(ctx); err != nil {
			return false, err
		}
	}
	return t.Generation() == generation, nil
}

// storeFor returns the store through which to read a listed file of the log into a ledger.
func (t *Table) storeFor(o store.Object) *store.Store {
	return t.store.WatchETags(func(etag string) {
		if etag == "" || etag != o.ETag {
			t.unproven.Store(true)
		}
	})
}

// Ahead is At for a caller that will go on to each version up to last. It reads
// their commits in parallel, and keeps to one ledger, within which Changed is cheap.
func (t *Table) Ahead(ctx context.Context, version, last int64) (*Snapshot, error) {
	const window = 256
	if s, err := t.held(version); s != nil || err != nil {
		return s, err
	}
	previous, _ := t.held(version - 1)
	if l := t.known(); previous != nil && l != nil && l.generation == previous.generation && version <= l.latest {
		upTo := min(last, l.latest, version+window)
		if _, whole := l.between(version-1, upTo); whole {
			// A failure is left for At, which may find a way round it.
			_ = t.extend(ctx, l, previous.ledger, nil, upTo)
			tip := previous.ledger.tip()
			if sound, _ := t.stillIn(ctx, l.generation); sound {
				previous.ledger.check(tip)
			}
		}
	}
	return t.At(ctx, version)
}

func isDamage(err error) bool {
	return errors.Is(err, fault.Corrupt) || errors.Is(err, fault.NotFound) || errors.Is(err, fault.TooLarge)
}

// reload builds s's version anew from the files that the log has now.
func (t *Table) reload(ctx context.Context, s *Snapshot) (*Snapshot, error) {
	t.mu.Lock()
	for _, l := range slices.Clone(t.ledgers) {
		if l.base <= s.ledger.base {
			t.drop(l)
		}
	}
	t.mu.Unlock()
	fresh, err := t.At(ctx, s.Version)
	if err == nil && fresh.generation != s.generation {
		return nil, errRecreated(s)
	}
	return fresh, err
}

func errRecreated(s *Snapshot) error {
	return fault.New(fault.Conflict, "%s: the table has since been deleted or replaced", s)
}

// startsFor is listing.starts, after a ledger in memory if extending that is cheapest.
func (t *Table) startsFor(l *listing, version int64) []start {
	starts := l.starts(version)
	t.mu.Lock()
	ledgers := slices.Clone(t.ledgers)
	t.mu.Unlock()
	best := start{version: -1}
	for _, held := range ledgers {
		if tip := min(held.tip(), version); held.base <= tip && (tip > best.version || tip == best.version && held.base > best.ledger.base) {
			best = start{version: tip, ledger: held}
		}
	}
	commits, ok := l.between(best.version, version)
	if best.ledger == nil || !ok {
		return starts
	}
	if len(starts) > 0 && starts[0].version > best.version {
		if saved := commits[:starts[0].version-best.version]; starts[0].checkpoint.cheaperThan(saved) {
			return starts
		}
	}
	return append([]start{best}, starts...)
}

// build returns a ledger that holds a version, trying each start until one works.
func (t *Table) build(ctx context.Context, l *listing, version int64) (*ledger, error) {
	var firstErr error
	floor := int64(-1) // starts below this need a commit that is known to be damaged
	for _, from := range t.startsFor(l, version) {
		if from.version < floor {
			continue
		}
		built, err := t.replay(ctx, l, from, version)
		if !isDamage(err) {
			return built, err
		}
		if tip := built.tip(); tip >= built.base {
			floor = tip + 1
		}
		if firstErr == nil {
			firstErr = err
		}
	}
	if firstErr != nil {
		return nil, fault.New(kindOfDamage(firstErr), "%v", firstErr)
	}
	return nil, l.whyNot(version)
}

// kindOfDamage keeps a missing part of the log from reading as a missing version.
func kindOfDamage(err error) fault.Kind {
	if errors.Is(err, fault.TooLarge) {
		return fault.TooLarge
	}
	return fault.Corrupt
}

// replay extends a start to a version. Even on failure it returns the ledger,
// which keeps the versions before the fault.
func (t *Table) replay(ctx context.Context, l *listing, from start, version int64) (*ledger, error) {
	held := from.ledger
	if held == nil {
		held = t.ledgerAt(max(from.version, 0), l.generation)
	}
	for {
		if err := t.extend(ctx, l, held, from.checkpoint, version); err != nil || held.tip() >= version {
			t.keep(held, l.generation)
			return held, err
		}
		if fresh := held.compacted(); fresh.base <= version { // or else someone has just extended it past the version
			held = fresh
		}
	}
}

// largeChange is how many adds take far longer to read than a collection does.
const largeChange = 1 << 19

// extend applies commits to a ledger until it has a version, or is bloated.
func (t *Table) extend(ctx context.Context, l *listing, held *ledger, c *checkpoint, version int64) error {
	if err := held.turn.enter(ctx); err != nil {
		return err
	}
	defer held.turn.leave()
	// The commits after a checkpoint are read while it is.
	var steps []commitFile
	tip, fromCheckpoint := held.tip(), c != nil && held.tip() < held.base
	if fromCheckpoint {
		steps, tip = []commitFile{{version: held.base}}, held.base
	}
	if tip < version {
		commits, _ := l.between(tip, version)
		steps = append(steps, commits...)
	}
	read := func(ctx context.Context, i int) (*change, error) {
		if i == 0 && fromCheckpoint {
			return t.readCheckpoint(ctx, c)
		}
		return t.readChange(ctx, steps[i].object())
	}
	next := steps
	for content, err := range ahead.InOrder(ctx, len(steps), readers(t.store), read, nil) {
		if err != nil || held.bloated() {
			return err
		}
		if content.adds() > largeChange {
			// The buffers that read it go before its index is made. A pool keeps them through one collection.
			runtime.GC()
			debug.FreeOSMemory()
		}
		held.apply(next[0].version, content)
		next = next[1:]
	}
	return nil
}

// Next returns the version after s, without reading the log. The commit must be
// the one that the log durably holds for that version, and must not change afterwards.
func (s *Snapshot) Next(c *Commit) (*Snapshot, error) {
	content, err := changeOf(c)
	if err != nil {
		return nil, err
	}
	l := s.ledger
	if l.bloated() {
		if fresh := l.compacted(); fresh.base == s.Version {
			l = fresh
		}
	}
	l.apply(s.Version+1, content)
	return s.Table.hand(l, s.generation, s.Version+1)
}
