"""Runs the benchmarks whose group or title contains one of the given words, or all of them."""

import os
import platform
import sys

from tests.benchmarks import accuracy, comparisons, end_to_end, scale, window

GROUPS = {"races": comparisons, "window": window, "scale": scale, "breadth": end_to_end, "accuracy": accuracy}

print(f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}")
for group, module in GROUPS.items():
    for title, run_benchmark in module.BENCHMARKS.items():
        if any(word in f"{group} {title}" for word in sys.argv[1:] or [""]):
            print(f"{group}: {title}: {run_benchmark()}", flush=True)
