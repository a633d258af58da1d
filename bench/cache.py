"""What the cache holds, and freeing it. BENCH_CACHE_DIR may be shared, so only files that we wrote are counted."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from bench.storage import DATA_SETS_FOLDER, PARTIAL_SUFFIX, cache_dir

REMADE = {
    "rows": "prepared rows",
    "words": "scores of word counts and typing",
    "corpus": "vectors of the corpora that were labelled",
    "signatures": "samples of vectors that tell functions of one name apart",
    "finetune": "finished fine-tuning trials",
    "models": "model look-ups",
    "outputs": "checksums of files that may be written again",
    "machine": "kernel and precision choices",
}
KEPT = {
    "downloads": "downloaded data",
    "added": "files from `bench data add`",
    "terms": "accepted terms",
    "corpora": "hashes of the texts that models were adapted on",
}
_BINARY = ("words", "corpus", "signatures", "corpora")
_DIGEST = "[0-9a-f]{32}"


@dataclass(frozen=True)
class Entry:
    kind: str
    about: str
    folder: Path
    files: list[Path]

    @property
    def size(self) -> int:
        return sum(file.lstat().st_size for file in self.files)

    def remove(self) -> None:
        for file in self.files:
            file.unlink(missing_ok=True)
        emptied = {parent for file in self.files for parent in file.parents if parent.is_relative_to(self.folder)}
        for folder in sorted(emptied, reverse=True):
            # One that still holds anything stays.
            with suppress(OSError):
                folder.rmdir()


def entries() -> list[Entry]:
    root = cache_dir()
    found = [
        Entry("features", _model_of(folder), folder, _files(folder, "*", _is_features))
        for folder in sorted(root.glob("features/" + "[0-9a-f]" * 32))
    ]
    for kind, about in (REMADE | KEPT).items():
        folder = root / kind
        if kind == "downloads":
            files = _files(folder, "[0-9a-f]" * 12 + "/*") + _files(folder / DATA_SETS_FOLDER, "**/*")
        elif kind == "added":
            files = _files(folder, "*/*")
        else:
            files = _files(folder, "*", _is_note if kind not in _BINARY else _is_binary)
        found.append(Entry(kind, about, folder, files))
    return [entry for entry in found if entry.files]


def _files(folder: Path, pattern: str, is_ours: Callable[[Path], object] = bool) -> list[Path]:
    files = (path for path in folder.glob(pattern) if path.is_file())
    return [path for path in files if is_ours(path) or re.fullmatch(rf"\.{_DIGEST}\{PARTIAL_SUFFIX}", path.name)]


def _is_features(path: Path) -> object:
    return re.fullmatch(r"about\.json|\d+-[0-9a-f]{8}\.npz", path.name)


def _is_binary(path: Path) -> object:
    return re.fullmatch(rf"{_DIGEST}\.(npz|u64)", path.name)


def _is_note(path: Path) -> bool:
    if not re.fullmatch(rf"{_DIGEST}\.json", path.name):
        return False
    with path.open("rb") as note:
        return bool(re.match(rb'\{"checksum": "[0-9a-f]{64}", "value"', note.read(100)))


def _model_of(folder: Path) -> str:
    with suppress(OSError, ValueError, KeyError):
        return json.loads((folder / "about.json").read_bytes())["model"]
    return "unknown model"
