"""The folders that `bench study` wrote under a results folder, as the Studies page shows them."""

from dataclasses import dataclass
from pathlib import Path

from bench.results.findings import StudyNotes, load_notes


@dataclass(frozen=True)
class StudyView:
    name: str
    notes: StudyNotes | None
    figures: list[Path]

    def data_of(self, figure: Path) -> Path | None:
        return data if (data := figure.with_suffix(".csv")).is_file() else None

    @property
    def files(self) -> list[Path]:
        return [*self.figures, *filter(None, map(self.data_of, self.figures))]

    def address(self, file: Path) -> str:
        return f"studies/{self.name}/{file.name}"


def _view(folder: Path) -> StudyView:
    notes = load_notes(folder)
    figures = [path for path in folder.glob("*.svg") if not notes or path.stem in notes.figures]
    return StudyView(folder.name, notes, sorted(figures, key=lambda path: (path.stem != "mdl_gain", path)))


def find_studies(results_folder: Path) -> list[StudyView]:
    return [view for view in map(_view, sorted(results_folder.glob("studies/*/"))) if view.figures]
