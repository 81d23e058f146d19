package pq

import (
	"encoding/binary"
	"hash/crc32"
	"math"
	"slices"

	"github.com/golang/snappy"
	"github.com/klauspost/compress/s2"
	"github.com/parquet-go/bitpack"
	"github.com/parquet-go/parquet-go/encoding/rle"
	"github.com/parquet-go/parquet-go/format"

	"deltafs/delta/column"
	"deltafs/delta/schema"
)

// maxBoundSize is the longest bound that a footer is given, as in parquet-java.
const maxBoundSize = 4096

func (e *ChunkEncoder) flushPage(w *scratch) {
	if e.entries == 0 {
		return
	}
	w.page = w.page[:0]
	w.appendLevels(e.rep, e.leaf.MaxRep)
	w.appendLevels(e.def, e.maxDef)
	h := pageHeader{kind: format.DataPage, values: e.entries, encoding: format.Plain}
	switch {
	case e.leaf.Type.Kind == schema.Bool:
		w.page = appendPacked(w.page, e.codes, 1)
	case e.coding:
		h.encoding = plainDictionary
		w.page = appendCodes(append(w.page, byte(e.codeWidth())), e.codes, e.codeWidth())
	default:
		w.page = append(w.page, e.plain...)
	}
	e.pages.add(w, h)
	e.entries, e.def, e.rep, e.codes, e.plain = 0, e.def[:0], e.rep[:0], e.codes[:0], e.plain[:0]
}

func (w *scratch) appendLevels(levels []uint8, highest uint8) {
	if highest == 0 {
		return
	}
	// It fails only for a width past 8 bits.
	w.runs, _ = (&rle.Encoding{BitWidth: int(levelWidth(highest))}).EncodeLevels(w.runs[:0], levels)
	w.page = append(binary.LittleEndian.AppendUint32(w.page, uint32(len(w.runs))), w.runs...)
}

func appendPacked(dst []byte, values []int32, width uint) []byte {
	start, size := len(dst), (len(values)+7)/8*int(width)
	dst = resize(dst, start+size+padding)
	clear(dst[start:])
	bitpack.Pack(dst[start:], values, width)
	return dst[:start+size]
}

// appendCodes writes codes as runs. Only long repeats get one of their own,
// since short runs slow readers down and Snappy shrinks them anyway.
func appendCodes(dst []byte, codes []int32, width uint) []byte {
	const minRepeat = 24
	literal := func(codes []int32) {
		if len(codes) > 0 {
			dst = appendPacked(binary.AppendUvarint(dst, uint64(len(codes)+7)/8<<1|1), codes, width)
		}
	}
	start := 0
	for i := 0; i+minRepeat <= len(codes); {
		code, end := codes[i], i+1
		if codes[i+minRepeat-1] == code && codes[i+minRepeat/2] == code {
			for end < len(codes) && codes[end] == code {
				end++
			}
		}
		if end-i < minRepeat {
			i += 8
			continue
		}
		literal(codes[start:i])
		dst = binary.LittleEndian.AppendUint32(binary.AppendUvarint(dst, uint64(end-i)<<1), uint32(code))
		dst = dst[:len(dst)-4+int(width+7)/8]
		start, i = end, end
	}
	literal(codes[start:])
	return dst
}

// pageList is the finished pages of a chunk, the dictionary's first.
type pageList struct {
	dense                 bool
	pages                 [][]byte
	stored, size, entries int64
	dictionarySize        int64
	coded, plain          int32
}

// add compresses w.page.
func (l *pageList) add(w *scratch, h pageHeader) {
	if l.dense {
		w.packed = snappy.Encode(w.packed[:cap(w.packed)], w.page)
	} else {
		w.packed = s2.EncodeSnappy(w.packed[:cap(w.packed)], w.page)
	}
	h.size = len(w.page)
	l.addCompressed(w, h, w.packed)
}

func (l *pageList) addCompressed(w *scratch, h pageHeader, stored []byte) {
	h.storedSize, h.crc = len(stored), crc32.ChecksumIEEE(stored)
	w.runs = h.appendTo(w.runs[:0])
	page := append(w.runs[:len(w.runs):len(w.runs)], stored...)
	l.stored += int64(len(page))
	l.size += int64(len(w.runs) + h.size)
	if h.kind == format.DictionaryPage {
		l.pages, l.dictionarySize = slices.Insert(l.pages, 0, page), int64(len(page))
		return
	}
	l.pages, l.entries = append(l.pages, page), l.entries+int64(h.values)
	if h.encoding == format.Plain {
		l.plain++
	} else {
		l.coded++
	}
}

func (l *pageList) describe() format.ColumnMetaData {
	meta := format.ColumnMetaData{
		Codec: format.Snappy, Encoding: []format.Encoding{format.RLE}, NumValues: l.entries,
		TotalUncompressedSize: l.size, TotalCompressedSize: l.stored, DataPageOffset: l.dictionarySize,
	}
	if l.dictionarySize > 0 {
		meta.DictionaryPageOffset = encodedDictionary
		meta.Encoding = append(meta.Encoding, plainDictionary)
		meta.EncodingStats = []format.PageEncodingStats{
			{PageType: format.DictionaryPage, Encoding: plainDictionary, Count: 1},
			{PageType: format.DataPage, Encoding: plainDictionary, Count: l.coded},
		}
	}
	if l.plain > 0 {
		meta.Encoding = append(meta.Encoding, format.Plain)
		meta.EncodingStats = append(meta.EncodingStats, format.PageEncodingStats{PageType: format.DataPage, Encoding: format.Plain, Count: l.plain})
	}
	return meta
}

// statistics spells s for a footer. A chunk with a NaN gets no bounds, since
// engines that sort NaN highest would skip it wrongly.
func (l *Layout) statistics(leaf *schema.Leaf, s column.Stats) format.Statistics {
	out := format.Statistics{NullCount: s.Nulls}
	if s.Min.Null || s.NaN || l.form == formInt96 || max(len(s.Min.Bytes), len(s.Max.Bytes)) > maxBoundSize {
		return out
	}
	if kind := leaf.Type.Kind; kind.Floating() {
		if s.Min.Float(kind) == 0 {
			s.Min = column.FloatValue(kind, math.Copysign(0, -1))
		}
		if s.Max.Float(kind) == 0 {
			s.Max = column.Value{}
		}
	}
	spell := func(bound column.Value) []byte {
		var one column.Values
		one.Append(leaf.Storage, bound)
		plain := l.appendPlain(nil, &one)
		if l.Element.Type.V == format.ByteArray {
			return plain[4:]
		}
		return plain[:valueWidth(&l.Element)]
	}
	out.MinValue, out.MaxValue = spell(s.Min), spell(s.Max)
	out.Min, out.Max = out.MinValue, out.MaxValue
	return out
}
