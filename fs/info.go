package fs

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"deltafs/delta"
	"deltafs/delta/fault"
	"deltafs/export"
)

// infoDir is @info. Its names are looked up on every use, and get a new inode
// whenever their content changes.
type infoDir struct{ sinceMount }

// list doesn't depend on the log, so errors.log can be found when the log is the trouble.
func (d infoDir) list(context.Context) (listing, error) {
	names := []string{"errors.log", "history.jsonl", "log", "table.json", "version"}
	return listing{count: len(names), at: func(i int) (string, entry) {
		if names[i] == "log" {
			return names[i], d.logEntry()
		}
		return names[i], entry{}
	}}, nil
}

func (d infoDir) logEntry() entry {
	return entry{dir: logDir{d.sinceMount, delta.LogDir}, ttl: forever}
}

func (d infoDir) lookup(ctx context.Context, name string) (entry, error) {
	switch name {
	case "errors.log":
		return d.errors.entry(d.server.started), nil
	case "log":
		return d.logEntry(), nil
	}
	if reports[name] == nil {
		return entry{}, syscall.ENOENT
	}
	h, err := d.current(ctx)
	s := d.at(h)
	d.mu.Lock()
	defer d.mu.Unlock()
	// A vacuum through this mount changes the history without adding to it.
	identity := fmt.Sprint(s.identity(), " ", d.lastCommit.UnixNano())
	return entry{file: &report{selection: s, name: name}, identity: identity}, err
}

// reports write the files of @info that describe the table as of one version.
var reports = map[string]func(context.Context, selection, *bytes.Buffer) error{
	"version": func(_ context.Context, s selection, out *bytes.Buffer) error {
		_, err := fmt.Fprintln(out, s.version)
		return err
	},
	"table.json": func(ctx context.Context, s selection, out *bytes.Buffer) error {
		snapshot, err := s.table.delta.At(ctx, s.version)
		if err != nil {
			return err
		}
		description, err := snapshot.Describe(ctx)
		if err != nil {
			return err
		}
		var line bytes.Buffer
		if err := fault.WriteJSON(&line, description); err != nil {
			return err
		}
		return json.Indent(out, line.Bytes(), "", "  ")
	},
	"history.jsonl": func(ctx context.Context, s selection, out *bytes.Buffer) error {
		var entries []delta.HistoryEntry
		for commit, err := range s.table.delta.History(ctx, 0) {
			if err != nil {
				return err
			}
			if commit.Version <= s.version {
				entries = append(entries, commit)
			}
		}
		for _, commit := range slices.Backward(entries) { // oldest first, for tail
			if err := fault.WriteJSON(out, commit); err != nil {
				return err
			}
		}
		return nil
	},
}

// report is one of reports. Its inode keeps the text: written again, a history
// could differ, as after a vacuum.
type report struct {
	selection
	name    string
	written atomic.Pointer[text]
}

func (r *report) write(ctx context.Context) (*text, error) {
	if written := r.written.Load(); written != nil {
		return written, nil
	}
	var out bytes.Buffer
	if err := reports[r.name](ctx, r.selection, &out); err != nil {
		return nil, err
	}
	committed, err := r.commitTime(ctx)
	if err != nil {
		return nil, err
	}
	r.written.CompareAndSwap(nil, &text{out.Bytes(), committed})
	return r.written.Load(), r.checkGeneration()
}

func (r *report) stat(ctx context.Context) (attrs, error) {
	written, err := r.write(ctx)
	if err != nil {
		return attrs{}, err
	}
	return written.stat(ctx)
}

func (r *report) open(ctx context.Context) (export.Content, error) { return r.write(ctx) }

// text is a small file held in memory.
type text struct {
	data    []byte
	modTime time.Time
}

func textEntry(data []byte, identity string, modTime time.Time, ttl time.Duration) entry {
	return entry{file: text{data, modTime}, identity: identity, ttl: ttl, attrs: &attrs{int64(len(data)), modTime}}
}

func (t text) stat(context.Context) (attrs, error)          { return attrs{t.Size(), t.modTime}, nil }
func (t text) open(context.Context) (export.Content, error) { return t, nil }
func (t text) Size() int64                                  { return int64(len(t.data)) }
func (t text) Close() error                                 { return nil }

func (t text) ReadAt(_ context.Context, p []byte, off int64) (int, error) {
	return bytes.NewReader(t.data).ReadAt(p, off)
}
