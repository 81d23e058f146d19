package pq

import (
	"slices"
	"strings"

	"github.com/parquet-go/parquet-go/format"

	"deltafs/delta/column"
	"deltafs/delta/fault"
	"deltafs/delta/schema"
)

// BindOptions say how a file is matched to a schema.
type BindOptions struct {
	// ByID matches fields that have an ID by it, rather than by name.
	ByID bool
	// Lossless is for input: a value that would change, doesn't fit its type or
	// isn't UTF-8 is Rejected, naming its row and column.
	Lossless bool
}

// Binding reads a file as a wanted schema. It is safe for concurrent use.
type Binding struct {
	File *File

	want    *schema.Schema
	options BindOptions
	leaves  []leafPlan
	exact   bool
}

// LeafSource says where a wanted leaf's values are.
type LeafSource struct {
	// Stored is the file's leaf, or -1 if it has none.
	Stored int
	// SameType means that any reader takes the stored values for the wanted type.
	SameType bool
}

// impossible marks a level that a layout has no way to express.
const impossible = 0xff

// leafPlan is how one wanted leaf is read.
type leafPlan struct {
	leaf *schema.Leaf
	// nodes are the stored fields along the leaf's path, as far as the file has it.
	nodes []*node
	// stored holds the values. Without it, guide is another leaf whose levels tell
	// the nulls and lengths of the ancestors that exist.
	stored, guide *node
	shredded      *node   // the variant whose value this leaf is, if it must be reassembled
	toCanonical   []uint8 // by stored definition level
	conversion
}

// Bind matches want's fields to the file's at any depth. A field that the file
// lacks reads as null; one that want lacks is ignored.
func (f *File) Bind(want *schema.Schema, options BindOptions) (*Binding, error) {
	b := &Binding{File: f, want: want, options: options, leaves: make([]leafPlan, 0, len(want.Leaves)), exact: true}
	if err := b.members(want.Fields, f.root, nil); err != nil {
		return nil, err
	}
	return b, nil
}

// Schema returns the wanted schema.
func (b *Binding) Schema() *schema.Schema { return b.want }

// Exact reports whether the file, as it is, has just the wanted columns: the
// same names, order and types at every depth. Void fields need not be stored.
func (b *Binding) Exact() bool {
	return b.exact && !slices.ContainsFunc(b.leaves, func(p leafPlan) bool { return p.legacy })
}

// ExactButForCalendar reports whether Exact holds, or may after CheckCalendar.
func (b *Binding) ExactButForCalendar() bool { return b.exact }

// Leaf describes the source of a wanted leaf.
func (b *Binding) Leaf(i int) LeafSource {
	p := &b.leaves[i]
	if p.stored == nil {
		return LeafSource{Stored: -1}
	}
	return LeafSource{Stored: p.stored.leaf, SameType: p.sameType && !p.legacy}
}

// misfit is the kind of error for stored data that isn't what was asked for.
func (b *Binding) misfit() fault.Kind {
	if b.options.Lossless {
		return fault.Rejected
	}
	return fault.Corrupt
}

func (b *Binding) members(fields []schema.Field, parent *node, path []*node) error {
	byID := b.options.ByID && slices.ContainsFunc(parent.children, func(c *node) bool { return c.element.FieldID != 0 })
	finder, inOrder, found := fieldFinder{parent: parent}, 0, 0
	for i := range fields {
		f := &fields[i]
		child, err := finder.find(f, inOrder, byID && f.ID != 0)
		if err != nil {
			return fault.New(b.misfit(), "%w", err)
		}
		switch {
		case child != nil && inOrder < len(parent.children) && child == parent.children[inOrder] && child.element.Name == f.Name:
			inOrder++
		case child != nil || f.Type.Kind != schema.Void:
			b.exact = false
		}
		if child != nil {
			found++
		}
		if err := b.field(f, child, path); err != nil {
			return err
		}
	}
	if b.options.ByID && !byID && found == 0 && path == nil && slices.ContainsFunc(fields, func(f schema.Field) bool { return f.ID != 0 }) {
		return fault.New(fault.Corrupt, "the table maps columns by id, but the Parquet file has no field ids")
	}
	b.exact = b.exact && inOrder == len(parent.children)
	return nil
}

// fieldFinder looks up the children of a stored struct.
type fieldFinder struct {
	parent *node
	byName map[string][]*node // by lower-case name; built at the first field out of place
	byID   map[int32]*node
}

