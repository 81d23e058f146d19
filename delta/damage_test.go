package delta_test

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"deltafs/delta"
	"deltafs/delta/fault"
	"deltafs/delta/pq"
	"deltafs/delta/store"
	"deltafs/delta/store/storetest"
)

func TestOpenSaysWhatIsThereInstead(t *testing.T) {
	dir := t.TempDir()
	_, err := delta.Open(t.Context(), storetest.Open(t, filepath.Join(dir, "absent")), delta.Options{})
	wantFault(t, err, fault.NotFound, "there is no table")
	check(t, os.WriteFile(filepath.Join(dir, "a.parquet"), nil, 0o644))
	_, err = delta.Open(t.Context(), storetest.Open(t, dir), delta.Options{})
	wantFault(t, err, fault.NotFound, "not a Delta table")
}

func TestBadCommitFailsOnlyTheVersionsThatNeedIt(t *testing.T) {
	add := `{"add":{"path":"b","size":1,"partitionValues":{"p":"1"}}}`
	for name, bad := range map[string]struct {
		text    string
		kind    fault.Kind
		mention string
	}{
		"cut off":       {add + "\n" + add[:30], fault.Corrupt, "00002.json: line 2"},
		"empty":         {"", fault.Corrupt, "empty"},
		"zeroes":        {add + "\x00\x00", fault.Corrupt, "line 1"},
		"no path":       {`{"add":{"size":1}}`, fault.Corrupt, "no path"},
		"no size":       {`{"add":{"path":"b"}}`, fault.Corrupt, "no size"},
		"deep":          {`{"x":` + strings.Repeat("[", 1e6), fault.Corrupt, "line 1"},
		"bad partition": {strings.Replace(add, `"1"`, `"one"`, 1), fault.Corrupt, `"one" of column "p"`},
		"new feature":   {`{"protocol":{"minReaderVersion":3,"minWriterVersion":7,"readerFeatures":["teleport"]}}`, fault.Unsupported, "teleport"},
		"new reader":    {`{"protocol":{"minReaderVersion":4,"minWriterVersion":7}}`, fault.Unsupported, "reader version 4"},
		"bad schema":    {`{"metaData":{"id":"first","schemaString":"{"}}`, fault.Corrupt, "schema"},
	} {
		t.Run(name, func(t *testing.T) {
			l := newRawLog(t, oldProtocol)
			l.append("a")
			l.commitText(bad.text)
			l.append("c")
			table := l.open()
			_, err := table.Latest(t.Context())
			wantFault(t, err, bad.kind, bad.mention)
			wantFiles(t, table, 1, "a")
			if versions := must(table.Versions(t.Context())); len(versions) != 4 {
				t.Errorf("versions are %v", versions)
			}
		})
	}
}

func TestCheckpointCoversAGapOrADamagedCommit(t *testing.T) {
	for name, damage := range map[string]func(*rawLog){
		"is missing": func(l *rawLog) { l.dropCommits(2, 2) },
		"cut off":    func(l *rawLog) { l.write(delta.CommitKey(2), []byte("{")) },
	} {
		l := newRawLog(t, oldProtocol)
		l.append("a", "b", "c", "d")
		l.checkpoint()
		l.append("e")
		damage(l)
		table := l.open()
		wantFiles(t, table, 1, "a")
		for _, version := range []int64{2, 3} {
			_, err := table.At(t.Context(), version)
			wantFault(t, err, fault.Corrupt, name)
		}
		wantFiles(t, table, 5, "a", "b", "c", "d", "e")
	}
}

func TestVersionsOutsideTheLogAreNotFound(t *testing.T) {
	l := newRawLog(t, oldProtocol)
	l.append("a", "b")
	l.checkpoint()
	l.dropCommits(0, 0)
	for version, mention := range map[int64]string{-1: "no version", 0: "earliest version is 2", 1: "earliest version is 2", 3: "latest is 2"} {
		_, err := l.open().At(t.Context(), version)
		wantFault(t, err, fault.NotFound, mention)
	}
}

