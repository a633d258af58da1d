"""The Python interface."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from bench.analysis.asking import compare as compare
from bench.analysis.printout import warnings
from bench.cards.own_data import OwnData, own_task, split_labels
from bench.console import notice
from bench.data.terms import accept_terms as remember_terms
from bench.errors import InputError
from bench.models.resolve import ModelOptions, resolve_models, resolve_source
from bench.results.export import record_table
from bench.results.names import Names
from bench.results.numbers import Numbers
from bench.results.records import FIELDS, Record, records
from bench.results.store import Stored
from bench.runner import run as runner
from bench.runner.options import Options, parse_options
from bench.runner.selection import select_tasks

Name = str | os.PathLike[str]


MDL_PROBE = str(Path(__file__).parent / "evaluate_modules" / "mdl_probe.py")
"""For `evaluate.load`: the linear MDL probe, on vectors and labels."""


class Results:
    """A run's scores. Iterating gives the records that `bench run --json` prints."""

    def __init__(self, flat: list[Record], skipped: dict[str, str], stored: Sequence[Stored] = ()) -> None:
        self._records, self._stored = flat, stored
        self.skipped = skipped

    def __iter__(self) -> Iterator[Record]:
        return iter(self._records)

    def __len__(self) -> int:
        return len(self._records)

    def _table(self, style: str) -> str:
        return record_table(self._records, Names(stored.result for stored in self._stored), style)

    def __repr__(self) -> str:
        return self._table("simple")

    def _repr_html_(self) -> str:
        return str(self._table("html"))

    def to_pandas(self) -> Any:
        import pandas

        return pandas.DataFrame(self._records or None, columns=None if self._records else FIELDS)

    def plot_layers(self, metric: str | None = None) -> Any:
        """A matplotlib figure of the score by layer: by default `mdl_gain` if it was run, else `macro_f1`."""
        from bench.analysis.plots import layer_curves

        has_gain = any(record["metric"] == "mdl_gain" for record in self._records)
        return layer_curves(self._stored, metric or ("mdl_gain" if has_gain else "macro_f1"))

    def plot_learning_curves(self, metric: str = "macro_f1") -> Any:
        """A matplotlib figure of the score by the number of labels."""
        from bench.analysis.plots import learning_curves

        return learning_curves(self._stored, metric)


def _listed(given: Name | Iterable[Name] | None) -> list[str]:
    return [] if given is None else list(map(str, [given] if isinstance(given, str | int | os.PathLike) else given))


def _labels(given: str | Iterable[Any]) -> list[str]:
    return split_labels(given) if isinstance(given, str) else _listed(given)


def _as_text(name: Name | None) -> str | None:
    return None if name is None else str(name)


def run(
    model: Any,
    tasks: Name | Iterable[Name] | None = None,
    *,
    suite: str | None = None,
    revision: str | None = None,
    tokenizer: Name | None = None,
    trust_remote_code: bool = False,
    pooling: str | None = None,
    prefix: str = "",
    accept_terms: str | Iterable[str] | None = None,
    data: Any = None,
    text_column: str | Iterable[str] | None = None,
    label_column: str | None = None,
    group_column: str | None = None,
    test_data: Any = None,
    keep_labels: str | Iterable[Any] = (),
    missing: str | Iterable[Any] = (),
    where: str | Iterable[str] = (),
    encoding: str | None = None,
    train_encoding: str | None = None,
    test_encoding: str | None = None,
    task_name: str | None = None,
    protocols: str | Iterable[str] | None = None,
    probe: str | None = None,
    layers: Numbers = "last",
    seeds: Numbers | None = None,
    train_sizes: Numbers | None = None,
    max_tokens: int | None = None,
    shuffle_labels: bool = False,
    device: str | None = None,
    precision: str = "auto",
    batch_tokens: int | None = None,
    output: Name = "results",
    strict: bool = False,
) -> Results:
    """Score models as `bench run` does; each argument is the option of the same name.

    `model` is a source, a list of them or `{name: source}`. A source is anything that `--model` takes, a
    `(model, tokenizer)` pair, a `SentenceTransformer`, or a function from a list of texts to an array
    [text][dimension] or [layer][text][dimension]. `data` and `test_data` may be data frames or `datasets.Dataset`s,
    whose task is called `data` unless `task_name` names it.
    """
    options = parse_options(
        _listed(protocols),
        layers,
        seeds,
        train_sizes,
        output,
        probe,
        max_tokens=max_tokens,
        shuffle_labels=shuffle_labels,
        device=device and str(device),
        precision=precision,
        batch_tokens=batch_tokens,
        strict=strict,
    )
    columns = _listed(text_column), _as_text(label_column), _as_text(group_column)
    encodings = encoding, train_encoding, test_encoding
    own = own_task(
        OwnData(data, *columns, test_data, *encodings, _labels(keep_labels), _labels(missing), _listed(where)),
        task_name,
    )
    selection = select_tasks(suite, _listed(tasks), own)
    remember_terms(_listed(accept_terms), selection.tasks)
    how_to_read = ModelOptions(revision, _as_text(tokenizer), trust_remote_code, pooling, prefix or "")
    models = resolve_models(model, how_to_read)
    done = runner.run(models, selection, options)
    for line in warnings(done.results):
        notice(line)
    return Results(records(stored.result for stored in done.results), done.skipped, done.results)


def embed(
    model: Any,
    texts: Sequence[str],
    precision: str = "auto",
    *,
    revision: str | None = None,
    tokenizer: Name | None = None,
    trust_remote_code: bool = False,
    pooling: str | None = None,
    prefix: str = "",
    max_tokens: int = 300,
    device: str | None = None,
    batch_tokens: int | None = None,
) -> np.ndarray:
    """The vectors that the probes read: [layer][text][dimension], layer 0 first.

    Where a model's layers differ in width, the outer array holds one array for each layer.
    """
    from bench.models.devices import choose_device
    from bench.models.opening import open_embedder

    Options(precision=precision, max_tokens=max_tokens, batch_tokens=batch_tokens)
    listed = [] if isinstance(texts, str) else list(texts)
    if isinstance(texts, str) or not all(isinstance(text, str) for text in listed):
        raise InputError("`texts` must be a list of strings.")
    resolved = resolve_source(
        model, ModelOptions(revision, _as_text(tokenizer), trust_remote_code, pooling, prefix or "")
    )
    if resolved.is_baseline:
        raise InputError(f"{resolved.id} is fitted to a task, so it has no vectors of its own.")
    embedder = open_embedder(resolved, choose_device(device and str(device)), precision, batch_tokens)
    vectors = None
    for batch in embedder.encode(listed, None, max_tokens):
        if vectors is None:
            vectors = _room_for(len(listed), embedder.profile.widths)
        for layer, values in zip(vectors, batch.vectors, strict=True):
            layer[batch.positions] = values
    for line in embedder.profile.notices:
        notice(line)
    return _room_for(0, embedder.profile.widths) if vectors is None else vectors


def _room_for(texts: int, widths: Sequence[int]) -> np.ndarray:
    if len(set(widths)) == 1:
        return np.zeros((len(widths), texts, widths[0]), dtype=np.float32)
    return np.fromiter((np.zeros((texts, width), np.float32) for width in widths), dtype=object)
