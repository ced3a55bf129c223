"""`cordstream fit`, as a whole process, from a file to stored state; and the first start."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.daemons import COMMAND
from tests.support.data import MSNBC, msnbc, planted, public_file
from tools.benchmarks._harness import medians, table
from tools.benchmarks._workloads import PEERS, sparse, write_csv


def process(*command, **variables):
    """With every core, as it would be run."""
    env = {k: v for k, v in os.environ.items() if not k.endswith("_NUM_THREADS")} | variables

    def job():
        with tempfile.TemporaryDirectory() as scratch:
            subprocess.run(command, cwd=scratch, check=True, capture_output=True, env=env)

    return job


def compare(folder, name, levels):
    rounds = 5 if len(levels) < 2_000_000 else 1
    write_csv(file := folder / "in.csv", levels)
    ours = process(*COMMAND, "fit", file, "--segments", "12")
    mine, theirs = medians(
        ours, process(sys.executable, PEERS / "fit_script.py", file, "out.db"), rounds=rounds
    )
    return (
        f"{name}, {len(levels):,} users",
        f"{mine:.2f} s",
        f"{theirs:.2f} s",
        f"{theirs / mine:.2f}x",
    )


def uncached(named):
    name, arguments = named
    with tempfile.TemporaryDirectory() as kernels:
        job = process(*COMMAND, *arguments, NUMBA_CACHE_DIR=kernels)
        [seconds] = medians(job, rounds=1, warm_up=False)
    return name, f"{seconds:.1f} s"


def run():
    with tempfile.TemporaryDirectory() as scratch:
        inputs = {
            "MSNBC": msnbc(),
            "50 dense topics": planted(500_000, 50, 12, 7)[0],
            "200 sparse topics": sparse(200_000, 200),
            "10 topics": sparse(1000, 10),
            "20 sparse topics": sparse(5_000_000, 20),
        }
        rows = (compare(Path(scratch), name, levels) for name, levels in inputs.items())
        table(["CSV", "Ours", "pandas, MiniBatchKMeans, SQLite", "Ratio"], rows)
        [seconds] = medians(
            process(*COMMAND, "fit", public_file(MSNBC).resolve(), "--segments", "12"), rounds=3
        )
        print(f"`fit {MSNBC}`: {seconds:.2f} s\n")
        write_csv(small := Path(scratch) / "small.csv", inputs["10 topics"])
        firsts = {
            "`fit` of 1,000 users": ("fit", small),
            "`demo`, up to its first answers": (
                "demo",
                "--duration",
                "1ms",
                "--listen",
                "127.0.0.1:0",
            ),
        }
        table(["The first, which compiles", "Time"], map(uncached, firsts.items()))
