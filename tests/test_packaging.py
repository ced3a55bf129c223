"""The package away from its checkout, and its kernels with every safety net on."""

import os
import re
import subprocess
import sys
import zipfile

import pytest

from tests.support.data import ROOT

KERNEL_TESTS = [
    "tests/wire",
    "tests/records/test_keys.py",
    "tests/store/test_reader.py",
    "tests/algorithms",
    "tests/profiles",
]


def test_the_wheel_runs_the_demo_with_no_cache_and_no_checkout(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path],
        cwd=ROOT,
        check=True,
    )
    [wheel] = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert "cordstream/web/static/index.html" in archive.namelist()
        archive.extractall(tmp_path / "site")
    command = [
        sys.executable,
        "-m",
        "cordstream",
        "demo",
        "--duration",
        "1s",
        "--listen",
        "127.0.0.1:0",
    ]
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    done = subprocess.run(
        command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=True
    )
    assert "compiling kernels" in done.stderr
    assert re.search(r"Model \d+: \d+ segments", done.stdout)


@pytest.mark.long
def test_no_kernel_leaves_its_arrays(tmp_path):
    """Bounds checks do nothing on a warm cache, so this runs the kernels' tests on a cold one."""
    environment = os.environ | {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-m", "pytest", "-qx", "-p", "no:cacheprovider", *KERNEL_TESTS]
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-3000:]
