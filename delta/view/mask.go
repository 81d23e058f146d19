package view

import (
	"cmp"
	"context"
	"math/bits"
	"slices"
	"sync"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"deltafs/delta/expr"
	"deltafs/delta/fault"
)

// maxGroupRows bounds what a damaged footer can make a mask allocate.
const maxGroupRows = 1 << 31

// mask says which rows of one row group a view keeps.
type mask struct {
	rows  int64
	count int64
	words []uint64 // a bit per kept row; nil when all or none are kept
}

// lazyMask is computed once, however many columns are read under it. A failure,
// which may be one caller's cancellation, is not remembered.
type lazyMask struct {
	sync.Mutex
	*mask
}

// Count returns how many rows of row group g are in the view.
func (r *Reader) Count(ctx context.Context, g int) (int64, error) {
	m, err := r.mask(ctx, g)
	if err != nil {
		return 0, r.view.Explain(r.file, err)
	}
	return m.count, nil
}

func (r *Reader) mask(ctx context.Context, g int) (m *mask, err error) {
	lazy := &r.masks[g]
	lazy.Lock()
	defer lazy.Unlock()
	if lazy.mask == nil {
		lazy.mask, err = r.buildMask(ctx, g)
	}
	return lazy.mask, err
}

func (r *Reader) buildMask(ctx context.Context, g int) (_ *mask, err error) {
	defer fault.Recover(&err, "a row group")
	rows, start := r.File.GroupRows(g), uint64(r.starts[g])
	if rows > maxGroupRows {
		return nil, fault.New(fault.TooLarge, "row group %d claims %d rows, and the limit is %d", g, rows, maxGroupRows)
	}
	m := &mask{rows: rows, count: rows}
	if r.file.Only != nil {
		words := m.blank()
		flip(words, r.file.Only, start, uint64(rows))
		m.set(words)
	}
	if r.Deleted != nil && m.count > 0 {
		words := m.blank()
		flip(words, r.Deleted, start, uint64(rows))
		for i := range words {
			words[i] = m.word(i) &^ words[i]
		}
		m.set(words)
	}
	for _, f := range r.file.filters {
		if m.count == 0 {
			break
		}
		if err := r.narrow(ctx, g, m, f.program); err != nil {
			return nil, err
		}
	}
	return m, nil
}

// narrow leaves in m the rows for which p is true. It never evaluates p on a row
// that is already hidden, where it might fail.
func (r *Reader) narrow(ctx context.Context, g int, m *mask, p *expr.Program) error {
	switch r.prune(g, p) {
	case expr.All:
		return nil
	case expr.None:
		m.count, m.words = 0, nil
		return nil
	}
	words := m.blank()
	var failure error
	err := r.scan(ctx, g, m, ReadOptions{Leaves: append([]int{}, p.Leaves()...), Positions: true}, func(rows Rows) bool {
		var selected []int32
		selected, failure = p.Select(rows.Batch)
		for _, row := range selected {
			i := rows.Positions[row] - r.starts[g]
			words[i/64] |= 1 << (i % 64)
		}
		return failure == nil
	})
	m.set(words)
	return cmp.Or(err, failure)
}

func (m *mask) blank() []uint64 { return make([]uint64, (m.rows+63)/64) }

// word returns the bits of rows 64i onward, in a mask that keeps some rows.
func (m *mask) word(i int) uint64 {
	if m.words != nil {
		return m.words[i]
	}
	return ^uint64(0) >> max(0, int64(i+1)*64-m.rows)
}

func (m *mask) set(words []uint64) {
	m.words, m.count = words, 0
	for _, w := range words {
		m.count += int64(bits.OnesCount64(w))
	}
	if m.count == 0 || m.count == m.rows {
		m.words = nil
	}
}

// flip toggles the bit of each member of set among the n positions from start.
func flip(words []uint64, set *roaring64.Bitmap, start, n uint64) {
	it := set.Iterator()
	it.AdvanceIfNeeded(start)
	for it.HasNext() {
		i := it.Next() - start
		if i >= n {
			return
		}
		words[i/64] ^= 1 << (i % 64)
	}
}

// appendKept appends the kept rows among the n from first, counting from first.
func (m *mask) appendKept(dst []int32, first int64, n int) []int32 {
	end := len(dst)
	dst = slices.Grow(dst, n)[:end+n]
	for at := 0; at < n; {
		row := first + int64(at)
		span := min(64-int(row%64), n-at)
		// Kept rows mostly come in long runs, so each turn takes a whole one.
		for w := m.word(int(row/64)) >> (row % 64) & (^uint64(0) >> (64 - span)); w != 0; w &= w + w&-w {
			start := bits.TrailingZeros64(w)
			run := dst[end : end+bits.TrailingZeros64(^(w>>start))]
			for i := range run {
				run[i] = int32(at + start + i)
			}
			end += len(run)
		}
		at += span
	}
	return dst[:end]
}

// positions returns the stored positions of the rows of f that are in the view.
func (v *View) positions(ctx context.Context, f File) (*roaring64.Bitmap, error) {
	r, err := v.Open(ctx, f)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	set := roaring64.New()
	var buffer []uint64
	for g := range r.File.RowGroups() {
		for rows, err := range r.Read(ctx, g, ReadOptions{Leaves: []int{}, Positions: true}) {
			if err != nil {
				return nil, err
			}
			buffer = buffer[:0]
			for _, p := range rows.Positions {
				buffer = append(buffer, uint64(p))
			}
			set.AddMany(buffer)
		}
	}
	set.RunOptimize()
	return set, nil
}
