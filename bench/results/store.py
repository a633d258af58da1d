"""Result files in a folder: `MODEL/REVISION/TASK.PROTOCOL.KEY.json`, each with its evidence beside it."""

import hashlib
import io
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from bench.errors import InputError, NotRun
from bench.probes import registry
from bench.probes.metrics import Evidence
from bench.results.schema import FORMAT_VERSION, Result, Settings, TaskInfo, result_key
from bench.schema import read_versioned
from bench.storage import write_text, writing

# No result's name starts with a dot; macOS leaves a `._NAME` beside each file that it copies.
RESULT_NAME = re.compile(rf"[^.].*\.({'|'.join(registry.protocol_names())})\.[0-9a-f]{{16}}\.json")
LOWER_LAYERS_SUFFIX = ".layers.npz"


@dataclass(frozen=True)
class Stored:
    result: Result
    path: Path
    estimates: dict[tuple[Any, ...], Any] = field(default_factory=dict, compare=False, repr=False)
    """Cached intervals, by metric. One result appears in many tables."""

    @property
    def evidence_path(self) -> Path:
        # Named by content, so two runs that finish together cannot pair one's scores with the other's evidence.
        return self.path.with_suffix(f".{self.result.evidence_sha256[:8]}.npz")

    @property
    def lower_layers_path(self) -> Path:
        return self.path.with_suffix(f".{str(self.result.lower_layers_sha256)[:8]}{LOWER_LAYERS_SUFFIX}")

    def evidence_bytes(self) -> bytes:
        return _read_verified(self.evidence_path, self.result.evidence_sha256)

    def lower_layers_bytes(self) -> bytes | None:
        checksum = self.result.lower_layers_sha256
        return _read_verified(self.lower_layers_path, checksum) if checksum else None

    @cached_property
    def evidence(self) -> dict[str, np.ndarray]:
        """The highest layer's arrays: `labels`, any `groups` and `weights`, `n<size>`, and any `n<size>.<name>`."""
        return _unpacked(self.evidence_bytes())

    @cached_property
    def _lower_layers(self) -> dict[str, np.ndarray]:
        content = self.lower_layers_bytes()
        return _unpacked(content) if content else {}

    def evidence_at(self, size: int, layer: int | None = None) -> Evidence:
        result = self.result
        if layer in (None, result.top_layer):
            arrays = self.evidence
            name = f"n{size}"
        else:
            arrays = self._lower_layers
            name = f"layer{layer}.n{size}"
            if name not in arrays:
                raise InputError(
                    f"The result of {result.model.id} on {result.task.id} keeps evidence for layer {result.top_layer} "
                    "alone; run it with --layers all into a new --output folder."
                )
        beside = {key.removeprefix(f"{name}."): arrays[key] for key in arrays if key.startswith(f"{name}.")}
        labels = self.evidence["labels"]
        classes = len(result.task.classes)
        return result.settings.evidence(labels, self.evidence.get("weights"), classes, arrays[name], beside)


def _read_verified(path: Path, checksum: str) -> bytes:
    content = path.read_bytes() if path.is_file() else b""
    if hashlib.sha256(content).hexdigest() != checksum:
        raise InputError(f"{path} is missing or damaged; repeat the run that made it.")
    return content


def _packed(arrays: Mapping[str, Any]) -> bytes:
    packed = io.BytesIO()
    np.savez_compressed(packed, **arrays)
    return packed.getvalue()


def _unpacked(content: bytes) -> dict[str, np.ndarray]:
    with np.load(io.BytesIO(content)) as archive:
        return dict(archive)


def slug(name: str) -> str:
    """Returns a name that is safe in a path and a URL on every system."""
    return re.sub(r"[^A-Za-z0-9_.-]", "-", name.replace("/", "__"))[:100].strip(".") or "unnamed"


def result_path(folder: Path, model_id: str, revision: str, task: TaskInfo, settings: Settings) -> Path:
    name = f"{slug(task.id)}.{settings.protocol}.{result_key(model_id, revision, task, settings)}.json"
    return folder / slug(model_id) / revision[:12] / name


def save(
    folder: Path, fields: Mapping[str, Any], evidence: Mapping[str, Any], lower_layers: Mapping[str, Any] | None = None
) -> Stored:
    top = _packed(evidence)
    lower = _packed(lower_layers) if lower_layers else None
    checksums = {"evidence_sha256": hashlib.sha256(top).hexdigest()}
    if lower:
        checksums["lower_layers_sha256"] = hashlib.sha256(lower).hexdigest()
    return put(folder, Result.model_validate({"format_version": FORMAT_VERSION, **fields, **checksums}), top, lower)


def put(folder: Path, result: Result, evidence: bytes, lower_layers: bytes | None = None) -> Stored:
    if lower_layers is None:
        result = result.model_copy(update={"lower_layers_sha256": None})
    stored = Stored(result, result_path(folder, result.model.id, result.model.revision, result.task, result.settings))
    # The JSON file goes last: its presence is what marks the work as done.
    for path, content in ((stored.evidence_path, evidence), (stored.lower_layers_path, lower_layers)):
        if content:
            with writing(path) as file:
                file.write(content)
    head = json.dumps(result.model_dump(exclude={"scores"}, exclude_defaults=True), indent=1).removesuffix("\n}")
    scores = ",\n  ".join(json.dumps(score.model_dump(exclude_defaults=True)) for score in result.scores)
    write_text(stored.path, f'{head},\n "scores": [\n  {scores}\n ]\n}}\n')
    return stored


def load(path: Path) -> Stored:
    fields = read_versioned(path, FORMAT_VERSION, "repeat the run that made it, or delete it")
    return Stored(Result.parse(fields, str(path)), path)


def result_files(folder: Path) -> list[Path]:
    return [path for path in sorted(folder.rglob("*.json")) if RESULT_NAME.fullmatch(path.name)]


def load_readable(folder: Path) -> list[Stored]:
    """Loads the results that are not damaged. Another run's damaged result must not stop this run."""
    results = []
    for path in result_files(folder):
        with suppress(InputError):
            results.append(load(path))
    return results


def load_all(folder: Path, *, may_be_empty: bool = False) -> list[Stored]:
    results = list(map(load, result_files(folder)))
    if not results and not may_be_empty:
        raise NotRun(f"There are no results in {folder}; name the --output folder of a `bench run`.")
    return results
