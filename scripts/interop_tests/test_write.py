"""Spark and delta-rs read what deltafs writes, and write on top of it; deltafs reads what other tools write."""

import datetime as dt
import json
import math
from decimal import Decimal

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake

from harness import deltafs
from harness.rows import delta_rs, multiset, spark_delta

DDL = """id BIGINT NOT NULL, name STRING, score DOUBLE, amount DECIMAL(38,2), seen TIMESTAMP,
    home STRUCT<city: STRING, zip: INT>, tags ARRAY<STRING>, region STRING"""
SCHEMA = pa.schema(
    [
        pa.field("id", pa.int64(), nullable=False),
        ("name", pa.string()),
        ("score", pa.float64()),
        ("amount", pa.decimal128(38, 2)),
        ("seen", pa.timestamp("us", "UTC")),
        ("home", pa.struct([("city", pa.string()), ("zip", pa.int32())])),
        ("tags", pa.list_(pa.string())),
        ("region", pa.string()),
    ]
)
LONG = "x" * 32
BIG = Decimal("123456789012345678901234567890.01")
SEEN = dt.datetime(2024, 6, 1, 10, 0, 0, 999, dt.UTC)
ROWS = [
    (1, "a", 1.5, Decimal("1.10"), SEEN - dt.timedelta(days=1), {"city": "GZ", "zip": 510000}, ["x", None], "10:00"),
    (2, LONG + "zz", math.nan, BIG, SEEN, {"city": None, "zip": None}, [], "10:00"),
    (2**53 + 1, LONG + "广东", -0.0, None, None, None, None, "a%3Ab c+d/广东"),
    (4, None, None, Decimal("-0.01"), SEEN - dt.timedelta(days=9999), {"city": "SZ", "zip": 1}, ["y"], None),
]
# Each picks rows at the edge of a file's statistics.
FILTERS = {
    f"name = '{LONG}zz'": [1],
    f"name > '{LONG}zzz'": [2],
    "score > 100": [1],
    f"amount >= CAST('{BIG}' AS DECIMAL(38,2))": [1],
    "seen > CAST('2024-06-01 10:00:00.0005Z' AS TIMESTAMP)": [1],
    f"id > {2**53}": [2],
    "home.zip = 1": [3],
    "region = 'a%3Ab c+d/广东'": [2],
    "region IS NULL": [3],
}


def rows(*numbers):
    return pa.Table.from_pylist([dict(zip(SCHEMA.names, ROWS[n], strict=True)) for n in numbers], SCHEMA)


def commit(table, data, *flags):
    file = table.with_name("input.parquet")
    pq.write_table(data, file)
    return deltafs.report("commit", table, file, *flags)


def settings(*properties):
    return [flag for setting in properties for flag in ("--set", f"delta.{setting}")]


def drop_commits_before_checkpoint(table):
    """Leaves readers nothing but the checkpoint to go by."""
    log = table / "_delta_log"
    version = json.loads((log / "_last_checkpoint").read_text())["version"]
    for n in range(version):
        (log / f"{n:020}.json").unlink()


# The flags of create, and whether delta-rs can write to such a table.
KINDS = {
    "plain": ([], True),
    "partitioned": (["--partition-by", "region", "--add-check", "positive=id > 0", *settings("appendOnly=true")], True),
    "feed-and-vectors": (
        ["--partition-by", "region", *settings("enableChangeDataFeed=true", "enableDeletionVectors=true")],
        True,
    ),
    "names": (
        ["--partition-by", "region", *settings("columnMapping.mode=name", "checkpoint.writeStatsAsJson=false")],
        False,
    ),
    "ids-v2-tracked": (
        settings(
            "columnMapping.mode=id", "checkpointPolicy=v2", "enableRowTracking=true", "enableInCommitTimestamps=true"
        ),
        False,
    ),
}


@pytest.fixture(params=KINDS)
def kind(request, tmp_path):
    """A table with all the rows: some from before its checkpoint, some from after."""
    flags, delta_rs_writes = KINDS[request.param]
    table = tmp_path / "table"
    deltafs.run("create", table, "--schema", DDL, *flags, *settings("checkpointInterval=2"))
    for numbers in [(0, 1), (2,), (3,)]:
        commit(table, rows(*numbers))
    drop_commits_before_checkpoint(table)
    return table, delta_rs_writes


def exported(table):
    file = table.with_name("export.parquet")
    deltafs.run("export", table, file, "--force")
    return pq.read_table(file)


