package main

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"deltafs/delta"
	"deltafs/delta/change"
	"deltafs/delta/expr"
	"deltafs/delta/fault"
)

func init() {
	registerOperation(operation{
		use:   "delete TABLE",
		short: "Delete the rows that match a condition",
		long: `Delete the rows for which a Spark SQL condition is true. Rows for which it is
false or null stay. Until vacuum, restore --undo brings them back.`,
		example: `  deltafs delete orders --where "status = 'cancelled' AND dt < '2024-01-01'"`,
		commits: true,
		setup: func(cmd *cobra.Command) runner {
			return changeRows(cmd, "deleting", change.Delete)
		},
	})
	registerOperation(operation{
		use:   "update TABLE",
		short: "Change columns of the rows that match a condition",
		long: `Change the rows for which a Spark SQL condition is true. Each new value is
computed from the row as it was, and the result must keep the table's rules.`,
		example: `  deltafs update orders --where "order_id = 'O123'" --set "status = 'refunded'" --set "order_amt = -order_amt"`,
		commits: true,
		setup:   setUpUpdate,
	})
}

func setUpUpdate(cmd *cobra.Command) runner {
	texts := cmd.Flags().StringArray("set", nil, "assign `'COLUMN = EXPR'` (repeatable)")
	return changeRows(cmd, "updating", func(ctx context.Context, table *delta.Table, where *expr.Expr, opts change.Options) (change.Result, error) {
		if len(*texts) == 0 {
			return change.Result{}, fault.New(fault.Usage, "update needs --set 'COLUMN = EXPR'")
		}
		set := make([]change.Assignment, len(*texts))
		for i, text := range *texts {
			var err error
			if set[i].Path, set[i].Value, err = expr.ParseAssignment(text); err != nil {
				return change.Result{}, err
			}
		}
		return change.Update(ctx, table, where, set, opts)
	})
}

// changeRows declares the flags that delete and update share.
func changeRows(cmd *cobra.Command, label string, act func(context.Context, *delta.Table, *expr.Expr, change.Options) (change.Result, error)) runner {
	var condition string
	addWhereFlag(cmd, &condition, "the rows for which `EXPR` is true (required)")
	commitOptions := addTxnFlags(cmd)
	return func(ctx context.Context, s *session, _ []string) (report, error) {
		if strings.TrimSpace(condition) == "" {
			return nil, fault.New(fault.Usage, "%s needs --where EXPR; for every row, give --where true", cmd.Name())
		}
		options, err := commitOptions(s)
		if err != nil {
			return nil, err
		}
		where, err := expr.Parse(condition)
		if err != nil {
			return nil, err
		}
		table, err := s.openTable(ctx)
		if err != nil {
			return nil, err
		}
		progress, done := thrifty(s.progress(label))
		defer done()
		result, err := act(ctx, table, where, change.Options{Commit: options, Progress: progress})
		if result.Committed {
			s.autoCompact(ctx, table, result.Version)
		}
		return changeReport{result}, err
	}
}

type changeReport struct{ change.Result }

func (r changeReport) made() (int64, bool) { return r.Version, r.Committed }

func (r changeReport) print(w io.Writer) {
	switch {
	case r.Skipped:
		fmt.Fprintf(w, "That transaction is already committed, so nothing was changed. The table is at version %d.\n", r.Version)
		return
	case !r.Committed:
		fmt.Fprintf(w, "No row matches, so nothing was committed. The table is at version %d.\n", r.Version)
		return
	}
	var rows []string
	for i, n := range []int64{r.RowsDeleted, r.RowsUpdated, r.RowsAdded} {
		if n > 0 {
			rows = append(rows, count(n, "row")+[]string{" deleted", " updated", " added"}[i])
		}
	}
	if rows == nil {
		rows = []string{"no rows changed"}
	}
	fmt.Fprintf(w, "Committed version %d: %s (%s added, %d removed", r.Version, strings.Join(rows, ", "), count(r.FilesAdded, "file"), r.FilesRemoved)
	if r.DeletionVectors > 0 {
		fmt.Fprintf(w, ", %s written", count(r.DeletionVectors, "deletion vector"))
	}
	fmt.Fprintln(w, ").")
}
