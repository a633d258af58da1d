"""What a run will do and cost, as a table and as JSON."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from itertools import groupby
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
    """The tasks whose data are not here, and that cannot be counted from their cards."""
    data_bytes: int = 0
    """The size of the data that must be downloaded first."""
    terms: Mapping[str, str] = field(default_factory=dict)
    """The address of each data set's terms that the user has yet to accept, by its name."""

    @property
    def totals(self) -> dict[str, float]:
        download = self.data_bytes + sum(step.download_bytes for step in self.steps)
        return {
            "seconds": round(sum(step.seconds for step in self.steps), 1),
            "download_bytes": download,
            "disk_bytes": download + sum(step.disk_bytes for step in self.steps),
        }

    def as_json(self) -> str:
        about = {"device": self.device, "not_counted": list(self.not_counted), "terms": self.terms}
        return json.dumps(self.totals | about | {"steps": list(map(asdict, self.steps))}, indent=1)

    def write(self, path: Path) -> None:
        Output(path, "plan").write(f"{self.as_json()}\n".encode())

    def describe(self) -> str:
        lines = self._table() if self.steps else [] if self.not_counted else ["Everything has been run already."]
        passes = {
            step.model: step.passes_a_text for step in self.steps if step.passes_a_text > 1 and step.texts_to_encode
        }
        lines += [f"{model} reads each text once for each of {count} descriptions." for model, count in passes.items()]
        if self.not_counted:
            lines.append(
                f"Not counted, since their data are not here (see `bench data status`): {', '.join(self.not_counted)}."
            )
        for name, address in self.terms.items():
            lines.append(f"You will be asked to accept the terms at {address}; --accept-terms {name} accepts them.")
        return "\n".join(lines)

    def _table(self) -> list[str]:
        """Makes a row for each model and task, and a line with the totals."""
        rows = []
        for (model, task), group in groupby(self.steps, lambda step: (step.model, step.task)):
            steps = list(group)
            protocols = ", ".join(dict.fromkeys(step.protocol for step in steps))
            texts = sum(step.texts_to_encode for step in steps)
            rows.append([model, task, protocols, f"{texts:,}", readable_time(sum(step.seconds for step in steps))])
        totals = self.totals
        return [
            f"Plan on {self.device}",
            render(["model", "task", "protocols", "texts to encode", "time"], rows, names=3),
            f"Estimated: {readable_time(totals['seconds'])}, {readable_size(totals['download_bytes'])} to download, "
            f"{readable_size(totals['disk_bytes'])} of disk.",
        ]
