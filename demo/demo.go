// Package demo builds a small orders table with a history to explore, through
// the same operations that users run.
package demo

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"

	"deltafs/delta"
	"deltafs/delta/alter"
	"deltafs/delta/change"
	"deltafs/delta/expr"
	"deltafs/delta/schema"
	"deltafs/delta/store"
	"deltafs/delta/write"
)

// Names in the demo's directory.
const (
	TableDir  = "orders"
	NewOrders = "new-orders.csv" // a day's orders that are not yet committed
)

// Mistake is the version that deleted more than was meant.
const Mistake = 5

const columns = `order_id STRING NOT NULL, user_id STRING, order_amt DECIMAL(12,2), status STRING,
	channel STRING, province STRING, order_time TIMESTAMP, dt DATE`

const ordersPerDay = 2000

var firstDay = time.Date(2024, time.June, 1, 0, 0, 0, 0, time.UTC)

// Build creates the table in dir, which must exist, and describes each of its versions.
func Build(ctx context.Context, dir string) (history []string, err error) {
	st, err := store.Open(ctx, filepath.Join(dir, TableDir), store.Options{})
	if err != nil {
		return nil, err
	}
	defer st.Close()
	b := &builder{ctx: ctx, table: delta.New(st, delta.Options{}), csv: filepath.Join(dir, NewOrders), rng: rand.New(rand.NewPCG(2024, 6))}
	for _, step := range []struct {
		message string
		commit  func(delta.CommitOptions) error
	}{
		{"create the table", b.create},
		{"orders of 1 June", b.appendDay},
		{"orders of 2 June", b.appendDay},
		{"orders of 3 June", b.appendDay},
		{"refund large live-stream orders", b.refund},
		Mistake: {"meant to delete GD's cancelled orders, but deleted all of GD's", b.deleteTooMuch},
		{"orders of 4 June", b.appendDay},
		{"orders of 5 June", b.appendDay},
	} {
		if err := step.commit(delta.CommitOptions{Message: step.message}); err != nil {
			return nil, fmt.Errorf("%s: %w", step.message, err)
		}
		history = append(history, step.message)
	}
	return history, b.writeDay()
}

type builder struct {
	ctx   context.Context
	table *delta.Table
	csv   string
	rng   *rand.Rand
	days  int // written so far
}

func (b *builder) create(opts delta.CommitOptions) error {
	s, err := schema.ParseDDL(columns)
	if err != nil {
		return err
	}
	return alter.Create(b.ctx, b.table.Store(), alter.Table{
		Schema: s, PartitionBy: []string{"dt"},
		Properties: map[string]string{"delta.enableDeletionVectors": "true"},
		Checks:     map[string]string{"positive_amount": "order_amt > 0"},
	}, opts)
}

func (b *builder) appendDay(opts delta.CommitOptions) error {
	if err := b.writeDay(); err != nil {
		return err
	}
	_, err := write.Commit(b.ctx, b.table, []string{b.csv}, write.Options{Commit: opts})
	return err
}

// writeDay puts the next day's orders in the CSV file.
func (b *builder) writeDay() error {
	day := firstDay.AddDate(0, 0, b.days)
	text := []byte("order_id,user_id,order_amt,status,channel,province,order_time,dt\n")
	for i := range ordersPerDay {
		cents := 500 + int(b.rng.ExpFloat64()*30000)
		placed := day.Add(24 * time.Hour / ordersPerDay * time.Duration(i))
		text = fmt.Appendf(text, "O%06d,U%05d,%d.%02d,%s,%s,%s,%s,%s\n",
			b.days*ordersPerDay+i+1, b.rng.IntN(5000), cents/100, cents%100,
			b.pick("paid", "shipped", "delivered", "cancelled"),
			b.pick("app", "web", "live", "store"),
			b.pick("GD", "JS", "ZJ", "SH", "BJ", "SC", "HB", "FJ"),
			placed.Format(time.RFC3339), day.Format(time.DateOnly))
	}
	b.days++
	return os.WriteFile(b.csv, text, 0o666)
}

// pick favours the earlier choices.
func (b *builder) pick(choices ...string) string {
	return choices[min(b.rng.IntN(len(choices)), b.rng.IntN(len(choices)))]
}

func (b *builder) refund(opts delta.CommitOptions) error {
	where, err := expr.Parse("channel = 'live' AND order_amt > 1200")
	if err != nil {
		return err
	}
	path, value, err := expr.ParseAssignment("status = 'refunded'")
	if err != nil {
		return err
	}
	_, err = change.Update(b.ctx, b.table, where, []change.Assignment{{Path: path, Value: value}}, change.Options{Commit: opts})
	return err
}

func (b *builder) deleteTooMuch(opts delta.CommitOptions) error {
	where, err := expr.Parse("province = 'GD'")
	if err != nil {
		return err
	}
	_, err = change.Delete(b.ctx, b.table, where, change.Options{Commit: opts})
	return err
}
