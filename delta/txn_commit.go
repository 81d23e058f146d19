package delta

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"deltafs/delta/fault"
)

// Operation is what the history says of a commit, in Spark's terms.
type Operation struct {
	Name       string
	Parameters map[string]string
	Metrics    map[string]string
}

// Result says how a transaction ended.
type Result struct {
	Version int64
	// Skipped means that the table already had this transaction, by its
	// application's version or by its id. None of the files given were added.
	Skipped bool
}

// committers is the state that a table's transactions share.
type committers struct {
	init sync.Once
	turn gate // so that one process doesn't race itself

	mu    sync.Mutex
	hooks []func(*Snapshot)
}

// OnCommit has hook called with each version that is committed through t, once
// it is durable and before Commit returns.
func (t *Table) OnCommit(hook func(*Snapshot)) {
	t.committers.mu.Lock()
	defer t.committers.mu.Unlock()
	t.committers.hooks = append(t.committers.hooks, hook)
}

// Commit makes the transaction the table's next version.
//
// After fault.Unknown the version may exist, or may yet appear, so the caller
// must keep the files that it wrote. After any other error it never will.
//
// These invariants keep a commit from being lost, doubled or misplaced:
//
//  1. Version N is written only if absent, and only after every version between
//     the one read and N has been checked for conflicts.
//  2. The log is refreshed just before each write and again after it, since the
//     write would also succeed in a log that was cleaned up or recreated.
//  3. A failed write proves nothing, not even one that says "exists": its reply
//     may have been lost. Only the content of N says who won.
//  4. The transaction moves on from N only once N is seen to be someone else's.
//     Until then it repeats the same bytes, so a late write can't double it.
//  5. Cancellation is honoured between attempts, never between a write and
//     learning its outcome.
//  6. Whatever depends on the previous version (the in-commit timestamp, row ids
//     and row commit versions) is worked out anew for each N.
func (x *Txn) Commit(ctx context.Context, op Operation) (Result, error) {
	if version, done := x.Done(); done {
		return Result{Version: version, Skipped: true}, nil
	}
	if err := x.validate(); err != nil {
		return Result{}, err
	}
	x.err = fault.New(fault.Usage, "%s: the transaction has already been used", x.Snapshot)
	if ready := x.options.Ready; ready != nil {
		if err := ready(); err != nil {
			return Result{}, err
		}
	}

	a := attempts{Txn: x, op: op, checked: x.Snapshot.Version}
	err := Retry(ctx, x.options.RetryFor, func() (again bool, err error) {
		err = a.try(ctx)
		return errors.Is(err, errLost), err
	})
	if errors.Is(err, errLost) {
		err = x.conflict("other writers won every race for a version until the time to retry ran out")
	}
	if err != nil {
		return Result{}, err
	}
	if a.committed != nil {
		shared := &x.Snapshot.Table.committers
		shared.mu.Lock()
		hooks := slices.Clone(shared.hooks)
		shared.mu.Unlock()
		for _, hook := range hooks {
			hook(a.committed)
		}
	}
	return a.result, nil
}

