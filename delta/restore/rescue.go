package restore

import (
	"context"
	"errors"
	"io"
	"path"
	"time"
	"uuid"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"deltafs/delta"
	"deltafs/delta/dv"
	"deltafs/delta/fault"
	"deltafs/delta/store"
)

// A rescue copies files that are past the table's retention. Delta has no lock,
// so a vacuum may have chosen them already, and delete them after the commit.
// No vacuum takes a file that was just written.
type rescue struct {
	root *store.Store
	live map[store.URI]bool
	// made has two places for each file: its copy, and its deletion vector's.
	made [][2]store.URI
}

// expired reports whether a version ceased to be the latest before the table's retention began.
func expired(ctx context.Context, current *delta.Snapshot, version int64) (bool, error) {
	until, err := current.Table.CommitTime(ctx, version+1)
	if errors.Is(err, fault.NotFound) {
		return true, nil
	}
	return time.Since(until) >= current.Config.FileRetention, err
}

// newRescue is for n files, which take the place of the removed ones.
func newRescue(root *store.Store, n int, removed []delta.File) *rescue {
	r := &rescue{root: root, live: map[store.URI]bool{}, made: make([][2]store.URI, n)}
	for _, f := range removed {
		r.live[f.URI] = true
	}
	return r
}

// save points the ith add at copies of what a vacuum could take. It may be called for several at once.
func (r *rescue) save(ctx context.Context, i int, add *delta.Add) error {
	key, inside, err := r.root.KeyOf(add.Path)
	if err != nil {
		return err
	}
	if inside && !r.live[add.Path] {
		fresh := store.Key(path.Join(path.Dir(string(key)), "part-restored-"+uuid.NewV4().String()+".parquet"))
		add.Path, add.ModificationTime = store.URIOf(fresh), time.Now().UnixMilli()
		r.made[i][0] = add.Path
		if err := r.copy(ctx, key, fresh, add.Size); err != nil {
			return err
		}
	}
	if add.DeletionVector == nil || add.DeletionVector.StorageType == dv.Inline {
		return nil
	}
	rows, err := dv.Read(ctx, r.root, store.Direct, *add.DeletionVector)
	if err != nil {
		return err
	}
	written, err := dv.Write(ctx, r.root, []*roaring64.Bitmap{rows})
	if err != nil {
		return err
	}
	add.DeletionVector = &written[0]
	r.made[i][1], err = written[0].URI()
	return err
}

func (r *rescue) copy(ctx context.Context, from, to store.Key, size int64) error {
	w, err := r.root.Create(ctx, to)
	if err != nil {
		return err
	}
	defer w.Abort()
	err = r.root.ReadRange(ctx, from, size, 0, size, func(body io.Reader) error {
		_, err := io.CopyN(w, body, size)
		return err
	})
	if err != nil {
		return err
	}
	return w.Commit()
}

// copies lists the files made so far.
func (r *rescue) copies() (adds []delta.Add) {
	for _, pair := range r.made {
		for _, uri := range pair {
			if uri != "" {
				adds = append(adds, delta.Add{Path: uri})
			}
		}
	}
	return adds
}
