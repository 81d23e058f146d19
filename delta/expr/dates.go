package expr

import (
	"slices"
	"strings"
	"time"

	"deltafs/delta/column"
	"deltafs/delta/fault"
	"deltafs/delta/schema"
)

// Lengths of time in microseconds.
const (
	second = 1_000_000
	minute = 60 * second
	hour   = 60 * minute
	day    = 24 * hour
)

// unit is a number of months or of microseconds.
type unit struct {
	kind schema.Kind
	size int64
}

var units = map[string]unit{
	"year": {schema.YearMonth, 12}, "quarter": {schema.YearMonth, 3}, "month": {schema.YearMonth, 1},
	"week": {schema.DayTime, 7 * day}, "day": {schema.DayTime, day}, "hour": {schema.DayTime, hour},
	"minute": {schema.DayTime, minute}, "second": {schema.DayTime, second},
	"millisecond": {schema.DayTime, 1000}, "microsecond": {schema.DayTime, 1},
}

// clocks gives the type of each function that reads the clock.
var clocks = map[string]schema.Kind{
	"current_date": schema.Date, "curdate": schema.Date,
	"current_timestamp": schema.Timestamp, "now": schema.Timestamp, "localtimestamp": schema.TimestampNTZ,
}

func dateAt(days int64) time.Time   { return time.Unix(days*(day/second), 0).UTC() }
func timeAt(micros int64) time.Time { return time.UnixMicro(micros).UTC() }

func daysTo(year int, month time.Month, date int) int64 {
	return time.Date(year, month, date, 0, 0, 0, 0, time.UTC).Unix() / (day / second)
}

func (c catalog) defineDates() {
	const date, timestamp, integer = schema.Date, schema.Timestamp, schema.Int
	for name, kind := range clocks {
		c.define(name, 0, 0, func(b *binder, _ string, _ []*term) *term {
			return b.cast(intOf(timestamp, b.now.UnixMicro()), schema.Of(kind))
		})
	}
	c.defineDateParts()
	c.define("date_trunc trunc", 2, 2, bindTrunc)
	c.define("date_add dateadd date_sub datediff date_diff", 2, 2, func(b *binder, op string, args []*term) *term {
		symbol, second, result := "-", integer, date
		if strings.HasSuffix(op, "add") {
			symbol = "+"
		} else if strings.HasSuffix(op, "diff") {
			second, result = date, integer
		}
		args = b.coerce(op, args, date, second)
		return b.build(&term{op: op, typ: schema.Of(result), args: args, kernel: onInts(result, symbol), rises: keepsOrder(symbol, args)})
	})
	c.fixed("add_months", date, eachInt(func(a []*vec, i int) (int64, error) {
		return fromInt(date, addMonths(a[0].int(i), a[1].int(i)))
	}), date, integer)
	c.fixed("last_day", date, eachInt(func(a []*vec, i int) (int64, error) {
		year, month, _ := dateAt(a[0].int(i)).Date()
		return fromInt(date, daysTo(year, month+1, 0))
	}), date)
	c.fixed("make_date", date, eachInt(func(a []*vec, i int) (int64, error) {
		return makeDate(int(a[0].int(i)), int(a[1].int(i)), int(a[2].int(i)))
	}), integer, integer, integer)
	for name, size := range map[string]int64{"seconds": second, "millis": 1000, "micros": 1} {
		c.define("timestamp_"+name, 1, 1, func(b *binder, op string, args []*term) *term {
			if !args[0].typ.Kind.Integer() {
				return b.mismatch(op, args...)
			}
			return b.rising(op, timestamp, onInts(timestamp, "*"), args[0], intOf(schema.Long, size))
		})
		c.fixed("unix_"+name, schema.Long, eachInt(func(a []*vec, i int) (int64, error) {
			return floorDiv(a[0].int(i), size), nil
		}), timestamp)
	}
}

