package text

import (
	"bytes"
	"errors"
	"io"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/go-faster/jx"

	"deltafs/delta/fault"
)

// jsonReader reads one JSON document at a time.
type jsonReader struct{ jx.Decoder }

// text returns the content of a string, or the spelling of any other value. kind
// is what Next has just returned.
func (r *jsonReader) text(kind jx.Type) ([]byte, error) {
	if kind == jx.String {
		return r.StrBytes()
	}
	return r.Raw()
}

// finish checks that reading a document, which gave err, used all of it and lost
// nothing. It strips the decoder's own wrapping from err.
func (r *jsonReader) finish(document []byte, err error) error {
	if err == nil {
		if r.Next() != jx.Invalid || r.Skip() != io.EOF { // wrapped, it means a value that stops early
			return reject("more follows the JSON value in %.60q", document)
		}
		return checkSurrogates(document)
	}
	p, isPlaced := errors.AsType[*placed](err)
	if isPlaced {
		err = p.err
	}
	for errors.Unwrap(err) != nil { // stops at a fault, which wraps more than one
		err = errors.Unwrap(err)
	}
	if errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF) {
		err = reject("the JSON in %.60q stops early; a value must be whole on its line", document)
	} else if _, ours := errors.AsType[fault.Kind](err); !ours {
		err = reject("%.60q is not valid JSON: %w", document, err)
	}
	if isPlaced {
		return inColumn(p.column, err)
	}
	return err
}

// checkSurrogates refuses half a UTF-16 pair, which would decode as U+FFFD.
func checkSurrogates(document []byte) error {
	escaped := func(text []byte) rune {
		if len(text) < 6 || text[0] != '\\' || text[1] != 'u' {
			return 0
		}
		n, _ := strconv.ParseUint(view(text[2:6]), 16, 16)
		return rune(n)
	}
	for rest := document; ; {
		i := bytes.IndexByte(rest, '\\')
		if i < 0 {
			return nil
		}
		rest = rest[i:]
		if r := escaped(rest); utf16.IsSurrogate(r) {
			if utf16.DecodeRune(r, escaped(rest[6:])) == utf8.RuneError {
				return reject("%s is half of a UTF-16 pair, and no character", rest[:6])
			}
			rest = rest[6:]
		}
		rest = rest[2:]
	}
}

// appendJSONString quotes text, which must be UTF-8.
func appendJSONString(dst, text []byte) []byte {
	if !holdsAny(text, '\\', ' ') {
		return append(append(append(dst, '"'), text...), '"')
	}
	w := jx.Writer{Buf: dst}
	w.ByteStr(text)
	return w.Buf
}
