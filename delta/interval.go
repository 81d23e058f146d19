package delta

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"deltafs/delta/column"
	"deltafs/delta/schema"
)

// Spark spells an interval partition value as an SQL literal: INTERVAL '1-2' YEAR TO MONTH.
var intervalLiteral = regexp.MustCompile(`^(?i)INTERVAL '(-?)([0-9 :-]+)(?:\.([0-9]{1,6}))?' ([A-Z]+)(?: TO [A-Z]+)?$`)

type intervalField struct {
	name string
	size int64 // in months or microseconds
}

var intervalFields = map[schema.Kind][]intervalField{
	schema.YearMonth: {{"YEAR", 12}, {"MONTH", 1}},
	schema.DayTime:   {{"DAY", column.MicrosPerDay}, {"HOUR", 3600e6}, {"MINUTE", 60e6}, {"SECOND", 1e6}},
}

func parseIntervalLiteral(kind schema.Kind, text string) (column.Value, error) {
	match := intervalLiteral.FindStringSubmatch(text)
	if match == nil {
		return column.Null, column.ErrSyntax
	}
	fields := intervalFields[kind]
	first := slices.IndexFunc(fields, func(f intervalField) bool { return strings.EqualFold(f.name, match[4]) })
	numbers := strings.FieldsFunc(match[2], func(r rune) bool { return r < '0' || r > '9' })
	if first < 0 || first+len(numbers) > len(fields) {
		return column.Null, column.ErrSyntax
	}
	total, _ := strconv.ParseInt((match[3] + "000000")[:6], 10, 64)
	for i, number := range numbers {
		n, err := strconv.ParseInt(number, 10, 64)
		size := fields[first+i].size
		if err != nil || n > (1<<63-1-total)/size {
			return column.Null, column.ErrRange
		}
		total += n * size
	}
	return column.Parse(schema.Of(kind), match[1]+strconv.FormatInt(total, 10))
}

func formatIntervalLiteral(kind schema.Kind, value int64) string {
	sign, n := "", uint64(value)
	if value < 0 {
		sign, n = "-", -n
	}
	if kind == schema.YearMonth {
		return fmt.Sprintf("INTERVAL '%s%d-%d' YEAR TO MONTH", sign, n/12, n%12)
	}
	clock := column.AppendClock(nil, int64(n%column.MicrosPerDay))
	return fmt.Sprintf("INTERVAL '%s%d %s' DAY TO SECOND", sign, n/column.MicrosPerDay, clock)
}
