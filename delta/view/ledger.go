package view

import (
	"context"
	"fmt"
	"math/bits"
	"os"
	"slices"
	"unsafe"

	"deltafs/delta/spill"
)

const (
	// ledgerMarks is how many marks a ledger holds in memory: 24 MiB of them.
	ledgerMarks = 1 << 20
	// Marks are split by fingerprint into buckets, each of which is cancelled on
	// its own, within the processor's cache.
	bucketBits = 10
)

// fingerprint stands for a row. Its 128 bits come from keys drawn afresh for each
// comparison, so no table can be written to collide.
type fingerprint struct{ a, b uint64 }

// mark is one row: its fingerprint, and where it is stored.
type mark struct {
	fingerprint
	place uint64
}

// ledger cancels marks of two sides against each other, in bounded memory.
//
// Which of several equal rows are left depends only on the order of entry, and
// never on the random hash keys. So the same difference always has the same bytes.
type ledger struct {
	secondSide uint64 // the lowest place of the second side
	capacity   int
	held       int
	entered    int64
	buckets    [1 << bucketBits]bucket
	tally      tally

	spill     *os.File
	spillSize int64
}

type bucket struct {
	marks   []mark
	spilled []segment
}

// segment is a run of marks in the spill file.
type segment struct {
	offset int64
	marks  int
}

func newLedger(secondSide uint64, capacity int) *ledger {
	return &ledger{secondSide: secondSide, capacity: capacity}
}

func (l *ledger) close() {
	if l.spill != nil {
		_ = l.spill.Close() // Its content is no longer needed.
	}
}

func (l *ledger) enter(marks []mark) error {
	if l.entered += int64(len(marks)); l.entered > MaxDiffRows {
		return tooManyRows()
	}
	for _, m := range marks {
		b := &l.buckets[m.a>>(64-bucketBits)]
		b.marks = append(b.marks, m)
	}
	if l.held += len(marks); l.held < l.capacity {
		return nil
	}
	l.held = 0
	for i := range l.buckets {
		b := &l.buckets[i]
		l.tally.reset(len(b.marks))
		l.count(b.marks)
		b.marks = b.marks[:copy(b.marks, l.survivors(b.marks))]
		l.held += len(b.marks)
	}
	if l.held < l.capacity/2 {
		return nil
	}
	if err := l.spillAll(); err != nil {
		return fmt.Errorf("the difference needs temporary space; set TMPDIR to a directory that has it: %w", err)
	}
	return nil
}

func (l *ledger) spillAll() (err error) {
	if l.spill == nil {
		if l.spill, err = spill.Temp(""); err != nil {
			return err
		}
	}
	for i := range l.buckets {
		b := &l.buckets[i]
		if len(b.marks) == 0 {
			continue
		}
		n, err := l.spill.Write(markBytes(b.marks))
		if err != nil {
			return err
		}
		b.spilled = append(b.spilled, segment{l.spillSize, len(b.marks)})
		l.spillSize += int64(n)
		b.marks = b.marks[:0]
		if cap(b.marks) > 8*l.capacity>>bucketBits {
			b.marks = nil // A run of equal rows filled this one bucket.
		}
	}
	l.held = 0
	return nil
}

// settle reports the place of every mark that nothing cancelled.
func (l *ledger) settle(ctx context.Context, left func(place uint64)) error {
	var buffer []mark
	load := func(s segment) error {
		buffer = slices.Grow(buffer[:0], s.marks)[:s.marks]
		_, err := l.spill.ReadAt(markBytes(buffer), s.offset)
		return err
	}
	report := func(marks []mark) {
		for _, m := range l.survivors(marks) {
			left(m.place)
		}
	}
	for i := range l.buckets {
		if err := ctx.Err(); err != nil {
			return err
		}
		b := &l.buckets[i]
		l.tally.reset(len(b.marks))
		l.count(b.marks)
		for _, s := range b.spilled {
			if err := load(s); err != nil {
				return err
			}
			l.count(buffer)
		}
		report(b.marks)
		for _, s := range slices.Backward(b.spilled) {
			if err := load(s); err != nil {
				return err
			}
			report(buffer)
		}
	}
	return nil
}

// sign is +1 for a mark of the first side and -1 for one of the second.
func (l *ledger) sign(m mark) int32 {
	if m.place < l.secondSide {
		return 1
	}
	return -1
}

func (l *ledger) count(marks []mark) {
	for _, m := range marks {
		l.tally.entry(m.fingerprint).surplus += l.sign(m)
	}
}

// survivors takes the tally's surplus from the last marks that can supply it,
// and returns those, in order, at the end of the slice.
func (l *ledger) survivors(marks []mark) []mark {
	first := len(marks)
	for _, m := range slices.Backward(marks) {
		if e, sign := l.tally.entry(m.fingerprint), l.sign(m); e.surplus*sign > 0 {
			e.surplus -= sign
			first--
			marks[first] = m
		}
	}
	return marks[first:]
}

func markBytes(marks []mark) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(marks))), len(marks)*int(unsafe.Sizeof(mark{})))
}

// tally counts by fingerprint. Fingerprints are already uniform, so open
// addressing on their low bits is several times faster than a map.
type tally struct {
	slots []tallyEntry
	used  int
}

type tallyEntry struct {
	fingerprint
	surplus int32 // marks of the first side less those of the second
	used    bool
}

func (t *tally) reset(expected int) {
	size := 2 << bits.Len(uint(min(expected, 1<<12)))
	t.slots, t.used = slices.Grow(t.slots[:0], size)[:size], 0
	clear(t.slots)
}

func (t *tally) entry(f fingerprint) *tallyEntry {
	for i := f.b; ; i++ {
		e := &t.slots[i&uint64(len(t.slots)-1)]
		switch {
		case e.used && e.fingerprint == f:
			return e
		case e.used:
		case 2*t.used >= len(t.slots):
			t.grow()
			return t.entry(f)
		default:
			t.used++
			*e = tallyEntry{fingerprint: f, used: true}
			return e
		}
	}
}

func (t *tally) grow() {
	old := t.slots
	t.slots, t.used = make([]tallyEntry, 2*len(old)), 0
	for _, e := range old {
		if e.used {
			t.entry(e.fingerprint).surplus = e.surplus
		}
	}
}
