"""Gets the files and Hub data sets that a card names: it finds, downloads and verifies them.

Nothing is downloaded before the user has accepted a data set's terms.
"""

import hashlib
import os
import re
import shutil
import sys
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

import click
import requests
from requests.adapters import HTTPAdapter
from urllib3 import Retry

from bench.console import command_line, notice, progress
from bench.errors import DataUnavailable, InputError, first_line
from bench.storage import DATA_SETS_FOLDER, cache_folder, digest, file_digest, recall, remember, replacing, writing
from bench.tables.cells import Record, TableSource, check_size
from bench.tables.reading import read_table, table_in_memory, wanted_cells
from bench.tasks.task import Task

_declined: set[str] = set()


def remember_accepted_terms(names: Iterable[str], tasks: Iterable[Task] = ()) -> None:
    from bench.tasks.catalog import card_fields, card_files

    for name in _split_names(names):
        consents = [card_fields(path).get("consent") for path in card_files().values()]
        known = {consent["name"] for consent in consents if consent}
        known |= {task.card.consent.name for task in tasks if task.card.consent}
        if name not in known:
            raise InputError(f"There are no terms named '{name}'; --accept-terms takes {', '.join(known)}.")
        remember("terms", name, True)


def is_accepted(task: Task) -> bool:
    consent = task.card.consent
    from_environment = _split_names([os.environ.get("BENCH_ACCEPT_TERMS", "")])
    return consent is None or consent.name in from_environment or bool(recall("terms", consent.name))


def require_consent(task: Task) -> None:
    consent = task.card.consent
    if consent is None or is_accepted(task):
        return
    if sys.stdin and sys.stdin.isatty() and sys.stderr.isatty() and consent.name not in _declined:
        if click.confirm(f"{task.card.terms}\nRead them at {consent.url}\nDo you accept?", err=True):
            remember("terms", consent.name, True)
            return
        _declined.add(consent.name)
    raise DataUnavailable(
        f"Its terms ({consent.url}) are not accepted yet. If you accept them, run "
        f"`bench data fetch {task.argument} --accept-terms {consent.name}`."
    )


def _split_names(names: Iterable[str]) -> list[str]:
    return " ".join(names).replace(",", " ").lower().split()


RETRY = Retry(total=4, connect=0, status_forcelist=(429, 500, 502, 503, 504), backoff_factor=0.5, raise_on_status=False)
CONNECT_TIMEOUT = 3
READ_TIMEOUT = 20
UNREACHABLE_FOR = 60

_unreachable_since: dict[str, float] = {}


def download(url: str, target: Path, verify: Callable[[Path], None]) -> None:
    """Saves `url` as `target`, which appears only once `verify` has passed it."""
    host = urlsplit(url).netloc
    failure = f"Could not download {target.name}"
    if time.monotonic() - _unreachable_since.get(host, -UNREACHABLE_FOR) < UNREACHABLE_FOR:
        raise DataUnavailable(f"{failure}: {host} cannot be reached.")
    try:
        with replacing(target) as scratch:
            _save(url, scratch, target.name)
            verify(scratch)
    except requests.HTTPError as error:
        raise DataUnavailable(f"{failure}: {host} answered {getattr(error.response, 'status_code', '')}.") from error
    except requests.RequestException as error:
        # urllib3 gives a reason only when no answer came at all.
        if error.args and hasattr(error.args[0], "reason"):
            _unreachable_since[host] = time.monotonic()
            raise DataUnavailable(f"{failure}: {host} cannot be reached.") from error
        raise DataUnavailable(f"{failure}: the connection to {host} broke.") from error
    except InputError as error:
        raise DataUnavailable(f"{failure}: {error}") from error


def _save(url: str, path: Path, name: str) -> None:
    with requests.Session() as session:
        for scheme in ("http://", "https://"):
            session.mount(scheme, HTTPAdapter(max_retries=RETRY))
        with session.get(url, stream=True, timeout=(CONNECT_TIMEOUT, READ_TIMEOUT)) as response:
            response.raise_for_status()
            total = int(response.headers.get("Content-Length", 0))
            with path.open("wb") as file, progress(name, total or None, "B") as bar:
                for block in response.iter_content(1 << 20):
                    bar.update(file.write(block))
                    check_size(max(total, file.tell()), name)


