package optimize

import (
	"math/bits"
	"slices"

	"deltafs/delta/column"
)

// cell is a stretch of the curve that makes about one row group.
type cell struct {
	start   uint32 // the first place in it
	newFile bool
}

// cutCells divides the curve, given the sorted places of a sample and how many
// of them make a file and a row group.
func cutCells(sample []uint32, perFile, perGroup int) []cell {
	var cells []cell
	// Neighbours that aren't two halves of one box have wide bounds together,
	// so files are joined only to get rid of a small one.
	for _, file := range cut(sample, perFile, perFile/4) {
		for i, group := range cut(file, perGroup, perGroup) {
			cells = append(cells, cell{group[0], i == 0})
		}
	}
	cells[0].start = 0
	return cells
}

// cut halves the box around sorted places until each part has at most limit of
// them, or only one value. It then joins any part below least to a neighbour.
func cut(places []uint32, limit, least int) [][]uint32 {
	var parts [][]uint32
	var halve func(lo, hi int)
	halve = func(lo, hi int) {
		if differ := places[lo] ^ places[hi-1]; hi-lo > limit && differ != 0 {
			below := uint32(1)<<(bits.Len32(differ)-1) - 1
			middle, _ := slices.BinarySearch(places[lo:hi], places[hi-1]&^below)
			halve(lo, lo+middle)
			halve(lo+middle, hi)
		} else if n := len(parts) - 1; n >= 0 && min(len(parts[n]), hi-lo) < least && len(parts[n])+hi-lo <= limit {
			parts[n] = places[lo-len(parts[n]) : hi]
		} else {
			parts = append(parts, places[lo:hi])
		}
	}
	halve(0, len(places))
	return parts
}

// placeSorter sorts rows by place, keeping the order of those in the same place.
type placeSorter struct {
	pairs, spare []uint64 // a place, then its row
	rows         []int32
}

// sort sorts places, and returns the row that each came from.
func (s *placeSorter) sort(places []uint32) []int32 {
	const digit = 11
	from, to := column.Sized(s.pairs, len(places)), column.Sized(s.spare, len(places))
	var differ uint32
	for row, place := range places {
		from[row] = uint64(place)<<32 | uint64(row)
		differ |= place ^ places[0]
	}
	for shift := bits.TrailingZeros32(differ); shift < bits.Len32(differ); shift += digit {
		var starts [1 << digit]int32
		for _, pair := range from {
			starts[pair>>(32+shift)&(1<<digit-1)]++
		}
		var total int32
		for i, count := range starts {
			starts[i], total = total, total+count
		}
		for _, pair := range from {
			start := &starts[pair>>(32+shift)&(1<<digit-1)]
			to[*start] = pair
			*start++
		}
		from, to = to, from
	}
	s.pairs, s.spare, s.rows = from, to, column.Sized(s.rows, len(places))
	for i, pair := range from {
		places[i], s.rows[i] = uint32(pair>>32), int32(pair)
	}
	return s.rows
}
