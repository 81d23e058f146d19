package delta_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"
	"weak"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"deltafs/delta"
	"deltafs/delta/dv"
	"deltafs/delta/store"
)

// logModel is a version as the protocol's rules of reconciliation define it.
type logModel struct {
	Files      map[delta.FileID]delta.Add
	Tombstones map[delta.FileID]delta.Remove
	Txns       map[string]int64
	Domains    map[string]string
}

func emptyLogModel() logModel {
	return logModel{map[delta.FileID]delta.Add{}, map[delta.FileID]delta.Remove{}, map[string]int64{}, map[string]string{}}
}

func (m logModel) after(c delta.Commit) logModel {
	m = logModel{maps.Clone(m.Files), maps.Clone(m.Tombstones), maps.Clone(m.Txns), maps.Clone(m.Domains)}
	for _, r := range c.Removes {
		delete(m.Files, r.ID())
		r.Stats = ""
		m.Tombstones[r.ID()] = r
	}
	for _, a := range c.Adds {
		delete(m.Tombstones, a.ID())
		m.Files[a.ID()] = a
	}
	for _, txn := range c.Txns {
		m.Txns[txn.AppID] = txn.Version
	}
	for _, d := range c.Domains {
		if m.Domains[d.Domain] = d.Configuration; d.Removed {
			delete(m.Domains, d.Domain)
		}
	}
	return m
}

func (m logModel) randomCommit(rng *rand.Rand, version int) delta.Commit {
	c := delta.Commit{Info: &delta.CommitInfo{Operation: "WRITE"}}
	stats := func() string {
		return fmt.Sprintf(`{"numRecords":%d,"minValues":{"id":%d},"nullCount":{"id":0}}`, 1+rng.IntN(99), rng.IntN(9))
	}
	for i := range rng.IntN(4) {
		add := fileAdd(string(store.URIOf(store.Key(fmt.Sprintf("a b%%/%d-%d", version, i)))), []string{"1", "01", "2", ""}[rng.IntN(4)])
		if add.Stats = stats(); *add.PartitionValues["p"] == "" {
			add.PartitionValues["p"] = nil
		}
		if rng.IntN(3) == 0 {
			add.Tags, add.BaseRowID, add.DefaultRowCommitVersion = map[string]string{"k": "v", "e": ""}, new(int64(i)), new(int64(version))
			add.ClusteringProvider = "liquid"
		}
		c.Adds = append(c.Adds, add)
	}
	byPath := func(a, b delta.Add) int { return slices.Compare([]byte(a.Path), []byte(b.Path)) }
	for _, add := range slices.SortedFunc(maps.Values(m.Files), byPath) {
		switch rng.IntN(12) {
		case 0:
			c.Removes = append(c.Removes, add.Remove(time.Now(), false))
		case 1: // other writers leave out the extended fields
			c.Removes = append(c.Removes, delta.Remove{Path: add.Path, DeletionVector: add.DeletionVector, DeletionTimestamp: time.Now().UnixMilli()})
		case 2:
			c.Removes = append(c.Removes, add.Remove(time.Now(), false))
			add.DeletionVector = &dv.Descriptor{StorageType: dv.Inline, PathOrInlineDV: strconv.Itoa(rng.IntN(1e9)), SizeInBytes: 4, Cardinality: 1}
			if rng.IntN(2) == 0 {
				add.DeletionVector.Offset = new(int32(1))
			}
			c.Adds = append(c.Adds, add)
		case 3:
			add.Stats = stats()
			c.Adds = append(c.Adds, add)
		}
	}
	c.Txns = []delta.SetTxn{{AppID: strconv.Itoa(rng.IntN(3)), Version: rng.Int64N(9)}}
	c.Domains = []delta.Domain{{Domain: strconv.Itoa(rng.IntN(3)), Configuration: strconv.Itoa(version), Removed: rng.IntN(3) == 0}}
	return c
}

