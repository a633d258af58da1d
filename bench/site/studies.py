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


def find_studies(results_folder: Path) -> list[StudyView]:
    return [
        StudyView(folder.name, load_notes(folder), sorted(figures, key=lambda path: (path.stem != "mdl_gain", path)))
        for folder in sorted(results_folder.glob("studies/*"))
        if (figures := list(folder.glob("*.svg")))
    ]
