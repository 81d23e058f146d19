package pq

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/parquet-go/parquet-go/format"

	"deltafs/delta/ahead"
	"deltafs/delta/column"
	"deltafs/delta/fault"
)

// CopyGroup ends the current row group, then adds row group g of b, whose schema
// has the Writer's leaves. It re-encodes only chunks that aren't Copyable, and
// decodes only those whose footer lacks statistics.
func (w *Writer) CopyGroup(ctx context.Context, b *Binding, g int) error {
	return w.CopyGroupWith(ctx, b, g, nil, func(func(*column.Batch, error) bool) {})
}

// CopyGroupWith is CopyGroup with some leaves taken from batches in the Writer's
// schema, a row for each of the group's. They must include any past the end of b's.
func (w *Writer) CopyGroupWith(ctx context.Context, b *Binding, g int, leaves []int, batches column.Batches) error {
	if w.Flush() != nil || b.File.GroupRows(g) == 0 {
		return w.err
	}
	var rows int64
	for batch, err := range batches {
		if err == nil {
			err = ahead.Spread(len(leaves), batch.Rows*len(leaves), func(_, i int) error {
				return w.encoders[leaves[i]].Append(batch.Leaves[leaves[i]])
			})
		}
		if w.err = err; err != nil {
			return err
		}
		rows += int64(batch.Rows)
	}
	if len(leaves) > 0 && rows != b.File.GroupRows(g) {
		w.err = fmt.Errorf("%d rows were given to complete a row group of %d", rows, b.File.GroupRows(g))
	} else {
		w.err = w.copyGroup(ctx, b, g, leaves)
	}
	return w.err
}

func (w *Writer) copyGroup(ctx context.Context, b *Binding, g int, given []int) error {
	group := format.RowGroup{NumRows: b.File.GroupRows(g)}
	chunks := make([]Chunk, len(w.encoders))
	err := w.eachEncoder(group.NumRows, func(i int, e *ChunkEncoder) (err error) {
		if slices.Contains(given, i) {
			chunks[i], err = e.Finish()
			return err
		}
		if b.Copyable(i, e.layout) {
			chunks[i], err = b.describeChunk(ctx, g, i, e)
			return err
		}
		for batch, err := range b.ReadLeaves(ctx, g, []int{i}) {
			if err != nil {
				return err
			}
			if err := e.Append(batch.Leaves[i]); err != nil {
				return err
			}
		}
		chunks[i], err = e.Finish()
		return err
	})
	if err != nil {
		return err
	}
	if err := w.out.buffered(func(*bufio.Writer) {}); err != nil {
		return err
	}
	var from, to int64 // adjacent chunks not yet copied
	for i, e := range w.encoders {
		if e == nil {
			continue
		}
		chunk := &chunks[i]
		w.stats[i].Merge(chunk.Stats)
		group.Columns = append(group.Columns, e.layout.Place(chunk.Meta, w.out.n+to-from))
		start := chunkStart(&chunk.Meta.MetaData)
		if chunk.Data != nil || start != to {
			if err := b.File.copyRange(ctx, &w.out, from, to); err != nil {
				return err
			}
			from, to = start, start
		}
		if chunk.Data == nil {
			to += chunk.Meta.MetaData.TotalCompressedSize
		} else if _, err := w.out.Write(chunk.Data); err != nil {
			return err
		}
	}
	w.addGroup(group)
	return b.File.copyRange(ctx, &w.out, from, to)
}

// describeChunk returns a stored chunk's metadata, with the statistics that e would give it.
func (b *Binding) describeChunk(ctx context.Context, g, leaf int, e *ChunkEncoder) (Chunk, error) {
	p := &b.leaves[leaf]
	chunk := Chunk{Meta: b.File.Meta.RowGroups[g].Columns[p.stored.leaf], Stats: b.Stats(g, leaf)}
	meta := &chunk.Meta.MetaData
	if s := chunk.Stats; s.Nulls >= 0 && !s.NaN && (!s.Min.Null || s.Nulls == meta.NumValues || e.unbounded) {
		return chunk, nil
	}
	stats := NewStats(p.leaf)
	err := b.scan(ctx, g, leaf, stats)
	chunk.Stats = stats.Stats()
	meta.Statistics = e.layout.statistics(p.leaf, chunk.Stats)
	return chunk, err
}

// copyStep bounds how long a copy runs without looking at its context.
const copyStep = 64 << 20

// copyRange leaves the work to the kernel when both ends are local files.
func (f *File) copyRange(ctx context.Context, out *countingWriter, from, to int64) error {
	local, _ := f.src.(interface{ File() *os.File })
	direct, _ := out.to.(io.ReaderFrom)
	buf := getBuffer()
	defer buf.release()
	for from < to {
		if err := ctx.Err(); err != nil {
			return err
		}
		before := out.n
		if local != nil && direct != nil {
			if err := f.copyLocal(out, direct, local.File(), from, min(to-from, copyStep)); err != nil {
				return err
			}
		} else {
			part := buf.sized(int(min(to-from, maxPooled/2)))
			if err := readFull(ctx, f.src, part, from); err != nil {
				return err
			}
			if _, err := out.Write(part); err != nil {
				return err
			}
		}
		from += out.n - before
	}
	return nil
}

func (f *File) copyLocal(out *countingWriter, direct io.ReaderFrom, file *os.File, from, n int64) error {
	f.seek.Lock()
	defer f.seek.Unlock()
	if _, err := file.Seek(from, io.SeekStart); err != nil {
		return err
	}
	copied, err := direct.ReadFrom(io.LimitReader(file, n))
	out.n += copied
	if err == nil && copied < n {
		return fault.New(fault.Corrupt, "the Parquet file ends at byte %d, short of its %d bytes", from+copied, f.src.Size())
	}
	return err
}
