package main

import (
	"context"
	"fmt"

	"deltafs/delta"
	"deltafs/delta/fault"
	"deltafs/delta/optimize"
)

// autoCompact honours delta.autoOptimize.autoCompact after a commit. That
// commit stands whatever happens here, so a failure is only a warning.
func (s *session) autoCompact(ctx context.Context, table *delta.Table, version int64) {
	if _, err := optimize.Auto(ctx, table, version); err != nil {
		fmt.Fprintf(s.stderr, "deltafs: version %d is committed, but compacting after it failed: %s\n", version, fault.Printable(err.Error()))
	}
}
