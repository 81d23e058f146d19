package fs

import (
	"hash/maphash"
	"sync"
	"time"

	"deltafs/export"
)

// listedNames remembers the last version in which each name was listed under
// @latest, so that one process can open what another one found. It keeps hashes:
// a collision costs a lookup in the wrong version, which finds nothing.
type listedNames struct {
	mu          sync.Mutex
	now, before map[uint64]head
	began       time.Time // when now did
}

// maxListedNames bounds each half of listedNames.
const maxListedNames = 2 << 20

func hashName(dir, name string) uint64 {
	return maphash.Comparable(inodeSeeds[0], [2]string{dir, name})
}

// rotate needs l.mu.
func (l *listedNames) rotate() {
	if age := time.Since(l.began); age > nameLife || len(l.now) >= maxListedNames {
		l.now, l.before, l.began = map[uint64]head{}, l.now, time.Now()
		if age > 2*nameLife {
			l.before = nil
		}
	}
}

func (l *listedNames) add(h head, dir string, entries []export.Entry) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.rotate()
	for _, e := range entries {
		l.now[hashName(dir, e.Name)] = h
	}
}

func (l *listedNames) lastListed(dir, name string) (head, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.rotate()
	key := hashName(dir, name)
	h, ok := l.now[key]
	if !ok {
		h, ok = l.before[key]
	}
	return h, ok
}
