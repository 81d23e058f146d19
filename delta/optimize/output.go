package optimize

import (
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"

	"deltafs/delta/ahead"
	"deltafs/delta/column"
	"deltafs/delta/fault"
	"deltafs/delta/pq"
	"deltafs/delta/spill"
	"deltafs/delta/write"
)

// piece is finished row groups, on their way into a new file. Encoding pieces
// apart from the file lets every core work on one file.
type piece struct {
	binding *pq.Binding
	groups  []int
	close   func()
	explain func(error) error
}

// task makes a piece.
type task struct {
	make    func(context.Context) (*piece, error)
	newFile bool // the piece starts a file
}

// stage has fill write a piece to a temporary file. It then decodes the given
// leaves, or all if nil, into the job's checksum of what was written.
func (j *job) stage(ctx context.Context, leaves []int, fill func(*pq.Writer) error) (_ *piece, err error) {
	if err := j.workers.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer j.workers.Release(1)
	temp, err := spill.Temp(j.SpillDir)
	if err != nil {
		return nil, err
	}
	p := &piece{
		close:   func() { _ = temp.Close() }, // nothing will read it
		explain: func(err error) error { return fmt.Errorf("write a file of %s: %w", j.snapshot, err) },
	}
	defer func() {
		if err != nil {
			p.close()
		}
	}()
	w := pq.NewWriter(temp, j.stored, pq.Options{Elements: j.elements, RowGroupBytes: j.groupBytes + j.groupBytes/4, Dense: true, Habits: &j.habits})
	if err := fill(w); err != nil {
		return nil, err
	}
	if _, err := w.Close(); err != nil {
		return nil, err
	}
	source, err := pq.OSFile(temp)
	if err != nil {
		return nil, err
	}
	file, err := pq.Open(ctx, source)
	if err != nil {
		return nil, err
	}
	if p.binding, err = file.Bind(j.stored, pq.BindOptions{}); err != nil {
		return nil, err
	}
	for g := range file.RowGroups() {
		p.groups = append(p.groups, g)
		batches := p.binding.Read(ctx, g)
		if leaves != nil {
			batches = p.binding.ReadLeaves(ctx, g, leaves)
		}
		if err := each(summed(batches, &j.written), ignore); err != nil {
			return nil, err
		}
	}
	return p, nil
}

// each passes every batch to use.
func each(batches column.Batches, use func(*column.Batch) error) error {
	for batch, err := range batches {
		if err == nil {
			err = use(batch)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func ignore(*column.Batch) error { return nil }

// output turns a job's pieces into files.
type output struct {
	*job
	file *write.File
	tags map[string]string

	// A file is finished in the background, so that no core waits for the disk.
	finishing errgroup.Group
	rows      int64 // that the stored footers of the finished files count
}

func (out *output) write(ctx context.Context, tasks []task) error {
	start := func(ctx context.Context, i int) (*piece, error) { return tasks[i].make(ctx) }
	next := 0
	for p, err := range ahead.InOrder(ctx, len(tasks), max(2*out.cores, out.window()/2), start, func(p *piece) { p.close() }) {
		if err == nil && tasks[next].newFile {
			err = out.closeFile(ctx)
		}
		if err != nil {
			return err
		}
		for _, g := range p.groups {
			if err := out.add(ctx, p, g); err != nil {
				return err
			}
		}
		next++
	}
	return nil
}

func (out *output) add(ctx context.Context, p *piece, g int) (err error) {
	limit := out.TargetSize
	if out.curve != nil {
		limit += limit / 4 // the planned cuts are better ones, and rest on estimates
	}
	if out.file != nil {
		if size := out.file.Writer.Size(); size >= out.fullSize() && size+p.binding.File.GroupSize(g) > limit {
			if err := out.closeFile(ctx); err != nil {
				return err
			}
		}
	}
	if out.file == nil {
		opts := out.sink
		opts.Parquet.Elements = out.elements
		if out.file, err = write.NewFile(ctx, out.snapshot, out.partition.Values, opts); err != nil {
			return err
		}
	}
	if err := out.file.Writer.CopyGroup(ctx, p.binding, g); err != nil {
		return p.explain(err)
	}
	out.advance(p.binding.File.GroupRows(g))
	return nil
}

// closeFile waits for the file before, and starts to finish the current one, if any.
func (out *output) closeFile(ctx context.Context) error {
	if err := out.finishing.Wait(); err != nil || out.file == nil {
		return err
	}
	file := out.file
	out.file = nil
	out.finishing.Go(func() error { return out.finish(ctx, file) })
	return nil
}

// close finishes every file.
func (out *output) close(ctx context.Context) error {
	if err := out.closeFile(ctx); err != nil {
		return err
	}
	return out.finishing.Wait()
}

// finish stores a file, and counts its rows from storage.
func (out *output) finish(ctx context.Context, finished *write.File) (err error) {
	defer fault.Recover(&err, "a new file")
	add, err := finished.Close()
	if err != nil {
		return err
	}
	add.Tags = out.tags
	if out.curve != nil && out.curve.liquid {
		add.ClusteringProvider = provider
	}
	out.adds = append(out.adds, add)

	where, key, err := out.snapshot.Table.Store().Resolve(ctx, add.Path)
	if err != nil {
		return err
	}
	source, err := where.OpenAt(ctx, key, add.Size)
	if err != nil {
		return err
	}
	defer source.Close()
	file, err := pq.Open(ctx, source)
	if err != nil {
		return fmt.Errorf("read back %s: %w", where.Name(key), err)
	}
	out.rows += file.Rows()
	return nil
}

func (out *output) abort() {
	_ = out.finishing.Wait() // so that adds has every file
	if out.file != nil {
		out.file.Abort()
	}
}
