package pq

import (
	"math/bits"
	"sync"
	"sync/atomic"

	"github.com/parquet-go/parquet-go/format"

	"deltafs/delta/column"
	"deltafs/delta/fault"
	"deltafs/delta/schema"
)

// EncoderVersion changes whenever the same vectors would encode to other bytes.
// Without Options.Dense, they also differ between processor families.
const EncoderVersion = "4"

const (
	pageBytes       = 256 << 10
	pageEntries     = 1 << 16
	dictionaryBytes = 1 << 20
	// probeValues are enough to tell that a dictionary will overflow.
	// A leaf whose last one didn't pay is looked at after every quickProbeValues.
	probeValues, quickProbeValues = 1 << 15, 1 << 10
	// Vectors are taken in steps, so that no page grows far past pageBytes.
	stepEntries = 8192
	stepBytes   = 1 << 20
)

// Chunk is an encoded column chunk. Meta describes it once it is given a
// place, by Relocate or Layout.Place.
type Chunk struct {
	Data  []byte
	Meta  format.ColumnChunk
	Stats column.Stats
}

// ChunkEncoder encodes one leaf's chunks, one after another, as version 1 pages
// with checksums, compressed with Snappy, in the dictionary or plain encoding.
// The same vectors always give the same bytes.
type ChunkEncoder struct {
	leaf     *schema.Leaf
	layout   *Layout
	toStored []uint8 // by canonical definition level
	maxDef   uint8   // as stored

	dense, unbounded bool
	*habit
	spare *sync.Pool // of *encoderBuffers

	*encoderBuffers     // nil between chunks
	entries         int // in the page being filled
	coding, probed  bool
	source          *column.Values // the latest incoming dictionary
	sourceLongest   int

	stats *Stats
	pages pageList
	err   error
}

// encoderBuffers hold the page being filled, whose values are codes while coding
// and otherwise plain. Booleans are always in codes.
type encoderBuffers struct {
	def, rep   []uint8
	codes      []int32
	plain      []byte
	dictionary dictionary
}

var spareBuffers sync.Map // a *sync.Pool for each spareKey

// spareKey keeps a Writer's leaves apart, which are all in use at once: in one
// pool, every buffer would end up as large as the largest leaf needs.
type spareKey struct {
	storage schema.Storage
	leaf    int // -1 outside a Writer
}

func sparesFor(key spareKey) *sync.Pool {
	pool, ok := spareBuffers.Load(key)
	if !ok {
		pool, _ = spareBuffers.LoadOrStore(key, new(sync.Pool))
	}
	return pool.(*sync.Pool)
}

// Habits remember, among the Writers of one schema, which leaves have too many
// distinct values for a dictionary, so that each Writer needn't find that out
// at length. The bytes of their files then depend on timing.
type Habits struct{ byLeaf sync.Map }

type habit struct {
	unique atomic.Bool  // the leaf's latest dictionary didn't pay
	most   atomic.Int64 // entries in its largest chunk yet
}

func (h *Habits) of(leaf *schema.Leaf) *habit {
	if h == nil {
		return new(habit)
	}
	known, ok := h.byLeaf.Load(leaf.Index)
	if !ok {
		known, _ = h.byLeaf.LoadOrStore(leaf.Index, new(habit))
	}
	return known.(*habit)
}

// NewChunkEncoder returns an encoder for a leaf, in options.Layout or else the canonical one.
func NewChunkEncoder(leaf *schema.Leaf, options Options) *ChunkEncoder {
	e := &ChunkEncoder{leaf: leaf, layout: options.Layout, toStored: make([]uint8, int(leaf.MaxDef)+1)}
	if e.layout == nil {
		e.layout = canonicalLayout(leaf)
	}
	column.Fill(e.toStored, impossible)
	for stored, level := range e.layout.toCanonical {
		if level != impossible {
			e.toStored[level], e.maxDef = uint8(stored), uint8(stored)
		}
	}
	e.dense, e.habit = options.Dense, options.Habits.of(leaf)
	e.spare = sparesFor(spareKey{leaf.Storage, -1})
	e.unbounded = options.Unbounded != nil && options.Unbounded(leaf)
	return e
}

