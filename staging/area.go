// Package staging keeps a table's uncommitted input on local disk, and sees to it
// that a batch is committed once or stays staged, whenever the process dies.
//
// An area is a directory:
//
//	lock            held by the mount that uses the area; holds its mount point
//	@staging/       what users staged
//	@append/        temporary names in @append
//	uploads/ID/     a file being written to @append
//	claims/ID.json  a commit under way, whose transaction id is ID
//	claims/ID/      the input of that commit
//	receipts/NAME   the claim by which NAME was appended
package staging

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
)

// The two directories of an area that users see.
const (
	StagingDir = "@staging"
	AppendDir  = "@append"
)

const (
	uploadsDir  = "uploads"
	claimsDir   = "claims"
	receiptsDir = "receipts"
)

// Log is what an area needs to know of its table. *delta.Table is one.
type Log interface {
	// Refresh returns the newest version.
	Refresh(ctx context.Context) (int64, error)
	// FindTxn looks for a commit with this id after version since.
	FindTxn(ctx context.Context, txnID string, since int64) (version int64, found bool, err error)
}

// Area is the staging state of one table in one mount.
type Area struct {
	dir  string
	log  Log
	life context.Context
	lock *os.File

	// gate keeps a file from being opened for writing while it is being claimed.
	gate sync.RWMutex

	mu        sync.Mutex
	writers   map[uint64]int           // by inode number
	appending map[string]chan struct{} // by name in @append; closed when done
}

// Open takes an area for the table under stateDir, and settles what an earlier
// mount left unfinished. The area is in use until life ends.
//
// Mounts of one table don't share an area. Each gets the one last used at its
// mount point; a table's only area follows it to a new mount point.
func Open(life context.Context, stateDir, table, mountPoint string, log Log) (*Area, error) {
	sum := sha256.Sum256([]byte(table))
	home := filepath.Join(stateDir, fmt.Sprintf("%.40s-%x", filepath.Base(table), sum[:8]))
	a := &Area{log: log, life: life, writers: map[uint64]int{}, appending: map[string]chan struct{}{}}
	if err := a.take(home, mountPoint); err != nil {
		return nil, fmt.Errorf("can't keep staged files in %s (choose another --state-dir, or mount --read-only): %w", stateDir, err)
	}
	if err := a.recover(); err != nil {
		return nil, errors.Join(fmt.Errorf("recover the staged files in %s: %w", a.dir, err), a.Close())
	}
	return a, nil
}

// Dir is the directory that holds StagingDir and AppendDir.
func (a *Area) Dir() string { return a.dir }

// Close lets another mount take the area.
func (a *Area) Close() error { return a.lock.Close() }

func (a *Area) path(elem ...string) string {
	return filepath.Join(append([]string{a.dir}, elem...)...)
}

func (a *Area) take(home, mountPoint string) error {
	if err := os.MkdirAll(home, 0o700); err != nil {
		return err
	}
	existing, err := os.ReadDir(home)
	if err != nil {
		return err
	}
	for slot := 0; a.lock == nil; slot++ {
		a.dir = filepath.Join(home, strconv.Itoa(slot))
		if err := a.tryLock(mountPoint, len(existing) == 1 || slot >= len(existing)); err != nil {
			return err
		}
	}
	for _, dir := range []string{StagingDir, AppendDir, uploadsDir, claimsDir, receiptsDir} {
		if err := os.MkdirAll(a.path(dir), 0o700); err != nil {
			return errors.Join(err, a.Close())
		}
	}
	return nil
}

// tryLock sets a.lock if a.dir is free, and is either this mount point's or adoptable.
func (a *Area) tryLock(mountPoint string, adoptable bool) (err error) {
	if err := os.MkdirAll(a.dir, 0o700); err != nil {
		return err
	}
	lock, err := os.OpenFile(a.path("lock"), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer func() {
		if a.lock == nil {
			lock.Close()
		}
	}()
	last, err := io.ReadAll(lock)
	if err != nil || string(last) != mountPoint && !adoptable {
		return err
	}
	if err := lockFile(lock, string(last) == mountPoint); err == syscall.EWOULDBLOCK {
		return nil
	} else if err != nil {
		return err
	}
	if string(last) != mountPoint {
		if err := os.WriteFile(lock.Name(), []byte(mountPoint), 0o600); err != nil {
			return err
		}
	}
	a.lock = lock
	return nil
}

// lockFile takes an exclusive lock. With patience it waits a while, for the mount
// that was just unmounted from this point may still be exiting.
func lockFile(f *os.File, patience bool) (err error) {
	eventually(func() bool {
		err = syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		return !patience || err != syscall.EWOULDBLOCK
	})
	return err
}
