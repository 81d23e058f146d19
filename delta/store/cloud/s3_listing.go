package cloud

import (
	"bytes"
	"encoding/xml"
	"html"
	"io"
	"net/url"
	"slices"
	"strconv"

	"github.com/tdewolff/parse/v2"
	lexer "github.com/tdewolff/parse/v2/xml"
	"gocloud.dev/blob/driver"
)

func parseS3Listing(body []byte) (*driver.ListPage, error) {
	page, object := &driver.ListPage{}, &driver.ListObject{}
	var truncated bool
	var token, encoding string
	err := eachElement(body, "ListBucketResult", func(path, content []byte) (err error) {
		switch string(path) {
		case "/IsTruncated":
			truncated, err = strconv.ParseBool(string(bytes.TrimSpace(content)))
		case "/NextContinuationToken":
			token, err = textOf(content)
		case "/EncodingType":
			encoding, err = textOf(content)
		case "/Contents/Key":
			object.Key, err = textOf(content)
		case "/CommonPrefixes/Prefix":
			object.IsDir = true
			object.Key, err = textOf(content)
		case "/Contents/ETag": // always in quotes, which most servers escape
			object.AsFunc = withETag(html.UnescapeString(string(content)))
		case "/Contents/Size":
			object.Size, err = strconv.ParseInt(string(bytes.TrimSpace(content)), 10, 64)
		case "/Contents/LastModified":
			err = object.ModTime.UnmarshalText(content)
		case "/Contents", "/CommonPrefixes":
			page.Objects, object = append(page.Objects, object), &driver.ListObject{}
		}
		return err
	})
	if err != nil || truncated && token == "" {
		return nil, errMalformed
	}
	if truncated {
		page.NextPageToken = []byte(token)
	}
	if encoding == "url" {
		for _, o := range page.Objects {
			if o.Key, err = url.QueryUnescape(o.Key); err != nil {
				return nil, errMalformed
			}
		}
	}
	return page, nil
}

// eachElement calls visit at the end of each element below the root, with its path
// from there and its content as written. It fails unless the root is complete.
// Decoding with encoding/xml would be half of the work of vacuuming a large table.
func eachElement(document []byte, root string, visit func(path, content []byte) error) error {
	type element struct{ name, content int } // where they start, in path and in document
	var open []element
	var path []byte
	input := parse.NewInput(bytes.NewReader(document)) // a copy, which the lexer may change
	tokens := lexer.NewLexer(input)
	for {
		end := input.Offset()
		switch kind, _ := tokens.Next(); kind {
		case lexer.ErrorToken:
			return io.ErrUnexpectedEOF
		case lexer.StartTagToken:
			if len(open) == 0 && string(localName(tokens.Text())) != root {
				return errMalformed
			}
			open = append(open, element{name: len(path) + 1, content: len(document)})
			path = append(append(path, '/'), localName(tokens.Text())...)
		case lexer.StartTagCloseToken:
			if len(open) > 0 {
				open[len(open)-1].content = input.Offset()
			}
		case lexer.EndTagToken, lexer.StartTagCloseVoidToken:
			if len(open) == 0 {
				return errMalformed
			}
			e := open[len(open)-1]
			if kind == lexer.EndTagToken && !bytes.Equal(localName(tokens.Text()), path[e.name:]) {
				return errMalformed
			}
			if len(open) == 1 {
				return nil
			}
			if err := visit(path[1+len(root):], document[min(e.content, end):end]); err != nil {
				return err
			}
			open, path = open[:len(open)-1], path[:e.name-1]
		default:
		}
	}
}

func localName(name []byte) []byte { return name[bytes.IndexByte(name, ':')+1:] }

// textOf returns the text that an element's content stands for.
func textOf(content []byte) (text string, err error) {
	if !bytes.ContainsAny(content, "&<\r") {
		return string(content), nil
	}
	err = xml.Unmarshal(slices.Concat([]byte("<a>"), content, []byte("</a>")), &text)
	return text, err
}
