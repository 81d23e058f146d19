package ahead

import (
	"os"
	"runtime"
	"sync"
)

const spareThreads = 2

var spare struct {
	sync.Mutex
	users int
}

// Cores is how many pieces of work can compute at once.
func Cores() int {
	spare.Lock()
	defer spare.Unlock()
	return max(runtime.GOMAXPROCS(0)-spareThreads*min(spare.users, 1), 1)
}

// SpareThreads lets a few more threads run than there are Cores, until done is
// called. It is for work that fills the cores while a mount serves its results: a
// goroutine that waits for the kernel keeps its place until the runtime notices,
// which can take 10 ms. Work that waits for its slowest part is better off without.
func SpareThreads() (done func()) {
	addSpareUser(1)
	return func() { addSpareUser(-1) }
}

func addSpareUser(n int) {
	spare.Lock()
	defer spare.Unlock()
	switch {
	case spare.users+n == 0 && os.Getenv("GOMAXPROCS") == "":
		runtime.SetDefaultGOMAXPROCS() // which follows a container's limit again
	case spare.users == 0, spare.users+n == 0:
		runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + n*spareThreads)
	}
	spare.users += n
}
