package delta

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sort"
	"sync"

	"deltafs/delta/fault"
	"deltafs/delta/store"
)

// A listing is what is known of the log's files. It is immutable, though a
// newer one may append to the same arrays.
type listing struct {
	generation  uint64
	commits     []commitFile  // by version
	checkpoints []*checkpoint // complete ones, by version
	whole       bool          // it starts at the beginning of the log, not at a checkpoint
	latest      int64
	anchor      store.Object // the file of the latest version: while it is unchanged, so is the history
}

type commitFile struct {
	version, size int64
	modTime       int64 // milliseconds
	time          int64 // modTime, raised to be above the previous commit's
	etag          string
}

func (c commitFile) object() store.Object {
	return store.Object{Key: CommitKey(c.version), Size: c.size, ETag: c.etag}
}

type checkpoint struct {
	version int64
	parts   []store.Object
}

func (c *checkpoint) size() (size int64) {
	for _, part := range c.parts {
		size += part.Size
	}
	return size
}

// checkpointHint returns the version in _last_checkpoint, or -1 if that is absent or damaged.
func checkpointHint(ctx context.Context, s *store.Store) (int64, error) {
	data, err := s.ReadAll(ctx, lastCheckpointKey)
	if errors.Is(err, fault.NotFound) {
		return -1, nil
	} else if err != nil {
		return -1, err
	}
	hint := struct{ Version int64 }{-1}
	if json.Unmarshal(data, &hint) != nil {
		hint.Version = -1
	}
	return hint.Version, nil
}

// listFrom lists the log's files of a version and those after it.
func listFrom(ctx context.Context, s *store.Store, version int64) (objects []store.Object, err error) {
	var options store.ListOptions
	if version > 0 {
		options.After = versionPrefix(version)
	}
	last := int64(-1)
	for o, err := range s.List(ctx, LogDir, options) {
		if err != nil {
			return nil, err
		}
		v, suffix, ok := splitLogKey(o.Key)
		if !ok || o.IsDir {
			continue
		}
		if suffix == commitSuffix {
			// A listing that races with writers may show a commit without the one before it.
			if last >= 0 && v > last+1 {
				if objects, err = probe(ctx, s, objects, last+1, v); err != nil {
					return nil, err
				}
			}
			last = v
		}
		objects = append(objects, o)
	}
	return objects, nil
}

// probe appends the commits from version on, up to the first absent one or to end.
func probe(ctx context.Context, s *store.Store, objects []store.Object, version, end int64) ([]store.Object, error) {
	for ; version < end; version++ {
		o, err := s.Stat(ctx, CommitKey(version))
		if errors.Is(err, fault.NotFound) {
			break
		} else if err != nil {
			return nil, err
		}
		objects = append(objects, o)
	}
	return objects, nil
}

// listLog lists the log from its last checkpoint if that is sound, or else all of it.
func listLog(ctx context.Context, s *store.Store, whole bool) (*listing, error) {
	from, objects, err := listFromHint(ctx, s, whole)
	if err != nil {
		return nil, err
	}
	l := (&listing{latest: -1, whole: from == 0}).with(objects)
	switch {
	case !l.whole && len(l.checkpoints) == 0:
		return listLog(ctx, s, true)
	case l.latest < 0:
		return nil, notATable(ctx, s)
	}
	// As in Spark, commits too old to be rebuilt don't raise the times of the rest.
	if len(l.checkpoints) > 0 && len(l.commits) > 0 && l.commits[0].version > 0 {
		first, _ := l.search(l.checkpoints[0].version)
		for i := first; i < len(l.commits); i++ {
			l.commits[i].time = timeAfter(l.commits[first:i], l.commits[i].modTime)
		}
	}
	return l, nil
}

// listFromHint lists from the version in _last_checkpoint, or from 0 if the log is short or wanted whole.
func listFromHint(ctx context.Context, s *store.Store, whole bool) (from int64, objects []store.Object, err error) {
	if !whole && !s.IsLocal() {
		return listEitherWay(ctx, s)
	}
	if !whole {
		if from, err = checkpointHint(ctx, s); err != nil {
			return 0, nil, err
		}
	}
	if from < shortLog {
		from = 0
	}
	objects, err = listFrom(ctx, s, from)
	return from, objects, err
}

// listEitherWay lists from the start and from the hint at once, and takes
// whichever ends first. A short log then takes one round trip, and a long one two.
func listEitherWay(ctx context.Context, s *store.Store) (from int64, objects []store.Object, err error) {
	type result struct {
		from    int64
		objects []store.Object
		err     error
	}
	results := make(chan result, 2)
	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	list := func(from int64) {
		objects, err := listFrom(ctx, s, from)
		results <- result{from, objects, err}
	}
	running.Go(func() { list(0) })
	running.Go(func() {
		if hint, err := checkpointHint(ctx, s); err == nil && hint >= shortLog { // without it, the other finds all
			list(hint)
		}
	})
	first := <-results
	return first.from, first.objects, first.err
}

