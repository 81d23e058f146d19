package write

import (
	"deltafs/delta"
	"deltafs/delta/schema"
)

// StoredSchema returns the Schema that a File of target gets with these options.
func StoredSchema(target *delta.Snapshot, opts SinkOptions) (*schema.Schema, error) {
	l, err := newLayout(target, opts)
	if err != nil {
		return nil, err
	}
	return l.stored, nil
}
