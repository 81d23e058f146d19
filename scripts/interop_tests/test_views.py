"""Directories, one-file Parquet, filters and differences, judged by Spark, DuckDB, pandas and pyarrow."""

import datetime as dt
import json
import random
import subprocess
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, Schema, write_deltalake

from harness import deltafs
from harness.rows import multiset, spark_delta


def test_every_version_of_a_spark_table_reads_as_in_spark(spark, duck, mount, tmp_path):
    table = tmp_path / "orders"
    name = f"delta.`{table}`"
    common = "id, concat('r', id % 2), concat('n', id), timestamp_seconds(id * 4000), array(id, null)"
    for statement in [
        f"""CREATE TABLE {name} (id BIGINT, region STRING, note STRING, at TIMESTAMP, items ARRAY<BIGINT>,
                ship STRUCT<city: STRING, zip: INT>) USING delta PARTITIONED BY (region)
            TBLPROPERTIES ('delta.enableDeletionVectors' = true, 'delta.columnMapping.mode' = 'name')""",
        f"INSERT INTO {name} SELECT {common}, if(id % 5 = 0, null, struct('c', int(id))) FROM range(0, 200, 1, 1)",
        f"DELETE FROM {name} WHERE id % 7 = 0",
        f"ALTER TABLE {name} RENAME COLUMN note TO remark",
        f"ALTER TABLE {name} ADD COLUMNS (ship.floor INT, coupon STRING)",
        f"UPDATE {name} SET coupon = 'x', ship.floor = 3 WHERE id % 11 = 1",
    ]:
        spark.sql(statement)

    mnt = mount(table)
    previous = None
    for version in range(6):
        want = spark_delta(spark, table, version)
        served = mnt / f"@v/{version}"
        assert multiset(pq.read_table(f"{served}.parquet")) == multiset(want)
        assert multiset(spark.read.parquet(f"{served}.parquet").toArrow()) == multiset(want)
        if version == 0:
            assert list(served.iterdir()) == []
            continue
        copied, untarred = tmp_path / f"copy{version}", tmp_path / f"tar{version}"
        untarred.mkdir()
        subprocess.run(["cp", "-r", served, copied], check=True)
        subprocess.run(f"set -o pipefail; tar -C {served} -c . | tar -C {untarred} -x", **BASH)
        for directory in served, copied, untarred:
            frame = pd.read_parquet(directory, dtype_backend="pyarrow")
            by_duckdb = duck.sql(f"FROM '{directory}/*/*.parquet'").to_arrow_table()
            assert multiset(pa.Table.from_pandas(frame)) == multiset(want)
            assert multiset(by_duckdb) == multiset(want)
            assert multiset(spark.read.parquet(str(directory)).toArrow()) == multiset(want)

        changed = {side: pq.read_table(mnt / f"@diff/{version}/{side}.parquet") for side in ("added", "removed")}
        if previous is not None and previous.column_names == want.column_names:
            assert multiset(changed["added"]) == multiset(want) - multiset(previous)
            assert multiset(changed["removed"]) == multiset(previous) - multiset(want)
        elif previous is not None:
            assert [rows.num_rows for rows in changed.values()] == [0, 0]
        previous = want

    # Spark reads what an undo and a restore commit, and its deletion vectors come back.
    deltafs.run("restore", table, "--undo", 5)
    assert multiset(spark_delta(spark, table)) == multiset(spark_delta(spark, table, 4))
    deltafs.run("restore", table, "--version", 2)
    assert multiset(spark_delta(spark, table)) == multiset(spark_delta(spark, table, 2))


BASH = {"shell": True, "executable": "bash", "check": True}
LONG = "x" * 80  # Past the length at which writers cut strings in statistics.
START = dt.datetime(2024, 6, 1, tzinfo=dt.UTC)
COLUMNS = {
    "part": (pa.string(), ["a", "b c", "00123", None]),
    "n": (pa.int64(), [None, -(2**62), -1, 0, 1, 2, 7, 2**53 + 1]),
    "f": (pa.float64(), [None, float("nan"), float("inf"), -1.5, 0.0, 2.5]),
    "s": (pa.string(), [None, "", "a", "广东", LONG, LONG + "a", LONG + "z"]),
    "d": (pa.decimal128(20, 2), [None, Decimal("-0.01"), Decimal("1.50"), Decimal("123456789012345678.91")]),
    "t": (pa.timestamp("us", "UTC"), [None, *(START + dt.timedelta(microseconds=us) for us in (0, 1, 999, 10**11))]),
    "st": (
        pa.struct([("x", pa.int32()), ("y", pa.string())]),
        [None, {"x": None, "y": None}, {"x": 1, "y": "p"}, {"x": 5, "y": None}],
    ),
    "l": (pa.list_(pa.int32()), [None, [], [None], [1], [1, 2], [2, 1]]),
    "m": (pa.map_(pa.string(), pa.int32()), [None, [], [("k", 1)], [("k", None)]]),
}
LITERALS = {
    "part": ["'a'", "'b c'", "'00123'"],
    "n": ["-1", "0", "2", "9007199254740993", "9007199254740992"],
    "f": ["0", "2.5", "1000000", "CAST('NaN' AS DOUBLE)"],
    "s": ["''", "'a'", f"'{LONG}'", f"'{LONG}m'", f"'{LONG}z'"],
    "d": ["1.5", "0", "123456789012345678.91"],
    "t": ["TIMESTAMP '2024-06-01 00:00:00'", "TIMESTAMP '2024-06-01 00:00:00.000999'"],
    "st.x": ["1", "5"],
    "st.y": ["'p'"],
}


