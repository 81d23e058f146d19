package delta

import (
	"bytes"
	"encoding/binary"

	"github.com/go-faster/jx"

	"deltafs/delta/column"
	"deltafs/delta/dv"
	"deltafs/delta/schema"
)

// A rowReader picks actions out of the batches of a checkpoint.
type rowReader struct {
	batch  *column.Batch
	starts [][]int32 // by leaf, found on first need
	json   jx.Encoder

	spellings map[string][]byte // each distinct partitionValues so far, as JSON, by key
	key       []byte
}

func (r *rowReader) reset(b *column.Batch) {
	r.batch, r.starts = b, column.Sized(r.starts, len(b.Leaves))
	clear(r.starts)
}

// entries returns where a row's list or map is in a leaf.
func (r *rowReader) entries(leaf, row int) (lo, hi int) {
	v := r.batch.Leaves[leaf]
	if v.Len == r.batch.Rows {
		return row, row + 1
	}
	if r.starts[leaf] == nil {
		r.starts[leaf] = v.RowStarts()
	}
	return int(r.starts[leaf][row]), int(r.starts[leaf][row+1])
}

// vector returns a field's first leaf, if that was read and has a value at the entry.
func (r *rowReader) vector(field leafRange, entry int) *column.Vector {
	if !field.present() {
		return nil
	}
	if v := r.batch.Leaves[field.lo]; v != nil && !v.IsNull(entry) {
		return v
	}
	return nil
}

func (r *rowReader) bytes(field leafRange, entry int) []byte {
	if v := r.vector(field, entry); v != nil {
		return v.Values.Bytes(v.Slot(entry))
	}
	return nil
}

func (r *rowReader) number(field leafRange, row int, absent int64) int64 {
	switch v := r.vector(field, row); {
	case v == nil:
		return absent
	case v.Leaf.Storage == schema.I32:
		return int64(v.Values.I32[v.Slot(row)])
	default:
		return v.Values.I64[v.Slot(row)]
	}
}

func (r *rowReader) optional(field leafRange, row int) *int64 {
	if r.vector(field, row) == nil {
		return nil
	}
	return new(r.number(field, row, 0))
}

func (r leafRange) part(i int) leafRange { return leafRange{r.lo + i, r.lo + i + 1} }

// dv takes an empty descriptor, which some writers leave in place of a null, as none.
func (r *rowReader) dv(field leafRange, row int) *dv.Descriptor {
	storage := r.bytes(field, row)
	if len(storage) == 0 {
		return nil
	}
	d := &dv.Descriptor{
		StorageType: string(storage), PathOrInlineDV: string(r.bytes(field.part(1), row)),
		SizeInBytes: int32(r.number(field.part(3), row, -1)), Cardinality: r.number(field.part(4), row, -1),
	}
	if offset := r.optional(field.part(2), row); offset != nil {
		d.Offset = new(int32(*offset))
	}
	return d
}

// tags gives nil for an empty map.
func (r *rowReader) tags(field leafRange, row int) (tags map[string]string) {
	if r.batch.Leaves[field.lo] == nil {
		return nil
	}
	for entry, end := r.entries(field.lo, row); entry < end && r.vector(field, entry) != nil; entry++ {
		tags = orEmpty(tags)
		tags[string(r.bytes(field, entry))] = string(r.bytes(field.part(1), entry))
	}
	return tags
}

// partition returns a row's partitionValues as JSON.
func (r *rowReader) partition(field leafRange, row int) []byte {
	entry, end := r.entries(field.lo, row)
	keys := r.batch.Leaves[field.lo]
	r.key = append(r.key[:0], keys.Level(entry))
	for ; entry < end && !keys.IsNull(entry); entry++ {
		name, value := keys.Values.Bytes(keys.Slot(entry)), r.bytes(field.part(1), entry)
		r.key = append(binary.LittleEndian.AppendUint32(r.key, uint32(len(name))), name...)
		r.key = append(binary.LittleEndian.AppendUint32(r.key, uint32(len(value))), value...)
	}
	spelling, ok := r.spellings[string(r.key)]
	if !ok {
		spelling, r.spellings = bytes.Clone(r.spell(field, 1, row)), orEmpty(r.spellings)
		r.spellings[string(r.key)] = spelling
	}
	return spelling
}

