package cloud

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"net/textproto"
	"strconv"
	"strings"

	"deltafs/delta/fault"
)

// insideBatch marks the context of a request that travels inside another.
type insideBatch struct{}

// deleteMultipart sends DELETE requests inside one multipart request, the form of
// batch that Azure and Google share. It returns the keys not confirmed gone.
func (c *client) deleteMultipart(ctx context.Context, outer request, keys []string) (left []string, err error) {
	var body bytes.Buffer
	parts := multipart.NewWriter(&body)
	for i, key := range keys {
		inner, err := c.build(context.WithValue(ctx, insideBatch{}, true), c.service.object(http.MethodDelete, key))
		if err != nil {
			return nil, err
		}
		// Writes to a bytes.Buffer can't fail.
		w, _ := parts.CreatePart(textproto.MIMEHeader{
			"Content-Type": {"application/http"}, "Content-Transfer-Encoding": {"binary"}, "Content-ID": {strconv.Itoa(i)},
		})
		fmt.Fprintf(w, "DELETE %s HTTP/1.1\r\nContent-Length: 0\r\n", inner.URL.RequestURI())
		_ = inner.Header.WriteSubset(w, map[string]bool{"User-Agent": true})
		fmt.Fprint(w, "\r\n")
	}
	_ = parts.Close()
	outer.body, outer.patient = body.Bytes(), true
	outer.header = http.Header{"Content-Type": {"multipart/mixed; boundary=" + parts.Boundary()}}
	err = c.do(ctx, outer, func(h http.Header, reply []byte) error {
		gone := c.deletedIn(h.Get("Content-Type"), reply)
		left = nil
		for i, key := range keys {
			if !gone[i] {
				left = append(left, key)
			}
		}
		return nil
	})
	return left, err
}

// deletedIn returns the numbers of the requests that a batch's reply shows to
// have left no object. What it can't parse confirms nothing.
func (c *client) deletedIn(contentType string, reply []byte) map[int]bool {
	gone := map[int]bool{}
	_, params, _ := mime.ParseMediaType(contentType)
	parts := multipart.NewReader(bytes.NewReader(reply), params["boundary"])
	for {
		p, err := parts.NextPart()
		if err != nil {
			return gone
		}
		i, err := strconv.Atoi(strings.TrimPrefix(strings.Trim(p.Header.Get("Content-ID"), "<>"), "response-"))
		// The line break that ends a reply without a body counts as the next boundary's.
		resp, readErr := http.ReadResponse(bufio.NewReader(io.MultiReader(p, strings.NewReader("\r\n\r\n"))), nil)
		if err != nil || readErr != nil {
			continue
		}
		body, _ := io.ReadAll(resp.Body)
		_ = resp.Body.Close()
		gone[i] = resp.StatusCode/100 == 2 || errors.Is(c.service.refusal(resp, body), fault.NotFound)
	}
}
