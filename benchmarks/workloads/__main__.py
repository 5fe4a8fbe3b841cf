"""Prints the table of the workloads, in milliseconds of processor time a sample."""

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks.corpus import default_data
from benchmarks.report import aligned
from benchmarks.workloads import table
from benchmarks.workloads.measuring import WORKLOADS, measure


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.workloads", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"all by default: {', '.join(WORKLOADS)}")
    parser.add_argument(
        "--data", type=Path, default=default_data(), help="a folder that holds JPEGs"
    )
    parser.add_argument("--scratch", type=Path, help="keeps the files that are derived from them")
    parser.add_argument("--rounds", type=int, default=3, help="turns of each loader")
    parser.add_argument("--seconds", type=float, default=1.0, help="the least length of a turn")
    parser.add_argument("--explain", action="store_true", help="also print what explain() says")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in WORKLOADS]:
        parser.error(f"there is no workload named {unknown[0]}")
    results = {}
    with tempfile.TemporaryDirectory(prefix="fastloader-bench-") as temporary:
        scratch = options.scratch or temporary
        for name in options.names or WORKLOADS:
            results[name] = measure(name, options.data, scratch, options.rounds, options.seconds)
            reasons = results[name]["reasons"] if options.explain else []
            print(f"{name}: {results[name]['ratio']:.2f}×", *reasons, sep="\n  ", file=sys.stderr)
    print(*aligned([("workload", *table.HEADER), *table.rows(results)]), sep="\n")
    return not all(figures["same_batches"] for figures in results.values())


sys.exit(main())
