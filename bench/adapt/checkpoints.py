"""Which checkpoints can be trusted. Trainer goes on from a damaged one without a word."""

import json
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from bench.console import notice
from bench.storage import file_digest, write_text

SEAL = "whole"
"""Written last into a checkpoint, with the checksum of each other file."""
KEPT = 2
FINISHED = "finished"


def checksums_in(folder: Path) -> dict[str, str]:
    return {file.name: file_digest(file) for file in sorted(folder.iterdir()) if file.is_file() and file.name != SEAL}


def damaged_files(folder: Path, checksums: Mapping[str, str]) -> list[str]:
    return [
        name for name, its in checksums.items() if not (folder / name).is_file() or file_digest(folder / name) != its
    ]


def checkpoint_at(folder: Path, step: int) -> Path:
    return folder / f"checkpoint-{step}"


def _sealed_steps(folder: Path) -> list[int]:
    """The latest first. A checkpoint that a kill cut short has no seal."""
    return sorted((int(path.parent.name.split("-")[1]) for path in folder.glob(f"checkpoint-*/{SEAL}")), reverse=True)


def seal(folder: Path, step: int) -> None:
    """Keeps the one before too, in case this one comes to harm."""
    newest = checkpoint_at(folder, step)
    write_text(newest / SEAL, json.dumps(checksums_in(newest)))
    kept = [earlier for earlier in _sealed_steps(folder) if earlier <= step][:KEPT]
    for other in set(folder.glob("checkpoint-*")) - {checkpoint_at(folder, each) for each in kept}:
        shutil.rmtree(other)


def last_sound_step(folder: Path) -> int:
    """0 if there is none."""
    for step in _sealed_steps(folder):
        checkpoint = checkpoint_at(folder, step)
        try:
            if not damaged_files(checkpoint, json.loads((checkpoint / SEAL).read_bytes())):
                return step
        except ValueError:
            pass
        notice(f"The checkpoint of step {step:,} is damaged, so those steps are done again.")
    return 0


def remove_sealed(folder: Path) -> None:
    """Nothing else, since she may have trained the finished model on into a folder of this name."""
    for step in _sealed_steps(folder):
        shutil.rmtree(checkpoint_at(folder, step))
    for emptied in (folder / FINISHED, folder):
        with suppress(OSError):
            emptied.rmdir()
