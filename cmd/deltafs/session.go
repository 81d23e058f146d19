package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"deltafs/delta"
	"deltafs/delta/fault"
	"deltafs/delta/store"
	"deltafs/staging"
)

// session is what one run of an operation works with: a terminal and a table of
// its own, or a control file and its mount's table.
type session struct {
	location       string
	stdout, stderr io.Writer
	json           bool
	message        string
	retryFor       time.Duration
	storeOptions   store.Options

	// A mount sets these. Otherwise the table is opened on first use.
	table  *delta.Table
	inputs func(ctx context.Context, names []string, commit staging.Commit) error

	opened *store.Store
	progressBar
}

func (s *session) addCommitFlags(cmd *cobra.Command) {
	cmd.Flags().StringVarP(&s.message, "message", "m", "", "`TEXT` to keep with the commit, shown by history")
	cmd.Flags().DurationVar(&s.retryFor, "retry-for", delta.DefaultRetryFor, "how long to keep trying while other writers commit first")
}

// commitOptions holds the flags that every command that commits has.
func (s *session) commitOptions() delta.CommitOptions {
	// To the user zero means no retries; to the library, the default.
	return delta.CommitOptions{Message: s.message, RetryFor: cmp.Or(s.retryFor, -1)}
}

// openStore opens TABLE's storage, where there need not be a table yet.
func (s *session) openStore(ctx context.Context) (*store.Store, error) {
	if s.table != nil {
		return s.table.Store(), nil
	}
	var err error
	if s.opened == nil {
		s.opened, err = store.Open(ctx, s.location, s.storeOptions)
	}
	return s.opened, err
}

// openTable opens TABLE. The session closes it.
func (s *session) openTable(ctx context.Context) (*delta.Table, error) {
	if s.table != nil {
		return s.table, nil
	}
	st, err := s.openStore(ctx)
	if err != nil {
		return nil, err
	}
	if s.table, err = delta.Open(ctx, st, delta.Options{}); err != nil {
		return nil, err
	}
	s.table.OnCommit(func(committed *delta.Snapshot) {
		if err := committed.Table.CheckpointIfDue(ctx, committed); err != nil {
			fmt.Fprintf(s.stderr, "deltafs: version %d is committed, but its checkpoint failed: %s\n", committed.Version, fault.Printable(err.Error()))
		}
	})
	return s.table, nil
}

// consume calls commit with the local paths of the inputs that the user named.
// In a mount they are staged batches, which leave @staging exactly when a commit
// with that claim lands, so commit must put it in its CommitOptions.
func (s *session) consume(ctx context.Context, names []string, commit staging.Commit) error {
	if s.inputs == nil {
		return commit(names, delta.Claim{})
	}
	return s.inputs(ctx, names, commit)
}

func (s *session) close() {
	if s.opened != nil {
		_ = s.opened.Close() // everything written is already durable
	}
}
