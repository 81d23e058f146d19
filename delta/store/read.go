package store

import (
	"context"
	"io"
	"os"

	"deltafs/delta/fault"
)

// MaxReadAll is the size of the largest object that ReadAll loads.
const MaxReadAll = 8 << 30

// A Reader reads one object at any offset, with io.ReaderAt's rules. It is safe
// for concurrent use. A local one also has the method File() *os.File.
type Reader interface {
	ReadAt(ctx context.Context, p []byte, off int64) (int, error)
	Size() int64
	Close() error
}

// An Opener opens an object that never changes, given the size and the time in
// milliseconds that the log records for it. A negative size means unknown.
type Opener func(ctx context.Context, s *Store, key Key, size, modTime int64) (Reader, error)

// Direct is the Opener that caches nothing.
func Direct(ctx context.Context, s *Store, key Key, size, _ int64) (Reader, error) {
	return s.OpenAt(ctx, key, size)
}

// ReadAll returns the content of the object at key.
func (s *Store) ReadAll(ctx context.Context, key Key) (data []byte, err error) {
	err = s.call(ctx, OpRead, key, func() error {
		r, err := s.bucket.NewReader(ctx, s.prefix+string(key), nil)
		if err != nil {
			return err
		}
		defer r.Close()
		if r.Size() > MaxReadAll {
			return fault.New(fault.TooLarge, "its %d bytes are past the limit of %d", r.Size(), MaxReadAll)
		}
		data = make([]byte, r.Size())
		_, err = io.ReadFull(r, data)
		return err
	})
	if err != nil {
		return nil, err
	}
	return data, nil
}

// OpenAt opens the object at key. For an object store it sends no request unless
// size is negative, so a missing object is reported by the first read. A local
// reader has the file's true size, whatever size says.
func (s *Store) OpenAt(ctx context.Context, key Key, size int64) (Reader, error) {
	if s.local == nil && size < 0 {
		o, err := s.Stat(ctx, key)
		if err != nil {
			return nil, err
		}
		size = o.Size
	}
	var r Reader
	err := s.call(ctx, OpOpen, key, func() error {
		if s.local == nil {
			r = &remoteReader{s, key, size}
			return nil
		}
		file, attributes, err := s.local.open(string(key))
		if err == nil {
			r = &localReader{s, key, attributes.Size, file}
		}
		return err
	})
	if err != nil && r != nil {
		_ = r.Close()
		r = nil
	}
	return r, err
}

// ReadWithin is a Reader's ReadAt: it runs fill on the part of p that lies within size.
func ReadWithin(p []byte, off, size int64, fill func(p []byte) error) (int, error) {
	if off < 0 {
		return 0, fault.New(fault.Corrupt, "read at the negative offset %d", off)
	}
	n := int(max(0, min(int64(len(p)), size-off)))
	if n > 0 {
		if err := fill(p[:n]); err != nil {
			return 0, err
		}
	}
	if n < len(p) {
		return n, io.EOF
	}
	return n, nil
}

type localReader struct {
	store *Store
	key   Key
	size  int64
	file  *os.File
}

func (r *localReader) Size() int64    { return r.size }
func (r *localReader) Close() error   { return r.file.Close() }
func (r *localReader) File() *os.File { return r.file }

func (r *localReader) ReadAt(ctx context.Context, p []byte, off int64) (int, error) {
	return ReadWithin(p, off, r.size, func(p []byte) error {
		return r.store.call(ctx, OpRead, r.key, func() error {
			_, err := r.file.ReadAt(p, off)
			return localError(err)
		})
	})
}

type remoteReader struct {
	store *Store
	key   Key
	size  int64
}

func (r *remoteReader) Size() int64  { return r.size }
func (r *remoteReader) Close() error { return nil }

func (r *remoteReader) ReadAt(ctx context.Context, p []byte, off int64) (int, error) {
	return ReadWithin(p, off, r.size, func(p []byte) error {
		return r.store.ReadRange(ctx, r.key, r.size, off, int64(len(p)), func(body io.Reader) error {
			_, err := io.ReadFull(body, p)
			return err
		})
	})
}

// ReadRange streams length bytes at off to consume, in one request. It is
// fault.Corrupt if the object's size isn't size.
func (s *Store) ReadRange(ctx context.Context, key Key, size, off, length int64, consume func(io.Reader) error) error {
	return s.call(ctx, OpRead, key, func() error {
		body, err := s.bucket.NewRangeReader(ctx, s.prefix+string(key), off, length, nil)
		if err != nil {
			return err
		}
		defer body.Close()
		if s.watch != nil {
			details := &Details{}
			body.As(&details)
			s.watch(details.ETag)
		}
		if body.Size() != size {
			return fault.New(fault.Corrupt, "it has %d bytes, but the log says %d", body.Size(), size)
		}
		return consume(body)
	})
}

// WatchETags returns a store like s that shows watch the ETag of the object behind
// each ReadRange, before any of its bytes. That is empty if the store gives none.
func (s *Store) WatchETags(watch func(etag string)) *Store {
	watched := *s
	watched.watch = watch
	return &watched
}

// AnticipatedBytes is about the most that Prefetcher.Anticipate fetches of one object.
const AnticipatedBytes = 64 << 20

// A Prefetcher is a Reader that can fetch in the background. Its methods are
// hints: they return at once, and their work outlives Close.
type Prefetcher interface {
	// Prefetch announces that a range will be read.
	Prefetch(off, length int64)
	// Anticipate announces that the object will be opened soon, and read as its
	// table's files have been lately: whole, or certain columns, or the footer alone.
	Anticipate()
	// AnticipateFooter announces that the object may be opened soon.
	AnticipateFooter()
}
