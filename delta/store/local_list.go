package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"gocloud.dev/blob/driver"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"deltafs/delta/fault"
)

// ListPaged returns everything in one page, since a directory can't be read in order.
func (d *localDriver) ListPaged(ctx context.Context, opts *driver.ListOptions) (*driver.ListPage, error) {
	hints, err := HintsOf(opts)
	if err != nil {
		return nil, err
	}
	w := &localWalk{driver: d, hints: hints, recursive: opts.Delimiter == "", spare: make(chan struct{}, localWorkers())}
	objects, err := w.list(ctx, opts.Prefix)
	return &driver.ListPage{Objects: objects}, err
}

type localWalk struct {
	driver    *localDriver
	hints     ListHints
	recursive bool
	spare     chan struct{} // holds a token for each extra goroutine
}

// fork runs task in group if a worker is spare, or else at once.
func (w *localWalk) fork(group *errgroup.Group, task func() error) {
	select {
	case w.spare <- struct{}{}:
		group.Go(func() error {
			defer func() { <-w.spare }()
			return task()
		})
	default:
		if err := task(); err != nil {
			group.Go(func() error { return err })
		}
	}
}

// list returns the sorted objects under prefix, which is empty or ends in a slash.
func (w *localWalk) list(ctx context.Context, prefix string) ([]*driver.ListObject, error) {
	objects, err := w.readDir(ctx, prefix)
	if err != nil || !w.recursive {
		return objects, err
	}
	parts := make([][]*driver.ListObject, len(objects))
	var group errgroup.Group
	for i, o := range objects {
		if !o.IsDir {
			parts[i] = objects[i : i+1]
		} else if o.AsFunc == nil { // not a link
			w.fork(&group, func() (err error) {
				parts[i], err = w.list(ctx, o.Key)
				return err
			})
		}
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return slices.Concat(parts...), nil
}

func (w *localWalk) readDir(ctx context.Context, prefix string) ([]*driver.ListObject, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	var entries []fs.DirEntry
	dir, err := os.OpenFile(w.driver.path(prefix), os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err == nil {
		defer dir.Close()
		entries, err = dir.ReadDir(-1)
	}
	if err = localError(err); errors.Is(err, fault.NotFound) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("directory %q: %w", prefix, err)
	}
	if after, ok := strings.CutPrefix(w.hints.After, prefix); ok {
		entries = slices.DeleteFunc(entries, func(e fs.DirEntry) bool { return e.Type().IsRegular() && e.Name() <= after })
	}

	const batch = 512
	found := make([]driver.ListObject, len(entries))
	fd := int(dir.Fd())
	var group errgroup.Group
	describeFrom := func(start int) error {
		for i := start; i < min(start+batch, len(entries)); i++ {
			if err := w.describe(fd, prefix, entries[i], &found[i]); err != nil {
				return err
			}
		}
		return ctx.Err()
	}
	for start := batch; start < len(entries); start += batch {
		w.fork(&group, func() error { return describeFrom(start) })
	}
	if err := errors.Join(describeFrom(0), group.Wait()); err != nil {
		return nil, err
	}
	objects := make([]*driver.ListObject, 0, len(found))
	for i := range found {
		if found[i].Key != "" {
			objects = append(objects, &found[i])
		}
	}
	slices.SortFunc(objects, func(a, b *driver.ListObject) int { return strings.Compare(a.Key, b.Key) })
	return objects, nil
}

var offerLink = Offer(&Details{Link: true})

// describe fills in o, unless the entry has vanished or is neither file nor directory.
func (w *localWalk) describe(dir int, prefix string, entry fs.DirEntry, o *driver.ListObject) error {
	key := prefix + entry.Name()
	if w.hints.NamesOnly && entry.Type().IsRegular() {
		o.Key = key
		return nil
	}
	link := entry.Type() == fs.ModeSymlink
	var st unix.Stat_t
	err := restart(func() error { return unix.Fstatat(dir, entry.Name(), &st, 0) })
	switch {
	case err != nil && link:
		// A broken link is listed, so that reading it fails and nothing is taken to be absent.
		*o = driver.ListObject{Key: key, ModTime: time.Now()}
	case errors.Is(err, unix.ENOENT):
	case err != nil:
		return fmt.Errorf("%s: %w", key, localError(err))
	case st.Mode&unix.S_IFMT == unix.S_IFDIR:
		*o = driver.ListObject{Key: key + "/", ModTime: modTime(&st), IsDir: true}
	case st.Mode&unix.S_IFMT == unix.S_IFREG:
		*o = driver.ListObject{Key: key, ModTime: modTime(&st), Size: st.Size}
	}
	if link {
		o.AsFunc = offerLink
	}
	return nil
}
