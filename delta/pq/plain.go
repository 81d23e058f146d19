package pq

import (
	"encoding/binary"

	"github.com/parquet-go/parquet-go/format"

	"deltafs/delta/column"
	"deltafs/delta/fault"
	"deltafs/delta/schema"
)

var errBatchTooLarge = fault.New(fault.TooLarge, "a few rows hold more than %d GiB or %d values", maxBatchBytes>>30, maxBatchEntries)

// rawStorage says how a leaf's values are held before any conversion.
func rawStorage(e *format.SchemaElement) schema.Storage {
	switch e.Type.V {
	case format.Boolean, format.Int32, format.Float:
		return schema.I32
	case format.Int64, format.Double:
		return schema.I64
	default:
		return schema.Bytes
	}
}

// empty truncates v, keeping its memory.
func empty(v *column.Values) {
	v.I32, v.I64, v.Off, v.Data = v.I32[:0], v.I64[:0], append(v.Off[:0], 0), v.Data[:0]
}

// only returns v with just the slices of one storage.
func only(v *column.Values, storage schema.Storage) column.Values {
	switch storage {
	case schema.I32:
		return column.Values{I32: v.I32}
	case schema.I64:
		return column.Values{I64: v.I64}
	default:
		return column.Values{Off: v.Off, Data: v.Data}
	}
}

// decodePlain appends n values of any type but BOOLEAN, and returns the rest of data.
func decodePlain(dst *column.Values, data []byte, e *format.SchemaElement, n int) ([]byte, error) {
	width := valueWidth(e)
	if n*max(width, 1) > len(data) {
		return nil, errShortPage
	}
	switch {
	case rawStorage(e) == schema.I32:
		copy(bytesOf(extend(&dst.I32, n)), data)
	case rawStorage(e) == schema.I64:
		copy(bytesOf(extend(&dst.I64, n)), data)
	case len(dst.Data)+len(data) > maxBatchBytes:
		return nil, errBatchTooLarge
	case width == 0:
		return decodeByteArrays(dst, data, n)
	default:
		end := len(dst.Data)
		offsets := extend(&dst.Off, n)
		for i := range offsets {
			end += width
			offsets[i] = uint32(end)
		}
		dst.Data = append(dst.Data, data[:n*width]...)
	}
	return data[n*width:], nil
}

const short = column.Short

func decodeByteArrays(dst *column.Values, data []byte, n int) ([]byte, error) {
	offsets := extend(&dst.Off, n)
	data, alike := decodeAlike(dst, data, offsets)
	offsets, n = offsets[alike:], n-alike
	from, to := 0, len(dst.Data)
	out, in := dst.Data[:cap(dst.Data)], data[:len(data)+short]
	for i := range offsets {
		size := int(binary.LittleEndian.Uint32(in[from:]))
		from += 4
		if size > len(data)-from {
			return nil, errShortPage
		}
		if to+size+short > len(out) {
			// Room for the rest if they are alike, and not for a page that may hold many batches.
			out = room(out[:to], min((n-i)*min(size, 4*short)+size, len(data)-from)+short)
			out = out[:cap(out)]
		}
		if size <= short {
			column.CopyShort((*[short]byte)(out[to:]), (*[short]byte)(in[from:]))
		} else {
			copy(out[to:], in[from:from+size])
		}
		from, to = from+size, to+size
		offsets[i] = uint32(to)
	}
	dst.Data = out[:to]
	return data[from:], nil
}

// decodeAlike takes leading short values of one size, as ids and codes have. That
// is twice as fast, since finding a value needn't wait for the length of the last.
func decodeAlike(dst *column.Values, data []byte, offsets []uint32) (rest []byte, n int) {
	const most = short / 2
	in := data[:len(data)+short]
	size := int(binary.LittleEndian.Uint32(in))
	if size > most {
		return data, 0
	}
	offsets = offsets[:min(len(offsets), len(data)/(4+size))]
	from, to := 0, len(dst.Data)
	out := resize(dst.Data, to+size*len(offsets)+short)
	for ; n < len(offsets); n++ {
		value := (*[4 + most]byte)(in[from : from+4+most])
		if int(binary.LittleEndian.Uint32(value[:])) != size {
			break
		}
		*(*[most]byte)(out[to : to+most]) = [most]byte(value[4:])
		from, to = from+4+size, to+size
		offsets[n] = uint32(to)
	}
	dst.Data = out[:to]
	return data[from:], n
}

// longest returns the size of the longest of some byte values.
func longest(v *column.Values) int {
	var size uint32
	for i := 1; i < len(v.Off); i++ {
		size = max(size, v.Off[i]-v.Off[i-1])
	}
	return int(size)
}

// appendPlain encodes values of a leaf, none of them null, as l stores them.
func (l *Layout) appendPlain(dst []byte, v *column.Values) []byte {
	n := v.Len()
	switch kind := l.Element.Type.V; {
	case n == 0:
	case l.form == formMillis:
		for _, micros := range v.I64 {
			dst = binary.LittleEndian.AppendUint64(dst, uint64(floorDiv(micros, 1000)))
		}
	case l.form == formInt96:
		for _, micros := range v.I64 {
			day, ofDay := column.SplitMicros(micros)
			dst = binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint64(dst, uint64(ofDay*1000)), uint32(day+unixJulianDay))
		}
	case l.form != formDirect:
		for i := range n {
			dst = l.appendDecimal(dst, decimalAt(v, i))
		}
	case kind == format.ByteArray:
		return appendByteArrays(dst, v)
	default:
		return append(append(room(dst, v.Size()), bytesOf(v.I32)...), bytesOf(v.I64)...)
	}
	return dst
}

func decimalAt(v *column.Values, i int) column.Int128 {
	switch {
	case len(v.I32) > 0:
		return column.Int128Of(int64(v.I32[i]))
	case len(v.I64) > 0:
		return column.Int128Of(v.I64[i])
	default:
		return column.Int128From(v.Bytes(i))
	}
}

func (l *Layout) appendDecimal(dst []byte, x column.Int128) []byte {
	width := int(l.Element.TypeLength.V)
	switch l.Element.Type.V {
	case format.Int32:
		return binary.LittleEndian.AppendUint32(dst, uint32(x.Lo))
	case format.Int64:
		return binary.LittleEndian.AppendUint64(dst, x.Lo)
	case format.ByteArray:
		dst, width = binary.LittleEndian.AppendUint32(dst, wideSize), wideSize
	default:
	}
	for ; width > wideSize; width-- {
		dst = append(dst, byte(x.Hi>>63))
	}
	var wide [wideSize]byte
	return append(dst, x.AppendBytes(wide[:0])[wideSize-width:]...)
}

func appendByteArrays(dst []byte, v *column.Values) []byte {
	to, in, from := len(dst), v.Data, int(v.Off[0])
	out := resize(dst, to+v.Size()+short)
	for _, end := range v.Off[1:] {
		size := int(end) - from
		place := (*[4 + short]byte)(out[to : to+4+short])
		binary.LittleEndian.PutUint32(place[:], uint32(size))
		if size <= short && from+short <= len(in) {
			column.CopyShort((*[short]byte)(place[4:]), (*[short]byte)(in[from:from+short]))
		} else {
			copy(out[to+4:], in[from:end])
		}
		from, to = int(end), to+4+size
	}
	return out[:to]
}
