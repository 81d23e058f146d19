"""Reading versions through a mount: as directories, as one file, and as differences."""

import json
import os
import subprocess
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable, QueryBuilder

from benchmarks import inputs, measure
from benchmarks.measure import Sample
from benchmarks.runner import Bench, Comparison, fingerprint, read_rows, row
from harness import deltafs, peers
from harness.deltafs import Arg

ONE_PERCENT = "user_id LIKE '%00'"


def _scan(directory: Path) -> str:
    return f"read_parquet('{directory}/dt=*/*.parquet', hive_partitioning = true)"


def _with_duckdb(directory: Path) -> Any:
    with peers.duck() as duck:
        return duck.execute(f"SELECT count(*), sum(hash(t)) FROM {_scan(directory)} t").fetchall()


def _with_pandas(directory: Path) -> Any:
    frame = pd.read_parquet(directory, dtype_backend="pyarrow")
    return list(frame.columns), len(frame), int(frame["quantity"].sum())


def _map_columns(kind: Any, ids: list[int], top: bool = False) -> None:
    """Gives every field in a Delta schema an id, and the top-level ones other physical names."""
    if not isinstance(kind, dict):
        return
    _map_columns(kind.get("elementType"), ids)
    for field in kind.get("fields", []):
        ids.append(len(ids) + 1)
        physical = f"col-{field['name']}" if top else field["name"]
        field["metadata"] = {"delta.columnMapping.id": ids[-1], "delta.columnMapping.physicalName": physical}
        _map_columns(field["type"], ids)


def _mapped(bench: Bench, path: Path) -> None:
    """Writes the orders twice with one writer: as a table that maps its columns, and as plain files."""
    source = bench.table()
    schema = json.loads(DeltaTable(source).schema().to_json())
    ids: list[int] = []
    _map_columns(schema, ids, top=True)
    configuration = {"delta.columnMapping.mode": "name", "delta.columnMapping.maxColumnId": str(ids[-1])}
    metadata = {"id": "mapped", "format": {"provider": "parquet", "options": {}}, "schemaString": json.dumps(schema)}
    actions: list[dict[str, Any]] = [
        {"protocol": {"minReaderVersion": 2, "minWriterVersion": 5}},
        {"metaData": metadata | {"partitionColumns": ["dt"], "configuration": configuration}},
    ]
    (path / "table/_delta_log").mkdir(parents=True)
    for number, file in enumerate(sorted(source.glob("dt=*/*.parquet"))):
        rows, stored = read_rows(file), path / f"table/part-{number}.parquet"
        (path / "plain" / file.parent.name).mkdir(parents=True, exist_ok=True)
        bench.write_parquet(rows, path / "plain" / file.parent.name / stored.name)
        bench.write_parquet(rows.rename_columns([f"col-{name}" for name in rows.column_names]), stored)
        add = {"path": stored.name, "size": stored.stat().st_size, "modificationTime": 0, "dataChange": True}
        actions.append({"add": add | {"partitionValues": {"col-dt": file.parent.name.removeprefix("dt=")}}})
    (path / f"table/_delta_log/{0:020}.json").write_text("".join(json.dumps(action) + "\n" for action in actions))


@row(7)
def tools_over_latest(bench: Bench) -> Iterator[Comparison]:
    """Both sides read warm: plain files are in the page cache, and the mount has been read once."""
    mapped = bench.input("mapped", partial(_mapped, bench))
    files = bench.table()
    if inputs.SHAPES[bench.shape].by_spark:  # Spark's files hold the partition column too, which pandas refuses.
        files = bench.input("exported", lambda path: bench.deltafs("export", bench.table(), f"{path}/"))
    tables: dict[str, tuple[Path, Path, list[str]]] = {
        "plain": (bench.table(), files, []),
        "plain, `--no-passthrough`": (bench.table(), files, ["--no-passthrough"]),
        "column-mapped": (mapped / "table", mapped / "plain", []),
    }
    for kind, (table, plain, flags) in tables.items():
        with bench.mount(table, *flags) as mount:
            for tool, read in {"DuckDB": _with_duckdb, "pandas": _with_pandas}.items():
                first = measure.python(read, mount / "@latest")
                measure.python(read, plain)
                comparison = bench.compare(
                    f"{tool} over `@latest`, {kind}",
                    f"{tool} on plain files",
                    0.95,
                    partial(measure.python, read, mount / "@latest"),
                    partial(measure.python, read, plain),
                    at_least=9,
                )
                if tool == "DuckDB":
                    comparison.ours.notes["first read"] = f"{first.seconds:.2f} s"
                yield comparison


