package delta

import (
	"maps"
	"slices"

	"github.com/go-faster/jx"

	"deltafs/delta/column"
	"deltafs/delta/schema"
)

// A rowBuilder gathers rows that all hold the same kind of action.
type rowBuilder struct {
	schema  *schema.Schema
	action  leafRange
	vectors []column.Vector // by leaf; those of other actions stay empty
	begun   []int           // by leaf, the rows that have an entry
	rows    int
	bytes   int
}

func newRowBuilder(s *schema.Schema, action string) *rowBuilder {
	b := &rowBuilder{
		schema: s, action: leavesUnder(s, action),
		vectors: make([]column.Vector, len(s.Leaves)), begun: make([]int, len(s.Leaves)),
	}
	for i, leaf := range s.Leaves {
		b.vectors[i] = column.Vector{Leaf: leaf, Values: &column.Values{}}
	}
	return b
}

func (b *rowBuilder) reset() {
	for i := range b.vectors {
		v := &b.vectors[i]
		v.Len, v.Def, v.Rep = 0, v.Def[:0], v.Rep[:0]
		v.Values.Reset()
	}
	clear(b.begun)
	b.rows, b.bytes = 0, 0
}

func (b *rowBuilder) full() bool { return b.rows >= column.BatchRows || b.bytes >= 2<<20 }

// batch returns the action's leaves of the rows so far, until reset.
func (b *rowBuilder) batch() *column.Batch {
	batch := &column.Batch{Schema: b.schema, Rows: b.rows, Leaves: make([]*column.Vector, len(b.vectors))}
	for i := b.action.lo; i < b.action.hi; i++ {
		b.pad(i, b.rows, 1)
		batch.Leaves[i] = &b.vectors[i]
	}
	return batch
}

// pad gives a leaf nulls at a level until it has so many rows. Fields of the
// action that a row leaves out get theirs this way, late and in bulk.
func (b *rowBuilder) pad(leaf, rows int, level uint8) {
	n := rows - b.begun[leaf]
	if n <= 0 {
		return
	}
	v := &b.vectors[leaf]
	b.begun[leaf], v.Len, v.Def = rows, v.Len+n, appendCopies(v.Def, level, n)
	if v.Leaf.MaxRep > 0 {
		v.Rep = appendCopies(v.Rep, 0, n)
	}
	switch values := v.Values; v.Leaf.Storage {
	case schema.I32:
		values.I32 = appendCopies(values.I32, 0, n)
	case schema.I64:
		values.I64 = appendCopies(values.I64, 0, n)
	case schema.Bytes:
		for range n {
			values.Append(schema.Bytes, column.Zero(v.Leaf.Type))
		}
	}
}

func appendCopies[T any](s []T, value T, n int) []T {
	s = slices.Grow(s, n)
	for range n {
		s = append(s, value)
	}
	return s
}

// entry adds the levels of an entry to the row being built. Its value must follow.
func (b *rowBuilder) entry(leaf int, missing uint8) *column.Vector {
	v := &b.vectors[leaf]
	var rep uint8 = 1
	if b.begun[leaf] <= b.rows {
		b.pad(leaf, b.rows, 1)
		b.begun[leaf], rep = b.rows+1, 0
	}
	v.Len, v.Def = v.Len+1, append(v.Def, v.Leaf.MaxDef-missing)
	if v.Leaf.MaxRep > 0 {
		v.Rep = append(v.Rep, rep)
	}
	return v
}

func (b *rowBuilder) put(leaf int, value column.Value) {
	var missing uint8
	if value.Null {
		missing, value = 1, column.Zero(b.vectors[leaf].Leaf.Type)
	}
	v := b.entry(leaf, missing)
	v.Values.Append(v.Leaf.Storage, value)
	b.bytes += len(value.Bytes)
}

func (b *rowBuilder) putBytes(field leafRange, text []byte) {
	if len(text) > 0 && field.present() {
		values := b.entry(field.lo, 0).Values
		if len(values.Off) == 0 {
			values.Off = append(values.Off, 0)
		}
		values.Data = appendDoubling(values.Data, text)
		values.Off = append(values.Off, uint32(len(values.Data)))
		b.bytes += len(text)
	}
}

// appendDoubling leaves less garbage than append, which grows a large buffer by a quarter.
func appendDoubling(buffer, more []byte) []byte {
	if need := len(buffer) + len(more); need > cap(buffer) {
		buffer = append(make([]byte, 0, 2*need), buffer...)
	}
	return append(buffer, more...)
}

func (b *rowBuilder) putNumber(field leafRange, n int64) {
	if field.present() {
		b.put(field.lo, column.Value{Int: n})
	}
}

// settle marks a field, depth structs below the top, as present in this row,
// with null in each of its leaves that has nothing yet.
func (b *rowBuilder) settle(field leafRange, depth int) {
	for leaf := field.lo; leaf < field.hi; leaf++ {
		b.pad(leaf, b.rows, 1)
		b.pad(leaf, b.rows+1, b.vectors[leaf].Leaf.Nodes[depth].Def)
	}
}

// textEntry is an entry of a map of strings.
type textEntry struct{ key, value column.Value }

func (b *rowBuilder) putMap(field leafRange, entries []textEntry) {
	for _, e := range entries {
		b.put(field.lo, e.key)
		b.put(field.lo+1, e.value)
	}
	if len(entries) == 0 {
		b.settle(field, 1)
	}
}

