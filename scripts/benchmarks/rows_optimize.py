"""Compaction and Z-order, with the size and the scan time of what they leave."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from deltalake import DeltaTable, WriterProperties, convert_to_deltalake

from benchmarks import inputs, measure
from benchmarks.measure import Sample
from benchmarks.runner import Bench, Comparison, fingerprint, row
from harness import deltafs, peers

MIB = 1 << 20
TOLERANCE = 1.1
Z_COLUMNS = ["province", "channel"]
Z_FILTER = "province = 'GD' and channel = 'live'"
SNAPPY = WriterProperties(compression="SNAPPY")


def files_of(bench: Bench, files: int, rows: int) -> Path:
    """An unpartitioned table. Scale and shape change the number of files, since their size decides the work."""
    files = max(2, bench.rows(files * rows) // rows)

    def make(path: Path) -> None:
        path.mkdir()
        together = max(1, 250_000 // rows // inputs.SHAPES[bench.shape].weight)
        for first in range(0, files, together):
            some = bench.generate(min(together, files - first) * rows, first * rows)
            for i in range(len(some) // rows):
                bench.write_parquet(some.slice(i * rows, rows), path / f"part-{first + i:06}.parquet")
        convert_to_deltalake(path)
        bench.restyle(path)

    return bench.input(f"files-{files}x{rows}", make)


def _scan_seconds(files: list[str]) -> float:
    with peers.duck() as duck:
        seconds = []
        for _ in range(3):
            start = time.perf_counter()
            duck.execute("SELECT sum(hash(COLUMNS(*))) FROM read_parquet(?)", [files]).fetchall()
            seconds.append(time.perf_counter() - start)
    return round(min(seconds), 3)


def _inspect(sample: Sample, table: Path, where: str | None) -> Sample:
    snapshot = DeltaTable(table)
    files = snapshot.file_uris()
    sample.result = fingerprint(files)
    size = pc.sum(pa.table(snapshot.get_add_actions())["size_bytes"]).as_py()
    sample.notes = {"files": len(files), "bytes": size, "scan seconds": _scan_seconds(files)}
    if where:
        sample.notes["files skipped"] = deltafs.report("describe", table, "--where", where)["where"]["files_skipped"]
    return sample


def _compact(table: Path, target: int) -> None:
    DeltaTable(table).optimize.compact(target_size=target, writer_properties=SNAPPY)


def _z_order(table: Path, target: int) -> None:
    DeltaTable(table).optimize.z_order(Z_COLUMNS, target_size=target, writer_properties=SNAPPY)


def _compare(
    bench: Bench, work: str, ratio: float, table: Path, peer: Callable[[Path, int], None], target: int, *flags: Any
) -> Comparison:
    where = Z_FILTER if flags else None

    def ours() -> Sample:
        copy = bench.copy(table)
        return _inspect(bench.deltafs("optimize", copy, "--target-size", target, *flags), copy, where)

    def theirs() -> Sample:
        copy = bench.copy(table)
        return _inspect(measure.python(peer, copy, target), copy, where)

    found = bench.compare(work, "delta-rs", ratio, ours, theirs)
    for figure in ["bytes", "scan seconds"]:
        if found.ours.notes[figure] > TOLERANCE * found.theirs.notes[figure]:
            found.misses.append(f"{figure} over 10% above the peer's")
    return found


@row(14)
def compact_large_files(bench: Bench) -> Iterator[Comparison]:
    table = files_of(bench, 100, 250_000)
    yield _compare(bench, "Compact files of 250,000 rows", 5, table, _compact, 1024 * MIB)


@row(15)
def compact_small_files(bench: Bench) -> Iterator[Comparison]:
    table = files_of(bench, 5000, 2000)
    yield _compare(bench, "Compact files of 2,000 rows", 2, table, _compact, 1024 * MIB)


@row(16)
def z_order(bench: Bench) -> Iterator[Comparison]:
    table = files_of(bench, 40, 250_000)
    target = sum(file.stat().st_size for file in table.glob("*.parquet")) // 10  # Enough files to skip some.
    found = _compare(bench, "Z-order by two columns", 2, table, _z_order, target, "--zorder-by", ",".join(Z_COLUMNS))
    if found.ours.peak > 512 * MIB:
        found.misses.append("over 512 MiB")
    if found.ours.notes["files skipped"] < found.theirs.notes["files skipped"]:
        found.misses.append("skips fewer files")
    yield found
