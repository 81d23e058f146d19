package pq

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/parquet-go/parquet-go/format"

	"deltafs/delta/column"
	"deltafs/delta/schema"
)

const (
	// gregorianDay is 1582-10-15. Before it, Spark's legacy calendar is the Julian one.
	gregorianDay = -141427
	// zonedDay is 1900-01-01. Before it, that calendar also has other zone offsets.
	zonedDay = -25567
	// unixJulianDay is the Julian day number of 1970-01-01.
	unixJulianDay = 2440588
)

// calendar records which values Spark wrote in its legacy, hybrid calendar.
type calendar struct {
	dates bool // dates and INT64 timestamps
	int96 bool
	zone  string // the writer's, if it is known and isn't UTC
}

func calendarOf(meta *format.FileMetaData) calendar {
	version, spark := Lookup(meta, "org.apache.spark.version")
	if !spark {
		return calendar{}
	}
	_, dates := Lookup(meta, "org.apache.spark.legacyDateTime")
	_, int96 := Lookup(meta, "org.apache.spark.legacyINT96")
	zone, _ := Lookup(meta, "org.apache.spark.timeZone")
	if slices.Contains([]string{"UTC", "Etc/UTC", "GMT", "Etc/GMT", "Z", "+00:00"}, zone) {
		zone = ""
	}
	return calendar{dates || versionBefore(version, 3, 0), int96 || versionBefore(version, 3, 1), zone}
}

func versionBefore(version string, major, minor int) bool {
	var a, b int
	if _, err := fmt.Sscanf(version, "%d.%d", &a, &b); err != nil {
		return false
	}
	return a < major || a == major && b < minor
}

// rebaseDay returns the Gregorian day whose year, month and day of the month
// are those that day has in the hybrid calendar.
func rebaseDay(day int64) int64 {
	if day >= gregorianDay {
		return day
	}
	const julianMarch0 = -719470 // 1 March of year 0 in the Julian calendar
	year := floorDiv(4*(day-julianMarch0)+3, 1461)
	sinceMarch := day - julianMarch0 - floorDiv(1461*year, 4)
	return time.Date(int(year), time.March, 1, 0, 0, 0, 0, time.UTC).Unix()/86400 + sinceMarch
}

var errLegacyZone = errors.New("a time before 1900 in Spark's legacy calendar and a zone other than UTC; rewrite the file with Spark")

func (c calendar) rebaseMicros(micros int64) (int64, error) {
	day := floorDiv(micros, column.MicrosPerDay)
	if day < zonedDay && c.zone != "" {
		return 0, errLegacyZone
	}
	return micros + (rebaseDay(day)-day)*column.MicrosPerDay, nil
}

func floorDiv(a, b int64) int64 {
	q := a / b
	if a%b < 0 {
		q--
	}
	return q
}

// mayBeAncient reports whether the footer leaves room for a value of leaf n that
// the legacy calendar spells differently.
func (f *File) mayBeAncient(n *node, c conversion) bool {
	first := int64(zonedDay * column.MicrosPerDay)
	switch kind := c.from.Type.Kind; {
	case c.form == formInt96:
		return f.calendar.int96
	case !f.calendar.dates:
		return false
	case kind == schema.Date:
		first = gregorianDay
	case kind != schema.Timestamp:
		return false
	}
	c.to = c.from
	for g := range f.Meta.RowGroups {
		meta := &f.Meta.RowGroups[g].Columns[n.leaf].MetaData
		if lo, _ := c.bounds(n, meta); meta.Statistics.NullCount != meta.NumValues && (lo.Null || lo.Int < first) {
			return true
		}
	}
	return false
}

// CheckCalendar reads the INT96 columns of a file in Spark's legacy calendar,
// which have no bounds, and so makes those without a time before 1900 Copyable
// and the file perhaps Exact. It does nothing for other files. Call it before
// sharing b.
func (b *Binding) CheckCalendar(ctx context.Context) error {
	for i := range b.leaves {
		p := &b.leaves[i]
		if !p.legacy || p.form != formInt96 || !p.relabel {
			continue
		}
		stats := NewStats(p.leaf)
		for g := range b.File.RowGroups() {
			if err := b.scan(ctx, g, i, stats); err != nil {
				return err
			}
		}
		p.legacy = stats.Stats().Min.Int < zonedDay*column.MicrosPerDay
	}
	return nil
}
