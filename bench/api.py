"""The Python interface: `bench.run`, `bench.label`, `bench.embed`, and the tasks' rows."""

import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bench.console import notice
from bench.errors import InputError
from bench.models.identity import ModelOptions
from bench.models.resolve import resolve_models, resolve_source
from bench.results.commands import Numbers
from bench.results.compare import compare as compare
from bench.results.export import FIELDS, Record, records, score_table
from bench.results.printout import warnings
from bench.results.store import Stored, load_all
from bench.runs import run as runner
from bench.runs.options import Options, parse_options, select_tasks
from bench.tables.cells import TableFile, TableSource
from bench.tasks import task as cards
from bench.tasks.catalog import card_files, suite_tasks
from bench.tasks.dataset import prepare
from bench.tasks.files import remember_accepted_terms
from bench.tasks.own_data import OwnData, own_card, own_task, split_labels

Name = str | os.PathLike[str]


def as_list(given: Name | Iterable[Name] | None) -> list[str]:
    return [] if given is None else list(map(str, [given] if isinstance(given, str | int | os.PathLike) else given))


def as_labels(given: str | Iterable[Any]) -> list[str]:
    return split_labels(given) if isinstance(given, str) else as_list(given)


def as_name(name: Name | None) -> str | None:
    return None if name is None else str(name)


MDL_PROBE = str(Path(__file__).parent / "probes" / "mdl_probe.py")
"""For `evaluate.load`: the linear MDL probe, on vectors and labels."""


