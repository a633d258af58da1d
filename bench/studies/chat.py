"""The chat study: what a model holds about authors, how much of that it says, and what instruction tuning changed."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from bench.console import listing, short_count
from bench.errors import BenchError, InputError
from bench.models.identity import ASKS
from bench.models.resolve import split_name
from bench.probes.registry import DEFAULT_PROBE
from bench.results.details import Point
from bench.results.figures import Curve, draw_groups
from bench.results.intervals import CHANCE, Estimate, estimate, in_percent, mean_of, side, span, with_interval
from bench.results.names import short_names
from bench.results.store import Stored
from bench.runs.options import Options, Selection, about_age_or_gender
from bench.runs.run import gather_data
from bench.studies.findings import Findings
from bench.studies.sweep import sweep
from bench.tables.printing import Table, csv_text

SMALL_BELOW = 1_000_000_000


@dataclass(frozen=True)
class Knowledge:
    """One model's scores on one attribute, each the mean over that attribute's tasks."""

    holds: Estimate
    """The MDL gain of a probe on the whole model."""
    says: Estimate
    """The MDL gain of the model's own answers."""
    auc: Estimate
    """The AUC of those answers as they are, with no probe."""
    says_by_phrasing: np.ndarray
    auc_by_phrasing: np.ndarray

    @classmethod
    def of(cls, probed: Sequence[Stored], asked: Sequence[Stored]) -> "Knowledge":
        def mean(runs: Sequence[Stored], metric: str) -> Estimate:
            return mean_of([estimate(stored, metric) for stored in runs])

        def by_phrasing(metric: str) -> np.ndarray:
            return np.mean([score.by_phrasing for run in asked if (score := run.result.score(metric))], axis=0)

        scores = mean(probed, "mdl_gain"), mean(asked, "mdl_gain"), mean(asked, "answer_auc")
        return cls(*scores, by_phrasing("mdl_gain"), by_phrasing("answer_auc"))


ByModel = Mapping[str, Mapping[str, Knowledge]]
"""The scores by model, and then by attribute."""


def _what_it_says(knowledge: Knowledge) -> str:
    if side(knowledge.says) <= 0:
        return "its answers are not shown to carry any of that"
    share = knowledge.says.share_of(knowledge.holds)
    amount = f"{in_percent(share)} of that" if share else f"a gain of {knowledge.says.in_prose()}"
    # A probe also gains from answers that are reliably wrong.
    is_backwards = side(knowledge.auc - CHANCE) < 0
    return f"its answers carry {amount}" + (", but they point the wrong way" if is_backwards else "")


def _change(what: str, gap: Estimate) -> str:
    """Returns a clause such as "raised what it holds", with the difference and its interval."""
    verb = {1: "raised", -1: "lowered", 0: "is not shown to change"}[side(gap)]
    return f"{verb} what it {what} ({gap.value:+z.4f}, {span(*gap.interval, '+', 4)})".replace("-", "−")


def _answer(by_model: ByModel, bases: Mapping[str, str]) -> Iterator[str]:
    for name, by_attribute in by_model.items():
        if name in bases.values():
            continue
        for attribute, measured in by_attribute.items():
            yield (
                f"On {attribute}, {name} holds an MDL gain of {measured.holds.in_prose()}, "
                f"and {_what_it_says(measured)}. Their AUC is {measured.auc.describe()}, where 0.5 is chance."
            )
            if name in bases:
                base = by_model[bases[name]][attribute]
                yield (
                    f"Against {bases[name]}, instruction tuning {_change('holds', measured.holds - base.holds)} and "
                    f"{_change('says', measured.says - base.says)} about {attribute}."
                )


def _tables(by_model: ByModel, bases: Mapping[str, str]) -> dict[str, Table]:
    scores = []
    phrasings = []
    changes = []
    for name, by_attribute in by_model.items():
        for attribute, measured in by_attribute.items():
            scores.append(
                [name, attribute, *(score.describe() for score in (measured.holds, measured.says, measured.auc))]
            )
            spreads = (
                ", ".join(f"{value:z.3f}" for value in values)
                for values in (measured.says_by_phrasing, measured.auc_by_phrasing)
            )
            phrasings.append([name, attribute, *spreads])
            if name in bases:
                base = by_model[bases[name]][attribute]
                gaps = measured.holds - base.holds, measured.says - base.says, measured.auc - base.auc
                changes.append(
                    [name, attribute, *(with_interval(gap.value, *gap.interval, "+", digits=4) for gap in gaps)]
                )
    header = ["model", "attribute", "holds", "says", "answer's AUC"]
    tables = {
        "chat": Table("MDL gain of the whole model and of its answers, with 95% intervals", header, scores, names=2),
        "phrasings": Table("The answers' scores under each phrasing", header[:2] + header[3:], phrasings, names=2),
        "tuning": Table("Each model minus its base model, with 95% intervals", header, changes, names=2),
    }
    return {name: table for name, table in tables.items() if table.rows}


