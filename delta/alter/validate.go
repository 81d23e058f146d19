package alter

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"deltafs/delta"
	"deltafs/delta/expr"
	"deltafs/delta/fault"
	"deltafs/delta/schema"
)

// unmappedForbids holds the characters that Spark allows in a name only with column mapping.
const unmappedForbids = " ,;{}()\n\t="

// changeFeedColumns are those that readers of a change data feed add.
var changeFeedColumns = []string{"_change_type", "_commit_version", "_commit_timestamp"}

// validate refuses a definition that deltafs or Spark could not write to. It
// lets stand what the table had before, which other writers may have put there.
func (d *draft) validate() error {
	old := schema.New(nil)
	if d.before != nil {
		old = d.before.Schema
	}
	if err := schema.CheckNames(d.schema.Fields); err != nil {
		return err
	}
	if err := d.checkNewFields(d.schema.Type(), old.Type(), ""); err != nil {
		return err
	}
	if err := d.checkPartitions(); err != nil {
		return err
	}
	for _, name := range changeFeedColumns {
		if isTrue(d.config, keyChangeFeed) && d.schema.Index(name) >= 0 {
			return fault.New(fault.Rejected, "a table with a change data feed can't have a column named %s; rename it", name)
		}
	}
	if err := d.checkStatsColumns(); err != nil {
		return err
	}
	return d.checkExpressions(old)
}

func (d *draft) checkNewFields(t, old schema.Type, prefix string) error {
	for _, f := range t.Fields {
		var was schema.Type
		i := slices.IndexFunc(old.Fields, func(o schema.Field) bool { return o.Name == f.Name })
		switch name := prefix + f.Name; {
		case i >= 0:
			was = old.Fields[i].Type
		case f.Type.Kind == schema.Void && d.before == nil:
			return fault.New(fault.Rejected, "column %s has only nulls, so its type is unknown; give the columns with --schema", name)
		case f.Type.Kind == schema.Void:
			return fault.New(fault.Rejected, "column %s has only nulls, so its type is unknown; declare it first, as in --add-column '%s STRING'",
				name, schema.Quote(name))
		case f.Type.Kind == schema.YearMonth || f.Type.Kind == schema.DayTime:
			return fault.New(fault.Rejected, "column %s is an interval, which Spark doesn't allow in a Delta table; store it as a number", name)
		case f.Type.Kind == schema.Struct && len(f.Type.Fields) == 0:
			return fault.New(fault.Rejected, "column %s is a struct without fields, which Parquet can't store", name)
		case !d.mapped() && strings.ContainsAny(f.Name, unmappedForbids):
			return fault.New(fault.Rejected, "column %q has one of %q in its name; rename it, or give the table --set %s=name",
				name, unmappedForbids, keyMappingMode)
		}
		if err := d.checkNewFields(f.Type, was, prefix+f.Name+"."); err != nil {
			return err
		}
	}
	return nil
}

// checkPartitions also gives the names the schema's spelling.
func (d *draft) checkPartitions() error {
	for i, name := range d.partitions {
		at := d.schema.Index(name)
		if at < 0 {
			return fault.New(fault.Rejected, "partition column %s is not among the columns (%.300s); --partition-by chooses others",
				name, strings.Join(d.schema.Names(), ", "))
		}
		f := &d.schema.Fields[at]
		switch {
		case f.Type.Kind.Nested():
			return fault.New(fault.Rejected, "column %s is a %s, so it can't partition a table", f.Name, f.Type.Kind)
		case f.Metadata[schema.KeyIdentityStart] != nil:
			return fault.New(fault.Rejected, "column %s is an identity, so it can't partition a table", f.Name)
		case slices.Contains(d.partitions[:i], f.Name):
			return fault.New(fault.Rejected, "partition column %s is named twice", f.Name)
		}
		d.partitions[i] = f.Name
	}
	if len(d.partitions) > 0 && d.protocol.Has(delta.Clustering) {
		return fault.New(fault.Rejected, "a clustered table can't be partitioned")
	}
	if len(d.partitions) == len(d.schema.Fields) {
		return fault.New(fault.Rejected, "a table needs a column besides its partition columns")
	}
	return nil
}