// putJSON fills a field from its JSON. A value that isn't of the field's type counts as null.
// Lists and maps must hold strings.
func (b *rowBuilder) putJSON(d *jx.Decoder, leaf, depth int) error {
	t := &b.vectors[leaf].Leaf.Nodes[depth].Type
	if b.begun[leaf] > b.rows { // a repeated key
		return d.Skip()
	}
	if !t.Kind.Nested() {
		return b.putPrimitive(d, leaf, false)
	}
	defer b.settle(leafRange{leaf, leaf + countLeaves(*t)}, depth)
	switch next := d.Next(); {
	case t.Kind == schema.Array && next == jx.Array:
		return d.Arr(func(d *jx.Decoder) error { return b.putPrimitive(d, leaf, true) })
	case t.Kind == schema.Map && next == jx.Object:
		return d.Obj(func(d *jx.Decoder, key string) error {
			b.put(leaf, column.Value{Bytes: key})
			return b.putPrimitive(d, leaf+1, true)
		})
	case t.Kind == schema.Struct && next == jx.Object:
		return b.putMembers(d, t.Fields, leaf, depth)
	default:
		return d.Skip()
	}
}

// putMembers looks for each key from where it found the last, since they mostly come in order.
func (b *rowBuilder) putMembers(d *jx.Decoder, fields []schema.Field, first, depth int) error {
	i, leaf := 0, first
	return d.ObjBytes(func(d *jx.Decoder, key []byte) error {
		for range fields {
			if fields[i].Name == string(key) && d.Next() != jx.Null {
				return b.putJSON(d, leaf, depth+1)
			}
			if i, leaf = i+1, leaf+countLeaves(fields[i].Type); i == len(fields) {
				i, leaf = 0, first
			}
		}
		return d.Skip()
	})
}

func (b *rowBuilder) putPrimitive(d *jx.Decoder, leaf int, keepNull bool) error {
	kind := d.Next()
	text, err := decodeText(d)
	value, invalid := column.Parse(b.vectors[leaf].Leaf.Type, text)
	if err == nil && invalid == nil && kind != jx.Null && kind != jx.Object && kind != jx.Array {
		b.put(leaf, value)
	} else if keepNull {
		b.put(leaf, column.Null)
	}
	return err
}

// A fileEncoder turns add or remove actions into rows.
type fileEncoder struct {
	*fileLeaves
	table      *Definition
	partitions map[string]*encodedPartition // by their JSON
}

type encodedPartition struct {
	entries []textEntry
	values  []column.Value // if the checkpoint has them parsed
}

func (e *fileEncoder) partition(spelling []byte) (*encodedPartition, error) {
	if p, ok := e.partitions[string(spelling)]; ok {
		return p, nil
	}
	texts, err := decodePartitionValues(spelling)
	if err != nil {
		return nil, err
	}
	p := &encodedPartition{}
	for _, name := range slices.Sorted(maps.Keys(texts)) {
		value := column.Null
		if texts[name] != nil {
			value = column.Value{Bytes: *texts[name]}
		}
		p.entries = append(p.entries, textEntry{column.Value{Bytes: name}, value})
	}
	if e.parsedPartition.present() {
		typed, err := e.table.PartitionOf(texts)
		if err != nil {
			return nil, err
		}
		p.values = typed.Values
	}
	e.partitions[string(spelling)] = p
	return p, nil
}

// encode adds a row, with dataChange false as in every checkpoint.
func (e *fileEncoder) encode(b *rowBuilder, f *fileAction) error {
	b.putBytes(e.path, f.path)
	if isAdd := e.modTime.present(); isAdd || len(f.partitionValues) > 0 {
		p, err := e.partition(f.partitionValues)
		if err != nil {
			return err
		}
		b.putMap(e.partitionValues, p.entries)
		for i, value := range p.values {
			b.put(e.parsedPartition.lo+i, value)
		}
	}
	if f.size >= 0 {
		b.putNumber(e.size, f.size)
	}
	b.putNumber(e.modTime, f.modTime)
	b.putNumber(e.deletedAt, f.deletedAt)
	b.putNumber(e.dataChange, 0)
	if f.extended {
		b.putNumber(e.extended, 1)
	} else {
		b.putNumber(e.extended, 0)
	}
	e.encodeRare(b, f)
	if e.table.Config.StatsAsJSON || f.dv != nil && !e.parsedStats.present() { // a deletion vector must have numRecords
		b.putBytes(e.stats, f.stats)
	}
	if e.parsedStats.present() && jx.Valid(f.stats) {
		if err := b.putJSON(jx.DecodeBytes(f.stats), e.parsedStats.lo, 1); err != nil {
			return err
		}
	}
	b.rows++
	return nil
}

func (e *fileEncoder) encodeRare(b *rowBuilder, f *fileAction) {
	if len(f.tags) > 0 {
		for _, key := range slices.Sorted(maps.Keys(f.tags)) {
			b.put(e.tags.lo, column.Value{Bytes: key})
			b.put(e.tags.lo+1, column.Value{Bytes: f.tags[key]})
		}
	}
	if d := f.dv; d != nil {
		b.put(e.dv.lo, column.Value{Bytes: d.StorageType})
		b.put(e.dv.lo+1, column.Value{Bytes: d.PathOrInlineDV})
		if d.Offset != nil {
			b.putNumber(e.dv.part(2), int64(*d.Offset))
		}
		b.putNumber(e.dv.part(3), int64(d.SizeInBytes))
		b.putNumber(e.dv.part(4), d.Cardinality)
		b.settle(e.dv, 1)
	}
	if f.baseRowID != nil {
		b.putNumber(e.baseRowID, *f.baseRowID)
	}
	if f.commitVersion != nil {
		b.putNumber(e.commitVersion, *f.commitVersion)
	}
	b.putBytes(e.clusteringProvider, []byte(f.clusteringProvider))
}
