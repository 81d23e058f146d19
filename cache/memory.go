package cache

import (
	"math"
	"runtime"
	"runtime/debug"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

const (
	// entryOverhead is about what an entry costs beyond its bytes.
	entryOverhead = 200
	// idleAfter is how long the memory tier goes unused before it is given back.
	idleAfter = 2 * time.Minute
)

// entry holds bytes in memory.
type entry struct {
	// A pooled entry's buffer is reused after eviction, so it is only ever copied
	// from, under mu. Any other entry's data never changes.
	pooled bool
	mu     sync.RWMutex
	data   []byte
}

func (e *entry) cost() int64 { return int64(cap(e.data)) + entryOverhead }

// copyTo copies from off, unless the entry has just been evicted.
func (e *entry) copyTo(p []byte, off int64) bool {
	e.mu.RLock()
	defer e.mu.RUnlock()
	if e.data != nil {
		copy(p, e.data[off:])
	}
	return e.data != nil
}

func (e *entry) release() {
	if e.pooled {
		e.mu.Lock()
		defer e.mu.Unlock()
		blockPool.Put((*[BlockSize]byte)(e.data[:BlockSize]))
		e.data = nil
	}
}

var blockPool = sync.Pool{New: func() any { return new([BlockSize]byte) }}

// newBlock returns an entry with room for size bytes.
func newBlock(size int64) *entry {
	if size < BlockSize/2 {
		return &entry{data: make([]byte, size)}
	}
	return &entry{pooled: true, data: blockPool.Get().(*[BlockSize]byte)[:size]}
}

// memory evicts the least recently used entries to stay within a number of bytes.
type memory struct {
	limit int64

	mu      sync.Mutex
	entries *simplelru.LRU[digest, *entry]
	used    int64
	active  bool        // used since idle last fired
	idle    *time.Timer // nil while nothing is held
}

func newMemory(limit int64) *memory {
	m := &memory{limit: limit}
	m.entries, _ = simplelru.NewLRU(math.MaxInt, func(_ digest, e *entry) { // fails only for a size below 1
		m.used -= e.cost()
		e.release()
	})
	return m
}

func (m *memory) get(d digest) (*entry, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.active = true
	return m.entries.Get(d)
}

func (m *memory) has(d digest) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.entries.Contains(d)
}

// add takes ownership of e.
func (m *memory) add(d digest, e *entry) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if e.cost() > m.limit || m.entries.Contains(d) {
		e.release()
		return
	}
	for m.used+e.cost() > m.limit {
		m.entries.RemoveOldest()
	}
	m.used += e.cost()
	m.entries.Add(d, e)
	m.active = true
	if m.idle == nil {
		m.idle = time.AfterFunc(idleAfter, m.dropIfIdle)
	}
}

func (m *memory) dropIfIdle() {
	m.mu.Lock()
	if m.active && m.idle != nil {
		m.active = false
		m.idle.Reset(idleAfter)
		m.mu.Unlock()
		return
	}
	m.mu.Unlock()
	m.close()
	runtime.GC() // a pool keeps its buffers through one collection
	debug.FreeOSMemory()
}

func (m *memory) size() int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.used
}

// close empties the tier, which stays usable.
func (m *memory) close() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.entries.Purge()
	if m.idle != nil {
		m.idle.Stop()
		m.idle = nil
	}
}
