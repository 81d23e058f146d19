package pq

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"math/bits"
	"sync"

	"github.com/parquet-go/parquet-go/format"

	"deltafs/delta/column"
)

// chunkReader decodes one column chunk, a batch of whole rows at a time, into
// stored levels and the values of the entries that aren't null.
type chunkReader struct {
	pool       *sync.Pool
	node       *node
	levelsOnly bool
	pages      pageReader
	chunkLeft  int64 // entries in pages not yet started
	dictionary *column.Values
	longest    int // of the dictionary's values

	// The current page.
	pageLeft       int
	defs, reps     hybrid
	mode           valueMode
	codeRuns       hybrid
	plain          []byte
	ahead          []uint8 // repetition levels decoded to find where a row ends
	aheadBuffer    [2048]uint8
	unpacked       [512]int32
	respelledPlain buffer

	// The current batch. Its values are in codes if coded, else in values.
	def, rep []uint8
	present  int
	coded    bool
	codes    []int32
	values   column.Values
}

type valueMode uint8

const (
	modePlain valueMode = iota
	modeCodes
	modeBits
)

// chunkReaders are pooled by the size of their chunks, in steps of four times. In
// one pool, each would end up with the buffers that the largest column needs.
var chunkReaders [26]sync.Pool

func getChunkReader(size int64) *chunkReader {
	pool := &chunkReaders[bits.Len64(uint64(size)>>14)/2]
	if r, ok := pool.Get().(*chunkReader); ok {
		return r
	}
	return &chunkReader{pool: pool}
}

func (r *chunkReader) release() {
	if max(cap(r.pages.stored.b), cap(r.pages.page.b), cap(r.respelledPlain.b), cap(r.values.Data), 8*cap(r.def)) > maxPooled {
		return
	}
	r.node, r.dictionary, r.pages.src, r.pages.window, r.pages.kept = nil, nil, nil, nil, nil
	r.plain, r.defs.data, r.reps.data, r.codeRuns.data = nil, nil, nil, nil
	r.pageLeft, r.longest, r.ahead = 0, 0, nil
	r.pool.Put(r)
}

