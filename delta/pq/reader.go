package pq

import (
	"context"
	"errors"
	"math"

	"github.com/parquet-go/parquet-go/format"

	"deltafs/delta/ahead"
	"deltafs/delta/column"
	"deltafs/delta/fault"
)

const (
	batchBytes = 16 << 20 // wide rows come in shorter batches
	// smallGroup is the size up to which a row group is fetched in one read.
	smallGroup = 2 << 20
	// readAhead is shared among the chunks of a larger one.
	readAhead = 8 << 20
)

// Read yields the rows of row group g.
func (b *Binding) Read(ctx context.Context, g int) column.Batches {
	leaves := make([]int, len(b.leaves))
	for i := range leaves {
		leaves[i] = i
	}
	return b.ReadLeaves(ctx, g, leaves)
}

// ReadLeaves is Read with only the given wanted leaves set in each batch.
func (b *Binding) ReadLeaves(ctx context.Context, g int, leaves []int) column.Batches {
	return b.read(ctx, g, leaves, 1, column.BatchRows)
}

// ReadAhead is ReadLeaves that decodes on another core while a batch is used.
// Its batches are shorter, so that it takes no more memory.
func (b *Binding) ReadAhead(ctx context.Context, g int, leaves []int) column.Batches {
	return column.Ahead(ctx, b.ReadShort(ctx, g, leaves, column.BatchRows/4))
}

// ReadShort is ReadLeaves in batches of at most so many rows.
func (b *Binding) ReadShort(ctx context.Context, g int, leaves []int, rows int) column.Batches {
	return b.read(ctx, g, leaves, 1, rows)
}

// ReadShare is ReadLeaves for one of several readers that cover the leaves
// between them. Their batches together take the memory that Read's would.
func (b *Binding) ReadShare(ctx context.Context, g int, leaves []int) column.Batches {
	return b.read(ctx, g, leaves, float64(len(leaves))/float64(max(len(b.leaves), 1)), column.BatchRows)
}

// ReadMemory estimates what reading a wanted leaf of row group g holds besides
// its batch: a dictionary and a page. If the footer doesn't count the pages, the
// chunk is taken to be a single one.
func (b *Binding) ReadMemory(g, leaf int) int64 {
	const fixed = 8 << 10
	stored := b.leaves[leaf].stored
	if stored == nil {
		return fixed
	}
	meta := &b.File.Meta.RowGroups[g].Columns[stored.leaf].MetaData
	var pages int64
	for _, s := range meta.EncodingStats {
		if s.PageType != format.DictionaryPage {
			pages += int64(s.Count)
		}
	}
	size := max(meta.TotalUncompressedSize, 0)
	share := float64(meta.DataPageOffset-chunkStart(meta)) / float64(max(meta.TotalCompressedSize, 1))
	dictionary := int64(min(max(share, 0), 1) * float64(size))
	// A dictionary compresses better than its codes do, and pages are uneven.
	return fixed + min(size, 32<<10) + min(dictionary*3/2+2*(size-dictionary)/max(pages, 1), size)
}

func (b *Binding) read(ctx context.Context, g int, leaves []int, share float64, maxRows int) column.Batches {
	return func(yield func(*column.Batch, error) bool) {
		r := b.newGroupReader(g, leaves, share, maxRows)
		defer r.release()
		for r.left > 0 {
			if err := r.next(ctx); err != nil {
				yield(nil, err)
				return
			}
			if !yield(r.batch, nil) {
				return
			}
		}
	}
}

// groupReader reads the chunks of a row group in step.
type groupReader struct {
	*Binding
	group  int
	share  float64 // of the memory for batches and reading ahead
	left   int64
	leaves []leafReader
	chunks []*chunkReader
	whole  *buffer
	step   int // the rows of a batch
	batch  *column.Batch

	paged *node // if set, batches end with its pages
	page  *Page // the one that the batch started, if it is reusable
}

func (b *Binding) newGroupReader(g int, leaves []int, share float64, maxRows int) *groupReader {
	r := &groupReader{Binding: b, group: g, share: share, step: maxRows, left: b.File.GroupRows(g), leaves: make([]leafReader, len(leaves))}
	for i, leaf := range leaves {
		r.leaves[i].leafPlan = &b.leaves[leaf]
	}
	return r
}

func (r *groupReader) release() {
	for _, c := range r.chunks {
		c.release()
	}
	if r.whole != nil {
		r.whole.release()
	}
}

// open adds a reader of a stored leaf.
func (r *groupReader) open(n *node, levelsOnly bool) *chunkReader {
	meta := &r.File.Meta.RowGroups[r.group].Columns[n.leaf].MetaData
	c := getChunkReader(meta.TotalUncompressedSize)
	c.node, c.levelsOnly, c.chunkLeft = n, levelsOnly, meta.NumValues
	c.pages.src, c.pages.codec, c.pages.keep = r.File.src, meta.Codec, n == r.paged && !levelsOnly
	c.pages.next = chunkStart(meta)
	c.pages.end = c.pages.next + meta.TotalCompressedSize
	r.chunks = append(r.chunks, c)
	return c
}

