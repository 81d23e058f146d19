"""A whole table as CSV."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from deltalake import DeltaTable

from benchmarks import measure
from benchmarks.measure import Sample
from benchmarks.runner import Bench, Comparison, row
from harness import peers

_COLUMNS = (
    "order_id, user_id, sku_id, quantity::INT, order_amt::DECIMAL(12,2), status, channel, province,"
    " epoch_us(order_time::TIMESTAMPTZ), dt::DATE"
)


def _fingerprint(csv: Path) -> Any:
    """The file's columns, and an order-free hash of its orders."""
    source = "read_csv(?, all_varchar = true, header = true, delim = ',', quote = '\"', escape = '\"')"
    with peers.duck() as duck:
        columns: list[Any] = duck.execute(f"SELECT * FROM {source} LIMIT 0", [str(csv)]).description
        rows = duck.execute(f"SELECT count(*), sum(hash({_COLUMNS})) FROM {source}", [str(csv)]).fetchall()
    return sorted(column[0] for column in columns), rows


def _duckdb_copy(files: list[str], csv: Path) -> None:
    with peers.duck() as duck:
        duck.execute("SET preserve_insertion_order = false")
        duck.execute(f"COPY (FROM read_parquet(?, hive_partitioning = true)) TO '{csv}' (FORMAT csv)", [files])


@row(18)
def csv_view(bench: Bench) -> Iterator[Comparison]:
    table = bench.table()
    files = DeltaTable(table).file_uris()

    seen: dict[tuple[str, int], Any] = {}

    def checked(sample: Sample, csv: Path) -> Sample:
        """Parsing takes longer than writing, so a side's later runs are checked by their size."""
        key = (csv.name, csv.stat().st_size)
        if key not in seen:
            seen[key] = _fingerprint(csv)
        sample.result = seen[key]
        return sample

    def duckdb() -> Sample:
        csv = bench.scratch() / "duckdb.csv"
        return checked(measure.python(_duckdb_copy, files, csv), csv)

    def exported() -> Sample:
        csv = bench.scratch() / "exported.csv"
        return checked(bench.deltafs("export", table, csv), csv)

    def copied() -> Sample:
        csv = bench.scratch() / "copied.csv"
        with bench.mount(table) as mount:
            sample = measure.command("cp", mount / "@latest.csv", csv)
            sample.peak = mount.peak()
        return checked(sample, csv)

    yield bench.compare("10M rows as CSV, by export (with fsync)", "DuckDB COPY", 2, exported, duckdb)
    yield bench.compare("10M rows as CSV, by cp @latest.csv", "DuckDB COPY", 2, copied, duckdb)
