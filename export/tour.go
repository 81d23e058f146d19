package export

import (
	"context"
	"iter"
	"sync"
	"time"

	"deltafs/delta/store"
)

const (
	// tourPause is the gap between opens that ends a tour.
	tourPause = 10 * time.Second
	// Each open announces up to announcedPerOpen files, while fewer than
	// maxAnnounced wait to be opened.
	announcedPerOpen, maxAnnounced = 12, 512
)

// tour follows a run of opens in a tree on an object store, and tells the cache
// which files are likely to come next. It takes the nearest that haven't been
// opened, not only those that follow by name: cp goes by inode number.
type tour struct {
	mu       sync.Mutex // also guards each File's announced and opened
	number   uint32
	lastOpen time.Time
	first    *File
	roaming  bool // it has left the first file's directory

	waiting      int // files announced and not yet opened
	waitingBytes int64
}

func (t *tour) visit(ctx context.Context, f *File) {
	if f.tree.view.Snapshot.Table.Store().IsLocal() {
		return
	}
	next, begins := t.advance(f)
	hint := store.Prefetcher.Anticipate
	if begins {
		hint = store.Prefetcher.AnticipateFooter
	}
	if len(next) > 0 {
		go func() {
			for _, file := range next {
				file.announce(context.WithoutCancel(ctx), hint)
			}
		}()
	}
}

// advance records that f is being opened, and returns the files to announce.
func (t *tour) advance(f *File) (next []*File, begins bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if time.Since(t.lastOpen) > tourPause {
		t.number++
		t.first, t.roaming, t.waiting, t.waitingBytes = f, false, 0, 0
	}
	t.lastOpen = time.Now()
	if f.opened == t.number {
		return nil, false
	}
	f.opened = t.number
	if f == t.first { // one file is no pattern, so it is worth only a few footers
		for other := range f.neighbours(true) {
			if next = append(next, other); len(next) == announcedPerOpen {
				break
			}
		}
		return next, true
	}
	t.roaming = t.roaming || f.directory != t.first.directory
	if f.announced == t.number {
		t.waiting--
		t.waitingBytes -= f.anticipatedBytes()
	}
	looked := 0
	for other := range f.neighbours(t.roaming) {
		if looked++; looked > 4*maxAnnounced || len(next) == announcedPerOpen ||
			t.waiting == maxAnnounced || t.waitingBytes >= f.tree.cache.Window() {
			break
		}
		if other.opened != t.number && other.announced != t.number {
			other.announced = t.number
			t.waiting++
			t.waitingBytes += other.anticipatedBytes()
			next = append(next, other)
		}
	}
	return next, false
}

func (f *File) anticipatedBytes() int64 { return min(f.stored.Size, store.AnticipatedBytes) }

// neighbours yields the other files of f's directory, and then, if everywhere,
// those of the other directories. Both start after f's and wrap around.
func (f *File) neighbours(everywhere bool) iter.Seq[*File] {
	return func(yield func(*File) bool) {
		siblings, bottom := f.tree.entries(f.directory), f.tree.index().bottom
		for i := 1; i < len(siblings); i++ {
			if !yield(siblings[(f.position+i)%len(siblings)].File) {
				return
			}
		}
		for i := 1; everywhere && i < len(bottom); i++ {
			for _, e := range f.tree.entries(bottom[(f.directory.position+i)%len(bottom)]) {
				if !yield(e.File) {
					return
				}
			}
		}
	}
}

// announce leaves any failure for the file's own open to report.
func (f *File) announce(ctx context.Context, hint func(store.Prefetcher)) {
	source, err := f.tree.view.OpenStored(ctx, *f.stored)
	if err != nil {
		return
	}
	defer source.Close()
	if prefetcher, ok := source.(store.Prefetcher); ok {
		hint(prefetcher)
	}
}
