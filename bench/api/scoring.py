"""`bench.run`, and the results that it gives."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from bench.analysis.export import score_table
from bench.analysis.printout import warnings
from bench.analysis.records import FIELDS, Record, records
from bench.api.arguments import Name, as_labels, as_list, as_name
from bench.cards.own_data import OwnData, own_task
from bench.console import notice
from bench.data.terms import accept_terms as remember_terms
from bench.models.resolve import ModelOptions, resolve_models
from bench.results.numbers import Numbers
from bench.results.store import Stored, load_all
from bench.runner import run as runner
from bench.runner.options import parse_options
from bench.runner.selection import select_tasks


class Results:
    """A run's scores. Iterating gives the records that `bench run --json` prints."""

    def __init__(self, stored: Sequence[Stored], skipped: dict[str, str]) -> None:
        self.stored, self.skipped, self._records = stored, skipped, records(stored)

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
        # Beside a whole model's missing layer, the others would become floats.
        return table.astype({"layer": "Int64"})

    def plot_layers(self, metric: str | None = None) -> Any:
        """A matplotlib figure of the score by layer: by default `mdl_gain` if it was run, else `macro_f1`."""
        from bench.analysis.plots import layer_curves

        has_gain = any(record["metric"] == "mdl_gain" for record in self._records)
        return layer_curves(self.stored, metric or ("mdl_gain" if has_gain else "macro_f1"))

    def plot_learning_curves(self, metric: str = "macro_f1") -> Any:
        """A matplotlib figure of the score by the number of labels."""
        from bench.analysis.plots import learning_curves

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
        tasks: Ids or card files. With no task, suite or data, it runs the lite and full suites.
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
    remember_terms(as_list(accept_terms), selection.tasks)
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
