package delta

import (
	"context"
	"errors"
	"fmt"
	"sort"
	"sync"
	"sync/atomic"

	"deltafs/delta/fault"
)

// A detail is the part of an add action that a segment leaves out.
type detail struct {
	stats string
	rare  *rare
	hash  uint32 // of the FileID, to notice a log file that was replaced since it was scanned
}

func detailsOf(adds []Add) []detail {
	details := make([]detail, len(adds))
	for i, add := range adds {
		r := rare{add.Tags, add.BaseRowID, add.DefaultRowCommitVersion, add.ClusteringProvider}
		details[i] = detail{add.Stats, r.orNil(), add.ID().hash()}
	}
	return details
}

func (r rare) orNil() *rare {
	if r.tags == nil && r.baseRowID == nil && r.commitVersion == nil && r.clusteringProvider == "" {
		return nil
	}
	return new(r)
}

// An origin is where a segment's details are, until they are first needed.
type origin struct {
	read    func(context.Context) ([]detail, error)
	turn    gate
	details atomic.Pointer[[]detail]
	commit  bool // small enough to be read along with its neighbours
}

func newOrigin(commit bool, read func(context.Context) ([]detail, error)) *origin {
	return &origin{read: read, turn: newGate(), commit: commit}
}

func loadedOrigin(details []detail) *origin {
	o := &origin{}
	o.details.Store(&details)
	return o
}

func (o *origin) load(ctx context.Context) error {
	if o.details.Load() != nil {
		return nil
	}
	if err := o.turn.enter(ctx); err != nil {
		return err
	}
	defer o.turn.leave()
	if o.details.Load() != nil {
		return nil
	}
	details, err := o.read(ctx)
	if err == nil {
		o.details.Store(&details)
		o.read = nil
	}
	return err
}

var errReplaced = fault.New(fault.NotFound, "a file of the log was replaced while it was being read")

// detail survives the cleanup of the log files that s was built from, as long
// as the log can still rebuild the version.
func (s *Snapshot) detail(ctx context.Context, f File) (detail, error) {
	from := s.reloaded.Load()
	if from == nil {
		d, err := s.ownDetail(ctx, f)
		if !errors.Is(err, fault.NotFound) && !errors.Is(err, fault.Corrupt) {
			return d, err
		}
		if from, err = s.Table.reload(ctx, s); err != nil {
			return d, err
		}
		s.reloaded.Store(from)
	}
	same, ok := from.Lookup(f.ID())
	if !ok {
		return detail{}, fault.New(fault.NotFound, "%s has no file %s", s, f.URI)
	}
	return from.ownDetail(ctx, same)
}

func (s *Snapshot) ownDetail(ctx context.Context, f File) (detail, error) {
	o := f.segment.origin
	if o.details.Load() == nil {
		var ahead sync.WaitGroup
		for _, next := range s.originsAfter(f) {
			ahead.Go(func() { _ = next.load(ctx) }) // a failure is reported when that file is asked for
		}
		err := o.load(ctx)
		ahead.Wait()
		if err != nil {
			return detail{}, fmt.Errorf("%s: %w", s, err)
		}
	}
	details, row := *o.details.Load(), f.segment.originRow(f.row)
	if int(row) >= len(details) || details[row].hash != f.segment.hashes[f.row] {
		return detail{}, fmt.Errorf("%s: %w", s, errReplaced)
	}
	return details[row], nil
}

// originsAfter returns the next few commits, since whoever asks about one file usually goes on to the rest.
func (s *Snapshot) originsAfter(f File) (origins []*origin) {
	entry, ok := s.find(f.ID())
	if !ok || !f.segment.origin.commit {
		return nil
	}
	s.ledger.mu.RLock()
	defer s.ledger.mu.RUnlock()
	segments := s.ledger.segments
	segments = segments[sort.Search(len(segments), func(i int) bool { return segments[i].first > entry }):]
	for _, next := range segments[:min(len(segments), readers(s.Table.store)-1)] {
		if next.origin.commit && next.origin.details.Load() == nil && int(next.first) < s.counts.entries {
			origins = append(origins, next.origin)
		}
	}
	return origins
}

// Add returns the action that put f in the table. DataChange is left for the caller to set.
func (s *Snapshot) Add(ctx context.Context, f File) (Add, error) {
	d, err := s.detail(ctx, f)
	if err != nil {
		return Add{}, err
	}
	values, err := decodePartitionValues([]byte(f.segment.partitions[f.segment.partition[f.row]]))
	add := Add{Path: f.URI, PartitionValues: orEmpty(values), Size: f.Size, ModificationTime: f.ModTime, Stats: d.stats, DeletionVector: f.DV}
	if r := d.rare; r != nil {
		add.Tags, add.BaseRowID, add.DefaultRowCommitVersion, add.ClusteringProvider = r.tags, r.baseRowID, r.commitVersion, r.clusteringProvider
	}
	return add, err
}

// StatsAtHand reports whether Stats can answer for f without reading the log.
func (s *Snapshot) StatsAtHand(f File) bool {
	return s.reloaded.Load() == nil && f.segment.origin.details.Load() != nil
}