// nextPage starts the next data page that has entries, if the current one is spent.
func (r *chunkReader) nextPage(ctx context.Context) error {
	if r.pageLeft > 0 {
		return nil
	}
	passing := getBuffer()
	defer passing.release()
	for r.pageLeft == 0 && r.chunkLeft > 0 {
		var h pageHeader
		levels, body, err := r.pages.read(ctx, &h, passing)
		if err != nil {
			return err
		}
		switch h.kind {
		case format.DictionaryPage:
			err = r.readDictionary(&h, body)
		case format.DataPage, format.DataPageV2:
			err = r.startPage(&h, levels, body)
		case format.IndexPage:
		default:
			err = errPageHeader
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *chunkReader) readDictionary(h *pageHeader, body []byte) (err error) {
	if r.levelsOnly {
		return nil
	}
	e := r.node.element
	if r.dictionary != nil || h.encoding != format.Plain && h.encoding != plainDictionary {
		return errors.New("a dictionary page is misplaced or damaged")
	}
	values := column.Values{Off: []uint32{0}}
	if e.Type.V == format.ByteArray {
		values.Data = make([]byte, 0, max(len(body)-4*h.values, 0)+short)
	}
	if e.Type.V != format.Boolean {
		_, err = decodePlain(&values, body, e, h.values)
	} else if h.values > 8*len(body) {
		err = errShortPage
	} else {
		err = (&hybrid{data: body, width: 1, packed: h.values}).read(extend(&values.I32, h.values))
	}
	if err != nil {
		return err
	}
	r.dictionary = new(only(&values, rawStorage(e)))
	r.longest = longest(r.dictionary)
	return nil
}

func (r *chunkReader) startPage(h *pageHeader, levels, body []byte) (err error) {
	if int64(h.values) > r.chunkLeft {
		return errors.New("its pages hold more values than the footer says")
	}
	r.pageLeft, r.chunkLeft = h.values, r.chunkLeft-int64(h.values)
	if h.values == 0 {
		return nil
	}
	if h.kind == format.DataPageV2 {
		r.reps.reset(levels[:h.repSize], levelWidth(r.node.rep))
		r.defs.reset(levels[h.repSize:], levelWidth(r.node.def))
	} else if body, err = startRuns(&r.reps, body, h.repEncoding, h.values, levelWidth(r.node.rep)); err != nil {
		return err
	} else if body, err = startRuns(&r.defs, body, h.defEncoding, h.values, levelWidth(r.node.def)); err != nil {
		return err
	}
	if r.levelsOnly {
		return nil
	}
	return r.startValues(h, body)
}

func levelWidth(highest uint8) uint { return uint(bits.Len8(highest)) }

// startRuns points h at the runs that start a version 1 page, and returns the rest.
func startRuns(h *hybrid, body []byte, encoding format.Encoding, n int, width uint) ([]byte, error) {
	switch packedSize := (n*int(width) + 7) / 8; {
	case width == 0:
		return body, nil
	case encoding == format.BitPacked && packedSize <= len(body):
		h.reset(fromBitPacked(body[:packedSize], n, width), width)
		return body[packedSize:], nil
	case encoding == format.RLE && len(body) >= 4 && int(binary.LittleEndian.Uint32(body)) <= len(body)-4:
		end := 4 + int(binary.LittleEndian.Uint32(body))
		h.reset(body[4:end], width)
		return body[end:], nil
	}
	return nil, errShortPage
}

func (r *chunkReader) startValues(h *pageHeader, body []byte) (err error) {
	boolean := r.node.element.Type.V == format.Boolean
	r.mode, r.plain = modePlain, body
	switch {
	case len(body) == 0:
		// Only nulls; asking for a value will find the page short.
		r.mode = modeBits
		r.codeRuns.reset(nil, 1)
	case h.encoding == plainDictionary || h.encoding == format.RLEDictionary:
		if body[0] > 32 {
			return errors.New("a page's dictionary codes are damaged")
		}
		r.mode = modeCodes
		r.codeRuns.reset(body[1:], uint(body[0]))
	case boolean && h.encoding == format.Plain:
		r.mode, r.codeRuns = modeBits, hybrid{data: body, width: 1, packed: 8 * len(body)}
	case boolean && h.encoding == format.RLE:
		r.mode = modeBits
		_, err = startRuns(&r.codeRuns, body, format.RLE, 0, 1)
	case h.encoding != format.Plain:
		r.plain, err = toPlain(&r.respelledPlain, body, h.encoding, r.node.element, h.values)
	}
	return err
}

var errRowCount = errors.New("its pages don't hold the rows that the footer says")

// read decodes the next rows. With last, they must use up the chunk.
func (r *chunkReader) read(ctx context.Context, rows int, last bool) error {
	r.def, r.rep, r.codes, r.present, r.coded = r.def[:0], r.rep[:0], r.codes[:0], 0, true
	empty(&r.values)
	for {
		// A row of a repeated column may go on in the next page.
		if rows > 0 || r.node.rep > 0 {
			if err := r.nextPage(ctx); err != nil {
				return err
			}
		}
		n, started := min(rows, r.pageLeft), min(rows, r.pageLeft)
		if r.node.rep > 0 {
			var err error
			if n, started, err = r.readRepetitions(rows); err != nil {
				return err
			}
		}
		if n == 0 {
			break
		}
		if err := r.readEntries(n); err != nil {
			return err
		}
		rows -= started
	}
	if rows > 0 || last && (r.pageLeft > 0 || r.chunkLeft > 0) || len(r.rep) > 0 && r.rep[0] != 0 {
		return errRowCount
	}
	r.coded = r.coded && len(r.codes) > 0
	return nil
}

// readRepetitions takes entries from the page, starting at most so many rows.
func (r *chunkReader) readRepetitions(rows int) (n, started int, err error) {
	if len(r.ahead) == 0 {
		r.ahead = r.aheadBuffer[:min(r.pageLeft, len(r.aheadBuffer))]
		if _, err := r.reps.levels(r.ahead, r.node.rep, &r.unpacked); err != nil {
			return 0, 0, err
		}
	}
	if n, started = len(r.ahead), bytes.Count(r.ahead, []byte{0}); started > rows {
		for n, started = 0, 0; started < rows || r.ahead[n] != 0; n++ {
			if r.ahead[n] == 0 {
				started++
			}
		}
	}
	r.rep, r.ahead = append(r.rep, r.ahead[:n]...), r.ahead[n:]
	if len(r.rep) > maxBatchEntries {
		return 0, 0, errBatchTooLarge
	}
	return n, started, nil
}

func (r *chunkReader) readEntries(n int) (err error) {
	r.pageLeft -= n
	if def := extend(&r.def, n); r.node.def == 0 {
		clear(def)
	} else if n, err = r.defs.levels(def, r.node.def, &r.unpacked); err != nil {
		return err
	}
	r.present += n
	if n == 0 || r.levelsOnly {
		return nil
	}
	if r.mode == modeCodes {
		return r.readCodes(n)
	}
	if err := r.flatten(); err != nil {
		return err
	}
	if r.mode == modePlain {
		r.plain, err = decodePlain(&r.values, r.plain, r.node.element, n)
		return err
	}
	flags := extend(&r.values.I32, n)
	if err := r.codeRuns.read(flags); err != nil {
		return err
	}
	if highest(flags) > 1 {
		return errors.New("a boolean is neither true nor false")
	}
	return nil
}

func (r *chunkReader) readCodes(n int) error {
	codes := extend(&r.codes, n)
	if err := r.codeRuns.read(codes); err != nil {
		return err
	}
	if r.dictionary == nil || int(highest(codes)) >= r.dictionary.Len() {
		return errors.New("a code is not in the dictionary")
	}
	if !r.coded {
		return r.flatten()
	}
	return nil
}

func highest(codes []int32) uint32 {
	var a, b, c, d uint32
	for ; len(codes) >= 4; codes = codes[4:] {
		a, b, c, d = max(a, uint32(codes[0])), max(b, uint32(codes[1])), max(c, uint32(codes[2])), max(d, uint32(codes[3]))
	}
	for _, code := range codes {
		a = max(a, uint32(code))
	}
	return max(a, b, c, d)
}

// flatten replaces the batch's codes so far by their values.
func (r *chunkReader) flatten() error {
	r.coded = false
	if len(r.codes) == 0 {
		return nil
	}
	if size := len(r.values.Data); size+len(r.codes)*r.longest > maxBatchBytes {
		for _, code := range r.codes {
			size += len(r.dictionary.Bytes(int(code)))
		}
		if size > maxBatchBytes {
			return errBatchTooLarge
		}
	}
	r.values.AppendAt(rawStorage(r.node.element), r.dictionary, r.codes)
	r.codes = r.codes[:0]
	return nil
}
