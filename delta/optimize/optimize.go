// Package optimize rearranges a table's rows into fewer or better clustered
// files, without changing them.
//
// Its commit says that no data changed, so readers of the change feed and
// concurrent appends never notice it. That makes a lost row silent. So before
// anything is committed, whatever was re-encoded is decoded again and must match
// the checksum of what was read, and the new files' footers must count exactly
// the live rows of the old ones.
package optimize

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"strconv"
	"sync"
	"time"

	"deltafs/delta"
	"deltafs/delta/ahead"
	"deltafs/delta/expr"
	"deltafs/delta/fault"
	"deltafs/delta/pq"
	"deltafs/delta/schema"
	"deltafs/delta/view"
	"deltafs/delta/write"
)

// Defaults and limits for Options.
const (
	DefaultTargetSize = 1 << 30
	DefaultMemory     = 512 << 20
	MinTargetSize     = 1 << 10
	MinMemory         = 64 << 20
	MaxZOrderColumns  = 16
)

// Options say what to optimize and how.
type Options struct {
	// Where picks partitions. Nil picks all.
	Where *expr.Expr
	// ZOrderBy names the columns to cluster by. Without any, small files are only
	// merged, unless the table has clustering columns of its own.
	ZOrderBy []string
	// TargetSize is the size of file to aim for. Zero means the table's
	// delta.targetFileSize, or else DefaultTargetSize.
	TargetSize int64
	// Memory bounds the work's memory, in bytes. Zero means DefaultMemory.
	Memory int64
	// SpillDir takes temporary files. Empty means the system's temporary directory.
	SpillDir string
	Commit   delta.CommitOptions
	// Progress, if set, is told how many of the old files' bytes are dealt with.
	Progress delta.Progress
}

// Result says what an optimize did.
type Result struct {
	// Version is the new version or, if nothing was Committed, the one examined.
	Version   int64    `json:"version"`
	Committed bool     `json:"committed"`
	ZOrderBy  []string `json:"zorder_by,omitempty"`

	Partitions   int   `json:"partitions"`
	FilesRemoved int   `json:"files_removed"`
	FilesAdded   int   `json:"files_added"`
	BytesRemoved int64 `json:"bytes_removed"`
	BytesAdded   int64 `json:"bytes_added"`
	Rows         int64 `json:"rows"`
	// RowsCopied of the Rows moved as whole row groups.
	RowsCopied             int64 `json:"rows_copied"`
	DeletionVectorsRemoved int   `json:"deletion_vectors_removed"`
}

// Run optimizes the table in one commit, or none if there is nothing to do. It
// fails with fault.Conflict if another commit meanwhile removes one of the files
// or deletes rows of it. After any error but fault.Unknown, no new file is left.
func Run(ctx context.Context, table *delta.Table, opts Options) (Result, error) {
	o, err := begin(ctx, table, opts)
	if err != nil {
		return Result{}, err
	}
	if o.curve, err = curveOf(o.snapshot, opts.ZOrderBy); err != nil {
		return Result{}, err
	}
	partitions, err := o.partitions(ctx)
	if err != nil {
		return Result{}, err
	}
	choose := o.smallFiles
	if o.curve != nil {
		choose = o.unclusteredFiles
	}
	return o.run(ctx, partitions, choose)
}

// optimizer is one run.
type optimizer struct {
	Options
	txn      *delta.Txn
	snapshot *delta.Snapshot
	view     *view.View
	curve    *curve // nil when bin-packing
	auto     bool

	sink       write.SinkOptions
	stored     *schema.Schema // of new files
	dataLeaves []int          // the view's leaves that they start with
	habits     pq.Habits
	jobs       int
	budget

	progress    sync.Mutex
	done, total float64
}

