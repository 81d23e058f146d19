package fs

import (
	"context"
	"fmt"
	"runtime/debug"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"
)

// memo keeps the most recently used results of slow work. Concurrent requests
// for a key share one run, which stops when the last of them gives up. Failures
// are not kept.
type memo[K comparable, V any] struct {
	life    context.Context
	results *lru.Cache[K, V]

	mu      sync.Mutex
	running map[K]*run[V]
}

type run[V any] struct {
	waiters   int
	abandoned bool // cancelled, but perhaps not over yet
	cancel    context.CancelFunc
	done      chan struct{}
	value     V
	err       error
}

// newMemo returns a memo of size results. evict, if not nil, gets each one that leaves.
func newMemo[K comparable, V any](life context.Context, size int, evict func(V)) *memo[K, V] {
	results, _ := lru.NewWithEvict(size, func(_ K, v V) { // fails only for a size below 1
		if evict != nil {
			evict(v)
		}
	})
	return &memo[K, V]{life: life, results: results, running: map[K]*run[V]{}}
}

func (m *memo[K, V]) get(ctx context.Context, key K, work func(context.Context) (V, error)) (V, error) {
	m.mu.Lock()
	if v, ok := m.results.Get(key); ok {
		m.mu.Unlock()
		return v, nil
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
			m.results.Add(key, r.value)
		}
	}()
	return r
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