func observe(t *testing.T, s *delta.Snapshot) logModel {
	m, listed := emptyLogModel(), 0
	for _, p := range s.Partitions() {
		for _, f := range s.FilesIn(p) {
			add := must(s.Add(t.Context(), f))
			if found, _ := s.Lookup(f.ID()); found != f || f.Partition != p || must(s.PartitionOf(add.PartitionValues)).Key != p.Key {
				t.Errorf("%s: %s is in the wrong partition", s, f.URI)
			}
			m.Files[f.ID()], listed = add, listed+1
		}
	}
	if listed != len(m.Files) || listed != s.NumFiles() || listed != len(fileNames(s)) || len(s.Partitions()) > 3 {
		t.Errorf("%s lists %d files in %d partitions, and counts %d", s, listed, len(s.Partitions()), s.NumFiles())
	}
	for _, r := range must(s.Tombstones(t.Context())) {
		r.Stats = ""
		m.Tombstones[r.ID()] = r
	}
	for _, txn := range s.Txns() {
		m.Txns[txn.AppID] = txn.Version
	}
	for _, d := range s.Domains() {
		m.Domains[d.Domain] = d.Configuration
	}
	return m
}

func idsOf(files []delta.File) map[delta.FileID]bool {
	ids := map[delta.FileID]bool{}
	for _, f := range files {
		ids[f.ID()] = true
	}
	return ids
}

func (m logModel) only(other logModel) map[delta.FileID]bool {
	ids := map[delta.FileID]bool{}
	for id := range m.Files {
		if _, shared := other.Files[id]; !shared {
			ids[id] = true
		}
	}
	return ids
}

func TestEveryVersionEqualsTheModel(t *testing.T) {
	kinds := [][]string{
		nil,
		{"delta.checkpointPolicy=v2"},
		{"delta.checkpoint.writeStatsAsJson=false"},
		{"delta.checkpointPolicy=v2", "delta.checkpoint.writeStatsAsStruct=true"},
	}
	for seed := range 8 {
		t.Run(strconv.Itoa(seed), func(t *testing.T) {
			rng, ctx := rand.New(rand.NewPCG(uint64(seed), 0)), t.Context()
			l := newRawLog(t, oldProtocol.With(delta.DeletionVectors, delta.V2Checkpoint, delta.DomainMetadata), kinds[seed%len(kinds)]...)
			models, writer := []logModel{emptyLogModel()}, l.open()
			head, firstCheckpoint := must(writer.Latest(ctx)), int64(0)
			for version := 1; version <= 30; version++ {
				c := models[version-1].randomCommit(rng, version)
				l.commit(c)
				models, head = append(models, models[version-1].after(c)), must(head.Next(&c))
				if rng.IntN(6) == 0 || version == 12 {
					must(writer.WriteCheckpoint(ctx, head))
					if firstCheckpoint == 0 {
						firstCheckpoint = head.Version
					}
				}
			}
			compare := func(table *delta.Table, first int64) {
				var readers sync.WaitGroup
				for version := range rng.Perm(len(models)) {
					a, b := max(int64(version), first), first+rng.Int64N(int64(len(models))-first)
					readers.Go(func() {
						older, newer := must(table.At(ctx, a)), must(table.At(ctx, b))
						if diff := cmp.Diff(models[a], observe(t, older), cmpopts.EquateEmpty()); diff != "" {
							t.Errorf("version %d (-want +got):\n%s", a, diff)
						}
						onlyA, onlyB := delta.Changed(older, newer)
						if !maps.Equal(idsOf(onlyA), models[a].only(models[b])) || !maps.Equal(idsOf(onlyB), models[b].only(models[a])) {
							t.Errorf("the change from %d to %d is wrong", a, b)
						}
					})
				}
				readers.Wait()
			}
			compare(writer, 0)
			compare(l.open(), 0)
			l.dropCommits(0, firstCheckpoint)
			compare(l.open(), firstCheckpoint)
		})
	}
}

func TestSpellingsOfOnePathAreOneFile(t *testing.T) {
	l := newRawLog(t, oldProtocol)
	l.append("/t/a%20b", "%E5%B9%BF", "x+y", "t/c")
	l.commit(delta.Commit{Removes: []delta.Remove{{Path: "file:///t/a%20b"}, {Path: "广"}, {Path: "x%20y"}, {Path: "/t/c"}}})
	wantFiles(t, l.open(), 5, "t/c", "x+y")
}

func TestLaterLineWinsWithinACommit(t *testing.T) {
	l := newRawLog(t, oldProtocol)
	add, remove := `{"add":{"path":"%s","size":1}}`+"\n", `{"remove":{"path":"%s"}}`+"\n"
	l.commitText(fmt.Sprintf(add+add+remove+remove+add+add, "a", "b", "a", "c", "c", "b"))
	wantFiles(t, l.open(), 1, "b", "c")
}

