package change

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"strings"

	"deltafs/delta"
	"deltafs/delta/column"
	"deltafs/delta/expr"
	"deltafs/delta/fault"
	"deltafs/delta/schema"
	"deltafs/delta/view"
	"deltafs/delta/write"
)

// Delete removes the rows for which where is true. If there are none, it
// commits nothing, unless it has an application's transaction to record.
func Delete(ctx context.Context, table *delta.Table, where *expr.Expr, opts Options) (Result, error) {
	return run(ctx, table, opts, true, func(e *edit) (delta.Operation, error) {
		return e.forRows(ctx, "DELETE", where, func(ctx context.Context, files []view.File) error {
			return e.exchange(ctx, files, nil, nil)
		}, "numDeletedRows", &e.result.RowsDeleted)
	})
}

// forRows calls act with the rows for which where is true, and again with any
// that others add before the commit. It describes that with a count of rows.
func (e *edit) forRows(ctx context.Context, name string, where *expr.Expr, act func(context.Context, []view.File) error,
	metric string, rows *int64,
) (delta.Operation, error) {
	_, files, err := e.where(ctx, where)
	if err != nil || len(files) == 0 && e.opts.Commit.AppID == "" {
		return delta.Operation{}, err
	}
	op := delta.Operation{Name: name, Parameters: map[string]string{"predicate": asList(where.String())}, Metrics: map[string]string{}}
	e.again = func(ctx context.Context, files []view.File) error {
		err := act(ctx, files)
		maps.Copy(op.Metrics, e.result.metrics(map[string]int64{metric: *rows}))
		return err
	}
	return op, e.again(ctx, files)
}

// Replace overwrites the rows for which where is true with those of the files
// under paths. It must be true of each of the new rows too.
func Replace(ctx context.Context, table *delta.Table, paths []string, where *expr.Expr, opts Options) (Result, error) {
	opts.Input.Partial, opts.Input.Replaces = false, true
	return run(ctx, table, opts, false, func(e *edit) (op delta.Operation, err error) {
		input, err := e.openInput(ctx, paths)
		if err != nil {
			return op, err
		}
		condition, files, err := e.where(ctx, where)
		if err != nil {
			return op, err
		}
		err = e.exchange(ctx, files, input.Batches(ctx), func(b *column.Batch) error { return checkWithin(b, condition) })
		return delta.Operation{
			Name: "WRITE",
			Parameters: map[string]string{
				"mode": "Overwrite", "partitionBy": asList(e.target.PartitionColumns...), "predicate": asList(where.String()),
			},
			Metrics: e.result.metrics(map[string]int64{"numOutputRows": e.result.RowsAdded, "numDeletedRows": e.result.RowsDeleted}),
		}, err
	})
}

func (e *edit) openInput(ctx context.Context, paths []string) (*write.Input, error) {
	if e.opts.Input.OverwriteSchema {
		return nil, fault.New(fault.Usage, "the schema can only be overwritten along with every row")
	}
	input, err := write.OpenInput(ctx, e.txn, paths, e.opts.Input)
	if err != nil {
		return nil, err
	}
	return input, e.adopt(ctx)
}

func (e *edit) where(ctx context.Context, where *expr.Expr) (*expr.Program, []view.File, error) {
	condition, err := where.BindAs(e.view.Schema, schema.Of(schema.Bool))
	if err != nil {
		return nil, nil, err
	}
	files, err := e.find(ctx, search{bounds: condition})
	return condition, files, err
}

func checkWithin(b *column.Batch, condition *expr.Program) error {
	rows, err := condition.Select(b)
	if err != nil || len(rows) == b.Rows {
		return err
	}
	row := 0
	for row < len(rows) && int(rows[row]) == row {
		row++
	}
	return fault.New(fault.Rejected, "the input has a row outside %s, with %s; an overwrite can only add rows like those it replaces",
		condition, spell(b, condition.Leaves(), row))
}

// spell shows some of a row's values, for a message.
func spell(b *column.Batch, leaves []int, row int) string {
	var values []string
	for _, i := range leaves {
		if leaf := b.Schema.Leaves[i]; leaf.MaxRep == 0 {
			values = append(values, fmt.Sprintf("%s = %.60s", leaf.Name(), column.Text(leaf.Type, b.Leaves[i].Value(row))))
		}
	}
	return strings.Join(values, ", ")
}

// asList spells strings as Spark's history does.
func asList(items ...string) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(append([]string{}, items...)) // strings always encode
	return strings.TrimSpace(text.String())
}
