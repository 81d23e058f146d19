package ahead

import (
	"fmt"
	"runtime"
	"sync/atomic"
	"testing"
)

func TestSpreadTakesEachStepOnceAndHandsDoNotOverlap(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2 * Hands))
	for _, values := range []int{0, 1 << 30} {
		var busy [Hands]atomic.Bool
		taken := make([]int, 1000)
		err := Spread(len(taken), values, func(hand, i int) error {
			if busy[hand].Swap(true) {
				return fmt.Errorf("hand %d has two steps", hand)
			}
			defer busy[hand].Store(false)
			runtime.Gosched()
			taken[i]++
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
		for i, n := range taken {
			if n != 1 {
				t.Fatalf("step %d was taken %d times", i, n)
			}
		}
	}
}

func TestSpreadEndsAsTheFirstBadStepDoes(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(4))
	for _, panics := range []bool{false, true} {
		laterFailed := make(chan struct{})
		var got any
		func() {
			defer func() {
				if panics {
					got = recover()
				}
			}()
			got = Spread(100, 1<<30, func(_, i int) error {
				switch i {
				case 7:
					if <-laterFailed; panics {
						panic("step 7")
					}
				case 8:
					close(laterFailed)
				default:
					return nil
				}
				return fmt.Errorf("step %d", i)
			})
		}()
		if fmt.Sprint(got) != "step 7" {
			t.Errorf("with panics %v, it ended with %v", panics, got)
		}
	}
}
