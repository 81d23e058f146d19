package pq

import (
	"strings"

	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/format"

	"deltafs/delta/fault"
	"deltafs/delta/schema"
)

// node is a stored field with the spelling of lists and maps taken away: an
// Array's children are its element, and a Map's its key and value.
type node struct {
	element  *format.SchemaElement
	kind     schema.Kind // Struct, Array or Map; Void for a leaf
	children []*node
	names    []string // the path as the file spells it

	// def is the stored level from which the field isn't null. An Array or Map
	// has an entry from def+1.
	def, rep uint8
	leaf     int // the first stored leaf at or below this field; -1 if none
}

func (n *node) path() string { return strings.Join(n.names, ".") }

func (n *node) isLeaf() bool { return !n.kind.Nested() }

func (n *node) child(name string) *node {
	for _, c := range n.children {
		if c.element.Name == name {
			return c
		}
	}
	return nil
}

func isLeaf(e *format.SchemaElement) bool { return e.NumChildren.V == 0 && e.Type.Valid }

type treeParser struct {
	rest   []format.SchemaElement
	leaves []*node
}

var errSchema = fault.New(fault.Corrupt, "the Parquet schema is damaged")

// tree is a stored schema. It never changes, so files can share one.
type tree struct {
	root   *node
	leaves []*node
}

func parseTree(elements []format.SchemaElement) (tree, error) {
	if len(elements) == 0 {
		return tree{}, errSchema
	}
	p := treeParser{rest: elements[1:]}
	root := &node{element: &elements[0], kind: schema.Struct}
	if err := p.children(root); err != nil {
		return tree{}, err
	}
	if len(p.rest) > 0 {
		return tree{}, errSchema
	}
	return tree{root, p.leaves}, nil
}

func (p *treeParser) children(parent *node) error {
	parent.leaf = len(p.leaves)
	for range parent.element.NumChildren.V {
		child, err := p.field(parent)
		if err != nil {
			return err
		}
		parent.children = append(parent.children, child)
	}
	if parent.leaf == len(p.leaves) {
		parent.leaf = -1
	}
	return nil
}

func (p *treeParser) field(parent *node) (*node, error) {
	if len(p.rest) == 0 {
		return nil, errSchema
	}
	if len(parent.names) >= MaxDepth {
		return nil, fault.New(fault.TooLarge, "the Parquet schema nests more than %d groups", MaxDepth)
	}
	e := &p.rest[0]
	p.rest = p.rest[1:]
	depth := len(parent.names)
	n := &node{element: e, names: append(parent.names[:depth:depth], e.Name), def: parent.def, rep: parent.rep}
	switch e.RepetitionType.V {
	case format.Required:
	case format.Optional:
		n.def++
	case format.Repeated:
		n.def++
		n.rep++
	default:
		return nil, errSchema
	}
	if isLeaf(e) {
		if e.Type.V < format.Boolean || e.Type.V > format.FixedLenByteArray || e.Type.V == format.FixedLenByteArray && e.TypeLength.V <= 0 {
			return nil, errSchema
		}
		n.leaf = len(p.leaves)
		p.leaves = append(p.leaves, n)
	} else {
		n.kind = schema.Struct
		if err := p.children(n); err != nil {
			return nil, err
		}
		n.unwrapCollection()
	}
	if e.RepetitionType.V != format.Repeated {
		return n, nil
	}
	// A repeated field is a list of itself, until an annotated parent says otherwise.
	return &node{element: e, kind: schema.Array, children: []*node{n}, names: n.names, def: parent.def, rep: parent.rep, leaf: n.leaf}, nil
}

// unwrapCollection turns an annotated group into an Array or Map, following the
// format's rules for the shapes that older writers used.
func (n *node) unwrapCollection() {
	if len(n.children) != 1 || n.children[0].element.RepetitionType.V != format.Repeated {
		return
	}
	entry := n.children[0].children[0]
	switch annotation(n.element).(type) {
	case *format.ListType:
		name := entry.element.Name
		wrapper := entry.kind == schema.Struct && len(entry.children) == 1 && name != "array" && name != n.element.Name+"_tuple" &&
			entry.children[0].element.RepetitionType.V != format.Repeated
		if wrapper {
			entry = entry.children[0]
		}
		n.kind, n.children = schema.Array, []*node{entry}
	case *format.MapType:
		if entry.kind == schema.Struct && len(entry.children) == 2 {
			n.kind, n.children = schema.Map, entry.children
		}
	}
}

// annotation returns an element's logical type, in either of its spellings.
func annotation(e *format.SchemaElement) format.LogicalTypeValue {
	if e.LogicalType.Value != nil || !e.ConvertedType.Valid {
		return e.LogicalType.Value
	}
	switch c := e.ConvertedType.V; c {
	case deprecated.UTF8, deprecated.Enum, deprecated.Json:
		return new(format.StringType)
	case deprecated.Map, deprecated.MapKeyValue:
		return new(format.MapType)
	case deprecated.List:
		return new(format.ListType)
	case deprecated.Decimal:
		return &format.DecimalType{Precision: e.Precision.V, Scale: e.Scale.V}
	case deprecated.Date:
		return new(format.DateType)
	case deprecated.TimeMillis, deprecated.TimeMicros, deprecated.Interval:
		return new(format.TimeType)
	case deprecated.TimestampMillis:
		return &format.TimestampType{IsAdjustedToUTC: true, Unit: format.TimeUnit{Value: new(format.MilliSeconds)}}
	case deprecated.TimestampMicros:
		return &format.TimestampType{IsAdjustedToUTC: true, Unit: format.TimeUnit{Value: new(format.MicroSeconds)}}
	case deprecated.Uint8, deprecated.Uint16, deprecated.Uint32, deprecated.Uint64:
		return &format.IntType{BitWidth: 8 << (c - deprecated.Uint8)}
	case deprecated.Int8, deprecated.Int16, deprecated.Int32, deprecated.Int64:
		return &format.IntType{BitWidth: 8 << (c - deprecated.Int8), IsSigned: true}
	default:
		return nil
	}
}

// valueWidth is the size of a leaf's values as bounds hold them, or 0 if it varies.
func valueWidth(e *format.SchemaElement) int {
	switch e.Type.V {
	case format.Boolean:
		return 1
	case format.Int32, format.Float:
		return 4
	case format.Int64, format.Double:
		return 8
	case format.Int96:
		return 12
	case format.FixedLenByteArray:
		return int(e.TypeLength.V)
	default:
		return 0
	}
}
