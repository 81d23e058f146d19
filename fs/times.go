package fs

import (
	"context"
	"syscall"
	"time"

	"deltafs/delta"
	"deltafs/delta/fault"
)

// timesDir is @ts.
type timesDir struct{ sinceMount }

// keptTimes is how many names a table remembers, which stay open while the store is away.
const keptTimes = 1024

func (d timesDir) lookup(ctx context.Context, name string) (entry, error) {
	stem, format := cutFormat(name)
	if stem == "" || stem[0] < '0' || stem[0] > '9' {
		return entry{}, syscall.ENOENT // a tool probing for .git or _metadata
	}
	when, err := delta.ParseTime(stem, time.Local)
	if err != nil {
		return entry{}, fault.New(fault.NotFound, "%w", err)
	}
	now, err := d.known(ctx)
	if err != nil {
		return entry{}, err
	}
	h, ok := d.times.Get(stem)
	if !ok || h.generation != now.generation {
		h.generation = now.generation
		if h.version, err = d.delta.VersionAt(ctx, when); err != nil {
			return entry{}, err
		}
		// Until a later commit is known, one that is in flight may yet take its place.
		if h.version < now.version {
			d.times.Add(stem, h)
		}
	}
	return viewEntry(d.at(h), format, d.ttl()), nil
}

func (d timesDir) list(ctx context.Context) (listing, error) {
	h, err := d.current(ctx)
	if err != nil {
		return listing{}, err
	}
	versions, err := d.delta.Versions(ctx)
	return listing{count: len(versions), at: func(i int) (string, entry) {
		e := viewEntry(d.at(head{h.generation, versions[i].Version}), nil, d.ttl())
		e.attrs = &attrs{modTime: versions[i].Time}
		return versions[i].Time.UTC().Format(delta.TimeLayout), e
	}}, err
}
