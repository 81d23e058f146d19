package write

import (
	"cmp"
	"context"
	"runtime"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"deltafs/delta/column"
	"deltafs/delta/schema"
	"deltafs/delta/spill"
)

const (
	maxOpenFiles = 64
	maxBuckets   = 32
	// leafBytes is the memory in which a column, on average, fills good row groups.
	leafBytes = 384 << 10
	// maxLaneBytes is how much a lane gathers before it hands rows on: enough to
	// make the handover cheap, little enough to stay in the processor's cache.
	maxLaneBytes = 512 << 10
	// longRun is how many adjacent rows are handed on as they are, which keeps their dictionaries.
	longRun = 1024
)

// A pass sends rows to their partitions' files without holding a file open per
// partition. A new partition gets a file at once if there is room for it. The
// others share a few buckets, which spill to disk, and each bucket then gets a
// pass of its own. So a partition's rows stay in order and fill whole files and
// row groups, in memory that doesn't depend on the number of partitions.
type pass struct {
	sink   *Sink
	ctx    context.Context
	tasks  *errgroup.Group
	queued *semaphore.Weighted // the bytes of rows that tasks hold
	router *router
	spill  *spill.File

	lanes    []*lane // by partition number
	direct   []*lane
	buckets  []*lane
	deferred int // partitions in buckets

	batches int     // seen so far
	touched []*lane // by the current batch
}

// A lane gathers rows while a task delivers those it gathered before.
type lane struct {
	builders  *builderPool
	filling   *column.Builder // nil when it holds no rows
	busy      chan struct{}   // closed when the latest task has succeeded
	rows      []int32         // its rows of the current batch
	lastBatch int
	rested    bool // its row group was ended after lastBatch

	// A direct lane delivers to the files of one partition.
	direct   bool
	values   []column.Value
	file     *File
	buffered atomic.Int64 // what file holds in memory

	// A bucket delivers to the spill file.
	refs []spill.Ref
}

// A builderPool keeps a few empty builders for reuse.
type builderPool struct {
	schema *schema.Schema
	free   chan *column.Builder
}

func newBuilderPool(s *schema.Schema) *builderPool {
	return &builderPool{s, make(chan *column.Builder, maxUploads)}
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
	if b.Size() > 2*maxLaneBytes {
		return
	}
	b.Reset()
	select {
	case p.free <- b:
	default:
	}
}

func (s *Sink) newPass() *pass {
	tasks, ctx := errgroup.WithContext(s.ctx)
	tasks.SetLimit(max(maxUploads, runtime.GOMAXPROCS(0)))
	return &pass{
		sink: s, ctx: ctx, tasks: tasks, queued: semaphore.NewWeighted(s.queueBytes),
		router: newRouter(s.layout.partitionLeaves), spill: spill.New(s.opts.SpillDir),
	}
}

func (p *pass) write(b *column.Batch) error {
	p.batches++
	ids, single := p.router.route(b)
	if len(p.lanes) < len(p.router.partitions) {
		if err := p.rest(); err != nil {
			return err
		}
	}
	for len(p.lanes) < len(p.router.partitions) {
		p.lanes = append(p.lanes, p.admit(p.router.partitions[len(p.lanes)]))
	}
	stored := p.sink.layout.project(b)
	if single {
		return p.send(p.lanes[ids[0]], b, stored, nil)
	}
	p.touched = p.touched[:0]
	for row, id := range ids {
		l := p.lanes[id]
		if len(l.rows) == 0 {
			p.touched = append(p.touched, l)
		}
		l.rows = append(l.rows, int32(row))
	}
	for _, l := range p.touched {
		if err := p.send(l, b, stored, l.rows); err != nil {
			return err
		}
		l.rows = l.rows[:0]
	}
	return nil
}

// admit chooses a new partition's lane. Only files that are still being fed
// count against the memory, so input in partition order seldom spills. A bucket
// takes partitions in runs that the next pass has room for.
func (p *pass) admit(values []column.Value) *lane {
	active := 0
	for _, l := range p.direct {
		if p.active(l) {
			active++
		}
	}
	if active < p.sink.activeFiles && len(p.direct) < maxOpenFiles {
		l := &lane{builders: p.sink.storedRows, direct: true, values: values, lastBatch: p.batches}
		p.direct = append(p.direct, l)
		return l
	}
	i := p.deferred / p.sink.activeFiles % maxBuckets
	if p.deferred++; i == len(p.buckets) {
		p.buckets = append(p.buckets, &lane{builders: p.sink.logicalRows})
	}
	return p.buckets[i]
}

