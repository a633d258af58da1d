"""Replaces a report's folder, and sets aside any file in it that the user has edited."""

from collections.abc import Iterable, Mapping
from itertools import count
from pathlib import Path

from bench.console import notice
from bench.storage import file_digest, listed_in, replace_folder, write_text

MANIFEST = ".sociobench-report"
DIGESTS = ".sociobench-digests"


def set_aside(paths: Iterable[Path], folder: Path) -> None:
    for path in paths:
        names = (folder / f"{path.stem}-edited-{number}{path.suffix}" for number in count(1))
        kept = path.rename(next(name for name in names if not name.exists()))
        notice(f"{path.name} was edited since it was written, so it is kept as {kept}.")


def replace_report(folder: Path, files: Mapping[str, str | bytes]) -> None:
    as_written, names = set(listed_in(folder / DIGESTS)), {*listed_in(folder / MANIFEST), *files}
    at_risk = [path for path in sorted(folder.glob("*")) if path.name in names and path.is_file()]
    edited = [path for path in at_risk if file_digest(path) not in as_written]
    # A report of version 0.2 quoted her texts, which must not stay in the folder that she shares.
    quotes_texts = any(b"This report quotes texts" in path.read_bytes() for path in at_risk)
    set_aside(edited, folder.resolve().parent if quotes_texts else folder)
    replace_folder(folder, files, MANIFEST)
    write_text(folder / DIGESTS, "\n".join(file_digest(folder / name) for name in files))
