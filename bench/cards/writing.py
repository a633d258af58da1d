"""Cards as YAML text."""

import os
from pathlib import Path

import yaml

from bench.cards.schema import Card
from bench.outputs import Output
from bench.storage import text_digest


def card_text(card: Card) -> str:
    fields = {"id": card.id, "version": card.version} | card.model_dump(exclude_defaults=True)
    return yaml.safe_dump(fields, sort_keys=False, allow_unicode=True, width=110)


def write_card(card: Card, classes: list[str] | None, path: Path) -> None:
    """Its files are named relative to it, so that the folder can be moved or shared."""
    sources = [
        source.model_copy(update={"file": Path(os.path.relpath(str(source.file), path.parent)).as_posix()})
        for source in card.sources
    ]
    label = card.label.model_copy(update={"classes": classes})
    text = card_text(card.model_copy(update={"sources": sources, "label": label}))
    # Each card is a purpose of its own, so that one never replaces another.
    Output(path, f"card {text_digest(text)}").write(text.encode())
