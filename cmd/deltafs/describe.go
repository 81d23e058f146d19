package main

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"deltafs/delta"
	"deltafs/delta/expr"
	"deltafs/delta/schema"
	"deltafs/delta/view"
)

func init() {
	registerOperation(operation{
		use:   "describe TABLE",
		short: "Show the table's schema, size, features and properties",
		long: `Describe a version from the log alone. With --where, also say how many files
that filter skips by their partition values and statistics.`,
		example: `  deltafs describe orders
  deltafs describe orders --where "province = 'GD' and channel = 'live'"`,
		setup: setUpDescribe,
	})
}

func setUpDescribe(cmd *cobra.Command) runner {
	var where string
	addWhereFlag(cmd, &where, "count the files that the filter `EXPR` skips")
	pick := addVersionFlags(cmd)
	return func(ctx context.Context, s *session, _ []string) (report, error) {
		t, err := s.openTable(ctx)
		if err != nil {
			return nil, err
		}
		snapshot, err := pick(ctx, t)
		if err != nil {
			return nil, err
		}
		var r describeReport
		if cmd.Flags().Changed("where") {
			if r.Where, err = measureSkipping(ctx, snapshot, where); err != nil {
				return nil, err
			}
		}
		r.Description, err = snapshot.Describe(ctx)
		return r, err
	}
}

// skipping is what a filter would have to read.
type skipping struct {
	Expression   string `json:"expression"`
	FilesRead    int    `json:"files_read"`
	FilesSkipped int    `json:"files_skipped"`
	BytesRead    int64  `json:"bytes_read"`
}

func measureSkipping(ctx context.Context, s *delta.Snapshot, where string) (*skipping, error) {
	e, err := expr.Parse(where)
	if err != nil {
		return nil, err
	}
	program, err := e.BindAs(s.Schema, schema.Of(schema.Bool))
	if err != nil {
		return nil, err
	}
	candidates, err := view.Candidates(ctx, s, program)
	result := &skipping{Expression: where, FilesRead: len(candidates), FilesSkipped: s.NumFiles() - len(candidates)}
	for _, c := range candidates {
		result.BytesRead += c.Size
	}
	return result, err
}

type describeReport struct {
	delta.Description
	Where *skipping `json:"where,omitempty"`
}

func (r describeReport) print(w io.Writer) {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	defer table.Flush()
	for _, line := range r.summary() {
		if line[1] != "" {
			printRow(table, line[0], line[1])
		}
	}
	fmt.Fprintln(table, "\nColumns")
	for _, c := range r.Columns {
		if !c.Nullable {
			c.Type += " NOT NULL"
		}
		if c.Comment != "" {
			c.Type += "  # " + c.Comment
		}
		printRow(table, "  "+c.Name, c.Type)
	}
	if len(r.Properties) > 0 {
		fmt.Fprintln(table, "\nProperties")
	}
	for _, key := range slices.Sorted(maps.Keys(r.Properties)) {
		printRow(table, "  "+key, r.Properties[key])
	}
	if f := r.Where; f != nil {
		fmt.Fprintf(table, "\nWhere %s: skips %s of %s, and reads %s of %s.\n", printable(f.Expression),
			humanize.Comma(int64(f.FilesSkipped)), count(r.Files, "file"), byteSize(f.BytesRead), byteSize(r.Bytes))
	}
}

func (r describeReport) summary() [][2]string {
	rows, partitions := "unknown: some files have no statistics", ""
	if r.Rows != nil {
		rows = humanize.Comma(*r.Rows)
	}
	if r.DeletedRows > 0 {
		rows += fmt.Sprintf(" (deletion vectors hide %s more)", humanize.Comma(r.DeletedRows))
	}
	if len(r.PartitionColumns) > 0 {
		partitions = fmt.Sprintf("%s (%s)", strings.Join(r.PartitionColumns, ", "), count(r.Partitions, "partition"))
	}
	return [][2]string{
		{"Table", r.Location}, {"Name", r.Name}, {"Description", r.Description.Description}, {"ID", r.ID},
		{"Version", fmt.Sprintf("%d, committed %s", r.Version, localTime(r.Timestamp))},
		{"Rows", rows},
		{"Size", fmt.Sprintf("%s in %s", byteSize(r.Bytes), count(r.Files, "file"))},
		{"Partitioned by", partitions}, {"Clustered by", strings.Join(r.ClusteringColumns, ", ")},
		{"Protocol", fmt.Sprintf("reader %d, writer %d", r.ReaderVersion, r.WriterVersion)},
		{"Features", strings.Join(r.Features, ", ")}, {"Read-only", r.ReadOnly},
	}
}
