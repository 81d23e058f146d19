package delta

import (
	"context"
	"encoding/json"
	"slices"
	"sync"

	"github.com/go-faster/jx"

	"deltafs/delta/column"
	"deltafs/delta/pq"
	"deltafs/delta/schema"
	"deltafs/delta/store"
)

// An actionFile is a Parquet file of actions on its way to the store. Batches are
// encoded, in order, while the next is gathered.
type actionFile struct {
	schema   *schema.Schema
	out      store.Writer
	writer   *pq.Writer
	rows     int64
	builders []*actionBuilder
	flights  []func() error // each waits for a batch in flight, the oldest first
}

type actionBuilder struct {
	action         string
	filling, spare *rowBuilder
}

func newActionFile(s *schema.Schema, out store.Writer) *actionFile {
	f := &actionFile{schema: s, out: out}
	f.writer = pq.NewWriter(out, s, pq.Options{RowGroupRows: checkpointGroupRows, Unbounded: isStatsText})
	return f
}

func isStatsText(leaf *schema.Leaf) bool { return slices.Equal(leaf.Path, []string{"add", "stats"}) }

// put has fill add one row of an action.
func (f *actionFile) put(action string, fill func(*rowBuilder) error) error {
	i := 0
	for i < len(f.builders) && f.builders[i].action != action {
		i++
	}
	if i == len(f.builders) {
		f.builders = append(f.builders, &actionBuilder{action, newRowBuilder(f.schema, action), newRowBuilder(f.schema, action)})
	}
	f.rows++
	if err := fill(f.builders[i].filling); err != nil || !f.builders[i].filling.full() {
		return err
	}
	return f.send(f.builders[i])
}

// putAction adds an action by its JSON tags.
func (f *actionFile) putAction(name string, action any) error {
	text, err := json.Marshal(action)
	if err != nil {
		return err
	}
	return f.put(name, func(b *rowBuilder) error {
		err := b.putJSON(jx.DecodeBytes(text), b.action.lo, 0)
		b.rows++
		return err
	})
}

func (f *actionFile) send(b *actionBuilder) error {
	if b.filling.rows == 0 {
		return nil
	}
	if err := f.encode(pq.Paged{Batch: b.filling.batch()}, 1); err != nil {
		return err
	}
	b.filling, b.spare = b.spare, b.filling
	b.filling.reset()
	return nil
}

// batchesInFlight is enough for putBatch's caller to go on while a row group is written out.
const batchesInFlight = 8

// putBatch adds rows, which must not change until batchesInFlight more calls have returned.
func (f *actionFile) putBatch(b pq.Paged) error {
	f.rows += int64(b.Rows)
	return f.encode(b, batchesInFlight)
}

// encode queues b, once that makes no more than so many batches in flight.
func (f *actionFile) encode(b pq.Paged, most int) error {
	if err := f.wait(most - 1); err != nil {
		return err
	}
	previous := func() error { return nil }
	if n := len(f.flights); n > 0 {
		previous = f.flights[n-1]
	}
	flight := sync.OnceValue(func() error {
		if err := previous(); err != nil {
			return err
		}
		return f.write(b)
	})
	go func() { _ = flight() }()
	f.flights = append(f.flights, flight)
	return nil
}

// write encodes rows that hold one kind of action, and lack the leaves of the others.
func (f *actionFile) write(b pq.Paged) error {
	for i, v := range b.Leaves {
		if v == nil {
			b.Leaves[i] = column.Constant(f.schema.Leaves[i], column.Null, b.Rows)
		}
	}
	return f.writer.WritePaged(b)
}

// wait returns once no more than so many batches are in flight.
func (f *actionFile) wait(most int) error {
	for ; len(f.flights) > most; f.flights = f.flights[1:] {
		if err := f.flights[0](); err != nil {
			return err // and no later one writes
		}
	}
	return nil
}

func (f *actionFile) flush() error {
	for _, b := range f.builders {
		if err := f.send(b); err != nil {
			return err
		}
	}
	return f.wait(0)
}

// copyGroup adds a row group of another checkpoint without decoding it.
func (f *actionFile) copyGroup(ctx context.Context, from *pq.Binding, group int) error {
	if err := f.flush(); err != nil {
		return err
	}
	f.rows += from.File.GroupRows(group)
	return f.writer.CopyGroup(ctx, from, group)
}

// close returns the file's size. It is then ready for out.Commit.
func (f *actionFile) close() (int64, error) {
	if err := f.flush(); err != nil {
		return 0, err
	}
	summary, err := f.writer.Close()
	return summary.Size, err
}

// abort discards the file, unless it was committed.
func (f *actionFile) abort() {
	_ = f.wait(0) // only so that nothing more is written
	f.out.Abort()
}
