"""Readers of @latest get one whole version, and pollers get new ones, while delta-rs rewrites the table."""

import contextlib
import multiprocessing
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake

from harness import peers

PARTITIONS, TOTAL = 3, 60


def overwrite(table, epoch):
    """One commit that replaces every row. The partitions change with the epoch."""
    ids = range(TOTAL)
    rows = pa.table({"id": ids, "epoch": [epoch] * TOTAL, "p": [f"p{epoch % 2 + i % PARTITIONS}" for i in ids]})
    write_deltalake(table, rows, mode="overwrite", partition_by=["p"])


def rewrite(table, stop):
    epoch = 0
    while not stop.is_set():
        epoch += 1
        overwrite(table, epoch)
        # One more row gives optimize two files to merge.
        filler = pa.table({"id": [-1], "epoch": [epoch], "p": ["p1"]})
        write_deltalake(table, filler, mode="append")
        DeltaTable(table).optimize.compact()


@contextlib.contextmanager
def rewritten(table):
    context = multiprocessing.get_context("spawn")
    stop = context.Event()
    writer = context.Process(target=rewrite, args=(str(table), stop))
    writer.start()
    try:
        yield
    finally:
        stop.set()
        writer.join()
    assert writer.exitcode == 0


def epoch_of(rows):
    """The epoch of rows that must be one whole version."""
    epochs = set(rows["epoch"].to_pylist())
    assert len(epochs) == 1, f"rows of epochs {epochs}"
    assert sorted(rows["id"].to_pylist()) in (list(range(TOTAL)), list(range(-1, TOTAL)))
    return pc.max(rows["epoch"]).as_py()


def read_with_duckdb(duck, pattern):
    return duck.read_parquet(str(pattern)).to_arrow_table()


@pytest.fixture
def moving(tmp_path, mount):
    """A mount of a table that another process keeps overwriting and compacting."""
    table = tmp_path / "table"
    overwrite(table, 0)
    mounted = mount(table, "--refresh", "0")
    with rewritten(table):
        deadline = time.monotonic() + 120
        while (mounted / "@info/version").read_text() == "0\n":
            assert time.monotonic() < deadline
            time.sleep(0.05)
        yield mounted
    assert (mounted / "@info/errors.log").read_text() == ""
    assert "OPTIMIZE" in (mounted / "@info/history.jsonl").read_text()


def assert_moved(epochs):
    assert epochs == sorted(epochs)
    assert len(set(epochs)) > 2


def test_a_thousand_reads_each_get_one_version(moving, duck):
    latest = moving / "@latest"
    readers = [
        lambda: pq.read_table(latest),
        lambda: read_with_duckdb(duck, latest / "**/*.parquet"),
        lambda: pq.read_table(latest, memory_map=True),
        lambda: read_with_duckdb(duck, latest / "*/*.parquet"),
        lambda: pa.concat_tables(pq.ParquetFile(file).read() for file in latest.rglob("*.parquet")),
    ]
    assert_moved([epoch_of(read()) for _ in range(200) for read in readers])


def test_threads_of_one_process_each_get_one_version(moving):
    latest, own = moving / "@latest", threading.local()

    def read(n):
        if n % 2:
            return epoch_of(pq.read_table(latest))
        own.duck = getattr(own, "duck", None) or peers.duck()
        return epoch_of(read_with_duckdb(own.duck, latest / "**/*.parquet"))

    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(read, range(300)))) > 2


def test_one_file_is_read_from_one_version(moving, duck):
    file = moving / "@latest.parquet"
    for read in [lambda: pq.read_table(file), lambda: read_with_duckdb(duck, file)]:
        epochs = [epoch_of(read()) for _ in range(100)]
        deadline = time.monotonic() + 120
        while len(set(epochs)) <= 2 and time.monotonic() < deadline:
            epochs.append(epoch_of(read()))
        assert_moved(epochs)


@pytest.mark.parametrize("directory", ["@latest", "@latest/p=p1"])
def test_a_process_that_only_lists_sees_new_versions(moving, directory):
    seen, deadline = set(), time.monotonic() + 120
    while len(seen) < 4:
        assert time.monotonic() < deadline
        seen.add(frozenset(name for _, _, files in os.walk(moving / directory) for name in files))
