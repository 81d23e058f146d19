package cached

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sort"
	"strings"

	"deltafs/delta/fault"
	"deltafs/delta/pq"
)

// layout is a Parquet file's column chunks, by offset. Any other file has none.
type layout []chunk

type chunk struct {
	off, end int64
	column   string
	group    int // the index of the first chunk of its row group
}

// after returns the index of the first chunk that ends after off.
func (l layout) after(off int64) int {
	return sort.Search(len(l), func(i int) bool { return l[i].end > off })
}

// footerSource reads for readLayout, which must not count as a reader's demand.
type footerSource struct{ *reader }

func (s footerSource) ReadAt(ctx context.Context, p []byte, off int64) (int, error) {
	return s.read(ctx, p, off)
}

// layout returns r's layout. It only guides prefetching, so a failure gives none.
func (r *reader) layout(ctx context.Context) layout {
	if l, ok := r.opener.layouts.Get(r.id); ok {
		return l
	}
	l, err := readLayout(ctx, footerSource{r})
	if err == nil || errors.Is(err, fault.Corrupt) {
		r.opener.layouts.Add(r.id, l)
	}
	return l
}

func readLayout(ctx context.Context, source pq.Source) (l layout, err error) {
	defer fault.Recover(&err, "the footer")
	file, err := pq.Open(ctx, source)
	if err != nil {
		return nil, err
	}
	var names []string
	var chunks layout
	for g, group := range file.Meta.RowGroups {
		first := len(chunks)
		for i := range group.Columns {
			if i == len(names) {
				names = append(names, strings.Clone(strings.Join(group.Columns[i].MetaData.PathInSchema, "."))) // not to hold the footer
			}
			off, length := file.Chunk(g, i)
			chunks = append(chunks, chunk{off, off + length, names[i], first})
		}
	}
	slices.SortStableFunc(chunks, func(a, b chunk) int { return cmp.Compare(a.off, b.off) })
	return chunks, nil
}
