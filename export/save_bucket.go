package export

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strings"
	"sync"

	"deltafs/delta/fault"
	"deltafs/delta/store"
	"deltafs/delta/view"
)

// successName marks a directory in a bucket as complete, as Spark does.
const successName = "_SUCCESS"

// bucketDestination writes in place, since a bucket can't rename. One object
// appears whole or not at all. A directory is emptied just before its first file
// is written, gets successName last, and is emptied again after a failure.
type bucketDestination struct {
	store     *store.Store // the whole bucket
	key       store.Key
	directory bool
	clear     func() error // removes the earlier export, once

	mu      sync.Mutex
	written []store.Key
}

func openBucketDestination(ctx context.Context, v *view.View, location string, opts SaveOptions) (destination, error) {
	where, err := store.ParseLocation(location)
	if err != nil {
		return nil, err
	}
	if err := checkApart(v.Snapshot.Table.Store().String(), where.String()); err != nil {
		return nil, err
	}
	d := &bucketDestination{key: store.Key(where.Path[1:]), directory: opts.Directory}
	if d.key == "" {
		return nil, fault.New(fault.Usage, "%s is a whole bucket; name a file or directory in it", where)
	}
	address, query, _ := strings.Cut(location, "?")
	scheme, rest, _ := strings.Cut(address, "://")
	host, _, _ := strings.Cut(rest, "/")
	if d.store, err = store.Open(ctx, scheme+"://"+host+"/?"+query, store.Options{}); err != nil {
		return nil, err
	}
	old, err := d.existing(ctx, opts.Force)
	if err == nil && len(old) > 0 {
		_, err = v.Count(ctx) // opens every file, so that a vacuumed version doesn't cost the earlier export
	}
	if err != nil {
		return nil, errors.Join(err, d.store.Close())
	}
	d.clear = sync.OnceValue(func() error {
		if len(old) == 0 {
			return nil
		}
		if err := d.store.Delete(ctx, []store.Key{d.key + "/" + successName}); err != nil {
			return err
		}
		return d.store.Delete(ctx, old)
	})
	return d, nil
}

// existing lists the objects to delete, provided that what is there may be replaced.
func (d *bucketDestination) existing(ctx context.Context, force bool) ([]store.Key, error) {
	name := d.store.Name(d.key)
	if !d.directory {
		_, err := d.store.Stat(ctx, d.key)
		if err == nil && !force {
			return nil, errExists(name)
		} else if errors.Is(err, fault.NotFound) {
			return nil, nil
		}
		return nil, err
	}
	var old []store.Key
	for object, err := range d.store.List(ctx, d.key, store.ListOptions{Recursive: true}) {
		if err == nil && !force {
			err = errExists(name)
		}
		if err == nil {
			err = checkReplaceable(name, path.Dir(strings.TrimPrefix(string(object.Key), string(d.key)+"/")))
		}
		if err != nil {
			return nil, err
		}
		old = append(old, object.Key)
	}
	return old, nil
}

func (d *bucketDestination) create(ctx context.Context, name string) (store.Writer, error) {
	if !d.directory {
		return d.store.Create(ctx, d.key)
	}
	if err := d.clear(); err != nil {
		return nil, err
	}
	key := d.key + "/" + store.Key(name)
	d.mu.Lock()
	d.written = append(d.written, key)
	d.mu.Unlock()
	return d.store.Create(ctx, key)
}

func (d *bucketDestination) publish(ctx context.Context) error {
	if !d.directory {
		return nil
	}
	marker, err := d.create(ctx, successName)
	if err == nil {
		err = marker.Commit()
	}
	if err == nil {
		d.written = nil
	}
	return err
}

func (d *bucketDestination) close(ctx context.Context) error {
	err := d.store.Delete(ctx, d.written)
	if err != nil {
		err = fmt.Errorf("%s is incomplete, and could not be removed: %w", d.store.Name(d.key), err)
	}
	return errors.Join(err, d.store.Close())
}
