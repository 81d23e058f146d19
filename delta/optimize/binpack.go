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
	rowsLeft, groupsLeft := j.planMerges(parts)
	merge := func() {
		if parts := small; len(parts) > 0 {
			tasks = append(tasks, task{make: func(ctx context.Context) (*piece, error) { return j.merge(ctx, parts) }})
			rowsLeft, groupsLeft = rowsLeft-rows, max(groupsLeft-1, 1)
		}
		small, rows, bytes = nil, 0, 0
	}
	for _, p := range parts {
		if p.whole {
			j.copied += p.rows
			tasks = append(tasks, task{make: func(ctx context.Context) (*piece, error) { return j.copy(ctx, p, layouts) }})
			continue
		}
		if rows*groupsLeft >= rowsLeft || !j.fits(rows+p.rows, bytes+p.bytes) {
			merge()
		}
		small, rows, bytes = append(small, p), rows+p.rows, bytes+p.bytes
	}
	merge()
	return out.write(ctx, tasks)
}

// planMerges counts the rows to merge, and the row groups to make of them: as few
// as can be, but so many that the job's cores finish together, if they are still large.
func (j *job) planMerges(parts []part) (rows, groups int64) {
	var bytes int64
	for _, p := range parts {
		if !p.whole {
			rows, bytes = rows+p.rows, bytes+p.bytes
		}
	}
	cores := int64(max(j.cores/j.jobs, 1))
	groups = 1 + max(rows/pq.DefaultRowGroupRows, bytes/j.groupBytes)
	return rows, max(groups, min((groups+cores-1)/cores*cores, rows/(2*largeRows)))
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
	var encoded []int
	for leaf, layout := range layouts {
		if leaf >= len(j.dataLeaves) || layout != nil && !r.Binding.Copyable(leaf, layout) {
			encoded = append(encoded, leaf)
		}
	}
	if encoded == nil {
		return &piece{binding: r.Binding, groups: p.groups, close: r.Close, explain: explain}, nil
	}
	defer r.Close()
	return j.stage(ctx, encoded, func(w *pq.Writer) error {
		for _, g := range p.groups {
			if err := w.CopyGroupWith(ctx, r.Binding, g, encoded, summed(j.groupBatches(ctx, r, g, encoded), &j.read)); err != nil {
				return explain(err)
			}
		}
		return nil
	})
}
