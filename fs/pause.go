package fs

import "time"

// repeatWindow is the longest pause within one glob, or between the opens of one read.
const repeatWindow = 500 * time.Millisecond

// caller is a thread, and what it and its process have done so far.
type caller struct {
	process process
	thread  thread
	calls   uint64 // the thread's ioCalls
	effects uint64 // the process's
}

func (g *threadGroups) observe(t thread) caller {
	p := g.processOf(t)
	return caller{p, t, t.ioCalls(), p.effects()}
}

// pause is the time since a reader's last request. Its next one either goes on
// with the same read, and must get the same version, or follows a commit that it
// knows of, and must get that. A reader can have waited for a commit only if the
// whole of it fell within the pause; one that merely overlaps changes nothing.
type pause struct {
	since time.Time
	by    caller
	// A commit through this mount fell within the pause; one by the same process did.
	anyCommit, ownCommit bool
}

func pauseAfter(c caller) pause { return pause{since: time.Now(), by: c} }

// extend starts the pause anew, for a request that is certainly part of the read.
func (p *pause) extend() { *p = pauseAfter(p.by) }

func (p *pause) noteCommit(by process, began time.Time) {
	if began.After(p.since) {
		p.anyCommit, p.ownCommit = true, p.ownCommit || by == p.by.process
	}
}

// hadCommit reports whether the process has committed through this mount during
// the pause, or may have had another do it.
func (p *pause) hadCommit(now caller) bool {
	return p.ownCommit || p.anyCommit && now.effects != p.by.effects
}

// unbroken reports whether the pause was short, and the reader can have learnt
// of no commit that is due to show. now.calls are those of the thread that paused.
func (p *pause) unbroken(now caller, refresh time.Duration) bool {
	length := time.Since(p.since)
	mayExpectOthers := length >= refresh && now.effects != p.by.effects
	return length < repeatWindow && now.calls == p.by.calls && !p.hadCommit(now) && !mayExpectOthers
}
