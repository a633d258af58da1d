"""Tests each of SocioProbe's findings on the board's results, as a difference that is above 0 if the finding holds."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from bench.console import listing
from bench.leaderboard.conclusion import Conclusion, IntervalCell, Models, mean_on, measured
from bench.probes import registry
from bench.results.details import by_layer, concentration
from bench.results.intervals import Estimate, Verdict, in_percent, mean_of, over_tasks, side
from bench.results.ranking import Entry, Survival, author_tasks, suite_rule, survival
from bench.tables.printing import Table

BASE = "FacebookAI/roberta-base"
LARGE = "FacebookAI/roberta-large"
MULTILINGUAL = "FacebookAI/xlm-roberta-base"
CONTROL = "cola"


@dataclass(frozen=True)
class ProbedModel:
    """One model's results under one probe."""

    entry: Entry
    probe: str

    def has(self, task: str) -> bool:
        rules = (suite_rule("lite", self.probe, metric) for metric in ("mdl_gain", "macro_f1"))
        return all(measured(self.entry, task, rule) for rule in rules)

    def mean(self, tasks: Sequence[str], metric: str = "mdl_gain") -> Estimate:
        rule = suite_rule("lite", self.probe, metric)
        return mean_of([score for task in tasks if (score := measured(self.entry, task, rule))])

    def gains(self, task: str) -> list[float]:
        """Returns the gain of each layer above the embeddings. Empty unless every layer was run."""
        stored = self.entry.find(task, suite_rule("lite", self.probe))
        scores = by_layer(stored.result, "mdl_gain") if stored else []
        has_every_layer = len(scores) == self.entry.model.last_layer + 1 > 2
        return [score.mean for score in scores[1:]] if has_every_layer else []


Measure = Callable[[Sequence[ProbedModel], Sequence[str]], Estimate | None]


@dataclass(frozen=True)
class Claim:
    statement: str
    tested_by: str
    models: tuple[str, ...]
    measure: Measure
    """Computes the difference from those models' runs, on the author tasks that all of them have."""
    needs: tuple[str, ...] = ()
    """Tasks that it cannot be tested without."""
    is_over_tasks: bool = True
    """Whether the difference depends on which author tasks are used, and so is checked on other choices of them."""
    remainder: str | None = None
    """For a finding that claims a drop, the name of the score that remains after it."""


def _first_minus_second(runs: Sequence[ProbedModel], tasks: Sequence[str]) -> Estimate:
    return runs[0].mean(tasks) - runs[1].mean(tasks)


def _public_figures_minus_congress(runs: Sequence[ProbedModel], _: Sequence[str]) -> Estimate:
    return runs[0].mean(["fb-wiki-gender-lite"], "macro_f1") - runs[0].mean(["fb-congress-gender-lite"], "macro_f1")


def control_minus_best(runs: Sequence[ProbedModel], tasks: Sequence[str]) -> Estimate:
    scores = [runs[0].mean([task]) for task in tasks]
    best = Estimate(max(score.value for score in scores), np.max([score.draws for score in scores], axis=0))
    return runs[0].mean([CONTROL]) - best


def _upper_minus_lower(runs: Sequence[ProbedModel], tasks: Sequence[str]) -> Estimate | None:
    by_task = [runs[0].gains(task) for task in tasks]
    if len(tasks) < 2 or not all(by_task):
        return None
    lower, upper = np.array_split(np.array(by_task), 2, axis=1)
    return over_tasks(upper.mean(axis=1) - lower.mean(axis=1))


def _control_minus_authors_in_concentration(runs: Sequence[ProbedModel], tasks: Sequence[str]) -> Estimate | None:
    control, *authors = (concentration(runs[0].gains(task)) for task in (CONTROL, *tasks))
    with_a_gain = [value for value in authors if value is not None]
    if control is None or len(with_a_gain) < 2:
        return None
    return over_tasks(with_a_gain, against=control)


