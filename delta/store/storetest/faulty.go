// Package storetest helps to test code that uses a store.
package storetest

import (
	"context"
	"sync/atomic"
	"testing"

	"deltafs/delta/fault"
	"deltafs/delta/store"
)

// Open returns the store at location, and closes it when the test ends.
func Open(t testing.TB, location string) *store.Store {
	t.Helper()
	s, err := store.Open(t.Context(), location, store.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	return s
}

// Temp returns a store in a new temporary directory.
func Temp(t testing.TB) *store.Store {
	t.Helper()
	return Open(t, t.TempDir())
}

// Call is one call to a faulty store.
type Call struct {
	N   int // counts from 1
	Op  store.Op
	Key store.Key
}

// Fault is what happens to a call.
type Fault int

// The faults.
const (
	None   Fault = iota // the call goes through
	Before              // it fails and has no effect
	After               // it takes effect, but the reply is lost
)

// ErrInjected is the error of a call that was made to fail.
var ErrInjected = fault.New(fault.Unavailable, "injected storage failure")

// A Hook runs before each call, perhaps concurrently, and picks its fault. It
// may also block, count, or act as a rival writer.
type Hook func(Call) Fault

// Faulty returns a store like s whose calls fail as hook says.
func Faulty(s *store.Store, hook Hook) *store.Store {
	var calls atomic.Int64
	return s.Intercept(func(_ context.Context, op store.Op, key store.Key, do func() error) error {
		switch hook(Call{N: int(calls.Add(1)), Op: op, Key: key}) {
		case Before:
			return ErrInjected
		case After:
			_ = do()
			return ErrInjected
		}
		return do()
	})
}

// FailNth returns a hook that gives call n the fault, and a function that
// reports whether there have been that many calls.
func FailNth(n int, f Fault) (hook Hook, reached func() bool) {
	var seen atomic.Bool
	return func(c Call) Fault {
		if c.N != n {
			return None
		}
		seen.Store(true)
		return f
	}, seen.Load
}