// spell returns as JSON a field that is depth structs below the top, or nothing
// if it is null. The bytes last until the next call.
func (r *rowReader) spell(field leafRange, depth, row int) []byte {
	r.json.Reset()
	if r.defined(field.lo, depth, row) {
		r.encode(field.lo, depth, row)
	}
	return r.json.Bytes()
}

func (r *rowReader) defined(leaf, depth, row int) bool {
	v := r.batch.Leaves[leaf]
	entry, _ := r.entries(leaf, row)
	return v.Level(entry) >= v.Leaf.Nodes[depth].Def
}

// encode spells a field that isn't null. Lists and maps must hold primitives.
func (r *rowReader) encode(leaf, depth, row int) {
	v, out := r.batch.Leaves[leaf], &r.json
	node := v.Leaf.Nodes[depth]
	entry, end := r.entries(leaf, row)
	if v.Level(entry) == node.Def { // an empty collection
		end = entry
	}
	switch node.Type.Kind {
	case schema.Struct:
		out.ObjStart()
		for i := range node.Type.Fields {
			member := &node.Type.Fields[i]
			if r.defined(leaf, depth+1, row) {
				out.FieldStart(member.Name)
				r.encode(leaf, depth+1, row)
			}
			leaf += countLeaves(member.Type)
		}
		out.ObjEnd()
	case schema.Array:
		out.ArrStart()
		for ; entry < end; entry++ {
			r.encodeEntry(v, entry)
		}
		out.ArrEnd()
	case schema.Map:
		out.ObjStart()
		for ; entry < end; entry++ {
			out.FieldStart(v.Value(entry).Bytes)
			r.encodeEntry(r.batch.Leaves[leaf+1], entry)
		}
		out.ObjEnd()
	default:
		r.encodeEntry(v, entry)
	}
}

func (r *rowReader) encodeEntry(v *column.Vector, entry int) {
	if v.IsNull(entry) {
		r.json.Null()
	} else {
		encodePrimitive(&r.json, v.Leaf.Type, v.Value(entry))
	}
}

func countLeaves(t schema.Type) (n int) {
	if !t.Kind.Nested() {
		return 1
	}
	for i := range t.Fields {
		n += countLeaves(t.Fields[i].Type)
	}
	return n
}

// listed reads the fields of an add or a remove that a listing needs, unless the
// row holds another action. Byte slices last until the next batch.
func (r *rowReader) listed(at *fileLeaves, row int, f *fileAction) bool {
	if f.path = r.bytes(at.path, row); len(f.path) == 0 {
		return false
	}
	f.size, f.modTime, f.dv = r.number(at.size, row, -1), r.number(at.modTime, row, 0), r.dv(at.dv, row)
	if r.batch.Leaves[at.partitionValues.lo] != nil {
		f.partitionValues = r.partition(at.partitionValues, row)
	}
	return true
}

// file is listed with the other fields that the batch has. Statistics last until the next call.
func (r *rowReader) file(at *fileLeaves, row int, f *fileAction) bool {
	if !r.listed(at, row, f) {
		return false
	}
	f.deletedAt, f.extended, f.stats = r.number(at.deletedAt, row, 0), r.number(at.extended, row, 0) != 0, r.bytes(at.stats, row)
	f.rare = rare{r.tags(at.tags, row), r.optional(at.baseRowID, row), r.optional(at.commitVersion, row), string(r.bytes(at.clusteringProvider, row))}
	if len(f.stats) == 0 && at.parsedStats.present() && r.batch.Leaves[at.parsedStats.lo] != nil {
		f.stats = r.spell(at.parsedStats, 1, row)
	}
	return true
}
