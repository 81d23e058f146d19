package change

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"deltafs/delta"
	"deltafs/delta/column"
	"deltafs/delta/fault"
	"deltafs/delta/pq"
	"deltafs/delta/schema"
	"deltafs/delta/view"
	"deltafs/delta/write"
)

// The kinds of row in change data.
const (
	inserted  = "insert"
	deleted   = "delete"
	preImage  = "update_preimage"
	postImage = "update_postimage"
)

// edit is one attempt at an operation, and owns the files that it writes.
type edit struct {
	txn  *delta.Txn
	opts Options
	// byRows lets other writers add files meanwhile, if none of their rows is affected.
	byRows bool
	// again, if set, does the operation to affected rows that they added, too.
	again func(context.Context, []view.File) error
	// alwaysFeed writes change data even for whole files, so that again can take single rows.
	alwaysFeed bool

	target *delta.Snapshot // the table as it will be, for writing
	view   *view.View      // the rows that were read, in target's schema
	rules  *write.Rules    // nil if no rows will be written

	tracked, changes *schema.Schema // target's, followed by row ids and by the kind of change
	fresh, feed      *write.Sink    // feed is nil if the commit needs no change data

	habits pq.Habits // of the files that are rewritten

	mu      sync.Mutex
	result  Result
	sinks   []*write.Sink
	written []delta.Add // the files that aren't the sinks'
	meter   struct{ done, total int64 }
}

func newEdit(txn *delta.Txn, opts Options) *edit {
	opts.Memory = cmp.Or(opts.Memory, DefaultMemory)
	return &edit{txn: txn, opts: opts, target: txn.Snapshot, view: view.Of(txn.Snapshot)}
}

// run has work fill the transaction, commits it, and cleans up if that fails.
func (e *edit) run(ctx context.Context, work func(*edit) (delta.Operation, error)) (Result, error) {
	if version, done := e.txn.Done(); done {
		return Result{Version: version, Skipped: true}, nil
	}
	op, err := work(e)
	if err == nil && op.Name == "" {
		e.result.Version = e.txn.Snapshot.Version
		return e.result, nil
	}
	var committed delta.Result
	if err == nil {
		committed, err = e.txn.Commit(ctx, op)
	}
	if err != nil && !errors.Is(err, fault.Unknown) || committed.Skipped {
		e.discard(ctx)
	}
	if err != nil || committed.Skipped {
		return Result{Version: committed.Version, Skipped: committed.Skipped}, err
	}
	e.result.Version, e.result.Committed = committed.Version, true
	return e.result, nil
}

func (e *edit) discard(ctx context.Context) {
	for _, sink := range e.sinks {
		sink.Abort()
	}
	write.Discard(ctx, e.target.Table.Store(), e.written)
}

// adopt takes on the schema that the transaction will commit, and its rules for new rows.
func (e *edit) adopt(ctx context.Context) (err error) {
	if e.target = e.txn.Target(); e.target != e.txn.Snapshot {
		if e.view, err = e.view.As(ctx, e.target); err != nil {
			return err
		}
	}
	e.rules, err = write.NewRules(e.target)
	return err
}

// open readies the sinks. Readers of the change feed work out appends and whole
// files' removal for themselves, so change data is only needed when rows are mixed.
func (e *edit) open(ctx context.Context, mixed bool) {
	config := e.target.Config
	options := write.SinkOptions{Memory: e.opts.Memory / 4, SpillDir: e.opts.SpillDir}
	if config.ChangeDataFeed && (mixed || e.alwaysFeed || e.feed != nil) {
		feed := options
		feed.ChangeData = true
		e.feed = write.NewSink(ctx, e.target, feed)
		e.sinks = append(e.sinks, e.feed)
		e.changes = e.target.Schema.Append(schema.Field{Name: write.ChangeTypeColumn, Type: schema.Of(schema.String), Nullable: true})
	}
	options.DataChange, options.RowIDs = true, config.RowTracking
	e.fresh, e.tracked = write.NewSink(ctx, e.target, options), e.target.Schema.Append(view.RowIDFields...)
	e.sinks = append(e.sinks, e.fresh)
}

// extend returns b's table columns, followed by constants, under the schema s.
func (e *edit) extend(b *column.Batch, s *schema.Schema, value column.Value) *column.Batch {
	own := len(e.target.Schema.Leaves)
	out := &column.Batch{Schema: s, Rows: b.Rows, Leaves: slices.Clone(b.Leaves[:own])}
	for _, leaf := range s.Leaves[own:] {
		out.Leaves = append(out.Leaves, column.Constant(leaf, value, b.Rows))
	}
	return out
}

