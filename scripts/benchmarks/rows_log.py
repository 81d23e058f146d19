"""Rows that read, checkpoint and vacuum a large log."""

import hashlib
import os
import shutil
import statistics
import time
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

from deltalake import DeltaTable

from benchmarks import logs, measure
from benchmarks.measure import Sample
from benchmarks.runner import Bench, Comparison, row
from harness import deltafs, peers

PARTITION = logs.day(logs.DAYS_PER_COMMIT - 1)


def _digest(paths: Iterable[str]) -> tuple[int, str]:
    names = sorted(path.rpartition("/")[2] for path in paths)
    return len(names), hashlib.sha256("\n".join(names).encode()).hexdigest()


def _peer_lists_partition(table: Path) -> list[str]:
    return DeltaTable(table, skip_stats=True).file_uris(file_pruning_predicate=[("dt", "=", PARTITION)])


def _list_partition(bench: Bench, work: str, table: Path, target: float = 3) -> Comparison:
    def ours() -> Sample:
        start = time.perf_counter()
        with bench.mount(table, "--read-only") as mount:
            names = os.listdir(mount / "@latest" / f"dt={PARTITION}")
            return Sample(time.perf_counter() - start, mount.peak(), _digest(names))

    def theirs() -> Sample:
        sample = measure.python(_peer_lists_partition, table)
        sample.result = _digest(sample.result)
        return sample

    return bench.compare(work, "delta-rs", target, ours, theirs)


@row(1)
def list_from_checkpoint(bench: Bench) -> Iterator[Comparison]:
    result = _list_partition(bench, "Start to a listed partition, checkpoint", logs.many_files_checkpointed(bench))
    if 3 * result.ours.peak > result.theirs.peak:
        result.misses.append("over a third of the peer's memory")
    yield result


@row(2)
def list_from_commits(bench: Bench) -> Iterator[Comparison]:
    yield _list_partition(bench, "Start to a listed partition, JSON commits", logs.many_files(bench))


def _peer_lists_versions(table: Path, versions: range) -> list[int]:
    snapshot, counts = DeltaTable(table, version=0, skip_stats=True), []
    for version in versions:
        snapshot.load_as_version(version)
        counts.append(len(snapshot.file_uris()))
    return counts


def _count_files(root: Path) -> int:
    return sum(len(os.listdir(root / partition)) for partition in os.listdir(root))


@row(3, shaped=False)
def list_versions(bench: Bench) -> Iterator[Comparison]:
    """Of a longer log, a thousand evenly spaced versions: to list them all is work that grows with its square."""
    table, count = logs.many_versions(bench), bench.count(1000)
    versions = range(0, count, max(1, count // 1000))

    def ours() -> Sample:
        start = time.perf_counter()
        with bench.mount(table, "--read-only") as mount:
            counts = [_count_files(mount / f"@v/{version}") for version in versions]
            return Sample(time.perf_counter() - start, mount.peak(), counts)

    yield bench.compare(
        "List each version", "delta-rs", 10, ours, lambda: measure.python(_peer_lists_versions, table, versions)
    )


def _peer_checkpoints(table: Path) -> None:
    DeltaTable(table).create_checkpoint()


def _checkpointed(table: Path, sample: Sample) -> Sample:
    """Gives a sample, as its result, a hash of the newest checkpoint's files and their statistics."""
    newest = max((table / "_delta_log").glob("*.checkpoint.parquet"))
    with peers.duck() as duck:
        query = (
            "SELECT count(add.path), sum(hash(add.path, add.size, add.stats)) FROM read_parquet(?) WHERE add.size > 0"
        )
        sample.result = duck.execute(query, [str(newest)]).fetchone()
    sample.notes["MB written"] = round(newest.stat().st_size / 1e6, 1)
    return sample


def _checkpoint(bench: Bench, work: str, source: Path) -> Comparison:
    def ours() -> Sample:
        table = bench.copy(source)
        return _checkpointed(table, bench.deltafs("checkpoint", table))

    def theirs() -> Sample:
        table = bench.copy(source)
        return _checkpointed(table, measure.python(_peer_checkpoints, table))

    return bench.compare(work, "delta-rs", 3, ours, theirs)


@row(13)
def checkpoint(bench: Bench) -> Iterator[Comparison]:
    yield _checkpoint(bench, "Checkpoint, from JSON commits", logs.many_files(bench))
    yield _checkpoint(bench, "Checkpoint, from the one before", logs.many_files_checkpointed(bench))


def _peer_vacuums(table: Path) -> None:
    """In its faster mode, which takes the dead files from the log and so misses orphans."""
    DeltaTable(table).vacuum(dry_run=False)


def _vacuumed(table: Path, sample: Sample) -> Sample:
    sample.result = _digest(map(str, table.glob("dt=*/*")))
    return sample


@row(17, shaped=False)
def vacuum(bench: Bench) -> Iterator[Comparison]:
    source = logs.dead_files(bench)

    def ours() -> Sample:
        table = bench.copy(source)
        return _vacuumed(table, bench.deltafs("vacuum", table))

    def theirs() -> Sample:
        table = bench.copy(source)
        return _vacuumed(table, measure.python(_peer_vacuums, table))

    yield bench.compare("Vacuum dead files, local", "delta-rs", 2, ours, theirs)


@row(25, shaped=False)
def commit_after_long_history(bench: Bench) -> Iterator[Comparison]:
    versions, rows = bench.count(100_000), bench.generate(1000, days=1)
    batch = bench.input("one-batch.parquet", lambda path: bench.write_parquet(rows, path))
    long, short = logs.long_history(bench, versions), logs.long_history(bench, 10)

    def through_mount(source: Path) -> Sample:
        with bench.mount(bench.copy(source)) as mount:
            times = [measure.here(shutil.copyfile, batch, mount / f"@append/{n}.parquet").seconds for n in range(50)]
            return Sample(statistics.median(times), mount.peak(), len(os.listdir(mount / f"@latest/dt={logs.day(0)}")))

    def by_command(source: Path) -> Sample:
        table = bench.copy(source)
        sample = bench.deltafs("commit", table, batch)
        sample.result = deltafs.report("describe", table)["rows"]
        return sample

    for how, commit in ("through a mount", through_mount), ("by command", by_command):
        work = f"One commit {how}, at version {versions:,}"
        yield bench.compare(work, "deltafs at version 10", 0, partial(commit, long), partial(commit, short))


@row(26, shaped=False)
def list_in_large_table(bench: Bench) -> Iterator[Comparison]:
    def listing(table: Path, partition: str) -> Sample:
        with bench.mount(table, "--read-only") as mount:
            os.listdir(mount / "@latest")
            sample = measure.here(os.listdir, mount / "@latest" / f"dt={partition}")
            return Sample(sample.seconds, mount.peak(), len(sample.result) > 0)

    large = partial(listing, logs.many_files_checkpointed(bench), PARTITION)
    small = partial(listing, logs.partitioned(bench, 1, logs.FILES_PER_COMMIT), logs.day(0))
    work = f"List a partition, in a mount of {logs.commits(bench) * logs.FILES_PER_COMMIT:,} files"
    yield bench.compare(work, "deltafs with 1,000 files", 0, large, small)


@row(27, shaped=False)
def list_among_many_partitions(bench: Bench) -> Iterator[Comparison]:
    partitions = max(logs.DAYS_PER_COMMIT, bench.count(50_000))
    work = f"Start to a listed partition, of {partitions:,}"
    yield _list_partition(bench, work, logs.partitioned(bench, partitions, 2), target=0)
