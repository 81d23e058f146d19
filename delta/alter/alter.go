// Package alter creates tables, and changes their schemas, constraints and
// properties. It raises a table's protocol as far as a change needs, and
// refuses a change under which existing files would be misread.
package alter

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"deltafs/delta"
	"deltafs/delta/expr"
	"deltafs/delta/fault"
	"deltafs/delta/schema"
	"deltafs/delta/view"
)

// Changes is what one commit alters. They apply in the order of the fields.
type Changes struct {
	Unset []string
	Set   map[string]string
	// DropChecks names CHECK constraints.
	DropChecks []string
	// DropColumns and RenameColumns, from old name to new, need column mapping.
	DropColumns   []string
	RenameColumns map[string]string
	// AddColumns are null in existing rows.
	AddColumns []schema.Field
	// AddChecks maps names to expressions, which every existing row must satisfy.
	AddChecks map[string]string
}

// Alter commits the changes as one version, and returns it.
func Alter(ctx context.Context, table *delta.Table, changes Changes, opts delta.CommitOptions) (int64, error) {
	op, some := changes.operation()
	if !some {
		return 0, fault.New(fault.Usage, "nothing to alter: give --add-column, --add-check, --drop-check, --set or --unset")
	}
	txn, err := table.Begin(ctx, opts)
	if err != nil {
		return 0, err
	}
	if version, done := txn.Done(); done {
		return version, nil
	}
	d := draftOf(txn.Snapshot)
	if err := d.edit(changes); err != nil {
		return 0, err
	}
	if err := d.apply(txn); err != nil {
		return 0, err
	}
	for _, name := range sortedKeys(changes.AddChecks) {
		if err := verifyRows(ctx, txn, name, changes.AddChecks[name]); err != nil {
			return 0, err
		}
	}
	if txn.Target().Config.RowTracking && !txn.Snapshot.Config.RowTracking {
		if err := backfillRowIDs(ctx, txn); err != nil {
			return 0, err
		}
	}
	result, err := txn.Commit(ctx, op)
	return result.Version, err
}

func (d *draft) edit(c Changes) error {
	for _, key := range c.Unset {
		if err := d.unset(key); err != nil {
			return err
		}
	}
	for _, key := range sortedKeys(c.Set) {
		if err := d.set(key, c.Set[key]); err != nil {
			return err
		}
	}
	for _, name := range c.DropChecks {
		key, ok := d.findCheck(name)
		if !ok {
			return fault.New(fault.Rejected, "the table has no constraint %s; deltafs describe lists its properties, constraints among them", name)
		}
		delete(d.config, key)
	}
	if err := d.editColumns(c); err != nil {
		return err
	}
	for _, name := range sortedKeys(c.AddChecks) {
		if !constraintName.MatchString(name) {
			return fault.New(fault.Usage, "constraint name %q may have only letters, digits and _; write NAME=EXPR", name)
		}
		if key, ok := d.findCheck(name); ok {
			return fault.New(fault.Rejected, "constraint %s already exists (%s); drop it first", name, d.config[key])
		}
		d.config[constraintPrefix+strings.ToLower(name)] = strings.TrimSpace(c.AddChecks[name])
	}
	return nil
}

var constraintName = regexp.MustCompile(`^\w+$`)

func (d *draft) findCheck(name string) (key string, ok bool) {
	for key := range d.config {
		if strings.EqualFold(key, constraintPrefix+name) {
			return key, true
		}
	}
	return "", false
}

func (d *draft) editColumns(c Changes) error {
	if len(c.DropColumns)+len(c.RenameColumns) > 0 {
		// Mapping that this commit turns on must see the names that the files have.
		if err := d.mapColumns(); err != nil {
			return err
		}
	}
	fields, dropped := slices.Clone(d.schema.Fields), []string{}
	for _, name := range c.DropColumns {
		i, err := d.movableColumn(name)
		if err != nil {
			return err
		}
		if slices.Contains(d.partitions, fields[i].Name) {
			return fault.New(fault.Rejected, "column %s partitions the table, so it can't be dropped", name)
		}
		dropped = append(dropped, fields[i].Name)
	}
	partitions := slices.Clone(d.partitions)
	for _, name := range sortedKeys(c.RenameColumns) {
		i, err := d.movableColumn(name)
		if err != nil {
			return err
		}
		if at := slices.Index(d.partitions, fields[i].Name); at >= 0 {
			partitions[at] = c.RenameColumns[name]
		}
		fields[i].Name = c.RenameColumns[name]
	}
	var kept []schema.Field
	for i, f := range fields {
		if !slices.Contains(dropped, d.schema.Fields[i].Name) {
			kept = append(kept, f)
		}
	}
	for _, f := range c.AddColumns {
		if !f.Nullable || f.Metadata[schema.KeyDefault] != nil || f.Metadata[schema.KeyGeneration] != nil || f.Metadata[schema.KeyIdentityStart] != nil {
			return fault.New(fault.Rejected, "column %s would be null in existing rows, so it can't be NOT NULL, generated, an identity or have a default", f.Name)
		}
	}
	d.schema, d.partitions = schema.New(append(kept, c.AddColumns...)), partitions
	return nil
}

