package text

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"math"
	"slices"
	"strconv"
	"sync"
	"unicode/utf8"

	"deltafs/delta/column"
	"deltafs/delta/fault"
	"deltafs/delta/schema"
)

// cells is the text of each entry of a vector, laid out as column.Values is.
type cells struct {
	off   []uint32
	data  []byte
	codes []int32 // nil if there is a cell for each entry
	width int     // of every cell that codes name, if known: saves looking up offsets
}

func (c *cells) text(entry int) []byte {
	if c.codes != nil {
		entry = int(c.codes[entry])
	}
	return c.data[c.off[entry]:c.off[entry+1]]
}

func (c *cells) size() (size int) {
	if c.codes == nil {
		return int(c.off[len(c.off)-1] - c.off[0])
	}
	if c.width > 0 {
		return c.width * len(c.codes)
	}
	off := c.off
	for _, code := range c.codes {
		size += int(off[code+1] - off[code])
	}
	return size
}

// cellBuffer is reusable room for cells.
type cellBuffer struct {
	off   []uint32
	data  []byte
	codes []int32
}

func (b *cellBuffer) reset() { b.off, b.data = append(b.off[:0], 0), b.data[:0] }

// end finishes a cell that was appended to b.data.
func (b *cellBuffer) end(data []byte) { b.data, b.off = data, append(b.off, uint32(len(data))) }

func (b *cellBuffer) cells() cells {
	b.data = append(b.data, make([]byte, shortCell)...)
	return cells{off: b.off, data: b.data}
}

// dictionaryCells is the text of a dictionary's values, then of null.
type dictionaryCells struct {
	sync.Mutex
	values *column.Values
	cells  cells // no offsets if some value, perhaps unused, can't be written
}

func (d *dictionaryCells) of(w *workspace, v *column.Vector, format Format) cells {
	d.Lock()
	defer d.Unlock()
	if d.values != v.Values {
		entries := &column.Vector{Leaf: v.Leaf, Len: v.Values.Len(), Values: v.Values}
		buffer := cellBuffer{off: make([]uint32, 0, entries.Len+2)}
		d.values, d.cells = v.Values, cells{}
		if writtenAsStored(entries, format) {
			off := append(buffer.off, v.Values.Off...)
			d.cells = cells{off: append(off, off[entries.Len]), data: slices.Concat(v.Values.Data, make([]byte, shortCell))}
		} else if err := buffer.fill(w, entries, format); err == nil {
			buffer.end(append(buffer.data, nullText(format)...))
			d.cells = buffer.cells()
		}
		if d.cells.off != nil {
			d.cells.width = commonWidth(d.cells.off[:entries.Len+1])
		}
	}
	return d.cells
}

// commonWidth returns the length that all cells have, or 0.
func commonWidth(off []uint32) int {
	width := off[len(off)-1] / uint32(len(off)-1)
	for i, end := range off {
		if end != uint32(i)*width {
			return 0
		}
	}
	return int(width)
}

func nullText(format Format) string {
	switch format {
	case JSONL, quotedJSON:
		return "null"
	case Sheet:
		return "<c/>"
	default:
		return ""
	}
}

func (e *Encoder) leafCells(w *workspace, buffer *cellBuffer, leaf int, v *column.Vector, format Format) (cells, error) {
	if v.Codes != nil {
		if c := e.dictionaries[leaf].of(w, v, format); c.off != nil {
			if c.codes = v.Codes; v.Def != nil {
				buffer.codes = codesWithNull(buffer.codes, v, int32(len(c.off)-2))
				c.codes, c.width = buffer.codes, 0
			}
			return c, nil
		}
		v = v.Flat()
	}
	if writtenAsStored(v, format) {
		return cells{off: v.Values.Off[:v.Len+1], data: v.Values.Data}, nil
	}
	err := buffer.fill(w, v, format)
	return buffer.cells(), err
}

// codesWithNull returns v's codes, with null in place of each null's.
func codesWithNull(codes []int32, v *column.Vector, null int32) []int32 {
	codes = column.Sized(codes, v.Len)
	if v.Sparse() {
		column.Fill(codes, null)
		for entry := range v.EachPresent {
			codes[entry] = v.Codes[entry]
		}
		return codes
	}
	maxDef, def := v.Leaf.MaxDef, v.Def[:len(codes)]
	for i, code := range v.Codes[:len(codes)] {
		// Without a branch, since nulls fall at random.
		codes[i] = code ^ (code^null)&((int32(def[i])-int32(maxDef))>>31)
	}
	return codes
}

