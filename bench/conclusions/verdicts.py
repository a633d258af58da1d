"""Each of SocioProbe's findings, judged under every probe."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from bench.analysis.boards import Entry, suite_rule
from bench.analysis.bootstrap import Estimate
from bench.conclusions.claims import CLAIMS, Claim, Runs
from bench.conclusions.conclusion import Cell, Conclusion, Exhibit, Figure, Models, listing, number
from bench.protocols import registry

UNTESTED = "not tested"
METHOD = (
    "Unless a row says otherwise, a difference is in last-layer MDL gain, averaged over lite's age and gender tasks. "
    "It supports the finding if its 95% interval is above 0, and contradicts it if that is below 0. Both probes are "
    "judged on the same tasks, and their figures are on different scales. Published results keep each row's score for "
    "the last layer alone, so the intervals about layers are Student's, from the spread between tasks. That tends to "
    "be wider than resampling the rows."
)


@dataclass(frozen=True)
class Verdict:
    claim: Claim
    tasks: list[str]
    by_probe: dict[str, Estimate | None]
    remainders: dict[str, Estimate] = field(default_factory=dict)

    def word(self, probe: str) -> str:
        difference = self.by_probe[probe]
        if difference is None:
            return UNTESTED
        if not difference.excludes_zero:
            return "not shown"
        return "supported" if difference.value > 0 else "contradicted"

    @property
    def words(self) -> list[str]:
        return [self.word(probe) for probe in self.by_probe]

    def cell(self, probe: str) -> Cell:
        difference = self.by_probe[probe]
        if difference is None:
            return UNTESTED
        figure = Figure.of(difference, "+")
        return Figure(self.word(probe), f"{figure.value}; {figure.interval}", difference.excludes_zero)

    def shares_left(self) -> dict[str, Estimate]:
        """Each remainder over the score before the loss. Unlike the scores, these compare across probes."""
        shares = {}
        for probe, left in self.remainders.items():
            if (lost := self.by_probe[probe]) is not None:
                before = Estimate(left.value + lost.value, left.draws + lost.draws)
                if before.draws.min() > 0:
                    shares[probe] = Estimate(left.value / before.value, left.draws / before.draws)
        return shares


def _author_tasks() -> tuple[str, ...]:
    return suite_rule("lite", registry.newest_probe()).tasks


def judge(claim: Claim, entries: Mapping[str, Entry]) -> Verdict:
    by_probe: dict[str, Estimate | None] = dict.fromkeys(registry.probes())
    if not entries.keys() >= set(claim.models):
        return Verdict(claim, [], by_probe)
    runs = {probe: [Runs(entries[model], probe) for model in claim.models] for probe in by_probe}

    def is_run(probe: str, task: str) -> bool:
        return all(model.has(task) for model in runs[probe])

    usable = [
        probe
        for probe in by_probe
        if all(is_run(probe, task) for task in claim.needs) and any(is_run(probe, task) for task in _author_tasks())
    ]
    tasks = [task for task in _author_tasks() if usable and all(is_run(probe, task) for probe in usable)]
    if not tasks:
        return Verdict(claim, [], by_probe)
    by_probe |= {probe: claim.measure(runs[probe], tasks) for probe in usable}
    return Verdict(claim, tasks, by_probe, {probe: runs[probe][-1].mean(tasks) for probe in usable if claim.remainder})


def _scope(verdict: Verdict) -> str:
    is_partial = verdict.claim.is_over_tasks and 0 < len(verdict.tasks) < len(_author_tasks())
    return f", on {listing(verdict.tasks)} alone" if is_partial else ""


def _percent(share: Estimate) -> Figure:
    value, low, high = (f"{number(100 * each, digits=0)}%" for each in (share.value, *share.interval))
    return Figure(value, f"{low} to {high}")


def _answer(verdicts: list[Verdict]) -> list[str]:
    tested = [verdict for verdict in verdicts if set(verdict.words) != {UNTESTED}]
    under_all = [verdict for verdict in tested if UNTESTED not in verdict.words]
    supported = [verdict for verdict in under_all if set(verdict.words) == {"supported"}]
    lines = [
        f"Of {len(verdicts)} findings, {len(tested)} can be tested on these results, and {len(under_all)} under both "
        f"probes. Both support {len(supported)} of those."
    ]
    for verdict in tested:
        if set(verdict.words) - {"supported", UNTESTED}:
            parts = [f"{verdict.word(probe)} under the {probe} probe" for probe in verdict.by_probe]
            lines.append(f"“{verdict.claim.statement}” is {listing(parts)}.")
        if left := [f"{Figure.of(score)} under the {probe} probe" for probe, score in verdict.remainders.items()]:
            lines.append(f"{verdict.claim.remainder} is {listing(left)}{_scope(verdict)}.")
        if shares := [f"{_percent(share)} under the {probe} probe" for probe, share in verdict.shares_left().items()]:
            lines[-1] += f" Of the gain before, that is {listing(shares)}."
    return lines


def socioprobe(models: Models) -> Conclusion | None:
    entries = {entry.model.id: entry for entry in models.values()}
    verdicts = [judge(claim, entries) for claim in CLAIMS]
    if all(set(verdict.words) == {UNTESTED} for verdict in verdicts):
        return None
    probes = list(registry.probes())
    rows = [
        [verdict.claim.statement, verdict.claim.tested_by + _scope(verdict), *map(verdict.cell, probes)]
        for verdict in verdicts
    ]
    header = ["finding", "tested by", *(f"{probe} probe" for probe in probes)]
    exhibit = Exhibit("Each verdict, with its difference and that difference's 95% interval", header, rows, names=2)
    return Conclusion("socioprobe", "Do SocioProbe's findings hold?", _answer(verdicts), [exhibit], METHOD)