func begin(ctx context.Context, table *delta.Table, opts Options) (*optimizer, error) {
	opts.Memory = cmp.Or(opts.Memory, DefaultMemory)
	if opts.Memory < MinMemory {
		return nil, fault.New(fault.Usage, "--memory must be at least %d MiB", MinMemory>>20)
	}
	if opts.TargetSize != 0 && opts.TargetSize < MinTargetSize {
		return nil, fault.New(fault.Usage, "--target-size must be at least %d KiB; give a unit, as in 256MiB", MinTargetSize>>10)
	}
	txn, err := table.Begin(ctx, opts.Commit)
	if err != nil {
		return nil, err
	}
	s := txn.Snapshot
	opts.TargetSize = max(cmp.Or(opts.TargetSize, s.Config.TargetFileSize, DefaultTargetSize), MinTargetSize)
	o := &optimizer{Options: opts, txn: txn, snapshot: s, view: view.Of(s)}
	o.budget = newBudget(opts.Memory, opts.TargetSize, len(s.DataSchema.Leaves))
	for leaf := range s.Schema.Leaves {
		if !o.view.IsPartition(leaf) {
			o.dataLeaves = append(o.dataLeaves, leaf)
		}
	}
	o.sink = write.SinkOptions{RowIDs: s.Config.RowTracking, SpillDir: opts.SpillDir}
	o.stored, err = write.StoredSchema(s, o.sink)
	return o, err
}

// run rewrites the files that choose picks in each partition.
func (o *optimizer) run(ctx context.Context, partitions []*delta.Partition, choose func([]input) []input) (Result, error) {
	jobs, err := o.plan(ctx, partitions, choose)
	if err != nil || len(jobs) == 0 {
		return Result{Version: o.snapshot.Version, ZOrderBy: o.curve.columnNames()}, err
	}
	o.jobs = len(jobs)
	o.advance(0)
	var result Result
	err = ahead.Each(ctx, len(jobs), o.budget.partitions, func(ctx context.Context, i int) error { return jobs[i].run(ctx) })
	if err == nil {
		result, err = o.commit(ctx, jobs)
	}
	if err != nil && !errors.Is(err, fault.Unknown) || err == nil && !result.Committed {
		for _, j := range jobs {
			write.Discard(ctx, o.snapshot.Table.Store(), j.adds)
		}
	}
	return result, err
}

func (o *optimizer) advance(bytes float64) {
	if o.Progress == nil {
		return
	}
	o.progress.Lock()
	defer o.progress.Unlock()
	o.done = min(o.done+bytes, o.total)
	o.Progress(int64(o.done), int64(o.total))
}

func (o *optimizer) commit(ctx context.Context, jobs []*job) (Result, error) {
	r, now := Result{Committed: true, ZOrderBy: o.curve.columnNames(), Partitions: len(jobs)}, time.Now()
	for _, j := range jobs {
		for _, in := range j.inputs {
			o.txn.Remove(in.add.Remove(now, false))
			r.FilesRemoved, r.BytesRemoved = r.FilesRemoved+1, r.BytesRemoved+in.Size
			if in.DV != nil {
				r.DeletionVectorsRemoved++
			}
		}
		for _, add := range j.adds {
			r.FilesAdded, r.BytesAdded = r.FilesAdded+1, r.BytesAdded+add.Size
		}
		o.txn.Add(j.adds...)
		r.Rows, r.RowsCopied = r.Rows+j.rows, r.RowsCopied+j.copied
	}
	committed, err := o.txn.Commit(ctx, o.operation(r))
	if err != nil || committed.Skipped {
		return Result{Version: committed.Version}, err
	}
	r.Version = committed.Version
	return r, nil
}

// operation describes the commit in the terms that Spark's history uses.
func (o *optimizer) operation(r Result) delta.Operation {
	var predicate, zOrderBy, clusterBy []string
	if o.Where != nil {
		predicate = []string{o.Where.String()}
	}
	if zOrderBy = r.ZOrderBy; o.curve != nil && o.curve.liquid {
		zOrderBy, clusterBy = nil, zOrderBy
	}
	return delta.Operation{
		Name: "OPTIMIZE",
		Parameters: map[string]string{
			"predicate": jsonList(predicate), "zOrderBy": jsonList(zOrderBy), "clusterBy": jsonList(clusterBy),
			"auto": strconv.FormatBool(o.auto),
		},
		Metrics: map[string]string{
			"numAddedFiles": strconv.Itoa(r.FilesAdded), "numAddedBytes": strconv.FormatInt(r.BytesAdded, 10),
			"numRemovedFiles": strconv.Itoa(r.FilesRemoved), "numRemovedBytes": strconv.FormatInt(r.BytesRemoved, 10),
			"numDeletionVectorsRemoved": strconv.Itoa(r.DeletionVectorsRemoved),
		},
	}
}

func jsonList(items []string) string {
	text, _ := json.Marshal(append([]string{}, items...)) // strings always encode
	return string(text)
}
