package pq

import (
	"bytes"
	"errors"

	"deltafs/delta/column"
	"deltafs/delta/schema"
)

// leafReader turns what a chunkReader decoded into a wanted leaf's vector:
// canonical levels, the wanted type, and a slot for every entry.
type leafReader struct {
	*leafPlan
	chunk     *chunkReader
	assembler *variantAssembler
	converter converter
	// dictionary is the chunk's in the wanted type. It stays nil if some value
	// doesn't convert, which matters only if a row uses that value.
	dictionary *column.Values
	converted  bool
	sameLevels bool

	vector column.Vector
	values column.Values
	nulls  []uint8
}

func (l *leafReader) start(r *groupReader) (err error) {
	l.converter.conversion = &l.conversion
	switch {
	case l.stored != nil:
		l.chunk = r.open(l.stored, false)
	case l.shredded != nil:
		if l.assembler, err = newVariantAssembler(r, l.shredded); err != nil {
			return err
		}
		l.chunk = l.assembler.metadata.chunk
	case l.guide != nil:
		l.chunk = r.open(l.guide, true)
	}
	l.sameLevels = true
	for stored, level := range l.toCanonical {
		l.sameLevels = l.sameLevels && int(level) == stored
	}
	return nil
}

func (l *leafReader) finish(rows int) error {
	if l.stored == nil && l.shredded == nil {
		return l.finishMissing(rows)
	}
	c := l.chunk
	l.vector = column.Vector{Leaf: l.leaf, Len: len(c.def)}
	if l.leaf.MaxRep > 0 {
		l.vector.Rep = c.rep
	}
	if err := l.denseValues(); err != nil {
		return err
	}
	if c.present == len(c.def) {
		return nil
	}
	l.vector.Def = c.def
	if err := l.mapLevels(c.def); err != nil {
		return err
	}
	l.spread()
	return nil
}

func (l *leafReader) denseValues() (err error) {
	c := l.chunk
	l.vector.Values = &l.values
	if l.assembler != nil {
		l.values, err = l.assembler.assemble()
		return err
	}
	if c.coded && !l.converted {
		l.converted = true
		if values, err := (&converter{conversion: &l.conversion}).apply(*c.dictionary); err == nil {
			values.Distinct = l.oneToOne()
			l.dictionary = &values
		}
	}
	if c.coded && l.dictionary != nil {
		l.vector.Values, l.vector.Codes = l.dictionary, c.codes
		return nil
	}
	if err := c.flatten(); err != nil {
		return err
	}
	// Room to spread into, which the chunk then keeps for later batches.
	storage := rawStorage(c.node.element)
	if c.present < len(c.def) {
		reserve(&c.values, storage, len(c.def))
	}
	l.values, err = l.converter.apply(only(&c.values, storage))
	return err
}

func reserve(v *column.Values, storage schema.Storage, n int) {
	switch storage {
	case schema.I32:
		v.I32 = room(v.I32, n)
	case schema.I64:
		v.I64 = room(v.I64, n)
	default:
		v.Off = room(v.Off, n)
	}
}

func (l *leafReader) mapLevels(def []uint8) error {
	if l.sameLevels {
		return nil
	}
	if len(def) > 1 && bytes.Count(def, def[:1]) == len(def) { // as in a column of nulls
		err := l.mapLevels(def[:1])
		column.Fill(def, def[0])
		return err
	}
	for i, stored := range def {
		if def[i] = l.toCanonical[stored]; def[i] == impossible {
			return errors.New("a map key or a part of a variant is null")
		}
	}
	return nil
}

