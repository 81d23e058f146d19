package delta

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"deltafs/delta/fault"
	"deltafs/delta/schema"
)

// readSet is what a transaction's actions depend on.
type readSet struct {
	exclusive  bool
	all        bool
	partitions []func(*Partition) bool
	paths      map[string]bool // of files read or removed
	review     func(context.Context, *Snapshot, []File) (bool, error)

	// Others' files that review has yet to see, and whether any has new rows.
	arrived []FileID
	newRows bool
}

func (r *readSet) addFile(id FileID) {
	if r.paths == nil {
		r.paths = map[string]bool{}
	}
	r.paths[id.Path] = true
}

func (r *readSet) covers(p *Partition) bool {
	return r.all || slices.ContainsFunc(r.partitions, func(read func(*Partition) bool) bool { return read(p) })
}

func (r *readSet) empty() bool {
	return !r.exclusive && !r.all && len(r.partitions) == 0 && len(r.paths) == 0
}

// ReadAll makes the transaction conflict with any commit that adds or removes a file.
func (x *Txn) ReadAll() { x.reads.all = true }

// ReadWhere makes the transaction conflict with any commit that adds a file to
// one of these partitions, whether or not it exists yet.
func (x *Txn) ReadWhere(read func(*Partition) bool) {
	x.reads.partitions = append(x.reads.partitions, read)
}

// ReadFiles makes the transaction conflict with any commit that removes one of
// these files or changes its deletion vector.
func (x *Txn) ReadFiles(files ...File) {
	for _, f := range files {
		x.reads.addFile(f.ID())
	}
}

// ReadRows narrows ReadWhere from partitions to rows. When others have added
// data to those partitions, Commit passes review the latest version and its new
// files there, and conflicts only if that returns true. Review may instead bring
// the transaction up to date, by adding actions for those files.
func (x *Txn) ReadRows(review func(context.Context, *Snapshot, []File) (bool, error)) {
	x.reads.review = review
}

// Exclusive makes the transaction conflict with any other commit.
func (x *Txn) Exclusive() { x.reads.exclusive = true }

// The isolation levels, as commitInfo names them.
const (
	serializable      = "Serializable"
	writeSerializable = "WriteSerializable" // may be ordered before a blind append that it didn't see
	snapshotIsolation = "SnapshotIsolation" // only rearranges rows, so new ones don't concern it
)

func (x *Txn) isolation() string {
	a := &x.actions
	switch {
	case a.Metadata != nil || a.Protocol != nil:
		return serializable
	case len(a.Adds)+len(a.Removes) > 0 &&
		!slices.ContainsFunc(a.Adds, func(a Add) bool { return a.DataChange }) &&
		!slices.ContainsFunc(a.Removes, func(r Remove) bool { return r.DataChange }):
		return snapshotIsolation
	case strings.EqualFold(x.Snapshot.Metadata.Configuration["delta.isolationLevel"], writeSerializable):
		return writeSerializable
	}
	return serializable
}

// errRepeated ends the checking of winners at one that is this very transaction.
var errRepeated = errors.New("already committed")

// checkWinners checks each commit after one version and up to the latest. If one
// has the transaction's own id, it returns that version and errRepeated.
func (x *Txn) checkWinners(ctx context.Context, after int64, latest *Snapshot) (version int64, err error) {
	var conflict error
	version = after
	for winner, err := range x.Snapshot.Table.commitsAfter(ctx, after, latest.Version) {
		switch version++; {
		case err != nil:
			return version, err
		case winner == nil:
			return version, x.conflict("the commits since have been cleaned out of the log, and can't be checked")
		case winner.Info != nil && winner.Info.TxnID == x.options.TxnID:
			return version, errRepeated
		case conflict != nil:
			continue // a later winner may yet be this transaction
		}
		if reason, err := x.conflictWith(winner); err != nil {
			return version, err
		} else if reason != "" {
			conflict = x.conflict("version %d%s %s", version, operationOf(winner), reason)
		}
	}
	if conflict != nil {
		return version, conflict
	}
	return version, x.reviewArrivals(ctx, latest)
}