// record adds rows to the change data, if there is to be any.
func (e *edit) record(kind string, b *column.Batch) error {
	if e.feed == nil {
		return nil
	}
	return e.feed.Write(e.extend(b, e.changes, column.Value{Bytes: kind}))
}

// insert adds new rows, which have been checked.
func (e *edit) insert(b *column.Batch) error {
	e.count(&e.result.RowsAdded, int64(b.Rows))
	if e.target.Config.RowTracking {
		b = e.extend(b, e.tracked, column.Null)
	}
	if err := e.fresh.Write(b); err != nil {
		return err
	}
	return e.record(inserted, b)
}

// supersede writes the checked rows that take the place of old ones, row for
// row. They keep their row ids, and get this commit's version.
func (e *edit) supersede(old, now *column.Batch) error {
	e.count(&e.result.RowsUpdated, int64(old.Rows))
	if own := len(e.target.Schema.Leaves); e.target.Config.RowTracking {
		now = e.extend(now, e.tracked, column.Null)
		now.Leaves[own] = old.Leaves[own]
	}
	if err := e.fresh.Write(now); err != nil {
		return err
	}
	if err := e.record(preImage, old); err != nil {
		return err
	}
	return e.record(postImage, now)
}

func (e *edit) count(counter *int64, n int64) {
	e.mu.Lock()
	defer e.mu.Unlock()
	*counter += n
}

// advance reports progress, in bytes of files still to do and done.
func (e *edit) advance(more, done int64) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.meter.total, e.meter.done = e.meter.total+more, e.meter.done+done
	if e.opts.Progress != nil {
		e.opts.Progress(e.meter.done, e.meter.total)
	}
}

func (e *edit) addFiles(adds ...delta.Add) {
	e.txn.Add(adds...)
	for _, add := range adds {
		e.result.FilesAdded++
		e.result.BytesAdded += add.Size
	}
}

// close finishes the sinks' files and puts them in the transaction.
func (e *edit) close() error {
	adds, err := e.fresh.Close()
	if e.addFiles(adds...); err != nil || e.feed == nil {
		return err
	}
	adds, err = e.feed.Close()
	for _, add := range adds {
		e.txn.AddCDC(delta.CDC{Path: add.Path, PartitionValues: add.PartitionValues, Size: add.Size})
	}
	e.result.ChangeFiles += len(adds)
	return err
}

// Edit commits txn with some rows of its snapshot's files taken out, and others
// put in. Of each file it takes the positions in Only, or every row if that is
// nil. The rows to add, which may be nil, are checked against the table's rules.
func Edit(ctx context.Context, txn *delta.Txn, remove []view.File, add column.Batches, op delta.Operation) (Result, error) {
	return newEdit(txn, Options{}).run(ctx, func(e *edit) (delta.Operation, error) {
		if err := e.adopt(ctx); err != nil {
			return op, err
		}
		return op, e.exchange(ctx, remove, add, e.rules.Check)
	})
}

// exchange deletes rows and inserts others, which must pass check.
func (e *edit) exchange(ctx context.Context, remove []view.File, add column.Batches, check func(*column.Batch) error) error {
	if err := e.checkRemovable(remove); err != nil {
		return err
	}
	e.open(ctx, mixed(remove))
	if add != nil {
		for b, err := range add {
			if err == nil {
				err = check(b)
			}
			if err == nil {
				err = e.insert(b)
			}
			if err != nil {
				return err
			}
		}
	}
	var visit func(*column.Batch) error
	if e.feed != nil {
		visit = func(old *column.Batch) error { return e.record(deleted, old) }
	}
	taken, err := e.takeOut(ctx, remove, visit)
	if e.result.RowsDeleted += taken; err != nil {
		return err
	}
	return e.close()
}

// mixed reports whether some file may keep a part of its rows.
func mixed(files []view.File) bool {
	return slices.ContainsFunc(files, func(f view.File) bool { return f.Only != nil })
}

// checkRemovable refuses early what the commit would refuse after all the writing.
func (e *edit) checkRemovable(files []view.File) error {
	if s := e.txn.Snapshot; len(files) > 0 && s.Config.AppendOnly {
		return fault.New(fault.Rejected, "%s is append-only (delta.appendOnly), so its rows can't be changed or deleted", s)
	}
	return nil
}
