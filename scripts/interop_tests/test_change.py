"""Expressions, transactions and row changes, judged by Spark, delta-rs and DuckDB."""

import contextlib
import datetime as dt
import itertools
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.errors import PySparkException

from harness import deltafs
from harness.rows import delta_rs, multiset, spark_delta

CASES = Path(__file__).parents[2] / "delta/expr/testdata/cases.txt"
ONE_ROW = """
    SELECT 7 AS i, CAST(NULL AS INT) AS n, 9223372036854775807 AS l, 1.1F AS f, double('NaN') AS x,
        CAST(1234.56 AS DECIMAL(12,2)) AS m, 12345678901234567890.123456789012345678 AS w, '广东 gd' AS s,
        DATE '2024-02-29' AS d, TIMESTAMP '2024-06-02 09:08:07.123456' AS ts,
        named_struct('a', 1, 'b', CAST(NULL AS STRING)) AS r, array(3, NULL, 5) AS a, map('k', 'v') AS kv
"""


def test_spark_gives_the_results_that_the_go_tests_expect(spark):
    cases = dict(line.split(" => ") for line in CASES.read_text().splitlines() if " => " in line)
    row = spark.sql(ONE_ROW)
    good = [text for text, want in cases.items() if want != "error"]
    types = [field.dataType.jsonValue() for field in row.selectExpr(*good).schema]
    values = row.selectExpr(*(f"coalesce(CAST(({text}\n) AS STRING), 'NULL')" for text in good)).first()
    found = {text: f"{kind} {value}" for text, kind, value in zip(good, types, values, strict=True)}
    for text in cases.keys() - found.keys():
        try:
            found[text] = str(row.selectExpr(text).first())
        except PySparkException:
            found[text] = "error"
    assert {text: found[text] for text in cases if found[text] != cases[text]} == {}


ORDERS = pa.schema(
    [
        ("order_id", pa.string()),
        ("status", pa.string()),
        ("province", pa.string()),
        ("channel", pa.string()),
        ("order_amt", pa.decimal128(12, 2)),
        ("dt", pa.date32()),
    ]
)
DDL = "order_id STRING NOT NULL, status STRING, province STRING, channel STRING, order_amt DECIMAL(12,2), dt DATE"
DAYS = [dt.date(2024, 6, 1), dt.date(2024, 6, 2)]


