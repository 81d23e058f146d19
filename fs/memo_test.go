package fs

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestWorkStopsWhenItsLastCallerGivesUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMemo[int, int](t.Context(), 1, nil)
		started := make(chan context.Context, 2)
		var giveUp []context.CancelFunc
		for range 2 {
			ctx, cancel := context.WithCancel(t.Context())
			giveUp = append(giveUp, cancel)
			go func() {
				_, err := m.get(ctx, 0, func(ctx context.Context) (int, error) {
					started <- ctx
					<-ctx.Done()
					time.Sleep(time.Second) // winding down
					return 0, ctx.Err()
				})
				if !errors.Is(err, context.Canceled) {
					t.Errorf("got %v", err)
				}
			}()
		}
		work := <-started
		for i, cancel := range giveUp {
			synctest.Wait()
			if work.Err() != nil || len(started) > 0 {
				t.Fatalf("after %d of 2 gave up: %v, with %d more runs", i, work.Err(), len(started))
			}
			cancel()
		}
		<-work.Done()

		// A newcomer doesn't inherit the cancellation.
		if got, err := m.get(t.Context(), 0, func(context.Context) (int, error) { return 7, nil }); got != 7 || err != nil {
			t.Errorf("got %v, %v", got, err)
		}
	})
}

func TestMemoKeepsExtraResultsOnlyWhileTheyAreBusy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		held := 0
		m := newMemo[int](t.Context(), 2, func(int) { held-- })
		add := func(key, wantHeld int) {
			_, err := m.get(t.Context(), key, func(context.Context) (int, error) { held++; return key, nil })
			if err != nil || held != wantHeld {
				t.Fatalf("key %d: %d held, want %d; %v", key, held, wantHeld, err)
			}
		}
		for key := range 2 * maxBusy {
			add(key, min(key+1, maxBusy))
		}
		time.Sleep(busyFor)
		add(-1, 2)
	})
}
