"""Runs mixed work through one mount, and fails if its memory, descriptors or goroutines grow, or a row is lost."""

import argparse
import errno
import os
import random
import re
import socket
import statistics
import sys
import tempfile
import time
import urllib.request
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from harness import deltafs
from harness.deltafs import Mount

BATCH = 500
KEPT_BATCHES = 200  # Older ones are deleted, so the table's size is steady too.


class Workload:
    """Batch n has the ids from n * BATCH. The table always holds a run of whole batches."""

    def __init__(self, mount: Mount) -> None:
        self.mount, self.rng = mount, random.Random(0)
        self.first = self.end = 0

    def rows(self, n: int, status: str) -> pa.Table:
        ids = range(n * BATCH, (n + 1) * BATCH)
        return pa.table({"id": ids, "status": [status] * BATCH, "p": [i % 4 for i in ids]})

    def append(self) -> None:
        receipt = self.mount / "@append" / f"{self.end}.parquet"
        pq.write_table(self.rows(self.end, "new"), receipt)
        receipt.unlink()
        self.end += 1

    def maintain(self) -> None:
        if self.end < 2:
            return
        pq.write_table(self.rows(self.end - 2, "paid"), self.mount / "@staging/paid.parquet")
        first = max(0, self.end - KEPT_BATCHES)
        self.control("commit", "paid.parquet --mode upsert --key id")
        if self.control("delete", f'--where "id < {first * BATCH}"'):
            self.first = first
        self.control("optimize", self.rng.choice(["run", "--zorder-by id,status"]))
        self.control("vacuum", "--retain 30s --force")

    def control(self, name: str, line: str) -> bool:
        try:
            self.mount.control(name, line)
        except OSError as error:
            if error.errno != errno.EBUSY:  # A conflict with an append is as it should be.
                raise
            return False
        return True

    def read(self) -> None:
        n = int((self.mount / "@info/version").read_text())
        if n > 0:
            ids = pq.read_table(self.mount / f"@v/{n}").column("id").to_pylist()
            lines = (self.mount / f"@v/{n}.csv").read_bytes().count(b"\n") - 1
            if not len(ids) == len(set(ids)) == lines == max(ids) - min(ids) + 1:
                raise AssertionError(f"version {n} is not a run of ids")
            pq.read_table(self.mount / f"@diff/{n}/added.parquet")
            (self.mount / f"@v/{n}/@where/id % 7 = {n % 7}.jsonl").read_bytes()


def usage(pid: int, port: int) -> dict[str, float]:
    with urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics", timeout=30) as reply:
        goroutines = re.findall(r"^go_goroutines (\d+)", reply.read().decode(), re.MULTILINE)[0]
    return {
        "MiB": deltafs.memory(pid, "VmRSS") / 2**20,
        "descriptors": len(os.listdir(f"/proc/{pid}/fd")),
        "goroutines": int(goroutines),
    }


def soak(home: Path, seconds: float) -> list[dict[str, float]]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    schema = ["--schema", "id BIGINT, status STRING, p BIGINT", "--partition-by", "p"]
    deltafs.run("create", home / "table", *schema, "--set", "delta.enableDeletionVectors=true")
    deadline, calls, samples = time.monotonic() + seconds, Counter[str](), []

    def repeat(pause: float, work: Callable[[], None]) -> None:
        while time.monotonic() < deadline:
            work()
            calls[work.__name__] += 1
            time.sleep(pause)

    with deltafs.mount(home / "table", home, "--metrics", f"127.0.0.1:{port}", "--cache-size", "64MiB") as mount:
        load = Workload(mount)

        def sample() -> None:
            samples.append(usage(mount.process.pid, port))

        with ThreadPoolExecutor(4) as pool:
            paces = [(0.2, load.append), (5, load.maintain), (1, load.read), (1, sample)]
            for job in [pool.submit(repeat, pause, work) for pause, work in paces]:
                job.result()
        ids = sorted(pq.read_table(mount / "@latest.parquet").column("id").to_pylist())
        if ids != list(range(load.first * BATCH, load.end * BATCH)):
            raise AssertionError("the table doesn't hold what was acknowledged")
        print(f"{(mount / '@info/version').read_text().strip()} versions from", dict(calls))
    return samples


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/soak", description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    with tempfile.TemporaryDirectory() as home:
        samples = soak(Path(home), parser.parse_args().minutes * 60)
    grew, quarter = False, len(samples) // 4
    for name in samples[0]:
        medians = [statistics.median(s[name] for s in samples[q * quarter :][:quarter]) for q in range(4)]
        print(f"{name} in each quarter:", ", ".join(f"{m:.0f}" for m in medians))
        grew |= medians[3] > 1.15 * medians[1] + 2  # The first quarter fills the caches.
    return int(grew)


if __name__ == "__main__":
    sys.exit(main())
