package view

import (
	"context"
	"errors"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"deltafs/delta"
	"deltafs/delta/dv"
	"deltafs/delta/fault"
	"deltafs/delta/pq"
)

// Diff returns the multiset difference of two versions: added has the rows that
// newer has more often than older, in newer's schema, and removed the reverse, in
// older's. A column that one version lacks counts as null there, and a renamed
// column is the same column. A nil older is the table before it had any rows.
//
// Rows are read only from files that differ, and only where both versions have
// such rows in one partition. Past MaxDiffRows of them it fails with fault.TooLarge.
func Diff(ctx context.Context, older, newer *delta.Snapshot) (added, removed *View, err error) {
	if older == nil {
		return Of(newer), Of(newer).With(nil), nil
	}
	same, err := onlyRearranged(ctx, older, newer)
	if err != nil {
		return nil, nil, err
	}
	var onlyOlder, onlyNewer []File
	if !same {
		a, b := comparableViews(older, newer)
		if onlyOlder, onlyNewer, err = differing(ctx, a, b); err != nil {
			return nil, nil, err
		}
		if onlyOlder, onlyNewer, err = subtract(ctx, a.With(onlyOlder), b.With(onlyNewer)); err != nil {
			return nil, nil, err
		}
	}
	return Of(newer).With(onlyNewer), Of(older).With(onlyOlder), nil
}

// onlyRearranged reports whether every commit between two versions declares that
// it changed no data, as an optimize does.
func onlyRearranged(ctx context.Context, older, newer *delta.Snapshot) (bool, error) {
	for v := max(older.Version, newer.Version); v > min(older.Version, newer.Version); v-- {
		commit, err := newer.Table.ReadCommit(ctx, v)
		if errors.Is(err, fault.NotFound) || errors.Is(err, fault.Corrupt) {
			return false, nil // Checkpoints gave both versions, so their files can be compared.
		}
		if err != nil {
			return false, err
		}
		if commit.Metadata != nil ||
			slices.ContainsFunc(commit.Adds, func(a delta.Add) bool { return a.DataChange }) ||
			slices.ContainsFunc(commit.Removes, func(r delta.Remove) bool { return r.DataChange }) {
			return false, nil
		}
	}
	return true, nil
}

// differing returns the rows of two whole snapshots, in one schema, that are not
// the same stored rows read the same way.
func differing(ctx context.Context, a, b *View) (onlyA, onlyB []File, err error) {
	filesA, filesB := delta.Changed(a.Snapshot, b.Snapshot)
	if !a.shape().readsLike(b.shape()) {
		filesA, filesB = slices.Collect(a.Snapshot.Files()), slices.Collect(b.Snapshot.Files())
	}
	onlyA, onlyB = whole(filesA), whole(filesB)
	inB := indexByPath(onlyB)
	err = inParallel(ctx, len(onlyA), func(ctx context.Context, i int) error {
		j, ok := inB[pathOf(onlyA[i])]
		if !ok {
			return nil
		}
		x, y := &onlyA[i], &onlyB[j]
		if alike, err := readAlike(ctx, a, b, *x, *y); err != nil || !alike {
			return err
		}
		hiddenA, err := a.deleted(ctx, *x)
		if err != nil {
			return err
		}
		hiddenB, err := b.deleted(ctx, *y)
		if err != nil {
			return err
		}
		x.Only, y.Only = roaring64.AndNot(hiddenB, hiddenA), roaring64.AndNot(hiddenA, hiddenB)
		return nil
	})
	if err != nil {
		return nil, nil, err
	}
	return slices.DeleteFunc(onlyA, File.empty), slices.DeleteFunc(onlyB, File.empty), nil
}

func (f File) empty() bool { return f.Only != nil && f.Only.IsEmpty() }

// pathOf identifies a stored file, whatever its deletion vector.
func pathOf(f File) delta.FileID {
	f.DV = nil
	return f.ID()
}

func indexByPath(files []File) map[delta.FileID]int {
	index := make(map[delta.FileID]int, len(files))
	for i, f := range files {
		index[pathOf(f)] = i
	}
	return index
}

// readAlike reports whether one stored file, which a knows as x and b as y, gives
// the same values in both.
func readAlike(ctx context.Context, a, b *View, x, y File) (bool, error) {
	shapeA, shapeB := a.shape(), b.shape()
	if !shapeA.partitionedLike(shapeB) || x.Partition.Key != y.Partition.Key {
		return false, nil
	}
	if shapeA.readsLike(shapeB) {
		return true, nil
	}
	r, err := a.Open(ctx, x)
	if err != nil {
		return false, err
	}
	defer r.Close()
	other, err := r.File.Bind(shapeB.stored, pq.BindOptions{ByID: shapeB.byID})
	if err != nil {
		return false, b.Explain(y, err)
	}
	for leaf := range shapeA.stored.Leaves {
		if r.Binding.Leaf(leaf).Stored != other.Leaf(leaf).Stored {
			return false, nil
		}
	}
	return true, nil
}

// deleted reads a file's deletion vector, which is empty if it has none.
func (v *View) deleted(ctx context.Context, f File) (*roaring64.Bitmap, error) {
	if f.DV == nil {
		return roaring64.New(), nil
	}
	table := v.Snapshot.Table
	hidden, err := dv.Read(ctx, table.Store(), table.Opener(), *f.DV)
	return hidden, v.Explain(f, err)
}
