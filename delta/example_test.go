package delta_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"deltafs/delta"
	"deltafs/delta/column"
	"deltafs/delta/schema"
	"deltafs/delta/store"
)

// exampleTable has three versions: empty, with a file for each of two days, and
// without the first day. Only its log exists.
func exampleTable(ctx context.Context) (table *delta.Table, remove func()) {
	dir := must(os.MkdirTemp("", "orders"))
	s := must(store.Open(ctx, dir, store.Options{}))
	day := func(dt, stats string) delta.Add {
		return delta.Add{Path: store.URI("dt=" + dt + "/a.parquet"), PartitionValues: map[string]*string{"dt": &dt}, Size: 1000, Stats: stats}
	}
	first := day("2024-06-01", `{"numRecords":2,"minValues":{"id":1},"maxValues":{"id":2}}`)
	second := day("2024-06-02", `{"numRecords":3,"minValues":{"id":3},"maxValues":{"id":5}}`)
	for version, c := range []delta.Commit{
		{
			Info:     &delta.CommitInfo{Operation: "CREATE TABLE"},
			Protocol: &delta.Protocol{MinReaderVersion: 1, MinWriterVersion: 2},
			Metadata: &delta.Metadata{ID: "orders", SchemaString: must(schema.ParseDDL("id BIGINT, dt DATE")).JSON(), PartitionColumns: []string{"dt"}},
		},
		{Info: &delta.CommitInfo{Operation: "WRITE"}, Adds: []delta.Add{first, second}},
		{Info: &delta.CommitInfo{Operation: "DELETE", UserMetadata: "drop the first day"}, Removes: []delta.Remove{{Path: first.Path}}},
	} {
		if err := s.PutIfAbsent(ctx, delta.CommitKey(int64(version)), c.Encode()); err != nil {
			log.Fatal(err)
		}
	}
	return must(delta.Open(ctx, s, delta.Options{})), func() { os.RemoveAll(dir) }
}

// List the files of an older version by partition, with their statistics.
func ExampleTable_At() {
	ctx := context.Background()
	table, remove := exampleTable(ctx)
	defer remove()

	snapshot, err := table.At(ctx, 1)
	if err != nil {
		log.Fatal(err)
	}
	for _, partition := range snapshot.Partitions() {
		dt := column.Text(snapshot.PartitionSchema.Fields[0].Type, partition.Values[0])
		for _, file := range snapshot.FilesIn(partition) {
			stats, err := snapshot.Stats(ctx, file)
			if err != nil {
				log.Fatal(err)
			}
			id := stats.Leaves[0]
			fmt.Printf("%s: %d rows, ids %d to %d\n", dt, stats.Rows, id.Min.Int, id.Max.Int)
		}
	}
	// Output:
	// 2024-06-01: 2 rows, ids 1 to 2
	// 2024-06-02: 3 rows, ids 3 to 5
}

func ExampleTable_History() {
	ctx := context.Background()
	table, remove := exampleTable(ctx)
	defer remove()

	for entry, err := range table.History(ctx, 2) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%d %s %q\n", entry.Version, entry.Operation, entry.Message)
	}
	// Output:
	// 2 DELETE "drop the first day"
	// 1 WRITE ""
}

// Find the files that the latest commit took away.
func ExampleChanged() {
	ctx := context.Background()
	table, remove := exampleTable(ctx)
	defer remove()

	after, err := table.Latest(ctx)
	if err != nil {
		log.Fatal(err)
	}
	before, err := table.At(ctx, after.Version-1)
	if err != nil {
		log.Fatal(err)
	}
	removed, added := delta.Changed(before, after)
	fmt.Println(removed[0].URI, len(added))
	// Output: dt=2024-06-01/a.parquet 0
}

func ExampleTable_WriteCheckpoint() {
	ctx := context.Background()
	table, remove := exampleTable(ctx)
	defer remove()

	latest, err := table.Latest(ctx)
	if err != nil {
		log.Fatal(err)
	}
	written, err := table.WriteCheckpoint(ctx, latest)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(written.Path, written.Files)
	// Output: _delta_log/00000000000000000002.checkpoint.parquet 1
}
