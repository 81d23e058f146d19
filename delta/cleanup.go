package delta

import (
	"context"
	"sort"
	"strings"
	"time"

	"deltafs/delta/ahead"
	"deltafs/delta/store"
)

// ExpiredLog is the part of a log that may be deleted.
type ExpiredLog struct {
	// Files are in the order in which to delete them: oldest first, then sidecars and temporary files.
	Files []store.Object
	// Earliest is the first version that the log can rebuild without them. It is 0 if none would be lost.
	Earliest int64

	checkpoint *checkpoint
}

// ExpiredLog finds the log files that have outlived the retention set by s's
// properties, and that no version current since keepSince needs. It deletes nothing.
//
// The versions kept must start with a checkpoint, which is read to be sure of it.
func (s *Snapshot) ExpiredLog(ctx context.Context, now, keepSince time.Time) (*ExpiredLog, error) {
	t, expired := s.Table, &ExpiredLog{}
	if !s.Config.LogCleanup {
		return expired, nil
	}
	cutoff := now.Add(-s.Config.LogRetention).UTC().Truncate(Day)
	if keepSince.Before(cutoff) {
		cutoff = keepSince
	}
	l, err := t.relist(ctx)
	if err != nil {
		return nil, err
	}
	if l.generation != s.generation {
		return nil, errRecreated(s)
	}
	last, err := t.lastExpired(ctx, l, cutoff)
	if err != nil {
		return nil, err
	}
	for _, from := range l.starts(min(last, s.Version)) {
		if from.checkpoint == nil || from.version < s.Config.ProtectedCheckpoint || from.version <= l.oldest() {
			break
		}
		if _, err := t.readCheckpoint(ctx, from.checkpoint); isDamage(err) {
			continue
		} else if err != nil {
			return nil, err
		}
		expired.Earliest, expired.checkpoint = from.version, from.checkpoint
		break
	}
	if expired.checkpoint != nil {
		if err := expired.addEntries(ctx, t.store); err != nil {
			return nil, err
		}
	}
	finished := now.UTC().Truncate(Day).Add(-Day) // whatever was being written then
	if err := expired.addSidecars(ctx, t, l, finished); err != nil {
		return nil, err
	}
	return expired, expired.addAbandoned(ctx, t.store, finished)
}

func (l *listing) oldest() int64 {
	oldest := l.latest
	if len(l.commits) > 0 {
		oldest = l.commits[0].version
	}
	if len(l.checkpoints) > 0 {
		oldest = min(oldest, l.checkpoints[0].version)
	}
	return oldest
}

// lastExpired returns the version that was current at the cutoff, or -1.
func (t *Table) lastExpired(ctx context.Context, l *listing, cutoff time.Time) (int64, error) {
	c, err := t.clock(ctx, l)
	if err != nil {
		return -1, err
	}
	// Times rise within each era, and the search must end in the earlier one if that has a recent commit.
	split, _ := l.search(c.since)
	recent := func(i int) bool {
		committed, failed := c.shown(ctx, l.commits[i].version)
		if err == nil {
			err = failed
		}
		return committed.After(cutoff)
	}
	kept := sort.Search(split, recent)
	if kept == split {
		kept += sort.Search(len(l.commits)-split, func(i int) bool { return recent(split + i) })
	}
	// A kept commit whose time was raised keeps the commits that raised it.
	for kept > 0 && kept < split && l.commits[kept].time != l.commits[kept].modTime {
		kept--
	}
	if kept == 0 {
		return -1, err
	}
	return l.commits[kept-1].version, err
}

func (e *ExpiredLog) addEntries(ctx context.Context, s *store.Store) error {
	for o, err := range s.List(ctx, LogDir, store.ListOptions{}) {
		if err != nil {
			return err
		}
		version, suffix, ok := splitLogKey(o.Key)
		if !ok || o.IsDir {
			continue
		}
		if version > e.Earliest {
			break
		}
		_, parts := checkpointPart(suffix)
		if strings.HasSuffix(suffix, ".compacted.json") || version < e.Earliest && (parts > 0 || suffix == commitSuffix || suffix == ".crc") {
			e.Files = append(e.Files, o)
		}
	}
	return nil
}

// addSidecars adds those that no remaining checkpoint names, and that are too old to belong to one being written.
func (e *ExpiredLog) addSidecars(ctx context.Context, t *Table, l *listing, cutoff time.Time) error {
	var old []store.Object
	for o, err := range t.store.List(ctx, sidecarDir, store.ListOptions{}) {
		if err != nil {
			return err
		}
		if !o.IsDir && o.ModTime.Before(cutoff) && strings.HasSuffix(string(o.Key), ".parquet") {
			old = append(old, o)
		}
	}
	if old == nil {
		return nil
	}
	named, remaining := map[store.Key]bool{}, l.checkpoints[len(l.checkpointsUpTo(e.Earliest-1)):]
	read := func(ctx context.Context, i int) ([]store.Object, error) {
		return t.sidecarsOf(ctx, remaining[i].parts[0])
	}
	for sidecars, err := range ahead.InOrder(ctx, len(remaining), readers(t.store), read, nil) {
		if isDamage(err) { // any of them may be that checkpoint's
			return nil
		} else if err != nil {
			return err
		}
		for _, o := range sidecars {
			named[o.Key] = true
		}
	}
	for _, o := range old {
		if !named[o.Key] {
			e.Files = append(e.Files, o)
		}
	}
	return nil
}

// addAbandoned adds what crashes have left of local commits and checkpoints.
func (e *ExpiredLog) addAbandoned(ctx context.Context, s *store.Store, cutoff time.Time) error {
	if !s.IsLocal() {
		return nil
	}
	for o, err := range s.List(ctx, LogDir, store.ListOptions{Recursive: true}) {
		if err != nil {
			return err
		}
		if !o.IsDir && store.IsHiddenTemp(o.Key) && o.ModTime.Before(cutoff) {
			e.Files = append(e.Files, o)
		}
	}
	return nil
}

// DeleteExpiredLog deletes what ExpiredLog found. If it fails part way, every
// version that was to be kept can still be read.
func (t *Table) DeleteExpiredLog(ctx context.Context, e *ExpiredLog) error {
	if len(e.Files) == 0 {
		return nil
	}
	if c := e.checkpoint; c != nil {
		if err := t.pointAt(ctx, Checkpoint{Version: c.version, Path: c.parts[0].Key, Existed: true}); err != nil {
			return err
		}
	}
	keys := make([]store.Key, len(e.Files))
	for i, o := range e.Files {
		keys[i] = o.Key
	}
	// Whoever finds the oldest commit gone lists the log again.
	for _, batch := range [][]store.Key{keys[:1], keys[1:]} {
		if err := t.store.Delete(ctx, batch); err != nil {
			return err
		}
	}
	_, err := t.relist(ctx)
	return err
}