def _changed(bench: Bench, name: str, change: Callable[[Path], object]) -> Path:
    """A copy of the orders with more commits."""

    def make(path: Path) -> None:
        subprocess.run(["cp", "-al", bench.table(), path], check=True)
        change(path)

    return bench.input(name, make)


def _hide_one_percent(table: Path) -> None:
    deltafs.run("alter", table, "--set", "delta.enableDeletionVectors=true")
    deltafs.run("delete", table, "--where", ONE_PERCENT)


def _copy_out(bench: Bench, table: Path, *names: str) -> Sample:
    """Times cp of some names from a new mount with an empty cache."""
    out = bench.scratch()
    with bench.mount(table) as mount:
        sources: list[Arg] = [mount / name for name in names]
        sample = measure.command("cp", "-r", *sources, out)
        sample.peak = mount.peak()
    sample.result = _fingerprints(out)
    return sample


def _fingerprints(folder: Path) -> list[Any]:
    return [fingerprint(f"{path}/**/*.parquet" if path.is_dir() else str(path)) for path in sorted(folder.iterdir())]


def _peer_out(bench: Bench, work: Callable[..., None], *args: Any) -> Sample:
    out = bench.scratch()
    sample = measure.python(work, out, *args)
    sample.result = _fingerprints(out)
    return sample


def _delta_rs_to_parquet(out: Path, table: Path) -> None:
    """A query and a writer for each partition, so that encoding too uses every core."""
    snapshot = DeltaTable(table)
    schema = pa.schema(field for field in pa.schema(snapshot.schema().to_arrow()) if field.name != "dt")
    (out / "rows").mkdir()

    def write(day: str) -> None:
        stream = QueryBuilder().register("t", snapshot).execute(f"SELECT * EXCLUDE (dt) FROM t WHERE dt = '{day}'")
        rows = pa.table(stream.read_all()).cast(schema)  # The writer can't take string views.
        pq.write_table(rows, out / f"rows/{day}.parquet", compression="snappy")

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(write, (partition["dt"] for partition in snapshot.partitions())))


@row(8)
def deletion_vectors(bench: Bench) -> Iterator[Comparison]:
    table = _changed(bench, "hidden-rows", _hide_one_percent)
    yield bench.compare(
        "First `cp -r @latest`, 1% of rows hidden by deletion vectors",
        "delta-rs to Parquet",
        2,
        partial(_copy_out, bench, table, "@latest"),
        partial(_peer_out, bench, _delta_rs_to_parquet, table),
    )


def _duckdb_copy(out: Path, queries: dict[str, str]) -> None:
    with peers.duck() as duck:
        duck.execute("SET preserve_insertion_order = false")
        duck.execute(f"SET temp_directory = '{out}.spill'")
        for name, query in queries.items():
            duck.execute(f"COPY ({query}) TO '{out / name}.parquet' (COMPRESSION snappy)")


@row(19)
def one_parquet_file(bench: Bench) -> Iterator[Comparison]:
    table = bench.table()
    yield bench.compare(
        "`cp @latest.parquet`",
        "DuckDB `COPY`",
        5,
        partial(_copy_out, bench, table, "@latest.parquet"),
        partial(_peer_out, bench, _duckdb_copy, {"rows": f"FROM {_scan(table)}"}),
    )


def _upsert_one_percent(table: Path) -> None:
    changes = table.with_name("diff-changes.parquet")
    with peers.duck() as duck:
        rows = f"SELECT * REPLACE ('returned' AS status) FROM {_scan(table)} WHERE {ONE_PERCENT}"
        duck.execute(f"COPY ({rows}) TO '{changes}'")
    deltafs.run("commit", table, changes, "--mode", "upsert", "--key", "order_id")


def _export(table: Path, path: Path) -> None:
    deltafs.run("export", table, path)


@row(20)
def difference(bench: Bench) -> Iterator[Comparison]:
    """DuckDB is given both versions as plain files."""
    cases = [
        ("a delete by deletion vectors", _changed(bench, "hidden-rows", _hide_one_percent), ["removed"]),
        ("an upsert that rewrote every file", _changed(bench, "rewritten", _upsert_one_percent), ["added", "removed"]),
    ]
    for what, table, sides in cases:
        version = DeltaTable(table).version()
        old = _scan(bench.table())
        new = _scan(bench.input(f"{table.name}-plain", partial(_export, table)))
        queries = {"added": f"FROM {new} EXCEPT ALL FROM {old}", "removed": f"FROM {old} EXCEPT ALL FROM {new}"}
        yield bench.compare(
            f"`@diff` of {what}, 1% of rows",
            "DuckDB `EXCEPT ALL`",
            2,
            partial(_copy_out, bench, table, *(f"@diff/{version}/{side}.parquet" for side in sides)),
            partial(_peer_out, bench, _duckdb_copy, {side: queries[side] for side in sides}),
        )
