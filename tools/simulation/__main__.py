"""Run many seeds of the crash simulation."""

import argparse
import os
import sys
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from tools.simulation.world import simulate

_FAILED = "SEEDS THAT FAILED"


def run(seed: int) -> Counter[str]:
    """A failure is printed at once, and the other seeds go on."""
    if seed % 500 == 0:
        print(f"at seed {seed}", file=sys.stderr)
    try:
        return simulate(seed)
    except Exception as error:
        error.add_note(f"seed {seed}; repeat it with tools/simulate --first {seed} --seeds 1")
        traceback.print_exception(error)
        return Counter([_FAILED])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="tools/simulate", description=__doc__)
    parser.add_argument("--seeds", type=int, default=10_000)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    options = parser.parse_args()
    with ProcessPoolExecutor(options.jobs, get_context("fork")) as pool:
        seeds = range(options.first, options.first + options.seeds)
        try:
            struck = sum(pool.map(run, seeds, chunksize=10), Counter())
        finally:
            pool.shutdown(cancel_futures=True)
    for what, count in sorted(struck.items()):
        print(f"{count:>8,}  {what}")
    print(f"{options.seeds - struck[_FAILED]:,} of {options.seeds:,} seeds kept the guarantee")
    sys.exit(bool(struck[_FAILED]))