def findings_of(by_model: ByModel, bases: Mapping[str, str]) -> Findings:
    findings = Findings("", [], [], _tables(by_model, bases), answer=list(_answer(by_model, bases)))
    attributes = list(next(iter(by_model.values())))
    for figure, y_label, chance_level, series in (
        ("mdl_gain", "MDL gain, with 95% intervals", 0, {"holds": "what it holds", "says": "what it says"}),
        ("answer_auc", "answers' AUC; 0.5 is chance", 0.5, {"auc": "its answers"}),
    ):
        panels: dict[str, list[Curve]] = {attribute: [] for attribute in attributes}
        data = []
        for attribute, (field, label) in product(attributes, series.items()):
            scores: list[Estimate] = [getattr(by_attribute[attribute], field) for by_attribute in by_model.values()]
            points = [Point.of(index, score) for index, score in enumerate(scores)]
            panels[attribute].append(Curve(label, points))
            data += [
                [name, attribute, field, score.value, *score.interval]
                for name, score in zip(by_model, scores, strict=True)
            ]
        header = ["model", "attribute", "score", "value", "low", "high"]
        findings.figures[figure] = (
            draw_groups(panels, list(by_model), y_label, False, chance_level),
            csv_text(header, data),
        )
    return findings


def asking(name: str) -> str:
    """Turns a model's name into the `asks:` name of its own answers, and its alias likewise."""
    alias, model = split_name(name)
    return f"{ASKS}{alias}={ASKS}{model}" if alias else ASKS + model


def with_bases(models: Sequence[str], bases: Mapping[str, str]) -> list[str]:
    return list(dict.fromkeys(model for name in models for model in (name, bases.get(name, name))))


def chat(
    models: Sequence[str], bases: Mapping[str, str], selection: Selection, options: Options, ray: str | None
) -> Findings:
    """Runs the chat study. `bases` gives the model that each was tuned from, where that is known."""
    if options.probe != DEFAULT_PROBE or options.shuffle_labels or options.layers or options.protocols != ("mdl",):
        raise InputError(
            "The chat study uses the linear probe's code on whole models; leave out --probe, --protocol, --layers and "
            "--shuffle-labels."
        )
    ready, _ = gather_data(about_age_or_gender(selection), options)
    attribute_of = {task.id: task.card.attribute.name for task, _ in ready if task.card.attribute}
    names = with_bases(models, bases)
    # The answers come first, so that a model that cannot answer is not encoded in vain.
    asked = sweep(list(map(asking, names)), ready, options, ray).results
    probed = sweep([name for name in names if asking(name) in asked], ready, options, ray).results
    if probed.keys().isdisjoint(models):
        raise BenchError(f"The study cannot be made without {models[0]}; the lines above say why it failed.")

    def about(attribute: str, runs: Sequence[Stored]) -> list[Stored]:
        return [stored for stored in runs if attribute_of[stored.result.task.id] == attribute]

    short = short_names({name: runs[0].result.model.id for name, runs in probed.items()})
    by_model = {
        short[name]: {
            attribute: Knowledge.of(about(attribute, runs), about(attribute, asked[asking(name)]))
            for attribute in sorted(set(attribute_of.values()))
        }
        for name, runs in probed.items()
    }
    pairs = {short[name]: short[base] for name, base in bases.items() if name != base and {name, base} <= short.keys()}
    findings = findings_of(by_model, pairs)
    findings.answer.append(f"The tasks are {listing(list(attribute_of))}.")
    largest = max(runs[0].result.model.parameters for runs in asked.values())
    if largest < SMALL_BELOW:
        findings.answer[-1] += (
            f" These models are small, with at most {short_count(largest)} parameters; a large one may say much more."
        )
    return findings
