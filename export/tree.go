package export

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"iter"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"deltafs/cache"
	"deltafs/delta"
	"deltafs/delta/fault"
	"deltafs/delta/pq"
	"deltafs/delta/schema"
	"deltafs/delta/view"
)

// Tree is a view as column=value directories of Parquet files, each of which has
// exactly the view's rows and its non-partition columns. Names come from the log
// alone, and a directory's are worked out when it is first listed. It is safe
// for concurrent use.
//
// A partition column with a value that no directory name can spell has no
// directories: every file holds it as an ordinary column instead.
type Tree struct {
	view     *view.View
	cache    *cache.Cache
	index    func() *index
	sizer    sizer
	lookout  lookout
	splicers splicers
	frames   frames
	tour     tour
}

// Entry is a name in a directory.
type Entry struct {
	Name string
	File *File // nil for a directory
}

// index is the directories of a tree, and what its files have in common.
type index struct {
	directories map[string]*directory
	// bottom lists the directories that hold files, in the order of a walk.
	bottom []*directory
	// served has the columns of each file, and leaves their places in the view's schema.
	served *schema.Schema
	leaves []int
	// inlined is true if served includes a partition column.
	inlined bool
	// key identifies how files are derived from stored ones.
	key string
	// variant is key if a file's name must tell one schema from another.
	variant string
	// tick is added to files' times, so that a change of schema shows in them.
	tick time.Duration
}

type directory struct {
	path       string
	position   int // in index.bottom
	partitions []*delta.Partition
	list       sync.Once
	entries    []Entry
	roster     *roster // held so that other trees find it
}

// NewTree returns the directory form of v. It keeps derived bytes and sizes in c.
func NewTree(v *view.View, c *cache.Cache) *Tree {
	return &Tree{view: v, cache: c, index: sync.OnceValue(func() *index { return newIndex(v) })}
}

// List returns a directory's entries, sorted by name. dir is "" for the top, or
// a path like "a=1/b=2". The slice is shared, and must not be changed.
func (t *Tree) List(dir string) ([]Entry, error) {
	d, ok := t.index().directories[dir]
	if !ok {
		return nil, fault.New(fault.NotFound, "version %d has no partition %q", t.view.Snapshot.Version, dir)
	}
	return t.entries(d), nil
}

// Lookup finds a name in a directory, or fails with fault.NotFound.
func (t *Tree) Lookup(dir, name string) (Entry, error) {
	entries, err := t.List(dir)
	if err != nil {
		return Entry{}, err
	}
	i, ok := slices.BinarySearchFunc(entries, Entry{Name: name}, byName)
	if !ok {
		return Entry{}, fault.New(fault.NotFound, "version %d has no %q", t.view.Snapshot.Version, path.Join(dir, name))
	}
	return entries[i], nil
}

// Walk yields every file with its path.
func (t *Tree) Walk() iter.Seq2[string, *File] {
	return func(yield func(string, *File) bool) {
		for _, d := range t.index().bottom {
			for _, e := range t.entries(d) {
				if !yield(path.Join(d.path, e.Name), e.File) {
					return
				}
			}
		}
	}
}

func byName(a, b Entry) int { return strings.Compare(a.Name, b.Name) }

func (t *Tree) entries(d *directory) []Entry {
	d.list.Do(func() {
		if d.partitions == nil {
			slices.SortFunc(d.entries, byName)
			return
		}
		d.roster = t.rosterOf(d.partitions)
		files := make([]File, len(d.roster.files))
		d.entries = make([]Entry, len(files))
		for i, named := range d.roster.files {
			f := &files[i]
			f.tree, f.directory, f.position, f.stored = t, d, i, named.stored
			d.entries[i] = Entry{named.name, f}
		}
	})
	return d.entries
}

func newIndex(v *view.View) *index {
	x := &index{directories: map[string]*directory{"": {}}}
	partitions := v.Partitions()
	levels, spelled := directoryLevels(v, partitions)
	for i, p := range partitions {
		d := x.directories[""]
		for _, names := range levels {
			d = x.child(d, names[i])
		}
		if d.partitions == nil {
			x.bottom = append(x.bottom, d)
		}
		d.partitions = append(d.partitions, p)
	}
	slices.SortFunc(x.bottom, func(a, b *directory) int { return strings.Compare(a.path, b.path) })
	for i, d := range x.bottom {
		d.position = i
	}

	s := v.Snapshot
	x.served, x.inlined = v.Schema.Without(spelled), len(spelled) < len(s.PartitionColumns)
	for _, leaf := range v.Schema.Leaves {
		if x.served.Index(leaf.Path[0]) >= 0 {
			x.leaves = append(x.leaves, leaf.Index)
		}
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%v %d %s %q", pq.EncoderVersion, spliceVersion, v.ShapeKey(), spelled))
	x.key = hex.EncodeToString(sum[:16])
	x.tick = time.Duration(binary.LittleEndian.Uint32(sum[:])) % time.Millisecond
	if s.Mapping != schema.MapNone || x.inlined || s.Has(delta.TypeWidening) {
		x.variant = x.key
	}
	return x
}

func (x *index) child(parent *directory, name string) *directory {
	at := name
	if parent.path != "" {
		at = parent.path + "/" + name
	}
	d, ok := x.directories[at]
	if !ok {
		d = &directory{path: at}
		x.directories[at] = d
		parent.entries = append(parent.entries, Entry{Name: name})
	}
	return d
}

// directoryLevels returns the partition columns that directories can spell and,
// for each, every partition's directory name.
func directoryLevels(v *view.View, partitions []*delta.Partition) (levels [][]string, spelled []string) {
	s, room := v.Snapshot, maxDirectoryPath
	for i, name := range s.PartitionColumns {
		field := s.Schema.Fields[s.Schema.Index(name)]
		names, longest, ok := make([]string, len(partitions)), 0, true
		for j := 0; ok && j < len(partitions); j++ {
			names[j], ok = directoryName(field, partitions[j].Values[i])
			longest = max(longest, len(names[j])+1)
		}
		if ok && longest <= room {
			levels, spelled, room = append(levels, names), append(spelled, name), room-longest
		}
	}
	return levels, spelled
}
