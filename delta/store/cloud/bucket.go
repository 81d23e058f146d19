package cloud

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"

	"gocloud.dev/blob/driver"
	"golang.org/x/sync/errgroup"

	"deltafs/delta/fault"
	"deltafs/delta/store"
)

// A service is what differs between clouds.
type service interface {
	baseURL() string
	authorize(*http.Request) error
	// refusal turns an error reply into a transient error, or one with a kind.
	refusal(resp *http.Response, body []byte) error

	// object returns the GET or DELETE request for a key.
	object(method, key string) request
	stat(ctx context.Context, key string) (*driver.Attributes, error)
	list(ctx context.Context, q listQuery) (*driver.ListPage, error)
	put(ctx context.Context, key string, data []byte, ifAbsent bool) error
	startUpload(ctx context.Context, key string) (upload, error)
	// deleteBatch tries up to limits().batch keys, and returns those that may remain.
	deleteBatch(ctx context.Context, keys []string) (left []string, err error)
	limits() limits
}

type limits struct {
	batch int // keys in one delete request
	parts int // parts of one upload sent at once
	// ranges is set if listings are always in byte order and can start at any key.
	ranges bool
}

type listQuery struct {
	prefix, delimiter, after, token string
	limit                           int // 0: the most that the service allows
}

// values returns the query with a service's names for the parameters.
func (q listQuery) values(after, token, limit string) url.Values {
	v := url.Values{"prefix": {q.prefix}}
	if q.delimiter != "" {
		v.Set("delimiter", q.delimiter)
	}
	if q.after != "" {
		v.Set(after, q.after)
	}
	if q.token != "" {
		v.Set(token, q.token)
	}
	if q.limit > 0 {
		v.Set(limit, strconv.Itoa(q.limit))
	}
	return v
}

func register(scheme string, open func(context.Context, *client, *store.Location) (service, error)) {
	store.Register(scheme, func(ctx context.Context, l *store.Location) (store.Driver, error) {
		c, err := newClient()
		if err != nil {
			return nil, err
		}
		if c.service, err = open(ctx, c, l); err != nil {
			return nil, err
		}
		return &bucket{client: c}, nil
	})
}

// bucket is the blob driver for every cloud.
type bucket struct {
	store.BaseDriver
	*client
}

func (b *bucket) Close() error {
	b.transport.CloseIdleConnections()
	return nil
}

func (b *bucket) Attributes(ctx context.Context, key string) (*driver.Attributes, error) {
	a, err := b.service.stat(ctx, key)
	return a, b.confirmAbsent(ctx, key, err)
}

// confirmAbsent settles a 404 that didn't say what was missing, by listing.
func (b *bucket) confirmAbsent(ctx context.Context, key string, err error) error {
	r := refusalIn(err)
	if r.status != http.StatusNotFound || errors.Is(err, fault.NotFound) {
		return err
	}
	// If the object is listed after all, it was created in between.
	if _, err := b.service.list(ctx, listQuery{prefix: key, limit: 1}); err != nil {
		return err
	}
	return r.absent()
}

func (b *bucket) Delete(ctx context.Context, key string, _ *driver.DeleteOptions) error {
	err := b.confirmAbsent(ctx, key, b.do(ctx, b.service.object(http.MethodDelete, key), nil))
	if errors.Is(err, fault.NotFound) {
		return nil
	}
	return err
}

// DeleteAll deletes singly whatever a batch leaves. That retries it, gets a
// proper error for it, and serves stores that take no batches.
func (b *bucket) DeleteAll(ctx context.Context, keys []string) error {
	if len(keys) == 1 {
		return b.Delete(ctx, keys[0], nil)
	}
	const batchesAtOnce, singlesPerBatch = 16, 16
	batches, ctx := errgroup.WithContext(ctx)
	batches.SetLimit(batchesAtOnce)
	for batch := range slices.Chunk(keys, b.service.limits().batch) {
		batches.Go(func() error {
			left, err := b.service.deleteBatch(ctx, batch)
			if status := refusalIn(err).status; status/100 == 4 || status == http.StatusNotImplemented {
				left = batch
			} else if err != nil {
				return err
			}
			singles, ctx := errgroup.WithContext(ctx)
			singles.SetLimit(singlesPerBatch)
			for _, key := range left {
				singles.Go(func() error { return b.Delete(ctx, key, nil) })
			}
			return singles.Wait()
		})
	}
	return batches.Wait()
}

// head is stat for the services that describe an object in a HEAD reply.
func (c *client) head(ctx context.Context, key string) (a *driver.Attributes, header http.Header, err error) {
	err = c.do(ctx, c.service.object(http.MethodHead, key), func(h http.Header, _ []byte) error {
		size, sizeErr := strconv.ParseInt(h.Get("Content-Length"), 10, 64)
		modified, timeErr := http.ParseTime(h.Get("Last-Modified"))
		if sizeErr != nil || timeErr != nil {
			return errMalformed
		}
		a, header = &driver.Attributes{Size: size, ModTime: modified, ETag: unquote(h.Get("ETag"))}, h
		return nil
	})
	return a, header, err
}

func withETag(etag string) func(any) bool { return store.Offer(&store.Details{ETag: unquote(etag)}) }

func unquote(etag string) string { return strings.Trim(etag, `"`) }

// escape percent-encodes all but unreserved characters, as signatures require.
func escape(s string) string { return strings.ReplaceAll(url.QueryEscape(s), "+", "%20") }

func escapePath(key string) string { return strings.ReplaceAll(escape(key), "%2F", "/") }

func encodeQuery(v url.Values) string { return strings.ReplaceAll(v.Encode(), "+", "%20") }

// env returns the first of the variables that is set.
func env(names ...string) (value string) {
	for _, name := range names {
		value = cmp.Or(value, os.Getenv(name))
	}
	return value
}

func envIsTrue(name string) bool {
	on, _ := strconv.ParseBool(os.Getenv(name)) // anything else leaves the default
	return on
}

// setEndpoint gives l the endpoint from the environment, unless its URL has one.
func setEndpoint(l *store.Location, configured string) (err error) {
	if l.Endpoint == "" && configured != "" {
		l.Endpoint, err = store.ParseEndpoint(configured)
	}
	return err
}
