package text

import (
	"bytes"
	"context"
	"math"
	"slices"
	"unicode/utf8"

	"deltafs/delta/schema"
)

func (f *File) openDelimited(ctx context.Context, table *schema.Schema) error {
	head, err := f.readHead()
	if err != nil {
		return err
	}
	if err := f.findLayout(head, table); err != nil {
		return f.explain(err, 1)
	}
	var columns []schema.Field
	open := false // whether the file may add to the table's types
	for i, name := range f.layout.names {
		if name == "" {
			continue
		}
		field := schema.Field{Name: name, Nullable: true}
		if c := table.Index(name); c >= 0 {
			field = table.Fields[c]
		}
		open = open || field.Type.Has(schema.Void) || field.Type.Has(schema.Struct)
		columns = append(columns, field)
		f.layout.fields = append(f.layout.fields, i)
	}
	if err := schema.CheckNames(columns); err != nil {
		return f.explain(at(f.layout.lines-1, err), 1)
	}
	f.Schema = schema.New(columns)
	if !f.options.Infer || !open {
		return nil
	}
	if err := f.inferDelimited(ctx); err != nil {
		return err
	}
	for c, field := range f.Schema.Fields {
		f.layout.textual[f.layout.fields[c]] = textual(field.Type)
	}
	return nil
}

// textual reports whether the empty text is a value of a type.
func textual(t schema.Type) bool { return t.Kind == schema.String || t.Kind == schema.Binary }

// grid is a block split into rows of equal width.
type grid struct {
	records
	file  *File
	spans []span // row by row
	lines []int32
}

func (g *grid) start(block []byte) {
	g.records, g.lines = records{dialect: g.file.layout.dialect, data: block}, g.lines[:0]
}

// split replaces the spans by those of the next rows, up to a limit, and adds
// their lines. It leaves out the empty ones.
func (g *grid) split(rows int) error {
	l, block := &g.file.layout, g.data
	g.spans = g.spans[:0]
	width, unnamed := len(l.names), len(l.fields) < len(l.names)
	tidy := g.file.options.Trim || len(g.file.options.Nulls) > 0
	for limit := len(g.lines) + rows; g.more() && len(g.lines) < limit; {
		line, start := g.line, len(g.spans)
		var err error
		if g.spans, err = g.next(g.spans); err != nil {
			if field := len(g.spans) - start; field < width {
				err = inColumn(l.names[field], err)
			}
			return at(line, err)
		}
		row := g.spans[start:]
		if first := row[0]; (first.empty() || block[first.lo] <= ' ') && g.isFiller(row) {
			g.spans = g.spans[:start]
			continue
		}
		if len(row) != width || unnamed {
			if err := g.checkRow(row); err != nil {
				return at(line, err)
			}
			g.spans = g.spans[:start+width]
		}
		if tidy {
			g.tidy(row)
		}
		g.lines = append(g.lines, int32(line))
	}
	return nil
}

func (g *grid) blank(field span) bool { return len(bytes.TrimSpace(g.text(field))) == 0 }

// isFiller reports whether a record is a blank line or an empty spreadsheet row.
// Quotes make a row of empty fields count, as an Encoder writes them: around the
// strings that are empty, or around one field when all are null.
func (g *grid) isFiller(row []span) bool {
	l := &g.file.layout
	quoted, quotedNull := 0, false
	for i, field := range row {
		if g.quoted(field) && !field.empty() || !g.blank(field) {
			return false
		}
		if g.quoted(field) {
			quoted++
			quotedNull = quotedNull || i >= len(l.textual) || !l.textual[i]
		}
	}
	if l.keepEmpty && len(row) == len(l.names) {
		return false
	}
	return quoted == 0 || quoted > 1 && quotedNull
}

// checkRow allows a row to differ from the header only by empty fields at its
// end. Fields that have no name must be empty too, except for the row numbers
// that pandas and R put first.
func (g *grid) checkRow(row []span) error {
	names := g.file.layout.names
	if len(row) < len(names) {
		return inColumn(names[len(row)], reject("the row ends after %d of %d fields", len(row), len(names)))
	}
	for i, field := range row {
		switch {
		case i < len(names) && names[i] != "", g.blank(field):
		case i >= len(names):
			return reject("the row has %d fields, but the header has %d; put quotes around a value that holds %q",
				len(row), len(names), g.delimiter)
		case i > 0 || !allDigits(g.text(field)):
			return reject("field %d holds %.60q, but the header gives it no name", i+1, g.text(field))
		}
	}
	return nil
}

// tidy applies Options.Trim and Options.Nulls.
func (g *grid) tidy(row []span) {
	o := &g.file.options
	for i, field := range row {
		if g.quoted(field) {
			continue
		}
		text := g.text(field)
		if o.Trim {
			text = bytes.TrimRight(text, " ")
		}
		if slices.Contains(o.Nulls, string(text)) {
			text = nil
		}
		row[i].hi = field.lo + uint32(len(text))
	}
}

// delimitedDecoder turns blocks of CSV or TSV into batches, a column at a time.
type delimitedDecoder struct {
	grid
	*shredder
	moves [gridRows]move
}

// gridRows is how many rows are split and converted at a time, within the processor's cache.
const gridRows = 128

func newDelimitedDecoder(f *File) *delimitedDecoder {
	return &delimitedDecoder{file: f, shredder: newShredder(f.Schema, newScalars(f.options, f.layout.mark))}
}