// writtenAsStored reports, erring towards no, whether strings need no quotes and
// nulls take no room.
func writtenAsStored(v *column.Vector, format Format) bool {
	if v.Len == 0 || v.Leaf.Type.Kind != schema.String || format > TSV {
		return false
	}
	off, data := v.Values.Off[:v.Len+1], v.Values.Data
	for i := range v.Len {
		lo, hi := off[i], off[i+1]
		if (lo == hi) != v.IsNull(i) || lo < hi && (data[lo] == ' ' || data[hi-1] == ' ') {
			return false
		}
	}
	return !mayNeedQuotes(data[off[0]:off[v.Len]], format.delimiter())
}

// holdsAny looks for a quote, one other character, or any below a bound.
func holdsAny(text []byte, other, bound byte) bool {
	if len(text) > 4*window {
		return bytes.IndexByte(text, other) >= 0 || bytes.IndexByte(text, '"') >= 0 || holdsBelow(text, bound)
	}
	for ; len(text) >= 8; text = text[8:] {
		if word := binary.LittleEndian.Uint64(text); equal(word, other)|equal(word, '"')|below(word, bound) != 0 {
			return true
		}
	}
	for _, c := range text {
		if c == other || c == '"' || c < bound {
			return true
		}
	}
	return false
}

func holdsBelow(text []byte, bound byte) bool {
	for ; len(text) >= 32; text = text[32:] {
		word := func(at int) uint64 { return below(binary.LittleEndian.Uint64(text[at:]), bound) }
		if word(0)|word(8)|word(16)|word(24) != 0 {
			return true
		}
	}
	return slices.ContainsFunc(text, func(c byte) bool { return c < bound })
}

func mayNeedQuotes(text []byte, delimiter byte) bool { return holdsAny(text, delimiter, '\r'+1) }

func needsQuotes(text []byte, delimiter byte) bool {
	return len(text) == 0 || text[0] == ' ' || text[len(text)-1] == ' ' || mayNeedQuotes(text, delimiter)
}

func appendField(dst, text []byte, delimiter byte) []byte {
	if needsQuotes(text, delimiter) {
		return appendQuoted(dst, text)
	}
	return append(dst, text...)
}

func appendQuoted(dst, text []byte) []byte {
	return append(doubleQuotes(append(append(dst, '"'), text...), len(dst)+1), '"')
}

// doubleQuotes doubles each quote from start on.
func doubleQuotes(dst []byte, start int) []byte {
	from := len(dst)
	dst = append(dst, make([]byte, bytes.Count(dst[start:], []byte{'"'}))...)
	for to := len(dst); to > from; {
		from--
		// Always writing the second quote saves a branch that JSON makes unpredictable.
		c := dst[from]
		dst[to-1], dst[to-2] = c, '"'
		if to--; c == '"' {
			to--
		}
	}
	return dst
}

// fill writes a cell for each entry of a vector that has no dictionary.
func (b *cellBuffer) fill(w *workspace, v *column.Vector, format Format) error {
	b.reset()
	write := plainWriter(w, v)
	switch format {
	case JSONL:
		write = jsonWriter(write, v)
	case quotedJSON:
		if json := jsonWriter(write, v); !v.Leaf.Type.Kind.Integer() {
			write = func(dst []byte, i int) []byte { return doubleQuotes(json(dst, i), len(dst)) }
		}
	case Sheet:
		write = sheetWriter(write, v)
	default:
		write = delimitedWriter(write, v, format.delimiter())
	}
	null, data, off := nullText(format), b.data, slices.Grow(b.off, v.Len)[:v.Len+1]
	for i := range v.Len {
		if !v.IsNull(i) {
			data = write(data, i)
		} else if null != "" {
			data = append(data, null...)
		}
		off[i+1] = uint32(len(data))
	}
	b.data, b.off = data, off
	if len(b.data) > math.MaxUint32-shortCell {
		return errTooMuchText
	}
	if v.Leaf.Type.Kind == schema.String && format > TSV && !utf8.Valid(b.data) {
		return fault.New(fault.Unsupported, "a string is not UTF-8, which this format can't hold; use .parquet or .csv")
	}
	if format == Sheet && textual(v.Leaf.Type) {
		return checkSheetCells(v)
	}
	return nil
}

