package fs

import (
	"context"
	"fmt"
	"runtime/debug"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// memo keeps the most recently used results of slow work. Concurrent requests
// for a key share one run, which stops when the last of them gives up. Failures
// are not kept.
type memo[K comparable, V any] struct {
	life context.Context
	keep int

	mu      sync.Mutex
	results *simplelru.LRU[K, *result[V]]
	running map[K]*run[V]
}

// Beyond the number it always keeps, a memo holds up to maxBusy results that were
// used within busyFor. Many readers at once then don't evict each other's, and a
// crawler leaves no more behind than it can load in that time.
const (
	maxBusy = 64
	busyFor = 5 * time.Second
)

type result[V any] struct {
	value V
	used  time.Time
}

type run[V any] struct {
	waiters   int
	abandoned bool // cancelled, but perhaps not over yet
	cancel    context.CancelFunc
	done      chan struct{}
	value     V
	err       error
}

// newMemo returns a memo that keeps keep results. evict, if not nil, gets each one that leaves.
func newMemo[K comparable, V any](life context.Context, keep int, evict func(V)) *memo[K, V] {
	results, _ := simplelru.NewLRU(max(keep, maxBusy), func(_ K, r *result[V]) { // fails only for a size below 1
		if evict != nil {
			evict(r.value)
		}
	})
	return &memo[K, V]{life: life, keep: keep, results: results, running: map[K]*run[V]{}}
}

func (m *memo[K, V]) get(ctx context.Context, key K, work func(context.Context) (V, error)) (V, error) {
	m.mu.Lock()
	if kept, ok := m.results.Get(key); ok {
		kept.used = time.Now()
		m.mu.Unlock()
		return kept.value, nil
	}
	r := m.running[key]
	if r == nil {
		r = m.start(key, work)
	}
	r.waiters++
	abandoned := r.abandoned
	m.mu.Unlock()

	select {
	case <-r.done:
		if abandoned && r.err != nil {
			return m.get(ctx, key, work)
		}
		return r.value, r.err
	case <-ctx.Done():
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if r.waiters--; r.waiters == 0 {
		r.abandoned = true
		r.cancel()
	}
	var none V
	return none, ctx.Err()
}

// start needs m.mu.
func (m *memo[K, V]) start(key K, work func(context.Context) (V, error)) *run[V] {
	ctx, cancel := context.WithCancel(m.life)
	r := &run[V]{cancel: cancel, done: make(chan struct{})}
	m.running[key] = r
	go func() {
		defer close(r.done)
		defer cancel()
		r.err = guarded(func() (err error) {
			r.value, err = work(ctx)
			return err
		})
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.running, key)
		if r.err == nil {
			m.add(key, r.value)
		}
	}()
	return r
}

// add needs m.mu.
func (m *memo[K, V]) add(key K, value V) {
	m.results.Add(key, &result[V]{value, time.Now()})
	for m.results.Len() > m.keep {
		if _, oldest, _ := m.results.GetOldest(); time.Since(oldest.used) < busyFor {
			return
		}
		m.results.RemoveOldest()
	}
}

// guarded turns a panic in work into an error, so that it fails one request
// and not the mount.
func guarded(work func() error) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("internal error; please report it: %v\n%s", p, debug.Stack())
		}
	}()
	return work()
}
