package delta

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
	"unicode/utf8"

	"deltafs/delta/column"
	"deltafs/delta/fault"
	"deltafs/delta/schema"
	"deltafs/delta/store"
)

// NullPartition is the directory name of a null partition value.
const NullPartition = "__HIVE_DEFAULT_PARTITION__"

// Partition is one combination of partition values, however the log spells them.
// A table without partition columns has one, with no values.
type Partition struct {
	Values []column.Value // in the order and types of PartitionSchema
	Key    string         // equal when Values are, across snapshots too
}

// PartitionOf types the partitionValues of an action.
func (d *Definition) PartitionOf(texts map[string]*string) (*Partition, error) {
	p := &Partition{Values: make([]column.Value, len(d.PartitionColumns))}
	var key []byte
	for i := range p.Values {
		field := &d.PartitionSchema.Fields[i]
		text := lookUpFold(texts, field.PhysicalName(d.Mapping))
		if text == nil || *text == "" {
			p.Values[i], key = column.Null, append(key, 0)
			continue
		}
		value, err := parsePartitionValue(field.Type, *text)
		if err != nil {
			return nil, fault.New(fault.Corrupt, "partition value %q of column %q is not a %s: %w", *text, field.Name, field.Type, err)
		}
		p.Values[i] = value
		key = binary.AppendVarint(append(key, 1), value.Int)
		key = append(binary.AppendUvarint(key, uint64(len(value.Bytes))), value.Bytes...)
	}
	p.Key = string(key)
	return p, nil
}

// lookUpFold prefers the exact name, and otherwise ignores case.
func lookUpFold[V any](m map[string]*V, name string) *V {
	if value, ok := m[name]; ok {
		return value
	}
	for key, value := range m {
		if strings.EqualFold(key, name) {
			return value
		}
	}
	return nil
}

func parsePartitionValue(t schema.Type, text string) (column.Value, error) {
	switch t.Kind {
	case schema.Timestamp, schema.TimestampNTZ:
		micros, _, err := column.ParseTimestamp(text)
		if errors.Is(err, column.ErrInexact) { // Spark drops nanoseconds
			err = nil
		}
		return column.Value{Int: micros}, err
	case schema.YearMonth, schema.DayTime:
		return parseIntervalLiteral(t.Kind, text)
	default:
		return column.Parse(t, text)
	}
}

// EncodePartition returns the partitionValues of a file with these values, in
// PartitionColumns order, and the directory for it, which is empty without any.
func (d *Definition) EncodePartition(values []column.Value) (map[string]*string, store.Key, error) {
	texts := make(map[string]*string, len(values))
	dirs := make([]string, len(values))
	for i, value := range values {
		field := &d.PartitionSchema.Fields[i]
		name, shown := field.PhysicalName(d.Mapping), NullPartition
		texts[name] = nil
		if text := formatPartitionValue(field.Type, value); text != "" {
			if !utf8.ValidString(text) {
				return nil, "", fault.New(fault.Rejected, "partition column %q holds %q, but the log can only record UTF-8", field.Name, text)
			}
			texts[name], shown = &text, EscapePathName(text)
		}
		dirs[i] = shorten(EscapePathName(name) + "=" + shown)
	}
	return texts, store.Key(strings.Join(dirs, "/")), nil
}

// formatPartitionValue gives "" for null.
func formatPartitionValue(t schema.Type, v column.Value) string {
	switch {
	case v.Null:
		return ""
	case t.Kind.Floating(): // some engines group files by spelling
		return string(column.AppendJavaFloat(nil, t.Kind, v.Float(t.Kind)))
	case t.Kind == schema.TimestampNTZ:
		return strings.Replace(column.Text(t, v), "T", " ", 1)
	case t.Kind == schema.YearMonth || t.Kind == schema.DayTime:
		return formatIntervalLiteral(t.Kind, v.Int)
	default:
		return column.Text(t, v)
	}
}

// EscapePathName percent-escapes a column's name or value for a column=value directory, as Hive does.
func EscapePathName(text string) string {
	var escaped strings.Builder
	for i := range len(text) {
		if c := text[i]; c < ' ' || c == 0x7f || strings.IndexByte(`"#%'*/:=?\{[]^`, c) >= 0 {
			fmt.Fprintf(&escaped, "%%%02X", c)
		} else {
			escaped.WriteByte(c)
		}
	}
	return escaped.String()
}

// shorten fits a directory's name to what file systems allow. Only the log gives it meaning.
func shorten(dir string) string {
	const limit = 255
	if len(dir) <= limit {
		return dir
	}
	return fmt.Sprintf("%s-%08x", strings.ToValidUTF8(dir[:limit-9], ""), crc32.ChecksumIEEE([]byte(dir)))
}

// A layout is a ledger's groups as the partitions of one partition schema.
// It is guarded by the ledger's lock.
type layout struct {
	byGroup []*Partition // nil for those in invalid
	invalid map[int32]error
	groups  map[string][]int32 // by Partition.Key
	sorted  []*Partition       // lacks those in recent
	recent  []*Partition
}

// layoutFor types the groups that are new since d's layout was last asked for.
func (l *ledger) layoutFor(d *Definition) *layout {
	var signature strings.Builder
	for i := range d.PartitionSchema.Fields {
		field := &d.PartitionSchema.Fields[i]
		fmt.Fprintf(&signature, "%q %s,", field.PhysicalName(d.Mapping), field.Type)
	}
	y := l.layouts[signature.String()]
	if y == nil {
		y = &layout{invalid: map[int32]error{}, groups: map[string][]int32{}}
		l.layouts[signature.String()] = y
	}
	for number := int32(len(y.byGroup)); int(number) < len(l.groups); number++ {
		var p *Partition
		texts, err := decodePartitionValues([]byte(l.groups[number].values))
		if err != nil {
			err = fault.New(fault.Corrupt, "the partition values %q are not an object", l.groups[number].values)
		} else {
			p, err = d.PartitionOf(texts)
		}
		switch {
		case err != nil:
			y.invalid[number] = err
		case y.groups[p.Key] == nil:
			y.groups[p.Key], y.recent = []int32{number}, append(y.recent, p)
		default:
			y.groups[p.Key] = append(y.groups[p.Key], number)
			p = y.byGroup[y.groups[p.Key][0]]
		}
		y.byGroup = append(y.byGroup, p)
	}
	return y
}

// inOrder returns every partition that the layout has seen, by ascending values.
func (y *layout) inOrder(partitionSchema *schema.Schema) []*Partition {
	if y.recent != nil {
		y.sorted, y.recent = append(y.sorted, y.recent...), nil
		slices.SortFunc(y.sorted, func(a, b *Partition) int {
			for i := range a.Values {
				if c := column.Compare(partitionSchema.Fields[i].Type, a.Values[i], b.Values[i]); c != 0 {
					return c
				}
			}
			return strings.Compare(a.Key, b.Key)
		})
	}
	return y.sorted
}
