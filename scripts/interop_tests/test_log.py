"""Checkpoints, statistics and vacuum, as Spark and delta-rs see them."""

import datetime as dt
import json
import os
import time
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake

from harness import deltafs
from harness.rows import delta_rs, multiset, spark_delta

PARTITIONS = ["10:00", "a%3Ab", "a b+c", "x/y", "广东", None]
KINDS = {
    "classic": [],
    "parsed statistics": ["delta.checkpoint.writeStatsAsJson=false", "delta.checkpoint.writeStatsAsStruct=true"],
    "v2": [
        "delta.checkpointPolicy=v2",
        "delta.enableDeletionVectors=true",
        "delta.enableRowTracking=true",
        "delta.enableInCommitTimestamps=true",
        "delta.columnMapping.mode=name",
    ],
}


def orders(first):
    ids = range(first, first + 12)
    return pa.table({"id": pa.array(ids, pa.int64()), "p": [PARTITIONS[i % len(PARTITIONS)] for i in ids]})


def commit(table, rows, *flags):
    file = table.parent / "input.parquet"
    pq.write_table(rows, file)
    return deltafs.report("commit", table, file, *flags)


def keep_only_checkpoint(table):
    version = deltafs.report("checkpoint", table)["version"]
    for file in (table / "_delta_log").glob("0*"):
        if int(file.name[:20]) < version:
            file.unlink()


@pytest.mark.parametrize("kind", KINDS)
def test_peers_read_and_write_on_our_checkpoint(kind, tmp_path, spark):
    table = tmp_path / "t"
    settings = [word for setting in KINDS[kind] for word in ("--set", setting)]
    deltafs.run("create", table, "--schema", "id BIGINT, p STRING", "--partition-by", "p", *settings)
    commit(table, orders(0), "--txn", "loader:7")
    commit(table, orders(12))
    deltafs.run("delete", table, "--where", "id = 3")
    keep_only_checkpoint(table)

    want = pa.concat_tables([orders(0), orders(12)]).filter(pa.array([i != 3 for i in range(24)]))
    assert multiset(delta_rs(table)) == multiset(spark_delta(spark, table)) == multiset(want)
    assert DeltaTable(table).transaction_version("loader") == 7
    assert len(DeltaTable(table).file_uris(file_pruning_predicate="id >= 12")) == len(PARTITIONS)
    if kind != "parsed statistics":  # Which Delta 4.0 for Spark doesn't read.
        assert len(spark.read.format("delta").load(str(table)).where("id >= 12").inputFiles()) == len(PARTITIONS)

    spark.sql(f"INSERT INTO delta.`{table}` VALUES (100, 'x/y')")
    if kind == "v2":
        ids = spark.sql(f"SELECT count(DISTINCT _metadata.row_id) FROM delta.`{table}`").first()[0]
        assert ids == 24
    else:
        write_deltalake(table, orders(200), mode="append")
        DeltaTable(table).create_checkpoint()
    assert deltafs.report("describe", table)["rows"] == delta_rs(table).num_rows


def test_a_large_checkpoint_by_delta_rs_is_carried_forward(tmp_path, spark):
    table = tmp_path / "t"
    deltafs.run("create", table, "--schema", "id BIGINT, p STRING", "--partition-by", "p")

    def add(n, rows=1):
        stats = json.dumps({"numRecords": rows})
        values = {"p": PARTITIONS[n % len(PARTITIONS)]}
        fields = {"partitionValues": values, "size": n + 1, "modificationTime": n, "stats": stats}
        return {"add": {"path": f"{n}.parquet", "dataChange": True, **fields}}

    def remove(n):
        return {"remove": {"path": f"{n}.parquet", "dataChange": True, "deletionTimestamp": int(time.time() * 1000)}}

    def log(version, actions):
        (table / "_delta_log" / f"{version:020}.json").write_text("".join(json.dumps(a) + "\n" for a in actions))

    log(1, map(add, range(50_000)))
    log(2, [remove(7)])
    DeltaTable(table).create_checkpoint()
    log(3, [*map(remove, range(10_000, 30_000)), add(5, rows=9), add(50_000)])
    want = pa.table(DeltaTable(table).get_add_actions(flatten=True))
    keep_only_checkpoint(table)

    assert want.num_rows == 30_000
    assert multiset(pa.table(DeltaTable(table).get_add_actions(flatten=True))) == multiset(want)
    assert spark.sql(f"DESCRIBE DETAIL delta.`{table}`").first()["numFiles"] == 30_000
    assert deltafs.report("describe", table)["rows"] == 30_008


