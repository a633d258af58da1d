"""sociobench. The names in `__all__` are the whole Python interface; every submodule is internal."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from bench.errors import BenchError, InputError

if TYPE_CHECKING:
    from bench.api import MDL_PROBE, Results, compare, embed, run

__version__ = "0.3.0"
__all__ = ["MDL_PROBE", "BenchError", "InputError", "Results", "__version__", "compare", "embed", "run"]


def __getattr__(name: str) -> Any:
    # Lazy, so that `bench --help` does not pay for numpy and pydantic.
    if name in __all__:
        return getattr(import_module("bench.api"), name)
    raise AttributeError(f"module 'bench' has no attribute {name!r}")
