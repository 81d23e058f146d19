package cached

import (
	"maps"
	"sync"
	"time"
)

const (
	// lately is how long a column stays wanted after its last use, and a file expected.
	lately = 5 * time.Second
	// maxExpected bounds the files that wait for a habit to show.
	maxExpected = 256
	// The horizon grows between these with the amount read, so a glance fetches little.
	minHorizon, maxHorizon = 8 << 20, 64 << 20
)

// habit is how a table's files have been read lately.
type habit struct {
	mu       sync.Mutex
	lastRead time.Time
	cold     bool    // a read has missed the cache since the last pause
	volume   int64   // bytes of data read since then
	only     *reader // the file that they are all of, if there is one
	lastUse  map[need]time.Time
	wanted   map[string]int64 // the most bytes in lastUse, by column; replaced, never changed
	expected []expectation
	prepared int // how many of expected have been fetched for the columns now wanted
	working  bool
}

// need is so many bytes from the head of each of a column's chunks.
type need struct {
	column string
	bytes  int64
}

type expectation struct {
	file       *reader
	footerOnly bool
	since      time.Time
}

// noteAccess records a read of any kind, and reports whether the table is cold.
func (h *habit) noteAccess(misses func() bool) bool {
	h.mu.Lock()
	if time.Since(h.lastRead) > lately {
		h.cold, h.volume, h.lastUse, h.wanted = false, 0, map[need]time.Time{}, nil
	}
	h.lastRead = time.Now()
	cold := h.cold
	h.mu.Unlock()
	if cold || !misses() {
		return cold
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.cold = true
	h.work()
	return true
}

// noteData reports whether all the data read since the last pause is of this one open file.
func (h *habit) noteData(file *reader, length int64) (alone bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.volume += length; h.volume == length { // until now, only footers were wanted
		h.prepared, h.only = 0, file
		h.work()
	} else if h.only != file {
		h.only = nil
	}
	return h.only == file
}

func (h *habit) horizon() int64 {
	h.mu.Lock()
	defer h.mu.Unlock()
	return min(max(4*h.volume, minHorizon), maxHorizon)
}

// want follows a noteAccess.
func (h *habit) want(n need) {
	h.mu.Lock()
	defer h.mu.Unlock()
	_, known := h.lastUse[n]
	if h.lastUse[n] = time.Now(); !known {
		h.wanted, h.prepared = nil, 0
		h.work()
	}
}

func (h *habit) wantedColumns() map[string]int64 {
	h.mu.Lock()
	defer h.mu.Unlock()
	oldest, before := time.Now().Add(-lately), len(h.lastUse)
	maps.DeleteFunc(h.lastUse, func(_ need, used time.Time) bool { return used.Before(oldest) })
	if h.wanted == nil || len(h.lastUse) < before {
		h.wanted = make(map[string]int64, len(h.lastUse))
		for n := range h.lastUse {
			h.wanted[n.column] = max(h.wanted[n.column], n.bytes)
		}
	}
	return h.wanted
}

// expect has a file prepared now, and again whenever another column comes to be wanted.
func (h *habit) expect(e expectation) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.expected) == maxExpected {
		h.expected, h.prepared = h.expected[1:], max(h.prepared-1, 0)
	}
	e.since = time.Now()
	h.expected = append(h.expected, e)
	h.work()
}

// work prepares the expected files in order, in the background. It needs h.mu.
func (h *habit) work() {
	if h.working || !h.cold || time.Since(h.lastRead) > lately {
		return
	}
	h.working = true
	go func() {
		for files := h.next(); files != nil; files = h.next() {
			prepare(files)
		}
	}()
}

func (h *habit) next() (files []expectation) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, e := range h.expected[h.prepared:] {
		if time.Since(e.since) <= lately {
			e.footerOnly = e.footerOnly || h.volume == 0
			files = append(files, e)
		}
	}
	h.prepared, h.working = len(h.expected), files != nil
	return files
}
