package cache

import "sync"

const (
	// streamCount is how many interleaved sequential readers are told apart.
	streamCount = 8
	// streamSlack is how far out of order a stream's reads may come. The kernel
	// sends several at once.
	streamSlack = 1 << 20
	// growth is how many bytes are fetched ahead for each that a stream has read.
	growth = 32
	// maxReadAhead is how far ahead of one stream to fetch.
	maxReadAhead = 64 << 20
)

// ReadAhead spots sequential readers of one object, and says how far to fetch
// ahead of each: the longer it has run, the further. Its zero value is ready,
// and it is safe for concurrent use.
type ReadAhead struct {
	mu      sync.Mutex
	streams [streamCount]Stream
	oldest  int
}

// Stream is a run of consecutive reads.
type Stream struct {
	Start, End int64
	reads      int
	fetched    int64 // the end of what was advised
}

// Observe records a read. If it continues a stream that is running short of
// fetched bytes, Observe returns the range to fetch next. limit gives the offset
// at which a stream is expected to stop.
func (r *ReadAhead) Observe(off, length int64, limit func(Stream) int64) (aheadOff, aheadLength int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	s := r.streamAt(off)
	s.End = max(s.End, off+length)
	s.reads++
	if s.reads < 2 {
		return 0, 0
	}
	window := min(growth*(s.End-s.Start), maxReadAhead)
	from, to := max(s.fetched, s.End), min(s.End+window, limit(*s))
	// Waiting until much of the window is used keeps requests large.
	if to <= from || from-s.End > window/2 {
		return 0, 0
	}
	s.fetched = to
	return from, to - from
}

func (r *ReadAhead) streamAt(off int64) *Stream {
	for i := range r.streams {
		s := &r.streams[i]
		if slack := min(streamSlack, s.End-s.Start); s.reads > 0 && off >= s.End-slack && off <= s.End+slack {
			return s
		}
	}
	s := &r.streams[r.oldest]
	r.oldest = (r.oldest + 1) % streamCount
	*s = Stream{Start: off, End: off}
	return s
}
