"""`bench compare`, for the command and for Python."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from bench.analysis.choosing import DataChoice
from bench.analysis.compare import compare_models
from bench.analysis.finding import find_results
from bench.analysis.pairing import Question
from bench.results.numbers import Numbers, parse_layers


def compare(
    a: str | os.PathLike[str],
    b: str | os.PathLike[str],
    *,
    results: str | os.PathLike[str] = "results",
    task: str | Iterable[str] | None = None,
    suite: str | None = None,
    metric: str | None = None,
    probe: str | None = None,
    protocol: str | None = None,
    layers: Numbers = "last",
    train_size: int | None = None,
    mean_over_sizes: bool = False,
    label_column: str | None = None,
    text_column: str | Iterable[str] = (),
    fingerprint: str | None = None,
) -> Any:
    """What `bench compare A B --json` prints: a dict, or for several layers a list of them.

    Each argument is the option of the same name.
    """
    texts = [text_column] if isinstance(text_column, str) else list(text_column)
    data = DataChoice(label_column, texts, fingerprint)
    tasks = tuple(dict.fromkeys([task] if isinstance(task, str) else task or ()))
    question = Question(suite, tasks, metric, probe, protocol, train_size, mean_over_sizes, parse_layers(layers), data)
    folder = Path(results).expanduser()
    return compare_models(find_results(str(a), folder), find_results(str(b), folder), question)
