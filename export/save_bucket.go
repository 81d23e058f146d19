package export

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"

	"deltafs/delta/fault"
	"deltafs/delta/store"
	"deltafs/delta/view"
)

// successName marks a directory in a bucket as complete, as Spark does.
const successName = "_SUCCESS"

// bucketDestination writes in place, since a bucket can't rename. One object
// appears whole or not at all. A directory has successName only while it holds
// exactly one export, and never loses the earlier one before the next is all there:
//
//  1. successName goes, just before the first file is written.
//  2. The files are written, under names that the earlier export doesn't use.
//  3. The earlier export's files go.
//  4. successName is written.
//
// A failure before step 3 is undone.
type bucketDestination struct {
	store     *store.Store // the whole bucket
	key       store.Key
	directory bool
	earlier   map[store.Key]bool // what the directory held, besides successName
	marked    bool               // it held successName

	unmark   sync.Once
	unmarked bool  // step 1 was tried, and is to be undone
	err      error // of step 1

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
	if err != nil {
		return nil, errors.Join(err, d.store.Close())
	}
	d.earlier, d.marked = old, old[d.marker()]
	delete(d.earlier, d.marker())
	return d, nil
}

func (d *bucketDestination) marker() store.Key { return d.key + "/" + successName }

// existing lists the objects to delete, provided that what is there may be replaced.
func (d *bucketDestination) existing(ctx context.Context, force bool) (map[store.Key]bool, error) {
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
	old := map[store.Key]bool{}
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
		old[object.Key] = true
	}
	return old, nil
}

func (d *bucketDestination) create(ctx context.Context, name string) (store.Writer, error) {
	if !d.directory {
		return d.store.Create(ctx, d.key)
	}
	if err := d.removeMarker(ctx); err != nil {
		return nil, err
	}
	key := d.key + "/" + store.Key(name)
	for try := 0; d.earlier[key]; try++ {
		key = d.key + "/" + store.Key(otherName(name, try))
	}
	d.mu.Lock()
	d.written = append(d.written, key)
	d.mu.Unlock()
	return d.store.Create(ctx, key)
}

func (d *bucketDestination) removeMarker(ctx context.Context) error {
	d.unmark.Do(func() {
		if d.unmarked = d.marked; d.marked {
			// A request that was cancelled could still arrive after the marker is back.
			d.err = d.store.Delete(context.WithoutCancel(ctx), []store.Key{d.marker()})
		}
	})
	return d.err
}

func (d *bucketDestination) publish(ctx context.Context) error {
	if !d.directory {
		return nil
	}
	if err := cmp.Or(ctx.Err(), d.removeMarker(ctx)); err != nil {
		return err
	}
	// From here on the new files may be the only whole export, so they stay.
	ctx, d.written, d.unmarked = context.WithoutCancel(ctx), nil, false
	if err := d.store.Delete(ctx, slices.Sorted(maps.Keys(d.earlier))); err != nil {
		return fmt.Errorf("%s has every new file, but also some of the earlier export's; export again with --force: %w", d.store.Name(d.key), err)
	}
	if err := d.store.Put(ctx, d.marker(), nil); err != nil {
		return fmt.Errorf("%s has every new file, but no %s; export again with --force: %w", d.store.Name(d.key), successName, err)
	}
	return nil
}

func (d *bucketDestination) close(ctx context.Context) error {
	err := d.store.Delete(ctx, d.written)
	if err != nil {
		err = fmt.Errorf("%s has files of an incomplete export, which could not be removed: %w", d.store.Name(d.key), err)
	} else if d.unmarked {
		if err = d.store.Put(ctx, d.marker(), nil); err != nil {
			err = fmt.Errorf("the earlier export in %s is intact, but has lost its %s: %w", d.store.Name(d.key), successName, err)
		}
	}
	return errors.Join(err, d.store.Close())
}