CLAIMS = (
    Claim(
        "RoBERTa-base encodes age and gender",
        "RoBERTa-base minus the same model untrained",
        (BASE, f"random:{BASE}"),
        _first_minus_second,
    ),
    Claim(
        "Gender is easier to tell in public figures' posts than in those of Congress",
        "RoBERTa-base's macro-F1 on the one minus the other",
        (BASE,),
        _public_figures_minus_congress,
        needs=("fb-wiki-gender-lite", "fb-congress-gender-lite"),
        is_over_tasks=False,
    ),
    Claim(
        "For RoBERTa-base, grammar is easier than age or gender",
        "RoBERTa-base on CoLA minus its best author task",
        (BASE,),
        control_minus_best,
        needs=(CONTROL,),
    ),
    Claim(
        "In RoBERTa-base, higher layers hold more about authors",
        "the upper half of RoBERTa-base's layers minus the lower half",
        (BASE,),
        _upper_minus_lower,
    ),
    Claim(
        "In RoBERTa-base, age and gender are spread over more layers than grammar",
        "RoBERTa-base's concentration on CoLA minus that on the author tasks that have a gain",
        (BASE,),
        _control_minus_authors_in_concentration,
        needs=(CONTROL,),
    ),
    Claim(
        "On English texts, the multilingual XLM-R holds less than RoBERTa",
        "RoBERTa-base minus XLM-R base",
        (BASE, MULTILINGUAL),
        _first_minus_second,
    ),
    Claim(
        "XLM-R keeps age and gender in its higher layers too",
        "the upper half of XLM-R base's layers minus the lower half",
        (MULTILINGUAL,),
        _upper_minus_lower,
    ),
    Claim(
        "Fine-tuning on MNLI loses some knowledge of authors",
        "RoBERTa-large minus its MNLI version",
        (LARGE, f"{LARGE}-mnli"),
        _first_minus_second,
        remainder="The MDL gain that fine-tuning on MNLI leaves",
    ),
    Claim(
        "DeBERTa's lead on other benchmarks does not carry over",
        "RoBERTa-large minus DeBERTa-v3-large",
        (LARGE, "microsoft/deberta-v3-large"),
        _first_minus_second,
    ),
    Claim(
        "Knowing about authors takes much pre-training text",
        "RoBERTa-base minus a MiniBERTa that saw 1B words",
        (BASE, "nyu-mll/roberta-base-1B-1"),
        _first_minus_second,
    ),
)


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
    other_tasks: dict[str, Survival] = field(default_factory=dict)
    """By probe, how the difference fares without each corpus and on the authors suite."""

    def word(self, probe: str) -> str:
        """Returns the verdict under this probe, such as "supported" or "not shown"."""
        difference = self.by_probe[probe]
        if difference is None:
            return UNTESTED
        if not side(difference):
            return "not shown"
        word = "supported" if difference.value > 0 else "contradicted"
        elsewhere = self.other_tasks.get(probe)
        if elsewhere and elsewhere.fails:
            return "dependent on the tasks"
        return word if elsewhere is None or elsewhere.is_firm else f"{word}, but not tested on the authors suite"

    @property
    def words(self) -> list[str]:
        return [self.word(probe) for probe in self.by_probe]

    def cell(self, probe: str) -> str:
        difference = self.by_probe[probe]
        if difference is None:
            return UNTESTED
        figure = IntervalCell.of(difference, "+")
        return IntervalCell(
            self.word(probe), f"{figure.value}; {figure.interval}", self.word(probe) in ("supported", "contradicted")
        )

    def shares_left(self) -> dict[str, Estimate]:
        """Divides what is left by the score before the loss. Unlike the scores, these shares compare across probes."""
        shares = {}
        for probe, left in self.remainders.items():
            if (lost := self.by_probe[probe]) and (
                share := left.share_of(Estimate(left.value + lost.value, left.draws + lost.draws))
            ):
                shares[probe] = share
        return shares


