package optimize

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"deltafs/delta"
	"deltafs/delta/fault"
)

// Auto compaction's thresholds are Spark's.
const (
	autoTargetSize = 128 << 20
	autoMinFiles   = 50
)

// Auto honours delta.autoOptimize.autoCompact after the commit that made version:
// it merges the small files of each partition to which that commit added, if
// there are 50 or more. Losing a race to another writer is not an error.
func Auto(ctx context.Context, table *delta.Table, version int64) (Result, error) {
	s, err := table.At(ctx, version)
	if err != nil || !s.Config.AutoCompact || s.NumFiles() < autoMinFiles {
		return Result{Version: version}, err
	}
	commit, err := table.ReadCommit(ctx, version)
	if err != nil {
		return Result{}, err
	}
	written := map[string]bool{}
	for _, add := range commit.Adds {
		p, err := s.PartitionOf(add.PartitionValues)
		if err != nil {
			return Result{}, err
		}
		written[p.Key] = true
	}
	o, err := begin(ctx, table, Options{TargetSize: max(cmp.Or(s.Config.TargetFileSize, autoTargetSize), MinTargetSize)})
	if err != nil {
		return Result{}, err
	}
	o.auto = true
	crowded := slices.DeleteFunc(slices.Clone(o.snapshot.Partitions()), func(p *delta.Partition) bool {
		return !written[p.Key] || len(o.snapshot.FilesIn(p)) < autoMinFiles
	})
	result, err := o.run(ctx, crowded, func(files []input) []input {
		// Work that nobody asked for never undoes clustering.
		files = slices.DeleteFunc(files, func(in input) bool {
			return in.Size >= o.TargetSize/2 || in.add.Tags[cubeTag] != "" || in.add.ClusteringProvider != ""
		})
		if len(files) < autoMinFiles {
			return nil
		}
		return files
	})
	if errors.Is(err, fault.Conflict) {
		return Result{Version: version}, nil
	}
	return result, err
}
