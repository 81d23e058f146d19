package cloud

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"gocloud.dev/blob/driver"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"

	"deltafs/delta/fault"
	"deltafs/delta/store"
)

func init() { register(store.SchemeGCS, openGCS) }

// gcs speaks Google Cloud Storage's JSON API.
type gcs struct {
	*client
	base    string
	objects string  // the path of the bucket's objects
	bearer  *bearer // nil for anonymous access
}

func openGCS(_ context.Context, c *client, l *store.Location) (service, error) {
	emulator := env("STORAGE_EMULATOR_HOST")
	if emulator != "" && !strings.Contains(emulator, "://") {
		emulator = "http://" + emulator
	}
	if err := setEndpoint(l, emulator); err != nil {
		return nil, err
	}
	g := &gcs{client: c, base: cmp.Or(l.Endpoint, "https://storage.googleapis.com"), objects: "/storage/v1/b/" + l.Bucket + "/o"}
	if !l.Anonymous && emulator == "" {
		missing := errNoCredentials("Google", "GOOGLE_APPLICATION_CREDENTIALS", "gcloud auth application-default print-access-token")
		g.bearer = newBearer(missing, googleToken)
	}
	return g, nil
}

func googleToken(ctx context.Context) (string, time.Time, error) {
	ctx = context.WithValue(ctx, oauth2.HTTPClient, &http.Client{Timeout: signInTimeout})
	source, err := googleTokenSource(ctx)
	if err != nil {
		return "", time.Time{}, err
	}
	token, err := source.Token()
	if err != nil {
		return "", time.Time{}, err
	}
	return token.AccessToken, token.Expiry, nil
}

// googleTokenSource takes delta-rs's variables first, and then Google's own chain.
func googleTokenSource(ctx context.Context) (oauth2.TokenSource, error) {
	const scope = "https://www.googleapis.com/auth/devstorage.read_write"
	key := []byte(env("GOOGLE_SERVICE_ACCOUNT_KEY"))
	if path := env("GOOGLE_SERVICE_ACCOUNT", "GOOGLE_SERVICE_ACCOUNT_PATH"); path != "" {
		var err error
		if key, err = os.ReadFile(path); err != nil {
			return nil, err
		}
	}
	if len(key) == 0 {
		return google.DefaultTokenSource(ctx, scope)
	}
	account, err := google.JWTConfigFromJSON(key, scope)
	if err != nil {
		return nil, err
	}
	return account.TokenSource(ctx), nil
}

// limits allows one part at a time, as a resumable upload takes them in order.
func (g *gcs) limits() limits  { return limits{batch: 100, parts: 1, ranges: true} }
func (g *gcs) baseURL() string { return g.base }

func (g *gcs) authorize(req *http.Request) error {
	if g.bearer == nil {
		return nil
	}
	return g.bearer.sign(req)
}

func (g *gcs) refusal(resp *http.Response, body []byte) error {
	var reply struct {
		Error struct{ Errors []struct{ Reason string } }
	}
	r := refused{status: resp.StatusCode}
	if json.Unmarshal(body, &reply) == nil && len(reply.Error.Errors) > 0 {
		r.code = reply.Error.Errors[0].Reason
	}
	// Only the message tells a missing object from a missing bucket.
	if r.status == http.StatusNotFound && bytes.Contains(body, []byte("No such object")) {
		return r.absent()
	}
	return r.classify()
}

func (g *gcs) object(method, key string) request {
	r := request{method: method, path: g.objects + "/" + escape(key)}
	if method == http.MethodGet {
		r.query = url.Values{"alt": {"media"}}
	}
	return r
}

type gcsObject struct {
	Name, ETag string
	Size       int64 `json:",string"`
	Updated    time.Time
}

func (g *gcs) stat(ctx context.Context, key string) (*driver.Attributes, error) {
	var o gcsObject
	err := g.do(ctx, request{method: http.MethodGet, path: g.objects + "/" + escape(key)}, func(_ http.Header, body []byte) error {
		if json.Unmarshal(body, &o) != nil || o.Name != key {
			return errMalformed
		}
		return nil
	})
	return &driver.Attributes{Size: o.Size, ModTime: o.Updated, ETag: unquote(o.ETag)}, err
}

