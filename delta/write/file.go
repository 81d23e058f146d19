package write

import (
	"context"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"sync/atomic"
	"time"
	"uuid"

	"deltafs/delta"
	"deltafs/delta/column"
	"deltafs/delta/fault"
	"deltafs/delta/pq"
	"deltafs/delta/schema"
	"deltafs/delta/spill"
	"deltafs/delta/store"
)

// ChangeTypeColumn says, in change data, what happened to each row.
const ChangeTypeColumn = "_change_type"

const changeDataDir = "_change_data"

// A layout relates the rows that callers give to the files that hold them.
type layout struct {
	target *delta.Snapshot
	opts   SinkOptions

	logical         *schema.Schema // the table's columns, then any hidden ones
	stored          *schema.Schema // those less the partition columns, under physical names
	storedLeaves    []int          // in logical
	partitionLeaves []int          // in logical

	files atomic.Int64 // numbers the files, so that their names sort in the order of their rows
}

func newLayout(target *delta.Snapshot, opts SinkOptions) (*layout, error) {
	var hidden []schema.Field
	if opts.ChangeData {
		hidden = append(hidden, schema.Field{Name: ChangeTypeColumn, Type: schema.Of(schema.String), Nullable: true})
	}
	if opts.RowIDs {
		for _, name := range []string{target.Config.RowIDColumn, target.Config.RowCommitVersionColumn} {
			if name == "" {
				return nil, fault.New(fault.Corrupt, "%s tracks rows but names no columns to keep their ids in", target)
			}
			hidden = append(hidden, schema.Field{Name: name, Type: schema.Of(schema.Long), Nullable: true})
		}
	}
	if opts.Parquet.Habits == nil {
		opts.Parquet.Habits = new(pq.Habits)
	}
	l := &layout{
		target: target, opts: opts,
		logical: target.Schema.Append(hidden...),
		stored:  target.DataSchema.Physical(target.Mapping).Append(hidden...),
	}
	for _, name := range target.PartitionColumns {
		leaf, _ := target.Schema.LeafRange(target.Schema.Index(name))
		l.partitionLeaves = append(l.partitionLeaves, leaf)
	}
	for i := range l.logical.Leaves {
		if !slices.Contains(l.partitionLeaves, i) {
			l.storedLeaves = append(l.storedLeaves, i)
		}
	}
	return l, nil
}

// project leaves out the partition columns.
func (l *layout) project(b *column.Batch) *column.Batch {
	return selectLeaves(b, l.stored, l.storedLeaves)
}

// selectLeaves returns some leaves of b as a batch of s.
func selectLeaves(b *column.Batch, s *schema.Schema, leaves []int) *column.Batch {
	part := &column.Batch{Schema: s, Rows: b.Rows, Leaves: make([]*column.Vector, len(leaves))}
	for i, leaf := range leaves {
		part.Leaves[i] = b.Leaves[leaf]
	}
	return part
}

// An object is a data file on its way into the table's store.
type object struct {
	ctx       context.Context
	layout    *layout
	key       store.Key
	partition map[string]*string
	upload    store.Writer
}

func (l *layout) newObject(ctx context.Context, values []column.Value, extension string) (*object, error) {
	partition, partitionDir, err := l.target.EncodePartition(values)
	if err != nil {
		return nil, err
	}
	dir, prefix := string(partitionDir), "part"
	if l.opts.ChangeData {
		dir, prefix = path.Join(changeDataDir, dir), "cdc"
	}
	name := fmt.Sprintf("%s-%05d-%s%s", prefix, l.files.Add(1)-1, uuid.NewV4().String(), extension)
	return &object{ctx: ctx, layout: l, key: store.Key(path.Join(dir, name)), partition: partition}, nil
}

func (o *object) start() (err error) {
	if o.upload == nil {
		o.upload, err = o.layout.target.Table.Store().Create(o.ctx, o.key)
	}
	return err
}

// commit makes the object durable. If it fails, no object is left.
func (o *object) commit() error {
	err := o.upload.Commit()
	if err != nil {
		Discard(o.ctx, o.layout.target.Table.Store(), []delta.Add{{Path: store.URIOf(o.key)}})
	}
	return err
}

func (o *object) abort() {
	if o.upload != nil {
		o.upload.Abort()
	}
}

// add describes the object, given the statistics of its stored leaves.
func (o *object) add(size, rows int64, stats []column.Stats) delta.Add {
	l := o.layout
	add := delta.Add{
		Path: store.URIOf(o.key), PartitionValues: o.partition, Size: size,
		ModificationTime: time.Now().UnixMilli(), DataChange: l.opts.DataChange,
	}
	if !l.opts.ChangeData {
		add.Stats = l.target.EncodeStats(rows, stats[:len(l.target.DataSchema.Leaves)])
	}
	return add
}

// Discard deletes files that no commit names, even once ctx is cancelled.
// Whatever it can't delete is left to vacuum.
func Discard(ctx context.Context, s *store.Store, adds []delta.Add) {
	var keys []store.Key
	for _, add := range adds {
		if key, inside, err := s.KeyOf(add.Path); err == nil && inside {
			keys = append(keys, key)
		}
	}
	_ = s.Delete(context.WithoutCancel(ctx), keys)
}

// File is one new data file of one partition.
type File struct {
	// Writer takes batches and row groups in Schema.
	Writer *pq.Writer
	// Schema is the table's data columns under their physical names, then any
	// hidden columns that the options ask for.
	Schema *schema.Schema

	object *object
	held   *os.File // where the bytes wait for Close, if not in the store
}

// NewFile starts a file of the partition with the given values. It must end
// with Close or Abort.
func NewFile(ctx context.Context, target *delta.Snapshot, partition []column.Value, opts SinkOptions) (*File, error) {
	l, err := newLayout(target, opts)
	if err != nil {
		return nil, err
	}
	return l.newFile(ctx, partition, false)
}

// newFile with hold set keeps the bytes on local disk until Close. Each upload
// in progress takes tens of megabytes, too many to have one per partition.
func (l *layout) newFile(ctx context.Context, partition []column.Value, hold bool) (*File, error) {
	o, err := l.newObject(ctx, partition, ".snappy.parquet")
	if err != nil {
		return nil, err
	}
	f := &File{Schema: l.stored, object: o}
	var out io.Writer
	if hold {
		f.held, err = spill.Temp(l.opts.SpillDir)
		out = f.held
	} else {
		err = o.start()
		out = o.upload
	}
	if err != nil {
		return nil, err
	}
	f.Writer = pq.NewWriter(out, l.stored, l.opts.Parquet)
	return f, nil
}

// Close finishes the file, and returns its action once it is durable. If it
// fails, no file is left.
func (f *File) Close() (delta.Add, error) {
	defer f.Abort()
	summary, err := f.Writer.Close()
	if err != nil {
		return delta.Add{}, err
	}
	if f.held != nil {
		if err := f.object.start(); err != nil {
			return delta.Add{}, err
		}
		if _, err := io.Copy(f.object.upload, io.NewSectionReader(f.held, 0, summary.Size)); err != nil {
			return delta.Add{}, err
		}
	}
	if err := f.object.commit(); err != nil {
		return delta.Add{}, err
	}
	return f.object.add(summary.Size, summary.Rows, summary.Stats), nil
}

// Abort discards an unfinished file. After Close it does nothing.
func (f *File) Abort() {
	f.object.abort()
	if f.held != nil {
		_ = f.held.Close() // nothing will read it
	}
}
