"""What a study leaves beside its figures, for the site to show with them."""

from pathlib import Path
from typing import Literal

from bench.results.tables import Table
from bench.schema import Written, read_versioned

FILE_NAME = "study.json"


class StudyNotes(Written):
    format_version: Literal[1]
    question: str
    figures: list[str]
    """Names without a suffix. The folder may also hold figures of an earlier run."""
    tables: list[Table]
    probe: str = "mlp"
    """The first release had no other probe, and did not write this."""
    answer: list[str] = []
    y_prefix: str = ""
    """What stands before a metric's name where the figures show a change in it."""


def load_notes(folder: Path) -> StudyNotes | None:
    """None for a folder that holds figures alone."""
    path = folder / FILE_NAME
    if not path.is_file():
        return None
    fields = read_versioned(path, 1, "repeat the study that made it, or delete it")
    return StudyNotes.parse(fields, str(path))