func TestLastCheckpointIsOnlyAHint(t *testing.T) {
	l := newRawLog(t, oldProtocol)
	l.append("a")
	l.checkpoint()
	l.dropCommits(0, 0)
	l.append("b")
	for _, hint := range []string{"", "{", `{"version":"x"}`, `{"version":0}`, `{"version":2,"parts":3}`, `{"version":5000}`, `{"version":9223372036854775807}`} {
		l.write("_delta_log/_last_checkpoint", []byte(hint))
		if got := fileNames(must(l.open().Latest(t.Context()))); len(got) != 2 {
			t.Errorf("with the hint %q the files are %q", hint, got)
		}
	}
}

func TestIncompleteCheckpointsAreSkipped(t *testing.T) {
	l := newRawLog(t, oldProtocol)
	l.append("a")
	stale := must(os.ReadFile(l.path(l.checkpoint().Path)))
	l.append("b")
	l.write("_delta_log/00000000000000000002.checkpoint.0000000001.0000000002.parquet", stale)
	l.write("_delta_log/00000000000000000002.checkpoint.0000000002.0000000003.parquet", stale)
	l.write("_delta_log/00000000000000000002.checkpoint.parquet", nil)
	wantFiles(t, l.open(), 2, "a", "b")
	if c := l.checkpoint(); c.Existed || c.Files != 2 {
		t.Errorf("in place of the empty checkpoint: %+v", c)
	}
	if c := l.checkpoint(); !c.Existed {
		t.Errorf("the second time: %+v", c)
	}
}

func TestDamagedCheckpointIsAvoidedOrNamed(t *testing.T) {
	for name, damage := range map[string]func(*rawLog, delta.Checkpoint){
		"checkpoint.parquet": func(l *rawLog, c delta.Checkpoint) { check(t, os.Truncate(l.path(c.Path), 100)) },
		"_sidecars":          func(l *rawLog, _ delta.Checkpoint) { check(t, os.RemoveAll(l.path("_delta_log/_sidecars"))) },
	} {
		l := newRawLog(t, oldProtocol.With(delta.V2Checkpoint), "delta.checkpointPolicy=v2")
		l.append("a", "b")
		damage(l, l.checkpoint())
		wantFiles(t, l.open(), 2, "a", "b")
		repaired := l.checkpoint()
		l.dropCommits(0, 1)
		wantFiles(t, l.open(), 2, "a", "b")
		damage(l, repaired)
		_, err := l.open().Latest(t.Context())
		wantFault(t, err, fault.Corrupt, name)
	}
}

func TestFlippedBitNeverShortensAListing(t *testing.T) {
	l := newRawLog(t, oldProtocol)
	l.append("a", "b", "c")
	key := l.checkpoint().Path
	l.dropCommits(0, 2)
	sound, s := must(os.ReadFile(l.path(key))), l.store()
	for at := 0; at < len(sound); at += 3 {
		flipped := slices.Clone(sound)
		flipped[at] ^= 1 << (at % 8)
		l.write(key, flipped)
		if got, err := delta.New(s, delta.Options{}).Latest(t.Context()); err == nil && got.NumFiles() != 3 {
			t.Errorf("with byte %d of %d changed, the files are %q", at, len(sound), fileNames(got))
		}
	}
}

func TestCheckpointPastTheLimitIsRefusedUnread(t *testing.T) {
	l := newRawLog(t, oldProtocol)
	l.append("a")
	key := l.checkpoint().Path
	l.dropCommits(0, 0)
	data := must(os.ReadFile(l.path(key)))
	file := must(pq.Open(t.Context(), pq.Bytes(data)))
	file.Meta.NumRows += delta.MaxCheckpointRows
	group := &file.Meta.RowGroups[0]
	group.NumRows += delta.MaxCheckpointRows
	for i := range group.Columns {
		group.Columns[i].MetaData.NumValues += delta.MaxCheckpointRows
	}
	l.write(key, append(data[:file.FooterOffset], must(pq.Footer(file.Meta))...))
	wantRefusedWithin(t, l, 8<<20, "over the limit")
}

