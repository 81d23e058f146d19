package fs

import (
	"context"
	"time"

	"deltafs/export"
)

// filePin holds a process to one version of a one-file name under @latest.
// Parquet readers open a file once for its footer and again for its data, and a
// footer must not meet another version's bytes.
type filePin struct {
	head
	pause // since the thread that first asked last had the file closed

	open     int  // handles
	anchored bool // the handle that opened first is still open
	peeks    int  // times the thread opened and closed it alone
	finished bool // the process has done more than peek
}

type filePinKey struct {
	process process
	name    string
	// closer is set for the pin of one thread that has just closed the file itself.
	// That lasts for its next request alone, whatever other threads do meanwhile.
	closer thread
}

// holds reports whether a request by c belongs to the read that made the pin.
func (p *filePin) holds(c caller, refresh time.Duration) bool {
	if p.anchored || p.open > 0 && c.thread != p.by.thread {
		return true
	}
	if c.thread != p.by.thread { // a worker may open what that thread has peeked at
		c.calls = p.by.thread.ioCalls()
	}
	return !p.finished && p.peeks < maxRepeats && p.unbroken(c, refresh)
}

// latestFile returns the entry for the newest version, or the caller's pinned
// one, as a single file. The filter may be empty.
func (t *table) latestFile(ctx context.Context, name, filter string, format export.Format) (entry, error) {
	c := t.server.threads.observe(callerThread(ctx))
	key := filePinKey{process: c.process, name: name}
	h, ok := t.pins.pinnedFile(key, c)
	if !ok || t.at(h).checkGeneration() != nil {
		var err error
		if h, err = t.current(ctx); err != nil {
			return entry{}, err
		}
		t.pins.pinFile(key, &filePin{head: h, pause: pauseAfter(c)})
	}
	s := t.at(h)
	s.where = filter
	return entry{file: latestOneFile{oneFile{s, format}, name}, identity: s.identity()}, nil
}

func (p *pins) pinnedFile(key filePinKey, c caller) (head, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	own := filePinKey{key.process, key.name, c.thread}
	if pin := p.files[own]; pin != nil && own != key {
		if !pin.finished && pin.peeks < maxRepeats && pin.unbroken(c, p.refresh) {
			pin.finished = true
			return pin.head, true
		}
		delete(p.files, own)
	}
	if pin := p.files[key]; pin != nil && pin.holds(c, p.refresh) {
		return pin.head, true
	}
	return head{}, false
}

func (p *pins) pinFile(key filePinKey, pin *filePin) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.sweep(pin.since)
	p.files[key] = pin
}

// latestOneFile is a oneFile that keeps its readers' pins up to date.
type latestOneFile struct {
	oneFile
	name string
}

// withPin calls change on the caller's pin, if it is for this version.
func (f latestOneFile) withPin(ctx context.Context, change func(*filePin)) {
	key := filePinKey{process: f.table.server.threads.processOf(callerThread(ctx)), name: f.name}
	f.table.pins.mu.Lock()
	defer f.table.pins.mu.Unlock()
	if pin := f.table.pins.files[key]; pin != nil && pin.head == f.head {
		change(pin)
	}
}

func (f latestOneFile) stat(ctx context.Context) (attrs, error) {
	// The time spent building doesn't count as the caller's.
	defer f.withPin(ctx, (*filePin).extend)
	return f.oneFile.stat(ctx)
}

func (f latestOneFile) opened(ctx context.Context) (closed func(thread), atOnce bool) {
	opener, leave := callerThread(ctx), f.join(ctx)
	return func(by thread) {
		leave(by)
		if by == opener && by != 0 && f.format == export.Parquet {
			f.table.pins.awaitReopen(f.table.server.threads.observe(by), f.name, f.head)
		}
	}, true
}

// awaitReopen pins the next request of a thread that may have only read the footer.
func (p *pins) awaitReopen(c caller, name string, h head) {
	p.mu.Lock()
	defer p.mu.Unlock()
	key, pin := filePinKey{c.process, name, c.thread}, &filePin{head: h, pause: pauseAfter(c), peeks: 1}
	if earlier := p.files[key]; earlier != nil {
		pin.peeks += earlier.peeks
	}
	p.files[key] = pin
}

// join counts an open handle in the process's pin, until closed is called.
func (f latestOneFile) join(ctx context.Context) (closed func(thread)) {
	closed = func(thread) {}
	f.withPin(ctx, func(pin *filePin) {
		first := pin.open == 0
		pin.open++
		pin.anchored = pin.anchored || first
		pin.finished = pin.finished || !first
		closed = func(by thread) {
			f.table.pins.mu.Lock()
			defer f.table.pins.mu.Unlock()
			pin.open--
			pin.anchored = pin.anchored && !first
			pin.peeks++
			// Only Parquet is read in two parts that must fit together.
			pin.finished = pin.finished || by != pin.by.thread || f.format != export.Parquet
			pin.pause = pauseAfter(f.table.server.threads.observe(pin.by.thread))
		}
	})
	return closed
}