def test_delta_rs_reads_filters_and_appends(kind):
    table, writes = kind
    assert multiset(delta_rs(table)) == multiset(rows(0, 1, 2, 3))
    for where, numbers in FILTERS.items():
        assert multiset(delta_rs(table, where=where)) == multiset(rows(*numbers)), where
    if writes:
        write_deltalake(table, rows(0), mode="append")
        DeltaTable(table).create_checkpoint()
        commit(table, rows(3))
        assert multiset(delta_rs(table)) == multiset(exported(table)) == multiset(rows(0, 1, 2, 3, 0, 3))


def test_spark_reads_filters_and_appends(kind, spark):
    table, _ = kind
    assert multiset(spark_delta(spark, table)) == multiset(rows(0, 1, 2, 3))
    query = " UNION ALL ".join(
        f"SELECT {n} AS n, id FROM delta.`{table}` WHERE {where}" for n, where in enumerate(FILTERS)
    )
    found = sorted(map(tuple, spark.sql(query).collect()))
    assert found == [(n, ROWS[i][0]) for n, numbers in enumerate(FILTERS.values()) for i in numbers]
    spark.sql(f"INSERT INTO delta.`{table}` SELECT * FROM delta.`{table}` WHERE id = 1")
    commit(table, rows(3))
    assert multiset(spark_delta(spark, table)) == multiset(exported(table)) == multiset(rows(0, 1, 2, 3, 0, 3))


def commit_text(table, text, *flags):
    file = table.with_name("input.csv")
    file.write_text(text)
    return deltafs.attempt("commit", table, file, *flags)


def query(spark, table, columns):
    return sorted(map(tuple, spark.sql(f"SELECT {columns} FROM delta.`{table}`").collect()))


def test_spark_takes_turns_with_identities_defaults_and_generated_columns(spark, tmp_path):
    table = tmp_path / "table"
    ddl = """n BIGINT GENERATED ALWAYS AS IDENTITY (START WITH 5 INCREMENT BY 5), ts TIMESTAMP_NTZ,
        code VARCHAR(3) DEFAULT 'new', day DATE GENERATED ALWAYS AS (CAST(ts AS DATE))"""
    deltafs.run("create", table, "--schema", ddl, "--partition-by", "day")
    assert commit_text(table, "ts\n2024-06-01 10:00\n2024-06-02 10:00\n").returncode == 0
    spark.sql(f"INSERT INTO delta.`{table}` (ts) VALUES (TIMESTAMP_NTZ '2024-06-03 10:00:00')")
    assert commit_text(table, "ts,code\n2024-06-04 10:00,old\n").returncode == 0
    assert query(spark, table, "n, code, dayofmonth(day)") == [
        (5, "new", 1),
        (10, "new", 2),
        (15, "new", 3),
        (20, "old", 4),
    ]


def test_appends_to_a_clustered_table_that_spark_made(spark, tmp_path):
    table = tmp_path / "table"
    spark.sql(f"""CREATE TABLE delta.`{table}` (id INT, code VARCHAR(3)) USING delta CLUSTER BY (id) TBLPROPERTIES (
        delta.enableDeletionVectors = true, delta.enableRowTracking = true, delta.enableChangeDataFeed = true)""")
    spark.sql(f"INSERT INTO delta.`{table}` VALUES (1, 'a'), (2, 'b'), (3, 'c')")
    assert "at most 3 characters" in commit_text(table, "id,code\n4,long\n").stderr
    assert commit_text(table, "id,code\n4,d\n5,e\n").returncode == 0
    spark.sql(f"DELETE FROM delta.`{table}` WHERE id = 4")
    assert query(spark, table, "_metadata.row_id, code") == [(0, "a"), (1, "b"), (2, "c"), (4, "e")]
    assert commit_text(table, "id,code\n6,f\n", "--mode", "overwrite").returncode == 0
    feed = spark.read.format("delta").options(readChangeFeed=True, startingVersion=4).load(str(table))
    assert sorted(map(tuple, feed.select("id", "_change_type").collect())) == [(n, "delete") for n in (1, 2, 3, 5)] + [
        (6, "insert")
    ]


