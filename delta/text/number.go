package text

import (
	"errors"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"

	"deltafs/delta/column"
	"deltafs/delta/schema"
)

// mark is what is known of a file's decimal mark. It decides numbers such as
// 1.234 and 1,234, which are either a little over one or over a thousand.
type mark uint8

const (
	markPlain  mark = iota // nothing speaks for commas: 1.234 is a fraction, 1,234 refused
	markPoint              // both are read, with the point as decimal mark
	markComma              // both are read, with the comma as decimal mark
	markEither             // both are refused
)

var (
	errAmbiguousNumber = errors.New("its mark could separate decimals or thousands; pass --decimal-mark point or --decimal-mark comma")
	errOtherMark       = errors.New("the file's numbers are taken to have the other decimal mark; pass --decimal-mark point or --decimal-mark comma")
	errShortened       = errors.New("a spreadsheet has probably cut its last digits; write it in full")
)

func markOf(o Options) mark {
	switch o.DecimalMark {
	case '.':
		return markPoint
	case ',':
		return markComma
	default:
		return markPlain
	}
}

// findMark looks in the numeric fields of some rows for a number that shows the mark.
func findMark(o Options, delimiter byte, rows []record, numeric []bool) mark {
	if o.DecimalMark != 0 {
		return markOf(o)
	}
	var points, commas bool
	for _, row := range rows {
		for i, field := range row.fields[:min(len(row.fields), len(numeric))] {
			if !numeric[i] {
				continue
			}
			field = strings.TrimSpace(field)
			if decimal, ambiguous := decimalMarkIn(field); !ambiguous {
				_, valid := appendPlain(nil, field, decimal)
				points, commas = points || valid && decimal == '.', commas || valid && decimal == ','
			}
		}
	}
	switch {
	case points && !commas:
		return markPoint
	case commas && !points:
		return markComma
	case commas || delimiter == ';':
		return markEither
	default:
		return markPlain
	}
}

// decimalMarkIn returns the decimal mark that a number implies, or 0 if it has
// neither. When ambiguous, that character could also separate thousands.
func decimalMarkIn(number string) (decimal byte, ambiguous bool) {
	last := strings.LastIndexAny(number, ".,")
	if last < 0 {
		return 0, false
	}
	decimal = number[last]
	if strings.IndexByte(number, decimal) < last {
		return '.' + ',' - decimal, false
	}
	whole, fraction := strings.TrimLeft(number[:last], "+-−"), number[last+1:]
	return decimal, len(fraction) == 3 && len(whole) <= 3 && allDigits([]byte(whole)) && whole[0] != '0' && allDigits([]byte(fraction))
}

// appendPlain respells a number with a decimal point and no thousands separators.
// It reports whether only digits and whole groups of three came before the mark.
func appendPlain(dst []byte, number string, decimal byte) ([]byte, bool) {
	if rest, negative := strings.CutPrefix(number, "−"); negative {
		dst, number = append(dst, '-'), rest
	} else if number != "" && (number[0] == '-' || number[0] == '+') {
		dst, number = append(dst, number[0]), number[1:]
	}
	var separator rune
	run := 0
	for number != "" {
		r, size := utf8.DecodeRuneInString(number)
		if r >= '0' && r <= '9' {
			dst, number, run = append(dst, byte(r)), number[1:], run+1
			continue
		}
		if r == rune(decimal) || !strings.ContainsRune(".,' \u00a0\u202f\u2009’", r) {
			break
		}
		if run == 0 || run > 3 || separator != 0 && (run != 3 || r != separator) {
			return dst, false
		}
		separator, number, run = r, number[size:], 0
	}
	if separator != 0 && run != 3 {
		return dst, false
	}
	if number != "" && decimal != 0 && number[0] == decimal {
		dst, number = append(dst, '.'), number[1:]
	}
	return append(dst, number...), strings.Trim(number, "0123456789eE+-") == ""
}

// plain returns a number as column.Parse reads it, valid until the next call.
func (s *scalars) plain(number string, whole bool) (string, error) {
	decimal, ambiguous := decimalMarkIn(number)
	expected := byte('.')
	if s.mark == markComma {
		expected = ','
	}
	if ambiguous {
		if s.mark == markEither || s.mark == markPlain && (decimal == ',' || whole) {
			return "", errAmbiguousNumber
		}
		decimal = expected
	}
	var valid bool
	if s.scratch, valid = appendPlain(s.scratch[:0], number, decimal); !valid {
		return "", column.ErrSyntax
	}
	if decimal != 0 && decimal != expected && s.mark != markEither {
		return "", errOtherMark
	}
	return view(s.scratch), nil
}

func (s *scalars) exact(text string, t schema.Type) (column.Int128, error) {
	number, err := s.plain(text, t.Scale == 0)
	if err != nil {
		return column.Int128{}, err
	}
	n, err := column.ParseDecimal(number, t.Precision, t.Scale)
	if err == nil && t.Scale == 0 && shortened(number) {
		return n, errShortened
	}
	return n, err
}

