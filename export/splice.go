package export

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"

	"github.com/parquet-go/parquet-go/format"

	"deltafs/cache"
	"deltafs/delta/ahead"
	"deltafs/delta/pq"
	"deltafs/delta/schema"
	"deltafs/delta/view"
)

// spliceVersion is part of every cache key. Raise it whenever the same rows
// would be laid out in other bytes.
const spliceVersion = 1

// encodeAhead is about how many stored bytes are re-encoded before the results
// are passed on, which bounds the memory of a stream.
const encodeAhead = 64 << 20

// splicer makes one Parquet file out of the row groups of a view's files. A
// stored chunk is used as it is if all its rows are wanted and it fits the
// layout. Any other is encoded anew.
type splicer struct {
	view    *view.View
	cache   *cache.Cache
	footers *pq.FooterEncoder
	columns []splicedColumn
	// streaming hands on the bytes of every new chunk, and doesn't cache them.
	streaming bool
}

// splicedColumn is one leaf of the output.
type splicedColumn struct {
	leaf   *schema.Leaf // in the view's schema
	layout *pq.Layout
	// key identifies the column's chunks among those of one row group.
	key string
}

// part is one chunk of the output: a range of a stored file, or a new chunk.
type part struct {
	chunkID
	reader         *view.Reader
	offset, length int64         // until a new chunk is encoded, of the stored one, if any
	encoded        *encodedChunk // nil for a stored range
}

// chunkID names a chunk by the indexes of its file, stored row group and column.
type chunkID struct{ file, group, column int }

func newSplicer(v *view.View, served *schema.Schema, leaves []int, elements []format.SchemaElement, c *cache.Cache) (*splicer, error) {
	layouts, err := pq.Layouts(elements, served)
	if err != nil {
		return nil, err
	}
	h := sha256.New()
	fmt.Fprintln(h, pq.EncoderVersion, spliceVersion, v.ShapeKey())
	for i := range elements {
		fmt.Fprintf(h, "%q %v %s\n", elements[i].Name, elements[i].RepetitionType.V, typeName(&elements[i]))
	}
	key := hex.EncodeToString(h.Sum(nil)[:16])
	s := &splicer{view: v, cache: c}
	if s.footers, err = pq.NewFooterEncoder(elements); err != nil {
		return nil, err
	}
	for i, layout := range layouts {
		if layout != nil {
			s.columns = append(s.columns, splicedColumn{v.Schema.Leaves[leaves[i]], layout, fmt.Sprint(key, "/", i)})
		}
	}
	return s, nil
}

// output is a file that is being spliced. Its caller supplies the leading magic
// and the footer.
type output struct {
	*splicer
	emit   func(context.Context, part) error
	offset int64
	groups []format.RowGroup
	// derived is true once any chunk has been encoded.
	derived bool
}

// pendingGroup is a row group whose chunks have been decided on.
type pendingGroup struct {
	rows  int64
	parts []part
}

func (s *splicer) output(emit func(context.Context, part) error) *output {
	return &output{splicer: s, emit: emit, offset: int64(len(pq.Magic))}
}

// addFiles appends the rows of files, the first of which has the index first.
func (o *output) addFiles(ctx context.Context, first int, files []view.File, readers []*view.Reader) error {
	if err := o.examine(ctx, files, readers); err != nil {
		return err
	}
	var (
		pending []pendingGroup
		bytes   int64
	)
	for i, r := range readers {
		for g := range r.File.RowGroups() {
			rows, err := r.Count(ctx, g)
			if err != nil {
				return err
			}
			if rows == 0 {
				continue
			}
			pending = append(pending, pendingGroup{rows, o.choose(r, first+i, g, rows)})
			if bytes += r.File.GroupSize(g); o.streaming && bytes >= encodeAhead {
				if err := o.flush(ctx, pending, first, files); err != nil {
					return err
				}
				pending, bytes = nil, 0
			}
		}
	}
	return o.flush(ctx, pending, first, files)
}

// examine works out in parallel what decides which chunks can be copied: masks,
// and whether times in a legacy calendar need converting. Readers keep both.
func (o *output) examine(ctx context.Context, files []view.File, readers []*view.Reader) error {
	var work []func(context.Context) error
	for i, r := range readers {
		if !files[i].Masked() {
			work = append(work, func(ctx context.Context) error {
				return o.view.Explain(files[i], r.Binding.CheckCalendar(ctx))
			})
			continue
		}
		for g := range r.File.RowGroups() {
			work = append(work, func(ctx context.Context) error {
				_, err := r.Count(ctx, g)
				return err
			})
		}
	}
	return ahead.Each(ctx, len(work), ahead.Cores(), func(ctx context.Context, i int) error { return work[i](ctx) })
}

func (o *output) choose(r *view.Reader, file, g int, rows int64) []part {
	parts := make([]part, len(o.columns))
	for i, c := range o.columns {
		p := &parts[i]
		p.chunkID, p.reader = chunkID{file, g, i}, r
		leaf := r.StoredLeaf(c.leaf.Index)
		if leaf >= 0 && r.Binding.Leaf(leaf).Stored >= 0 {
			p.offset, p.length = r.File.Chunk(g, r.Binding.Leaf(leaf).Stored)
		}
		if rows != r.File.GroupRows(g) || leaf < 0 || !r.Binding.Copyable(leaf, c.layout) {
			p.encoded, o.derived = new(encodedChunk), true
		}
	}
	return parts
}

// flush encodes the new chunks of some row groups in parallel, and then emits
// all their chunks in order.
func (o *output) flush(ctx context.Context, pending []pendingGroup, first int, files []view.File) error {
	if err := o.deriveAll(ctx, pending, first, files); err != nil {
		return err
	}
	for _, g := range pending {
		chunks := make([]format.ColumnChunk, len(g.parts))
		for i, p := range g.parts {
			c, r := o.columns[i], p.reader
			if p.encoded != nil {
				chunks[i].MetaData, p.length = p.encoded.Meta, p.encoded.Length
			} else {
				chunks[i] = r.File.Meta.RowGroups[p.group].Columns[r.Binding.Leaf(r.StoredLeaf(c.leaf.Index)).Stored]
			}
			chunks[i] = c.layout.Place(chunks[i], o.offset)
			if err := o.emit(ctx, p); err != nil {
				return err
			}
			o.offset += p.length
		}
		o.groups = append(o.groups, format.RowGroup{Columns: chunks, NumRows: g.rows})
	}
	return nil
}

// deriveAll starts with the largest chunks, so that the cores finish together.
func (o *output) deriveAll(ctx context.Context, pending []pendingGroup, first int, files []view.File) error {
	type job struct {
		part
		fileKey string
	}
	var work []job
	for _, g := range pending {
		key := files[g.parts[0].file-first].Key()
		for _, p := range g.parts {
			if p.encoded != nil {
				work = append(work, job{p, key})
			}
		}
	}
	slices.SortStableFunc(work, func(a, b job) int { return cmp.Compare(b.length, a.length) })
	return ahead.Each(ctx, len(work), ahead.Cores(), func(ctx context.Context, i int) error {
		return o.derive(ctx, work[i].part, work[i].fileKey)
	})
}

func (o *output) footer() ([]byte, error) { return o.footers.Footer(o.groups) }
