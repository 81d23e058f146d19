package export

import (
	"context"
	"encoding/binary"
	"errors"
	"sync"
	"sync/atomic"

	"deltafs/delta"
	"deltafs/delta/fault"
)

// distrusted holds the ids of tables whose statistics have hidden a correction.
// It outlasts any one Tree, as the cache's copy outlasts the process.
var distrusted sync.Map

// sizer is what a Tree knows about finding sizes.
type sizer struct {
	// asked is set by Size and ExpectReads. Until then nobody wants sizes, and
	// listing costs nothing more than names.
	asked  atomic.Bool
	recall sync.Once
}

// fewFiles is the most files whose statistics are read before anybody wants a size.
const fewFiles = 512

// ExpectReads has KnownSize answer for those of the entries that the log can
// vouch for, if the table is small and local and so that costs next to nothing.
func (t *Tree) ExpectReads(ctx context.Context, entries []Entry) {
	if t.view.NumFiles() > fewFiles || !t.view.Snapshot.Table.Store().IsLocal() {
		return
	}
	for _, e := range entries {
		if e.File != nil {
			if _, _, err := e.File.sizeWithoutFooter(ctx); err != nil {
				return // Size reports it.
			}
		}
	}
}

// KnownSize returns the exact size if that takes no reading of the table.
func (f *File) KnownSize() (int64, bool) {
	if size := f.size.Load(); size > 0 {
		return size, true
	}
	if !f.tree.sizer.asked.Load() {
		return 0, false
	}
	if f.mayBeTrue() && f.tree.view.Snapshot.StatsAtHand(f.stored.File) {
		if ok, _ := f.hasEveryColumn(context.Background()); ok {
			return f.stored.Size, true
		}
	}
	return f.rememberedSize()
}

// Size returns the exact size: from the log if that shows that the stored file
// needs no correction, else as remembered, else from the footer. A file that is
// vacuumed or out of bounds has the log's size, and fails to open.
func (f *File) Size(ctx context.Context) (int64, error) {
	size, ok, err := f.sizeWithoutFooter(ctx)
	if ok || err != nil {
		return size, err
	}
	f.awaited(ctx, (*File).measureAhead)
	size, err = f.measure(ctx)
	if errors.Is(err, fault.Vacuumed) || errors.Is(err, fault.Denied) {
		return f.stored.Size, nil
	}
	return size, err
}

// measure takes the size from the footer.
func (f *File) measure(ctx context.Context) (int64, error) {
	if f.framedLikeTrue(ctx) {
		f.learnSize(ctx, f.stored.Size)
		return f.stored.Size, nil
	}
	p, err := f.derive(ctx)
	if err != nil {
		return 0, err
	}
	return p.size, nil
}

func (f *File) sizeWithoutFooter(ctx context.Context) (size int64, ok bool, err error) {
	if size := f.size.Load(); size > 0 {
		f.keepAhead(ctx)
		return size, true, nil
	}
	f.tree.sizer.asked.Store(true)
	if f.mayBeTrue() {
		if ok, err := f.hasEveryColumn(ctx); ok || err != nil {
			return f.stored.Size, ok, err
		}
	}
	size, ok = f.rememberedSize()
	return size, ok, nil
}

// featureless reports whether no feature in use calls for correcting the file.
func (f *File) featureless() bool {
	v := f.tree.view
	return !f.stored.Masked() && f.tree.index().variant == "" && v.Schema == v.Snapshot.Schema && !v.Snapshot.Has(delta.VariantShredding)
}

// mayBeTrue reports whether statistics can vouch for the file.
func (f *File) mayBeTrue() bool {
	t := f.tree
	id := t.view.Snapshot.Metadata.ID
	t.sizer.recall.Do(func() {
		if _, ok := t.cache.Lookup(t.distrustKey()); ok {
			distrusted.Store(id, true)
		}
	})
	_, suspect := distrusted.Load(id)
	return !suspect && f.featureless()
}

// keepsSize reports whether a corrected file is padded to its stored size. It is
// if the log doesn't show the correction, so that this size may have been given
// out: whether or not it was, since the bytes must be the same on every host.
func (f *File) keepsSize(ctx context.Context, newChunks bool) (bool, error) {
	if !f.featureless() || !newChunks {
		return f.featureless(), nil
	}
	return f.hasEveryColumn(ctx)
}

func (t *Tree) distrustKey() string { return "distrust/" + t.view.Snapshot.Metadata.ID }

// hasEveryColumn reports whether statistics show a value in each of the file's
// columns. A column that is all null may have been added since it was written.
func (f *File) hasEveryColumn(ctx context.Context) (bool, error) {
	if f.knows(everyColumn | someColumnUnseen) {
		return f.knows(everyColumn), nil
	}
	t := f.tree
	shown, err := t.view.Snapshot.ShowsValues(ctx, f.stored.File, t.index().leaves)
	switch {
	case errors.Is(err, fault.Corrupt):
		return false, nil // The footer can still tell.
	case err != nil:
		return false, err
	case shown:
		f.learn(everyColumn)
	default:
		f.learn(someColumnUnseen)
	}
	return shown, nil
}

func (f *File) sizeKey() string { return "size/" + f.ID() }

func (f *File) rememberedSize() (int64, bool) {
	if f.knows(sizeForgotten) {
		return 0, false
	}
	data, ok := f.tree.cache.Recall(f.sizeKey())
	if !ok || len(data) != 8 {
		f.learn(sizeForgotten)
		return 0, false
	}
	size := int64(binary.LittleEndian.Uint64(data))
	f.size.Store(size)
	return size, true
}

// learnSize records the size that the footer gave.
func (f *File) learnSize(ctx context.Context, size int64) {
	if f.size.Swap(size) == size {
		return
	}
	t := f.tree
	if f.mayBeTrue() && (size != f.stored.Size || t.view.Snapshot.StatsAtHand(f.stored.File)) {
		if fromLog, _ := f.hasEveryColumn(ctx); fromLog {
			if size == f.stored.Size {
				return
			}
			distrusted.Store(t.view.Snapshot.Metadata.ID, true)
			t.cache.Put(t.distrustKey(), []byte{1})
		}
	}
	t.cache.Note(f.sizeKey(), binary.LittleEndian.AppendUint64(nil, uint64(size)))
}
