package delta

import (
	"context"
	"errors"
	"slices"
	"sort"
	"strings"
	"time"

	"deltafs/delta/ahead"
	"deltafs/delta/fault"
)

// VersionTime is a version and when it was committed.
type VersionTime struct {
	Version int64
	Time    time.Time
}

// A clock gives commit times by Spark's rules: in-commit timestamps since the
// table turned them on, and before then the commit files' times, made to rise.
type clock struct {
	table   *Table
	listing *listing
	since   int64 // the first version with an in-commit timestamp
}

const noTimestamp = -1 << 63

func (t *Table) clock(ctx context.Context, l *listing) (clock, error) {
	c := clock{t, l, maxVersion}
	s, _ := t.held(l.latest)
	if i, ok := l.search(l.latest); s == nil && ok {
		// Most tables have none, which the newest commit shows without a snapshot.
		if stamp, err := c.inCommit(ctx, l.commits[i]); err == nil && stamp == noTimestamp {
			return c, nil
		}
	}
	s, err := t.At(ctx, l.latest)
	switch {
	case isDamage(err) || errors.Is(err, fault.Unsupported):
		c.since = 0 // each commit must speak for itself
	case err != nil:
		return c, err
	case s.Config.InCommitTimestamps:
		c.since = s.Config.timestampsSince
	}
	return c, nil
}

