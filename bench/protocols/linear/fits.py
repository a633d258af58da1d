"""Fits a learner on samples of rows, reading one layer at a time. `mdl`, `classic` and transfer all use it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import islice

import numpy as np

from bench.console import progress
from bench.parallel import in_parallel
from bench.protocols.learning import Known, Learn, Learner, Scores, Subject, View, scores_of
from bench.protocols.linear.inputs import device_for, ridge_bytes
from bench.protocols.linear.whole import Mixture
from bench.protocols.problem import Problem


@dataclass(frozen=True)
class Sample:
    """The rows of one fit."""

    labelled: np.ndarray
    known: Known
    """Their labels."""
    scored: np.ndarray
    unlabelled: np.ndarray
    """Some other training rows, from which several scorers together learn how common each class is."""


@dataclass(frozen=True)
class Round:
    """Samples that share their training rows, whose texts give the inputs their statistics."""

    training: np.ndarray
    samples: Sequence[Sample]


def fit_samples(
    learner: Learner, problem: Problem, subject: Subject, rounds: Sequence[Round], doing: str
) -> Iterator[list[Mixture]]:
    """Each sample's scores: for one layer after another, or once for a whole model."""
    samples = [sample for each in rounds for sample in each.samples]

    def fit(learn: Learn, views: Sequence[View], sample: Sample) -> list[Scores]:
        scorers = learn(sample.labelled, sample.known)
        # A lone ridge has no use for the unlabelled rows.
        is_alone = len(scorers) == 1 and not subject.is_whole
        return scores_of(scorers, views, sample.scored, sample.unlabelled[:0] if is_alone else sample.unlabelled)

    def work() -> Iterator[Callable[[], list[Scores]]]:
        with progress(f"{problem.name}: {doing}", subject.layer_count, " layers") as bar:
            for make_views in subject.layers(problem):
                for each in rounds:
                    views = make_views(each.training)
                    learn = learner(views, each.training)
                    yield from (partial(fit, learn, views, sample) for sample in each.samples)
                bar.update()

    # The largest fits outweigh the rest, and one that stands alone should have every core.
    largest = max((len(sample.labelled) for sample in samples), default=0)
    large_fits = subject.layer_count * sum(3 * len(sample.labelled) > largest for sample in samples)
    fits = in_parallel(work(), large_fits, ridge_bytes(problem, subject, largest), device_for(problem))
    with closing(fits):
        layers_in_a_score = subject.layer_count if subject.is_whole else 1
        for _ in range(subject.layer_count // layers_in_a_score):
            by_layer = [list(islice(fits, len(samples))) for _ in range(layers_in_a_score)]
            yield [
                Mixture([scores for layer in by_layer for scores in layer[at]], sample.known)
                for at, sample in enumerate(samples)
            ]