// shortened recognises what a spreadsheet makes of a long id: 1.23457E+11.
func shortened(number string) bool {
	mantissa, exponent, found := strings.Cut(number, "E+")
	if !found {
		return false
	}
	_, fraction, _ := strings.Cut(mantissa, ".")
	power, _ := strconv.Atoi(exponent)
	return power >= 11 && len(fraction) >= 3 && len(fraction) < power
}

func (s *scalars) integer(text string, t schema.Type) (int64, error) {
	n, err := s.exact(text, schema.DecimalOf(19, 0))
	value := int64(n.Lo)
	if limit := maxInteger(t.Kind); err == nil && (n != column.Int128Of(value) || value > limit || value < -limit-1) {
		return 0, column.ErrRange
	}
	return value, err
}

func maxInteger(kind schema.Kind) int64 { return 1<<(8<<(kind-schema.Byte)-1) - 1 }

// float reads a Float or Double that keeps every digit written: printed to as
// many digits, or to as few as identify it, it gives the same text.
func (s *scalars) float(text string, t schema.Type) (int64, error) {
	number, err := s.plain(text, false)
	if errors.Is(err, column.ErrSyntax) && !strings.ContainsAny(text, "0123456789") {
		value, err := column.Parse(t, text) // NaN and the infinities
		return value.Int, err
	}
	if err != nil {
		return 0, err
	}
	value, err := column.Parse(t, number)
	if err != nil {
		return 0, err
	}
	var buffers [3][40]byte
	digits := appendSignificant(buffers[0][:0], number)
	size, sure, smallest := 64, 15, 0x1p-1022
	if t.Kind == schema.Float {
		size, sure, smallest = 32, 6, 0x1p-126
	}
	f := math.Abs(value.Float(t.Kind))
	if len(digits) == 0 || len(digits) <= sure && f >= smallest {
		return value.Int, nil
	}
	// The third spelling is a Float's after a detour through Double.
	for _, form := range [][2]int{{-1, size}, {min(len(digits), 800) - 1, size}, {-1, 64}} {
		printed := strconv.AppendFloat(buffers[1][:0], f, 'e', form[0], form[1])
		if string(appendSignificant(buffers[2][:0], view(printed))) == string(digits) {
			return value.Int, nil
		}
	}
	return 0, column.ErrInexact
}

// appendSignificant appends a number's digits without the zeros at either end.
func appendSignificant(dst []byte, number string) []byte {
	end := 0
	for i := 0; i < len(number) && number[i]|0x20 != 'e'; i++ {
		if c := number[i]; c >= '1' && c <= '9' {
			dst = append(dst, c)
			end = len(dst)
		} else if c == '0' && end > 0 {
			dst = append(dst, c)
		}
	}
	return dst[:end]
}

var powersOfTen = func() (powers [19]int64) {
	powers[0] = 1
	for i := 1; i < len(powers); i++ {
		powers[i] = powers[i-1] * 10
	}
	return powers
}()

// shortNumber reads [-]digits[.digits] of at most 18 characters, and returns the
// digits as a whole number and how many follow the point.
func shortNumber(text []byte) (digits int64, scale int, negative, ok bool) {
	if negative = len(text) > 0 && text[0] == '-'; negative {
		text = text[1:]
	}
	if len(text) == 0 || len(text) > 18 {
		return 0, 0, false, false
	}
	for i, c := range text {
		switch {
		case c-'0' <= 9:
			digits = digits*10 + int64(c-'0')
		case c == '.' && scale == 0 && i > 0 && i < len(text)-1:
			scale = len(text) - 1 - i
		default:
			return 0, 0, false, false
		}
	}
	return digits, scale, negative, true
}

func signed(n int64, negative bool) int64 {
	if negative {
		return -n
	}
	return n
}

func quickInteger(kind schema.Kind) func([]byte) (int64, bool) {
	limit := maxInteger(kind)
	return func(text []byte) (int64, bool) {
		n, scale, negative, ok := shortNumber(text)
		return signed(n, negative), ok && scale == 0 && n <= limit
	}
}

// pointIsSure reports whether a point before so many digits can only be a decimal mark.
func (s *scalars) pointIsSure(scale int) bool {
	return s.mark <= markPoint || scale == 0 || s.mark == markEither && scale != 3
}

func (s *scalars) quickDecimal(t schema.Type) func([]byte) (int64, bool) {
	return func(text []byte) (int64, bool) {
		n, scale, negative, ok := shortNumber(text)
		if !ok || scale > t.Scale || n >= powersOfTen[t.Precision-t.Scale+scale] || !s.pointIsSure(scale) {
			return 0, false
		}
		return signed(n*powersOfTen[t.Scale-scale], negative), true
	}
}

// quickDouble divides two numbers that a double holds exactly, which rounds correctly.
func (s *scalars) quickDouble(text []byte) (int64, bool) {
	n, scale, negative, ok := shortNumber(text)
	f := float64(n) / float64(powersOfTen[scale])
	if negative {
		f = -f
	}
	return int64(math.Float64bits(f)), ok && n < 1e15 && s.pointIsSure(scale)
}
