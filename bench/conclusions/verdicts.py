"""Each of SocioProbe's findings, judged under every probe."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from bench.analysis.boards import Entry, suite_rule
from bench.analysis.bootstrap import Estimate, in_percent
from bench.analysis.firmness import Survival, survival
from bench.analysis.verdict import Verdict, side
from bench.conclusions.claims import BASE, CLAIMS, CONTROL, MULTILINGUAL, Claim, Runs, control_minus_best
from bench.conclusions.conclusion import Cell, Conclusion, Exhibit, Figure, Models, mean_on
from bench.console import listing
from bench.methods import registry

UNTESTED = "not tested"
METHOD = (
    "Unless a row says otherwise, a difference is in last-layer MDL gain, averaged over lite's age and gender tasks. "
    "It supports the finding if its 95% interval is above 0, and contradicts it if that is below 0, provided that "
    "it still does without each corpus in turn and on the authors suite. Both probes are "
    "judged on the same tasks, and their figures are on different scales. Published results keep each row's score for "
    "the last layer alone, so the intervals about layers are Student's, from the spread between tasks. That tends to "
    "be wider than resampling the rows."
)


@dataclass(frozen=True)
class Judgement:
    claim: Claim
    tasks: list[str]
    by_probe: dict[str, Estimate | None]
    remainders: dict[str, Estimate] = field(default_factory=dict)
    survivals: dict[str, Survival] = field(default_factory=dict)

    def word(self, probe: str) -> str:
        difference = self.by_probe[probe]
        if difference is None:
            return UNTESTED
        if not side(difference):
            return "not shown"
        word, elsewhere = "supported" if difference.value > 0 else "contradicted", self.survivals.get(probe)
        if elsewhere and elsewhere.fails:
            return "dependent on the tasks"
        return word if elsewhere is None or elsewhere.is_firm else f"{word} on lite alone"

    @property
    def words(self) -> list[str]:
        return [self.word(probe) for probe in self.by_probe]

    def cell(self, probe: str) -> Cell:
        difference = self.by_probe[probe]
        if difference is None:
            return UNTESTED
        figure = Figure.of(difference, "+")
        return Figure(
            self.word(probe), f"{figure.value}; {figure.interval}", self.word(probe) in ("supported", "contradicted")
        )

    def shares_left(self) -> dict[str, Estimate]:
        """Each remainder over the score before the loss. Unlike the scores, these compare across probes."""
        shares = {}
        for probe, left in self.remainders.items():
            if (lost := self.by_probe[probe]) and (
                share := left.share_of(Estimate(left.value + lost.value, left.draws + lost.draws))
            ):
                shares[probe] = share
        return shares


def _author_tasks() -> tuple[str, ...]:
    return suite_rule("lite", registry.DEFAULT_PROBE).tasks


def judge(claim: Claim, entries: Mapping[str, Entry]) -> Judgement:
    by_probe: dict[str, Estimate | None] = dict.fromkeys(registry.BOARD_PROBES)
    if not entries.keys() >= set(claim.models):
        return Judgement(claim, [], by_probe)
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
        return Judgement(claim, [], by_probe)
    by_probe |= {probe: claim.measure(runs[probe], tasks) for probe in usable}

    def gap_on(probe: str, others: Sequence[str]) -> Estimate | None:
        return claim.measure(runs[probe], others) if all(is_run(probe, task) for task in others) else None

    remainders = {probe: runs[probe][-1].mean(tasks) for probe in usable if claim.remainder}
    survivals = {probe: survival(partial(gap_on, probe), tasks) for probe in usable if claim.is_over_tasks}
    return Judgement(claim, tasks, by_probe, remainders, survivals)


def _scope(verdict: Judgement) -> str:
    is_partial = verdict.claim.is_over_tasks and 0 < len(verdict.tasks) < len(_author_tasks())
    return f", on {listing(verdict.tasks)} alone" if is_partial else ""


def _limits(models: Models) -> Iterator[str]:
    """What the rest of the board says about two findings that were tested on one model or one language."""
    by_id, rule = (
        {entry.model.id: entry for entry in models.values()},
        suite_rule("multilingual", registry.DEFAULT_PROBE),
    )
    many, english = (mean_on(by_id[name], rule.tasks, rule) if name in by_id else None for name in (MULTILINGUAL, BASE))
    if many and english:
        verdict = Verdict(many - english).sentence("XLM-R base", "RoBERTa-base")
        yield (
            "The finding on multilingual models is about English alone. "
            f"{verdict.removesuffix('.')}, on reviews in four other languages."
        )
    runs = {name: Runs(entry, registry.DEFAULT_PROBE) for name, entry in models.items() if not entry.model.is_baseline}
    complete = {name: its for name, its in runs.items() if all(map(its.has, (CONTROL, *_author_tasks())))}
    if harder := [name for name, its in complete.items() if side(control_minus_best([its], _author_tasks())) < 0]:
        yield (
            f"Grammar is not easier for every model: {listing(harder)} gain less on CoLA than on their best task "
            "of lite."
        )


def _answer(verdicts: list[Judgement]) -> list[str]:
    probe = registry.DEFAULT_PROBE
    tested = [each for each in verdicts if set(each.words) != {UNTESTED}]
    lines = [
        f"These results can test {len(tested)} of the paper's {len(verdicts)} findings. Under the {probe} probe, "
        f"{sum(each.word(probe) == 'supported' for each in tested)} are supported whichever tasks are used."
    ]
    for each in tested:
        if each.word(probe) not in ("supported", UNTESTED):
            fails = each.survivals[probe].fails if probe in each.survivals and each.word(probe) != "not shown" else []
            where = f": it is shown on lite, but not {listing(fails, 'or')}" if fails else ""
            lines.append(f"“{each.claim.statement}” is {each.word(probe)}{where}.")
        if left := [
            f"{Figure.of(score)} under the {registry.methods()[name].title}" for name, score in each.remainders.items()
        ]:
            lines.append(f"{each.claim.remainder} is {listing(left)}{_scope(each)}.")
        if shares := [
            f"{in_percent(share)} under the {registry.methods()[name].title}"
            for name, share in each.shares_left().items()
        ]:
            lines[-1] += f" Of the gain before, that is {listing(shares)}."
    return lines


def socioprobe(models: Models) -> Conclusion | None:
    entries = {entry.model.id: entry for entry in models.values()}
    verdicts = [judge(claim, entries) for claim in CLAIMS]
    if all(set(verdict.words) == {UNTESTED} for verdict in verdicts):
        return None
    probes = list(registry.BOARD_PROBES)
    rows = [
        [verdict.claim.statement, verdict.claim.tested_by + _scope(verdict), *map(verdict.cell, probes)]
        for verdict in verdicts
    ]
    header = ["finding", "tested by", *(registry.methods()[probe].title for probe in probes)]
    exhibit = Exhibit("Each verdict, with its difference and that difference's 95% interval", header, rows, names=2)
    return Conclusion(
        "socioprobe", "Do SocioProbe's findings hold?", [*_answer(verdicts), *_limits(models)], [exhibit], METHOD
    )
