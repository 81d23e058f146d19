package cloud

import (
	"cmp"
	"context"
	"crypto/md5" //nolint:gosec // the checksum that the services define
	"encoding/base64"
	"net/http"

	"gocloud.dev/blob/driver"
	"golang.org/x/sync/errgroup"
)

// An upload sends one object in parts. Nothing shows until finish, or for some
// services until the last part.
type upload interface {
	send(ctx context.Context, p part) error
	finish(ctx context.Context, parts int, size int64) error
	abort(ctx context.Context)
}

type part struct {
	number int // from 1
	off    int64
	data   []byte
	last   bool
}

// partSize doubles every 1,000 parts, so that S3's 10,000 hold any object.
func partSize(sent int) int { return 8 << 20 << (sent / 1000) }

// writer sends a small object in one request, and a large one in parts while it is being written.
type writer struct {
	ctx    context.Context
	bucket *bucket
	key    string
	// ifAbsent objects go in one request, whatever their size: some servers ignore
	// the condition on an upload in parts.
	ifAbsent bool

	buffer  []byte
	upload  upload // nil until the first part
	sending *errgroup.Group
	sendCtx context.Context
	parts   int
	size    int64
	err     error
}

func (b *bucket) NewTypedWriter(ctx context.Context, key, _ string, opts *driver.WriterOptions) (driver.Writer, error) {
	return &writer{ctx: ctx, bucket: b, key: key, ifAbsent: opts.IfNotExist}, nil
}

func (w *writer) Write(p []byte) (int, error) {
	written := 0
	for w.err == nil && written < len(p) {
		room := partSize(w.parts) - len(w.buffer)
		if w.ifAbsent {
			room = len(p)
		}
		if room == 0 {
			w.err = w.sendPart(false)
			continue
		}
		n := min(room, len(p)-written)
		w.buffer = append(w.buffer, p[written:written+n]...)
		written += n
	}
	return written, w.err
}

func (w *writer) sendPart(last bool) error {
	if w.upload == nil {
		started, err := w.bucket.service.startUpload(w.ctx, w.key)
		if err != nil {
			return err
		}
		w.upload = started
		atOnce := w.bucket.service.limits().parts
		w.sending, w.sendCtx = errgroup.WithContext(w.ctx)
		w.sending.SetLimit(atOnce)
	}
	w.parts++
	p := part{number: w.parts, off: w.size, data: w.buffer, last: last}
	w.size += int64(len(p.data))
	w.sending.Go(func() error { return w.upload.send(w.sendCtx, p) })
	if w.buffer = nil; !last {
		w.buffer = make([]byte, 0, partSize(w.parts))
	}
	return context.Cause(w.sendCtx)
}

// Close publishes the object, unless a write failed or the context is done.
func (w *writer) Close() error {
	err := cmp.Or(w.err, w.ctx.Err())
	if w.upload == nil {
		if err != nil {
			return err
		}
		return w.bucket.service.put(w.ctx, w.key, w.buffer, w.ifAbsent)
	}
	if err == nil {
		err = w.sendPart(true)
	}
	if err = cmp.Or(w.sending.Wait(), err); err == nil {
		err = w.upload.finish(w.ctx, w.parts, w.size)
	}
	if err != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(w.ctx), w.bucket.timeout/2)
		defer cancel()
		w.upload.abort(ctx)
	}
	return err
}

// checked returns the header with which a server verifies data.
func checked(data []byte) http.Header {
	return http.Header{"Content-Md5": {md5Text(data)}, "Content-Type": {"application/octet-stream"}}
}

func md5Text(data []byte) string {
	sum := md5.Sum(data) //nolint:gosec // as above
	return base64.StdEncoding.EncodeToString(sum[:])
}

// putRequest makes r carry data, with HTTP's own condition if ifAbsent.
func putRequest(r request, data []byte, ifAbsent bool) request {
	r.body, r.header = data, checked(data)
	if ifAbsent {
		r.header.Set("If-None-Match", "*")
	}
	return r
}
