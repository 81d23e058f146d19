package schema

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"deltafs/delta/fault"
)

// ParseDDL reads columns as Spark's CREATE TABLE spells them:
//
//	id BIGINT NOT NULL, tags ARRAY<STRING> COMMENT 'free text', dt DATE GENERATED ALWAYS AS (CAST(ts AS DATE))
//
// Comments, defaults, generation expressions, identities and the lengths of
// CHAR and VARCHAR go to Field.Metadata.
func ParseDDL(text string) (*Schema, error) {
	p := ddl{rest: text}
	fields := p.fields(0)
	if err := p.finish(); err != nil {
		return nil, err
	}
	if err := CheckNames(fields); err != nil {
		return nil, err
	}
	return New(fields), nil
}

// ParseType reads one type, in SQL's or the log's spelling.
func ParseType(text string) (Type, error) {
	p := ddl{rest: text}
	t, _ := p.dataType(0)
	return t, p.finish()
}

var kindsByName = func() map[string]Kind {
	kinds := map[string]Kind{
		"bool": Bool, "tinyint": Byte, "smallint": Short, "int": Int, "bigint": Long, "real": Float,
		"dec": Decimal, "numeric": Decimal, "text": String, "varchar": String, "char": String,
		"timestamp_ltz": Timestamp, "interval": DayTime,
	}
	for kind, name := range kindNames {
		kinds[name] = Kind(kind)
	}
	return kinds
}()

// ddl is a parser that keeps its first error, after which it finds no more input.
type ddl struct {
	rest string
	err  error
}

func wordRune(r rune) bool { return r == '_' || unicode.IsLetter(r) || unicode.IsDigit(r) }

func (p *ddl) fail(err error) {
	if p.err == nil {
		p.err = err
	}
	p.rest = ""
}

func (p *ddl) expected(what string) {
	found := fmt.Sprintf("%.30q", p.skipSpace())
	if p.rest == "" {
		found = "the end"
	}
	p.fail(fault.New(fault.Usage, "schema: expected %s, found %s", what, found))
}

func (p *ddl) finish() error {
	if p.skipSpace() != "" {
		p.expected("a comma or the end")
	}
	return p.err
}

func (p *ddl) skipSpace() string {
	p.rest = strings.TrimLeftFunc(p.rest, unicode.IsSpace)
	return p.rest
}

func (p *ddl) word() string {
	start := p.skipSpace()
	p.rest = strings.TrimLeftFunc(start, wordRune)
	return start[:len(start)-len(p.rest)]
}

// accept consumes the given keywords or punctuation, all of them or none.
func (p *ddl) accept(tokens ...string) bool {
	start := p.rest
	for _, token := range tokens {
		var found bool
		if wordRune(rune(token[0])) {
			found = strings.EqualFold(p.word(), token)
		} else {
			p.rest, found = strings.CutPrefix(p.skipSpace(), token)
		}
		if !found {
			p.rest = start
			return false
		}
	}
	return true
}

func (p *ddl) require(tokens ...string) {
	if !p.accept(tokens...) {
		p.expected(strings.Join(tokens, " "))
	}
}

func (p *ddl) integer() int64 {
	start, sign := p.rest, ""
	if p.accept("-") {
		sign = "-"
	}
	n, err := strconv.ParseInt(sign+p.word(), 10, 64)
	if err != nil {
		p.rest = start
		p.expected("a number")
	}
	return n
}

// quoted reads up to the closing quote; a doubled quote stands for itself.
func (p *ddl) quoted(quote string) string {
	var text strings.Builder
	for {
		part, rest, closed := strings.Cut(p.rest, quote)
		p.rest = rest
		text.WriteString(part)
		if !closed {
			p.expected("a closing " + quote)
		}
		if !strings.HasPrefix(rest, quote) {
			return text.String()
		}
		text.WriteString(quote)
		p.rest = rest[1:]
	}
}

// expression returns the text up to the comma, bracket or clause that ends it.
func (p *ddl) expression() string {
	start, depth := p.skipSpace(), 0
	for p.skipSpace() != "" {
		ahead := *p
		if depth == 0 && (strings.ContainsAny(p.rest[:1], ",)") || ahead.accept("COMMENT", "'") || ahead.accept("NOT", "NULL")) {
			break
		}
		if p.word() != "" {
			continue
		}
		c := p.rest[:1]
		p.rest = p.rest[1:]
		switch c {
		case "(":
			depth++
		case ")":
			depth--
		case "'", `"`, "`":
			p.quoted(c)
		}
	}
	text := strings.TrimSpace(start[:len(start)-len(p.rest)])
	if text == "" {
		p.expected("an expression")
	}
	return text
}

