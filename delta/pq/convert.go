package pq

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/big"
	"time"
	"unicode/utf8"
	"uuid"

	"github.com/parquet-go/parquet-go/format"

	"deltafs/delta/column"
	"deltafs/delta/fault"
	"deltafs/delta/schema"
)

// wideSize is the size of a decimal of more than 18 digits in memory.
const wideSize = 16

// conversion takes a stored leaf's values to a wanted type: undoing form gives
// values of from, which column.Convert takes to to where the two differ.
type conversion struct {
	form     form
	from, to *schema.Leaf
	calendar calendar

	sameType bool // readers take the stored values for the wanted type
	relabel  bool // the stored numbers or bytes stand for the same values in it
	legacy   bool // some may be in Spark's legacy calendar
	lossless bool
	checked  bool // values may not fit from
}

func (b *Binding) conversionOf(n *node, leaf *schema.Leaf) (conversion, error) {
	stored, form, err := storedType(n)
	if err != nil {
		return conversion{}, err
	}
	e, want := n.element, leaf.Type
	c := conversion{form: form, from: leaf, to: leaf, calendar: b.File.calendar, lossless: b.options.Lossless, checked: b.options.Lossless}
	interval := stored.Kind == schema.Int && want.Kind == schema.YearMonth || stored.Kind == schema.Long && want.Kind == schema.DayTime
	// Tables hold dates and times that early writers stored as bare integers.
	bare := !c.lossless && annotation(e) == nil &&
		(stored.Kind == schema.Int && want.Kind == schema.Date || stored.Kind == schema.Long && isTimestamp(want))
	decimals := stored.Kind == schema.Decimal && want.Kind == schema.Decimal && stored.Scale == want.Scale && form != formUint64
	switch {
	case interval || stored.Kind == want.Kind && stored.Precision == want.Precision && stored.Scale == want.Scale:
		c.relabel = true
		c.sameType = form <= formInt96 && form != formNanos && (e.Type.V != format.FixedLenByteArray || want.Kind == schema.Decimal) ||
			form == formResized || form == formDecimalBytes
	case bare, isTimestamp(stored) && isTimestamp(want), isBytes(stored) && isBytes(want):
		c.relabel = true
	case decimals, stored.Kind.Integer() && want.Kind.Integer() && stored.Kind < want.Kind:
		c.relabel = stored.Precision <= want.Precision
		c.checked = c.checked || !c.relabel
		if form == formDirect && stored.Storage() != want.Storage() {
			c.form = formResized
		}
	case column.Convertible(stored, want):
		c.from = schema.LeafOf(e.Name, stored)
	default:
		return c, fault.New(b.misfit(), "column %q: expected %s, found %s", n.path(), want, stored)
	}
	c.legacy = b.File.mayBeAncient(n, c)
	return c, nil
}

// oneToOne reports, erring towards no, whether different values stay different.
func (c *conversion) oneToOne() bool {
	return c.from == c.to && !c.legacy && (c.form == formDirect || c.form == formResized || c.form == formDecimalBytes)
}

func isTimestamp(t schema.Type) bool {
	return t.Kind == schema.Timestamp || t.Kind == schema.TimestampNTZ
}
func isBytes(t schema.Type) bool { return t.Kind == schema.String || t.Kind == schema.Binary }

// valueError says which of a run of values can't be converted.
type valueError struct {
	index int
	found error
}

func (e *valueError) Error() string { return e.found.Error() }
func (e *valueError) Unwrap() error { return e.found }

func badValue(index int, format string, args ...any) error {
	return &valueError{index, fmt.Errorf(format, args...)}
}

// converter applies a conversion, reusing its memory.
type converter struct {
	*conversion
	out column.Values
}