func TestEndlessLineIsRefusedAtTheLimit(t *testing.T) {
	l := newRawLog(t, oldProtocol)
	l.commitText("")
	check(t, os.Truncate(l.path(delta.CommitKey(1)), 1<<36)) // sparse
	wantRefusedWithin(t, l, 3*delta.MaxLineSize, "64 MiB")
}

func TestEndlessNestingIsRefusedAtTheLimit(t *testing.T) {
	const depth = 5000
	l, m := newRawLog(t, oldProtocol), metadataOf(t, "id BIGINT")
	nested := strings.Repeat(`{"type":"array","containsNull":true,"elementType":`, depth) + `"long"` + strings.Repeat("}", depth)
	m.SchemaString = strings.Replace(m.SchemaString, `"long"`, nested, 1)
	l.commit(delta.Commit{Metadata: m})
	wantRefusedWithin(t, l, 64<<20, "nest")
}

func wantRefusedWithin(t *testing.T, l *rawLog, bytes uint64, mention string) {
	t.Helper()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := l.open().Latest(t.Context())
	runtime.ReadMemStats(&after)
	wantFault(t, err, fault.TooLarge, mention)
	if used := after.TotalAlloc - before.TotalAlloc; used > bytes {
		t.Errorf("refusing it allocated %d bytes", used)
	}
}

func TestStorageFailureIsNeverAnOlderVersion(t *testing.T) {
	l := newRawLog(t, oldProtocol)
	l.append("a", "b")
	l.checkpoint()
	l.append("c")
	for n := 1; ; n++ {
		hook, reached := storetest.FailNth(n, storetest.Before)
		table := delta.New(storetest.Faulty(l.store(), hook), delta.Options{})
		s, err := table.Latest(t.Context())
		if !reached() {
			return
		}
		if err != nil {
			wantFault(t, err, fault.Unavailable, "injected")
			s = must(table.Latest(t.Context()))
		}
		if got := fmt.Sprint(fileNames(s)); got != "[a b c]" {
			t.Errorf("after call %d failed, the files are %s", n, got)
		}
	}
}

func TestSidecarCannotLieOutsideItsDirectory(t *testing.T) {
	l := newRawLog(t, oldProtocol)
	l.append("a")
	check(t, os.Rename(l.path(l.checkpoint().Path), l.path("elsewhere.parquet")))
	first := must(os.ReadFile(l.path(delta.CommitKey(0))))
	l.write(store.Key("_delta_log/00000000000000000001.checkpoint.80a083e8.json"), append(first, `{"sidecar":{"path":"../../elsewhere.parquet"}}`...))
	l.dropCommits(0, 0)
	_, err := l.open().Latest(t.Context())
	wantFault(t, err, fault.Corrupt, "_sidecars/elsewhere.parquet")
}

func TestWhatACrashLeavesInTheLogExpires(t *testing.T) {
	l := newRawLog(t, oldProtocol)
	l.append("a")
	table := l.open()
	unfinished := must(table.Store().Stream(t.Context(), "_delta_log/00000000000000000001.checkpoint.parquet", false))
	defer unfinished.Abort()
	l.write("_delta_log/.another-writer.tmp", nil)
	s := must(table.Latest(t.Context()))
	for days, want := range map[time.Duration]int{0: 0, 3: 1} {
		now := time.Now().Add(days * delta.Day)
		if files := must(s.ExpiredLog(t.Context(), now, now)).Files; len(files) != want {
			t.Errorf("after %d days: %v", days, files)
		}
	}
}
