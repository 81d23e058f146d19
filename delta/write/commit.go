package write

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"time"

	"deltafs/delta"
	"deltafs/delta/column"
	"deltafs/delta/fault"
)

// Mode says what becomes of the rows that a table already has.
type Mode string

// The modes of Commit.
const (
	Append              Mode = "append"               // they stay
	Overwrite           Mode = "overwrite"            // they go
	OverwritePartitions Mode = "overwrite-partitions" // they go from the partitions that get new rows
)

// Options says how to commit.
type Options struct {
	// Mode is Append if empty.
	Mode   Mode
	Input  InputOptions
	Commit delta.CommitOptions
	// SpillDir is as in SinkOptions.
	SpillDir string
}

// Result says what a commit did.
type Result struct {
	Version int64 `json:"version"`
	// Skipped means that the application's transaction was already committed, and nothing was added.
	Skipped      bool  `json:"skipped"`
	RowsAdded    int64 `json:"rows_added"`
	FilesAdded   int   `json:"files_added"`
	BytesAdded   int64 `json:"bytes_added"`
	FilesRemoved int   `json:"files_removed"`
}

// Commit makes the data files under paths one new version of the table.
//
// Every row is checked and every file is durable before the log is touched, so
// after an error the table is as it was, and has no new files. The exception is
// fault.Unknown: the version may exist, so its files stay.
func Commit(ctx context.Context, table *delta.Table, paths []string, opts Options) (Result, error) {
	if err := opts.check(); err != nil {
		return Result{}, err
	}
	var result Result
	err := delta.Retry(ctx, opts.Commit.RetryFor, func() (again bool, err error) {
		c := &commit{opts: opts, paths: paths}
		result, err = c.run(ctx, table)
		return errors.Is(err, fault.Conflict) && c.canRenumber() && table.Generation() == c.txn.Snapshot.Generation(), err
	})
	return result, err
}

func (o *Options) check() error {
	o.Mode = cmp.Or(o.Mode, Append)
	switch in := o.Input; {
	case !slices.Contains([]Mode{Append, Overwrite, OverwritePartitions}, o.Mode):
		return fault.New(fault.Usage, "unknown mode %q", o.Mode)
	case in.OverwriteSchema && o.Mode != Overwrite:
		return fault.New(fault.Usage, "--overwrite-schema needs --mode overwrite")
	case in.OverwriteSchema && in.MergeSchema:
		return fault.New(fault.Usage, "give --merge-schema or --overwrite-schema, not both")
	case in.PartitionBy != nil && !in.OverwriteSchema:
		return fault.New(fault.Usage, "--partition-by needs --overwrite-schema")
	}
	o.Input.Partial, o.Input.Replaces = false, o.Mode == Overwrite
	return nil
}

// commit is one attempt.
type commit struct {
	opts   Options
	paths  []string
	txn    *delta.Txn
	input  *Input
	result Result
}

// canRenumber reports an append that generated identities. Two of those always
// conflict, as both move the high-water mark; the loser starts again from the new one.
func (c *commit) canRenumber() bool {
	return c.opts.Mode == Append && c.opts.Commit.ReadVersion == nil && c.input != nil && len(c.input.filler.identities) > 0
}

func (c *commit) run(ctx context.Context, table *delta.Table) (_ Result, err error) {
	if c.txn, err = table.Begin(ctx, c.opts.Commit); err != nil {
		return Result{}, err
	}
	if version, done := c.txn.Done(); done {
		return Result{Version: version, Skipped: true}, nil
	}
	if err := c.checkMode(); err != nil {
		return Result{}, err
	}
	if c.input, err = OpenInput(ctx, c.txn, c.paths, c.opts.Input); err != nil {
		return Result{}, err
	}
	adds, err := c.store(ctx)
	if err == nil {
		err = c.publish(ctx, adds)
	}
	if err != nil && !errors.Is(err, fault.Unknown) || c.result.Skipped {
		Discard(ctx, table.Store(), adds)
	}
	if err != nil {
		return Result{}, err
	}
	return c.result, nil
}

