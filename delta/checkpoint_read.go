package delta

import (
	"context"

	"deltafs/delta/fault"
	"deltafs/delta/store"
)

type sidecar struct {
	Path store.URI `json:"path"`
}

func (t *Table) readCheckpoint(context.Context, *checkpoint) (*change, error) {
	return nil, fault.New(fault.Corrupt, "checkpoints can't be read yet")
}
