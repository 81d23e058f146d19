package delta_test

import (
	"context"
	"os"
	"testing"

	"deltafs/delta"
	"deltafs/delta/store"
	"deltafs/delta/store/storetest"
)

// benchStore opens the table that DELTAFS_BENCH_TABLE names, such as an input of scripts/bench.
func benchStore(b *testing.B) *store.Store {
	location := os.Getenv("DELTAFS_BENCH_TABLE")
	if location == "" {
		b.Skip("set DELTAFS_BENCH_TABLE to a table to profile")
	}
	return storetest.Open(b, location)
}

func BenchmarkListPartition(b *testing.B) {
	s := benchStore(b)
	for b.Loop() {
		latest := must(delta.New(s, delta.Options{}).Latest(b.Context()))
		latest.FilesIn(latest.Partitions()[0])
	}
}

func BenchmarkStatsOfEveryFile(b *testing.B) {
	s := benchStore(b)
	for b.Loop() {
		latest := must(delta.New(s, delta.Options{}).Latest(b.Context()))
		for f := range latest.Files() {
			must(latest.Stats(b.Context(), f))
		}
	}
}

// BenchmarkCheckpoint skips the writes, so the table stays as it is.
func BenchmarkCheckpoint(b *testing.B) {
	s := benchStore(b).Intercept(func(_ context.Context, op store.Op, _ store.Key, do func() error) error {
		if op == store.OpPut || op == store.OpPutIfAbsent {
			return nil
		}
		return do()
	})
	for b.Loop() {
		table := delta.New(s, delta.Options{})
		must(table.WriteCheckpoint(b.Context(), must(table.Latest(b.Context()))))
	}
}
