package fs

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"deltafs/cache"
	"deltafs/delta/fault"
	"deltafs/delta/store"
)

// subtype marks our mounts in the mount table, as fuse.deltafs.
const subtype = "deltafs"

// mountedAt returns the topmost mount on dir, or nil.
func mountedAt(dir string) (*mountinfo.Info, error) {
	mounts, err := mountinfo.GetMounts(func(m *mountinfo.Info) (skip, stop bool) { return m.Mountpoint != dir, false })
	if err != nil || len(mounts) == 0 {
		return nil, err
	}
	return mounts[len(mounts)-1], nil
}

func within(path, dir string) bool {
	rel, err := filepath.Rel(dir, path)
	return err == nil && filepath.IsLocal(rel)
}

// prepareMountPoint returns dir's real path, once it is an empty directory that is safe to mount on.
func prepareMountPoint(dir string, source *store.Store) (string, error) {
	dir, err := store.RealPath(dir)
	if err != nil {
		return "", err
	}
	if local, ok := source.LocalPath(""); ok {
		if local, err = store.RealPath(local); err != nil {
			return "", err
		}
		// deltafs would read its own mount, and wait for itself.
		if within(dir, local) || within(local, dir) {
			return "", fault.New(fault.Rejected, "mount point %s overlaps the table at %s; choose a directory outside it", dir, local)
		}
	}
	if err := takeOver(dir); err != nil {
		return "", err
	}
	names, err := os.ReadDir(dir)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return dir, nil
	case err != nil:
		return "", fmt.Errorf("can't mount on %s: %w", dir, errors.Unwrap(err))
	case len(names) > 0:
		return "", fault.New(fault.Rejected, "mount point %s is not empty, and the mount would hide its files; choose an empty or new directory", dir)
	}
	return dir, nil
}

// takeOver clears a mount that a killed deltafs left on dir.
func takeOver(dir string) error {
	m, err := mountedAt(dir)
	if err != nil || m == nil || !strings.HasPrefix(m.FSType, "fuse") {
		return err
	}
	if m.FSType != "fuse."+subtype {
		return fault.New(fault.Exists, "mount point %s is busy: a %s filesystem is mounted there; unmount it or choose another directory", dir, m.FSType)
	}
	if !isDead(dir) {
		return fault.New(fault.Exists, "mount point %s is busy: deltafs serves %s there; run \"deltafs unmount %[1]s\" or choose another directory", dir, m.Source)
	}
	return Unmount(dir, true)
}

// isDead reports whether dir is a FUSE mount that has lost its daemon.
func isDead(dir string) bool {
	// Unlike stat, statfs is never answered from the kernel's cache.
	err := unix.Statfs(dir, new(unix.Statfs_t))
	return errors.Is(err, syscall.ENOTCONN) || errors.Is(err, syscall.ECONNABORTED)
}

// Unmount removes the deltafs mount on dir, live or dead. With detach it does so
// even while the mount is in use: open files work until they are closed.
func Unmount(dir string, detach bool) error {
	dir, err := store.RealPath(dir)
	if err != nil {
		return err
	}
	m, err := mountedAt(dir)
	if err != nil {
		return err
	}
	if m == nil || m.FSType != "fuse."+subtype {
		return fault.New(fault.NotFound, "%s is not a deltafs mount; \"findmnt -t fuse.deltafs\" lists them", dir)
	}
	flags, helperFlags := unix.UMOUNT_NOFOLLOW, "-u"
	if detach {
		flags, helperFlags = flags|unix.MNT_DETACH, "-uz"
	}
	err = unix.Unmount(dir, flags)
	if errors.Is(err, syscall.EPERM) {
		err = runFusermount(helperFlags, dir)
	}
	switch {
	case errors.Is(err, syscall.EBUSY) && !detach && isDead(dir):
		return Unmount(dir, true) // its users have nothing left to lose
	case errors.Is(err, syscall.EBUSY):
		return fault.New(fault.Conflict, "%s is busy: a process has a file open or its working directory there; find it with \"fuser -vm %[1]s\", or unmount with --lazy", dir)
	case err != nil:
		return fmt.Errorf("unmount %s: %w", dir, err)
	}
	return nil
}

// findFusermount looks where go-fuse does.
func findFusermount() (string, error) {
	for _, name := range []string{"fusermount3", "/bin/fusermount3", "fusermount", "/bin/fusermount"} {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return "", errors.New("fusermount3 is missing, and only root can do without it; install the fuse3 package")
}

func runFusermount(flags, dir string) error {
	helper, err := findFusermount()
	if err != nil {
		return err
	}
	cmd := exec.Command(helper, flags, dir) //nolint:noctx // an unmount is never given up
	cmd.Env = append(os.Environ(), "LC_ALL=C")
	output, err := cmd.CombinedOutput()
	switch {
	case err == nil:
		return nil
	case bytes.Contains(output, []byte("busy")):
		return syscall.EBUSY
	}
	return fmt.Errorf("%s: %w", bytes.TrimSpace(output), err)
}

// explainMountFailure finds out why the kernel, and then fusermount3, refused.
func explainMountFailure(dir string, allowOther bool, cause error) error {
	const withoutFUSE = "\"deltafs export\" works without FUSE"
	device, err := os.OpenFile("/dev/fuse", os.O_RDWR, 0)
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENODEV):
		return fmt.Errorf("can't mount %s: /dev/fuse is missing; run \"modprobe fuse\", or start the container with \"--device /dev/fuse --cap-add SYS_ADMIN\"; %s", dir, withoutFUSE)
	case err != nil:
		return fmt.Errorf("can't mount %s: %w; ask for access to it (its usual mode is 0666); %s", dir, err, withoutFUSE)
	}
	_ = device.Close() // it was only a probe
	if _, err := findFusermount(); err != nil {
		return fmt.Errorf("can't mount %s: %w; %s", dir, err, withoutFUSE)
	}
	advice := "you need write access to the directory, and in a container \"--cap-add SYS_ADMIN\""
	if allowOther && os.Geteuid() != 0 {
		advice = "--allow-other needs the line user_allow_other in /etc/fuse.conf"
	}
	return fmt.Errorf("can't mount %s: %s; %s", dir, strings.TrimSpace(cause.Error()), advice)
}

// requestSize bounds the kernel's requests, and with that how far it reads ahead
// of a large read. In a store, what is read past a wanted column has to be downloaded.
func requestSize(local bool) int {
	if local {
		return maxRequest
	}
	return cache.BlockSize
}

// widenReadAhead lets the kernel send this mount requests of full size, several at a
// time if it is local. Only root may, and the default of 128 KiB merely costs some speed.
func widenReadAhead(m *mountinfo.Info, local bool) {
	size := requestSize(local)
	if local {
		size *= 4
	}
	setting := fmt.Sprintf("/sys/class/bdi/%d:%d/read_ahead_kb", m.Major, m.Minor)
	_ = os.WriteFile(setting, fmt.Append(nil, size>>10), 0)
}
