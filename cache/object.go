package cache

import (
	"context"
	"encoding/binary"
	"io"
)

const (
	// BlockSize is the unit in which objects are fetched and kept.
	BlockSize = 256 << 10
	// blocksPerRequest is enough to outweigh a request's latency. Longer ranges go in parallel.
	blocksPerRequest = 16
	// While fewer than busyBlocks are on their way, requests are shorter, so that
	// the first bytes come over more connections.
	busyBlocks, blocksPerShortRequest = 96, 4
	// maxPrefetches is how many requests of each need may be under way that no reader waits for.
	maxPrefetches = 20
	// maxPendingBlocks bounds the queue behind them. Past it, Prefetch does nothing.
	maxPendingBlocks = 4096
)

// A Fetch streams length bytes of an object, from off, to consume.
type Fetch func(ctx context.Context, off, length int64, consume func(io.Reader) error) error

// Object reads immutable remote bytes through the cache, in blocks. All Objects
// with one key share their blocks and their requests. It is safe for concurrent use.
type Object struct {
	cache *Cache
	id    digest
	size  int64
	fetch Fetch
}

// Object returns a reader for the size bytes that fetch supplies. The key must
// change whenever they would.
func (c *Cache) Object(key string, size int64, fetch Fetch) *Object {
	return &Object{cache: c, id: digestOf("object " + key), size: size, fetch: fetch}
}

// Size returns the object's length.
func (o *Object) Size() int64 { return o.size }

func (o *Object) digest(block int64) digest {
	d := o.id
	binary.LittleEndian.PutUint64(d[:], binary.LittleEndian.Uint64(d[:])+uint64(block))
	return d
}

func (o *Object) blockLen(block int64) int64 { return min(BlockSize, o.size-block*BlockSize) }

// pendingBlock is a block that a request will bring.
type pendingBlock struct {
	request *request
	done    chan struct{}
	err     error
}

// request fetches consecutive blocks.
type request struct {
	first  int64
	blocks []*pendingBlock
	need   need      // guarded by Cache.mu
	raised chan need // has each rise in need
}

// need is how pressing a request is. Each has a queue of its own.
type need int

const (
	later need = iota // for a file that nobody reads yet
	soon              // a reader is heading for it
	now               // a reader waits, so it is never queued
)

// Fill reads all of p from off. The range must lie within the object.
func (o *Object) Fill(ctx context.Context, p []byte, off int64) error {
	if o.cache == nil {
		return o.fetchInto(ctx, p, off)
	}
	end := off + int64(len(p))
	var pending map[int64]*pendingBlock
	for len(p) > 0 {
		block, within := off/BlockSize, off%BlockSize
		part := p[:min(int64(len(p)), BlockSize-within)]
		if pending[block] == nil && !o.copyCached(part, block, within) {
			o.cache.misses.Add(1)
			pending = o.request(off, min(end, off+o.cache.Window()), now)
			if pending[block] == nil && !o.copyCached(part, block, within) {
				return o.fetchInto(ctx, p, off) // the cache is closed, or loses blocks at once
			}
		}
		if b := pending[block]; b != nil {
			select {
			case <-ctx.Done():
				return ctx.Err()
			case <-b.done:
			}
			if b.err != nil {
				return b.err
			}
			if !o.copyCached(part, block, within) {
				return o.fetchInto(ctx, p, off)
			}
		}
		p, off = p[len(part):], off+int64(len(part))
	}
	return nil
}

func (o *Object) fetchInto(ctx context.Context, p []byte, off int64) error {
	return o.fetch(ctx, off, int64(len(p)), func(body io.Reader) error {
		_, err := io.ReadFull(body, p)
		return err
	})
}

func (o *Object) copyCached(p []byte, block, within int64) bool {
	c, d := o.cache, o.digest(block)
	for _, tier := range [...]*memory{c.recent, c.memory} {
		if e, ok := tier.get(d); ok && e.copyTo(p, within) {
			c.memoryHits.Add(1)
			return true
		}
	}
	if int64(len(p)) == o.blockLen(block) { // no other part of it is left to keep
		_, ok := c.disk.get(d, p)
		if ok {
			c.diskHits.Add(1)
		}
		return ok
	}
	if !c.disk.has(d, o.blockLen(block)) {
		return false
	}
	e := newBlock(o.blockLen(block))
	if _, ok := c.disk.get(d, e.data); !ok {
		e.release()
		return false
	}
	c.diskHits.Add(1)
	copy(p, e.data[within:])
	c.recent.add(d, e)
	return true
}