func (g *gcs) list(ctx context.Context, q listQuery) (page *driver.ListPage, err error) {
	query := q.values("startOffset", "pageToken", "maxResults")
	query.Set("fields", "kind,nextPageToken,prefixes,items(name,size,updated,etag)")
	err = g.do(ctx, request{method: http.MethodGet, path: g.objects, query: query}, func(_ http.Header, body []byte) error {
		page, err = parseGCSListing(body)
		return err
	})
	return page, err
}

func parseGCSListing(body []byte) (*driver.ListPage, error) {
	var reply struct {
		Kind, NextPageToken string
		Prefixes            []string
		Items               []gcsObject
	}
	if json.Unmarshal(body, &reply) != nil || reply.Kind != "storage#objects" {
		return nil, errMalformed
	}
	page := &driver.ListPage{NextPageToken: []byte(reply.NextPageToken)}
	for _, o := range reply.Items {
		page.Objects = append(page.Objects, &driver.ListObject{Key: o.Name, Size: o.Size, ModTime: o.Updated, AsFunc: withETag(o.ETag)})
	}
	for _, dir := range reply.Prefixes {
		page.Objects = append(page.Objects, &driver.ListObject{Key: dir, IsDir: true})
	}
	return page, nil
}

func (g *gcs) uploadRequest(kind, key string) request {
	return request{method: http.MethodPost, path: "/upload" + g.objects, query: url.Values{"uploadType": {kind}, "name": {key}}}
}

func (g *gcs) put(ctx context.Context, key string, data []byte, ifAbsent bool) error {
	r := g.uploadRequest("media", key)
	r.body = data
	r.header = http.Header{"Content-Type": {"application/octet-stream"}, "X-Goog-Hash": {googleHash(crc32.Checksum(data, castagnoli))}}
	if ifAbsent {
		r.query.Set("ifGenerationMatch", "0")
	}
	return g.do(ctx, r, nil)
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func googleHash(crc uint32) string {
	return "crc32c=" + base64.StdEncoding.EncodeToString(binary.BigEndian.AppendUint32(nil, crc))
}

func (g *gcs) deleteBatch(ctx context.Context, keys []string) ([]string, error) {
	return g.deleteMultipart(ctx, request{method: http.MethodPost, path: "/batch/storage/v1"}, keys)
}

// gcsUpload is a resumable upload, which its last part completes. Google drops
// an unfinished one after a week.
type gcsUpload struct {
	*gcs
	session url.Values
	crc     uint32 // of the parts so far
	stored  int64  // the size of the finished object
}

func (g *gcs) startUpload(ctx context.Context, key string) (upload, error) {
	u := &gcsUpload{gcs: g}
	return u, g.do(ctx, g.uploadRequest("resumable", key), func(h http.Header, _ []byte) error {
		location, err := url.Parse(h.Get("Location"))
		if err != nil || !location.Query().Has("upload_id") {
			return errMalformed
		}
		u.session = location.Query()
		return nil
	})
}

func (u *gcsUpload) send(ctx context.Context, p part) error {
	u.crc = crc32.Update(u.crc, castagnoli, p.data)
	end := p.off + int64(len(p.data))
	r := request{method: http.MethodPut, path: "/upload" + u.objects, query: u.session, body: p.data, header: http.Header{}}
	total := "*"
	if p.last {
		total = strconv.FormatInt(end, 10)
		r.header.Set("X-Goog-Hash", googleHash(u.crc))
	}
	r.header.Set("Content-Range", fmt.Sprintf("bytes %d-%d/%s", p.off, end-1, total))
	// Sending a part again is harmless: the server skips the bytes that it has.
	return u.do(ctx, r, func(h http.Header, body []byte) error {
		var o gcsObject
		if p.last && json.Unmarshal(body, &o) == nil || !p.last && h.Get("Range") == fmt.Sprintf("bytes=0-%d", end-1) {
			u.stored = o.Size
			return nil
		}
		return transient{error: errors.New("the store didn't keep the part that was sent")}
	})
}

func (u *gcsUpload) finish(_ context.Context, _ int, size int64) error {
	if u.stored != size {
		return fault.New(fault.Unavailable, "the store kept %d bytes of an upload of %d", u.stored, size)
	}
	return nil
}

func (u *gcsUpload) abort(context.Context) {}
