package cache

import (
	"encoding/binary"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// errNoRoom means an entry was left out, though nothing is wrong.
var errNoRoom = errors.New("no room in the cache")

const ledgerName = "used"

// quota keeps a directory within its limit, across processes. They add what they
// write to one ledger file, under its lock. The ledger may overstate; whoever
// finds it full recounts, and evicts the files used longest ago.
type quota struct {
	dir   string
	limit int64

	mu     sync.Mutex
	ledger *os.File
	stuck  bool // the last wait for the ledger's lock was in vain
}

// footprint is the disk space that a file of that size takes.
func footprint(size int64) int64 {
	const block = 4096
	return (size + block - 1) / block * block
}

// used returns the ledger's total, or 0 if there is none.
func (q *quota) used() int64 {
	total, _ := os.ReadFile(filepath.Join(q.dir, ledgerName))
	if len(total) != 8 {
		return 0
	}
	return int64(binary.LittleEndian.Uint64(total))
}

// spend makes room for size bytes, and runs take, which must claim them, before
// anyone else can recount.
func (q *quota) spend(size int64, take func() error) error {
	if size > q.limit/2 {
		return errNoRoom
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if err := q.lock(); err != nil {
		return err
	}
	defer unix.Flock(int(q.ledger.Fd()), unix.LOCK_UN) //nolint:errcheck // can't fail on an open file

	var total [8]byte
	_, err := q.ledger.ReadAt(total[:], 0)
	used := int64(binary.LittleEndian.Uint64(total[:]))
	if err != nil || used < 0 || used > q.limit-size {
		used = q.evict(q.limit - q.limit/8 - size)
	}
	binary.LittleEndian.PutUint64(total[:], uint64(used+size))
	if _, err := q.ledger.WriteAt(total[:], 0); err != nil {
		return err
	}
	return take()
}

// lock waits only briefly: a stopped process must not hold up another's reads.
func (q *quota) lock() error {
	if _, linked := linkedSize(q.ledger); !linked {
		ledger, err := create(filepath.Join(q.dir, ledgerName), unix.O_RDWR)
		if err != nil {
			return err
		}
		_ = q.ledger.Close()
		q.ledger = ledger
	}
	for wait := 50 * time.Microsecond; ; wait *= 2 {
		err := unix.Flock(int(q.ledger.Fd()), unix.LOCK_EX|unix.LOCK_NB)
		if !errors.Is(err, unix.EWOULDBLOCK) {
			q.stuck = false
			return err
		}
		if q.stuck || wait > 200*time.Millisecond {
			q.stuck = true
			return errNoRoom
		}
		time.Sleep(wait)
	}
}

// evict deletes the oldest files until at most target bytes remain, and returns how many do.
func (q *quota) evict(target int64) (used int64) {
	type file struct {
		path string
		size int64
		used time.Time
	}
	var files []file
	_ = filepath.WalkDir(q.dir, func(path string, e fs.DirEntry, err error) error {
		if err == nil && !e.IsDir() && e.Name() != ledgerName {
			if info, err := e.Info(); err == nil { // else it has just gone
				files = append(files, file{path, footprint(info.Size()), info.ModTime()})
				used += footprint(info.Size())
			}
		}
		return nil
	})
	slices.SortFunc(files, func(a, b file) int { return a.used.Compare(b.used) })
	for _, f := range files {
		if used <= target {
			break
		}
		if os.Remove(f.path) == nil {
			used -= f.size
		}
	}
	return used
}

func (q *quota) close() error {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.ledger == nil {
		return nil
	}
	ledger := q.ledger
	q.ledger = nil
	return ledger.Close()
}
