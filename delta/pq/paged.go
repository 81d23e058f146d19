package pq

import (
	"context"
	"iter"

	"github.com/parquet-go/parquet-go/format"

	"deltafs/delta/column"
)

// A Page is one leaf's values for a whole batch, none of them null, as they are
// stored. A Writer takes it without compressing them again.
type Page struct {
	binding *Binding
	leaf    int
	header  pageHeader
	stored  []byte
}

// Paged is a batch, and perhaps the page that one of its leaves was read from.
type Paged struct {
	*column.Batch
	Page *Page
}

// ReadPaged is ReadLeaves whose batches end where the pages of one of the leaves
// do, which must not be in a list or a map. A batch has the page if that is in
// the form that a Writer gives its own. The page outlasts the batch.
func (b *Binding) ReadPaged(ctx context.Context, g int, leaves []int, paged int) iter.Seq2[Paged, error] {
	return func(yield func(Paged, error) bool) {
		r := b.newGroupReader(g, leaves, 1, column.BatchRows)
		defer r.release()
		for r.paged = b.leaves[paged].stored; r.left > 0; {
			if err := r.next(ctx); err != nil {
				yield(Paged{}, err)
				return
			}
			page := r.page
			if page != nil && r.batch.Leaves[paged].Present() == page.header.values && r.batch.Rows == page.header.values {
				page.binding, page.leaf = b, paged
			} else {
				page = nil
			}
			if !yield(Paged{r.batch, page}, nil) {
				return
			}
		}
	}
}

// reusable reports whether a Writer's chunk can hold a page as it is.
func (h *pageHeader) reusable(codec format.CompressionCodec) bool {
	return codec == format.Snappy && h.kind == format.DataPage && h.encoding == format.Plain && h.defEncoding == format.RLE
}

// Takes reports whether WritePaged can use a page: its leaf must be Unbounded,
// and laid out as in the file that it came from.
func (w *Writer) Takes(page *Page) bool {
	if page == nil {
		return false
	}
	e := w.encoders[page.leaf]
	return e != nil && e.unbounded && page.binding.Copyable(page.leaf, e.layout) && int64(page.header.values) <= w.options.RowGroupRows
}

// WritePaged is Write for a batch that needn't have the leaf of its page, if it
// has one. That must be a page that the Writer Takes.
func (w *Writer) WritePaged(b Paged) error {
	if b.Page == nil {
		return w.Write(b.Batch)
	}
	if w.err == nil && w.pending+int64(b.Rows) > w.options.RowGroupRows {
		w.err = w.Flush()
	}
	if w.err == nil {
		w.add(b.Rows, func(i int, e *ChunkEncoder) error {
			if i != b.Page.leaf {
				return e.Append(b.Leaves[i])
			}
			e.appendPage(b.Page)
			return nil
		})
	}
	return w.err
}

func (e *ChunkEncoder) appendPage(page *Page) {
	w := getScratch()
	defer w.release()
	e.begin()
	e.flushAll(w)
	e.pages.addCompressed(w, page.header, page.stored)
}
