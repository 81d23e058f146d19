package fs

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"
)

// signalPoll is how often an interrupted caller's signals are looked at again.
// The kernel reports only the first signal of a request.
const signalPoll = 50 * time.Millisecond

// request is the context of one FUSE request. The kernel interrupts a request
// for any signal that has a handler, such as SIGCHLD or Go's SIGURG; this
// context ends only for one that asks the caller to stop.
type request struct {
	context.Context // from go-fuse
	life            context.Context

	finished atomic.Bool
	once     sync.Once
	inner    context.Context
	cancel   context.CancelFunc
}

// interruptible returns a context for the request behind ctx, which ends when
// the caller is told to stop (Ctrl-C, a kill) or the mount ends. Call done
// before answering.
func (s *Server) interruptible(ctx context.Context) (_ context.Context, done func()) {
	r := &request{Context: ctx, life: s.life}
	return r, r.finish
}

// ended is the state of a request that was answered before anything waited on it.
var ended = func() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}()

// watched starts the watcher on first use: most requests never wait.
func (r *request) watched() context.Context {
	r.once.Do(func() {
		r.inner, r.cancel = context.WithCancel(r.life)
		go r.watch(r.Context.Done(), callerThread(r.Context))
	})
	return r.inner
}

func (r *request) Done() <-chan struct{} { return r.watched().Done() }

func (r *request) Err() error {
	if !r.finished.Load() && r.Context.Err() == nil && r.life.Err() == nil {
		return nil
	}
	return r.watched().Err()
}

func (r *request) finish() {
	r.finished.Store(true)
	r.once.Do(func() { r.inner, r.cancel = ended, func() {} })
	r.cancel()
}

func (r *request) watch(interrupted <-chan struct{}, caller thread) {
	select {
	case <-r.inner.Done():
		return
	case <-interrupted:
	}
	tick := time.NewTicker(signalPoll)
	defer tick.Stop()
	for !caller.toldToStop() {
		select {
		case <-r.inner.Done():
			return
		case <-tick.C:
		}
	}
	r.cancel()
}

// callerThread returns the thread that made the request behind ctx.
func callerThread(ctx context.Context) thread {
	if caller, ok := fuse.FromContext(ctx); ok {
		return thread(caller.Pid)
	}
	return 0
}