def random_rows(rng, count):
    """Each column draws on a few of its values, so that statistics rule files out and rows repeat."""
    pools = {name: rng.sample(values, rng.randint(1, 3)) for name, (_, values) in COLUMNS.items()}
    rows = pa.table({name: pa.array(rng.choices(pools[name], k=count), kind) for name, (kind, _) in COLUMNS.items()})
    return rows.take(rng.choices(range(count), k=count))


def random_condition(rng, depth=2):
    if depth > 0 and rng.random() < 0.5:
        left, right = random_condition(rng, depth - 1), random_condition(rng, depth - 1)
        return rng.choice([f"({left} AND {right})", f"({left} OR {right})", f"NOT ({left})"])
    column = rng.choice(list(LITERALS))
    a, b = rng.choices(LITERALS[column], k=2)
    comparisons = [f"{operator} {a}" for operator in ("=", "<>", "<", "<=", ">", ">=", "IS DISTINCT FROM")]
    tests = [*comparisons, "IS NULL", "IS NOT NULL", f"IN ({a}, {b})", f"NOT IN ({a}, {b})", f"BETWEEN {a} AND {b}"]
    return f"{column} {rng.choice(tests)}"


def short_condition(rng):
    while len(condition := random_condition(rng)) > 240:
        pass
    return condition


@pytest.mark.parametrize("seed", range(3))
def test_where_equals_duckdb(seed, duck, mount, tmp_path):
    rng, table = random.Random(seed), tmp_path / "t"
    duck.from_arrow(random_rows(rng, 1).slice(0, 0)).create("model")
    for commit in range(12):
        rows = random_rows(rng, 40)
        if commit % 2 == 0:
            write_deltalake(table, rows, mode="append", partition_by=["part"])
        else:
            pq.write_table(rows, tmp_path / "batch.parquet", row_group_size=10)
            deltafs.run("commit", table, tmp_path / "batch.parquet")
        duck.from_arrow(rows).insert_into("model")
    deltafs.run("alter", table, "--set", "delta.enableDeletionVectors=true")
    deltafs.run("delete", table, "--where", "n = 1 OR st.x = 5")
    duck.execute("DELETE FROM model WHERE n = 1 OR st.x = 5")

    mnt = mount(table)
    matched = 0
    for _ in range(150):
        condition = short_condition(rng)
        want = duck.sql(f"FROM model WHERE {condition}").to_arrow_table()
        got = pq.ParquetFile(mnt / f"@latest/@where/{condition}.parquet").read()
        assert multiset(got) == multiset(want), condition
        matched += want.num_rows > 0
    assert matched > 50


@pytest.mark.parametrize("seed", range(4))
def test_diff_equals_except_all(seed, duck, mount, tmp_path):
    rng, table, batch = random.Random(seed), tmp_path / "t", tmp_path / "batch.parquet"
    first = random_rows(rng, 60)
    write_deltalake(table, first, partition_by=["part"] if seed < 3 else [])
    duck.from_arrow(first).create("model")
    versions = []

    def record():
        versions.append(DeltaTable(table).version())
        duck.execute(f"CREATE TABLE IF NOT EXISTS v{versions[-1]} AS FROM model")

    record()
    if seed % 2:
        deltafs.run("alter", table, "--set", "delta.enableDeletionVectors=true")
    steps = ["append", "repeat", "delete", "update", "optimize"] * 2 + ["overwrite", "add column"]
    rng.shuffle(steps)
    for step in steps:
        condition = random_condition(rng, 0)
        if step == "delete":
            deltafs.run("delete", table, "--where", condition)
            duck.execute(f"DELETE FROM model WHERE {condition}")
        elif step == "update":
            deltafs.run("update", table, "--set", "n = 2", "--where", condition)
            duck.execute(f"UPDATE model SET n = 2 WHERE {condition}")
        elif step == "optimize":
            deltafs.run("optimize", table)
        elif step == "add column":
            deltafs.run("alter", table, "--add-column", "extra INT")
            duck.execute("ALTER TABLE model ADD COLUMN extra INT")
            record()
            deltafs.run("update", table, "--set", "extra = 1", "--where", condition)
            duck.execute(f"UPDATE model SET extra = 1 WHERE {condition}")
        else:
            rows = random_rows(rng, 60) if step == "append" else first.slice(rng.randrange(30))
            pq.write_table(rows, batch)
            deltafs.run("commit", table, batch, "--mode", "overwrite" if step == "overwrite" else "append")
            if step == "overwrite":
                duck.execute("DELETE FROM model")
            duck.execute(f"INSERT INTO model BY NAME FROM '{batch}'")
        record()

    def except_all(a, b):
        """A column that one version lacks is null there."""
        padded = "SELECT * FROM (FROM model WHERE false UNION ALL BY NAME FROM v{})"
        columns = ", ".join(duck.table(f"v{a}").columns)
        return duck.sql(f"SELECT {columns} FROM ({padded.format(a)} EXCEPT ALL {padded.format(b)})").to_arrow_table()

    mnt = mount(table)
    versions = sorted(set(versions))
    pairs = [(a, b) for a in versions for b in versions if a < b]
    assert len(pairs) > 30
    for a, b in pairs:
        for side, want in ("added", except_all(b, a)), ("removed", except_all(a, b)):
            got = pq.read_table(mnt / f"@diff/{a}..{b}/{side}.parquet")
            assert got.column_names == want.column_names
            assert multiset(got) == multiset(want), (a, b, side)
    last = mnt / f"@diff/0..{versions[-1]}/added"
    assert sum(pq.read_metadata(file).num_rows for file in last.rglob("*.parquet")) == len(except_all(versions[-1], 0))


