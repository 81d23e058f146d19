package delta

import (
	"cmp"
	"context"
	"encoding/json"
	"iter"
	"slices"
	"strconv"
	"strings"
	"time"

	"deltafs/delta/ahead"
)

// HistoryEntry is what a commit says of itself.
type HistoryEntry struct {
	Version   int64     `json:"version"`
	Timestamp time.Time `json:"timestamp"`
	Operation string    `json:"operation"`
	User      string    `json:"user,omitempty"`
	Message   string    `json:"message,omitempty"`
	Predicate string    `json:"predicate,omitempty"`
	Engine    string    `json:"engine,omitempty"`

	// Row counts are nil where the writer didn't record them.
	RowsAdded   *int64 `json:"rows_added,omitempty"`
	RowsUpdated *int64 `json:"rows_updated,omitempty"`
	RowsDeleted *int64 `json:"rows_deleted,omitempty"`

	Parameters map[string]string `json:"parameters,omitempty"`
	Metrics    map[string]string `json:"metrics,omitempty"`

	// Recoverable says whether the version can still be read. History leaves it nil: see vacuum.Recoverable.
	Recoverable *bool `json:"recoverable,omitempty"`
	// Error says why the commit can't be read.
	Error string `json:"error,omitempty"`
}

// History refreshes the table and yields the commits in its log, newest first:
// at most limit of them, or all if that is 0. A damaged commit has an entry too.
func (t *Table) History(ctx context.Context, limit int) iter.Seq2[HistoryEntry, error] {
	return func(yield func(HistoryEntry, error) bool) {
		c, _, err := t.timeline(ctx)
		if err != nil {
			yield(HistoryEntry{}, err)
			return
		}
		commits := c.listing.commits
		if limit <= 0 || limit > len(commits) {
			limit = len(commits)
		}
		ahead.InOrder(ctx, limit, readers(t.store), func(ctx context.Context, i int) (HistoryEntry, error) {
			return c.entry(ctx, commits[len(commits)-1-i])
		}, nil)(yield)
	}
}

func (c clock) entry(ctx context.Context, commit commitFile) (HistoryEntry, error) {
	e := HistoryEntry{Version: commit.version, Timestamp: timeOf(commit.time)}
	info, err := readJSON(ctx, c.table.store, CommitKey(commit.version), commit.size, scanInfo)
	if isDamage(err) {
		e.Error = err.Error()
		return e, nil
	} else if err != nil {
		return e, err
	}
	if commit.version >= c.since && info.InCommitTimestamp != nil {
		e.Timestamp = timeOf(*info.InCommitTimestamp)
	}
	e.Operation, e.User, e.Engine = info.Operation, cmp.Or(info.UserName, info.UserID), info.EngineInfo
	e.Parameters, e.Metrics = info.OperationParameters, info.OperationMetrics
	e.Message, e.Predicate = info.UserMetadata, predicateOf(info.OperationParameters["predicate"])
	e.RowsUpdated = metric(e.Metrics, "numTargetRowsUpdated", "numUpdatedRows", "num_target_rows_updated", "num_updated_rows")
	e.RowsDeleted = metric(e.Metrics, "numTargetRowsDeleted", "numDeletedRows", "num_target_rows_deleted", "num_deleted_rows")
	e.RowsAdded = metric(e.Metrics, "numTargetRowsInserted", "num_target_rows_inserted", "numAddedRows", "num_added_rows")
	// Elsewhere the output includes rows that were only copied.
	if e.RowsAdded == nil && !slices.Contains([]string{"MERGE", "UPDATE", "DELETE", "OPTIMIZE"}, e.Operation) {
		e.RowsAdded = metric(e.Metrics, "numOutputRows")
	}
	return e, nil
}

// metric returns the first of the named counts that is present; each engine has its own names.
func metric(metrics map[string]string, names ...string) *int64 {
	for _, name := range names {
		if n, err := strconv.ParseInt(metrics[name], 10, 64); err == nil {
			return &n
		}
	}
	return nil
}

// predicateOf unwraps the JSON list of conditions that Spark records.
func predicateOf(text string) string {
	var conditions []string
	if json.Unmarshal([]byte(text), &conditions) != nil {
		return text
	}
	return strings.Join(conditions, " AND ")
}
