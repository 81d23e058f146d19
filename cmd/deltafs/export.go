package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"path"
	"strings"
	"unicode"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"deltafs/delta/expr"
	"deltafs/delta/fault"
	"deltafs/delta/store"
	"deltafs/delta/view"
	"deltafs/export"
)

func init() {
	registerOperation(operation{
		use:   "export TABLE DEST",
		short: "Copy a version's rows out as plain files",
		long: `Export writes a version's rows to DEST, without a mount. DEST is a path, a
bucket's URL, or - for standard output.

A DEST that ends in .parquet, .csv, .tsv, .jsonl or .xlsx becomes one file of
that format; add .gz to compress text. A DEST with no extension, or with a final
slash, becomes a directory of Parquet files, like a version's in a mount.`,
		example: `  deltafs export orders orders.csv
  deltafs export orders s3://backup/orders-v42/ --version 42
  deltafs export orders report.xlsx --where "province = 'GD'"
  deltafs export orders - --format jsonl | head`,
		args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return fault.New(fault.Usage, "export needs a TABLE and one DEST: a file, a directory, a bucket's URL or -")
			}
			return nil
		},
		setup: setUpExport,
	})
}

type exportRequest struct {
	snapshot      versionPicker
	where, format string
	force         bool
	given         func(flag string) bool
}

type exportReport struct {
	Version int64 `json:"version"`
	export.Saved
}

func (r exportReport) print(w io.Writer) {
	fmt.Fprintf(w, "Exported version %d to %s: %s, %s.\n", r.Version, printable(r.Destination), count(r.Files, "file"), byteSize(r.Bytes))
}

func setUpExport(cmd *cobra.Command) runner {
	flags := cmd.Flags()
	r := &exportRequest{given: flags.Changed, snapshot: addVersionFlags(cmd)}
	addWhereFlag(cmd, &r.where, "export only the rows where `EXPR` is true")
	flags.StringVar(&r.format, "format", "", "write one file as `FORMAT`: parquet, csv, tsv, jsonl or xlsx (default: DEST's extension; csv for -)")
	flags.BoolVar(&r.force, "force", false, "replace DEST if it exists")
	return r.run
}

func (r *exportRequest) run(ctx context.Context, s *session, args []string) (report, error) {
	dest := args[0]
	options, err := r.options(dest)
	if err != nil {
		return nil, err
	}
	v, err := r.view(ctx, s)
	if err != nil {
		return nil, err
	}
	if dest == "-" || dest == "/dev/stdout" {
		out := s.stdout
		if file, ok := out.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
			if options.Format == export.Parquet || options.Format == export.XLSX {
				return nil, fault.New(fault.Usage, "%s is binary, and standard output is a terminal; redirect it, or name a file", options.Format)
			}
			out = terminalWriter{out}
		}
		return nil, export.Stream(ctx, v, options.Format, out)
	}
	options.Progress = s.progress("exporting")
	saved, err := export.Save(ctx, v, dest, options)
	return exportReport{v.Snapshot.Version, saved}, err
}

// options tells from DEST and --format what to make.
func (r *exportRequest) options(dest string) (export.SaveOptions, error) {
	o := export.SaveOptions{Force: r.force, Format: export.CSV}
	var known bool
	if r.given("format") {
		if o.Format, known = export.FormatOf(strings.ToLower(r.format)); !known {
			return o, fault.New(fault.Usage, "unknown format %q; use parquet, csv, tsv, jsonl or xlsx", r.format)
		}
	}
	if dest == "-" || dest == "/dev/stdout" {
		return o, nil
	}
	if store.IsURL(dest) {
		dest, _, _ = strings.Cut(dest, "?")
	}
	name, gzipped := strings.CutSuffix(strings.ToLower(dest), ".gz")
	extension := strings.TrimPrefix(path.Ext(name), ".")
	if !known {
		o.Format, known = export.FormatOf(extension)
	}
	info, err := os.Stat(dest)
	isDirectory := err == nil && info.IsDir()
	switch {
	case strings.HasSuffix(dest, "/") || isDirectory && extension == "":
		if o.Directory = true; r.given("format") && o.Format != export.Parquet {
			return o, fault.New(fault.Usage, "a directory holds Parquet; for %s, name a file, such as %q", o.Format, path.Join(dest, "rows."+o.Format.String()))
		}
	case known:
		if o.Gzip = gzipped; gzipped && (o.Format == export.Parquet || o.Format == export.XLSX) {
			return o, fault.New(fault.Usage, "%s is already compressed; leave out .gz", o.Format)
		}
	case !isDirectory && (gzipped || extension != "" && strings.TrimFunc(extension, unicode.IsLetter) == ""):
		return o, fault.New(fault.Usage, "%q has no known extension; pass --format for one file, or end it with / for a directory", path.Base(dest))
	default:
		o.Directory = true
	}
	return o, nil
}

func (r *exportRequest) view(ctx context.Context, s *session) (*view.View, error) {
	table, err := s.openTable(ctx)
	if err != nil {
		return nil, err
	}
	snapshot, err := r.snapshot(ctx, table)
	if err != nil {
		return nil, err
	}
	if !r.given("where") {
		return view.Of(snapshot), nil
	}
	condition, err := expr.Parse(r.where)
	if err != nil {
		return nil, err
	}
	return view.Of(snapshot).Where(ctx, condition)
}

// terminalWriter shows whole rows of text without letting them control the terminal.
type terminalWriter struct{ io.Writer }

func (w terminalWriter) Write(p []byte) (int, error) {
	fields := strings.Split(string(p), "\t")
	for i, field := range fields {
		fields[i] = printableLines(field)
	}
	_, err := io.WriteString(w.Writer, strings.Join(fields, "\t"))
	return len(p), err
}
