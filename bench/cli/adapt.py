"""The command `bench adapt`."""

import json
import math
from pathlib import Path
from typing import Any

import click

from bench.cli import options
from bench.console import command_line, output_to_standard_error
from bench.errors import InputError


@click.command()
@click.option("--model", required=True, metavar="ID|FOLDER", help="A masked language model.")
@click.option("--revision", help="A Hub branch, tag or commit.  [default: main]")
@click.option(
    "--data",
    "paths",
    multiple=True,
    required=True,
    type=click.Path(exists=True, path_type=Path),
    help="A table, a text file or a folder of them. Can be repeated.",
)
@click.option("--text-column", help="The tables' column of texts.  [default: text]")
@click.option("--encoding", help="The files' encoding, if it is not UTF-8.")
@click.option("--line-by-line", is_flag=True, help="Each line of a text file is a document.")
@click.option(
    "--other-files",
    type=click.Choice(["read", "skip"], case_sensitive=False),
    help="For a folder's files of unknown endings: read them as plain text, or skip them.",
)
@click.option("--output", type=click.Path(path_type=Path), required=True, help="The model folder to make.")
@click.option("--architecture", type=click.Choice(["tess"], case_sensitive=False), help="Turn an ALBERT into a TESS.")
@click.option("--steps", type=click.IntRange(0), help="[default: what fits in 30 minutes, or ten passes if fewer]")
@click.option("--minutes", type=click.FloatRange(0, 1e7, min_open=True), help="In place of --steps.")
@click.option(
    "--batch-size",
    type=click.IntRange(1, 100_000),
    help="Sequences in a step; the paper has 2,000.  [default: 32 on a CPU, else 256]",
)
@click.option(
    "--max-tokens",
    type=click.IntRange(1),
    help="Split documents here.  [default: 128 on a CPU, else the model's limit]",
)
@click.option("--learning-rate", type=click.FloatRange(0, 1, min_open=True), default=1e-4, show_default=True)
@click.option("--seed", type=click.IntRange(0, 2**31), default=0, show_default=True)
@options.where_to_run
@click.option("--dry-run", is_flag=True, help="Print the estimate and stop.")
@options.as_json
def adapt(
    model: str,
    revision: str | None,
    output: Path,
    device: str | None,
    precision: str,
    batch_tokens: int | None,
    dry_run: bool,
    as_json: bool,
    **asked: Any,
) -> None:
    """Go on pre-training a model on your own unlabelled texts. The same command resumes a run that was stopped."""
    from bench.adapt.corpus import CorpusFiles
    from bench.adapt.record import read_record
    from bench.models.identity import ModelOptions
    from bench.models.resolve import resolve_model

    if math.isnan(asked["learning_rate"] + (asked["minutes"] or 0)):
        raise InputError("--learning-rate and --minutes must be numbers.")
    if asked["steps"] is not None and asked["minutes"]:
        raise InputError("Give --steps or --minutes, not both.")
    # This refuses an --output folder that holds something else.
    read_record(output)
    parent = resolve_model(model, ModelOptions(revision, pooling="mean"))
    corpus = options.take(CorpusFiles, asked)

    from bench.adapt.run import adapt as run

    with output_to_standard_error():
        record = run(parent, corpus, asked, output, device, precision, batch_tokens, dry_run)
    if record and as_json:
        click.echo(json.dumps(record.model_dump()))
    elif record and record.held_out_loss_after is not None:
        click.echo(
            f"Held-out loss: {record.held_out_loss_before:.3f} before, {record.held_out_loss_after:.3f} after "
            f"{record.steps:,} steps.\nSee what that bought with: "
            + command_line("bench", "run", "--model", output, "--model", model, "--task", "TASK")
        )
