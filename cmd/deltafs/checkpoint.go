package main

import (
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"deltafs/delta"
)

func init() {
	registerOperation(operation{
		use:   "checkpoint TABLE",
		short: "Write a checkpoint of the latest version",
		long: `Record the latest version's whole state in the log, so that readers need not
replay the commits before it. Commits do this by themselves at the table's
delta.checkpointInterval. Nothing is deleted: vacuum removes expired log entries.`,
		example: "  deltafs checkpoint orders",
		setup:   func(*cobra.Command) runner { return runCheckpoint },
	})
}

func runCheckpoint(ctx context.Context, s *session, _ []string) (report, error) {
	t, err := s.openTable(ctx)
	if err != nil {
		return nil, err
	}
	latest, err := t.Latest(ctx)
	if err != nil {
		return nil, err
	}
	written, err := t.WriteCheckpoint(ctx, latest)
	return checkpointReport(written), err
}

type checkpointReport delta.Checkpoint

func (r checkpointReport) print(w io.Writer) {
	if r.Existed {
		fmt.Fprintf(w, "Version %d already has a checkpoint.\n", r.Version)
		return
	}
	fmt.Fprintf(w, "Wrote a checkpoint of version %d: %s and %s in %s.\n",
		r.Version, count(r.Files, "file"), count(r.Tombstones, "tombstone"), byteSize(r.Bytes))
}
