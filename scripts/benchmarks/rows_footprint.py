"""What a command costs to start, and how much memory a mount holds, and a large Z-order and commit take."""

import dataclasses
import functools
import json
import multiprocessing
import os
import random
import statistics
import time
from collections.abc import Iterator
from multiprocessing.queues import Queue
from multiprocessing.synchronize import Barrier, Event
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from deltalake import DeltaTable

from benchmarks import measure
from benchmarks.measure import Sample
from benchmarks.rows_mount import through_deltafs, through_rclone
from benchmarks.rows_optimize import files_of
from benchmarks.rows_write import empty_table, orders_file, schema_of
from benchmarks.runner import Bench, Comparison, fingerprint, row
from harness import deltafs

MIB = 2**20
IDLE_BUDGET = 40 * MIB
MOUNT_BUDGET = 256 * MIB
ZORDER_MEMORY = 512 * MIB  # The default of --memory.
LEAST_ZORDER_MEMORY = 64 * MIB
COMMIT_BUDGET = 512 * MIB
READERS = 64


def _within(budget: int, comparison: Comparison) -> Comparison:
    comparison.ours.notes["budget"] = f"{budget // MIB} MiB"
    if comparison.ours.peak > budget:
        comparison.misses.append("over its memory budget")
    return comparison


def _small(bench: Bench) -> Path:
    def make(table: Path) -> None:
        for commit in range(5):
            bench.append(table, bench.generate(1000, commit * 1000, 3), partition_by=["dt"])

    return bench.input("small", make)


@row(21, shaped=False)
def small_command(bench: Bench) -> Iterator[Comparison]:
    def typical(*args: deltafs.Arg) -> Sample:
        runs = sorted((bench.deltafs(*args) for _ in range(21)), key=lambda run: run.seconds)
        return Sample(runs[10].seconds, runs[10].peak, all(run.result for run in runs))

    table = _small(bench)
    for command in ["describe", "history"]:
        ours = functools.partial(typical, command, table)
        yield bench.compare(f"`{command}` of a small table", "`--version`", 0.5, ours, lambda: typical("--version"))


def _read_all(directory: Path) -> Sample:
    return measure.here(lambda: sum(len(file.read_bytes()) for file in directory.glob("dt=*/*.parquet")))


@row(22, shaped=False)
def idle_mount(bench: Bench) -> Iterator[Comparison]:
    table = _small(bench)

    def ours() -> Sample:
        with bench.mount(table) as mounted:
            sample = _read_all(mounted / "@latest")
            time.sleep(1)
            sample.peak = mounted.peak()
            return sample

    work = "Read a small table, then leave the mount idle"
    yield _within(
        IDLE_BUDGET, bench.compare(work, "rclone mount", 0, ours, lambda: through_rclone(bench, table, _read_all))
    )


def _long_history(bench: Bench, home: Path, versions: int, live: int) -> None:
    """home/table, whose commits each add a file and retire the oldest; and home/tree, its versions as folders."""
    table = home / "table"
    bench.append(table, bench.generate(10))
    log = table / "_delta_log"
    [add] = [a["add"] for a in map(json.loads, (log / f"{0:020}.json").read_text().splitlines()) if "add" in a]
    names = [add["path"]]
    for version in range(versions):
        if version > 0:
            names.append(f"part-{version:08}.parquet")
            (table / names[-1]).write_bytes((table / add["path"]).read_bytes())
            actions = [{"add": add | {"path": names[-1]}}]
            if len(names) > live:
                actions.append({"remove": {"path": names.pop(0), "dataChange": True}})
            (log / f"{version:020}.json").write_text("".join(json.dumps(action) + "\n" for action in actions))
        folder = home / "tree" / str(version)
        folder.mkdir(parents=True)
        for name in names:
            os.link(table / name, folder / name)


def _find(directory: Path) -> Sample:
    sample = measure.command("find", directory, "-type", "f", "-printf", "%P\n")
    sample.result = sorted(sample.result.splitlines())
    return sample


@row(23, shaped=False)
def crawl(bench: Bench) -> Iterator[Comparison]:
    versions, live = bench.count(10_000), 40
    home = bench.input("long-history", lambda home: _long_history(bench, home, versions, live))
    comparison = bench.compare(
        f"`find` over {versions:,} versions of {live} files",
        "the same folders on disk",
        0,
        lambda: through_deltafs(bench, home / "table", lambda latest: _find(latest.with_name("@v"))),
        lambda: _find(home / "tree"),
    )
    yield _within(MOUNT_BUDGET, comparison)


