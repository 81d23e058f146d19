package write

import (
	"context"
	"sync/atomic"

	"deltafs/delta/column"
	"deltafs/delta/schema"
	"deltafs/delta/spill"
)

// A lane gathers rows while tasks deliver, in order, those it gathered before.
type lane struct {
	builders *builderPool
	filling  *column.Builder // nil when it holds no rows
	busy     chan struct{}   // closed when the latest task has succeeded
	rows     []int32         // its rows of the current batch
	lastStep int

	// A direct lane delivers to the files of one partition.
	direct   bool
	values   []column.Value
	file     *File
	grouped  int          // rows delivered since the pass last ended a row group
	buffered atomic.Int64 // what file holds in memory until its row group ends
	retained atomic.Int64 // and until it is closed

	// A bucket delivers to the spill file.
	refs    []spill.Ref
	spilled int64 // bytes
}

// A builderPool keeps a few empty builders for reuse.
type builderPool struct {
	schema *schema.Schema
	free   chan *column.Builder
}

func newBuilderPool(s *schema.Schema) *builderPool {
	return &builderPool{s, make(chan *column.Builder, spareBuilders)}
}

func (p *builderPool) get() *column.Builder {
	select {
	case b := <-p.free:
		return b
	default:
		return column.NewBuilder(p.schema)
	}
}

func (p *builderPool) put(b *column.Builder) {
	// The larger the builders, the fewer are kept.
	if b.Size()*len(p.free) > spareBytes {
		return
	}
	b.Reset()
	select {
	case p.free <- b:
	default:
	}
}

// fill returns the builder in which l gathers rows.
func (p *pass) fill(l *lane) *column.Builder {
	if l.lastStep = p.step; l.filling == nil {
		l.filling = l.builders.get()
	}
	return l.filling
}

func (p *pass) handOverIfFull(l *lane) error {
	if l.filling == nil || int64(l.filling.Size()) < p.sink.laneBytes {
		return nil
	}
	if err := p.handOver(l); err != nil {
		return err
	}
	return p.relieve()
}

// handOver delivers what l has gathered.
func (p *pass) handOver(l *lane) error {
	full := l.filling
	if full == nil {
		return nil
	}
	l.filling = nil
	return p.deliver(l, full.Batch(), func() { l.builders.put(full) })
}

// deliver starts a task that encodes or spills b, and then frees its memory.
func (p *pass) deliver(l *lane, b *column.Batch, free func()) error {
	l.grouped, l.spilled = l.grouped+b.Rows, l.spilled+int64(b.Size())
	size := min(int64(b.Size()), p.sink.queueBytes)
	if p.queued.Acquire(p.ctx, size) != nil {
		return context.Cause(p.ctx)
	}
	return p.start(l, func() error {
		defer p.queued.Release(size)
		defer free()
		if l.direct {
			return p.encode(l, b)
		}
		ref, err := p.spill.Append(b)
		l.refs = append(l.refs, ref)
		return err
	})
}

// await returns once a task has succeeded, or any task has failed.
func (p *pass) await(task chan struct{}) error {
	if task != nil {
		select {
		case <-task:
		case <-p.ctx.Done():
		}
	}
	return context.Cause(p.ctx)
}

// start runs a task in the background, after l's previous one.
func (p *pass) start(l *lane, task func() error) error {
	previous, busy := l.busy, make(chan struct{})
	l.busy = busy
	p.tasks.Go(func() error {
		if p.await(previous) != nil || p.running.Acquire(p.ctx, 1) != nil {
			return context.Cause(p.ctx)
		}
		defer p.running.Release(1)
		if err := task(); err != nil {
			return err
		}
		close(busy)
		return nil
	})
	return context.Cause(p.ctx)
}

func (p *pass) encode(l *lane, b *column.Batch) (err error) {
	if l.file == nil {
		if l.file, err = p.sink.layout.newFile(p.sink.ctx, l.values, p.sink.hold); err != nil {
			return err
		}
	}
	if err := l.file.Writer.Write(b); err != nil {
		return err
	}
	l.measure()
	if l.file.Writer.Size() >= p.sink.opts.TargetSize {
		return p.closeFile(l)
	}
	return nil
}

func (l *lane) measure() {
	l.buffered.Store(l.file.Writer.Buffered())
	l.retained.Store(l.file.Writer.Retained())
}

func (l *lane) flush() error {
	if l.file == nil {
		return nil
	}
	defer l.measure()
	return l.file.Writer.Flush()
}

func (p *pass) closeFile(l *lane) error {
	file := l.file
	if file == nil {
		return nil
	}
	l.file = nil
	l.buffered.Store(0)
	l.retained.Store(0)
	return p.sink.closeFile(file)
}
