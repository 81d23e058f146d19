package cloudtest

import (
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
)

// Mishap is a way for a request to go wrong.
type Mishap int

// The mishaps. From LostReply on, the request has taken effect.
const (
	InternalError Mishap = iota
	SlowDown
	Stall
	LostReply
	FailedReply
	CutBody
	StalledBody
	mishaps
)

// Inflict answers r with the mishap.
func (m Mishap) Inflict(w http.ResponseWriter, r *http.Request, store http.Handler) {
	reply := httptest.NewRecorder()
	if m >= LostReply {
		store.ServeHTTP(reply, r)
	}
	_, _ = io.Copy(io.Discard, r.Body) // until then, the server doesn't notice a client that hangs up
	switch m {
	case InternalError, FailedReply:
		w.WriteHeader(http.StatusInternalServerError)
		return
	case SlowDown:
		w.WriteHeader(http.StatusServiceUnavailable)
		return
	case CutBody, StalledBody:
		if body := reply.Body.Bytes(); len(body) > 0 {
			maps.Copy(w.Header(), reply.Header())
			w.Header().Set("Content-Length", strconv.Itoa(len(body)))
			w.WriteHeader(reply.Code)
			_, _ = w.Write(body[:len(body)/2])
			_ = http.NewResponseController(w).Flush()
		}
	}
	if m == Stall || m == StalledBody {
		<-r.Context().Done()
	}
	panic(http.ErrAbortHandler)
}

// Chaos inflicts a random mishap on a share of requests.
type Chaos struct {
	mu     sync.Mutex
	random *rand.Rand
	share  float64
	counts [mishaps]int
}

// NewChaos returns a Chaos for a share between 0 and 1.
func NewChaos(seed uint64, share float64) *Chaos {
	return &Chaos{random: rand.New(rand.NewPCG(seed, 0)), share: share}
}

// Proxy is a Proxy.
func (c *Chaos) Proxy(w http.ResponseWriter, r *http.Request, store http.Handler) {
	c.mu.Lock()
	mishap, strikes := Mishap(c.random.IntN(int(mishaps))), c.random.Float64() < c.share
	if strikes {
		c.counts[mishap]++
	}
	c.mu.Unlock()
	if strikes {
		mishap.Inflict(w, r, store)
	} else {
		store.ServeHTTP(w, r)
	}
}

// Counts returns how often each mishap has struck.
func (c *Chaos) Counts() []int {
	c.mu.Lock()
	defer c.mu.Unlock()
	counts := c.counts
	return counts[:]
}