func (c catalog) defineDateParts() {
	parts := map[string]func(time.Time) int{
		"year": time.Time.Year, "day dayofmonth": time.Time.Day, "dayofyear": time.Time.YearDay,
		"hour": time.Time.Hour, "minute": time.Time.Minute, "second": time.Time.Second,
		"quarter":    func(t time.Time) int { return (int(t.Month()) + 2) / 3 },
		"month":      func(t time.Time) int { return int(t.Month()) },
		"dayofweek":  func(t time.Time) int { return int(t.Weekday()) + 1 },
		"weekday":    func(t time.Time) int { return (int(t.Weekday()) + 6) % 7 },
		"weekofyear": func(t time.Time) int { _, week := t.ISOWeek(); return week },
	}
	for names, part := range parts {
		c.define(names, 1, 1, func(b *binder, op string, args []*term) *term {
			kind, at := schema.Timestamp, timeAt
			if args[0].typ.Kind == schema.Date {
				kind, at = schema.Date, dateAt
			}
			return b.build(&term{
				op: op, typ: schema.Of(schema.Int), args: b.coerce(op, args, kind), rises: op == "year",
				kernel: eachInt(func(a []*vec, i int) (int64, error) { return int64(part(at(a[0].int(i)))), nil }),
			})
		})
	}
	c.define("date_part datepart", 2, 2, func(b *binder, op string, args []*term) *term {
		field := strings.ToLower(b.constantText(op, "field", args[0]))
		if name, ok := map[string]string{"week": "weekofyear", "dow": "dayofweek", "doy": "dayofyear"}[field]; ok {
			field = name
		} else if !slices.Contains([]string{"year", "quarter", "month", "day", "dayofweek", "hour", "minute"}, field) {
			return b.fail(fault.Unsupported, "extracting %.50q is not supported", field)
		}
		return b.call(field, args[1])
	})
}

func makeDate(year, month, date int) (int64, error) {
	days, ok := column.Days(year, month, date)
	if !ok {
		return 0, errMalformed
	}
	return fromInt(schema.Date, days)
}

// addMonths keeps the day of the month, or takes the last one if there is none.
func addMonths(days, months int64) int64 {
	year, month, date := dateAt(days).Date()
	month += time.Month(months)
	return min(daysTo(year, month, date), daysTo(year, month+1, 0))
}

func bindTrunc(b *binder, op string, args []*term) *term {
	name, value := args[0], args[1]
	if op == "trunc" {
		name, value = value, name
	}
	text := strings.ToLower(b.constantText(op, "unit", name))
	if long, ok := map[string]string{"yyyy": "year", "yy": "year", "mm": "month", "mon": "month", "dd": "day"}[text]; ok {
		text = long
	}
	u, ok := units[text]
	if !ok || op == "trunc" && u.kind == schema.DayTime && text != "week" {
		return b.fail(fault.Rejected, "%s has no unit %.50q", op, text)
	}
	t := b.rising(op, schema.Timestamp, eachInt(func(a []*vec, i int) (int64, error) {
		days := floorDiv(a[0].int(i), day)
		switch {
		case u.kind == schema.YearMonth:
			year, month, _ := dateAt(days).Date()
			return multiply(daysTo(year, month-(month-1)%time.Month(u.size), 1), day)
		case text == "week": // 1 January 1970 was three days after a Monday
			return multiply(floorDiv(days+3, 7)*7-3, day)
		}
		return multiply(floorDiv(a[0].int(i), u.size), u.size)
	}), b.coerce(op, []*term{value}, schema.Timestamp)...)
	if op == "trunc" {
		return b.cast(t, schema.Of(schema.Date))
	}
	return t
}

// timeArithmetic binds an operator of which one side is a time or an interval.
func (b *binder) timeArithmetic(op string, x, y *term) *term {
	if op == "+" && isTime(y.typ.Kind) || op == "*" && isInterval(y.typ.Kind) {
		x, y = y, x
	}
	left, right := x.typ.Kind, y.typ.Kind
	exact := func(kind schema.Kind, args ...*term) *term {
		return b.build(&term{op: op, typ: schema.Of(kind), args: args, kernel: onInts(kind, op), rises: keepsOrder(op, args)})
	}
	switch {
	case op == "*" && isInterval(left) && right.Integer():
		return exact(left, x, y)
	case op != "+" && op != "-":
	case left == schema.Void || right == schema.Void:
		return nullOf(schema.Of(max(left, right)))
	case left == schema.Date && right.Integer(), isInterval(left) && left == right:
		return exact(left, x, y)
	case op == "-" && isTime(left) && isTime(right):
		return exact(schema.DayTime, b.coerce(op, []*term{x, y}, schema.Timestamp, schema.Timestamp)...)
	case left == schema.Date && right == schema.DayTime:
		t := exact(schema.Timestamp, b.cast(x, schema.Of(schema.Timestamp)), y)
		if y.value != nil && y.value.int(0)%day == 0 {
			return b.cast(t, x.typ)
		}
		return t
	case isTime(left) && right == schema.DayTime:
		return exact(left, x, y)
	case isTime(left) && right == schema.YearMonth:
		if op == "-" {
			y = b.call("negative", y)
		}
		return b.strict("add_months", left, eachInt(func(a []*vec, i int) (int64, error) {
			if left == schema.Date {
				return fromInt(left, addMonths(a[0].int(i), a[1].int(i)))
			}
			days := floorDiv(a[0].int(i), day)
			shift, err := multiply(addMonths(days, a[1].int(i))-days, day)
			if err != nil {
				return 0, err
			}
			return add(a[0].int(i), shift)
		}), x, y)
	}
	return b.mismatch(op, x, y)
}
