// Package cloud adds S3, Azure Blob Storage and Google Cloud Storage to package
// store. Import it for that side effect.
//
// It speaks each service's REST API through one client, so deadlines, retries,
// resumed reads and the meaning of "not found" are the same for all three. The
// clouds' own libraries only find credentials.
//
// No error repeats a URL, a header, or text from a server or a credential
// provider, any of which can hold a secret.
package cloud

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"deltafs/delta/fault"
)

const (
	defaultTimeout     = 10 * time.Second
	defaultConnections = 64
	// A call ends after maxAttempts, or once it has been failing for giveUpAfter timeouts.
	maxAttempts = 10
	giveUpAfter = 3
	// patience is how many timeouts a server gets for a request that is a lot of work.
	patience = 6
)

// Traffic counts this process's HTTP requests to object stores.
var Traffic struct {
	Requests, Retries, BytesRead, BytesWritten atomic.Int64
}

// request is an HTTP request that can be signed and sent any number of times.
type request struct {
	method  string
	path    string // escaped, after the service's base URL
	query   url.Values
	header  http.Header
	body    []byte
	patient bool
}

// client sends one bucket's requests.
type client struct {
	service   service
	transport *http.Transport
	timeout   time.Duration // the longest that a request may make no progress
	slots     chan struct{} // one token for each request under way
	down      atomic.Bool   // the last call failed without any answer
}

func newClient() (*client, error) {
	timeout, connections := defaultTimeout, defaultConnections
	var err error
	if text := os.Getenv("DELTAFS_STORE_TIMEOUT"); text != "" {
		if timeout, err = time.ParseDuration(text); err != nil || timeout <= 0 || timeout > time.Hour {
			return nil, fault.New(fault.Usage, "DELTAFS_STORE_TIMEOUT must be a duration up to 1h, such as 30s")
		}
	}
	if text := os.Getenv("DELTAFS_STORE_CONNECTIONS"); text != "" {
		if connections, err = strconv.Atoi(text); err != nil || connections < 1 || connections > 4096 {
			return nil, fault.New(fault.Usage, "DELTAFS_STORE_CONNECTIONS must be a number from 1 to 4096")
		}
	}
	// HTTP/2 would put all requests on one connection, and stores cap each connection's speed.
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	return &client{timeout: timeout, slots: make(chan struct{}, connections), transport: &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: timeout}).DialContext,
		TLSClientConfig:     &tls.Config{ClientSessionCache: tls.NewLRUClientSessionCache(0)},
		TLSHandshakeTimeout: timeout,
		Protocols:           &protocols,
		DisableCompression:  true,
		MaxIdleConns:        connections,
		MaxIdleConnsPerHost: connections,
		IdleConnTimeout:     15 * time.Second, // S3 closes its end after about 20
	}}, nil
}

// transient marks a failure that another attempt may not meet.
type transient struct {
	error
	silent bool // the server didn't answer
}

func (t transient) Unwrap() error { return t.error }

// retry runs attempt until it succeeds, fails for good, or has been tried enough.
func (c *client) retry(ctx context.Context, attempt func() error) error {
	start := time.Now()
	pause := c.timeout / 400
	for n := 1; ; n++ {
		err := attempt()
		if err != nil && ctx.Err() != nil {
			return ctx.Err()
		}
		failure, ok := errors.AsType[transient](err)
		if !ok {
			return err
		}
		// While the store is known to be away, callers hear so quickly.
		away := failure.silent && c.down.Load() && (n > 1 || time.Since(start) >= c.timeout)
		if away || n == maxAttempts || n > 1 && time.Since(start) >= giveUpAfter*c.timeout {
			c.down.Store(failure.silent)
			return fault.New(fault.Unavailable, "%w (gave up after %s)", failure.error, time.Since(start).Round(time.Millisecond))
		}
		Traffic.Retries.Add(1)
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause/2 + rand.N(pause/2+1)):
		}
		pause = min(2*pause, c.timeout/5)
	}
}

// do sends r, with retries, and gives the whole of a successful reply to handle, if that isn't nil.
func (c *client) do(ctx context.Context, r request, handle func(http.Header, []byte) error) error {
	return c.retry(ctx, func() error {
		resp, err := c.send(ctx, r)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		const maxReply = 64 << 20
		var body bytes.Buffer
		if r.method != http.MethodHead {
			body.Grow(int(min(max(resp.ContentLength, 0), maxReply)) + bytes.MinRead)
		}
		if _, err := body.ReadFrom(io.LimitReader(resp.Body, maxReply)); err != nil || handle == nil {
			return err
		}
		return handle(resp.Header, body.Bytes())
	})
}

