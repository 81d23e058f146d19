package alter_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"deltafs/delta"
	"deltafs/delta/alter"
	"deltafs/delta/column/columntest"
	"deltafs/delta/deltatest"
	"deltafs/delta/fault"
	"deltafs/delta/store/storetest"
)

type set = map[string]string

func same[T any](t *testing.T, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func refused(t *testing.T, err error, want string) {
	t.Helper()
	if _, kinded := errors.AsType[fault.Kind](err); !kinded || !strings.Contains(err.Error(), want) {
		t.Errorf("got  %v\nwant %s", err, want)
	}
}

func TestCreateChoosesTheOldestProtocol(t *testing.T) {
	for _, c := range []struct{ ddl, property, want string }{
		{"a INT NOT NULL", "owner=sales", "{1 2 [] []}"},
		{"a INT", "delta.enableChangeDataFeed=TRUE", "{1 4 [] []}"},
		{"a INT", "delta.enableDeletionVectors=false", "{1 2 [] []}"},
		{"`a b` INT", "delta.columnMapping.mode=id", "{2 5 [] []}"},
		{"a INT", "delta.minWriterVersion=7", "{1 7 [] [appendOnly invariants]}"},
		{"a INT", "delta.enableRowTracking=true", "{1 7 [] [appendOnly domainMetadata invariants rowTracking]}"},
		{"a INT DEFAULT 1", "delta.enableChangeDataFeed=true", "{1 7 [] [allowColumnDefaults appendOnly invariants changeDataFeed]}"},
		{"a ARRAY<TIMESTAMP_NTZ>", "delta.columnMapping.mode=name", "{3 7 [timestampNtz columnMapping] [appendOnly invariants timestampNtz columnMapping]}"},
		{"a INT", "delta.feature.V2CHECKPOINT=supported", "{3 7 [v2Checkpoint] [appendOnly invariants v2Checkpoint]}"},
	} {
		same(t, c.want, fmt.Sprint(deltatest.New(t, c.ddl, c.property).Snapshot().Protocol))
	}
}

func TestPropertiesAreStoredAsEveryEngineReadsThem(t *testing.T) {
	table := deltatest.New(t, "a INT", "DELTA.APPENDONLY=True", "delta.logRetentionDuration=60 Days", "delta.targetFileSize=1mb", "Team=a=b")
	same(t, set{"delta.appendOnly": "true", "delta.logRetentionDuration": "interval 60 days", "delta.targetFileSize": "1048576", "Team": "a=b"},
		table.Snapshot().Metadata.Configuration)
}

func TestCreateRefuses(t *testing.T) {
	for want, c := range map[string]struct {
		ddl   string
		table alter.Table
	}{
		"partition column q is not among":   {"a INT", alter.Table{PartitionBy: []string{"q"}}},
		"needs a column besides":            {"a INT", alter.Table{PartitionBy: []string{"A"}}},
		"is named twice":                    {"a INT, b INT, c INT", alter.Table{PartitionBy: []string{"a", "A"}}},
		"can't partition":                   {"a ARRAY<INT>, b INT", alter.Table{PartitionBy: []string{"a"}}},
		"delta.columnMapping.mode=name":     {"s STRUCT<`a b`: INT>", alter.Table{}},
		"its type is unknown":               {"a VOID", alter.Table{}},
		"generated column b":                {"a INT, b INT GENERATED ALWAYS AS (c + 1)", alter.Table{}},
		"the default of column a":           {"a INT DEFAULT b, b INT", alter.Table{}},
		"constraint odd":                    {"a INT", alter.Table{Checks: set{"odd": "a + 1"}}},
		"a column named _change_type":       {"_change_type STRING", alter.Table{Properties: set{"delta.enableChangeDataFeed": "true"}}},
		"doesn't know the property":         {"a INT", alter.Table{Properties: set{"delta.apendOnly": "true"}}},
		"expected true or false":            {"a INT", alter.Table{Properties: set{"delta.appendOnly": "yes"}}},
		"not months":                        {"a INT", alter.Table{Properties: set{"delta.logRetentionDuration": "interval 1 month"}}},
		"the table feature icebergCompatV2": {"a INT", alter.Table{Properties: set{"delta.enableIcebergCompatV2": "true"}}},
		"the table feature catalogManaged":  {"a INT", alter.Table{Properties: set{"delta.feature.catalogManaged": "supported"}}},
		"can't be changed by hand":          {"a INT", alter.Table{Properties: set{"delta.columnMapping.maxColumnId": "0"}}},
		"names b, which is not a column":    {"a INT", alter.Table{Properties: set{"delta.dataSkippingStatsColumns": "a,b"}}},
	} {
		st := storetest.Temp(t)
		c.table.Schema = columntest.Schema(t, c.ddl)
		refused(t, alter.Create(t.Context(), st, c.table, delta.CommitOptions{}), want)
	}
	table := deltatest.New(t, "a INT")
	if err := alter.Create(t.Context(), table.Store(), alter.Table{Schema: table.Snapshot().Schema}, delta.CommitOptions{}); !errors.Is(err, fault.Exists) {
		t.Errorf("creating a table twice: %v", err)
	}
}

func TestAlterRefusesAndCommitsNothing(t *testing.T) {
	table := deltatest.New(t, "a INT, b INT, p INT", "p")
	table.Append([]any{1, nil, 1}, []any{2, 5, 2})
	table.Alter(alter.Changes{AddChecks: set{"Positive": "a > 0"}})
	mapped := set{"delta.columnMapping.mode": "name"}
	for want, changes := range map[string]alter.Changes{
		"nothing to alter":                   {},
		"false or null for 1 of":             {AddChecks: set{"c": "b > 0"}},
		"false or null for 2 of":             {AddChecks: set{"c": "p > 2"}},
		"in a second alter":                  {AddColumns: columntest.Schema(t, "c INT").Fields, AddChecks: set{"c": "c IS NULL"}},
		"already exists":                     {AddChecks: set{"POSITIVE": "a > -1"}},
		"no constraint other":                {DropChecks: []string{"other"}},
		"use --add-check":                    {Set: set{"delta.constraints.c": "b > 0"}},
		"no property owner":                  {Unset: []string{"owner"}},
		"from none to id":                    {Set: set{"delta.columnMapping.mode": "id"}},
		"can't be NOT NULL":                  {AddColumns: columntest.Schema(t, "c INT NOT NULL").Fields},
		"have the same name":                 {AddColumns: columntest.Schema(t, "B INT").Fields},
		"needs column mapping":               {DropColumns: []string{"b"}},
		"partitions the table":               {Set: mapped, DropColumns: []string{"p"}},
		"while the table has the rule a > 0": {Set: mapped, RenameColumns: set{"a": "z"}},
	} {
		_, err := alter.Alter(t.Context(), table.Table, changes, delta.CommitOptions{})
		refused(t, err, want)
	}
	same(t, 2, table.Snapshot().Version)
}

func TestTurningOnColumnMappingKeepsTheRows(t *testing.T) {
	table := deltatest.New(t, "a INT, b INT, s ARRAY<STRUCT<x: INT>>, p INT", "p")
	table.Append([]any{1, 2, []any{[]any{3}}, 4})
	table.Alter(alter.Changes{
		Set: set{"delta.columnMapping.mode": "name"}, DropColumns: []string{"b"}, RenameColumns: set{"a": "first one", "p": "part"},
		AddColumns: columntest.Schema(t, "b INT").Fields,
	})
	s := table.Append([]any{5, nil, 4, 6})
	same(t, []string{"first one", "s", "part", "b"}, s.Schema.Names())
	same(t, "6", s.Metadata.Configuration["delta.columnMapping.maxColumnId"])
	same(t, columntest.Sorted(columntest.Rows(columntest.Batch(t, s.Schema, [][]any{{1, []any{[]any{3}}, 4, nil}, {5, nil, 4, 6}}))), table.Rows())

	_, err := alter.Alter(t.Context(), table.Table, alter.Changes{Unset: []string{"delta.columnMapping.mode"}}, delta.CommitOptions{})
	refused(t, err, "from name to none")
}

func TestAClusteringColumnMustStay(t *testing.T) {
	table := deltatest.New(t, "a INT, b INT", "delta.feature.domainMetadata=supported")
	txn, err := table.Begin(t.Context(), delta.CommitOptions{})
	if err != nil {
		t.Fatal(err)
	}
	txn.SetDomain(delta.Domain{Domain: "delta.clustering", Configuration: `{"clusteringColumns":[["b"]]}`})
	if _, err := txn.Commit(t.Context(), delta.Operation{Name: "CLUSTER BY"}); err != nil {
		t.Fatal(err)
	}
	table.Alter(alter.Changes{Set: set{"delta.columnMapping.mode": "name"}, RenameColumns: set{"b": "c d"}})
	for _, changes := range []alter.Changes{{DropColumns: []string{"c d"}}, {Set: set{"delta.dataSkippingNumIndexedCols": "1"}}} {
		_, err := alter.Alter(t.Context(), table.Table, changes, delta.CommitOptions{})
		refused(t, err, "clustered by column `c d`")
	}
}

func TestTurningOnRowTrackingNumbersExistingRows(t *testing.T) {
	table := deltatest.New(t, "a INT")
	table.Append([]any{1}, []any{2})
	rows := deltatest.Rows(t, table.Append([]any{3}, []any{4}))
	table.Alter(alter.Changes{Set: set{"delta.enableRowTracking": "true", "delta.enableInCommitTimestamps": "true"}})
	same(t, rows, table.Rows())
	s := table.Append([]any{5})
	same(t, "3", s.Metadata.Configuration["delta.inCommitTimestampEnablementVersion"])
	bases := map[int64]bool{}
	for f := range s.Files() {
		add, err := s.Add(t.Context(), f)
		if err != nil || add.BaseRowID == nil {
			t.Fatal(add, err)
		}
		bases[*add.BaseRowID] = true
	}
	same(t, map[int64]bool{0: true, 2: true, 4: true}, bases)
}

func TestANewConstraintConflictsWithRowsItHasNotSeen(t *testing.T) {
	table := deltatest.New(t, "a INT")
	table.Append([]any{-1})
	_, err := alter.Alter(t.Context(), table.Table, alter.Changes{AddChecks: set{"c": "a > 0"}}, delta.CommitOptions{ReadVersion: new(int64(0))})
	if !errors.Is(err, fault.Conflict) {
		t.Errorf("got %v", err)
	}
}
