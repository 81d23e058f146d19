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
    """`result` must be equal on both sides. `notes` are figures to show beside the time."""

    seconds: float
    peak: int = 0
    result: Any = None
    notes: dict[str, Any] = field(default_factory=dict)


def command(*args: Arg, env: Mapping[str, str] | None = None) -> Sample:
    """Times a program, start-up included. The result is its output."""
    # A child of this process would inherit its peak; a child of time(1) doesn't.
    with tempfile.NamedTemporaryFile("r") as peak:
        timed = ["/usr/bin/time", "-f", "%M", "-o", peak.name, *map(str, args)]
        start = time.perf_counter()
        done = subprocess.run(timed, env={**environ, **(env or {})}, stdout=subprocess.PIPE, text=True, check=True)
        return Sample(time.perf_counter() - start, int(peak.read()) * 1024, done.stdout)


def here(work: Callable[..., Any], *args: Any) -> Sample:
    """Times a function in this process. The caller fills in the peak."""
    start = time.perf_counter()
    result = work(*args)
    return Sample(time.perf_counter() - start, 0, result)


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
