package text

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"deltafs/delta/schema"
)

const (
	headBytes     = 1 << 20 // the header must end within this
	titleRecords  = 100     // and start within this many records
	sampleRecords = 1000    // what is looked at for a decimal mark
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

// record is one record of a file's head.
type record struct {
	fields        []string
	line          int // where it starts
	end, endLine  int // where the next starts
	filled        int // fields that aren't blank
	firstQuoted   bool
	surplusQuotes bool // a field after the first of the file is quoted for no reason
	padded        bool // a space follows every delimiter
}

// sample is the head of a file as one dialect splits it.
type sample struct {
	dialect
	records []record // without blank lines
	header  int
	score   int
}

func newSample(head []byte, d dialect, skip, limit int) sample {
	s := sample{dialect: d}
	r := records{dialect: d, data: bytes.Clone(head)}
	var spans []span
	for r.more() && len(s.records) < limit {
		rec := record{line: r.line}
		start, skipped := r.pos, r.line < skip
		if !skipped {
			var err error
			spans, err = r.next(spans[:0])
			skipped = err != nil
		}
		if skipped { // a title needn't be valid CSV
			line, rest := cutLine(head[start:])
			r.pos, r.line = len(head)-len(rest), rec.line+1
			copy(r.data[start:], head[start:])
			if rec.line >= skip {
				rec.fields, rec.filled = []string{string(line)}, bytes.Count(line, []byte{d.delimiter})+1
				rec.end = -1
				s.records = append(s.records, rec)
			}
			continue
		}
		rec.end, rec.endLine = r.pos, r.line
		rec.firstQuoted, rec.padded = r.quoted(spans[0]), len(spans) > 1
		for i, field := range spans {
			text := r.text(field)
			rec.fields = append(rec.fields, string(text))
			if len(bytes.TrimSpace(text)) > 0 {
				rec.filled++
			}
			if r.quoted(field) && !needsQuotes(text, d.delimiter) && (i > 0 || len(s.records) > 0) {
				rec.surplusQuotes = true
			}
			if i > 0 && (r.quoted(field) || !bytes.HasPrefix(text, []byte(" "))) {
				rec.padded = false
			}
		}
		if rec.filled > 0 {
			s.records = append(s.records, rec)
		}
	}
	return s
}

// cutLine returns the first line of data, and what follows its line break.
func cutLine(data []byte) (line, rest []byte) {
	i := bytes.IndexAny(data, "\r\n")
	if i < 0 {
		return data, nil
	}
	if bytes.HasPrefix(data[i:], []byte("\r\n")) {
		return data[:i], data[i+2:]
	}
	return data[:i], data[i+1:]
}

// columnNamed finds a header's column, whatever its case and padding.
func columnNamed(table *schema.Schema, name string) int {
	if i := table.Index(name); i >= 0 {
		return i
	}
	return table.Index(strings.TrimSpace(name))
}

// findByNames takes as header the first record that names the most columns.
func (s *sample) findByNames(table *schema.Schema) {
	for i, rec := range s.records {
		named := 0
		for _, name := range rec.fields {
			if columnNamed(table, name) >= 0 || rec.padded && columnNamed(table, strings.Trim(name, ` "`)) >= 0 {
				named++
			}
		}
		if named > s.score && rec.end >= 0 {
			s.header, s.score = i, named
		}
		if named == rec.filled && named > 1 {
			return
		}
	}
}

// findByShape takes as header the first well-filled record that is as wide as
// most are. The best dialect gives rows of one width, and then skips the least.
func (s *sample) findByShape() {
	counts, usual := map[int]int{}, 0
	for _, rec := range s.records {
		width := len(rec.fields)
		if counts[width]++; counts[width] >= counts[usual] {
			usual = width
		}
	}
	for i, rec := range s.records {
		if usual > 1 && len(rec.fields) == usual && rec.end >= 0 && (rec.filled*2 > usual || s.fullest(i)) {
			s.header, s.score = i, (titleRecords-i)*headBytes+usual
			if !slices.ContainsFunc(s.records[i:], func(rec record) bool { return len(rec.fields) != usual }) {
				s.score += titleRecords * headBytes
			}
			return
		}
	}
}

func (s *sample) fullest(i int) bool {
	return !slices.ContainsFunc(s.records, func(rec record) bool { return rec.filled > s.records[i].filled })
}

// findHeader tries each likely delimiter on the head of a file.
func (f *File) findHeader(head []byte, table *schema.Schema) sample {
	o := f.options
	delimiters := []byte{f.source.Format.delimiter(), ',', ';', '\t', '|'}
	if o.Delimiter != 0 {
		delimiters = []byte{o.Delimiter}
	}
	limit := titleRecords
	if o.SkipLines > 0 || o.NoHeader {
		limit = 1
	}
	var samples []sample
	for i, delimiter := range delimiters {
		if i == 0 || delimiter != delimiters[0] && bytes.IndexByte(head, delimiter) >= 0 {
			s := newSample(head, dialect{delimiter, o.Quoting, o.Trim}, o.SkipLines, limit)
			if !o.NoHeader {
				s.findByNames(table)
			}
			samples = append(samples, s)
		}
	}
	byScore := func(a, b sample) int { return a.score - b.score }
	if slices.MaxFunc(samples, byScore).score == 0 {
		for i := range samples {
			samples[i].findByShape()
		}
	}
	return slices.MaxFunc(samples, byScore)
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
	if header.end < 0 {
		return at(line, reject("the quotes in the header don't pair up; if they are ordinary characters, pass --quoting none"))
	}
	l := &f.layout
	l.dialect, l.start, l.lines = s.dialect, header.end, header.endLine
	if f.options.NoHeader {
		l.start, l.lines = 0, max(f.options.SkipLines, 0)
		for range l.lines {
			_, rest := cutLine(head[l.start:])
			l.start = len(head) - len(rest)
		}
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

// checkTitle refuses to skip, as a title, a line that could be a row.
func (s *sample) checkTitle() error {
	header := s.records[s.header]
	if s.header > 0 && s.records[s.header-1].endLine < header.line && header.filled <= 2 && s.records[s.header-1].end >= 0 {
		return nil // a narrow table's title is told by the gap below it
	}
	for _, rec := range s.records[:s.header] {
		if rec.filled >= header.filled {
			return at(rec.line, reject("this looks like a row, but the header seems to be on line %d; if it is, pass --skip-lines %d",
				header.line+1, header.line))
		}
	}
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
