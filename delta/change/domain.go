package change

import (
	"maps"
	"math"
	"slices"

	"deltafs/delta/column"
	"deltafs/delta/expr"
	"deltafs/delta/pq"
	"deltafs/delta/schema"
)

// listedValues is how many values of a key column are worth telling apart when
// skipping files. Past it, only their range is used.
const listedValues = 4096

// domain gathers the values of one key column of the input.
type domain struct {
	leaf   *schema.Leaf
	stats  *pq.Stats
	values map[string]column.Value // nil once there are too many
	key    []byte
}

func newDomain(leaf *schema.Leaf) *domain {
	return &domain{leaf: leaf, stats: pq.NewStats(leaf), values: map[string]column.Value{}}
}

func (d *domain) add(v *column.Vector) {
	d.stats.Add(v)
	for row := 0; row < v.Len && d.values != nil; row++ {
		d.key = column.AppendKey(d.key[:0], v, row)
		if _, seen := d.values[string(d.key)]; seen {
			continue
		}
		if d.values[string(d.key)] = v.Value(row); len(d.values) > listedValues {
			d.values = nil
		}
	}
}

func (d *domain) result() expr.Domain {
	stats := d.stats.Stats()
	if kind := d.leaf.Type.Kind; stats.NaN && kind.Floating() {
		stats.Max = column.FloatValue(kind, math.NaN())
	}
	return expr.Domain{Path: d.leaf.Path, Values: slices.Collect(maps.Values(d.values)), Min: stats.Min, Max: stats.Max}
}
