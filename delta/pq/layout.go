package pq

import (
	"slices"

	"github.com/parquet-go/parquet-go/format"

	"deltafs/delta/fault"
	"deltafs/delta/schema"
)

// Layout is how one leaf is laid out under some Parquet schema: its physical
// type, and which of its ancestors are required.
type Layout struct {
	Path    []string
	Element format.SchemaElement

	form        form
	toCanonical []uint8
}

// Layouts returns the layout of each leaf of s under elements, which must hold
// s's types by s's names. A Void that elements leave out gets nil.
func Layouts(elements []format.SchemaElement, s *schema.Schema) ([]*Layout, error) {
	tree, err := parseTree(elements)
	if err != nil {
		return nil, err
	}
	b, err := (&File{tree: tree}).Bind(s, BindOptions{})
	if err != nil {
		return nil, err
	}
	layouts := make([]*Layout, len(b.leaves))
	for i := range b.leaves {
		p := &b.leaves[i]
		n, levels := p.stored, p.toCanonical
		if p.leaf.Type.Kind == schema.Void {
			if n = p.storedVoid(tree.root); n == nil {
				continue
			}
			levels = levelMap(p.leaf, append(slices.Clone(p.nodes), n), n.def)
		} else if !p.sameType {
			return nil, fault.New(fault.Unsupported, "column %q can't be written as %s in this Parquet layout", p.leaf.Name(), p.leaf.Type)
		}
		layouts[i] = &Layout{Path: n.names, Element: *n.element, form: p.form, toCanonical: levels}
	}
	return layouts, nil
}

// storedVoid finds the always-null leaf that stands for a Void, if there is one.
func (p *leafPlan) storedVoid(root *node) *node {
	if len(p.nodes) != len(p.leaf.Nodes)-1 {
		return nil
	}
	parent := root
	if len(p.nodes) > 0 {
		parent = p.nodes[len(p.nodes)-1]
	}
	if n := parent.child(p.leaf.Path[len(p.nodes)]); n != nil && n.isLeaf() {
		return n
	}
	return nil
}

func canonicalLayout(leaf *schema.Leaf) *Layout {
	l := &Layout{Element: leafElement(leaf.Type), toCanonical: make([]uint8, int(leaf.MaxDef)+1)}
	for i := range l.toCanonical {
		l.toCanonical[i] = uint8(i)
	}
	if l.Element.Type.V == format.FixedLenByteArray {
		l.form = formDecimalBytes
	}
	for _, n := range leaf.Nodes {
		l.Path = append(l.Path, n.Name)
		switch n.Type.Kind {
		case schema.Array:
			l.Path = append(l.Path, "list")
		case schema.Map:
			l.Path = append(l.Path, "key_value")
		default:
		}
	}
	return l
}

// Place describes a chunk in this layout once its bytes start at offset.
func (l *Layout) Place(chunk format.ColumnChunk, offset int64) format.ColumnChunk {
	chunk = Relocate(chunk, offset)
	chunk.MetaData.PathInSchema = l.Path
	return chunk
}

// Copyable reports whether wanted leaf i's stored chunks, copied as they are,
// read as the right values under l.
func (b *Binding) Copyable(i int, l *Layout) bool {
	p := &b.leaves[i]
	if l == nil || p.stored == nil || !p.relabel || p.legacy {
		return false
	}
	e := p.stored.element
	return e.Type == l.Element.Type && valueWidth(e) == valueWidth(&l.Element) &&
		(p.form == l.form || p.leaf.Type.Kind == schema.Decimal && p.form != formUint64) &&
		slices.Equal(p.toCanonical, l.toCanonical)
}

// preferredElement returns the stored form of the leaf where that is another
// spelling of the wanted type.
func (p *leafPlan) preferredElement(canonical format.SchemaElement) format.SchemaElement {
	if p.stored == nil || !p.sameType || p.form == formDirect {
		return canonical
	}
	e := *p.stored.element
	e.NumChildren.Reset()
	return e
}

// storedRequired reports whether the file can't hold a null at this depth of the path.
func (p *leafPlan) storedRequired(depth int) bool {
	if depth >= len(p.nodes) {
		return false
	}
	var reached uint8
	if depth > 0 {
		parent := p.nodes[depth-1]
		reached = parent.def
		if parent.kind != schema.Struct {
			reached++
		}
	}
	return p.nodes[depth].def == reached
}