func (d *delimitedDecoder) chunk() Chunk { return Chunk{Batch: d.batch(len(d.lines)), lines: d.lines} }

func (d *delimitedDecoder) parse(block []byte) (int, error) {
	d.reset(utf8.Valid(block))
	for d.start(block); d.more(); {
		// Of several faults the first in the file is reported: each column is read
		// only as far as the earliest so far.
		first := len(d.lines)
		failure := d.split(gridRows)
		rows := len(d.lines) - first
		for c, n := range d.root.children {
			if row, err := d.column(n, d.file.layout.fields[c], rows); err != nil {
				rows, failure = row, at(int(d.lines[first+row]), inColumn(n.path, err))
			}
		}
		if failure != nil {
			return 0, failure
		}
	}
	return d.line, nil
}

// column converts one field of the first rows, or returns the row that failed.
func (d *delimitedDecoder) column(n *node, field, rows int) (int, error) {
	width := len(d.file.layout.names)
	if n.Kind.Nested() {
		for row := range rows {
			if err := d.document(n, d.text(d.spans[row*width+field])); err != nil {
				return row, err
			}
		}
		return 0, nil
	}
	leaf := &d.leaves[n.lo]
	if n.Kind == schema.String && d.validUTF8 {
		d.strings(leaf, field, rows)
		return 0, nil
	}
	for row := 0; ; row++ {
		if row = d.quickRun(leaf, field, row, rows); row == rows {
			return 0, nil
		}
		s := d.spans[row*width+field]
		text := d.text(s)
		if s.empty() && !d.quoted(s) || !textual(n.Type) && d.blank(s) {
			leaf.appendNull(0, 0)
		} else if err := d.scalar(leaf, text, 0); err != nil {
			return row, withNullHint(err, text)
		}
	}
}

// quickRun converts fields from a row on, and returns the first row whose
// spelling is unusual.
func (d *delimitedDecoder) quickRun(leaf *leafBuffer, field, first, rows int) int {
	if leaf.quick == nil {
		return first
	}
	spans, width := d.spans[min(first*len(d.file.layout.names)+field, len(d.spans)):], len(d.file.layout.names)
	before := len(leaf.def)
	leaf.appendPresent(rows - first)
	var n int
	if def := leaf.def[before:]; leaf.Storage == schema.I64 {
		leaf.values.I64, n = appendQuick(leaf.values.I64, def, leaf.quick, d.data, spans, width)
	} else {
		leaf.values.I32, n = appendQuick(leaf.values.I32, def, leaf.quick, d.data, spans, width)
	}
	leaf.def = leaf.def[:before+n]
	leaf.hasNulls = leaf.hasNulls || bytes.IndexByte(leaf.def[before:], 0) >= 0
	return first + n
}

// appendQuick converts up to a field for each of def, and clears def where that is empty.
func appendQuick[T int32 | int64](dst []T, def []uint8, quick func([]byte) (int64, bool), data []byte, spans []span, width int) (_ []T, n int) {
	dst = slices.Grow(dst, len(def))
	out := dst[len(dst) : len(dst)+len(def)]
	for ; n < len(out); n++ {
		s := spans[n*width]
		if s.empty() {
			out[n], def[n] = 0, 0
			continue
		}
		value, ok := quick(data[s.lo:s.hi])
		if !ok {
			break
		}
		out[n] = T(value)
	}
	return dst[:len(dst)+n], n
}

// strings copies a field of every row. The offsets come first, so that no copy
// waits for the length of the one before.
func (d *delimitedDecoder) strings(leaf *leafBuffer, field, rows int) {
	if rows == 0 {
		return
	}
	spans, width, from := d.spans[field:], len(d.file.layout.names), d.data
	first, moves := len(leaf.def), d.moves[:rows]
	leaf.appendPresent(rows)
	off := slices.Grow(leaf.values.Off, rows)[:first+rows+1]
	size, shortest, longest := measureSpans(moves, off[first:], spans, width)
	data := slices.Grow(leaf.values.Data, size+stride-len(leaf.values.Data))[:size+stride]
	if longest <= stride && moves[rows-1].from+stride <= len(from) {
		copyStrides(data, from, moves)
	} else {
		for row, m := range moves {
			copy(data[m.to:off[first+row+1]], from[m.from:])
		}
	}
	leaf.values.Off, leaf.values.Data = off, data[:size]
	for row := 0; shortest == 0 && row < rows; row++ {
		if s := spans[row*width]; s.empty() && !d.quoted(s) {
			leaf.def[first+row], leaf.hasNulls = 0, true
		}
	}
}

// measureSpans lays one span in every width end to end, from off[0] on.
func measureSpans(moves []move, off []uint32, spans []span, width int) (end int, shortest, longest uint32) {
	at, ends := off[0], off[1:][:len(moves)]
	shortest = math.MaxUint32
	for row := range moves {
		s := spans[row*width]
		size := s.hi - s.lo
		moves[row], ends[row] = move{int(s.lo), int(at)}, at+size
		at, shortest, longest = at+size, min(shortest, size), max(longest, size)
	}
	return int(at), shortest, longest
}

// withNullHint points to --null when text is a usual word for a missing value.
// It isn't taken as null unasked, or it would be text in the string columns.
func withNullHint(err error, text []byte) error {
	switch string(bytes.ToLower(text)) {
	case "null", `\n`, "na", "n/a", "#n/a", "none", "nan", "nat", "<na>", "nil", "-":
		return reject("%w; if it means null, pass --null '%s'", err, text)
	}
	return err
}
