package delta

import (
	"math"
	"strings"
	"unicode/utf8"

	"github.com/go-faster/jx"

	"deltafs/delta/column"
	"deltafs/delta/schema"
)

// defaultStringPrefix is how many characters of a string its statistics keep.
const defaultStringPrefix = 32

// index marks the columns for which the table's properties ask for statistics.
// An array, map or variant counts as one.
func (n *statsTree) index(c Config) {
	if len(c.StatsColumns) == 0 {
		left := c.IndexedColumns
		if left < 0 {
			left = math.MaxInt
		}
		n.indexFirst(&left)
	}
	for _, name := range c.StatsColumns {
		n.indexPath(splitOutsideQuotes(name, '.'))
	}
}

func (n *statsTree) indexFirst(left *int) {
	if n.indexed = *left > 0; n.indexed && n.children == nil {
		*left--
	}
	for _, child := range n.children {
		child.indexFirst(left)
	}
}

func (n *statsTree) indexPath(path []string) bool {
	if len(path) == 0 {
		n.indexFirst(new(math.MaxInt))
		return true
	}
	name := path[0]
	if len(name) > 1 && name[0] == '`' {
		name = strings.ReplaceAll(name[1:len(name)-1], "``", "`")
	}
	for _, child := range n.children {
		if strings.EqualFold(child.field.Name, name) && child.indexPath(path[1:]) {
			n.indexed = true
		}
	}
	return n.indexed
}

// HasStats reports whether writers record statistics for a leaf of DataSchema.
func (d *Definition) HasStats(dataLeaf int) bool {
	node := d.stats()
	for _, step := range d.DataSchema.Leaves[dataLeaf].Nodes {
		if node = node.byName[step.PhysicalName(d.Mapping)]; node == nil {
			return false
		}
	}
	return node.indexed
}

// EncodeStats spells the statistics of a new file, given by the leaves of
// DataSchema. It leaves out whatever could make another engine skip a matching row.
func (d *Definition) EncodeStats(rows int64, stats []column.Stats) string {
	out := jx.GetEncoder()
	defer jx.PutEncoder(out)
	e := statsEncoder{out: out}
	bound := func(of side) func(*statsTree) {
		return func(n *statsTree) {
			t, leaf := n.leaf.Type, stats[n.dataLeaf]
			if value, ok := safeBound(t, leaf, of, max(d.Config.stringPrefix, 1)); ok {
				e.field(n.name)
				encodePrimitive(out, t, value)
			}
		}
	}
	out.ObjStart()
	out.FieldStart("numRecords")
	out.Int64(rows)
	e.section("minValues", d.stats(), bound(lower))
	e.section("maxValues", d.stats(), bound(upper))
	e.section("nullCount", d.stats(), func(n *statsTree) {
		if nulls := stats[n.dataLeaf].Nulls; nulls >= 0 {
			e.field(n.name)
			out.Int64(nulls)
		}
	})
	if d.Has(DeletionVectors) {
		out.FieldStart("tightBounds")
		out.Bool(true)
	}
	out.ObjEnd()
	return out.String()
}

// statsEncoder writes nested objects, opening each only when it gets a field.
type statsEncoder struct {
	out    *jx.Encoder
	path   []string
	opened int
}

func (e *statsEncoder) enter(name string) { e.path = append(e.path, name) }

func (e *statsEncoder) leave() {
	if e.path = e.path[:len(e.path)-1]; e.opened > len(e.path) {
		e.opened--
		e.out.ObjEnd()
	}
}

func (e *statsEncoder) field(name string) {
	for ; e.opened < len(e.path); e.opened++ {
		e.out.FieldStart(e.path[e.opened])
		e.out.ObjStart()
	}
	e.out.FieldStart(name)
}

func (e *statsEncoder) section(name string, n *statsTree, primitive func(*statsTree)) {
	e.enter(name)
	for _, child := range n.children {
		switch {
		case !child.indexed || child.field.Type.Kind == schema.Void:
		case child.leaf != nil:
			primitive(child)
		default:
			e.section(child.name, child, primitive)
		}
	}
	e.leave()
}