def _own_copy(task: Task, source: TableSource) -> Path:
    """Returns where a fetched or added file is kept.

    Added files have a folder of their own, since they could not be downloaded again after the cache is cleared.
    """
    if source.url:
        # Two cards may use one name for different files.
        return cache_folder("downloads") / digest(source.url)[:12] / _name(source)
    owner = task.id if task.builtin else digest([str(task.folder.resolve()), task.id, source.file])[:12]
    return cache_folder("added") / owner / _name(source)


def locate(task: Task, source: TableSource) -> Path | None:
    places = [task.folder / str(source.file)]
    if data_dir := os.environ.get("BENCH_DATA_DIR"):
        places.append(Path(data_dir).expanduser() / str(source.file))
    return next((place for place in (*places, _own_copy(task, source)) if place.is_file()), None)


def missing_sources(task: Task) -> list[TableSource]:
    return [source for source in task.card.sources if source.file and not locate(task, source)]


def obtain(task: Task, source: TableSource) -> Path:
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

    require_consent(task)
    try:
        download(source.url, _own_copy(task, source), partial(_verify, task, source))
    except DataUnavailable as error:
        raise DataUnavailable(
            f"{error} Try again with `bench data fetch {task.argument}`, or get the files elsewhere and run {by_hand}."
        ) from error
    return _own_copy(task, source)


def add_files(task: Task, files: Sequence[Path]) -> None:
    """Keeps a user's copies of a task's files, matched by name or else taken in the card's order."""
    sources = [source for source in task.card.sources if source.file]
    by_name = {_name(source).lower(): source for source in sources}
    files = [
        path
        for file in files
        for path in ([inner for inner in file.iterdir() if inner.name.lower() in by_name] if file.is_dir() else [file])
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


def _name(source: TableSource) -> str:
    return Path(str(source.file)).name


def _verify(task: Task, source: TableSource, path: Path) -> None:
    _check_checksum(source, path)
    if not (source.sha256 or source.git_blob):
        # Reading to the end checks the columns and the pinned row count.
        deque(read_table(path, [*task.card.text, task.card.label.column], source), maxlen=0)


def _check_checksum(source: TableSource, path: Path) -> None:
    check_size(path.stat().st_size, _name(source))
    if (source.sha256 and file_digest(path) != source.sha256) or (
        source.git_blob and _git_blob_id(path) != source.git_blob
    ):
        raise InputError(f"{_name(source)} does not have the checksum that its card pins.")


def _git_blob_id(path: Path) -> str:
    prefix = f"blob {path.stat().st_size}\0".encode()
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.sha1(prefix, usedforsecurity=False)).hexdigest()


def read_dataset(source: TableSource, folder: Path, wanted: Sequence[str]) -> Iterator[Record]:
    import datasets

    name = str(source.dataset)
    split = source.dataset_split or source.split
    local = (folder / name).is_dir()
    if not local and not re.fullmatch(r"[0-9a-f]{40}", source.revision or ""):
        raise InputError(f"'{name}' is no folder; to read it from the Hub, give its commit as `revision:`.")
    datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = False
    datasets.disable_progress_bars()
    try:
        builder = datasets.load_dataset_builder(
            str(folder / name) if local else name,
            source.config,
            revision=source.revision,
            cache_dir=str(cache_folder("downloads") / DATA_SETS_FOLDER),
        )
        if split not in builder.config.data_files:
            splits = ", ".join(map(str, builder.config.data_files))
            raise InputError(f"{name} has no split '{split}'; set `dataset_split:` to one of {splits}.")
        if builder.name == "csv":
            # Its CSV loader turns `null` into None and `007` into 7, so it only finds the files.
            for file in builder.config.data_files[split]:
                path = Path(datasets.DownloadManager().download(file))
                yield from read_table(path, wanted, source.model_copy(update={"file": Path(file).name}))
            return
        builder.download_and_prepare()
        table = builder.as_dataset(split)
    except (OSError, ValueError, RuntimeError, datasets.exceptions.DatasetsError) as error:
        if "scripts are no longer supported" in str(error):
            raise InputError(
                f"{name} needs a loading script, which `datasets` no longer runs. Name its table as `file:`, or on "
                "the Hub give a commit of its refs/convert/parquet branch as `revision:`."
            ) from error
        raise DataUnavailable(f"Cannot load the data set {name}: {first_line(error)}.") from error
    yield from wanted_cells(table_in_memory(table, wanted, name), wanted, name, keeps_blank_rows=True)
