package staging

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"deltafs/delta/fault"
)

// errorSuffix names the file that says why its neighbour was not committed.
const errorSuffix = ".error"

// Commit commits the named files and directories of @staging as one version, upon
// which they leave it. If it fails they stay, each with the reason beside it.
func (a *Area) Commit(ctx context.Context, names []string, commit Commit) error {
	c := &claim{}
	for _, name := range names {
		name = filepath.Clean(name)
		if err := a.checkStaged(name); err != nil {
			return err
		}
		if i := slices.IndexFunc(c.Moves, func(m move) bool { return within(m.As, name) || within(name, m.As) }); i >= 0 {
			return fault.New(fault.Usage, "%s and %s overlap, and their rows would be doubled", c.Moves[i].As, name)
		}
		c.Moves = append(c.Moves, move{From: filepath.Join(StagingDir, name), As: name, Back: name})
	}
	return a.run(ctx, c, commit)
}

func within(dir, name string) bool { return name == dir || strings.HasPrefix(name, dir+"/") }

func errNotStaged(name string) error {
	return fault.New(fault.NotFound, "there is no %s in %s", name, StagingDir)
}

func (a *Area) checkStaged(name string) error {
	if !filepath.IsLocal(name) || name == "." {
		return fault.New(fault.Denied, "%s is not a name inside %s; copy the input there and name it without a leading /", name, StagingDir)
	}
	for part := name; part != "."; part = filepath.Dir(part) {
		info, err := os.Lstat(a.path(StagingDir, part))
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return errNotStaged(name)
		case err != nil:
			return err
		case info.Mode()&fs.ModeSymlink != 0:
			return fault.New(fault.Denied, "%s is a symbolic link; stage a copy", part)
		}
	}
	return nil
}

// restage moves from into @staging, as name or, if that is taken, as a name like it.
func (a *Area) restage(from, name string, cause error) error {
	dir, base := filepath.Split(name)
	if os.MkdirAll(a.path(StagingDir, dir), 0o755) != nil {
		dir = "" // a file has taken its place
	}
	for n := 1; ; n++ {
		name = filepath.Join(dir, numbered(base, n))
		err := unix.Renameat2(unix.AT_FDCWD, from, unix.AT_FDCWD, a.path(StagingDir, name), unix.RENAME_NOREPLACE)
		if err == syscall.EINVAL { // NFS has no such flag
			if _, err = os.Lstat(a.path(StagingDir, name)); err == nil {
				continue
			}
			err = os.Rename(from, a.path(StagingDir, name))
		}
		if err == nil {
			a.explain(name, cause)
			return syncPaths(a.path(StagingDir, dir))
		} else if err != syscall.EEXIST {
			return err
		}
	}
}

// numbered is the nth choice of name: orders.csv.gz, orders-2.csv.gz and so on.
func numbered(name string, n int) string {
	if n == 1 {
		return name
	}
	stem, _, _ := strings.Cut(name, ".")
	number := fmt.Sprint("-", n)
	keep := max(0, min(len(stem), unix.NAME_MAX-len(number)-(len(name)-len(stem))))
	return stem[:keep] + number + name[len(stem):]
}

// explain puts cause beside a staged name. The caller reports it too, so failing
// to is no loss.
func (a *Area) explain(name string, cause error) {
	if _, err := os.Lstat(a.path(StagingDir, name)); err == nil && !errors.Is(cause, fault.Usage) {
		_ = os.WriteFile(a.path(StagingDir, name+errorSuffix), []byte(fault.Printable(cause.Error())+"\n"), 0o644)
	}
}