// reviewArrivals looks only at the new files that are still live. No file that
// the transaction removes has been touched, so they hold every row it hasn't seen.
func (x *Txn) reviewArrivals(ctx context.Context, latest *Snapshot) error {
	arrived, newRows := x.reads.arrived, x.reads.newRows
	if x.reads.arrived, x.reads.newRows = nil, false; !newRows {
		return nil
	}
	var files []File
	seen := map[FileID]bool{}
	for _, id := range arrived {
		if f, live := latest.Lookup(id); live && !seen[id] {
			files, seen[id] = append(files, f), true
		}
	}
	conflict, err := x.reads.review(ctx, latest, files)
	if err == nil && conflict {
		err = x.conflict("rows that this would have changed were added by version %d", latest.Version)
	}
	return err
}

func operationOf(c *Commit) string {
	if c.Info == nil || c.Info.Operation == "" {
		return ""
	}
	return fmt.Sprintf(" (%.60s)", c.Info.Operation)
}

func (x *Txn) conflict(format string, args ...any) error {
	return fault.New(fault.Conflict, "%s was read, but %s; nothing was committed, so run this again", x.Snapshot, fmt.Sprintf(format, args...))
}

// conflictWith says what a commit that won did to invalidate the transaction, if anything.
func (x *Txn) conflictWith(winner *Commit) (reason string, err error) {
	switch {
	case x.reads.exclusive:
		return "was committed meanwhile", nil
	case winner.Protocol != nil && !x.survivesProtocol(*winner.Protocol):
		return "changed the table's protocol", nil
	case winner.Metadata != nil && !x.survivesMetadata(*winner.Metadata):
		return "changed the table's schema or properties", nil
	}
	for _, txn := range winner.Txns {
		if x.options.AppID != "" && txn.AppID == x.options.AppID {
			return fmt.Sprintf("was written by the same application, %q", txn.AppID), nil
		}
	}
	for _, d := range winner.Domains {
		if slices.ContainsFunc(x.actions.Domains, func(ours Domain) bool { return ours.Domain == d.Domain }) {
			return "changed the metadata domain " + d.Domain, nil
		}
	}
	if x.reads.empty() {
		return "", nil
	}
	for _, r := range winner.Removes {
		if x.reads.all || x.reads.paths[r.ID().Path] {
			return fmt.Sprintf("removed or changed the file %s", r.Path), nil
		}
	}
	return x.conflictWithAdds(winner)
}

func (x *Txn) conflictWithAdds(winner *Commit) (reason string, err error) {
	level := x.isolation()
	blind := winner.Info != nil && winner.Info.IsBlindAppend != nil && *winner.Info.IsBlindAppend
	overlooked := level == snapshotIsolation || level == writeSerializable && blind
	for _, a := range winner.Adds {
		if x.reads.paths[a.ID().Path] {
			return fmt.Sprintf("changed the file %s", a.Path), nil
		}
		if overlooked {
			continue
		}
		switch p, err := x.Snapshot.PartitionOf(a.PartitionValues); {
		case err != nil:
			return "", err
		case !x.reads.covers(p):
		case x.reads.review == nil:
			return fmt.Sprintf("added the file %s among those read", a.Path), nil
		default:
			x.reads.arrived, x.reads.newRows = append(x.reads.arrived, a.ID()), x.reads.newRows || a.DataChange
		}
	}
	return "", nil
}

// survivesProtocol allows another writer's upgrade that asks nothing new of this transaction.
func (x *Txn) survivesProtocol(p Protocol) bool {
	old := x.Snapshot
	if x.actions.Protocol != nil || x.actions.Metadata != nil {
		return false
	}
	now, err := old.Table.Blank(old.Version, p, old.Metadata)
	return err == nil && now.CheckWritable() == nil && now.Mapping == old.Mapping && reflect.DeepEqual(now.Config, old.Config) &&
		!slices.ContainsFunc(old.Protocol.Features(), func(f string) bool { return !p.Has(f) })
}

// survivesMetadata allows another writer's append to move identity columns' high-water marks.
func (x *Txn) survivesMetadata(m Metadata) bool {
	old := x.Snapshot.Metadata
	if x.actions.Metadata != nil || m.ID != old.ID || m.SchemaString == old.SchemaString ||
		!slices.Equal(m.PartitionColumns, old.PartitionColumns) || !maps.Equal(m.Configuration, old.Configuration) {
		return false
	}
	now, err := schema.Parse(m.SchemaString)
	return err == nil && withoutMarks(now) == withoutMarks(x.Snapshot.Schema)
}

func withoutMarks(s *schema.Schema) string {
	fields := slices.Clone(s.Fields)
	for i := range fields {
		fields[i] = schema.With(fields[i], schema.KeyIdentityMark, int64(0))
	}
	return schema.New(fields).JSON()
}
