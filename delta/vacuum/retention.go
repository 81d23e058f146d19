package vacuum

import (
	"regexp"
	"strconv"
	"strings"
	"time"

	"deltafs/delta"
	"deltafs/delta/fault"
)

var (
	shortDuration = regexp.MustCompile(`^(\d+(\.\d+)?[wdhms])+$`)
	longUnits     = strings.NewReplacer("w", " weeks ", "d", " days ", "h", " hours ", "m", " minutes ", "s", " seconds ")
)

// ParseRetention reads a length of time: 7d, 36h, 1d12h, "2 weeks" or 0. Any other
// number needs a unit, since tools disagree on whether it counts hours or days.
func ParseRetention(text string) (time.Duration, error) {
	if text == "0" {
		return 0, nil
	}
	spelled := text
	if shortDuration.MatchString(text) {
		spelled = longUnits.Replace(text)
	}
	d, err := delta.ParseInterval(spelled)
	if err != nil {
		return 0, fault.New(fault.Usage, "%q is not a length of time such as 7d, 36h or 30m", text)
	}
	return d, nil
}

// FormatRetention spells a length of time in its largest whole unit.
func FormatRetention(d time.Duration) string {
	for _, unit := range []struct {
		size time.Duration
		name string
	}{{delta.Day, "d"}, {time.Hour, "h"}, {time.Minute, "m"}} {
		if d > 0 && d%unit.size == 0 {
			return strconv.FormatInt(int64(d/unit.size), 10) + unit.name
		}
	}
	return strconv.FormatFloat(d.Seconds(), 'f', -1, 64) + "s"
}
