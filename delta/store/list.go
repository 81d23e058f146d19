package store

import (
	"context"
	"errors"
	"io"
	"iter"
	"strings"
	"time"

	"gocloud.dev/blob"
)

// Object describes a stored object, or a directory of them.
type Object struct {
	Key     Key // relative to the store's root; a directory's has no final slash
	Size    int64
	ModTime time.Time
	IsDir   bool
	Link    bool   // a local symbolic link; the other fields describe its target
	ETag    string // changes with the content; empty on local disk
}

// ListOptions narrow or widen a listing.
type ListOptions struct {
	// After, relative to the store's root like any key, skips keys up to and including it.
	After Key
	// Recursive lists the objects at every depth, and no directories. It doesn't
	// follow links to directories.
	Recursive bool
	// NamesOnly allows Size and ModTime to be left zero, which on local disk
	// saves a system call for each file.
	NamesOnly bool
}

// List yields what dir holds, in the byte order of the keys, where a directory
// sorts as if it ended in a slash. The empty dir is the root, and a missing one
// is empty. An error ends the sequence.
func (s *Store) List(ctx context.Context, dir Key, opts ListOptions) iter.Seq2[Object, error] {
	return func(yield func(Object, error) bool) {
		request := s.listRequest(dir, opts)
		listing := s.bucket.List(request)
		var listed *blob.ListObject
		next := func() (err error) {
			if listed, err = listing.Next(ctx); errors.Is(err, io.EOF) && errors.Unwrap(err) == nil {
				return nil
			}
			return err
		}
		err := s.call(ctx, OpList, dir, next)
		var previous string // some servers repeat a directory at the top of the next page
		for ; err == nil && listed != nil; err = s.explain(OpList, dir, next()) {
			// Some writers mark a directory with an empty object whose key ends in a slash.
			marker := !listed.IsDir && strings.HasSuffix(listed.Key, "/") || listed.Key == request.Prefix
			key := listed.Key[len(s.prefix):]
			if !marker && key != previous && Key(key) > opts.After && !yield(objectOf(key, listed), nil) {
				return
			}
			previous = key
		}
		if err != nil {
			yield(Object{}, err)
		}
	}
}

func (s *Store) listRequest(dir Key, opts ListOptions) *blob.ListOptions {
	request := &blob.ListOptions{Prefix: s.prefix + dirPrefix(string(dir))}
	if !opts.Recursive {
		request.Delimiter = "/"
	}
	request.BeforeList = func(as func(any) bool) error {
		var hints *ListHints
		if as(&hints) {
			hints.NamesOnly = opts.NamesOnly
			if opts.After != "" {
				hints.After = s.prefix + string(opts.After)
			}
		}
		return nil
	}
	return request
}

func objectOf(key string, listed *blob.ListObject) Object {
	o := Object{Key: Key(strings.TrimSuffix(key, "/")), Size: listed.Size, ModTime: listed.ModTime, IsDir: listed.IsDir}
	var details *Details
	if listed.As(&details) {
		o.ETag, o.Link = details.ETag, details.Link
	}
	return o
}

// Stat describes the object at key. A directory is not an object.
func (s *Store) Stat(ctx context.Context, key Key) (o Object, err error) {
	err = s.call(ctx, OpStat, key, func() error {
		a, err := s.bucket.Attributes(ctx, s.prefix+string(key))
		if err == nil {
			o = Object{Key: key, Size: a.Size, ModTime: a.ModTime, ETag: a.ETag}
		}
		return err
	})
	return o, err
}
