package delta

import (
	"context"
	"errors"
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-faster/jx"

	"deltafs/delta/column"
	"deltafs/delta/schema"
)

// FileStats is what the log says of a file's rows.
type FileStats struct {
	// Rows counts the stored rows, those of the deletion vector included. It is -1 if unknown.
	Rows int64
	// Leaves, by the leaves of Schema, bounds the live rows. Bounds are safe to skip
	// by, whoever wrote them, so they need not be values of the file, or valid UTF-8.
	Leaves []column.Stats
}

// statsTree mirrors a schema's structs under their physical names, as statistics do.
type statsTree struct {
	name     string
	children []*statsTree
	byName   map[string]*statsTree

	leaf     *schema.Leaf // of Schema, for a primitive
	dataLeaf int          // the first leaf of DataSchema at or below this node
	field    *schema.Field
	indexed  bool // writers record statistics for it, or for something below it
}

func newStatsTree(d *Definition) *statsTree {
	root := &statsTree{}
	for _, leaf := range d.DataSchema.Leaves {
		node := root
		for _, step := range leaf.Nodes {
			if node = node.child(step.PhysicalName(d.Mapping), step.Field, leaf.Index); step.Type.Kind != schema.Struct {
				break
			}
		}
		if !node.field.Type.Kind.Nested() {
			dataFirst, _ := d.DataSchema.LeafRange(leaf.Column)
			first, _ := d.Schema.LeafRange(d.Schema.Index(leaf.Path[0]))
			node.leaf = d.Schema.Leaves[first+leaf.Index-dataFirst]
		}
	}
	root.index(d.Config)
	return root
}

func (n *statsTree) child(name string, field *schema.Field, dataLeaf int) *statsTree {
	if n.byName == nil {
		n.byName = map[string]*statsTree{}
	}
	if n.byName[name] == nil {
		n.byName[name] = &statsTree{name: name, field: field, dataLeaf: dataLeaf}
		n.children = append(n.children, n.byName[name])
	}
	return n.byName[name]
}

// visit calls use with each primitive of the tree that d's object has a value for.
// use must consume the value.
func (n *statsTree) visit(d *jx.Decoder, use func(*jx.Decoder, *schema.Leaf) error) error {
	if n.leaf != nil {
		return use(d, n.leaf)
	}
	if d.Next() != jx.Object {
		return d.Skip()
	}
	return d.ObjBytes(func(d *jx.Decoder, name []byte) error {
		if child := n.byName[string(name)]; child != nil {
			return child.visit(d, use)
		}
		return d.Skip()
	})
}

// Stats returns a file's statistics. Those that are absent or damaged are unknown.
func (s *Snapshot) Stats(ctx context.Context, f File) (FileStats, error) {
	d, err := s.detail(ctx, f)
	if err != nil {
		return FileStats{}, err
	}
	return s.statsOf(f, d.stats(), true), nil
}

// ShowsValues reports whether statistics show a value in each of these leaves of
// Schema, void ones aside. It suits a caller that takes files in any order.
func (s *Snapshot) ShowsValues(ctx context.Context, f File, leaves []int) (bool, error) {
	d, err := s.detail(ctx, f)
	if err != nil {
		return false, err
	}
	text := d.in.fetch(d.start, d.end)
	// A wide table has far fewer counts than columns, which shows without parsing.
	counts := strings.Count(text[max(strings.Index(text, `"nullCount"`), 0):], ":") + len(f.Partition.Values)
	for _, leaf := range leaves {
		if s.Schema.Leaves[leaf].Type.Kind != schema.Void {
			if counts--; counts < 0 {
				return false, nil
			}
		}
	}
	stats := s.statsOf(f, text, false)
	return !slices.ContainsFunc(leaves, func(leaf int) bool {
		nulls := stats.Leaves[leaf].Nulls
		return (nulls < 0 || nulls >= stats.Rows) && s.Schema.Leaves[leaf].Type.Kind != schema.Void
	}), nil
}

