package staging

import (
	"io/fs"
	"path/filepath"
	"syscall"
	"time"

	"deltafs/delta/fault"
)

// OpenForWriting calls open, which opens a file in the area and returns its inode
// number. No batch with that file in it is committed until closed is called.
func (a *Area) OpenForWriting(open func() (inode uint64, ok bool)) (closed func()) {
	a.gate.RLock()
	defer a.gate.RUnlock()
	inode, ok := open()
	if !ok {
		return nil
	}
	a.countWriter(inode, 1)
	return func() { a.countWriter(inode, -1) }
}

func (a *Area) countWriter(inode uint64, change int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.writers[inode] += change; a.writers[inode] == 0 {
		delete(a.writers, inode)
	}
}

// checkClosed fails if a file at or under one of the moves is open for writing.
func (a *Area) checkClosed(moves []move) error {
	for _, m := range moves {
		err := filepath.WalkDir(a.path(m.From), func(path string, entry fs.DirEntry, err error) error {
			a.mu.Lock()
			defer a.mu.Unlock()
			if err != nil || len(a.writers) == 0 {
				return fs.SkipAll // reading the batch reports what can't be walked
			}
			if info, err := entry.Info(); err == nil && a.writers[info.Sys().(*syscall.Stat_t).Ino] > 0 {
				name, _ := filepath.Rel(a.dir, path)
				return fault.New(fault.Conflict, "%s is still open for writing; commit it once its writer has finished", name)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// eventually polls for something that another process is about to finish.
func eventually(done func() bool) {
	for wait := 100 * time.Microsecond; !done() && wait < time.Second; wait *= 2 {
		time.Sleep(wait)
	}
}
