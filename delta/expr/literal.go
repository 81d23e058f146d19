package expr

import (
	"encoding/hex"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"unicode"
	"unicode/utf16"

	"deltafs/delta/fault"
	"deltafs/delta/schema"
)

// literal is a constant whose value is text cast to kind.
func literal(kind schema.Kind, text string) *node {
	return &node{op: opLiteral, typ: schema.Of(kind), text: text}
}

func numberLiteral(token string) (*node, error) {
	digits := strings.TrimRightFunc(token, unicode.IsLetter)
	suffix := strings.ToUpper(token[len(digits):])
	suffixes := map[string]schema.Kind{"Y": schema.Byte, "S": schema.Short, "L": schema.Long, "F": schema.Float, "D": schema.Double}
	if kind, ok := suffixes[suffix]; ok {
		return literal(kind, digits), nil
	}
	switch exponent := strings.ContainsAny(digits, "eE"); {
	case suffix == "" && exponent:
		return literal(schema.Double, digits), nil
	case suffix != "" && (suffix != "BD" || exponent):
		return nil, fmt.Errorf("%.50s is not a number", token)
	}
	if n, err := strconv.ParseInt(digits, 10, 64); err == nil && suffix == "" {
		if fits(schema.Int, n) {
			return literal(schema.Int, digits), nil
		}
		return literal(schema.Long, digits), nil
	}
	whole, fraction, _ := strings.Cut(digits, ".")
	precision := max(1, len(strings.TrimLeft(whole, "-0"))+len(fraction))
	if precision > schema.MaxPrecision {
		return nil, fmt.Errorf("%.50s has more than %d digits; end it with D for a double", token, schema.MaxPrecision)
	}
	return &node{op: opLiteral, typ: schema.DecimalOf(precision, len(fraction)), text: digits}, nil
}

// stringLiteral joins strings that stand side by side.
func stringLiteral(tokens ...string) *node {
	var text strings.Builder
	for _, token := range tokens {
		text.WriteString(unquoteString(token))
	}
	n := literal(schema.String, text.String())
	n.double = tokens[0][0] == '"'
	return n
}

var escapes = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?s)''|""|(?:\\u[[:xdigit:]]{4})+|\\U[[:xdigit:]]{8}|\\[01][0-7]{2}|\\.`)
})

func unquoteString(token string) string {
	if token[0] == 'r' || token[0] == 'R' {
		return token[2 : len(token)-1]
	}
	body := token[1 : len(token)-1]
	if !strings.ContainsAny(body, `\'"`) {
		return body
	}
	return escapes().ReplaceAllStringFunc(body, func(e string) string {
		switch {
		case e[0] == token[0]:
			return e[1:]
		case e[0] != '\\' || e == `\%` || e == `\_`: // the last two are for LIKE to read
			return e
		}
		return unescape(e[1:])
	})
}

// unescape decodes what follows a backslash, which escapes has already checked.
func unescape(e string) string {
	number := func(digits string, base int) rune {
		n, _ := strconv.ParseInt(digits, base, 32)
		return rune(n)
	}
	switch {
	case len(e) == 1:
		if i := strings.Index("0bnrtZ", e); i >= 0 {
			return "\x00\b\n\r\t\x1a"[i : i+1]
		}
	case e[0] == 'u':
		var units []uint16
		for digits := range strings.SplitSeq(e[1:], `\u`) {
			units = append(units, uint16(number(digits, 16)))
		}
		return string(utf16.Decode(units))
	case e[0] == 'U':
		return string(number(e[1:], 16))
	case e[0] <= '1':
		return string(number(e, 8))
	}
	return e
}

func typedLiteral(name, text string) (*node, error) {
	switch name {
	case "date":
		return literal(schema.Date, text), nil
	case "timestamp", "timestamp_ltz":
		return literal(schema.Timestamp, text), nil
	case "timestamp_ntz":
		return literal(schema.TimestampNTZ, text), nil
	case "x":
		data, err := hex.DecodeString(strings.Repeat("0", len(text)%2) + text)
		return literal(schema.Binary, string(data)), err
	}
	return nil, fmt.Errorf("%s is followed by a string; an operator is missing, or it is not a type of literal", name)
}

// intervalLiteral reads counts and units. Its text is in months or microseconds.
func intervalLiteral(parts []string) (*node, error) {
	for i, part := range parts {
		if strings.ContainsAny(part, `'"`) {
			parts[i] = unquoteString(part)
		}
	}
	text := strings.ToLower(strings.ReplaceAll(strings.Join(parts, " "), "- ", "-"))
	unsupported := fault.New(fault.Unsupported, "interval %.50q is not supported; write whole years and months, or whole weeks down to microseconds, as in INTERVAL 3 DAYS", text)
	words := strings.Fields(text)
	if len(words) == 0 || len(words)%2 != 0 {
		return nil, unsupported
	}
	kind, total := schema.Void, int64(0)
	for i := 0; i < len(words); i += 2 {
		count, err := strconv.ParseInt(words[i], 10, 64)
		unit, ok := units[strings.TrimSuffix(words[i+1], "s")]
		if err != nil || !ok || i > 0 && unit.kind != kind {
			return nil, unsupported
		}
		kind = unit.kind
		if count, err = multiply(count, unit.size); err != nil {
			return nil, err
		}
		if total, err = add(total, count); err != nil || !fits(kind, total) {
			return nil, errOverflow
		}
	}
	return literal(kind, strconv.FormatInt(total, 10)), nil
}
