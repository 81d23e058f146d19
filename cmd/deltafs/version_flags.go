package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"deltafs/delta"
	"deltafs/delta/fault"
)

// versionPicker returns the version that the flags name, or else the latest.
type versionPicker func(context.Context, *delta.Table) (*delta.Snapshot, error)

// addVersionFlags declares --version and --timestamp.
func addVersionFlags(cmd *cobra.Command) versionPicker {
	flags := cmd.Flags()
	version := flags.Int64("version", 0, "use version `N`")
	timestamp := flags.String("timestamp", "", "use the version that was current at `TIME`, which is local unless it has a zone")
	return func(ctx context.Context, t *delta.Table) (*delta.Snapshot, error) {
		switch byNumber, byTime := flags.Changed("version"), flags.Changed("timestamp"); {
		case byNumber && byTime:
			return nil, fault.New(fault.Usage, "give --version or --timestamp, not both")
		case byNumber:
			return t.At(ctx, *version)
		case !byTime:
			return t.Latest(ctx)
		}
		at, err := delta.ParseTime(*timestamp, time.Local)
		if err != nil {
			return nil, err
		}
		found, err := t.VersionAt(ctx, at)
		if err != nil {
			return nil, err
		}
		return t.At(ctx, found)
	}
}
