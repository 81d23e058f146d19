package pq

import (
	"encoding/binary"
	"errors"

	"github.com/parquet-go/bitpack"

	"deltafs/delta/column"
)

var errShortPage = errors.New("a page holds fewer values than it claims")

// hybrid streams the format's mix of run-length and bit-packed runs, so that a
// page of any length is read in batch-sized pieces.
type hybrid struct {
	data  []byte // followed by padding
	width uint

	repeats int // left in a run of value
	value   int32
	packed  int     // left in a bit-packed run, which starts data
	spare   []int32 // unpacked from a group of eight, and not yet read
	group   [8]int32
}

func (h *hybrid) reset(data []byte, width uint) { *h = hybrid{data: data, width: width} }

func (h *hybrid) nextRun() error {
	for h.repeats == 0 && h.packed == 0 && len(h.spare) == 0 {
		header, n := binary.Uvarint(h.data)
		if n <= 0 || header > 1<<32 {
			return errShortPage
		}
		h.data = h.data[n:]
		count := int(header >> 1)
		switch size := int(h.width+7) / 8; {
		case header&1 == 1 && h.width == 0:
			h.repeats, h.value = 8*count, 0
		case header&1 == 1:
			// Some writers cut the last group short.
			h.packed = min(8*count, 8*len(h.data)/int(h.width))
		case size > len(h.data):
			return errShortPage
		default:
			var value [4]byte
			copy(value[:], h.data[:size])
			h.repeats, h.value, h.data = count, int32(binary.LittleEndian.Uint32(value[:])), h.data[size:]
		}
	}
	return nil
}

func (h *hybrid) read(dst []int32) error {
	for len(dst) > 0 {
		if err := h.nextRun(); err != nil {
			return err
		}
		var n int
		switch {
		case h.repeats > 0:
			n = min(h.repeats, len(dst))
			column.Fill(dst[:n], h.value)
			h.repeats -= n
		case len(h.spare) > 0:
			n = copy(dst, h.spare)
			h.spare = h.spare[n:]
		case min(h.packed, len(dst)) >= 8:
			n = min(h.packed, len(dst)) &^ 7
			h.unpack(dst[:n])
		default:
			h.spare = h.group[:min(h.packed, 8)]
			h.unpack(h.spare)
		}
		dst = dst[n:]
	}
	return nil
}

func (h *hybrid) unpack(dst []int32) {
	bitpack.Unpack(dst, h.data, h.width)
	h.data = h.data[(len(dst)*int(h.width)+7)/8:]
	h.packed -= len(dst)
}

var errLevel = errors.New("a level is past its column's highest")

// levels reads levels up to highest, and counts those equal to it.
func (h *hybrid) levels(dst []uint8, highest uint8, scratch *[512]int32) (count int, err error) {
	for len(dst) > 0 {
		if err := h.nextRun(); err != nil {
			return 0, err
		}
		n := min(h.repeats, len(dst))
		if n > 0 {
			if h.value > int32(highest) {
				return 0, errLevel
			}
			if h.value == int32(highest) {
				count += n
			}
			column.Fill(dst[:n], uint8(h.value))
			h.repeats -= n
		} else {
			n = min(h.packed+len(h.spare), len(dst), len(scratch))
			if err := h.read(scratch[:n]); err != nil {
				return 0, err
			}
			var over int32
			out := dst[:n]
			for i, level := range scratch[:n] {
				out[i] = uint8(level)
				over |= int32(highest) - level
				count += int(uint32(int32(highest)-level-1) >> 31)
			}
			if over < 0 {
				return 0, errLevel
			}
		}
		dst = dst[n:]
	}
	return count, nil
}

// fromBitPacked respells n levels in the deprecated BIT_PACKED encoding, which
// puts the most significant bit first, as one bit-packed run.
func fromBitPacked(data []byte, n int, width uint) []byte {
	run := binary.AppendUvarint(make([]byte, 0, len(data)+2*padding), uint64(n+7)/8<<1|1)
	out := extend(&run, len(data))
	w := int(width)
	for bit := range n * w {
		to := bit - bit%w + w - 1 - bit%w
		out[to/8] |= data[bit/8] >> (7 - bit%8) & 1 << (to % 8)
	}
	return run
}
