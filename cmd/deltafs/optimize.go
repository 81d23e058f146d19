package main

import (
	"context"
	"fmt"
	"io"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"

	"deltafs/delta/expr"
	"deltafs/delta/fault"
	"deltafs/delta/optimize"
)

func init() {
	registerOperation(operation{
		use:   "optimize TABLE",
		short: "Merge small files, or cluster rows so that queries skip more files",
		long: `Optimize merges each partition's small files into large ones, and drops the rows
that deletion vectors hide. With --zorder-by, or in a table that has clustering
columns, it puts rows with similar values in the same files.

The rows don't change, and appends go on meanwhile. A second run does nothing.
The old files stay until vacuum deletes them.`,
		example: `  deltafs optimize orders
  deltafs optimize orders --where "dt >= '2024-06-01'" --zorder-by province,channel`,
		commits: true,
		setup:   setupOptimize,
	})
}

// programBytes is the resident part of the binary, which the collector doesn't count.
const programBytes = 26 << 20

func setupOptimize(cmd *cobra.Command) runner {
	var (
		where  string
		zOrder []string
		target byteSize
		memory = byteSize(optimize.DefaultMemory)
		flags  = cmd.Flags()
	)
	addWhereFlag(cmd, &where, "only the partitions for which `EXPR` is true")
	flags.StringSliceVar(&zOrder, "zorder-by", nil, "cluster rows by these `COLUMNS`")
	flags.Var(&target, "target-size", "size of file to aim for (default delta.targetFileSize, or 1 GiB)")
	flags.Var(&memory, "memory", "memory to stay within; the rest goes to temporary files")
	flags.Lookup("target-size").DefValue = ""
	return func(ctx context.Context, s *session, _ []string) (_ report, err error) {
		opts := optimize.Options{TargetSize: int64(target), Memory: int64(memory), Commit: s.commitOptions()}
		// An unset shell variable must not widen the work or change its kind.
		if flags.Changed("zorder-by") && len(zOrder) == 0 || flags.Changed("target-size") && target == 0 || memory == 0 {
			return nil, fault.New(fault.Usage, "--zorder-by needs columns, and --target-size and --memory a size above 0")
		}
		if flags.Changed("where") {
			if opts.Where, err = expr.Parse(where); err != nil {
				return nil, err
			}
		}
		for _, name := range zOrder {
			opts.ZOrderBy = append(opts.ZOrderBy, strings.TrimSpace(name))
		}
		mounted := s.table != nil
		table, err := s.openTable(ctx)
		if err != nil {
			return nil, err
		}
		opts.Progress = s.progress("optimizing")
		if mounted {
			var done func()
			opts.Progress, done = thrifty(opts.Progress)
			defer done()
		} else {
			// The process is this command's alone, so the collector can be held to the budget.
			defer debug.SetMemoryLimit(debug.SetMemoryLimit(opts.Memory - opts.Memory/10 - programBytes))
		}
		result, err := optimize.Run(ctx, table, opts)
		return optimizeReport(result), err
	}
}

type optimizeReport optimize.Result

func (r optimizeReport) print(w io.Writer) {
	if !r.Committed {
		fmt.Fprintf(w, "Nothing to optimize in version %d.\n", r.Version)
		return
	}
	how := "merged"
	if len(r.ZOrderBy) > 0 {
		how = "clustered by " + fault.Printable(strings.Join(r.ZOrderBy, ", "))
	}
	fmt.Fprintf(w, "Version %d: %s (%s) became %s (%s), %s; %s in %s.\n", r.Version,
		count(r.FilesRemoved, "file"), byteSize(r.BytesRemoved), count(r.FilesAdded, "file"), byteSize(r.BytesAdded),
		how, count(r.Rows, "row"), count(r.Partitions, "partition"))
}
