package optimize

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	"deltafs/delta"
	"deltafs/delta/column"
	"deltafs/delta/expr"
	"deltafs/delta/fault"
	"deltafs/delta/schema"
)

// The tags of a Z-ordered file. Files that were clustered together form a cube.
const (
	cubeTag   = "deltafs.zorder.cube"
	curveTag  = "deltafs.zorder.columns"
	targetTag = "deltafs.zorder.targetSize"
	// provider names this implementation in a table with clustering columns.
	provider = "deltafs-zorder"
)

const (
	// maxDeletedShare of a file's rows may be hidden before that alone gets it rewritten.
	maxDeletedShare = 0.05
	// stableCubeFiles is the size, in target sizes, from which a clustered table's
	// cube is left alone, so that new rows don't cost a rewrite of the whole table.
	stableCubeFiles = 100
)

// input is a file that may be rewritten.
type input struct {
	delta.File
	add  delta.Add
	rows int64 // as stored; -1 if the log doesn't say
}

func (in *input) deleted() int64 {
	if in.DV == nil {
		return 0
	}
	return in.DV.Cardinality
}

func (in *input) worn() bool {
	return in.DV != nil && float64(in.deleted()) > maxDeletedShare*float64(in.rows)
}

// partitions returns those that Where picks.
func (o *optimizer) partitions(ctx context.Context) ([]*delta.Partition, error) {
	if o.Where == nil {
		return o.snapshot.Partitions(), nil
	}
	program, err := o.Where.BindAs(o.snapshot.Schema, schema.Of(schema.Bool))
	if err != nil {
		return nil, err
	}
	for _, leaf := range program.Leaves() {
		if !o.view.IsPartition(leaf) {
			return nil, fault.New(fault.Usage, "optimize rewrites whole files, so --where takes only partition columns %q; %q isn't one",
				o.snapshot.PartitionColumns, o.snapshot.Schema.Leaves[leaf].Name())
		}
	}
	var picked []*delta.Partition
	for _, p := range o.snapshot.Partitions() {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		if matches, err := o.matches(program, p); err != nil {
			return nil, err
		} else if matches {
			picked = append(picked, p)
		}
	}
	return picked, nil
}

func (o *optimizer) matches(program *expr.Program, p *delta.Partition) (bool, error) {
	s := o.snapshot.Schema
	row := &column.Batch{Schema: s, Rows: 1, Leaves: make([]*column.Vector, len(s.Leaves))}
	for i, name := range o.snapshot.PartitionColumns {
		leaf, _ := s.LeafRange(s.Index(name))
		row.Leaves[leaf] = column.Constant(s.Leaves[leaf], p.Values[i], 1)
	}
	selected, err := program.Select(row)
	return len(selected) > 0, err
}

func (o *optimizer) plan(ctx context.Context, partitions []*delta.Partition, choose func([]input) []input) ([]*job, error) {
	var jobs []*job
	for _, p := range partitions {
		files := o.snapshot.FilesIn(p)
		if o.curve == nil && len(files) == 1 && files[0].DV == nil {
			continue
		}
		inputs := make([]input, len(files))
		for i, f := range files {
			add, err := o.snapshot.Add(ctx, f)
			if err != nil {
				return nil, err
			}
			inputs[i] = input{f, add, delta.NumRecords(add.Stats)}
		}
		if inputs = choose(inputs); len(inputs) == 0 {
			continue
		}
		// Rows that were written together stay together, which keeps bounds narrow.
		slices.SortFunc(inputs, func(a, b input) int { return cmp.Or(cmp.Compare(a.ModTime, b.ModTime), cmp.Compare(a.URI, b.URI)) })
		j := &job{optimizer: o, partition: p, inputs: inputs}
		for _, in := range inputs {
			j.bytes += in.Size
		}
		jobs, o.total = append(jobs, j), o.total+float64(j.bytes)
	}
	return jobs, nil
}

// fullSize is the size from which a file isn't small. Every new file but a
// partition's last reaches it, so a second run finds nothing to merge.
func (o *optimizer) fullSize() int64 { return o.TargetSize - o.TargetSize/4 }

// smallFiles chooses what to bin-pack.
func (o *optimizer) smallFiles(files []input) []input {
	files = slices.DeleteFunc(files, func(in input) bool {
		full := o.fullSize()
		if in.add.Tags[cubeTag] != "" {
			full = o.TargetSize / 8 // these were cut where the curve jumps, not by size
		}
		return in.add.ClusteringProvider != "" && in.add.ClusteringProvider != provider || in.Size >= full && !in.worn()
	})
	if len(files) == 1 && files[0].DV == nil {
		return nil
	}
	return files
}

// unclusteredFiles chooses what to Z-order: all or nothing of what is ours to move.
func (o *optimizer) unclusteredFiles(files []input) []input {
	cubes := map[string]int64{} // the sizes of those that are on this curve
	for _, in := range files {
		if tags := in.add.Tags; tags[curveTag] == o.curve.tag && tags[targetTag] == strconv.FormatInt(o.TargetSize, 10) {
			cubes[tags[cubeTag]] += in.Size
		}
	}
	files = slices.DeleteFunc(files, func(in input) bool {
		stable := o.curve.liquid && cubes[in.add.Tags[cubeTag]]/stableCubeFiles >= o.TargetSize && !in.worn()
		return stable || o.curve.liquid && in.add.ClusteringProvider != "" && in.add.ClusteringProvider != provider
	})
	for _, in := range files {
		cube := in.add.Tags[cubeTag]
		if _, ours := cubes[cube]; !ours || cube != files[0].add.Tags[cubeTag] || in.worn() {
			return files
		}
	}
	return nil
}
