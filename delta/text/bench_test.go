package text

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"deltafs/delta/column"
	"deltafs/delta/column/columntest"
)

const benchRows = 200_000

func benchOrders(b *testing.B) *column.Batch {
	b.Helper()
	var csv strings.Builder
	csv.WriteString("id,user,sku,n,amt,status,channel,province,at,dt\n")
	rng := rand.New(rand.NewPCG(1, 2))
	for i := range benchRows {
		fmt.Fprintf(&csv, "O%012d,U%08d,S%06d,%d,%d.%02d,%s,%s,GD,2024-06-02 %02d:%02d:%02d.000000Z,2024-06-02\n",
			i, rng.IntN(2e6), rng.IntN(5e4), rng.IntN(10), rng.IntN(300), rng.IntN(100),
			[]string{"paid", "shipped", "delivered"}[rng.IntN(3)], []string{"app", "live"}[rng.IntN(2)], rng.IntN(24), rng.IntN(60), rng.IntN(60))
	}
	batch, err := load(b, CSV, csv.String(), columntest.Schema(b,
		"id STRING, user STRING, sku STRING, n INT, amt DECIMAL(12,2), status STRING, channel STRING, province STRING, at TIMESTAMP, dt DATE"), Options{})
	if err != nil {
		b.Fatal(err)
	}
	return batch
}

func BenchmarkRead(b *testing.B) {
	batch := benchOrders(b)
	for name, format := range map[string]Format{"csv": CSV, "jsonl": JSONL} {
		content := encode(b, format, batch)
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(content)))
			f, err := Open(b.Context(), sourceOf(format, content), batch.Schema, Options{})
			for err == nil && b.Loop() {
				for _, err = range f.Read(b.Context()) {
				}
			}
			if err != nil {
				b.Fatal(err)
			}
		})
	}
}

func BenchmarkAppend(b *testing.B) {
	batch := benchOrders(b)
	for name, format := range map[string]Format{"csv": CSV, "jsonl": JSONL} {
		b.Run(name, func(b *testing.B) {
			e := NewEncoder(batch.Schema, format)
			var out []byte
			for b.Loop() {
				for lo := 0; lo < benchRows; lo += 8000 {
					var err error
					if out, err = e.Append(out[:0], batch.Slice(lo, lo+8000)); err != nil {
						b.Fatal(err)
					}
				}
			}
		})
	}
}
