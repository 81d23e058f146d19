package view

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"deltafs/delta"
	"deltafs/delta/fault"
	"deltafs/delta/schema"
)

// aligner lines up the columns of an older and a newer version, so that files
// of both can be read in one schema.
//
// Columns pair up by physical name, which follows a rename, and failing that by
// logical name. A column that one version lacks gets a physical name that no
// file has, and so reads as null there.
type aligner struct {
	old, new schema.Mapping
	// union keeps the columns that only the older version has.
	union bool
	// absent counts the names made up for lacking columns.
	absent int32
	// changed names a column whose two types have no type in common.
	changed string
}

// aligned holds the same fields under three sets of names.
type aligned struct{ logical, old, new []schema.Field }

func (al *aligned) add(logical, old, new schema.Field) {
	al.logical, al.old, al.new = append(al.logical, logical), append(al.old, old), append(al.new, new)
}

// comparableViews returns the whole of both snapshots, in one schema that holds
// the columns of each.
func comparableViews(older, newer *delta.Snapshot) (a, b *View) {
	aligner := &aligner{old: older.Mapping, new: newer.Mapping, union: true}
	fields := aligner.fields(older.Schema.Fields, newer.Schema.Fields)
	logical := schema.New(fields.logical)
	return Of(older).reshaped(logical, fields.old), Of(newer).reshaped(logical, fields.new)
}

// As returns v's rows in the schema of another version of the table. Renamed
// columns are followed, dropped ones left out and added ones null. It fails
// with fault.Rejected if a column's type no longer holds its old values.
func (v *View) As(ctx context.Context, target *delta.Snapshot) (*View, error) {
	aligner := &aligner{old: v.Snapshot.Mapping, new: target.Mapping}
	fields := aligner.fields(v.Snapshot.Schema.Fields, target.Schema.Fields)
	if aligner.changed != "" {
		return nil, fault.New(fault.Rejected, "column %q changed type between versions %d and %d", aligner.changed, v.Snapshot.Version, target.Version)
	}
	// Filters are bound to the schema that is being left, so they are settled now.
	files := slices.Collect(v.Files())
	err := inParallel(ctx, len(files), func(ctx context.Context, i int) error {
		if len(files[i].filters) == 0 {
			return nil
		}
		only, err := v.positions(ctx, files[i])
		files[i] = File{File: files[i].File, Only: only}
		return err
	})
	if err != nil {
		return nil, err
	}
	return v.With(files).reshaped(target.Schema, fields.old), nil
}

// Dropped lists the columns and nested fields of older that newer lacks.
func Dropped(older, newer *delta.Snapshot) []string {
	_, b := comparableViews(older, newer)
	var names []string
	for i, stored := range b.shape().storedLeaf {
		if stored >= 0 && slices.ContainsFunc(b.shape().stored.Leaves[stored].Path, isAbsent) {
			names = append(names, b.Schema.Leaves[i].Name())
		}
	}
	return names
}

func (v *View) reshaped(logical *schema.Schema, physical []schema.Field) *View {
	sh := newShape(v.Snapshot, logical, schema.New(physical))
	return newView(v.Snapshot, logical, func() *shape { return sh }, v.chosen)
}

func (a *aligner) fields(old, new []schema.Field) aligned {
	var out aligned
	partner := a.pair(old, new)
	used := make([]bool, len(old))
	for i, n := range new {
		if j := partner[i]; j >= 0 {
			if a.merge(&out, old[j], n) {
				used[j] = true
				continue
			}
			a.changed = n.Name
		}
		out.add(n, a.lacking(n), stored(n, a.new))
	}
	for j, o := range old {
		if a.union && !used[j] {
			out.add(o, stored(o, a.old), a.lacking(o))
		}
	}
	return out
}

// pair returns the index in old of each field of new, or -1.
func (a *aligner) pair(old, new []schema.Field) []int {
	partner := slices.Repeat([]int{-1}, len(new))
	taken := make([]bool, len(old))
	for _, by := range [][2]schema.Mapping{{a.old, a.new}, {schema.MapNone, schema.MapNone}} {
		free := make(map[string]int, len(old))
		for j := range old {
			if !taken[j] {
				free[strings.ToLower(old[j].PhysicalName(by[0]))] = j
			}
		}
		for i := range new {
			if j, ok := free[strings.ToLower(new[i].PhysicalName(by[1]))]; ok && partner[i] < 0 && !taken[j] {
				partner[i], taken[j] = j, true
			}
		}
	}
	return partner
}

// merge adds one field that holds the values of both o and n, if a type can.
func (a *aligner) merge(out *aligned, o, n schema.Field) bool {
	logical, old, new := n, stored(o, a.old), stored(n, a.new)
	var inner aligned
	switch kind := n.Type.Kind; {
	case o.Type.Kind == schema.Void && kind != schema.Void:
		old = a.lacking(n)
	case kind != o.Type.Kind && (kind.Nested() || o.Type.Kind.Nested()):
		return false
	case kind == schema.Struct:
		inner = a.fields(o.Type.Fields, n.Type.Fields)
	case kind.Nested():
		for i := range n.Type.Fields {
			if !a.merge(&inner, o.Type.Fields[i], n.Type.Fields[i]) {
				return false
			}
		}
	case delta.Widens(o.Type, n.Type):
		old.Type = n.Type
	case a.union && delta.Widens(n.Type, o.Type):
		logical.Type, new.Type = o.Type, o.Type
	default:
		return false
	}
	if inner.logical != nil {
		logical.Type.Fields, old.Type.Fields, new.Type.Fields = inner.logical, inner.old, inner.new
	}
	out.add(logical, old, new)
	return true
}

// absentPrefix starts the physical name of a column that a version lacks.
const absentPrefix = "\x00absent "

func isAbsent(name string) bool { return strings.HasPrefix(name, absentPrefix) }

func (a *aligner) lacking(f schema.Field) schema.Field {
	a.absent++
	f.Name, f.ID = fmt.Sprint(absentPrefix, a.absent), math.MaxInt32-a.absent
	return f
}

// stored returns f with the names and ids that files have.
func stored(f schema.Field, m schema.Mapping) schema.Field {
	return schema.New([]schema.Field{f}).Physical(m).Fields[0]
}
