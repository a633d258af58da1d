"""What a run will do and cost, as a table and as JSON."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from bench.console import readable_size, readable_time
from bench.outputs import Output
from bench.tables.printing import render


@dataclass(frozen=True)
class Step:
    model: str
    task: str
    protocol: str
    probe: str | None
    is_whole: bool
    texts_to_encode: int
    seconds: float
    disk_bytes: int = 0
    download_bytes: int = 0
    passes_a_text: int = 1


@dataclass(frozen=True)
class Plan:
    device: str | None
    steps: list[Step]
    not_counted: Sequence[str]
    """Tasks whose data are not here."""
    data_files: list[int] = field(default_factory=list)
    """The sizes of the files that they would download."""

    @property
    def totals(self) -> dict[str, float]:
        download = sum(step.download_bytes for step in self.steps)
        return {
            "seconds": round(sum(step.seconds for step in self.steps), 1),
            "download_bytes": download,
            "disk_bytes": download + sum(step.disk_bytes for step in self.steps),
        }

    def as_json(self) -> str:
        about = {"device": self.device, "not_counted": list(self.not_counted), "steps": list(map(asdict, self.steps))}
        return json.dumps(self.totals | about, indent=1)

    def write(self, path: Path) -> None:
        Output(path, "plan").write(f"{self.as_json()}\n".encode())

    def describe(self) -> str:
        lines = self._table() if self.steps else ["Nothing is left to run on the data that are here."]
        passes = {
            step.model: step.passes_a_text for step in self.steps if step.passes_a_text > 1 and step.texts_to_encode
        }
        lines += [f"{model} reads each text once for each of {count} descriptions." for model, count in passes.items()]
        if self.not_counted:
            lines.append(f"Not counted, as their data are not here yet: {', '.join(self.not_counted)}.")
        if self.data_files:
            lines.append(f"Data to download: {len(self.data_files)} files, {readable_size(sum(self.data_files))}.")
        return "\n".join(lines)

    def _table(self) -> list[str]:
        rows = [
            [
                step.model,
                step.task,
                step.protocol + ", whole" * step.is_whole,
                f"{step.texts_to_encode:,}",
                readable_time(step.seconds),
            ]
            for step in self.steps
        ]
        totals = self.totals
        count = len(self.not_counted)
        left_out = f", leaving out {count} task{'s' if count > 1 else ''} that could not be counted" if count else ""
        return [
            f"Plan on {self.device}",
            render(["model", "task", "protocol", "texts to encode", "time"], rows, names=3),
            f"Estimated{left_out}: {readable_time(totals['seconds'])}, {readable_size(totals['download_bytes'])} to "
            f"download, {readable_size(totals['disk_bytes'])} of disk.",
        ]