class Results:
    """A run's scores. Iterating gives the records that `bench run --json` prints."""

    def __init__(self, stored: Sequence[Stored], skipped: dict[str, str]) -> None:
        self.stored = stored
        self.skipped = skipped
        self._records = records(stored)

    def __iter__(self) -> Iterator[Record]:
        return iter(self._records)

    def __len__(self) -> int:
        return len(self._records)

    def __repr__(self) -> str:
        return score_table(self.stored)

    def _repr_html_(self) -> str:
        return str(score_table(self.stored, "html"))

    def to_pandas(self) -> Any:
        """The records as a data frame."""
        import pandas

        table = pandas.DataFrame(self._records or None, columns=None if self._records else FIELDS)
        # A whole model's record has no layer, and pandas would then turn the other layer numbers into floats.
        return table.astype({"layer": "Int64"})

    def plot_layers(self, metric: str | None = None) -> Any:
        """A matplotlib figure of the score by layer: by default `mdl_gain` if it was run, else `macro_f1`."""
        from bench.results.figures import layer_curves

        has_gain = any(record["metric"] == "mdl_gain" for record in self._records)
        return layer_curves(self.stored, metric or ("mdl_gain" if has_gain else "macro_f1"))

    def plot_learning_curves(self, metric: str = "macro_f1") -> Any:
        """A matplotlib figure of the score by the number of labels."""
        from bench.results.figures import learning_curves

        return learning_curves(self.stored, metric)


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
    chat: bool = False,
    reply: str = "",
    accept_terms: str | Iterable[str] | None = None,
    data: Any = None,
    text_column: str | Iterable[str] | None = None,
    label_column: str | None = None,
    group_column: str | None = None,
    coder_column: str | None = None,
    vote_columns: str | Iterable[str] = (),
    random_sample: bool = False,
    id_column: str | None = None,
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
    codebook: Any = None,
    control: Any = None,
    layers: Numbers | None = None,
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
    """Score models, as `bench run` does.

    Args:
        model: A source, a list of them or `{name: source}`. A source is anything that `--model` takes, a
            `(model, tokenizer)` pair, a `SentenceTransformer`, or a function from a list of texts to an array
            [text][dimension] or [layer][text][dimension].
        tasks: Ids or card files. With no task, suite or data, it runs the lite suite.
        suite: Such as `lite` or `coding`.
        revision: A Hub branch, tag or commit.
        tokenizer: An id or folder, for a model that comes without one.
        trust_remote_code: Run the Python code in the model's repository.
        pooling: `mean`, `first`, `last`, or `model` for a sentence-transformers model's own way.
        prefix: Put before every text.
        chat: Give each text to the model as a user's turn, in its chat template.
        reply: With `chat`, the first words of the model's reply, whose last token `pooling="last"` reads.
        accept_terms: The names of the data sets whose terms you accept.
        data: Your own table: a file, a data frame or a `datasets.Dataset`.
        text_column: Its column of texts, or two for pairs.
        label_column: Its column of classes.
        group_column: Rows that share this column's value stay in one split.
        coder_column: Where each coder has a row, the column that names them.
        vote_columns: Where each coder has a column, those, in place of `label_column`.
        random_sample: The rows were drawn at random from a corpus, though not by `bench sample`.
        id_column: The column that says which row of that corpus each row is.
        test_data: A second table, used as the test split.
        keep_labels: Keep only the rows of these classes.
        missing: Labels that mean that a row is not coded.
        where: Keep only the rows that meet these conditions, each written `COLUMN=VALUE`.
        encoding, train_encoding, test_encoding: Of both files or of one, if it is not UTF-8.
        task_name: What results call your table. By default its file's name, or `data`.
        protocols: `classic`, `mdl` or `finetune`. By default, all that the probe has.
        probe: `linear`, `mlp` or `codebook`.
        codebook: A file or data frame with the columns `label` and `description`, or `{label: description}`.
        control: A source. The run also measures what the model adds to it.
        layers: `whole`, `last`, numbers (0 is the embeddings), or `all` for each layer and the whole. By default
            `whole`, and for the MLP probe `last`.
        seeds: By default 0 to 4.
        train_sizes: The sample sizes of a learning curve.
        max_tokens: Cut texts here. By default where the card says; your own are read whole.
        shuffle_labels: Score shuffled labels, and the probe's selectivity.
        device: Such as `cpu` or `cuda:1`. By default the best present.
        precision: `auto`, `fp32` or `bf16`.
        batch_tokens: How many tokens a forward pass takes.
        output: The folder of results. What is there already is not run again.
        strict: Fail, in place of skipping a task whose data cannot be had.
    """
    own = OwnData(
        data,
        as_list(text_column),
        as_name(label_column),
        as_name(group_column),
        test_data,
        encoding,
        train_encoding,
        test_encoding,
        as_labels(keep_labels),
        as_labels(missing),
        as_list(where),
        coder_column,
        as_labels(vote_columns),
        random_sample,
        id_column,
    )
    selection = select_tasks(suite, as_list(tasks), own_task(own, task_name))
    remember_accepted_terms(as_list(accept_terms), selection.tasks)
    how_to_read = ModelOptions(
        revision, as_name(tokenizer), trust_remote_code, pooling, prefix or "", chat, reply or ""
    )
    models = resolve_models(model, how_to_read)
    options = parse_options(
        as_list(protocols),
        layers,
        seeds,
        train_sizes,
        output,
        probe,
        codebook,
        models=models,
        control=control,
        max_tokens=max_tokens,
        shuffle_labels=shuffle_labels,
        device=device and str(device),
        precision=precision,
        batch_tokens=batch_tokens,
        strict=strict,
    )
    done = runner.run(models, selection, options)
    for line in [*runner.agreement_with_coders(done), *warnings(done.results)]:
        notice(line)
    return Results(done.results, done.skipped)


def load_results(folder: Name = "results") -> Results:
    """Open saved results.

    Args:
        folder: The `output` of earlier runs, or one model's folder in it.
    """
    return Results(load_all(Path(folder).expanduser()), {})


_ROW_NUMBER = "row number in the data frame"


@dataclass(frozen=True, eq=False)
class Labelled:
    """What `label` gives."""

    data: Any
    """A data frame of the corpus with `predicted`, `p_CLASS` and, where they hold, `coded_as` and `corrected_CLASS`."""
    summary: dict[str, Any]
    """What `bench label --json` prints."""

    def __repr__(self) -> str:
        from bench.coding.summary import describe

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

    from bench.coding.label import LabelOptions, label_file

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
        path = _as_a_file(unlabelled, Path(folder))
        copy = Path(folder) / "labelled.parquet"
        where_to = Path(write_up).expanduser() if write_up else None
        request = LabelOptions(copy, layer=layer, by=as_list(by), name=name, write_up=where_to)
        file = TableFile(
            path, path.name, wanted, TableSource(file=path.name, encoding=unlabelled_encoding), "unlabelled_encoding"
        )
        summary = label_file(source, coding, file, request, options)
        labelled = pandas.read_parquet(copy)
    for line in summary["warnings"]:
        notice(line)
    if isinstance(unlabelled, pandas.DataFrame):
        # The frame keeps its columns' types and its index. Empty rows were not read, so rows are matched by number.
        added = labelled.iloc[:, unlabelled.shape[1] + 1 :].set_index(labelled[_ROW_NUMBER])
        labelled = pandas.concat([unlabelled, added.reindex(range(len(unlabelled))).set_axis(unlabelled.index)], axis=1)
    return Labelled(labelled, summary)


