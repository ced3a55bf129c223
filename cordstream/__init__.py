"""Live audience segments from ordinal interest profiles."""

from importlib import import_module
from typing import Any

# Loaded on first use, so that the daemon and the command line never import scikit-learn.
_MODULES = {
    "CFTree": "cordstream.estimators",
    "Cord": "cordstream.estimators",
    "FuzzyCentroids": "cordstream.estimators",
    "Lookalike": "cordstream.estimators",
    "NCSOM": "cordstream.estimators",
    "OrdinalTiers": "cordstream.estimators",
    "RTC": "cordstream.estimators",
    "derive_profiles": "cordstream.transports.files.frames",
    "Client": "cordstream.transports.client",
    "ProfileProducer": "cordstream.transports.producer",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'cordstream' has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)
