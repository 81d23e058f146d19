package export

import (
	"context"
	"slices"
	"sync"
	"time"
)

// keepIdle is how long a keeper holds on to values that nobody uses.
const keepIdle = 5 * time.Second

// keeper shares values that are costly to load and must be released, such as
// open files. It holds those in use, and for a short while a few others.
type keeper[T any] struct {
	limit   int
	load    func(context.Context, int) (T, error)
	discard func(T)

	mu     sync.Mutex
	slots  map[int]*slot[T]
	idle   []int // keys of the unused slots, oldest first
	expiry *time.Timer
}

type slot[T any] struct {
	users int
	// turn is held while loading. A waiter can be cancelled, and loads for itself
	// if the one before it failed.
	turn   chan struct{}
	value  T
	loaded bool
}

func newKeeper[T any](limit int, load func(context.Context, int) (T, error), discard func(T)) *keeper[T] {
	return &keeper[T]{limit: limit, load: load, discard: discard}
}

// get returns the value for key, which stays valid until release is called.
func (k *keeper[T]) get(ctx context.Context, key int) (value T, release func(), err error) {
	s := k.use(key)
	release = func() { k.release(key, s) }
	select {
	case s.turn <- struct{}{}:
		if !s.loaded {
			s.value, err = k.load(ctx, key)
			s.loaded = err == nil
		}
		value = s.value
		<-s.turn
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil {
		release()
		return value, nil, err
	}
	return value, release, nil
}

func (k *keeper[T]) use(key int) *slot[T] {
	k.mu.Lock()
	defer k.mu.Unlock()
	s := k.slots[key]
	if s == nil {
		if k.slots == nil {
			k.slots = make(map[int]*slot[T])
		}
		s = &slot[T]{turn: make(chan struct{}, 1)}
		k.slots[key] = s
	}
	k.idle = slices.DeleteFunc(k.idle, func(other int) bool { return other == key })
	s.users++
	return s
}

func (k *keeper[T]) release(key int, s *slot[T]) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if s.users--; s.users > 0 {
		return
	}
	k.idle = append(k.idle, key)
	k.trim(k.limit)
	if k.expiry != nil {
		k.expiry.Reset(keepIdle)
		return
	}
	k.expiry = time.AfterFunc(keepIdle, func() {
		k.mu.Lock()
		defer k.mu.Unlock()
		k.trim(0)
	})
}

func (k *keeper[T]) trim(limit int) {
	for len(k.idle) > limit {
		if s := k.slots[k.idle[0]]; s.loaded {
			k.discard(s.value)
		}
		delete(k.slots, k.idle[0])
		k.idle = slices.Delete(k.idle, 0, 1)
	}
}

// close discards every value, each as soon as it is unused.
func (k *keeper[T]) close() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.limit = 0
	k.trim(0)
	if k.expiry != nil {
		k.expiry.Stop()
	}
}
