package main

import (
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"deltafs/delta/alter"
	"deltafs/delta/schema"
)

func init() {
	registerOperation(operation{
		use:   "alter TABLE",
		short: "Change a table's columns, constraints or properties",
		long: `Change a table's columns, constraints or properties, in one commit.

A new constraint is checked against the existing rows. A property that turns on
a table feature raises the protocol, which older readers and writers may refuse.`,
		example: `  deltafs alter orders --add-column 'coupon STRING'
  deltafs alter orders --add-check 'positive=amount >= 0'
  deltafs alter orders --set delta.enableChangeDataFeed=true`,
		commits: true,
		setup:   setUpAlter,
	})
}

type alterReport struct {
	Version int64 `json:"version"`
}

func (r alterReport) print(w io.Writer) { fmt.Fprintf(w, "Committed version %d.\n", r.Version) }

func setUpAlter(cmd *cobra.Command) runner {
	var changes alter.Changes
	var columns []string
	flags := cmd.Flags()
	flags.StringArrayVar(&columns, "add-column", nil, "add a column, given as `'NAME TYPE'` (repeatable)")
	flags.StringArrayVar(&changes.DropColumns, "drop-column", nil, "drop the column `NAME`; needs column mapping (repeatable)")
	flags.Var(pairs{&changes.RenameColumns, "OLD=NEW"}, "rename-column", "rename a column; needs column mapping (repeatable)")
	flags.Var(pairs{&changes.AddChecks, "NAME=EXPR"}, "add-check", "add a CHECK constraint (repeatable)")
	flags.StringArrayVar(&changes.DropChecks, "drop-check", nil, "drop the constraint `NAME` (repeatable)")
	flags.Var(pairs{&changes.Set, "K=V"}, "set", "set a table property (repeatable)")
	flags.StringArrayVar(&changes.Unset, "unset", nil, "remove the property `K` (repeatable)")

	return func(ctx context.Context, s *session, _ []string) (report, error) {
		for _, ddl := range columns {
			added, err := schema.ParseDDL(ddl)
			if err != nil {
				return nil, err
			}
			changes.AddColumns = append(changes.AddColumns, added.Fields...)
		}
		table, err := s.openTable(ctx)
		if err != nil {
			return nil, err
		}
		version, err := alter.Alter(ctx, table, changes, s.commitOptions())
		return alterReport{version}, err
	}
}
