package delta

import (
	"context"
	"io"
	"slices"
	"sync"

	"github.com/go-faster/jx"

	"deltafs/delta/ahead"
	"deltafs/delta/store"
)

// A reconciler replays a log backward, and passes on the actions that stand in a snapshot.
type reconciler struct {
	snapshot *Snapshot
	visitor  fileVisitor
	added    []bool // by entry
	removed  map[FileID]bool
	// touched has a flag for the hash of each file that the commits name. The
	// other adds of the checkpoint are live, which saves looking them up.
	touched []bool
}

func newReconciler(s *Snapshot, v fileVisitor) *reconciler {
	return &reconciler{s, v, make([]bool, s.counts.entries), map[FileID]bool{}, make([]bool, 1+s.NumFiles()/4)}
}

func (r *reconciler) flag(f *fileAction) *bool { return &r.touched[f.hash()%uint32(len(r.touched))] }

// unvisited returns the flag of a live file whose newest add is yet to come, or nil.
func (r *reconciler) unvisited(f *fileAction) *bool {
	if entry, live := r.snapshot.find(fileID(store.URI(f.path), f.dv)); live && !r.added[entry] {
		return &r.added[entry]
	}
	return nil
}

// stands reports whether an add of the checkpoint is neither removed nor replaced by the commits.
func (r *reconciler) stands(f *fileAction) bool { return !*r.flag(f) || r.unvisited(f) != nil }

func (r *reconciler) add(f *fileAction) error {
	visited := r.unvisited(f)
	if visited == nil {
		return nil
	}
	*visited = true
	return r.visitor.add(f)
}

func (r *reconciler) remove(f *fileAction) error {
	id := fileID(store.URI(f.path), f.dv)
	if _, live := r.snapshot.find(id); live || r.removed[id] {
		return nil
	}
	r.removed[id] = true
	return r.visitor.remove(f)
}

// replay goes from the snapshot's version back to a start.
func (r *reconciler) replay(ctx context.Context, l *listing, from start) error {
	t := r.snapshot.Table
	commits, _ := l.between(from.version, r.snapshot.Version)
	files := make([]store.Object, 0, len(commits))
	for _, commit := range slices.Backward(commits) {
		files = append(files, commit.object())
	}
	if err := r.replayJSON(ctx, files); err != nil || from.checkpoint == nil {
		return err
	}
	for _, part := range from.checkpoint.parts {
		sidecars, err := t.sidecarsOf(ctx, part)
		if err != nil {
			return err
		}
		for _, o := range append(sidecars, part) {
			if isJSON(o) {
				err = r.replayJSON(ctx, []store.Object{o})
			} else {
				err = t.withPart(ctx, o, func(p *parquetPart) error { return r.replayPart(ctx, p) })
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *reconciler) replayPart(ctx context.Context, p *parquetPart) error {
	for group := range p.File.RowGroups() {
		if err := p.eachRemove(ctx, group, r.remove); err != nil {
			return err
		}
		if r.visitor.add == nil {
			continue
		}
		if copyGroup := r.visitor.copyGroup; copyGroup != nil {
			if copied, err := copyGroup(p, group, r.stands); err != nil {
				return err
			} else if copied {
				continue
			}
		}
		err := p.eachAdd(ctx, group, true, func(f *fileAction) error {
			if f == nil || !r.stands(f) {
				return nil
			}
			return r.visitor.add(f)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// A parsedFile is the file actions of a JSON file, and the bytes that they refer to.
type parsedFile struct {
	actions []parsedAction
	text    []byte
}

type parsedAction struct {
	fileAction
	isAdd bool
}

var parsedFiles = sync.Pool{New: func() any { return new(parsedFile) }}

func (p *parsedFile) keep(text []byte) []byte {
	p.text = appendDoubling(p.text, text)
	return p.text[len(p.text)-len(text):]
}

// replayJSON reads files in parallel, and goes through each from its last line to its first.
func (r *reconciler) replayJSON(ctx context.Context, files []store.Object) error {
	s := r.snapshot.Table.store
	read := func(ctx context.Context, i int) (*parsedFile, error) {
		return readJSON(ctx, s, files[i].Key, files[i].Size, r.parse)
	}
	for file, err := range ahead.InOrder(ctx, len(files), readers(s), read, func(file *parsedFile) { parsedFiles.Put(file) }) {
		if err != nil {
			return err
		}
		for i := range slices.Backward(file.actions) {
			action, visit := &file.actions[i], r.remove
			if *r.flag(&action.fileAction) = true; action.isAdd {
				visit = r.add
			}
			if err := visit(&action.fileAction); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *reconciler) parse(lines io.Reader) (*parsedFile, error) {
	file := parsedFiles.Get().(*parsedFile)
	file.actions, file.text = file.actions[:0], file.text[:0]
	var f fileAction
	return file, scanActions(lines, func(d *jx.Decoder, name []byte) error {
		isAdd := string(name) == "add" && r.visitor.add != nil
		if !isAdd && string(name) != "remove" {
			return d.Skip()
		}
		err := f.decode(d, isAdd, true)
		kept := f
		kept.path, kept.partitionValues, kept.stats = file.keep(f.path), file.keep(f.partitionValues), file.keep(f.stats)
		file.actions = append(file.actions, parsedAction{kept, isAdd})
		return err
	})
}
