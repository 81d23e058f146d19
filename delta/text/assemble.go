package text

import (
	"math"
	"slices"

	"deltafs/delta/column"
	"deltafs/delta/schema"
)

// assembler joins the JSON of a nested column's leaves into whole values.
type assembler struct {
	vectors []*column.Vector
	cells   []cells // by leaf
	next    []int   // each leaf's next entry
	value   []byte
	quoted  bool // every quote is doubled
}

// setLeads spells, for every field below n, what comes before its value.
func (a *assembler) setLeads(n *node) {
	separator := byte('{')
	for _, child := range n.children {
		child.lead = slices.Grow(a.escape(append([]byte{separator}, child.key...), 0), stride)
		a.setLeads(child)
		separator = ','
	}
}

// nestedCells writes each row of a nested column as JSON.
func (e *Encoder) nestedCells(w *workspace, buffer *cellBuffer, n *node, b *column.Batch) (cells, error) {
	a := &w.nested
	a.vectors, a.quoted = b.Leaves, e.format <= TSV
	format := JSONL
	if a.quoted {
		format = quotedJSON
	}
	if len(a.next) < len(b.Leaves) {
		a.cells, a.next = make([]cells, len(b.Leaves)), make([]int, len(b.Leaves))
	}
	for leaf := n.lo; leaf < n.hi; leaf++ {
		a.next[leaf] = 0
		if nodes := e.schema.Leaves[leaf].Nodes; nodes[len(nodes)-2].Type.Kind == schema.Variant {
			continue
		}
		var err error
		if a.cells[leaf], err = e.leafCells(w, &w.buffers[len(e.after)+leaf], leaf, b.Leaves[leaf], format); err != nil {
			return cells{}, err
		}
	}
	buffer.reset()
	for range b.Rows {
		data, err := a.appendCell(buffer.data, n, e.format)
		if err != nil {
			return cells{}, err
		}
		buffer.end(data)
	}
	if len(buffer.data) > math.MaxUint32-shortCell {
		return cells{}, errTooMuchText
	}
	return buffer.cells(), nil
}

// appendCell appends the next row's value of a column.
func (a *assembler) appendCell(dst []byte, n *node, format Format) (_ []byte, err error) {
	if format == JSONL {
		return a.append(dst, n)
	}
	start := len(dst)
	if dst, err = a.append(append(dst, '"'), n); err != nil {
		return dst, err
	}
	value := dst[start+1:]
	switch {
	case string(value) == "null":
		return append(dst[:start], nullText(format)...), nil
	case n.Kind == schema.Variant && string(value) == string(a.escape([]byte(variantNull), 0)):
		value = []byte("null")
	}
	if format == Sheet {
		a.value = append(a.value[:0], value...)
		return appendSheetText(dst[:start], a.value, sheetPlain), checkSheetText(a.value)
	}
	if needsQuotes(value, format.delimiter()) {
		return append(dst, '"'), nil
	}
	return append(dst[:start], value...), nil
}

// escape readies the JSON from start on for its place in a cell.
func (a *assembler) escape(dst []byte, start int) []byte {
	if a.quoted {
		return doubleQuotes(dst, start)
	}
	return dst
}

// appendShort is append for text that has room after it, and is mostly short.
func appendShort(dst, text []byte) []byte {
	if n := len(dst); len(text) <= stride && n+stride <= cap(dst) {
		*(*[stride]byte)(dst[n : n+stride]) = [stride]byte(text[:stride])
		return dst[:n+len(text)]
	}
	return append(dst, text...)
}

// nextCell returns the text of a leaf's next entry.
func (a *assembler) nextCell(leaf int) []byte {
	a.next[leaf]++
	return a.cells[leaf].text(a.next[leaf] - 1)
}

// skip passes the one entry that each leaf has for a null or empty n.
func (a *assembler) skip(n *node) {
	for leaf := n.lo; leaf < n.hi; leaf++ {
		a.next[leaf]++
	}
}

func (a *assembler) append(dst []byte, n *node) (_ []byte, err error) {
	if n.lo == n.hi { // a struct without fields stores nothing
		return append(dst, "null"...), nil
	}
	first, entry := a.vectors[n.lo], a.next[n.lo]
	switch {
	case !n.Kind.Nested():
		return appendShort(dst, a.nextCell(n.lo)), nil
	case first.Level(entry) < n.def:
		a.skip(n)
		return append(dst, "null"...), nil
	case n.Kind == schema.Variant:
		value, at := a.vectors[n.lo+1], a.next[n.lo+1]
		a.skip(n)
		json, err := appendVariant(dst, first.Values.Bytes(first.Slot(entry)), value.Values.Bytes(value.Slot(at)))
		if err != nil {
			return dst, err
		}
		return a.escape(json, len(dst)), nil
	case n.Kind == schema.Struct:
		for _, child := range n.children {
			if dst = appendShort(dst, child.lead); child.children == nil && child.hi > child.lo {
				dst = appendShort(dst, a.nextCell(child.lo))
			} else if dst, err = a.append(dst, child); err != nil {
				return dst, err
			}
		}
		return append(dst, '}'), nil
	default:
		return a.appendCollection(dst, n)
	}
}

func (a *assembler) appendCollection(dst []byte, n *node) (_ []byte, err error) {
	brackets := "[]"
	if n.keyedByName() {
		brackets = "{}"
	}
	first := a.vectors[n.lo]
	if first.Level(a.next[n.lo]) == n.def {
		a.skip(n)
		return append(dst, brackets...), nil
	}
	for separator := brackets[0]; ; separator = ',' {
		if dst, err = a.appendMember(append(dst, separator), n); err != nil {
			return dst, err
		}
		if next := a.next[n.lo]; next == first.Len || first.Rep[next] <= n.rep {
			return append(dst, brackets[1]), nil
		}
	}
}

func (a *assembler) appendMember(dst []byte, n *node) (_ []byte, err error) {
	switch {
	case n.Kind == schema.Array:
		return a.append(dst, n.children[0])
	case n.keyedByName():
		if key := a.nextCell(n.lo); key[0] == '"' {
			dst = append(dst, key...)
		} else {
			dst = a.escape(append(append(append(dst, '"'), key...), '"'), len(dst))
		}
		return a.append(append(dst, ':'), n.children[1])
	default:
		if dst, err = a.append(append(dst, '['), n.children[0]); err == nil {
			dst, err = a.append(append(dst, ','), n.children[1])
		}
		return append(dst, ']'), err
	}
}
