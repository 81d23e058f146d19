package export

import (
	"context"
	"encoding/hex"
	"sync/atomic"
	"time"
	"weak"

	"deltafs/delta/fault"
	"deltafs/delta/schema"
	"deltafs/delta/view"
)

// File is one Parquet file of a Tree.
type File struct {
	tree      *Tree
	directory *directory
	position  int // in the directory's entries
	stored    *view.File

	// size is the exact size, or 0 until it is known.
	size atomic.Int64
	// ahead is set from when a look-ahead takes the file on until a caller reaches it.
	ahead atomic.Bool
	// facts has a bit for each fact that has been learnt.
	facts atomic.Uint32
	// announced and opened are the tours in which that last happened. See tour.mu.
	announced, opened uint32
	// plan spares a reader that opens the file repeatedly from deriving it each time.
	plan atomic.Pointer[weak.Pointer[plan]]
}

// A fact about a file stays true once it has been learnt.
type fact uint32

const (
	everyColumn      fact = 1 << iota // statistics show a value in each column
	someColumnUnseen                  // they don't
	sizeForgotten                     // the cache was asked for the size, in vain
	storedTrue                        // the footer showed that no correction is due
)

func (f *File) learn(x fact) { f.facts.Or(uint32(x)) }

// knows reports whether any of the facts has been learnt.
func (f *File) knows(x fact) bool { return fact(f.facts.Load())&x != 0 }

// ID changes whenever the file's bytes would. Files of different trees that have
// the same ID have the same bytes.
func (f *File) ID() string {
	x := f.tree.index()
	if x.inlined {
		return x.key + f.stored.Key() + hex.EncodeToString([]byte(f.stored.Partition.Key))
	}
	return x.key + f.stored.Key()
}

// ModTime is the stored file's time in the log. Its part below a millisecond
// depends on the schema, which can change the bytes and leave the size alone.
func (f *File) ModTime() time.Time {
	return time.UnixMilli(f.stored.ModTime).Add(f.tree.index().tick)
}

// Open returns the file's bytes, having checked the stored footer against the
// schema. If their size isn't one that Size took from the log, the log's
// statistics aren't trusted again, and Size is right from now on.
func (f *File) Open(ctx context.Context) (Content, error) {
	f.keepAhead(ctx)
	f.tree.tour.visit(ctx, f)
	if f.sweepable() && f.unchecked() {
		f.awaited(ctx, (*File).checkAhead)
	}
	p, err := f.derive(ctx)
	if err != nil {
		return nil, err
	}
	return p.openPinned(ctx)
}

// unchecked reports whether the file's size is yet to be taken from its footer or the cache.
func (f *File) unchecked() bool { return f.size.Load() == 0 }

// derive works out the file's extents, and remembers its size.
func (f *File) derive(ctx context.Context) (_ *plan, err error) {
	defer fault.Recover(&err, "a data file")
	if f.knows(storedTrue) {
		return f.asStored(), nil
	}
	if kept := f.plan.Load(); kept != nil {
		if p := kept.Value(); p != nil {
			return p, nil
		}
	}
	r, err := f.tree.view.Open(ctx, *f.stored)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	p, err := f.correct(ctx, r)
	if err != nil {
		return nil, err
	}
	f.learnSize(ctx, p.size)
	if p.whole {
		f.learn(storedTrue)
		return p, nil
	}
	kept := weak.Make(p)
	f.plan.Store(&kept)
	return p, nil
}

// asStored plans a file that needs no correction.
func (f *File) asStored() *plan {
	p := &plan{splicer: &splicer{view: f.tree.view}, files: []view.File{*f.stored}, whole: true}
	p.add(extent{kind: storedBytes, length: f.stored.Size})
	return p
}

// correct plans the least change that makes a stored file true.
func (f *File) correct(ctx context.Context, r *view.Reader) (*plan, error) {
	t := f.tree
	whole, err := f.isTrue(ctx, r)
	if err != nil {
		return nil, t.view.Explain(*f.stored, err)
	}
	if whole {
		if f.knows(someColumnUnseen) {
			t.frames.learn(ctx, r)
		}
		return f.asStored(), nil
	}
	p := &plan{files: []view.File{*f.stored}}
	if p.splicer, err = t.splicerFor(r); err != nil {
		return nil, err
	}
	out := p.start()
	if err := out.addFiles(ctx, 0, p.files, []*view.Reader{r}); err != nil {
		return nil, err
	}
	footer, err := out.footer()
	if err != nil {
		return nil, err
	}
	pad, err := f.keepsSize(ctx, out.derived)
	if err != nil {
		return nil, err
	}
	if gap := f.stored.Size - p.size - int64(len(footer)); pad && gap > 0 {
		p.add(extent{kind: zeroBytes, length: gap})
	}
	p.add(literal(footer))
	return p, nil
}

// isTrue reports whether the stored file needs no correction.
func (f *File) isTrue(ctx context.Context, r *view.Reader) (bool, error) {
	t, x := f.tree, f.tree.index()
	if f.stored.Masked() || x.inlined || !unmapped(x.served, t.view.Snapshot.Mapping) {
		return false, nil
	}
	if r.Binding.Exact() || !r.Binding.ExactButForCalendar() {
		return r.Binding.Exact(), nil
	}
	// A file in Spark's legacy calendar is true if it has no ancient time. That
	// takes a scan of its timestamps, so the answer is kept.
	key := "true/" + f.ID()
	if _, ok := t.cache.Lookup(key); ok {
		return true, nil
	}
	if err := r.Binding.CheckCalendar(ctx); err != nil || !r.Binding.Exact() {
		return false, err
	}
	t.cache.Put(key, []byte{1})
	return true, nil
}

// unmapped reports whether files know every field by its logical name.
func unmapped(s *schema.Schema, mapping schema.Mapping) bool {
	return mapping == schema.MapNone || s.Type().Equal(s.Physical(mapping).Type())
}

// Following returns up to n of the files that come after f in a walk.
func (f *File) Following(n int) []*File {
	var files []*File
	skip := f.position + 1
	for _, d := range f.tree.index().bottom[f.directory.position:] {
		for _, e := range f.tree.entries(d)[skip:] {
			if len(files) == n {
				return files
			}
			files = append(files, e.File)
		}
		skip = 0
	}
	return files
}
