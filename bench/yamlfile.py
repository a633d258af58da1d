"""Reads the YAML that people type (cards, submissions), within limits and with every value as text."""

from pathlib import Path
from typing import Any

import yaml

from bench.errors import InputError

MAX_BYTES = 100_000
MAX_DEPTH = 10
# The base loader leaves `no`, `007` and an all-digit commit as typed; the schema gives them their types.
_Loader: Any = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            return parse_yaml(file.read(MAX_BYTES + 1), str(path))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def parse_yaml(content: bytes, name: str) -> dict[str, Any]:
    if len(content) > MAX_BYTES:
        raise InputError(f"{name} is over the limit of {MAX_BYTES // 1000} kB for a YAML file.")
    try:
        _check_depth_and_aliases(content, name)
        root = yaml.compose(content, _Loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(
            f"{name}, line {line}, is not valid YAML ({error.problem}). "
            "Indent with spaces, and put quotes around a value that holds ': '."
        ) from error
    except yaml.YAMLError as error:
        raise InputError(f"{name} is not UTF-8 text; save it as UTF-8.") from error
    if not isinstance(root, yaml.MappingNode):
        raise InputError(f"{name} must hold `key: value` lines.")
    return _build(root, name)


def _check_depth_and_aliases(content: bytes, name: str) -> None:
    depth = 0
    for event in yaml.parse(content, _Loader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_DEPTH:
            raise InputError(f"{name} is nested deeper than the limit of {MAX_DEPTH} levels.")
        if isinstance(event, yaml.AliasEvent):
            raise InputError(f"{name} uses a YAML alias (*{event.anchor}); write the value out.")


def _build(node: yaml.Node, name: str) -> Any:
    if isinstance(node, yaml.ScalarNode):
        return node.value.strip()
    if isinstance(node, yaml.SequenceNode):
        return [_build(item, name) for item in node.value]
    mapping: dict[str, Any] = {}
    for key_node, value_node in node.value:
        key = str(_build(key_node, name)).lower()
        if key in mapping:
            raise InputError(f"{name}, line {key_node.start_mark.line + 1}, repeats the key '{key}'.")
        blank = not getattr(value_node, "style", None) and value_node.value in ("", "~", "null")
        mapping[key] = None if blank else _build(value_node, name)
    return {key: value for key, value in mapping.items() if value is not None}
