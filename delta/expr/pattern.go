package expr

import (
	"bytes"
	"regexp"
	"strings"

	"deltafs/delta/fault"
	"deltafs/delta/schema"
)

func (c catalog) definePatterns() {
	for name, test := range map[string]func(s, part []byte) bool{
		"startswith": bytes.HasPrefix, "endswith": bytes.HasSuffix, "contains": bytes.Contains,
	} {
		c.fixed(name, schema.Bool, eachInt(func(a []*vec, i int) (int64, error) {
			return truth(test(a[0].text(i), a[1].text(i))), nil
		}), schema.String, schema.String)
	}
	c.define("like ilike", 2, 3, bindLike)
	c.define("rlike regexp regexp_like", 2, 2, func(b *binder, op string, args []*term) *term {
		return b.matches(op, args[0], b.constantText(op, "pattern", args[1]))
	})
	c.define("regexp_extract", 2, 3, bindExtract)
}

func (b *binder) compile(op, pattern string) *regexp.Regexp {
	// Java reads these as set operations; RE2 would quietly take them as characters.
	if strings.Contains(pattern, "&&[") {
		b.fail(fault.Unsupported, "the pattern of %s intersects character classes, which is not supported", op)
	}
	re, err := regexp.Compile(pattern)
	if err != nil {
		b.fail(fault.Unsupported, "the pattern of %s is not in RE2's syntax: %.200v", op, err)
	}
	return re
}

func (b *binder) matches(op string, subject *term, pattern string) *term {
	re := b.compile(op, pattern)
	return b.strict(op, schema.Bool, eachInt(func(a []*vec, i int) (int64, error) {
		return truth(re.Match(a[0].text(i))), nil
	}), b.cast(subject, schema.Of(schema.String)))
}

func bindLike(b *binder, op string, args []*term) *term {
	if args[1].value != nil && args[1].value.stateAt(0) == null {
		return nullOf(schema.Of(schema.Bool))
	}
	subject, pattern, escape := b.cast(args[0], schema.Of(schema.String)), args[1], []rune{'\\'}
	if op == "ilike" {
		subject, pattern = b.call("lower", subject), b.call("lower", pattern)
	}
	if len(args) == 3 {
		if escape = []rune(b.constantText(op, "escape", args[2])); len(escape) != 1 {
			return b.fail(fault.Rejected, "ESCAPE takes one character")
		}
	}
	text := b.constantText(op, "pattern", pattern)
	core := strings.Trim(text, "%")
	if !strings.ContainsAny(core, "%_") && !strings.ContainsRune(text, escape[0]) {
		form := truth(strings.HasPrefix(text, "%"))*2 + truth(strings.HasSuffix(text, "%"))
		return b.call([...]string{"=", "startswith", "endswith", "contains"}[form], subject, stringOf(core))
	}
	var re strings.Builder
	escaped := false
	for _, r := range text {
		switch {
		case !escaped && r == escape[0]:
			escaped = true
		case !escaped && r == '%':
			re.WriteString(".*")
		case !escaped && r == '_':
			re.WriteString(".")
		case !escaped || r == '%' || r == '_' || r == escape[0]:
			re.WriteString(regexp.QuoteMeta(string(r)))
			escaped = false
		default:
			return b.fail(fault.Rejected, "in a LIKE pattern, %q can only come before %%, _ or itself", escape[0])
		}
	}
	if escaped {
		return b.fail(fault.Rejected, "a LIKE pattern can't end with %q", escape[0])
	}
	return b.matches(op, subject, "(?s)^"+re.String()+"$")
}

func bindExtract(b *binder, op string, args []*term) *term {
	re, group := b.compile(op, b.constantText(op, "pattern", args[1])), 1
	if len(args) == 3 {
		group = b.constantInt(op, "group", args[2])
	}
	if re != nil && (group < 0 || group > re.NumSubexp()) {
		return b.fail(fault.Rejected, "the pattern of %s has no group %d", op, group)
	}
	return b.strict(op, schema.String, eachText(func(dst []byte, a []*vec, i int) ([]byte, error) {
		if groups := re.FindSubmatch(a[0].text(i)); groups != nil {
			dst = append(dst, groups[group]...)
		}
		return dst, nil
	}), b.cast(args[0], schema.Of(schema.String)))
}
