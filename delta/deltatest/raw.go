package deltatest

import (
	"bytes"
	"crypto/rand"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"deltafs/delta"
	"deltafs/delta/column"
	"deltafs/delta/column/columntest"
	"deltafs/delta/dv"
	"deltafs/delta/pq"
	"deltafs/delta/schema"
	"deltafs/delta/store"
)

// The methods here check nothing, so a test can make what another engine might
// have left: odd files, and any change of schema.

// Commit writes actions as the next version, and returns it.
func (t *Table) Commit(commit delta.Commit) *delta.Snapshot {
	t.t.Helper()
	version := t.Snapshot().Version + 1
	check(t.t, t.Store().PutIfAbsent(t.t.Context(), delta.CommitKey(version), commit.Encode()))
	return t.Snapshot()
}

// Redefine commits another schema, with no rewriting of files.
func (t *Table) Redefine(s *schema.Schema) *delta.Snapshot {
	t.t.Helper()
	metadata := t.Snapshot().Metadata
	metadata.SchemaString = s.JSON()
	return t.Commit(delta.Commit{Metadata: &metadata})
}

// File stores rows as a Parquet file with exactly the columns of s, and returns
// the action that would add it, without statistics or partition values.
func (t *Table) File(s *schema.Schema, options pq.Options, rows ...[]any) delta.Add {
	t.t.Helper()
	var data bytes.Buffer
	w := pq.NewWriter(&data, s, options)
	check(t.t, w.Write(columntest.Batch(t.t, s, rows)))
	_, err := w.Close()
	check(t.t, err)
	key := store.Key("part-" + rand.Text() + ".parquet")
	check(t.t, t.Store().Put(t.t.Context(), key, data.Bytes()))
	return delta.Add{Path: store.URIOf(key), Size: int64(data.Len()), DataChange: true}
}

// Hide commits a deletion vector with the given positions for a live file.
func (t *Table) Hide(f delta.File, positions ...uint64) *delta.Snapshot {
	t.t.Helper()
	add, err := t.Snapshot().Add(t.t.Context(), f)
	check(t.t, err)
	descriptors, err := dv.Write(t.t.Context(), t.Store(), []*roaring64.Bitmap{roaring64.BitmapOf(positions...)})
	check(t.t, err)
	remove := add.Remove(time.Now(), true)
	add.DeletionVector, add.DataChange = &descriptors[0], true
	return t.Commit(delta.Commit{Adds: []delta.Add{add}, Removes: []delta.Remove{remove}})
}

// Spell returns a stream's rows, as columntest.Sorted spells them.
func (t *Table) Spell(batches column.Batches) []string {
	t.t.Helper()
	return columntest.Sorted(columntest.Collect(t.t, batches))
}
