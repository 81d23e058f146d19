// Package restore takes a table back in time: wholly, to an earlier version, or
// by reversing the rows of one commit. Either way it makes a new commit, so
// history is kept and the restore can itself be reversed.
package restore

import (
	"context"
	"errors"
	"strconv"
	"sync/atomic"
	"time"

	"deltafs/delta"
	"deltafs/delta/ahead"
	"deltafs/delta/dv"
	"deltafs/delta/fault"
	"deltafs/delta/store"
	"deltafs/delta/view"
	"deltafs/delta/write"
)

// Options are those of the commit, and where to report progress.
type Options struct {
	Commit   delta.CommitOptions
	Progress delta.Progress // may be nil
}

// Result is what To did.
type Result struct {
	Version       int64 `json:"version"`
	RestoredTo    int64 `json:"restored_to"`
	FilesRestored int   `json:"files_restored"`
	FilesRemoved  int   `json:"files_removed"`
	BytesRestored int64 `json:"bytes_restored"`
	BytesRemoved  int64 `json:"bytes_removed"`
}

const (
	restoreOperation = "RESTORE"
	// checksAtOnce is how many files are looked for at a time.
	checksAtOnce = 32
	// copiesAtOnce is lower, since each upload holds buffers.
	copiesAtOnce = 8
)

// To commits a version that has the rows, schema and properties of an earlier
// one. It fails with fault.Vacuumed if a file it needs is gone, and with
// fault.Conflict if anyone else commits meanwhile, since their rows would be lost
// unseen. If the version is past the table's retention, its files come back as copies.
func To(ctx context.Context, t *delta.Table, version int64, opts Options) (_ Result, err error) {
	x, err := t.Begin(ctx, opts.Commit)
	if err != nil {
		return Result{}, err
	}
	x.Exclusive()
	current := x.Snapshot
	if version >= current.Version {
		return Result{}, fault.New(fault.Rejected, "can't restore version %d: the table is at version %d; name an earlier one", version, current.Version)
	}
	target, err := t.At(ctx, version)
	if err != nil {
		return Result{}, err
	}
	restored, removed := delta.Changed(target, current)
	if err := restoreDefinition(x, target); err != nil {
		return Result{}, err
	}
	var copier *rescue
	if old, err := expired(ctx, current, version); err != nil {
		return Result{}, err
	} else if old {
		copier = newRescue(t.Store(), len(restored), removed)
	}
	defer func() {
		if copier != nil && err != nil && !errors.Is(err, fault.Unknown) {
			write.Discard(ctx, t.Store(), copier.copies())
		}
	}()
	adds, err := bringBack(ctx, target, restored, copier, opts.Progress)
	if err != nil {
		return Result{}, err
	}

	result := Result{RestoredTo: version, FilesRestored: len(restored), FilesRemoved: len(removed)}
	for _, add := range adds {
		x.Add(add)
		result.BytesRestored += add.Size
	}
	now := time.Now()
	for _, f := range removed {
		add, err := current.Add(ctx, f)
		if err != nil {
			return Result{}, err
		}
		x.Remove(add.Remove(now, true))
		result.BytesRemoved += f.Size
	}
	committed, err := x.Commit(ctx, result.operation(target))
	if err != nil {
		return Result{}, err
	}
	result.Version = committed.Version
	return result, nil
}

// operation describes the commit in Spark's terms.
func (r Result) operation(target *delta.Snapshot) delta.Operation {
	var size int64
	for f := range target.Files() {
		size += f.Size
	}
	return delta.Operation{
		Name:       restoreOperation,
		Parameters: map[string]string{"version": decimal(r.RestoredTo)},
		Metrics: map[string]string{
			"numRestoredFiles": decimal(r.FilesRestored), "restoredFilesSize": decimal(r.BytesRestored),
			"numRemovedFiles": decimal(r.FilesRemoved), "removedFilesSize": decimal(r.BytesRemoved),
			"numOfFilesAfterRestore": decimal(target.NumFiles()), "tableSizeAfterRestore": decimal(size),
		},
	}
}

func decimal[N int | int64](n N) string { return strconv.FormatInt(int64(n), 10) }

// bringBack returns the actions that add files again, having checked each and
// passed it to copier, if there is one.
func bringBack(ctx context.Context, target *delta.Snapshot, files []delta.File, copier *rescue, progress delta.Progress) (adds []delta.Add, err error) {
	adds = make([]delta.Add, len(files))
	for i, f := range files {
		if adds[i], err = target.Add(ctx, f); err != nil {
			return nil, err
		}
		adds[i].DataChange = true
	}
	atOnce := checksAtOnce
	if copier != nil {
		atOnce = copiesAtOnce
	}
	var done atomic.Int64
	return adds, ahead.Each(ctx, len(files), atOnce, func(ctx context.Context, i int) error {
		err := checkFile(ctx, target.Table.Store(), files[i])
		if err == nil && copier != nil {
			err = copier.save(ctx, i, &adds[i])
		}
		if progress != nil {
			progress(done.Add(1), int64(len(files)))
		}
		return view.Of(target).Explain(view.File{File: files[i]}, err)
	})
}

// checkFile asks storage, never a cache, for a file and its deletion vector.
func checkFile(ctx context.Context, root *store.Store, f delta.File) error {
	where, key, err := root.Resolve(ctx, f.URI)
	if err != nil {
		return err
	}
	object, err := where.Stat(ctx, key)
	if err != nil {
		return err
	}
	if object.Size != f.Size {
		return fault.New(fault.Corrupt, "it has %d bytes, but the log says %d", object.Size, f.Size)
	}
	if f.DV != nil {
		_, err = dv.Read(ctx, root, store.Direct, *f.DV)
	}
	return err
}
