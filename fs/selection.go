package fs

import (
	"context"
	"errors"
	"fmt"
	"math"
	"syscall"
	"time"

	"deltafs/delta"
	"deltafs/delta/expr"
	"deltafs/delta/fault"
	"deltafs/delta/view"
	"deltafs/export"
)

// selection names a view without holding it, so that the nodes in the kernel's
// caches keep no snapshot in memory.
type selection struct {
	table *table
	head
	side  side
	since int64  // the older version of a difference; -1 for the empty table
	where string // a filter on top, or empty
}

// side is the part of a difference that a selection takes, if any.
type side string

const (
	whole   side = ""
	added   side = "added"
	removed side = "removed"
)

// loaded is a selection's view in the forms that nodes need.
type loaded struct {
	selection
	view      *view.View
	tree      *export.Tree
	committed time.Time
}

type difference map[side]*view.View

// errRecreated is the answer for a node of a table that has since been replaced.
var errRecreated = fmt.Errorf("the table was deleted and created again; enter this directory afresh: %w", syscall.ESTALE)

// at selects a whole version.
func (t *table) at(h head) selection { return selection{table: t, head: h} }

// newest loads the current version.
func (t *table) newest(ctx context.Context) (*loaded, error) {
	h, err := t.current(ctx)
	if err != nil {
		return nil, err
	}
	return t.at(h).load(ctx)
}

// identity tells s from the other selections that the same name may stand for.
func (s selection) identity() string { return fmt.Sprint(s.generation, ".", s.version) }

func (s selection) checkGeneration() error {
	if s.generation != s.table.delta.Generation() {
		return errRecreated
	}
	return nil
}

func (s selection) load(ctx context.Context) (*loaded, error) {
	if err := s.checkGeneration(); err != nil {
		return nil, err
	}
	return s.table.server.trees.get(ctx, s, func(ctx context.Context) (*loaded, error) {
		v, err := s.buildView(ctx)
		if err != nil {
			return nil, err
		}
		committed, err := s.commitTime(ctx)
		if err != nil {
			return nil, err
		}
		return &loaded{s, v, export.NewTree(v, s.table.server.opts.Cache), committed}, s.checkGeneration()
	})
}

func (s selection) commitTime(ctx context.Context) (time.Time, error) {
	return s.table.delta.CommitTime(ctx, s.version)
}

func (s selection) buildView(ctx context.Context) (*view.View, error) {
	switch {
	case s.where != "":
		filter, err := parseFilter(s.where)
		if err != nil {
			return nil, err
		}
		s.where = ""
		base, err := s.load(ctx)
		if err != nil {
			return nil, err
		}
		filtered, err := base.view.Where(ctx, filter)
		if errors.Is(err, fault.Rejected) {
			err = fault.New(fault.Usage, "%w", err) // as for an expression that doesn't parse
		}
		return filtered, err
	case s.side != whole:
		both := s
		both.side = whole
		sides, err := s.table.server.diffs.get(ctx, both, both.diff)
		return sides[s.side], err
	default:
		// Whoever goes from one version to the next is likely to go on.
		snapshot, err := s.table.delta.Ahead(ctx, s.version, math.MaxInt64)
		if err != nil {
			return nil, err
		}
		return view.Of(snapshot), nil
	}
}

func (s selection) diff(ctx context.Context) (_ difference, err error) {
	var older *delta.Snapshot
	if s.since >= 0 {
		if older, err = s.table.delta.At(ctx, s.since); err != nil {
			return nil, err
		}
	}
	newer, err := s.table.delta.At(ctx, s.version)
	if err != nil {
		return nil, err
	}
	sides := difference{}
	sides[added], sides[removed], err = view.Diff(ctx, older, newer)
	return sides, err
}

func parseFilter(text string) (*expr.Expr, error) {
	filter, err := expr.Parse(text)
	if err != nil {
		return nil, fault.New(fault.Usage, "%w", err)
	}
	if filter.Volatile() {
		return nil, fault.New(fault.Usage, "a file's rows can't depend on when it is read; write the time out, as with $(date +%%F)")
	}
	return filter, nil
}
