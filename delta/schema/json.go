package schema

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"deltafs/delta/fault"
)

// MaxDepth is how deeply types may nest.
const MaxDepth = 100

var errTooDeep = fault.New(fault.TooLarge, "types nest more than %d deep", MaxDepth)

// Parse reads the schemaString of a table's metadata.
func Parse(text string) (*Schema, error) {
	// One pass into a tree: decoding level by level would be quadratic in depth.
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	var tree any
	if err := decoder.Decode(&tree); err != nil {
		return nil, fault.New(fault.Corrupt, "the table's schema is not JSON: %w", err)
	}
	t, err := typeFromJSON(tree, 0)
	if err != nil {
		return nil, fmt.Errorf("the table's schema: %w", err)
	}
	if t.Kind != Struct {
		return nil, fault.New(fault.Corrupt, "the table's schema is %s, not a struct", t)
	}
	return New(t.Fields), nil
}

func typeFromJSON(tree any, depth int) (Type, error) {
	if depth > MaxDepth {
		return Type{}, errTooDeep
	}
	if name, ok := tree.(string); ok {
		return primitiveFromJSON(name)
	}
	object, _ := tree.(map[string]any)
	child := func(key string) (Type, error) { return typeFromJSON(object[key], depth+1) }
	switch object["type"] {
	case "struct":
		return structFromJSON(object["fields"], depth)
	case "array":
		element, err := child("elementType")
		return ArrayOf(element, object["containsNull"] != false), err
	case "map":
		key, keyErr := child("keyType")
		value, valueErr := child("valueType")
		return MapOf(key, value, object["valueContainsNull"] != false), errors.Join(keyErr, valueErr)
	case "udt":
		t, err := child("sqlType")
		t.spelling = mustJSON(object)
		return t, err
	default:
		return Type{}, fault.New(fault.Corrupt, "%.80s is not a type", mustJSON(tree))
	}
}

func primitiveFromJSON(name string) (Type, error) {
	t, err := ParseType(name)
	if name == "null" {
		t, err = Of(Void), nil
	}
	if err != nil || t.Kind > Variant {
		return Type{}, fault.New(fault.Unsupported, "deltafs doesn't know the type %.80q", name)
	}
	if t.String() != name {
		t.spelling = mustJSON(name)
	}
	return t, nil
}

func structFromJSON(tree any, depth int) (Type, error) {
	members, ok := tree.([]any)
	if !ok {
		return Type{}, fault.New(fault.Corrupt, "a struct has no list of fields")
	}
	fields := make([]Field, len(members))
	for i, member := range members {
		object, _ := member.(map[string]any)
		name, ok := object["name"].(string)
		if !ok {
			return Type{}, fault.New(fault.Corrupt, "a field has no name")
		}
		t, err := typeFromJSON(object["type"], depth+1)
		if err != nil {
			return Type{}, fmt.Errorf("column %q: %w", name, err)
		}
		fields[i] = Field{Name: name, Type: t, Nullable: object["nullable"] != false}
		if entries, _ := object["metadata"].(map[string]any); len(entries) > 0 {
			fields[i].Metadata = make(map[string]json.RawMessage, len(entries))
			for key, value := range entries {
				fields[i].Metadata[key] = json.RawMessage(mustJSON(value))
			}
		}
	}
	return StructOf(fields...), nil
}

// JSON spells the schema as a table's metadata holds it.
func (s *Schema) JSON() string { return string(appendType(nil, s.Type())) }

func appendType(dst []byte, t Type) []byte {
	switch {
	case t.spelling != "":
		return append(dst, t.spelling...)
	case t.Kind == Array:
		dst = appendType(append(dst, `{"type":"array","elementType":`...), t.Fields[0].Type)
		return fmt.Appendf(dst, `,"containsNull":%t}`, t.Fields[0].Nullable)
	case t.Kind == Map:
		dst = appendType(append(dst, `{"type":"map","keyType":`...), t.Fields[0].Type)
		dst = appendType(append(dst, `,"valueType":`...), t.Fields[1].Type)
		return fmt.Appendf(dst, `,"valueContainsNull":%t}`, t.Fields[1].Nullable)
	case t.Kind == Struct:
		dst = append(dst, `{"type":"struct","fields":[`...)
		for i, f := range t.Fields {
			if i > 0 {
				dst = append(dst, ',')
			}
			metadata := "{}"
			if len(f.Metadata) > 0 {
				metadata = mustJSON(f.Metadata)
			}
			dst = appendType(fmt.Appendf(dst, `{"name":%s,"type":`, mustJSON(f.Name)), f.Type)
			dst = fmt.Appendf(dst, `,"nullable":%t,"metadata":%s}`, f.Nullable, metadata)
		}
		return append(dst, "]}"...)
	default:
		return append(dst, mustJSON(t.String())...)
	}
}

// mustJSON encodes values that came from JSON, which can't fail.
func mustJSON(v any) string {
	data, err := json.Marshal(v)
	if err != nil {
		panic(err)
	}
	return string(data)
}
