package write

import (
	"cmp"
	"context"
	"io"
	"slices"
	"sync"

	"github.com/parquet-go/parquet-go/format"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"deltafs/delta"
	"deltafs/delta/ahead"
	"deltafs/delta/column"
	"deltafs/delta/pq"
	"deltafs/delta/schema"
)

// smallFile is the size below which delta.autoOptimize.optimizeWrite merges the files of an input.
const smallFile = 64 << 20

// What Spark, delta-rs and their older releases all decode.
var (
	portableCodecs    = []format.CompressionCodec{format.Uncompressed, format.Snappy, format.Gzip, format.Zstd}
	portableEncodings = []format.Encoding{format.Plain, format.PlainDictionary, format.RLEDictionary, format.RLE, format.BitPacked} //nolint:staticcheck // files still use the deprecated ones
)

func portable(meta *format.FileMetaData) bool {
	for _, group := range meta.RowGroups {
		for i := range group.Columns {
			chunk := &group.Columns[i]
			unusual := slices.ContainsFunc(chunk.MetaData.Encoding, func(e format.Encoding) bool { return !slices.Contains(portableEncodings, e) })
			if unusual || chunk.FilePath != "" || !slices.Contains(portableCodecs, chunk.MetaData.Codec) {
				return false
			}
		}
	}
	return true
}

// mayFit reports whether src has the table's data columns and no others, and
// its path the partition columns.
func (in *Input) mayFit(src *source) bool {
	t := in.target
	if !src.portable || t.Mapping != schema.MapNone || len(src.supplied) < len(t.Schema.Fields) {
		return false
	}
	if t.Config.OptimizeWrite && len(in.sources) > 1 && src.info.Size() < smallFile {
		return false
	}
	return len(src.constants) == len(t.PartitionColumns) && slices.Equal(src.read.Names(), t.DataSchema.Names())
}

// storeVerbatim stores, byte for byte, the files that already fit the table,
// and returns the others. It returns the files it stored even when it fails.
func (in *Input) storeVerbatim(ctx context.Context, l *layout) (adds []delta.Add, rows int64, rest []*source, err error) {
	copies := make([]*verbatim, len(in.sources))
	cores := semaphore.NewWeighted(int64(ahead.Cores()))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(filesAtOnce(in.target.Table.Store()))
	for i, src := range in.sources {
		if !in.mayFit(src) {
			continue
		}
		v := &verbatim{in: in, src: src, cores: cores}
		if v.object, err = l.newObject(ctx, in.partitionOf(src), ".parquet"); err != nil {
			group.Go(func() error { return src.explain(err) })
			break
		}
		copies[i] = v
		group.Go(func() error { return v.store(ctx) })
	}
	failure := group.Wait()
	for i, v := range copies {
		if v == nil || v.add == nil {
			rest = append(rest, in.sources[i])
			continue
		}
		adds, rows = append(adds, *v.add), rows+v.rows
	}
	return adds, rows, rest, failure
}

func (in *Input) partitionOf(src *source) []column.Value {
	values := make([]column.Value, len(in.target.PartitionColumns))
	for i, name := range in.target.PartitionColumns {
		values[i] = src.constants[in.target.Schema.Index(name)]
	}
	return values
}

// verbatim copies one file while it decodes every page, to check the rows and
// take their statistics.
type verbatim struct {
	in     *Input
	src    *source
	object *object
	cores  *semaphore.Weighted

	mu    sync.Mutex
	stats []*pq.Stats // by leaf

	rows int64
	add  *delta.Add // nil if the file turned out not to fit
}

func (v *verbatim) store(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	file, binding, err := v.src.bind(ctx)
	if err != nil {
		return err
	}
	defer file.close()
	if v.rows = file.Rows(); !binding.Exact() || v.rows == 0 {
		return nil
	}
	if err := v.object.start(); err != nil {
		return err
	}
	defer v.object.abort()

	size := v.src.info.Size()
	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() error {
		_, err := io.Copy(v.object.upload, io.LimitReader(file.file, size))
		return err
	})
	v.inspectAll(groupCtx, group, binding)
	if err := cmp.Or(group.Wait(), ctx.Err(), v.src.checkUnchanged(file.file)); err != nil {
		return err
	}
	stats := make([]column.Stats, len(v.stats))
	for i, s := range v.stats {
		if stats[i] = s.Stats(); stats[i].NaN && boundsMayHideNaN(binding, i) {
			return nil
		}
	}
	if err := v.object.commit(); err != nil {
		return err
	}
	v.add = new(v.object.add(size, v.rows, stats))
	return nil
}

// boundsMayHideNaN reports a footer by which other engines, to whom NaN is the
// highest value, would skip a row group that has one.
func boundsMayHideNaN(binding *pq.Binding, leaf int) bool {
	for g := range binding.File.RowGroups() {
		if s := binding.Stats(g, leaf); s.NaN && !s.Max.Null {
			return true
		}
	}
	return false
}

// inspectAll starts a task for each share of each row group, as cores come free.
func (v *verbatim) inspectAll(ctx context.Context, group *errgroup.Group, binding *pq.Binding) {
	leaves := v.src.read.Leaves
	for _, leaf := range leaves {
		v.stats = append(v.stats, pq.NewStats(leaf))
	}
	memory := decodeMemory / int64(ahead.Cores())
	var rows int64
	for g := range binding.File.RowGroups() {
		first := rows
		rows += binding.File.GroupRows(g)
		size := binding.File.GroupSize(g)
		var shares [][]int
		for _, band := range bandsOf(binding, g, len(leaves), memory) {
			shares = append(shares, shareLeaves(band, size)...)
		}
		read := func(share []int) column.Batches { return binding.ReadShare(ctx, g, share) }
		if v.in.rules.spanColumns() {
			shares = [][]int{slices.Concat(shares...)}
			read = func([]int) column.Batches {
				return readGroup(ctx, binding, v.src.read, g, memory)
			}
		}
		for _, share := range shares {
			if v.cores.Acquire(ctx, 1) != nil {
				return
			}
			group.Go(func() error {
				defer v.cores.Release(1)
				defer v.in.meter.add(size / int64(len(shares)))
				return v.inspect(read(share), share, first)
			})
		}
	}
}

// inspect checks and measures some leaves of the rows from first on.
func (v *verbatim) inspect(batches column.Batches, leaves []int, first int64) error {
	stats := make([]*pq.Stats, len(leaves))
	for i, leaf := range leaves {
		stats[i] = pq.NewStats(v.src.read.Leaves[leaf])
	}
	for b, err := range batches {
		if err != nil {
			return v.src.explain(err)
		}
		if v.in.rules.any() {
			if _, err := v.in.complete(v.src, b, rowsFrom(first)); err != nil {
				return err
			}
		}
		for i, leaf := range leaves {
			stats[i].Add(b.Leaves[leaf])
		}
		first += int64(b.Rows)
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	for i, leaf := range leaves {
		v.stats[leaf].Merge(stats[i].Stats())
	}
	return nil
}
