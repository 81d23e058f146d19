package delta

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"deltafs/delta/fault"
)

// A detail is the part of an add action that a segment leaves out.
type detail struct {
	in         *block // has the statistics
	start, end int
	rare       *rare
}

func (d detail) stats() string { return d.in.text(d.start, d.end) }

// details are those of the rows of one commit or row group, in pages of detailRows.
type details []detailPage

const detailRows = 2048

type detailPage struct {
	stats block
	rows  []detailRow
	rare  []*rare // may be short
}

type detailRow struct {
	end  int    // of its statistics
	hash uint32 // of its FileID, to notice a log file that was replaced since it was scanned
}

// at returns a row's detail, if that row is the file with this hash.
func (d details) at(row int32, hash uint32) (detail, bool) {
	number, i := int(row/detailRows), int(row%detailRows)
	if number >= len(d) || i >= len(d[number].rows) || d[number].rows[i].hash != hash {
		return detail{}, false
	}
	page, start := &d[number], 0
	if i > 0 {
		start = page.rows[i-1].end
	}
	return detail{&page.stats, start, page.rows[i].end, sparseAt(page.rare, i)}, true
}

type detailBuilder struct {
	done  details
	page  detailPage
	stats []byte
}

// add takes nil for a row that adds no file.
func (b *detailBuilder) add(f *fileAction) {
	var hash uint32
	if f != nil {
		b.stats, hash = append(b.stats, f.stats...), f.hash()
		b.page.rare = sparseSet(b.page.rare, len(b.page.rows), f.orNil())
	}
	if b.page.rows = append(b.page.rows, detailRow{len(b.stats), hash}); len(b.page.rows) == detailRows {
		b.finish()
	}
}

func (b *detailBuilder) finish() details {
	if b.page.rows != nil {
		b.page.stats = newBlock(b.stats)
		b.done, b.page, b.stats = append(b.done, b.page), detailPage{}, b.stats[:0]
	}
	return b.done
}

func (r rare) orNil() *rare {
	if r.tags == nil && r.baseRowID == nil && r.commitVersion == nil && r.clusteringProvider == "" {
		return nil
	}
	return new(r)
}

// An origin is where a segment's details are, until they are first needed.
type origin struct {
	read    func(context.Context) (details, error)
	turn    gate
	details atomic.Pointer[details]
	commit  bool // small enough to be read along with its neighbours
}

func newOrigin(commit bool, read func(context.Context) (details, error)) *origin {
	return &origin{read: read, turn: newGate(), commit: commit}
}

func setOrigin(segments []*segment, o *origin) {
	for _, s := range segments {
		s.origin = o
	}
}

func loadedOrigin(details details) *origin {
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
	r := f.segment.record(f.row)
	d, ok := o.details.Load().at(r.originRow, r.hash)
	if !ok {
		return d, fmt.Errorf("%s: %w", s, errReplaced)
	}
	return d, nil
}

// originsAfter returns the next few commits, since whoever asks about one file usually goes on to the rest.
func (s *Snapshot) originsAfter(f File) (origins []*origin) {
	entry, ok := s.find(f.ID())
	if !ok || !f.segment.origin.commit {
		return nil
	}
	s.ledger.mu.RLock()
	defer s.ledger.mu.RUnlock()
	segments := s.ledger.segments[s.ledger.segmentOf(entry)+1:]
	for _, next := range segments[:min(len(segments), readers(s.Table.store)-1)] {
		if next.origin.commit && next.origin != f.segment.origin && next.origin.details.Load() == nil && int(next.first) < s.counts.entries {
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
	values, err := decodePartitionValues([]byte(f.segment.runs[f.segment.runOf(f.row)].values))
	add := Add{Path: f.URI, PartitionValues: orEmpty(values), Size: f.Size, ModificationTime: f.ModTime, Stats: d.stats(), DeletionVector: f.DV}
	if r := d.rare; r != nil {
		add.Tags, add.BaseRowID, add.DefaultRowCommitVersion, add.ClusteringProvider = r.tags, r.baseRowID, r.commitVersion, r.clusteringProvider
	}
	return add, err
}

// StatsAtHand reports whether Stats can answer for f without reading the log.
func (s *Snapshot) StatsAtHand(f File) bool {
	return s.reloaded.Load() == nil && f.segment.origin.details.Load() != nil
}
