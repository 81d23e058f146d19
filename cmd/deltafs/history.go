package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"deltafs/delta"
	"deltafs/delta/fault"
	"deltafs/delta/vacuum"
)

func init() {
	registerOperation(operation{
		use:   "history TABLE",
		short: "List the table's commits, newest first",
		long: `List each commit in the log with its time, operation, user, row counts (+ added,
~ updated, - deleted), predicate and message. A version is recoverable while the
log can rebuild it and its files exist, which takes a listing of the table to tell.`,
		example: `  deltafs history orders
  deltafs history orders --limit 5 --json`,
		setup: setUpHistory,
	})
}

func setUpHistory(cmd *cobra.Command) runner {
	limit := cmd.Flags().IntP("limit", "n", 0, "show only the newest `N` commits")
	return func(ctx context.Context, s *session, _ []string) (report, error) {
		if *limit < 0 {
			return nil, fault.New(fault.Usage, "--limit can't be negative")
		}
		t, err := s.openTable(ctx)
		if err != nil {
			return nil, err
		}
		entries := historyReport{}
		for entry, err := range t.History(ctx, *limit) {
			if err != nil {
				return nil, err
			}
			entries = append(entries, entry)
		}
		if len(entries) == 0 {
			return entries, nil
		}
		recoverable, err := vacuum.Recoverable(ctx, t, entries[len(entries)-1].Version, entries[0].Version)
		if errors.Is(err, fault.Denied) { // the log may be all that this user can list
			fmt.Fprintf(s.stderr, "deltafs: can't tell which versions are recoverable: %s\n", printable(err.Error()))
			return entries, nil
		}
		for i := range entries {
			entries[i].Recoverable = new(recoverable[entries[i].Version])
		}
		return entries, err
	}
}

type historyReport []delta.HistoryEntry

func (r historyReport) print(w io.Writer) {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	defer table.Flush()
	fmt.Fprintln(table, "VERSION\tTIME\tOPERATION\tUSER\tROWS\tRECOVERABLE\tDETAILS")
	for _, e := range r {
		var recoverable string
		if e.Recoverable != nil {
			recoverable = map[bool]string{true: "yes", false: "no"}[*e.Recoverable]
		}
		printRow(table, fmt.Sprint(e.Version), localTime(e.Timestamp), e.Operation, e.User, spellRows(e), recoverable, spellDetails(e))
	}
}

// printRow writes cells for a tabwriter, with a dash for each empty one.
func printRow(w io.Writer, cells ...string) {
	for i, cell := range cells {
		cells[i] = cmp.Or(printable(cell), "-")
	}
	fmt.Fprintln(w, strings.Join(cells, "\t"))
}

// localTime spells a commit's time so that @ts and --timestamp find that commit.
func localTime(t time.Time) string { return t.Local().Format(delta.TimeLayout) }

func spellRows(e delta.HistoryEntry) string {
	var parts []string
	for i, n := range []*int64{e.RowsAdded, e.RowsUpdated, e.RowsDeleted} {
		if n != nil && *n != 0 {
			parts = append(parts, "+~-"[i:i+1]+humanize.Comma(*n))
		}
	}
	return strings.Join(parts, " ")
}

func spellDetails(e delta.HistoryEntry) string {
	var parts []string
	for _, detail := range [][2]string{
		{"", e.Error}, {"", e.Parameters["mode"]}, {"to version ", e.Parameters["version"]}, {"where ", e.Predicate}, {"# ", e.Message},
	} {
		if detail[1] != "" {
			parts = append(parts, detail[0]+detail[1])
		}
	}
	return strings.Join(parts, " ")
}
