package delta

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/go-faster/jx"
	"github.com/parquet-go/parquet-go/format"

	"deltafs/delta/fault"
	"deltafs/delta/pq"
	"deltafs/delta/schema"
	"deltafs/delta/store"
)

// MaxCheckpointRows is the most actions that one file of a checkpoint may hold.
const MaxCheckpointRows = 200_000_000

// smallPart is the size up to which one request for a whole file beats one for its footer and more for its columns.
const smallPart = 2 << 20

// A parquetPart is an open Parquet file of a checkpoint, or a sidecar.
type parquetPart struct {
	*pq.Binding
}

var addLeaves, removeLeaves = fileLeavesOf(actionSchema, "add"), fileLeavesOf(actionSchema, "remove")

func isJSON(o store.Object) bool { return strings.HasSuffix(string(o.Key), ".json") }

// withPart opens a Parquet file of a checkpoint for use, and names it in any error.
func (t *Table) withPart(ctx context.Context, o store.Object, use func(*parquetPart) error) (err error) {
	defer func() {
		if errors.Is(err, fault.Rejected) || errors.Is(err, fault.Unsupported) {
			err = fault.New(fault.Corrupt, "%v", err)
		}
		if err != nil {
			err = fmt.Errorf("checkpoint %s: %w", o.Key, err)
		}
	}()
	r, err := t.opener(ctx, t.storeFor(o), o.Key, o.Size, o.ModTime.UnixMilli())
	if err != nil {
		return err
	}
	defer r.Close()
	var source pq.Source = r
	if !t.store.IsLocal() && r.Size() <= smallPart {
		data := make([]byte, r.Size())
		if _, err := r.ReadAt(ctx, data, 0); err != nil {
			return err
		}
		source = pq.Bytes(data)
	}
	file, err := pq.Open(ctx, source)
	if err != nil {
		return err
	}
	if file.Rows() > MaxCheckpointRows {
		return fault.New(fault.TooLarge, "its %d rows are over the limit of %d", file.Rows(), MaxCheckpointRows)
	}
	if !namesAgree(file) {
		return fault.New(fault.Corrupt, "its footer is damaged: the schema and the column chunks name different columns")
	}
	binding, err := file.Bind(actionSchema, pq.BindOptions{})
	if err != nil {
		return err
	}
	return use(&parquetPart{binding})
}

// namesAgree compares the two places where a footer names each column. A missing
// column reads as null, so a damaged name would otherwise drop files unnoticed.
func namesAgree(f *pq.File) bool {
	group := slices.IndexFunc(f.Meta.RowGroups, func(g format.RowGroup) bool { return g.NumRows > 0 })
	if group < 0 {
		return true
	}
	elements := f.Meta.Schema[1:]
	var previous []string
	for _, chunk := range f.Meta.RowGroups[group].Columns {
		// The schema lists nodes depth first: for each leaf, those that it doesn't share with the one before.
		names, shared := []string(chunk.MetaData.PathInSchema), 0
		for shared < min(len(names)-1, len(previous)) && names[shared] == previous[shared] {
			shared++
		}
		for _, name := range names[shared:] {
			if len(elements) == 0 || elements[0].Name != name {
				return false
			}
			elements = elements[1:]
		}
		previous = names
	}
	return true
}

// sidecarObject locates a sidecar, which must lie in the table's own directory for them.
func sidecarObject(s sidecar) store.Object {
	return store.Object{
		Key:  sidecarDir + "/" + store.Key(path.Base(canonicalPath(string(s.Path)))),
		Size: cmp.Or(s.SizeInBytes, -1), ModTime: timeOf(s.ModificationTime),
	}
}

// count returns how many values a field, not a list or a map, has in a row group according to the footer, or -1.
func (p *parquetPart) count(group int, field leafRange) int64 {
	if p.Leaf(field.lo).Stored < 0 {
		return 0
	}
	if nulls := p.Stats(group, field.lo).Nulls; nulls >= 0 {
		return p.File.GroupRows(group) - nulls
	}
	return -1
}

// stored returns those of the fields that may have a value in a row group.
func (p *parquetPart) stored(group int, fields ...leafRange) []leafRange {
	return slices.DeleteFunc(fields, func(field leafRange) bool { return p.count(group, field) == 0 })
}

