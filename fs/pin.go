package fs

import (
	"hash/maphash"
	"slices"
	"strings"
	"sync"
	"time"

	"deltafs/export"
)

// A reader of @latest lists many directories and then opens what it found, and
// must get one version throughout. A poller does the same over and over, and must
// get new ones. Nothing tells a filesystem where one pass ends, so pins infer it:
// a listing belongs to a walk that its process has under way if
//
//   - the walk has listed the parent more often than this directory (descent);
//   - the walk was active a moment ago, and has been neither here nor below
//     (the next of several partitions named by the caller); or
//   - the thread that listed it a moment ago lists it again, and has neither read
//     nor written anything since (globs list once for files, once for directories).
//
// Any other listing begins a new walk, on the newest version. docs/semantics.md
// states the same rules for users.
const (
	descentWindow = 10 * time.Minute
	siblingWindow = time.Second
	repeatWindow  = 500 * time.Millisecond
	// maxRepeats ends the walk of a poller that does nothing but list. It is even,
	// so that it doesn't part the two listings of a glob.
	maxRepeats = 4
	// nameLife is how long a listed name stays openable once it is superseded.
	nameLife = time.Hour
	// maxWalks bounds the walks kept for one process; each thread has at most one.
	maxWalks = 256
	// maxSearched bounds the versions of other threads that a lookup tries.
	maxSearched = 4
)

// pins is what a table remembers about the readers of @latest.
type pins struct {
	mu    sync.Mutex
	walks map[process][]*walk // newest first
	files map[filePinKey]*filePin
	swept time.Time
	names listedNames
}

// walk is one pass over @latest, pinned to a version.
type walk struct {
	version head
	thread  thread // that began it
	depth   int    // of the directory where it began
	listed  map[string]listings
	used    time.Time
	last    step
	opened  bool // a file that it listed, since the last step
	reading bool // the same, at any time
}

// listings counts how often a walk listed a directory.
type listings struct{ all, own int }

// step is one listing.
type step struct {
	process process
	thread  thread
	calls   uint64 // the thread's ioCalls
	dir     string
}

func depthOf(dir string) int {
	if dir == "" {
		return 0
	}
	return strings.Count(dir, "/") + 1
}

func (w *walk) includes(s step, now time.Time) bool {
	idle, here := now.Sub(w.used), w.listed[s.dir]
	if s.dir != "" {
		parent := w.listed[s.dir[:max(0, strings.LastIndexByte(s.dir, '/'))]]
		if here.all < parent.all && idle < descentWindow {
			return true
		}
		// Another thread may have taken this walk's turn for a query of its own.
		if s.thread == w.thread && here.own < parent.own && idle < siblingWindow {
			return true
		}
	}
	if here.all == 0 {
		return depthOf(s.dir) >= w.depth && idle < siblingWindow
	}
	silent := s.thread == w.last.thread && s.calls == w.last.calls && !w.opened
	return silent && (!w.reading || s.dir == w.last.dir) && idle < repeatWindow && here.all < maxRepeats
}

func (w *walk) take(s step, now time.Time) {
	count := w.listed[s.dir]
	count.all++
	if s.thread == w.thread {
		count.own++
	}
	w.listed[s.dir] = count
	w.used, w.last, w.opened = now, s, false
}

// candidates returns the walks that a thread may be working on: its own, then
// its process's newest, which a pool of workers may share. It needs p.mu.
func (p *pins) candidates(reader process, caller thread) []*walk {
	walks := p.walks[reader]
	if i := slices.IndexFunc(walks, func(w *walk) bool { return w.thread == caller }); i > 0 {
		return []*walk{walks[i], walks[0]}
	}
	return walks[:min(1, len(walks))]
}

// continueWalk returns the version of the walk that s belongs to, if any.
func (p *pins) continueWalk(s step) (head, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	for _, w := range p.candidates(s.process, s.thread) {
		if w.includes(s, now) {
			w.take(s, now)
			return w.version, true
		}
	}
	return head{}, false
}

func (p *pins) beginWalk(s step, h head) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	p.sweep(now)
	w := &walk{version: h, thread: s.thread, depth: depthOf(s.dir), listed: map[string]listings{}}
	w.take(s, now)
	others := slices.DeleteFunc(p.walks[s.process], func(w *walk) bool { return w.thread == s.thread })
	p.walks[s.process] = slices.Insert(others[:min(len(others), maxWalks-1)], 0, w)
}

// versionsListed returns the versions in which a process has listed dir, the
// caller's own first and then the newest.
func (p *pins) versionsListed(reader process, caller thread, dir string) []head {
	p.mu.Lock()
	defer p.mu.Unlock()
	var versions []head
	for _, w := range p.walks[reader] {
		switch {
		case w.listed[dir].all == 0 || time.Since(w.used) > nameLife:
		case w.thread == caller:
			versions = slices.Insert(versions, 0, w.version)
		case len(versions) < maxSearched && !slices.Contains(versions, w.version):
			versions = append(versions, w.version)
		}
	}
	return versions
}

// fileUsed keeps alive the walk that may have led a process to a file in dir,
// which it has opened or closed.
func (p *pins) fileUsed(reader process, dir string, opened bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, w := range p.walks[reader] {
		if w.listed[dir].all > 0 {
			w.used, w.opened, w.reading = time.Now(), w.opened || opened, w.reading || opened
			return
		}
	}
}

// sweep forgets readers that have exited or gone quiet. It needs p.mu.
func (p *pins) sweep(now time.Time) {
	if p.walks == nil {
		p.walks, p.files = map[process][]*walk{}, map[filePinKey]*filePin{}
	}
	if now.Sub(p.swept) < siblingWindow {
		return
	}
	p.swept = now
	for reader, walks := range p.walks {
		p.walks[reader] = slices.DeleteFunc(walks, func(w *walk) bool { return now.Sub(w.used) > nameLife })
		if len(p.walks[reader]) == 0 || reader.exited() {
			delete(p.walks, reader)
		}
	}
	for key, pin := range p.files {
		if pin.open == 0 && now.Sub(pin.used) > descentWindow || key.process.exited() {
			delete(p.files, key)
		}
	}
}

// listedNames remembers the last version in which each name was listed under
// @latest, so that one process can open what another one found. It keeps hashes:
// a collision costs a lookup in the wrong version, which finds nothing.
type listedNames struct {
	mu          sync.Mutex
	now, before map[uint64]head
	began       time.Time // when now did
}

// maxListedNames bounds each half of listedNames.
const maxListedNames = 2 << 20

func hashName(dir, name string) uint64 {
	return maphash.Comparable(inodeSeeds[0], [2]string{dir, name})
}

// rotate needs l.mu.
func (l *listedNames) rotate() {
	if age := time.Since(l.began); age > nameLife || len(l.now) >= maxListedNames {
		l.now, l.before, l.began = map[uint64]head{}, l.now, time.Now()
		if age > 2*nameLife {
			l.before = nil
		}
	}
}

func (l *listedNames) add(h head, dir string, entries []export.Entry) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.rotate()
	for _, e := range entries {
		l.now[hashName(dir, e.Name)] = h
	}
}

func (l *listedNames) lastListed(dir, name string) (head, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.rotate()
	key := hashName(dir, name)
	h, ok := l.now[key]
	if !ok {
		h, ok = l.before[key]
	}
	return h, ok
}