// Retry repeats an attempt for as long as it asks to be, within a time as in
// CommitOptions.RetryFor, and returns its last error. The random pauses between
// are in proportion to how long an attempt takes, which spreads out racing
// writers on a disk and on a distant store alike.
func Retry(ctx context.Context, retryFor time.Duration, attempt func() (again bool, err error)) error {
	const longestPause = 2 * time.Second
	deadline := time.Now().Add(cmp.Or(retryFor, DefaultRetryFor))
	for losses := time.Duration(1); ; losses = min(losses+1, 8) {
		start := time.Now()
		again, err := attempt()
		if !again || time.Now().After(deadline) {
			return err
		}
		select {
		case <-time.After(rand.N(min(losses*time.Since(start), longestPause) + 1)):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

var errLost = errors.New("another writer took the version")

// attempts is the progress of one call to Commit.
type attempts struct {
	*Txn
	op        Operation
	checked   int64 // no version up to this one conflicts
	result    Result
	committed *Snapshot
}

func (a *attempts) try(ctx context.Context) error {
	t := a.Snapshot.Table
	t.committers.init.Do(func() { t.committers.turn = newGate() })
	if err := t.committers.turn.enter(ctx); err != nil {
		return err
	}
	defer t.committers.turn.leave()

	base, err := a.catchUp(ctx)
	if err != nil || a.result.Skipped {
		return err
	}
	c, err := a.stamp(ctx, base, a.op)
	if err := cmp.Or(err, context.Cause(ctx)); err != nil {
		return err
	}
	version := base.Version + 1
	if err := t.claim(ctx, version, c.Encode()); err != nil {
		return err
	}
	a.result.Version = version
	// The version is durable, so failing to look at the log again doesn't undo it.
	if _, _ = t.Refresh(context.WithoutCancel(ctx)); t.Generation() != base.generation {
		return fault.New(fault.Unknown, "table %s was deleted or replaced while version %d was being written; check its history", t.store, version)
	}
	if version > 0 {
		a.committed, _ = base.Next(c) // validate has been over all that could fail
	}
	return nil
}

// catchUp returns the latest version, having checked those before it.
func (a *attempts) catchUp(ctx context.Context) (*Snapshot, error) {
	t := a.Snapshot.Table
	if a.Snapshot.Version < 0 {
		return a.Snapshot, t.checkAbsent(ctx)
	}
	latest, err := t.Latest(ctx)
	switch {
	case t.Generation() != a.Snapshot.generation:
		return nil, errRecreated(a.Snapshot)
	case err != nil:
		return nil, err
	case latest.Metadata.ID != a.Snapshot.Metadata.ID || latest.Version < a.checked:
		return nil, errRecreated(a.Snapshot)
	case a.recordedIn(latest):
		a.result = Result{Version: latest.Version, Skipped: true}
		return latest, nil
	}
	version, err := a.checkWinners(ctx, a.checked, latest)
	if errors.Is(err, errRepeated) {
		a.result, err = Result{Version: version, Skipped: true}, nil
	}
	a.checked = latest.Version
	return latest, err
}

// claim writes a version's commit. It returns nil if the version is ours, and
// errLost if it is another's. Any other error but fault.Unknown means that it
// is not ours and can't become so.
func (t *Table) claim(ctx context.Context, version int64, data []byte) error {
	const tries = 4
	key, steady := CommitKey(version), context.WithoutCancel(ctx)
	var failure error
	inFlight := false // a request may still take effect
	for try := range tries {
		time.Sleep(time.Duration(try*try) * 25 * time.Millisecond)
		if failure = t.store.PutIfAbsent(steady, key, data); failure == nil {
			return nil
		}
		if errors.Is(failure, fault.Unknown) { // written, but perhaps not durably
			inFlight = true
			break
		}
		inFlight = inFlight || !t.store.IsLocal() && !errors.Is(failure, fault.Denied)
		stored, err := t.store.ReadAll(steady, key)
		switch {
		case err == nil && !bytes.Equal(stored, data):
			return errLost
		case err == nil:
			return nil
		case !errors.Is(err, fault.NotFound):
			failure, inFlight = err, true
		case t.store.IsLocal():
			inFlight = false
		}
		if ctx.Err() != nil || !errors.Is(failure, fault.Unavailable) && !errors.Is(failure, fault.Exists) {
			break
		}
	}
	if inFlight {
		return fault.New(fault.Unknown, "version %d of table %s may or may not have been committed; check its history before trying again: %v", version, t.store, failure)
	}
	if errors.Is(failure, fault.Exists) {
		return fault.New(fault.Corrupt, "%s can be neither created nor read", t.store.Name(key))
	}
	return failure
}

// FindTxn looks for the commit that had this CommitOptions.TxnID, from a
// version on, as after a crash. It is fault.Unknown if the log no longer has
// all the commits after that version, and the rest don't have the id.
func (t *Table) FindTxn(ctx context.Context, txnID string, since int64) (version int64, found bool, err error) {
	latest, err := t.Refresh(ctx)
	if err != nil {
		return 0, false, err
	}
	version, gap := max(since, 0)-1, false
	for c, err := range t.commitsAfter(ctx, version, latest) {
		switch version++; {
		case err != nil:
			return 0, false, err
		case c == nil:
			gap = gap || version > since
		case c.Info != nil && c.Info.TxnID == txnID:
			return version, true, nil
		}
	}
	if gap {
		err = fault.New(fault.Unknown, "table %s: commits after version %d have been cleaned out of the log, so transaction %s can't be traced", t.store, since, txnID)
	}
	return 0, false, err
}
