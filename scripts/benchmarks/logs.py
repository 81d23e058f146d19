"""Tables that are mostly log: many files or versions, with actions modelled on those delta-rs writes."""

import json
import os
import random
import shutil
import time
import uuid
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from deltalake import DeltaTable

from benchmarks import inputs
from benchmarks.runner import Bench

Action = dict[str, Any]


def day(n: int) -> str:
    return str(inputs.FIRST_DAY + n)


class Log:
    """Writes commits straight to a new table's log. Their times lie a month back, a second apart."""

    def __init__(self, bench: Bench, table: Path) -> None:
        bench.append(table, bench.generate(100, days=1), partition_by=["dt"])
        first = table / "_delta_log" / f"{0:020}.json"
        actions = [json.loads(line) for line in first.read_text().splitlines()]
        add = next(action["add"] for action in actions if "add" in action)
        self.table, self.size, self.stats = table, add["size"], json.loads(add["stats"])
        self.random, self.files, self.version = random.Random(0), 0, -1
        self.start = int(time.time()) - 28 * 86_400
        shutil.rmtree(table / f"dt={day(0)}")
        self.commit(action for action in actions if "protocol" in action or "metaData" in action)

    def add(self, dt: str) -> Action:
        """An add with a name and bounds of its own."""
        draw, low, high = self.random.randrange, self.stats["minValues"], self.stats["maxValues"]
        low |= {"order_id": f"O{self.files * 100:012}", "user_id": f"U{draw(20_000):08}", "order_amt": draw(900) / 100}
        high |= {"order_id": f"O{self.files * 100 + 99:012}", "order_amt": draw(10**5, 10**7) / 100}
        low["order_time"], high["order_time"] = f"{dt}T00:{draw(60):02}:00Z", f"{dt}T23:{draw(60):02}:00Z"
        self.files += 1
        return {
            "path": f"dt={dt}/part-00000-{uuid.UUID(int=self.random.getrandbits(128))}-c000.snappy.parquet",
            "partitionValues": {"dt": dt},
            "size": self.size + draw(1000),
            "modificationTime": self.now() * 1000,
            "dataChange": True,
            "stats": json.dumps(self.stats, separators=(",", ":")),
        }

    def remove(self, add: Action) -> Action:
        kept = {key: add[key] for key in ("path", "partitionValues", "size", "dataChange")}
        return kept | {"deletionTimestamp": self.now() * 1000, "extendedFileMetadata": True}

    def now(self) -> int:
        return self.start + self.version

    def commit(self, actions: Iterable[Action]) -> None:
        self.version += 1
        info = {"commitInfo": {"timestamp": self.now() * 1000, "operation": "WRITE", "operationParameters": {}}}
        path = self.table / "_delta_log" / f"{self.version:020}.json"
        path.write_text("".join(json.dumps(action, separators=(",", ":")) + "\n" for action in [info, *actions]))
        os.utime(path, (self.now(), self.now()))


FILES_PER_COMMIT = 1000
DAYS_PER_COMMIT = 10


def many_files(bench: Bench) -> Path:
    """1M files in 1,000 commits and about 1,000 partitions, with no checkpoint and no data."""

    def make(table: Path) -> None:
        log = Log(bench, table)
        for n in range(bench.count(1000)):
            log.commit([{"add": log.add(day(n + i % DAYS_PER_COMMIT))} for i in range(FILES_PER_COMMIT)])

    return bench.input("many-files", make)


def many_files_checkpointed(bench: Bench) -> Path:
    """`many_files`, with a checkpoint by delta-rs of all but its last commit."""

    def make(table: Path) -> None:
        shutil.copytree(many_files(bench), table, copy_function=os.link)
        DeltaTable(table, version=bench.count(1000) - 1).create_checkpoint()

    return bench.input("many-files-checkpointed", make)


def many_versions(bench: Bench) -> Path:
    """1,000 commits of one file each, a hundred to a partition, with a checkpoint by delta-rs every hundred."""

    def make(table: Path) -> None:
        log = Log(bench, table)
        for n in range(bench.count(1000) - 1):
            log.commit([{"add": log.add(day(n // 100))}])
            if log.version % 100 == 0:
                DeltaTable(table).create_checkpoint()

    return bench.input("many-versions", make)


def dead_files(bench: Bench) -> Path:
    """100,000 small files in 100 partitions that were removed a month ago, and a live one in each partition."""

    def make(table: Path) -> None:
        log, partitions = Log(bench, table), bench.count(100)
        for n in range(partitions):
            live, *dead = adds = [log.add(day(n)) | {"size": 100} for _ in range(FILES_PER_COMMIT + 1)]
            (table / f"dt={day(n)}").mkdir()
            for add in adds:
                (table / add["path"]).write_bytes(bytes(add["size"]))
                os.utime(table / add["path"], (log.now(), log.now()))
            log.commit([{"add": add} for add in dead])
            log.commit([{"add": live}, *({"remove": log.remove(add)} for add in dead)])

    return bench.input("dead-files", make)
