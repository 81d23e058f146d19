// Package deltatest makes small tables for tests, through the real write path.
// Rows are spelled as in package columntest.
package deltatest

import (
	"strings"
	"testing"

	"deltafs/delta"
	"deltafs/delta/alter"
	"deltafs/delta/column"
	"deltafs/delta/column/columntest"
	"deltafs/delta/schema"
	"deltafs/delta/store"
	"deltafs/delta/store/storetest"
	"deltafs/delta/view"
	"deltafs/delta/write"
)

// Table is a table whose methods fail the test on any error.
type Table struct {
	*delta.Table
	// Dir is the table's root, if it is on local disk.
	Dir string

	t testing.TB
}

// New creates a table in a temporary directory. Each option is a property,
// "delta.appendOnly=true", or else the name of a partition column.
func New(t testing.TB, ddl string, options ...string) *Table {
	t.Helper()
	return NewIn(t, storetest.Temp(t), columntest.Schema(t, ddl), options...)
}

// NewIn is New in a given store, with any schema.
func NewIn(t testing.TB, st *store.Store, s *schema.Schema, options ...string) *Table {
	t.Helper()
	definition := alter.Table{Schema: s, Properties: map[string]string{}}
	for _, option := range options {
		if key, value, ok := strings.Cut(option, "="); ok {
			definition.Properties[key] = value
		} else {
			definition.PartitionBy = append(definition.PartitionBy, option)
		}
	}
	check(t, alter.Create(t.Context(), st, definition, delta.CommitOptions{}))
	table, err := delta.Open(t.Context(), st, delta.Options{})
	check(t, err)
	dir, _ := st.LocalPath("")
	return &Table{Table: table, Dir: dir, t: t}
}

// Snapshot returns the latest version.
func (t *Table) Snapshot() *delta.Snapshot {
	t.t.Helper()
	s, err := t.Latest(t.t.Context())
	check(t.t, err)
	return s
}

// Append commits rows, in one file per partition, and returns the new version.
func (t *Table) Append(rows ...[]any) *delta.Snapshot {
	t.t.Helper()
	return t.AppendBatch(columntest.Batch(t.t, t.Snapshot().Schema, rows))
}

// AppendBatch is Append for a batch in the table's schema.
func (t *Table) AppendBatch(b *column.Batch) *delta.Snapshot {
	t.t.Helper()
	ctx := t.t.Context()
	txn, err := t.Begin(ctx, delta.CommitOptions{})
	check(t.t, err)
	sink := write.NewSink(ctx, txn.Target(), write.SinkOptions{DataChange: true})
	check(t.t, sink.Write(b))
	adds, err := sink.Close()
	check(t.t, err)
	txn.Add(adds...)
	result, err := txn.Commit(ctx, delta.Operation{Name: "WRITE", Parameters: map[string]string{"mode": "Append"}})
	check(t.t, err)
	return t.Version(result.Version)
}

// Alter commits changes, and returns the new version.
func (t *Table) Alter(changes alter.Changes) *delta.Snapshot {
	t.t.Helper()
	version, err := alter.Alter(t.t.Context(), t.Table, changes, delta.CommitOptions{})
	check(t.t, err)
	return t.Version(version)
}

// Version returns one version.
func (t *Table) Version(version int64) *delta.Snapshot {
	t.t.Helper()
	s, err := t.At(t.t.Context(), version)
	check(t.t, err)
	return s
}

// Rows returns the latest version's rows, as columntest.Sorted spells them.
func (t *Table) Rows() []string {
	t.t.Helper()
	return Rows(t.t, t.Snapshot())
}

// Rows returns a version's rows, as columntest.Sorted spells them.
func Rows(t testing.TB, s *delta.Snapshot) []string {
	t.Helper()
	return columntest.Sorted(columntest.Collect(t, view.Of(s).Batches(t.Context())))
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
