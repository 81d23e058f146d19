package delta

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/go-faster/jx"

	"deltafs/delta/ahead"
	"deltafs/delta/dv"
	"deltafs/delta/store"
)

// A Mention is a file action, as far as keeping its files alive is concerned.
type Mention struct {
	Path store.URI
	DV   *dv.Descriptor
	// Until is when a remove took effect or change data was written. It is zero for an add.
	Until time.Time
}

// Mentions returns the file actions of the commits from a version up to s's.
// Until allows for a writer that dated its removes well before it committed them.
// In place of commits that have been cleaned up come the tombstones that remain of them.
func (s *Snapshot) Mentions(ctx context.Context, from int64) (mentions []Mention, err error) {
	t := s.Table
	l, err := t.wholeListing(ctx)
	if err != nil {
		return nil, err
	}
	if l.generation != s.generation {
		return nil, errRecreated(s)
	}
	commits, complete := l.between(from-1, s.Version)
	read := func(ctx context.Context, i int) ([]Mention, error) {
		return readJSON(ctx, t.store, CommitKey(commits[i].version), commits[i].size, commits[i].scanMentions)
	}
	for more, err := range ahead.InOrder(ctx, len(commits), readers(t.store), read, nil) {
		if err != nil {
			return nil, fmt.Errorf("table %s: %w", t.store, err)
		}
		mentions = append(mentions, more...)
	}
	if complete {
		return mentions, nil
	}
	removes, err := s.Tombstones(ctx)
	for _, r := range removes {
		mentions = append(mentions, Mention{r.Path, r.DeletionVector, timeOf(r.DeletionTimestamp)})
	}
	return mentions, err
}

func (c commitFile) scanMentions(r io.Reader) (mentions []Mention, err error) {
	var f fileAction
	committed := c.time
	err = scanActions(r, func(d *jx.Decoder, name []byte) (err error) {
		switch string(name) {
		case "add":
			err = f.decode(d, false, false)
			mentions = append(mentions, Mention{Path: store.URI(f.path), DV: f.dv})
		case "remove", "cdc":
			err = f.decode(d, false, false)
			mentions = append(mentions, Mention{store.URI(f.path), f.dv, timeOf(max(f.deletedAt, committed))})
		case "commitInfo": // which comes first if it has a timestamp
			var info *CommitInfo
			if info, err = decodeInfo(d); info.InCommitTimestamp != nil {
				committed = *info.InCommitTimestamp
			}
		default:
			err = d.Skip()
		}
		return err
	})
	return mentions, err
}
