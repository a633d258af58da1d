"""Classic probing with any `Learner`: on the test split, or by cross-validation. No validation label is read."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from bench.console import progress
from bench.parallel import in_parallel
from bench.protocols.folds import cross_validation_rounds
from bench.protocols.learning import Features, Learn, Learner, Subject
from bench.protocols.linear.decisions import classifier
from bench.protocols.linear.inputs import device_for, ridge_bytes
from bench.protocols.problem import Outcome, Problem


@dataclass(frozen=True)
class Sample:
    """Rows to learn from, and the seeds whose predictions they give."""

    size: int
    seeds: slice
    rows: np.ndarray


@dataclass(frozen=True)
class Round:
    training: np.ndarray
    scored: np.ndarray
    samples: list[Sample]


def _rounds(problem: Problem) -> Iterator[Round]:
    examples, seeds = problem.examples, list(enumerate(problem.seeds))
    *smaller, largest = problem.sizes

    def samples(training: np.ndarray, sizes: Sequence[int], at: int, seed: int) -> list[Sample]:
        return [Sample(size, slice(at, at + 1), problem.in_order(training, seed)[:size]) for size in reversed(sizes)]

    if problem.cross_validation:
        for at, seed in seeds:
            for training, scored in cross_validation_rounds(examples, seed):
                whole = Sample(largest, slice(at, at + 1), training)
                yield Round(training, scored, [whole, *samples(training, smaller, at, seed)])
        return
    # On the whole training split nothing is left to chance, so one fit serves every seed.
    whole_split = [Sample(largest, slice(None), examples.train)] if largest == len(examples.train) else []
    sizes = smaller if whole_split else problem.sizes
    drawn = [sample for at, seed in seeds for sample in samples(examples.train, sizes, at, seed)]
    yield Round(examples.train, examples.test, whole_split + drawn)


def classic(learner: Learner, problem: Problem, subject: Subject) -> list[Outcome]:
    examples, layers, rounds = problem.examples, subject.layer_count, list(_rounds(problem))
    rows = np.unique(np.concatenate([each.scored for each in rounds]))
    shape, largest = (layers, len(problem.seeds), len(rows)), problem.sizes[-1]
    predictions = {size: np.zeros(shape, np.uint8) for size in problem.sizes}
    from_labels_alone: dict[int, np.ndarray] = {}
    # On a user's own data: each row's probabilities from a probe that never saw it, to find doubtful labels by.
    probabilities = np.zeros((len(problem.seeds) if problem.own_data else 0, len(rows), examples.classes), np.float32)
    details: dict[str, np.ndarray] = {}

    def predict(layer: int, learn: Learn, features: list[Features], fold: Round, sample: Sample) -> None:
        known, places = examples.known(sample.rows), np.searchsorted(rows, fold.scored)
        scorers, new = learn(sample.rows, known), [its[fold.scored] for its in features]
        unlabelled = np.setdiff1d(fold.training, sample.rows)
        fitted = classifier(scorers, known, features, unlabelled)
        predictions[sample.size][layer, sample.seeds][:, places] = fitted.classes(new)
        learnt = [scorer for scorer in scorers if not scorer.trust]
        if sample.size and 0 < len(learnt) < len(scorers):
            # What the guesses were worth shows against the same ridges without them.
            into = from_labels_alone.setdefault(sample.size, np.zeros(shape, np.uint8))
            into[layer, sample.seeds][:, places] = classifier(learnt, known, features, unlabelled).classes(new)
        if problem.own_data and (layer, sample.size) == (layers - 1, largest):
            probabilities[sample.seeds][:, places] = fitted.predict(new).probabilities
            if not problem.cross_validation:
                details["train_probabilities"] = fitted.held_out().probabilities.astype(np.float32)

    def work() -> Iterator[Callable[[], None]]:
        with progress(f"{problem.name}: classic", layers, " layers") as bar:
            for layer, make_views in enumerate(subject.layers(problem)):
                for fold in rounds:
                    views = make_views(fold.training)
                    learn, features = learner(views, fold.training), [view.rows for view in views]
                    yield from (partial(predict, layer, learn, features, fold, sample) for sample in fold.samples)
                bar.update()

    # The fit on all training rows outweighs the samples, and if it stands alone it should have every core.
    memory = ridge_bytes(problem, subject, len(rounds[0].training))
    in_parallel(work(), layers * len(rounds), memory, device_for(problem))
    if problem.own_data:
        details["probabilities"] = probabilities.mean(axis=0)
    return [
        Outcome(
            size,
            rows,
            predictions[size],
            {"labels_alone": from_labels_alone[size]} if size in from_labels_alone else {},
            details if size == largest else {},
        )
        for size in problem.sizes
    ]
