package export

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/parquet-go/parquet-go/format"

	"deltafs/delta/pq"
	"deltafs/delta/schema"
	"deltafs/delta/view"
)

// layoutVote chooses the Parquet schema under which the most stored chunks can
// be served as they are. Writers differ in which fields they call required, and
// in how they store timestamps and decimals.
type layoutVote struct {
	canonical []format.SchemaElement
	// stored lists the elements that files have too: all but partition columns.
	stored []int
	// leafOf maps a primitive element to its leaf in the view's schema.
	leafOf map[int]*schema.Leaf

	mu       sync.Mutex
	voted    bool
	optional []bool                  // by element: some file has it optional
	types    []map[string]*typeTally // by element: the stored types, by their spelling
}

type typeTally struct {
	element format.SchemaElement
	rows    int64
}

// newLayoutVote starts a vote on served, whose leaves are the given ones of v's schema.
func newLayoutVote(v *view.View, served *schema.Schema, leaves []int) *layoutVote {
	canonical := pq.Elements(served)
	vote := &layoutVote{
		canonical: canonical, leafOf: make(map[int]*schema.Leaf),
		optional: make([]bool, len(canonical)), types: make([]map[string]*typeTally, len(canonical)),
	}
	next := 0
	for i := 1; i < len(canonical); i++ {
		if canonical[i].Type.Valid {
			// A void leaf has an element only where it has no other siblings.
			for ; !holds(&canonical[i], served.Leaves[next]); next++ {
			}
			leaf := v.Schema.Leaves[leaves[next]]
			vote.leafOf[i] = leaf
			next++
			if v.IsPartition(leaf.Index) {
				continue
			}
		}
		vote.stored = append(vote.stored, i)
	}
	return vote
}

func holds(e *format.SchemaElement, leaf *schema.Leaf) bool {
	_, void := e.LogicalType.Value.(*format.NullType)
	return void == (leaf.Type.Kind == schema.Void)
}

// count takes one file's layout into account. It is safe for concurrent use.
func (l *layoutVote) count(r *view.Reader) {
	elements := r.Binding.Elements()[1:]
	if len(elements) != len(l.stored) {
		return // The file's columns are all void, so it has nothing to keep.
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.voted = true
	for j, e := range elements {
		i := l.stored[j]
		l.optional[i] = l.optional[i] || e.RepetitionType.V == format.Optional
		leaf := l.leafOf[i]
		if leaf == nil || r.Binding.Leaf(r.StoredLeaf(leaf.Index)).Stored < 0 {
			continue
		}
		if l.types[i] == nil {
			l.types[i] = make(map[string]*typeTally, 1)
		}
		name := typeName(&e)
		if l.types[i][name] == nil {
			l.types[i][name] = &typeTally{element: e}
		}
		l.types[i][name].rows += r.File.Rows()
	}
}

// typeName tells apart the ways of storing one logical type.
func typeName(e *format.SchemaElement) string {
	return fmt.Sprint(e.Type.V, e.TypeLength.V, e.ConvertedType, e.LogicalType.String())
}

// elements returns the chosen schema, which doesn't depend on the order of votes.
func (l *layoutVote) elements() []format.SchemaElement {
	elements := slices.Clone(l.canonical)
	if !l.voted {
		return elements
	}
	for _, i := range l.stored {
		e := &elements[i]
		// Every stored form of a decimal holds all its values. Not so a timestamp's.
		if types := l.types[i]; len(types) == 1 || len(types) > 1 && l.leafOf[i].Type.Kind == schema.Decimal {
			chosen := commonest(types)
			chosen.Name, chosen.RepetitionType, chosen.FieldID = e.Name, e.RepetitionType, 0
			*e = chosen
		}
		if !l.optional[i] && e.RepetitionType.V == format.Optional {
			e.RepetitionType.V = format.Required
		}
	}
	return elements
}

func commonest(types map[string]*typeTally) format.SchemaElement {
	best := slices.MaxFunc(slices.Sorted(maps.Keys(types)), func(a, b string) int { return cmp.Compare(types[a].rows, types[b].rows) })
	return types[best].element
}

// splicers are those of the stored schemas that a Tree has lately met.
type splicers struct {
	mu     sync.Mutex
	recent map[pq.SchemaID]*splicer
}

const maxSplicers = 16

// splicerFor returns the splicer that keeps the most of one file's chunks.
func (t *Tree) splicerFor(r *view.Reader) (*splicer, error) {
	all, id := &t.splicers, r.File.SchemaID()
	all.mu.Lock()
	defer all.mu.Unlock()
	if s := all.recent[id]; s != nil {
		return s, nil
	}
	x := t.index()
	vote := newLayoutVote(t.view, x.served, x.leaves)
	vote.count(r)
	s, err := newSplicer(t.view, x.served, x.leaves, vote.elements(), t.cache)
	if err != nil {
		return nil, err
	}
	if all.recent == nil || len(all.recent) == maxSplicers {
		all.recent = map[pq.SchemaID]*splicer{}
	}
	all.recent[id] = s
	return s, nil
}
