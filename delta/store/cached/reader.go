package cached

import (
	"context"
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
	spill = 512 << 10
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
	requested map[int]bool  // chunks already prefetched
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

// noteDemand reports whether the read shows that another chunk is wanted, rather
// than brushed by a read of its neighbour.
func (r *reader) noteDemand(l layout, first int, off, end int64) (shown bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.demanded == nil {
		r.demanded = map[int]int64{}
	}
	for i := first; i < len(l) && l[i].off < end; i++ {
		enough, before := min((l[i].end-l[i].off+1)/2, spill), r.demanded[i]
		r.demanded[i] += min(end, l[i].end) - max(off, l[i].off)
		if before < enough && r.demanded[i] >= enough {
			r.habit.want(l[i].column)
			shown = true
		}
	}
	return shown
}

// fetchWanted prefetches the wanted columns, from one chunk on, up to a number of bytes.
func (r *reader) fetchWanted(l layout, from int, budget int64, fetch func(off, length int64)) {
	wanted := r.habit.wantedColumns()
	budget = min(budget, r.opener.cache.Window())
	r.mu.Lock()
	var fresh []int
	var freshBytes int64
	for i := from; i < len(l) && budget > 0; i++ {
		if wanted[l[i].column] {
			size := min(l[i].end-l[i].off, headOfChunk)
			if budget -= size; !r.requested[i] {
				fresh, freshBytes = append(fresh, i), freshBytes+size
			}
		}
	}
	if budget <= 0 && freshBytes < worthFetching {
		fresh = nil
	}
	if r.requested == nil {
		r.requested = map[int]bool{}
	}
	for _, i := range fresh {
		r.requested[i] = true
	}
	r.mu.Unlock()

	var off, end int64
	for _, i := range fresh {
		if l[i].off > end+cache.BlockSize || end == 0 { // near neighbours share a request
			fetch(off, end-off)
			off = l[i].off
		}
		end = min(l[i].end, l[i].off+headOfChunk)
	}
	fetch(off, end-off)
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
