package main

import (
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"deltafs/delta/fault"
	"deltafs/delta/restore"
)

func init() {
	registerOperation(operation{
		use:   "restore TABLE (--version N | --timestamp TIME | --undo N)",
		short: "Roll a table back, or reverse one commit",
		long: `Restore makes a new commit, so history is kept.

--version and --timestamp bring back an earlier version's rows, schema and
properties, and discard everything since. --undo takes out the rows that one
commit added and puts back those it removed, and keeps later work.`,
		example: `  deltafs restore orders --undo 7
  deltafs restore orders --timestamp '2024-06-02 10:00'`,
		commits: true,
		setup:   setUpRestore,
	})
}

func setUpRestore(cmd *cobra.Command) runner {
	flags := cmd.Flags()
	pick := addVersionFlags(cmd)
	undo := flags.Int64("undo", 0, "reverse the rows of version `N`, and keep later work")

	return func(ctx context.Context, s *session, _ []string) (report, error) {
		byVersion, byTime, undoing := flags.Changed("version"), flags.Changed("timestamp"), flags.Changed("undo")
		if byVersion && byTime || undoing == (byVersion || byTime) {
			return nil, fault.New(fault.Usage, "restore needs exactly one of --version, --timestamp and --undo")
		}
		if *undo < 0 {
			return nil, fault.New(fault.Usage, "versions count from 0")
		}
		table, err := s.openTable(ctx)
		if err != nil {
			return nil, err
		}
		opts := restore.Options{Commit: s.commitOptions(), Progress: s.progress("restoring")}
		if undoing {
			result, err := restore.Undo(ctx, table, *undo, opts)
			return undoReport(result), err
		}
		target, err := pick(ctx, table)
		if err != nil {
			return nil, err
		}
		result, err := restore.To(ctx, table, target.Version, opts)
		return restoreReport(result), err
	}
}

type restoreReport restore.Result

func (r restoreReport) print(w io.Writer) {
	fmt.Fprintf(w, "version %d: restored version %d, bringing back %s and removing %s\n",
		r.Version, r.RestoredTo, count(r.FilesRestored, "file"), count(r.FilesRemoved, "file"))
}

type undoReport restore.UndoResult

func (r undoReport) print(w io.Writer) {
	fmt.Fprintf(w, "version %d: undid version %d, putting back %s and taking out %s\n",
		r.Version, r.Undone, count(r.RowsRestored, "row"), count(r.RowsRemoved, "row"))
}
