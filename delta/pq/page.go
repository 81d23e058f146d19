package pq

import (
	"bytes"
	"context"
	"errors"
	"hash/crc32"

	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"deltafs/delta/fault"
)

const (
	maxPageHeader   = 16 << 20 // old writers put whole values in its statistics
	usualPageHeader = 256
	maxSnappyRatio  = 32 // three bytes copy at most 64
)

// plainDictionary is the name for the dictionary encoding that every reader knows.
const plainDictionary = format.PlainDictionary //nolint:staticcheck // Deprecated, but old readers know no other.

// pageHeader is what decoding needs of the header of any kind of page.
type pageHeader struct {
	kind             format.PageType
	size, storedSize int
	crc              uint32
	hasCRC           bool

	values                   int
	encoding                 format.Encoding
	defEncoding, repEncoding format.Encoding // version 1
	defSize, repSize         int             // version 2
	uncompressed             bool            // version 2
}

func (h *pageHeader) parse(r *thriftReader) {
	*h = pageHeader{kind: -1, size: -1, storedSize: -1, values: -1}
	for id := range r.fields() {
		switch id {
		case 1:
			h.kind = format.PageType(r.int32())
		case 2:
			h.size = int(r.int32())
		case 3:
			h.storedSize = int(r.int32())
		case 4:
			h.crc, h.hasCRC = uint32(r.int32()), true
		case 5, 7:
			h.parseV1(r, id == 5)
		case 8:
			h.parseV2(r)
		}
	}
}

func (h *pageHeader) parseV1(r *thriftReader, data bool) {
	for id := range r.fields() {
		switch {
		case id == 1:
			h.values = int(r.int32())
		case id == 2:
			h.encoding = format.Encoding(r.int32())
		case id == 3 && data:
			h.defEncoding = format.Encoding(r.int32())
		case id == 4 && data:
			h.repEncoding = format.Encoding(r.int32())
		}
	}
}

func (h *pageHeader) parseV2(r *thriftReader) {
	for id := range r.fields() {
		switch id {
		case 1:
			h.values = int(r.int32())
		case 4:
			h.encoding = format.Encoding(r.int32())
		case 5:
			h.defSize = int(r.int32())
		case 6:
			h.repSize = int(r.int32())
		case 7:
			h.uncompressed = !r.bool()
		}
	}
}

// appendTo encodes the header of a dictionary page or a version 1 data page.
func (h *pageHeader) appendTo(dst []byte) []byte {
	w := thriftWriter{data: dst}
	w.int32(1, int32(h.kind))
	w.int32(2, int32(h.size))
	w.int32(3, int32(h.storedSize))
	w.int32(4, int32(h.crc))
	id := 5
	if h.kind == format.DictionaryPage {
		id = 7
	}
	w.group(id, func() {
		w.int32(1, int32(h.values))
		w.int32(2, int32(h.encoding))
		if h.kind == format.DataPage {
			w.int32(3, int32(format.RLE))
			w.int32(4, int32(format.RLE))
		}
	})
	return append(w.data, 0)
}

// sourceError is a failure of the Source, rather than of the bytes in it.
type sourceError struct{ error }

func (e sourceError) Unwrap() error { return e.error }

// pageReader yields a chunk's pages while holding about one of them in memory:
// it keeps no buffer much larger than its current page needs.
type pageReader struct {
	src       Source
	codec     format.CompressionCodec
	next, end int64 // the part of the chunk not yet in window
	readSize  int
	window    []byte // followed by padding

	stored, page buffer

	keep bool
	kept *Page // with keep, the latest page if it is reusable
}

// want makes the window at least n bytes long, or all that is left.
func (p *pageReader) want(ctx context.Context, n int) error {
	if len(p.window) >= n || p.next == p.end {
		return nil
	}
	kept := len(p.window)
	more := int(min(int64(max(n-kept+usualPageHeader, p.readSize)), p.end-p.next))
	window := p.stored.sized(kept + more)
	copy(window, p.window)
	if err := readFull(ctx, p.src, window[kept:], p.next); err != nil {
		return sourceError{err}
	}
	p.window, p.next = window, p.next+int64(more)
	return nil
}

var errPageHeader = errors.New("a page header is damaged or missing")

func (p *pageReader) header(ctx context.Context, h *pageHeader) error {
	for n := usualPageHeader; ; n = 4 * len(p.window) {
		if err := p.want(ctx, n); err != nil {
			return err
		}
		r := thriftReader{data: p.window, kind: thrift.STRUCT}
		h.parse(&r)
		if !r.failed {
			p.window = r.rest()
			break
		}
		if p.next == p.end || len(p.window) > maxPageHeader {
			return errPageHeader
		}
	}
	switch {
	case h.size < 0, h.storedSize < 0, int64(h.storedSize-len(p.window)) > p.end-p.next,
		h.defSize < 0, h.repSize < 0, h.defSize+h.repSize > min(h.size, h.storedSize),
		h.values < 0 && h.kind != format.IndexPage:
		return errPageHeader
	case h.size > MaxPageSize || h.storedSize > MaxPageSize:
		return errPageTooLarge
	}
	return nil
}

var errPageTooLarge = fault.New(fault.TooLarge, "a page is past the limit of %d MiB", MaxPageSize>>20)

// read returns the next page. Only a version 2 page has levels apart from its body.
// A dictionary, which is decoded at once, is decompressed into passing.
func (p *pageReader) read(ctx context.Context, h *pageHeader, passing *buffer) (levels, body []byte, err error) {
	if err := p.header(ctx, h); err != nil {
		return nil, nil, err
	}
	if h.storedSize > max(len(p.window), p.readSize) && h.kind != format.DataPageV2 && p.codec != format.Uncompressed {
		defer p.borrow()()
	}
	if err := p.want(ctx, h.storedSize); err != nil {
		return nil, nil, err
	}
	stored := p.window[:h.storedSize]
	p.window = p.window[h.storedSize:]
	if h.hasCRC && crc32.ChecksumIEEE(stored) != h.crc {
		return nil, nil, errors.New("a page fails its checksum")
	}
	if p.kept = nil; p.keep && h.reusable(p.codec) {
		p.kept = &Page{header: *h, stored: bytes.Clone(stored)}
	}
	levels, stored = stored[:h.defSize+h.repSize], stored[h.defSize+h.repSize:]
	size := h.size - len(levels)
	if size == 0 {
		return levels, stored[:0], nil
	}
	if p.codec == format.Uncompressed || h.uncompressed {
		return levels, stored, nil
	}
	if p.codec == format.Snappy && size > maxSnappyRatio*len(stored) {
		return nil, nil, errPageSize // before a damaged size is allocated
	}
	if h.kind == format.DictionaryPage {
		body = passing.sized(size)
	} else {
		if cap(p.page.b) > max(4*size, p.readSize) {
			p.page = buffer{}
		}
		body = p.page.sized(size)
	}
	return levels, body, decompress(p.codec, body, stored)
}

// borrow reads into a shared buffer until giveBack, after which only the unread
// part of the window is valid.
func (p *pageReader) borrow() (giveBack func()) {
	own, shared := p.stored, getBuffer()
	p.stored = *shared
	return func() {
		*shared, p.stored = p.stored, own
		p.window = append(p.stored.sized(len(p.window))[:0], p.window...)
		shared.release()
	}
}
