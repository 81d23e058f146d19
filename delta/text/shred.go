package text

import (
	"bytes"
	"slices"

	"github.com/go-faster/jx"
	"github.com/parquet-go/parquet-go/variant"

	"deltafs/delta/column"
	"deltafs/delta/schema"
)

// leafBuffer gathers the entries of one leaf.
type leafBuffer struct {
	*schema.Leaf
	values   column.Values
	def, rep []uint8
	hasNulls bool
	quick    func([]byte) (int64, bool) // see quickParser
}

func (l *leafBuffer) appendLevels(def, rep uint8) {
	l.def = append(l.def, def)
	if l.MaxRep > 0 {
		l.rep = append(l.rep, rep)
	}
}

// appendPresent adds the levels of up to gridRows values of a top-level column.
func (l *leafBuffer) appendPresent(n int) {
	l.def = append(l.def, present[:n]...)
}

var present = bytes.Repeat([]byte{1}, gridRows)

func (l *leafBuffer) appendFixed(value int64, rep uint8) {
	l.appendLevels(l.MaxDef, rep)
	if l.Storage == schema.I64 {
		l.values.I64 = append(l.values.I64, value)
	} else {
		l.values.I32 = append(l.values.I32, int32(value))
	}
}

func (l *leafBuffer) appendBytes(value []byte, rep uint8) {
	l.appendLevels(l.MaxDef, rep)
	l.values.Data = append(l.values.Data, value...)
	l.values.Off = append(l.values.Off, uint32(len(l.values.Data)))
}

func (l *leafBuffer) appendNull(def, rep uint8) {
	l.appendLevels(def, rep)
	l.hasNulls = true
	l.values.Append(l.Storage, column.Zero(l.Type))
}

// shredder spreads JSON values over the leaves of a schema.
type shredder struct {
	*scalars
	schema *schema.Schema
	root   *node
	leaves []leafBuffer

	json    jsonReader
	seen    []bool   // for each struct being read, which fields it has had
	keys    [][]byte // for each map being read, its keys
	variant variant.Builder
}

func newShredder(s *schema.Schema, values *scalars) *shredder {
	sh := &shredder{scalars: values, schema: s, root: newTree(s), leaves: make([]leafBuffer, len(s.Leaves))}
	for i, leaf := range s.Leaves {
		sh.leaves[i] = leafBuffer{Leaf: leaf, quick: values.quickParser(leaf.Type)}
	}
	return sh
}

func (s *shredder) reset(validUTF8 bool) {
	s.validUTF8, s.seen, s.keys = validUTF8, s.seen[:0], s.keys[:0]
	for i := range s.leaves {
		l := &s.leaves[i]
		l.values.Reset()
		l.def, l.rep, l.hasNulls = l.def[:0], l.rep[:0], false
		if l.Storage == schema.Bytes {
			l.values.Off = append(l.values.Off[:0], 0)
		}
	}
}

func (s *shredder) batch(rows int) *column.Batch {
	b := &column.Batch{Schema: s.schema, Rows: rows, Leaves: make([]*column.Vector, len(s.leaves))}
	for i := range s.leaves {
		l := &s.leaves[i]
		b.Leaves[i] = &column.Vector{Leaf: l.Leaf, Len: len(l.def), Rep: l.rep, Values: &l.values}
		if l.hasNulls {
			b.Leaves[i].Def = l.def
		}
	}
	return b
}

// absent ends every leaf under n at a definition level.
func (s *shredder) absent(n *node, def, rep uint8) {
	for i := n.lo; i < n.hi; i++ {
		s.leaves[i].appendNull(def, rep)
	}
}

// document reads a column's value from a field of CSV.
func (s *shredder) document(n *node, text []byte) error {
	if len(bytes.TrimSpace(text)) == 0 {
		s.absent(n, 0, 0)
		return nil
	}
	s.json.ResetBytes(text)
	if n.Kind == schema.Variant {
		return s.json.finish(text, s.variantValue(n, 0))
	}
	return s.json.finish(text, s.value(n, 0))
}

// value reads the next JSON value as n. rep is the level of its first entries.
func (s *shredder) value(n *node, rep uint8) error {
	kind := s.json.Next()
	var err error
	switch {
	case kind == jx.Null:
		s.absent(n, n.def-1, rep)
		return s.json.Null()
	case !n.Kind.Nested():
		err = s.primitive(&s.leaves[n.lo], kind, rep)
	case n.Kind == schema.Variant:
		err = s.variantValue(n, rep)
	case n.Kind == schema.Struct && kind == jx.Object:
		err = s.structValue(n, rep)
	case n.keyedByName() && kind == jx.Object:
		err = s.mapValue(n, rep)
	case n.Kind != schema.Struct && kind == jx.Array:
		err = s.listValue(n, rep)
	default:
		var raw []byte
		if raw, err = s.json.Raw(); err == nil {
			err = reject("expected %.200s, found %.60q", n.Type, raw)
		}
	}
	if err != nil {
		return inColumn(n.path, err)
	}
	return nil
}

