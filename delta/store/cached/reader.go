package cached

import (
	"context"
	"maps"
	"sync"

	"deltafs/cache"
	"deltafs/delta/store"
)

const (
	// smallFile is the size up to which one request for everything beats choosing.
	smallFile = 1 << 20
	// tailSize covers most footers.
	tailSize = 64 << 10
	// spill is how far past what a program asks for the kernel may read.
	spill = 1 << 20
	// brush is how much of that may share a request with what the program waits for.
	brush = 512 << 10
	// opening is how much a read from the head of a chunk must take to show that it is wanted.
	opening  = 128 << 10
	pageSize = 4 << 10
	// headOfChunk is how much of a chunk is fetched unasked. Read-ahead brings the rest.
	headOfChunk = 16 << 20
	// worthFetching is how much gathers at the horizon before it is requested.
	worthFetching = 4 << 20
)

// reader is one open file.
type reader struct {
	opener *opener
	id     string
	object *cache.Object
	habit  *habit
	ahead  cache.ReadAhead

	mu        sync.Mutex
	demanded  map[int]int64 // bytes read of each chunk, until they show that its column is wanted
	requested map[int]int64 // bytes already prefetched of each chunk
}

var _ store.Prefetcher = (*reader)(nil)

func (r *reader) Size() int64                { return r.object.Size() }
func (r *reader) Close() error               { return nil }
func (r *reader) Prefetch(off, length int64) { r.object.Prefetch(off, length) }

func (r *reader) ReadAt(ctx context.Context, p []byte, off int64) (int, error) {
	end := off + int64(len(p))
	// Work that the cache can serve makes no request, not even a speculative one.
	cold := off >= 0 && len(p) > 0 && r.habit.noteAccess(func() bool { return !r.object.Cached(off, end-off) })
	// A read that reaches the end is most likely for the footer, and says nothing of what follows.
	if cold && end < r.Size()-8 {
		r.observe(ctx, off, end)
	}
	return r.read(ctx, p, off)
}

func (r *reader) read(ctx context.Context, p []byte, off int64) (int, error) {
	return store.ReadWithin(p, off, r.Size(), func(p []byte) error { return r.object.Fill(ctx, p, off) })
}

// observe starts the prefetching that a read calls for.
func (r *reader) observe(ctx context.Context, off, end int64) {
	alone := r.habit.noteData(r, end-off)
	if r.Size() <= smallFile {
		r.object.Prefetch(0, r.Size())
		return
	}
	l := r.layout(ctx)
	first := l.after(off)
	if r.noteDemand(l, first, off, end) {
		r.fetchWanted(l, l[first].group, r.habit.horizon(), r.object.Prefetch)
	}
	r.object.Prefetch(r.ahead.Observe(off, end-off, func(s cache.Stream) int64 {
		// A program that copies the file starts at its head and runs across chunks.
		// One that picks columns stops where its chunk does.
		switch current := l.after(max(s.Start, s.End-spill)); {
		case current == len(l), s.Start == 0 && current > 0:
			return r.Size()
		case s.Start == 0 && alone: // it could be either, and a wrong guess is made only once
			return min(max(l[current].end, headOfChunk), r.Size())
		default:
			return l[current].end
		}
	}))
}

// noteDemand reports whether the read shows that more is wanted: all of another
// chunk, or the head of one that reads of its neighbour run into.
func (r *reader) noteDemand(l layout, first int, off, end int64) (shown bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.demanded == nil {
		r.demanded = map[int]int64{}
	}
	for i := first; i < len(l) && l[i].off < end; i++ {
		enough, before := min((l[i].end-l[i].off+1)/2, spill), r.demanded[i]
		r.demanded[i] += min(end, l[i].end) - max(off, l[i].off)
		aimed := off <= l[i].off && l[i].off < off+pageSize
		switch {
		case before >= enough:
		case r.demanded[i] >= enough, aimed && r.demanded[i] >= opening:
			r.habit.want(need{l[i].column, headOfChunk})
			r.demanded[i], shown = enough, true
		case off < l[i].off && !aimed:
			r.habit.want(need{l[i].column, brush})
			shown = true
		}
	}
	return shown
}

// fetchWanted prefetches the wanted columns, from one chunk on, up to a number of bytes.
func (r *reader) fetchWanted(l layout, from int, budget int64, fetch func(off, length int64)) {
	var off, end int64
	for _, c := range r.claimWanted(l, from, min(budget, r.opener.cache.Window())) {
		if c.off > end+cache.BlockSize || end == 0 { // near neighbours share a request
			fetch(off, end-off)
			off = c.off
		}
		end = c.end
	}
	fetch(off, end-off)
}

// claimWanted returns the wanted parts of chunks that it hasn't returned before.
func (r *reader) claimWanted(l layout, from int, budget int64) (parts []chunk) {
	wanted := r.habit.wantedColumns()
	r.mu.Lock()
	defer r.mu.Unlock()
	fresh, freshBytes := map[int]int64{}, int64(0)
	for i := from; i < len(l) && budget > 0; i++ {
		size := min(l[i].end-l[i].off, wanted[l[i].column])
		if budget -= size; size > r.requested[i] {
			parts = append(parts, chunk{off: l[i].off, end: l[i].off + size})
			fresh[i], freshBytes = size, freshBytes+size
		}
	}
	if budget <= 0 && freshBytes < worthFetching {
		return nil
	}
	if r.requested == nil {
		r.requested = map[int]int64{}
	}
	maps.Copy(r.requested, fresh)
	return parts
}

func (r *reader) Anticipate() { r.habit.expect(expectation{file: r}) }

func (r *reader) AnticipateFooter() { r.habit.expect(expectation{file: r, footerOnly: true}) }

// prepare fetches the start of what files that aren't open yet will be asked for.
func prepare(files []expectation) {
	for _, e := range files {
		if r := e.file; !e.footerOnly && r.Size() <= smallFile {
			r.object.Anticipate(0, r.Size())
		} else {
			r.object.Prefetch(r.Size()-tailSize, tailSize)
		}
	}
	for _, e := range files {
		if r := e.file; !e.footerOnly && r.Size() > smallFile {
			r.fetchWanted(r.layout(context.Background()), 0, min(r.habit.horizon(), store.AnticipatedBytes), r.object.Anticipate)
		}
	}
}
