"""The task that `--data` and its options describe."""

import codecs
import csv
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import astuple, dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

from bench.errors import InputError
from bench.tasks.card import Card
from bench.tasks.task import Task, load_task

IN_MEMORY = "data"
_PACKED = (".zip", ".gz", ".bz2", ".xz", ".sav", ".zsav", ".dta")
_PLAIN_TEXT = (".csv", ".tsv", ".tab", ".txt", ".dat", ".json", ".jsonl", ".ndjson")


@dataclass(frozen=True)
class OwnData:
    """Each field is the option of the same name."""

    data: Any = None
    text_columns: Sequence[str] = ()
    label_column: str | Sequence[str] | None = None
    group_column: str | None = None
    test_data: Any = None
    encoding: str | None = None
    train_encoding: str | None = None
    test_encoding: str | None = None
    keep_labels: Sequence[str] = ()
    missing: Sequence[str] = ()
    where: Sequence[str] = ()
    coder_column: str | None = None
    vote_columns: Sequence[str] = ()
    random_sample: bool = False
    id_column: str | None = None
    label_separator: str | None = None


def split_labels(typed: str) -> list[str]:
    """Splits `a,b`. A label that holds a comma has double quotes round it."""
    return [label.strip() for label in next(csv.reader([" ".join(typed.splitlines())], skipinitialspace=True), [])]


def own_task(own: OwnData, name: str | None = None) -> Task | None:
    """Makes the task that the options describe. None if none of them is given."""
    if own.data is None:
        if own.test_data is not None or any(astuple(replace(own, test_data=None))):
            raise InputError(
                "The options for columns, labels, --test-data and encodings describe a file; name it with --data."
            )
        return None
    columns = [own.label_column] if isinstance(own.label_column, str) else list(dict.fromkeys(own.label_column or ()))
    if own.vote_columns:
        if own.coder_column or len(set(own.vote_columns)) < max(2, len(own.vote_columns)):
            raise InputError(
                "--vote-columns names a column for each of two or more coders, and takes no --coder-column."
            )
        if not set(columns) <= set(own.vote_columns):
            raise InputError("With --vote-columns the label is the coders' majority; leave out --label-column.")
        columns = [own.vote_columns[0]]
    if not 1 <= len(own.text_columns) <= 2 or not columns:
        raise InputError("--data needs --label-column and one --text-column (two for pairs).")
    tables = {"train": own.data} if own.test_data is None else {"train": own.data, "test": own.test_data}
    encodings = {"train": own.train_encoding or own.encoding, "test": own.test_encoding or own.encoding}
    sources = [_source(table, split, encodings[split]) for split, table in tables.items()]
    for source, its_own in zip(sources, (own.train_encoding, own.test_encoding), strict=False):
        if len(sources) > 1 and source.get("file") and not its_own:
            check_shared_encoding(Path(str(source["file"])), own.encoding, f"--{source['split']}-encoding")
    kept = [label for label in own.keep_labels if label.strip()]
    filters = [{"column": columns[0], "one_of": kept}] if kept else []
    fields = {
        "id": name or task_id_of(sources[0].get("file") or IN_MEMORY),
        "sources": sources,
        "text": list(own.text_columns),
        "label": {
            "column": columns[0],
            "missing": [label for label in own.missing if label.strip()],
            "votes": list(own.vote_columns),
            "coder": own.coder_column,
            "separator": own.label_separator,
            "columns": columns if len(columns) > 1 else [],
        },
        "group": own.group_column,
        "random_sample": own.random_sample,
        "id_column": own.id_column,
        "filters": [*filters, *map(_filter, own.where)],
    }
    in_memory = {split: table for split, table in tables.items() if not isinstance(table, str | os.PathLike)}
    return Task(Card.parse(fields, str(fields["id"])), Path(), builtin=False, in_memory=in_memory)


def _filter(typed: str) -> dict[str, Any]:
    column, has_value, value = typed.partition("=")
    if not has_value or not column.strip():
        raise InputError(f"--where takes COLUMN=VALUE, such as answer=accept, and not '{typed[:60]}'.")
    return {"column": column.strip(), "equals": value}


def check_shared_encoding(path: Path, encoding: str | None, option: str) -> None:
    """Refuses an --encoding that would garble this file.

    Any bytes are valid cp1252, so a UTF-8 file that shares another file's encoding would be garbled in silence.
    """
    if encoding and path.suffix.lower() in _PACKED and not encoding.lower().startswith("utf"):
        raise InputError(f"--encoding {encoding} would apply to {path.name} too; name that file's own with {option}.")
    if not encoding or path.suffix.lower() not in _PLAIN_TEXT:
        return
    with path.open("rb") as file, suppress(UnicodeError, LookupError):
        lines = (line for line in file if not line.isascii())
        sample = b"".join(islice(lines, 1000))
        if not sample.startswith(codecs.BOM_UTF8) and sample.decode("utf-8") != sample.decode(encoding, "replace"):
            raise InputError(f"--encoding {encoding} would apply to {path.name}, which is UTF-8; add {option} utf-8.")


def task_id_of(file: str) -> str:
    return Path(re.sub(r"(\.\w+)\.(gz|bz2|xz|zip)$", r"\1", file, flags=re.IGNORECASE)).stem


def _source(table: Any, split: str, encoding: str | None) -> dict[str, str | None]:
    argument = "data" if split == "train" else "test_data"
    if isinstance(table, str | os.PathLike):
        file = Path(table).expanduser()
        if not file.is_file():
            raise InputError(f"There is no file {file}.")
        return {"file": str(file.absolute()), "split": split, "encoding": encoding}
    if not (hasattr(table, "features") or hasattr(table, "itertuples")):
        raise InputError(
            f"`{argument}` is a path, a pandas DataFrame or one `datasets.Dataset`, not a {type(table).__name__}."
        )
    return {"dataset": argument, "split": split}


def own_card(name: str | os.PathLike[str], random_sample: bool = False, id_column: str | None = None) -> Task:
    """Loads a user's card for `bench label`, with what the command adds about how its rows were drawn."""
    task = load_task(name)
    if not task.is_own:
        raise InputError(
            f"{task.id} is a benchmark task. `bench label` takes a card of your own coded file, from `bench tasks new`."
        )
    card = task.card
    about_sample = {"random_sample": random_sample or card.random_sample, "id_column": id_column or card.id_column}
    return replace(task, card=card.model_copy(update=about_sample))
