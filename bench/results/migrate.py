"""Brings earlier releases' results and studies up to today's schema as they are read. The files stay as they are."""

from collections.abc import Sequence
from typing import Any

from bench.tables.printing import Table

FIRST_METHODS = {
    ("classic", 1): "mlp",
    ("mdl", 1): "mlp",
    ("classic", 2): "linear",
    ("mdl", 2): "linear",
    ("finetune", 1): "finetune",
}
"""Early results do not store their method. Their protocol and its version say which it was."""
FIRST_DEPARTURES = {
    "shuffled labels": "shuffle_labels",
    "max-tokens": "max_tokens",
    "tokenizer": "tokenizer",
    "pooling": "pooling",
    "prefix": "prefix",
    "other seeds": "seeds",
    "other training sizes": "train_sizes",
}
"""Early results describe their departures only in words. This gives the key for each description's first words."""


def migrated_result(fields: Any) -> Any:
    """Adds what an earlier release did not store. A damaged file passes through, for the schema to refuse."""
    if not isinstance(fields, dict):
        return fields
    settings = fields.get("settings")
    if isinstance(settings, dict) and "method" not in settings:
        protocol = settings.get("protocol"), settings.get("protocol_version")
        method = next((method for key, method in FIRST_METHODS.items() if key == protocol), None)
        fields = fields | {"settings": settings | {"method": method}}
    departures = fields.get("departures")
    if isinstance(departures, list) and "departure_keys" not in fields:
        keys = [
            key
            for words, key in FIRST_DEPARTURES.items()
            if any(str(departure).startswith(words) for departure in departures)
        ]
        fields = fields | {"departure_keys": keys}
    return fields


def first_answer(tables: Sequence[Table]) -> list[str]:
    """Writes the answer that an early study lacks, from the last row of its table of differences."""
    with_intervals = [table for table in tables if "95% interval" in table.caption and table.rows]
    return [
        f"{table.caption}, for {model} on {table.rows[-1][0]}: {cell}."
        for table in with_intervals[:1]
        for model, cell in zip(table.header[1:], table.rows[-1][1:], strict=False)
    ]