// spread moves the values of the entries that aren't null to those entries' slots.
func (l *leafReader) spread() {
	v, values, maxDef := &l.vector, &l.values, l.leaf.MaxDef
	switch {
	case v.Codes != nil:
		l.chunk.codes = spread(v.Codes, v)
		v.Codes = l.chunk.codes
	case l.leaf.Storage == schema.I32:
		values.I32 = spread(values.I32, v)
	case l.leaf.Storage == schema.I64:
		values.I64 = spread(values.I64, v)
	case l.leaf.Type.Kind == schema.Decimal:
		from := len(values.Data)
		values.Data = resize(values.Data, wideSize*v.Len)
		for i := v.Len - 1; i >= 0; i-- {
			var value [wideSize]byte
			if v.Def[i] == maxDef {
				from -= wideSize
				value = [wideSize]byte(values.Data[from:])
			}
			copy(values.Data[i*wideSize:], value[:])
		}
		values.Off = wideOffsets(values.Off, v.Len)
	default:
		from := len(values.Off) - 1
		values.Off = resize(values.Off, v.Len+1)
		i := v.Len
		for ; from > 0; i-- {
			values.Off[i] = values.Off[from]
			if v.Def[i-1] == maxDef {
				from--
			}
		}
		column.Fill(values.Off[:i+1], values.Off[0])
	}
}

func spread[T integer](dense []T, v *column.Vector) []T {
	from, def, maxDef := len(dense), v.Def, v.Leaf.MaxDef
	if v.Sparse() {
		// The few values wait past the end while their slots are cleared.
		out := resize(dense, len(def)+from)
		waiting := out[len(def):]
		copy(waiting, dense)
		clear(out[:len(def)])
		for entry := range v.EachPresent {
			out[entry], waiting = waiting[0], waiting[1:]
		}
		return out[:len(def)]
	}
	out := resize(dense, len(def))
	for i := len(def) - 1; i >= from; i-- {
		// Without a branch, since nulls fall at random.
		present := int((uint32(def[i]^maxDef) - 1) >> 31)
		from -= present
		out[i] = out[from] & -T(present)
	}
	return out
}

// finishMissing gives nulls, one for each entry of the deepest stored ancestor.
func (l *leafReader) finishMissing(rows int) error {
	var def, rep []uint8
	if c := l.chunk; c == nil || c.node.rep == 0 {
		if len(l.nulls) < rows {
			l.nulls = make([]uint8, rows)
		}
		def, rep = l.nulls[:rows], l.nulls[:rows]
		if c != nil {
			def = c.def
		}
	} else {
		depth, n := l.leaf.Nodes[len(l.nodes)].Rep, 0
		for i, level := range c.rep {
			if level <= depth {
				c.def[n], c.rep[n] = c.def[i], level
				n++
			}
		}
		def, rep = c.def[:n], c.rep[:n]
	}
	if err := l.mapLevels(def); err != nil {
		return err
	}
	if l.dictionary == nil {
		l.dictionary = placeholder(l.leaf)
	}
	if len(l.values.I32) < len(def) {
		l.values.I32 = make([]int32, len(def))
	}
	l.vector = column.Vector{Leaf: l.leaf, Len: len(def), Def: def, Values: l.dictionary, Codes: l.values.I32[:len(def)]}
	if l.leaf.MaxRep > 0 {
		l.vector.Rep = rep
	}
	return nil
}

// placeholder is the dictionary of a vector that has only nulls.
func placeholder(leaf *schema.Leaf) *column.Values {
	zeros := column.Values{I32: []int32{0}, I64: []int64{0}, Off: []uint32{0, 0}}
	if leaf.Type.Kind == schema.Decimal {
		zeros.Off[1], zeros.Data = wideSize, make([]byte, wideSize)
	}
	return new(only(&zeros, leaf.Storage))
}

// rowOf returns the row in the batch of the nth value that isn't null.
func (l *leafReader) rowOf(n int) int {
	c, row := l.chunk, -1
	for i, def := range c.def {
		if c.node.rep == 0 || c.rep[i] == 0 {
			row++
		}
		if def == c.node.def {
			if n--; n < 0 {
				break
			}
		}
	}
	return row
}
