package view

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"deltafs/delta/ahead"
	"deltafs/delta/column"
	"deltafs/delta/fault"
)

// MaxDiffRows is the most rows, of both sides together, that a difference will
// compare. Each may take 24 bytes of temporary disk.
const MaxDiffRows = 1 << 30

// A mark's place is a file's index above a position in that file.
const (
	positionBits = 40
	maxDiffFiles = 1 << (64 - positionBits)
)

// contender is a file whose rows may cancel against the other side's.
type contender struct {
	File
	partition int            // the rank of its partition, on either side
	rows      int64          // as far as the log knows
	bounds    []column.Stats // from the log, of the first few leaves
}

// subtract cancels equal rows of two views of one schema, one for one, and
// returns what is left of each.
func subtract(ctx context.Context, a, b *View) (restA, restB []File, err error) {
	views := [2]*View{a, b}
	sides, rest, err := contenders(ctx, views)
	if err != nil {
		return nil, nil, err
	}
	all := slices.Concat(sides[0], sides[1])
	var rows int64
	for _, c := range all {
		rows += min(c.rows, MaxDiffRows+1) // A damaged count mustn't overflow the sum.
	}
	if rows > MaxDiffRows || len(all) > maxDiffFiles {
		return nil, nil, tooManyRows()
	}

	ledger := newLedger(uint64(len(sides[0]))<<positionBits, ledgerMarks)
	defer ledger.close()
	if err := feed(ctx, ledger, views, sides); err != nil {
		return nil, nil, err
	}
	left := make([]*roaring64.Bitmap, len(all))
	err = ledger.settle(ctx, func(place uint64) {
		i := place >> positionBits
		if left[i] == nil {
			left[i] = roaring64.New()
		}
		left[i].Add(place & (1<<positionBits - 1))
	})
	for i, only := range left {
		if only != nil {
			only.RunOptimize()
			side := min(1, i/len(sides[0]))
			rest[side] = append(rest[side], File{File: all[i].File.File, Only: only})
		}
	}
	return rest[0], rest[1], err
}

func tooManyRows() error {
	return fault.New(fault.TooLarge, "the versions differ in files that hold over %d rows; take the difference of fewer commits, or use EXCEPT ALL over the two version directories in a query engine", MaxDiffRows)
}

// contenders sets aside the files in partitions that the other side lacks, and
// orders the others so that a file and its rewrite tend to be read together.
func contenders(ctx context.Context, views [2]*View) (sides [2][]contender, rest [2][]File, err error) {
	alike := views[0].shape().partitionedLike(views[1].shape())
	keyOf := func(f File) string {
		if !alike {
			return ""
		}
		return f.Partition.Key
	}
	present := [2]map[string]int{{}, {}}
	for side, v := range views {
		for f := range v.Files() {
			if key := keyOf(f); present[side][key] == 0 {
				present[side][key] = len(present[side]) + 1
			}
		}
	}
	for side, v := range views {
		for f := range v.Files() {
			key := keyOf(f)
			if present[1-side][key] == 0 {
				rest[side] = append(rest[side], f)
				continue
			}
			stats, err := v.Snapshot.Stats(ctx, f.File)
			if err != nil {
				return sides, rest, err
			}
			c := contender{File: f, partition: present[0][key], rows: max(0, stats.Rows)}
			c.bounds = slices.Clone(stats.Leaves[:min(4, len(stats.Leaves))])
			if f.Only != nil {
				c.rows = int64(f.Only.GetCardinality())
			}
			sides[side] = append(sides[side], c)
		}
		slices.SortStableFunc(sides[side], func(x, y contender) int {
			order := cmp.Compare(x.partition, y.partition)
			for i := 0; order == 0 && i < min(len(x.bounds), len(y.bounds)); i++ {
				order = column.Compare(v.Snapshot.Schema.Leaves[i].Type, x.bounds[i].Min, y.bounds[i].Min)
			}
			return order
		})
	}
	return sides, rest, nil
}

