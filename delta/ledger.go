package delta

import (
	"math"
	"math/bits"
	"slices"
	"sort"
	"sync"
	"sync/atomic"
)

// A ledger holds a run of consecutive versions in one structure that only grows.
//
// Every added file is an entry, numbered in the order of the log. A step (a
// version, counted from base) knows how many entries there were by then, and an
// entry knows the step that removed it. So a file is live at a step if it lies
// below that step's count and was removed later or never. Applying a commit
// costs what the commit holds, and a snapshot is just a ledger and a step.
type ledger struct {
	base int64
	turn gate // held while reading the log to extend the ledger

	checked atomic.Int64 // up to this version, the content is known to be of one table
	weight  atomic.Int64 // its size in entries, counting a step as one

	mu        sync.RWMutex
	steps     []step
	segments  []placedSegment
	removedAt []int32  // by entry
	removals  []uint32 // entries, in the order of their removal
	index     []slot   // open addressing by FileID, never over half full
	groups    []*group
	groupOf   map[string]int32
	layouts   map[string]*layout
	txns      map[string]timeline[SetTxn]
	domains   map[string]timeline[Domain]
}

const (
	never   = math.MaxInt32 // removedAt of a file that is still live
	notFile = -1            // removedAt of a checkpoint's row that adds no file
)

type step struct {
	entries, removals int // the lengths of removedAt and removals
	files             int
	definition        *lazyDefinition
}

type placedSegment struct {
	*segment
	first  uint32  // the entry of row 0
	groups []int32 // by segment.partitions
}

// A group is the entries whose partitionValues are spelled alike.
type group struct {
	values  string // JSON
	entries []uint32
	live    timeline[int32]
}

// A slot holds an entry's number plus one, so that zero is free.
type slot struct{ hash, entry uint32 }

// A timeline is the values that something has had, by ascending step.
type timeline[T any] []stamped[T]

type stamped[T any] struct {
	step  int32
	value T
}

func (t timeline[T]) at(step int32) (value T, ok bool) {
	i := sort.Search(len(t), func(i int) bool { return t[i].step > step })
	if i == 0 {
		return value, false
	}
	return t[i-1].value, true
}

func (t timeline[T]) with(step int32, value T) timeline[T] {
	if n := len(t); n > 0 && t[n-1].step == step {
		t = t[:n-1]
	}
	return append(t, stamped[T]{step, value})
}

func (g *group) count(step, change int32) {
	if n := len(g.live); n == 0 {
		g.live = g.live.with(step, change)
	} else {
		g.live = g.live.with(step, g.live[n-1].value+change)
	}
}

func newLedger(base int64) *ledger {
	l := &ledger{
		base: base, turn: newGate(), groupOf: map[string]int32{}, layouts: map[string]*layout{},
		txns: map[string]timeline[SetTxn]{}, domains: map[string]timeline[Domain]{},
	}
	l.checked.Store(base - 1)
	return l
}

// tip is the newest version held: base-1 while there is none.
func (l *ledger) tip() int64 {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.base + int64(len(l.steps)) - 1
}

// check raises checked to a version.
func (l *ledger) check(version int64) {
	for old := l.checked.Load(); old < version && !l.checked.CompareAndSwap(old, version); {
		old = l.checked.Load()
	}
}

// bloated reports whether most of the ledger serves only its older versions.
func (l *ledger) bloated() bool {
	l.mu.RLock()
	defer l.mu.RUnlock()
	n := len(l.steps)
	return n > 0 && l.weight.Load() > int64(2*l.steps[n-1].files+spareWeight)
}

// apply makes c the given version, unless that isn't the next one.
func (l *ledger) apply(version int64, c *change) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := int32(len(l.steps))
	if version != l.base+int64(now) {
		return
	}
	next := step{definition: &lazyDefinition{}}
	if now > 0 {
		next = l.steps[now-1]
	}
	if now == 0 || c.table.Protocol != nil || c.table.Metadata != nil {
		next.definition = next.definition.with(c.table.Protocol, c.table.Metadata)
	}
	for _, txn := range c.table.Txns {
		l.txns[txn.AppID] = l.txns[txn.AppID].with(now, txn)
	}
	for _, domain := range c.table.Domains {
		l.domains[domain.Domain] = l.domains[domain.Domain].with(now, domain)
	}

	l.reserve(c.segments)
	removes := c.removes
	for _, s := range c.segments {
		if len(s.paths) == 0 {
			continue
		}
		placed := l.place(s)
		added := make([]int32, len(placed.groups))
		for row, path := range s.paths {
			for ; len(removes) > 0 && removes[0].after <= row; removes = removes[1:] {
				l.remove(removes[0].id, now)
			}
			if path.start == path.end {
				l.removedAt = append(l.removedAt, notFile)
				continue
			}
			g := l.groups[placed.groups[s.partition[row]]]
			g.entries = append(g.entries, l.insert(s, int32(row), now))
			added[s.partition[row]]++
		}
		for i, n := range added {
			l.groups[placed.groups[i]].count(now, n)
			next.files += int(n)
		}
	}
	for _, r := range removes {
		l.remove(r.id, now)
	}
	next.files -= len(l.removals) - next.removals
	next.entries, next.removals = len(l.removedAt), len(l.removals)
	l.steps = append(l.steps, next)
	l.weight.Store(int64(len(l.removedAt) + len(l.steps)))
}

