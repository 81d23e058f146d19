package optimize

import (
	"context"
	"math/rand/v2"
	"slices"
	"strconv"
	"uuid"

	"deltafs/delta/ahead"
	"deltafs/delta/column"
	"deltafs/delta/pq"
	"deltafs/delta/spill"
)

const (
	// A sample has this many rows for each cell, within these bounds.
	samplePerCell        = 256
	minSample, maxSample = 1 << 15, 1 << 20
	// fanOut is the most buckets that rows are dealt into at once. With more, the
	// slices would be too small to read back efficiently, so rows are dealt again.
	fanOut = 64
)

// zOrder samples the rows to cut the curve into cells, deals the rows into a
// bucket for each cell, and encodes the buckets in order. Memory is bounded
// because only a run of rows is ever sorted, and buckets are streamed.
func (j *job) zOrder(ctx context.Context, parts []part, out *output) error {
	if len(parts) == 0 {
		return nil
	}
	var bytes int64
	for _, p := range parts {
		bytes += p.bytes
	}
	rowsIn := func(size int64) float64 { return float64(size) * float64(j.rows) / float64(max(bytes, 1)) }
	fileRows, groupRows := rowsIn(j.TargetSize), max(min(rowsIn(j.groupBytes), pq.DefaultRowGroupRows), 1)
	shares := j.shares(parts)
	sample, err := j.sample(ctx, shares, min(max(samplePerCell*float64(j.rows)/groupRows, minSample), maxSample))
	if err != nil || sample.Rows == 0 {
		return err
	}
	z := &zOrderer{job: j, out: out, coder: newZCoder(j.curve, sample), groupRows: int(groupRows)}
	places := z.coder.append(nil, sample)
	slices.Sort(places)
	sampled := func(rows float64) int { return int(min(rows/float64(j.rows), 1) * float64(len(places))) }
	cells := cutCells(places, sampled(fileRows), sampled(groupRows))

	out.tags = map[string]string{cubeTag: uuid.NewV4().String(), curveTag: j.curve.tag, targetTag: strconv.FormatInt(j.TargetSize, 10)}
	var sources []column.Batches
	for _, share := range shares {
		sources = append(sources, j.reported(summed(j.batches(ctx, share, nil), &j.read)))
	}
	return z.write(ctx, sources, cells)
}

// shares divides parts among the cores, in order.
func (j *job) shares(parts []part) [][]part {
	var shares [][]part
	var rows int64
	for _, p := range parts {
		if int64(len(shares))*j.rows <= (rows+p.rows/2)*int64(j.cores) && len(shares) < j.cores {
			shares = append(shares, nil)
		}
		shares[len(shares)-1], rows = append(shares[len(shares)-1], p), rows+p.rows
	}
	return shares
}

// onCores runs work for 0 to n-1, each once a core is free.
func (j *job) onCores(ctx context.Context, n int, work func(ctx context.Context, i int) error) error {
	return ahead.Each(ctx, n, n, func(ctx context.Context, i int) error {
		if err := j.workers.Acquire(ctx, 1); err != nil {
			return err
		}
		defer j.workers.Release(1)
		return work(ctx, i)
	})
}

func (j *job) reported(batches column.Batches) column.Batches {
	return func(yield func(*column.Batch, error) bool) {
		for batch, err := range batches {
			if err == nil {
				j.advance(int64(batch.Rows))
			}
			if !yield(batch, err) {
				return
			}
		}
	}
}

// sample returns the curve's columns of about so many rows, picked at random
// but alike in every run. If values are long, it has fewer.
func (j *job) sample(ctx context.Context, shares [][]part, rows float64) (*column.Batch, error) {
	picked := make([]*column.Builder, len(shares))
	err := j.onCores(ctx, len(shares), func(ctx context.Context, i int) error {
		s := sampler{rng: rand.New(rand.NewPCG(uint64(i), 0)), gap: max(int(float64(j.rows)/rows), 1), rows: column.NewBuilder(j.stored)}
		err := each(j.batches(ctx, shares[i], j.curve.leaves), func(b *column.Batch) error {
			s.add(b, j.runBytes)
			return ctx.Err()
		})
		picked[i] = s.rows
		return err
	})
	if err != nil {
		return nil, err
	}
	for _, more := range picked[1:] {
		picked[0].Append(more.Batch())
	}
	return picked[0].Batch(), nil
}

// sampler keeps one row in gap, on average, and always the first.
type sampler struct {
	rng       *rand.Rand
	gap, next int
	rows      *column.Builder
	picks     []int32
}

func (s *sampler) add(b *column.Batch, maxBytes int) {
	for s.picks = s.picks[:0]; s.next < b.Rows; s.next += 1 + s.rng.IntN(2*s.gap-1) {
		s.picks = append(s.picks, int32(s.next))
	}
	s.next -= b.Rows
	s.rows.AppendRows(b, s.picks)
	if s.rows.Size() <= maxBytes || s.rows.Rows() < 2 {
		return
	}
	s.picks = s.picks[:0]
	for row := 0; row < s.rows.Rows(); row += 2 {
		s.picks = append(s.picks, int32(row))
	}
	half := column.NewBuilder(b.Schema)
	half.AppendRows(s.rows.Batch(), s.picks)
	s.rows, s.gap = half, 2*s.gap
}

// zOrderer writes rows in the order of a curve's cells.
type zOrderer struct {
	*job
	out       *output
	coder     *zCoder
	groupRows int
}

// write writes the rows of sources, all of which lie in cells.
func (z *zOrderer) write(ctx context.Context, sources []column.Batches, cells []cell) error {
	perBucket := (len(cells) + fanOut - 1) / fanOut
	spans := slices.Collect(slices.Chunk(cells, perBucket))
	b := &buckets{job: z.job, slices: make([][]slice, len(spans))}
	defer b.close()
	for range sources {
		b.files = append(b.files, spill.New(z.SpillDir))
	}
	for _, span := range spans {
		b.starts = append(b.starts, span[0].start)
	}
	if err := z.onCores(ctx, len(sources), func(ctx context.Context, i int) error {
		return b.deal(ctx, i, sources[i], z.coder.clone())
	}); err != nil {
		return err
	}
	var tasks []task
	for i, span := range spans {
		if perBucket == 1 {
			for n, some := range b.split(i, z.groupRows) {
				tasks = append(tasks, task{newFile: n == 0 && span[0].newFile, make: func(ctx context.Context) (*piece, error) {
					return z.stage(ctx, nil, func(w *pq.Writer) error { return each(b.batches(ctx, some), w.Write) })
				}})
			}
			continue
		}
		var sources []column.Batches
		for _, some := range b.split(i, b.rows(i)/z.cores+1) {
			sources = append(sources, b.batches(ctx, some))
		}
		if err := z.write(ctx, sources, span); err != nil {
			return err
		}
	}
	return z.out.write(ctx, tasks)
}
