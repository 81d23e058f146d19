"""Listing and reading a local table through a mount, beside rclone mount and the files themselves."""

import json
import mmap
import os
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from deltalake import DeltaTable

from benchmarks import measure
from benchmarks.measure import Sample
from benchmarks.runner import Bench, Comparison, row
from harness import deltafs

RCLONE_FLAGS = ["--read-only", "--config", "/dev/null", "--dir-cache-time", "1h", "--attr-timeout", "1h"]
RCLONE_FLAGS += ["--no-checksum", "--max-read-ahead", "1M", "--exclude", "/_delta_log/**"]

Work = Callable[[Path], Sample]


def _repeated(bench: Bench, name: str, rows: int, copies: Callable[[int], int], partitions: int, link: bool) -> Path:
    """A checkpointed table of copies of one file that delta-rs wrote. `copies` gets the file's size."""

    def make(table: Path) -> None:
        orders = bench.generate(rows, days=1)
        bench.append(table, orders, partition_by=["dt"], target_file_size=1 << 30)
        actions = map(json.loads, (table / "_delta_log" / f"{0:020}.json").read_text().splitlines())
        [add] = [action["add"] for action in actions if "add" in action]
        original = (table / add["path"]).read_bytes()
        firsts: dict[str, Path] = {}
        with (table / "_delta_log" / f"{1:020}.json").open("w") as commit:
            for i in range(1, copies(add["size"])):
                day = f"{2024 + i % partitions}-06-01"
                path = f"dt={day}/part-{i:08}-0000-0000-0000-000000000000-c000.snappy.parquet"
                if link and day in firsts:
                    os.link(firsts[day], table / path)
                else:
                    firsts[day] = table / path
                    firsts[day].parent.mkdir(exist_ok=True)
                    (table / path).write_bytes(original)
                print(json.dumps({"add": add | {"path": path, "partitionValues": {"dt": day}}}), file=commit)
        DeltaTable(table).create_checkpoint()

    return bench.input(name, make)


def through_deltafs(bench: Bench, table: Path, work: Work, *flags: str) -> Sample:
    with bench.mount(table, "--read-only", *flags) as mounted:
        sample = work(mounted / "@latest")
        sample.peak = mounted.peak()
        return sample


def through_rclone(bench: Bench, table: Path, work: Work) -> Sample:
    point = bench.scratch() / "mnt"
    with deltafs.daemon(["rclone", "mount", str(table), str(point), *RCLONE_FLAGS], point) as mounted:
        sample = work(mounted.path)
        sample.peak = mounted.peak()
        return sample


def list_long(directory: Path) -> Sample:
    """The result is the name and size of every file."""
    sample = measure.command("ls", "-lR", directory, env={"LC_ALL": "C"})
    files = [line.split() for line in sample.result.splitlines() if line.startswith("-")]
    sample.result = sorted((fields[-1], fields[4]) for fields in files)
    return sample


def _names_only(sample: Sample) -> Sample:
    sample.result = [name for name, _ in sample.result]
    return sample


def small_files(bench: Bench) -> Path:
    return _repeated(bench, "small-files", 100, lambda _: bench.count(100_000), 100, link=True)


@row(4)
def long_listing(bench: Bench) -> Iterator[Comparison]:
    files = bench.count(100_000)
    table = small_files(bench)
    by_rclone: list[Sample] = []

    def rclone() -> Sample:
        by_rclone.append(through_rclone(bench, table, list_long))
        return by_rclone[-1]

    yield bench.compare(
        f"`ls -lR` of {files:,} local files",
        "rclone mount",
        3,
        lambda: through_deltafs(bench, table, list_long),
        rclone,
    )

    yield remembered_sizes(
        bench,
        "The same after a column is added",
        partial(_list_in, grown_files(bench)),
        by_rclone.pop,  # It has the same files to list, and is slow.
    )


def _list_in(table: Path, home: Path) -> Sample:
    with deltafs.mount(table, home, "--read-only") as mounted:
        sample = list_long(mounted / "@latest")
        sample.peak = mounted.peak()
        return sample


def grown_files(bench: Bench) -> Path:
    """`small_files` with a column added, so that only its footer gives a file's size."""

    def make(path: Path) -> None:
        bench.copy(small_files(bench)).rename(path)
        deltafs.run("alter", path, "--add-column", "coupon STRING")

    return bench.input("small-files-grown", make)


def remembered_sizes(
    bench: Bench, work: str, ours: Callable[[Path], Sample], rclone: Callable[[], Sample]
) -> Comparison:
    """Compares listings after a first one. `ours` gets the folder in which its mounts keep their cache."""
    home = bench.scratch()
    cold = ours(home)
    comparison = bench.compare(
        f"{work}, sizes remembered from an earlier mount",
        "rclone mount",
        3,
        lambda: _names_only(ours(home)),
        lambda: _names_only(rclone()),
    )
    comparison.ours.notes["cold"] = f"{cold.seconds:.2f} s"
    return comparison


def _data_files(directory: Path) -> list[Path]:
    return sorted(directory.glob("dt=*/*.parquet"))


def _read(directory: Path) -> Sample:
    """Times opening every file and reading it to its end as cat does. The result is then checked, untimed."""
    files, block = _data_files(directory), bytearray(256 << 10)
    start, size = time.perf_counter(), 0
    for path in files:
        with path.open("rb", buffering=0) as file:
            while n := file.readinto(block):
                size += n
    seconds = time.perf_counter() - start
    return Sample(
        seconds, 0, (size, [line.split()[0] for line in measure.command("cksum", *files).result.splitlines()])
    )


def _reread(directory: Path) -> Sample:
    _read(directory)
    return _read(directory)


def _mapped(directory: Path) -> Sample:
    """A first read, after which every file must be the same through mmap."""
    sample = _read(directory)
    for path in _data_files(directory):
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as pages:
            if pages[:] != file.read():
                raise AssertionError(f"mmap of {path} differs")
    return sample


def _gibibyte(bench: Bench) -> tuple[Path, str]:
    total = int(bench.scale * 2**30)
    table = _repeated(
        bench, "large-files", bench.rows(4_000_000), lambda size: max(2, round(total / size)), 4, link=False
    )
    size, _ = _read(table).result  # Into the page cache.
    return table, f"{size / 2**20:,.0f} MiB"


@row(5)
def passthrough(bench: Bench) -> Iterator[Comparison]:
    table, size = _gibibyte(bench)
    yield bench.compare(
        f"Read {size} of cached local files",
        "the files themselves",
        0.95,
        lambda: through_deltafs(bench, table, _read),
        lambda: _read(table),
        at_least=15,
    )


@row(6)
def no_passthrough(bench: Bench) -> Iterator[Comparison]:
    table, size = _gibibyte(bench)
    yield bench.compare(
        f"First read of {size} with `--no-passthrough`",
        "rclone mount",
        2,
        lambda: through_deltafs(bench, table, _mapped, "--no-passthrough"),
        lambda: through_rclone(bench, table, _read),
    )
    yield bench.compare(
        "Reading it again",
        "the files themselves",
        0.95,
        lambda: through_deltafs(bench, table, _reread, "--no-passthrough"),
        lambda: _reread(table),
        at_least=7,
    )
