"""Programs that tests need, beside the interpreter or on the PATH."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support.data import missing

_PATH = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])


def program(*names):
    """The first of these that is installed."""
    found = next(filter(None, (shutil.which(name, path=_PATH) for name in names)), None)
    return found or missing(f"{names[0]} is not installed")


def succeed(name, *arguments, **options):
    """Run a program, and return all that it printed."""
    command = [program(name), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr
