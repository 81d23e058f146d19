"""Keeps results, and writes them as the manual's tables and chart."""

import json
import math
import re
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape

from benchmarks.measure import Sample
from benchmarks.runner import Bench, Comparison, Row

Record = dict[str, Any]

HEADER = (
    "| Row | Work | deltafs | Peak | Busy | Peer | Time | Peak | Ratio | Target | Notes |\n"
    "|-:|-|-:|-:|-:|-|-:|-:|-:|-|-|"
)


def record(row: Row, bench: Bench, comparison: Comparison) -> Record:
    def side(sample: Sample) -> Record:
        return {"seconds": sample.seconds, "peak": sample.peak, "notes": sample.notes, "busy": sample.busy}

    return {
        "row": row.number,
        "source": f"{row.measure.__module__}.{row.measure.__name__}",
        "shape": bench.shape,
        "scale": bench.scale,
        "work": comparison.work,
        "peer": comparison.peer,
        "target": comparison.target,
        "ratio": comparison.ratio,
        "misses": comparison.misses,
        "ours": side(comparison.ours),
        "theirs": side(comparison.theirs),
    }


def keep(results: Path, records: list[Record]) -> None:
    """Stores the records of one run of a row in place of its last."""

    def run(r: Record) -> tuple[Any, ...]:
        return r["row"], r["source"], r["shape"], r["scale"]

    old = json.loads(results.read_text()) if results.exists() else []
    kept = [r for r in old if run(r) not in map(run, records)]
    results.write_text(json.dumps(sorted(kept + records, key=run), indent=1))


def _met(r: Record) -> bool:
    return bool(r["ratio"] >= r["target"] and not r["misses"])


def _seconds(side: Record) -> str:
    seconds = side["seconds"]
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.0f} ms"


def _peak(side: Record) -> str:
    return f"{side['peak'] / 2**20:,.0f} MiB" if side["peak"] > 0 else "–"


def _busy(side: Record) -> str:
    return "–" if side["busy"] is None else f"{side['busy']:.0%}"


def line(r: Record) -> str:
    ours, theirs = r["ours"], r["theirs"]
    notes = [
        f"{name} {ours['notes'].get(name, '–')}" + (f" vs {theirs['notes'][name]}" if name in theirs["notes"] else "")
        for name in ours["notes"] | theirs["notes"]
    ]
    target = f"{r['target']:g}x " + ("met" if _met(r) else "**missed**") if r["target"] else "–"
    cells = [r["row"], r["work"], _seconds(ours), _peak(ours), _busy(ours), r["peer"], _seconds(theirs), _peak(theirs)]
    cells += [f"{r['ratio']:.2f}x", target, "; ".join(notes + r["misses"])]
    return "| " + " | ".join(map(str, cells)) + " |"


def _variants(standard: list[Record], others: list[Record]) -> str:
    """The ratio of each piece of work on every other input. Work is matched by its place in its row."""

    def places(records: list[Record]) -> dict[tuple[Any, ...], Record]:
        placed: dict[tuple[Any, ...], Record] = {}
        for r in records:
            placed[r["row"], r["source"], sum(key[:2] == (r["row"], r["source"]) for key in placed)] = r
        return placed

    def cell(r: Record | None) -> str:
        if r is None:
            return ""
        return f"{r['ratio']:.2f}x" if _met(r) else f"**{r['ratio']:.2f}x** {_busy(r['ours'])}".removesuffix(" –")

    if not others:
        return "Other shapes and sizes have not been measured."
    inputs = sorted({(r["shape"] != "orders", r["shape"], r["scale"]) for r in others})
    columns = [places([r for r in others if (r["shape"], r["scale"]) == key[1:]]) for key in inputs]
    lines = [
        ["Row", "Work", *(f"{shape} ×{scale:g}" for _, shape, scale in inputs)],
        ["-:", "-", *["-:"] * len(inputs)],
    ]
    for place, r in places(standard).items():
        if any(place in column for column in columns):
            lines.append([str(r["row"]), r["work"], *(cell(column.get(place)) for column in columns)])
    table = "\n".join("| " + " | ".join(cells) + " |" for cells in lines)
    return table


def _chart(records: list[Record]) -> str:
    """Ratios as bars on a log scale from 1x, with a tick at each target."""
    left, step, height = 620, 20, 20 * len(records) + 50

    def x(ratio: float) -> float:
        return round(left + 70 * math.log2(min(max(ratio, 0.4), 32)), 1)

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="1050" height="{height}" style="font:11px sans-serif">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="{left}" y="14">times as fast as the peer (black tick: target; orange: missed)</text>',
    ]
    for ratio in (0.5, 1, 2, 4, 8, 16, 32):
        parts.append(f'<path d="M{x(ratio)} 22V{height - 22}" stroke="#ddd"/>')
        parts.append(f'<text x="{x(ratio)}" y="{height - 8}" text-anchor="middle">{ratio:g}x</text>')
    for i, r in enumerate(records):
        y, (start, end) = 26 + i * step, sorted([x(1), x(r["ratio"])])
        label = escape(f"{r['row']}. {r['work']}".replace("`", ""))
        parts += [
            f'<text x="{x(0.4) - 6}" y="{y + 11}" text-anchor="end">{label}</text>',
            f'<path d="M{start} {y + 7}H{end}" stroke-width="14" stroke="{"#2b7bba" if _met(r) else "#e08214"}"/>',
            f'<path d="M{x(r["target"])} {y - 1}v16" stroke="black"/>',
            f'<text x="{max(end, x(r["target"])) + 5}" y="{y + 11}">{r["ratio"]:.2f}x</text>',
        ]
    return "\n".join([*parts, "</svg>\n"])


def publish(results: Path, docs: Path) -> None:
    """Rewrites the marked parts of the performance page, and its chart."""
    records = json.loads(results.read_text())
    standard = [r for r in records if (r["shape"], r["scale"]) == ("orders", 1)]
    tables = {
        "results": "\n".join([HEADER, *map(line, standard)]),
        "variants": _variants(standard, [r for r in records if r not in standard]),
    }
    page = docs / "performance.md"
    marked = re.compile(r"(<!-- (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
    page.write_text(marked.sub(lambda m: f"{m[1]}{tables[m[2]]}\n{m[3]}", page.read_text()))
    (docs / "performance.svg").write_text(_chart([r for r in standard if r["target"]]))
