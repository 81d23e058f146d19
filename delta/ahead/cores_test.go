package ahead

import (
	"runtime"
	"testing"
)

func TestSpareThreadsAreSharedAndAreNotCores(t *testing.T) {
	cores := Cores()
	expect := func(threads int) {
		t.Helper()
		if got := runtime.GOMAXPROCS(0); got != threads || Cores() != cores {
			t.Errorf("%d threads and %d cores, want %d and %d", got, Cores(), threads, cores)
		}
	}
	first, second := SpareThreads(), SpareThreads()
	expect(cores + spareThreads)
	first()
	expect(cores + spareThreads)
	second()
	expect(cores)
}