// apply converts values, none of them null. The result may share their memory.
func (c *converter) apply(values column.Values) (_ column.Values, err error) {
	if c.form != formDirect {
		empty(&c.out)
		if err := c.decode(&values); err != nil {
			return values, err
		}
		values = only(&c.out, c.from.Storage)
	}
	if c.legacy {
		if values, err = c.rebase(values); err != nil {
			return values, err
		}
	}
	if c.checked {
		if err := checkValues(&values, c.from.Type); err != nil {
			return values, err
		}
	}
	if c.from == c.to {
		return values, nil
	}
	v, err := column.Convert(&column.Vector{Leaf: c.from, Len: values.Len(), Values: &values}, c.to)
	if loss, ok := errors.AsType[*column.LossError](err); ok {
		return values, badValue(loss.Entry, "%s %.60q, which would change", c.from.Type, loss.Value)
	} else if err != nil {
		return values, err
	}
	return *v.Values, nil
}

func (c *converter) decode(raw *column.Values) error {
	out, n := &c.out, raw.Len()
	switch c.form {
	case formMillis, formNanos, formInt96:
		return c.decodeTimes(raw, extend(&out.I64, n))
	case formResized, formDecimalBytes, formUint64:
		return c.decodeNumbers(raw)
	case formUint32:
		out.I64 = resize(out.I64, n)
		for i, x := range raw.I32 {
			out.I64[i] = int64(uint32(x))
		}
	case formFloat16:
		for i := range n {
			out.I32 = append(out.I32, int32(math.Float32bits(float16(binary.LittleEndian.Uint16(raw.Bytes(i))))))
		}
	default:
		for i := range n {
			if c.from.Type.Kind == schema.Binary {
				out.Data = append(out.Data, raw.Bytes(i)...)
			} else {
				out.Data = append(out.Data, uuid.UUID(raw.Bytes(i)).String()...)
			}
			out.Off = append(out.Off, uint32(len(out.Data)))
		}
	}
	return nil
}

func float16(bits uint16) float32 {
	exponent, fraction := int(bits>>10&0x1f), float64(bits&0x3ff)
	f := math.Ldexp(1024+fraction, exponent-25)
	switch {
	case exponent == 0:
		f = math.Ldexp(fraction, -24)
	case exponent == 0x1f && fraction == 0:
		f = math.Inf(1)
	case exponent == 0x1f:
		f = math.NaN()
	}
	return float32(math.Copysign(f, float64(int16(bits))))
}

func (c *converter) decodeTimes(raw *column.Values, micros []int64) error {
	for i := range micros {
		var nanos int64
		switch c.form {
		case formMillis:
			if micros[i] = raw.I64[i] * 1000; micros[i]/1000 != raw.I64[i] {
				return badValue(i, "a time %d ms from 1970, which is out of range", raw.I64[i])
			}
		case formNanos:
			micros[i] = floorDiv(raw.I64[i], 1000)
			nanos = raw.I64[i] - micros[i]*1000
		default:
			value := raw.Data[12*i:][:12]
			ofDay, day := int64(binary.LittleEndian.Uint64(value)), int64(int32(binary.LittleEndian.Uint32(value[8:])))
			micros[i], nanos = (day-unixJulianDay)*column.MicrosPerDay+ofDay/1000, ofDay%1000
		}
		if nanos != 0 && c.lossless {
			exact := time.UnixMicro(micros[i]).Add(time.Duration(nanos)).UTC()
			return badValue(i, "%s, which is finer than a microsecond; round it first", exact.Format(time.RFC3339Nano))
		}
	}
	return nil
}

func (c *converter) decodeNumbers(raw *column.Values) error {
	out, n := &c.out, raw.Len()
	switch c.from.Storage {
	case schema.I32:
		out.I32 = resize(out.I32, n)
	case schema.I64:
		out.I64 = resize(out.I64, n)
	default:
		out.Off = wideOffsets(out.Off, n)
	}
	for i := range n {
		x, fits := column.Int128{}, true
		switch {
		case c.form == formDecimalBytes:
			x, fits = bigEndian(raw.Data, int(raw.Off[i]), int(raw.Off[i+1]))
		case c.form == formUint64:
			x.Lo = uint64(raw.I64[i])
		case len(raw.I32) > 0:
			x = column.Int128Of(int64(raw.I32[i]))
		default:
			x = column.Int128Of(raw.I64[i])
		}
		switch c.from.Storage {
		case schema.I32:
			out.I32[i] = int32(x.Lo)
			fits = fits && x == column.Int128Of(int64(int32(x.Lo)))
		case schema.I64:
			out.I64[i] = int64(x.Lo)
			fits = fits && x.Hi == int64(x.Lo)>>63
		default:
			out.Data = x.AppendBytes(out.Data)
		}
		if !fits {
			return badValue(i, "a number with too many digits")
		}
	}
	return nil
}

