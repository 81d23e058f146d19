package fs

import (
	"context"
	"slices"
	"strconv"
	"syscall"

	"deltafs/delta/fault"
)

// versionsDir is @v.
type versionsDir struct{ sinceMount }

// parseVersion accepts only a version's one spelling, so that it has one path.
func parseVersion(text string) (int64, bool) {
	version, err := strconv.ParseInt(text, 10, 64)
	return version, err == nil && version >= 0 && strconv.FormatInt(version, 10) == text
}

func (d versionsDir) lookup(ctx context.Context, name string) (entry, error) {
	stem, format := cutFormat(name)
	version, ok := parseVersion(stem)
	if !ok {
		return entry{}, syscall.ENOENT
	}
	s, err := d.numbered(ctx, version)
	return viewEntry(s, format, d.ttl()), err
}

// numbered selects a version, if the log can rebuild it.
func (t *table) numbered(ctx context.Context, version int64) (selection, error) {
	h, err := t.reaching(ctx, version)
	if err != nil {
		return selection{}, err
	}
	if version > h.version {
		return selection{}, fault.New(fault.NotFound, "there is no version %d; the latest is %d", version, h.version)
	}
	s := t.at(head{h.generation, version})
	if version < h.version && t.lacks(ctx, h, version) {
		_, err = s.load(ctx) // fails, with the reason
	}
	return s, err
}

// versionList is the versions that the log could rebuild when it ended at head.
type versionList struct {
	head
	versions []int64
}

// lacks reports whether the log is known to be unable to rebuild a version.
func (t *table) lacks(ctx context.Context, h head, version int64) bool {
	list := t.versions.Load()
	if list == nil || list.head != h {
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		versions, err := t.delta.Rebuildable(ctx)
		if err != nil {
			versions = nil // reading the version will tell
		}
		list = &versionList{h, versions}
		t.versions.Store(list)
	}
	_, found := slices.BinarySearch(list.versions, version)
	return list.versions != nil && !found
}

func (d versionsDir) list(ctx context.Context) (listing, error) {
	h, err := d.current(ctx)
	if err != nil {
		return listing{}, err
	}
	versions, err := d.delta.Retained(ctx)
	d.versions.Store(&versionList{h, versions})
	return listing{count: len(versions), at: func(i int) (string, entry) {
		return strconv.FormatInt(versions[i], 10), viewEntry(d.at(head{h.generation, versions[i]}), nil, d.ttl())
	}}, err
}
