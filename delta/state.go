package delta

import (
	"context"
	"fmt"
)

// A fileVisitor is given whole file actions, whose byte slices last only for the call.
type fileVisitor struct {
	add    func(*fileAction) error // nil if adds aren't wanted
	remove func(*fileAction) error
	// copyGroup, if set, may take those adds of a checkpoint's row group that stand, in place of visits to them.
	copyGroup func(p *parquetPart, group int, stands func(*fileAction) bool) (bool, error)
}

// A stateReader visits a snapshot's live files and tombstones, each once.
type stateReader func(fileVisitor) error

// readState calls use with a way to stream s's file actions from the log, which
// costs a checkpoint and the commits after it, and keeps nothing. If that
// checkpoint proves to be damaged, use is called again with an earlier one.
func (s *Snapshot) readState(ctx context.Context, use func(stateReader) error) error {
	t := s.Table
	hint, err := checkpointHint(ctx, t.store)
	if err != nil {
		return err
	}
	if _, err := t.refresh(ctx); err != nil {
		return err
	}
	if err := t.noteCheckpoint(ctx, hint); err != nil {
		return err
	}
	try := func(l *listing) error {
		if l == nil || l.generation != s.generation {
			return errRecreated(s)
		}
		var firstErr error
		for _, from := range l.starts(s.Version) {
			err := use(func(v fileVisitor) error { return newReconciler(s, v).replay(ctx, l, from) })
			if !isDamage(err) {
				return err
			}
			if firstErr == nil {
				firstErr = err
			}
		}
		if firstErr == nil {
			firstErr = l.whyNot(s.Version)
		}
		return fmt.Errorf("%s: %w", s, firstErr)
	}
	if err := try(t.known()); !isDamage(err) {
		return err
	}
	l, err := t.relist(ctx)
	if err != nil {
		return err
	}
	return try(l)
}

// Tombstones returns the removes that stand at this version: those that its
// checkpoint kept and those committed since, expired or not.
func (s *Snapshot) Tombstones(ctx context.Context) (removes []Remove, err error) {
	partitions := partitionMaps{}
	err = s.readState(ctx, func(read stateReader) error {
		removes = nil
		return read(fileVisitor{remove: func(f *fileAction) error {
			values, err := partitions.get(f.partitionValues)
			removes = append(removes, f.remove(values))
			return err
		}})
	})
	return removes, err
}
