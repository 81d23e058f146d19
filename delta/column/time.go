package column

import (
	"math"
	"strconv"
	"strings"
	"time"
)

// MicrosPerDay converts between dates and timestamps.
const MicrosPerDay = 86400 * 1_000_000

// SplitMicros divides a timestamp into days since 1970 and the time of that day.
func SplitMicros(micros int64) (days, ofDay int64) {
	days, ofDay = micros/MicrosPerDay, micros%MicrosPerDay
	if ofDay < 0 {
		return days - 1, ofDay + MicrosPerDay
	}
	return days, ofDay
}

// AppendDate writes days since 1970 as 2024-06-02. A year outside 0 to 9999 has a sign.
func AppendDate(dst []byte, days int64) []byte {
	year, month, day := time.Unix(days*86400, 0).UTC().Date()
	if year < 0 {
		dst, year = append(dst, '-'), -year
	} else if year > 9999 {
		dst = append(dst, '+')
	}
	if year > 9999 {
		dst = strconv.AppendInt(dst, int64(year/10000), 10)
	}
	century, y, m := year/100%100, year%100, int(month)
	return append(dst, tens(century), ones(century), tens(y), ones(y), '-', tens(m), ones(m), '-', tens(day), ones(day))
}

func tens(n int) byte { return '0' + byte(uint(n)/10) }
func ones(n int) byte { return '0' + byte(uint(n)%10) }

// AppendClock writes microseconds since midnight as 10:00:00.000000.
func AppendClock(dst []byte, ofDay int64) []byte {
	seconds, micros := int(ofDay/1e6), int(ofDay%1e6)
	h, m, s := seconds/3600, seconds/60%60, seconds%60
	a, b, c := micros/10000, micros/100%100, micros%100
	return append(dst, tens(h), ones(h), ':', tens(m), ones(m), ':', tens(s), ones(s), '.',
		tens(a), ones(a), tens(b), ones(b), tens(c), ones(c))
}

// AppendTimestamp writes microseconds since 1970 as 2024-06-02T10:00:00.000000,
// and then Z if zoned.
func AppendTimestamp(dst []byte, micros int64, zoned bool) []byte {
	days, ofDay := SplitMicros(micros)
	dst = AppendClock(append(AppendDate(dst, days), 'T'), ofDay)
	if zoned {
		dst = append(dst, 'Z')
	}
	return dst
}

// Days counts the days from 1970 to a date, if there is such a date.
func Days(year, month, day int) (days int64, ok bool) {
	t := time.Date(year, time.Month(month), day, 0, 0, 0, 0, time.UTC)
	return t.Unix() / 86400, month >= 1 && month <= 12 && day >= 1 && (day <= 28 || day <= 31 && t.Day() == day)
}

// scanner reads the fields of a date or time, and remembers any mismatch.
type scanner struct {
	rest string
	bad  bool
}

func (s *scanner) accept(c byte) bool {
	ok := s.rest != "" && s.rest[0] == c
	if ok {
		s.rest = s.rest[1:]
	}
	return ok
}

func (s *scanner) require(c byte) { s.bad = !s.accept(c) || s.bad }

func (s *scanner) number(minDigits, maxDigits int) (n int) {
	i := 0
	for ; i < len(s.rest) && i < maxDigits && s.rest[i]-'0' <= 9; i++ {
		n = n*10 + int(s.rest[i]-'0')
	}
	s.rest, s.bad = s.rest[i:], s.bad || i < minDigits
	return n
}

func (s *scanner) date() int64 {
	negative := !s.accept('+') && s.accept('-')
	year := s.number(4, 7)
	if negative {
		year = -year
	}
	s.require('-')
	month := s.number(1, 2)
	s.require('-')
	days, ok := Days(year, month, s.number(1, 2))
	s.bad = s.bad || !ok
	return days
}

// clock reads H:MM[:SS[.fraction]], and says whether microseconds hold it.
func (s *scanner) clock() (micros int64, exact bool) {
	hour := s.number(1, 2)
	s.require(':')
	minute, second := s.number(2, 2), 0
	var fraction string
	if s.accept(':') {
		if second = s.number(2, 2); s.accept('.') {
			fraction, s.rest = cutDigits(s.rest)
			s.bad = s.bad || fraction == ""
		}
	}
	s.bad = s.bad || hour > 23 || minute > 59 || second > 59
	micros = int64(hour*3600 + minute*60 + second)
	for i := range 6 {
		if micros *= 10; i < len(fraction) {
			micros += int64(fraction[i] - '0')
		}
	}
	return micros, len(fraction) <= 6 || strings.Trim(fraction[6:], "0") == ""
}

// zone reads Z, UTC or an offset, which it returns in seconds east.
func (s *scanner) zone() int {
	s.accept(' ')
	if s.rest == "Z" || s.rest == "z" || s.rest == "UTC" {
		s.rest = ""
		return 0
	}
	sign := 1
	if !s.accept('+') {
		s.require('-')
		sign = -1
	}
	hours, minutes := s.number(2, 2), 0
	if s.accept(':') || s.rest != "" {
		minutes = s.number(2, 2)
	}
	s.bad = s.bad || hours > 18 || minutes > 59
	return sign * (hours*3600 + minutes*60)
}

// ParseDate reads an ISO 8601 date as days since 1970.
func ParseDate(text string) (int64, error) {
	s := scanner{rest: text}
	days := s.date()
	if s.bad || s.rest != "" {
		return 0, ErrSyntax
	}
	if days != int64(int32(days)) {
		return 0, ErrRange
	}
	return days, nil
}

// ParseTimestamp reads an ISO 8601 date with an optional time, after T or a
// space, as microseconds since 1970. Without a zone it counts as UTC. With
// ErrInexact, the result is the time rounded down.
func ParseTimestamp(text string) (micros int64, zoned bool, err error) {
	s := scanner{rest: text}
	days, exact := s.date(), true
	if s.accept('T') || s.accept(' ') || s.accept('t') {
		micros, exact = s.clock()
		if zoned = s.rest != ""; zoned {
			micros -= int64(s.zone()) * 1e6
		}
	}
	if s.bad || s.rest != "" {
		return 0, false, ErrSyntax
	}
	carry, ofDay := SplitMicros(micros)
	days += carry
	// The sum may wrap; it is right exactly when it splits into the same parts.
	micros = days*MicrosPerDay + ofDay
	if back, _ := SplitMicros(micros); back != days || days < math.MinInt32 {
		return 0, false, ErrRange
	}
	if !exact {
		err = ErrInexact
	}
	return micros, zoned, err
}
