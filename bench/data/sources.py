"""Finds, verifies, fetches and takes in the files that a card names."""

import hashlib
import os
import shutil
from collections import deque
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from bench.cards.schema import Source
from bench.cards.task import Task
from bench.console import command_line, notice
from bench.data.cells import check_size
from bench.data.tables import read_table
from bench.errors import DataUnavailable, InputError
from bench.storage import cache_folder, digest, file_digest, writing


def _own_copy(task: Task, source: Source) -> Path:
    """Where a fetched or added file is kept. Added files are apart, since clearing cannot undo their loss."""
    if source.url:
        # Two cards may use one name for different files.
        return cache_folder("downloads") / digest(source.url)[:12] / _name(source)
    owner = task.id if task.builtin else digest([str(task.folder.resolve()), task.id, source.file])[:12]
    return cache_folder("added") / owner / _name(source)


def locate(task: Task, source: Source) -> Path | None:
    places = [task.folder / str(source.file)]
    if data_dir := os.environ.get("BENCH_DATA_DIR"):
        places.append(Path(data_dir).expanduser() / str(source.file))
    return next((place for place in (*places, _own_copy(task, source)) if place.is_file()), None)


def missing_sources(task: Task) -> list[Source]:
    return [source for source in task.card.sources if source.file and not locate(task, source)]


def obtain(task: Task, source: Source) -> Path:
    """The path of a file whose checksum is the card's, downloaded if need be."""
    path = locate(task, source)
    if path:
        try:
            _check_checksum(source, path)
            return path
        except InputError as error:
            if path != _own_copy(task, source) or not source.url:
                raise InputError(f"{error} Replace or remove {path}.") from error
            notice(f"The saved copy of {path.name} is damaged; downloading it again.")
            path.unlink(missing_ok=True)
    by_hand = f"`bench data add {task.argument} {command_line(*map(_name, missing_sources(task)))}`"
    if not source.url:
        if not task.builtin:
            raise InputError(f"There is no file {task.folder / str(source.file)}.")
        raise DataUnavailable(f"Its files are not published. If you have them, run {by_hand}.")

    from bench.data.download import download
    from bench.data.terms import require_consent

    require_consent(task)
    try:
        download(source.url, _own_copy(task, source), partial(_verify, task, source))
    except DataUnavailable as error:
        raise DataUnavailable(
            f"{error} Try again with `bench data fetch {task.argument}`, or get the files elsewhere and run {by_hand}."
        ) from error
    return _own_copy(task, source)


def add_files(task: Task, files: Sequence[Path]) -> None:
    """Keep a user's copies of a task's files, matched by name or else taken in the card's order."""
    sources = [source for source in task.card.sources if source.file]
    by_name = {_name(source).lower(): source for source in sources}
    files = [
        each
        for file in files
        for each in ([found for found in file.iterdir() if found.name.lower() in by_name] if file.is_dir() else [file])
    ]
    if files and all(file.name.lower() in by_name for file in files):
        sources = [by_name[file.name.lower()] for file in files]
    elif len(files) != len(sources) or any(
        by_name.get(file.name.lower(), source) != source for file, source in zip(files, sources, strict=True)
    ):
        raise InputError(f"{task.id} takes the files {', '.join(by_name)}: by those names, or in that order.")
    for file, source in zip(files, sources, strict=True):
        _verify(task, source, file)
    for file, source in zip(files, sources, strict=True):
        with file.open("rb") as original, writing(_own_copy(task, source)) as copy:
            shutil.copyfileobj(original, copy)


def _name(source: Source) -> str:
    return Path(str(source.file)).name


def _verify(task: Task, source: Source, path: Path) -> None:
    _check_checksum(source, path)
    if not (source.sha256 or source.git_blob):
        # Reading to the end checks the columns and the pinned row count.
        deque(read_table(path, [*task.card.text, task.card.label.column], source), maxlen=0)


def _check_checksum(source: Source, path: Path) -> None:
    check_size(path.stat().st_size, _name(source))
    if (source.sha256 and file_digest(path) != source.sha256) or (
        source.git_blob and _git_blob_id(path) != source.git_blob
    ):
        raise InputError(f"{_name(source)} does not have the checksum that its card pins.")


def _git_blob_id(path: Path) -> str:
    prefix = f"blob {path.stat().st_size}\0".encode()
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.sha1(prefix, usedforsecurity=False)).hexdigest()