// send makes one attempt. The caller closes the body of a successful reply.
func (c *client) send(ctx context.Context, r request) (*http.Response, error) {
	select {
	case c.slots <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	x := c.newExchange(ctx, r)
	resp, err := x.roundTrip(r)
	if err != nil {
		_ = x.Close()
		return nil, err
	}
	c.down.Store(false)
	x.body, resp.Body = resp.Body, x
	// Google acknowledges a part of an upload with 308.
	if resp.StatusCode/100 == 2 || resp.StatusCode == http.StatusPermanentRedirect && r.header.Get("Content-Range") != "" {
		return resp, nil
	}
	defer x.Close()
	body, err := io.ReadAll(io.LimitReader(x, 64<<10))
	if err != nil {
		return nil, err
	}
	return nil, c.service.refusal(resp, body)
}

// exchange is one request and its reply, under a watchdog that ends it when it stalls.
type exchange struct {
	client   *client
	ctx      context.Context
	cancel   context.CancelCauseFunc
	watchdog *time.Timer
	allowed  time.Duration // between signs of life
	body     io.ReadCloser
	closing  sync.Once
}

var errStalled = errors.New("the store stopped responding")

func (c *client) newExchange(ctx context.Context, r request) *exchange {
	x := &exchange{client: c, allowed: c.timeout}
	// The socket's buffer hides the progress of an upload's last few megabytes.
	x.allowed += c.timeout * time.Duration(min(len(r.body)>>20, 4))
	if r.patient {
		x.allowed = patience * c.timeout
	}
	x.ctx, x.cancel = context.WithCancelCause(ctx)
	x.watchdog = time.AfterFunc(patience*c.timeout, func() { x.cancel(errStalled) }) // a sign-in can take a while
	return x
}

func (x *exchange) roundTrip(r request) (*http.Response, error) {
	req, err := x.client.build(x.ctx, r)
	if err != nil {
		return nil, err
	}
	if len(r.body) > 0 {
		req.Body = io.NopCloser(&sending{x, r.body})
	}
	Traffic.Requests.Add(1)
	x.watchdog.Reset(x.allowed)
	resp, err := x.client.transport.RoundTrip(req) // which, unlike http.Client, follows no redirect
	x.watchdog.Stop()
	return resp, x.broken(err)
}

// build returns r signed, without its body.
func (c *client) build(ctx context.Context, r request) (*http.Request, error) {
	req, err := http.NewRequestWithContext(ctx, r.method, c.service.baseURL()+r.path, nil)
	if err != nil {
		return nil, fault.New(fault.Usage, "the endpoint, region or bucket name doesn't make a valid URL")
	}
	req.URL.RawQuery = encodeQuery(r.query)
	req.ContentLength = int64(len(r.body))
	if r.header != nil {
		req.Header = r.header.Clone()
	}
	req.Header.Set("User-Agent", "deltafs")
	return req, c.service.authorize(req)
}

// sending feeds a request's body, and the watchdog with it.
type sending struct {
	exchange *exchange
	rest     []byte
}

func (s *sending) Read(p []byte) (int, error) {
	if len(s.rest) == 0 {
		return 0, io.EOF
	}
	s.exchange.watchdog.Reset(s.exchange.allowed)
	n := copy(p, s.rest)
	s.rest = s.rest[n:]
	Traffic.BytesWritten.Add(int64(n))
	return n, nil
}

// Read reads the reply's body. Time between calls isn't held against the server.
func (x *exchange) Read(p []byte) (int, error) {
	x.watchdog.Reset(x.allowed)
	n, err := x.body.Read(p)
	x.watchdog.Stop()
	Traffic.BytesRead.Add(int64(n))
	if err == io.EOF {
		return n, err
	}
	return n, x.broken(err)
}

func (x *exchange) Close() error {
	x.closing.Do(func() {
		x.watchdog.Stop()
		if x.body != nil {
			_ = x.body.Close()
		}
		x.cancel(nil)
		<-x.client.slots
	})
	return nil
}

// broken classifies an error of the connection. It keeps only the text, so that
// callers never take a socket's errno or end of file for the object's.
func (x *exchange) broken(err error) error {
	if err == nil {
		return nil
	}
	if errors.Is(context.Cause(x.ctx), errStalled) {
		return transient{errStalled, true}
	}
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fault.New(fault.Unavailable, "%s; SSL_CERT_FILE can name a private authority", untrusted.Error())
	}
	if network, ok := errors.AsType[*net.OpError](err); ok {
		return transient{errors.New(network.Error()), true}
	}
	return transient{errors.New("the connection to the store broke off"), true}
}
