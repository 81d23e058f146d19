package optimize

import (
	"slices"
	"strings"

	"deltafs/delta"
	"deltafs/delta/column"
	"deltafs/delta/expr"
	"deltafs/delta/fault"
)

// curve is the columns to cluster by.
type curve struct {
	names  []string
	leaves []int  // of the data files
	tag    string // the same for the same columns, whatever they are renamed to
	liquid bool   // they are the table's own clustering columns
}

func (c *curve) columnNames() []string {
	if c == nil {
		return nil
	}
	return c.names
}

// curveOf returns the curve to cluster by, or nil if there is none.
func curveOf(s *delta.Snapshot, names []string) (*curve, error) {
	c := &curve{liquid: s.Has(delta.Clustering)}
	if c.liquid && len(names) > 0 {
		return nil, fault.New(fault.Rejected, "%s has clustering columns of its own, %q; leave out --zorder-by to cluster by them", s, s.ClusteringColumns())
	} else if c.liquid {
		names = s.ClusteringColumns()
	}
	if len(names) == 0 {
		return nil, nil
	}
	if len(names) > MaxZOrderColumns {
		return nil, fault.New(fault.Usage, "--zorder-by takes at most %d columns, and clusters best with two or three", MaxZOrderColumns)
	}
	physical := s.DataSchema.Physical(s.Mapping)
	var stored []string
	for _, name := range names {
		leaf, err := curveLeaf(s, name)
		if err != nil {
			return nil, err
		}
		if slices.Contains(c.leaves, leaf) {
			return nil, fault.New(fault.Usage, "--zorder-by names column %q twice", name)
		}
		c.leaves, c.names = append(c.leaves, leaf), append(c.names, s.DataSchema.Leaves[leaf].Name())
		stored = append(stored, physical.Leaves[leaf].Name())
	}
	c.tag = jsonList(stored)
	return c, nil
}

func curveLeaf(s *delta.Snapshot, name string) (int, error) {
	path := []string{name}
	if s.Schema.Index(name) < 0 {
		if e, err := expr.Parse(name); err == nil && len(e.Columns()) == 1 && !strings.ContainsAny(name, "(+-*/=<>") {
			path = e.Columns()[0]
		}
	}
	if s.PartitionSchema.Index(path[0]) >= 0 {
		return 0, fault.New(fault.Rejected, "%q is a partition column, so it has one value in each file already; leave it out of --zorder-by", name)
	}
	leaf, err := expr.Resolve(s.DataSchema, path)
	switch {
	case err != nil:
		return 0, err
	case len(leaf.Nodes) != len(path):
		return 0, fault.New(fault.Rejected, "can't Z-order by %q, which is of type %s; name a column or struct field of a simple type",
			name, leaf.Nodes[len(path)-1].Type)
	case !s.HasStats(leaf.Index):
		return 0, fault.New(fault.Rejected, "%s keeps no statistics of %q, so no reader could skip files by it; add it to delta.dataSkippingStatsColumns", s, name)
	}
	return leaf.Index, nil
}

// maxRankBits bounds the ranks of one column among several.
const maxRankBits = 10

// zCoder gives each row its place on the curve: the interleaved bits of its
// columns' ranks. It is for one goroutine; clone it for others.
type zCoder struct {
	leaves  []int
	rankers []*ranker

	dictionaries []rankedDictionary // by column
	scratch      []uint32
}

type rankedDictionary struct {
	values *column.Values
	bits   []uint32
}

// newZCoder ranks values among those of a sample of the rows.
func newZCoder(c *curve, sample *column.Batch) *zCoder {
	n := len(c.leaves)
	width := min(32/n, maxRankBits)
	if n == 1 {
		width = 14
	}
	z := &zCoder{leaves: c.leaves}
	for i, leaf := range c.leaves {
		z.rankers = append(z.rankers, newRanker(sample.Leaves[leaf], width, func(rank uint32) (spread uint32) {
			for bit := range width {
				spread |= rank >> bit & 1 << (bit*n + n - 1 - i)
			}
			return spread
		}))
	}
	return z.clone()
}

func (z *zCoder) clone() *zCoder {
	return &zCoder{leaves: z.leaves, rankers: z.rankers, dictionaries: make([]rankedDictionary, len(z.leaves))}
}

// append adds the place of each row of b.
func (z *zCoder) append(places []uint32, b *column.Batch) []uint32 {
	places = append(places, make([]uint32, b.Rows)...)
	out := places[len(places)-b.Rows:]
	for i, leaf := range z.leaves {
		v, r, d := b.Leaves[leaf], z.rankers[i], &z.dictionaries[i]
		if v.Codes == nil {
			z.scratch = r.rank(z.scratch, v.Values)
		} else {
			if d.values != v.Values {
				d.values, d.bits = v.Values, r.rank(d.bits, v.Values)
			}
			z.scratch = column.Sized(z.scratch, b.Rows)
			for row, code := range v.Codes {
				z.scratch[row] = d.bits[code]
			}
		}
		for row, level := range v.Def {
			if level < v.Leaf.MaxDef {
				z.scratch[row] = r.null
			}
		}
		for row, bits := range z.scratch[:len(out)] {
			out[row] |= bits
		}
	}
	return places
}
