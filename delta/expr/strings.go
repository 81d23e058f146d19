package expr

import (
	"bytes"
	"crypto/md5"  //nolint:gosec // SQL's md5, not a safeguard
	"crypto/sha1" //nolint:gosec // SQL's sha1, not a safeguard
	"crypto/sha256"
	"crypto/sha512"
	"encoding/hex"
	"errors"
	"hash"
	"math"
	"slices"
	"unicode/utf8"

	"golang.org/x/text/cases"
	"golang.org/x/text/language"

	"deltafs/delta/fault"
	"deltafs/delta/schema"
)

func (c catalog) defineStrings() {
	const text, integer = schema.String, schema.Int
	c.fixed("upper ucase", text, changeCase('a', cases.Upper), text)
	c.fixed("lower lcase", text, changeCase('A', cases.Lower), text)
	c.define("length len char_length character_length octet_length", 1, 1, bindLength)
	c.define("trim ltrim rtrim", 1, 1, func(b *binder, op string, args []*term) *term {
		trim := map[string]func([]byte, string) []byte{"trim": bytes.Trim, "ltrim": bytes.TrimLeft, "rtrim": bytes.TrimRight}[op]
		return b.strict(op, text, eachText(func(dst []byte, a []*vec, i int) ([]byte, error) {
			return append(dst, trim(a[0].text(i), " ")...), nil
		}), b.coerce(op, args, text)...)
	})
	c.define("substring substr", 2, 3, func(b *binder, op string, args []*term) *term {
		if args[0].typ.Kind == schema.Binary {
			return b.fail(fault.Unsupported, "%s of a binary value is not supported", op)
		}
		args = append(args, intOf(integer, math.MaxInt32))[:3]
		return b.strict(op, text, eachText(func(dst []byte, a []*vec, i int) ([]byte, error) {
			return append(dst, substring(a[0].text(i), a[1].int(i), a[2].int(i))...), nil
		}), b.coerce(op, args, text, integer, integer)...)
	})
	c.define("left", 2, 2, func(b *binder, _ string, args []*term) *term {
		return b.call("substring", args[0], intOf(integer, 1), args[1])
	})
	c.fixed("right", text, eachText(func(dst []byte, a []*vec, i int) ([]byte, error) {
		return append(dst, substring(a[0].text(i), -a[1].int(i), a[1].int(i))...), nil
	}), text, integer)
	c.define("concat ||", 1, many, bindConcat)
	c.define("concat_ws", 2, many, bindConcatWith)
	c.define("replace", 2, 3, func(b *binder, op string, args []*term) *term {
		return b.strict(op, text, eachText(replace), b.coerce(op, append(args, stringOf(""))[:3], text, text, text)...)
	})
	c.define("lpad rpad", 2, 3, func(b *binder, op string, args []*term) *term {
		return b.strict(op, text, pad(op == "lpad"), b.coerce(op, append(args, stringOf(" "))[:3], text, integer, text)...)
	})
	c.fixed("instr", integer, eachInt(func(a []*vec, i int) (int64, error) {
		before, _, found := bytes.Cut(a[0].text(i), a[1].text(i))
		return truth(found) * int64(utf8.RuneCount(before)+1), nil
	}), text, text)
	c.fixed("split_part", text, eachText(splitPart), text, text, integer)
	c.define("md5 sha sha1", 1, 1, bindHash)
	c.define("sha2", 2, 2, bindHash)
}

// changeCase maps letters as Java does, in full: the upper case of ß is SS.
func changeCase(first byte, newCaser func(language.Tag, ...cases.Option) cases.Caser) kernel {
	return func(out *vec, args []*vec) {
		caser := newCaser(language.Und)
		eachText(func(dst []byte, a []*vec, i int) ([]byte, error) {
			start := len(dst)
			for _, c := range a[0].text(i) {
				if c >= utf8.RuneSelf {
					return append(dst[:start], caser.Bytes(a[0].text(i))...), nil
				}
				dst = append(dst, c^byte(truth(c-first < 26)<<5))
			}
			return dst, nil
		})(out, args)
	}
}

func bindLength(b *binder, op string, args []*term) *term {
	inBytes := op == "octet_length" || args[0].typ.Kind == schema.Binary
	if args[0].typ.Kind != schema.Binary {
		args = b.coerce(op, args, schema.String)
	}
	return b.strict(op, schema.Int, eachInt(func(a []*vec, i int) (int64, error) {
		if inBytes {
			return int64(len(a[0].text(i))), nil
		}
		return int64(utf8.RuneCount(a[0].text(i))), nil
	}), args...)
}

