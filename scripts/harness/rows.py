"""Rows from different engines, in one form that can be compared."""

import datetime as dt
from collections import Counter
from pathlib import Path
from typing import Any

import pyarrow as pa
from deltalake import DeltaTable, QueryBuilder


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return tuple(sorted((key, _plain(member)) for key, member in value.items()))
    if isinstance(value, list | tuple):
        return tuple(_plain(member) for member in value)
    if isinstance(value, dt.datetime) and value.tzinfo:
        return value.astimezone(dt.UTC).replace(tzinfo=None)
    return "NaN" if value != value else value


def multiset(table: pa.Table) -> Counter[Any]:
    """The rows of a table, whatever their order or that of its columns."""
    return Counter(_plain(row) for row in table.to_pylist())


def delta_rs(
    table: Path | str, version: int | None = None, where: str = "true", options: dict[str, str] | None = None
) -> pa.Table:
    """A version as delta-rs's own engine reads it, deletion vectors and column mapping included."""
    snapshot = DeltaTable(str(table), version=version, storage_options=options)
    return pa.table(QueryBuilder().register("t", snapshot).execute(f"SELECT * FROM t WHERE {where}").read_all())


def spark_delta(spark: Any, table: Path | str, version: int | None = None, where: str = "true") -> pa.Table:
    """A version as Spark reads it."""
    as_of = "" if version is None else f"VERSION AS OF {version}"
    return spark.sql(f"SELECT * FROM delta.`{table}` {as_of} WHERE {where}").toArrow()
