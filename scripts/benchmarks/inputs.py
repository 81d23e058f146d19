"""Generated inputs. Every shape starts with the columns of an orders table, so any row can run on any shape."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

STATUSES = ["paid", "shipped", "delivered", "created", "cancelled", "refunded"]
CHANNELS = ["app", "web", "live", "mini", "store"]
PROVINCES = "GD JS ZJ SD HA SC HB FJ HN SH AH BJ HE SN JX CQ LN YN GX SX NM GZ XJ TJ HL JL GS HI NX QH XZ".split()  # noqa: SIM905
FIRST_DAY = np.datetime64("2024-06-01")
DAY = np.timedelta64(1, "D")

Columns = dict[str, pa.Array]


def _skewed(rng: np.random.Generator, names: list[str], n: int) -> pa.Array:
    weights = 1 / np.arange(1, len(names) + 1)
    return pa.array(names).take(rng.choice(len(names), n, p=weights / weights.sum()))


def _labels(prefix: str, numbers: np.ndarray, width: int) -> pa.Array:
    digits = pc.ascii_lpad(pa.array(numbers).cast(pa.large_string()), width, "0")
    return pc.binary_join_element_wise(prefix, digits.cast(pa.string()), "")


def _money(cents: np.ndarray) -> pa.Array:
    words = np.column_stack([cents.astype(np.int64), np.zeros(len(cents), np.int64)])
    return pa.Array.from_buffers(pa.decimal128(12, 2), len(cents), [None, pa.py_buffer(words)])


def _lists(rng: np.random.Generator, n: int, items: Callable[[int], pa.Array]) -> pa.Array:
    offsets = np.concatenate([[0], np.cumsum(rng.integers(0, 4, n))]).astype(np.int32)
    return pa.ListArray.from_arrays(offsets, items(int(offsets[-1])))


def _orders(rng: np.random.Generator, n: int, first: int, days: int) -> Columns:
    day = FIRST_DAY + DAY * (np.arange(n) * days // n)
    seconds = rng.integers(0, 86_400, n).astype("timedelta64[s]")
    return {
        "order_id": _labels("O", np.arange(first, first + n), 12),
        "user_id": _labels("U", rng.integers(0, 2_000_000, n), 8),
        "sku_id": _labels("S", rng.zipf(1.2, n) % 50_000, 6),
        "quantity": pa.array(rng.integers(1, 10, n, dtype=np.int32)),
        "order_amt": _money(np.minimum(rng.lognormal(9, 1.2, n), 1e11)),
        "status": _skewed(rng, STATUSES, n),
        "channel": _skewed(rng, CHANNELS, n),
        "province": _skewed(rng, PROVINCES, n),
        "order_time": pa.array((day + seconds).astype("datetime64[us]"), pa.timestamp("us", "UTC")),
        "dt": pa.array(day),
    }


def _wide(rng: np.random.Generator, n: int) -> Columns:
    kinds: list[Callable[[], pa.Array]] = [
        lambda: pa.array(rng.integers(0, 1000, n, dtype=np.int32)),
        lambda: pa.array(rng.integers(0, 1 << 40, n), mask=rng.random(n) < 0.1),
        lambda: pa.array(rng.normal(100, 20, n).round(2)),
        lambda: _skewed(rng, PROVINCES, n),
        lambda: _labels("k", rng.integers(0, 100_000, n), 6),
        lambda: pa.array(rng.random(n) < 0.3),
    ]
    columns = {f"c{i}": kinds[i % len(kinds)]() for i in range(180)}
    for i in range(5):
        columns[f"address{i}"] = pa.StructArray.from_arrays([kinds[3](), kinds[0]()], ["province", "zip"])
        columns[f"tags{i}"] = _lists(rng, n, lambda m: _skewed(rng, CHANNELS, m))
    return columns


def _strings(rng: np.random.Generator, n: int) -> Columns:
    words = _labels("w", np.arange(5000), 4)
    return {
        "token": _labels("", rng.integers(0, 1 << 62, n), 19),
        "review": pc.binary_join_element_wise(*(words.take(rng.integers(0, 5000, n)) for _ in range(40)), " "),
    }


def _sparse(rng: np.random.Generator, n: int) -> Columns:
    return {f"c{i}": pa.array(rng.integers(0, 1 << 30, n), mask=rng.random(n) < 0.98) for i in range(40)}


def _deep(rng: np.random.Generator, n: int) -> Columns:
    def level(depth: int, m: int) -> pa.Array:
        members = {"n": pa.array(rng.integers(0, 1000, m)), "s": _skewed(rng, STATUSES, m)}
        if depth > 0:
            members["next"] = _lists(rng, m, lambda k: level(depth - 1, k))
        return pa.StructArray.from_arrays(list(members.values()), list(members))

    return {"tree": level(3, n)}


@dataclass(frozen=True)
class Shape:
    """Columns beyond the orders'. A table has 1/weight of the rows, which keeps its bytes alike."""

    weight: int
    extra: Callable[[np.random.Generator, int], Columns] = lambda rng, n: {}
    codec: str = "snappy"
    by_spark: bool = False


SHAPES = {
    "orders": Shape(1),
    "wide": Shape(20, _wide),
    "strings": Shape(5, _strings),
    "sparse": Shape(4, _sparse),
    "deep": Shape(4, _deep),
    "zstd": Shape(1, codec="zstd"),
    "spark": Shape(1, by_spark=True),
}


def generate(shape: str, rows: int, first: int = 0, days: int = 30) -> pa.Table:
    """Orders numbered from `first`, spread in order over `days` values of dt. The same arguments give the same rows."""
    rng = np.random.default_rng([rows, first])
    return pa.table(_orders(rng, rows, first, days) | SHAPES[shape].extra(rng, rows))
