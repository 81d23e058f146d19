package view

import (
	"context"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"deltafs/delta"
)

// Find locates v's rows in a later version of the table, comparing them in that
// version's schema. found has one row for each of v's, except for the missing
// ones, which have been changed or deleted since.
//
// A row is looked for where it was, and then among the rows written since. An
// equal row that was already there is never taken for it.
func (v *View) Find(ctx context.Context, later *delta.Snapshot) (found *View, missing int64, err error) {
	wanted, err := v.As(ctx, later)
	if err != nil {
		return nil, 0, err
	}
	now := Of(later)
	gone, written := delta.Changed(v.Snapshot, later)
	stayed, moved, err := wanted.follow(ctx, now, whole(written))
	if err != nil || len(moved) == 0 {
		return now.With(stayed), 0, err
	}
	// A file that only got a new deletion vector holds no row written since.
	before := indexByPath(whole(gone))
	fresh := slices.DeleteFunc(whole(written), func(f File) bool { _, ok := before[pathOf(f)]; return ok })
	lost, others, err := subtract(ctx, wanted.With(moved), now.With(fresh))
	if err != nil {
		return nil, 0, err
	}
	if missing, err = wanted.With(lost).Count(ctx); err != nil {
		return nil, 0, err
	}
	matched, err := now.except(ctx, fresh, others)
	return now.With(append(stayed, matched...)), missing, err
}

// follow splits v's rows into those still live in their own file, as files of
// now, and the rest, as files of v. written are the files that only now has.
func (v *View) follow(ctx context.Context, now *View, written []File) (stayed, moved []File, err error) {
	successor := indexByPath(written)
	for f := range v.Files() {
		same, unchanged := now.Snapshot.Lookup(f.ID())
		i, live := successor[pathOf(f)]
		switch {
		case unchanged:
			stayed = append(stayed, File{File: same, Only: f.Only})
		case !live:
			moved = append(moved, f)
		default:
			mine, err := v.positions(ctx, f)
			if err != nil {
				return nil, nil, err
			}
			hidden, err := now.deleted(ctx, written[i])
			if err != nil {
				return nil, nil, err
			}
			stayed = append(stayed, File{File: written[i].File, Only: roaring64.AndNot(mine, hidden)})
			moved = append(moved, File{File: f.File, Only: roaring64.And(mine, hidden)})
		}
	}
	return slices.DeleteFunc(stayed, File.empty), slices.DeleteFunc(moved, File.empty), nil
}

// except returns the rows of files that aren't in rest, which is a part of them.
func (v *View) except(ctx context.Context, files, rest []File) ([]File, error) {
	inRest := indexByPath(rest)
	err := inParallel(ctx, len(files), func(ctx context.Context, i int) (err error) {
		f := &files[i]
		switch j, ok := inRest[pathOf(*f)]; {
		case !ok:
		case rest[j].Only == nil:
			f.Only = roaring64.New()
		default:
			if f.Only, err = v.positions(ctx, *f); err == nil {
				f.Only.AndNot(rest[j].Only)
			}
		}
		return err
	})
	return slices.DeleteFunc(files, File.empty), err
}
