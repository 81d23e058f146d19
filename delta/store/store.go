// Package store reads and writes the objects under one root, on local disk or
// in an object store, with the guarantees that a Delta log needs:
//
//   - of several racing PutIfAbsent calls for one key, exactly one succeeds;
//   - a write that returned nil is durable;
//   - fault.NotFound means truly absent, never forbidden or unreachable;
//   - a listing is complete, or ends in an error.
//
// Local disk is built in. Importing package cloud adds S3, Azure and GCS.
package store

import (
	"context"
	"fmt"
	"path"
	"path/filepath"
	"sync"
	"sync/atomic"

	"gocloud.dev/blob"

	"deltafs/delta/fault"
)

// Options configure Open.
type Options struct {
	// AllowExternal lists the paths or URLs under which files outside the root may be read.
	AllowExternal []string
}

// Store is a tree of objects under one root. It is safe for concurrent use.
type Store struct {
	root      Location
	bucket    *blob.Bucket
	driver    Driver
	prefix    string       // of the root within bucket: empty, or ending in a slash
	local     *localDriver // nil for an object store
	intercept Interceptor
	watch     func(etag string)
	family    *family
}

// family is the state shared by a store and those derived from it.
type family struct {
	allowed     []Location
	conditional atomic.Bool // the store is known to honour IfNotExist
	realDirs    sync.Map    // local directory to the same without symbolic links

	mu       sync.Mutex
	external map[Location]*Store // by root
}

// Open returns the store at location, a local path or a URL. It sends no
// request, and the root need not exist yet.
func Open(ctx context.Context, location string, opts Options) (*Store, error) {
	root, err := ParseLocation(location)
	if err != nil {
		return nil, err
	}
	f := &family{external: map[Location]*Store{}}
	for _, prefix := range opts.AllowExternal {
		allowed, err := ParseLocation(prefix)
		if err != nil {
			return nil, err
		}
		f.allowed = append(f.allowed, allowed)
	}
	return f.open(ctx, root)
}

func (f *family) open(ctx context.Context, root Location) (*Store, error) {
	if root.Scheme == SchemeFile {
		d := &localDriver{root: root.Path, family: f}
		return &Store{root: root, bucket: blob.NewBucket(d), driver: d, local: d, family: f}, nil
	}
	openDriver, ok := drivers[root.Scheme]
	if !ok {
		return nil, fault.New(fault.Unsupported,
			"%s: no driver for %s://; use a path or a file, s3, s3a, gs, az, abfs, abfss or azblob URL", root, root.Scheme)
	}
	d, err := openDriver(ctx, &root)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", root, err)
	}
	return &Store{root: root, bucket: blob.NewBucket(d), driver: d, prefix: dirPrefix(root.Path[1:]), family: f}, nil
}

// String returns the root's path or URL. It holds no secret.
func (s *Store) String() string { return s.root.String() }

// Name returns key's full path or URL, for messages.
func (s *Store) Name(key Key) string { return s.root.join(key).String() }

// Identity names key uniquely among all stores, for cache keys. Unlike Name, it
// tells apart buckets of one name at different endpoints.
func (s *Store) Identity(key Key) string { return s.root.Endpoint + " " + s.Name(key) }

// IsLocal reports whether the store is a directory of this machine.
func (s *Store) IsLocal() bool { return s.local != nil }

// LocalPath returns key's path if the store is local. The empty key is the root.
func (s *Store) LocalPath(key Key) (string, bool) {
	if s.local == nil {
		return "", false
	}
	return filepath.Join(s.root.Path, string(key)), true
}

// Sub returns the store rooted at dir. It shares s's connections and needs no Close.
func (s *Store) Sub(dir Key) *Store {
	sub := *s
	sub.root = s.root.join(dir)
	if s.local == nil {
		sub.prefix = dirPrefix(sub.root.Path[1:])
		return &sub
	}
	sub.local = &localDriver{root: sub.root.Path, family: s.family}
	sub.driver, sub.bucket = sub.local, blob.NewBucket(sub.local)
	return &sub
}

// Close releases idle connections, those of derived stores included.
func (s *Store) Close() error {
	s.family.mu.Lock()
	defer s.family.mu.Unlock()
	for _, external := range s.family.external {
		if err := external.driver.Close(); err != nil {
			return err
		}
	}
	return s.driver.Close()
}

// Op names a kind of storage call.
type Op string

// The calls that an Interceptor sees.
const (
	OpList        Op = "list"
	OpStat        Op = "stat"
	OpOpen        Op = "open"   // OpenAt
	OpRead        Op = "read"   // ReadAll, ReadRange and Reader.ReadAt
	OpCreate      Op = "create" // Create
	OpCommit      Op = "commit" // Writer.Commit
	OpPut         Op = "put"
	OpPutIfAbsent Op = "put-if-absent"
	OpDelete      Op = "delete" // with the batch's first key
)

// An Interceptor stands in for a storage call, which it makes by running do.
type Interceptor func(ctx context.Context, op Op, key Key, do func() error) error

// Intercept returns a store like s whose calls pass through i, as do those of
// the stores derived from it.
func (s *Store) Intercept(i Interceptor) *Store {
	wrapped := *s
	wrapped.intercept = i
	if inner := s.intercept; inner != nil {
		wrapped.intercept = func(ctx context.Context, op Op, key Key, do func() error) error {
			return i(ctx, op, key, func() error { return inner(ctx, op, key, do) })
		}
	}
	return &wrapped
}

// call runs do as one storage call, and names the object in its error.
func (s *Store) call(ctx context.Context, op Op, key Key, do func() error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if key != "" || op != OpList {
		if err := s.checkKey(key); err != nil {
			return err
		}
	}
	if s.intercept == nil {
		return s.explain(op, key, do())
	}
	return s.intercept(ctx, op, key, func() error { return s.explain(op, key, do()) })
}

func (s *Store) explain(op Op, key Key, err error) error {
	if err == nil {
		return nil
	}
	var cause error
	if s.bucket.ErrorAs(err, &cause) && cause != nil {
		err = cause
	}
	return fmt.Errorf("%s %s: %w", op, s.Name(key), err)
}

func (s *Store) checkKey(key Key) error {
	if !filepath.IsLocal(string(key)) || path.Clean(string(key)) == "." {
		return fault.New(fault.Denied, "%q is not a name inside %s", key, s)
	}
	return nil
}

// dirPrefix returns what the keys under dir start with.
func dirPrefix(dir string) string {
	if dir == "" || dir[len(dir)-1] == '/' {
		return dir
	}
	return dir + "/"
}
