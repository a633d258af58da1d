"""sociobench: what a language model encodes about who wrote a text, and how few labels it needs.

`run` scores models, `compare` says whether two differ, and `label` labels a corpus. The names in `__all__` are the
whole Python interface; every submodule is internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from bench.errors import BenchError, InputError

if TYPE_CHECKING:
    from bench.api import (
        MDL_PROBE,
        Labelled,
        Results,
        TaskData,
        compare,
        embed,
        label,
        list_tasks,
        load_results,
        load_task,
        run,
    )

__version__ = "0.4.0"
__all__ = [
    "MDL_PROBE",
    "BenchError",
    "InputError",
    "Labelled",
    "Results",
    "TaskData",
    "__version__",
    "compare",
    "embed",
    "label",
    "list_tasks",
    "load_results",
    "load_task",
    "run",
]


def __getattr__(name: str) -> Any:
    # Lazy, so that `bench --help` does not pay for numpy and pydantic.
    if name in __all__:
        return getattr(import_module("bench.api"), name)
    raise AttributeError(f"module 'bench' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
