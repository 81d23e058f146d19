"""Deleting and upserting one order in a hundred."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import pyarrow.compute as pc
import pyarrow.parquet as pq
from deltalake import DeltaTable, WriterProperties

from benchmarks import measure
from benchmarks.measure import Sample
from benchmarks.runner import Bench, Comparison, fingerprint, row
from harness import deltafs
from harness.deltafs import Arg

# Spread evenly, so that every file is affected.
ONE_PERCENT = "user_id LIKE '%00'"
SNAPPY = WriterProperties(compression="SNAPPY")


def _delete(table: Path) -> None:
    DeltaTable(table).delete(ONE_PERCENT, writer_properties=SNAPPY)


def _upsert(changes: Path, table: Path) -> None:
    merge = DeltaTable(table).merge(
        pq.read_table(changes), "t.order_id = s.order_id AND t.dt = s.dt", "s", "t", writer_properties=SNAPPY
    )
    merge.when_matched_update_all().when_not_matched_insert_all().execute()


def _write_changes(bench: Bench, path: Path) -> None:
    """New statuses for 1% of the orders, and a tenth as many new orders."""
    rows = DeltaTable(bench.table()).to_pyarrow_table(filters=pc.ends_with(pc.field("user_id"), "00"))
    rows = rows.set_column(rows.schema.get_field_index("status"), "status", pc.utf8_upper(rows["status"]))
    new = bench.generate(max(1, len(rows) // 10), first=10**11, days=10)
    with pq.ParquetWriter(path, rows.schema) as writer:
        writer.write_table(rows)
        writer.write_table(new.select(rows.schema.names).cast(rows.schema))


def _ours(bench: Bench, vectors: bool, command: Arg, *flags: Arg) -> Sample:
    table = bench.copy(bench.table())
    if vectors:
        deltafs.run("alter", table, "--set", "delta.enableDeletionVectors=true")
    sample = bench.deltafs(command, table, *flags)
    plain = bench.scratch() / "rows.parquet"
    deltafs.run("export", table, plain)
    sample.result = fingerprint(str(plain))
    return sample


def _theirs(bench: Bench, work: Callable[[Path], None]) -> Sample:
    table = bench.copy(bench.table())
    sample = measure.python(work, table)
    sample.result = fingerprint(DeltaTable(table).file_uris())
    return sample


@row(20)
def delete_and_upsert(bench: Bench) -> Iterator[Comparison]:
    """delta-rs always rewrites files, so beside deletion vectors its time is only for information."""
    changes = bench.input("changes.parquet", partial(_write_changes, bench))
    cases: list[tuple[str, list[Arg], Callable[[Path], None]]] = [
        ("`delete`", ["delete", "--where", ONE_PERCENT], _delete),
        ("`upsert`", ["commit", changes, "--mode", "upsert", "--key", "order_id,dt"], partial(_upsert, changes)),
    ]
    for name, args, peer in cases:
        for vectors in [False, True]:
            yield bench.compare(
                f"{name} of 1% of rows, {'by deletion vectors' if vectors else 'rewriting every file'}",
                "delta-rs",
                0 if vectors else 2,
                partial(_ours, bench, vectors, *args),
                partial(_theirs, bench, peer),
            )
