// Package cache keeps immutable bytes in bounded memory and on bounded disk, and
// reads remote objects through that, ahead of need.
//
// A key's bytes never change, so nothing is ever invalidated. Any entry may be
// lost at any time: to eviction, damage or a full disk. None is ever returned wrong.
package cache

import (
	"context"
	"crypto/sha256"
	"fmt"
	"sync"
	"sync/atomic"
)

// Options bound a cache, in bytes. Zero turns that tier off.
type Options struct {
	Disk   int64 // shared by all processes that use the directory
	Memory int64
}

// Cache is safe for concurrent use, and its directory for use by many processes.
// A nil *Cache works, and keeps nothing. Callers must not change the bytes that
// they put in or get out.
type Cache struct {
	memory *memory
	disk   *disk // nil if there is none
	// recent is the small share of memory for blocks that are on disk too. Reading
	// one back from the kernel's cache costs less than growing the heap to hold it.
	recent *memory

	background context.Context // ends at Close
	stop       context.CancelFunc
	running    sync.WaitGroup     // block transfers
	slots      [now]chan struct{} // one token for each prefetch under way

	fills Flights[digest, []byte]

	mu     sync.Mutex
	blocks map[digest]*pendingBlock

	memoryHits, diskHits, misses atomic.Int64
}

// digest stands for a key. It is too long to collide, by chance or by design.
type digest [20]byte

func digestOf(key string) digest {
	sum := sha256.Sum256([]byte(key))
	return digest(sum[:len(digest{})])
}

// Open returns a cache that keeps its files under dir, creating it if need be.
func Open(dir string, opts Options) (*Cache, error) {
	c := &Cache{
		memory: newMemory(opts.Memory - opts.Memory/8),
		recent: newMemory(opts.Memory / 8),
		slots:  [now]chan struct{}{make(chan struct{}, maxPrefetches), make(chan struct{}, maxPrefetches)},
		blocks: map[digest]*pendingBlock{},
	}
	if opts.Disk > 0 {
		var err error
		if c.disk, err = openDisk(dir, opts.Disk); err != nil {
			return nil, fmt.Errorf("cache directory %s: %w; choose another with --cache-dir", dir, err)
		}
	}
	c.background, c.stop = context.WithCancel(context.Background())
	return c, nil
}

// Close stops prefetching and releases the cache's files.
func (c *Cache) Close() error {
	if c == nil {
		return nil
	}
	c.mu.Lock()
	c.stop()
	c.mu.Unlock()
	c.running.Wait()
	c.memory.close()
	c.recent.close()
	return c.disk.close()
}

// Lookup returns key's bytes if they are cached.
func (c *Cache) Lookup(key string) ([]byte, bool) {
	if c == nil {
		return nil, false
	}
	return c.lookup(digestOf(key))
}

func (c *Cache) lookup(d digest) ([]byte, bool) {
	if e, ok := c.memory.get(d); ok {
		c.memoryHits.Add(1)
		return e.data, true
	}
	data, ok := c.disk.get(d, nil)
	if !ok {
		c.misses.Add(1)
		return nil, false
	}
	c.diskHits.Add(1)
	c.memory.add(d, &entry{data: data})
	return data, true
}

// Put stores data under key, as far as there is room.
func (c *Cache) Put(key string, data []byte) {
	if c != nil {
		c.put(digestOf(key), data)
	}
}

func (c *Cache) put(d digest, data []byte) {
	c.memory.add(d, &entry{data: data})
	c.disk.put(d, data)
}

// Get returns key's bytes, from compute if they aren't cached. Concurrent misses
// share one call, which is cancelled only when all of them are. Errors aren't kept.
func (c *Cache) Get(ctx context.Context, key string, compute func(context.Context) ([]byte, error)) ([]byte, error) {
	if c == nil {
		return compute(ctx)
	}
	d := digestOf(key)
	if e, ok := c.memory.get(d); ok {
		c.memoryHits.Add(1)
		return e.data, nil
	}
	return c.fills.Do(ctx, context.WithoutCancel(ctx), d, func(ctx context.Context) ([]byte, error) {
		if data, cached := c.lookup(d); cached {
			return data, nil
		}
		data, err := compute(ctx)
		if err == nil {
			c.put(d, data)
		}
		return data, err
	})
}

// Stats counts a cache's work since Open.
type Stats struct {
	MemoryHits, DiskHits, Misses int64
	Damaged                      int64 // entries that failed their checksum
	WriteFailures                int64 // entries that the disk didn't take
	MemoryBytes, DiskBytes       int64 // held now
}

// Stats returns the current counts.
func (c *Cache) Stats() Stats {
	if c == nil {
		return Stats{}
	}
	s := Stats{MemoryHits: c.memoryHits.Load(), DiskHits: c.diskHits.Load(), Misses: c.misses.Load(), MemoryBytes: c.memory.size() + c.recent.size()}
	if c.disk != nil {
		s.Damaged, s.WriteFailures, s.DiskBytes = c.disk.damaged.Load(), c.disk.failures.Load(), c.disk.quota.used()
	}
	return s
}
