package export

import (
	"context"
	"slices"
	"sync"

	"deltafs/delta/pq"
	"deltafs/delta/view"
)

// maxFrames is a few writers' worth. Some give every file a frame of its own.
const maxFrames = 4

// frames are those of a Tree's files that needed no correction. They vouch for
// other files where statistics can't, as in a table of over 32 columns.
type frames struct {
	mu    sync.Mutex
	known []*pq.Frame
}

func (s *frames) all() []*pq.Frame {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.known
}

// learn takes the frame of a true file. A failure only costs time later.
func (s *frames) learn(ctx context.Context, r *view.Reader) {
	if len(s.all()) == maxFrames || s.fit(ctx, r.Source) {
		return
	}
	frame, _ := r.File.Frame(ctx)
	s.mu.Lock()
	defer s.mu.Unlock()
	if frame != nil && len(s.known) < maxFrames && !slices.ContainsFunc(s.known, frame.Equal) {
		s.known = append(s.known, frame)
	}
}

func (s *frames) fit(ctx context.Context, source pq.Source) bool {
	return slices.ContainsFunc(s.all(), func(frame *pq.Frame) bool {
		fits, _ := frame.Fits(ctx, source) // Parsing the footer reports it.
		return fits
	})
}

// framedLikeTrue reports whether the file's footer has the frame of a true file.
func (f *File) framedLikeTrue(ctx context.Context) bool {
	t := f.tree
	if !f.featureless() || t.frames.all() == nil {
		return false
	}
	source, err := t.view.OpenStored(ctx, *f.stored)
	if err != nil {
		return false
	}
	defer source.Close()
	return t.frames.fit(ctx, source)
}