def orders(batch, count=20):
    return [
        {
            "order_id": f"{batch}-{i}",
            "status": "created",
            "province": ["GD", "JS", "广东", None][i % 4],
            "channel": ["app", "live", "web"][i % 3],
            "order_amt": Decimal(i * 101) / 100,
            "dt": DAYS[i // 10 % 2],
        }
        for i in range(count)
    ]


def as_table(rows):
    return pa.Table.from_pylist(list(rows), ORDERS)


def change_feed(spark, table, version):
    feed = spark.sql(f"SELECT * FROM table_changes('delta.`{table}`', {version}, {version})")
    return multiset(feed.drop("_commit_version", "_commit_timestamp").toArrow())


def changes(**rows_by_kind):
    tables = ((kind, as_table(rows)) for kind, rows in rows_by_kind.items())
    return sum((multiset(t.append_column("_change_type", pa.repeat(kind, len(t)))) for kind, t in tables), Counter())


@contextlib.contextmanager
def appending(mounts):
    """Has a writer on each mount append batches until the block ends. Yields the rows acknowledged so far,
    and a function that waits out the writers' first burst, which is enough to set off auto-compaction."""
    stop, steady, appended = threading.Event(), threading.Semaphore(0), []

    def write(number, mount):
        for n in itertools.count():
            rows = orders(f"w{number}.{n}")
            pq.write_table(as_table(rows), mount / f"@append/{number}-{n}.parquet")
            appended.extend(rows)
            if n == 9:
                steady.release()
            if stop.wait(0.01 if n < 9 else 1):
                return

    with ThreadPoolExecutor(len(mounts)) as pool:
        writers = [pool.submit(write, number, mount) for number, mount in enumerate(mounts)]
        try:
            yield appended, lambda: all(steady.acquire(timeout=120) for _ in mounts)
        finally:
            stop.set()
        for writer in writers:
            writer.result()


def test_a_day_in_the_life_of_an_orders_table(spark, mount, tmp_path):
    table = tmp_path / "orders"
    properties = ["--set", "delta.autoOptimize.autoCompact=true", "--set", "delta.enableChangeDataFeed=true"]
    deltafs.run("create", table, "--schema", DDL, "--partition-by", "dt", *properties)
    ours, other = mount(table), mount(table)
    model = {row["order_id"]: row for row in orders("base", 400)}
    pq.write_table(as_table(model.values()), ours / "@append/base.parquet")
    steps = {}  # The rows, other than the writers', that each step's version must have.
    feeds = {}

    def step(result):
        steps[result["version"]] = multiset(as_table(model.values()))
        return result["version"]

    with appending([ours, other] * 3) as (appended, burst_over):
        for status, ids in [("paid", range(0, 400, 3)), ("shipped", range(0, 400, 12))]:
            before = [model[f"base-{i}"] for i in ids]
            after = [row | {"status": status} for row in before]
            new = orders(status, 3)
            pq.write_table(as_table(after + new), ours / f"@staging/{status}.parquet")
            model |= {row["order_id"]: row for row in after + new}
            version = step(ours.control("commit", f"{status}.parquet --mode upsert --key order_id"))
            feeds[version] = changes(update_preimage=before, update_postimage=after, insert=new)

        # Z-order and auto-compaction want the same files, and as in Spark one of them must lose.
        assert burst_over()
        step(ours.control("optimize", "--where \"dt >= '2024-06-02'\" --zorder-by province,channel"))

        kept, lost = dict(model), [row for row in model.values() if row["status"] == "paid"]
        model = {key: row for key, row in model.items() if row["status"] != "paid"}
        mistake = step(ours.control("delete", "--where \"status <> 'created' AND status <> 'shipped'\""))
        feeds[mistake] = changes(delete=lost)

        model = kept
        feeds[step(ours.control("restore", f"--undo {mistake}"))] = changes(insert=lost)

    # A full restore would drop what the writers had added since, so it waits for them.
    everything = multiset(as_table([*model.values(), *appended]))
    last = deltafs.report("history", table)[0]["version"]
    ours.control("delete", "--where \"province = 'GD'\"")
    restored = step(ours.control("restore", f"--version {last}"))

    for version, want in steps.items():
        rows = spark_delta(spark, table, version)
        assert multiset(rows) == multiset(delta_rs(table, version))
        assert multiset(as_table(r for r in rows.to_pylist() if not r["order_id"].startswith("w"))) == want
    for version, want in feeds.items():
        assert change_feed(spark, table, version) == want

    assert ours.control("vacuum", "--retain 0s --force")["files"] > 0
    assert multiset(spark_delta(spark, table)) == multiset(delta_rs(table)) == everything
    assert multiset(pq.read_table(ours / f"@v/{restored}.parquet")) == everything

    history = {entry.version: entry for entry in spark.sql(f"DESCRIBE HISTORY delta.`{table}`").collect()}
    assert history[mistake].operation == "DELETE"
    assert history[mistake].operationMetrics["numDeletedRows"] == str(len(lost))
    assert any(entry.operationParameters.get("auto") == "true" for entry in history.values())


def test_spark_and_deltafs_take_turns_on_a_table_with_every_feature(spark, tmp_path):
    table = tmp_path / "orders"
    name = f"delta.`{table}`"
    features = ["enableDeletionVectors", "enableChangeDataFeed", "enableRowTracking", "enableInCommitTimestamps"]
    properties = ", ".join(["'delta.columnMapping.mode' = 'name'", *(f"'delta.{f}' = 'true'" for f in features)])
    spark.sql(f"CREATE TABLE {name} ({DDL}) USING delta TBLPROPERTIES ({properties})")
    rows = orders("o", 12)
    pq.write_table(as_table(rows), tmp_path / "rows.parquet")
    spark.sql(f"INSERT INTO {name} SELECT * FROM parquet.`{tmp_path / 'rows.parquet'}`")

    def identities():
        found = spark.sql(f"SELECT order_id, _metadata.row_id, _metadata.row_commit_version FROM {name}").collect()
        return {key: (row_id, version) for key, row_id, version in found}

    first = identities()
    assert deltafs.report("delete", table, "--where", "order_id = 'o-0'")["deletion_vectors"] == 1
    deltafs.run("update", table, "--where", "order_id = 'o-1'", "--set", "order_amt = order_amt / 3")
    spark.sql(f"DELETE FROM {name} WHERE order_id = 'o-2'")
    deltafs.run("alter", table, "--set", "delta.enableDeletionVectors=false")
    paid, new = rows[3] | {"status": "paid"}, orders("new", 1)
    pq.write_table(as_table([paid, *new]), tmp_path / "changes.parquet")
    upsert = deltafs.report("commit", table, tmp_path / "changes.parquet", "--mode", "upsert", "--key", "order_id")
    assert (upsert["version"], upsert["rows_copied"]) == (6, 8)

    third = rows[1] | {"order_amt": Decimal("0.34")}
    want = multiset(as_table([third, paid, *rows[4:], *new]))
    assert multiset(spark_delta(spark, table)) == multiset(delta_rs(table)) == want
    assert change_feed(spark, table, 2) == changes(delete=rows[:1])
    assert change_feed(spark, table, 3) == changes(update_preimage=[rows[1]], update_postimage=[third])
    assert change_feed(spark, table, 6) == changes(update_preimage=[rows[3]], update_postimage=[paid], insert=new)

    now = identities()
    row_id, version = now.pop("new-0")
    assert version == 6
    assert row_id not in {row_id for row_id, _ in first.values()}
    del first["o-0"], first["o-2"]
    assert now == first | {"o-1": (first["o-1"][0], 3), "o-3": (first["o-3"][0], 6)}


@pytest.mark.parametrize(
    "where",
    [
        "province <> 'GD'",
        "NOT (province IN ('GD', NULL) OR order_amt BETWEEN 2 AND 9.09)",
        "dt > '2024-06-01' AND channel LIKE '_i%' OR province IS NULL",
        "CASE WHEN order_amt > 0 THEN 10 / order_amt > 2 END",
    ],
)
def test_delete_takes_the_rows_that_duckdb_selects(duck, tmp_path, where):
    table, rows = tmp_path / "orders", as_table(orders("o", 40))
    pq.write_table(rows, tmp_path / "rows.parquet")
    deltafs.run("create", table, "--schema", DDL, "--partition-by", "dt")
    deltafs.run("commit", table, tmp_path / "rows.parquet")
    deltafs.run("delete", table, "--where", where)
    duck.register("orders", rows)
    assert multiset(delta_rs(table)) == multiset(pa.table(duck.sql(f"FROM orders WHERE ({where}) IS NOT TRUE").arrow()))
