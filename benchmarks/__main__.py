"""Run the benchmarks: ``python -m benchmarks [SUITE [WORDS]]``, or ``make bench ARGS=...``."""

import importlib
import sys

SUITES = (
    "fitting",
    "validating",
    "variants",
    "multiblock",
    "cells",
    "cores",
    "interfaces",
    "features",
    "strategies",
    "reading",
    "command",
    "report",
)

if __name__ == "__main__":
    for suite in sys.argv[1:2] or SUITES:
        print(f"\n{suite}")
        importlib.import_module(f"benchmarks.{suite}").main()
