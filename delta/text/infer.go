package text

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/go-faster/jx"

	"deltafs/delta/column"
	"deltafs/delta/fault"
	"deltafs/delta/schema"
)

// kinds is a set of schema.Kind.
type kinds uint32

func kindsOf(list ...schema.Kind) (set kinds) {
	for _, k := range list {
		set |= 1 << k
	}
	return set
}

func (set kinds) has(k schema.Kind) bool { return set&(1<<k) != 0 }

var (
	numbers  = kindsOf(schema.Long, schema.Double, schema.Decimal)
	moments  = kindsOf(schema.Date, schema.Timestamp)
	anything = ^kinds(0)
)

// shape is what has been seen of one field's values.
type shape struct {
	known schema.Field // the table's field; its type is Void if it has none

	fits            kinds // those that hold every value so far
	whole, fraction int   // the most digits on each side of the point
	fields          []*shape
	byName          map[string]*shape // in lower case
	count           *int              // of the shapes in this tree that the table lacks
}

func newRowShape(table *schema.Schema) *shape {
	return &shape{known: schema.Field{Type: table.Type()}, fits: anything, count: new(int)}
}

// member returns the shape of a struct's field, or of an array's element.
func (s *shape) member(name []byte) (*shape, error) {
	if m, ok := s.byName[string(name)]; ok {
		return m, nil
	}
	folded := strings.ToLower(string(name))
	if m, ok := s.byName[folded]; ok {
		return m, nil
	}
	m := &shape{known: schema.Field{Name: string(name), Nullable: true}, fits: anything, count: s.count}
	if i := slices.IndexFunc(s.known.Type.Fields, func(f schema.Field) bool { return strings.ToLower(f.Name) == folded }); i >= 0 {
		m.known = s.known.Type.Fields[i]
	} else if *s.count++; *s.count > MaxFields {
		return nil, fault.New(fault.TooLarge, "it has more than %d different keys; give the table a MAP or VARIANT column for them", MaxFields)
	}
	if s.byName == nil {
		s.byName = map[string]*shape{}
	}
	s.fields, s.byName[folded] = append(s.fields, m), m
	return m, nil
}

// narrowBy takes in other's own values, but not its fields'.
func (s *shape) narrowBy(other *shape) {
	s.fits &= other.fits
	s.whole, s.fraction = max(s.whole, other.whole), max(s.fraction, other.fraction)
}

