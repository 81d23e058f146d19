package export

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"deltafs/delta/ahead"
)

const (
	// footersAhead is how many footers are read at once for a caller that asks
	// for one size after another.
	footersAhead = 128
	// maskedAhead is how far ahead files are taken on if their sizes cost an
	// encoding. It keeps the cores busy while the caller reads the file before.
	maskedAhead  = 2
	aheadTimeout = time.Minute

	// A sweep takes sweptPerWait files for each that callers have had to wait
	// for, up to maxSwept, and starts on none after sweepFor.
	sweptPerWait, maxSwept = 32, 8192
	sweepFor               = 250 * time.Millisecond
)

// lookout is a Tree's work on files that callers are likely to want next.
type lookout struct {
	waits    atomic.Int64 // footers that a caller had to wait for
	running  atomic.Int64 // footers being read by lookAhead
	sweeping atomic.Bool
}

// sweepable reports whether the file's footer costs processor time, not waiting.
func (f *File) sweepable() bool {
	return !f.stored.Masked() && f.tree.view.Snapshot.Table.Store().IsLocal()
}

// awaited notes that a caller waits for f's footer. From the second on, it
// prepares the files after f: in a local table, by prepare.
func (f *File) awaited(ctx context.Context, prepare func(*File, context.Context)) {
	switch waits := f.tree.lookout.waits.Add(1); {
	case waits == 1:
	case f.sweepable():
		f.sweep(ctx, int(min(waits*sweptPerWait, maxSwept)), prepare)
	default:
		f.lookAhead(ctx)
	}
}

func (f *File) unsized() bool {
	_, known := f.KnownSize()
	return !known
}

// measureAhead and checkAhead leave a failure for whoever asks for the file.
func (f *File) measureAhead(ctx context.Context) {
	if f.unsized() {
		_, _ = f.measure(ctx)
	}
}

func (f *File) checkAhead(ctx context.Context) {
	if f.unchecked() {
		_, _ = f.derive(ctx)
	}
}

func aheadContext(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), aheadTimeout)
}

// sweep starts a worker for each core on the n files after f. It runs far ahead,
// because a size that is known when its name is listed costs no further request.
func (f *File) sweep(ctx context.Context, n int, prepare func(*File, context.Context)) {
	l := &f.tree.lookout
	if l.sweeping.Swap(true) {
		return
	}
	go func() {
		defer l.sweeping.Store(false)
		ctx, cancel := aheadContext(ctx)
		defer cancel()
		files, began := f.Following(n), time.Now()
		var taken atomic.Int64
		var workers sync.WaitGroup
		for range ahead.Cores() {
			workers.Go(func() {
				for i := taken.Add(1) - 1; i < int64(len(files)) && time.Since(began) < sweepFor; i = taken.Add(1) - 1 {
					if next := files[i]; next.sweepable() {
						prepare(next, ctx)
					}
				}
			})
		}
		workers.Wait()
	}()
}

// keepAhead looks further if a caller has reached a file that lookAhead took on.
func (f *File) keepAhead(ctx context.Context) {
	if f.ahead.Swap(false) {
		f.lookAhead(ctx)
	}
}

// lookAhead starts finding the sizes of the files after f, all at once.
func (f *File) lookAhead(ctx context.Context) {
	l := &f.tree.lookout
	for i, next := range f.Following(footersAhead) {
		if l.running.Load() >= footersAhead {
			return
		}
		if next.stored.Masked() && i >= maskedAhead || next.ahead.Load() || !next.unsized() || next.ahead.Swap(true) {
			continue
		}
		l.running.Add(1)
		go func() {
			defer l.running.Add(-1)
			ctx, cancel := aheadContext(ctx)
			defer cancel()
			next.measureAhead(ctx)
		}()
	}
}
