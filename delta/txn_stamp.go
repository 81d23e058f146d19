package delta

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os/user"
	"slices"
	"strconv"
	"sync"
	"time"

	"deltafs/delta/fault"
)

const rowTrackingDomain = "delta.rowTracking"

var userName = sync.OnceValue(func() string {
	if u, err := user.Current(); err == nil {
		return u.Username
	}
	return ""
})

// stamp returns the transaction's actions as the commit that follows base.
func (x *Txn) stamp(ctx context.Context, base *Snapshot, op Operation) (*Commit, error) {
	c, config, now := x.actions, x.target.Config, time.Now().UnixMilli()
	c.Info = &CommitInfo{
		Timestamp: now, UserName: userName(), EngineInfo: "deltafs", TxnID: x.options.TxnID, UserMetadata: x.options.Message,
		Operation: op.Name, OperationParameters: op.Parameters, OperationMetrics: op.Metrics,
		IsolationLevel: x.isolation(), IsBlindAppend: new(x.reads.empty()),
	}
	if x.Snapshot.Version >= 0 {
		c.Info.ReadVersion = &x.Snapshot.Version
	}
	if x.options.AppID != "" {
		c.Txns = []SetTxn{{AppID: x.options.AppID, Version: x.options.AppVersion, LastUpdated: &now}}
	}
	if config.RowTracking {
		c.Info.Tags = map[string]string{"delta.rowTracking.preserved": "true"}
	}
	if config.InCommitTimestamps {
		if err := stampTime(ctx, &c, base); err != nil {
			return nil, err
		}
	}
	if config.AssignRowIDs {
		return &c, stampRows(&c, base)
	}
	return &c, nil
}

// stampTime gives c an in-commit timestamp, and records when they began if c turns them on.
func stampTime(ctx context.Context, c *Commit, base *Snapshot) error {
	if base.Version >= 0 {
		previous, err := base.Table.CommitTime(ctx, base.Version)
		if err != nil {
			return err
		}
		c.Info.Timestamp = max(c.Info.Timestamp, previous.UnixMilli()+1)
	}
	c.Info.InCommitTimestamp = new(c.Info.Timestamp)
	if !base.Config.InCommitTimestamps {
		m := base.Metadata
		if c.Metadata != nil {
			m = *c.Metadata
		}
		m.Configuration = maps.Clone(m.Configuration)
		m.Configuration["delta.inCommitTimestampEnablementVersion"] = strconv.FormatInt(base.Version+1, 10)
		m.Configuration["delta.inCommitTimestampEnablementTimestamp"] = strconv.FormatInt(c.Info.Timestamp, 10)
		c.Metadata = &m
	}
	return nil
}

// stampRows numbers the rows of new files from base's high-water mark, and raises it.
func stampRows(c *Commit, base *Snapshot) error {
	old := struct{ RowIDHighWaterMark int64 }{-1}
	if d, ok := base.Domain(rowTrackingDomain); ok {
		if err := json.Unmarshal([]byte(d.Configuration), &old); err != nil {
			return fault.New(fault.Corrupt, "%s: the domain %s is damaged: %w", base, rowTrackingDomain, err)
		}
	}
	mark := old.RowIDHighWaterMark
	c.Adds = slices.Clone(c.Adds)
	for i := range c.Adds {
		add := &c.Adds[i]
		if add.DefaultRowCommitVersion == nil {
			add.DefaultRowCommitVersion = new(base.Version + 1)
		}
		if add.BaseRowID != nil {
			continue
		}
		rows := NumRecords(add.Stats)
		if rows < 0 {
			return fault.New(fault.Rejected, "%s tracks rows, so the statistics of %s must have its numRecords", base, add.Path)
		}
		add.BaseRowID = new(mark + 1)
		mark += rows
	}
	if mark != old.RowIDHighWaterMark {
		raised := Domain{Domain: rowTrackingDomain, Configuration: fmt.Sprintf(`{"rowIdHighWaterMark":%d}`, mark)}
		c.Domains = append(slices.Clone(c.Domains), raised)
	}
	return nil
}
