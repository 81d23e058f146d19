package pq

import (
	"encoding/binary"
	"math"
	"slices"
	"strings"

	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"deltafs/delta/fault"
)

// The fewest bytes that hold the required fields of these structs.
const (
	minChunkSize = 16
	minGroupSize = 6
)

// ParseFooter decodes what ReadFooter or Footer returned, which the result goes
// on referring to. Page indexes, Bloom filters and size statistics are left out.
// Its Schema may be shared with other results, and must not be changed.
func ParseFooter(footer []byte) (meta *format.FileMetaData, err error) {
	defer fault.Recover(&err, "the Parquet footer")
	p := footerParser{data: footer[:len(footer)-trailerSize], kind: thrift.STRUCT}
	meta = p.file()
	if p.refused != nil {
		return nil, p.refused
	}
	if p.failed || len(meta.Schema) == 0 {
		return nil, fault.New(fault.Corrupt, "the Parquet footer is damaged")
	}
	vetStatistics(meta)
	return meta, nil
}

type footerParser struct {
	thriftReader
	refused error
	// The short lists of many chunks are carved from these.
	encodings []format.Encoding
	names     []string
	pageStats []format.PageEncodingStats
}

// carve returns n zero elements of slab, which it renews when that runs out.
func carve[T any](slab *[]T, n int) []T {
	if len(*slab)+n > cap(*slab) {
		*slab = make([]T, 0, max(n, 16, min(2*cap(*slab), 1024)))
	}
	return slices.Clip(extend(slab, n))
}

func (p *footerParser) refuse(err error) {
	p.refused = err
	p.fail()
}

func (p *footerParser) file() *format.FileMetaData {
	meta := new(format.FileMetaData)
	hasGroups := false
	for id := range p.fields() {
		switch id {
		case 1:
			meta.Version = p.int32()
		case 2:
			meta.Schema = p.schema()
		case 3:
			meta.NumRows = p.int64()
		case 4:
			hasGroups = true
			meta.RowGroups = make([]format.RowGroup, p.list(minGroupSize))
			for i := range meta.RowGroups {
				p.rowGroup(&meta.RowGroups[i])
			}
		case 5:
			meta.KeyValueMetadata = make([]format.KeyValue, p.list(3))
			for i := range meta.KeyValueMetadata {
				p.keyValue(&meta.KeyValueMetadata[i])
			}
		case 6:
			meta.CreatedBy = string(p.bytes())
		case 7:
			meta.ColumnOrders = make([]format.ColumnOrder, p.list(1))
			for i := range meta.ColumnOrders {
				for order := range p.fields() {
					if order == 1 {
						meta.ColumnOrders[i] = typeOrder
					}
				}
			}
		case 8:
			p.refuse(errEncrypted)
		}
	}
	if !hasGroups {
		p.fail()
	}
	return meta
}

func (p *footerParser) keyValue(kv *format.KeyValue) {
	for id := range p.fields() {
		switch id {
		case 1:
			kv.Key = p.string()
		case 2:
			kv.Value = p.string()
		}
	}
}

func (p *footerParser) rowGroup(g *format.RowGroup) {
	g.NumRows = -1
	for id := range p.fields() {
		switch id {
		case 1:
			g.Columns = make([]format.ColumnChunk, p.list(minChunkSize))
			for i := range g.Columns {
				p.chunk(&g.Columns[i])
			}
		case 2:
			g.TotalByteSize = p.int64()
		case 3:
			g.NumRows = p.int64()
		case 5:
			g.FileOffset = p.int64()
		case 6:
			g.TotalCompressedSize = p.int64()
		}
	}
}

func (p *footerParser) chunk(c *format.ColumnChunk) {
	for id := range p.fields() {
		switch id {
		case 1:
			if len(p.bytes()) > 0 {
				p.refuse(fault.New(fault.Unsupported, "the Parquet file keeps its columns in other files"))
			}
		case 3:
			p.chunkMeta(&c.MetaData)
		}
	}
}

