"""`bench.label`."""

import os
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.api.arguments import Name, as_labels, as_list, as_name
from bench.cards.own_data import OwnData, own_card, own_task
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
    task: Name | None = None,
    text_column: str | Iterable[str] | None = None,
    label_column: str | Iterable[str] | None = None,
    label_separator: str | None = None,
    id_column: str | None = None,
    unlabelled_text_column: str | Iterable[str] | None = None,
    group_column: str | None = None,
    coder_column: str | None = None,
    vote_columns: str | Iterable[str] = (),
    keep_labels: str | Iterable[Any] = (),
    missing: str | Iterable[Any] = (),
    where: str | Iterable[str] = (),
    encoding: str | None = None,
    unlabelled_encoding: str | None = None,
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
        task: A card, in place of `data` and the arguments that describe it.
        text_column: The column of texts, or two for pairs.
        label_column: The coded rows' column of classes, or several columns of 0 and 1.
        label_separator: What stands between several labels in one cell.
        id_column: The column, in both tables, that says which row of the corpus a coded row is.
        encoding, unlabelled_encoding: Of the coded file and of the corpus, if that is not UTF-8.
        unlabelled_text_column: The corpus's column of texts, if it is named otherwise.
        group_column, coder_column, vote_columns, keep_labels, missing, where, codebook, probe: As for `run`.
        random_sample: The coded rows were drawn from the corpus at random, though not by `bench sample`.
        by: Give shares by group: `COLUMN`, `COLUMN:10` for bins, or `COLUMN:A,B,C` for an order. Two are crossed.
        name: Starts the new columns' names, as for a second variable.
        write_up: A folder for tables, a figure and a methods paragraph.
        layer: A number or `last`, to read that layer alone. By default the whole model is read.
        revision, pooling, prefix, max_tokens, device, precision: As for `run`.
    """
    import pandas

    from bench.labelling.run import Request, label_file

    own = OwnData(
        data,
        () if data is None else as_list(text_column),
        as_list(label_column),
        as_name(group_column),
        keep_labels=as_labels(keep_labels),
        missing=as_labels(missing),
        coder_column=coder_column,
        vote_columns=as_labels(vote_columns),
        where=as_list(where),
        encoding=encoding,
        random_sample=random_sample and data is not None,
        id_column=None if task else id_column,
        label_separator=label_separator,
    )
    coding = own_task(own)
    if task and coding:
        raise InputError("A card names the coded file, so `task` takes no `data`.")
    if task:
        coding = own_card(task, random_sample, id_column)
    wanted = as_list(unlabelled_text_column or text_column or (coding.card.text if coding else None))
    if not wanted:
        raise InputError("Name the column of texts with `text_column`.")
    source = resolve_source(model, ModelOptions(revision, None, False, pooling, prefix or ""))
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
        request = Request(copy, layer=layer, by=as_list(by), name=name, write_up=where_to)
        file = TableFile(
            path, path.name, wanted, Source(file=path.name, encoding=unlabelled_encoding), "unlabelled_encoding"
        )
        summary = label_file(source, coding, file, request, options)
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
