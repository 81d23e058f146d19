package text

// stride is how much is copied at once. Copying past the end of a short cell is
// cheaper than a call, and the rest of the row overwrites the excess.
const stride = 16

func copyStride(dst []byte, to int, src []byte, from int) {
	*(*[stride]byte)(dst[to : to+stride]) = *(*[stride]byte)(src[from : from+stride])
}

// tileRows is how many rows are put together at a time, within the processor's cache.
const tileRows = 128

// interleave writes the rows into out, which is exactly their size. It works a
// column at a time, so that no copy waits for the length of the one before.
func (l *rowLayout) interleave(out []byte, columns []cells, rows int) {
	var places [tileRows]place
	at := 0
	for first := 0; first < rows; first += tileRows {
		tile := places[:min(tileRows, rows-first)]
		clear(tile)
		for i := range columns {
			columns[i].measure(tile, first)
		}
		for i := range tile {
			end := at + l.fixed + tile[i].end
			tile[i], at = place{at, end}, end
		}
		placeText(out, tile, l.start)
		for i := range columns {
			if after := l.after[i]; len(after) == 1 {
				columns[i].place(out, tile, first, after[0], 1)
			} else {
				columns[i].place(out, tile, first, 0, 0)
				placeText(out, tile, after)
			}
		}
	}
}

// place is where a row's next cell goes, and where the row ends.
type place struct{ next, end int }

func placeText(out []byte, tile []place, text []byte) {
	if len(text) == 0 {
		return
	}
	for i := range tile {
		copy(out[tile[i].next:], text)
		tile[i].next += len(text)
	}
}

// measure adds the length of each cell from first on to its row's end.
func (c *cells) measure(tile []place, first int) {
	switch off, width := c.off, c.width; {
	case width > 0:
		for i := range tile {
			tile[i].end += width
		}
	case c.codes != nil:
		for i, code := range c.codes[first : first+len(tile)] {
			tile[i].end += int(off[code+1] - off[code])
		}
	default:
		off = off[first : first+len(tile)+1]
		for i := range tile {
			tile[i].end += int(off[i+1] - off[i])
		}
	}
}

// place copies each cell from first on to its row, and then the separator if gap is 1.
func (c *cells) place(out []byte, tile []place, first int, separator byte, gap int) {
	off, data, codes, width := c.off, c.data, c.codes, c.width
	for i := range tile {
		slot := first + i
		if codes != nil {
			slot = int(codes[slot])
		}
		lo, hi, row := slot*width, (slot+1)*width, tile[i]
		if width == 0 {
			lo, hi = int(off[slot]), int(off[slot+1])
		}
		end := row.next + hi - lo
		switch n := hi - lo; {
		case n <= stride && lo+stride <= len(data) && row.next+stride <= row.end:
			copyStride(out, row.next, data, lo)
		case n >= stride && n <= 2*stride:
			copyStride(out, row.next, data, lo)
			copyStride(out, end-stride, data, hi-stride)
		default:
			copy(out[row.next:end], data[lo:hi])
		}
		out[end] = separator // with no gap, what follows the cell overwrites it
		tile[i].next = end + gap
	}
}
