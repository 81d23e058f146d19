package cloud

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"

	"gocloud.dev/blob/driver"

	"deltafs/delta/fault"
)

// download reads a range, and resumes it from where a connection broke.
type download struct {
	ctx        context.Context
	bucket     *bucket
	key        string
	off, end   int64 // what remains; end is negative until the first reply if the range is open
	body       io.ReadCloser
	started    bool
	version    string // of the object, which must be the same in every reply
	etag       string
	attributes driver.ReaderAttributes
}

func (b *bucket) NewRangeReader(ctx context.Context, key string, off, length int64, _ *driver.ReaderOptions) (driver.Reader, error) {
	d := &download{ctx: ctx, bucket: b, key: key, off: off, end: off + length}
	if length <= 0 {
		d.end = -1
	}
	if err := b.retry(ctx, d.connect); err != nil {
		return nil, b.confirmAbsent(ctx, key, err)
	}
	if length == 0 {
		d.end = off
	}
	return d, nil
}

func (d *download) connect() error {
	r := d.bucket.service.object(http.MethodGet, d.key)
	if d.end >= 0 {
		r.header = http.Header{"Range": {fmt.Sprintf("bytes=%d-%d", d.off, d.end-1)}}
	} else if d.off > 0 {
		r.header = http.Header{"Range": {"bytes=" + strconv.FormatInt(d.off, 10) + "-"}}
	}
	resp, err := d.bucket.send(d.ctx, r) //nolint:bodyclose // Close does
	if err != nil {
		return err
	}
	d.body = resp.Body
	if err = d.accept(resp); err != nil {
		_ = d.Close()
	}
	return err
}

// accept checks that resp starts where it should, in the same object as before.
func (d *download) accept(resp *http.Response) error {
	first, size := int64(0), resp.ContentLength
	switch {
	case resp.StatusCode == http.StatusPartialContent:
		var last int64
		if _, err := fmt.Sscanf(resp.Header.Get("Content-Range"), "bytes %d-%d/%d", &first, &last, &size); err != nil {
			return errMalformed
		}
	case size < 0 && len(resp.TransferEncoding) > 0: // chunked, so its end can be told from a break
		const maxUnsized = 1 << 30
		whole, err := io.ReadAll(io.LimitReader(d.body, maxUnsized))
		if err != nil {
			return err
		}
		if len(whole) == maxUnsized {
			return fault.New(fault.TooLarge, "the store sent over 1 GiB without stating a length")
		}
		_ = d.Close()
		d.body, size = io.NopCloser(bytes.NewReader(whole)), int64(len(whole))
	}
	if first != d.off || size < first {
		return errMalformed
	}
	d.etag = resp.Header.Get("ETag")
	version := d.etag + " " + resp.Header.Get("X-Goog-Generation")
	if d.started && (version != d.version || size != d.attributes.Size) {
		return fault.New(fault.Unavailable, "the object was replaced while it was being read")
	}
	d.started, d.version, d.attributes.Size = true, version, size
	d.attributes.ModTime, _ = http.ParseTime(resp.Header.Get("Last-Modified")) // informative only
	if d.end < 0 || d.end > size {
		d.end = size
	}
	return nil
}

func (d *download) Read(p []byte) (n int, err error) {
	if d.off >= d.end {
		return 0, io.EOF
	}
	p = p[:min(int64(len(p)), d.end-d.off)]
	// Each call that yields a byte has made progress, so it earns a fresh set of attempts.
	err = d.bucket.retry(d.ctx, func() error {
		if d.body == nil {
			if err := d.connect(); err != nil {
				return err
			}
		}
		var err error
		if n, err = d.body.Read(p); err == nil {
			return nil
		}
		_ = d.Close()
		if n > 0 {
			return nil
		}
		if err == io.EOF {
			return transient{error: errors.New("the store's reply ended early")}
		}
		return err
	})
	d.off += int64(n)
	return n, err
}

func (d *download) Close() error {
	if d.body != nil {
		_ = d.body.Close()
		d.body = nil
	}
	return nil
}

func (d *download) Attributes() *driver.ReaderAttributes { return &d.attributes }
func (d *download) As(target any) bool                   { return withETag(d.etag)(target) }
