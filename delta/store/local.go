package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"gocloud.dev/blob/driver"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"deltafs/delta/ahead"
	"deltafs/delta/fault"
)

// localDriver serves a directory. It stands in for gocloud's fileblob, whose
// IfNotExist isn't atomic across processes and which never syncs.
type localDriver struct {
	BaseDriver
	root    string
	family  *family
	durable sync.Map // directories whose own entries are known to be synced
}

var _ Driver = (*localDriver)(nil)

func (d *localDriver) Close() error { return nil }

func (d *localDriver) path(key string) string { return filepath.Join(d.root, key) }

// localError gives a system call's error its kind, and drops the path, which the store adds.
func localError(err error) error {
	if err == io.EOF {
		return fault.New(fault.Corrupt, "the file shrank while it was being read")
	}
	errno, ok := errors.AsType[unix.Errno](err)
	if !ok {
		return err
	}
	switch errno {
	case unix.ENOENT, unix.ENOTDIR:
		return fault.New(fault.NotFound, "%w", errno)
	case unix.EEXIST:
		return fault.New(fault.Exists, "%w", errno)
	case unix.EACCES, unix.EPERM, unix.EROFS:
		return fault.New(fault.Denied, "%w", errno)
	case unix.EIO, unix.ESTALE, unix.ENOTCONN, unix.ETIMEDOUT:
		return fault.New(fault.Unavailable, "%w", errno)
	}
	return errno
}

// restart repeats a system call that a signal interrupted, as can happen on network filesystems.
func restart(call func() error) error {
	for {
		if err := call(); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

// openInside opens key. Symbolic links may lead anywhere below the root or one
// of allowed; otherwise whoever can write a table could expose any file through it.
func (d *localDriver) openInside(key string, flags int, allowed []Location) (fd int, err error) {
	name := d.path(key)
	flags |= unix.O_CLOEXEC
	fd, err = unix.Openat2(unix.AT_FDCWD, name, &unix.OpenHow{Flags: uint64(flags), Resolve: unix.RESOLVE_NO_SYMLINKS})
	if err == nil || errors.Is(err, unix.ENOENT) {
		return fd, localError(err)
	}
	// There is a link on the way, or the kernel lacks openat2.
	target := Location{Scheme: SchemeFile}
	if target.Path, err = filepath.EvalSymlinks(name); err != nil {
		return -1, localError(err)
	}
	root := Location{Scheme: SchemeFile, Path: d.root}
	holdsTarget := func(l Location) bool {
		resolved, err := filepath.EvalSymlinks(l.Path)
		l.Path = resolved
		_, below := l.keyOf(target)
		return err == nil && l.Scheme == SchemeFile && (below || l.Path == target.Path)
	}
	if !holdsTarget(root) && !slices.ContainsFunc(allowed, holdsTarget) {
		return -1, errOutside(target, root)
	}
	err = restart(func() (err error) {
		fd, err = unix.Openat2(unix.AT_FDCWD, target.Path, &unix.OpenHow{Flags: uint64(flags), Resolve: unix.RESOLVE_NO_SYMLINKS})
		if errors.Is(err, unix.ENOSYS) || errors.Is(err, unix.EPERM) {
			fd, err = unix.Open(target.Path, flags|unix.O_NOFOLLOW, 0)
		}
		return err
	})
	return fd, localError(err)
}

var errNotFile = fault.New(fault.NotFound, "not a regular file")

func modTime(st *unix.Stat_t) time.Time { return time.Unix(st.Mtim.Unix()) }

func (d *localDriver) open(key string) (*os.File, driver.ReaderAttributes, error) {
	// Without O_NONBLOCK, opening a FIFO would hang.
	fd, err := d.openInside(key, unix.O_RDONLY|unix.O_NONBLOCK, d.family.allowed)
	if err != nil {
		return nil, driver.ReaderAttributes{}, err
	}
	var st unix.Stat_t
	if err = restart(func() error { return unix.Fstat(fd, &st) }); err == nil {
		_, err = unix.FcntlInt(uintptr(fd), unix.F_SETFL, 0)
	}
	if err = localError(err); err == nil && st.Mode&unix.S_IFMT != unix.S_IFREG {
		err = errNotFile
	}
	if err != nil {
		_ = unix.Close(fd)
		return nil, driver.ReaderAttributes{}, err
	}
	return os.NewFile(uintptr(fd), d.path(key)), driver.ReaderAttributes{Size: st.Size, ModTime: modTime(&st)}, nil
}

func (d *localDriver) Attributes(_ context.Context, key string) (*driver.Attributes, error) {
	info, err := os.Stat(d.path(key))
	if err != nil {
		return nil, localError(err)
	}
	if !info.Mode().IsRegular() {
		return nil, errNotFile
	}
	return &driver.Attributes{Size: info.Size(), ModTime: info.ModTime()}, nil
}

func (d *localDriver) NewRangeReader(_ context.Context, key string, off, length int64, _ *driver.ReaderOptions) (driver.Reader, error) {
	file, attributes, err := d.open(key)
	if err != nil {
		return nil, err
	}
	if length < 0 {
		length = attributes.Size - off
	}
	return &localRange{io.NewSectionReader(file, off, length), file, attributes}, nil
}

type localRange struct {
	io.Reader
	io.Closer
	attributes driver.ReaderAttributes
}

func (r *localRange) Attributes() *driver.ReaderAttributes { return &r.attributes }
func (r *localRange) As(any) bool                          { return false }

func (d *localDriver) Delete(ctx context.Context, key string, _ *driver.DeleteOptions) error {
	return d.DeleteAll(ctx, []string{key})
}

// localWorkers is how many system calls run at once. They wait on the disk as well as use a core.
func localWorkers() int { return 2 * ahead.Cores() }

func (d *localDriver) DeleteAll(ctx context.Context, keys []string) error {
	byDir := map[string][]string{}
	for _, key := range keys {
		dir, name := path.Split(key)
		byDir[dir] = append(byDir[dir], name)
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(localWorkers())
	for dir, names := range byDir {
		for batch := range slices.Chunk(names, 1024) {
			group.Go(func() error { return d.unlink(ctx, dir, batch, 0) })
		}
	}
	return group.Wait()
}

// unlink removes names from dir, which no link may take outside the root.
func (d *localDriver) unlink(ctx context.Context, dir string, names []string, flags int) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	fd, err := d.openInside(dir, unix.O_PATH|unix.O_DIRECTORY, nil)
	if errors.Is(err, fault.NotFound) {
		return nil
	} else if err != nil {
		return err
	}
	defer unix.Close(fd)
	for _, name := range names {
		err := restart(func() error { return unix.Unlinkat(fd, name, flags) })
		if err != nil && !errors.Is(err, unix.ENOENT) {
			return fmt.Errorf("%s: %w", path.Join(dir, name), localError(err))
		}
	}
	return nil
}

// prune removes dir and then its parents, for as long as they are empty.
func (d *localDriver) prune(dir string) (removed int, err error) {
	for dir = path.Clean(dir); dir != "."; dir = path.Dir(dir) {
		if info, _ := os.Lstat(d.path(dir)); info == nil || !info.IsDir() {
			break
		}
		err := d.unlink(context.Background(), path.Dir(dir), []string{path.Base(dir)}, unix.AT_REMOVEDIR)
		if errors.Is(err, unix.ENOTEMPTY) || errors.Is(err, unix.EEXIST) || errors.Is(err, unix.EBUSY) {
			break
		} else if err != nil {
			return removed, err
		}
		d.durable.Delete(d.path(dir))
		removed++
	}
	return removed, nil
}
