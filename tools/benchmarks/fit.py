"""`cordstream fit`, as a whole process, from a file to stored state; and the first start."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.support.daemons import COMMAND
from tests.support.data import MSNBC, msnbc, planted, public_file
from tools.benchmarks._harness import medians, table
from tools.benchmarks._workloads import PEERS, sparse, write_csv


def process(*command, **options):
    def job():
        with tempfile.TemporaryDirectory() as scratch:
            subprocess.run(command, cwd=scratch, check=True, capture_output=True, **options)

    return job


def compare(folder, name, levels):
    write_csv(file := folder / "in.csv", levels)
    ours = process(*COMMAND, "fit", file, "--segments", "12")
    mine, theirs = medians(
        ours, process(sys.executable, PEERS / "fit_script.py", file, "out.db"), rounds=3
    )
    return (
        f"{name}, {len(levels):,} users",
        f"{mine:.2f} s",
        f"{theirs:.2f} s",
        f"{theirs / mine:.2f}x",
    )


def run():
    with tempfile.TemporaryDirectory() as scratch:
        inputs = {
            "MSNBC": msnbc(),
            "50 dense topics": planted(500_000, 50, 12, 7)[0],
            "10 topics": sparse(1000, 10),
        }
        rows = (compare(Path(scratch), name, levels) for name, levels in inputs.items())
        table(["CSV", "Ours", "pandas, MiniBatchKMeans, SQLite", "Ratio"], rows)
        [seconds] = medians(
            process(*COMMAND, "fit", public_file(MSNBC).resolve(), "--segments", "12"), rounds=3
        )
        print(f"`fit {MSNBC}`: {seconds:.2f} s")
        began, cold = time.monotonic(), os.environ | {"NUMBA_CACHE_DIR": scratch}
        process(*COMMAND, "demo", "--duration", "1ms", "--listen", "127.0.0.1:0", env=cold)()
        print(f"A first start, compiling, up to its first model: {time.monotonic() - began:.1f} s")
