package delta_test

import (
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"deltafs/delta"
	"deltafs/delta/fault"
	"deltafs/delta/store"
	"deltafs/delta/store/cloud/cloudtest"
	"deltafs/delta/store/storetest"
)

func TestRequestsDontGrowWithTheHistory(t *testing.T) {
	l, ctx := newRawLog(t, oldProtocol), t.Context()
	var calls, listings atomic.Int64
	table := delta.New(storetest.Faulty(l.store(), func(c storetest.Call) storetest.Fault {
		if calls.Add(1); c.Op == store.OpList {
			listings.Add(1)
		}
		return storetest.None
	}), delta.Options{})
	costOfNextVersion := func() int64 {
		must(table.Latest(ctx))
		l.append(strconv.FormatInt(l.next, 10))
		calls.Store(0)
		listings.Store(0)
		if s := must(table.Latest(ctx)); s.Version != l.next-1 || listings.Load() > 0 {
			t.Fatalf("%s took %d listings", s, listings.Load())
		}
		return calls.Load()
	}
	early := costOfNextVersion()
	for i := range 400 {
		l.append("f" + strconv.Itoa(i))
	}
	if late := costOfNextVersion(); late != early {
		t.Errorf("a new version took %d calls at first, and now %d", early, late)
	}

	calls.Store(0)
	for version := range l.next {
		s := must(table.At(ctx, version))
		must(table.CommitTime(ctx, version))
		must(s.Describe(ctx))
	}
	if calls.Load() > 0 {
		t.Errorf("versions already seen took %d calls", calls.Load())
	}

	l.checkpoint()
	wantFiles(t, must(delta.Open(ctx, l.store(), delta.Options{})), 1, "1")
}

func TestRecreatedTableIsNoticed(t *testing.T) {
	for _, commits := range [][]string{{"x"}, {"x", "yy"}, {"x", "yy", "z"}} {
		l, ctx := newRawLog(t, oldProtocol), t.Context()
		l.append("a", "b")
		table := l.open()
		old := must(table.Latest(ctx))

		check(t, os.RemoveAll(l.path(delta.LogDir)))
		m := metadataOf(t, "p INT", "p")
		m.ID, l.next = "second", 0
		l.commit(delta.Commit{Protocol: &oldProtocol, Metadata: m})
		l.append(commits...)
		if s := must(table.Latest(ctx)); s.Metadata.ID != "second" || s.NumFiles() != len(commits) || s.Generation() == old.Generation() {
			t.Fatalf("the new table has the id %s and the files %q", s.Metadata.ID, fileNames(s))
		}
		wantFiles(t, table, 1, "x")
		_, err := table.WriteCheckpoint(ctx, old)
		wantFault(t, err, fault.Conflict, "replaced")

		check(t, os.RemoveAll(l.dir))
		_, err = table.Refresh(ctx)
		wantFault(t, err, fault.NotFound, "no table")
	}
}

// An ETag is all that shows a commit of the same size to be another table's.
func TestRemoteLogIsListedAgainOnlyIfAFileIsNotTheOneListed(t *testing.T) {
	var listings atomic.Int64
	cloudtest.S3(t, func(w http.ResponseWriter, r *http.Request, s3 http.Handler) {
		if r.URL.Query().Has("delimiter") {
			listings.Add(1)
		}
		s3.ServeHTTP(w, r)
	})
	s, ctx := storetest.Open(t, "s3://lake/t"), t.Context()
	create := func(id string) {
		m := metadataOf(t, "id BIGINT")
		m.ID = id
		check(t, s.Put(ctx, delta.CommitKey(0), (&delta.Commit{Protocol: &oldProtocol, Metadata: m}).Encode()))
	}
	create("one")
	if must(must(delta.Open(ctx, s, delta.Options{})).At(ctx, 0)); listings.Load() != 1 {
		t.Errorf("opening took %d listings", listings.Load())
	}
	table := must(delta.Open(ctx, s, delta.Options{}))
	listed := table.Generation()
	create("two")
	if got := must(table.At(ctx, 0)); got.Metadata.ID != "two" || got.Generation() == listed {
		t.Errorf("table %s passed for the one listed", got.Metadata.ID)
	}
}

func TestOpenTableOutlivesLogCleanup(t *testing.T) {
	l, ctx := newRawLog(t, oldProtocol), t.Context()
	large := fileAdd("a", "1")
	large.Tags = map[string]string{"padding": strings.Repeat("x", 100_000)}
	l.commit(delta.Commit{Adds: []delta.Add{large}})
	table, overtaken := l.open(), l.open()
	must(overtaken.Latest(ctx))
	must(table.Latest(ctx))
	l.append("b", "c")
	s := must(table.Latest(ctx))
	l.checkpoint()
	l.dropCommits(0, 2)

	if f, _ := s.Lookup(large.ID()); must(s.Rows(ctx, f)) != 3 {
		t.Error("the statistics of a file whose commit is gone are lost")
	}
	if s := must(overtaken.Latest(ctx)); s.NumFiles() != 3 || s.Generation() != 0 {
		t.Errorf("%s has %q, in generation %d", s, fileNames(s), s.Generation())
	}
	if versions := must(table.Versions(ctx)); len(versions) != 1 {
		t.Errorf("versions are %v", versions)
	}
}
