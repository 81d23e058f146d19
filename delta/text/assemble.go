package text

import (
	"math"

	"deltafs/delta/column"
	"deltafs/delta/schema"
)

// assembler joins the JSON of a nested column's leaves into whole values.
type assembler struct {
	vectors []*column.Vector
	cells   []cells // by leaf
	next    []int   // each leaf's next entry
	value   []byte
}

// nestedCells writes each row of a nested column as JSON.
func (e *Encoder) nestedCells(w *workspace, buffer *cellBuffer, n *node, b *column.Batch) (cells, error) {
	a := &w.nested
	a.vectors = b.Leaves
	if len(a.next) < len(b.Leaves) {
		a.cells, a.next = make([]cells, len(b.Leaves)), make([]int, len(b.Leaves))
	}
	for leaf := n.lo; leaf < n.hi; leaf++ {
		a.next[leaf] = 0
		if nodes := e.schema.Leaves[leaf].Nodes; nodes[len(nodes)-2].Type.Kind == schema.Variant {
			continue
		}
		var err error
		if a.cells[leaf], err = e.leafCells(w, &w.buffers[len(e.after)+leaf], leaf, b.Leaves[leaf], JSONL); err != nil {
			return cells{}, err
		}
	}
	buffer.reset()
	for range b.Rows {
		value, err := a.append(a.value[:0], n)
		if err != nil {
			return cells{}, err
		}
		a.value = value
		if e.format != JSONL && string(value) == "null" {
			buffer.end(append(buffer.data, nullText(e.format)...))
			continue
		}
		if e.format != JSONL && string(value) == variantNull {
			value = []byte("null")
		}
		switch e.format {
		case JSONL:
			buffer.end(append(buffer.data, value...))
		case Sheet:
			if err := checkSheetText(value); err != nil {
				return cells{}, err
			}
			buffer.end(appendSheetText(buffer.data, value, sheetPlain))
		default:
			buffer.end(appendField(buffer.data, value, e.format.delimiter()))
		}
	}
	if len(buffer.data) > math.MaxUint32-shortCell {
		return cells{}, errTooMuchText
	}
	return buffer.cells(), nil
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
		a.next[n.lo]++
		return append(dst, a.cells[n.lo].text(entry)...), nil
	case first.Level(entry) < n.def:
		a.skip(n)
		return append(dst, "null"...), nil
	case n.Kind == schema.Variant:
		value, at := a.vectors[n.lo+1], a.next[n.lo+1]
		a.skip(n)
		return appendVariant(dst, first.Values.Bytes(first.Slot(entry)), value.Values.Bytes(value.Slot(at)))
	case n.Kind == schema.Struct:
		dst = append(dst, '{')
		for i, child := range n.children {
			if dst, err = a.append(append(appendComma(dst, i), child.key...), child); err != nil {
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
		if key := a.cells[n.lo].text(a.next[n.lo]); key[0] == '"' {
			dst = append(dst, key...)
		} else {
			dst = append(append(append(dst, '"'), key...), '"')
		}
		a.next[n.lo]++
		return a.append(append(dst, ':'), n.children[1])
	default:
		if dst, err = a.append(append(dst, '['), n.children[0]); err == nil {
			dst, err = a.append(append(dst, ','), n.children[1])
		}
		return append(dst, ']'), err
	}
}
