package pq

import (
	"bufio"
	"cmp"
	"errors"
	"io"
	"sync"

	"github.com/parquet-go/parquet-go/format"

	"deltafs/delta/ahead"
	"deltafs/delta/column"
	"deltafs/delta/schema"
)

// The default bounds on a row group.
const (
	DefaultRowGroupRows  = 1 << 20
	DefaultRowGroupBytes = 128 << 20
)

// Options configure a Writer or a ChunkEncoder. The zero value is the defaults.
type Options struct {
	// A row group ends when it reaches either bound.
	RowGroupRows, RowGroupBytes int64
	// Elements is a Writer's Parquet schema, if not the canonical one.
	Elements []format.SchemaElement
	// Layout is a ChunkEncoder's layout, if not the canonical one.
	Layout *Layout
	// Dense compresses as the reference Snappy does, on any processor: about a
	// tenth smaller, in half as long again.
	Dense bool
	// Unbounded, if set, picks leaves whose bounds nobody would use, and so aren't found.
	Unbounded func(*schema.Leaf) bool
	// Habits, if set, are shared with other Writers of the same schema.
	Habits *Habits
}

// Summary describes a finished file.
type Summary struct {
	Rows, Size int64
	// Stats has each leaf's exact statistics, as Stats.Stats gives them. A copied
	// chunk's string bounds may have been shortened, safely, by its writer.
	Stats []column.Stats
}

// Writer writes one Parquet file, holding a compressed row group in memory.
// After an error, the file is useless.
type Writer struct {
	out     countingWriter
	schema  *schema.Schema
	options Options
	err     error

	encoders []*ChunkEncoder // nil for a Void that isn't stored
	stats    []*Stats
	pending  int64 // rows in the encoders
	groups   []format.RowGroup
	retained int64
}

// NewWriter returns a Writer of rows with the leaves of s, under s's names and IDs.
func NewWriter(out io.Writer, s *schema.Schema, options Options) *Writer {
	options.RowGroupRows = cmp.Or(options.RowGroupRows, DefaultRowGroupRows)
	options.RowGroupBytes = cmp.Or(options.RowGroupBytes, DefaultRowGroupBytes)
	if options.Elements == nil {
		options.Elements = Elements(s)
	}
	w := &Writer{out: countingWriter{to: out}, schema: s, options: options}
	var layouts []*Layout
	layouts, w.err = Layouts(options.Elements, s)
	w.encoders = make([]*ChunkEncoder, len(layouts))
	for i, layout := range layouts {
		w.stats = append(w.stats, NewStats(s.Leaves[i]))
		if layout != nil {
			options.Layout = layout
			w.encoders[i] = NewChunkEncoder(s.Leaves[i], options)
			w.encoders[i].spare = sparesFor(spareKey{s.Leaves[i].Storage, i})
		}
	}
	return w
}

// Write adds the rows of batch, which it doesn't keep.
func (w *Writer) Write(batch *column.Batch) error {
	for lo := 0; lo < batch.Rows && w.err == nil; {
		// In pieces, so that the bound on bytes holds for a batch of any size.
		rows := int(min(int64(batch.Rows-lo), w.options.RowGroupRows-w.pending, 8*column.BatchRows))
		part := batch.Slice(lo, lo+rows)
		w.add(rows, func(i int, e *ChunkEncoder) error { return e.Append(part.Leaves[i]) })
		lo += rows
	}
	return w.err
}

// add has work give each encoder so many rows, and ends the row group if it is then full.
func (w *Writer) add(rows int, work func(leaf int, e *ChunkEncoder) error) {
	w.err = w.eachEncoder(int64(rows), work)
	if w.pending += int64(rows); w.pending == w.options.RowGroupRows || w.pendingSize() >= w.options.RowGroupBytes {
		w.err = w.Flush()
	}
}

