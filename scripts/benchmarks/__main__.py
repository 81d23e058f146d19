"""Times deltafs beside its peers, and prints a Markdown table. Inputs and results are kept in .bench."""

import argparse
import importlib
import itertools
import shutil
import sys
import traceback
from pathlib import Path

from benchmarks import inputs, report
from benchmarks.runner import ROWS, Bench


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("rows", nargs="*", type=int, help="row numbers (default: all)")
    parser.add_argument("--shape", nargs="+", choices=inputs.SHAPES, default=["orders"])
    parser.add_argument("--scale", nargs="+", type=float, default=[1.0], help="sizes, as multiples of the standard")
    parser.add_argument("--repeats", type=int, default=3, help="runs of each side")
    parser.add_argument("--quick", action="store_true", help="once, at a hundredth of the size, keeping no results")
    parser.add_argument("--publish", action="store_true", help="only put the kept results in docs/performance.md")
    parser.add_argument("--home", type=Path, default=Path(".bench"))
    args = parser.parse_args()
    results = args.home / "results.json"
    if args.publish:
        report.publish(results, Path("docs"))
        return 0
    if args.quick:
        args.scale, args.repeats = [0.01], 1

    for module in sorted(Path(__file__).parent.glob("rows_*.py")):
        importlib.import_module(f"benchmarks.{module.stem}")
    rows = sorted((r for r in ROWS if not args.rows or r.number in args.rows), key=lambda r: r.number)
    failures = 0
    print(report.HEADER)
    for scale, shape, row in itertools.product(args.scale, args.shape, rows):
        if shape != "orders" and not row.shaped:
            continue
        bench = Bench(args.home.resolve(), shape, scale, args.repeats)
        records = []
        try:
            for comparison in row.measure(bench):
                records.append(report.record(row, bench, comparison))
                print(report.line(records[-1]), flush=True)
        except Exception:
            failures += 1
            traceback.print_exc()
        finally:
            if not args.quick:  # Even after a failure, such as a peer that runs out of memory.
                report.keep(results, records)
            shutil.rmtree(args.home / "scratch", ignore_errors=True)
    return 1 if failures or not rows else 0


if __name__ == "__main__":
    sys.exit(main())
