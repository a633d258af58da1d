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
from typing import Any, NamedTuple

import numpy as np

from bench.errors import InputError
from bench.probes.registry import STUDY_METRICS
from bench.results.intervals import Estimate, estimate, estimate_key
from bench.results.schema import Result, Score
from bench.results.store import Stored, slug
from bench.storage import shipped

FILE_NAME = "published.zip"
TRAINED_ON = "trained_on.json"
MODELS_FOLDER = "models/"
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


class Packed(NamedTuple):
    fields: dict[str, Any]
    """The result and, under "draws", each metric's score and how far its farthest draw is from that."""
    content: bytes
    """The draws or, if there are none, the predictions."""


def _file_name(key: str, fields: Mapping[str, Any]) -> str:
    return f"{key}.draws" if fields["draws"] else f"{key}.npz"


def _packed(stored: Stored) -> Packed:
    result = stored.result
    fields = result.model_copy(update={"scores": list(_scores_to_keep(result))}).model_dump(exclude_defaults=True)
    if result.protocol and result.protocol.has_curve:
        return Packed({"result": fields, "draws": {}}, stored.evidence_bytes())
    draws = []
    reaches = {}
    for metric in filter(result.score, (*STUDY_METRICS, "answer_auc")):
        score = estimate(stored, metric)
        reach = float(np.abs(score.draws - score.value).max()) or 1.0
        reaches[metric] = score.value, reach
        draws.append(np.rint((score.draws - score.value) / reach * STEPS).astype("<i2"))
    return Packed({"result": fields, "draws": reaches}, np.concatenate(draws).tobytes())


def _read_packed(path: Path) -> dict[str, Packed]:
    """Reads every result of a packed board, by its key."""
    with zipfile.ZipFile(path) as archive:
        return {
            key: Packed(fields, archive.read(_file_name(key, fields)))
            for name in archive.namelist()
            if name.startswith(MODELS_FOLDER)
            for key, fields in json.loads(archive.read(name)).items()
        }


def pack(results: Sequence[Stored], trained_on: Mapping[str, Sequence[str]], earlier: Path) -> bytes:
    """Packs the board for the wheel.

    It reuses what the `earlier` file has, so that git stores little more than is new.
    """
    members = {TRAINED_ON: json.dumps(trained_on, sort_keys=True).encode()}
    kept = _read_packed(earlier) if zipfile.is_zipfile(earlier) else {}
    # A model's results are much alike, so they compress far better in one file.
    by_model: dict[str, dict[str, Any]] = {}
    for stored in results:
        result = stored.result
        old = kept.get(result.key)
        is_same = old and old.fields["result"]["evidence_sha256"] == result.evidence_sha256
        fields, content = old if old and is_same else _packed(stored)
        members[_file_name(result.key, fields)] = content
        by_model.setdefault(f"{MODELS_FOLDER}{slug(result.model.id)}.json", {})[result.key] = fields
    members |= {name: json.dumps(fields).encode() for name, fields in by_model.items()}
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, content in sorted(members.items()):
            smallest = zipfile.ZIP_DEFLATED if name.endswith(".npz") else zipfile.ZIP_BZIP2
            # An entry without a date, so that the same results give the same file.
            archive.writestr(zipfile.ZipInfo(name), content, smallest)
    return packed.getvalue()


def _unpacked(key: str, packed: Packed) -> Published:
    result = Result.parse(packed.fields["result"], FILE_NAME)
    path = Path(f"{key}.json")
    reaches = packed.fields["draws"]
    if not reaches:
        return Published(result, path, content=packed.content)
    stored = Published(result, path)
    steps = np.split(np.frombuffer(packed.content, "<i2"), len(reaches))
    for (metric, (value, reach)), in_steps in zip(reaches.items(), steps, strict=True):
        stored.estimates[estimate_key(result, metric)] = Estimate(value, value + in_steps * (reach / STEPS))
    return stored


def _path() -> Path:
    return shipped("leaderboard") / FILE_NAME


@cache
def _results_in(path: Path) -> list[Stored]:
    return [_unpacked(key, packed) for key, packed in sorted(_read_packed(path).items())]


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
