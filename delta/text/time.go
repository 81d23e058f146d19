package text

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"deltafs/delta/column"
	"deltafs/delta/schema"
)

var (
	errAmbiguousDate = errors.New("either the day or the month could be first; pass --date-order dmy or --date-order mdy")
	errShortYear     = errors.New("the year must have four digits")
	errHasTime       = errors.New("its time of day would be lost")
	errHasZone       = errors.New("its time zone would be lost")
)

func (s *scalars) date(text string) (int64, error) {
	if days, err := column.ParseDate(text); !errors.Is(err, column.ErrSyntax) {
		return days, err
	}
	micros, _, err := s.moment(text)
	days, ofDay := column.SplitMicros(micros)
	if err == nil && ofDay != 0 {
		return 0, errHasTime
	}
	return days, err
}

func (s *scalars) timestamp(text string, kind schema.Kind) (int64, error) {
	micros, zoned, err := s.moment(text)
	switch {
	case err != nil:
		return 0, err
	case zoned && kind == schema.TimestampNTZ:
		return 0, errHasZone
	case zoned || kind == schema.TimestampNTZ:
		return micros, nil
	default:
		return s.clock.instant(micros)
	}
}

// moment is column.ParseTimestamp for the other usual spellings of a date too,
// and for times with AM or PM.
func (s *scalars) moment(text string) (micros int64, zoned bool, err error) {
	if micros, zoned, err = column.ParseTimestamp(text); !errors.Is(err, column.ErrSyntax) {
		return micros, zoned, err
	}
	days, rest, err := cutDate(text, s.order)
	if err != nil && !errors.Is(err, errAmbiguousDate) {
		return 0, false, err
	}
	iso := column.AppendDate(s.scratch[:0], days)
	if rest = strings.TrimLeft(rest, ", T"); rest != "" {
		iso = append(append(iso, 'T'), on24Hours(rest)...)
	}
	s.scratch = iso
	micros, zoned, clockErr := column.ParseTimestamp(view(iso))
	if clockErr != nil {
		return 0, false, clockErr
	}
	return micros, zoned, err
}

// on24Hours turns 1:30 PM into 13:30, and leaves other text alone.
func on24Hours(clock string) string {
	split := max(len(clock)-2, 0)
	afternoon := strings.EqualFold(clock[split:], "PM")
	if !afternoon && !strings.EqualFold(clock[split:], "AM") {
		return clock
	}
	digits, rest, _ := strings.Cut(strings.TrimSpace(clock[:split]), ":")
	hour, err := strconv.Atoi(digits)
	if err != nil || hour < 1 || hour > 12 {
		return clock
	}
	if hour %= 12; afternoon {
		hour += 12
	}
	return strconv.Itoa(hour) + ":" + rest
}

// datePart is a number, or a month's name, for which digits is 0.
type datePart struct{ value, digits int }

func cutDatePart(text string) (part datePart, rest string) {
	for ; part.digits < len(text) && part.digits <= 8 && text[part.digits]-'0' <= 9; part.digits++ {
		part.value = part.value*10 + int(text[part.digits]-'0')
	}
	if part.digits > 0 {
		return part, text[part.digits:]
	}
	end := 0
	for end < len(text) && (text[end]|0x20)-'a' < 26 {
		end++
	}
	for month := time.January; month <= time.December; month++ {
		if name := month.String(); end >= 3 && end <= len(name) && strings.EqualFold(text[:end], name[:end]) {
			return datePart{value: int(month)}, text[end:]
		}
	}
	return part, text
}

