package export

import (
	"context"
	"errors"
	"hash/crc32"
	"io"
	"os"

	"deltafs/delta/fault"
	"deltafs/delta/store"
	"deltafs/delta/view"
)

// How many unused things of each kind an open file keeps at hand.
const (
	keptSources = 16
	keptReaders = 2
	keptChunks  = 8
)

// spliced reads the bytes that a plan describes.
type spliced struct {
	*plan
	sources *keeper[store.Reader] // by file
	readers *keeper[*view.Reader] // by file, for encoding evicted chunks again
	chunks  *keeper[[]byte]       // by extent
	// pinned is the stored file, if there is only one and it must stay readable
	// when it is vacuumed.
	pinned store.Reader
}

var _ Local = (*spliced)(nil)

func (p *plan) open() *spliced {
	s := &spliced{plan: p}
	s.sources = newKeeper(keptSources, func(ctx context.Context, i int) (store.Reader, error) {
		return p.view.OpenStored(ctx, p.files[i])
	}, func(r store.Reader) { _ = r.Close() })
	s.readers = newKeeper(keptReaders, func(ctx context.Context, i int) (*view.Reader, error) {
		return p.view.Open(ctx, p.files[i])
	}, (*view.Reader).Close)
	s.chunks = newKeeper(keptChunks, s.loadChunk, func([]byte) {})
	return s
}

// openPinned opens the plan of one stored file, and fails if that is gone.
func (p *plan) openPinned(ctx context.Context) (Content, error) {
	source, err := p.view.OpenStored(ctx, p.files[0])
	if err != nil {
		return nil, err
	}
	s := p.open()
	s.pinned = source
	return s, nil
}

func (s *spliced) Size() int64 { return s.size }

func (s *spliced) Close() error {
	s.chunks.close()
	s.readers.close()
	s.sources.close()
	if s.pinned != nil {
		return s.pinned.Close()
	}
	return nil
}

func (s *spliced) ReadAt(ctx context.Context, p []byte, off int64) (int, error) {
	if off < 0 {
		return 0, os.ErrInvalid
	}
	done := 0
	for i := s.find(off); done < len(p); i++ {
		if i == len(s.extents) {
			return done, io.EOF
		}
		e := &s.extents[i]
		skip := off + int64(done) - e.start
		n := int(min(int64(len(p)-done), e.length-skip))
		if err := s.readExtent(ctx, i, p[done:done+n], skip); err != nil {
			return done, err
		}
		done += n
	}
	return done, nil
}

func (s *spliced) readExtent(ctx context.Context, i int, p []byte, skip int64) error {
	switch e := &s.extents[i]; e.kind {
	case storedBytes:
		source, release, err := s.source(ctx, e.file)
		if err != nil {
			return err
		}
		defer release()
		return s.view.Explain(s.files[e.file], readStored(ctx, source, p, e.offset+skip))
	case derivedBytes:
		data, release, err := s.chunks.get(ctx, i)
		if err != nil {
			return err
		}
		defer release()
		copy(p, data[skip:])
	case literalBytes:
		copy(p, e.data[skip:])
	case zeroBytes:
		clear(p)
	}
	return nil
}

// readStored fills p. It never passes on io.EOF, which would end the served file early.
func readStored(ctx context.Context, source store.Reader, p []byte, off int64) error {
	switch n, err := source.ReadAt(ctx, p, off); {
	case n == len(p):
		return nil
	case err == nil, errors.Is(err, io.EOF):
		return fault.New(fault.Corrupt, "it ends at byte %d, short of what its footer describes", off+int64(n))
	default:
		return err
	}
}

func (s *spliced) source(ctx context.Context, file int) (store.Reader, func(), error) {
	if s.pinned != nil {
		return s.pinned, func() {}, nil
	}
	return s.sources.get(ctx, file)
}

// loadChunk gets a derived extent from the cache, or else encodes it again.
func (s *spliced) loadChunk(ctx context.Context, i int) ([]byte, error) {
	e := &s.extents[i]
	file := s.files[e.file]
	data, err := s.cache.Get(ctx, "chunk/"+s.chunkKey(e.chunkID, file.Key()), func(ctx context.Context) ([]byte, error) {
		r, release, err := s.readers.get(ctx, e.file)
		if err != nil {
			return nil, err
		}
		defer release()
		chunk, err := s.encode(ctx, r, e.chunkID)
		return chunk.Data, err
	})
	if err == nil && (int64(len(data)) != e.length || crc32.Checksum(data, castagnoli) != e.sum) {
		return nil, s.view.Explain(file, fault.New(fault.Corrupt, "column %s no longer has the values it had; the file was changed in place", s.columns[e.column].leaf.Name()))
	}
	return data, err
}

func localFile(source store.Reader) (*os.File, bool) {
	if local, ok := source.(interface{ File() *os.File }); ok {
		return local.File(), true
	}
	return nil, false
}

func (s *spliced) Whole() (*os.File, bool) {
	if !s.whole {
		return nil, false
	}
	return localFile(s.pinned)
}

func (s *spliced) Range(ctx context.Context, off int64, n int) (file *os.File, at int64, release func(), ok bool) {
	i := s.find(off)
	if off < 0 || i == len(s.extents) {
		return nil, 0, nil, false
	}
	e := &s.extents[i]
	if e.kind != storedBytes || off+int64(n) > e.start+e.length {
		return nil, 0, nil, false
	}
	source, release, err := s.source(ctx, e.file)
	if err != nil {
		return nil, 0, nil, false // ReadAt reports it.
	}
	if file, ok = localFile(source); !ok {
		release()
		return nil, 0, nil, false
	}
	return file, e.offset + off - e.start, release, true
}