// eachEncoder runs work on every stored leaf, which has so many rows to deal with.
func (w *Writer) eachEncoder(rows int64, work func(leaf int, e *ChunkEncoder) error) error {
	return ahead.Spread(len(w.encoders), int(rows)*len(w.encoders), func(_, i int) error {
		if w.encoders[i] == nil {
			return nil
		}
		return work(i, w.encoders[i])
	})
}

func (w *Writer) pendingSize() (size int64) {
	for _, e := range w.encoders {
		if e != nil {
			size += e.size()
		}
	}
	return size
}

// Size estimates the file's size, were it closed now, less its footer.
func (w *Writer) Size() int64 { return w.out.n + w.pendingSize() }

// Buffered returns the heap that the Writer holds, which Flush frees.
func (w *Writer) Buffered() (size int64) {
	for _, e := range w.encoders {
		if e != nil {
			size += int64(e.memory())
		}
	}
	return size
}

// Retained estimates the heap that describes finished row groups, which only Close frees.
func (w *Writer) Retained() int64 { return w.retained }

func (w *Writer) addGroup(group format.RowGroup) {
	const chunkBytes = 768
	for i := range group.Columns {
		bounds := &group.Columns[i].MetaData.Statistics
		w.retained += int64(chunkBytes + len(bounds.MinValue) + len(bounds.MaxValue))
	}
	w.groups = append(w.groups, group)
}

// Flush ends the current row group, if it has rows.
func (w *Writer) Flush() error {
	if w.err != nil || w.pending == 0 {
		return w.err
	}
	pages, chunks := make([][][]byte, len(w.encoders)), make([]Chunk, len(w.encoders))
	_ = w.eachEncoder(w.pending, func(i int, e *ChunkEncoder) error {
		pages[i], chunks[i] = e.finish()
		return nil
	})
	group := format.RowGroup{NumRows: w.pending, Columns: make([]format.ColumnChunk, 0, len(w.encoders))}
	w.err = w.out.buffered(func(out *bufio.Writer) {
		for i, e := range w.encoders {
			if e == nil {
				continue
			}
			group.Columns = append(group.Columns, e.layout.Place(chunks[i].Meta, w.out.n+int64(out.Buffered())))
			w.stats[i].Merge(chunks[i].Stats)
			for _, page := range pages[i] {
				_, _ = out.Write(page) // Flush reports it.
			}
		}
	})
	w.addGroup(group)
	w.pending = 0
	return w.err
}

// Close finishes the file. It doesn't close what the file was written to.
func (w *Writer) Close() (Summary, error) {
	if err := w.Flush(); err != nil {
		return Summary{}, err
	}
	meta := Metadata(w.options.Elements, w.groups)
	meta.CreatedBy = createdByWriter
	footer, err := Footer(meta)
	if err != nil {
		return Summary{}, err
	}
	if err := w.out.buffered(func(out *bufio.Writer) { _, _ = out.Write(footer) }); err != nil {
		return Summary{}, err
	}
	w.err = errors.New("the Parquet writer is closed")
	summary := Summary{Rows: meta.NumRows, Size: w.out.n}
	for i, stats := range w.stats {
		if w.encoders[i] == nil {
			stats.result.Nulls = meta.NumRows
		}
		summary.Stats = append(summary.Stats, stats.Stats())
	}
	return summary, nil
}

type countingWriter struct {
	to io.Writer
	n  int64
}

func (c *countingWriter) Write(p []byte) (int, error) {
	n, err := c.to.Write(p)
	c.n += int64(n)
	return n, err
}

var outputBuffers = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, 1<<20) }}

// buffered joins small writes into large ones, starting the file if it is empty.
func (c *countingWriter) buffered(write func(*bufio.Writer)) error {
	out := outputBuffers.Get().(*bufio.Writer)
	defer outputBuffers.Put(out)
	out.Reset(c)
	defer out.Reset(nil)
	if c.n == 0 {
		_, _ = out.WriteString(Magic)
	}
	write(out)
	return out.Flush()
}
