package write

import (
	"context"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"deltafs/delta/ahead"
	"deltafs/delta/column"
	"deltafs/delta/spill"
)

const (
	maxOpenFiles              = 64
	maxBuckets                = 32
	spareBuilders, spareBytes = 8, 16 << 20
	// leafBytes is the memory in which a column, on average, fills good row groups.
	leafBytes = 2 << 20
	// maxLaneBytes is how much a lane gathers before it hands rows on: enough to
	// make the handover cheap, little enough to stay in the processor's cache.
	maxLaneBytes = 512 << 10
	// maxFooterBytes bounds what the open files remember of their finished row groups.
	maxFooterBytes = 32 << 20
	// longRun is how many adjacent rows are handed on as they are, which keeps their dictionaries.
	longRun = 1024
	// shortRun is the average run below which a batch counts as interleaved.
	shortRun = 256
)

// A pass sends rows to their partitions' files without holding a file open per
// partition. A new partition gets a file at once if there is room for it. The
// others share a few buckets, which spill to disk, and each bucket then gets a
// pass of its own. So a partition's rows stay in order and fill whole files and
// row groups, in memory that doesn't depend on the number of partitions.
type pass struct {
	sink    *Sink
	ctx     context.Context
	tasks   *errgroup.Group
	queued  *semaphore.Weighted // the bytes of rows that tasks hold
	running *semaphore.Weighted // the tasks that aren't waiting their turn
	router  *router
	spill   *spill.File

	activeFiles int // how many files the memory can feed at once

	lanes    []*lane // by partition number
	direct   []*lane
	buckets  []*lane
	deferred int // partitions in buckets

	step    int     // counts runs and interleaved batches
	touched []*lane // by the current batch
}

func (s *Sink) newPass() *pass {
	tasks, ctx := errgroup.WithContext(s.ctx)
	fit := s.opts.Memory / int64(leafBytes*len(s.layout.logical.Leaves))
	return &pass{
		sink: s, ctx: ctx, tasks: tasks, queued: semaphore.NewWeighted(s.queueBytes),
		// One wide file is encoded on every core.
		running: semaphore.NewWeighted(min(max(fit, 1), int64(2*ahead.Cores()))),
		router:  newRouter(s.layout.partitionLeaves), spill: spill.New(s.opts.SpillDir),
		activeFiles: int(min(max(fit, 2), maxOpenFiles)),
	}
}

func (p *pass) write(b *column.Batch) error {
	ids := p.router.route(b)
	if ends := runEnds(ids, b.Rows); ends != nil {
		start := 0
		for _, end := range ends {
			if err := p.advance(int(ids[start]) + 1); err != nil {
				return err
			}
			if err := p.sendRun(p.lanes[ids[start]], b.Slice(start, end)); err != nil {
				return err
			}
			start = end
		}
		return nil
	}

	if err := p.advance(len(p.router.partitions)); err != nil {
		return err
	}
	p.touched = p.touched[:0]
	for row, id := range ids {
		l := p.lanes[id]
		if len(l.rows) == 0 {
			p.touched = append(p.touched, l)
		}
		l.rows = append(l.rows, int32(row))
	}
	var direct, deferred []column.Hand
	for _, l := range p.touched {
		if hand := (column.Hand{To: p.fill(l), Rows: l.rows}); l.direct {
			direct = append(direct, hand)
		} else {
			deferred = append(deferred, hand)
		}
		l.rows = l.rows[:0]
	}
	column.Deal(p.sink.layout.project(b), direct)
	column.Deal(b, deferred)
	for _, l := range p.touched {
		if err := p.handOverIfFull(l); err != nil {
			return err
		}
	}
	return nil
}

// runEnds returns where each run of one partition ends, or nil if the partitions are interleaved.
func runEnds(ids []int32, rows int) (ends []int) {
	for row := 1; row < len(ids); row++ {
		if ids[row] != ids[row-1] {
			if ends = append(ends, row); len(ends) > 1+rows/shortRun {
				return nil
			}
		}
	}
	return append(ends, rows)
}

// advance starts the next step, by which the first n partitions need lanes.
func (p *pass) advance(n int) error {
	if p.step++; n <= len(p.lanes) {
		return nil
	}
	// New partitions suggest that the input has moved on from the idle ones.
	for _, l := range p.direct {
		if l.grouped >= longRun && !p.active(l) {
			if err := p.endRowGroup(l); err != nil {
				return err
			}
		}
	}
	for len(p.lanes) < n {
		p.lanes = append(p.lanes, p.admit(p.router.partitions[len(p.lanes)]))
	}
	return nil
}

func (p *pass) active(l *lane) bool { return l.lastStep >= p.step-1 }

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
	if active < p.activeFiles && len(p.direct) < maxOpenFiles {
		l := &lane{builders: p.sink.storedRows, direct: true, values: values, lastStep: p.step}
		p.direct = append(p.direct, l)
		return l
	}
	i := p.deferred / p.activeFiles % maxBuckets
	if p.deferred++; i == len(p.buckets) {
		p.buckets = append(p.buckets, &lane{builders: p.sink.logicalRows})
	}
	return p.buckets[i]
}

// sendRun gives l rows that are all its own.
func (p *pass) sendRun(l *lane, b *column.Batch) error {
	if l.direct {
		b = p.sink.layout.project(b)
	}
	// A builder also takes rows whose dictionaries are too large to keep.
	if b.Rows < longRun || int64(b.Size()) > p.sink.queueBytes/2 {
		p.fill(l).Append(b)
		return p.handOverIfFull(l)
	}
	l.lastStep = p.step
	if err := p.handOver(l); err != nil {
		return err
	}
	copier := p.sink.copiers.Get().(*column.Taker)
	if err := p.deliver(l, copier.Copy(b), func() { p.sink.copiers.Put(copier) }); err != nil {
		return err
	}
	return p.relieve()
}

// relieve keeps the files within their share of the memory. It ends the largest
// open row group, and closes the file whose footer has grown the largest.
func (p *pass) relieve() error {
	if l := p.largestOver(maxFooterBytes, func(l *lane) int64 { return l.retained.Load() }); l != nil {
		if err := p.start(l, func() error { return p.closeFile(l) }); err != nil {
			return err
		}
		return p.await(l.busy)
	}
	if l := p.largestOver(p.sink.opts.Memory*2/3, func(l *lane) int64 { return l.buffered.Load() }); l != nil {
		if err := p.endRowGroup(l); err != nil {
			return err
		}
		return p.await(l.busy)
	}
	return nil
}

// largestOver returns the largest direct lane if their sizes add up to more than limit.
func (p *pass) largestOver(limit int64, size func(*lane) int64) (largest *lane) {
	var total, most int64
	for _, l := range p.direct {
		n := size(l)
		if total += n; n > most {
			most, largest = n, l
		}
	}
	if total <= limit {
		return nil
	}
	return largest
}

func (p *pass) endRowGroup(l *lane) error {
	if err := p.handOver(l); err != nil {
		return err
	}
	l.grouped = 0
	return p.start(l, l.flush)
}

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
	if bucket.spilled < p.sink.opts.Memory/32 {
		next.activeFiles = maxOpenFiles // too few rows to fill the memory, however they are split
	}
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
