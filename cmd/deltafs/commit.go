package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"deltafs/delta"
	"deltafs/delta/change"
	"deltafs/delta/expr"
	"deltafs/delta/fault"
	"deltafs/delta/write"
)

func init() {
	registerOperation(operation{
		use:   "commit TABLE PATH...",
		short: "Commit Parquet, CSV, TSV or JSON Lines files as one version",
		long: `Commit files, and the files under directories, as one version.

Every row is checked against the table first. If any doesn't fit, nothing is
committed. Directories named column=value give that column's value.`,
		example: `  deltafs commit orders today.csv
  deltafs commit orders job-output/ --mode overwrite-partitions --txn nightly:42
  deltafs commit orders june.parquet --mode overwrite --where "dt >= '2024-06-01'"
  deltafs commit orders changes.jsonl --mode upsert --key order_id`,
		args:    needPaths,
		commits: true,
		setup:   setUpCommit,
	})
}

func needPaths(_ *cobra.Command, args []string) error {
	if len(args) == 0 {
		return fault.New(fault.Usage, "commit needs a file or directory to commit")
	}
	return nil
}

// commitRequest is the flags of the commit command.
type commitRequest struct {
	mode, where string
	keys        []string
	input       write.InputOptions
}

func setUpCommit(cmd *cobra.Command) runner {
	var r commitRequest
	flags := cmd.Flags()
	flags.StringVar(&r.mode, "mode", string(write.Append), "`MODE`: append, overwrite, overwrite-partitions or upsert")
	flags.StringSliceVar(&r.keys, "key", nil, "with upsert, the `COLS` that identify a row")
	addWhereFlag(cmd, &r.where, "with overwrite, replace only the rows where `EXPR` is true")
	flags.BoolVar(&r.input.MergeSchema, "merge-schema", false, "add the input's new columns to the table")
	flags.BoolVar(&r.input.OverwriteSchema, "overwrite-schema", false, "with overwrite, give the table the input's columns")
	flags.StringSliceVar(&r.input.PartitionBy, "partition-by", nil, "with --overwrite-schema, partition by these `COLS` from now on")
	commitOptions := addTxnFlags(cmd)
	addTextFlags(cmd, &r.input.Text)

	return func(ctx context.Context, s *session, names []string) (report, error) {
		options, err := commitOptions(s)
		if err := cmp.Or(r.check(cmd), err); err != nil {
			return nil, err
		}
		table, err := s.openTable(ctx)
		if err != nil {
			return nil, err
		}
		progress, done := thrifty(s.progress("committing"))
		defer done()
		r.input.Progress = progress
		var result commitOutcome
		err = s.consume(ctx, names, func(paths []string, claim delta.Claim) (err error) {
			options.Claim = claim
			result, err = r.run(ctx, table, paths, options)
			return err
		})
		if err != nil {
			return nil, err
		}
		if version, made := result.made(); made {
			s.autoCompact(ctx, table, version)
		}
		return result, nil
	}
}

// check holds the flags against each other.
func (r *commitRequest) check(cmd *cobra.Command) error {
	given := cmd.Flags().Changed
	switch {
	case r.mode == "upsert" != (len(r.keys) > 0):
		return fault.New(fault.Usage, "--mode upsert and --key go together")
	case given("where") && r.mode != string(write.Overwrite):
		return fault.New(fault.Usage, "--where needs --mode overwrite")
	case given("where") && strings.TrimSpace(r.where) == "":
		return fault.New(fault.Usage, "--where is empty; leave it out to overwrite every row")
	case r.input.OverwriteSchema && (given("where") || r.mode != string(write.Overwrite)):
		return fault.New(fault.Usage, "--overwrite-schema needs --mode overwrite, without --where")
	case given("partition-by") && !r.input.OverwriteSchema:
		return fault.New(fault.Usage, "--partition-by needs --overwrite-schema")
	}
	return nil
}

// commitOutcome is a report that tells which version, if any, was made.
type commitOutcome interface {
	report
	made() (version int64, made bool)
}

func (r *commitRequest) run(ctx context.Context, table *delta.Table, paths []string, options delta.CommitOptions) (commitOutcome, error) {
	rows := change.Options{Commit: options, Input: r.input, Progress: r.input.Progress}
	switch {
	case r.keys != nil:
		result, err := change.Upsert(ctx, table, paths, r.keys, rows)
		return changeReport{result}, err
	case r.where != "":
		where, err := expr.Parse(r.where)
		if err != nil {
			return nil, err
		}
		result, err := change.Replace(ctx, table, paths, where, rows)
		return changeReport{result}, err
	}
	result, err := write.Commit(ctx, table, paths, write.Options{Mode: write.Mode(r.mode), Input: r.input, Commit: options})
	return commitReport{result}, err
}

type commitReport struct{ write.Result }

func (r commitReport) made() (int64, bool) { return r.Version, !r.Skipped }

func (r commitReport) print(w io.Writer) {
	if r.Skipped {
		fmt.Fprintf(w, "That transaction is already committed, so nothing was added. The table is at version %d.\n", r.Version)
		return
	}
	fmt.Fprintf(w, "Committed version %d: %s in %s (%s)", r.Version, count(r.RowsAdded, "row"), count(r.FilesAdded, "file"), byteSize(r.BytesAdded))
	if r.FilesRemoved > 0 {
		fmt.Fprintf(w, ", in place of %s", count(r.FilesRemoved, "file"))
	}
	fmt.Fprintln(w, ".")
}
