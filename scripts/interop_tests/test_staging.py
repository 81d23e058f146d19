"""Real tools writing through @append and @staging."""

import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake
from deltalake.exceptions import CommitFailedError

from harness import deltafs, rows


def ids(table):
    return sorted(rows.delta_rs(table)["id"].to_pylist())


def test_each_tool_appends_exactly_once(tmp_path, mount, duck):
    table, source = tmp_path / "t", tmp_path / "source"
    deltafs.run("create", table, "--schema", "id BIGINT")
    m = mount(table)
    append = m / "@append"
    source.mkdir()

    def file(n):
        pq.write_table(pa.table({"id": [n]}), source / f"{n}.parquet")
        return source / f"{n}.parquet"

    def synced(*flags):
        def sync(n):
            for old in source.iterdir():
                old.unlink()
            os.utime(file(n), (1e9, 1e9))
            for _ in range(2):
                subprocess.run(["rsync", *flags, f"{source}/", append], check=True)

        return sync

    def duck_copy(n):
        duck.execute(f"COPY (SELECT {n}::BIGINT AS id) TO '{append}/duck.parquet'")

    tools = [
        synced("-a"),
        synced("-a", "--inplace"),
        lambda n: shutil.copy(file(n), append),
        lambda n: shutil.copy2(file(n), append),
        lambda n: shutil.move(file(n), append),
        lambda n: pd.DataFrame({"id": [n]}).to_parquet(append / "pandas.parquet"),
        lambda n: pd.DataFrame({"id": [n]}).to_parquet(append / "pandas.parquet"),
        duck_copy,
        duck_copy,
    ]
    for n, tool in enumerate(tools):
        tool(n)
        assert DeltaTable(table).version() == n + 1
        assert ids(table) == list(range(n + 1))
    assert os.listdir(m / "@staging") == []

    with pytest.raises(Exception, match="rename|exists"):
        duck_copy(len(tools) - 1)
    with pytest.raises(OSError):
        pd.DataFrame({"id": ["not a number"]}).to_parquet(append / "bad.parquet")
    assert DeltaTable(table).version() == len(tools)


def test_partitioned_output_commits_as_one_version(tmp_path, mount, duck, spark):
    table = tmp_path / "t"
    deltafs.run("create", table, "--schema", "id BIGINT, p STRING", "--partition-by", "p")
    m = mount(table)
    frame = pd.DataFrame({"id": [1, 2, 3, 4], "p": ["a b+c", "x/y", "广东", "10:00"]})
    writers = {
        "pandas": lambda path: frame.to_parquet(path, partition_cols=["p"]),
        "duckdb": lambda path: duck.from_df(frame).write_parquet(str(path), partition_by=["p"]),
        "spark": lambda path: spark.createDataFrame(frame).write.partitionBy("p").parquet(str(path)),
    }
    for version, (name, write) in enumerate(writers.items(), 1):
        write(m / "@staging" / name)
        assert m.control("commit", f"{name} --mode overwrite")["version"] == version
        assert rows.multiset(rows.delta_rs(table)) == rows.multiset(pa.Table.from_pandas(frame))
    assert os.listdir(m / "@staging") == []


def test_six_mounts_and_delta_rs_append_at_once(tmp_path, mount):
    table, each = tmp_path / "t", 25
    deltafs.run("create", table, "--schema", "id BIGINT")

    def through(m, first):
        for n in range(first, first + each):
            pq.write_table(pa.table({"id": [n]}), m / "@append" / f"{n}.parquet")
        return list(range(first, first + each))

    def with_delta_rs(first):
        landed = []
        for n in range(first, first + each):
            try:
                write_deltalake(table, pa.table({"id": [n]}), mode="append")
                landed.append(n)
            except CommitFailedError:
                pass  # It gives up after a few lost races; deltafs must not.
        assert landed
        return landed

    mounts = [mount(table) for _ in range(6)]
    with ThreadPoolExecutor(7) as pool:
        jobs = [pool.submit(through, m, i * each) for i, m in enumerate(mounts)] + [pool.submit(with_delta_rs, 1000)]
    acknowledged = sorted(n for job in jobs for n in job.result())
    assert ids(table) == acknowledged
    assert DeltaTable(table).version() == len(acknowledged)
