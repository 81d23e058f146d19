package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"deltafs/delta/alter"
	"deltafs/delta/fault"
	"deltafs/delta/schema"
	"deltafs/delta/write"
)

func init() {
	registerOperation(operation{
		use:   "create TABLE (--schema COLUMNS | --like FILE)",
		short: "Create an empty table",
		example: `  deltafs create orders --schema 'id BIGINT NOT NULL, amount DECIMAL(12,2), dt DATE' --partition-by dt
  deltafs create s3://lake/orders --like orders.csv --set delta.enableDeletionVectors=true`,
		commits: true,
		setup:   setUpCreate,
	})
}

type createReport struct {
	Version int64 `json:"version"`
	Created bool  `json:"created"`

	columns *schema.Schema
}

func (r createReport) print(w io.Writer) {
	if !r.Created {
		fmt.Fprintf(w, "The table already exists, at version %d.\n", r.Version)
		return
	}
	fmt.Fprintf(w, "Created version 0, with %s:\n", count(len(r.columns.Fields), "column"))
	for _, f := range r.columns.Fields {
		fmt.Fprintln(w, " ", printable(schema.Quote(f.Name)+" "+f.Type.String()))
	}
}

func setUpCreate(cmd *cobra.Command) runner {
	var (
		table       alter.Table
		input       write.InputOptions
		ddl         string
		like        []string
		ifNotExists bool
	)
	flags := cmd.Flags()
	flags.StringVar(&ddl, "schema", "", "the `COLUMNS`, as in Spark's CREATE TABLE")
	flags.StringArrayVar(&like, "like", nil, "take the columns from a `FILE` or directory, without its rows")
	flags.StringSliceVar(&table.PartitionBy, "partition-by", nil, "partition by these `COLS`, separated by commas")
	flags.Var(pairs{&table.Properties, "K=V"}, "set", "set a table property (repeatable)")
	flags.Var(pairs{&table.Checks, "NAME=EXPR"}, "add-check", "add a CHECK constraint (repeatable)")
	flags.BoolVar(&ifNotExists, "if-not-exists", false, "succeed, changing nothing, if TABLE is already a table")
	addTextFlags(cmd, &input.Text)
	cmd.MarkFlagsOneRequired("schema", "like")
	cmd.MarkFlagsMutuallyExclusive("schema", "like")

	return func(ctx context.Context, s *session, _ []string) (_ report, err error) {
		if like != nil {
			input.PartitionBy = table.PartitionBy
			table.Schema, err = write.InferSchema(ctx, like, input)
		} else {
			table.Schema, err = schema.ParseDDL(ddl)
		}
		if err != nil {
			return nil, err
		}
		st, err := s.openStore(ctx)
		if err != nil {
			return nil, err
		}
		err = alter.Create(ctx, st, table, s.commitOptions())
		if !ifNotExists || !errors.Is(err, fault.Exists) {
			return createReport{Created: true, columns: table.Schema}, err
		}
		existing, err := s.openTable(ctx)
		if err != nil {
			return nil, err
		}
		version, err := existing.Refresh(ctx)
		return createReport{Version: version}, err
	}
}

// pairs is a repeatable flag whose value is split at its first equals sign.
// pflag's own would also split at commas, which expressions have.
type pairs struct {
	values *map[string]string
	form   string
}

func (p pairs) String() string { return "" }

func (p pairs) Type() string { return p.form }

func (p pairs) Set(text string) error {
	key, value, ok := strings.Cut(text, "=")
	if key = strings.TrimSpace(key); !ok || key == "" {
		return fmt.Errorf("expected %s", p.form)
	}
	if _, repeated := (*p.values)[key]; repeated {
		return fmt.Errorf("%s is given twice", key)
	}
	if *p.values == nil {
		*p.values = map[string]string{}
	}
	(*p.values)[key] = value
	return nil
}
