package view

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"deltafs/delta"
	"deltafs/delta/column"
	"deltafs/delta/schema"
)

// shape says where each logical leaf comes from: a leaf of the stored files, or
// a partition value.
type shape struct {
	logical *schema.Schema
	// stored has the non-partition columns under the names that files use.
	stored *schema.Schema
	byID   bool
	// storedLeaf maps a logical leaf to its leaf in stored, or to -1.
	storedLeaf []int
	// partition maps a logical leaf to its place in Partition.Values, or to -1.
	partition []int
	// partitionLeaves are the snapshot's own partition columns. Their types may be
	// narrower than those in logical.
	partitionLeaves []*schema.Leaf
	key             string
}

// newShape reads the files of s as logical. physical is logical with the names
// and ids by which s knows each field.
func newShape(s *delta.Snapshot, logical, physical *schema.Schema) *shape {
	sh := &shape{logical: logical, byID: s.Mapping == schema.MapID, partitionLeaves: s.PartitionSchema.Leaves}
	names := s.PartitionSchema.Physical(s.Mapping).Names()
	sh.stored = physical.Without(names)

	h := sha256.New()
	fmt.Fprintf(h, "%q %d %q %q", s.Metadata.ID, s.Mapping, logical.Type(), names)
	next := 0
	for _, leaf := range physical.Leaves {
		p := slices.Index(names, leaf.Path[0])
		sh.partition = append(sh.partition, p)
		if p >= 0 {
			sh.storedLeaf = append(sh.storedLeaf, -1)
		} else {
			sh.storedLeaf = append(sh.storedLeaf, next)
			next++
		}
		for _, n := range leaf.Nodes {
			fmt.Fprintf(h, " %q %d", n.Name, n.ID)
		}
	}
	sh.key = hex.EncodeToString(h.Sum(nil))
	return sh
}

// constant returns n copies of the partition value that a logical leaf holds.
func (sh *shape) constant(p *delta.Partition, leaf, n int) (*column.Vector, error) {
	i, want := sh.partition[leaf], sh.logical.Leaves[leaf]
	own := sh.partitionLeaves[i]
	if own.Type.Equal(want.Type) {
		return column.Constant(want, p.Values[i], n), nil
	}
	return column.Convert(column.Constant(own, p.Values[i], n), want)
}

func (sh *shape) comparePartitions(a, b *delta.Partition) int {
	for i, leaf := range sh.partitionLeaves {
		if order := column.Compare(leaf.Type, a.Values[i], b.Values[i]); order != 0 {
			return order
		}
	}
	return strings.Compare(a.Key, b.Key)
}

// partitionedLike reports whether two shapes of one logical schema take the same
// leaves from partition values, in the same order and types.
func (sh *shape) partitionedLike(o *shape) bool {
	return slices.Equal(sh.partition, o.partition) &&
		slices.EqualFunc(sh.partitionLeaves, o.partitionLeaves, func(a, b *schema.Leaf) bool { return a.Type.Equal(b.Type) })
}

// readsLike reports whether two shapes of one logical schema take every leaf
// from the same place in any file.
func (sh *shape) readsLike(o *shape) bool {
	return sh.partitionedLike(o) && sh.byID == o.byID &&
		slices.EqualFunc(sh.stored.Leaves, o.stored.Leaves, func(a, b *schema.Leaf) bool {
			return slices.EqualFunc(a.Nodes, b.Nodes, func(x, y schema.Node) bool {
				return x.Name == y.Name && (!sh.byID || x.ID == y.ID)
			})
		})
}