// eachRow calls visit with each row of a group, having read only the given fields.
// visit may end the reading with errEnough.
func (p *parquetPart) eachRow(ctx context.Context, group int, r *rowReader, fields []leafRange, visit func(row int) error) (err error) {
	defer fault.Recover(&err, "a row group")
	read := p.ReadLeaves
	// Some writers put all actions in one group, which would leave cores idle.
	if slices.ContainsFunc(fields, func(field leafRange) bool { return field.present() && p.count(group, field) > 2*checkpointGroupRows }) {
		read = p.ReadAhead
	}
	for batch, err := range read(ctx, group, leafList(fields...)) {
		if err != nil {
			return err
		}
		r.reset(batch)
		for row := range batch.Rows {
			if err := visit(row); errors.Is(err, errEnough) {
				return nil
			} else if err != nil {
				return err
			}
		}
	}
	return nil
}

// tableActions adds to c the named actions, which must concern no data file.
func (p *parquetPart) tableActions(ctx context.Context, c *change, names ...string) error {
	var r rowReader
	for _, name := range names {
		action := leavesUnder(actionSchema, name)
		for group := range p.File.RowGroups() {
			left := p.count(group, action)
			if left == 0 {
				continue
			}
			err := p.eachRow(ctx, group, &r, []leafRange{action}, func(row int) error {
				if r.vector(action, row) == nil {
					return nil
				}
				if err := c.decodeAction(jx.DecodeBytes(r.spell(action, 0, row)), []byte(name)); err != nil {
					return fault.New(fault.Corrupt, "its %s action is damaged: %w", name, err)
				}
				if left--; left == 0 {
					return errEnough
				}
				return nil
			})
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// eachRemove visits the remove actions of a row group.
func (p *parquetPart) eachRemove(ctx context.Context, group int, visit func(*fileAction) error) error {
	if p.count(group, removeLeaves.path) == 0 {
		return nil
	}
	var r rowReader
	var f fileAction
	return p.eachRow(ctx, group, &r, []leafRange{removeLeaves.all}, func(row int) error {
		if !r.file(removeLeaves, row, &f) {
			return nil
		}
		return visit(&f)
	})
}

// eachAdd visits every row of a group, with nil for one that isn't an add.
// Statistics come as JSON, even where the checkpoint has them only parsed.
func (p *parquetPart) eachAdd(ctx context.Context, group int, withPartition bool, visit func(*fileAction) error) error {
	adds := p.count(group, addLeaves.path)
	if adds == 0 {
		return nil
	}
	at := addLeaves
	if adds < 0 || p.count(group, at.stats) != adds {
		withParsed, err := p.bindParsedStats()
		if err != nil {
			return err
		}
		p, at = &parquetPart{withParsed}, fileLeavesOf(withParsed.Schema(), "add")
	}
	fields := append(p.stored(group, at.path, at.size, at.modTime, at.stats, at.dv, at.baseRowID, at.commitVersion, at.clusteringProvider),
		at.tags, at.parsedStats)
	if withPartition {
		fields = append(fields, at.partitionValues)
	}
	var r rowReader
	var f fileAction
	return p.eachRow(ctx, group, &r, fields, func(row int) error {
		if !r.file(at, row, &f) {
			return visit(nil)
		}
		return visit(&f)
	})
}

// bindParsedStats takes their types from the file, since the table's may have changed since.
func (p *parquetPart) bindParsedStats() (*pq.Binding, error) {
	stats := []schema.Field{primitiveField("numRecords", schema.Of(schema.Long))}
	if stored, err := p.File.Schema(); err == nil && stored.Index("add") >= 0 {
		add := stored.Fields[stored.Index("add")].Type.Fields
		i := slices.IndexFunc(add, func(f schema.Field) bool { return f.Name == parsedStatsField })
		if i < 0 {
			return p.Binding, nil
		}
		stats = spellable(add[i].Type.Fields)
	}
	if stats == nil {
		return p.Binding, nil
	}
	return p.File.Bind(withAddFields(structField(parsedStatsField, stats)), pq.BindOptions{})
}
