"""Each study's answer in words, worked out from its own runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from bench.analysis.boards import Rule
from bench.analysis.bootstrap import Estimate, estimate, in_percent, mean_of, over_tasks
from bench.analysis.export import HEADINGS
from bench.analysis.layers import LEAST_GAIN, by_layer
from bench.analysis.verdict import Verdict
from bench.models.identity import TFIDF
from bench.results.store import Stored
from bench.studies.points import ADAPTED_ON_TEST_ROWS, Runs, by_short_name


@dataclass(frozen=True)
class Headline:
    """The one score that an answer speaks of, and each model's results that make it up."""

    metric: str
    scope: str
    results: dict[str, list[Stored]]

    @property
    def heading(self) -> str:
        return HEADINGS[self.metric]

    def score(self, name: str, layer: int | None = None) -> Estimate:
        return mean_of([estimate(stored, self.metric, layer=layer) for stored in self.results[name]])

    def by_task(self, name: str) -> np.ndarray:
        """[task][layer]"""
        return np.array([[s.mean for s in by_layer(stored.result, self.metric)] for stored in self.results[name]])

    def by_layer(self, name: str) -> np.ndarray:
        return self.by_task(name).mean(axis=0)


def _headline(runs: Runs) -> Headline:
    first = [stored.result for stored in next(iter(runs.values()))]
    metric = "mdl_gain" if any(result.score("mdl_gain") for result in first) else "macro_f1"
    roles = {result.task.id: result.task.role for result in first}
    tasks = [task for task, role in roles.items() if role == "sociodemographic"]
    kind = "tasks about authors" if tasks else "tasks"
    tasks = tasks or list(roles)
    results = {
        name: [stored for stored in its if stored.result.task.id in tasks and stored.result.score(metric)]
        for name, its in by_short_name(runs).items()
    }
    return Headline(metric, f"over the {len(tasks)} {kind}" if tasks[1:] else f"on {tasks[0]}", results)


def _against(first: str, second: str, gap: Estimate) -> str:
    is_leaky = any(name.endswith(ADAPTED_ON_TEST_ROWS) for name in (first, second))
    return Verdict(gap, "one was adapted on texts that it is tested on" if is_leaky else None).sentence(first, second)


def _ranking(scores: Mapping[str, Estimate], what: str, words: Estimate | None) -> list[str]:
    best, *rest = sorted(scores, key=lambda name: -scores[name].value)
    lines = [f"{best} has {'the highest' if rest else 'a'} {what}{':' if rest else ' of'} {scores[best].in_prose()}."]
    lines += [_against(best, name, scores[best] - scores[name]) for name in rest[:1]]
    return [*lines, _against(best, "word counts", scores[best] - words)] if words else lines


def families(runs: Runs, controls: Runs) -> list[str]:
    found = _headline(runs)
    words = _headline({TFIDF: controls[TFIDF]}).score(TFIDF) if TFIDF in controls else None
    return _ranking(
        {name: found.score(name) for name in found.results}, f"last-layer {found.heading} {found.scope}", words
    )


def _lead_over_the_last(found: Headline, name: str, layer: int) -> str:
    if all(stored.result.lower_layers_sha256 for stored in found.results[name]):
        return (found.score(name, layer) - found.score(name)).in_prose()
    # Published results keep evidence for the last layer alone.
    scores = found.by_task(name)
    gaps = scores[:, layer] - scores[:, -1]
    return over_tasks(gaps).in_prose("95% interval over tasks") if len(gaps) > 1 else f"{gaps[0]:.3f}"


def layers(runs: Runs) -> list[str]:
    found, lines = _headline(runs), []
    for name in found.results:
        scores = found.by_layer(name)
        best, last = int(scores.argmax()), len(scores) - 1
        if scores[best] < LEAST_GAIN:
            lines.append(
                f"No layer of {name} holds anything {found.scope}: the last has {found.score(name).in_prose()}."
            )
            continue
        line = f"In {name}, {found.heading} {found.scope} is highest at layer {best} of {last}"
        if best < last:
            line += f", above the last by {_lead_over_the_last(found, name, best)}"
        lines.append(f"{line}. The last layer has {found.score(name).in_prose()}.")
    return lines


def _share_left(after: Estimate, before: Estimate, parent: str) -> str:
    share = after.share_of(before)
    return f", which is {in_percent(share)} of that of {parent}" if share else ""


def stilts(runs: Runs) -> list[str]:
    found, lines = _headline(runs), []
    parent, *children = found.results
    for name in children:
        changes = found.by_layer(name) - found.by_layer(parent)
        layer = int(np.abs(changes).argmax())
        lines.append(
            f"{name} has a last-layer {found.heading} of {found.score(name).in_prose()} {found.scope}"
            f"{_share_left(found.score(name), found.score(parent), parent)}. "
            f"{_against(name, parent, found.score(name) - found.score(parent))} "
            f"The change is largest at layer {layer} ({changes[layer]:+z.3f}).".replace("(-", "(−")
        )
    return lines


def pretraining_data(runs: Runs, words: Mapping[str, int]) -> list[str]:
    found = _headline(runs)
    by_words: dict[int, list[Estimate]] = {}
    for given, name in zip(runs, found.results, strict=True):
        by_words.setdefault(words[given], []).append(found.score(name))
    (fewest, low), (most, high) = ((count, mean_of(by_words[count])) for count in (min(by_words), max(by_words)))
    lines = [f"After {most:,} words of pre-training, {found.heading} {found.scope} is {high.in_prose()}."]
    return [*lines, _against("that score", f"the one after {fewest:,}", high - low)] if most > fewest else lines


def small_sample(runs: Runs, controls: Runs) -> list[str]:
    def over_samples(results: Sequence[Stored], protocol: str) -> Estimate | None:
        scores = [
            estimate(stored, "macro_f1", Rule((), "macro_f1", version, small_samples=True).sizes(stored.result))
            for stored in results
            if stored.result.settings.protocol == protocol and (version := stored.result.protocol)
            if version.has_curve
        ]
        return mean_of(scores) if scores else None

    lines = []
    for protocol in dict.fromkeys(stored.result.settings.protocol for stored in next(iter(runs.values()))):
        scores = {name: score for name, its in by_short_name(runs).items() if (score := over_samples(its, protocol))}
        is_frozen = protocol != "finetune"
        words = over_samples(controls.get(TFIDF, []), protocol)
        what = f"{'frozen' if is_frozen else 'fine-tuned'} macro-F1 over the sample sizes"
        lines += _ranking(scores, what, words) if scores else []
    return lines
