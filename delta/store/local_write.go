package store

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"math"
	"os"
	"path/filepath"
	"strings"

	"gocloud.dev/blob/driver"
	"golang.org/x/sys/unix"

	"deltafs/delta/fault"
)

// publishing is how a finished temporary file takes its name.
type publishing int

const (
	// publishFresh renames and then syncs, so that one journal commit covers both.
	// Nothing refers to a fresh name until the writer has returned.
	publishFresh publishing = iota
	// publishReplace syncs and then renames: the name never shows a torn file.
	publishReplace
	// publishIfAbsent is publishReplace that fails if the name is taken.
	publishIfAbsent
)

// writeBehind is how many bytes gather before the kernel is asked to start
// writing them, which leaves the final fsync little to wait for.
const writeBehind = 4 << 20

// fsync is a variable so that a test can work out what a power cut would leave.
var fsync = (*os.File).Sync

const hiddenTemp = ".deltafs-*.tmp"

// IsHiddenTemp reports whether key names a local file that is yet to be published, or never will be.
func IsHiddenTemp(key Key) bool {
	matched, _ := filepath.Match(hiddenTemp, filepath.Base(string(key))) // the pattern is valid
	return matched
}

// localWriter fills a temporary file beside its target.
type localWriter struct {
	ctx     context.Context
	driver  *localDriver
	file    *os.File
	target  string
	how     publishing
	written int64
	flushed int64
	err     error // the first failed write
}

func (d *localDriver) NewTypedWriter(ctx context.Context, key, _ string, opts *driver.WriterOptions) (driver.Writer, error) {
	if opts.IfNotExist {
		return d.create(ctx, key, publishIfAbsent)
	}
	return d.create(ctx, key, publishReplace)
}

func (d *localDriver) create(ctx context.Context, key string, how publishing) (io.WriteCloser, error) {
	target := d.path(key)
	dir := filepath.Dir(target)
	// What a crash leaves of a data file must be visible to vacuum; what it leaves in the log, hidden from readers.
	temp := "deltafs-" + rand.Text() + ".tmp" + filepath.Ext(target)
	if how != publishFresh || strings.Contains(target, "/_delta_log/") {
		temp = strings.Replace(hiddenTemp, "*", rand.Text(), 1)
	}
	const attempts = 8 // a concurrent vacuum may prune the directory again
	for attempt := 1; ; attempt++ {
		file, err := os.OpenFile(filepath.Join(dir, temp), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
		if err == nil {
			return &localWriter{ctx: ctx, driver: d, file: file, target: target, how: how}, nil
		}
		if errors.Is(err, unix.ENOENT) && attempt < attempts {
			if err = d.makeDir(dir); err == nil || errors.Is(err, unix.ENOENT) {
				continue
			}
		}
		return nil, localError(err)
	}
}

// makeDir creates dir and its missing parents. Those below the root are synced
// later, by syncDirs.
func (d *localDriver) makeDir(dir string) error {
	d.durable.Delete(dir)
	err := os.Mkdir(dir, 0o777)
	if errors.Is(err, unix.ENOENT) {
		if err = d.makeDir(filepath.Dir(dir)); err == nil {
			err = os.Mkdir(dir, 0o777)
		}
	}
	if err != nil && !errors.Is(err, unix.EEXIST) {
		return err
	}
	if len(dir) <= len(d.root) {
		return syncDir(filepath.Dir(dir))
	}
	return nil
}

// syncDirs makes dir's entries durable, and the path from the root to dir. It
// doesn't matter who created that path: they may not have synced it yet.
func (d *localDriver) syncDirs(dir string) error {
	if err := syncDir(dir); err != nil {
		return err
	}
	if _, known := d.durable.Load(dir); known || len(dir) <= len(d.root) {
		return nil
	}
	if err := d.syncDirs(filepath.Dir(dir)); err != nil {
		return err
	}
	d.durable.Store(dir, true)
	return nil
}

func syncDir(dir string) error {
	f, err := os.OpenFile(dir, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	if err := fsync(f); !errors.Is(err, unix.EINVAL) { // EINVAL: this filesystem's directories take no sync
		return err
	}
	return nil
}

func (w *localWriter) Write(p []byte) (int, error) {
	if err := w.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := w.file.Write(p)
	return n, w.advance(int64(n), err)
}

// ReadFrom uses copy_file_range when r is an *os.File or an *io.LimitedReader of one.
func (w *localWriter) ReadFrom(r io.Reader) (total int64, err error) {
	rest, ok := r.(*io.LimitedReader)
	if !ok {
		rest = &io.LimitedReader{R: r, N: math.MaxInt64}
	}
	for rest.N > 0 {
		if err := w.ctx.Err(); err != nil {
			return total, err
		}
		step := &io.LimitedReader{R: rest.R, N: min(rest.N, writeBehind)}
		n, err := w.file.ReadFrom(step)
		total += n
		rest.N -= n
		if err := w.advance(n, err); err != nil || step.N > 0 {
			return total, err
		}
	}
	return total, nil
}

func (w *localWriter) advance(n int64, err error) error {
	if err != nil {
		w.err = localError(err)
		return w.err
	}
	w.written += n
	if w.written-w.flushed >= writeBehind {
		// Only a hint: the fsync in Close reports any failure.
		_ = unix.SyncFileRange(int(w.file.Fd()), w.flushed, w.written-w.flushed, unix.SYNC_FILE_RANGE_WRITE)
		w.flushed = w.written
	}
	return nil
}

// Close publishes the file, unless a write failed or the context is done.
func (w *localWriter) Close() error {
	err := cmp.Or(w.err, w.ctx.Err())
	if err == nil {
		err = w.publish()
	}
	_ = w.file.Close() // publishing synced it, which reported any failure
	if err != nil {
		_ = os.Remove(w.file.Name())
		return localError(err)
	}
	err = w.driver.syncDirs(filepath.Dir(w.target))
	if err != nil && w.how == publishIfAbsent {
		// Reading it back would show it, but not that it survives a crash.
		return fault.New(fault.Unknown, "it was written, but syncing its directory failed: %w", err)
	}
	return localError(err)
}

func (w *localWriter) publish() error {
	temp := w.file.Name()
	if w.how == publishFresh {
		if err := os.Rename(temp, w.target); err != nil {
			return err
		}
		return fsync(w.file)
	}
	if err := fsync(w.file); err != nil {
		return err
	}
	if w.how == publishReplace {
		return os.Rename(temp, w.target)
	}
	err := restart(func() error {
		return unix.Renameat2(unix.AT_FDCWD, temp, unix.AT_FDCWD, w.target, unix.RENAME_NOREPLACE)
	})
	if errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ENOSYS) {
		// NFS has no exclusive rename, but its link is exclusive.
		if err = os.Link(temp, w.target); err == nil {
			_ = os.Remove(temp) // the object is published either way
		}
	}
	return err
}
