"""Which columns of a table depend directly on which, from sums over its rows."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from elemspark.util.errors import InputError

if TYPE_CHECKING:
    from elemspark.api import changes, diff, fit, load, summarize, update
    from elemspark.network import Network

__all__ = ["InputError", "Network", "changes", "diff", "fit", "load", "summarize", "update"]
__version__ = "0.3.0"


def __getattr__(name: str) -> Any:
    # Executors import this package for its kernels, and need none of the driver's dependencies.
    if name in __all__:
        return getattr(import_module("elemspark.api"), name)
    raise AttributeError(f"module 'elemspark' has no attribute {name!r}")
