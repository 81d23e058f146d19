package delta

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"
	"uuid"

	"deltafs/delta/fault"
	"deltafs/delta/store"
)

// DefaultRetryFor is how long a commit goes on losing races before it gives up.
const DefaultRetryFor = 10 * time.Minute

// Progress is told how much of some long work is done. Total is 0 if unknown.
type Progress func(done, total int64)

// CommitOptions are the choices that every kind of commit offers.
type CommitOptions struct {
	// Message is kept in the history.
	Message string
	// RetryFor is DefaultRetryFor if zero. If negative, there is one attempt.
	RetryFor time.Duration
	// AppID, if set, makes the commit safe to repeat: it is skipped when the
	// table already records AppVersion, or a later one, for that application.
	AppID      string
	AppVersion int64
	// ReadVersion is the version that the work is based on, if not the latest.
	// Every commit since is checked for conflicts.
	ReadVersion *int64
	Claim
}

// A Claim lets a caller find out, even after a crash, whether its commit landed.
type Claim struct {
	// TxnID identifies the commit to FindTxn. It is random if empty.
	TxnID string
	// Ready, if set, returns once the caller has stored TxnID. The log isn't written before.
	Ready func() error
}

// Txn is a change to a table in the making: what it read, and the actions that
// follow from that. It is not safe for concurrent use, and commits at most once.
type Txn struct {
	// Snapshot is the version that the transaction reads. For a table that is
	// being created, it is an empty version -1.
	Snapshot *Snapshot

	options CommitOptions
	target  *Snapshot
	actions Commit
	reads   readSet
	done    *int64 // the latest version, if that already has the application's transaction
	err     error  // why it can't be committed
}

// Begin starts a transaction. It is fault.Unsupported if the table has a writer
// feature that deltafs lacks, or its store can't keep racing commits apart.
func (t *Table) Begin(ctx context.Context, options CommitOptions) (*Txn, error) {
	latest, err := t.Latest(ctx)
	if err != nil {
		return nil, err
	}
	read := latest
	if options.ReadVersion != nil {
		if read, err = t.At(ctx, *options.ReadVersion); err != nil {
			return nil, err
		}
	}
	if err := cmp.Or(latest.CheckWritable(), read.CheckWritable()); err != nil {
		return nil, err
	}
	x, err := begin(ctx, read, options)
	if err == nil && x.recordedIn(latest) {
		x.done = &latest.Version
	}
	return x, err
}

// BeginCreate starts the transaction that makes version 0 of a table. It, or
// its Commit, is fault.Exists if there is a table already.
func BeginCreate(ctx context.Context, s *store.Store, p Protocol, m Metadata, options CommitOptions) (*Txn, error) {
	t := New(s, Options{})
	if err := t.checkAbsent(ctx); err != nil {
		return nil, err
	}
	blank, err := t.Blank(-1, p, m)
	if err != nil {
		return nil, err
	}
	x, err := begin(ctx, blank, options)
	if err != nil {
		return nil, err
	}
	x.actions.Protocol, x.actions.Metadata = &p, &m
	return x, x.retarget(p, m)
}

func begin(ctx context.Context, s *Snapshot, options CommitOptions) (*Txn, error) {
	if err := s.Table.store.CheckConditionalWrites(ctx); err != nil {
		return nil, err
	}
	if options.TxnID == "" {
		options.TxnID = uuid.NewV4().String()
	}
	return &Txn{Snapshot: s, target: s, options: options}, nil
}

func (t *Table) checkAbsent(ctx context.Context) error {
	switch _, err := t.Refresh(ctx); {
	case err == nil:
		return fault.New(fault.Exists, "there is already a table at %s", t.store)
	case errors.Is(err, fault.NotFound):
		return nil
	default:
		return err
	}
}

