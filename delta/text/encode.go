package text

import (
	"fmt"
	"slices"
	"sync"

	"deltafs/delta/column"
	"deltafs/delta/fault"
	"deltafs/delta/schema"
)

// EncoderVersion changes whenever an Encoder would write other bytes.
const EncoderVersion = 1

// Encoder writes rows as text. It is safe for concurrent use. It remembers the
// text of each leaf's last dictionary, so give each row group an Encoder of its
// own, from Fork.
type Encoder struct {
	*rowLayout
	dictionaries []dictionaryCells // by leaf
}

// rowLayout is the text around the cells of a row.
type rowLayout struct {
	format Format
	schema *schema.Schema
	root   *node
	start  []byte
	after  [][]byte // each column
	fixed  int      // the length of them all
	marker int      // the column that marks a row of nulls, or -1
}

// NewEncoder returns an encoder for batches of a schema.
func NewEncoder(s *schema.Schema, format Format) *Encoder {
	l := &rowLayout{format: format, schema: s, root: newTree(s), marker: -1}
	(&assembler{quoted: format <= TSV}).setLeads(l.root)
	columns := l.root.children
	l.after = make([][]byte, len(columns))
	for i := range columns {
		last := i == len(columns)-1
		switch {
		case format == Sheet && last:
			l.start, l.after[i] = []byte("<row>"), []byte("</row>")
		case format == JSONL && last:
			l.start, l.after[i] = append([]byte("{"), columns[0].key...), []byte("}\n")
		case format == JSONL:
			l.after[i] = append([]byte(","), columns[i+1].key...)
		case last:
			l.after[i] = []byte("\n")
			l.marker = slices.IndexFunc(columns, func(n *node) bool { return !textual(n.Type) })
		case format != Sheet:
			l.after[i] = []byte{format.delimiter()}
		}
		l.fixed += len(l.after[i])
	}
	l.fixed += len(l.start)
	return (&Encoder{rowLayout: l}).Fork()
}

// Fork returns an encoder like e that remembers its own dictionaries.
func (e *Encoder) Fork() *Encoder {
	return &Encoder{e.rowLayout, make([]dictionaryCells, len(e.schema.Leaves))}
}

// Header appends what comes before the first row.
//
// Readers skip a row of empty fields, so a row of nulls has `""` in a column
// where that can only mean null. When all columns are strings there is no such
// place. Then quotes around the first name, alone, say that empty rows count.
func (e *Encoder) Header(dst []byte) []byte {
	if e.format == JSONL {
		return dst
	}
	marked := e.marker < 0 && !slices.ContainsFunc(e.schema.Fields, func(f schema.Field) bool { return !f.Nullable })
	dst = append(dst, e.start...)
	for i, f := range e.schema.Fields {
		switch name := []byte(f.Name); {
		case e.format == Sheet:
			dst = appendSheetText(dst, name, sheetHeading)
		case i == 0 && marked:
			dst = appendQuoted(dst, name)
		default:
			dst = appendField(dst, name, e.format.delimiter())
		}
		dst = append(dst, e.after[i]...)
	}
	return dst
}

// Append appends the rows of a batch.
func (e *Encoder) Append(dst []byte, b *column.Batch) (_ []byte, err error) {
	defer fault.Recover(&err, "a nested value")
	w := workspaces.Get().(*workspace)
	defer workspaces.Put(w)
	size, err := e.render(w, b)
	if err != nil {
		return dst, err
	}
	return w.tile.interleave(slices.Grow(dst, size), e.rowLayout, w.columns, b.Rows), nil
}

// Size returns how many bytes Append would append, for less work.
func (e *Encoder) Size(b *column.Batch) (size int, err error) {
	defer fault.Recover(&err, "a nested value")
	w := workspaces.Get().(*workspace)
	defer workspaces.Put(w)
	return e.render(w, b)
}

// workspace holds the cells of one batch.
type workspace struct {
	columns []cells
	buffers []cellBuffer // by column, then by leaf, then one for the marker
	nested  assembler
	dates   dateCache
	tile    tile
}

var workspaces = sync.Pool{New: func() any { return new(workspace) }}

// render fills w.columns and returns the size of the rows.
func (e *Encoder) render(w *workspace, b *column.Batch) (int, error) {
	columns := e.root.children
	if missing := len(columns) + len(b.Leaves) + 1 - len(w.buffers); missing > 0 {
		w.buffers = append(w.buffers, make([]cellBuffer, missing)...)
	}
	w.columns = w.columns[:0]
	size := b.Rows * e.fixed
	for i, n := range columns {
		var c cells
		var err error
		if n.Kind.Nested() {
			c, err = e.nestedCells(w, &w.buffers[i], n, b)
		} else {
			c, err = e.leafCells(w, &w.buffers[i], n.lo, b.Leaves[n.lo], e.format)
		}
		if err != nil {
			return 0, fmt.Errorf("column %q: %w", n.name, err)
		}
		if i == e.marker {
			c = e.markNullRows(&w.buffers[len(w.buffers)-1], c, b)
		}
		w.columns = append(w.columns, c)
		size += c.size()
	}
	return size, nil
}

// markNullRows returns the marker column's cells with `""` in each row of nulls.
func (e *Encoder) markNullRows(buffer *cellBuffer, c cells, b *column.Batch) cells {
	nulls := make([]int32, 0, 16)
	for i, n := range e.root.children {
		if n.lo == n.hi {
			continue
		}
		v := b.Leaves[n.lo]
		if v.Def == nil {
			return c
		}
		starts := v.RowStarts()
		present := func(row int32) bool {
			if starts != nil {
				row = starts[row]
			}
			return v.Def[row] > 0
		}
		if i == 0 {
			for row := range int32(b.Rows) {
				if !present(row) {
					nulls = append(nulls, row)
				}
			}
		}
		if nulls = slices.DeleteFunc(nulls, present); len(nulls) == 0 {
			return c
		}
	}
	buffer.reset()
	for row := range b.Rows {
		text := c.text(row)
		if len(nulls) > 0 && int(nulls[0]) == row {
			text, nulls = []byte(`""`), nulls[1:]
		}
		buffer.end(append(buffer.data, text...))
	}
	return buffer.cells()
}
