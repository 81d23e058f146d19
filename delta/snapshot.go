package delta

import (
	"fmt"
	"iter"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

// Snapshot is a table at one version. It never changes.
type Snapshot struct {
	*Definition
	Table   *Table
	Version int64

	ledger     *ledger
	layout     *layout
	step       int32
	counts     step
	generation uint64

	sortPartitions sync.Once
	partitions     []*Partition
	reloaded       atomic.Pointer[Snapshot] // the same version, after the log files behind this one were cleaned up
}

// snapshot returns a version that the ledger holds, if it can be read correctly.
func (l *ledger) snapshot(t *Table, generation uint64, version int64) (*Snapshot, error) {
	s := &Snapshot{Table: t, Version: version, ledger: l, step: int32(version - l.base), generation: generation}
	l.mu.Lock()
	defer l.mu.Unlock()
	s.counts = l.steps[s.step]
	var err error
	if s.Definition, err = s.counts.definition.get(); err != nil {
		return nil, fmt.Errorf("%s: %w", s, err)
	}
	s.layout = l.layoutFor(s.Definition)
	for number, err := range s.layout.invalid {
		if s.liveIn(number) > 0 {
			return nil, fmt.Errorf("%s: %w", s, err)
		}
	}
	return s, nil
}

// Blank returns a snapshot with this protocol and metadata and no files, to
// describe a version that is yet to be committed.
func (t *Table) Blank(version int64, p Protocol, m Metadata) (*Snapshot, error) {
	l := newLedger(version)
	l.apply(version, &change{table: Commit{Protocol: &p, Metadata: &m}})
	return l.snapshot(t, t.Generation(), version)
}

// String names the table and the version, for messages.
func (s *Snapshot) String() string {
	return fmt.Sprintf("table %s, version %d", s.Table.store, s.Version)
}

// Generation is that of the table when it had this version.
func (s *Snapshot) Generation() uint64 { return s.generation }

// NumFiles is the number of live files.
func (s *Snapshot) NumFiles() int { return s.counts.files() }

// Partitions lists those with a live file, by ascending values. Don't change the slice.
func (s *Snapshot) Partitions() []*Partition {
	s.sortPartitions.Do(func() {
		s.ledger.mu.Lock()
		defer s.ledger.mu.Unlock()
		for _, p := range s.layout.inOrder(s.PartitionSchema) {
			if s.countIn(p) > 0 {
				s.partitions = append(s.partitions, p)
			}
		}
	})
	return s.partitions
}

func (s *Snapshot) liveIn(group int32) int {
	n, _ := s.ledger.groups[group].live.at(s.step)
	return int(n)
}

func (s *Snapshot) countIn(p *Partition) (n int) {
	for _, group := range s.layout.groups[p.Key] {
		n += s.liveIn(group)
	}
	return n
}

// FilesIn returns the live files of a partition, which may come from any snapshot.
func (s *Snapshot) FilesIn(p *Partition) []File {
	s.ledger.mu.RLock()
	defer s.ledger.mu.RUnlock()
	files := make([]File, 0, s.countIn(p))
	for _, group := range s.layout.groups[p.Key] {
		for _, r := range s.ledger.groups[group].runs {
			in := &s.ledger.segments[r.segment]
			if int(in.first) >= s.counts.entries {
				break
			}
			files = s.appendRun(files, in, int(r.run))
		}
	}
	return files
}

// PartitionState is equal for two snapshots only if FilesIn gives them the same
// files. It mostly is for nearby versions between which the partition didn't change.
type PartitionState struct {
	layout  *layout
	key     string
	changed int32 // the last step that added or removed a file
}

// StateOf returns the state of a partition.
func (s *Snapshot) StateOf(p *Partition) PartitionState {
	s.ledger.mu.RLock()
	defer s.ledger.mu.RUnlock()
	state := PartitionState{s.layout, p.Key, -1}
	for _, group := range s.layout.groups[p.Key] {
		if live := s.ledger.groups[group].live.upTo(s.step); len(live) > 0 {
			state.changed = max(state.changed, live[len(live)-1].step)
		}
	}
	return state
}

// appendRun appends the live files of a run of a segment that s has. The ledger must be locked.
func (s *Snapshot) appendRun(files []File, in *placedSegment, run int) []File {
	for row := in.runs[run].start; row < in.runs[run].end; row++ {
		if in.liveAfter(row, s.step) {
			files = append(files, s.file(in, run, row))
		}
	}
	return files
}

func (s *Snapshot) file(in *placedSegment, run int, row int32) File {
	r := in.record(row)
	return File{
		URI: in.uri(row), Size: r.size, ModTime: r.modTime, DV: in.dv(row),
		Partition: s.layout.byGroup[in.groups[run]], segment: in.segment, row: row,
	}
}

// fileAt returns the file of an entry that is live in s.
func (s *Snapshot) fileAt(entry uint32) File {
	s.ledger.mu.RLock()
	defer s.ledger.mu.RUnlock()
	in, row := s.ledger.locate(entry)
	return s.file(in, in.runOf(row), row)
}

// Files yields every live file. Their order, here and in FilesIn, depends on which
// checkpoint the snapshot was built from: sort them where it matters.
func (s *Snapshot) Files() iter.Seq[File] { return s.filesFrom(0) }

// filesFrom starts at an entry that is the first of a segment.
func (s *Snapshot) filesFrom(first int) iter.Seq[File] {
	return func(yield func(File) bool) {
		var files []File
		for entry := first; entry < s.counts.entries; {
			s.ledger.mu.RLock()
			in, _ := s.ledger.locate(uint32(entry))
			files, entry = files[:0], entry+in.rows()
			for run := range in.runs {
				files = s.appendRun(files, in, run)
			}
			in.data.rest()
			s.ledger.mu.RUnlock()
			for _, f := range files {
				if !yield(f) {
					return
				}
			}
		}
	}
}

// Lookup returns the live file with this id.
func (s *Snapshot) Lookup(id FileID) (File, bool) {
	entry, ok := s.find(id)
	if !ok {
		return File{}, false
	}
	return s.fileAt(entry), true
}

func (s *Snapshot) find(id FileID) (entry uint32, ok bool) {
	s.ledger.mu.RLock()
	defer s.ledger.mu.RUnlock()
	return s.ledger.find(id, s.counts.entries, s.step)
}

// Changed returns the files that only a has, and those that only b has, by FileID.
// Between nearby versions it costs what their commits hold, not what the table does.
func Changed(a, b *Snapshot) (onlyA, onlyB []File) { return a.without(b), b.without(a) }

func (s *Snapshot) without(other *Snapshot) (files []File) {
	candidates := s.Files()
	if s.ledger == other.ledger && s.step >= other.step {
		candidates = s.filesFrom(other.counts.entries)
	} else if s.ledger == other.ledger {
		candidates = s.removedBy(other)
	}
	for f := range candidates {
		if _, shared := other.find(f.ID()); !shared {
			files = append(files, f)
		}
	}
	return files
}

// removedBy yields the files of s that were removed on the way to a later step of its ledger.
func (s *Snapshot) removedBy(later *Snapshot) iter.Seq[File] {
	s.ledger.mu.RLock()
	defer s.ledger.mu.RUnlock()
	entries := s.ledger.removals[s.counts.removals:later.counts.removals]
	return func(yield func(File) bool) {
		for _, entry := range entries {
			if int(entry) < s.counts.entries && !yield(s.fileAt(entry)) {
				return
			}
		}
	}
}

// Txn returns the last progress that an application recorded.
func (s *Snapshot) Txn(appID string) (SetTxn, bool) {
	s.ledger.mu.RLock()
	defer s.ledger.mu.RUnlock()
	return s.ledger.txns[appID].at(s.step)
}

// Txns lists the last progress of every application, by its id.
func (s *Snapshot) Txns() []SetTxn {
	s.ledger.mu.RLock()
	defer s.ledger.mu.RUnlock()
	txns := valuesAt(s.ledger.txns, s.step)
	slices.SortFunc(txns, func(a, b SetTxn) int { return strings.Compare(a.AppID, b.AppID) })
	return txns
}

// Domain returns a metadata domain, unless it is absent or removed.
func (s *Snapshot) Domain(name string) (Domain, bool) {
	s.ledger.mu.RLock()
	defer s.ledger.mu.RUnlock()
	domain, ok := s.ledger.domains[name].at(s.step)
	return domain, ok && !domain.Removed
}

// Domains lists the live metadata domains, by name.
func (s *Snapshot) Domains() []Domain {
	s.ledger.mu.RLock()
	defer s.ledger.mu.RUnlock()
	domains := slices.DeleteFunc(valuesAt(s.ledger.domains, s.step), func(d Domain) bool { return d.Removed })
	slices.SortFunc(domains, func(a, b Domain) int { return strings.Compare(a.Domain, b.Domain) })
	return domains
}
