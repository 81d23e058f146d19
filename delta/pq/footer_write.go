package pq

import (
	"encoding/binary"

	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"deltafs/delta/fault"
)

// Old readers parse a writer's name in this shape, and drop the statistics of
// a file whose name they can't parse.
const (
	createdBySplice = "deltafs-splice version 1.0.0 (build 0)"
	createdByWriter = "deltafs version 1.0.0 (build 0)"
)

var typeOrder = format.ColumnOrder{Value: new(format.TypeDefinedOrder)}

// Metadata returns the footer of a file made of the given row groups, which
// need only their Columns and NumRows.
func Metadata(elements []format.SchemaElement, groups []format.RowGroup) *format.FileMetaData {
	meta := &format.FileMetaData{Version: 1, Schema: elements, RowGroups: groups, CreatedBy: createdBySplice}
	for i := 1; i < len(elements); i++ {
		if isLeaf(&elements[i]) {
			meta.ColumnOrders = append(meta.ColumnOrders, typeOrder)
		}
	}
	for i := range groups {
		g := &groups[i]
		g.TotalByteSize, g.TotalCompressedSize = 0, 0
		for c := range g.Columns {
			chunk := &g.Columns[c].MetaData
			if start := chunkStart(chunk); c == 0 || start < g.FileOffset {
				g.FileOffset = start
			}
			g.TotalByteSize += chunk.TotalUncompressedSize
			g.TotalCompressedSize += chunk.TotalCompressedSize
		}
		meta.NumRows += g.NumRows
	}
	return meta
}

// Relocate describes a stored or newly encoded chunk once its bytes start at offset.
func Relocate(chunk format.ColumnChunk, offset int64) format.ColumnChunk {
	meta := chunk.MetaData
	start := chunkStart(&meta)
	// An encoder's chunk starts at 0, which the format can't tell from no dictionary page.
	if meta.DictionaryPageOffset == encodedDictionary {
		start = 0
	}
	meta.DictionaryPageOffset = 0
	if meta.DataPageOffset > start {
		meta.DictionaryPageOffset = offset
	}
	meta.DataPageOffset = offset + max(meta.DataPageOffset-start, 0)
	return format.ColumnChunk{MetaData: meta}
}

// encodedDictionary is the DictionaryPageOffset of a chunk not yet placed in a file.
const encodedDictionary = -1

// Footer encodes the end of a file: its metadata, their length and Magic. It
// writes the fields that ParseFooter reads.
func Footer(meta *format.FileMetaData) ([]byte, error) {
	e, err := NewFooterEncoder(meta.Schema)
	if err != nil {
		return nil, err
	}
	return e.encode(meta)
}

func (e *FooterEncoder) encode(meta *format.FileMetaData) ([]byte, error) {
	w := thriftWriter{data: make([]byte, 0, 4*len(e.schema.thrift))}
	w.int32(1, meta.Version)
	w.list(2, thrift.STRUCT, len(meta.Schema))
	w.data = append(w.data, e.schema.thrift...)
	w.int64(3, meta.NumRows)
	w.list(4, thrift.STRUCT, len(meta.RowGroups))
	for i := range meta.RowGroups {
		w.element(func() { w.rowGroup(&meta.RowGroups[i]) })
		if len(w.data) > MaxFooterSize {
			return nil, fault.New(fault.TooLarge, "the Parquet footer of %d row groups would pass the limit of %d MiB",
				len(meta.RowGroups), MaxFooterSize>>20)
		}
	}
	if len(meta.KeyValueMetadata) > 0 {
		w.list(5, thrift.STRUCT, len(meta.KeyValueMetadata))
		for _, kv := range meta.KeyValueMetadata {
			w.element(func() {
				w.string(1, kv.Key)
				w.string(2, kv.Value)
			})
		}
	}
	w.string(6, meta.CreatedBy)
	if len(meta.ColumnOrders) > 0 {
		w.list(7, thrift.STRUCT, len(meta.ColumnOrders))
		for range meta.ColumnOrders {
			w.element(func() { w.group(1, func() {}) })
		}
	}
	w.data = append(w.data, 0)
	return append(binary.LittleEndian.AppendUint32(w.data, uint32(len(w.data))), Magic...), nil
}

func (w *thriftWriter) rowGroup(g *format.RowGroup) {
	w.list(1, thrift.STRUCT, len(g.Columns))
	for i := range g.Columns {
		w.element(func() {
			w.int64(2, 0) // a required offset that the format has deprecated
			w.group(3, func() { w.chunkMeta(&g.Columns[i].MetaData) })
		})
	}
	w.int64(2, g.TotalByteSize)
	w.int64(3, g.NumRows)
	if g.FileOffset > 0 {
		w.int64(5, g.FileOffset)
	}
	if g.TotalCompressedSize > 0 {
		w.int64(6, g.TotalCompressedSize)
	}
}

func (w *thriftWriter) chunkMeta(m *format.ColumnMetaData) {
	w.int32(1, int32(m.Type))
	w.list(2, thrift.I32, len(m.Encoding))
	for _, e := range m.Encoding {
		w.varint(int64(e))
	}
	w.list(3, thrift.BINARY, len(m.PathInSchema))
	for _, name := range m.PathInSchema {
		w.text(name)
	}
	w.int32(4, int32(m.Codec))
	w.int64(5, m.NumValues)
	w.int64(6, m.TotalUncompressedSize)
	w.int64(7, m.TotalCompressedSize)
	w.int64(9, m.DataPageOffset)
	if m.DictionaryPageOffset > 0 {
		w.int64(11, m.DictionaryPageOffset)
	}
	if s := &m.Statistics; s.NullCount >= 0 || s.MinValue != nil {
		w.group(12, func() {
			if s.NullCount >= 0 {
				w.int64(3, s.NullCount)
			}
			if s.MinValue != nil && s.MaxValue != nil {
				w.string(5, string(s.MaxValue))
				w.string(6, string(s.MinValue))
				if s.Min != nil && s.Max != nil {
					w.field(7, thrift.TRUE)
					w.field(8, thrift.TRUE)
				}
			}
		})
	}
	if len(m.EncodingStats) > 0 {
		w.list(13, thrift.STRUCT, len(m.EncodingStats))
		for _, s := range m.EncodingStats {
			w.element(func() {
				w.int32(1, int32(s.PageType))
				w.int32(2, int32(s.Encoding))
				w.int32(3, s.Count)
			})
		}
	}
}
