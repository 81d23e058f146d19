// Package vacuum deletes the files that a table no longer needs, and the expired part of its log.
//
// Its invariants:
//
//   - Every version that was current at some time since the cutoff stays readable.
//   - Files are compared by decoded object key, never as the log spells them.
//     If a live file isn't in the listing under its key, the two can't be
//     compared, and nothing is deleted.
//   - A file that the log never mentioned may be a write in flight. It stays for
//     the table's retention and at least a day, whatever the caller asks.
//   - Nothing goes that is outside the root, hidden, part of a nested table, or
//     not of a kind that Delta writes.
//   - Data goes before the log entries that show it to be dead.
package vacuum

import (
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"deltafs/delta"
	"deltafs/delta/fault"
	"deltafs/delta/store"
)

// MinOrphanAge is the least time for which a file that the log doesn't mention is spared.
const MinOrphanAge = delta.Day

// deleteBatch is how many files are deleted between looks at the log.
const deleteBatch = 32_000

// Options say how much history to keep.
type Options struct {
	// Retain is how long removed files are kept. The default is the table's retention.
	Retain *time.Duration
	// Force allows a Retain below the table's retention.
	Force bool
	// DryRun reports the same, and deletes nothing.
	DryRun   bool
	Progress delta.Progress
}

// Result is what a vacuum deleted, or would.
type Result struct {
	DryRun  bool      `json:"dry_run"`
	Version int64     `json:"version"` // the latest; a vacuum commits nothing
	Cutoff  time.Time `json:"cutoff"`  // versions current since then stay readable

	Files   int   `json:"files"` // data, change data and deletion vector files
	Bytes   int64 `json:"bytes"`
	Orphans int   `json:"orphans"` // those of Files that the log didn't mention

	LogFiles int   `json:"log_files"`
	LogBytes int64 `json:"log_bytes"`

	// LostVersions could be read before, and no longer can.
	LostVersions []Range `json:"lost_versions"`
	// Paths lists Files, then LogFiles.
	Paths []store.Key `json:"-"`
}

// Range is the versions from First to Last, both included.
type Range struct {
	First int64 `json:"first"`
	Last  int64 `json:"last"`
}

// Run vacuums a table. After an error, the result has what was deleted before it.
func Run(ctx context.Context, t *delta.Table, options Options) (Result, error) {
	return run(ctx, t, options, time.Now())
}

func run(ctx context.Context, t *delta.Table, options Options, now time.Time) (Result, error) {
	v := &vacuum{table: t, options: options, now: now, result: Result{DryRun: options.DryRun, LostVersions: []Range{}}}
	mentions, err := v.look(ctx)
	if err == nil {
		err = v.plan(ctx, mentions)
	}
	if err != nil {
		return Result{}, fmt.Errorf("%w; nothing was deleted", err)
	}
	if err := v.execute(ctx); err != nil {
		return v.result, fmt.Errorf("vacuum stopped after deleting at least %d files: %w; it is safe to run again", v.result.Files, err)
	}
	return v.result, nil
}

func retention(s *delta.Snapshot, options Options) (time.Duration, error) {
	switch own := s.Config.FileRetention; {
	case options.Retain == nil:
		return own, nil
	case *options.Retain < 0:
		return 0, fault.New(fault.Usage, "the time to retain can't be negative")
	case *options.Retain < own && !options.Force:
		return 0, fault.New(fault.Rejected, "table %s keeps removed files for %s, and retaining only %s can break running readers and time travel; add --force if you mean it",
			s.Table.Store(), FormatRetention(own), FormatRetention(*options.Retain))
	default:
		return *options.Retain, nil
	}
}

type vacuum struct {
	table                     *delta.Table
	options                   Options
	now, cutoff, orphanCutoff time.Time
	result                    Result

	latest *delta.Snapshot // the newest version whose needs are in files
	files  *inventory
	doomed []*file
	log    *delta.ExpiredLog
}

// look lists the table while it reads the log.
func (v *vacuum) look(ctx context.Context) (mentions []delta.Mention, err error) {
	// The listing starts after this version was committed, so it must have all of its files.
	version, err := v.table.Refresh(ctx)
	if err != nil {
		return nil, err
	}
	generation := v.table.Generation()
	tasks, both := errgroup.WithContext(ctx)
	tasks.Go(func() (err error) {
		v.files, err = takeInventory(both, v.table.Store())
		return err
	})
	tasks.Go(func() (err error) {
		if v.latest, err = v.table.At(both, version); err != nil {
			return err
		}
		if v.latest.Generation() != generation {
			return v.errReplaced()
		}
		if err := v.setCutoffs(); err != nil {
			return err
		}
		mentions, err = v.latest.Mentions(both, 0)
		return err
	})
	err = tasks.Wait()
	return mentions, err
}

