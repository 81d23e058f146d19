package cloud

import (
	"context"
	"net/http"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"
)

// renewBefore is how long before its expiry a token is replaced.
const renewBefore = 2 * time.Minute

// bearer signs requests with an OAuth token, which it renews when it is needed.
type bearer struct {
	obtain  func(context.Context) (token string, expiry time.Time, err error)
	missing error // stands in for obtain's errors

	current  atomic.Pointer[bearerToken]
	renewing singleflight.Group
}

type bearerToken struct {
	text   string
	expiry time.Time // zero: never
}

func newBearer(missing error, obtain func(context.Context) (string, time.Time, error)) *bearer {
	return &bearer{obtain: obtain, missing: missing}
}

func (t *bearerToken) lasts(d time.Duration) bool {
	return t != nil && (t.expiry.IsZero() || time.Until(t.expiry) > d)
}

func (b *bearer) sign(req *http.Request) error {
	if !b.current.Load().lasts(renewBefore) {
		select {
		case <-b.renewing.DoChan("", b.renew):
		case <-req.Context().Done():
		}
	}
	token := b.current.Load()
	if !token.lasts(0) { // if renewal failed, the old one may still do
		return b.missing
	}
	req.Header.Set("Authorization", "Bearer "+token.text)
	return nil
}

func (b *bearer) renew() (any, error) {
	ctx, cancel := context.WithTimeout(context.Background(), signInTimeout)
	defer cancel()
	text, expiry, err := b.obtain(ctx)
	if err == nil {
		b.current.Store(&bearerToken{text, expiry})
	}
	return nil, err
}

const signInTimeout = 30 * time.Second