// begin starts a chunk, unless one is under way.
func (e *ChunkEncoder) begin() {
	if e.encoderBuffers != nil {
		return
	}
	if e.encoderBuffers, _ = e.spare.Get().(*encoderBuffers); e.encoderBuffers == nil {
		e.encoderBuffers = &encoderBuffers{dictionary: dictionary{storage: e.leaf.Storage}}
	}
	e.dictionary.reset()
	e.coding, e.probed = e.leaf.Type.Kind != schema.Bool, false
	e.stats, e.pages = NewStats(e.leaf), pageList{dense: e.dense}
}

// end gives up the memory of a finished chunk.
func (e *ChunkEncoder) end() {
	if e.pages = (pageList{}); e.memory() <= maxPooled {
		e.spare.Put(e.encoderBuffers)
	}
	e.encoderBuffers, e.source = nil, nil
}

// Append adds whole rows. It fails if the layout can't hold one of them.
func (e *ChunkEncoder) Append(v *column.Vector) error {
	if e.err == nil {
		e.err = e.append(v)
	}
	return e.err
}

func (e *ChunkEncoder) append(v *column.Vector) error {
	w := getScratch()
	defer w.release()
	e.begin()
	for lo := 0; lo < v.Len; {
		hi := e.stepEnd(v, lo)
		part := v
		if hi-lo < v.Len {
			part = v.Slice(lo, hi)
		}
		if err := e.appendLevels(part); err != nil {
			return err
		}
		e.appendValues(w, part)
		if e.coding {
			e.reviewDictionary(w)
		}
		if size := max(len(e.plain), e.dictionary.values.Size()) + 5*e.entries; size > MaxPageSize {
			return fault.New(fault.TooLarge, "a row holds more than %d MiB in column %q", MaxPageSize>>20, e.leaf.Name())
		}
		if len(e.plain) >= pageBytes || e.entries >= pageEntries {
			e.flushPage(w)
		}
		lo = hi
	}
	return nil
}

// stepEnd returns the start of a row that is a bounded way past lo.
func (e *ChunkEncoder) stepEnd(v *column.Vector, lo int) int {
	n := min(v.Len-lo, stepEntries)
	if e.coding && !e.probed && e.unique.Load() {
		n = min(n, quickProbeValues)
	}
	if e.leaf.Storage == schema.Bytes && v.Codes != nil {
		if e.source != v.Values {
			e.source, e.sourceLongest = v.Values, longest(v.Values)
		}
		n = min(n, 1+stepBytes/(1+e.sourceLongest))
	} else if e.leaf.Storage == schema.Bytes {
		for n > 1 && v.Values.Off[lo+n]-v.Values.Off[lo] > stepBytes {
			n /= 2
		}
	}
	hi := lo + n
	for v.Rep != nil && hi < v.Len && v.Rep[hi] != 0 {
		hi++
	}
	return hi
}

func (e *ChunkEncoder) appendLevels(v *column.Vector) error {
	e.entries += v.Len
	e.rep = append(room(e.rep, len(v.Rep)), v.Rep...)
	switch def := extend(&e.def, v.Len); {
	case v.Def == nil:
		column.Fill(def, e.maxDef)
	case e.maxDef == e.leaf.MaxDef && e.toStored[0] == 0 && len(e.layout.toCanonical) == len(e.toStored):
		copy(def, v.Def)
	default:
		for i := range def {
			if def[i] = e.toStored[v.Def[i]]; def[i] == impossible {
				return fault.New(fault.Rejected, "column %q has a null where the Parquet layout allows none", e.leaf.Name())
			}
		}
	}
	return nil
}

func (e *ChunkEncoder) appendValues(w *scratch, v *column.Vector) {
	values := v.Values
	if v.Codes != nil || v.Present() < v.Len {
		slots := w.presentSlots(v)
		e.stats.result.Nulls += int64(v.Len - len(slots))
		if e.coding && v.Codes != nil {
			e.dictionary.translate(w, v.Values, slots, extend(&e.codes, len(slots)))
			return
		}
		values = w.gather(v.Values, e.leaf.Storage, slots)
	}
	switch {
	case e.coding:
		e.dictionary.intern(values, extend(&e.codes, values.Len()))
	case e.leaf.Type.Kind == schema.Bool:
		e.bound(values)
		e.codes = append(e.codes, values.I32...)
	default:
		e.bound(values)
		e.plain = e.layout.appendPlain(e.plain, values)
	}
}

