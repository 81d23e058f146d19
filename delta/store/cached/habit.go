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
	volume   int64                // bytes read since the last pause
	lastUse  map[string]time.Time // by column
	wanted   map[string]bool      // lastUse's keys; replaced, never changed
	expected []expectation
	prepared int // how many of expected have been fetched for the columns now wanted
	working  bool
}

type expectation struct {
	file  *reader
	since time.Time
}

func (h *habit) noteRead(length int64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if time.Since(h.lastRead) > lately {
		h.volume, h.lastUse, h.wanted, h.prepared = 0, map[string]time.Time{}, nil, 0
	}
	h.lastRead = time.Now()
	h.volume += length
	h.work()
}

func (h *habit) reading() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return time.Since(h.lastRead) <= lately
}

func (h *habit) horizon() int64 {
	h.mu.Lock()
	defer h.mu.Unlock()
	return min(max(4*h.volume, minHorizon), maxHorizon)
}

// want follows a noteRead.
func (h *habit) want(column string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	_, known := h.lastUse[column]
	if h.lastUse[column] = time.Now(); !known {
		h.wanted, h.prepared = nil, 0
		h.work()
	}
}

func (h *habit) wantedColumns() map[string]bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	oldest := time.Now().Add(-lately)
	maps.DeleteFunc(h.lastUse, func(_ string, used time.Time) bool { return used.Before(oldest) })
	if len(h.wanted) != len(h.lastUse) {
		h.wanted = make(map[string]bool, len(h.lastUse))
		for column := range h.lastUse {
			h.wanted[column] = true
		}
	}
	return h.wanted
}

// expect has file prepared now, and again whenever another column comes to be wanted.
func (h *habit) expect(file *reader) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.expected) == maxExpected {
		h.expected, h.prepared = h.expected[1:], max(h.prepared-1, 0)
	}
	h.expected = append(h.expected, expectation{file, time.Now()})
	h.work()
}

// work prepares the expected files in order, in the background. It needs h.mu.
func (h *habit) work() {
	if h.working || h.prepared == len(h.expected) || time.Since(h.lastRead) > lately {
		return
	}
	h.working = true
	go func() {
		for file := h.next(); file != nil; file = h.next() {
			file.prepare()
		}
	}()
}

func (h *habit) next() *reader {
	h.mu.Lock()
	defer h.mu.Unlock()
	for h.prepared < len(h.expected) {
		e := h.expected[h.prepared]
		if h.prepared++; time.Since(e.since) <= lately {
			return e.file
		}
	}
	h.working = false
	return nil
}
