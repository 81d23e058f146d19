package text

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/bits"
)

// dialect is how a delimited file separates its fields.
type dialect struct {
	delimiter byte
	quoting   Quoting
	padded    bool // spaces before a field are not part of it
}

// closingQuote returns the quote that ends the field opened at data[open], or -1,
// and whether the field holds escapes.
func (d dialect) closingQuote(data []byte, open int) (end int, escaped bool) {
	for i := open + 1; i < len(data); i += 2 {
		var n int
		if d.quoting == BackslashQuotes {
			n = bytes.IndexAny(data[i:], `"\`)
		} else {
			n = bytes.IndexByte(data[i:], '"')
		}
		if n < 0 {
			break
		}
		i += n
		if data[i] == '"' && (i+1 == len(data) || data[i+1] != '"') {
			return i, escaped
		}
		escaped = true
	}
	return -1, escaped
}

// opensField reports whether the quote at data[i] starts a field. Elsewhere it is
// an ordinary character, as in `5" disk`.
func (d dialect) opensField(data []byte, i int) bool {
	for d.padded && i > 0 && data[i-1] == ' ' {
		i--
	}
	return i == 0 || d.endsField(data[i-1])
}

func (d dialect) endsField(c byte) bool { return c == d.delimiter || c == '\n' || c == '\r' }

// recordsEnd returns the end of the last line break outside quotes, or 0.
func (d dialect) recordsEnd(data []byte) int {
	// Whether a quote after an ordinary character closes a field or is a stray one,
	// what follows it is outside quotes. So the search can start near the end.
	last := linesEnd(data, 0, len(data))
	for i := last - 2; i > max(last-4096, 0); i-- {
		if before := data[i-1]; data[i] == '"' && data[i+1] != '"' && before > '"' && before != '\\' && before != d.delimiter {
			if end := d.recordsEndAfter(data, i+1); end > 0 {
				return end
			}
			break
		}
	}
	return d.recordsEndAfter(data, 0)
}

// recordsEndAfter searches from a place that is outside quotes.
func (d dialect) recordsEndAfter(data []byte, from int) (end int) {
	for from < len(data) {
		n := bytes.IndexByte(data[from:], '"')
		if n < 0 || d.quoting == NoQuotes {
			return max(end, linesEnd(data, from, len(data)))
		}
		quote := from + n
		end = max(end, linesEnd(data, from, quote))
		if d.opensField(data, quote) {
			if quote, _ = d.closingQuote(data, quote); quote < 0 {
				break
			}
		}
		from = quote + 1
	}
	return end
}

// span is a field's text in a block, without its quotes.
type span struct{ lo, hi uint32 }

func (s span) empty() bool { return s.lo == s.hi }

// records splits a block into fields, undoing escapes in place.
type records struct {
	dialect
	data []byte
	pos  int
	line int // line breaks before pos

	// stops is stopsIn of the window that ends at scanned, or at least its bits from pos on.
	stops   uint64
	scanned int
}

func (r *records) more() bool { return r.pos < len(r.data) }

func (r *records) text(s span) []byte { return r.data[s.lo:s.hi] }

func (r *records) quoted(s span) bool { return s.lo > 0 && r.data[s.lo-1] == '"' }

// A word is eight bytes tested at once. In the result of below, the lowest byte
// with its high bit set is the first that is less than c.
const eachByte = 0x0101010101010101

func below(word uint64, c byte) uint64 {
	return (word - eachByte*uint64(c)) &^ word & (eachByte * 0x80)
}

func equal(word uint64, c byte) uint64 { return below(word^(eachByte*uint64(c)), 1) }

// next appends the fields of one record.
func (r *records) next(fields []span) ([]span, error) {
	for {
		var ended bool
		if !r.padded {
			if fields, ended = r.simpleFields(fields); ended {
				return fields, nil
			}
		}
		field, end, err := r.field()
		if err != nil {
			return fields, err
		}
		fields = append(fields, field)
		if end == len(r.data) || r.data[end] != r.delimiter {
			r.endRecord(end)
			return fields, nil
		}
		r.pos = end + 1
	}
}

func (r *records) endRecord(end int) {
	if end+1 < len(r.data) && r.data[end] == '\r' && r.data[end+1] == '\n' {
		end++
	}
	r.pos = min(end+1, len(r.data))
	r.line++
}

// window is how many bytes are searched at once.
const window = 64

// stopsIn has a bit for each quote, delimiter and control character, and for a few other bytes.
func stopsIn(data *[window]byte, delimiter byte) uint64 {
	delimiters := eachByte * uint64(delimiter)
	word := func(at int) uint64 {
		w := binary.LittleEndian.Uint64(data[at : at+8])
		found := ((w - eachByte*('\r'+1)) | (w ^ delimiters - eachByte) | (w ^ eachByte*'"' - eachByte)) &^ w & (eachByte * 0x80)
		return found * 0x0002040810204081 >> 56 << at // gathers the high bits
	}
	return word(0) | word(8) | word(16) | word(24) | word(32) | word(40) | word(48) | word(56)
}

// simpleFields reads fields until the record ends, or it meets one with an escape
// or control character, or the end of the block. Finding a field's end needn't
// wait for the one before, since a window's stops are found together.
func (r *records) simpleFields(fields []span) (_ []span, ended bool) {
	data, pos, delimiter := r.data, r.pos, r.delimiter
	stops, start := r.stops, r.scanned-window
	for pos < len(data) {
		lo, stop := pos, delimiter
		if data[pos] == '"' {
			if r.quoting != DoubledQuotes {
				break
			}
			lo, stop = pos+1, '"'
		}
		var hi int
		var c byte
		for stops &= math.MaxUint64 << uint(lo-start); ; stops &= stops - 1 {
			for stops == 0 {
				if start = max(start+window, lo); start+window >= len(data) {
					r.pos, r.stops, r.scanned = pos, 0, 0
					return fields, false
				}
				stops = stopsIn((*[window]byte)(data[start:]), delimiter)
			}
			hi = start + bits.TrailingZeros64(stops)
			if c = data[hi]; c == stop || c <= '\r' {
				break
			}
		}
		end := hi
		if stop == '"' {
			if end++; c != '"' {
				break
			}
			c = data[end]
		}
		if c != delimiter {
			if c != '\n' && c != '\r' {
				break
			}
			r.stops, r.scanned = stops, start+window
			r.endRecord(end)
			return append(fields, span{uint32(lo), uint32(hi)}), true
		}
		fields, pos = append(fields, span{uint32(lo), uint32(hi)}), end+1
	}
	r.pos, r.stops, r.scanned = pos, 0, 0
	return fields, false
}

// field reads any field, and returns where it ends.
func (r *records) field() (field span, end int, err error) {
	start := r.pos
	for r.padded && start < len(r.data) && r.data[start] == ' ' {
		start++
	}
	if start < len(r.data) && r.data[start] == '"' && r.quoting != NoQuotes {
		return r.quotedField(start)
	}
	for end = start; end < len(r.data) && !r.endsField(r.data[end]); {
		end++
	}
	return span{uint32(start), uint32(end)}, end, nil
}

// quotedField reads the field opened at data[open], and returns where it ends.
func (r *records) quotedField(open int) (field span, pos int, err error) {
	end, escaped := r.closingQuote(r.data, open)
	if end < 0 {
		return field, 0, reject("a quote is never closed; if quotes are ordinary characters here, pass --quoting none")
	}
	for pos = end + 1; pos < len(r.data) && r.data[pos] == ' '; {
		pos++
	}
	if pos < len(r.data) && !r.endsField(r.data[pos]) {
		return field, 0, reject(`text follows the closing quote of %.60q; pass --quoting backslash if quotes are escaped as \", `+
			"or --quoting none if they are ordinary characters", r.data[open:pos+1])
	}
	text := r.data[open+1 : end]
	if bytes.IndexByte(text, '\n') >= 0 || bytes.IndexByte(text, '\r') >= 0 {
		r.line += lineBreaks(text)
	}
	if escaped {
		text = r.unescape(text)
	}
	return span{uint32(open + 1), uint32(open + 1 + len(text))}, pos, nil
}

func (d dialect) unescape(text []byte) []byte {
	out := text[:0]
	for i := 0; i < len(text); i++ {
		backslash := text[i] == '\\' && d.quoting == BackslashQuotes && (text[i+1] == '"' || text[i+1] == '\\')
		if backslash || text[i] == '"' {
			i++
		}
		out = append(out, text[i])
	}
	return out
}
