"""Classic probing with the linear probe or the codebook, on the test split or by cross-validation."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bench.probes.decisions import UNLABELLED_ROWS_READ, classifier
from bench.probes.folds import cross_validation_rounds
from bench.probes.linear import Mixture, Round, TrainingSample, fit_samples, mean_weights
from bench.probes.problem import Outcome, ProbeClass, Problem, Representation, join_layers


class _Place(NamedTuple):
    """Where a sample's predictions go."""

    size: int
    seeds: slice


def _round(problem: Problem, training: np.ndarray, scored: np.ndarray, indices: range) -> tuple[Round, list[_Place]]:
    """Draws each size's sample of the training rows, for the seeds at these indices."""
    examples = problem.examples
    sizes = list(reversed(problem.sizes))
    draws = []
    # On all the training rows nothing is left to chance, so one fit serves these seeds.
    if problem.cross_validation or sizes[0] == len(training):
        draws.append((_Place(sizes.pop(0), slice(indices.start, indices.stop)), training))
    for index in indices:
        order = examples.in_hash_order(training, problem.seeds[index])
        draws += [(_Place(size, slice(index, index + 1)), order[:size]) for size in sizes]
    samples = [
        TrainingSample(rows, examples.known(rows), scored, np.setdiff1d(training, rows)[:UNLABELLED_ROWS_READ])
        for _, rows in draws
    ]
    return Round(training, samples), [place for place, _ in draws]


def _rounds(problem: Problem) -> list[tuple[Round, list[_Place]]]:
    examples = problem.examples
    if not problem.cross_validation:
        return [_round(problem, examples.train, examples.test, range(len(problem.seeds)))]
    return [
        _round(problem, training, scored, range(index, index + 1))
        for index, seed in enumerate(problem.seeds)
        for training, scored in cross_validation_rounds(examples, seed)
    ]


def _outcomes(problem: Problem, fits: Sequence[tuple[_Place, TrainingSample, Mixture]]) -> list[Outcome]:
    """Turns the fits of one layer, or of one whole model, into an outcome for each training size."""
    rows = np.unique(np.concatenate([sample.scored for _, sample, _ in fits]))
    shape = (1, len(problem.seeds), len(rows))
    outcomes = []
    for size in problem.sizes:
        of_size = [fit for fit in fits if fit[0].size == size]
        predictions = np.zeros(shape, np.uint8)
        beside: dict[str, np.ndarray] = {}
        details = {}
        # On a user's own data, each row's probabilities from a probe that never saw it show which labels to doubt.
        keeps_probabilities = problem.own_data and size == problem.sizes[-1]
        probabilities = np.zeros((*shape[1:], problem.examples.classes) if keeps_probabilities else 0, np.float32)
        for place, sample, mixture in of_size:
            columns = np.searchsorted(rows, sample.scored)
            fitted = classifier(mixture.scores, sample.known)
            new = [scores.new for scores in mixture.scores]
            predictions[0, place.seeds][:, columns] = fitted.classes(new)
            learnt = [scores for scores in mixture.scores if not scores.trust]
            if size and 0 < len(learnt) < len(mixture.scores):
                # Predictions from the ridges alone show how much the guesses added.
                from_labels_alone = classifier(learnt, sample.known).classes([scores.new for scores in learnt])
                beside.setdefault("labels_alone", np.zeros(shape, np.uint8))[0, place.seeds][:, columns] = (
                    from_labels_alone
                )
            if keeps_probabilities:
                probabilities[place.seeds][:, columns] = fitted.predict(new).probabilities
                details["probabilities"] = probabilities.mean(axis=0)
                if not problem.cross_validation:
                    details["train_probabilities"] = fitted.held_out().probabilities.astype(np.float32)
        weights = mean_weights([mixture for _, _, mixture in of_size])
        outcomes.append(Outcome(size, rows, predictions, beside, details, layer_weights=weights))
    return outcomes


def classic(probe_class: ProbeClass, problem: Problem, representation: Representation) -> list[Outcome]:
    rounds, places_by_round = zip(*_rounds(problem), strict=True)
    places = [place for of_round in places_by_round for place in of_round]
    samples = [sample for one_round in rounds for sample in one_round.samples]
    return join_layers(
        _outcomes(problem, list(zip(places, samples, mixtures, strict=True)))
        for mixtures in fit_samples(probe_class, problem, representation, rounds, "classic")
    )
