// Package view presents rows of a Delta table as a schema and a list of files,
// each with partition values and a row mask. Snapshots, filters and differences
// produce views. Whatever reads rows consumes them, so that deletion vectors,
// column mapping and schema changes are dealt with in one place.
package view

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"deltafs/delta"
	"deltafs/delta/ahead"
	"deltafs/delta/column"
	"deltafs/delta/schema"
)

// File is a stored file, and which of its rows belong to a view. Rows that its
// deletion vector hides never do.
type File struct {
	delta.File
	// Only holds the stored positions of the rows to keep. Nil keeps every live row.
	Only *roaring64.Bitmap

	filters []*filter // conditions that statistics could not settle for this file
}

// Masked reports whether some stored rows may be left out.
func (f File) Masked() bool { return f.DV != nil || f.Only != nil || len(f.filters) > 0 }

// Key identifies the file's rows within its table, whatever the version.
func (f File) Key() string {
	key := string(f.URI) + "\x00" + strconv.FormatInt(f.Size, 36) + "\x00" + strconv.FormatInt(f.ModTime, 36)
	if f.DV != nil {
		key += "\x00" + f.DV.ID()
	}
	if f.Only != nil {
		h := sha256.New()
		_, _ = f.Only.WriteTo(h) // A hash accepts every write.
		key += "\x00" + hex.EncodeToString(h.Sum(nil))
	}
	for _, c := range f.filters {
		key += "\x00" + c.key
	}
	return key
}

// View is an immutable multiset of rows. It is safe for concurrent use.
type View struct {
	// Snapshot is the version whose files hold the rows.
	Snapshot *delta.Snapshot
	// Schema has the rows' logical columns, partition columns included.
	Schema *schema.Schema

	shape func() *shape
	// chosen is nil when the view is the whole snapshot.
	chosen *choice
	key    func() string
}

// choice is some of a snapshot's files, grouped by partition.
type choice struct {
	partitions []*delta.Partition
	files      map[*delta.Partition][]File
}

// Of returns the view of every live row of a snapshot.
func Of(s *delta.Snapshot) *View {
	return newView(s, s.Schema, sync.OnceValue(func() *shape {
		return newShape(s, s.Schema, s.Schema.Physical(s.Mapping))
	}), nil)
}

func newView(s *delta.Snapshot, logical *schema.Schema, shape func() *shape, chosen *choice) *View {
	v := &View{Snapshot: s, Schema: logical, shape: shape, chosen: chosen}
	v.key = sync.OnceValue(v.digest)
	return v
}

// With returns the view of the given files of v's snapshot, in v's schema.
func (v *View) With(files []File) *View {
	c := &choice{files: make(map[*delta.Partition][]File)}
	for _, f := range files {
		if c.files[f.Partition] == nil {
			c.partitions = append(c.partitions, f.Partition)
		}
		c.files[f.Partition] = append(c.files[f.Partition], f)
	}
	slices.SortFunc(c.partitions, v.shape().comparePartitions)
	return newView(v.Snapshot, v.Schema, v.shape, c)
}

// IsWhole reports whether the view has every live row of its snapshot.
func (v *View) IsWhole() bool { return v.chosen == nil }

// Partitions lists the partitions that have files in the view, by ascending values.
func (v *View) Partitions() []*delta.Partition {
	if v.chosen != nil {
		return v.chosen.partitions
	}
	return v.Snapshot.Partitions()
}

// FilesIn lists one partition's files in the order of their paths, so that the
// order doesn't depend on which checkpoint the snapshot was built from.
func (v *View) FilesIn(p *delta.Partition) []File {
	if v.chosen != nil {
		files := slices.Clone(v.chosen.files[p])
		slices.SortStableFunc(files, byPath)
		return files
	}
	// Sorting positions spares moving whole files about.
	live := v.Snapshot.FilesIn(p)
	order := make([]int, len(live))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(a, b int) int { return cmp.Or(strings.Compare(string(live[a].URI), string(live[b].URI)), a-b) })
	files := make([]File, len(live))
	for i, from := range order {
		files[i].File = live[from]
	}
	return files
}

// Files yields every file, in the order of partition values and then of paths.
func (v *View) Files() iter.Seq[File] {
	return func(yield func(File) bool) {
		for _, p := range v.Partitions() {
			for _, f := range v.FilesIn(p) {
				if !yield(f) {
					return
				}
			}
		}
	}
}

// IsPartition reports whether a leaf of Schema takes its values from the log.
func (v *View) IsPartition(leaf int) bool { return v.shape().partition[leaf] >= 0 }

// NumFiles counts the view's files.
func (v *View) NumFiles() int {
	if v.chosen == nil {
		return v.Snapshot.NumFiles()
	}
	n := 0
	for _, files := range v.chosen.files {
		n += len(files)
	}
	return n
}

// ShapeKey identifies the table, and how its files are read as the view's
// columns. With a File's Key it identifies that file's rows as the view has them.
func (v *View) ShapeKey() string { return v.shape().key }

// Key identifies the view's schema and rows, in their order. Versions that hold
// the same files have the same key.
func (v *View) Key() string { return v.key() }

func (v *View) digest() string {
	h := sha256.New()
	fmt.Fprintln(h, v.ShapeKey())
	for f := range v.Files() {
		fmt.Fprintf(h, "%q %q\n", f.Key(), f.Partition.Key)
	}
	return hex.EncodeToString(h.Sum(nil))
}

// Batches yields the view's rows, one file after another.
func (v *View) Batches(ctx context.Context) column.Batches {
	return func(yield func(*column.Batch, error) bool) {
		for f := range v.Files() {
			if !v.yieldFile(ctx, f, yield) {
				return
			}
		}
	}
}

func (v *View) yieldFile(ctx context.Context, f File, yield func(*column.Batch, error) bool) bool {
	r, err := v.Open(ctx, f)
	if err != nil {
		yield(nil, err)
		return false
	}
	defer r.Close()
	for g := range r.File.RowGroups() {
		for rows, err := range r.Read(ctx, g, ReadOptions{}) {
			if !yield(rows.Batch, err) || err != nil {
				return false
			}
		}
	}
	return true
}

// Count returns the number of rows. It reads footers, deletion vectors and the
// columns of a filter, and nothing else.
func (v *View) Count(ctx context.Context) (int64, error) {
	var total atomic.Int64
	files := slices.Collect(v.Files())
	err := inParallel(ctx, len(files), func(ctx context.Context, i int) error {
		r, err := v.Open(ctx, files[i])
		if err != nil {
			return err
		}
		defer r.Close()
		for g := range r.File.RowGroups() {
			n, err := r.Count(ctx, g)
			if err != nil {
				return err
			}
			total.Add(n)
		}
		return nil
	})
	return total.Load(), err
}

// inParallel runs do for 0 to n-1. It uses more goroutines than cores, because
// the work mostly waits for storage.
func inParallel(ctx context.Context, n int, do func(ctx context.Context, i int) error) error {
	return ahead.Each(ctx, n, max(16, ahead.Cores()), do)
}

func whole(files []delta.File) []File {
	out := make([]File, len(files))
	for i, f := range files {
		out[i].File = f
	}
	return out
}

func byPath(a, b File) int { return cmp.Compare(a.URI, b.URI) }
