package text

import (
	"bytes"
	"encoding/base64"
	"errors"
	"strings"
	"unicode/utf8"
	"unsafe"

	"deltafs/delta/column"
	"deltafs/delta/schema"
)

// scalars reads primitives as people and spreadsheets spell them, wherever the
// spelling has only one meaning.
type scalars struct {
	order DateOrder
	clock clock
	mark  mark

	validUTF8 bool // the whole block is known to be
	scratch   []byte
}

func newScalars(o Options, m mark) *scalars {
	return &scalars{order: o.DateOrder, clock: clock{zone: o.Zone}, mark: m}
}

// view lends bytes to a function that takes a string and doesn't keep it.
func view(text []byte) string { return unsafe.String(unsafe.SliceData(text), len(text)) } //nolint:gosec // saves a copy per value

func allDigits(text []byte) bool {
	return len(text) > 0 && len(bytes.TrimLeft(text, "0123456789")) == 0
}

func errNotUTF8(text []byte) error {
	return reject("%.60q is not UTF-8; save the file as UTF-8, or convert it with iconv", text)
}

// scalar appends a value of the leaf's type.
func (s *scalars) scalar(leaf *leafBuffer, text []byte, rep uint8) error {
	if !s.validUTF8 && !utf8.Valid(text) {
		return errNotUTF8(text)
	}
	t := leaf.Type
	var err error
	switch {
	case t.Kind == schema.String:
		leaf.appendBytes(text, rep)
	case t.Kind == schema.Binary:
		if s.scratch, err = base64.StdEncoding.AppendDecode(s.scratch[:0], bytes.TrimSpace(text)); err != nil {
			return reject("expected binary in base64, found %.60q", text)
		}
		leaf.appendBytes(s.scratch, rep)
	case leaf.Storage == schema.Bytes:
		n, err := s.exact(view(bytes.TrimSpace(text)), t)
		if err != nil {
			return misfit(t, text, err)
		}
		s.scratch = n.AppendBytes(s.scratch[:0])
		leaf.appendBytes(s.scratch, rep)
	default:
		value, err := s.fixed(view(bytes.TrimSpace(text)), t)
		if err != nil {
			return misfit(t, text, err)
		}
		leaf.appendFixed(value, rep)
	}
	return nil
}

// fixed reads a value whose storage is an integer.
func (s *scalars) fixed(text string, t schema.Type) (int64, error) {
	switch {
	case t.Kind == schema.Bool:
		return parseBool(text)
	case t.Kind.Floating():
		return s.float(text, t)
	case t.Kind == schema.Decimal:
		n, err := s.exact(text, t)
		return int64(n.Lo), err
	case t.Kind.Integer():
		return s.integer(text, t)
	case t.Kind == schema.Date:
		return s.date(text)
	case t.Kind == schema.Timestamp, t.Kind == schema.TimestampNTZ:
		return s.timestamp(text, t.Kind)
	default:
		value, err := column.Parse(t, text)
		return value.Int, err
	}
}

func parseBool(text string) (int64, error) {
	switch strings.ToLower(text) {
	case "true", "t", "yes", "y", "1":
		return 1, nil
	case "false", "f", "no", "n", "0":
		return 0, nil
	default:
		return 0, column.ErrSyntax
	}
}

// misfit says why text is not a value of t.
func misfit(t schema.Type, text []byte, err error) error {
	if !errors.Is(err, column.ErrSyntax) {
		return reject("expected %s, found %.60q: %w", t, text, err)
	}
	example := map[schema.Kind]string{
		schema.Bool: " (true or false)", schema.Date: " (such as 2024-06-02)",
		schema.Timestamp: " (such as 2024-06-02T10:00:00Z)", schema.TimestampNTZ: " (such as 2024-06-02T10:00:00)",
		schema.YearMonth: " (in months)", schema.DayTime: " (in microseconds)",
	}
	return reject("expected %s%s, found %.60q", t, example[t.Kind], text)
}

// quickParser returns a reader for the usual spelling of a type whose storage
// is an integer, or nil. What it declines goes to scalar, which gives the same
// value for what it accepts.
func (s *scalars) quickParser(t schema.Type) func([]byte) (int64, bool) {
	switch {
	case t.Kind.Integer():
		return quickInteger(t.Kind)
	case t.Kind == schema.Decimal && t.Storage() != schema.Bytes:
		return s.quickDecimal(t)
	case t.Kind == schema.Double:
		return s.quickDouble
	case t.Kind == schema.Date:
		return s.clock.quickDate
	case t.Kind == schema.Timestamp, t.Kind == schema.TimestampNTZ:
		return s.clock.quickTimestamp(t.Kind)
	case t.Kind == schema.Bool:
		return func(text []byte) (int64, bool) {
			if string(text) == "true" {
				return 1, true
			}
			return 0, string(text) == "false"
		}
	default:
		return nil
	}
}