func (p *ddl) fields(depth int) []Field {
	fields := []Field{p.field(depth)}
	for p.accept(",") && p.skipSpace() != "" {
		fields = append(fields, p.field(depth))
	}
	return fields
}

func (p *ddl) field(depth int) Field {
	f := Field{Nullable: true}
	if p.accept("`") {
		f.Name = p.quoted("`")
	} else if f.Name = p.word(); f.Name == "" {
		p.expected("a column name")
	}
	p.accept(":")
	var sized string
	if f.Type, sized = p.dataType(depth + 1); sized != "" {
		f = With(f, KeyCharType, sized)
	}
	for {
		switch {
		case p.accept("NOT", "NULL"):
			f.Nullable = false
		case p.accept("COMMENT", "'"):
			f = With(f, KeyComment, p.quoted("'"))
		case depth > 0:
			return f
		case p.accept("DEFAULT"):
			f = With(f, KeyDefault, p.expression())
		case p.accept("GENERATED", "ALWAYS", "AS", "IDENTITY"):
			f = p.identity(f, false)
		case p.accept("GENERATED", "BY", "DEFAULT", "AS", "IDENTITY"):
			f = p.identity(f, true)
		case p.accept("GENERATED", "ALWAYS", "AS", "("):
			p.rest = "(" + p.rest
			text := p.expression()
			f = With(f, KeyGeneration, strings.TrimSpace(strings.TrimSuffix(strings.TrimPrefix(text, "("), ")")))
		default:
			return f
		}
	}
}

func (p *ddl) identity(f Field, explicit bool) Field {
	start, step := int64(1), int64(1)
	if p.accept("(") {
		if p.accept("START", "WITH") {
			start = p.integer()
		}
		if p.accept("INCREMENT", "BY") {
			step = p.integer()
		}
		p.require(")")
	}
	if f.Type.Kind != Long || step == 0 {
		p.fail(fault.New(fault.Usage, "identity column %q must be a BIGINT with an increment other than 0", f.Name))
	}
	return With(With(With(f, KeyIdentityStart, start), KeyIdentityStep, step), KeyIdentityExplicit, explicit)
}

// dataType also returns the spelling of a CHAR or VARCHAR with its length.
func (p *ddl) dataType(depth int) (t Type, sized string) {
	if depth > MaxDepth {
		p.fail(errTooDeep)
		return t, ""
	}
	start := p.rest
	name := strings.ToLower(p.word())
	kind, ok := kindsByName[name]
	if !ok {
		p.rest = start
		p.expected("a type, such as BIGINT, STRING, DATE or DECIMAL(12,2)")
	}
	switch {
	case kind == Decimal:
		return p.decimal(), ""
	case kind == DayTime:
		return p.interval(), ""
	case kind > Variant:
		return p.nested(kind, depth), ""
	case strings.HasSuffix(name, "char") && p.accept("("):
		sized = fmt.Sprintf("%s(%d)", name, p.integer())
		p.require(")")
	}
	return Of(kind), sized
}

func (p *ddl) decimal() Type {
	precision, scale := int64(10), int64(0)
	if p.accept("(") {
		precision = p.integer()
		if p.accept(",") {
			scale = p.integer()
		}
		p.require(")")
	}
	if precision < 1 || precision > MaxPrecision || scale < 0 || scale > precision {
		p.fail(fault.New(fault.Usage, "decimal(%d,%d): the precision must be 1 to %d, and the scale 0 to the precision",
			precision, scale, MaxPrecision))
	}
	return DecimalOf(int(precision), int(scale))
}

func (p *ddl) interval() Type {
	unit := func() Kind {
		for _, name := range []string{"YEAR", "MONTH"} {
			if p.accept(name) {
				return YearMonth
			}
		}
		if !p.accept("DAY") && !p.accept("HOUR") && !p.accept("MINUTE") && !p.accept("SECOND") {
			p.expected("a unit of time")
		}
		return DayTime
	}
	kind := unit()
	if p.accept("TO") && unit() != kind {
		p.fail(fault.New(fault.Usage, "an interval can't mix years or months with days or less"))
	}
	return Of(kind)
}

func (p *ddl) nested(kind Kind, depth int) Type {
	p.require("<")
	defer p.require(">")
	if kind == Struct {
		return StructOf(p.fields(depth)...)
	}
	member := func() Type {
		t, sized := p.dataType(depth + 1)
		if sized != "" {
			p.fail(fault.New(fault.Usage, "%s can't be checked inside an array or map; use STRING", sized))
		}
		return t
	}
	first := member()
	if kind == Array {
		return ArrayOf(first, true)
	}
	p.require(",")
	return MapOf(first, member(), true)
}
