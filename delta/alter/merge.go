package alter

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"deltafs/delta"
	"deltafs/delta/schema"
)

// merge returns the table's schema grown to take input. Fields that the table
// lacks, at any depth, follow the others and are nullable. A type widens only as
// far as the table's older files stay readable; input of any other type is left
// to be converted.
func merge(table *delta.Snapshot, input *schema.Schema) *schema.Schema {
	m := merger{widens: func(from, to schema.Type) bool {
		return from.Kind.Integer() && from.Kind < to.Kind && to.Kind <= schema.Int
	}}
	if table.Config.TypeWidening {
		// An integer column doesn't turn fractional because pandas met a null.
		m = merger{record: true, widens: func(from, to schema.Type) bool {
			return schema.CanWiden(from, to) && from.Kind.Integer() == to.Kind.Integer()
		}}
	}
	return schema.New(m.fields(table.Schema.Fields, input.Fields))
}

// Union returns a schema with the fields of a, then those only in b, all
// nullable, each in the wider of its types.
func Union(a, b *schema.Schema) *schema.Schema {
	m := merger{widens: func(from, to schema.Type) bool {
		return schema.CanWiden(from, to) || from.Kind == schema.Long && to.Kind == schema.Double
	}}
	return schema.New(m.fields(a.Fields, b.Fields))
}

type merger struct {
	widens func(from, to schema.Type) bool
	record bool // note each widening in its field's metadata
}

// typeChange is an entry of a field's delta.typeChanges.
type typeChange struct {
	From string `json:"fromType"`
	To   string `json:"toType"`
	Path string `json:"fieldPath,omitempty"`
}

func (m merger) fields(have, input []schema.Field) []schema.Field {
	merged := slices.Clone(have)
	index := make(map[string]int, len(have))
	for i, f := range have {
		index[strings.ToLower(f.Name)] = i
	}
	for _, f := range input {
		i, ok := index[strings.ToLower(f.Name)]
		if !ok {
			merged = append(merged, schema.Field{Name: f.Name, Type: relax(f.Type), Nullable: true})
			continue
		}
		var changes []typeChange
		merged[i].Type = m.merge(merged[i].Type, f.Type, nil, &changes)
		if m.record && len(changes) > 0 {
			merged[i] = withTypeChanges(merged[i], changes)
		}
	}
	return merged
}

func (m merger) merge(have, input schema.Type, path []string, changes *[]typeChange) schema.Type {
	switch {
	case have.Kind == schema.Void:
		return relax(input)
	case m.widens(have, input):
		*changes = append(*changes, typeChange{have.String(), input.String(), strings.Join(path, ".")})
		return input
	case have.Kind != input.Kind:
		return have
	}
	var grown schema.Type
	switch have.Kind {
	case schema.Struct:
		grown = schema.StructOf(m.fields(have.Fields, input.Fields)...)
	case schema.Array, schema.Map:
		grown = schema.Type{Kind: have.Kind, Fields: slices.Clone(have.Fields)}
		for i, f := range have.Fields {
			grown.Fields[i].Type = m.merge(f.Type, input.Fields[i].Type, append(slices.Clip(path), f.Name), changes)
		}
	default:
		return have
	}
	if grown.Equal(have) {
		return have
	}
	return grown
}

// relax makes everything inside t nullable that can be, and drops what a file
// said about its fields besides their names and types.
func relax(t schema.Type) schema.Type {
	if !t.Kind.Nested() || t.Kind == schema.Variant {
		return t
	}
	fields := make([]schema.Field, len(t.Fields))
	for i, f := range t.Fields {
		fields[i] = schema.Field{Name: f.Name, Type: relax(f.Type), Nullable: t.Kind != schema.Map || i > 0}
	}
	return schema.Type{Kind: t.Kind, Fields: fields}
}

func withTypeChanges(f schema.Field, changes []typeChange) schema.Field {
	var history []any
	var earlier []json.RawMessage
	_ = json.Unmarshal(f.Metadata[schema.KeyTypeChanges], &earlier) // absent for a first change
	for _, change := range earlier {
		history = append(history, change)
	}
	for _, change := range changes {
		history = append(history, change)
	}
	metadata := map[string]json.RawMessage{}
	maps.Copy(metadata, f.Metadata)
	metadata[schema.KeyTypeChanges], _ = json.Marshal(history) // strings and valid JSON
	f.Metadata = metadata
	return f
}