func (s *shape) merge(other *shape) error {
	s.narrowBy(other)
	for _, theirs := range other.fields {
		ours, err := s.member([]byte(theirs.known.Name))
		if err == nil {
			err = ours.merge(theirs)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// columns returns the fields that were seen, in the order of their first sight.
func (s *shape) columns() []schema.Field {
	fields := make([]schema.Field, len(s.fields))
	for i, m := range s.fields {
		fields[i] = m.field()
	}
	return fields
}

func (s *shape) field() schema.Field {
	f := s.known
	if f.Type.Kind == schema.Void {
		f.Type = s.inferred()
		return f
	}
	f.Type.Fields = slices.Clone(f.Type.Fields)
	for _, m := range s.columns() {
		if i := slices.IndexFunc(f.Type.Fields, func(old schema.Field) bool { return old.Name == m.Name }); i >= 0 {
			f.Type.Fields[i] = m
		} else {
			f.Type.Fields = append(f.Type.Fields, m)
		}
	}
	return f
}

// inferred picks the first type that loses nothing. A string never does.
func (s *shape) inferred() schema.Type {
	exact := s.fits.has(schema.Decimal) && s.whole+s.fraction <= schema.MaxPrecision
	switch {
	case s.fits == anything:
		return schema.Of(schema.Void)
	case s.fits.has(schema.Struct) && len(s.fields) > 0:
		return schema.StructOf(s.columns()...)
	case s.fits.has(schema.Array):
		return schema.ArrayOf(s.fields[0].inferred(), true)
	case exact && !s.fits.has(schema.Long) && (s.fraction == 0 || !s.fits.has(schema.Double)):
		return schema.DecimalOf(schema.MaxPrecision, s.fraction)
	}
	for _, kind := range []schema.Kind{schema.Bool, schema.Long, schema.Double, schema.Date, schema.Timestamp} {
		if s.fits.has(kind) {
			return schema.Of(kind)
		}
	}
	return schema.Of(schema.String)
}

// surveyor finds the shape of one block.
type surveyor struct {
	*scalars
	table *schema.Schema
	infer bool
	json  jsonReader
}

func newSurveyor(f *File, table *schema.Schema, m mark) *surveyor {
	return &surveyor{scalars: newScalars(f.options, m), table: table, infer: f.options.Infer}
}

// narrow limits a shape to those of the candidates that hold a value.
func (s *surveyor) narrow(sh *shape, text []byte, candidates kinds) {
	if sh.fits &= candidates; sh.fits == 0 {
		return
	}
	var fits kinds
	if bytes.EqualFold(text, []byte("true")) || bytes.EqualFold(text, []byte("false")) {
		fits = kindsOf(schema.Bool)
	} else if sh.fits&numbers != 0 {
		fits = s.number(sh, view(text))
	}
	// Digits alone are a number or a code, never a date.
	if fits == 0 && sh.fits&moments != 0 && !allDigits(text) {
		// An ambiguous date counts, so that reading it asks for the order.
		if _, _, err := s.moment(view(text)); err == nil || errors.Is(err, errAmbiguousDate) {
			if fits = moments; bytes.IndexByte(text, ':') >= 0 {
				fits = kindsOf(schema.Timestamp)
			}
		}
	}
	sh.fits &= fits
}

// number returns the numeric kinds that hold text. With a plus, a leading zero, or
// thousands separators and no decimals, it could be a code or a list, and none does.
func (s *surveyor) number(sh *shape, text string) (fits kinds) {
	digits := strings.TrimPrefix(text, "-")
	if digits == "NaN" || digits == "Infinity" || digits == "inf" {
		return kindsOf(schema.Double)
	}
	mantissa := digits
	if i := strings.IndexAny(digits, "eE"); i >= 0 {
		mantissa = digits[:i]
	}
	decimal, _ := decimalMarkIn(mantissa)
	whole, fraction, pointed := strings.Cut(mantissa, string(rune(decimal)))
	if plain, grouped := appendPlain(nil, whole, decimal); pointed && grouped {
		whole = string(plain)
	}
	if !allDigits([]byte(whole)) || len(whole) > 1 && whole[0] == '0' || pointed && !allDigits([]byte(fraction)) ||
		!pointed && mantissa != digits && !strings.ContainsAny(digits, "+-") { // 12e3 could be hexadecimal
		return 0
	}
	if _, err := s.float(text, schema.Of(schema.Double)); err == nil || errors.Is(err, errAmbiguousNumber) {
		fits = kindsOf(schema.Double)
	} else if !errors.Is(err, column.ErrInexact) {
		return 0
	}
	if mantissa == digits {
		fits |= kindsOf(schema.Decimal)
		sh.whole, sh.fraction = max(sh.whole, len(whole)), max(sh.fraction, len(fraction))
	}
	if whole == digits {
		if _, err := column.Parse(schema.Of(schema.Long), text); err == nil {
			fits |= kindsOf(schema.Long)
		}
	}
	return fits
}

func (s *surveyor) object(sh *shape, depth int) error {
	return s.json.ObjBytes(func(_ *jx.Decoder, name []byte) error {
		if !utf8.Valid(name) {
			return errNotUTF8(name)
		}
		m, err := sh.member(name)
		switch {
		case err != nil:
			return err
		case s.infer:
			return s.value(m, depth+1)
		case *sh.count > 0:
			return errNoColumn(string(name), s.table)
		default:
			return s.json.Skip()
		}
	})
}

func (s *surveyor) value(sh *shape, depth int) error {
	if depth > schema.MaxDepth {
		return fault.New(fault.TooLarge, "values nest more than %d deep; give the table a VARIANT column for them", schema.MaxDepth)
	}
	kind, known := s.json.Next(), sh.known.Type.Kind
	switch {
	case kind == jx.Object && (known == schema.Struct || known == schema.Void):
		sh.fits &= kindsOf(schema.Struct)
		return s.object(sh, depth)
	case kind == jx.Array && (known == schema.Array || known == schema.Void):
		sh.fits &= kindsOf(schema.Array)
		element, err := sh.member([]byte("element"))
		if err != nil {
			return err
		}
		return s.json.Arr(func(*jx.Decoder) error { return s.value(element, depth+1) })
	case kind == jx.Null || known != schema.Void:
		return s.json.Skip()
	}
	text, err := s.json.text(kind)
	if kind == jx.String {
		s.narrow(sh, text, moments)
		return err
	}
	defer func(m mark) { s.mark = m }(s.mark)
	s.mark = markPoint
	s.narrow(sh, text, numbers|kindsOf(schema.Bool))
	return err
}
