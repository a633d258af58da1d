"""Consent to a data set's terms: asked once, before any download, and remembered."""

import os
import sys
from collections.abc import Iterable

import click

from bench.cards.task import Task
from bench.errors import DataUnavailable, InputError
from bench.storage import recall, remember

_declined: set[str] = set()


def accept_terms(names: Iterable[str], tasks: Iterable[Task] = ()) -> None:
    from bench.cards.catalog import card_fields, card_files

    for name in _split(names):
        consents = [card_fields(path).get("consent") for path in card_files().values()]
        known = {consent["name"] for consent in consents if consent}
        known |= {task.card.consent.name for task in tasks if task.card.consent}
        if name not in known:
            raise InputError(f"There are no terms named '{name}'; --accept-terms takes {', '.join(known)}.")
        remember("terms", name, True)


def is_accepted(task: Task) -> bool:
    consent = task.card.consent
    from_environment = _split([os.environ.get("BENCH_ACCEPT_TERMS", "")])
    return consent is None or consent.name in from_environment or bool(recall("terms", consent.name))


def require_consent(task: Task) -> None:
    consent = task.card.consent
    if consent is None or is_accepted(task):
        return
    if sys.stdin and sys.stdin.isatty() and sys.stderr.isatty() and consent.name not in _declined:
        if click.confirm(f"{task.card.terms}\nRead them at {consent.url}\nDo you accept?", err=True):
            remember("terms", consent.name, True)
            return
        _declined.add(consent.name)
    raise DataUnavailable(
        f"Its terms ({consent.url}) are not accepted yet. If you accept them, run "
        f"`bench data fetch {task.argument} --accept-terms {consent.name}`."
    )


def _split(names: Iterable[str]) -> list[str]:
    return " ".join(names).replace(",", " ").lower().split()
