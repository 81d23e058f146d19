package store

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"os"

	"gocloud.dev/blob"

	"deltafs/delta/fault"
)

// A Writer makes one object, which appears under its key only on Commit. A local
// one is also an io.ReaderFrom that copies from files inside the kernel.
type Writer interface {
	io.Writer
	// Commit publishes the object, and returns once it is durable.
	Commit() error
	// Abort discards the object. After Commit it does nothing, so it can be deferred.
	Abort()
}

// Create starts an object of any size. The context governs it until Commit. It
// is meant for fresh names: a crash during Commit may leave a local file partly
// written, so files that others look for by name go through Put, PutIfAbsent or Stream.
func (s *Store) Create(ctx context.Context, key Key) (Writer, error) {
	return s.create(ctx, key, publishFresh, OpCommit)
}

// Stream is Put for an object of any size, or PutIfAbsent unless replace is set.
// The context governs it until Commit.
func (s *Store) Stream(ctx context.Context, key Key, replace bool) (Writer, error) {
	if replace {
		return s.create(ctx, key, publishReplace, OpPut)
	}
	return s.create(ctx, key, publishIfAbsent, OpPutIfAbsent)
}

func (s *Store) create(ctx context.Context, key Key, how publishing, commit Op) (Writer, error) {
	w := &objectWriter{ctx: ctx, store: s, key: key, commit: commit}
	err := s.call(ctx, OpCreate, key, func() (err error) {
		w.upload, w.cancel, err = s.startUpload(ctx, key, how)
		return err
	})
	if err != nil {
		w.Abort()
		return nil, err
	}
	if s.local != nil {
		return localObjectWriter{w}, nil
	}
	return w, nil
}

// startUpload returns a writer that Close publishes, unless it was cancelled first.
func (s *Store) startUpload(ctx context.Context, key Key, how publishing) (io.WriteCloser, context.CancelFunc, error) {
	ctx, cancel := context.WithCancel(ctx)
	var upload io.WriteCloser
	var err error
	if s.local != nil {
		upload, err = s.local.create(ctx, string(key), how) // blob.Writer would hide ReadFrom
	} else {
		upload, err = s.bucket.NewWriter(ctx, s.prefix+string(key), writerOptions(how == publishIfAbsent))
	}
	if err != nil {
		cancel()
		return nil, nil, err
	}
	return upload, cancel, nil
}

func writerOptions(ifAbsent bool) *blob.WriterOptions {
	return &blob.WriterOptions{DisableContentTypeDetection: true, IfNotExist: ifAbsent}
}

type objectWriter struct {
	ctx    context.Context
	store  *Store
	key    Key
	commit Op
	upload io.WriteCloser // nil once finished
	cancel context.CancelFunc
}

func (w *objectWriter) Write(p []byte) (int, error) {
	if w.upload == nil {
		return 0, os.ErrClosed
	}
	n, err := w.upload.Write(p)
	return n, w.store.explain("write", w.key, err)
}

func (w *objectWriter) Commit() error {
	if w.upload == nil {
		return os.ErrClosed
	}
	defer w.Abort()
	return w.store.call(w.ctx, w.commit, w.key, func() error {
		defer w.cancel()
		upload := w.upload
		w.upload = nil
		return upload.Close()
	})
}

func (w *objectWriter) Abort() {
	if w.upload != nil {
		w.cancel()
		_ = w.upload.Close() // reports the cancellation
		w.upload = nil
	}
}

type localObjectWriter struct{ *objectWriter }

func (w localObjectWriter) ReadFrom(r io.Reader) (int64, error) {
	if w.upload == nil {
		return 0, os.ErrClosed
	}
	n, err := w.upload.(io.ReaderFrom).ReadFrom(r)
	return n, w.store.explain("write", w.key, err)
}

// Put stores data at key, atomically and durably, replacing what was there.
func (s *Store) Put(ctx context.Context, key Key, data []byte) error {
	return s.call(ctx, OpPut, key, func() error { return s.put(ctx, key, data, false) })
}

// PutIfAbsent stores data at key, atomically and durably, or is fault.Exists.
// After any error, fault.Exists included, the object may yet be this call's: a
// reply can be lost and the request repeated. Read it back to tell.
func (s *Store) PutIfAbsent(ctx context.Context, key Key, data []byte) error {
	return s.call(ctx, OpPutIfAbsent, key, func() error { return s.put(ctx, key, data, true) })
}

func (s *Store) put(ctx context.Context, key Key, data []byte, ifAbsent bool) error {
	w, err := s.bucket.NewWriter(ctx, s.prefix+string(key), writerOptions(ifAbsent))
	if err != nil {
		return err
	}
	if _, err := w.Write(data); err != nil {
		_ = w.Close() // a writer that failed publishes nothing
		return err
	}
	return w.Close()
}

// Delete removes the objects, in parallel batches. An absent one is no error.
// After an error, any of them may be gone.
func (s *Store) Delete(ctx context.Context, keys []Key) error {
	if len(keys) == 0 {
		return nil
	}
	names := make([]string, len(keys))
	for i, key := range keys {
		if err := s.checkKey(key); err != nil {
			return err
		}
		names[i] = s.prefix + string(key)
	}
	return s.call(ctx, OpDelete, keys[0], func() error { return s.driver.DeleteAll(ctx, names) })
}

// Prune removes those of dirs that are empty, and the parents below the root
// that this leaves empty. It returns how many went. Object stores have no
// directories, so there it does nothing.
func (s *Store) Prune(ctx context.Context, dirs []Key) (removed int, err error) {
	if s.local == nil {
		return 0, nil
	}
	for _, dir := range dirs {
		err := s.call(ctx, OpDelete, dir, func() error {
			n, err := s.local.prune(string(dir))
			removed += n
			return err
		})
		if err != nil {
			return removed, err
		}
	}
	return removed, nil
}

// CheckConditionalWrites is fault.Unsupported for a store that lets PutIfAbsent
// overwrite, where racing commits would be lost. It writes a probe twice and
// removes it; once that has passed, it costs nothing.
func (s *Store) CheckConditionalWrites(ctx context.Context) error {
	if s.local != nil || s.family.conditional.Load() {
		return nil
	}
	probe := Key("_delta_log/.deltafs-probe-" + rand.Text())
	if err := s.Put(ctx, probe, []byte("first")); err != nil {
		return err
	}
	err := s.PutIfAbsent(ctx, probe, []byte("second"))
	_ = s.Delete(context.WithoutCancel(ctx), []Key{probe}) // a writer may lack the right to delete; readers ignore the probe
	switch {
	case errors.Is(err, fault.Exists):
		s.family.conditional.Store(true)
		return nil
	case err == nil:
		return fault.New(fault.Unsupported,
			"%s ignores conditional writes, so concurrent commits could overwrite each other; upgrade the server, or only read", s)
	}
	return err
}
