"""The published board as it ships in the wheel: each result's scores, and enough to compare with its highest layer.

Predictions are small, and are shipped as they are. The rows' code lengths are too large, so the bootstrap's draws are
shipped in their place. The bootstrap is seeded, so those give the same paired intervals.
"""

import io
import json
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from bench.errors import InputError
from bench.probes.registry import STUDY_METRICS
from bench.results.intervals import Estimate, estimate, estimate_key
from bench.results.schema import Result, Score
from bench.results.store import Stored
from bench.storage import shipped

FILE_NAME = "published.zip"
TRAINED_ON = "trained_on.json"
STEPS = 511
"""A draw is kept as a whole number of steps from the score. The farthest draw is this many steps away."""


@dataclass(frozen=True)
class Published(Stored):
    content: bytes = b""

    def evidence_bytes(self) -> bytes:
        if not self.content:
            raise InputError(
                f"The published board keeps only the gains of {self.result.model.id} on {self.result.task.id}; for "
                "other metrics, use --results leaderboard in a clone."
            )
        return self.content


def _scores_to_keep(result: Result) -> Iterator[Score]:
    """Yields every score of the highest layer. Of the lower layers it yields what a study draws, to six decimals."""
    for score in result.scores:
        if score.layer == result.top_layer:
            yield score
        elif score.metric in STUDY_METRICS and score.train_size == result.settings.train_sizes[-1]:
            yield score.model_copy(update={"values": [round(value, 6) for value in score.values]})


def _zip_members(stored: Stored) -> Iterator[tuple[str, bytes]]:
    result = stored.result
    name = result.key
    fields = result.model_copy(update={"scores": list(_scores_to_keep(result))}).model_dump(exclude_defaults=True)
    draws = []
    reaches = {}
    if result.protocol and result.protocol.has_curve:
        yield f"{name}.npz", stored.evidence_bytes()
    else:
        for metric in filter(result.score, (*STUDY_METRICS, "answer_auc")):
            score = estimate(stored, metric)
            reach = float(np.abs(score.draws - score.value).max()) or 1.0
            reaches[metric] = score.value, reach
            draws.append(np.rint((score.draws - score.value) / reach * STEPS).astype("<i2"))
        yield f"{name}.draws", np.concatenate(draws).tobytes()
    yield f"{name}.json", json.dumps({"result": fields, "draws": reaches}).encode()


def pack(results: Sequence[Stored], trained_on: Mapping[str, Sequence[str]], earlier: Path) -> bytes:
    """Packs the board for the wheel.

    It reuses what the `earlier` file has, so that git stores little more than is new.
    """
    members = {TRAINED_ON: json.dumps(trained_on, sort_keys=True).encode()}
    kept: dict[str, dict[str, bytes]] = {}
    if zipfile.is_zipfile(earlier):
        with zipfile.ZipFile(earlier) as archive:
            for name in archive.namelist():
                kept.setdefault(Path(name).stem, {})[name] = archive.read(name)
    for stored in results:
        earlier_members = kept.get(stored.result.key, {})
        is_same = stored.result.evidence_sha256.encode() in earlier_members.get(f"{stored.result.key}.json", b"")
        members |= earlier_members if is_same else dict(_zip_members(stored))
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, content in sorted(members.items()):
            smallest = zipfile.ZIP_BZIP2 if name.endswith(".draws") else zipfile.ZIP_DEFLATED
            # An entry without a date, so that the same results give the same file.
            archive.writestr(zipfile.ZipInfo(name), content, smallest)
    return packed.getvalue()


def _unpacked(archive: zipfile.ZipFile, name: Path) -> Published:
    fields = json.loads(archive.read(str(name)))
    result = Result.parse(fields["result"], FILE_NAME)
    if not fields["draws"]:
        return Published(result, name, content=archive.read(f"{name.stem}.npz"))
    stored = Published(result, name)
    steps = np.frombuffer(archive.read(f"{name.stem}.draws"), "<i2")
    for (metric, (value, reach)), in_steps in zip(
        fields["draws"].items(), np.split(steps, len(fields["draws"])), strict=True
    ):
        stored.estimates[estimate_key(result, metric)] = Estimate(value, value + in_steps * (reach / STEPS))
    return stored


def _path() -> Path:
    return shipped("leaderboard") / FILE_NAME


@cache
def _results_in(path: Path) -> list[Stored]:
    with zipfile.ZipFile(path) as archive:
        return [
            _unpacked(archive, Path(name))
            for name in archive.namelist()
            if name.endswith(".json") and name != TRAINED_ON
        ]


def published_results() -> list[Stored]:
    return _results_in(_path())


def published_by_key() -> dict[str, Stored]:
    return {stored.path.stem: stored for stored in published_results()}


def declared_training() -> dict[str, list[str]]:
    """The tasks that each submitted model has seen."""
    with zipfile.ZipFile(_path()) as archive:
        return json.loads(archive.read(TRAINED_ON))


def with_published(own: Sequence[Stored]) -> list[Stored]:
    """Returns a user's results, and the published ones that they do not repeat."""
    have = {stored.result.key for stored in own}
    return [*own, *(stored for stored in published_results() if stored.result.key not in have)]
