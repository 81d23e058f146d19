package text

import (
	"bytes"
	"slices"
	"strings"

	"deltafs/delta/schema"
)

const (
	headBytes     = 1 << 20 // the header must end within this
	titleRecords  = 100     // and start within this many records
	sampleRecords = 1000    // what is looked at for a decimal mark
)

// record is one record of a file's head.
type record struct {
	fields        []string
	line          int  // where it starts
	end, endLine  int  // where the next starts
	filled        int  // fields that aren't blank
	malformed     bool // its quotes don't pair up, and it has no fields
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

// newSample splits up to limit records of head, from a given line on.
func newSample(head []byte, d dialect, line, limit int) sample {
	s := sample{dialect: d}
	r := records{dialect: d, data: bytes.Clone(head), pos: lineStart(head, 0, line), line: line}
	for r.more() && len(s.records) < limit {
		start, line := r.pos, r.line
		spans, err := r.next(nil)
		if err != nil { // a title needn't be valid CSV
			r.pos, r.line = lineStart(head, start, 1), line+1
			copy(r.data[start:], head[start:])
			filled := bytes.Count(head[start:r.pos], []byte{d.delimiter}) + 1
			s.records = append(s.records, record{line: line, endLine: r.line, filled: filled, malformed: true})
		} else if rec := describe(&r, spans, line, len(s.records) == 0); rec.filled > 0 {
			s.records = append(s.records, rec)
		}
	}
	return s
}

// describe takes note of the record that r has just split.
func describe(r *records, spans []span, line int, first bool) record {
	rec := record{line: line, end: r.pos, endLine: r.line, firstQuoted: r.quoted(spans[0]), padded: len(spans) > 1}
	for i, field := range spans {
		text := r.text(field)
		rec.fields = append(rec.fields, string(text))
		if len(bytes.TrimSpace(text)) > 0 {
			rec.filled++
		}
		if r.quoted(field) && !needsQuotes(text, r.delimiter) && (i > 0 || !first) {
			rec.surplusQuotes = true
		}
		if i > 0 && (r.quoted(field) || !bytes.HasPrefix(text, []byte(" "))) {
			rec.padded = false
		}
	}
	return rec
}

// lineStart returns the position so many line breaks after pos, or the end.
func lineStart(data []byte, pos, lines int) int {
	for range lines {
		i := bytes.IndexAny(data[pos:], "\r\n")
		if i < 0 {
			return len(data)
		}
		if pos += i + 1; bytes.HasPrefix(data[pos-1:], []byte("\r\n")) {
			pos++
		}
	}
	return pos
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
		if named > s.score {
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
		if usual > 1 && len(rec.fields) == usual && (rec.filled*2 > usual || s.fullest(i)) {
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
			s := newSample(head, dialect{delimiter, o.Quoting, o.Trim}, max(o.SkipLines, 0), limit)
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

// checkTitle refuses to skip, as a title, a line that could be a row.
func (s *sample) checkTitle() error {
	header := s.records[s.header]
	if s.header > 0 && s.header <= 3 && header.filled <= 2 && s.records[s.header-1].endLine < header.line {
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
