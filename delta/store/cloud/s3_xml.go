package cloud

import (
	"context"
	"encoding/xml"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"

	"gocloud.dev/blob/driver"

	"deltafs/delta/fault"
)

// bucketPath addresses the bucket itself.
func (s *s3) bucketPath() string {
	if s.pathStyle {
		return ""
	}
	return "/"
}

func (s *s3) list(ctx context.Context, q listQuery) (page *driver.ListPage, err error) {
	if q.token != "" {
		q.after = ""
	}
	query := q.values("start-after", "continuation-token", "max-keys")
	query.Set("list-type", "2")
	query.Set("encoding-type", "url") // XML can't hold every key
	err = s.do(ctx, request{method: http.MethodGet, path: s.bucketPath(), query: query}, func(_ http.Header, body []byte) error {
		page, err = parseS3Listing(body)
		return err
	})
	return page, err
}

// postXML sends document to path, and decodes the reply, whose root element must be the one that it names.
func (s *s3) postXML(ctx context.Context, path string, query url.Values, document, reply any) error {
	r := request{method: http.MethodPost, path: path, query: query, patient: true}
	if document != nil {
		var err error
		if r.body, err = xml.Marshal(document); err != nil {
			return err
		}
		r.header = checked(r.body)
		r.header.Set("Content-Type", "application/xml")
	}
	return s.do(ctx, r, func(_ http.Header, body []byte) error {
		if xml.Unmarshal(body, reply) == nil {
			return nil
		}
		if code := xmlCode(body); code != "" { // S3 can fail after it has sent 200
			return transient{error: refused{http.StatusOK, code}}
		}
		return errMalformed
	})
}

type s3Key struct{ Key string }

func (s *s3) deleteBatch(ctx context.Context, keys []string) (left []string, err error) {
	batch := struct {
		XMLName xml.Name `xml:"http://s3.amazonaws.com/doc/2006-03-01/ Delete"`
		Quiet   bool
		Object  []s3Key
	}{Quiet: true}
	for _, key := range keys {
		// XML would turn such a key into another one.
		if strings.ContainsFunc(key, func(r rune) bool { return r < ' ' || r >= 0xfffd && r <= 0xffff }) {
			left = append(left, key)
		} else {
			batch.Object = append(batch.Object, s3Key{key})
		}
	}
	if len(batch.Object) == 0 {
		return left, nil
	}
	var reply struct {
		XMLName xml.Name `xml:"DeleteResult"`
		Error   []s3Key
	}
	err = s.postXML(ctx, s.bucketPath(), url.Values{"delete": {""}}, batch, &reply)
	for _, failed := range reply.Error {
		if !slices.Contains(keys, failed.Key) { // never delete what the server names
			return keys, err
		}
		left = append(left, failed.Key)
	}
	return left, err
}

// s3Upload is a multipart upload.
type s3Upload struct {
	*s3
	key, id string
	etags   sync.Map // by part number
}

func (s *s3) startUpload(ctx context.Context, key string) (upload, error) {
	var reply struct {
		ID string `xml:"UploadId"`
	}
	if err := s.postXML(ctx, "/"+escapePath(key), url.Values{"uploads": {""}}, nil, &reply); err != nil {
		return nil, err
	}
	if reply.ID == "" {
		return nil, fault.New(fault.Unavailable, "the store didn't start a multipart upload")
	}
	return &s3Upload{s3: s, key: key, id: reply.ID}, nil
}

func (u *s3Upload) send(ctx context.Context, p part) error {
	r := putRequest(u.object(http.MethodPut, u.key), p.data, false)
	r.query = url.Values{"uploadId": {u.id}, "partNumber": {strconv.Itoa(p.number)}}
	return u.do(ctx, r, func(h http.Header, _ []byte) error {
		u.etags.Store(p.number, h.Get("ETag"))
		return nil
	})
}

func (u *s3Upload) finish(ctx context.Context, parts int, size int64) error {
	type sent struct {
		PartNumber int
		ETag       any
	}
	var complete struct {
		XMLName xml.Name `xml:"http://s3.amazonaws.com/doc/2006-03-01/ CompleteMultipartUpload"`
		Part    []sent
	}
	for n := 1; n <= parts; n++ {
		etag, _ := u.etags.Load(n)
		complete.Part = append(complete.Part, sent{n, etag})
	}
	var reply struct {
		XMLName xml.Name `xml:"CompleteMultipartUploadResult"`
	}
	err := u.postXML(ctx, "/"+escapePath(u.key), url.Values{"uploadId": {u.id}}, complete, &reply)
	if refusalIn(err).code == "NoSuchUpload" {
		// An attempt whose reply was lost may have completed it.
		if a, statErr := u.stat(ctx, u.key); statErr == nil && a.Size == size {
			return nil
		}
	}
	return err
}

func (u *s3Upload) abort(ctx context.Context) {
	r := u.object(http.MethodDelete, u.key)
	r.query = url.Values{"uploadId": {u.id}}
	_ = u.do(ctx, r, nil) // otherwise the bucket's lifecycle rule collects the parts
}