// shortLog is the number of versions that one page of a listing is sure to hold.
const shortLog = 300

func notATable(ctx context.Context, s *store.Store) error {
	for _, err := range s.List(ctx, "", store.ListOptions{NamesOnly: true}) {
		if err == nil {
			return fault.New(fault.NotFound, "%s is not a Delta table: it has no commits in %s", s, LogDir)
		}
	}
	return fault.New(fault.NotFound, "there is no table at %s: the place is missing or empty", s)
}

func timeAfter(earlier []commitFile, modTime int64) int64 {
	if n := len(earlier); n > 0 {
		return max(modTime, earlier[n-1].time+1)
	}
	return modTime
}

// with returns l and those of the objects that are new to it.
func (l *listing) with(objects []store.Object) *listing {
	next := *l
	type partSet struct {
		version int64
		parts   int
	}
	partial := map[partSet][]store.Object{}
	var found []*checkpoint
	for _, o := range objects {
		version, suffix, _ := splitLogKey(o.Key)
		if suffix == commitSuffix {
			if n := len(next.commits); n == 0 || version > next.commits[n-1].version {
				modTime := o.ModTime.UnixMilli()
				next.commits = append(next.commits, commitFile{version, o.Size, modTime, timeAfter(next.commits, modTime), o.ETag})
				if version >= next.latest {
					next.latest, next.anchor = version, o
				}
			}
			continue
		}
		part, parts := checkpointPart(suffix)
		if part < 1 || part > parts || o.Size == 0 {
			continue
		}
		set := partSet{version, parts}
		if partial[set] = append(partial[set], o); len(partial[set]) < parts {
			continue
		}
		if c := (&checkpoint{version, partial[set]}); !l.knows(c) {
			found = append(found, c)
		}
		delete(partial, set)
		if version > next.latest {
			next.latest, next.anchor = version, o
		}
	}
	if found != nil {
		next.checkpoints = slices.Concat(l.checkpoints, found)
		slices.SortStableFunc(next.checkpoints, func(a, b *checkpoint) int { return cmp.Compare(a.version, b.version) })
	}
	return &next
}

func (l *listing) knows(c *checkpoint) bool {
	for _, known := range slices.Backward(l.checkpointsUpTo(c.version)) {
		if known.version < c.version {
			break
		}
		if known.parts[0].Key == c.parts[0].Key {
			return true
		}
	}
	return false
}

func (l *listing) checkpointsUpTo(version int64) []*checkpoint {
	return l.checkpoints[:sort.Search(len(l.checkpoints), func(i int) bool { return l.checkpoints[i].version > version })]
}

func (l *listing) hasCheckpoint(version int64) bool {
	earlier := l.checkpointsUpTo(version)
	return len(earlier) > 0 && earlier[len(earlier)-1].version == version
}

func (l *listing) search(version int64) (int, bool) {
	return slices.BinarySearchFunc(l.commits, version, func(c commitFile, v int64) int { return cmp.Compare(c.version, v) })
}

// between returns the commits after one version and up to another, if none is missing.
func (l *listing) between(after, upTo int64) ([]commitFile, bool) {
	first, _ := l.search(after + 1)
	end, _ := l.search(upTo + 1)
	return l.commits[first:end], int64(end-first) == upTo-after
}

// unchanged reports whether objects has l's anchor as it was, and whether it has it at all.
func (l *listing) unchanged(objects []store.Object) (same, present bool) {
	i := slices.IndexFunc(objects, func(o store.Object) bool { return o.Key == l.anchor.Key })
	return i >= 0 && sameObject(objects[i], l.anchor), i >= 0
}

// sameObject trusts an ETag over a time, which stores round differently in listings and elsewhere.
func sameObject(a, b store.Object) bool {
	if a.ETag != "" && a.ETag == b.ETag {
		return true
	}
	return a.Size == b.Size && a.ModTime.Equal(b.ModTime) && (a.ETag == "" || b.ETag == "")
}

// news returns the log's files from the latest version on. It costs the same
// whatever the history: local directories can't be read from a name, so there it probes.
func (l *listing) news(ctx context.Context, s *store.Store) ([]store.Object, error) {
	if !s.IsLocal() || l.anchor.Key != CommitKey(l.latest) {
		return listFrom(ctx, s, l.latest)
	}
	objects, err := probe(ctx, s, nil, l.latest, maxVersion)
	if err != nil || len(objects) == 0 {
		return nil, err
	}
	absent := l.latest + int64(len(objects))
	beyond, err := probe(ctx, s, nil, absent+1, absent+2)
	if err != nil || len(beyond) == 0 {
		return objects, err
	}
	return listFrom(ctx, s, l.latest)
}

const maxVersion = 1 << 62
