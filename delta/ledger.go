package delta

import (
	"math"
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

	mu       sync.RWMutex
	steps    []step
	segments []placedSegment
	entries  int
	removals []uint32 // entries, in the order of their removal
	index    fileIndex
	hashes   []uint32 // scratch
	groups   []*group
	groupOf  map[string]int32
	layouts  map[string]*layout
	txns     map[string]timeline[SetTxn]
	domains  map[string]timeline[Domain]
}

// never is the step that removes a file that is still live.
const never = math.MaxInt32

type step struct {
	entries, removals int // how many there were by then
	definition        *lazyDefinition
}

func (s step) files() int { return s.entries - s.removals }

type placedSegment struct {
	*segment
	first     uint32  // the entry of row 0
	groups    []int32 // by run
	removedAt []int32 // by row; nil while all are live
}

// liveAfter reports whether a row, once added, outlasts a step.
func (s *placedSegment) liveAfter(row, step int32) bool {
	return s.removedAt == nil || s.removedAt[row] > step
}

// A group is the entries whose partitionValues are spelled alike.
type group struct {
	values string // JSON
	runs   []placedRun
	live   timeline[int32]
}

type placedRun struct{ segment, run int32 }

// A timeline is the values that something has had, by ascending step.
type timeline[T any] []stamped[T]

type stamped[T any] struct {
	step  int32
	value T
}

func (t timeline[T]) upTo(step int32) timeline[T] {
	return t[:sort.Search(len(t), func(i int) bool { return t[i].step > step })]
}

func (t timeline[T]) at(step int32) (value T, ok bool) {
	if t = t.upTo(step); len(t) == 0 {
		return value, false
	}
	return t[len(t)-1].value, true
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
	return n > 0 && l.weight.Load() > int64(2*l.steps[n-1].files()+spareWeight)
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

	before := l.entries
	l.reserve(c.adds())
	for _, r := range c.removes {
		if entry, ok := l.find(r.id, before, now); ok {
			l.retire(entry, now)
		}
	}
	for _, s := range c.segments {
		l.place(s, now)
	}
	for _, r := range c.removes {
		if r.after == 0 {
			continue
		}
		if entry, ok := l.find(r.id, l.entries, now); ok {
			if s, row := l.locate(entry); s.record(row).originRow < r.after {
				l.retire(entry, now)
			}
		}
	}
	next.entries, next.removals = l.entries, len(l.removals)
	l.steps = append(l.steps, next)
	l.weight.Store(int64(l.entries + len(l.steps)))
}

// reserve makes room in the index for more entries.
func (l *ledger) reserve(more int) {
	need := l.entries + more
	if l.index.holds(need) {
		return
	}
	l.index = newFileIndex(need + l.entries)
	for _, s := range l.segments {
		for row, hash := range l.hashesOf(s.segment) {
			l.index.insert(hash, s.first+uint32(row), func(uint32) {})
		}
		s.data.rest()
	}
}

// place makes a segment's rows the next entries, each in place of any live one with its FileID.
func (l *ledger) place(s *segment, now int32) {
	placed := placedSegment{segment: s, first: uint32(l.entries), groups: make([]int32, len(s.runs))}
	for i, r := range s.runs {
		number, ok := l.groupOf[r.values]
		if !ok {
			number = int32(len(l.groups))
			l.groups, l.groupOf[r.values] = append(l.groups, &group{values: r.values}), number
		}
		g := l.groups[number]
		g.runs = append(g.runs, placedRun{int32(len(l.segments)), int32(i)})
		g.count(now, r.end-r.start)
		placed.groups[i] = number
	}
	l.segments, l.entries = append(l.segments, placed), l.entries+s.rows()
	for row, hash := range l.hashesOf(s) {
		l.index.insert(hash, placed.first+uint32(row), func(entry uint32) {
			other, otherRow := l.locate(entry)
			if other.record(otherRow).hash != hash {
				other.data.rest()
			} else if other.liveAfter(otherRow, now) && other.id(otherRow) == s.id(int32(row)) {
				l.retire(entry, now)
			}
		})
	}
	s.data.rest()
}

// hashesOf readies a segment for the index. The result lasts until the next call.
func (l *ledger) hashesOf(s *segment) []uint32 {
	l.hashes = l.hashes[:0]
	for row := range int32(s.rows()) {
		l.hashes = append(l.hashes, s.record(row).hash)
	}
	l.index.warm(l.hashes)
	return l.hashes
}

func (l *ledger) retire(entry uint32, now int32) {
	s, row := l.locate(entry)
	if s.removedAt == nil {
		s.removedAt = slices.Repeat([]int32{never}, s.rows())
	}
	s.removedAt[row], l.removals = now, append(l.removals, entry)
	l.groups[s.groups[s.runOf(row)]].count(now, -1)
}

// find returns the entry with this id that is live at a step with so many entries.
func (l *ledger) find(id FileID, entries int, step int32) (uint32, bool) {
	for entry := range l.index.candidates(id.hash()) {
		if s, row := l.locate(entry); int(entry) < entries && s.liveAfter(row, step) && s.is(row, id) {
			return entry, true
		}
	}
	return 0, false
}

func (l *ledger) locate(entry uint32) (*placedSegment, int32) {
	s := &l.segments[l.segmentOf(entry)]
	return s, int32(entry - s.first)
}

func (l *ledger) segmentOf(entry uint32) int {
	return sort.Search(len(l.segments), func(i int) bool { return l.segments[i].first > entry }) - 1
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
	for _, s := range l.segments {
		if s.removedAt == nil {
			c.segments = append(c.segments, s.segment)
		} else {
			c.segments = append(c.segments, s.keep(func(row int32) bool { return s.liveAfter(row, tip) })...)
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
