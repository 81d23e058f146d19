package fs

import (
	"context"
	"strings"
	"syscall"
	"time"

	"deltafs/delta/fault"
)

// diffsDir is @diff: it lists nothing, and has a directory for every pair of versions.
type diffsDir struct{ sinceMount }

func (diffsDir) list(context.Context) (listing, error) { return listing{fixed: true}, nil }

// parseRange reads A..B, or N for the one commit N.
func parseRange(name string) (older, newer int64, ok bool) {
	first, second, pair := strings.Cut(name, "..")
	older, ok = parseVersion(first)
	if !pair {
		return older - 1, older, ok
	}
	newer, alsoOK := parseVersion(second)
	return older, newer, ok && alsoOK
}

func (d diffsDir) lookup(ctx context.Context, name string) (entry, error) {
	older, newer, ok := parseRange(name)
	if !ok {
		return entry{}, syscall.ENOENT
	}
	if older > newer {
		return entry{}, fault.New(fault.NotFound, "the older version comes first: @diff/%d..%d", newer, older)
	}
	s, err := d.numbered(ctx, newer)
	if err == nil && older >= 0 {
		_, err = d.numbered(ctx, older)
	}
	s.since = older
	return entry{dir: diffDir{s}, identity: s.identity(), ttl: d.ttl()}, err
}

// diffDir holds the two sides of one difference.
type diffDir struct{ selection }

func (d diffDir) modTime(ctx context.Context) (time.Time, time.Duration, error) {
	return (&snapshotDir{selection: d.selection}).modTime(ctx)
}

func (d diffDir) list(ctx context.Context) (listing, error) {
	return listNames(ctx, d, string(added), string(removed))
}

func (d diffDir) lookup(_ context.Context, name string) (entry, error) {
	stem, format := cutFormat(name)
	s := d.selection
	if s.side = side(stem); s.side != added && s.side != removed {
		return entry{}, syscall.ENOENT
	}
	return viewEntry(s, format, forever), nil
}
