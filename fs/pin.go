package fs

import (
	"slices"
	"strings"
	"sync"
	"time"
)

// A reader of @latest lists many directories and then opens what it found, and
// must get one version throughout. A poller does the same over and over, and must
// get new ones. Nothing tells a filesystem where one pass ends, so pins infer it:
// a listing belongs to a walk that its process has under way if
//
//   - the walk has listed the parent more often than this directory (descent);
//   - the walk is active, or was a moment ago, and has been neither here nor below
//     (the next of several partitions named by the caller); or
//   - the thread that listed it a moment ago lists it again, and has neither read
//     nor written anything since (globs list once for files, once for directories).
//
// Any other listing begins a new walk, on the newest version. So does one of the
// last two kinds if the process may have had a commit made meanwhile (see pause).
// docs/semantics.md states the same rules for users.
const (
	descentWindow = 10 * time.Minute
	siblingWindow = time.Second
	// maxRepeats ends the walk of a poller that does nothing but list. It is even,
	// so that it doesn't part the two listings of a glob.
	maxRepeats = 4
	// nameLife is how long a listed name stays openable once it is superseded.
	nameLife = time.Hour
	// maxWalks bounds the walks kept for one process; each thread has at most one.
	maxWalks = 256
	// maxSearched bounds the versions that a lookup tries.
	maxSearched = 4
)

// pins is what a table remembers about the readers of @latest.
type pins struct {
	refresh time.Duration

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
	pause
	lastDir string
	open    int  // files; a close is reported a little late
	opened  bool // a file that it listed, since the last listing
	reading bool // the same, at any time
}

// listings counts how often a walk listed a directory.
type listings struct{ all, own int }

// step is one listing.
type step struct {
	caller
	dir string
}

func depthOf(dir string) int {
	if dir == "" {
		return 0
	}
	return strings.Count(dir, "/") + 1
}

func (w *walk) includes(s step, refresh time.Duration) bool {
	idle, here := time.Since(w.since), w.listed[s.dir]
	if s.dir != "" {
		parent := w.listed[s.dir[:max(0, strings.LastIndexByte(s.dir, '/'))]]
		if here.all < parent.all && idle < descentWindow {
			return true
		}
		// Another thread may have taken this walk's turn for a query of its own.
		if s.thread == w.thread && here.own < parent.own && idle < siblingWindow && !w.hadCommit(s.caller) {
			return true
		}
	}
	if here.all == 0 {
		active := w.open > 0 && !w.ownCommit || idle < siblingWindow && !w.hadCommit(s.caller)
		return active && depthOf(s.dir) >= w.depth
	}
	finished := w.opened || w.reading && s.dir != w.lastDir || here.all >= maxRepeats
	return !finished && s.thread == w.by.thread && w.unbroken(s.caller, refresh)
}

func (w *walk) take(s step) {
	count := w.listed[s.dir]
	count.all++
	if s.thread == w.thread {
		count.own++
	}
	w.listed[s.dir] = count
	w.pause, w.lastDir, w.opened = pauseAfter(s.caller), s.dir, false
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
	for _, w := range p.candidates(s.process, s.thread) {
		if w.includes(s, p.refresh) {
			w.take(s)
			return w.version, true
		}
	}
	return head{}, false
}

func (p *pins) beginWalk(s step, h head) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.sweep(time.Now())
	w := &walk{version: h, thread: s.thread, depth: depthOf(s.dir), listed: map[string]listings{}}
	w.take(s)
	// A program that moves between threads must not come upon a walk that it has left.
	others := slices.DeleteFunc(p.walks[s.process], func(w *walk) bool {
		return w.thread == s.thread || w.version != h && w.hadCommit(s.caller)
	})
	p.walks[s.process] = slices.Insert(others[:min(len(others), maxWalks-1)], 0, w)
}

// versionsListed returns the versions in which a process has listed dir, newest first.
func (p *pins) versionsListed(reader process, dir string) []head {
	p.mu.Lock()
	defer p.mu.Unlock()
	var versions []head
	for _, w := range p.walks[reader] {
		listed := w.listed[dir].all > 0 && time.Since(w.since) < nameLife
		if listed && len(versions) < maxSearched && !slices.Contains(versions, w.version) {
			versions = append(versions, w.version)
		}
	}
	return versions
}

// fileOpened keeps alive the walk that led a process to a file in dir, until closed is called.
func (p *pins) fileOpened(reader process, dir string) (closed func(thread)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	i := slices.IndexFunc(p.walks[reader], func(w *walk) bool { return w.listed[dir].all > 0 })
	if i < 0 {
		return nil
	}
	w := p.walks[reader][i]
	w.extend()
	w.open, w.opened, w.reading = w.open+1, true, true
	return func(thread) {
		p.mu.Lock()
		defer p.mu.Unlock()
		w.open--
		w.extend()
	}
}

// committed notes a commit through this mount in the pauses that it fell within.
func (p *pins) committed(by process, began time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, walks := range p.walks {
		for _, w := range walks {
			w.noteCommit(by, began)
		}
	}
	for _, pin := range p.files {
		pin.noteCommit(by, began)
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
		p.walks[reader] = slices.DeleteFunc(walks, func(w *walk) bool { return now.Sub(w.since) > nameLife })
		if len(p.walks[reader]) == 0 || reader.exited() {
			delete(p.walks, reader)
		}
	}
	for key, pin := range p.files {
		if pin.open == 0 && now.Sub(pin.since) > descentWindow || key.process.exited() {
			delete(p.files, key)
		}
	}
}
