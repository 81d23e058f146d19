package main

import (
	"os"
	"runtime/debug"
	"runtime/metrics"
	"sync"
)

// By default the heap doubles between collections. Column buffers hold no
// pointers, so collecting them more often costs little, and keeps a large commit
// close to the memory that it budgets for.
const (
	thriftyGCPercent = 30
	thriftyBytes     = 128 << 20 // of input
	thriftyHeap      = 96 << 20  // which a small input can reach if it is wide
)

var thrift struct {
	sync.Mutex
	users, usual int
}

// thrifty wraps a progress callback so that, if the work turns out to be large,
// garbage is collected eagerly until done is called. GOGC overrides it.
func thrifty(progress func(done, total int64)) (wrapped func(done, total int64), done func()) {
	var once sync.Once
	joined := false
	wrapped = func(done, total int64) {
		if total >= thriftyBytes || liveHeap() >= thriftyHeap {
			once.Do(func() {
				if joined = os.Getenv("GOGC") == ""; joined {
					addThriftyUser(1)
				}
			})
		}
		progress(done, total)
	}
	return wrapped, func() {
		if once.Do(func() {}); joined {
			addThriftyUser(-1)
		}
	}
}

func liveHeap() uint64 {
	sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

func addThriftyUser(n int) {
	thrift.Lock()
	defer thrift.Unlock()
	if thrift.users == 0 {
		thrift.usual = debug.SetGCPercent(thriftyGCPercent)
	}
	if thrift.users += n; thrift.users == 0 {
		debug.SetGCPercent(thrift.usual)
	}
}
