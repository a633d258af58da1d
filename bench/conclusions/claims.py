"""SocioProbe's findings, each as a difference that is above 0 if the finding holds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from bench.analysis.boards import Entry, suite_rule
from bench.analysis.bootstrap import Estimate, mean_of, over_tasks
from bench.analysis.layers import by_layer, concentration
from bench.conclusions.conclusion import measured

BASE, LARGE = "FacebookAI/roberta-base", "FacebookAI/roberta-large"
MULTILINGUAL = "FacebookAI/xlm-roberta-base"
CONTROL = "cola"


@dataclass(frozen=True)
class Runs:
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
        """Of each layer above the embeddings, or none unless every layer was run."""
        stored = self.entry.find(task, suite_rule("lite", self.probe))
        scores = by_layer(stored.result, "mdl_gain") if stored else []
        is_whole = len(scores) == self.entry.model.last_layer + 1 > 2
        return [score.mean for score in scores[1:]] if is_whole else []


Measure = Callable[[Sequence[Runs], Sequence[str]], Estimate | None]


@dataclass(frozen=True)
class Claim:
    statement: str
    tested_by: str
    models: tuple[str, ...]
    measure: Measure
    """Given those models' runs, and the author tasks that all of them have."""
    needs: tuple[str, ...] = ()
    """Tasks that it cannot be tested without."""
    is_over_tasks: bool = True
    remainder: str | None = None
    """Where the finding is a loss, the name of the last model's score: a real loss can still leave much."""


def _first_minus_second(runs: Sequence[Runs], tasks: Sequence[str]) -> Estimate:
    return runs[0].mean(tasks) - runs[1].mean(tasks)


def _public_figures_minus_congress(runs: Sequence[Runs], _: Sequence[str]) -> Estimate:
    return runs[0].mean(["fb-wiki-gender-lite"], "macro_f1") - runs[0].mean(["fb-congress-gender-lite"], "macro_f1")


def control_minus_best(runs: Sequence[Runs], tasks: Sequence[str]) -> Estimate:
    scores = [runs[0].mean([task]) for task in tasks]
    best = Estimate(max(score.value for score in scores), np.max([score.draws for score in scores], axis=0))
    return runs[0].mean([CONTROL]) - best


def _upper_minus_lower(runs: Sequence[Runs], tasks: Sequence[str]) -> Estimate | None:
    by_task = [runs[0].gains(task) for task in tasks]
    if len(tasks) < 2 or not all(by_task):
        return None
    lower, upper = np.array_split(np.array(by_task), 2, axis=1)
    return over_tasks(upper.mean(axis=1) - lower.mean(axis=1))


def _control_minus_authors_in_concentration(runs: Sequence[Runs], tasks: Sequence[str]) -> Estimate | None:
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
        "In RoBERTa-base, higher layers hold more",
        "the upper half of RoBERTa-base's layers minus the lower half",
        (BASE,),
        _upper_minus_lower,
    ),
    Claim(
        "In RoBERTa-base, it is less localised than grammar",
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
        "XLM-R keeps it in the higher layers too",
        "the upper half of XLM-R base's layers minus the lower half",
        (MULTILINGUAL,),
        _upper_minus_lower,
    ),
    Claim(
        "Fine-tuning on MNLI loses some of it",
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
        "It takes much pre-training text",
        "RoBERTa-base minus a MiniBERTa that saw 1B words",
        (BASE, "nyu-mll/roberta-base-1B-1"),
        _first_minus_second,
    ),
)
