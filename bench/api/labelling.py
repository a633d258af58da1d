"""`bench.label`."""

import os
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.api.arguments import Name, as_labels, as_list, as_name
from bench.cards.own_data import OwnData, own_task
from bench.cards.schema import Source
from bench.console import notice
from bench.data.cells import TableFile
from bench.errors import InputError
from bench.models.resolve import ModelOptions, resolve_source
from bench.runner.options import parse_options

_ROW_NUMBER = "row number in the data frame"


@dataclass(frozen=True, eq=False)
class Labelled:
    """What `label` gives."""

    data: Any
    """A data frame of the corpus with `predicted`, `p_CLASS` and, where they hold, `coded_as` and `corrected_CLASS`."""
    summary: dict[str, Any]
    """What `bench label --json` prints."""

    def __repr__(self) -> str:
        from bench.labelling.summary import describe

        return describe(self.summary)


def label(
    model: Any,
    data: Any = None,
    unlabelled: Any = None,
    *,
    text_column: str | Iterable[str],
    label_column: str | None = None,
    unlabelled_text_column: str | Iterable[str] | None = None,
    group_column: str | None = None,
    coder_column: str | None = None,
    vote_columns: str | Iterable[str] = (),
    keep_labels: str | Iterable[Any] = (),
    missing: str | Iterable[Any] = (),
    codebook: Any = None,
    probe: str | None = None,
    random_sample: bool = False,
    by: str | Iterable[str] = (),
    name: str | None = None,
    write_up: Name | None = None,
    revision: str | None = None,
    pooling: str | None = None,
    prefix: str = "",
    layer: int | str | None = None,
    max_tokens: int | None = None,
    device: str | None = None,
    precision: str = "auto",
) -> Labelled:
    """Learn your coding and label a corpus, as `bench label` does. The output is model-labelled.

    Args:
        model: A source, as for `run`.
        data: The coded rows, as a file or a data frame. With a codebook there need be none.
        unlabelled: The corpus, as a file or a data frame.
        text_column: The column of texts, or two for pairs.
        label_column: The coded rows' column of classes.
        unlabelled_text_column: The corpus's column of texts, if it is named otherwise.
        group_column, coder_column, vote_columns, keep_labels, missing, codebook, probe: As for `run`.
        random_sample: The coded rows were drawn from the corpus at random, though not by `bench sample`.
        by: Give shares by group: `COLUMN`, `COLUMN:10` for bins, or `COLUMN:A,B,C` for an order. Two are crossed.
        name: Starts the new columns' names, as for a second variable.
        write_up: A folder for tables, a figure and a methods paragraph.
        layer: A number or `last`, to read that layer alone. By default the whole model is read.
        revision, pooling, prefix, max_tokens, device, precision: As for `run`.
    """
    import pandas

    from bench.labelling.run import Request, label_file

    wanted = as_list(unlabelled_text_column or text_column)
    own = OwnData(
        data,
        () if data is None else as_list(text_column),
        as_name(label_column),
        as_name(group_column),
        keep_labels=as_labels(keep_labels),
        missing=as_labels(missing),
        coder_column=coder_column,
        vote_columns=as_labels(vote_columns),
    )
    task, source = own_task(own), resolve_source(model, ModelOptions(revision, None, False, pooling, prefix or ""))
    options = parse_options(
        probe=probe,
        codebook=codebook,
        models=[source],
        max_tokens=max_tokens,
        device=device and str(device),
        precision=precision,
    )
    with tempfile.TemporaryDirectory() as folder:
        path, copy = _as_a_file(unlabelled, Path(folder)), Path(folder) / "labelled.parquet"
        where_to = Path(write_up).expanduser() if write_up else None
        request = Request(copy, layer=layer, random_sample=random_sample, by=as_list(by), name=name, write_up=where_to)
        summary = label_file(source, task, TableFile(path, path.name, wanted, Source(file=path.name)), request, options)
        labelled = pandas.read_parquet(copy)
    for line in summary["warnings"]:
        notice(line)
    if isinstance(unlabelled, pandas.DataFrame):
        # Her own columns keep their types and her index. Empty rows were not read, so the rest go by their numbers.
        added = labelled.iloc[:, unlabelled.shape[1] + 1 :].set_index(labelled[_ROW_NUMBER])
        labelled = pandas.concat([unlabelled, added.reindex(range(len(unlabelled))).set_axis(unlabelled.index)], axis=1)
    return Labelled(labelled, summary)


def _as_a_file(corpus: Any, folder: Path) -> Path:
    from bench.results.frames import as_text

    if isinstance(corpus, str | os.PathLike):
        if not (path := Path(corpus).expanduser()).is_file():
            raise InputError(f"There is no file {path}.")
        return path
    if not hasattr(corpus, "itertuples"):
        raise InputError(f"`unlabelled` is a path or a pandas DataFrame, not a {type(corpus).__name__}.")
    if corpus.columns.map(str).has_duplicates:
        raise InputError("Two columns of `unlabelled` have one name; rename one.")
    texts = corpus.astype(object).where(corpus.notna(), None).map(as_text).rename(columns=str)
    texts.assign(**{_ROW_NUMBER: range(len(texts))}).to_parquet(folder / "corpus.parquet", index=False)
    return folder / "corpus.parquet"
