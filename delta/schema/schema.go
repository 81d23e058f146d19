package schema

import (
	"slices"
	"strings"

	"deltafs/delta/fault"
)

// Storage says which slice of a column's values holds a primitive type.
type Storage uint8

// The forms of storage. Floats are held as their bits, and decimals as unscaled
// integers: 16 big-endian bytes past 18 digits.
const (
	I32 Storage = iota
	I64
	Bytes
)

// Storage returns how values of a primitive type are held.
func (t Type) Storage() Storage {
	switch {
	case t.Kind == String, t.Kind == Binary, t.Kind == Decimal && t.Precision > 18:
		return Bytes
	case t.Kind == Long, t.Kind == Double, t.Kind == Timestamp, t.Kind == TimestampNTZ,
		t.Kind == DayTime, t.Kind == Decimal && t.Precision > 9:
		return I64
	default:
		return I32
	}
}

// Node is one step from a top-level column down to a leaf.
//
// Levels are those of Parquet when every field is optional, except map keys and
// a variant's parts, and lists and maps have three levels. So an Array or Map at
// Def is empty, and at Def+1 holds an entry.
type Node struct {
	*Field
	Def uint8 // the definition level from which this field is not null
	Rep uint8 // how many arrays and maps lie above this field
}

// Leaf is a primitive column: what Parquet stores in one chunk per row group.
type Leaf struct {
	Index          int      // position in Schema.Leaves
	Column         int      // position of its top-level field in Schema.Fields
	Path           []string // the name of each Node
	Nodes          []Node
	Type           Type
	Storage        Storage
	MaxDef, MaxRep uint8
}

// Name is the leaf's dotted path, for messages.
func (l *Leaf) Name() string { return strings.Join(l.Path, ".") }

// LeafOf returns a leaf that stands alone, as the only column of a schema.
func LeafOf(name string, t Type) *Leaf {
	return New([]Field{{Name: name, Type: t, Nullable: true}}).Leaves[0]
}

// Schema is an immutable list of columns with their leaves, depth first.
type Schema struct {
	Fields []Field
	Leaves []*Leaf

	starts []int // the first leaf of each field, then the number of leaves
	byName map[string]int
}

// New returns the schema of fields, which must not change afterwards.
func New(fields []Field) *Schema {
	s := &Schema{Fields: fields, byName: make(map[string]int, len(fields))}
	for i := range fields {
		s.starts = append(s.starts, len(s.Leaves))
		s.byName[strings.ToLower(fields[i].Name)] = i
		s.addLeaves(i, []Node{{Field: &fields[i], Def: 1}})
	}
	s.starts = append(s.starts, len(s.Leaves))
	return s
}

func (s *Schema) addLeaves(column int, nodes []Node) {
	last := nodes[len(nodes)-1]
	kind := last.Type.Kind
	if !kind.Nested() {
		leaf := &Leaf{
			Index: len(s.Leaves), Column: column, Nodes: slices.Clone(nodes),
			Type: last.Type, Storage: last.Type.Storage(), MaxDef: last.Def, MaxRep: last.Rep,
		}
		for _, n := range nodes {
			leaf.Path = append(leaf.Path, n.Name)
		}
		s.Leaves = append(s.Leaves, leaf)
		return
	}
	for i := range last.Type.Fields {
		child := Node{Field: &last.Type.Fields[i], Def: last.Def + 1, Rep: last.Rep}
		if kind == Array || kind == Map {
			child.Def++
			child.Rep++
		}
		if kind == Variant || kind == Map && i == 0 {
			child.Def--
		}
		s.addLeaves(column, append(nodes, child))
	}
}

// Index finds a top-level column whatever its case, or returns -1.
func (s *Schema) Index(name string) int {
	i, ok := s.byName[strings.ToLower(name)]
	if !ok {
		return -1
	}
	return i
}

// Names lists the top-level columns.
func (s *Schema) Names() []string {
	names := make([]string, len(s.Fields))
	for i, f := range s.Fields {
		names[i] = f.Name
	}
	return names
}

// LeafRange returns the half-open range of Leaves under a top-level column.
func (s *Schema) LeafRange(field int) (lo, hi int) { return s.starts[field], s.starts[field+1] }

// Select returns the schema of the given top-level columns, in that order.
func (s *Schema) Select(fields []int) *Schema {
	kept := make([]Field, len(fields))
	for i, f := range fields {
		kept[i] = s.Fields[f]
	}
	return New(kept)
}

// Without returns the schema less the named top-level columns.
func (s *Schema) Without(names []string) *Schema {
	if len(names) == 0 {
		return s
	}
	return New(slices.DeleteFunc(slices.Clone(s.Fields), func(f Field) bool {
		return slices.ContainsFunc(names, func(n string) bool { return strings.EqualFold(n, f.Name) })
	}))
}

// Append returns the schema with more columns at its end.
func (s *Schema) Append(fields ...Field) *Schema { return New(slices.Concat(s.Fields, fields)) }

// Type returns the schema as a struct.
func (s *Schema) Type() Type { return StructOf(s.Fields...) }

// Mapping is a table's column mapping mode.
type Mapping uint8

// The column mapping modes.
const (
	MapNone Mapping = iota
	MapName
	MapID
)

// PhysicalName is the name under which files, statistics and partition values
// know the field.
func (f *Field) PhysicalName(m Mapping) string {
	if m != MapNone {
		if name, ok := f.Text(KeyPhysicalName); ok {
			return name
		}
	}
	return f.Name
}

// Physical returns the schema as data files have it: the same shape and leaves,
// with physical names and field ids.
func (s *Schema) Physical(m Mapping) *Schema {
	if m == MapNone {
		return s
	}
	return New(physical(s.Fields, m))
}

func physical(fields []Field, m Mapping) []Field {
	out := slices.Clone(fields)
	for i := range out {
		f := &out[i]
		id, _ := f.Number(KeyMappingID)
		f.Name, f.ID = f.PhysicalName(m), int32(id)
		f.Type.Fields = physical(f.Type.Fields, m)
	}
	return out
}

// CheckNames rejects fields of one struct, at any depth, whose names are empty
// or differ only in case.
func CheckNames(fields []Field) error {
	seen := make(map[string]string, len(fields))
	for _, f := range fields {
		if f.Name == "" {
			return fault.New(fault.Rejected, "a column has no name")
		}
		folded := strings.ToLower(f.Name)
		if other, ok := seen[folded]; ok {
			return fault.New(fault.Rejected, "columns %q and %q have the same name; rename one", other, f.Name)
		}
		seen[folded] = f.Name
		if err := CheckNames(f.Type.Fields); err != nil {
			return err
		}
	}
	return nil
}