func (d *draft) checkStatsColumns() error {
	config, _ := delta.ParseConfig(d.protocol, d.config) // an older, invalid property is no obstacle
	for _, name := range config.StatsColumns {
		if !hasColumn(d.schema.Without(d.partitions), name) {
			return fault.New(fault.Rejected, "property %s names %s, which is not a column outside the partitioning", keyStatsColumns, name)
		}
	}
	return nil
}

// checkClustering refuses to take away a clustering column, or the statistics
// that the protocol requires of it.
func checkClustering(before, after *delta.Snapshot) error {
	find := func(s *schema.Schema, path []string) int {
		return slices.IndexFunc(s.Leaves, func(l *schema.Leaf) bool { return slices.Equal(l.Path, path) })
	}
	was, now := before.DataSchema.Physical(before.Mapping), after.DataSchema.Physical(after.Mapping)
	for _, name := range before.ClusteringColumns() {
		e, err := expr.Parse(name)
		if err != nil {
			return err
		}
		old := find(before.DataSchema, e.Columns()[0])
		if old < 0 || !before.HasStats(old) {
			continue
		}
		if leaf := find(now, was.Leaves[old].Path); leaf < 0 || !after.HasStats(leaf) {
			return fault.New(fault.Rejected, "the table is clustered by column %s, so it must keep that column and its statistics", name)
		}
	}
	return nil
}

// hasColumn looks for a column or nested field, named as in SQL.
func hasColumn(s *schema.Schema, name string) bool {
	e, err := expr.Parse(name)
	return err == nil && len(e.Columns()) == 1 && hasField(s.Fields, e.Columns()[0])
}

func hasField(fields []schema.Field, path []string) bool {
	return len(path) == 0 || slices.ContainsFunc(fields, func(f schema.Field) bool {
		return strings.EqualFold(f.Name, path[0]) && hasField(f.Type.Fields, path[1:])
	})
}

// checkExpressions binds the expressions that are new. Of the old ones, which
// may be beyond deltafs, it checks that their columns are still there.
func (d *draft) checkExpressions(old *schema.Schema) error {
	for _, key := range slices.Sorted(maps.Keys(d.config)) {
		if name, ok := cutPrefixFold(key, constraintPrefix); ok {
			fresh := d.before == nil || d.before.Metadata.Configuration[key] != d.config[key]
			if err := checkExpression("constraint "+name, d.config[key], d.schema, schema.Of(schema.Bool), fresh); err != nil {
				return err
			}
		}
	}
	plain := schema.New(slices.DeleteFunc(slices.Clone(d.schema.Fields), func(f schema.Field) bool {
		return f.Metadata[schema.KeyGeneration] != nil || f.Metadata[schema.KeyIdentityStart] != nil
	}))
	for i := range d.schema.Fields {
		f := &d.schema.Fields[i]
		fresh := old.Index(f.Name) < 0
		if text, ok := f.Text(schema.KeyGeneration); ok {
			if err := checkExpression("generated column "+f.Name, text, plain, f.Type, fresh); err != nil {
				return err
			}
		}
		if text, ok := f.Text(schema.KeyDefault); ok {
			if err := checkExpression("the default of column "+f.Name, text, schema.New(nil), f.Type, fresh); err != nil {
				return err
			}
		}
	}
	return nil
}

func checkExpression(what, text string, s *schema.Schema, as schema.Type, fresh bool) error {
	e, err := expr.Parse(text)
	if fresh {
		if err == nil {
			_, err = e.BindAs(s, as)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", what, err)
		}
		return nil
	}
	if err != nil {
		return nil //nolint:nilerr // writes refuse it by name; other changes can go on
	}
	for _, path := range e.Columns() {
		if !hasField(s.Fields, path) {
			return fault.New(fault.Rejected, "%s (%s) needs column %s, which the table would no longer have", what, text, strings.Join(path, "."))
		}
	}
	return nil
}
