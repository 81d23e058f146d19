package expr

import (
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"deltafs/delta/fault"
	"deltafs/delta/schema"
)

func (c catalog) defineFormats() {
	for _, kind := range []schema.Kind{
		schema.Bool, schema.Byte, schema.Short, schema.Int, schema.Long, schema.Float, schema.Double,
		schema.String, schema.Binary, schema.Date, schema.Timestamp,
	} {
		name, ok := map[schema.Kind]string{schema.Byte: "tinyint", schema.Short: "smallint", schema.Int: "int", schema.Long: "bigint"}[kind]
		if !ok {
			name = kind.String()
		}
		c.define(name, 1, 1, func(b *binder, _ string, args []*term) *term { return b.cast(args[0], schema.Of(kind)) })
	}
	for name, kind := range map[string]schema.Kind{
		"to_date": schema.Date, "to_timestamp": schema.Timestamp, "to_timestamp_ntz": schema.TimestampNTZ,
	} {
		c.define(name, 1, 2, func(b *binder, op string, args []*term) *term {
			if len(args) == 2 && args[0].typ.Kind == schema.String {
				return b.cast(b.parseWith(op, args[0], args[1]), schema.Of(kind))
			}
			if len(args) == 2 && !isTime(args[0].typ.Kind) {
				return b.mismatch(op, args...)
			}
			return b.cast(args[0], schema.Of(kind))
		})
	}
	const usual = "yyyy-MM-dd HH:mm:ss"
	c.define("unix_timestamp to_unix_timestamp", 1, 2, func(b *binder, _ string, args []*term) *term {
		return b.call("unix_seconds", b.call("to_timestamp", append(args, stringOf(usual))[:2]...))
	})
	c.define("from_unixtime", 1, 2, func(b *binder, op string, args []*term) *term {
		args = append(args, stringOf(usual))
		return b.call("date_format", b.call("timestamp_seconds", b.coerce(op, args[:1], schema.Long)...), args[1])
	})
	c.define("date_format", 2, 2, func(b *binder, op string, args []*term) *term {
		pieces := b.pieces(op, args[1])
		return b.strict(op, schema.String, eachText(func(dst []byte, a []*vec, i int) ([]byte, error) {
			t := timeAt(a[0].int(i))
			for _, p := range pieces {
				dst = p.append(dst, t)
			}
			return dst, nil
		}), b.coerce(op, args[:1], schema.Timestamp)...)
	})
}

// piece is one part of a Java date pattern: fixed text, or a run of one letter.
type piece struct {
	text   string
	layout string // in Go's terms; empty for fixed text
}

var layouts = map[string]string{
	"y": "2006", "yy": "06", "yyyy": "2006", "M": "1", "MM": "01", "MMM": "Jan", "MMMM": "January",
	"d": "2", "dd": "02", "DDD": "002", "E": "Mon", "EE": "Mon", "EEE": "Mon", "EEEE": "Monday",
	"H": "15", "HH": "15", "h": "3", "hh": "03", "m": "4", "mm": "04", "s": "5", "ss": "05", "a": "PM",
	"S": ".0", "SS": ".00", "SSS": ".000", "SSSSSS": ".000000", "X": "Z07", "XX": "Z0700", "XXX": "Z07:00", "Z": "-0700",
}

func (b *binder) pieces(op string, format *term) []piece {
	var pieces []piece
	for rest := b.constantText(op, "format", format); rest != ""; {
		p, c := piece{text: rest[:1]}, rest[0]
		switch {
		case c == '\'':
			text, after, closed := strings.Cut(rest[1:], "'")
			if !closed || strings.HasPrefix(after, "'") {
				b.fail(fault.Unsupported, "the format of %s has an unclosed or doubled quote", op)
			}
			if text != "" {
				p.text = text
			}
			pieces, rest = append(pieces, p), after
			continue
		case c|0x20 >= 'a' && c|0x20 <= 'z' || strings.Contains("[]{}#", p.text):
			p.text = rest[:len(rest)-len(strings.TrimLeft(rest, p.text))]
			if p.layout = layouts[p.text]; p.layout == "" {
				b.fail(fault.Unsupported, "%.20q in the format of %s is not supported", p.text, op)
			}
		}
		pieces, rest = append(pieces, p), rest[len(p.text):]
	}
	return pieces
}

