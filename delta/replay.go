package delta

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/go-faster/jx"

	"deltafs/delta/store"
)

// A fileVisitor is given whole file actions, whose byte slices last only for the call.
type fileVisitor struct {
	add    func(*fileAction) error // nil if adds aren't wanted
	remove func(*fileAction) error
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
			err := use(func(v fileVisitor) error { return t.replayBackward(ctx, l, from, s.Version, s.reconcile(v)) })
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

// reconcile passes on, of actions that come newest first, those that stand in s.
func (s *Snapshot) reconcile(v fileVisitor) fileVisitor {
	added, removed := make([]bool, s.counts.entries), map[FileID]bool{}
	reconciled := fileVisitor{remove: func(f *fileAction) error {
		id := fileID(store.URI(f.path), f.dv)
		if _, live := s.find(id); live || removed[id] {
			return nil
		}
		removed[id] = true
		return v.remove(f)
	}}
	if v.add != nil {
		reconciled.add = func(f *fileAction) error {
			entry, live := s.find(fileID(store.URI(f.path), f.dv))
			if !live || added[entry] {
				return nil
			}
			added[entry] = true
			return v.add(f)
		}
	}
	return reconciled
}

// replayBackward visits the file actions from a version back to a start.
func (t *Table) replayBackward(ctx context.Context, l *listing, from start, version int64, v fileVisitor) error {
	commits, _ := l.between(from.version, version)
	files := make([]store.Object, 0, len(commits))
	for _, commit := range slices.Backward(commits) {
		files = append(files, store.Object{Key: CommitKey(commit.version), Size: commit.size})
	}
	if err := t.visitJSON(ctx, files, v); err != nil || from.checkpoint == nil {
		return err
	}
	for _, part := range from.checkpoint.parts {
		sidecars, err := t.sidecarsOf(ctx, part)
		if err != nil {
			return err
		}
		for _, o := range append(sidecars, part) {
			if isJSON(o) {
				err = t.visitJSON(ctx, []store.Object{o}, v)
			} else {
				err = t.withPart(ctx, o, func(p *parquetPart) error { return p.visit(ctx, v) })
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *parquetPart) visit(ctx context.Context, v fileVisitor) error {
	for group := range p.File.RowGroups() {
		if err := p.eachRemove(ctx, group, v.remove); err != nil {
			return err
		}
		if v.add == nil {
			continue
		}
		err := p.eachAdd(ctx, group, true, func(f *fileAction) error {
			if f == nil {
				return nil
			}
			return v.add(f)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

type visitedAction struct {
	fileAction
	visit func(*fileAction) error
}

// visitJSON reads files in parallel, and visits each one's actions from its last line to its first.
func (t *Table) visitJSON(ctx context.Context, files []store.Object, v fileVisitor) error {
	return inOrder(ctx, len(files), readers(t.store), func(ctx context.Context, i int) ([]visitedAction, error) {
		return readJSON(ctx, t.store, files[i].Key, files[i].Size, v.collect)
	}, func(_ int, actions []visitedAction) error {
		for i := range slices.Backward(actions) {
			if err := actions[i].visit(&actions[i].fileAction); err != nil {
				return err
			}
		}
		return nil
	})
}

func (v fileVisitor) collect(r io.Reader) (actions []visitedAction, err error) {
	var f fileAction
	err = scanActions(r, func(d *jx.Decoder, name []byte) error {
		visit, isAdd := v.remove, string(name) == "add"
		if isAdd {
			visit = v.add
		}
		if visit == nil || !isAdd && string(name) != "remove" {
			return d.Skip()
		}
		err := f.decode(d, isAdd, true)
		kept := f
		kept.path, kept.partitionValues, kept.stats = bytes.Clone(f.path), bytes.Clone(f.partitionValues), bytes.Clone(f.stats)
		actions = append(actions, visitedAction{kept, visit})
		return err
	})
	return actions, err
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