// prefix returns how many bytes the first n characters of s take.
func prefix(s []byte, n int64) int {
	at := 0
	for ; n > 0 && at < len(s); n-- {
		_, size := utf8.DecodeRune(s[at:])
		at += size
	}
	return at
}

// substring counts characters from 1, or from the end if position is negative.
func substring(s []byte, position, length int64) []byte {
	start := max(0, position-1)
	if position < 0 {
		start = int64(utf8.RuneCount(s)) + position
	}
	s = s[prefix(s, start):]
	return s[:prefix(s, length+min(0, start))]
}

func bindConcat(b *binder, op string, args []*term) *term {
	kind := schema.Binary
	if slices.ContainsFunc(args, func(t *term) bool { return t.typ.Kind != schema.Binary }) {
		kind = schema.String
	}
	both := eachText(func(dst []byte, a []*vec, i int) ([]byte, error) {
		return append(append(dst, a[0].text(i)...), a[1].text(i)...), nil
	})
	out := b.cast(args[0], schema.Of(kind))
	for _, next := range args[1:] {
		out = b.strict(op, kind, both, out, b.cast(next, schema.Of(kind)))
	}
	return out
}

// bindConcatWith puts the separator before each part that isn't null, and then
// drops the first one.
func bindConcatWith(b *binder, _ string, args []*term) *term {
	separator := b.cast(args[0], schema.Of(schema.String))
	var parts []*term
	for _, part := range args[1:] {
		parts = append(parts, b.call("coalesce", b.call("concat", separator, part), stringOf("")))
	}
	return b.call("substring", b.call("concat", parts...), b.call("+", b.call("length", separator), intOf(schema.Int, 1)))
}

func replace(dst []byte, a []*vec, i int) ([]byte, error) {
	s, old, with := a[0].text(i), a[1].text(i), a[2].text(i)
	for start := len(dst); len(old) > 0; {
		before, after, found := bytes.Cut(s, old)
		if !found {
			break
		}
		if dst, s = append(append(dst, before...), with...), after; len(dst)-start > MaxValue {
			return dst, errTooLong
		}
	}
	return append(dst, s...), nil
}

func pad(left bool) kernel {
	return eachText(func(dst []byte, a []*vec, i int) ([]byte, error) {
		s, length, filler := a[0].text(i), a[1].int(i), a[2].text(i)
		if length > MaxValue || length*int64(len(filler)) > MaxValue*int64(utf8.RuneCount(filler)) {
			return nil, errTooLong
		}
		if s = s[:prefix(s, length)]; !left {
			dst = append(dst, s...)
		}
		step := int64(utf8.RuneCount(filler))
		for missing := length - int64(utf8.RuneCount(s)); missing > 0 && step > 0; missing -= step {
			dst = append(dst, filler[:prefix(filler, missing)]...)
		}
		if left {
			dst = append(dst, s...)
		}
		return dst, nil
	})
}

var errPartZero = errors.New("parts are counted from 1, or from -1 at the end")

func splitPart(dst []byte, a []*vec, i int) ([]byte, error) {
	s, separator, n := a[0].text(i), a[1].text(i), a[2].int(i)
	switch {
	case n == 0:
		return nil, errPartZero
	case len(separator) == 0 && n*n == 1:
		return append(dst, s...), nil
	case len(separator) == 0:
		return dst, nil
	case n < 0:
		n += int64(bytes.Count(s, separator)) + 2
	}
	for part := range bytes.SplitSeq(s, separator) {
		if n--; n == 0 {
			return append(dst, part...), nil
		}
	}
	return dst, nil
}

func bindHash(b *binder, op string, args []*term) *term {
	newHash := map[string]func() hash.Hash{"md5": md5.New, "sha": sha1.New, "sha1": sha1.New}[op]
	if op == "sha2" {
		newHash = map[int]func() hash.Hash{
			0: sha256.New, 224: sha256.New224, 256: sha256.New, 384: sha512.New384, 512: sha512.New,
		}[b.constantInt(op, "size", args[1])]
	}
	if newHash == nil {
		return b.fail(fault.Rejected, "the size of sha2 must be 224, 256, 384 or 512")
	}
	return b.strict(op, schema.String, func(out *vec, args []*vec) {
		h, sum := newHash(), make([]byte, sha512.Size)
		eachText(func(dst []byte, a []*vec, i int) ([]byte, error) {
			h.Reset()
			h.Write(a[0].text(i))
			return hex.AppendEncode(dst, h.Sum(sum[:0])), nil
		})(out, args)
	}, b.coerce(op, args[:1], schema.Binary)...)
}
