package delta_test

import (
	"fmt"
	"testing"
	"time"

	"deltafs/delta"
	"deltafs/delta/fault"
)

func TestProtocolUpgradesNoFurtherThanNeeded(t *testing.T) {
	for want, features := range map[string][]string{
		"{1 2 [] []}": {delta.AppendOnly},
		"{1 4 [] []}": {delta.ChangeDataFeed, delta.CheckConstraints},
		"{2 5 [] []}": {delta.ColumnMapping},
		"{1 7 [] [appendOnly domainMetadata invariants rowTracking]}":                                             {delta.RowTracking},
		"{3 7 [deletionVectors columnMapping] [appendOnly deletionVectors invariants columnMapping]}":             {delta.DeletionVectors, delta.ColumnMapping},
		"{3 7 [variantType-preview] [appendOnly invariants variantType-preview]}":                                 {"variantType-preview", delta.VariantType},
		"{2 7 [] [appendOnly inCommitTimestamp invariants columnMapping]}":                                        {delta.InCommitTimestamp, delta.ColumnMapping},
		"{3 7 [columnMapping timestampNtz] [appendOnly columnMapping inCommitTimestamp invariants timestampNtz]}": {delta.InCommitTimestamp, delta.ColumnMapping, delta.TimestampNTZ},
	} {
		if got := fmt.Sprint(oldProtocol.With(features...)); got != want {
			t.Errorf("with %q: got %s, want %s", features, got, want)
		}
	}
}

func TestWriterFeaturesGateWritesAndNotReads(t *testing.T) {
	unknown := must(newRawLog(t, oldProtocol.With("teleport")).open().Latest(t.Context()))
	wantFault(t, unknown.CheckWritable(), fault.Unsupported, "teleport")
	_, err := unknown.Table.WriteCheckpoint(t.Context(), unknown)
	wantFault(t, err, fault.Unsupported, "teleport")

	iceberg := must(newRawLog(t, oldProtocol.With(delta.IcebergCompatV2)).open().Latest(t.Context()))
	wantFault(t, iceberg.CheckWritable(), fault.Unsupported, "icebergCompatV2")
	check(t, iceberg.CheckMaintainable())
}

func TestPropertiesAreTyped(t *testing.T) {
	s := must(newRawLog(t, oldProtocol, "delta.APPENDONLY=True", "delta.enableChangeDataFeed=true", "delta.targetFileSize=100mb",
		"delta.logRetentionDuration=INTERVAL 1 week 12 hours", "delta.deletedFileRetentionDuration=interval 1 month").open().Latest(t.Context()))
	if c := s.Config; !c.AppendOnly || c.ChangeDataFeed || c.TargetFileSize != 100<<20 || c.LogRetention != 180*time.Hour {
		t.Errorf("got %+v", c)
	}
	wantFault(t, s.CheckMaintainable(), fault.Rejected, "delta.deletedFileRetentionDuration")
}

func TestCheckpointDropsOnlyWhatHasExpired(t *testing.T) {
	l, ctx := newRawLog(t, oldProtocol, "delta.setTransactionRetentionDuration=interval 1 day"), t.Context()
	ago := func(days time.Duration) int64 { return time.Now().Add(-days * delta.Day).UnixMilli() }
	l.commit(delta.Commit{
		Removes: []delta.Remove{{Path: "old", DeletionTimestamp: ago(8)}, {Path: "new", DeletionTimestamp: ago(6)}},
		Txns:    []delta.SetTxn{{AppID: "old", LastUpdated: new(ago(2))}, {AppID: "new", LastUpdated: new(ago(0))}},
	})
	l.checkpoint()
	l.dropCommits(0, 0)
	s := must(l.open().Latest(ctx))
	if removes, txns := must(s.Tombstones(ctx)), s.Txns(); len(removes) != 1 || removes[0].Path != "new" || len(txns) != 1 || txns[0].AppID != "new" {
		t.Errorf("kept %v and %v", removes, txns)
	}
}

func FuzzParseInterval(f *testing.F) {
	f.Add("interval 1 week 2.5 hours")
	f.Add("1e400 days")
	f.Fuzz(func(t *testing.T, text string) {
		if d, _ := delta.ParseInterval(text); d < 0 {
			t.Errorf("%q is %s", text, d)
		}
	})
}
