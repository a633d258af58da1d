"""Options that several commands share."""

from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any

import click

from bench.errors import InputError

Decorator = Callable[[Any], Any]


def _together(*options: Decorator) -> Decorator:
    def decorate(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


class FromRegistry(click.Choice[str]):
    """Choices that the protocol registry gives. Read when first needed, so that `bench --help` stays quick."""

    def __init__(self, function: str) -> None:
        self._function = function
        self.case_sensitive = False

    @property
    def choices(self) -> tuple[str, ...]:  # type: ignore[override]
        from bench.probes import registry

        return tuple(getattr(registry, self._function)())


OPTIONS_BY_JOB = {
    "The model": "model models base revision tokenizer trust-remote-code pooling prefix chat reply",
    "The tasks": "suite task accept-terms strict",
    "Your own data": "data text-column label-column label-separator coder-column vote-columns group-column "
    "random-sample id-column keep-labels missing where encoding train-encoding test-data test-encoding",
    "The corpus to label": "unlabelled unlabelled-text-column unlabelled-encoding by",
    "How it is scored": "protocol probe codebook codebook-encoding layer layers seeds train-sizes max-tokens "
    "shuffle-labels control baselines reference",
    "Where it runs": "device precision batch-tokens ray",
}


class GroupedOptions(click.Command):
    """A command whose help lists its many options under headings."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        job_of = {f"--{name}": job for job, names in OPTIONS_BY_JOB.items() for name in names.split()}
        for job in (*OPTIONS_BY_JOB, "Output"):
            options = (option for option in self.get_params(ctx) if job_of.get(option.opts[0], "Output") == job)
            if lines := [line for option in options if (line := option.get_help_record(ctx))]:
                with formatter.section(job):
                    formatter.write_dl(lines)


def single(*names: str, **settings: Any) -> Decorator:
    """Makes an option that refuses two different values, where click would silently use the last."""

    def only_value(_: click.Context, option: click.Parameter, values: tuple[Any, ...]) -> Any:
        if len(set(values)) > 1:
            raise InputError(f"{option.opts[0]} is given {len(values)} times, and takes one value; run once for each.")
        return next(iter(values), None)

    return click.option(*names, multiple=True, callback=only_value, **settings)


def reading(text: str) -> Decorator:
    return click.option("--layers", type=click.Choice(["whole", "last"], case_sensitive=False), help=text)


def probe(default: str) -> Decorator:
    text = f"The linear probe, SocioProbe's MLP, or the linear probe with a codebook.  [default: {default}]"
    return click.option("--probe", type=FromRegistry("probes"), help=text)


shared_probe = probe("one that the results share")
folder = click.Path(file_okay=False, path_type=Path)
file = click.Path(dir_okay=False, path_type=Path)
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON instead of a table.")
results_folder = click.option("--results", type=folder, default="results", show_default=True, help="Results to read.")
accept_terms = click.option("--accept-terms", multiple=True, metavar="rtgender", help="Accept a data set's terms.")

how_to_read_a_model = _together(
    click.option("--revision", help="A Hub branch, tag or commit.  [default: main]"),
    click.option("--tokenizer", metavar="ID|FOLDER", help="For a model that comes without one."),
    click.option("--trust-remote-code", is_flag=True, help="Run the Python code in the model's repository."),
    click.option(
        "--pooling",
        type=click.Choice(["mean", "first", "last", "model"], case_sensitive=False),
        help="Which tokens make a text's vector; `model` is a sentence-transformers model's own way.  [default: mean]",
    ),
    click.option("--prefix", default="", help="Put this before every text, such as 'query: '."),
)

chat = _together(
    click.option("--chat", is_flag=True, help="Give each text to the model as a user's turn, in its chat template."),
    click.option("--reply", default="", help="With --chat and --pooling last: the first words of the model's reply."),
)

which_tasks = _together(
    single("--suite", help="quickstart, lite, coding, authors, full, socioprobe, tess or multilingual."),
    click.option("--task", "tasks", multiple=True, metavar="ID|CARD.yaml", help="A task; can be repeated."),
    accept_terms,
)

_file_and_texts = _together(
    single("--data", metavar="FILE", help="Your own table: CSV, Excel, SPSS, Stata, JSON or Parquet."),
    click.option("--text-column", "text_columns", multiple=True, help="Its column of texts; twice for pairs."),
)
_one_label = single("--label-column", help="Its column of classes.")
_several_labels = _together(
    click.option("--label-column", multiple=True, help="Its column of classes; or repeat it for columns of 0 and 1."),
    single("--label-separator", metavar="';'", help="What stands between several labels in one cell."),
)
_rows_and_coders = _together(
    single("--coder-column", help="Where each coder has a row: the column that names them."),
    single("--vote-columns", metavar="A,B,C", help="Where each coder has a column: those, in place of --label-column."),
    single("--group-column", help="The column that names each row's document or author, whose rows stay together."),
    click.option("--random-sample", is_flag=True, help="The rows were drawn at random, though not by `bench sample`."),
    single("--id-column", help="The column that says which row of the corpus each row is."),
    click.option("--keep-labels", multiple=True, metavar="A,B", help="Keep only these classes."),
    click.option("--missing", multiple=True, metavar="NA,-99", help="Labels that mean that a row is not coded."),
    click.option("--where", multiple=True, metavar="COLUMN=VALUE", help="Keep only the rows that have this value."),
    click.option("--encoding", help="The files' encoding, if it is not UTF-8."),
    click.option("--train-encoding", help="The encoding of --data alone."),
)
test_data = _together(
    single("--test-data", metavar="FILE", help="A second table, used as the test split."),
    click.option("--test-encoding", help="The encoding of --test-data alone."),
)
own_data = _together(_file_and_texts, _one_label, _rows_and_coders, test_data)
coded_data = _together(_file_and_texts, _several_labels, _rows_and_coders)

codebook = _together(
    single("--codebook", metavar="FILE", help="A table of each class's `label` and `description`."),
    click.option("--codebook-encoding", help="Its encoding, if it is not UTF-8."),
)

protocols = _together(
    click.option(
        "--protocol",
        "protocols",
        multiple=True,
        type=FromRegistry("protocol_names"),
        help="Can be repeated.  [default: classic, mdl]",
    ),
    probe("linear"),
    codebook,
)

seeds_and_sizes = _together(
    click.option("--seeds", metavar="0-4", help="[default: 0-4; for finetune 0-2]"),
    click.option("--train-sizes", metavar="50,200", help="Sample sizes of a learning curve.  [default: the card's]"),
)

shuffle_labels = click.option(
    "--shuffle-labels", is_flag=True, help="Score shuffled labels, and the probe's selectivity."
)

how_to_run = _together(
    protocols,
    click.option(
        "--layers",
        metavar="whole|last|all|1,6,12",
        help="0 is the embeddings, and `all` is each layer and the whole.  [default: whole; for --probe mlp, last]",
    ),
    seeds_and_sizes,
    click.option("--max-tokens", type=int, help="Cut texts here.  [default: the card's; your own are read whole]"),
    shuffle_labels,
    click.option("--strict", is_flag=True, help="Fail instead of skipping a task whose data cannot be had."),
)

where_to_run = _together(
    click.option("--device", help="cpu, cuda, cuda:1 or mps.  [default: the best present]"),
    click.option(
        "--precision",
        type=click.Choice(["auto", "fp32", "bf16"], case_sensitive=False),
        default="auto",
        show_default=True,
    ),
    click.option("--batch-tokens", type=int, help="Tokens in a forward pass.  [default: by device]"),
)

dry_run = click.option("--dry-run", is_flag=True, help="Print the plan and stop.")
details = click.option("--details", is_flag=True, help="Print every metric, layer and training size.")
output_folder = click.option("--output", type=folder, default="results", show_default=True, help="Where results go.")


def take(kind: Any, given: dict[str, Any]) -> Any:
    """Removes the options that are fields of this dataclass from `given`, and returns them as one value."""
    return kind(**{field.name: given.pop(field.name) for field in fields(kind) if field.name in given})


def take_own_data(given: dict[str, Any]) -> Any:
    """Removes the `own_data` or `coded_data` options from `given`, and returns their task or None."""
    from bench.tasks.own_data import OwnData, own_task, split_labels

    for option in ("keep_labels", "missing"):
        given[option] = [label for typed in given[option] for label in split_labels(typed)]
    given["vote_columns"] = split_labels(given["vote_columns"] or "")
    return own_task(take(OwnData, given))


def one_task(name: str | None, given: dict[str, Any]) -> Any:
    """The task that is named, or else the one that the `own_data` options describe."""
    from bench.tasks.task import load_task

    own = take_own_data(given)
    if (own is None) == (name is None):
        raise InputError("Name either a task, or a file with --data, --text-column and --label-column.")
    return own or load_task(str(name))
