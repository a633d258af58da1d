"""Which probe's results to read. Those of different probes are never ranked together."""

from collections.abc import Callable, Hashable, Iterable, Sequence

from bench.console import notice
from bench.errors import InputError
from bench.methods.registry import check_probe, probes, protocols
from bench.results.schema import Reading, Result
from bench.results.store import Stored


def _first_in_all(results: Sequence[Result], unit: Callable[[Result], Hashable]) -> str | None:
    used: dict[Hashable, set[str | None]] = {}
    for result in results:
        used.setdefault(unit(result), set()).add(result.probe)
    return next((probe for probe in probes() if all(probe in own for own in used.values())), None)


def shared_probe(results: Iterable[Result]) -> str | None:
    """The first probe that leaves out no model's task; failing that, the first that leaves out no model."""
    probed = [result for result in results if result.probe]
    by_task = _first_in_all(probed, lambda result: (result.model.id, result.model.revision, result.task.id))
    return by_task or _first_in_all(probed, lambda result: result.model.id)


def choose_probe(results: Sequence[Result], asked: str | None) -> str:
    if asked:
        return check_probe(asked)
    if shared := shared_probe(results):
        return shared
    models = {probe: sorted({result.model.id for result in results if result.probe == probe}) for probe in probes()}
    who = "; ".join(
        f"{probe}: {', '.join(ids[:3])}{' and more' if ids[3:] else ''}" for probe, ids in models.items() if ids
    )
    raise InputError(
        f"These results share no probe ({who}), and scores of different probes cannot be set side by side. "
        "Choose one with --probe, or run the models again with the same --probe."
    )


def in_newest_versions(results: Sequence[Stored]) -> list[Stored]:
    """Without the results of a retired protocol, where some result is from the version that replaced it."""
    current = {stored.result.method for stored in results if stored.result.protocol in protocols()}
    return [each for each in results if each.result.protocol in protocols() or each.result.method not in current]


def in_one_reading(results: Sequence[Stored], reading: Reading | None = None) -> list[Stored]:
    """Those that may share a ranking: by default the whole models if there are any, or else the single layers."""
    reading = reading or ("whole" if any(stored.result.is_whole for stored in results) else "last")
    return [stored for stored in results if stored.result.is_read_as(reading)]


def under_probe(results: Iterable[Stored], probe: str) -> list[Stored]:
    """That probe's results, and the fine-tuned ones, which go with any."""
    return [stored for stored in results if stored.result.protocol and stored.result.probe in (probe, None)]


def for_one_table(results: Sequence[Stored], asked: str | None) -> list[Stored]:
    probe = choose_probe([stored.result for stored in results], asked)
    kept = under_probe(results, probe)
    if not kept:
        raise InputError(f"None of these results is from the {probe} probe; run with --probe {probe} first.")
    if len(kept) < len(results):
        notice(f"Showing the {probe} probe's results, and leaving out {len(results) - len(kept)} others (--probe).")
    elif any(stored.result.probe for stored in kept):
        notice(f"These results are from the {probe} probe.")
    return kept