// movableColumn finds a column that may be dropped or renamed.
func (d *draft) movableColumn(name string) (int, error) {
	i := d.schema.Index(name)
	switch {
	case i < 0:
		return 0, fault.New(fault.Rejected, "the table has no column %s", name)
	case !d.mapped():
		return 0, fault.New(fault.Rejected, "dropping or renaming column %s needs column mapping; add --set %s=name", name, keyMappingMode)
	}
	for _, text := range d.expressions(i) {
		e, err := expr.Parse(text)
		if err != nil || slices.ContainsFunc(e.Columns(), func(path []string) bool { return strings.EqualFold(path[0], name) }) {
			return 0, fault.New(fault.Rejected, "column %s can't be dropped or renamed while the table has the rule %s", name, text)
		}
	}
	return i, nil
}

// expressions lists the constraints, and the expressions of generated columns other than field.
func (d *draft) expressions(field int) []string {
	var texts []string
	for _, key := range sortedKeys(d.config) {
		if _, ok := cutPrefixFold(key, constraintPrefix); ok {
			texts = append(texts, d.config[key])
		}
	}
	for i := range d.schema.Fields {
		if text, ok := d.schema.Fields[i].Text(schema.KeyGeneration); ok && i != field {
			texts = append(texts, text)
		}
	}
	return texts
}

// verifyRows reads the files whose statistics leave room for a row that breaks a new constraint.
func verifyRows(ctx context.Context, txn *delta.Txn, name, text string) error {
	txn.ReadAll()
	broken, err := expr.Parse(fmt.Sprintf("NOT (%[1]s) OR (%[1]s) IS NULL", text))
	if err != nil {
		return err
	}
	before, after := txn.Snapshot, txn.Target()
	if before.NumFiles() == 0 {
		return nil
	}
	for _, path := range broken.Columns() {
		i, j := before.Schema.Index(path[0]), after.Schema.Index(path[0])
		if i < 0 || before.Schema.Fields[i].PhysicalName(before.Mapping) != after.Schema.Fields[j].PhysicalName(after.Mapping) {
			return fault.New(fault.Usage, "constraint %s reads column %s, which is being added or renamed; add it in a second alter", name, path[0])
		}
	}
	rows, err := view.Of(before).Where(ctx, broken)
	if err != nil {
		return err
	}
	n, err := rows.Count(ctx)
	if err != nil || n == 0 {
		return err
	}
	return fault.New(fault.Rejected, "constraint %s (%s) is false or null for %d of the table's rows; find them with export --where %q",
		name, text, n, broken.String())
}

// backfillRowIDs adds again, unchanged, each file that has no row ids, so that the commit assigns some.
func backfillRowIDs(ctx context.Context, txn *delta.Txn) error {
	txn.ReadAll()
	s := txn.Snapshot
	v := view.Of(s)
	for f := range v.Files() {
		add, err := s.Add(ctx, f.File)
		if err != nil {
			return err
		}
		if add.BaseRowID != nil {
			continue
		}
		stats, err := s.Stats(ctx, f.File)
		if err != nil {
			return err
		}
		if stats.Rows < 0 {
			r, err := v.Open(ctx, f)
			if err != nil {
				return err
			}
			add.Stats = fmt.Sprintf(`{"numRecords":%d}`, r.File.Rows())
			r.Close()
		}
		add.DataChange = false
		txn.Add(add)
	}
	return nil
}

// operation names the commit as Spark would, if it makes one kind of change.
func (c Changes) operation() (op delta.Operation, some bool) {
	var names []string
	op.Parameters = map[string]string{}
	note := func(n int, name, parameter, value string) {
		if n > 0 {
			names, op.Parameters[parameter] = append(names, name), value
		}
	}
	var added []string
	for _, f := range c.AddColumns {
		added = append(added, schema.Quote(f.Name)+" "+f.Type.String())
	}
	note(len(c.Unset), "UNSET TBLPROPERTIES", "unset", toJSON(c.Unset))
	note(len(c.Set), "SET TBLPROPERTIES", "properties", toJSON(c.Set))
	note(len(c.DropChecks), "DROP CONSTRAINT", "droppedConstraints", toJSON(c.DropChecks))
	note(len(c.DropColumns), "DROP COLUMNS", "droppedColumns", toJSON(c.DropColumns))
	note(len(c.RenameColumns), "RENAME COLUMN", "renamedColumns", toJSON(c.RenameColumns))
	note(len(added), "ADD COLUMNS", "columns", toJSON(added))
	note(len(c.AddChecks), "ADD CONSTRAINT", "constraints", toJSON(c.AddChecks))
	if op.Name = "ALTER TABLE"; len(names) == 1 {
		op.Name = names[0]
	}
	return op, len(names) > 0
}
