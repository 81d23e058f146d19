"""Kills the daemon at random moments. DELTAFS_KILLS says how often, and DELTAFS_SEED when."""

import errno
import io
import itertools
import os
import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from harness import deltafs
from harness.rows import delta_rs

KILLS = int(os.environ.get("DELTAFS_KILLS", "15"))
ROWS = 4  # In each batch, over two partitions.


def parquet(batch):
    file = io.BytesIO()
    pq.write_table(pa.table({"batch": [batch] * ROWS, "n": range(ROWS), "p": ["a", "b"] * (ROWS // 2)}), file)
    return file.getvalue()


class Clients:
    """Users of a mount, who remember what it has told them."""

    def __init__(self):
        self.numbers = itertools.count()
        self.handed_over = set()  # The daemon has taken all their bytes.
        self.committed = set()  # Acknowledged, or since seen in the table.
        self.killed = threading.Event()

    def append(self, mount, _rng):
        batch = next(self.numbers)
        with (mount / f"@append/{batch}.parquet").open("wb", buffering=0) as file:
            file.write(parquet(batch))
            self.handed_over.add(batch)
        self.committed.add(batch)

    def stage_and_commit(self, mount, _rng):
        batch = next(self.numbers)
        (mount / f"@staging/{batch}.parquet").write_bytes(parquet(batch))
        self.handed_over.add(batch)
        self.commit(mount, batch)

    def commit(self, mount, batch):
        (mount / "@ctl/commit").write_text(f"{batch}.parquet\n")
        self.committed.add(batch)

    def maintain(self, mount, rng):
        name, line = rng.choice([("optimize", "run"), ("checkpoint", "run"), ("vacuum", "--retain 0s --force")])
        (mount / "@ctl" / name).write_text(line + "\n")

    def fill_cache(self, mount, rng):
        try:
            (mount / f"@latest.{rng.choice(['csv', 'parquet'])}").read_bytes()
        except OSError as error:
            if error.errno != errno.ENODATA:  # The vacuum may overtake a read.
                raise

    def repeat(self, work, mount, rng):
        try:
            while not self.killed.is_set():
                work(mount, rng)
        except OSError:
            if not self.killed.is_set():
                raise

    def check(self, mount):
        """Holds a mount to what earlier ones said. Returns the rows by batch, and the whole batches still staged."""
        staged = {int(path.stem) for path in (mount / "@staging").glob("*.parquet")}
        rows = Counter(pyarrow.csv.read_csv(mount / "@latest.csv")["batch"].to_pylist())
        assert set(rows.values()) <= {ROWS}, "a batch is torn or doubled"
        assert self.committed <= rows.keys(), "an acknowledged batch is lost"
        assert not staged & rows.keys(), "a batch is both committed and staged"
        assert self.handed_over <= staged | rows.keys(), "a batch is neither committed nor staged"
        assert rows.keys() <= self.handed_over, "a batch was committed before it was whole"
        self.committed |= rows.keys()
        for batch in staged - self.handed_over:
            (mount / f"@staging/{batch}.parquet").unlink()
        return rows, staged & self.handed_over


def test_no_batch_is_lost_or_doubled(tmp_path):
    rng, clients = random.Random(int(os.environ.get("DELTAFS_SEED", "1"))), Clients()
    table, home = tmp_path / "table", tmp_path / "home"
    schema = "batch BIGINT, n BIGINT, p STRING"
    deltafs.run("create", table, "--schema", schema, "--partition-by", "p", "--set", "delta.checkpointInterval=3")
    jobs = [clients.append, clients.stage_and_commit, clients.maintain, clients.fill_cache]
    resumed = 0
    for _ in range(KILLS):
        with deltafs.mount(table, home) as mount, ThreadPoolExecutor(len(jobs)) as pool:
            _, staged = clients.check(mount)
            resumed += len(staged)
            for batch in staged:
                clients.commit(mount, batch)
            clients.killed.clear()
            running = [pool.submit(clients.repeat, job, mount, random.Random(rng.random())) for job in jobs]
            time.sleep(rng.uniform(0, 0.06))
            clients.killed.set()
            mount.process.kill()
            for job in running:
                job.result()
        assert "panic" not in mount.log.read_text()

    with deltafs.mount(table, home) as mount:
        rows, _ = clients.check(mount)
    assert Counter(delta_rs(table)["batch"].to_pylist()) == rows
    assert rows, "nothing was committed between the kills"
    print(f"{KILLS} kills, {len(rows)} batches committed, {resumed} of them found staged after a kill")