def test_our_checkpoint_keeps_what_spark_wrote(tmp_path, spark):
    table = tmp_path / "t"
    properties = "'delta.enableDeletionVectors' = true, 'delta.checkpointInterval' = 2"
    spark.sql(f"CREATE TABLE delta.`{table}` (id BIGINT) USING delta CLUSTER BY (id) TBLPROPERTIES ({properties})")
    spark.sql(f"INSERT INTO delta.`{table}` SELECT id FROM range(0, 10, 1, 2)")
    spark.sql(f"DELETE FROM delta.`{table}` WHERE id = 1")
    spark.sql(f"DELETE FROM delta.`{table}` WHERE id >= 5")
    keep_only_checkpoint(table)
    copy = table.rename(tmp_path / "unseen")  # Spark remembers the log of a path.

    assert sorted(spark_delta(spark, copy)["id"].to_pylist()) == [0, 2, 3, 4]
    assert spark.sql(f"DESCRIBE DETAIL delta.`{copy}`").first()["clusteringColumns"] == ["id"]
    assert DeltaTable(copy).get_add_actions().num_rows == deltafs.report("describe", copy)["files"] == 1


def test_peers_never_skip_a_matching_file(tmp_path, spark):
    table, long = tmp_path / "t", "x" * 32
    moment = dt.datetime(2024, 6, 2, 10, 0, 0, 123456, dt.UTC)
    rows = pa.table(
        {
            "s": [long + "a", long + "😀"],
            "f": [1.0, float("nan")],
            "g": pa.array([1.1, -0.0], pa.float32()),
            "d": pa.array(
                [Decimal("12345678901234567890.01"), Decimal("12345678901234567890.03")], pa.decimal128(30, 2)
            ),
            "t": [moment, moment + dt.timedelta(microseconds=1)],
            "n": [{"k": 2**53 + 1}, {"k": 2**53 + 3}],
        }
    )
    deltafs.run(
        "create", table, "--schema", "s STRING, f DOUBLE, g FLOAT, d DECIMAL(30,2), t TIMESTAMP, n STRUCT<k: BIGINT>"
    )
    commit(table, rows)
    keep_only_checkpoint(table)
    for where in [
        f"s = '{long}😀'",
        "f > 2",
        "g >= CAST(1.1 AS FLOAT)",
        "d = CAST('12345678901234567890.03' AS DECIMAL(30,2))",
        "t > CAST('2024-06-02T10:00:00.123456Z' AS TIMESTAMP)",
        f"n.k = {2**53 + 3}",
    ]:
        assert (delta_rs(table, where=where).num_rows, spark_delta(spark, table, where=where).num_rows) == (1, 1), where


def test_vacuum_of_a_table_by_delta_rs(tmp_path):
    table, long_ago = tmp_path / "t", time.time() - 40 * 86_400
    for first in 0, 12, 24:
        write_deltalake(table, orders(first), mode="overwrite", partition_by=["p"])
    DeltaTable(table).create_checkpoint()
    write_deltalake(table, orders(36), mode="append")
    for version in range(3):
        os.utime(table / "_delta_log" / f"{version:020}.json", (long_ago + version, long_ago + version))

    report = deltafs.report("vacuum", table, "--retain", "0", "--force")
    assert (report["log_files"], report["lost_versions"]) == (2, [{"first": 0, "last": 1}])
    assert len(list(table.glob("p=*/*"))) == 2 * len(PARTITIONS)
    assert multiset(delta_rs(table, 2)) == multiset(orders(24))
    assert multiset(delta_rs(table)) == multiset(orders(24)) + multiset(orders(36))
    assert json.loads((table / "_delta_log/_last_checkpoint").read_text())["version"] == 2