// checkMode refuses what would only fail after all the writing.
func (c *commit) checkMode() error {
	s := c.txn.Snapshot
	switch {
	case c.opts.Mode != Append && s.Config.AppendOnly:
		return fault.New(fault.Rejected, "%s is append-only (delta.appendOnly), so it can't be overwritten", s)
	case c.opts.Mode == OverwritePartitions && len(s.PartitionColumns) == 0:
		return fault.New(fault.Rejected, "%s has no partitions; --mode overwrite replaces all its rows", s)
	}
	return nil
}

// store writes the data files. It returns those it finished even when it fails.
func (c *commit) store(ctx context.Context) ([]delta.Add, error) {
	in := c.input
	sink := NewSink(ctx, in.target, SinkOptions{DataChange: true, SpillDir: c.opts.SpillDir})
	if sink.err != nil {
		return nil, sink.err
	}
	adds, rows, rest, err := in.storeVerbatim(ctx, sink.layout)
	if err == nil {
		err = in.stream(ctx, rest, func(b *column.Batch) error {
			rows += int64(b.Rows)
			return sink.Write(b)
		})
	}
	if err != nil {
		sink.Abort()
		return adds, err
	}
	c.result.RowsAdded = rows
	written, err := sink.Close()
	return append(adds, written...), err
}

func (c *commit) publish(ctx context.Context, adds []delta.Add) error {
	if err := c.input.filler.recordIdentities(c.txn); err != nil {
		return err
	}
	if err := c.removeOverwritten(ctx, adds); err != nil {
		return err
	}
	c.txn.Add(adds...)
	c.result.FilesAdded = len(adds)
	for _, add := range adds {
		c.result.BytesAdded += add.Size
	}
	committed, err := c.txn.Commit(ctx, c.operation())
	if committed.Skipped {
		c.result = Result{Skipped: true}
	}
	c.result.Version = committed.Version
	return err
}

func (c *commit) removeOverwritten(ctx context.Context, adds []delta.Add) error {
	s := c.txn.Snapshot
	overwritten := func(*delta.Partition) bool { return true }
	switch c.opts.Mode {
	case Append:
		return nil
	case Overwrite:
		c.txn.ReadAll()
	case OverwritePartitions:
		written := map[string]bool{}
		for _, add := range adds {
			p, err := c.input.target.PartitionOf(add.PartitionValues)
			if err != nil {
				return err
			}
			written[p.Key] = true
		}
		overwritten = func(p *delta.Partition) bool { return written[p.Key] }
		c.txn.ReadWhere(overwritten)
	}
	now := time.Now()
	for _, partition := range s.Partitions() {
		if !overwritten(partition) {
			continue
		}
		for _, file := range s.FilesIn(partition) {
			add, err := s.Add(ctx, file)
			if err != nil {
				return err
			}
			c.txn.Remove(add.Remove(now, true))
			c.result.FilesRemoved++
		}
	}
	return nil
}

func (c *commit) operation() delta.Operation {
	partitionBy, _ := json.Marshal(c.input.target.PartitionColumns) // strings always encode
	op := delta.Operation{
		Name:       "WRITE",
		Parameters: map[string]string{"mode": "Append", "partitionBy": string(partitionBy)},
		Metrics: map[string]string{
			"numFiles":       strconv.Itoa(c.result.FilesAdded),
			"numOutputRows":  strconv.FormatInt(c.result.RowsAdded, 10),
			"numOutputBytes": strconv.FormatInt(c.result.BytesAdded, 10),
		},
	}
	if c.opts.Mode != Append {
		op.Parameters["mode"] = "Overwrite"
		op.Metrics["numRemovedFiles"] = strconv.Itoa(c.result.FilesRemoved)
	}
	if c.opts.Mode == OverwritePartitions {
		op.Parameters["isDynamicPartitionOverwrite"] = "true"
	}
	return op
}
