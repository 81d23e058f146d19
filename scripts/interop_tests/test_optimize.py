"""Optimize, judged by delta-rs and Spark."""

import json
import shutil

import pytest
from deltalake import DeltaTable, write_deltalake

from benchmarks import inputs
from harness import deltafs, rows


def test_z_order_skips_as_many_files_as_delta_rs(tmp_path):
    ours, theirs = tmp_path / "ours", tmp_path / "theirs"
    for i in range(8):
        write_deltalake(ours, inputs.generate("orders", 40_000, i * 40_000), mode="append")
    shutil.copytree(ours, theirs)
    target = sum(file.stat().st_size for file in ours.glob("*.parquet")) // 12
    where = "province = 'GD' and channel = 'live'"
    wanted = rows.multiset(rows.delta_rs(ours, where=where))

    deltafs.run("optimize", ours, "--zorder-by", "province,channel", "--target-size", target)
    DeltaTable(theirs).optimize.z_order(["province", "channel"], target_size=target)

    found, peer = (deltafs.report("describe", table, "--where", where)["where"] for table in (ours, theirs))
    assert found["files_skipped"] >= peer["files_skipped"] > 0
    assert found["bytes_read"] <= peer["bytes_read"]
    assert rows.multiset(rows.delta_rs(ours, where=where)) == wanted


def tracked_rows(spark, table):
    """Row ids and commit versions are among what is hashed."""
    query = f"SELECT count(*), sum(hash(*, _metadata.row_id, _metadata.row_commit_version)) FROM delta.`{table}`"
    return spark.sql(query).collect()


@pytest.mark.parametrize("flags", [[], ["--zorder-by", "n,time", "--target-size", "256KiB"]], ids=["merge", "z-order"])
def test_spark_sees_the_same_rows_and_ids(tmp_path, spark, flags):
    table = f"delta.`{tmp_path}`"
    spark.sql(f"""
        CREATE TABLE {table} (id BIGINT NOT NULL, n INT, time TIMESTAMP, tags ARRAY<STRING>) USING delta
        TBLPROPERTIES (delta.enableRowTracking = true, delta.enableDeletionVectors = true,
                       delta.enableChangeDataFeed = true, delta.columnMapping.mode = 'id')""")
    for first, end in [(0, 100_000), (100_000, 100_100)]:
        values = "id, id % 97, timestamp_seconds(id * 7919 % 1000), array(string(id % 5))"
        spark.sql(f"INSERT INTO {table} SELECT {values} FROM range({first}, {end}, 1, 1)")
    spark.sql(f"UPDATE {table} SET n = -1 WHERE id = 100050")
    before = tracked_rows(spark, tmp_path)

    result = deltafs.report("optimize", tmp_path, *flags)

    assert (result["deletion_vectors_removed"], result["rows_copied"]) == (1, 0 if flags else 100_000)
    assert tracked_rows(spark, tmp_path) == before
    assert spark.sql(f"FROM table_changes('{table}', {result['version']}) SELECT *").count() == 0
    assert rows.delta_rs(tmp_path, where="n = -1")["id"].to_pylist() == [100050]


def test_a_clustered_table_leaves_sparks_clustered_files_alone(tmp_path, spark):
    table = f"delta.`{tmp_path}`"
    spark.sql(f"CREATE TABLE {table} (a BIGINT, b BIGINT) USING delta CLUSTER BY (a, b)")
    insert = f"INSERT INTO {table} SELECT id % 100, id FROM range(0, 1000, 1, 2)"
    spark.sql(insert)
    spark.sql(f"OPTIMIZE {table}")
    spark.sql(insert)

    assert "clustering columns" in deltafs.attempt("optimize", tmp_path, "--zorder-by", "a").stderr
    result = deltafs.report("optimize", tmp_path)

    assert (result["zorder_by"], result["files_removed"], result["rows"]) == (["a", "b"], 2, 1000)
    commit = (tmp_path / "_delta_log" / f"{result['version']:020}.json").read_text().splitlines()
    assert {a["add"]["clusteringProvider"] for a in map(json.loads, commit) if "add" in a} == {"deltafs-zorder"}
    assert spark.sql(f"SELECT count(*), sum(b) FROM {table}").collect()[0] == (2000, 999_000)


def test_sparks_legacy_formats_keep_their_meaning(tmp_path, spark):
    legacy = {"datetimeRebaseModeInWrite": "LEGACY", "int96RebaseModeInWrite": "LEGACY", "writeLegacyFormat": "true"}
    days = ["0001-01-01", "1000-03-01", "1500-02-28", "1582-10-04", "1582-10-15", "1899-12-31", "2024-06-01"]
    values = "date(d) d, timestamp(d || ' 12:34:56.789') t, array(1, 2) l, array(struct(1 x)) s, map('k', -1.5) m"
    for name, value in legacy.items():
        spark.conf.set(f"spark.sql.parquet.{name}", value)
    try:
        spark.sql(f"CREATE TABLE delta.`{tmp_path}` USING delta AS SELECT {values} FROM explode(array{(*days,)}) x(d)")
    finally:
        for name in legacy:
            spark.conf.unset(f"spark.sql.parquet.{name}")
    query = f"SELECT string(struct(*)) FROM delta.`{tmp_path}` ORDER BY d"
    before = spark.sql(query).collect()

    assert deltafs.report("optimize", tmp_path, "--zorder-by", "d")["committed"]

    assert spark.sql(query).collect() == before
    assert sorted(map(str, rows.delta_rs(tmp_path)["d"].to_pylist())) == days
