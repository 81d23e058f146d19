"""Appends: one large file, a file split over partitions, and many small commits."""

import dataclasses
import shutil
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
from deltalake import DeltaTable, WriterProperties, write_deltalake

from benchmarks import inputs, measure
from benchmarks.measure import Sample
from benchmarks.runner import Bench, Comparison, fingerprint, read_rows, row


def empty_table(bench: Bench, schema: pa.Schema, partition_by: list[str] | None) -> Path:
    table = bench.scratch() / "table"
    DeltaTable.create(table, schema, partition_by=partition_by)
    return table


def _result(table: Path) -> tuple[Any, ...]:
    latest = DeltaTable(table)
    return latest.version(), len(latest.partitions()), fingerprint(latest.file_uris())


def _properties(codec: Any) -> WriterProperties:
    return WriterProperties(compression=codec.upper())


def _append_parquet(table: Path, file: Path, codec: str) -> None:
    write_deltalake(table, read_rows(file), mode="append", writer_properties=_properties(codec))


def _stream_parquet(table: Path, file: Path, codec: str) -> None:
    source = pq.ParquetFile(file)
    rows = pa.RecordBatchReader.from_batches(source.schema_arrow, source.iter_batches())
    write_deltalake(table, rows, mode="append", writer_properties=_properties(codec))


def _append_csv(table: Path, file: Path, codec: str) -> None:
    snapshot = DeltaTable(table)
    options = pyarrow.csv.ConvertOptions(column_types=pa.schema(snapshot.schema().to_arrow()), strings_can_be_null=True)
    rows = pyarrow.csv.read_csv(file, convert_options=options)
    write_deltalake(snapshot, rows, mode="append", writer_properties=_properties(codec))


def _append_each(table: Path, files: list[Path], codec: str) -> None:
    snapshot, properties = DeltaTable(table), _properties(codec)  # An open table needn't replay the log.
    for file in files:
        write_deltalake(snapshot, pq.read_table(file), mode="append", writer_properties=properties)


def _compare(
    bench: Bench,
    work: str,
    target: float,
    schema: pa.Schema,
    partition_by: list[str] | None,
    source: Any,
    send: Callable[[Bench, Path, Any], Sample],
    append: Callable[[Path, Any, str], None],
) -> Comparison:
    """Times `send(bench, table, source)` against delta-rs's `append(table, source, codec)`, each on an empty table."""

    def on_empty_table(side: Callable[[Path], Sample]) -> Sample:
        table = empty_table(bench, schema, partition_by)
        return dataclasses.replace(side(table), result=_result(table))

    codec = inputs.SHAPES[bench.shape].codec
    ours = partial(on_empty_table, lambda table: send(bench, table, source))
    theirs = partial(on_empty_table, lambda table: measure.python(append, table, source, codec))
    return bench.compare(work, "delta-rs append", target, ours, theirs)


def _mounted(send: Callable[[Path, Any], Sample]) -> Callable[[Bench, Path, Any], Sample]:
    """Gives `send` a mount of the table."""

    def through_mount(bench: Bench, table: Path, source: Any) -> Sample:
        with bench.mount(table) as mount:
            return dataclasses.replace(send(mount.path, source), peak=mount.peak())

    return through_mount


def _commit(bench: Bench, table: Path, file: Path) -> Sample:
    return bench.deltafs("commit", table, file)


@_mounted
def _cp(mount: Path, file: Path) -> Sample:
    return measure.command("cp", file, mount / "@append")


@_mounted
def _stage_and_rename(mount: Path, file: Path) -> Sample:
    return measure.command(
        "sh", "-c", 'cp "$1" "$2/@staging/" && mv "$2/@staging/$3" "$2/@append/"', "-", file, mount, file.name
    )


@_mounted
def _copy_each(mount: Path, files: list[Path]) -> Sample:
    return measure.here(lambda: [shutil.copyfile(file, mount / "@append" / file.name) for file in files])


def schema_of(bench: Bench) -> pa.Schema:
    return bench.generate(1).schema


def orders_file(bench: Bench) -> Path:
    def make(path: Path) -> None:
        bench.write_parquet(bench.generate(bench.rows(5_000_000)), path)
        bench.restyle(path)

    return bench.input("append.parquet", make)


@row(10)
def one_file(bench: Bench) -> Iterator[Comparison]:
    file = orders_file(bench)
    yield _compare(bench, "`cp` Parquet into `@append`", 3, schema_of(bench), None, file, _cp, _append_parquet)
    yield _compare(bench, "The same by `commit`", 3, schema_of(bench), None, file, _commit, _append_parquet)


@row(11)
def split(bench: Bench) -> Iterator[Comparison]:
    file = orders_file(bench)
    schema = schema_of(bench)
    append = _append_parquet if bench.scale <= 1 else _stream_parquet  # Or delta-rs runs out of memory.
    yield _compare(bench, "`cp` Parquet into `@append`, over 30 partitions", 2, schema, ["dt"], file, _cp, append)

    def shuffle(path: Path) -> None:
        rows = read_rows(file)
        bench.write_parquet(rows.take(np.random.default_rng(0).permutation(len(rows))), path)

    shuffled = bench.input("append-shuffled.parquet", shuffle)
    yield _compare(bench, "The same, partitions interleaved", 2, schema, ["dt"], shuffled, _cp, append)

    # Arrow's CSV has no nested values.
    flat = pa.schema([field for field in schema if not pa.types.is_nested(field.type)])
    text = bench.input("append.csv", lambda path: pyarrow.csv.write_csv(read_rows(file).select(flat.names), path))
    yield _compare(
        bench, "The same from CSV, through `@staging`", 2, flat, ["dt"], text, _stage_and_rename, _append_csv
    )
    yield _compare(bench, "The same from CSV, by `commit`", 2, flat, ["dt"], text, _commit, _append_csv)


@row(12)
def small_commits(bench: Bench) -> Iterator[Comparison]:
    commits = bench.count(1000 // inputs.SHAPES[bench.shape].weight)

    def make(folder: Path) -> None:
        folder.mkdir()
        for n in range(commits):
            bench.write_parquet(bench.generate(1000, n * 1000, 1), folder / f"{n:05}.parquet")

    files = sorted(bench.input("small-appends", make).iterdir())
    work = f"{commits:,} commits of 1,000 rows through `@append`"
    yield _compare(bench, work, 2, pq.read_schema(files[0]), None, files, _copy_each, _append_each)
