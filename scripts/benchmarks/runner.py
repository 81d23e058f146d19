"""What a row of the benchmark is, and what it has to work with."""

import contextlib
import os
import shutil
import statistics
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import WriterProperties, write_deltalake

from benchmarks import inputs, measure, spark
from benchmarks.measure import Sample
from harness import deltafs, peers
from harness.deltafs import Arg, Mount


@dataclass
class Comparison:
    """The medians of one piece of work. It meets its target if the peer takes `target` times as long."""

    work: str
    peer: str
    target: float
    ours: Sample
    theirs: Sample
    misses: list[str] = field(default_factory=list)  # Conditions other than time that were not met.

    @property
    def ratio(self) -> float:
        return self.theirs.seconds / self.ours.seconds


@dataclass
class Bench:
    """The inputs and scratch space for one shape and scale."""

    home: Path
    shape: str
    scale: float
    repeats: int

    def count(self, n: int) -> int:
        """A number of files or commits, scaled."""
        return max(2, round(n * self.scale))

    def rows(self, n: int) -> int:
        """A number of orders, scaled and weighted for the shape."""
        return max(100, round(n * self.scale / inputs.SHAPES[self.shape].weight))

    def generate(self, rows: int, first: int = 0, days: int = 30) -> pa.Table:
        return inputs.generate(self.shape, rows, first, days)

    def generate_day(self, rows: int, first: int, day: int) -> pa.Table:
        """Orders that all have one dt."""
        orders = self.generate(rows, first, 1)
        dt = pa.repeat(pa.scalar((inputs.FIRST_DAY + inputs.DAY * day).item()), rows)
        return orders.set_column(orders.schema.get_field_index("dt"), "dt", dt)

    def input(self, name: str, make: Callable[[Path], object]) -> Path:
        """A file or folder that `make` creates once for this shape and scale. Don't change it: see `copy`."""
        path = self.home / "inputs" / f"{self.shape}-{self.scale:g}" / name
        finished = path.with_name(name + ".finished")
        if not finished.exists():
            subprocess.run(["rm", "-rf", path], check=True)
            path.parent.mkdir(parents=True, exist_ok=True)
            make(path)
            finished.touch()
        else:  # Or the side that runs first would have to read it from disk.
            subprocess.run(
                ["find", path, "-type", "f", "-exec", "cat", "{}", "+"], stdout=subprocess.DEVNULL, check=True
            )
        return path

    def write_parquet(self, rows: pa.Table, path: Path) -> None:
        pq.write_table(rows, path, compression=inputs.SHAPES[self.shape].codec)

    def append(self, table: Path, rows: pa.Table, **options: Any) -> None:
        """Appends with delta-rs, in the shape's codec."""
        codec: Any = inputs.SHAPES[self.shape].codec.upper()
        write_deltalake(table, rows, mode="append", writer_properties=WriterProperties(compression=codec), **options)

    def restyle(self, path: Path) -> None:
        """Has Spark write a table or a Parquet file again, if the shape calls for that."""
        if inputs.SHAPES[self.shape].by_spark:
            measure.python(spark.rewrite, path, self.scratch())

    def table(self, name: str = "orders", days: int = 10, **options: Any) -> Path:
        """10M orders (scaled) by delta-rs, a commit and a file for each dt. `options` go to write_deltalake."""

        def make(path: Path) -> None:
            each = self.rows(10_000_000) // days
            for day in range(days):
                rows = self.generate_day(each, day * each, day)
                self.append(path, rows, **({"partition_by": ["dt"], "target_file_size": 1 << 30} | options))
            self.restyle(path)

        return self.input(name, make)

    def scratch(self) -> Path:
        """An empty folder, which lasts until this run of one side ends."""
        (self.home / "scratch").mkdir(parents=True, exist_ok=True)
        return Path(tempfile.mkdtemp(dir=self.home / "scratch"))

    def copy(self, table: Path) -> Path:
        """A scratch copy, of hard links, for work that adds and deletes files."""
        copy = self.scratch() / table.name
        subprocess.run(["cp", "-al", table, copy], check=True)
        os.sync()
        return copy

    def deltafs(self, *args: Arg, env: Mapping[str, str] | None = None) -> Sample:
        """Times a deltafs command."""
        return measure.command(deltafs.binary(), *args, env=env)

    def mount(
        self, source: Arg, *flags: Arg, env: Mapping[str, str] | None = None
    ) -> contextlib.AbstractContextManager[Mount]:
        """Mounts with an empty cache."""
        return deltafs.mount(source, self.scratch(), *flags, env=env)

    def compare(
        self,
        work: str,
        peer: str,
        target: float,
        ours: Callable[[], Sample],
        theirs: Callable[[], Sample],
        at_least: int = 1,
    ) -> Comparison:
        """Runs the two sides in turn. Each sets itself up untimed, and both must give the same result.

        Short work with a close target needs `at_least` so many repeats, for noise not to decide it.
        Scaled up, it is no longer short, and three do.
        """
        samples: list[Sample] = []
        for side in [ours, theirs] * max(self.repeats, at_least if self.scale <= 1 else min(at_least, 3)):
            os.sync()
            before = set((self.home / "scratch").glob("*"))
            samples.append(side())
            for made in set((self.home / "scratch").glob("*")) - before:
                shutil.rmtree(made)
            if samples[-1].result is None or samples[-1].result != samples[0].result:
                raise AssertionError(f"{work}: results differ: {samples[0].result!r:.300} {samples[-1].result!r:.300}")
        return Comparison(work, peer, target, _median(samples[0::2]), _median(samples[1::2]))


def _median(samples: list[Sample]) -> Sample:
    middle = sorted(samples, key=lambda s: s.seconds)[len(samples) // 2]
    seconds, peak = statistics.median(s.seconds for s in samples), max(s.peak for s in samples)
    return Sample(seconds, peak, None, middle.notes, middle.busy)


def read_rows(file: Path) -> pa.Table:
    """A Parquet file's own columns, with Spark's INT96 times as the instants that they are."""
    rows = pq.ParquetFile(file, coerce_int96_timestamp_unit="us").read()
    at = rows.schema.get_field_index("order_time")
    return rows.set_column(at, "order_time", rows["order_time"].cast(pa.timestamp("us", "UTC")))


def fingerprint(files: list[str] | str) -> tuple[Any, ...]:
    """The count and an order-free hash of the orders in Parquet files (a list or a glob), to compare results."""
    columns = "order_id, user_id, sku_id, quantity, order_amt, status, channel, province, epoch_us(order_time)"
    with peers.duck() as duck:
        return duck.execute(f"SELECT count(*), sum(hash({columns})) FROM read_parquet(?)", [files]).fetchall()[0]


Measure = Callable[[Bench], Iterator[Comparison]]


@dataclass(frozen=True)
class Row:
    number: int
    measure: Measure
    shaped: bool


ROWS: list[Row] = []


def row(number: int, shaped: bool = True) -> Callable[[Measure], Measure]:
    """Registers a generator of comparisons. One whose work doesn't depend on the columns isn't `shaped`."""

    def register(measure: Measure) -> Measure:
        ROWS.append(Row(number, measure, shaped))
        return measure

    return register
