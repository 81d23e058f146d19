package export

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"golang.org/x/sys/unix"

	"deltafs/delta/fault"
	"deltafs/delta/store"
)

// localDestination builds the export in a hidden directory beside its place, and
// renames it there.
type localDestination struct {
	target  string
	opts    SaveOptions
	scratch string
	store   *store.Store // at scratch
}

// builtName is the export's name in the hidden directory.
const builtName = "partial"

func openLocalDestination(ctx context.Context, table *store.Store, target string, opts SaveOptions) (destination, error) {
	if info, err := os.Stat(target); err == nil && !info.IsDir() && !info.Mode().IsRegular() {
		if opts.Directory {
			return nil, fault.New(fault.Usage, "%s is a pipe or a device, which takes one file; pass --format", target)
		}
		return pipeDestination(target), nil
	}
	target, err := store.RealPath(target)
	if err != nil {
		return nil, err
	}
	if root, local := table.LocalPath(""); local {
		if root, err = store.RealPath(root); err == nil {
			err = checkApart(root, target)
		}
		if err != nil {
			return nil, err
		}
	}
	d := &localDestination{target: target, opts: opts}
	if _, err := d.check(); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(filepath.Dir(target), 0o777); err != nil {
		return nil, err
	}
	if d.scratch, err = os.MkdirTemp(filepath.Dir(target), ".deltafs-export-"); err != nil {
		return nil, fmt.Errorf("can't write beside %s: %w", target, err)
	}
	if opts.Directory {
		err = os.Mkdir(filepath.Join(d.scratch, builtName), 0o777)
	}
	if err == nil {
		d.store, err = store.Open(ctx, d.scratch, store.Options{})
	}
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(d.scratch))
	}
	return d, nil
}

// check returns what is at the target, if anything, provided that it may be replaced.
func (d *localDestination) check() (fs.FileInfo, error) {
	info, err := os.Lstat(d.target)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case err != nil:
		return nil, err
	case info.IsDir() && !d.opts.Directory:
		return nil, fault.New(fault.Exists, "%s is a directory; name a file in it", d.target)
	case !info.IsDir() && !d.opts.Force:
		return nil, errExists(d.target)
	case !info.IsDir():
		return info, nil
	}
	if here, err := os.Stat("."); err == nil && os.SameFile(here, info) {
		return nil, fault.New(fault.Denied, "%s is the working directory, which can't be replaced; name a directory in it", d.target)
	}
	return info, fs.WalkDir(os.DirFS(d.target), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || name == ".":
			return err
		case !d.opts.Force:
			return errExists(d.target)
		case entry.IsDir():
			return checkReplaceable(d.target, name)
		default:
			return nil
		}
	})
}

func (d *localDestination) create(ctx context.Context, name string) (store.Writer, error) {
	return d.store.Create(ctx, store.Key(path.Join(builtName, name)))
}

func (d *localDestination) publish(context.Context) error {
	old, err := d.check() // again, since the export may have taken long
	if err != nil {
		return err
	}
	built, aside := filepath.Join(d.scratch, builtName), filepath.Join(d.scratch, "replaced")
	if old != nil {
		// A file that only its owner could read stays that way.
		if old.IsDir() == d.opts.Directory {
			err = os.Chmod(built, old.Mode().Perm())
		}
		// Only a file can be renamed over another.
		if err == nil && d.opts.Directory {
			err = os.Rename(d.target, aside)
		}
		if err != nil {
			return fmt.Errorf("can't replace %s: %w", d.target, err)
		}
	}
	if err := os.Rename(built, d.target); err != nil {
		if old != nil && d.opts.Directory {
			err = errors.Join(err, os.Rename(aside, d.target))
		}
		return err
	}
	parent, err := os.Open(filepath.Dir(d.target))
	if err != nil {
		return err
	}
	defer parent.Close()
	if err := parent.Sync(); !errors.Is(err, unix.EINVAL) { // EINVAL: this filesystem's directories take no sync
		return err
	}
	return nil
}

func (d *localDestination) close(context.Context) error {
	return cmp.Or(d.store.Close(), os.RemoveAll(d.scratch))
}

// pipeDestination is a FIFO or a device such as /dev/null. It is written to, never replaced.
type pipeDestination string

func (d pipeDestination) create(context.Context, string) (store.Writer, error) {
	file, err := os.OpenFile(string(d), os.O_WRONLY, 0)
	return pipeWriter{file}, err
}

func (pipeDestination) publish(context.Context) error { return nil }
func (pipeDestination) close(context.Context) error   { return nil }

type pipeWriter struct{ *os.File }

func (w pipeWriter) Commit() error { return w.Close() }
func (w pipeWriter) Abort()        { _ = w.Close() }
