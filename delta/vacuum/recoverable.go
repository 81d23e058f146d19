package vacuum

import (
	"context"
	"errors"
	"slices"

	"deltafs/delta"
	"deltafs/delta/fault"
)

// Recoverable returns those of the versions from first to last that can still be
// read: the log rebuilds them, and their files under the root all exist.
func Recoverable(ctx context.Context, t *delta.Table, first, last int64) (map[int64]bool, error) {
	files, err := takeInventory(ctx, t.Store())
	if err != nil {
		return nil, err
	}
	recoverable := map[int64]bool{}
	return recoverable, files.survey(ctx, t, first, last, func(version int64, s standing) {
		if s.missing == 0 {
			recoverable[version] = true
		}
	})
}

// standing counts a version's uses of files that are gone, and of those about to go.
type standing struct{ missing, doomed int }

// survey visits each readable version in a range. It follows the changes from
// one to the next, so it costs what the log holds, not versions times files.
func (in *inventory) survey(ctx context.Context, t *delta.Table, first, last int64, visit func(int64, standing)) error {
	versions, err := t.Rebuildable(ctx)
	if err != nil {
		return err
	}
	var previous *delta.Snapshot
	var now standing
	for _, version := range versions {
		if version < first || version > last {
			continue
		}
		s, err := t.Ahead(ctx, version, last)
		if errors.Is(err, fault.Corrupt) || errors.Is(err, fault.Unsupported) || errors.Is(err, fault.NotFound) {
			continue
		} else if err != nil {
			return err
		}
		var left, came []delta.File
		if previous == nil {
			came = slices.Collect(s.Files())
		} else {
			left, came = delta.Changed(previous, s)
		}
		in.tally(&now, left, -1)
		in.tally(&now, came, 1)
		previous = s
		visit(version, now)
	}
	return ctx.Err()
}

func (in *inventory) tally(s *standing, files []delta.File, sign int) {
	for _, live := range files {
		err := in.each(live.URI, live.DV, func(r reference) error {
			if r.inside && r.file == nil {
				s.missing += sign
			} else if r.inside && r.file.doomed {
				s.doomed += sign
			}
			return nil
		})
		if err != nil { // a path that can't be decoded can't be read
			s.missing += sign
		}
	}
}
