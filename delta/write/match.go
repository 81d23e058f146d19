package write

import (
	"slices"
	"strings"

	"deltafs/delta"
	"deltafs/delta/column"
	"deltafs/delta/fault"
	"deltafs/delta/schema"
)

// A match is the columns of a table that a file has.
type match struct {
	fields []int          // in the table's order
	read   *schema.Schema // those fields
}

// plan decides where each of the table's columns comes from for src.
func (in *Input) plan(src *source, known map[*schema.Schema]*match) error {
	if src.empty() {
		return nil
	}
	table := in.target.Schema
	if known[src.own] == nil {
		m, err := matchColumns(table, src.own)
		if err != nil {
			return err
		}
		known[src.own] = m
	}
	src.match = known[src.own]
	if err := in.readDirectories(src); err != nil {
		return err
	}
	for i := range table.Fields {
		f := &table.Fields[i]
		_, inPath := src.constants[i]
		if inPath || src.own.Index(f.Name) >= 0 {
			if f.Metadata[schema.KeyIdentityStart] != nil && string(f.Metadata[schema.KeyIdentityExplicit]) != "true" && !in.opts.Partial {
				return fault.New(fault.Rejected, "column %s is GENERATED ALWAYS AS IDENTITY and takes no values; leave it out of the input", f.Name)
			}
			src.supplied = append(src.supplied, i)
			continue
		}
		if f.Metadata[schema.KeyGeneration] != nil {
			src.computed = append(src.computed, i)
			continue
		}
		filled, err := in.filler.prepare(i)
		switch {
		case err != nil:
			return err
		case in.opts.Partial:
		case in.target.PartitionSchema.Index(f.Name) >= 0:
			return fault.New(fault.Rejected, "partition column %[1]s is neither in the file nor in its path. "+
				"A file copied out of a version's %[1]s=… directory doesn't hold it: copy that directory too, "+
				"or use a one-file view such as @v/N.parquet or @diff/N/removed.parquet, which has every column; "+
				"or bring rows back with restore --undo N", f.Name)
		case !f.Nullable && !filled:
			return fault.New(fault.Rejected, "column %s is NOT NULL, and the file doesn't have it", f.Name)
		}
	}
	return nil
}

func matchColumns(table, own *schema.Schema) (*match, error) {
	if path := unknownField(table.Type(), own.Type()); path != nil {
		return nil, unknownColumn(strings.Join(path, "."), table)
	}
	m := &match{}
	for i, f := range table.Fields {
		if own.Index(f.Name) >= 0 {
			m.fields = append(m.fields, i)
		}
	}
	m.read = table.Select(m.fields)
	return m, nil
}

func unknownColumn(name string, table *schema.Schema) error {
	return fault.New(fault.Rejected, "the table has no column %s (it has %.300s); rename it, or add it with --merge-schema",
		name, strings.Join(table.Names(), ", "))
}

// unknownField returns the path of a field of input that table lacks, or nil.
// Types of different kinds are for the reader to refuse.
func unknownField(table, input schema.Type) []string {
	if table.Kind != input.Kind || table.Kind == schema.Variant {
		return nil
	}
	for i, f := range input.Fields {
		if table.Kind == schema.Struct && (i >= len(table.Fields) || table.Fields[i].Name != f.Name) {
			if i = slices.IndexFunc(table.Fields, func(t schema.Field) bool { return strings.EqualFold(t.Name, f.Name) }); i < 0 {
				return []string{f.Name}
			}
		}
		if path := unknownField(table.Fields[i].Type, f.Type); path != nil {
			return append([]string{f.Name}, path...)
		}
	}
	return nil
}

// readDirectories types the values that src's path gives.
func (in *Input) readDirectories(src *source) error {
	table := in.target.Schema
	for _, dir := range slices.Backward(src.directories) {
		i := table.Index(dir.column)
		inner, repeated := src.constants[i]
		if dir.above && (repeated || in.target.PartitionSchema.Index(dir.column) < 0 || src.own.Index(dir.column) >= 0) {
			continue
		}
		if i < 0 {
			return unknownColumn(dir.column+", which a directory names", table)
		}
		value, err := parseDirectoryValue(table.Fields[i], dir.text)
		if err != nil {
			return err
		}
		if repeated && value != inner {
			return fault.New(fault.Rejected, "its path gives column %s two values", dir.column)
		}
		if src.constants == nil {
			src.constants = map[int]column.Value{}
		}
		src.constants[i] = value
	}
	return nil
}

func parseDirectoryValue(f schema.Field, text string) (column.Value, error) {
	textual := f.Type.Kind == schema.String || f.Type.Kind == schema.Binary
	if text == delta.NullPartition || !textual && (text == "" || text == "NULL") { // the last is DuckDB's
		return column.Null, nil
	}
	if f.Type.Kind.Nested() {
		return column.Null, fault.New(fault.Rejected, "column %s is a %s, which a directory's name can't give", f.Name, f.Type.Kind)
	}
	value, err := column.Parse(f.Type, text)
	if err != nil && f.Type.Kind.Integer() {
		// pandas makes an integer column with nulls fractional.
		value, err = column.Parse(f.Type, strings.TrimSuffix(text, ".0"))
	}
	if err != nil && f.Type.Kind == schema.Date {
		// And it has no dates, only times at midnight.
		if micros, _, timeErr := column.ParseTimestamp(text); timeErr == nil && micros%column.MicrosPerDay == 0 {
			value, err = column.Value{Int: micros / column.MicrosPerDay}, nil
		}
	}
	if err != nil {
		return value, fault.New(fault.Rejected, "column %s, in its directory's name: expected %s, found %q (%w)", f.Name, f.Type, text, err)
	}
	return value, nil
}
