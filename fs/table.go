package fs

import (
	"context"
	"errors"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	gofs "github.com/hanwen/go-fuse/v2/fs"
	lru "github.com/hashicorp/golang-lru/v2"

	"deltafs/delta"
	"deltafs/delta/fault"
	"deltafs/delta/store"
)

// table is one mounted table: what all the nodes under its root share.
type table struct {
	server   *Server
	key      store.Key // its path under the mount point; empty if it is the only one
	delta    *delta.Table
	errors   errorLog
	pins     pins
	versions atomic.Pointer[versionList]
	times    *lru.Cache[string, head] // what names in @ts have meant

	// writable holds the entries that Options.Writes added to the root.
	writable   map[string]gofs.InodeEmbedder
	installing sync.Mutex
	root       atomic.Pointer[gofs.Inode] // set once any of them is in use

	mu         sync.Mutex
	head       head      // what the last good look found
	look       *look     // the latest look, which may be under way
	lastCommit time.Time // of the commits made through this mount
}

// head is the end of a table's log.
type head struct {
	generation uint64 // changes when the table is recreated
	version    int64
}

// look is one refresh of the log, shared by every request that can use it.
type look struct {
	began time.Time
	done  chan struct{}
	head  head
	err   error
}

const (
	// maxTTL bounds how long the kernel keeps what a commit can change.
	maxTTL = time.Second
	// patience is how long a request that can do without a refresh waits for one.
	patience = 2 * time.Second
)

// lookSince returns a look at the log that began at or after since, starting one if need be.
func (t *table) lookSince(since time.Time) *look {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.look != nil && !t.look.began.Before(since) {
		return t.look
	}
	return t.startLook()
}

// startLook needs t.mu.
func (t *table) startLook() *look {
	previous := t.look
	l := &look{began: time.Now(), done: make(chan struct{})}
	t.look = l
	go func() {
		defer close(l.done)
		if previous != nil {
			<-previous.done
		}
		l.head, l.err = t.refresh()
	}()
	return l
}

func (t *table) refresh() (h head, err error) {
	defer fault.Recover(&err, "the log")
	if h.version, err = t.delta.Refresh(t.server.life); err != nil {
		return head{}, err
	}
	h.generation = t.delta.Generation()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.head = h
	return h, nil
}

// recentLook returns a look that began after this mount's last commit, and is
// within the refresh interval or still under way: a slow store must not collect
// a queue of them.
func (t *table) recentLook() *look {
	t.mu.Lock()
	defer t.mu.Unlock()
	l := t.look
	if l == nil || l.began.Before(t.lastCommit) {
		return t.startLook()
	}
	if !l.finished() {
		return l
	}
	goodFor := t.server.opts.Refresh
	if l.err != nil {
		goodFor = min(goodFor, maxTTL)
	}
	// A commit or a search by time may have found the table recreated.
	if time.Since(l.began) >= goodFor || l.err == nil && l.head.generation != t.delta.Generation() {
		return t.startLook()
	}
	return l
}

func (l *look) finished() bool {
	select {
	case <-l.done:
		return true
	default:
		return false
	}
}

func (l *look) wait(ctx context.Context) (head, error) {
	if l.finished() {
		return l.head, l.err
	}
	select {
	case <-l.done:
		return l.head, l.err
	case <-ctx.Done():
		return head{}, ctx.Err()
	}
}

// current returns the end of the log. An unreachable store is an error, never
// "no newer commit".
func (t *table) current(ctx context.Context) (head, error) {
	return t.recentLook().wait(ctx)
}

// known is current for requests that name their version: while the store is
// away, they go on with the last good look.
func (t *table) known(ctx context.Context) (head, error) {
	l := t.recentLook()
	limited := ctx
	if !l.finished() {
		var cancel context.CancelFunc
		limited, cancel = context.WithDeadline(ctx, l.began.Add(patience))
		defer cancel()
	}
	h, err := l.wait(limited)
	if err == nil || errors.Is(err, fault.NotFound) || errors.Is(err, context.Canceled) {
		return h, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.head, nil
}

// reaching is known, but looks again at once for a version that is newer than
// the last look: whoever names it may just have committed it.
func (t *table) reaching(ctx context.Context, version int64) (head, error) {
	asked := time.Now()
	h, err := t.known(ctx)
	if err == nil && h.version < version {
		return t.lookSince(asked).wait(ctx)
	}
	return h, err
}

// ttl returns how long the kernel may keep an answer that depends on the last look.
func (t *table) ttl() time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.look == nil {
		return 0
	}
	return max(0, min(maxTTL, t.server.opts.Refresh-time.Since(t.look.began)))
}

// committed makes a commit through this mount visible. Call it before answering
// the request that made the commit.
func (t *table) committed(ctx context.Context, began time.Time) {
	t.pins.committed(t.server.threads.processOf(callerThread(ctx)), began)
	t.mu.Lock()
	t.lastCommit = time.Now()
	t.mu.Unlock()
	root := t.root.Load()
	if root == nil {
		return
	}
	if latest := root.GetChild(latestName); latest != nil {
		// Dropping attributes takes no lock in the kernel, so a handler may do it.
		_ = latest.NotifyContent(-1, 0)
	}
}

// explain returns err's errno. Unless err is a bare errno or an interruption,
// it also logs err against path, which is relative to the table's root.
func (t *table) explain(path string, err error) syscall.Errno {
	code := errno(err)
	if needsExplaining(err) && t.errors.add(path, code, err) {
		t.server.logError(filepath.Join(string(t.key), path), code, err)
	}
	return code
}
