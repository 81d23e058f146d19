package pq

import (
	"bytes"
	"sync"
	"sync/atomic"

	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"deltafs/delta/fault"
)

// A table's files mostly have the same schema, and coding it is the dearest part
// of a small footer. So the last few that were read are kept.
var recentSchemas struct {
	slots [4]atomic.Pointer[recentSchema]
	next  atomic.Uint32
}

// maxRecentSchema bounds the bytes of a schema that is kept.
const maxRecentSchema = 256 << 10

type codedSchema struct {
	thrift   []byte
	elements []format.SchemaElement
}

type recentSchema struct {
	codedSchema
	tree func() (tree, error)
}

// schema reads the list of elements, which other footers may share.
func (p *footerParser) schema() []format.SchemaElement {
	p.expect(thrift.LIST, thrift.SET)
	start := p.rest()
	for i := range recentSchemas.slots {
		if known := recentSchemas.slots[i].Load(); known != nil && bytes.HasPrefix(start, known.thrift) {
			p.take(uint64(len(known.thrift)))
			return known.elements
		}
	}
	n := p.list(3)
	if n > MaxColumns {
		p.refuse(fault.New(fault.TooLarge, "the Parquet schema has %d fields; the limit is %d", n, MaxColumns))
		return nil
	}
	elements := make([]format.SchemaElement, n)
	for i := range elements {
		p.unmarshal(&elements[i])
	}
	if size := len(start) - len(p.rest()); !p.failed && size <= maxRecentSchema {
		slot := recentSchemas.next.Add(1) % uint32(len(recentSchemas.slots))
		parsed := sync.OnceValues(func() (tree, error) { return parseTree(elements) })
		recentSchemas.slots[slot].Store(&recentSchema{codedSchema{bytes.Clone(start[:size]), elements}, parsed})
	}
	return elements
}

// treeOf is parseTree, done once for a schema that footers share.
func treeOf(elements []format.SchemaElement) (tree, error) {
	for i := range recentSchemas.slots {
		known := recentSchemas.slots[i].Load()
		if known != nil && len(known.elements) == len(elements) && len(elements) > 0 && &known.elements[0] == &elements[0] {
			return known.tree()
		}
	}
	return parseTree(elements)
}

// SchemaID is equal for two files only if they store the same schema. It usually
// is if they do, and were opened at about the same time.
type SchemaID struct{ root *format.SchemaElement }

// SchemaID identifies the file's stored schema.
func (f *File) SchemaID() SchemaID { return SchemaID{&f.Meta.Schema[0]} }

// A FooterEncoder encodes the footers of files that have one schema.
type FooterEncoder struct{ schema codedSchema }

// NewFooterEncoder returns the encoder for a schema.
func NewFooterEncoder(elements []format.SchemaElement) (*FooterEncoder, error) {
	e := &FooterEncoder{codedSchema{elements: elements}}
	for i := range elements {
		element, err := thrift.Marshal(new(thrift.CompactProtocol), &elements[i])
		if err != nil {
			return nil, err
		}
		e.schema.thrift = append(e.schema.thrift, element...)
	}
	return e, nil
}

// Footer is the Footer of the Metadata of these row groups.
func (e *FooterEncoder) Footer(groups []format.RowGroup) ([]byte, error) {
	return e.encode(Metadata(e.schema.elements, groups))
}
