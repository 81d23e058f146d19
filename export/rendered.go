package export

import (
	"context"
	"io"
	"os"
	"slices"
	"sort"
	"sync"
	"time"

	"deltafs/delta/ahead"
	"deltafs/delta/fault"
)

const (
	maxCursors  = 8       // of one file, unless more reads than that are under way
	keptBehind  = 8 << 20 // text that a cursor keeps, for reads that arrive out of order
	reachAhead  = 8 << 20 // how far a cursor goes to meet a read, sooner than start anew
	cursorsIdle = 5 * time.Second
)

// renderedFile is a text file that is rendered as it is read. Each run of
// nearby reads has a cursor, which started at a mark and renders ahead.
type renderedFile struct {
	source *textSource
	header []byte
	marks  []textMark

	mu      sync.Mutex
	cursors []*textCursor // the least recently used first
	idle    *time.Timer
}

// textCursor holds the text from start to end, and renders what follows.
type textCursor struct {
	// Guarded by the file's lock: the reads that it takes on, and is serving.
	from, to int64
	users    int

	turn       chan struct{} // held to use the fields below
	rendering  *rendering
	pieces     []*piece
	start, end int64
}

func newRenderedFile(s *textSource, marks []textMark) *renderedFile {
	f := &renderedFile{source: s, header: s.encoder.Header(nil), marks: marks}
	f.idle = time.AfterFunc(cursorsIdle, func() { f.trim(0) })
	return f
}

func (f *renderedFile) Size() int64 { return f.marks[len(f.marks)-1].offset }

func (f *renderedFile) Close() error {
	f.idle.Stop()
	f.trim(0)
	return nil
}

// trim stops unused cursors until no more than keep are left.
func (f *renderedFile) trim(keep int) {
	var dropped []*textCursor
	f.mu.Lock()
	surplus := len(f.cursors) - keep
	f.cursors = slices.DeleteFunc(f.cursors, func(c *textCursor) bool {
		drop := c.users == 0 && len(dropped) < surplus
		if drop {
			dropped = append(dropped, c)
		}
		return drop
	})
	f.mu.Unlock()
	for _, c := range dropped {
		c.reset()
	}
}

func (f *renderedFile) ReadAt(ctx context.Context, p []byte, off int64) (n int, err error) {
	if off < 0 {
		return 0, os.ErrInvalid
	}
	want := int(max(0, min(int64(len(p)), f.Size()-off)))
	if off < int64(len(f.header)) {
		n = copy(p, f.header[off:])
	}
	if n < want {
		c := f.acquire(off + int64(n))
		defer f.release(c)
		if err := f.read(ctx, c, p[n:want], off+int64(n)); err != nil {
			return n, err
		}
	}
	if want < len(p) {
		return want, io.EOF
	}
	return want, nil
}

func (f *renderedFile) markBefore(off int64) textMark {
	return f.marks[sort.Search(len(f.marks), func(i int) bool { return f.marks[i].offset > off })-1]
}

// acquire returns the cursor that is nearest to having off, or a new one.
func (f *renderedFile) acquire(off int64) *textCursor {
	f.mu.Lock()
	defer f.mu.Unlock()
	best := &textCursor{from: f.markBefore(off).offset, turn: make(chan struct{}, 1)}
	for _, c := range f.cursors {
		if c.from <= off && off < c.to+reachAhead && c.to > best.to {
			best = c
		}
	}
	best.users++
	best.to = max(best.to, off)
	f.cursors = append(slices.DeleteFunc(f.cursors, func(c *textCursor) bool { return c == best }), best)
	return best
}

func (f *renderedFile) release(c *textCursor) {
	f.mu.Lock()
	c.users--
	f.mu.Unlock()
	f.idle.Reset(cursorsIdle)
	f.trim(maxCursors)
}

func (f *renderedFile) read(ctx context.Context, c *textCursor, p []byte, off int64) error {
	if !ahead.Send(ctx, c.turn, struct{}{}) {
		return ctx.Err()
	}
	defer func() { <-c.turn }()
	if c.rendering == nil || off < c.start {
		c.reset()
		f.mu.Lock()
		mark := f.markBefore(min(off, c.from))
		f.mu.Unlock()
		// It outlives this read, to serve the next.
		c.rendering = f.source.rendering(false).serve(context.WithoutCancel(ctx), mark.rowPlace)
		c.start, c.end = mark.offset, mark.offset
	}
	for {
		at := c.start
		for _, piece := range c.pieces {
			if len(p) > 0 && off < at+int64(piece.size) {
				n := copy(p, (*piece.text)[off-at:])
				p, off = p[n:], off+int64(n)
			}
			at += int64(piece.size)
		}
		if len(p) == 0 {
			return nil
		}
		if err := f.advance(ctx, c); err != nil {
			if ctx.Err() == nil {
				c.reset() // so that the next read tries again
			}
			return err
		}
	}
}

// advance adds a piece to c, and forgets the oldest.
func (f *renderedFile) advance(ctx context.Context, c *textCursor) error {
	p, err := c.rendering.next(ctx)
	if err != nil && err != io.EOF { // a wrapped one is a file that ended early
		return err
	}
	if err != nil || !f.inPlace(p, c.end) {
		return fault.New(fault.Corrupt, "version %d no longer has the rows it had; a data file was changed in place", f.source.view.Snapshot.Version)
	}
	for len(c.pieces) > 0 && c.end-c.start-int64(c.pieces[0].size) >= keptBehind {
		c.start += int64(c.pieces[0].size)
		c.pieces[0].release()
		c.pieces = c.pieces[1:]
	}
	if cap(*p.text) > 2*p.size { // many small pieces must not each hold a large buffer
		fitted := slices.Clone(*p.text)
		p.release()
		p.text = &fitted
	}
	c.pieces, c.end = append(c.pieces, p), c.end+int64(p.size)
	f.mu.Lock()
	defer f.mu.Unlock()
	c.from, c.to = c.start, max(c.to, c.end)
	return nil
}

// inPlace reports whether a piece at off agrees with the marks.
func (f *renderedFile) inPlace(p *piece, off int64) bool {
	i, marked := slices.BinarySearchFunc(f.marks, p.place, textMark.compare)
	return (!marked || f.marks[i].offset == off) && off+int64(p.size) <= f.Size()
}

func (c *textCursor) reset() {
	if c.rendering != nil {
		c.rendering.stop()
	}
	for _, p := range c.pieces {
		p.release()
	}
	c.rendering, c.pieces = nil, nil
}