func (e *ChunkEncoder) bound(values *column.Values) {
	if !e.unbounded {
		e.stats.addValues(values)
	}
}

// reviewDictionary goes over to plain values if the dictionary is full, or is
// sure to be or not to pay: n random draws from d values repeat about n²/2d times.
func (e *ChunkEncoder) reviewDictionary(w *scratch) {
	d, n := &e.dictionary, len(e.codes)
	full := d.values.Size() > dictionaryBytes
	if !e.probed && e.pages.coded == 0 && (n >= probeValues || n >= quickProbeValues && e.unique.Load()) {
		e.probed = n >= probeValues
		room := dictionaryBytes / max(d.values.Size()/d.len(), 1)
		if most := int(e.most.Load()); !e.probed {
			room = min(room, max(most, n)) // values must repeat within a chunk
		}
		const telling = 8 // repeats, fewer than which may be chance
		full = full || 4*room*max(n-d.len(), telling) < n*n
	}
	if full {
		e.stopCoding(w)
	}
}

// stopCoding ends the dictionary, and drops it if it has saved nothing so far.
func (e *ChunkEncoder) stopCoding(w *scratch) {
	d, n := &e.dictionary, len(e.codes)
	values := only(&d.values, d.storage)
	e.bound(&values)
	if size := values.Size(); e.pages.coded == 0 && (n == 0 || size*n/d.len() <= size+n*int(e.codeWidth())/8) {
		e.plain, e.codes = e.layout.appendPlain(e.plain, w.gather(&values, d.storage, e.codes)), e.codes[:0]
		e.unique.Store(n >= quickProbeValues)
	} else {
		e.unique.Store(false)
		e.flushPage(w)
		w.page = e.layout.appendPlain(w.page[:0], &values)
		e.pages.add(w, pageHeader{kind: format.DictionaryPage, values: d.len(), encoding: plainDictionary})
	}
	e.coding = false
	d.reset()
}

func (e *ChunkEncoder) codeWidth() uint { return uint(bits.Len(uint(max(e.dictionary.len()-1, 1)))) }

// memory is the heap that the encoder holds.
func (e *ChunkEncoder) memory() int {
	if e.encoderBuffers == nil {
		return 0
	}
	return int(e.pages.stored) + cap(e.def) + cap(e.rep) + 4*cap(e.codes) + cap(e.plain) + e.dictionary.memory()
}

// size estimates what Finish would return.
func (e *ChunkEncoder) size() int64 {
	if e.encoderBuffers == nil {
		return 0
	}
	pending := len(e.plain) + e.dictionary.values.Size()
	if e.coding && len(e.codes) > 0 {
		pending += len(e.codes) * int(e.codeWidth()) / 8
	}
	return e.pages.stored + int64(pending)
}

// Finish returns the chunk of what was appended, and starts another. It repeats
// any error from Append.
func (e *ChunkEncoder) Finish() (Chunk, error) {
	if e.err != nil {
		return Chunk{}, e.err
	}
	pages, chunk := e.finish()
	chunk.Data = make([]byte, 0, chunk.Meta.MetaData.TotalCompressedSize)
	for _, page := range pages {
		chunk.Data = append(chunk.Data, page...)
	}
	return chunk, nil
}

// flushAll puts all that was appended in pages, the dictionary too.
func (e *ChunkEncoder) flushAll(w *scratch) {
	if e.coding {
		e.stopCoding(w)
	}
	e.flushPage(w)
}

// finish is Finish without joining the pages.
func (e *ChunkEncoder) finish() ([][]byte, Chunk) {
	w := getScratch()
	defer w.release()
	e.begin()
	defer e.end()
	e.flushAll(w)
	e.most.Store(max(e.most.Load(), e.pages.entries))
	stats := e.stats.Stats()
	meta := e.pages.describe()
	meta.Type, meta.PathInSchema, meta.Statistics = e.layout.Element.Type.V, e.layout.Path, e.layout.statistics(e.leaf, stats)
	return e.pages.pages, Chunk{Meta: format.ColumnChunk{MetaData: meta}, Stats: stats}
}
