"""Each tool opens the form meant for it from a mount, and its own text commits."""

import csv
import datetime as dt
import json
import os
import subprocess
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pytest
from deltalake import write_deltalake

from harness import deltafs, rows

NOON = dt.datetime(2024, 6, 2, 12, 0, 1, tzinfo=dt.UTC)
ORDERS = pa.table(
    {
        "id": pa.array([1, 2, 9007199254740993, 4, 5, None]),
        "amt": pa.array(
            [Decimal("12.5"), Decimal("-0.01"), Decimal("123456789012345678.91"), None, Decimal(0), None],
            pa.decimal128(20, 2),
        ),
        "status": ["paid", "refunded", "refunded", "paid", "paid", None],
        "ratio": [0.1, 1e300, -2.5, None, 3.0, None],
        "ok": [True, False, None, True, False, None],
        "at": pa.array([NOON, NOON.replace(microsecond=1), None, NOON, NOON, None], pa.timestamp("us", "UTC")),
        "day": [dt.date(2024, 6, 2), dt.date(1899, 12, 31), None, dt.date(2024, 2, 29), None, None],
        "zip": ["00123", "00123", "00123", "10115", "10115", None],
        "note": ["=1+1", 'a, "b"\tc', "广东 <&>", "", None, None],
    }
)
# What a reader gets that takes a quoted empty field as null.
EMPTY_AS_NULL = ORDERS.set_column(8, "note", pa.array([note or None for note in ORDERS["note"].to_pylist()]))
DUCKDB_TYPES = ["BIGINT", "DECIMAL(20,2)", "VARCHAR", "DOUBLE", "BOOLEAN", "TIMESTAMPTZ", "DATE", "VARCHAR", "VARCHAR"]
COLUMNS = dict(zip(ORDERS.column_names, DUCKDB_TYPES, strict=True))


def output(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, timeout=180).stdout


@pytest.fixture(scope="module")
def mnt(tmp_path_factory):
    home = tmp_path_factory.mktemp("formats")
    write_deltalake(home / "orders", ORDERS, partition_by=["zip"])
    with deltafs.mount(home / "orders", home) as mounted:
        yield mounted


@pytest.mark.parametrize(("name", "separator"), [("@latest.csv", ","), ("@v/0.tsv", "\t")])
def test_awk(mnt, name, separator):
    found = output("awk", f"-F{separator}", '$3 == "refunded" { print $1, $2, $8 }', mnt / name)
    assert found == "2 -0.01 00123\n9007199254740993 123456789012345678.91 00123\n"


def test_sqlite_import(mnt):
    query = "SELECT id, amt, zip, note FROM t WHERE id != '' ORDER BY id + 0"
    found = json.loads(output("sqlite3", "-json", ":memory:", f".import --csv {mnt / '@latest.csv'} t", query))
    assert [list(row.values()) for row in found] == [
        ["1", "12.50", "00123", "=1+1"],
        ["2", "-0.01", "00123", 'a, "b"\tc'],
        ["4", "", "10115", ""],
        ["5", "0.00", "10115", ""],
        ["9007199254740993", "123456789012345678.91", "00123", "广东 <&>"],
    ]


@pytest.mark.parametrize(("name", "separator"), [("@latest.csv", ","), ("@latest.tsv", "\t")])
def test_pandas(mnt, name, separator):
    types = {"id": "Int64", "amt": "string", "ok": "boolean", "zip": "string"}
    frame = pd.read_csv(mnt / name, sep=separator, dtype=types, parse_dates=["at", "day"])
    found = pa.Table.from_pandas(frame).cast(ORDERS.schema)
    assert rows.multiset(found) == rows.multiset(EMPTY_AS_NULL)


@pytest.mark.parametrize("name", ["@latest.csv", "@latest.tsv"])
def test_duckdb(mnt, duck, name):
    found = duck.read_csv(str(mnt / name), dtype=COLUMNS).to_arrow_table()
    assert rows.multiset(found) == rows.multiset(EMPTY_AS_NULL)


