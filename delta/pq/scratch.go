package pq

import (
	"sync"

	"deltafs/delta/column"
	"deltafs/delta/schema"
)

// scratch is memory needed only during one call, so that idle encoders hold none.
type scratch struct {
	slots, fresh, codes []int32
	values              column.Values
	page, runs, packed  []byte
}

var scratches = sync.Pool{New: func() any { return new(scratch) }}

func getScratch() *scratch { return scratches.Get().(*scratch) }

func (w *scratch) release() {
	if max(cap(w.values.Data), cap(w.page), 4*cap(w.slots)) <= maxPooled {
		scratches.Put(w)
	}
}

// presentSlots returns the slot in v.Values of each entry that isn't null.
func (w *scratch) presentSlots(v *column.Vector) []int32 {
	full := v.Present() == v.Len
	if full && v.Codes != nil {
		return v.Codes[:v.Len]
	}
	w.slots = resize(w.slots, v.Len)
	slots, n, maxDef := w.slots, 0, v.Leaf.MaxDef
	if full {
		for i := range slots {
			slots[i] = int32(i)
		}
		return slots
	}
	if v.Sparse() {
		for entry := range v.EachPresent {
			slots[n] = int32(v.Slot(entry))
			n++
		}
		return slots[:n]
	}
	for i, def := range v.Def[:v.Len] {
		slots[n] = int32(i)
		n += int((uint32(def^maxDef) - 1) >> 31)
	}
	if codes := v.Codes; codes != nil {
		for i, entry := range slots[:n] {
			slots[i] = codes[entry]
		}
	}
	return slots[:n]
}

func (w *scratch) gather(src *column.Values, storage schema.Storage, slots []int32) *column.Values {
	w.values.Reset()
	w.values.AppendAt(storage, src, slots)
	return &w.values
}
