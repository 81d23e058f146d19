package main

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"deltafs/delta"
	"deltafs/delta/store"
	"deltafs/delta/vacuum"
)

func init() {
	registerOperation(operation{
		use:   "vacuum TABLE",
		short: "Delete files that no retained version needs",
		long: `Delete the files that were removed from the table longer ago than its retention
(delta.deletedFileRetentionDuration, 7 days by default), and expired log entries.
Versions that need them can no longer be read or restored.

A file that the log never mentioned may be a write in flight, so it is spared for
the table's retention and at least a day, even with --force.`,
		example: `  deltafs vacuum orders --dry-run
  deltafs vacuum orders --retain 30d
  deltafs vacuum orders --retain 0 --force`,
		setup: setUpVacuum,
	})
}

func setUpVacuum(cmd *cobra.Command) runner {
	var options vacuum.Options
	flags := cmd.Flags()
	flags.Func("retain", "keep the versions of the last `DURATION`, such as 30d or 12h (default: the table's retention)", func(text string) error {
		retain, err := vacuum.ParseRetention(text)
		options.Retain = &retain
		return err
	})
	flags.BoolVar(&options.DryRun, "dry-run", false, "report what would be deleted, and delete nothing")
	flags.BoolVar(&options.Force, "force", false, "allow a --retain below the table's retention")
	list := flags.Bool("list", false, "also report the path of each file")
	return func(ctx context.Context, s *session, _ []string) (report, error) {
		t, err := s.openTable(ctx)
		if err != nil {
			return nil, err
		}
		options.Progress = s.progress("deleting")
		result, err := vacuum.Run(ctx, t, options)
		r := vacuumReport{Result: result}
		if *list {
			r.Listed = append([]store.Key{}, result.Paths...)
		}
		return r, err
	}
}

type vacuumReport struct {
	vacuum.Result
	Listed []store.Key `json:"paths,omitzero"`
}

func (r vacuumReport) print(w io.Writer) {
	for _, key := range r.Listed {
		fmt.Fprintln(w, printable(string(key)))
	}
	deleted, lost := "Deleted", "No longer recoverable"
	if r.DryRun {
		deleted, lost = "Would delete", "Would no longer be recoverable"
	}
	fmt.Fprintf(w, "%s %s (%s) and %s (%s).\n", deleted,
		count(r.Files, "file"), byteSize(r.Bytes), count(r.LogFiles, "log file"), byteSize(r.LogBytes))
	if r.Orphans > 0 {
		fmt.Fprintf(w, "The log had no record of %s.\n", count(r.Orphans, "file"))
	}
	if len(r.LostVersions) > 0 {
		fmt.Fprintf(w, "%s: %s.\n", lost, spellVersions(r.LostVersions))
	}
	fmt.Fprintf(w, "Kept: every version that was current at or after %s.\n", r.Cutoff.Format(delta.TimeLayout))
}

func spellVersions(ranges []vacuum.Range) string {
	if len(ranges) == 1 && ranges[0].First == ranges[0].Last {
		return fmt.Sprint("version ", ranges[0].First)
	}
	const shown = 8
	if n := len(ranges); n > shown {
		return fmt.Sprintf("%s and more, up to %d (--json lists them)", spellVersions(ranges[:shown]), ranges[n-1].Last)
	}
	parts := make([]string, len(ranges))
	for i, r := range ranges {
		if parts[i] = fmt.Sprint(r.First); r.Last > r.First {
			parts[i] += fmt.Sprint(" to ", r.Last)
		}
	}
	return "versions " + strings.Join(parts, ", ")
}
