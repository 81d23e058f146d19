package delta

import "context"

// Retained is Rebuildable for a listing: it refreshes the table, and notices log cleanup.
func (t *Table) Retained(ctx context.Context) ([]int64, error) {
	l, err := t.wholeListing(ctx)
	if err != nil {
		return nil, err
	}
	return l.rebuildable(), nil
}