// Window returns how many bytes can be fetched ahead of a reader without being
// evicted before it comes to them.
func (c *Cache) Window() int64 {
	if c == nil {
		return 0
	}
	room := c.memory.limit
	if c.disk != nil && !c.disk.failing.Load() {
		room = max(room, c.disk.quota.limit)
	}
	return min(room/4, 512<<20)
}

// Prefetch starts to fetch a range into the cache, and returns at once. It is
// only a hint: errors are left for a read to meet.
func (o *Object) Prefetch(off, length int64) { o.prefetch(off, length, soon) }

// Anticipate is Prefetch for an object that isn't being read yet. It holds up no Prefetch.
func (o *Object) Anticipate(off, length int64) { o.prefetch(off, length, later) }

func (o *Object) prefetch(off, length int64, n need) {
	if o.cache != nil && length > 0 {
		o.request(max(off, 0), min(off+min(length, o.cache.Window()), o.size), n)
	}
}

func (c *Cache) inMemory(d digest) bool { return c.recent.has(d) || c.memory.has(d) }

// Cached reports whether reading a range is likely to need no request.
func (o *Object) Cached(off, length int64) bool {
	return o.cache != nil && len(o.missing(off, min(off+length, o.size))) == 0
}

func (o *Object) missing(off, end int64) (blocks []int64) {
	for block := off / BlockSize; off < end && block*BlockSize < end; block++ {
		if d := o.digest(block); !o.cache.inMemory(d) && !o.cache.disk.has(d, o.blockLen(block)) {
			blocks = append(blocks, block)
		}
	}
	return blocks
}

// request sees to it that the blocks from off to end are cached or on their way.
// For a caller that needs them now, it returns those on their way.
func (o *Object) request(off, end int64, n need) map[int64]*pendingBlock {
	c := o.cache
	missing := o.missing(off, end)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.background.Err() != nil || n != now && len(c.blocks) > maxPendingBlocks {
		return nil
	}
	pending := map[int64]*pendingBlock{}
	var started []*request
	var r *request
	for _, block := range missing {
		d := o.digest(block)
		b := c.blocks[d]
		if b == nil {
			if c.inMemory(d) { // it arrived since the first look
				continue
			}
			if r == nil || r.first+int64(len(r.blocks)) != block || len(r.blocks) == blocksPerRequest ||
				len(r.blocks) == blocksPerShortRequest && len(c.blocks) < busyBlocks {
				r = &request{first: block, need: n, raised: make(chan need, now)}
				started = append(started, r)
			}
			b = &pendingBlock{request: r, done: make(chan struct{})}
			r.blocks = append(r.blocks, b)
			c.blocks[d] = b
		}
		if b.request.need < n {
			b.request.need = n
			b.request.raised <- n
		}
		if n == now {
			pending[block] = b
		}
	}
	for _, r := range started {
		c.running.Go(func() { o.transfer(r, n) })
	}
	return pending
}

// admit waits for a request's turn, which lasts until done is called.
func (c *Cache) admit(r *request, n need) (done func()) {
	for n != now {
		select {
		case n = <-r.raised:
		case <-c.background.Done():
			n = now
		case c.slots[n] <- struct{}{}:
			return func() { <-c.slots[n] }
		}
	}
	return func() {}
}

// transfer runs a request, and hands over each block as it arrives. It belongs
// to no reader, so one that gives up takes nothing from the others.
func (o *Object) transfer(r *request, n need) {
	c := o.cache
	defer c.admit(r, n)()
	arrived := 0
	settle := func(err error) {
		c.mu.Lock()
		delete(c.blocks, o.digest(r.first+int64(arrived)))
		c.mu.Unlock()
		r.blocks[arrived].err = err
		close(r.blocks[arrived].done)
		arrived++
	}
	off := r.first * BlockSize
	err := o.fetch(c.background, off, min(int64(len(r.blocks))*BlockSize, o.size-off), func(body io.Reader) error {
		for arrived < len(r.blocks) {
			block := r.first + int64(arrived)
			e := newBlock(o.blockLen(block))
			if _, err := io.ReadFull(body, e.data); err != nil {
				e.release()
				return err
			}
			if d := o.digest(block); c.disk.put(d, e.data) {
				c.recent.add(d, e)
			} else {
				c.memory.add(d, e)
			}
			settle(nil)
		}
		return nil
	})
	for arrived < len(r.blocks) {
		settle(err)
	}
}
