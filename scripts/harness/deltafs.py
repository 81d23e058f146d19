"""The binary under test, and mounts of it."""

import contextlib
import json
import os
import signal
import subprocess
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Arg = str | int | Path


def binary() -> str:
    return os.environ["DELTAFS"]


def attempt(*args: Arg, env: Mapping[str, str] | None = None) -> subprocess.CompletedProcess[str]:
    """Runs a deltafs command that may fail."""
    command = [binary(), *map(str, args)]
    return subprocess.run(command, env={**os.environ, **(env or {})}, capture_output=True, text=True, timeout=900)


def run(*args: Arg, env: Mapping[str, str] | None = None) -> str:
    """Runs a deltafs command that must succeed, and returns its output."""
    done = attempt(*args, env=env)
    if done.returncode != 0:
        raise RuntimeError(f"deltafs {args} exited with {done.returncode}: {done.stderr}")
    return done.stdout


def report(*args: Arg, env: Mapping[str, str] | None = None) -> Any:
    """Runs a deltafs command with --json."""
    return json.loads(run(*args, "--json", env=env))


def memory(pid: int | str, field: str) -> int:
    """A figure such as VmRSS or VmHWM, in bytes."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) * 1024 for line in lines if line.startswith(field + ":"))


@dataclass
class Mount:
    """A running FUSE daemon. `mount / "@latest"` is a path in it."""

    path: Path
    process: subprocess.Popen[bytes]
    log: Path

    def __truediv__(self, name: str) -> Path:
        return self.path / name

    def peak(self) -> int:
        """The most memory that the daemon has held, in bytes."""
        return memory(self.process.pid, "VmHWM")

    def control(self, name: str, line: str = "run") -> Any:
        """Writes a line to a control file, and returns its result."""
        file = self / "@ctl" / name
        file.write_text(line + "\n")
        return json.loads(file.read_text())


@contextlib.contextmanager
def daemon(
    command: list[str], point: Path, env: Mapping[str, str] | None = None, fresh: bool = False
) -> Iterator[Mount]:
    """Runs a command that mounts `point` in the foreground, until the block ends. If `fresh`, it makes its folder."""
    if not fresh:
        point.mkdir(parents=True, exist_ok=True)
    log = (point.parent if fresh else point).with_suffix(".log")
    with log.open("wb") as output:
        process = subprocess.Popen(command, env={**os.environ, **(env or {})}, stdout=output, stderr=output)
    try:
        deadline = time.monotonic() + 120
        while not point.is_mount():
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{command} did not mount: {log.read_text()}")
            time.sleep(0.001)
        yield Mount(point, process, log)
    finally:
        process.send_signal(signal.SIGTERM)
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(30)
        process.kill()
        process.wait()
        if str(point) in Path("/proc/self/mounts").read_text():
            subprocess.run(["fusermount3", "-uz", point], capture_output=True, check=False)


def mount(
    source: Arg, home: Path, *flags: Arg, env: Mapping[str, str] | None = None
) -> contextlib.AbstractContextManager[Mount]:
    """Mounts source at home/mnt, with the cache and state that are in home."""
    own = {"XDG_CACHE_HOME": str(home / "cache"), "XDG_STATE_HOME": str(home / "state")}
    command = [binary(), "mount", str(source), str(home / "mnt"), *map(str, flags)]
    return daemon(command, home / "mnt", own | dict(env or {}))
