// Package write turns rows into a table's data files, and input files into
// commits. Every operation that adds rows does so through a Sink.
package write

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"deltafs/delta"
	"deltafs/delta/column"
	"deltafs/delta/pq"
	"deltafs/delta/store"
)

// Defaults for SinkOptions.
const (
	DefaultTargetSize = 512 << 20
	DefaultMemory     = 160 << 20
)

// filesAtOnce bounds the files on their way into a store. Syncs that overlap
// share a disk's journal commits, whereas each upload takes memory.
func filesAtOnce(s *store.Store) int {
	if s.IsLocal() {
		return 32
	}
	return 8
}

// SinkOptions says what kind of files to write.
type SinkOptions struct {
	// TargetSize is the size at which a partition's next file starts. Zero
	// means the table's delta.targetFileSize, or else DefaultTargetSize.
	TargetSize int64
	// Memory bounds the rows held at once, in bytes. Zero means DefaultMemory.
	Memory int64
	// SpillDir takes what doesn't fit in Memory. Empty is as for spill.Temp.
	SpillDir string
	// Parquet tunes the encoding.
	Parquet pq.Options

	// DataChange marks the files as new rows, rather than old ones rearranged.
	DataChange bool
	// ChangeData writes change data files. Batches end with ChangeTypeColumn.
	ChangeData bool
	// RowIDs keeps the identity of rewritten rows. Batches end with two Long
	// columns, the row id and the row commit version, null for a new value.
	RowIDs bool
}

// Sink splits rows by partition into new data files with statistics, encoding
// on every core. A partition's rows keep their order. It doesn't check the
// table's Rules. Its methods are safe for concurrent use.
type Sink struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
	layout *layout

	opts       SinkOptions
	laneBytes  int64 // how much a lane gathers before it delivers
	queueBytes int64 // how much may be on its way from lanes to files
	hold       bool  // files wait on local disk until they are complete
	closing    errgroup.Group

	logicalRows, storedRows *builderPool
	copiers                 sync.Pool // of *column.Taker

	mu   sync.Mutex
	pass *pass
	err  error

	done struct {
		sync.Mutex
		adds []delta.Add
	}
}

// NewSink returns a sink for batches in target's schema, partition columns
// included. It must end with Close or Abort.
func NewSink(ctx context.Context, target *delta.Snapshot, opts SinkOptions) *Sink {
	opts.TargetSize = cmp.Or(opts.TargetSize, target.Config.TargetFileSize, DefaultTargetSize)
	opts.Memory = cmp.Or(opts.Memory, DefaultMemory)
	s := &Sink{opts: opts}
	s.ctx, s.cancel = context.WithCancelCause(ctx)
	if s.layout, s.err = newLayout(target, opts); s.err != nil {
		return s
	}
	s.laneBytes = min(maxLaneBytes, opts.Memory/3/(maxOpenFiles+maxBuckets))
	s.queueBytes = opts.Memory/8 + 1
	s.hold = len(target.PartitionColumns) > 0 && !target.Table.Store().IsLocal()
	s.closing.SetLimit(filesAtOnce(target.Table.Store()))
	s.logicalRows, s.storedRows = newBuilderPool(s.layout.logical), newBuilderPool(s.layout.stored)
	s.copiers.New = func() any { return new(column.Taker) }
	s.pass = s.newPass()
	return s
}

// Write copies b's rows. After an error, the sink takes no more.
func (s *Sink) Write(b *column.Batch) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err != nil || b.Rows == 0 {
		return s.err
	}
	if want := len(s.layout.logical.Leaves); len(b.Leaves) != want {
		s.err = fmt.Errorf("write: a batch has %d leaves, not the %d of its table", len(b.Leaves), want)
	} else {
		s.err = s.cause(s.pass.write(b))
	}
	return s.err
}

// Close finishes the files, and returns their actions once they are durable.
// If it fails, no file is left.
func (s *Sink) Close() ([]delta.Add, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err == nil {
		s.err = s.cause(s.pass.finish())
	}
	if s.err == nil {
		s.err = s.cause(s.closing.Wait())
	}
	if err := s.err; err != nil {
		s.discard()
		return nil, err
	}
	s.stop()
	slices.SortFunc(s.done.adds, func(a, b delta.Add) int {
		return cmp.Compare(path.Base(string(a.Path)), path.Base(string(b.Path)))
	})
	return slices.Clone(s.done.adds), nil
}

// Abort deletes every file that the sink wrote, even after Close: call it when
// the commit fails, unless with fault.Unknown, and never after one that succeeded.
func (s *Sink) Abort() {
	s.cancel(nil)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.discard()
}

// cause prefers the failure that cancelled the sink to those that followed from it.
func (s *Sink) cause(err error) error {
	if err == nil {
		return nil
	}
	return cmp.Or(context.Cause(s.ctx), err)
}

func (s *Sink) stop() {
	s.cancel(nil)
	if s.pass != nil {
		s.pass.release()
		s.pass = nil
	}
	_ = s.closing.Wait() // Write or Close has reported it
	s.err = cmp.Or(s.err, errClosed)
}

func (s *Sink) discard() {
	s.stop()
	if len(s.done.adds) > 0 {
		Discard(s.ctx, s.layout.target.Table.Store(), s.done.adds)
		s.done.adds = nil
	}
}

var errClosed = errors.New("write: the sink is closed")

// closeFile encodes the rest of f, and leaves the wait for storage to the background.
func (s *Sink) closeFile(f *File) error {
	if err := f.Writer.Flush(); err != nil {
		f.Abort()
		return err
	}
	s.closing.Go(func() error {
		add, err := f.Close()
		if err != nil {
			s.cancel(err)
			return err
		}
		s.done.Lock()
		defer s.done.Unlock()
		s.done.adds = append(s.done.adds, add)
		return nil
	})
	return nil
}