var errTooMuchText = fault.New(fault.TooLarge, "a few rows make more than 4 GiB of text; use .parquet")

// A writer appends the text of the value in one slot.
type writer func(dst []byte, slot int) []byte

// plainWriter writes values as column.AppendText does, but binary in base64.
func plainWriter(w *workspace, v *column.Vector) writer {
	t, values := v.Leaf.Type, v.Values
	switch {
	case t.Kind == schema.String:
		return func(dst []byte, i int) []byte { return append(dst, values.Bytes(i)...) }
	case t.Kind == schema.Binary:
		return func(dst []byte, i int) []byte { return base64.StdEncoding.AppendEncode(dst, values.Bytes(i)) }
	case v.Leaf.Storage == schema.Bytes:
		return func(dst []byte, i int) []byte {
			if len(values.Bytes(i)) != 16 { // a dictionary's slot for nulls
				return dst
			}
			return column.AppendDecimal(dst, column.Int128From(values.Bytes(i)), t.Scale)
		}
	case t.Kind == schema.Decimal:
		return func(dst []byte, i int) []byte {
			return column.AppendDecimal(dst, column.Int128Of(fixedAt(v, i)), t.Scale)
		}
	case t.Kind.Integer():
		return func(dst []byte, i int) []byte { return strconv.AppendInt(dst, fixedAt(v, i), 10) }
	case t.Kind == schema.Date:
		return func(dst []byte, i int) []byte { return w.dates.append(dst, int64(values.I32[i])) }
	case t.Kind == schema.Timestamp, t.Kind == schema.TimestampNTZ:
		zoned := t.Kind == schema.Timestamp
		return func(dst []byte, i int) []byte {
			days, ofDay := column.SplitMicros(values.I64[i])
			if dst = column.AppendClock(append(w.dates.append(dst, days), 'T'), ofDay); zoned {
				dst = append(dst, 'Z')
			}
			return dst
		}
	default:
		return func(dst []byte, i int) []byte { return column.AppendText(dst, t, column.Value{Int: fixedAt(v, i)}) }
	}
}

func fixedAt(v *column.Vector, slot int) int64 {
	if v.Leaf.Storage == schema.I64 {
		return v.Values.I64[slot]
	}
	return int64(v.Values.I32[slot])
}

func finiteAt(v *column.Vector, slot int) bool {
	f := column.Value{Int: fixedAt(v, slot)}.Float(v.Leaf.Type.Kind)
	return !math.IsNaN(f) && !math.IsInf(f, 0)
}

// dateCache remembers the text of recent dates with four-digit years.
type dateCache [1024]struct {
	days int64
	text [10]byte
}

func (c *dateCache) append(dst []byte, days int64) []byte {
	known := &c[uint64(days)%uint64(len(c))]
	if known.days == days && known.text[0] != 0 {
		t := &known.text
		return append(dst, t[0], t[1], t[2], t[3], t[4], t[5], t[6], t[7], t[8], t[9])
	}
	start := len(dst)
	if dst = column.AppendDate(dst, days); len(dst)-start == len(known.text) {
		known.days, known.text = days, [10]byte(dst[start:])
	}
	return dst
}

func delimitedWriter(plain writer, v *column.Vector, delimiter byte) writer {
	switch v.Leaf.Type.Kind {
	case schema.String:
		return func(dst []byte, i int) []byte { return appendField(dst, v.Values.Bytes(i), delimiter) }
	case schema.Binary:
		return func(dst []byte, i int) []byte {
			if len(v.Values.Bytes(i)) == 0 {
				return append(dst, `""`...)
			}
			return plain(dst, i)
		}
	default:
		return plain
	}
}

func jsonWriter(plain writer, v *column.Vector) writer {
	quoted := func(dst []byte, i int) []byte { return append(plain(append(dst, '"'), i), '"') }
	switch v.Leaf.Type.Kind {
	case schema.String:
		return func(dst []byte, i int) []byte { return appendJSONString(dst, v.Values.Bytes(i)) }
	case schema.Binary, schema.Date, schema.Timestamp, schema.TimestampNTZ:
		return quoted
	case schema.Float, schema.Double:
		return func(dst []byte, i int) []byte {
			if finiteAt(v, i) {
				return plain(dst, i)
			}
			return quoted(dst, i)
		}
	default:
		return plain
	}
}
