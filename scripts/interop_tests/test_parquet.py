"""Parquet as real writers produce it is decoded, re-encoded, and read back by them."""

import datetime as dt
import json
from decimal import Decimal

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, convert_to_deltalake

from harness import deltafs, rows

N = 12_000


@pytest.fixture(scope="module")
def source():
    rng = np.random.default_rng(1)

    def holes(values, kind=None):
        return pa.array(values, kind, mask=rng.random(N) < 0.2)

    small = rng.integers(-100, 100, N)
    return pa.table(
        {
            "id": np.arange(N),
            "flag": holes(small > 0),
            "byte": holes(small, pa.int8()),
            "int": holes(rng.integers(-(2**31), 2**31, N), pa.int32()),
            "long": holes(rng.integers(-(2**63), 2**63 - 1, N)),
            "float": holes(np.where(small == 0, np.nan, small / 8), pa.float32()),
            "double": holes(rng.normal(size=N)),
            "text": holes([f"广东 {'x' * (i % 40)}{i}" for i in range(N)]),
            "few": holes([["", "a", "bb"][i // 500 % 3] for i in range(N)]),
            "blob": holes([bytes([i % 256]) * (i % 3) for i in range(N)]),
            "day": holes([dt.date(1960, 1, 1) + dt.timedelta(i) for i in range(N)]),
            "time": holes(rng.integers(-(10**15), 10**15, N), pa.timestamp("us", "UTC")),
            "cents": holes([Decimal(int(x)) / 100 for x in small], pa.decimal128(5, 2)),
            "huge": holes([Decimal(int(x) * 10**24 + 1) for x in small], pa.decimal128(30, 0)),
            "nothing": pa.nulls(N, pa.string()),
            "nested": holes([{"tags": [[i, None][: i % 3]] * (i % 4), "n": i} for i in range(N)]),
            "pairs": holes([[(f"k{j}", j) for j in range(i % 3)] for i in range(N)], pa.map_(pa.string(), pa.int32())),
        }
    )


def by_pyarrow(**options):
    return lambda table, path, _: pq.write_table(table, path, data_page_size=4096, **options)


def by_duckdb(options):
    def write(table, path, duck):
        duck.register("source", table)
        duck.execute(f"COPY source TO '{path}' ({options})")

    return write


DELTAS = {"int": "DELTA_BINARY_PACKED", "long": "DELTA_BINARY_PACKED", "text": "DELTA_BYTE_ARRAY", "flag": "RLE"}
SPLITS = dict.fromkeys(["float", "double", "long", "huge"], "BYTE_STREAM_SPLIT")
WRITERS = {
    "fallback": by_pyarrow(dictionary_pagesize_limit=2000, write_page_checksum=True),
    "deltas": by_pyarrow(
        use_dictionary=False,
        column_encoding=DELTAS | {"cents": "DELTA_BYTE_ARRAY", "few": "DELTA_LENGTH_BYTE_ARRAY"},
        data_page_version="2.0",
        compression="zstd",
    ),
    "splits": by_pyarrow(use_dictionary=False, column_encoding=SPLITS, compression="lz4"),
    "old": by_pyarrow(
        version="1.0", use_deprecated_int96_timestamps=True, use_compliant_nested_type=False, compression="gzip"
    ),
    "v2": by_pyarrow(data_page_version="2.0", compression="brotli", store_decimal_as_integer=True, row_group_size=5000),
    "duckdb": by_duckdb("FORMAT parquet"),
    "duckdb-v2": by_duckdb("FORMAT parquet, PARQUET_VERSION V2, COMPRESSION uncompressed"),
    "polars": lambda table, path, _: pl.DataFrame(table).write_parquet(path),
}


def differing_rows(duck, expected, files):
    duck.register("expected", expected)
    found = "FROM read_parquet($files)"
    query = f"SELECT count(*) FROM ((FROM expected EXCEPT ALL {found}) UNION ALL ({found} EXCEPT ALL FROM expected))"
    return duck.execute(query, {"files": files}).fetchall()[0][0]


@pytest.mark.parametrize("writer", WRITERS)
def test_rows_survive_decoding_and_encoding(tmp_path, duck, source, writer):
    table = tmp_path / "table"
    pq.write_table(source.slice(0, 0), tmp_path / "like.parquet")
    deltafs.run("create", table, "--like", tmp_path / "like.parquet")
    WRITERS[writer](source, tmp_path / "in.parquet", duck)
    deltafs.run("commit", table, tmp_path / "in.parquet")
    assert deltafs.report("optimize", table, "--zorder-by", "text,float")["rows"] == N

    [file] = DeltaTable(table).file_uris()
    assert differing_rows(duck, source, [file]) == 0
    for read in [pq.read_table(file, page_checksum_verification=True), rows.delta_rs(table)]:
        assert differing_rows(duck, read, [file]) == 0
    assert pl.read_parquet(file).sort("id").equals(pl.DataFrame(source))


def test_footer_bounds_never_hide_a_row(tmp_path, duck):
    """pyarrow leaves NaN out of its bounds without saying so, and these row groups are copied."""
    table = tmp_path / "table"
    table.mkdir()
    for name, last in [("a", 1.0), ("b", np.nan)]:
        pq.write_table(pa.table({"x": np.append(np.zeros(100_000), last)}), table / f"{name}.parquet")
    convert_to_deltalake(table)
    assert deltafs.report("optimize", table)["rows_copied"] == 200_002
    assert duck.execute(
        "SELECT count(*) FROM read_parquet(?) WHERE x > 5", [DeltaTable(table).file_uris()]
    ).fetchall() == [(1,)]


def test_variants_shredded_by_duckdb_are_reassembled(tmp_path, duck):
    values = [{"n": i, "tags": ["a", f"t{i}"], "in": {"x": i % 2 == 0}} for i in range(300)]
    values += [{"n": "other", "rare": [1, None]}, "text", [1, {"a": 2}], {}]
    duck.register("texts", pa.table({"id": range(len(values)), "v": [json.dumps(v) for v in values]}))
    duck.execute(f"COPY (SELECT id, v::JSON::VARIANT AS v FROM texts) TO '{tmp_path}/in.parquet'")
    assert "typed_value" in str(pq.read_metadata(tmp_path / "in.parquet").schema)
    deltafs.run("create", tmp_path / "table", "--schema", "id BIGINT, v VARIANT")
    deltafs.run("commit", tmp_path / "table", tmp_path / "in.parquet")
    lines = deltafs.run("export", tmp_path / "table", "-", "--format", "jsonl").splitlines()
    assert [json.loads(line)["v"] for line in lines] == values