def test_duckdb_tells_empty_from_null(mnt, duck):
    found = duck.read_json(str(mnt / "@latest.jsonl"), columns=COLUMNS).to_arrow_table()
    assert rows.multiset(found) == rows.multiset(ORDERS)
    strict = duck.read_csv(str(mnt / "@latest/@where/id > 0.csv"), dtype=COLUMNS, allow_quoted_nulls=False)
    assert rows.multiset(strict.to_arrow_table()) == rows.multiset(ORDERS.slice(0, 5))


def test_libreoffice(mnt, tmp_path):
    # With these options Calc quotes exactly the text cells, and shows the others as they are formatted.
    as_csv = "csv:Text - txt - csv (StarCalc):44,34,76,1,,1033,true,true,true"
    profile = f"-env:UserInstallation=file://{tmp_path}/profile"
    output("soffice", profile, "--headless", "--convert-to", as_csv, "--outdir", tmp_path, mnt / "@latest.xlsx")
    header, *lines = (tmp_path / "@latest.csv").read_text().splitlines()
    assert next(csv.reader([header])) == ORDERS.column_names
    assert sorted(line for line in lines if line.strip(",")) == [
        '"9007199254740993","123456789012345678.91","refunded",-2.5,,,,"00123","广东 <&>"',
        '1,12.5,"paid",0.1,TRUE,2024-06-02 12:00:01.000,2024-06-02,"00123","=1+1"',
        '2,-0.01,"refunded",1E+300,FALSE,"2024-06-02T12:00:01.000001Z","1899-12-31","00123","a, ""b""\tc"',
        '4,,"paid",,TRUE,2024-06-02 12:00:01.000,2024-02-29,"10115",',
        '5,0,"paid",3,FALSE,2024-06-02 12:00:01.000,,"10115",',
    ]


def test_pandas_reads_the_workbook(mnt):
    frame = pd.read_excel(mnt / "@latest.xlsx", dtype=object).set_index("id")
    assert list(frame.loc[1]) == [
        12.5,
        "paid",
        0.1,
        True,
        NOON.replace(tzinfo=None),
        dt.datetime(2024, 6, 2),
        "00123",
        "=1+1",
    ]
    assert frame.loc["9007199254740993", "amt"] == "123456789012345678.91"


def test_size_and_random_access(tmp_path, mount):
    count = 1_000_000
    write_deltalake(tmp_path / "t", pa.table({"id": range(count), "half": [n / 2 for n in range(count)]}))
    file = mount(tmp_path / "t", "--cache-size", "1MiB") / "@latest.csv"
    expected = "id,half\n" + "".join(f"{n},{n // 2}{'.5' * (n % 2)}\n" for n in range(count))
    assert output("tail", "-n", "1", file) == "999999,499999.5\n"
    assert os.stat(file).st_size == len(expected)
    output("tar", "-cf", tmp_path / "copy.tar", "-C", file.parent, file.name)
    assert output("tar", "-xOf", tmp_path / "copy.tar") == expected
    with pa.memory_map(str(file)) as mapped:
        assert pyarrow.csv.read_csv(mapped)["id"].to_pylist() == list(range(count))
    assert output("sh", "-c", f"{deltafs.binary()} export {tmp_path / 't'} - | head -n 2") == "id,half\n0,0\n"


WRITERS = {
    "pandas.csv": lambda table, path, duck: table.to_pandas(types_mapper=pd.ArrowDtype).to_csv(path),
    "pandas.tsv": lambda table, path, duck: table.to_pandas(types_mapper=pd.ArrowDtype).to_csv(path, sep="\t"),
    "pyarrow.csv": lambda table, path, duck: pyarrow.csv.write_csv(table, path),
    "duckdb.csv.gz": lambda table, path, duck: duck.from_arrow(table).to_csv(str(path)),
    "duckdb.jsonl": lambda table, path, duck: duck.from_arrow(table).query("t", f"COPY t TO '{path}'"),
}


@pytest.mark.parametrize("name", WRITERS)
def test_other_tools_text_commits(tmp_path, duck, name):
    written = ORDERS.take([0, 1, 2, 4])
    write_deltalake(tmp_path / "t", written.slice(0, 0), partition_by=["zip"])
    WRITERS[name](written, tmp_path / name, duck)
    deltafs.run("commit", tmp_path / "t", tmp_path / name)
    assert rows.multiset(rows.delta_rs(tmp_path / "t")) == rows.multiset(written)