def commit_files(table, schema, partition_columns, files):
    """Writes version 0 of a table whose files, given with their partition values, are already there."""
    metadata = {"id": "t", "format": {"provider": "parquet"}, "schemaString": Schema.from_arrow(schema).to_json()}
    actions = [
        {"protocol": {"minReaderVersion": 1, "minWriterVersion": 2}},
        {"metaData": metadata | {"partitionColumns": partition_columns, "configuration": {}}},
    ]
    for name, values in files.items():
        add = {"path": name, "partitionValues": values, "size": (table / name).stat().st_size}
        actions.append({"add": add | {"modificationTime": 0, "dataChange": True}})
    (table / "_delta_log").mkdir()
    (table / f"_delta_log/{0:020}.json").write_text("".join(json.dumps(action) + "\n" for action in actions))


def test_one_file_of_different_writers(duck, mount, tmp_path):
    table = tmp_path / "t"
    table.mkdir()
    rows = pa.table(
        {
            "id": pa.array(range(100), pa.int64()),
            "at": pa.array([START + dt.timedelta(seconds=i) for i in range(100)], pa.timestamp("us", "UTC")),
            "amount": pa.array([None if i % 9 == 0 else Decimal(i - 50) / 4 for i in range(100)], pa.decimal128(9, 2)),
            "tags": pa.array([[["a"], [], None, ["b", "c"]][i % 4] for i in range(100)]),
        }
    )
    required = rows.cast(rows.schema.set(0, pa.field("id", pa.int64(), nullable=False)))
    pq.write_table(rows, table / "int96.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    pq.write_table(required, table / "required.parquet", store_decimal_as_integer=True, compression="zstd")
    pq.write_table(rows, table / "millis.parquet", coerce_timestamps="ms", use_compliant_nested_type=False)
    pq.write_table(rows, table / "v2.parquet", data_page_version="2.0", row_group_size=30, write_statistics=False)
    duck.from_arrow(rows.select(["tags", "amount", "at", "id"])).write_parquet(str(table / "duck.parquet"))
    names = sorted(file.name for file in table.iterdir())
    schema = rows.schema.append(pa.field("zip", pa.string()))
    commit_files(table, schema, ["zip"], {name: {"zip": f"0012{i}"} for i, name in enumerate(names)})
    want = pa.concat_tables(rows.append_column("zip", pa.repeat(f"0012{i}", 100)) for i in range(len(names)))

    one = mount(table) / "@latest.parquet"
    assert multiset(pq.read_table(one)) == multiset(want)
    assert multiset(duck.sql(f"FROM '{one}'").to_arrow_table()) == multiset(want)
    # A file without statistics must not gain a null count of zero.
    assert duck.sql(f"SELECT count(*) FROM '{one}' WHERE amount IS NULL").fetchall() == [(12 * len(names),)]
    first = pq.read_metadata(one).row_group(0)
    assert (first.column(0).statistics.max, first.column(4).statistics.min) == (99, "00120")


@pytest.mark.parametrize("unspellable", [[], ["y" * 300], ["__HIVE_DEFAULT_PARTITION__"]])
def test_partition_values_are_read_back(unspellable, duck, mount, tmp_path):
    table = tmp_path / "t"
    table.mkdir()
    values = ["10:00", "a%3Ab", "a b+c", "../x/y", "广东", "a=b", "NULL", "tab\there", "*", None, *unspellable]
    for i in range(len(values)):
        pq.write_table(pa.table({"id": [i]}), table / f"_{i}.parquet")
    schema = pa.schema([("id", pa.int64()), ("p", pa.string())])
    commit_files(table, schema, ["p"], {f"_{i}.parquet": {"p": value} for i, value in enumerate(values)})

    latest = mount(table) / "@latest"
    subprocess.run(["cp", "-r", latest, tmp_path / "copy"], check=True)
    want = multiset(pa.table({"id": range(len(values)), "p": values}))
    for directory in latest, tmp_path / "copy":
        assert multiset(pq.read_table(directory)) == want
        assert multiset(duck.sql(f"FROM '{directory}/**/*.parquet'").to_arrow_table()) == want
