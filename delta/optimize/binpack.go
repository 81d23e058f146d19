package optimize

import (
	"context"
	"slices"

	"deltafs/delta/pq"
	"deltafs/delta/schema"
	"deltafs/delta/view"
)

// binPack copies the large row groups and merges the rest into large ones.
func (j *job) binPack(ctx context.Context, parts []part, out *output) error {
	layouts, err := j.chooseLayout(ctx, parts)
	if err != nil {
		return err
	}
	var tasks []task
	var small []part
	var rows, bytes int64
	merge := func() {
		if parts := small; len(parts) > 0 {
			tasks = append(tasks, task{make: func(ctx context.Context) (*piece, error) { return j.merge(ctx, parts) }})
		}
		small, rows, bytes = nil, 0, 0
	}
	for _, p := range parts {
		if p.whole {
			j.copied += p.rows
			tasks = append(tasks, task{make: func(ctx context.Context) (*piece, error) { return j.copy(ctx, p, layouts) }})
			continue
		}
		if !j.fits(rows+p.rows, bytes+p.bytes) {
			merge()
		}
		small, rows, bytes = append(small, p), rows+p.rows, bytes+p.bytes
	}
	merge()
	return out.write(ctx, tasks)
}

// chooseLayout lays the new files out like the latest one with a group to copy,
// since its writer probably wrote the others.
func (j *job) chooseLayout(ctx context.Context, parts []part) ([]*pq.Layout, error) {
	for _, p := range slices.Backward(parts) {
		if !p.whole {
			continue
		}
		r, err := j.open(ctx, p.input)
		if err != nil {
			return nil, err
		}
		defer r.Close()
		b, err := r.File.Bind(j.stored, pq.BindOptions{ByID: j.snapshot.Mapping == schema.MapID})
		if err != nil {
			return nil, j.view.Explain(view.File{File: p.File}, err)
		}
		j.elements = b.TableElements()
		return pq.Layouts(j.elements, j.stored)
	}
	return nil, nil
}

func (j *job) merge(ctx context.Context, parts []part) (*piece, error) {
	return j.stage(ctx, nil, func(w *pq.Writer) error {
		return each(summed(j.batches(ctx, parts, nil), &j.read), w.Write)
	})
}

// copy offers a part's row groups as they are stored. If some leaves are missing
// or in another layout, or rows need their ids, just those leaves are encoded.
func (j *job) copy(ctx context.Context, p part, layouts []*pq.Layout) (*piece, error) {
	r, err := j.open(ctx, p.input)
	if err != nil {
		return nil, err
	}
	explain := func(err error) error { return j.view.Explain(view.File{File: p.File}, err) }
	var encoded, ids []int
	for leaf, layout := range layouts {
		if leaf >= len(j.dataLeaves) {
			encoded, ids = append(encoded, leaf), append(ids, leaf)
		} else if layout != nil && !r.Binding.Copyable(leaf, layout) {
			encoded = append(encoded, leaf)
		}
	}
	if encoded == nil {
		return &piece{binding: r.Binding, groups: p.groups, close: r.Close, explain: explain}, nil
	}
	defer r.Close()
	return j.stage(ctx, encoded, func(w *pq.Writer) error {
		for _, g := range p.groups {
			if err := each(summed(j.groupBatches(ctx, r, g, encoded), &j.read), ignore); err != nil {
				return err
			}
			if ids == nil {
				err = w.CopyGroup(ctx, r.Binding, g)
			} else {
				err = w.CopyGroupWith(ctx, r.Binding, g, j.groupBatches(ctx, r, g, ids))
			}
			if err != nil {
				return explain(err)
			}
		}
		return nil
	})
}
