package restore

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"deltafs/delta"
	"deltafs/delta/change"
	"deltafs/delta/column"
	"deltafs/delta/fault"
	"deltafs/delta/view"
)

// UndoResult is what Undo did.
type UndoResult struct {
	Version      int64 `json:"version"`
	Undone       int64 `json:"undone"`
	RowsRemoved  int64 `json:"rows_removed"`
	RowsRestored int64 `json:"rows_restored"`
}

const undoOperation = "UNDO"

// Undo makes one commit that takes out the rows that a version added, and puts
// back those it removed. Later work is kept, however the files have been
// rearranged. It fails with fault.Rejected if a row to take out has since
// changed, or if the version has been reversed already.
func Undo(ctx context.Context, t *delta.Table, version int64, opts Options) (result UndoResult, err error) {
	if _, err := t.Refresh(ctx); err != nil {
		return result, err
	}
	added, removed, err := rowsOf(ctx, t, version)
	if err != nil {
		return result, err
	}
	// After a conflict, with a compaction say, the rows are looked for again.
	err = delta.Retry(ctx, opts.Commit.RetryFor, func() (bool, error) {
		result, err = exchange(ctx, added, removed, opts)
		return errors.Is(err, fault.Conflict), err
	})
	return result, err
}

// exchange commits the reverse of a version that added and removed the given rows.
func exchange(ctx context.Context, added, removed *view.View, opts Options) (UndoResult, error) {
	version := added.Snapshot.Version
	x, err := beginUndo(ctx, added.Snapshot.Table, version, opts.Commit)
	if err != nil {
		return UndoResult{}, err
	}
	if x.Snapshot.Metadata.ID != added.Snapshot.Metadata.ID {
		return UndoResult{}, refuse(version, "it belongs to another table that was at this location")
	}
	if err := checkInEffect(ctx, x.Snapshot, version); err != nil {
		return UndoResult{}, err
	}

	result := UndoResult{Undone: version}
	takeOut, missing, err := added.Find(ctx, x.Snapshot)
	if err != nil {
		return UndoResult{}, err
	}
	if result.RowsRemoved, err = takeOut.Count(ctx); err != nil {
		return UndoResult{}, err
	}
	if missing > 0 {
		return UndoResult{}, refuse(version, "%d of the %d rows that it added have since been changed or deleted; undo the later commit first, or use restore --version",
			missing, missing+result.RowsRemoved)
	}
	putBack, err := removed.As(ctx, x.Snapshot)
	if err != nil {
		return UndoResult{}, err
	}
	if result.RowsRestored, err = putBack.Count(ctx); err != nil {
		return UndoResult{}, err
	}
	if result.RowsRemoved+result.RowsRestored == 0 {
		return UndoResult{}, refuse(version, "it changed no rows; to reverse a change of schema or properties, use restore --version")
	}

	committed, err := change.Edit(ctx, x, slices.Collect(takeOut.Files()), reporting(putBack.Batches(ctx), result.RowsRestored, opts.Progress), delta.Operation{
		Name:       undoOperation,
		Parameters: map[string]string{"version": decimal(version)},
		Metrics:    map[string]string{"numDeletedRows": decimal(result.RowsRemoved), "numAddedRows": decimal(result.RowsRestored)},
	})
	if err != nil {
		return UndoResult{}, err
	}
	if committed.Skipped {
		return UndoResult{}, refuse(version, "another writer has just undone it")
	}
	result.Version = committed.Version
	return result, nil
}

func refuse(version int64, reason string, args ...any) error {
	return fault.New(fault.Rejected, "can't undo version %d: "+reason, append([]any{version}, args...)...)
}

// beginUndo starts a transaction that conflicts with any other undo of the same
// version. Two that only put rows back would otherwise both succeed.
func beginUndo(ctx context.Context, t *delta.Table, version int64, opts delta.CommitOptions) (*delta.Txn, error) {
	latest, err := t.Refresh(ctx)
	if err != nil {
		return nil, err
	}
	opts.ReadVersion, opts.AppID, opts.AppVersion = &latest, "deltafs-undo-"+decimal(version), latest+1
	return t.Begin(ctx, opts)
}

// rowsOf returns the rows that a version added and removed.
func rowsOf(ctx context.Context, t *delta.Table, version int64) (added, removed *view.View, err error) {
	after, err := t.At(ctx, version)
	if err != nil {
		return nil, nil, err
	}
	var before *delta.Snapshot
	if version > 0 {
		if before, err = t.At(ctx, version-1); err != nil {
			return nil, nil, err
		}
		if dropped := view.Dropped(before, after); len(dropped) > 0 {
			return nil, nil, refuse(version, "it dropped or retyped column %q, so its rows can't be put back; use restore --version %d", dropped[0], version-1)
		}
	}
	return view.Diff(ctx, before, after)
}

// checkInEffect refuses a version that a later restore or undo has reversed,
// whose removed rows would come back twice.
func checkInEffect(ctx context.Context, latest *delta.Snapshot, version int64) error {
	// Going back in time, a restore hides the commits since its target, and an
	// undo hides its subject: so an undo that was itself undone doesn't count.
	horizon, horizonSetBy := latest.Version, latest.Version
	undoneBy := make(map[int64]int64)
	for entry, err := range latest.Table.History(ctx, 0) {
		if err != nil {
			return err
		}
		if entry.Version <= version {
			break
		}
		if _, undone := undoneBy[entry.Version]; undone || entry.Version > horizon {
			continue
		}
		switch subject, ok := subjectOf(ctx, latest.Table, entry); {
		case ok && entry.Operation == undoOperation:
			undoneBy[subject] = entry.Version
		case ok && entry.Operation == restoreOperation:
			horizon, horizonSetBy = subject, entry.Version
		}
	}
	if by, undone := undoneBy[version]; undone {
		return refuse(version, "version %d has undone it already", by)
	}
	if version > horizon {
		return refuse(version, "version %d has rolled it back already, by restoring version %d", horizonSetBy, horizon)
	}
	return nil
}

// subjectOf returns the version that a restore or an undo names. Other engines
// may name it by a time.
func subjectOf(ctx context.Context, t *delta.Table, entry delta.HistoryEntry) (int64, bool) {
	if version, err := strconv.ParseInt(entry.Parameters["version"], 10, 64); err == nil || entry.Operation != restoreOperation {
		return version, err == nil
	}
	at, err := delta.ParseTime(entry.Parameters["timestamp"], time.UTC)
	if err != nil {
		return 0, false
	}
	version, err := t.VersionAt(ctx, at)
	return version, err == nil
}

// reporting passes batches on, and counts their rows to progress.
func reporting(batches column.Batches, total int64, progress delta.Progress) column.Batches {
	if progress == nil {
		return batches
	}
	return func(yield func(*column.Batch, error) bool) {
		var done int64
		for batch, err := range batches {
			if err == nil {
				done += int64(batch.Rows)
				progress(done, total)
			}
			if !yield(batch, err) {
				return
			}
		}
	}
}