func (c clock) inCommit(ctx context.Context, commit commitFile) (int64, error) {
	t := c.table
	t.mu.Lock()
	stamp, ok := t.timestamps[commit.version]
	t.mu.Unlock()
	if ok {
		return stamp, nil
	}
	info, err := readJSON(ctx, t.store, CommitKey(commit.version), commit.size, scanLeadingInfo)
	if err != nil {
		return noTimestamp, err
	}
	if stamp = noTimestamp; info.InCommitTimestamp != nil {
		stamp = *info.InCommitTimestamp
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.generation == c.listing.generation {
		t.timestamps[commit.version] = stamp
	}
	return stamp, nil
}

// millis gives the time of a version that has a commit or a checkpoint. With an
// error for a damaged commit, it still gives that of the file.
func (c clock) millis(ctx context.Context, version int64) (int64, error) {
	i, ok := c.listing.search(version)
	if !ok {
		checkpoints := c.listing.checkpointsUpTo(version)
		written := checkpoints[len(checkpoints)-1].parts[0].ModTime.UnixMilli()
		if i == len(c.listing.commits) {
			return written, nil
		}
		next, err := c.millis(ctx, c.listing.commits[i].version)
		return min(written, next-(c.listing.commits[i].version-version)), err
	}
	commit := c.listing.commits[i]
	if version < c.since {
		return commit.time, nil
	}
	stamp, err := c.inCommit(ctx, commit)
	if stamp == noTimestamp {
		stamp = commit.time
	}
	return stamp, err
}

// shown is millis for listings, which a damaged commit must not fail.
func (c clock) shown(ctx context.Context, version int64) (time.Time, error) {
	millis, err := c.millis(ctx, version)
	if isDamage(err) {
		err = nil
	}
	return timeOf(millis), err
}

// Versions refreshes the table and lists the versions that its log can rebuild, oldest first.
func (t *Table) Versions(ctx context.Context) ([]VersionTime, error) {
	c, versions, err := t.timeline(ctx)
	if err != nil {
		return nil, err
	}
	result := make([]VersionTime, len(versions))
	const batch = 16
	return result, ahead.Each(ctx, (len(versions)+batch-1)/batch, readers(t.store), func(ctx context.Context, n int) (err error) {
		for i := n * batch; i < min((n+1)*batch, len(versions)) && err == nil; i++ {
			result[i].Version = versions[i]
			result[i].Time, err = c.shown(ctx, versions[i])
		}
		return err
	})
}

// Rebuildable lists the versions of Versions without their times. It doesn't
// refresh, and makes no request once the whole log has been listed.
func (t *Table) Rebuildable(ctx context.Context) ([]int64, error) {
	l := t.known()
	if l == nil || !l.whole {
		var err error
		if l, err = t.relist(ctx); err != nil {
			return nil, err
		}
	}
	return l.rebuildable(), nil
}

// Retained is Rebuildable for a listing: it refreshes the table, and notices log cleanup.
func (t *Table) Retained(ctx context.Context) ([]int64, error) {
	l, err := t.wholeListing(ctx)
	if err != nil {
		return nil, err
	}
	return l.rebuildable(), nil
}

func (t *Table) timeline(ctx context.Context) (clock, []int64, error) {
	l, err := t.wholeListing(ctx)
	if err != nil {
		return clock{}, nil, err
	}
	c, err := t.clock(ctx, l)
	return c, l.rebuildable(), err
}

// CommitTime returns when a version was committed. To spare a listing of the
// whole of a long log, it raises a file's time only above those listed so far.
func (t *Table) CommitTime(ctx context.Context, version int64) (time.Time, error) {
	l, err := t.known(), error(nil)
	if l == nil || version > l.latest {
		if l, err = t.refresh(ctx); err != nil {
			return time.Time{}, err
		}
	}
	if !l.has(version) && !l.whole && version < l.latest {
		if l, err = t.relist(ctx); err != nil {
			return time.Time{}, err
		}
	}
	if !l.has(version) {
		return time.Time{}, fault.New(fault.NotFound, "the log of table %s has no version %d", t.store, version)
	}
	c, err := t.clock(ctx, l)
	if err != nil {
		return time.Time{}, err
	}
	return c.shown(ctx, version)
}

func (l *listing) has(version int64) bool {
	_, ok := l.search(version)
	return ok || l.hasCheckpoint(version)
}

// VersionAt returns the newest version committed at or before a time. It is
// fault.NotFound for a time before the history or in the future.
func (t *Table) VersionAt(ctx context.Context, at time.Time) (int64, error) {
	now := time.Now()
	c, versions, err := t.timeline(ctx)
	if err != nil {
		return -1, err
	}
	if len(versions) == 0 {
		return -1, c.listing.whyNot(c.listing.latest)
	}
	millisOf := func(version int64) int64 {
		millis, failed := c.millis(ctx, version)
		if err == nil {
			err = failed
		}
		return millis
	}
	// File times may lie after the first in-commit timestamp, as when a table is copied.
	wanted, era := at.UnixMilli(), versions
	if split, _ := slices.BinarySearch(versions, c.since); split > 0 && split < len(versions) {
		if era = versions[:split]; wanted >= millisOf(versions[split]) {
			era = versions[split:]
		}
	}
	i := sort.Search(len(era), func(i int) bool { return millisOf(era[i]) > wanted })
	found := era[max(i-1, 0)]
	committed, shownAt := millisOf(found), at.UTC().Format(TimeLayout)
	switch {
	case err != nil:
		return -1, err
	case i == 0:
		return -1, fault.New(fault.NotFound, "table %s has no version at %s: its history starts at %s",
			t.store, shownAt, timeOf(committed).Format(TimeLayout))
	case wanted == committed:
		return found, nil
	case found == c.listing.latest && at.After(now):
		return -1, fault.New(fault.NotFound, "table %s has no version at %s, which is in the future", t.store, shownAt)
	case found < c.listing.latest && !c.listing.has(found+1):
		return -1, fault.New(fault.Corrupt, "table %s: the version at %s is unknown, because %s is missing", t.store, shownAt, CommitKey(found+1))
	default:
		return found, nil
	}
}

// timeOf reads the log's milliseconds, within the years that RFC 3339 can spell.
func timeOf(millis int64) time.Time {
	const perDay = int64(Day / time.Millisecond)
	return time.UnixMilli(min(max(millis, firstDay*perDay), (lastDay+1)*perDay-1)).UTC()
}

// TimeLayout spells a commit time exactly, for a time in UTC.
const TimeLayout = "2006-01-02T15:04:05.000Z07:00"

// ParseTime reads an RFC 3339 time, with T or a space, or its start down to the
// date. Without a zone it is a time in local.
func ParseTime(text string, local *time.Location) (time.Time, error) {
	normal := strings.ToUpper(strings.Replace(text, " ", "T", 1))
	for _, clock := range []string{"T15:04:05", "T15:04", "T15", ""} {
		for _, zone := range []string{"", "Z07:00", "Z0700", "Z07"} {
			if clock == "" && zone != "" {
				break
			}
			if t, err := time.ParseInLocation(time.DateOnly+clock+zone, normal, local); err == nil {
				return t, nil
			}
		}
	}
	return time.Time{}, fault.New(fault.Usage, "%q is not a time such as 2024-06-02, \"2024-06-02 10:00\" or 2024-06-02T10:00:00Z", text)
}
