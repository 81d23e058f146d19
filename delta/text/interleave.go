package text

import "slices"

// stride is how much is copied at once. Copying past the end of a short cell is
// cheaper than a call, and the rest of the row overwrites the excess.
const stride = 16

// A move says where to copy a cell from and to.
type move struct{ from, to int }

// copyStrides copies a stride for each move, in order.
func copyStrides(dst, src []byte, moves []move) {
	dst, src = slices.Clip(dst), slices.Clip(src)
	for _, m := range moves {
		*(*[stride]byte)(dst[m.to : m.to+stride]) = *(*[stride]byte)(src[m.from : m.from+stride])
	}
}

const (
	// tileRows is how many rows are put together at a time, within the processor's cache.
	tileRows = 64
	// shortCell is the longest cell that is copied in strides.
	shortCell = 4 * stride
)

// A tile puts rows together a column at a time, so that no copy waits for the
// length of the one before. Its rows lie shortCell apart, which takes any excess.
type tile struct {
	text    []byte
	moves   []move // column by column
	longest []int  // of each column's cells
	starts  [tileRows]int
	sizes   [tileRows]int
}

// interleave appends the rows.
func (t *tile) interleave(dst []byte, l *rowLayout, columns []cells, rows int) []byte {
	for first := 0; first < rows; first += tileRows {
		n := min(tileRows, rows-first)
		t.plan(l, columns, first, n)
		starts, before := t.starts[:n], l.start
		for i := range columns {
			moves := t.moves[i*n:][:n]
			placeBefore(t.text, moves, starts, before)
			columns[i].place(t.text, moves, first, t.longest[i])
			before = l.after[i]
		}
		for i, start := range starts {
			dst = append(dst, t.text[start:start+t.sizes[i]]...)
			for _, c := range before { //nolint:staticcheck // a byte or two: append would call memmove
				dst = append(dst, c)
			}
		}
	}
	return dst
}

// plan finds where n rows start and, from there, their cells.
func (t *tile) plan(l *rowLayout, columns []cells, first, n int) {
	t.moves, t.longest = slices.Grow(t.moves[:0], n*len(columns))[:n*len(columns)], t.longest[:0]
	sizes, before := t.sizes[:n], l.start
	clear(sizes)
	for i := range columns {
		t.longest = append(t.longest, columns[i].measure(t.moves[i*n:][:n], sizes, first, len(before)))
		before = l.after[i]
	}
	end := 0
	for i, size := range sizes {
		t.starts[i] = end
		end += size + shortCell
	}
	t.text = slices.Grow(t.text[:0], end)[:end]
}

// measure adds a gap and then a cell to each row's size, and returns the longest cell.
func (c *cells) measure(moves []move, sizes []int, first, gap int) (longest int) {
	sizes = sizes[:len(moves)]
	switch off, width := c.off, c.width; {
	case width > 0:
		for i, code := range c.codes[first:][:len(moves)] {
			to := sizes[i] + gap
			moves[i], sizes[i] = move{int(code) * width, to}, to+width
		}
		return width
	case c.codes != nil:
		for i, code := range c.codes[first:][:len(moves)] {
			from, to := int(off[code]), sizes[i]+gap
			size := int(off[code+1]) - from
			moves[i], sizes[i], longest = move{from, to}, to+size, max(longest, size)
		}
	default:
		from := int(off[first])
		for i, end := range off[first+1:][:len(moves)] {
			size, to := int(end)-from, sizes[i]+gap
			moves[i], sizes[i], longest = move{from, to}, to+size, max(longest, size)
			from = int(end)
		}
	}
	return longest
}

// placeBefore makes moves count from the tile's start, and writes text ahead of each.
func placeBefore(out []byte, moves []move, starts []int, text []byte) {
	starts = starts[:len(moves)]
	if len(text) == 1 {
		separator := text[0]
		for i, start := range starts {
			to := start + moves[i].to
			moves[i].to, out[to-1] = to, separator
		}
		return
	}
	for i, start := range starts {
		moves[i].to += start
		copy(out[moves[i].to-len(text):], text)
	}
}

// place copies each cell from first on to its row.
func (c *cells) place(out []byte, moves []move, first, longest int) {
	// Without codes the last cell is the furthest; a dictionary's have shortCell to spare.
	if longest > shortCell || c.codes == nil && moves[len(moves)-1].from+shortCell > len(c.data) {
		for i, m := range moves {
			copy(out[m.to:], c.text(first+i))
		}
		return
	}
	for done := 0; done < longest; done += stride {
		copyStrides(out[done:], c.data[done:], moves)
	}
}
