"""deltafs and delta-rs on S3 and Azure servers."""

import os
import subprocess
import uuid

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake

from harness import deltafs, stores
from harness.rows import delta_rs, multiset

AWKWARD = ["a b", "100%", "a%2Fb", "a/b", "a#b?c", "x=1+2&3", "广东 é", "10:00", 'a"b\\c', None]


@pytest.fixture(scope="module", params=[stores.seaweedfs, stores.azurite])
def store(request, tmp_path_factory):
    with request.param(tmp_path_factory.mktemp("server")) as server:
        yield server


@pytest.fixture
def table(store):
    return f"{store.url}/{uuid.uuid4().hex}/orders"


def batch(n):
    ids = range(n * 100, n * 100 + 3 * len(AWKWARD))
    return pa.table({"id": pa.array(ids, pa.int64()), "p": AWKWARD * 3})


def test_contract(store):
    command = ["go", "test", "-count=1", "-run=TestContract", "./delta/store/cloud/cloudtest"]
    env = os.environ | store.env | {"DELTAFS_TEST_STORE": store.url}
    done = subprocess.run(command, cwd=stores.CHECKOUT, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_taking_turns_with_delta_rs(store, table, mount, tmp_path):
    written = []

    def theirs():
        return DeltaTable(table, storage_options=store.options)

    def they_write():
        written.append(batch(len(written)))
        write_deltalake(table, written[-1], mode="append", partition_by=["p"], storage_options=store.options)

    def we_write():
        written.append(batch(len(written)))
        pq.write_table(written[-1], tmp_path / "batch.parquet")
        deltafs.run("commit", table, tmp_path / "batch.parquet", env=store.env)

    def we_optimize():
        deltafs.run("optimize", table, env=store.env)
        assert len(theirs().file_uris()) == len(AWKWARD)

    def we_vacuum():
        assert dead_files()
        deltafs.run("vacuum", table, "--retain", "0s", "--force", env=store.env)
        assert not dead_files()

    def they_vacuum():
        before = dead_files()
        theirs().vacuum(retention_hours=0, dry_run=False, enforce_retention_duration=False, full=True)
        assert dead_files() < before

    def dead_files():
        return len(store.data_files(table)) - len(theirs().file_uris())

    they_write()
    mounted = mount(table, "--refresh", "0", env=store.env)
    steps = [we_write, lambda: theirs().optimize.compact(), they_write, we_vacuum, we_write, we_optimize]
    steps += [lambda: deltafs.run("checkpoint", table, env=store.env), they_write, they_vacuum]
    steps += [lambda: theirs().create_checkpoint(), we_write]
    for step in steps:
        step()
        expected = multiset(pa.concat_tables(written))
        assert multiset(delta_rs(table, options=store.options)) == expected
        assert multiset(pq.read_table(mounted / f"@v/{theirs().version()}.parquet")) == expected
    deltafs.run("export", table, tmp_path / "uncached.parquet", env=store.env)
    assert multiset(pq.read_table(tmp_path / "uncached.parquet")) == expected


def test_two_mounts_serve_the_same_bytes(store, table, mount, tmp_path):
    features = ["--set", "delta.enableDeletionVectors=true", "--set", "delta.columnMapping.mode=name"]
    deltafs.run("create", table, "--schema", "id BIGINT, p STRING", "--partition-by", "p", *features, env=store.env)
    writer, reader = mount(table, env=store.env), mount(table, "--read-only", "--cache-size", "0", env=store.env)
    pq.write_table(batch(0), writer / "@append/first.parquet")
    writer.control("delete", "--where 'id % 4 = 0'")
    version = writer.control("alter", "--add-column 'seen DATE'")["version"]

    def files(mounted):
        root = mounted / f"@v/{version}"
        return {f.relative_to(root): (f.read_bytes(), f.stat().st_mtime_ns) for f in root.rglob("*.parquet")}

    assert len(files(writer)) == len(AWKWARD)
    assert files(writer) == files(reader)
    assert (writer / f"@v/{version}.parquet").read_bytes() == (reader / f"@v/{version}.parquet").read_bytes()
    rows = pq.read_table(reader / f"@v/{version}.parquet")
    assert sorted(rows["id"].to_pylist()) == [n for n in range(30) if n % 4]
    assert rows.schema.field("seen").type == pa.date32()


def test_wrong_key_and_missing_bucket_are_not_an_empty_table(store, table):
    write_deltalake(table, batch(0), storage_options=store.options)
    wrong = "d3JvbmctYnV0LXNlY3JldA=="
    refused = deltafs.attempt(
        "describe", table, env=store.env | {"AWS_SECRET_ACCESS_KEY": wrong, "AZURE_STORAGE_ACCOUNT_KEY": wrong}
    )
    assert refused.returncode == 1
    assert "check the credentials" in refused.stderr
    assert wrong not in refused.stderr
    missing = deltafs.attempt("describe", table.replace("//lake/", "//no-such-lake/"), env=store.env)
    assert missing.returncode == 1
    assert "check the bucket's name" in missing.stderr
