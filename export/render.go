package export

import (
	"cmp"
	"context"
	"io"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"deltafs/delta/ahead"
	"deltafs/delta/column"
	"deltafs/delta/schema"
	"deltafs/delta/text"
	"deltafs/delta/view"
)

const (
	pieceBytes  = 1 << 20 // about how much text is rendered at once
	piecesAhead = 16      // of each row group being decoded
	filesAhead  = 16      // opened before their turn, to hide a store's latency
	maxGroups   = 8       // decoded at once
	// largeGroups is how many are, of largeGroup stored bytes or more, when there
	// is text to hold: those behind the first soon wait, with their dictionaries.
	largeGroups, largeGroup = 2, 8 << 20
)

// rowPlace is a place among a view's rows. row counts those of the view in the group.
type rowPlace struct{ file, group, row int64 }

func (p rowPlace) compare(o rowPlace) int {
	return cmp.Or(cmp.Compare(p.file, o.file), cmp.Compare(p.group, o.group), cmp.Compare(p.row, o.row))
}

// piece is the text of a run of rows.
type piece struct {
	place rowPlace
	size  int
	text  *[]byte // nil when only measuring
	err   error
	done  chan struct{}
}

var (
	textBuffers = sync.Pool{New: func() any { return new([]byte) }}
	takers      = sync.Pool{New: func() any { return new(column.Taker) }}
)

// release lets the piece's text be reused.
func (p *piece) release() { textBuffers.Put(p.text) }

// rendering turns a view's rows into pieces on every core, a bounded distance
// ahead of its one consumer. Row groups are decoded side by side, and their
// batches rendered side by side, so that one large group fills the cores too.
type rendering struct {
	view    *view.View
	files   []view.File
	encoder *text.Encoder
	measure bool // find only the pieces' sizes

	ctx     context.Context
	cancel  context.CancelFunc
	workers sync.WaitGroup
	groups  chan chan *piece    // in order
	room    *semaphore.Weighted // for groups, by size
	group   chan *piece         // the one being consumed
	waiting *piece
}

// start begins rendering at a place. The caller must call stop.
func (r *rendering) start(ctx context.Context, from rowPlace) *rendering {
	r.ctx, r.cancel = context.WithCancel(ctx)
	r.groups = make(chan chan *piece, min(ahead.Cores(), maxGroups))
	r.room = semaphore.NewWeighted(largeGroups * largeGroup)
	r.workers.Go(func() { r.dispatch(from) })
	return r
}

// serve is start for text that a mount hands out as it comes.
func (r *rendering) serve(ctx context.Context, from rowPlace) *rendering {
	r.start(ctx, from)
	context.AfterFunc(r.ctx, ahead.SpareThreads())
	return r
}

func (r *rendering) stop() {
	r.cancel()
	r.workers.Wait()
}

// next returns the next piece, or io.EOF. If ctx ends first, it may be called again.
func (r *rendering) next(ctx context.Context) (*piece, error) {
	for {
		var groups chan chan *piece
		var pieces chan *piece
		var done chan struct{}
		switch {
		case r.waiting != nil:
			done = r.waiting.done
		case r.group != nil:
			pieces = r.group
		default:
			groups = r.groups
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case r.group = <-groups:
			if r.group == nil {
				return nil, cmp.Or(r.ctx.Err(), io.EOF)
			}
		case r.waiting = <-pieces:
			if r.waiting == nil {
				r.group = nil
			}
		case <-done:
			p := r.waiting
			r.waiting = nil
			// Once stopped, a group may have ended short, so what follows it is out of place.
			return p, cmp.Or(r.ctx.Err(), p.err)
		}
	}
}

func failedPiece(err error) *piece {
	p := &piece{err: err, done: make(chan struct{})}
	close(p.done)
	return p
}

// openedFile is a file that its row groups share.
type openedFile struct {
	reader *view.Reader
	err    error
	ready  chan struct{}
	users  atomic.Int32
}

func (f *openedFile) release() {
	if <-f.ready; f.users.Add(-1) == 0 && f.err == nil {
		f.reader.Close()
	}
}

