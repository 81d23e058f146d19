package text

import (
	"bytes"
	"encoding/binary"
	"math/bits"

	"deltafs/delta/schema"
)

// mostlyFlat reports whether quickRow pays: it goes over a nested value twice.
func mostlyFlat(root *node) bool {
	flat := 0
	for _, n := range root.children {
		if !n.Kind.Nested() {
			flat++
		}
	}
	return 2*flat > root.hi
}

// quickRow reads a line as structValue would, but takes plain strings and numbers
// straight from the text. It reports false, with no reason, for a line that
// structValue refuses.
func (s *shredder) quickRow(line []byte) bool {
	columns := s.root.children
	s.seen = append(s.seen[:0], make([]bool, len(columns))...)
	rest, ok := cutByte(line, '{')
	count := 0
	for next, more := 0, ok && len(rest) > 0 && rest[0] != '}'; more; count++ {
		var c int
		if c, rest, ok = s.cutKey(rest, next); !ok || s.seen[c] {
			return false
		}
		s.seen[c], next = true, c+1
		if rest, ok = s.cutValue(skipSpace(rest), columns[c]); !ok {
			return false
		}
		rest, more = cutByte(rest, ',')
	}
	for c := 0; count < len(columns); c++ {
		if !s.seen[c] {
			s.absent(columns[c], 0, 0)
			count++
		}
	}
	return ok && string(rest) == "}"
}

func skipSpace(text []byte) []byte {
	for len(text) > 0 && (text[0] == ' ' || text[0] == '\t') {
		text = text[1:]
	}
	return text
}

// cutByte passes c, if it is next, and the space around it.
func cutByte(text []byte, c byte) (rest []byte, found bool) {
	if text = skipSpace(text); len(text) == 0 || text[0] != c {
		return text, false
	}
	return skipSpace(text[1:]), true
}

// cutKey reads a key and its colon, and finds its column.
func (s *shredder) cutKey(text []byte, likely int) (c int, rest []byte, ok bool) {
	if columns := s.root.children; likely < len(columns) && bytes.HasPrefix(text, columns[likely].key) {
		return likely, text[len(columns[likely].key):], true
	}
	name, rest, ok := cutPlainString(text)
	if !ok {
		var raw []byte
		if raw, rest, ok = s.cutRaw(text); !ok {
			return 0, nil, false
		}
		var err error
		if name, err = s.json.StrBytes(); s.json.finish(raw, err) != nil {
			return 0, nil, false
		}
	}
	c, known := s.root.child(name, likely)
	rest, ok = cutByte(rest, ':')
	return c, rest, ok && known
}

// cutValue appends the value with which text starts to a column.
func (s *shredder) cutValue(text []byte, n *node) (rest []byte, ok bool) {
	if !n.Kind.Nested() {
		leaf := &s.leaves[n.lo]
		value, rest, ok := cutPlainString(text)
		if ok && n.Kind == schema.String && s.validUTF8 {
			leaf.appendBytes(value, 0)
			return rest, true
		}
		if !ok {
			if value, rest = cutWord(text); string(value) == "null" {
				leaf.appendNull(0, 0)
				return rest, true
			}
			ok = (n.Kind.Numeric() || n.Kind == schema.Bool) && !hasLeadingZero(value)
		}
		if ok && leaf.quick != nil {
			if fixed, ok := leaf.quick(value); ok {
				leaf.appendFixed(fixed, 0)
				return rest, true
			}
		}
	}
	raw, rest, ok := s.cutRaw(text)
	return rest, ok && s.json.finish(raw, s.value(n, 0)) == nil
}

// cutRaw points s.json at the value with which text starts.
func (s *shredder) cutRaw(text []byte) (raw, rest []byte, ok bool) {
	s.json.ResetBytes(text)
	raw, err := s.json.Raw()
	s.json.ResetBytes(raw)
	return raw, text[len(raw):], err == nil
}

// cutPlainString reads a string that has no escapes.
func cutPlainString(text []byte) (content, rest []byte, ok bool) {
	if len(text) == 0 || text[0] != '"' {
		return nil, nil, false
	}
	i := 1
	for ; i+8 <= len(text); i += 8 {
		word := binary.LittleEndian.Uint64(text[i : i+8])
		if found := equal(word, '"') | equal(word, '\\') | below(word, ' '); found != 0 {
			i += bits.TrailingZeros64(found) / 8
			break
		}
	}
	for ; i < len(text) && text[i] != '\\' && text[i] >= ' '; i++ {
		if text[i] == '"' {
			return text[1:i], text[i+1:], true
		}
	}
	return nil, nil, false
}

// cutWord reads what could be a number, true, false or null.
func cutWord(text []byte) (word, rest []byte) {
	i := 0
	for i < len(text) && text[i] > ',' && text[i] <= 'z' {
		i++
	}
	if i < len(text) && text[i] == '+' { // an exponent goes on
		return nil, text
	}
	return text[:i], text[i:]
}

// hasLeadingZero recognises numbers such as 007, which JSON forbids.
func hasLeadingZero(number []byte) bool {
	number = bytes.TrimPrefix(number, []byte("-"))
	return len(number) > 1 && number[0] == '0' && number[1] != '.'
}