func (p *footerParser) chunkMeta(m *format.ColumnMetaData) {
	m.Statistics.NullCount = -1
	for id := range p.fields() {
		switch id {
		case 1:
			m.Type = format.Type(p.int32())
		case 2:
			m.Encoding = carve(&p.encodings, p.list(1))
			for i := range m.Encoding {
				m.Encoding[i] = format.Encoding(p.int32())
			}
		case 3:
			m.PathInSchema = carve(&p.names, p.list(1))
			for i := range m.PathInSchema {
				m.PathInSchema[i] = p.string()
			}
		case 4:
			m.Codec = format.CompressionCodec(p.int32())
		case 5:
			m.NumValues = p.int64()
		case 6:
			m.TotalUncompressedSize = p.int64()
		case 7:
			m.TotalCompressedSize = p.int64()
		case 9:
			m.DataPageOffset = p.int64()
		case 11:
			m.DictionaryPageOffset = p.int64()
		case 12:
			p.statistics(&m.Statistics)
		case 13:
			m.EncodingStats = carve(&p.pageStats, p.list(minGroupSize))
			for i := range m.EncodingStats {
				p.encodingStats(&m.EncodingStats[i])
			}
		}
	}
}

func (p *footerParser) encodingStats(s *format.PageEncodingStats) {
	for id := range p.fields() {
		switch id {
		case 1:
			s.PageType = format.PageType(p.int32())
		case 2:
			s.Encoding = format.Encoding(p.int32())
		case 3:
			s.Count = p.int32()
		}
	}
}

func (p *footerParser) statistics(s *format.Statistics) {
	exact := 0
	var oldMin, oldMax []byte
	for id := range p.fields() {
		switch id {
		case 1:
			oldMax = p.bytes()
		case 2:
			oldMin = p.bytes()
		case 3:
			s.NullCount = max(p.int64(), -1)
		case 5:
			s.MaxValue = p.bytes()
		case 6:
			s.MinValue = p.bytes()
		case 7, 8:
			if p.bool() {
				exact++
			}
		}
	}
	if s.MinValue == nil && s.MaxValue == nil {
		s.Min, s.Max = oldMin, oldMax
	} else if exact == 2 {
		s.Min, s.Max = s.MinValue, s.MaxValue
	}
}

// vetStatistics leaves only bounds that follow their type's order, in MinValue
// and MaxValue, so that they stay right under any other footer.
func vetStatistics(meta *format.FileMetaData) {
	var leaves []*format.SchemaElement
	for i := 1; i < len(meta.Schema); i++ {
		if isLeaf(&meta.Schema[i]) {
			leaves = append(leaves, &meta.Schema[i])
		}
	}
	for i, leaf := range leaves {
		signed := signedOrder(leaf)
		ordered := i < len(meta.ColumnOrders) && meta.ColumnOrders[i].Value != nil && leaf.Type.V != format.Int96 &&
			!misordersDecimals(meta.CreatedBy, leaf)
		for g := range meta.RowGroups {
			if i >= len(meta.RowGroups[g].Columns) {
				return
			}
			s := &meta.RowGroups[g].Columns[i].MetaData.Statistics
			if signed && s.MinValue == nil && s.MaxValue == nil {
				s.MinValue, s.MaxValue = s.Min, s.Max
			}
			if !signed && !ordered || !validBound(leaf, s.MinValue) || !validBound(leaf, s.MaxValue) {
				*s = format.Statistics{NullCount: s.NullCount}
			}
		}
	}
}

// signedOrder reports whether every writer has always ordered the leaf alike.
func signedOrder(e *format.SchemaElement) bool {
	if integer, ok := annotation(e).(*format.IntType); ok {
		return integer.IsSigned
	}
	return e.Type.V < format.ByteArray && e.Type.V != format.Int96
}

// misordersDecimals reports whether the writer predates Arrow's fix for the
// comparison of decimals held as bytes.
func misordersDecimals(createdBy string, e *format.SchemaElement) bool {
	if _, ok := annotation(e).(*format.DecimalType); !ok {
		return false
	}
	writer, version, _ := strings.Cut(createdBy, " version ")
	return writer == "parquet-cpp" ||
		writer == "parquet-cpp-arrow" && versionBefore(version, 4, 0) ||
		writer == "parquet-rs" && versionBefore(version, 14, 0)
}

func validBound(e *format.SchemaElement, b []byte) bool {
	if width := valueWidth(e); b == nil || width > 0 && len(b) != width {
		return false
	}
	switch e.Type.V {
	case format.Float:
		return !math.IsNaN(float64(math.Float32frombits(binary.LittleEndian.Uint32(b))))
	case format.Double:
		return !math.IsNaN(math.Float64frombits(binary.LittleEndian.Uint64(b)))
	default:
		return true
	}
}

// Lookup returns the value of a key in a footer's key-value metadata.
func Lookup(meta *format.FileMetaData, key string) (string, bool) {
	i := slices.IndexFunc(meta.KeyValueMetadata, func(kv format.KeyValue) bool { return kv.Key == key })
	if i < 0 {
		return "", false
	}
	return meta.KeyValueMetadata[i].Value, true
}