def judge(claim: Claim, entries: Mapping[str, Entry]) -> Judgement:
    by_probe: dict[str, Estimate | None] = dict.fromkeys(registry.BOARD_PROBES)
    if not entries.keys() >= set(claim.models):
        return Judgement(claim, [], by_probe)
    runs = {probe: [ProbedModel(entries[model], probe) for model in claim.models] for probe in by_probe}

    def is_run(probe: str, task: str) -> bool:
        return all(model.has(task) for model in runs[probe])

    usable = [
        probe
        for probe in by_probe
        if all(is_run(probe, task) for task in claim.needs) and any(is_run(probe, task) for task in author_tasks())
    ]
    tasks = [task for task in author_tasks() if usable and all(is_run(probe, task) for probe in usable)]
    if not tasks:
        return Judgement(claim, [], by_probe)
    by_probe |= {probe: claim.measure(runs[probe], tasks) for probe in usable}

    def gap_on(probe: str, others: Sequence[str]) -> Estimate | None:
        return claim.measure(runs[probe], others) if all(is_run(probe, task) for task in others) else None

    remainders = {probe: runs[probe][-1].mean(tasks) for probe in usable if claim.remainder}
    other_tasks = {probe: survival(partial(gap_on, probe), tasks) for probe in usable if claim.is_over_tasks}
    return Judgement(claim, tasks, by_probe, remainders, other_tasks)


def _scope(verdict: Judgement) -> str:
    """Returns a clause that names the tasks used, if the claim was tested on only some of lite's author tasks."""
    is_partial = verdict.claim.is_over_tasks and 0 < len(verdict.tasks) < len(author_tasks())
    return f", on {listing(verdict.tasks)} alone" if is_partial else ""


def _limits(models: Models) -> Iterator[str]:
    """Says what the rest of the board shows about two findings that were tested on one model or one language."""
    by_id = {entry.model.id: entry for entry in models.values()}
    rule = suite_rule("multilingual", registry.DEFAULT_PROBE)
    xlm_r, roberta = (
        mean_on(by_id[name], rule.tasks, rule) if name in by_id else None for name in (MULTILINGUAL, BASE)
    )
    if xlm_r and roberta:
        verdict = Verdict(xlm_r - roberta).sentence("XLM-R base", "RoBERTa-base")
        yield (
            "The finding on multilingual models is about English alone. "
            f"{verdict.removesuffix('.')}, on reviews in four other languages."
        )
    runs = {
        name: ProbedModel(entry, registry.DEFAULT_PROBE)
        for name, entry in models.items()
        if not entry.model.is_baseline
    }
    complete = {name: model for name, model in runs.items() if all(map(model.has, (CONTROL, *author_tasks())))}
    if harder := [name for name, model in complete.items() if side(control_minus_best([model], author_tasks())) < 0]:
        yield (
            f"Grammar is not easier for every model: {listing(harder)} gain less on CoLA than on their best task "
            "of lite."
        )


def _answer(verdicts: list[Judgement]) -> list[str]:
    probe = registry.DEFAULT_PROBE
    tested = [verdict for verdict in verdicts if set(verdict.words) != {UNTESTED}]
    lines = [
        f"Of the paper's {len(verdicts)} findings, these results can test {len(tested)}, and with the {probe} probe "
        f"{sum(verdict.word(probe) == 'supported' for verdict in tested)} of those hold in every check."
    ]
    for verdict in tested:
        if verdict.word(probe) not in ("supported", UNTESTED):
            fails = (
                verdict.other_tasks[probe].fails
                if probe in verdict.other_tasks and verdict.word(probe) != "not shown"
                else []
            )
            where = f": the difference is real on the lite suite, but not {listing(fails, 'or')}" if fails else ""
            lines.append(f"“{verdict.claim.statement}” is {verdict.word(probe)}{where}.")
        if left := [
            f"{IntervalCell.of(score)} under the {registry.methods()[name].title}"
            for name, score in verdict.remainders.items()
        ]:
            lines.append(f"{verdict.claim.remainder} is {listing(left)}{_scope(verdict)}.")
        if shares := [
            f"{in_percent(share)} under the {registry.methods()[name].title}"
            for name, share in verdict.shares_left().items()
        ]:
            lines[-1] += f" That is {listing(shares)} of the gain before."
            lines[-1] += " The probes can differ, since the MLP's score depends on the vectors' scale." * (
                len(shares) > 1
            )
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
    table = Table("Each verdict, with its difference and that difference's 95% interval", header, rows, names=2)
    return Conclusion(
        "socioprobe", "Do SocioProbe's findings hold?", [*_answer(verdicts), *_limits(models)], [table], METHOD
    )
