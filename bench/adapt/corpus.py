"""A corpus as a stream of documents, from tables and from folders of text files."""

import hashlib
from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Literal

from bench.console import progress
from bench.errors import InputError
from bench.models.seen import hashes_of, text_hash
from bench.tables.cells import TableFile, TableSource, check_size, text_lines
from bench.tables.reading import ENDINGS, READERS, read_table

PLAIN_ENDINGS = (".txt", ".md", ".text", "")
BLOCK_CHARACTERS = 20_000
HELD_OUT_SHARE = 0.05
MOST_HELD_OUT = 500


@dataclass(frozen=True)
class CorpusFiles:
    paths: Sequence[Path]
    text_column: str | None
    encoding: str | None
    other_files: Literal["read", "skip"] | None = None
    """What to do with the files in a folder whose endings say neither text nor table."""
    line_by_line: bool = False

    def files(self) -> Iterator[tuple[Path, bool]]:
        """Yields each file, and whether it is a table. In a folder, a .txt file is always a document."""
        for path in self.paths:
            if not path.is_dir():
                yield path, bool(self.text_column) or path.suffix.lower() not in PLAIN_ENDINGS
                continue
            unknown = Counter[str]()
            for file in sorted(path.rglob("*")):
                ending = file.suffix.lower()
                is_hidden = any(part.startswith(".") for part in file.relative_to(path).parts)
                if not file.is_file() or is_hidden:
                    continue
                if ending in (*PLAIN_ENDINGS, *READERS, *ENDINGS):
                    yield file, ending not in PLAIN_ENDINGS
                elif self.other_files == "read":
                    yield file, False
                else:
                    unknown[ending] += 1
            if unknown and not self.other_files:
                raise _unknown_endings(path, unknown)

    def documents(self) -> Iterator[str]:
        """Yields each document. A very long one comes in blocks, so that none is ever held whole."""
        for path, is_table in list(self.files()):
            source = TableSource(file=path.name, encoding=self.encoding)
            if is_table:
                for _, (text,) in read_table(path, [self.text_column or "text"], source):
                    yield from _blocks(iter(text.splitlines(keepends=True)))
            else:
                check_size(path.stat().st_size, path.name)
                lines = text_lines(TableFile(path, path.name, (), source))
                for document in (iter([line]) for line in lines) if self.line_by_line else [lines]:
                    yield from _blocks(document)


def _unknown_endings(folder: Path, counts: Counter[str]) -> InputError:
    listed = [f"{count:,} end in '{ending[:30]}'" for ending, count in counts.most_common(8)]
    more = f", and the rest in {len(counts) - 8:,} other ways" if len(counts) > 8 else ""
    return InputError(
        f"{folder} has {counts.total():,} files that are neither text files nor tables by their names "
        f"({', '.join(listed)}{more}). Pass --other-files read to take them as plain text, or --other-files skip."
    )


def _blocks(lines: Iterator[str]) -> Iterator[str]:
    block = ""
    for line in lines:
        if block.strip() and len(block) + len(line) > BLOCK_CHARACTERS:
            yield block.strip()
            block = ""
        start = 0
        while len(line) - start > BLOCK_CHARACTERS:
            end = (
                line.rfind(" ", start + BLOCK_CHARACTERS // 2, start + BLOCK_CHARACTERS) + 1 or start + BLOCK_CHARACTERS
            )
            yield from filter(None, [line[start:end].strip()])
            start = end
        block += line[start:]
    if block.strip():
        yield block.strip()


class Documents:
    """A copy of a corpus in a scratch file, from which any document can be read."""

    def __init__(self, scratch: IO[bytes]) -> None:
        self._file = scratch
        self._ends = array("q", [0])

    def append(self, document: str) -> None:
        self._ends.append(self._ends[-1] + self._file.write(document.encode()))

    def __len__(self) -> int:
        return len(self._ends) - 1

    def __getitem__(self, number: int) -> str:
        self._file.seek(self._ends[number])
        return self._file.read(self._ends[number + 1] - self._ends[number]).decode()


@dataclass(frozen=True)
class Survey:
    """What one pass over a corpus finds."""

    documents: Documents
    characters: int
    fingerprint: str
    held_out: list[str]
    """The documents that measure the loss. They have the lowest hashes, so a document's copies are held out with it."""

    @property
    def highest_held_out(self) -> int:
        """The highest hash of a held-out document. Every document with a higher one is trained on."""
        return text_hash(self.held_out[-1])


def survey(corpus: CorpusFiles, hashes: IO[bytes], scratch: IO[bytes]) -> Survey:
    """Counts the corpus, and writes the hashes by which a later run can tell whether its test texts were in it."""
    documents = Documents(scratch)
    characters = 0
    fingerprint = hashlib.sha256()
    # The documents with the lowest hashes so far, by hash.
    lowest: dict[int, str] = {}
    with progress("reading the corpus", None, " documents") as bar:
        for document in corpus.documents():
            documents.append(document)
            characters += len(document)
            fingerprint.update(document.encode() + b"\0")
            hashes.write(hashes_of(document).tobytes())
            lowest.setdefault(text_hash(document), document)
            if len(lowest) > MOST_HELD_OUT:
                del lowest[max(lowest)]
            bar.update()
    if len(lowest) < 2:
        raise InputError(
            f"The corpus has {len(lowest)} distinct documents, and needs two, since one is held out. "
            "If each line of a text file is a document, pass --line-by-line."
        )
    distinct = len(documents) if len(lowest) == MOST_HELD_OUT else len(lowest)
    kept = max(1, min(round(HELD_OUT_SHARE * distinct), len(lowest) - 1))
    return Survey(documents, characters, fingerprint.hexdigest(), [lowest[key] for key in sorted(lowest)[:kept]])