// recordedIn reports whether s already has the application's transaction.
func (x *Txn) recordedIn(s *Snapshot) bool {
	if x.options.AppID == "" {
		return false
	}
	last, ok := s.Txn(x.options.AppID)
	if keep := s.Config.TxnRetention; ok && keep >= 0 && last.LastUpdated != nil {
		ok = time.Since(time.UnixMilli(*last.LastUpdated)) < keep
	}
	return ok && last.Version >= x.options.AppVersion
}

// Done reports that the application's transaction was committed before, so
// there is nothing to do, and gives the table's latest version.
func (x *Txn) Done() (version int64, done bool) {
	if x.done == nil {
		return 0, false
	}
	return *x.done, true
}

// Target describes the table as the transaction will leave it, for writing
// files. Once the protocol or metadata has been set, it lists no files.
func (x *Txn) Target() *Snapshot { return x.target }

// SetMetadata replaces the table's metadata. After an error, Commit fails too.
func (x *Txn) SetMetadata(m Metadata) error {
	x.actions.Metadata = &m
	return x.retarget(x.target.Protocol, m)
}

// SetProtocol replaces the table's protocol. After an error, Commit fails too.
func (x *Txn) SetProtocol(p Protocol) error {
	x.actions.Protocol = &p
	return x.retarget(p, x.target.Metadata)
}

func (x *Txn) retarget(p Protocol, m Metadata) error {
	target, err := x.Snapshot.Table.Blank(x.Snapshot.Version+1, p, m)
	if err == nil {
		x.target, err = target, target.CheckWritable()
	}
	x.err = cmp.Or(x.err, err)
	return err
}

// SetDomain sets or removes a metadata domain.
func (x *Txn) SetDomain(d Domain) {
	for i := range x.actions.Domains {
		if x.actions.Domains[i].Domain == d.Domain {
			x.actions.Domains[i] = d
			return
		}
	}
	x.actions.Domains = append(x.actions.Domains, d)
}

// Add adds files, which must be durable by the time of Commit. In a table that
// tracks rows, those without row ids get them, by their statistics' numRecords.
func (x *Txn) Add(adds ...Add) { x.actions.Adds = append(x.actions.Adds, adds...) }

// Remove removes files. It conflicts with any other commit that changes them.
func (x *Txn) Remove(removes ...Remove) {
	x.actions.Removes = append(x.actions.Removes, removes...)
	for _, r := range removes {
		x.reads.addFile(r.ID())
	}
}

// AddCDC adds files of change data, which must cover every change of the commit.
func (x *Txn) AddCDC(files ...CDC) { x.actions.CDC = append(x.actions.CDC, files...) }

// validate refuses actions that would break the table or its rules.
func (x *Txn) validate() error {
	if err := cmp.Or(x.err, x.target.CheckProperties()); err != nil {
		return err
	}
	refuse := func(format string, args ...any) error {
		return fault.New(fault.Rejected, "%s: %s", x.Snapshot, fmt.Sprintf(format, args...))
	}
	removed, added := map[string]FileID{}, map[string]bool{}
	for _, r := range x.actions.Removes {
		id := r.ID()
		if _, twice := removed[id.Path]; twice {
			return refuse("one commit can't remove %s twice", r.Path)
		}
		if removed[id.Path] = id; r.DataChange && x.Snapshot.Config.AppendOnly {
			return refuse("it is append-only (delta.appendOnly), so rows can't be changed or removed")
		}
	}
	for _, a := range x.actions.Adds {
		id := a.ID()
		if added[id.Path] || removed[id.Path] == id {
			return refuse("one commit can't add %s and also add or remove it", a.Path)
		}
		if added[id.Path] = true; a.DeletionVector != nil && !x.target.Has(DeletionVectors) {
			return refuse("its protocol doesn't allow the deletion vector of %s", a.Path)
		}
		if _, err := x.target.PartitionOf(a.PartitionValues); err != nil {
			return refuse("%s: %v", a.Path, err)
		}
	}
	if len(x.actions.Domains) > 0 && !x.target.Has(DomainMetadata) {
		return refuse("its protocol doesn't allow the metadata domain %s", x.actions.Domains[0].Domain)
	}
	return nil
}