// bigEndian reads data[from:to] as a two's complement number.
func bigEndian(data []byte, from, to int) (x column.Int128, fits bool) {
	if n := to - from; n <= 8 && from+8 <= cap(data) && n > 0 {
		return column.Int128Of(int64(binary.BigEndian.Uint64(data[from:from+8])) >> (64 - 8*n)), true
	} else if n > 8 && n <= wideSize {
		return column.Int128{Hi: int64(binary.BigEndian.Uint64(data[from:])) >> (128 - 8*n), Lo: binary.BigEndian.Uint64(data[to-8:])}, true
	} else if n == 0 {
		return x, true
	}
	x, fits = column.Int128Of(int64(int8(data[from]))), true
	for _, b := range data[from+1 : to] {
		fits = fits && x.Hi<<8>>8 == x.Hi
		x = column.Int128{Hi: x.Hi<<8 | int64(x.Lo>>56), Lo: x.Lo<<8 | uint64(b)}
	}
	return x, fits
}

func wideOffsets(offsets []uint32, n int) []uint32 {
	offsets = resize(offsets, n+1)
	for i := range offsets {
		offsets[i] = uint32(i * wideSize)
	}
	return offsets
}

// rebase takes dates or timestamps out of the legacy calendar.
func (c *converter) rebase(values column.Values) (_ column.Values, err error) {
	out := column.Values{I32: resize(c.out.I32, len(values.I32)), I64: resize(c.out.I64, len(values.I64))}
	c.out.I32, c.out.I64 = out.I32, out.I64
	for i, day := range values.I32 {
		out.I32[i] = int32(rebaseDay(int64(day)))
	}
	for i, micros := range values.I64 {
		if out.I64[i], err = c.calendar.rebaseMicros(micros); err != nil {
			return out, &valueError{i, err}
		}
	}
	return out, nil
}

// checkValues finds a value that its storage holds but its type doesn't.
func checkValues(values *column.Values, t schema.Type) error {
	var least, most column.Int128
	switch t.Kind {
	case schema.String:
		return checkUTF8(values)
	case schema.Byte:
		least, most = column.Int128Of(math.MinInt8), column.Int128Of(math.MaxInt8)
	case schema.Short:
		least, most = column.Int128Of(math.MinInt16), column.Int128Of(math.MaxInt16)
	case schema.Decimal:
		limit := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(t.Precision)), nil)
		most = column.Int128From(limit.Sub(limit, big.NewInt(1)).FillBytes(make([]byte, wideSize)))
		least = most.Neg()
	default:
		return nil
	}
	bad := max(outside(values.I32, int64(least.Lo), int64(most.Lo)), outside(values.I64, int64(least.Lo), int64(most.Lo)))
	for i := 0; i < len(values.Off)-1 && bad < 0; i++ {
		if x := column.Int128From(values.Bytes(i)); x.Compare(least) < 0 || x.Compare(most) > 0 {
			bad = i
		}
	}
	if bad >= 0 {
		return badValue(bad, "%s, which is out of range", column.Text(t, values.Value(t.Storage(), bad)))
	}
	return nil
}

func outside[T integer](values []T, least, most int64) int {
	for i, x := range values {
		if int64(x) < least || int64(x) > most {
			return i
		}
	}
	return -1
}

func checkUTF8(values *column.Values) error {
	// Valid text cut only where characters start is valid in every piece.
	data, valid := values.Data, utf8.Valid(values.Data)
	for _, off := range values.Off {
		if int(off) < len(data) && !utf8.RuneStart(data[off]) {
			valid = false
		}
	}
	for i := 0; !valid && i < values.Len(); i++ {
		if !utf8.Valid(values.Bytes(i)) {
			return badValue(i, "%.60q, which isn't UTF-8", values.Bytes(i))
		}
	}
	return nil
}
