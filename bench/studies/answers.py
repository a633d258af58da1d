"""Each study's answer in words, worked out from its own runs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from bench.analysis.boards import Rule
from bench.analysis.bootstrap import Estimate, estimate, in_percent, mean_of, over_tasks
from bench.analysis.export import HEADINGS
from bench.analysis.layers import LEAST_GAIN, by_layer
from bench.analysis.verdict import Verdict, why_no_verdict
from bench.models.identity import TFIDF
from bench.results.store import Stored
from bench.studies.points import Runs, by_short_name


@dataclass(frozen=True)
class Headline:
    """The one score that an answer speaks of, and each model's results that make it up."""

    metric: str
    scope: str
    results: dict[str, list[Stored]]

    @property
    def heading(self) -> str:
        return HEADINGS[self.metric]

    def mean(self, results: Sequence[Stored], layer: int | None = None) -> Estimate:
        return mean_of([estimate(stored, self.metric, layer=layer) for stored in results])

    def score(self, name: str, layer: int | None = None) -> Estimate:
        return self.mean(self.results[name], layer)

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


def _against(first: str, second: str, gap: Estimate, metric: str, runs: Sequence[Stored]) -> str:
    return Verdict(gap, why_no_verdict(metric, runs)).sentence(first, second)


def _ranking(
    results: Runs, score: Callable[[Sequence[Stored]], Estimate], metric: str, what: str, words: Sequence[Stored]
) -> list[str]:
    """The best model, and whether it differs from the next and from word counts."""
    best, *rest = sorted(results, key=lambda name: -score(results[name]).value)
    highest = score(results[best])
    rivals = {name: results[name] for name in rest[:1]} | ({"word counts": words} if words else {})
    return [
        f"{best} has {'the highest' if rest else 'a'} {what}{':' if rest else ' of'} {highest.in_prose()}.",
        *(_against(best, name, highest - score(its), metric, [*results[best], *its]) for name, its in rivals.items()),
    ]


def families(runs: Runs, controls: Runs) -> list[str]:
    headline = _headline(runs)
    words = _headline({TFIDF: controls[TFIDF]}).results[TFIDF] if TFIDF in controls else []
    what = f"last-layer {headline.heading} {headline.scope}"
    return _ranking(headline.results, headline.mean, headline.metric, what, words)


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
        both = [*found.results[name], *found.results[parent]]
        lines.append(
            f"{name} has a last-layer {found.heading} of {found.score(name).in_prose()} {found.scope}"
            f"{_share_left(found.score(name), found.score(parent), parent)}. "
            f"{_against(name, parent, found.score(name) - found.score(parent), found.metric, both)} "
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
    if most > fewest:
        every_run = [stored for results in found.results.values() for stored in results]
        lines.append(_against("that score", f"the one after {fewest:,}", high - low, found.metric, every_run))
    return lines


def small_sample(runs: Runs, controls: Runs) -> list[str]:
    def over_samples(results: Sequence[Stored]) -> Estimate:
        rules = (
            Rule((), "macro_f1", each.result.protocol, small_samples=True) for each in results if each.result.protocol
        )
        return mean_of(list(map(Rule.estimate, rules, results)))

    def under(protocol: str, results: Sequence[Stored]) -> list[Stored]:
        return [each for each in results if each.result.settings.protocol == protocol]

    lines = []
    first_models = (stored.result for stored in next(iter(runs.values())))
    for protocol in dict.fromkeys(result.settings.protocol for result in first_models if result.score("macro_f1")):
        results = {name: under(protocol, its) for name, its in by_short_name(runs).items()}
        what = f"{'fine-tuned' if protocol == 'finetune' else 'frozen'} macro-F1 over the sample sizes"
        lines += _ranking(results, over_samples, "macro_f1", what, under(protocol, controls.get(TFIDF, [])))
    return lines