func (v *vacuum) setCutoffs() error {
	if err := v.latest.CheckMaintainable(); err != nil {
		return err
	}
	retain, err := retention(v.latest, v.options)
	v.cutoff, v.orphanCutoff = v.now.Add(-retain), v.now.Add(-max(retain, v.latest.Config.FileRetention, MinOrphanAge))
	v.result.Cutoff = v.cutoff.UTC().Truncate(time.Millisecond)
	return err
}

func (v *vacuum) errReplaced() error {
	return fault.New(fault.Conflict, "table %s was replaced during the vacuum", v.table.Store())
}

func (v *vacuum) plan(ctx context.Context, mentions []delta.Mention) (err error) {
	if err := v.files.requireLive(v.latest); err != nil {
		return err
	}
	for _, m := range mentions {
		// With no retention at all, a writer's fast clock protects nothing.
		if err := v.note(m, m.Until.After(v.cutoff) && v.cutoff.Before(v.now)); err != nil {
			return err
		}
	}
	if err := v.catchUp(ctx); err != nil {
		return err
	}
	deletable := v.files.deletable(v.latest)
	for i := range v.files.all {
		f := &v.files.all[i]
		old := f.mentioned && f.modTime.Before(v.cutoff) || f.modTime.Before(v.orphanCutoff) && isDeltaKind(f.key)
		if f.doomed = old && !f.needed && deletable(f.key); f.doomed {
			v.doomed = append(v.doomed, f)
		}
	}
	if v.log, err = v.latest.ExpiredLog(ctx, v.now, v.cutoff); err != nil {
		return err
	}
	return v.findLostVersions(ctx)
}

// note records that the log mentions an action's files, and perhaps still needs them.
func (v *vacuum) note(m delta.Mention, needed bool) error {
	return v.files.each(m.Path, m.DV, func(r reference) error {
		if r.file != nil {
			r.file.mentioned = true
		}
		if needed {
			v.files.spare(r)
		}
		return nil
	})
}

// catchUp spares every file named by commits made since the last look, such as a restore's.
func (v *vacuum) catchUp(ctx context.Context) error {
	latest, err := v.table.Latest(ctx)
	if err != nil {
		return err
	}
	if latest.Generation() != v.latest.Generation() {
		return v.errReplaced()
	}
	if latest.Version > v.latest.Version {
		if err := latest.CheckMaintainable(); err != nil {
			return err
		}
		mentions, err := latest.Mentions(ctx, v.latest.Version+1)
		if err != nil {
			return err
		}
		for _, m := range mentions {
			if err := v.note(m, true); err != nil {
				return err
			}
		}
	}
	v.latest, v.result.Version = latest, latest.Version
	return nil
}

// findLostVersions lists those that are whole now, and won't be afterwards.
func (v *vacuum) findLostVersions(ctx context.Context) error {
	if len(v.doomed) == 0 && v.log.Earliest == 0 {
		return nil
	}
	return v.files.survey(ctx, v.table, 0, v.latest.Version-1, func(version int64, s standing) {
		if s.missing > 0 || s.doomed == 0 && version >= v.log.Earliest {
			return
		}
		lost := v.result.LostVersions
		if n := len(lost); n > 0 && lost[n-1].Last == version-1 {
			lost[n-1].Last = version
		} else {
			v.result.LostVersions = append(lost, Range{version, version})
		}
	})
}

func (v *vacuum) execute(ctx context.Context) error {
	dirs := map[store.Key]bool{}
	for batch := range slices.Chunk(v.doomed, deleteBatch) {
		if err := v.deleteFiles(ctx, batch); err != nil {
			return err
		}
		for _, f := range batch {
			dirs[store.Key(path.Dir(string(f.key)))] = true
		}
		if v.options.Progress != nil {
			v.options.Progress(int64(v.result.Files), int64(len(v.doomed)))
		}
	}
	if !v.options.DryRun {
		delete(dirs, ".")
		if _, err := v.table.Store().Prune(ctx, slices.Collect(maps.Keys(dirs))); err != nil {
			return err
		}
		if err := v.catchUp(ctx); err != nil {
			return err
		}
		if err := v.table.DeleteExpiredLog(ctx, v.log); err != nil {
			return err
		}
	}
	for _, o := range v.log.Files {
		v.result.LogFiles, v.result.LogBytes = v.result.LogFiles+1, v.result.LogBytes+o.Size
		v.result.Paths = append(v.result.Paths, o.Key)
	}
	return nil
}

func (v *vacuum) deleteFiles(ctx context.Context, batch []*file) error {
	if err := v.catchUp(ctx); err != nil {
		return err
	}
	after := v.result
	for _, f := range batch {
		if f.needed {
			continue
		}
		after.Paths, after.Files, after.Bytes = append(after.Paths, f.key), after.Files+1, after.Bytes+f.size
		if !f.mentioned {
			after.Orphans++
		}
	}
	if !v.options.DryRun {
		if err := v.table.Store().Delete(ctx, after.Paths[len(v.result.Paths):]); err != nil {
			return err
		}
	}
	v.result = after
	return nil
}