// send adds the given rows of a batch, or all if rows is nil, to l.
func (p *pass) send(l *lane, logical, stored *column.Batch, rows []int32) error {
	b := logical
	if l.direct {
		b = stored
	}
	if n := len(rows); n > 0 && int(rows[n-1]-rows[0]) == n-1 {
		b, rows = b.Slice(int(rows[0]), int(rows[0])+n), nil
	}
	l.lastBatch, l.rested = p.batches, false
	if rows == nil && b.Rows >= longRun {
		if err := p.handOver(l); err != nil {
			return err
		}
		return cmp.Or(p.deliver(l, b.Clone(), nil), p.relieve())
	}
	if l.filling == nil {
		l.filling = l.builders.get()
	}
	if rows == nil {
		l.filling.Append(b)
	} else {
		l.filling.AppendRows(b, rows)
	}
	if int64(l.filling.Size()) < p.sink.laneBytes {
		return nil
	}
	return cmp.Or(p.handOver(l), p.relieve())
}

// handOver delivers what l has gathered.
func (p *pass) handOver(l *lane) error {
	full := l.filling
	if full == nil {
		return nil
	}
	l.filling = nil
	return p.deliver(l, full.Batch(), full)
}

// deliver starts a task that encodes or spills b, and then frees its builder, if it has one.
func (p *pass) deliver(l *lane, b *column.Batch, from *column.Builder) error {
	size := min(int64(b.Size()), p.sink.queueBytes)
	if p.queued.Acquire(p.ctx, size) != nil {
		return context.Cause(p.ctx)
	}
	return p.start(l, func() error {
		defer p.queued.Release(size)
		if from != nil {
			defer l.builders.put(from)
		}
		if l.direct {
			return p.encode(l, b)
		}
		ref, err := p.spill.Append(b)
		l.refs = append(l.refs, ref)
		return err
	})
}

// await returns once l's latest task has succeeded, or any task has failed.
func (p *pass) await(l *lane) error {
	if l.busy != nil {
		select {
		case <-l.busy:
		case <-p.ctx.Done():
		}
	}
	return context.Cause(p.ctx)
}

// start runs a task in the background, after l's previous one.
func (p *pass) start(l *lane, task func() error) error {
	if err := p.await(l); err != nil {
		return err
	}
	busy := make(chan struct{})
	l.busy = busy
	p.tasks.Go(func() error {
		if err := task(); err != nil {
			return err
		}
		close(busy)
		return nil
	})
	return nil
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
	l.buffered.Store(l.file.Writer.Buffered())
	if l.file.Writer.Size() >= p.sink.opts.TargetSize {
		return p.closeFile(l)
	}
	return nil
}

func (p *pass) closeFile(l *lane) error {
	file := l.file
	if file == nil {
		return nil
	}
	l.file = nil
	l.buffered.Store(0)
	return p.sink.closeFile(file)
}

// relieve ends the largest open row group when the files together hold more
// than their share of the memory.
func (p *pass) relieve() error {
	var total, most int64
	var largest *lane
	for _, l := range p.direct {
		n := l.buffered.Load()
		if total += n; n > most {
			most, largest = n, l
		}
	}
	if total <= p.sink.opts.Memory/2 {
		return nil
	}
	return p.endRowGroup(largest)
}

func (p *pass) endRowGroup(l *lane) error {
	if err := cmp.Or(p.handOver(l), p.await(l)); err != nil || l.file == nil {
		return err
	}
	l.buffered.Store(0)
	return p.start(l, l.file.Writer.Flush)
}

// rest frees the memory of the partitions that the input has moved on from.
func (p *pass) rest() error {
	for _, l := range p.direct {
		if !l.rested && !p.active(l) {
			l.rested = true
			if err := p.endRowGroup(l); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *pass) active(l *lane) bool { return l.lastBatch >= p.batches-1 }

// finish writes out everything that the pass was given.
func (p *pass) finish() error {
	for _, l := range p.direct {
		if err := p.handOver(l); err != nil {
			return err
		}
	}
	for _, l := range p.direct {
		if err := p.start(l, func() error { return p.closeFile(l) }); err != nil {
			return err
		}
	}
	if err := p.tasks.Wait(); err != nil {
		return err
	}
	p.lanes, p.direct, p.router = nil, nil, nil
	for _, l := range p.buckets {
		if err := p.replay(l); err != nil {
			return err
		}
	}
	return nil
}

// replay splits a bucket's rows in a pass of their own.
func (p *pass) replay(bucket *lane) error {
	next := p.sink.newPass()
	defer next.release()
	for _, ref := range bucket.refs {
		b, err := p.spill.Read(ref, p.sink.layout.logical)
		if err != nil {
			return err
		}
		if err := next.write(b); err != nil {
			return err
		}
	}
	if rest := bucket.filling; rest != nil {
		if err := next.write(rest.Batch()); err != nil {
			return err
		}
		bucket.filling = nil
		bucket.builders.put(rest)
	}
	return next.finish()
}

// release waits for the pass's tasks, then discards its unfinished files and its spill.
func (p *pass) release() {
	_ = p.tasks.Wait() // write or finish has reported it
	for _, l := range p.direct {
		if l.file != nil {
			l.file.Abort()
		}
	}
	p.lanes, p.direct, p.buckets = nil, nil, nil
	_ = p.spill.Close() // nothing will read it
}