// The range of years that every engine parses alike.
const (
	firstDay = -719162 // 0001-01-01
	lastDay  = 2932896 // 9999-12-31
)

// safeBound returns a bound as the log may hold it.
func safeBound(t schema.Type, stats column.Stats, of side, prefix int) (column.Value, bool) {
	value := stats.Min
	if of == upper {
		value = stats.Max
	}
	if value.Null {
		return value, false
	}
	switch t.Kind {
	case schema.Byte, schema.Short, schema.Int, schema.Long, schema.Decimal:
		return value, true
	case schema.Float, schema.Double:
		f := value.Float(t.Kind)
		if f == 0 { // some engines order -0 below 0
			value = column.FloatValue(t.Kind, math.Copysign(0, float64(of)))
		}
		return value, !stats.NaN && !math.IsNaN(f) && !math.IsInf(f, 0)
	case schema.Date:
		return value, firstDay <= value.Int && value.Int <= lastDay
	case schema.Timestamp, schema.TimestampNTZ:
		day, ofDay := column.SplitMicros(value.Int)
		// Spark adds a millisecond to a maximum, but not every engine does, so that is rounded up.
		if past := ofDay % 1000; past > 0 {
			if value.Int -= past; of == upper {
				value.Int += 1000
				day, _ = column.SplitMicros(value.Int)
			}
		}
		return value, firstDay <= day && day <= lastDay
	case schema.String:
		text, ok := cutString(value.Bytes, of, prefix)
		return column.Value{Bytes: text}, ok && utf8.ValidString(text)
	default:
		return value, false
	}
}

// cutString shortens a bound. A maximum gets a last character above the one it replaces.
func cutString(text string, of side, prefix int) (string, bool) {
	for at, next := range text {
		switch prefix--; {
		case prefix >= 0:
		case of == lower:
			return text[:at], true
		case next < 0x7f:
			return text[:at] + "\x7f", true
		default:
			return text[:at] + string(utf8.MaxRune), next < utf8.MaxRune && utf8.ValidString(text)
		}
	}
	return text, true
}

func encodePrimitive(out *jx.Encoder, t schema.Type, value column.Value) {
	var scratch [64]byte
	switch text := column.AppendText(scratch[:0], t, value); t.Kind {
	case schema.Timestamp, schema.TimestampNTZ:
		out.Str(dropZeroMicros(string(text)))
	case schema.String, schema.Date:
		out.ByteStr(text)
	case schema.Float, schema.Double:
		// As a double, the text still bounds the column once it is widened.
		if f := value.Float(t.Kind); math.IsNaN(f) || math.IsInf(f, 0) {
			out.ByteStr(text)
		} else {
			out.Raw(column.AppendJavaFloat(scratch[:0], schema.Double, f))
		}
	default:
		out.Raw(text)
	}
}

// dropZeroMicros spells a whole millisecond with three decimals, as Spark does.
func dropZeroMicros(timestamp string) string {
	at := strings.LastIndexByte(timestamp, '.') + len(".000")
	return timestamp[:at] + strings.TrimPrefix(timestamp[at:], "000")
}

// LooseStats returns the statistics for adding a file again with a deletion
// vector: its old ones marked as wide bounds, with the count of its stored rows.
func LooseStats(stats string, rows int64) string {
	var out jx.Encoder
	start := func() {
		out.Reset()
		out.ObjStart()
		out.FieldStart("numRecords")
		out.Int64(rows)
	}
	start()
	err := jx.DecodeStr(stats).Obj(func(d *jx.Decoder, key string) error {
		raw, err := d.Raw()
		if key != "numRecords" && key != "tightBounds" {
			out.FieldStart(key)
			out.Raw(raw)
		}
		return err
	})
	if err != nil {
		start()
	}
	out.FieldStart("tightBounds")
	out.Bool(false)
	out.ObjEnd()
	return out.String()
}
