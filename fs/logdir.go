package fs

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strings"
	"syscall"

	"deltafs/delta/fault"
	"deltafs/delta/store"
	"deltafs/export"
)

// logDir is @info/log, or a directory in it: the table's _delta_log as stored.
type logDir struct {
	sinceMount
	key store.Key
}

func (d logDir) list(ctx context.Context) (listing, error) {
	var objects []store.Object
	for object, err := range d.delta.Store().List(ctx, d.key, store.ListOptions{}) {
		if err != nil {
			return listing{}, err
		}
		if !object.Link && !strings.HasPrefix(path.Base(string(object.Key)), ".") {
			objects = append(objects, object)
		}
	}
	return listing{count: len(objects), at: func(i int) (string, entry) {
		return path.Base(string(objects[i].Key)), d.entryOf(objects[i])
	}}, nil
}

func (d logDir) lookup(ctx context.Context, name string) (entry, error) {
	s, key := d.delta.Store(), d.key+"/"+store.Key(name)
	object, err := s.Stat(ctx, key)
	if errors.Is(err, fault.NotFound) {
		// In a bucket, a directory is only a prefix of its objects.
		for _, err := range s.List(ctx, key, store.ListOptions{NamesOnly: true}) {
			return d.entryOf(store.Object{Key: key, IsDir: true}), err
		}
		return entry{}, syscall.ENOENT
	}
	if object.Link {
		return entry{}, syscall.ENOENT
	}
	return d.entryOf(object), err
}

func (d logDir) entryOf(object store.Object) entry {
	ttl := min(maxTTL, d.server.opts.Refresh)
	if object.IsDir {
		return entry{dir: logDir{d.sinceMount, object.Key}, ttl: ttl}
	}
	// A bucket's listings and its other answers differ in how precise their times are.
	identity := object.ETag
	if identity == "" {
		identity = fmt.Sprint(object.Size, object.ModTime.UnixNano())
	}
	return entry{file: logFile{d.table, object}, identity: identity, ttl: ttl, attrs: &attrs{object.Size, object.ModTime}}
}

// logFile is a stored file of the log.
type logFile struct {
	table  *table
	object store.Object
}

func (f logFile) stat(context.Context) (attrs, error) {
	return attrs{f.object.Size, f.object.ModTime}, nil
}

func (f logFile) open(ctx context.Context) (export.Content, error) {
	s := f.table.delta.Store()
	now, err := s.Stat(ctx, f.object.Key)
	if err != nil {
		return nil, err
	}
	if now.Size != f.object.Size || now.ModTime.Unix() != f.object.ModTime.Unix() {
		return nil, syscall.ESTALE // _last_checkpoint is overwritten
	}
	return s.OpenAt(ctx, now.Key, now.Size)
}
