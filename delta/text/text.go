// Package text reads and writes rows as CSV, TSV and JSON Lines. What an Encoder
// writes, Open reads back as the same rows.
package text

import (
	"path"
	"strings"
	"time"
)

// Format is a way to spell rows as text.
type Format uint8

// The formats. Sheet is the rows of a SpreadsheetML worksheet, and is only written.
const (
	CSV Format = iota
	TSV
	JSONL
	Sheet
	quotedJSON // a nested value inside the quotes of a CSV or TSV field
)

// FormatOf tells a file's format from its name, and whether it is gzipped.
func FormatOf(fileName string) (format Format, gzipped, ok bool) {
	name, gzipped := strings.CutSuffix(strings.ToLower(fileName), ".gz")
	switch path.Ext(name) {
	case ".csv":
		return CSV, gzipped, true
	case ".tsv", ".tab":
		return TSV, gzipped, true
	case ".jsonl", ".ndjson", ".json":
		return JSONL, gzipped, true
	default:
		return 0, false, false
	}
}

func (f Format) delimiter() byte {
	if f == TSV {
		return '\t'
	}
	return ','
}

// Limits on input. Past them, reading fails with fault.TooLarge.
const (
	MaxRecord = 64 << 20 // bytes in one row
	MaxFields = 10_000   // columns and nested fields inferred from one file
)

// DateOrder says how to read a date whose year comes last.
type DateOrder uint8

// The date orders. With EitherOrder, a date that both would accept is refused.
const (
	EitherOrder DateOrder = iota
	DayFirst
	MonthFirst
)

// Quoting says how a field of CSV or TSV holds a delimiter, line break or quote.
type Quoting uint8

// The ways of quoting.
const (
	DoubledQuotes   Quoting = iota // "say ""hi""", as in RFC 4180
	BackslashQuotes                // "say \"hi\"", as Spark writes
	NoQuotes                       // a quote is an ordinary character
)

// Options settle what a file leaves open. With the zero value, whatever can be
// read in only one way is read, and the rest is refused.
type Options struct {
	// Infer gives types to columns and nested fields that the table lacks,
	// instead of rejecting them.
	Infer bool

	DateOrder   DateOrder
	DecimalMark byte           // '.' or ','; 0 takes it from the file
	Zone        *time.Location // of timestamps that have no offset; nil is UTC

	// The rest apply to CSV and TSV.
	Delimiter     byte // 0 takes it from the header
	Quoting       Quoting
	SkipLines     int      // lines above the header; 0 looks for it
	NoHeader      bool     // the fields are the table's columns, in order
	Nulls         []string // unquoted fields that mean null, besides the empty one
	Trim          bool     // drop spaces around unquoted strings
	KeepEmptyRows bool     // a row of empty fields is a row of nulls
}
