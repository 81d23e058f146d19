package ahead

import (
	"sync"
	"sync/atomic"
)

const (
	// Hands is the most goroutines that Spread uses.
	Hands = 16
	// valuesPerHand take long enough to be worth waking a core for.
	valuesPerHand = 1 << 14
)

// Spread runs do for 0 to n-1: short steps, such as a batch's leaves, that have
// so many values between them. The caller works through them, and any idle cores
// join in. Steps with the same hand, which is below Hands, never overlap.
//
// It fails, or panics, as the same loop on one goroutine would, though later steps may have run.
func Spread(n, values int, do func(hand, i int) error) error {
	hands := min(n, values/valuesPerHand, Hands)
	if hands > 1 {
		hands = min(hands, Cores())
	}
	if hands <= 1 {
		for i := range n {
			if err := do(0, i); err != nil {
				return err
			}
		}
		return nil
	}
	s := spreading{n: n, do: do, failedAt: n}
	var helpers sync.WaitGroup
	for hand := 1; hand < hands; hand++ {
		helpers.Go(func() { s.work(hand) })
	}
	s.work(0)
	helpers.Wait()
	if s.panicked != nil {
		panic(s.panicked)
	}
	return s.err
}

type spreading struct {
	n    int
	do   func(hand, i int) error
	next atomic.Int64

	mu       sync.Mutex
	failedAt int // the first step to fail, or n
	err      error
	panicked any
}

func (s *spreading) work(hand int) {
	var i int
	var err error
	defer func() {
		p := recover()
		if p == nil && err == nil {
			return
		}
		s.next.Store(int64(s.n))
		s.mu.Lock()
		defer s.mu.Unlock()
		if i < s.failedAt {
			s.failedAt, s.err, s.panicked = i, err, p
		}
	}()
	for err == nil {
		if i = int(s.next.Add(1)) - 1; i >= s.n {
			return
		}
		err = s.do(hand, i)
	}
}
