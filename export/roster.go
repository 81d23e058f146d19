package export

import (
	"runtime"
	"slices"
	"strings"
	"sync"
	"weak"

	"deltafs/delta"
	"deltafs/delta/view"
)

// A roster is the stored files of one directory, sorted by the names that they get.
// A commit leaves most partitions alone, so the trees of nearby versions share theirs.
type roster struct{ files []namedFile }

type namedFile struct {
	name   string
	stored *view.File
}

type rosterKey struct {
	state   delta.PartitionState
	variant string
}

// rosters has a weak pointer, by rosterKey, to each that some tree holds.
var rosters sync.Map

func (t *Tree) rosterOf(partitions []*delta.Partition) *roster {
	if !t.view.IsWhole() || len(partitions) > 1 {
		return t.newRoster(partitions)
	}
	key := rosterKey{t.view.Snapshot.StateOf(partitions[0]), t.index().variant}
	if known, ok := rosters.Load(key); ok {
		if r := known.(weak.Pointer[roster]).Value(); r != nil {
			return r
		}
	}
	r := t.newRoster(partitions)
	rosters.Store(key, weak.Make(r))
	runtime.AddCleanup(r, func(gone weak.Pointer[roster]) { rosters.CompareAndDelete(key, gone) }, weak.Make(r))
	return r
}

func (t *Tree) newRoster(partitions []*delta.Partition) *roster {
	stored := t.view.FilesIn(partitions[0])
	for _, p := range partitions[1:] {
		stored = append(stored, t.view.FilesIn(p)...)
	}
	r := &roster{make([]namedFile, len(stored))}
	for i, name := range fileNames(stored, t.index().variant) {
		r.files[i] = namedFile{name, &stored[i]}
	}
	slices.SortFunc(r.files, func(a, b namedFile) int { return strings.Compare(a.name, b.name) })
	return r
}
