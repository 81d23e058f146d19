package delta

import "slices"

// What a table keeps in memory, whatever is visited. The newest ledger and the
// one in use are exempt, and weights are those of ledger.weight.
const (
	keptSnapshots = 64
	keptLedgers   = 8
	keptWeight    = 1 << 20
	spareWeight   = 1 << 18 // a ledger is compacted when it outweighs twice its live files by this
)

// held returns a version that needs no request, or nil.
func (t *Table) held(version int64) (*Snapshot, error) {
	t.mu.Lock()
	s, ok := t.snapshots.Get(version)
	ledgers, generation := slices.Clone(t.ledgers), t.generation
	t.mu.Unlock()
	if ok {
		return s, nil
	}
	for _, l := range slices.Backward(ledgers) {
		if l.base <= version && version <= l.checked.Load() {
			return t.hand(l, generation, version)
		}
	}
	return nil, nil
}

// hand returns a version of a ledger whose content is known to be of that generation.
func (t *Table) hand(l *ledger, generation uint64, version int64) (*Snapshot, error) {
	l.check(version)
	t.keep(l, generation)
	s, err := l.snapshot(t, generation, version)
	if err != nil {
		return nil, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if generation == t.generation && slices.Contains(t.ledgers, l) {
		if first, ok := t.snapshots.Get(version); ok {
			return first, nil
		}
		t.snapshots.Add(version, s)
		if version >= t.newest {
			t.id, t.newest = s.Metadata.ID, version
		}
	}
	return s, nil
}

// keep marks l as just used, and lets go of old ledgers that exceed the budget.
func (t *Table) keep(l *ledger, generation uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if generation != t.generation {
		return
	}
	t.ledgers = append(slices.DeleteFunc(t.ledgers, func(o *ledger) bool { return o == l }), l)
	newest := l
	for _, o := range t.ledgers {
		if a, b := o.checked.Load(), newest.checked.Load(); a > b || a == b && o.base > newest.base {
			newest = o
		}
	}
	weight, count := int64(0), 0
	for _, o := range slices.Backward(slices.Clone(t.ledgers)) {
		if o == l || o == newest {
			continue
		}
		if weight, count = weight+o.weight.Load(), count+1; weight > keptWeight || count > keptLedgers {
			t.drop(o)
		}
	}
}

// drop forgets a ledger. The caller holds t.mu.
func (t *Table) drop(l *ledger) {
	t.ledgers = slices.DeleteFunc(t.ledgers, func(o *ledger) bool { return o == l })
	for _, s := range t.snapshots.Values() {
		if s.ledger == l {
			t.snapshots.Remove(s.Version)
		}
	}
}

// ledgerAt returns the ledger that starts at a version, making an empty one if
// need be, so that callers who want the same checkpoint read it once.
func (t *Table) ledgerAt(base int64, generation uint64) *ledger {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, l := range t.ledgers {
		if l.base == base && generation == t.generation {
			return l
		}
	}
	l := newLedger(base)
	if generation == t.generation {
		t.ledgers = append(t.ledgers, l)
	}
	return l
}
