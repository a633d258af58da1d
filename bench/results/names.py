"""Which results are of one model, and a name for each model that tells it from the rest."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from bench.console import listing
from bench.models.identity import ASKS, COLUMN, ENTAILS, LENGTH, MAJORITY, TFIDF, TYPING, UNTRAINED, Model
from bench.results.schema import ModelInfo, Result

ModelKey = tuple[str, str]
"""An id and a revision."""


def _known_sources(runs: Sequence[Result]) -> list[set[str]]:
    """The revisions of these runs, in sets that are each known to be of one source."""
    sources: list[set[str]] = []
    for model in (run.model for run in runs):
        own = {model.revision, *model.same_as}
        sources = [
            own.union(*(source for source in sources if source & own)),
            *(source for source in sources if not source & own),
        ]
    return [source & {run.model.revision for run in runs} for source in sources]


def is_known_to_be_one(runs: Sequence[Result]) -> bool:
    return len(_known_sources(runs)) == 1


def _sources(runs: Sequence[Result]) -> list[set[str]]:
    """Groups the revisions of one name by source.

    They count as one source unless something shows that there are two.
    """
    revisions = {run.model.revision for run in runs}
    by_task = Counter(task for task, _ in {(run.task.fingerprint, run.model.revision) for run in runs})
    are_several = max(by_task.values()) > 1 or any(revisions.intersection(run.model.differs_from) for run in runs)
    if not are_several:
        return [revisions]
    known = _known_sources(runs)
    # A function that was changed only for some texts can agree with both of its versions.
    is_consistent = all(
        source.isdisjoint(run.model.differs_from) for source in known for run in runs if run.model.revision in source
    )
    return known if is_consistent else [{revision} for revision in revisions]


class Names:
    """Tells apart the models of some results. Where two have one name, each is shown as NAME@REVISION."""

    def __init__(self, results: Iterable[Result]) -> None:
        listed = list(results)
        self._keys = {(model.id, model.revision): (model.id, model.revision) for model in (run.model for run in listed)}
        by_name = defaultdict(list)
        for result in (result for result in listed if result.model.origin in ("vectors", "column", "joined")):
            by_name[result.model.id].append(result)
        for name, runs in by_name.items():
            for revisions in _sources(runs):
                self._keys |= {(name, revision): (name, min(revisions)) for revision in revisions}
        self._namesakes = Counter(name for name, _ in set(self._keys.values()))

    def key(self, model: ModelInfo) -> ModelKey:
        return self._keys[model.id, model.revision]

    def of(self, model: ModelInfo) -> str:
        return self.at(model.id, model.revision)

    def at(self, name: str, revision: str) -> str:
        return f"{name}@{self._keys[name, revision][1][:8]}" if self._namesakes[name] > 1 else name


def marked(name: str, result: Result) -> str:
    return f"{name} ({result.leak})" if result.leak else name


def without_owner(name: str) -> str:
    return re.sub(r"[^+:]*/", "", name)


def short_names(ids: Mapping[str, str]) -> dict[str, str]:
    """For each name, its model's id without the owner. Where two would then be alike, the name stays."""
    short = {name: without_owner(model) for name, model in ids.items()}
    alike = Counter(short.values())
    return {name: name if alike[brief] > 1 else brief for name, brief in short.items()}


_IN_PROSE = {
    TFIDF: "word counting (TF-IDF)",
    TYPING: "spelling and punctuation",
    LENGTH: "the texts' length",
    MAJORITY: "always giving the commonest class",
}


def in_prose(name: str, commit: str = "") -> str:
    """Names a source as a sentence would."""
    if name.startswith(COLUMN):
        return f"the earlier guesses in the column “{name.removeprefix(COLUMN)}”"
    if name.startswith(ASKS):
        return f"the answers of {in_prose(name.removeprefix(ASKS), commit)}"
    kind = (
        "the entailment model " if name.startswith(ENTAILS) else "an untrained " if name.startswith(UNTRAINED) else ""
    )
    plain = _IN_PROSE.get(name, kind + name.removeprefix(ENTAILS).removeprefix(UNTRAINED))
    return f"{plain} (commit {commit[:7]})" if commit else plain


def natural_order(name: str) -> list[float | str]:
    """Returns a key that puts numbers in order of size, and "wave 2" before "wave 10"."""
    parts = re.split(r"(^-?\d+(?:\.\d+)?|\d+)", name.lower())
    return [float(part) if index % 2 else part for index, part in enumerate(parts)]


def named_weights(model: Model, weights: Mapping[int, Mapping[int, float]]) -> dict[str, dict[int, float]]:
    """Puts each source's name in place of its number, in a whole model's layer weights."""
    names = [part.id for part in model.parts] or [model.name]
    return {
        names[source]: {layer: round(float(weight), 4) for layer, weight in layers.items()}
        for source, layers in weights.items()
    }


def weights_in_words(weights: Mapping[str, Mapping[int, float]]) -> str:
    """Writes weights as in "layer 2 (0.10), 4 (0.65) and 6 (0.25)"."""
    by_source = {
        source: "layer " + listing([f"{layer} ({weight:.2f})" for layer, weight in layers.items()])
        for source, layers in weights.items()
    }
    return "; ".join(f"{words} of {source}" if len(weights) > 1 else words for source, words in by_source.items())


def whole_model_in_prose(weights: Mapping[str, Mapping[int, float]]) -> str:
    """Describes how the whole model was read, for a paper's methods section."""
    return (
        "Several layers each had a ridge of their own, and those were averaged with the weights that best predicted "
        f"left-out training texts: {weights_in_words(weights)}."
    )