func (r *groupReader) start(ctx context.Context) error {
	r.batch = &column.Batch{Schema: r.want, Leaves: make([]*column.Vector, len(r.want.Leaves))}
	for i := range r.leaves {
		if err := r.leaves[i].start(r); err != nil {
			return err
		}
		r.batch.Leaves[r.leaves[i].leaf.Index] = &r.leaves[i].vector
	}
	if err := r.fetchIfSmall(ctx); err != nil {
		return err
	}
	readSize := min(max(int(readAhead*r.share)/max(len(r.chunks), 1), 32<<10), 256<<10)
	err := r.eachChunk(int(min(r.left, column.BatchRows)), func(c *chunkReader) error {
		c.pages.readSize = readSize
		return c.nextPage(ctx)
	})
	if err != nil {
		return err
	}
	size := 1.0
	for _, c := range r.chunks {
		// A consumer may well expand the codes of long values.
		meta := &r.File.Meta.RowGroups[r.group].Columns[c.node.leaf].MetaData
		entries := float64(meta.NumValues)
		size += max(float64(meta.TotalUncompressedSize), 4*entries, float64(c.longest)*entries/16)
	}
	r.step = int(min(max(batchBytes*r.share*float64(r.left)/size, 1), float64(r.step)))
	return nil
}

func (r *groupReader) fetchIfSmall(ctx context.Context) error {
	var lo, hi, needed int64 = math.MaxInt64, 0, 0
	for _, c := range r.chunks {
		lo, hi, needed = min(lo, c.pages.next), max(hi, c.pages.end), needed+c.pages.end-c.pages.next
	}
	if len(r.chunks) < 2 || hi-lo > min(smallGroup, 2*needed+tailGuess) {
		return nil
	}
	r.whole = getBuffer()
	whole := r.whole.sized(int(hi - lo))
	for _, c := range r.chunks {
		c.pages.window, c.pages.next = whole[c.pages.next-lo:c.pages.end-lo], c.pages.end
	}
	return readFull(ctx, r.File.src, whole, lo)
}

func (r *groupReader) next(ctx context.Context) (err error) {
	defer fault.Recover(&err, "a Parquet page")
	if err := ctx.Err(); err != nil {
		return err
	}
	if r.batch == nil {
		if err := r.start(ctx); err != nil {
			return err
		}
	}
	rows := int(min(int64(r.step), r.left))
	for _, c := range r.chunks {
		if c.pages.keep {
			rows, r.page, c.pages.kept = min(rows, max(c.pageLeft, 1)), c.pages.kept, nil
		}
	}
	err = r.eachChunk(rows, func(c *chunkReader) error {
		if err := c.read(ctx, rows, int64(rows) == r.left); err != nil || !c.pages.keep {
			return err
		}
		return c.nextPage(ctx) // whose length is the next batch's
	})
	if err != nil {
		return err
	}
	for i := range r.leaves {
		if err := r.leaves[i].finish(rows); err != nil {
			return r.explain(&r.leaves[i], err)
		}
	}
	r.batch.Rows, r.left = rows, r.left-int64(rows)
	return nil
}

// eachChunk has work decode so many rows of every chunk.
func (r *groupReader) eachChunk(rows int, work func(*chunkReader) error) error {
	return ahead.Spread(len(r.chunks), rows*len(r.chunks), func(_, i int) error {
		if err := work(r.chunks[i]); err != nil {
			return r.damaged(r.chunks[i].node, err)
		}
		return nil
	})
}

func (r *groupReader) damaged(n *node, err error) error {
	if failed, ok := errors.AsType[sourceError](err); ok {
		return failed.error
	}
	kind, ok := errors.AsType[fault.Kind](err)
	if !ok {
		kind = fault.Corrupt
	}
	return fault.New(kind, "column %q of Parquet row group %d can't be read: %w", n.path(), r.group, err)
}

// explain names the row, counted from 1 in the file, of a value that can't be read.
func (r *groupReader) explain(l *leafReader, err error) error {
	bad, ok := errors.AsType[*valueError](err)
	if !ok {
		return r.damaged(l.nodes[len(l.nodes)-1], err)
	}
	row := int64(l.rowOf(bad.index)) - r.left + 1
	for g := range r.group + 1 {
		row += r.File.GroupRows(g)
	}
	kind := r.misfit()
	if errors.Is(err, errLegacyZone) {
		kind = fault.Unsupported
	}
	return fault.New(kind, "row %d, column %q: expected %s, found %w", row, l.leaf.Name(), l.leaf.Type, bad.found)
}