// statsOf leaves out the bounds of stored columns, which cost most of the time, unless asked.
func (s *Snapshot) statsOf(f File, text string, bounds bool) FileStats {
	stats := s.parseStats(text, f.DV != nil, bounds)
	for i, value := range f.Partition.Values {
		exact := column.Stats{Min: value, Max: value}
		if kind := s.PartitionSchema.Fields[i].Type.Kind; value.Null {
			exact.Nulls = stats.Rows
		} else if kind.Floating() {
			exact.NaN = math.IsNaN(value.Float(kind))
		}
		leaf, _ := s.Schema.LeafRange(s.Schema.Index(s.PartitionColumns[i]))
		stats.Leaves[leaf] = exact
	}
	return stats
}

// Rows returns FileStats.Rows without parsing the rest.
func (s *Snapshot) Rows(ctx context.Context, f File) (int64, error) {
	d, err := s.detail(ctx, f)
	if err != nil {
		return -1, err
	}
	return NumRecords(d.stats()), nil
}

// NumRecords returns the row count in an action's statistics, or -1.
func NumRecords(stats string) int64 {
	rows := int64(-1)
	// Damaged statistics are unknown ones.
	_ = jx.DecodeStr(stats).ObjBytes(func(d *jx.Decoder, key []byte) error {
		if string(key) != "numRecords" {
			return d.Skip()
		}
		rows, _ = decodeCount(d)
		return errEnough
	})
	return rows
}

func decodeCount(d *jx.Decoder) (int64, error) {
	raw, err := d.Raw()
	n, invalid := strconv.ParseInt(strings.TrimSpace(string(raw)), 10, 64)
	if invalid != nil || n < 0 {
		return -1, err
	}
	return n, err
}

func (d *Definition) unknownStats() FileStats {
	stats := FileStats{Rows: -1, Leaves: make([]column.Stats, len(d.Schema.Leaves))}
	for i, leaf := range d.Schema.Leaves {
		stats.Leaves[i] = column.UnknownStats
		stats.Leaves[i].NaN = leaf.Type.Kind.Floating() // some writers leave NaN out of their bounds
	}
	return stats
}

func (d *Definition) parseStats(text string, hasDV, bounds bool) FileStats {
	stats, loose := d.unknownStats(), hasDV
	err := jx.DecodeStr(text).ObjBytes(func(j *jx.Decoder, key []byte) (err error) {
		if !bounds && (string(key) == "minValues" || string(key) == "maxValues") {
			return j.Skip()
		}
		switch string(key) {
		case "numRecords":
			stats.Rows, err = decodeCount(j)
		case "tightBounds":
			var raw jx.Raw
			raw, err = j.Raw()
			loose = loose || strings.TrimSpace(string(raw)) == "false"
		case "minValues":
			err = d.stats().visit(j, func(j *jx.Decoder, leaf *schema.Leaf) (err error) {
				stats.Leaves[leaf.Index].Min, err = d.decodeBound(j, leaf.Type, lower)
				return err
			})
		case "maxValues":
			err = d.stats().visit(j, func(j *jx.Decoder, leaf *schema.Leaf) (err error) {
				stats.Leaves[leaf.Index].Max, err = d.decodeBound(j, leaf.Type, upper)
				return err
			})
		case "nullCount":
			err = d.stats().visit(j, func(j *jx.Decoder, leaf *schema.Leaf) (err error) {
				stats.Leaves[leaf.Index].Nulls, err = decodeCount(j)
				return err
			})
		default:
			err = j.Skip()
		}
		return err
	})
	if err != nil {
		return d.unknownStats()
	}
	for i := range stats.Leaves {
		leaf := &stats.Leaves[i]
		if leaf.Nulls > 0 && (loose && leaf.Nulls != stats.Rows || stats.Rows >= 0 && leaf.Nulls > stats.Rows) {
			leaf.Nulls = -1
		}
		if !leaf.Min.Null && !leaf.Max.Null && column.Compare(d.Schema.Leaves[i].Type, leaf.Min, leaf.Max) > 0 {
			leaf.Min, leaf.Max = column.Null, column.Null
		}
	}
	return stats
}

