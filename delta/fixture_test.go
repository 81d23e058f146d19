package delta_test

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"deltafs/delta"
	"deltafs/delta/column/columntest"
	"deltafs/delta/pq"
	"deltafs/delta/store"
	"deltafs/delta/store/storetest"
)

// rawLog writes a table's log by hand, as any other writer might.
type rawLog struct {
	t    *testing.T
	dir  string
	next int64
}

var oldProtocol = delta.Protocol{MinReaderVersion: 1, MinWriterVersion: 2}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantFault(t *testing.T, err, kind error, mention string) {
	t.Helper()
	if !errors.Is(err, kind) || !strings.Contains(err.Error(), mention) {
		t.Fatalf("got error %v; want one that is %q and mentions %q", err, kind, mention)
	}
}

// metadataOf takes properties as KEY=VALUE, and anything else as a partition column.
func metadataOf(t *testing.T, ddl string, options ...string) *delta.Metadata {
	m := &delta.Metadata{ID: "first", SchemaString: columntest.Schema(t, ddl).JSON(), Configuration: map[string]string{}}
	for _, option := range options {
		if key, value, ok := strings.Cut(option, "="); ok {
			m.Configuration[key] = value
		} else {
			m.PartitionColumns = append(m.PartitionColumns, option)
		}
	}
	return m
}

// newRawLog commits version 0 of a table with the columns id and p, partitioned by p.
func newRawLog(t *testing.T, p delta.Protocol, properties ...string) *rawLog {
	l := &rawLog{t: t, dir: t.TempDir()}
	l.commit(delta.Commit{Protocol: &p, Metadata: metadataOf(t, "id BIGINT, p INT", append(properties, "p")...)})
	return l
}

func (l *rawLog) path(key store.Key) string { return filepath.Join(l.dir, string(key)) }

func (l *rawLog) write(key store.Key, data []byte) {
	check(l.t, os.MkdirAll(filepath.Dir(l.path(key)), 0o755))
	check(l.t, os.WriteFile(l.path(key), data, 0o644))
}

func (l *rawLog) commit(c delta.Commit) { l.commitText(string(c.Encode())) }

func (l *rawLog) commitText(text string) {
	l.write(delta.CommitKey(l.next), []byte(text))
	l.next++
}

// append commits one file for each name.
func (l *rawLog) append(names ...string) {
	for _, name := range names {
		l.commit(delta.Commit{Adds: []delta.Add{fileAdd(name, "1")}})
	}
}

func fileAdd(name, partition string) delta.Add {
	return delta.Add{Path: store.URI(name), PartitionValues: map[string]*string{"p": &partition}, Size: 10, Stats: `{"numRecords":3}`}
}

func (l *rawLog) dropCommits(first, last int64) {
	for version := first; version <= last; version++ {
		check(l.t, os.Remove(l.path(delta.CommitKey(version))))
	}
}

func (l *rawLog) date(version int64, at time.Time) {
	check(l.t, os.Chtimes(l.path(delta.CommitKey(version)), at, at))
}

func (l *rawLog) store() *store.Store { return storetest.Open(l.t, l.dir) }

// open returns a table that has nothing in memory.
func (l *rawLog) open() *delta.Table { return delta.New(l.store(), delta.Options{}) }

func (l *rawLog) checkpoint() delta.Checkpoint {
	l.t.Helper()
	table := l.open()
	c, err := table.WriteCheckpoint(l.t.Context(), must(table.Latest(l.t.Context())))
	check(l.t, err)
	return c
}

// joinRowGroups rewrites a checkpoint with all its rows in one group, as delta-rs writes them.
func (l *rawLog) joinRowGroups(key store.Key) {
	ctx := l.t.Context()
	file := must(pq.Open(ctx, pq.Bytes(must(os.ReadFile(l.path(key))))))
	binding := must(file.Bind(must(file.Schema()), pq.BindOptions{}))
	var data bytes.Buffer
	w := pq.NewWriter(&data, binding.Schema(), pq.Options{})
	for g := range file.RowGroups() {
		for batch, err := range binding.Read(ctx, g) {
			check(l.t, err)
			check(l.t, w.Write(batch))
		}
	}
	must(w.Close())
	l.write(key, data.Bytes())
}

func fileNames(s *delta.Snapshot) (names []string) {
	for f := range s.Files() {
		names = append(names, string(f.URI))
	}
	slices.Sort(names)
	return names
}

func wantFiles(t *testing.T, table *delta.Table, version int64, want ...string) {
	t.Helper()
	s, err := table.At(t.Context(), version)
	check(t, err)
	if got := fileNames(s); !slices.Equal(got, want) {
		t.Fatalf("version %d has %q, want %q", version, got, want)
	}
}
