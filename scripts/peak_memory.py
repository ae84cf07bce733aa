"""Runs a `recsys` command, alone or under torchrun, and prints each process's peak memory. It needs Linux.

python scripts/peak_memory.py train parts/ --out run
torchrun --standalone --nproc-per-node 8 scripts/peak_memory.py train parts/ --out run
"""

import atexit
import os
import resource
import runpy
import sys
import time

import recsys.releases.train  # noqa: F401 (so that its imports are not counted)


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6


def report(imports: float) -> None:
    peak, process = peak_megabytes(), os.environ.get("RANK", "0")
    print(
        f"process {process}: peak {peak:.0f} MB, {peak - imports:.0f} MB beyond imports, "
        f"{time.process_time():.0f} s of CPU",
        file=sys.stderr,
    )


if __name__ == "__main__":
    atexit.register(report, peak_megabytes())
    runpy.run_module("recsys", run_name="__main__")