// primitive reads any JSON value by its text, so "12" is a number in a numeric
// column, and 12 or {"a":1} a string in a string column.
func (s *shredder) primitive(leaf *leafBuffer, kind jx.Type, rep uint8) error {
	text, err := s.json.text(kind)
	if err != nil {
		return err
	}
	if kind == jx.Number {
		defer func(m mark) { s.mark = m }(s.mark)
		s.mark = markPoint
	}
	if leaf.quick != nil {
		if value, ok := leaf.quick(text); ok {
			leaf.appendFixed(value, rep)
			return nil
		}
	}
	if len(text) == 0 && !textual(leaf.Type) && !isKey(leaf.Leaf) {
		leaf.appendNull(leaf.MaxDef-1, rep)
		return nil
	}
	if kind != jx.String && leaf.Type.Kind == schema.Binary {
		return reject("expected binary as a base64 string, found %.60q", text)
	}
	return s.scalar(leaf, text, rep)
}

func isKey(leaf *schema.Leaf) bool {
	last := len(leaf.Nodes) - 1
	return last > 0 && leaf.Nodes[last-1].Type.Kind == schema.Map && leaf.Nodes[last].Name == "key"
}

func (s *shredder) structValue(n *node, rep uint8) error {
	base, next := len(s.seen), 0
	s.seen = append(s.seen, make([]bool, len(n.children))...)
	err := s.json.ObjBytes(func(_ *jx.Decoder, name []byte) error {
		i, ok := n.child(name, next)
		if !ok {
			return s.errNoField(n, string(name))
		}
		if s.seen[base+i] {
			return inColumn(n.children[i].path, reject("it occurs twice in one object"))
		}
		s.seen[base+i], next = true, i+1
		return s.value(n.children[i], rep)
	})
	for i, child := range n.children {
		if !s.seen[base+i] {
			s.absent(child, n.def, rep)
		}
	}
	s.seen = s.seen[:base]
	return err
}

func (s *shredder) errNoField(n *node, name string) error {
	if n != s.root {
		name = n.path + "." + name
	}
	return errNoColumn(name, schema.New(n.Fields))
}

func (s *shredder) mapValue(n *node, rep uint8) error {
	base := len(s.keys)
	err := s.json.ObjBytes(func(_ *jx.Decoder, key []byte) error {
		if len(s.keys) > base {
			rep = n.rep + 1
		}
		s.keys = append(s.keys, key)
		if err := s.scalar(&s.leaves[n.lo], key, rep); err != nil {
			return err
		}
		return s.value(n.children[1], rep)
	})
	if err != nil {
		return err
	}
	return s.endMap(n, base, rep)
}

// endMap finishes a map whose keys start at base.
func (s *shredder) endMap(n *node, base int, rep uint8) error {
	keys := s.keys[base:]
	s.keys = s.keys[:base]
	if len(keys) == 0 {
		s.absent(n, n.def, rep)
	}
	slices.SortFunc(keys, bytes.Compare)
	for i := 1; i < len(keys); i++ {
		if bytes.Equal(keys[i-1], keys[i]) {
			return reject("the key %.60q occurs twice in one map", keys[i])
		}
	}
	return nil
}

// listValue reads an array, or a map as [key, value] pairs.
func (s *shredder) listValue(n *node, rep uint8) error {
	empty := true
	err := s.json.Arr(func(*jx.Decoder) error {
		if !empty {
			rep = n.rep + 1
		}
		empty = false
		if n.Kind == schema.Map {
			return s.pair(n, rep)
		}
		return s.value(n.children[0], rep)
	})
	if empty {
		s.absent(n, n.def, rep)
	}
	return err
}

func (s *shredder) pair(n *node, rep uint8) error {
	const want = "expected a map's entry as [key, value], with a key that isn't null"
	if s.json.Next() != jx.Array {
		return reject(want)
	}
	parts := 0
	err := s.json.Arr(func(*jx.Decoder) error {
		if parts++; parts > 2 || parts == 1 && s.json.Next() == jx.Null {
			return reject(want)
		}
		return s.value(n.children[parts-1], rep)
	})
	if err == nil && parts != 2 {
		return reject(want)
	}
	return err
}

func (s *shredder) variantValue(n *node, rep uint8) error {
	s.variant.Reset()
	if err := s.json.variant(&s.variant); err != nil {
		return err
	}
	metadata, value, err := s.variant.Finish()
	if err != nil {
		return reject("%w", err)
	}
	metadata[0] &^= 1 << 4 // Spark never says that keys are sorted; equal values then have equal bytes
	s.leaves[n.lo].appendBytes(metadata, rep)
	s.leaves[n.lo+1].appendBytes(value, rep)
	return nil
}
