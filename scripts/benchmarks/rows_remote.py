"""Listing, reading and vacuuming a table on slow S3, with the requests that each side makes."""

import dataclasses
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from deltalake import DeltaTable

from benchmarks import logs, measure, rows_mount
from benchmarks.measure import Sample
from benchmarks.rows_mount import Work
from benchmarks.runner import Bench, Comparison, fingerprint, row
from harness import deltafs, peers, stores
from harness.stores import SlowS3

# Neither side is held below deltafs's default of 64 connections.
RCLONE_S3 = ["--use-server-modtime", "--s3-no-check-bucket", "--s3-no-head-object", "--checkers", "64"]
RCLONE_LISTING = ["--vfs-refresh", "--fast-list"]
RCLONE_COPYING = ["--vfs-read-chunk-streams", "16", "--vfs-read-chunk-size", "4M"]
RCLONE_QUERYING = ["--vfs-cache-mode", "full", "--buffer-size", "0", "--vfs-read-chunk-size", "4M"]


def _counted(s3: SlowS3, side: Callable[[], Sample]) -> Sample:
    s3.traffic()
    sample = side()
    traffic = s3.traffic()
    sample.notes |= {"requests": traffic["requests"], "for data": traffic["data"], "MB": round(traffic["bytes"] / 1e6)}
    return sample


def _mounted(start: Callable[[], Any], below: str, work: Work) -> Sample:
    """The time includes mounting, during which either side may list or load."""
    began = time.perf_counter()
    with start() as mounted:
        mounting = time.perf_counter() - began
        sample = work(mounted / below)
        return dataclasses.replace(sample, seconds=sample.seconds + mounting, peak=mounted.peak())


def _deltafs(bench: Bench, s3: SlowS3, work: Work, home: Path | None = None) -> Sample:
    start = partial(deltafs.mount, s3.table, home or bench.scratch(), "--read-only", env=s3.store.env)
    return _counted(s3, partial(_mounted, start, "@latest", work))


def _rclone(bench: Bench, s3: SlowS3, work: Work, flags: list[str]) -> Sample:
    home = bench.scratch()
    command = ["rclone", "mount", f"{s3.store.remote}/table", str(home / "mnt")]
    command += ["--cache-dir", str(home / "cache"), *rows_mount.RCLONE_FLAGS, *RCLONE_S3, *flags]
    return _counted(s3, partial(_mounted, partial(deltafs.daemon, command, home / "mnt", s3.store.env), "", work))


@row(4, shaped=False)
def long_listing(bench: Bench) -> Iterator[Comparison]:
    with stores.slow_s3() as s3:
        ours = partial(_deltafs, bench, s3, rows_mount.list_long)
        theirs = partial(_rclone, bench, s3, rows_mount.list_long, RCLONE_LISTING)
        s3.load(rows_mount.small_files(bench))
        yield bench.compare(f"`ls -lR` of {bench.count(100_000):,} files on slow S3", "rclone mount", 3, ours, theirs)
        s3.load(rows_mount.grown_files(bench))
        yield rows_mount.remembered_sizes(bench, "The same on slow S3 after a column is added", ours, theirs)


def _copy(bench: Bench, directory: Path) -> Sample:
    copy = bench.scratch() / "copy"
    sample = measure.command("cp", "-r", directory, copy)
    sample.result = fingerprint(f"{copy}/dt=*/*.parquet")
    return sample


def _two_columns(directory: Path) -> Any:
    with peers.duck() as duck:
        query = "SELECT province, sum(order_amt) FROM read_parquet(?) GROUP BY 1 ORDER BY 1"
        return duck.execute(query, [f"{directory}/dt=*/*.parquet"]).fetchall()


def _many_files(bench: Bench) -> Path:
    """As many orders as `Bench.table` has, in 30 days of 10 files, each a commit by delta-rs."""

    def make(table: Path) -> None:
        each = bench.rows(10_000_000) // 300
        for n in range(300):
            bench.append(table, bench.generate_day(each, n * each, n // 10), partition_by=["dt"])

    return bench.input("orders-300-files", make)


@row(9)
def cold_reads(bench: Bench) -> Iterator[Comparison]:
    cases: list[tuple[str, Work, list[str]]] = [
        ("`cp -r`", partial(_copy, bench), RCLONE_COPYING),
        ("Two-column DuckDB query", partial(measure.python, _two_columns), RCLONE_QUERYING),
    ]
    with stores.slow_s3() as s3:
        for files, table in (10, bench.table()), (300, _many_files(bench)):
            s3.load(table)
            for name, work, flags in cases:
                ours = partial(_deltafs, bench, s3, work)
                theirs = partial(_rclone, bench, s3, work, flags + RCLONE_LISTING)
                comparison = bench.compare(f"{name} on slow S3, cold, {files} files", "rclone mount", 2, ours, theirs)
                home = bench.scratch()
                cold, warm = ours(home), ours(home)
                comparison.ours.notes["remounted warm"] = f"{warm.seconds:.2f} s, {warm.notes['for data']} for data"
                comparison.ours.notes["on local files"] = f"{min(work(table).seconds for _ in range(2)):.2f} s"
                if warm.notes["for data"] or warm.result != cold.result:
                    comparison.misses.append("the warm run made data requests, or differs")
                yield comparison


def _peer_vacuums(table: str, options: dict[str, str], full: bool) -> None:
    DeltaTable(table, storage_options=options).vacuum(dry_run=False, full=full)


@row(17, shaped=False)
def vacuum(bench: Bench) -> Iterator[Comparison]:
    with stores.slow_s3() as s3:

        def vacuumed(side: Callable[[], Sample]) -> Sample:
            s3.load(logs.dead_files(bench))
            sample = _counted(s3, side)
            sample.result = s3.store.data_files(s3.table)
            return sample

        ours = partial(bench.deltafs, "vacuum", s3.table, env=s3.store.env)
        for peer, full in ("delta-rs, full", True), ("delta-rs, log only", False):
            theirs = partial(measure.python, _peer_vacuums, s3.table, s3.store.options, full)
            work = "Vacuum dead files on slow S3"
            yield bench.compare(work, peer, 2, partial(vacuumed, ours), partial(vacuumed, theirs))
