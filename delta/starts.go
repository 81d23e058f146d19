package delta

import (
	"slices"

	"deltafs/delta/fault"
)

// A start is somewhere from which commits can be replayed.
type start struct {
	version    int64 // what is known before any commit; -1 for the beginning
	ledger     *ledger
	checkpoint *checkpoint
}

// maxCheckpointTries bounds the work of getting round damaged checkpoints.
const maxCheckpointTries = 8

// starts lists the checkpoints and the beginning from which l can replay to a version, newest first.
func (l *listing) starts(version int64) (starts []start) {
	for _, c := range slices.Backward(l.checkpointsUpTo(version)) {
		if _, ok := l.between(c.version, version); !ok || len(starts) == maxCheckpointTries {
			break
		}
		starts = append(starts, start{version: c.version, checkpoint: c})
	}
	if _, ok := l.between(-1, version); ok {
		starts = append(starts, start{version: -1})
	}
	return starts
}

// cheaperThan reports whether reading c takes less than replaying commits.
func (c *checkpoint) cheaperThan(commits []commitFile) bool {
	const perFile, expansion = 16 << 10, 4
	budget := expansion*c.size() + 4*perFile
	for _, commit := range commits {
		if budget -= commit.size + perFile; budget < 0 {
			return true
		}
	}
	return false
}

// whyNot explains a version that has no start.
func (l *listing) whyNot(version int64) error {
	missing := version
	for i, ok := l.search(version); ok && i >= 0 && l.commits[i].version == missing; i-- {
		missing--
	}
	if versions := l.rebuildable(); len(versions) > 0 && versions[0] > version {
		return fault.New(fault.NotFound, "it has been cleaned out of the log: the earliest version is %d", versions[0])
	}
	return fault.New(fault.Corrupt, "the log has a gap: %s is missing, and no checkpoint covers it", CommitKey(missing))
}

// rebuildable lists the versions that have a start.
func (l *listing) rebuildable() []int64 {
	versions := make([]int64, 0, len(l.commits))
	last, commits := int64(-1), l.commits
	follow := func() {
		for ; len(commits) > 0 && commits[0].version <= last+1; commits = commits[1:] {
			if commits[0].version == last+1 {
				last++
				versions = append(versions, last)
			}
		}
	}
	follow()
	for _, c := range l.checkpoints {
		if c.version > last {
			last = c.version
			versions = append(versions, last)
			follow()
		}
	}
	return versions
}