// A side is the direction in which a bound may safely err.
type side int

const (
	lower side = -1
	upper side = 1
)

// decodeBound reads a minimum or maximum, moved outward by as much as any writer may have moved it in.
func (d *Definition) decodeBound(j *jx.Decoder, t schema.Type, out side) (column.Value, error) {
	kind := j.Next()
	text, err := decodeText(j)
	if err != nil || kind != jx.String && kind != jx.Number && kind != jx.Bool {
		return column.Null, err
	}
	switch t.Kind {
	case schema.String:
		if kind == jx.String {
			return stringBound(text, out, min(d.Config.stringPrefix, defaultStringPrefix)), nil
		}
	case schema.Timestamp, schema.TimestampNTZ:
		return timestampBound(text, t.Kind, out), nil
	case schema.Float, schema.Double:
		return floatBound(text, t.Kind, out, d.Has(TypeWidening)), nil
	case schema.Decimal:
		return decimalBound(text, t, out), nil
	case schema.Bool, schema.Byte, schema.Short, schema.Int, schema.Long, schema.Date:
		if value, err := column.Parse(t, text); err == nil {
			return value, nil
		}
	default: // writers disagree on how to spell binary values and intervals
	}
	return column.Null, nil
}

// stringBound allows for a maximum that was cut to a prefix, perhaps with a last
// character that fails to lie above the rest, and for characters that were mangled.
func stringBound(text string, out side, prefix int) column.Value {
	kept, _, cut := strings.Cut(text, "\uFFFD")
	if out == upper && (cut || len(kept) >= prefix && utf8.RuneCountInString(kept) >= prefix) {
		kept = strings.TrimSuffix(kept, "\x7f") + "\xff"
	}
	return column.Value{Bytes: kept}
}

func timestampBound(text string, kind schema.Kind, out side) column.Value {
	micros, zoned, err := column.ParseTimestamp(text)
	if err != nil && !errors.Is(err, column.ErrInexact) || micros > math.MaxInt64/2 || micros < math.MinInt64/2 {
		return column.Null
	}
	const year1973 = 1096 * column.MicrosPerDay
	switch utc := strings.HasSuffix(text, "Z"); {
	case !zoned && kind == schema.Timestamp: // in the writer's zone, whichever that was
		micros += int64(out) * column.MicrosPerDay
	case zoned && !utc && micros < year1973: // offsets then had seconds, which Spark drops
		micros += int64(out) * 60e6
	}
	if out == upper {
		micros += 999 // writers floor to milliseconds
	}
	return column.Value{Int: micros}
}

func floatBound(text string, kind schema.Kind, out side, widened bool) column.Value {
	value, err := column.Parse(schema.Of(kind), text)
	f := value.Float(kind)
	if err != nil || math.IsNaN(f) {
		return column.Null
	}
	// A file from before a widening spells its float by the shortest text, which is another double.
	if narrow := float64(float32(f)); widened && (narrow-f)*float64(out) > 0 {
		f = narrow
	}
	return column.FloatValue(kind, f)
}

// decimalBound allows for writers that pass decimals through a float64.
func decimalBound(text string, t schema.Type, out side) column.Value {
	f, err := strconv.ParseFloat(text, 64)
	unscaled := f * math.Pow10(t.Scale)
	if err != nil || !(math.Abs(unscaled) < 1e39) {
		return column.Null
	}
	if math.Abs(unscaled) < 1e14 {
		if n := math.Round(unscaled); math.Abs(n) < math.Pow10(t.Precision) {
			return column.Int128Of(int64(n)).Value(t)
		}
		return column.Null
	}
	widened, _ := big.NewFloat(unscaled + float64(out)*math.Abs(unscaled)*1e-13).Int(nil)
	n, err := column.ParseDecimal(widened.String(), t.Precision, 0)
	if err != nil {
		return column.Null
	}
	return n.Value(t)
}
