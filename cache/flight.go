package cache

import (
	"context"
	"fmt"
	"runtime/debug"
	"sync"
)

// Flights lets concurrent requests for a key share one run of slow work. A key
// never has two runs at once. The zero value is ready.
type Flights[K comparable, V any] struct {
	mu      sync.Mutex
	running map[K]*flight[V]
}

type flight[V any] struct {
	waiters  int
	orphaned bool // the request that started it has given up
	cancel   context.CancelFunc
	done     chan struct{}
	value    V
	err      error
}

// Do returns the result of key's run, starting work if there is none. The run
// ends with life, or once every request for it has given up. A panic is an error.
func (g *Flights[K, V]) Do(ctx, life context.Context, key K, work func(context.Context) (V, error)) (none V, _ error) {
	for ctx.Err() == nil {
		f, started := g.join(life, key, work)
		select {
		case <-f.done:
			// An orphan may have been cancelled, or have used what its starter has since closed.
			if f.err == nil || !f.orphaned {
				return f.value, f.err
			}
		case <-ctx.Done():
			g.leave(key, f, started)
		}
	}
	return none, ctx.Err()
}

func (g *Flights[K, V]) join(life context.Context, key K, work func(context.Context) (V, error)) (f *flight[V], started bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	f, running := g.running[key]
	if !running {
		ctx, cancel := context.WithCancel(life)
		f = &flight[V]{cancel: cancel, done: make(chan struct{})}
		if g.running == nil {
			g.running = map[K]*flight[V]{}
		}
		g.running[key] = f
		go g.run(ctx, key, f, work)
	}
	f.waiters++
	return f, !running
}

func (g *Flights[K, V]) leave(key K, f *flight[V], started bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.running[key] != f { // it is over, and others are reading its fields
		return
	}
	f.orphaned = f.orphaned || started
	if f.waiters--; f.waiters == 0 {
		f.cancel()
	}
}

func (g *Flights[K, V]) run(ctx context.Context, key K, f *flight[V], work func(context.Context) (V, error)) {
	defer func() {
		if p := recover(); p != nil { // no caller's recover covers this goroutine
			f.err = fmt.Errorf("internal error; please report it: %v\n%s", p, debug.Stack())
		}
		f.cancel()
		g.mu.Lock()
		delete(g.running, key)
		g.mu.Unlock()
		close(f.done)
	}()
	f.value, f.err = work(ctx)
}