// cutDate reads 2024/6/2, 20240602, 2024年6月2日, 2 Jun 2024, June 2, 2024 and
// 02.06.2024 from the start of text.
func cutDate(text string, order DateOrder) (days int64, rest string, err error) {
	a, rest := cutDatePart(text)
	var b, c datePart
	if a.digits == 8 {
		a, b, c = datePart{a.value / 10000, 4}, datePart{a.value / 100 % 100, 2}, datePart{a.value % 100, 2}
	} else {
		const separators = "/-., 年月"
		b, rest = cutDatePart(strings.TrimLeft(rest, separators))
		c, rest = cutDatePart(strings.TrimLeft(rest, separators))
		rest = strings.TrimPrefix(rest, "日")
	}
	year, month, day, ambiguous := c, b, a, false
	switch {
	case a.digits == 4:
		year, day = a, c
	case c.digits == 2 && a.value > 0 && b.value > 0:
		return 0, "", errShortYear
	case b.digits == 0:
	case a.digits == 0, order == MonthFirst, order == EitherOrder && b.value > 12:
		month, day = a, b
	default:
		ambiguous = order == EitherOrder && a.value <= 12 && a.value != b.value
	}
	days, ok := column.Days(year.value, month.value, day.value)
	if !ok || year.digits != 4 || month.digits > 2 || day.digits == 0 || day.digits > 2 {
		return 0, "", column.ErrSyntax
	}
	if ambiguous {
		return days, rest, errAmbiguousDate
	}
	return days, rest, nil
}

// clock reads ISO dates and times, remembering the dates that it has seen.
type clock struct {
	zone  *time.Location
	dates [256]struct {
		text [10]byte
		days int32
		set  bool
	}
}

// instant places a wall-clock time in the zone, unless a change of clocks skipped
// or repeated it.
func (c *clock) instant(wall int64) (int64, error) {
	if c.zone == nil {
		return wall, nil
	}
	offsetAt := func(micros int64) int64 {
		_, seconds := time.UnixMicro(micros).In(c.zone).Zone()
		return int64(seconds) * 1e6
	}
	before, after := offsetAt(wall-column.MicrosPerDay), offsetAt(wall+column.MicrosPerDay)
	early, late := offsetAt(wall-before) == before, offsetAt(wall-after) == after
	switch {
	case early && (before == after || !late):
		return wall - before, nil
	case late && !early:
		return wall - after, nil
	default:
		return 0, fmt.Errorf("the clocks of %s skipped or repeated that time; give it an offset", c.zone)
	}
}

func (c *clock) quickDate(text []byte) (int64, bool) {
	if len(text) != 10 {
		return 0, false
	}
	known := &c.dates[binary.LittleEndian.Uint64(text[2:])*0x9E3779B97F4A7C15>>56]
	if known.text != [10]byte(text) || !known.set {
		days, err := column.ParseDate(view(text))
		if err != nil {
			return 0, false
		}
		known.text, known.days, known.set = [10]byte(text), int32(days), true
	}
	return int64(known.days), true
}

// quickTimestamp reads 2024-06-02T10:00:00, with up to six decimals and Z.
func (c *clock) quickTimestamp(kind schema.Kind) func([]byte) (int64, bool) {
	zoned := kind == schema.Timestamp
	return func(text []byte) (int64, bool) {
		if last := len(text) - 1; zoned && last > 0 && text[last] == 'Z' {
			text = text[:last]
		} else if zoned && c.zone != nil {
			return 0, false
		}
		if len(text) < 19 || len(text) > 26 || text[4] != '-' || text[10] != 'T' && text[10] != ' ' || text[13] != ':' || text[16] != ':' {
			return 0, false
		}
		days, ok := c.quickDate(text[:10])
		hour, minute, second := twoDigits(text[11:]), twoDigits(text[14:]), twoDigits(text[17:])
		micros := (days*86400 + hour*3600 + minute*60 + second) * 1e6
		if len(text) > 19 {
			fraction, scale, negative, isNumber := shortNumber(text[20:])
			ok = ok && text[19] == '.' && isNumber && scale == 0 && !negative
			micros += fraction * powersOfTen[26-len(text)]
		}
		return micros, ok && hour < 24 && minute < 60 && second < 60
	}
}

// twoDigits returns 100 for anything else.
func twoDigits(text []byte) int64 {
	tens, ones := text[0]-'0', text[1]-'0'
	if tens > 9 || ones > 9 {
		return 100
	}
	return int64(tens*10 + ones)
}