def test_spark_follows_an_altered_table(spark, tmp_path):
    table = tmp_path / "table"
    write_deltalake(table, pa.table({"a": pa.array([1], pa.int32()), "b": ["old"], "p": [1]}), partition_by=["p"])
    features = settings(
        "columnMapping.mode=name", "enableTypeWidening=true", "enableRowTracking=true", "enableInCommitTimestamps=true"
    )
    deltafs.run(
        "alter", table, *features, "--drop-column", "b", "--rename-column", "p=part no", "--add-check", "positive=a > 0"
    )
    commit(table, pa.table({"a": [2**40], "b": [2.5], "part no": [2]}), "--merge-schema")
    spark.sql(f"INSERT INTO delta.`{table}` VALUES (3, 3, 3.5)")
    assert query(spark, table, "_metadata.row_id, a, `part no`, b") == [
        (0, 1, 1, None),
        (1, 2**40, 2, 2.5),
        (2, 3, 3, 3.5),
    ]
    with pytest.raises(Exception, match="positive"):
        spark.sql(f"INSERT INTO delta.`{table}` VALUES (-1, 3, 3.5)")


TOOLS_DDL = (
    "id BIGINT, small INT, kind STRING, seen TIMESTAMP, amount DECIMAL(12,2), tags ARRAY<STRING>, note STRING, day DATE"
)
TOOLS_ROWS = pa.table(
    {
        "id": [1, 2],
        "small": [200, None],
        "kind": ["a", "b"],
        "seen": [SEEN, None],
        "amount": [Decimal("0.10"), Decimal("19.99")],
        "tags": [[], None],
        "note": [None, None],
        "day": [dt.date(2024, 6, 1), None],
    }
)


@pytest.fixture
def tools_table(tmp_path):
    deltafs.run("create", tmp_path / "table", "--schema", TOOLS_DDL, "--partition-by", "day")
    return tmp_path / "table"


def test_parquet_from_pandas(tools_table, tmp_path):
    frame = pd.DataFrame(
        {
            "Kind": pd.Categorical(["a", "b"]),
            "ID": pd.array([1, 2], "uint64"),
            "small": [200, None],
            "seen": pd.to_datetime([SEEN.replace(tzinfo=None), None]).as_unit("ns"),
            "amount": [0.1, 19.99],
            "tags": [[], None],
            "note": [None, None],
            "day": pd.to_datetime(["2024-06-01", None]),
        },
        index=["x", "y"],
    )
    frame.to_parquet(tmp_path / "one.parquet")
    deltafs.run("commit", tools_table, tmp_path / "one.parquet")
    assert multiset(delta_rs(tools_table)) == multiset(TOOLS_ROWS)

    frame.to_parquet(tmp_path / "split", partition_cols=["day", "Kind"])
    deltafs.run("commit", tools_table, tmp_path / "split", "--mode", "overwrite")
    assert multiset(delta_rs(tools_table)) == multiset(TOOLS_ROWS)

    frame["seen"] += pd.Timedelta(1, "ns")
    frame.to_parquet(tmp_path / "fine.parquet")
    assert (
        'fine.parquet: row 1, column "seen"' in deltafs.attempt("commit", tools_table, tmp_path / "fine.parquet").stderr
    )


@pytest.mark.parametrize("options", ["", ", WRITE_PARTITION_COLUMNS", ", PARQUET_VERSION v2, COMPRESSION brotli"])
def test_parquet_from_duckdb(tools_table, tmp_path, duck, options):
    duck.register("input", TOOLS_ROWS)
    typed = "* REPLACE (id::UINTEGER AS id, small::UTINYINT AS small, kind::ENUM('a', 'b') AS kind)"
    duck.execute(f"COPY (SELECT {typed} FROM input) TO '{tmp_path}/out' (FORMAT parquet, PARTITION_BY day {options})")
    deltafs.run("commit", tools_table, tmp_path / "out")
    assert multiset(delta_rs(tools_table)) == multiset(TOOLS_ROWS)


def test_parquet_from_polars(tools_table, tmp_path):
    frame = pl.DataFrame(TOOLS_ROWS).cast({"id": pl.UInt16, "kind": pl.Categorical, "seen": pl.Datetime("ns", "UTC")})
    frame.write_parquet(tmp_path / "out", partition_by="day")
    deltafs.run("commit", tools_table, tmp_path / "out")
    assert multiset(delta_rs(tools_table)) == multiset(TOOLS_ROWS)


def test_parquet_from_spark(tools_table, tmp_path, spark):
    frame = spark.createDataFrame([tuple(row.values()) for row in TOOLS_ROWS.to_pylist()], TOOLS_DDL)
    frame.coalesce(1).write.partitionBy("day").parquet(str(tmp_path / "out"))
    deltafs.run("commit", tools_table, tmp_path / "out")
    assert multiset(delta_rs(tools_table)) == multiset(TOOLS_ROWS)
