package cache

import (
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// touchEvery limits how often a hit renews a file's time, which orders eviction.
const touchEvery = time.Minute

// disk keeps each large entry in a file of its own, and small ones together in
// packs. A nil *disk keeps nothing.
type disk struct {
	dir   string
	quota *quota
	packs [packCount + notePackCount]pack

	damaged, failures atomic.Int64
	failing           atomic.Bool // the last entry wasn't stored
}

func openDisk(dir string, limit int64) (*disk, error) {
	// Eviction deletes whatever it finds, so it stays in a directory of our own naming.
	dir = filepath.Join(dir, "deltafs-cache-1")
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	info, err := os.Lstat(dir)
	if err != nil {
		return nil, err
	}
	if !info.IsDir() || int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid() || info.Mode().Perm() != 0o700 {
		return nil, fmt.Errorf("%s must be a directory of this user's, with mode 0700", dir)
	}
	k := &disk{dir: dir, quota: &quota{dir: dir, limit: limit}}
	for i := range k.packs {
		k.packs[i].path = filepath.Join(dir, fmt.Sprintf("pack-%02x", i))
	}
	if k.quota.used() > limit {
		k.report(k.quota.spend(0, func() error { return nil }))
	}
	return k, nil
}

func (k *disk) close() error {
	if k == nil {
		return nil
	}
	for i := range k.packs {
		k.packs[i].close()
	}
	return k.quota.close()
}

func (k *disk) path(d digest) string {
	name := hex.EncodeToString(d[:])
	return k.dir + "/" + name[:1] + "/" + name[1:]
}

func (k *disk) packOf(d digest) *pack { return &k.packs[int(d[0])%packCount] }

func (k *disk) notesOf(d digest) *pack { return &k.packs[packCount+int(d[0])%notePackCount] }

// note is put for a note, which is small.
func (k *disk) note(d digest, data []byte) bool {
	return k != nil && len(data) <= maxPacked && k.stored(k.notesOf(d).put(d, data, k.quota))
}

// has reports whether an entry of that size is likely to be there.
func (k *disk) has(d digest, size int64) bool {
	if k == nil {
		return false
	}
	if size <= maxPacked {
		_, ok := k.packOf(d).get(d)
		return ok
	}
	return unix.Access(k.path(d), unix.F_OK) == nil
}

// get reads an entry, into buf if that isn't nil. Then the entry must fit buf exactly.
func (k *disk) get(d digest, buf []byte) ([]byte, bool) {
	if k == nil {
		return nil, false
	}
	if len(buf) <= maxPacked {
		if data, ok := k.packOf(d).get(d); ok {
			return data, buf == nil || len(data) == len(buf) && copy(buf, data) == len(buf)
		}
	}
	path := k.path(d)
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, false
	}
	defer unix.Close(fd)
	var st unix.Stat_t
	if unix.Fstat(fd, &st) != nil {
		return nil, false
	}
	if buf == nil {
		buf = make([]byte, min(max(st.Size-headerSize, 0), maxEntry))
	}
	var h header
	if n, err := unix.Readv(fd, [][]byte{h[:], buf}); err != nil || n != headerSize+len(buf) || h != headerOf(d, buf) {
		k.damaged.Add(1)
		_ = os.Remove(path)
		return nil, false
	}
	if now := time.Now(); now.Sub(time.Unix(st.Mtim.Unix())) > touchEvery {
		_ = os.Chtimes(path, now, now)
	}
	return buf, true
}

// maxEntry is the size of the largest entry kept on disk. One system call moves it.
const maxEntry = math.MaxInt32 / 2

// put reports whether the entry was stored.
func (k *disk) put(d digest, data []byte) bool {
	switch {
	case k == nil || len(data) > maxEntry:
		return false
	case len(data) <= maxPacked:
		return k.stored(k.packOf(d).put(d, data, k.quota))
	default:
		return k.stored(k.putFile(d, data))
	}
}

// stored records how a write ended.
func (k *disk) stored(err error) bool {
	k.report(err)
	k.failing.Store(err != nil)
	return err == nil
}

func (k *disk) report(err error) {
	if err != nil && !errors.Is(err, errNoRoom) && k.failures.Add(1) == 1 {
		slog.Warn("the cache could not be written; reads go on, more slowly", "dir", k.dir, "error", err)
	}
}

func (k *disk) putFile(d digest, data []byte) error {
	path := k.path(d)
	temp := path + "." + rand.Text()
	size := int64(headerSize + len(data))
	var file *os.File
	err := k.quota.spend(footprint(size), func() (err error) {
		if file, err = create(temp, unix.O_WRONLY|unix.O_EXCL); err != nil {
			return err
		}
		return file.Truncate(size) // so that a recount sees what was promised
	})
	if file == nil {
		return err
	}
	if err == nil {
		h := headerOf(d, data)
		var n int
		if n, err = unix.Writev(int(file.Fd()), [][]byte{h[:], data}); err == nil && int64(n) < size {
			err = unix.ENOSPC
		}
	}
	if err = errors.Join(err, file.Close()); err == nil {
		err = os.Rename(temp, path)
	}
	if err != nil {
		_ = os.Remove(temp)
	}
	if errors.Is(err, fs.ErrNotExist) { // evicted while it was being written
		return nil
	}
	return err
}

// create opens path, making it and its directories if they are missing, as they
// are after someone clears the cache.
func create(path string, flags int) (*os.File, error) {
	flags |= unix.O_CREAT | unix.O_CLOEXEC
	fd, err := unix.Open(path, flags, 0o600)
	if errors.Is(err, fs.ErrNotExist) && os.MkdirAll(filepath.Dir(path), 0o700) == nil {
		fd, err = unix.Open(path, flags, 0o600)
	}
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), path), nil
}

// linkedSize returns file's size, or false if it is nil or has been deleted.
func linkedSize(file *os.File) (int64, bool) {
	var st unix.Stat_t
	if file == nil || unix.Fstat(int(file.Fd()), &st) != nil {
		return 0, false
	}
	return st.Size, st.Nlink > 0
}