func TestLargeVersionsSurviveCheckpoints(t *testing.T) {
	const files = 140_000
	for _, c := range []struct {
		policy   string
		oneGroup bool
	}{{"classic", false}, {"v2", false}, {"classic", true}} {
		l := newRawLog(t, oldProtocol.With(delta.V2Checkpoint), "delta.checkpointPolicy="+c.policy)
		var grow, shrink delta.Commit
		for i := range files {
			add := fileAdd(strconv.Itoa(i), strconv.Itoa(i%7))
			add.Stats = fmt.Sprintf(`{"numRecords":%d,"padding":"%0120d"}`, i, 0)
			if grow.Adds = append(grow.Adds, add); i < 69 || i == 30_000 {
				shrink.Removes = append(shrink.Removes, add.Remove(time.Now(), true))
			}
		}
		l.commit(grow)
		if first := l.checkpoint(); c.oneGroup {
			l.joinRowGroups(first.Path)
		}
		l.commit(shrink) // leaves some row groups, or pages of the one, to be copied whole
		l.checkpoint()
		l.dropCommits(0, 1)
		s, listed := must(l.open().Latest(t.Context())), 0
		runtime.GC() // frees the mappings of the tables before
		for _, p := range s.Partitions() {
			for _, f := range s.FilesIn(p) {
				if rows := must(s.Rows(t.Context(), f)); string(f.URI) != strconv.FormatInt(rows, 10) || rows%7 != p.Values[0].Int || rows < 69 || rows == 30_000 {
					t.Fatalf("file %s of partition %v has %d rows", f.URI, p.Values, rows)
				}
				listed++
			}
		}
		if tombstones := len(must(s.Tombstones(t.Context()))); listed != files-70 || tombstones != 70 {
			t.Errorf("%d files and %d tombstones", listed, tombstones)
		}
	}
}

func TestUnknownActionsAndFieldsAreIgnored(t *testing.T) {
	l := newRawLog(t, oldProtocol)
	l.commitText(`{"future":{"x":[1]}}` + "\r\n\n" + `{"commitInfo":7,"txn":null}` + "\n" +
		`{"add": {"path":"a","size":1,"partitionValues": {"p":"1"},"tags":null,"future":{}}}`)
	wantFiles(t, l.open(), 1, "a")
}

func TestPartitioningMayChange(t *testing.T) {
	l := newRawLog(t, oldProtocol)
	l.append("a")
	l.commit(delta.Commit{Metadata: metadataOf(t, "p STRING", "p"), Removes: []delta.Remove{{Path: "a"}}, Adds: []delta.Add{fileAdd("b", "x")}})
	table := l.open()
	newer, older := must(table.At(t.Context(), 2)), must(table.At(t.Context(), 1))
	if newer.Partitions()[0].Values[0].Bytes != "x" || older.Partitions()[0].Values[0].Int != 1 {
		t.Errorf("partitions are %v, then %v", older.Partitions()[0], newer.Partitions()[0])
	}
}

func TestOverwrittenFilesAreFreed(t *testing.T) {
	l := newRawLog(t, oldProtocol)
	head := must(l.open().Latest(t.Context()))
	var previous []delta.Add
	var early weak.Pointer[dv.Descriptor]
	for version := range 80 {
		var c delta.Commit
		for _, add := range previous {
			c.Removes = append(c.Removes, delta.Remove{Path: add.Path, DeletionVector: add.DeletionVector})
		}
		for i := range 20_000 {
			c.Adds = append(c.Adds, delta.Add{Path: store.URI(strconv.Itoa(version<<20 + i))})
		}
		if version == 0 {
			c.Adds[0].DeletionVector = &dv.Descriptor{StorageType: dv.Inline}
			early = weak.Make(c.Adds[0].DeletionVector)
		}
		c.Adds[1].Stats = `{"numRecords":5}`
		head, previous = must(head.Next(&c)), c.Adds
		if f, _ := head.Lookup(c.Adds[1].ID()); head.NumFiles() != 20_000 || must(head.Rows(t.Context(), f)) != 5 {
			t.Fatalf("%s has %d files, or has lost their statistics", head, head.NumFiles())
		}
	}
	runtime.GC()
	if early.Value() != nil {
		t.Error("the first version's files are still in memory")
	}
	runtime.KeepAlive(head)
}
