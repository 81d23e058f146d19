package delta

import (
	"context"

	"deltafs/delta/fault"
)

// CheckpointIfDue writes a checkpoint if s's version falls on the table's interval.
func (t *Table) CheckpointIfDue(context.Context, *Snapshot) error {
	return fault.New(fault.Unsupported, "checkpoints can't be written yet")
}