def _keep_reading(latest: Path, seed: int, started: Barrier, stop: Event, results: Queue[list[float]]) -> None:
    """Ten times a second: lists a partition, opens a file in it, and reads its footer and 256 KiB."""
    rng, latencies = random.Random(seed), list[float]()
    partitions = sorted(latest.iterdir())
    started.wait()
    while not stop.wait(rng.uniform(0, 0.2)) or not latencies:
        start = time.perf_counter()
        with rng.choice(list(rng.choice(partitions).iterdir())).open("rb", buffering=0) as file:
            size = file.seek(-4, os.SEEK_END)
            if file.read() != b"PAR1":
                raise AssertionError(f"{file.name} is cut off")
            os.pread(file.fileno(), 256 << 10, rng.randrange(size))
        latencies.append(time.perf_counter() - start)
    results.put(latencies)


def _zorder(bench: Bench, table: Path, readers: int) -> Sample:
    context = multiprocessing.get_context("forkserver")
    started, stop, results = context.Barrier(readers + 1), context.Event(), context.Queue()
    with bench.mount(bench.copy(table)) as mounted:
        for seed in range(readers):
            args = (mounted / "@latest", seed, started, stop, results)
            context.Process(target=_keep_reading, args=args, daemon=True).start()
        try:
            started.wait(120)
            sample = measure.here(lambda: mounted.control("optimize", "--zorder-by province,channel")["version"])
        finally:
            stop.set()
        latencies = [latency for _ in range(readers) for latency in results.get(timeout=120)]
        sample.peak = mounted.peak()
    if latencies:
        percentiles = statistics.quantiles(latencies, n=100, method="inclusive")
        sample.notes = {"readers' p50": f"{percentiles[49] * 1000:.1f} ms", "p99": f"{percentiles[98] * 1000:.1f} ms"}
    return sample


@row(24)
def crowded(bench: Bench) -> Iterator[Comparison]:
    table = bench.table()
    comparison = bench.compare(
        f"Z-order through `@ctl` beside {READERS} readers",
        "the same with no readers",
        0,
        lambda: _zorder(bench, table, READERS),
        lambda: _zorder(bench, table, 0),
    )
    yield _within(ZORDER_MEMORY + MOUNT_BUDGET, comparison)


@row(28, shaped=False)
def z_order_in_little_memory(bench: Bench) -> Iterator[Comparison]:
    table = files_of(bench, 100, 250_000)
    size = sum(file.stat().st_size for file in table.glob("*.parquet"))

    def within(memory: int) -> Sample:
        copy = bench.copy(table)
        sample = bench.deltafs("optimize", copy, "--zorder-by", "province,channel", "--memory", memory)
        sample.result = fingerprint(DeltaTable(copy).file_uris())
        return sample

    comparison = bench.compare(
        f"Z-order {size // MIB:,} MiB with `--memory {LEAST_ZORDER_MEMORY // MIB}MiB`",
        f"the same with {ZORDER_MEMORY // MIB} MiB",
        0,
        lambda: within(LEAST_ZORDER_MEMORY),
        lambda: within(ZORDER_MEMORY),
    )
    yield _within(LEAST_ZORDER_MEMORY, comparison)


@row(29)
def large_commit(bench: Bench) -> Iterator[Comparison]:
    file = orders_file(dataclasses.replace(bench, scale=1))  # Scale changes the number of files, not their row groups.
    copies = max(2, round(10e9 * bench.scale / file.stat().st_size))

    def commit(links: int) -> Sample:
        table, folder = empty_table(bench, schema_of(bench), ["dt"]), bench.scratch()
        for n in range(links):
            os.link(file, folder / f"{n:05}.parquet")
        sample = bench.deltafs("commit", table, folder)
        sample.result = pc.sum(pa.table(DeltaTable(table).get_add_actions())["num_records"]).as_py() / links
        return sample

    work = f"`commit` {copies * file.stat().st_size / 1e9:.1f} GB of Parquet over 30 partitions"
    yield _within(COMMIT_BUDGET, bench.compare(work, "one of its files", 0, lambda: commit(copies), lambda: commit(1)))
