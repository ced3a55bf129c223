"""Run the named benchmarks, or all of them."""

import argparse
import os
import pkgutil
from importlib import import_module
from pathlib import Path

# One thread for ours and for every peer. The libraries read these as they load.
for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "RAYON_NUM_THREADS"):
    os.environ[variable] = "1"

modules = pkgutil.iter_modules([str(Path(__file__).parent)])
names = sorted(module.name for module in modules if not module.name.startswith("_"))
parser = argparse.ArgumentParser(prog="tools/bench", description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(names))
chosen = parser.parse_args().names or names
for name in set(chosen) - set(names):
    parser.error(f"no benchmark {name!r}; there are {', '.join(names)}")
for name in chosen:
    print(f"\n## {name}\n", flush=True)
    import_module(f"{__package__}.{name}").run()
