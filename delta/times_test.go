package delta_test

import (
	"testing"
	"time"

	"deltafs/delta"
	"deltafs/delta/fault"
)

var noon = time.Date(2024, 6, 2, 12, 0, 0, 0, time.UTC)

func wantVersionsAt(t *testing.T, table *delta.Table, want map[time.Duration]int64) {
	t.Helper()
	for after, version := range want {
		if got, err := table.VersionAt(t.Context(), noon.Add(after)); got != version {
			t.Errorf("%s after noon: got version %d (%v), want %d", after, got, err, version)
		}
	}
	for _, v := range must(table.Versions(t.Context())) {
		if committed := must(table.CommitTime(t.Context(), v.Version)); !committed.Equal(v.Time) {
			t.Errorf("version %d is listed at %s, but was committed at %s", v.Version, v.Time, committed)
		}
	}
}

func TestFileTimesAreMadeToRise(t *testing.T) {
	l := newRawLog(t, oldProtocol)
	l.append("a", "b", "c")
	for version, after := range []time.Duration{0, time.Hour, time.Minute, 2 * time.Hour} {
		l.date(int64(version), noon.Add(after))
	}
	wantVersionsAt(t, l.open(), map[time.Duration]int64{
		-time.Millisecond: -1, 0: 0, time.Minute: 0, time.Hour: 1, time.Hour + time.Millisecond: 2, 2*time.Hour - 1: 2, 9 * time.Hour: 3,
	})
	_, err := l.open().VersionAt(t.Context(), time.Now().Add(time.Hour))
	wantFault(t, err, fault.NotFound, "future")

	l.checkpoint()
	l.dropCommits(2, 2)
	_, err = l.open().VersionAt(t.Context(), noon.Add(90*time.Minute))
	wantFault(t, err, fault.Corrupt, "is missing")
}

func TestInCommitTimestampsOverruleFileTimes(t *testing.T) {
	l := newRawLog(t, oldProtocol)
	l.append("a")
	stamped := func(after time.Duration) *delta.CommitInfo {
		return &delta.CommitInfo{InCommitTimestamp: new(noon.Add(after).UnixMilli())}
	}
	l.commit(delta.Commit{
		Info: stamped(time.Hour), Protocol: new(oldProtocol.With(delta.InCommitTimestamp)),
		Metadata: metadataOf(t, "p INT", "p", "delta.enableInCommitTimestamps=true", "delta.inCommitTimestampEnablementVersion=2"),
	})
	l.commit(delta.Commit{Info: stamped(2 * time.Hour)})
	l.date(0, noon) // version 1 keeps the present time, as after a copy
	wantVersionsAt(t, l.open(), map[time.Duration]int64{0: 0, time.Hour - time.Millisecond: 0, time.Hour: 2, 2 * time.Hour: 3})
	for entry, err := range l.open().History(t.Context(), 1) {
		if check(t, err); entry.Version != 3 || !entry.Timestamp.Equal(noon.Add(2*time.Hour)) {
			t.Errorf("the history starts with %+v", entry)
		}
	}
}

func TestParseTime(t *testing.T) {
	beijing := time.FixedZone("", 8*3600)
	for text, want := range map[string]string{
		"2024-06-02": "2024-06-01T16:00:00.000Z", "2024-06-02 10": "2024-06-02T02:00:00.000Z",
		"2024-06-02T10:30": "2024-06-02T02:30:00.000Z", "2024-06-02t10:30:01.5z": "2024-06-02T10:30:01.500Z",
		"2024-06-02 10:30:00-02:00": "2024-06-02T12:30:00.000Z", "2024-06-02T10:30+0100": "2024-06-02T09:30:00.000Z",
		"2024-06": "", "2024-02-30": "", "2024-06-02T25": "", "2024-06-02.csv": "", "": "",
	} {
		got, err := delta.ParseTime(text, beijing)
		if (err != nil) != (want == "") || err == nil && got.UTC().Format(delta.TimeLayout) != want {
			t.Errorf("%q: got %s (%v), want %q", text, got, err, want)
		}
	}
}

func FuzzParseTime(f *testing.F) {
	f.Add("2024-06-02 10:30:01.5+08:00")
	f.Fuzz(func(t *testing.T, text string) {
		parsed, err := delta.ParseTime(text, time.UTC)
		if err != nil {
			return
		}
		if again, err := delta.ParseTime(parsed.Format(time.RFC3339Nano), time.UTC); err == nil && !again.Equal(parsed) {
			t.Errorf("%q is %s, and then %s", text, parsed, again)
		}
	})
}
