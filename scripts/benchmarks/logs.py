"""Tables that are mostly log: many files or versions, with actions modelled on those delta-rs writes."""

import functools
import json
import os
import random
import shutil
import time
from collections.abc import Iterable
from pathlib import Path

from deltalake import DeltaTable

from benchmarks import inputs
from benchmarks.runner import Bench
from harness import deltafs

_SECTIONS = "minValues", "maxValues", "nullCount"


@functools.cache
def day(n: int) -> str:
    return str(inputs.FIRST_DAY + inputs.DAY * n)


def _compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


class Log:
    """Writes commits straight to a new table's log. Their times start four weeks back, and lie a second apart."""

    def __init__(self, bench: Bench, table: Path) -> None:
        bench.append(table, bench.generate(100, days=1), partition_by=["dt"])
        shutil.rmtree(table / f"dt={day(0)}")
        self.table, self.random, self.files, self.version = table, random.Random(0), 0, -1
        self.start = int(time.time()) - 28 * 86_400
        actions = [json.loads(line) for line in self._file(0).read_text().splitlines()]
        stats = json.loads(next(action["add"]["stats"] for action in actions if "add" in action))
        for side in "minValues", "maxValues":
            stats[side] |= {"order_id": "O%012d", "user_id": "U%08d", "order_time": "%sT%02d:%02d:00Z"}
        self.stats = _compact(
            _compact({"numRecords": 100} | {key: dict(sorted(stats[key].items())) for key in _SECTIONS})
        )
        self.commit(_compact(action) for action in actions if "protocol" in action or "metaData" in action)

    def _file(self, version: int) -> Path:
        return self.table / "_delta_log" / f"{version:020}.json"

    def now(self) -> int:
        return self.start + self.version

    def path(self, dt: str) -> str:
        h = self.random.randbytes(16).hex()
        return f"dt={dt}/part-00000-{h[:8]}-{h[8:12]}-{h[12:16]}-{h[16:20]}-{h[20:]}-c000.snappy.parquet"

    def add(self, dt: str, path: str = "", size: int = 0) -> str:
        """An add with a name, a size and bounds of its own."""
        self.files += 1
        first, r = 100 * self.files, self.random.getrandbits(40)
        stats = self.stats % (first, dt, 0, r % 60, r % 19_997, first + 99, dt, 23, r % 59, 2_000_000 - r % 19_993)
        return (
            f'{{"add":{{"path":"{path or self.path(dt)}","partitionValues":{{"dt":"{dt}"}},'
            f'"size":{size or 7000 + r % 997},"modificationTime":{self.now()}000,"dataChange":true,"stats":{stats}}}}}'
        )

    def remove(self, path: str) -> str:
        return f'{{"remove":{{"path":"{path}","deletionTimestamp":{self.now()}000,"dataChange":true}}}}'

    def commit(self, actions: Iterable[str]) -> None:
        self.version += 1
        info = f'{{"commitInfo":{{"timestamp":{self.now()}000,"operation":"WRITE","operationParameters":{{}}}}}}'
        self._file(self.version).write_text("\n".join([info, *actions, ""]))
        os.utime(self._file(self.version), (self.now(), self.now()))


FILES_PER_COMMIT = 1000
DAYS_PER_COMMIT = 10


def commits(bench: Bench) -> int:
    """The number of commits in `many_files`: fewer for a shape with more statistics."""
    return max(2, bench.rows(1_000_000) // FILES_PER_COMMIT)


def many_files(bench: Bench) -> Path:
    """1M files in 1,000 commits and about 1,000 partitions, with no checkpoint and no data."""

    def make(table: Path) -> None:
        log = Log(bench, table)
        for n in range(commits(bench)):
            log.commit([log.add(day(n + i % DAYS_PER_COMMIT)) for i in range(FILES_PER_COMMIT)])

    return bench.input("many-files", make)


def many_files_checkpointed(bench: Bench) -> Path:
    """`many_files`, with a checkpoint by delta-rs of all but its last commit."""

    def make(table: Path) -> None:
        shutil.copytree(many_files(bench), table, copy_function=os.link)
        DeltaTable(table, version=commits(bench) - 1).create_checkpoint()

    return bench.input("many-files-checkpointed", make)


def many_versions(bench: Bench) -> Path:
    """1,000 commits of one file each, a hundred to a partition, with a checkpoint by delta-rs every hundred."""

    def make(table: Path) -> None:
        log = Log(bench, table)
        for n in range(bench.count(1000) - 1):
            log.commit([log.add(day(n // 100))])
            if log.version % 100 == 0:
                DeltaTable(table).create_checkpoint()

    return bench.input("many-versions", make)


def dead_files(bench: Bench) -> Path:
    """100,000 small files in 100 partitions that were removed weeks ago, and a live one in each partition."""

    def make(table: Path) -> None:
        log, partitions = Log(bench, table), bench.count(100)
        for n in range(partitions):
            live, *dead = paths = [log.path(day(n)) for _ in range(FILES_PER_COMMIT + 1)]
            (table / f"dt={day(n)}").mkdir()
            for path in paths:
                (table / path).write_bytes(bytes(100))
                os.utime(table / path, (log.now(), log.now()))
            log.commit([log.add(day(n), path, 100) for path in dead])
            log.commit([log.add(day(n), live, 100), *map(log.remove, dead)])

    return bench.input("dead-files", make)


def long_history(bench: Bench, versions: int) -> Path:
    """Commits that each replace the table's one file, and a checkpoint of the last."""

    def make(table: Path) -> None:
        log, live = Log(bench, table), ""
        for _ in range(versions):
            removes, live = [log.remove(live)] if live else [], log.path(day(0))
            log.commit([*removes, log.add(day(0), live)])
        deltafs.run("checkpoint", table)

    return bench.input(f"history-{versions}", make)


def partitioned(bench: Bench, partitions: int, files: int) -> Path:
    """So many files in each of so many partitions, with a checkpoint."""

    def make(table: Path) -> None:
        log = Log(bench, table)
        log.commit([log.add(day(n)) for n in range(partitions) for _ in range(files)])
        deltafs.run("checkpoint", table)

    return bench.input(f"partitions-{partitions}-of-{files}", make)
