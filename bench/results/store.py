"""Result files in a folder: `MODEL/REVISION/TASK.PROTOCOL.KEY.json`, each with its evidence beside it."""

import hashlib
import io
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from bench.errors import InputError
from bench.results.schema import FORMAT_VERSION, Result, Settings, TaskInfo, result_key
from bench.storage import write_text, writing

RESULT_NAME = re.compile(r".+\.(classic|mdl|finetune)\.[0-9a-f]{16}\.json")


@dataclass(frozen=True)
class Stored:
    result: Result
    path: Path

    @property
    def evidence_path(self) -> Path:
        # Named by content, so two runs that finish together cannot pair one's scores with the other's evidence.
        return self.path.with_suffix(f".{self.result.evidence_sha256[:8]}.npz")

    def evidence_bytes(self) -> bytes:
        content = self.evidence_path.read_bytes() if self.evidence_path.is_file() else b""
        if hashlib.sha256(content).hexdigest() != self.result.evidence_sha256:
            raise InputError(f"{self.evidence_path} is missing or damaged; repeat the run that made it.")
        return content

    @cached_property
    def evidence(self) -> dict[str, np.ndarray]:
        """`labels` and perhaps `groups` by row; `n<size>`, [seed][row], for each training size."""
        with np.load(io.BytesIO(self.evidence_bytes())) as archive:
            return dict(archive)


def slug(name: str) -> str:
    """A name that is safe in a path and a URL on every system."""
    return re.sub(r"[^A-Za-z0-9_.-]", "-", name.replace("/", "__"))[:100].strip(".") or "unnamed"


def result_path(folder: Path, model_id: str, revision: str, task: TaskInfo, settings: Settings) -> Path:
    name = f"{slug(task.id)}.{settings.protocol}.{result_key(model_id, revision, task, settings)}.json"
    return folder / slug(model_id) / revision[:12] / name


def save(folder: Path, fields: Mapping[str, Any], evidence: Mapping[str, Any]) -> Stored:
    packed = io.BytesIO()
    np.savez_compressed(packed, **evidence)
    checksum = hashlib.sha256(packed.getvalue()).hexdigest()
    return put(folder, Result(format_version=1, evidence_sha256=checksum, **fields), packed.getvalue())


def put(folder: Path, result: Result, evidence: bytes) -> Stored:
    stored = Stored(result, result_path(folder, result.model.id, result.model.revision, result.task, result.settings))
    # The JSON file goes last: its presence is what marks the work as done.
    with writing(stored.evidence_path) as file:
        file.write(evidence)
    head = json.dumps(result.model_dump(exclude={"scores"}), indent=1).removesuffix("\n}")
    scores = ",\n  ".join(json.dumps(score.model_dump()) for score in result.scores)
    write_text(stored.path, f'{head},\n "scores": [\n  {scores}\n ]\n}}\n')
    return stored


def load(path: Path) -> Stored:
    try:
        fields = json.loads(path.read_bytes())
        newer = fields["format_version"] > FORMAT_VERSION
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise InputError(f"{path} is damaged; repeat the run that made it, or delete it.") from error
    if newer:
        raise InputError(f"{path} was written by a newer sociobench; upgrade to read it.")
    return Stored(Result.parse(fields, str(path)), path)


def load_all(folder: Path, *, may_be_empty: bool = False) -> list[Stored]:
    found = [load(path) for path in sorted(folder.rglob("*.json")) if RESULT_NAME.fullmatch(path.name)]
    if not found and not may_be_empty:
        raise InputError(f"There are no results in {folder}; name the --output folder of a `bench run`.")
    return found
