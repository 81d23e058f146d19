package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
	"uuid"

	"github.com/parquet-go/parquet-go"
)

// outsider writes a table with none of deltafs's code, as another engine would.
// The table has a column id, and is partitioned by p.
type outsider struct {
	t       testing.TB
	dir     string
	id      string
	version int // of the next commit
	live    []string
}

type action = map[string]any

type idRow struct {
	ID *int64 `parquet:"id,optional"`
}

// firstCommitTime dates an outsider's version 0. Later ones are an hour apart.
var firstCommitTime = time.Date(2024, 6, 2, 10, 0, 0, 0, time.UTC)

func newOutsider(t testing.TB, dir string) *outsider {
	t.Helper()
	o := &outsider{t: t, dir: dir, id: uuid.NewV4().String()}
	o.commit(action{"protocol": action{"minReaderVersion": 1, "minWriterVersion": 2}}, o.metadata())
	return o
}

// metadata sets the schema, with more long columns after id and p.
func (o *outsider) metadata(more ...string) action {
	fields := []action{}
	for _, name := range append([]string{"id", "p"}, more...) {
		fields = append(fields, action{"name": name, "type": "long", "nullable": true, "metadata": action{}})
	}
	fields[1]["type"] = "string"
	schema, _ := json.Marshal(action{"type": "struct", "fields": fields})
	return action{"metaData": action{
		"id": o.id, "format": action{"provider": "parquet"}, "schemaString": string(schema),
		"partitionColumns": []string{"p"}, "configuration": action{},
	}}
}

func (o *outsider) put(name string, data []byte, modTime time.Time) {
	o.t.Helper()
	path, temporary := filepath.Join(o.dir, name), filepath.Join(o.dir, ".writing")
	err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(temporary, data, 0o644),
		os.Chtimes(temporary, modTime, modTime), os.Rename(temporary, path))
	if err != nil {
		o.t.Error(err)
	}
}

// add stores ids in a new file of partition p.
func (o *outsider) add(p string, ids ...int64) action {
	rows := make([]idRow, len(ids))
	for i := range ids {
		rows[i].ID = &ids[i]
	}
	var file bytes.Buffer
	if err := parquet.Write(&file, rows); err != nil {
		o.t.Error(err)
	}
	name := fmt.Sprintf("p=%s/part-%d-%d.parquet", p, o.version, len(o.live))
	o.put(name, file.Bytes(), firstCommitTime)
	o.live = append(o.live, name)
	return action{"add": action{
		"path": name, "partitionValues": action{"p": p}, "size": file.Len(), "dataChange": true,
		"modificationTime": firstCommitTime.UnixMilli(),
		"stats": fmt.Sprintf(`{"numRecords":%d,"minValues":{"id":%d},"maxValues":{"id":%d},"nullCount":{"id":0}}`,
			len(ids), slices.Min(ids), slices.Max(ids)),
	}}
}

// overwrite replaces every row: each of the partitions gets the new version's number.
func (o *outsider) overwrite(partitions ...string) {
	var actions []action
	for _, name := range o.live {
		actions = append(actions, action{"remove": action{"path": name, "dataChange": true}})
	}
	o.live = nil
	for _, p := range partitions {
		actions = append(actions, o.add(p, int64(o.version)))
	}
	o.commit(actions...)
}

func (o *outsider) commit(actions ...action) {
	var lines bytes.Buffer
	for _, a := range append([]action{{"commitInfo": action{"operation": "WRITE"}}}, actions...) {
		if err := json.NewEncoder(&lines).Encode(a); err != nil {
			o.t.Error(err)
		}
	}
	o.put(commitName(o.version), lines.Bytes(), firstCommitTime.Add(time.Duration(o.version)*time.Hour))
	o.version++
}

func commitName(version int) string { return fmt.Sprintf("_delta_log/%020d.json", version) }

// threeVersions has no rows at version 0, ids 1 to 3 at version 1, and 1 to 4 at version 2.
func threeVersions(t testing.TB) *outsider {
	o := newOutsider(t, filepath.Join(t.TempDir(), "table"))
	o.commit(o.add("a", 1, 2), o.add("b", 3))
	o.commit(o.add("b", 4))
	return o
}

// filesUnder lists the files below dir.
func filesUnder(dir string) (files []string, err error) {
	err = filepath.WalkDir(dir, func(path string, d fs.DirEntry, err error) error {
		if err == nil && !d.IsDir() {
			files = append(files, path)
		}
		return err
	})
	return files, err
}

// idsIn returns the sorted ids of Parquet files, whose sizes must be as stat says.
func idsIn(files ...string) ([]int64, error) {
	ids := []int64{}
	for _, file := range files {
		info, err := os.Stat(file)
		if err != nil {
			return nil, err
		}
		data, err := os.ReadFile(file)
		if err != nil {
			return nil, err
		}
		if info.Size() != int64(len(data)) {
			return nil, fmt.Errorf("%s has %d bytes, and stat says %d", file, len(data), info.Size())
		}
		rows, err := parquet.Read[idRow](bytes.NewReader(data), info.Size())
		if err != nil {
			return nil, err
		}
		for _, row := range rows {
			ids = append(ids, *row.ID)
		}
	}
	slices.Sort(ids)
	return ids, nil
}

// idsAt walks a directory or takes one file, and then reads what it found.
func idsAt(path string) ([]int64, error) {
	files, err := filesUnder(path)
	if err != nil {
		return nil, err
	}
	return idsIn(files...)
}

func wantIDsAt(t testing.TB, path string, want ...int64) {
	t.Helper()
	if got, err := idsAt(path); err != nil || !slices.Equal(got, want) {
		t.Errorf("%s: got ids %v, %v; want %v", path, got, err, want)
	}
}

// wantExplained checks that reading path fails with an errno, and that errors.log says why.
func wantExplained(t testing.TB, d *daemon, path string, errno error, cause string) {
	t.Helper()
	if ids, err := idsAt(d.path(path)); !errors.Is(err, errno) {
		t.Errorf("%s: got ids %v, %v; want %v", path, ids, err, errno)
	}
	if log := run(t, "cat", d.path("@info/errors.log")); !strings.Contains(log, cause) {
		t.Errorf("%s: errors.log doesn't mention %q:\n%s", path, cause, log)
	}
}

// waitUntil polls for something that must happen soon.
func waitUntil(t testing.TB, what string, happened func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !happened(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("still waiting until %s", what)
		}
	}
}

func noError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
