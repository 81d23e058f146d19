package text

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"deltafs/delta/schema"
)

// layout is what the head of a delimited file says about the rest.
type layout struct {
	dialect
	start, lines int      // bytes and lines before the first row
	names        []string // of each field; empty where the header has none
	fields       []int    // the field that holds each column of File.Schema
	textual      []bool   // by field: whether `""` is a value there, and not null
	mark         mark
	keepEmpty    bool // a row of empty fields is a row of nulls
}

// readHead returns the file's first whole lines.
func (f *File) readHead() ([]byte, error) {
	r, closer, err := f.open()
	if err != nil {
		return nil, err
	}
	defer func() { _ = closer.Close() }() // it was only read
	head, err := io.ReadAll(io.LimitReader(r, headBytes))
	if err != nil {
		return nil, f.explain(err, 1)
	}
	if len(head) == headBytes {
		head = head[:linesEnd(head, 0, len(head))]
	}
	return head, nil
}

// findLayout locates the header and learns the file's conventions.
func (f *File) findLayout(head []byte, table *schema.Schema) error {
	s := f.findHeader(head, table)
	if len(s.records) == 0 {
		return reject("it is empty: no header in its first %d MiB", headBytes>>20)
	}
	if err := s.checkTitle(); err != nil {
		return err
	}
	line := s.records[s.header].line
	s.padded = s.padded || s.records[s.header].padded
	rows := newSample(head, s.dialect, line, sampleRecords).records
	header := rows[0]
	if header.malformed {
		return at(line, reject("the quotes in the header don't pair up; if they are ordinary characters, pass --quoting none"))
	}
	l := &f.layout
	l.dialect, l.start, l.lines = s.dialect, header.end, header.endLine
	if f.options.NoHeader {
		l.start, l.lines = lineStart(head, 0, line), line
		l.names = positionalNames(table, len(header.fields))
	} else {
		if err := checkHeader(header, table, f.options.Infer); err != nil {
			return at(line, err)
		}
		l.names, rows = header.fields, rows[1:]
	}

	l.textual = make([]bool, len(l.names))
	numeric := make([]bool, len(l.names))
	for i, name := range l.names {
		l.names[i], l.textual[i] = strings.TrimSpace(name), true
		if c := columnNamed(table, name); c >= 0 {
			field := table.Fields[c]
			l.names[i], l.textual[i], numeric[i] = field.Name, textual(field.Type), field.Type.Kind.Numeric()
		} else {
			numeric[i] = l.delimiter != ','
		}
	}
	l.mark = findMark(f.options, l.delimiter, rows, numeric)
	if len(l.names) == 1 && numeric[0] && f.options.Delimiter == 0 {
		l.delimiter = '\t' // with nothing to separate, a comma belongs to the number
	}
	// See Encoder.Header for why this marks a file in which empty rows count.
	marked := header.firstQuoted && !header.surplusQuotes && !f.options.NoHeader && !slices.Contains(l.textual, false) &&
		!slices.ContainsFunc(rows, func(rec record) bool { return rec.surplusQuotes })
	l.keepEmpty = f.options.KeepEmptyRows || marked
	return nil
}

func checkHeader(header record, table *schema.Schema, infer bool) error {
	var unknown []string
	named, values := 0, 0
	for _, name := range header.fields {
		switch {
		case !utf8.ValidString(name) || strings.Contains(name, "\x00"):
			return errNotUTF8([]byte(name))
		case columnNamed(table, name) >= 0:
			named++
		case strings.TrimSpace(name) != "":
			unknown = append(unknown, strings.TrimSpace(name))
			if strings.Trim(name, "0123456789.,:/+- ") == "" {
				values++
			}
		}
	}
	switch {
	case named == 0 && (!infer || values == len(unknown)):
		return reject("expected a header that names columns%s, found %.200q; if there is none, pass --no-header",
			listColumns(table), strings.Join(header.fields, ", "))
	case len(unknown) > 0 && !infer:
		return errNoColumn(unknown[0], table)
	default:
		return nil
	}
}

func errNoColumn(name string, table *schema.Schema) error {
	return inColumn(name, reject("it is not one of the table's columns%s; remove it, or add it with --merge-schema", listColumns(table)))
}

func listColumns(table *schema.Schema) string {
	const shown = 12
	names := table.Names()
	if len(names) == 0 {
		return ""
	}
	if len(names) > shown {
		names = append(names[:shown], "…")
	}
	return " (" + strings.Join(names, ", ") + ")"
}

// positionalNames names the fields of a file that has no header.
func positionalNames(table *schema.Schema, width int) []string {
	names := table.Names()
	if len(names) == 0 {
		for i := range width {
			names = append(names, fmt.Sprintf("_c%d", i))
		}
	}
	return names
}
