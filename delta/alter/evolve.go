package alter

import (
	"slices"

	"deltafs/delta"
	"deltafs/delta/schema"
)

// MergeSchema grows the table's schema, in txn, to take input. Fields that the
// table lacks, at any depth, follow the others and are nullable. A type widens
// only as far as the table's older files stay readable.
func MergeSchema(txn *delta.Txn, input *schema.Schema) error {
	d := draftOf(txn.Target())
	if d.schema = merge(txn.Target(), input); d.schema.Type().Equal(d.before.Schema.Type()) {
		return nil
	}
	return d.apply(txn)
}

// ReplaceSchema gives the table input's columns, in a txn that removes every
// file. A column that keeps its name and type keeps its rules and comment too.
// A nil partitionBy keeps the partitioning.
func ReplaceSchema(txn *delta.Txn, input *schema.Schema, partitionBy []string) error {
	target := txn.Target()
	d := draftOf(target)
	fields := relax(input.Type()).Fields
	for i, f := range fields {
		if at := target.Schema.Index(f.Name); at >= 0 {
			if old := target.Schema.Fields[at]; f.Type.Kind == schema.Void || old.Name == f.Name && old.Type.Equal(f.Type) {
				fields[i] = old
			}
		}
	}
	if d.schema = schema.New(fields); partitionBy != nil {
		d.partitions = slices.Clone(partitionBy)
	}
	return d.apply(txn)
}