// reserve makes room for the rows of segments.
func (l *ledger) reserve(segments []*segment) {
	rows := 0
	for _, s := range segments {
		rows += len(s.paths)
	}
	l.removedAt = slices.Grow(l.removedAt, rows)
	need := 2 * (len(l.removedAt) + rows + 1)
	if need <= len(l.index) {
		return
	}
	old := l.index
	l.index = make([]slot, 1<<bits.Len(uint(need-1)))
	mask := uint32(len(l.index) - 1)
	for _, s := range old {
		if s.entry != 0 {
			i := s.hash & mask
			for l.index[i].entry != 0 {
				i = (i + 1) & mask
			}
			l.index[i] = s
		}
	}
}

func (l *ledger) place(s *segment) placedSegment {
	placed := placedSegment{s, uint32(len(l.removedAt)), make([]int32, len(s.partitions))}
	for i, values := range s.partitions {
		number, ok := l.groupOf[values]
		if !ok {
			number = int32(len(l.groups))
			l.groups, l.groupOf[values] = append(l.groups, &group{values: values}), number
		}
		placed.groups[i] = number
	}
	l.segments = append(l.segments, placed)
	return placed
}

// insert makes a row the next entry, in place of any live one with its FileID.
func (l *ledger) insert(s *segment, row, now int32) uint32 {
	hash, mask := s.hashes[row], uint32(len(l.index)-1)
	i := hash & mask
	for ; l.index[i].entry != 0; i = (i + 1) & mask {
		if entry := l.index[i].entry - 1; l.index[i].hash == hash && l.removedAt[entry] == never && l.id(entry) == s.id(row) {
			l.retire(entry, now)
		}
	}
	l.removedAt = append(l.removedAt, never)
	l.index[i] = slot{hash, uint32(len(l.removedAt))}
	return uint32(len(l.removedAt) - 1)
}

func (l *ledger) remove(id FileID, now int32) {
	if entry, ok := l.find(id, len(l.removedAt), now); ok {
		l.retire(entry, now)
	}
}

func (l *ledger) retire(entry uint32, now int32) {
	l.removedAt[entry] = now
	l.removals = append(l.removals, entry)
	s, row := l.locate(entry)
	l.groups[s.groups[s.partition[row]]].count(now, -1)
}

// find returns the entry with this id that is live at a step with so many entries.
func (l *ledger) find(id FileID, entries int, step int32) (uint32, bool) {
	hash, mask := id.hash(), uint32(len(l.index)-1)
	for i := hash & mask; l.index[i].entry != 0; i = (i + 1) & mask {
		entry := l.index[i].entry - 1
		if l.index[i].hash == hash && int(entry) < entries && l.removedAt[entry] > step && l.id(entry) == id {
			return entry, true
		}
	}
	return 0, false
}

func (l *ledger) locate(entry uint32) (*placedSegment, int32) {
	s := &l.segments[sort.Search(len(l.segments), func(i int) bool { return l.segments[i].first > entry })-1]
	return s, int32(entry - s.first)
}

func (l *ledger) id(entry uint32) FileID {
	s, row := l.locate(entry)
	return s.id(row)
}

// compacted returns a ledger that starts at l's tip, without the files that are gone by then.
func (l *ledger) compacted() *ledger {
	l.mu.RLock()
	defer l.mu.RUnlock()
	tip := int32(len(l.steps) - 1)
	definition := l.steps[tip].definition
	c := &change{table: Commit{
		Protocol: definition.protocol, Metadata: definition.metadata,
		Txns: valuesAt(l.txns, tip), Domains: valuesAt(l.domains, tip),
	}}
	var rows []int32
	for _, s := range l.segments {
		rows = rows[:0]
		for row := range s.paths {
			if l.removedAt[int(s.first)+row] == never {
				rows = append(rows, int32(row))
			}
		}
		if len(rows) == len(s.paths) {
			c.segments = append(c.segments, s.segment)
		} else if len(rows) > 0 {
			c.segments = append(c.segments, s.keep(rows))
		}
	}
	fresh := newLedger(l.base + int64(tip))
	fresh.apply(fresh.base, c)
	return fresh
}

func valuesAt[T any](timelines map[string]timeline[T], step int32) []T {
	var values []T
	for _, t := range timelines {
		if value, ok := t.at(step); ok {
			values = append(values, value)
		}
	}
	return values
}
