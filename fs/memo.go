package fs

import (
	"context"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"deltafs/cache"
)

// memo keeps the most recently used results of slow work. Concurrent requests
// for a key share one run, which stops when the last of them gives up. Failures
// are not kept.
type memo[K comparable, V any] struct {
	life    context.Context
	keep    int
	running cache.Flights[K, V]

	mu      sync.Mutex
	results *simplelru.LRU[K, *result[V]]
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

// newMemo returns a memo that keeps keep results. evict, if not nil, gets each one that leaves.
func newMemo[K comparable, V any](life context.Context, keep int, evict func(V)) *memo[K, V] {
	results, _ := simplelru.NewLRU(max(keep, maxBusy), func(_ K, r *result[V]) { // fails only for a size below 1
		if evict != nil {
			evict(r.value)
		}
	})
	return &memo[K, V]{life: life, keep: keep, results: results}
}

func (m *memo[K, V]) get(ctx context.Context, key K, work func(context.Context) (V, error)) (V, error) {
	if value, ok := m.kept(key); ok {
		return value, nil
	}
	return m.running.Do(ctx, m.life, key, func(ctx context.Context) (V, error) {
		if value, ok := m.kept(key); ok { // a run has ended since the first look
			return value, nil
		}
		value, err := work(ctx)
		if err == nil {
			m.add(key, value)
		}
		return value, err
	})
}

func (m *memo[K, V]) kept(key K) (value V, ok bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	r, ok := m.results.Get(key)
	if ok {
		value, r.used = r.value, time.Now()
	}
	return value, ok
}

func (m *memo[K, V]) add(key K, value V) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.results.Add(key, &result[V]{value, time.Now()})
	for m.results.Len() > m.keep {
		if _, oldest, _ := m.results.GetOldest(); time.Since(oldest.used) < busyFor {
			return
		}
		m.results.RemoveOldest()
	}
}
