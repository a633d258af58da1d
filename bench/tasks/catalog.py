"""The built-in cards and suites as plain mappings. Listing them must not wait for pydantic."""

from functools import cache
from pathlib import Path
from typing import Any

from bench.errors import InputError, suggestion
from bench.storage import shipped
from bench.yamlfile import read_yaml

MAX_EXTENDS = 5


@cache
def card_files() -> dict[str, Path]:
    return {path.stem: path for path in sorted(shipped("tasks").glob("*.yaml"))}


@cache
def suites() -> dict[str, list[str]]:
    return {path.stem: read_yaml(path)["tasks"] for path in sorted(shipped("tasks").glob("suites/*.yaml"))}


def suite_description(name: str) -> str:
    return read_yaml(shipped("tasks") / "suites" / f"{name}.yaml").get("description", "")


def suite_tasks(name: str) -> list[str]:
    if name.lower() not in suites():
        raise InputError(
            f"There is no suite '{name}'.{suggestion(name, suites())} The suites are {', '.join(suites())}."
        )
    return suites()[name.lower()]


def card_fields(path: Path) -> dict[str, Any]:
    """Returns a card's keys, laid over those of the files that it extends."""
    return _inherit(path, 0) | {"id": read_yaml(path).get("id", path.stem)}


def _inherit(path: Path, depth: int) -> dict[str, Any]:
    if depth > MAX_EXTENDS:
        raise InputError(f"{path}: 'extends' goes in a circle, or more than {MAX_EXTENDS} files deep.")
    own = read_yaml(path)
    parents = own.pop("extends", [])
    fields: dict[str, Any] = {}
    for name in parents if isinstance(parents, list) else [parents]:
        filename = str(name) if str(name).lower().endswith((".yaml", ".yml")) else f"{name}.yaml"
        places = (path.parent / filename, shipped("tasks") / filename)
        parent = next((place for place in places if place.is_file() and place != path), None)
        if parent is None:
            raise InputError(f"{path} extends '{name}', which is neither beside it nor a built-in card.")
        fields |= _inherit(parent, depth + 1)
        # Counts describe one card's rows, so a card that changes the rows must not inherit them.
        fields.pop("expected", None)
    return fields | own


def reference_texts() -> list[str]:
    """Returns everyday sentences that a codebook's guesses are measured against.

    Changing one is a new protocol version.
    """
    return (shipped("tasks") / "reference-texts.txt").read_text(encoding="utf-8").splitlines()