def _as_a_file(corpus: Any, folder: Path) -> Path:
    from bench.tables.writing import as_text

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
    chat: bool = False,
    reply: str = "",
    max_tokens: int = 300,
    device: str | None = None,
    batch_tokens: int | None = None,
) -> np.ndarray:
    """The vectors that the probes read: [layer][text][dimension], layer 0 first.

    Where a model's layers differ in width, the outer array holds one array for each layer.

    Args:
        model: One source of vectors, as for `run`.
        texts: A list of strings.
        max_tokens: Cut texts here.
        precision, revision, tokenizer, trust_remote_code, device, batch_tokens: As for `run`.
        pooling, prefix, chat, reply: As for `run`.
    """
    from bench.models.devices import choose_device, full_precision
    from bench.probes.sources import open_embedder

    # Making the options checks their values.
    Options(precision=precision, max_tokens=max_tokens, batch_tokens=batch_tokens)
    listed = [] if isinstance(texts, str) else list(texts)
    if isinstance(texts, str) or not all(isinstance(text, str) for text in listed):
        raise InputError("`texts` must be a list of strings.")
    resolved = resolve_source(
        model, ModelOptions(revision, as_name(tokenizer), trust_remote_code, pooling, prefix or "", chat, reply or "")
    )
    if not resolved.gives_vectors:
        raise InputError(f"{resolved.id} is fitted to a task, so it has no vectors of its own.")
    embedder = open_embedder(resolved, choose_device(device and str(device)), precision, batch_tokens)
    vectors = None
    with full_precision():
        for batch in embedder.encode(listed, None, max_tokens):
            if vectors is None:
                vectors = _zero_vectors(len(listed), embedder.profile.widths)
            for layer, values in zip(vectors, batch.vectors, strict=True):
                layer[batch.positions] = values
    for line in embedder.profile.notices:
        notice(line)
    return _zero_vectors(0, embedder.profile.widths) if vectors is None else vectors


def _zero_vectors(texts: int, widths: Sequence[int]) -> np.ndarray:
    if len(set(widths)) == 1:
        return np.zeros((len(widths), texts, widths[0]), dtype=np.float32)
    return np.fromiter((np.zeros((texts, width), np.float32) for width in widths), dtype=object)


def list_tasks(suite: str | None = None) -> list[str]:
    """The ids of the built-in tasks.

    Args:
        suite: Only this suite's.
    """
    return list(suite_tasks(suite) if suite else card_files())


@dataclass(frozen=True, eq=False)
class TaskData:
    """A task as a run reads it. Each split is a data frame of `text`, `label`, and any `second_text` or `group`."""

    id: str
    classes: list[str]
    train: Any
    validation: Any
    test: Any


def load_task(task: Name, *, accept_terms: str | Iterable[str] | None = None) -> TaskData:
    """A task's rows, downloaded if need be.

    Args:
        task: An id or a card file.
        accept_terms: The names of the data sets whose terms you accept.
    """
    import pandas

    loaded = cards.load_task(task)
    remember_accepted_terms(as_list(accept_terms), [loaded])
    dataset = prepare(loaded)
    columns = [*["text", "second_text"][: len(loaded.card.text)], "label", "group"]
    splits = {
        name: pandas.DataFrame([[*row.texts, row.label, row.group] for row in rows], columns=columns)
        for name, rows in dataset.splits.items()
    }
    if not dataset.has_groups:
        splits = {name: frame.drop(columns="group") for name, frame in splits.items()}
    return TaskData(loaded.id, dataset.classes, **splits)
