"""One timed run of a command or a Python function."""

import multiprocessing
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from os import environ
from pathlib import Path
from typing import Any

from harness.deltafs import Arg, memory


@dataclass
class Sample:
    """`result` must be equal on both sides. `notes` are figures to show beside the time.

    `busy` is the share of the whole machine's processor time that was used meanwhile.
    """

    seconds: float
    peak: int = 0
    result: Any = None
    notes: dict[str, Any] = field(default_factory=dict)
    busy: float | None = None


def _ticks() -> tuple[int, int]:
    """The time that all processors have spent working, and idle or waiting for a disk."""
    user, nice, system, idle, disk, irq, softirq = map(int, Path("/proc/stat").read_text().split()[1:8])
    return user + nice + system + irq + softirq, idle + disk


def command(*args: Arg, env: Mapping[str, str] | None = None) -> Sample:
    """Times a program, start-up included. The result is its output."""
    # A child of this process would inherit its peak; a child of time(1) doesn't.
    with tempfile.NamedTemporaryFile("r") as peak:
        timed = ["/usr/bin/time", "-f", "%M", "-o", peak.name, *map(str, args)]
        variables = {**environ, **(env or {})}
        sample = here(
            lambda: subprocess.run(timed, env=variables, stdout=subprocess.PIPE, text=True, check=True).stdout
        )
        sample.peak = int(peak.read()) * 1024
        return sample


def here(work: Callable[..., Any], *args: Any) -> Sample:
    """Times a function in this process. The caller fills in the peak."""
    before, start = _ticks(), time.perf_counter()
    result = work(*args)
    seconds = time.perf_counter() - start
    worked, idled = (now - then for now, then in zip(_ticks(), before, strict=True))
    return Sample(seconds, 0, result, busy=worked / (worked + idled) if worked + idled >= 20 else None)


def _in_child(work: Callable[..., Any], args: tuple[Any, ...]) -> Sample:
    Path("/proc/self/clear_refs").write_text("5")  # Restarts the peak from now.
    before = memory("self", "VmRSS")
    sample = here(work, *args)
    sample.peak = memory("self", "VmHWM") - before
    return sample


_children = multiprocessing.get_context("forkserver")
_children.set_forkserver_preload(["deltalake", "duckdb", "pandas", "pyarrow.csv", "pyarrow.dataset", "pyarrow.parquet"])


def python(work: Callable[..., Any], *args: Any) -> Sample:
    """Times a module-level function in a new process, less the time and memory of Python and its imports."""
    with ProcessPoolExecutor(1, mp_context=_children) as pool:
        return pool.submit(_in_child, work, args).result()
