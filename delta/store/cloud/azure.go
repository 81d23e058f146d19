package cloud

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/xml"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"gocloud.dev/blob/driver"

	"deltafs/delta/store"
)

func init() { register(store.SchemeAzure, openAzure) }

const (
	azureVersion = "2023-11-03"
	// azureStartVersion is the first to list from a start key. Not every deployment has it.
	azureStartVersion = "2026-02-06"
)

// azure speaks to Blob Storage, which also serves Data Lake Storage Gen2.
type azure struct {
	*client
	base       string // the container's URL
	sign       func(*http.Request) error
	noStartKey atomic.Bool
}

func (a *azure) limits() limits  { return limits{batch: 256, parts: 4} }
func (a *azure) baseURL() string { return a.base }

func (a *azure) authorize(req *http.Request) error {
	req.Header.Set("X-Ms-Date", time.Now().UTC().Format(http.TimeFormat))
	if req.Context().Value(insideBatch{}) == nil {
		req.Header.Set("X-Ms-Version", cmp.Or(req.Header.Get("X-Ms-Version"), azureVersion))
	}
	return a.sign(req)
}

func (a *azure) refusal(resp *http.Response, body []byte) error {
	r := refused{resp.StatusCode, cmp.Or(resp.Header.Get("X-Ms-Error-Code"), xmlCode(body))}
	switch r.code {
	case "BlobNotFound":
		return r.absent()
	case "BlobAlreadyExists":
		r.status = http.StatusPreconditionFailed
	case "Md5Mismatch":
		return transient{error: r}
	case "LeaseIdMissing":
		r.status = http.StatusForbidden
	}
	return r.classify()
}

func (a *azure) object(method, key string) request {
	return request{method: method, path: "/" + escapePath(key)}
}

func (a *azure) stat(ctx context.Context, key string) (*driver.Attributes, error) {
	attributes, h, err := a.head(ctx, key)
	if h.Get("X-Ms-Meta-Hdi_isfolder") == "true" {
		return nil, refused{http.StatusOK, "Directory"}.absent()
	}
	return attributes, err
}

func (a *azure) list(ctx context.Context, q listQuery) (page *driver.ListPage, err error) {
	if q.token != "" || a.noStartKey.Load() {
		q.after = ""
	}
	r := request{method: http.MethodGet, query: q.values("startFrom", "marker", "maxresults")}
	r.query.Set("restype", "container")
	r.query.Set("comp", "list")
	if q.prefix == "" {
		r.query.Del("prefix")
	}
	if q.after != "" {
		r.header = http.Header{"X-Ms-Version": {azureStartVersion}}
	}
	err = a.do(ctx, r, func(_ http.Header, body []byte) error {
		page, err = parseAzureListing(body)
		return err
	})
	if q.after != "" && refusalIn(err).status == http.StatusBadRequest {
		a.noStartKey.Store(true)
		return a.list(ctx, q)
	}
	return page, err
}

// azureName is percent-encoded where XML can't hold it.
type azureName struct {
	Text    string `xml:",chardata"`
	Encoded bool   `xml:",attr"`
}

func (n azureName) key() (string, error) {
	if n.Encoded {
		return url.PathUnescape(n.Text)
	}
	return n.Text, nil
}

func parseAzureListing(body []byte) (*driver.ListPage, error) {
	var reply struct {
		XMLName xml.Name `xml:"EnumerationResults"`
		Blobs   []struct {
			Name     azureName
			Size     int64  `xml:"Properties>Content-Length"`
			Modified string `xml:"Properties>Last-Modified"`
			ETag     string `xml:"Properties>Etag"`
			Type     string `xml:"Properties>ResourceType"`
		} `xml:"Blobs>Blob"`
		Dirs       []azureName `xml:"Blobs>BlobPrefix>Name"`
		NextMarker string
	}
	if xml.Unmarshal(body, &reply) != nil {
		return nil, errMalformed
	}
	page := &driver.ListPage{NextPageToken: []byte(reply.NextMarker)}
	for _, b := range reply.Blobs {
		key, keyErr := b.Name.key()
		modified, timeErr := http.ParseTime(b.Modified)
		if keyErr != nil || timeErr != nil {
			return nil, errMalformed
		}
		if b.Type != "directory" { // a hierarchical namespace lists these as blobs
			page.Objects = append(page.Objects, &driver.ListObject{Key: key, Size: b.Size, ModTime: modified, AsFunc: withETag(b.ETag)})
		}
	}
	for _, dir := range reply.Dirs {
		key, err := dir.key()
		if err != nil {
			return nil, errMalformed
		}
		page.Objects = append(page.Objects, &driver.ListObject{Key: key, IsDir: true})
	}
	return page, nil
}

func (a *azure) put(ctx context.Context, key string, data []byte, ifAbsent bool) error {
	r := putRequest(a.object(http.MethodPut, key), data, ifAbsent)
	r.header.Set("X-Ms-Blob-Type", "BlockBlob")
	return a.do(ctx, r, nil)
}

func (a *azure) deleteBatch(ctx context.Context, keys []string) ([]string, error) {
	return a.deleteMultipart(ctx, request{method: http.MethodPost, query: url.Values{"restype": {"container"}, "comp": {"batch"}}}, keys)
}

// azureUpload stages blocks, which Azure discards after a week if they are never committed.
type azureUpload struct {
	*azure
	key, id string
}

func (a *azure) startUpload(_ context.Context, key string) (upload, error) {
	return &azureUpload{a, key, rand.Text()}, nil
}

func (u *azureUpload) blockID(number int) string {
	return base64.StdEncoding.EncodeToString(fmt.Appendf(nil, "%s-%06d", u.id, number))
}

func (u *azureUpload) send(ctx context.Context, p part) error {
	r := putRequest(u.object(http.MethodPut, u.key), p.data, false)
	r.query = url.Values{"comp": {"block"}, "blockid": {u.blockID(p.number)}}
	return u.do(ctx, r, nil)
}

func (u *azureUpload) finish(ctx context.Context, parts int, _ int64) error {
	var list strings.Builder
	for n := 1; n <= parts; n++ {
		fmt.Fprintf(&list, "<Latest>%s</Latest>", u.blockID(n))
	}
	r := putRequest(u.object(http.MethodPut, u.key), []byte(xml.Header+"<BlockList>"+list.String()+"</BlockList>"), false)
	r.header.Set("Content-Type", "application/xml")
	r.query, r.patient = url.Values{"comp": {"blocklist"}}, true
	return u.do(ctx, r, nil)
}

func (u *azureUpload) abort(context.Context) {}
