package alter

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"time"
	"uuid"

	"deltafs/delta"
	"deltafs/delta/schema"
	"deltafs/delta/store"
)

// Table describes a table to create.
type Table struct {
	Schema      *schema.Schema
	PartitionBy []string
	Properties  map[string]string
	// Checks maps the name of each CHECK constraint to its expression.
	Checks map[string]string
}

// Create commits version 0 of an empty table, with the oldest protocol that its
// schema and properties allow. If s already holds a table, that is fault.Exists.
func Create(ctx context.Context, s *store.Store, table Table, opts delta.CommitOptions) error {
	d := &draft{
		protocol: delta.Protocol{MinReaderVersion: 1, MinWriterVersion: 2},
		schema:   table.Schema, partitions: append([]string{}, table.PartitionBy...), config: map[string]string{},
	}
	if err := d.edit(Changes{Set: table.Properties, AddChecks: table.Checks}); err != nil {
		return err
	}
	if err := d.settle(); err != nil {
		return err
	}
	metadata := d.metadata(delta.Metadata{ID: uuid.NewV4().String(), CreatedTime: new(time.Now().UnixMilli())})
	txn, err := delta.BeginCreate(ctx, s, d.protocol, metadata, opts)
	if err != nil {
		return err
	}
	_, err = txn.Commit(ctx, delta.Operation{
		Name:       "CREATE TABLE",
		Parameters: map[string]string{"partitionBy": toJSON(d.partitions), "properties": toJSON(d.config)},
	})
	return err
}

func sortedKeys(m map[string]string) []string { return slices.Sorted(maps.Keys(m)) }

func toJSON[T []string | map[string]string](v T) string {
	data, _ := json.Marshal(v) // these types always encode
	return string(data)
}
