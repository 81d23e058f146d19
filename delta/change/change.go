// Package change deletes, updates, upserts and replaces a table's rows.
//
// Each operation first finds the stored positions of the rows that it affects,
// reading only the files and columns that can tell. Then it takes those rows
// out, with deletion vectors where the table enables them and else by copying
// the rest, and writes what replaces them, all in one commit. After an error the
// table is as it was and has no new files, unless the error is fault.Unknown.
package change

import (
	"cmp"
	"context"
	"errors"
	"strconv"

	"deltafs/delta"
	"deltafs/delta/fault"
	"deltafs/delta/write"
)

// DefaultMemory is the default for Options.Memory.
const DefaultMemory = 512 << 20

// Options are what every operation takes.
type Options struct {
	Commit delta.CommitOptions
	// Input says how Upsert and Replace read their files.
	Input write.InputOptions
	// Memory is about how many bytes of rows may be held at once.
	Memory int64
	// SpillDir takes what doesn't fit in Memory. Empty means the system's temporary directory.
	SpillDir string
	// Progress hears how far the work on the table's files has got.
	Progress delta.Progress
}

// Result says what an operation did.
type Result struct {
	// Version is the one committed or, if none was, the latest.
	Version   int64 `json:"version"`
	Committed bool  `json:"committed"`
	// Skipped means that the application's transaction was already committed.
	Skipped bool `json:"skipped"`

	RowsAdded   int64 `json:"rows_added"`
	RowsUpdated int64 `json:"rows_updated"`
	RowsDeleted int64 `json:"rows_deleted"`
	// RowsCopied counts the unchanged rows of files that were rewritten.
	RowsCopied int64 `json:"rows_copied"`

	// FilesScanned counts the files that statistics could not settle.
	FilesScanned    int   `json:"files_scanned"`
	FilesAdded      int   `json:"files_added"`
	BytesAdded      int64 `json:"bytes_added"`
	FilesRemoved    int   `json:"files_removed"`
	DeletionVectors int   `json:"deletion_vectors"`
	ChangeFiles     int   `json:"change_files"`
}

// metrics spells r as Spark's history does, with the counts of rows under the given names.
func (r Result) metrics(rows map[string]int64) map[string]string {
	metrics := map[string]string{}
	for _, counts := range []map[string]int64{rows, {
		"numAddedFiles": int64(r.FilesAdded), "numAddedBytes": r.BytesAdded, "numRemovedFiles": int64(r.FilesRemoved),
		"numCopiedRows": r.RowsCopied, "numDeletionVectorsAdded": int64(r.DeletionVectors), "numAddedChangeFiles": int64(r.ChangeFiles),
	}} {
		for name, n := range counts {
			metrics[name] = strconv.FormatInt(n, 10)
		}
	}
	return metrics
}

// run does work in a transaction of its own. If again is set and no version to
// read was given, a conflict starts it afresh from the latest version, which
// ends the same as if it had been asked for a moment later.
func run(ctx context.Context, table *delta.Table, opts Options, again bool, work func(*edit) (delta.Operation, error)) (result Result, err error) {
	again = again && opts.Commit.ReadVersion == nil
	var tableID string
	err = delta.Retry(ctx, opts.Commit.RetryFor, func() (bool, error) {
		txn, err := table.Begin(ctx, opts.Commit)
		if err != nil {
			return false, err
		}
		repeat := tableID != ""
		if tableID = cmp.Or(tableID, txn.Snapshot.Metadata.ID); tableID != txn.Snapshot.Metadata.ID {
			return false, fault.New(fault.Conflict, "table %s was replaced by another meanwhile; nothing was changed", table.Store())
		}
		e := newEdit(txn, opts)
		e.byRows, e.alwaysFeed = again, repeat
		result, err = e.run(ctx, work)
		return again && errors.Is(err, fault.Conflict), err
	})
	return result, err
}