// block is the marks of one batch, or the failure to read it.
type block struct {
	marks     []mark
	partition int
	err       error
}

var blocks = sync.Pool{New: func() any { return new(block) }}

// feed enters both sides' rows, keeping the two abreast so that rows which a
// rewrite left in order cancel before the ledger has to spill them.
func feed(ctx context.Context, ledger *ledger, views [2]*View, sides [2][]contender) error {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()

	keys := &[2]column.HashKey{column.NewHashKey(), column.NewHashKey()}
	keys[0].SQLFloats, keys[1].SQLFloats = true, true
	var (
		streams [2]*markStream
		heads   [2]*block
		entered [2]int
	)
	for side := range streams {
		streams[side] = startMarking(ctx, &running, views[side], sides[side], side*len(sides[0]), keys)
		heads[side] = streams[side].next()
	}
	for partition := 0; heads[0] != nil || heads[1] != nil; {
		side := 0
		if heads[0] == nil || heads[1] != nil && cmp.Or(cmp.Compare(heads[1].partition, heads[0].partition), cmp.Compare(entered[1], entered[0])) < 0 {
			side = 1
		}
		head := heads[side]
		if head.err != nil {
			return head.err
		}
		if head.partition != partition {
			partition, entered = head.partition, [2]int{}
		}
		entered[side] += len(head.marks)
		if err := ledger.enter(head.marks); err != nil {
			return err
		}
		blocks.Put(head)
		heads[side] = streams[side].next()
	}
	return ctx.Err()
}

// markStream hashes row groups in parallel, and delivers their blocks in order.
type markStream struct {
	groups  chan chan *block
	current chan *block
}

// blocksAhead lets a row group of a million rows be hashed before its turn.
const blocksAhead = 128

func startMarking(ctx context.Context, running *sync.WaitGroup, v *View, files []contender, firstIndex int, keys *[2]column.HashKey) *markStream {
	s := &markStream{groups: make(chan chan *block, min(ahead.Cores()/2, 4))}
	start := func(work func(out chan<- *block)) bool {
		out := make(chan *block, blocksAhead)
		if !ahead.Send(ctx, s.groups, out) {
			return false
		}
		running.Go(func() { defer close(out); work(out) })
		return true
	}
	running.Go(func() {
		defer close(s.groups)
		for i, f := range files {
			r, err := v.Open(ctx, f.File)
			if err != nil {
				start(func(out chan<- *block) { out <- &block{err: err} })
				return
			}
			var reading sync.WaitGroup
			for g := range r.File.RowGroups() {
				reading.Add(1)
				if !start(func(out chan<- *block) {
					defer reading.Done()
					if err := markGroup(ctx, r, g, uint64(firstIndex+i)<<positionBits, f.partition, keys, out); err != nil {
						ahead.Send(ctx, out, &block{err: err})
					}
				}) {
					reading.Done()
				}
			}
			running.Go(func() { reading.Wait(); r.Close() })
		}
	})
	return s
}

func markGroup(ctx context.Context, r *Reader, g int, file uint64, partition int, keys *[2]column.HashKey, out chan<- *block) (err error) {
	defer fault.Recover(&err, "a row group")
	first, second := column.NewHasher(keys[0]), column.NewHasher(keys[1])
	for rows, err := range r.Read(ctx, g, ReadOptions{Positions: true}) {
		if err != nil {
			return err
		}
		b := blocks.Get().(*block)
		*b = block{marks: b.marks[:0], partition: partition}
		x, y := first.Rows(rows.Batch), second.Rows(rows.Batch)
		for i, p := range rows.Positions {
			b.marks = append(b.marks, mark{fingerprint{x[i], y[i]}, file | uint64(p)})
		}
		if !ahead.Send(ctx, out, b) {
			break
		}
	}
	return nil
}

// next returns nil at the end, which cancellation also brings.
func (s *markStream) next() *block {
	for {
		if s.current != nil {
			if b, ok := <-s.current; ok {
				return b
			}
		}
		if s.current = <-s.groups; s.current == nil {
			return nil
		}
	}
}