func (x *fieldFinder) find(f *schema.Field, likely int, byID bool) (*node, error) {
	children := x.parent.children
	if likely < len(children) {
		if e := children[likely].element; byID && e.FieldID == f.ID || !byID && e.Name == f.Name {
			return children[likely], nil
		}
	}
	if x.byName == nil {
		x.byName, x.byID = make(map[string][]*node, len(children)), make(map[int32]*node)
		for _, c := range children {
			folded := strings.ToLower(c.element.Name)
			x.byName[folded] = append(x.byName[folded], c)
			x.byID[c.element.FieldID] = c
		}
	}
	if byID {
		return x.byID[f.ID], nil
	}
	switch same := x.byName[strings.ToLower(f.Name)]; len(same) {
	case 0:
		return nil, nil
	case 1:
		return same[0], nil
	default:
		if exact := x.parent.child(f.Name); exact != nil {
			return exact, nil
		}
		return nil, fault.New(fault.Rejected, "columns %q and %q differ only in case", same[0].path(), same[1].path())
	}
}

func (b *Binding) field(f *schema.Field, n *node, path []*node) error {
	if n == nil || n.leaf < 0 || n.isLeaf() && isNullType(n) || f.Type.Kind == schema.Void && !b.options.Lossless {
		b.exact = b.exact && f.Type.Kind == schema.Void && (n == nil || isNullType(n))
		b.missing(f.Type, path)
		return nil
	}
	path = append(path[:len(path):len(path)], n)
	switch kind := f.Type.Kind; {
	case !kind.Nested() && n.isLeaf():
		return b.primitive(path)
	case kind == schema.Variant && n.kind == schema.Struct && n.child("metadata") != nil:
		return b.variant(path)
	case kind == schema.Struct && n.kind == kind:
		return b.members(f.Type.Fields, n, path)
	case kind.Nested() && n.kind == kind:
		for i := range f.Type.Fields {
			if err := b.field(&f.Type.Fields[i], n.children[i], path); err != nil {
				return err
			}
		}
		return nil
	}
	found, err := typeOf(n)
	if err != nil {
		return err
	}
	return fault.New(b.misfit(), "column %q: expected %s, found %s", n.path(), f.Type, found)
}

func isNullType(n *node) bool {
	_, null := annotation(n.element).(*format.NullType)
	return null
}

// plan starts the next wanted leaf, whose levels come from the stored leaf given.
func (b *Binding) plan(path []*node, levels *node) *leafPlan {
	p := leafPlan{leaf: b.want.Leaves[len(b.leaves)], nodes: path}
	if levels != nil {
		p.toCanonical = levelMap(p.leaf, path, levels.def)
	}
	b.leaves = append(b.leaves, p)
	return &b.leaves[len(b.leaves)-1]
}

func (b *Binding) missing(t schema.Type, path []*node) {
	for _, f := range t.Fields {
		b.missing(f.Type, path)
	}
	if t.Kind.Nested() {
		return
	}
	var guide *node
	if len(path) > 0 {
		guide = b.File.leaves[path[len(path)-1].leaf]
	}
	b.plan(path, guide).guide = guide
}

func (b *Binding) primitive(path []*node) (err error) {
	n := path[len(path)-1]
	p := b.plan(path, n)
	p.stored = n
	p.conversion, err = b.conversionOf(n, p.leaf)
	b.exact = b.exact && p.sameType
	return err
}

func (b *Binding) variant(path []*node) error {
	n := path[len(path)-1]
	metadata, value := n.child("metadata"), n.child("value")
	if !metadata.isLeaf() {
		return fault.New(b.misfit(), "column %q: expected a variant, found another struct", n.path())
	}
	if err := b.primitive(append(path[:len(path):len(path)], metadata)); err != nil {
		return err
	}
	if value != nil && value.isLeaf() && value.def == n.def && n.child("typed_value") == nil {
		b.exact = b.exact && len(n.children) == 2
		return b.primitive(append(path[:len(path):len(path)], value))
	}
	b.exact = false
	b.plan(path, metadata).shredded = n
	return nil
}

// levelMap returns the canonical definition level for each stored one up to maxDef.
func levelMap(leaf *schema.Leaf, path []*node, maxDef uint8) []uint8 {
	levels := make([]uint8, int(maxDef)+1)
	var reached, storedReached uint8
	for i, n := range path {
		def := leaf.Nodes[i].Def
		if def == reached {
			// The file lets a map key, or a variant's part, be null; Delta doesn't.
			column.Fill(levels[storedReached:n.def], impossible)
		}
		column.Fill(levels[n.def:], def)
		reached, storedReached = def, n.def
		if n.kind == schema.Array || n.kind == schema.Map {
			reached, storedReached = reached+1, storedReached+1
			column.Fill(levels[storedReached:], reached)
		}
	}
	return levels
}