func (r *rendering) open(file view.File) *openedFile {
	f := &openedFile{ready: make(chan struct{})}
	f.users.Store(1)
	r.workers.Go(func() {
		defer close(f.ready)
		f.reader, f.err = r.view.Open(r.ctx, file)
	})
	return f
}

func (r *rendering) dispatch(from rowPlace) {
	defer close(r.groups)
	var opened []*openedFile
	defer func() {
		for _, f := range opened {
			f.release()
		}
	}()
	for at, window := from, 1; at.file < int64(len(r.files)); at, window = (rowPlace{file: at.file + 1}), min(2*window, filesAhead) {
		for len(opened) < min(window, len(r.files)-int(at.file)) {
			opened = append(opened, r.open(r.files[int(at.file)+len(opened)]))
		}
		if !r.dispatchFile(opened[0], at) {
			return
		}
		opened[0].release()
		opened = opened[1:]
	}
}

func (r *rendering) dispatchFile(f *openedFile, from rowPlace) bool {
	if <-f.ready; f.err != nil {
		failed := make(chan *piece, 1)
		failed <- failedPiece(f.err)
		close(failed)
		ahead.Send(r.ctx, r.groups, failed)
		return false
	}
	depth, weightLimit := piecesAhead, int64(largeGroup)
	if r.measure {
		depth, weightLimit = 1024, largeGroups*largeGroup/int64(cap(r.groups)+1) // a size takes no room
	}
	for at := from; at.group < int64(f.reader.File.RowGroups()); at = (rowPlace{file: at.file, group: at.group + 1}) {
		pieces := make(chan *piece, depth)
		weight := min(f.reader.File.GroupSize(int(at.group)), weightLimit)
		if r.room.Acquire(r.ctx, weight) != nil || !ahead.Send(r.ctx, r.groups, pieces) {
			return false
		}
		f.users.Add(1)
		r.workers.Go(func() {
			defer r.room.Release(weight)
			defer close(pieces)
			defer f.release()
			r.decode(f.reader, at, pieces)
		})
	}
	return true
}

// decode sends the pieces of one row group, from a place in it.
func (r *rendering) decode(reader *view.Reader, at rowPlace, pieces chan<- *piece) {
	encoder := r.encoder.Fork()
	skip := at.row
	for rows, err := range reader.Read(r.ctx, int(at.group), view.ReadOptions{}) {
		if err != nil {
			ahead.Send(r.ctx, pieces, failedPiece(err))
			return
		}
		lo := int(min(skip, int64(rows.Rows)))
		skip -= int64(lo)
		for step := rowsPerPiece(rows.Batch); lo < rows.Rows; lo += step {
			hi := min(lo+step, rows.Rows)
			p := &piece{place: at, done: make(chan struct{})}
			at.row += int64(hi - lo)
			if !ahead.Send(r.ctx, pieces, p) {
				return
			}
			if r.measure {
				size, err := encoder.Size(rows.Slice(lo, hi))
				r.finish(p, size, err)
				continue
			}
			taker := takers.Get().(*column.Taker)
			batch := taker.Copy(rows.Slice(lo, hi)) // the reader reuses its own
			r.workers.Go(func() {
				defer takers.Put(taker)
				var err error
				p.text = textBuffers.Get().(*[]byte)
				*p.text, err = encoder.Append((*p.text)[:0], batch)
				r.finish(p, len(*p.text), err)
			})
		}
	}
}

func (r *rendering) finish(p *piece, size int, err error) {
	p.size, p.err = size, r.view.Explain(r.files[p.place.file], err)
	close(p.done)
}

// rowsPerPiece divides a batch evenly into runs of about pieceBytes of text.
func rowsPerPiece(b *column.Batch) int {
	const perValue = 8
	size := 0
	for _, v := range b.Leaves {
		size += perValue * v.Len
		switch off := v.Values.Off; {
		case v.Leaf.Storage != schema.Bytes || len(off) == 0:
		case v.Codes == nil:
			size += int(off[len(off)-1] - off[0])
		case len(v.Values.Data) > 256:
			const sampled = 16 // one entry in so many
			for i := 0; i < len(v.Codes); i += sampled {
				size += sampled * int(off[v.Codes[i]+1]-off[v.Codes[i]])
			}
		}
	}
	pieces := size/pieceBytes + 1
	return (b.Rows + pieces - 1) / pieces
}
