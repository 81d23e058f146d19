package column

import (
	"sync"

	"deltafs/delta/ahead"
	"deltafs/delta/schema"
)

// A string leaf keeps dictionary codes while its dictionaries stay this small.
// Past that, merging them costs more than copying the strings.
const maxMergedDictionary = 1 << 13

// Builder gathers rows from many batches into one. Callers bound it by Size,
// which must stay under 4 GiB.
type Builder struct {
	schema *schema.Schema
	rows   int
	leaves []leafBuilder
}

type leafBuilder struct {
	buffers
	leaf   *schema.Leaf
	n      int
	hasDef bool
	flat   bool // values has a slot for each entry; otherwise codes index dict

	dict   Values
	codeOf map[string]int32
	source *Values // the dictionary that recode translates
	recode []int32 // source's codes as ours, plus 1; 0 if not yet seen
}

// NewBuilder returns an empty builder for batches with the leaves of s.
func NewBuilder(s *schema.Schema) *Builder {
	b := &Builder{schema: s, leaves: make([]leafBuilder, len(s.Leaves))}
	for i, leaf := range s.Leaves {
		b.leaves[i].leaf = leaf
	}
	b.Reset()
	return b
}

// Rows is the number of rows gathered.
func (b *Builder) Rows() int { return b.rows }

// Size is the bytes that the gathered rows occupy.
func (b *Builder) Size() int {
	size := 0
	for i := range b.leaves {
		l := &b.leaves[i]
		size += len(l.def) + len(l.rep) + 4*len(l.codes) + l.values.Size() + l.dict.Size()
	}
	return size
}

// Reset empties the builder, and invalidates the batch it returned.
func (b *Builder) Reset() {
	b.rows = 0
	for i := range b.leaves {
		l := &b.leaves[i]
		l.n, l.hasDef, l.flat = 0, false, l.leaf.Storage != schema.Bytes
		l.def, l.rep, l.codes = l.def[:0], l.rep[:0], l.codes[:0]
		l.values.Reset()
		l.dict, l.codeOf, l.source = Values{}, nil, nil // a dictionary, once shown, is never reused
	}
}

// Append copies every row of batch.
func (b *Builder) Append(batch *Batch) {
	b.rows += batch.Rows
	_ = ahead.Spread(len(batch.Leaves), batch.Entries(), func(_, i int) error {
		if v := batch.Leaves[i]; v != nil && v.Len > 0 {
			b.leaves[i].append(v)
		}
		return nil
	})
}

func (l *leafBuilder) append(v *Vector) {
	if def := l.growDef(v, v.Len); def != nil {
		copy(def, v.Def)
	}
	l.rep = appendAll(l.rep, v.Rep)
	if v.Codes != nil {
		l.appendCoded(v.Values, v.Codes)
	} else {
		l.flatten()
		l.values.AppendAll(l.leaf.Storage, v.Values)
	}
}

// AppendRows copies the given rows of batch, in the given order.
func (b *Builder) AppendRows(batch *Batch, rows []int32) {
	Deal(batch, []Hand{{b, rows}})
}

// A Hand is the rows of a batch that go to one builder.
type Hand struct {
	To   *Builder
	Rows []int32
}

// dealScratch is the working memory for one leaf.
type dealScratch struct{ entries, slots []int32 }

var dealScratches = sync.Pool{New: func() any { return new(dealScratch) }}

// Deal is AppendRows for several builders. It goes a leaf at a time, since one
// leaf stays in the processor's cache where a wide batch wouldn't.
func Deal(batch *Batch, hands []Hand) {
	rows := 0
	for _, h := range hands {
		h.To.rows, rows = h.To.rows+len(h.Rows), rows+len(h.Rows)
	}
	_ = ahead.Spread(len(batch.Leaves), rows*len(batch.Leaves), func(_, i int) error {
		v := batch.Leaves[i]
		if v == nil {
			return nil
		}
		w := dealScratches.Get().(*dealScratch)
		defer dealScratches.Put(w)
		var starts []int32
		if len(hands) > 1 {
			starts = v.RowStarts()
		}
		for _, h := range hands {
			if len(h.Rows) > 0 {
				h.To.leaves[i].appendEntries(v, entriesOf(v, starts, h.Rows, &w.entries), w)
			}
		}
		return nil
	})
}

func (l *leafBuilder) appendEntries(v *Vector, entries []int32, w *dealScratch) {
	if def := l.growDef(v, len(entries)); def != nil {
		gather(def[:0], v.Def, entries)
	}
	if v.Rep != nil {
		l.rep = gather(l.rep, v.Rep, entries)
	}
	if v.Codes != nil {
		w.slots = gather(w.slots[:0], v.Codes, entries)
		l.appendCoded(v.Values, w.slots)
	} else {
		l.flatten()
		l.values.AppendAt(l.leaf.Storage, v.Values, entries)
	}
}

// growDef counts n more entries, and returns the levels that the caller must
// fill from v, if it has any.
func (l *leafBuilder) growDef(v *Vector, n int) []uint8 {
	l.n += n
	if l.hasDef = l.hasDef || v.Def != nil; !l.hasDef {
		return nil
	}
	if v.Def == nil {
		n = 0
	}
	var added []uint8
	l.def, added = extend(l.def, l.n-len(l.def))
	Fill(added[:len(added)-n], l.leaf.MaxDef)
	if n == 0 {
		return nil
	}
	return added[len(added)-n:]
}

func (l *leafBuilder) flatten() {
	if !l.flat {
		l.values.AppendAt(l.leaf.Storage, &l.dict, l.codes)
		l.flat, l.codes, l.dict, l.codeOf, l.source = true, l.codes[:0], Values{}, nil, nil
	}
}

func (l *leafBuilder) appendCoded(dict *Values, codes []int32) {
	if max(dict.Len(), l.dict.Len()) > maxMergedDictionary {
		l.flatten()
	}
	if l.flat {
		l.values.AppendAt(l.leaf.Storage, dict, codes)
		return
	}
	if l.source != dict {
		l.source = dict
		l.recode, _ = extend(l.recode[:0], dict.Len())
		clear(l.recode)
	}
	var out []int32
	l.codes, out = extend(l.codes, len(codes))
	recode := l.recode
	for i, code := range codes {
		if recode[code] == 0 {
			recode[code] = l.intern(dict.Bytes(int(code))) + 1
		}
		out[i] = recode[code] - 1
	}
}

func (l *leafBuilder) intern(value []byte) int32 {
	code, ok := l.codeOf[string(value)]
	if !ok {
		if l.codeOf == nil {
			l.codeOf = map[string]int32{}
		}
		text := string(value)
		code = int32(l.dict.Len())
		l.codeOf[text] = code
		l.dict.Append(schema.Bytes, Value{Bytes: text})
	}
	return code
}

// Batch returns the gathered rows, valid until Reset. Leaves that were nil in
// what was appended are nil.
func (b *Builder) Batch() *Batch {
	batch := &Batch{Schema: b.schema, Rows: b.rows, Leaves: make([]*Vector, len(b.leaves))}
	for i := range b.leaves {
		l := &b.leaves[i]
		if l.n == 0 && b.rows > 0 {
			continue
		}
		values := l.values
		v := &Vector{Leaf: l.leaf, Len: l.n, Values: &values}
		if l.hasDef {
			v.Def = l.def
		}
		if l.leaf.MaxRep > 0 {
			v.Rep = l.rep
		}
		if !l.flat && l.n > 0 {
			values, v.Codes = l.dict, l.codes
		}
		batch.Leaves[i] = v
	}
	return batch
}