func (p piece) append(dst []byte, t time.Time) []byte {
	switch {
	case p.layout == "":
		return append(dst, p.text...)
	case p.text == "H":
		return strconv.AppendInt(dst, int64(t.Hour()), 10)
	case p.text == "y":
		return strconv.AppendInt(dst, int64(t.Year()), 10)
	case p.layout[0] == '.': // Go gives a fraction only with its point
		var buf [16]byte
		return append(dst, t.AppendFormat(buf[:0], p.layout)[1:]...)
	}
	return t.AppendFormat(dst, p.layout)
}

// parseWith reads a string as a timestamp, by a Java date pattern.
func (b *binder) parseWith(op string, text, format *term) *term {
	layout, hasYear := "", false
	for _, p := range b.pieces(op, format) {
		switch {
		case p.layout == "" && (strings.Trim(p.text, "T -/:.,") == "" || len(p.text) == 1 && p.text[0] >= 0x80):
			layout += p.text
		case p.layout == "" || p.text == "yy" || p.text[0] == 'E' || p.text[0] == 'S' && !strings.HasSuffix(layout, "5."):
			return b.fail(fault.Unsupported, "%.20q in the format of %s is not supported", p.text, op)
		case p.text[0] == 'S':
			layout += strings.Repeat("9", len(p.text))
		default:
			layout, hasYear = layout+p.layout, hasYear || p.text[0] == 'y'
		}
	}
	if !hasYear {
		return b.fail(fault.Unsupported, "the format of %s must have a year", op)
	}
	return b.strict(op, schema.Timestamp, eachInt(func(a []*vec, i int) (int64, error) {
		t, err := time.Parse(layout, string(a[0].text(i)))
		if err != nil {
			return 0, errMalformed
		}
		return t.UnixMicro(), nil
	}), text)
}

// timeText is what Spark casts to a time: a year, and ever finer parts, then a zone.
var timeText = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^([-+]?\d{4,6})(?:-(\d\d?)(?:-(\d\d?)(?:[T ](\d\d?)(?::(\d\d?)(?::(\d\d?)(?:\.(\d*))?` +
		` ?(?:Z|UTC|GMT|(?:UTC|GMT)?([-+])(\d\d?)(?::?(\d\d))?)?)?)?)?)?)?$`)
})

func parseTime(to schema.Kind, text []byte) (int64, error) {
	m := timeText().FindSubmatch(text)
	if m == nil {
		return 0, errMalformed
	}
	part := func(i, absent int) int {
		if n, err := strconv.Atoi(string(m[i])); err == nil {
			return n
		}
		return absent
	}
	days, err := makeDate(part(1, 0), part(2, 1), part(3, 1))
	if err != nil || to == schema.Date {
		return days, err
	}
	if part(4, 0) > 23 || part(5, 0) > 59 || part(6, 0) > 59 || part(9, 0) > 18 || part(10, 0) > 59 {
		return 0, errMalformed
	}
	m[7] = []byte(string(m[7]) + "000000")[:6]
	clock := int64(part(4, 0))*hour + int64(part(5, 0))*minute + int64(part(6, 0))*second + int64(part(7, 0))
	if offset := int64(part(9, 0))*hour + int64(part(10, 0))*minute; to == schema.Timestamp {
		clock -= offset * (1 - 2*truth(string(m[8]) == "-"))
	}
	midnight, err := multiply(days, day)
	if err != nil {
		return 0, err
	}
	return add(midnight, clock)
}
