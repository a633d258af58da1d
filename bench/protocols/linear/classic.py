"""Classic probing with the linear probe: on the test split, or by cross-validation. No validation label is read."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from bench.console import progress
from bench.parallel import in_parallel
from bench.protocols.folds import FOLDS, assign_folds, full_size
from bench.protocols.linear.decisions import Calibration, choose_exponent, classes_of
from bench.protocols.linear.inputs import Inputs, known_rows
from bench.protocols.linear.subjects import count_layers, device_for, layers_of, ridge_bytes
from bench.protocols.problem import Baseline, Outcome, Problem, Vectors


@dataclass(frozen=True)
class Sample:
    """Rows to learn from, and the place of their predictions."""

    size: int
    seeds: slice
    rows: np.ndarray
    is_whole: bool = False


def _folds(problem: Problem) -> list[tuple[np.ndarray, np.ndarray]]:
    """The training and the scored rows of each round."""
    examples = problem.examples
    if not problem.cross_validation:
        return [(examples.train, examples.test)]
    rows = np.arange(len(examples.labels))
    folds = assign_folds(examples, rows)
    return [(rows[folds != fold], rows[folds == fold]) for fold in range(FOLDS)]


def _samples(problem: Problem, training: np.ndarray) -> Iterator[Sample]:
    whole = full_size(len(problem.examples.labels)) if problem.cross_validation else len(training)
    for size in reversed(problem.sizes):
        if size == whole:
            # Nothing is left to chance, so one fit serves every seed.
            yield Sample(size, slice(None), training, is_whole=True)
            continue
        for at, seed in enumerate(problem.seeds):
            yield Sample(size, slice(at, at + 1), problem.in_order(training, seed)[:size])


def classic(problem: Problem, subject: Vectors | Baseline) -> list[Outcome]:
    examples, layers = problem.examples, count_layers(subject)
    rounds = [(training, scored, list(_samples(problem, training))) for training, scored in _folds(problem)]
    rows = np.sort(np.concatenate([scored for _, scored, _ in rounds]))
    predictions = {size: np.zeros((layers, len(problem.seeds), len(rows)), np.uint8) for size in problem.sizes}
    details: dict[str, np.ndarray] = {}
    if problem.own_data:
        # Each row's probabilities from a probe that never saw it, by which doubtful labels can be found.
        details["probabilities"] = np.zeros((len(rows), examples.classes), np.float32)

    def predict(layer: int, inputs: Inputs, sample: Sample, scored: np.ndarray) -> None:
        known, scores = known_rows(examples, sample.rows), inputs.scores(examples, sample.rows, scored)
        places, exponent = np.searchsorted(rows, scored), choose_exponent(known, scores.held_out)
        predictions[sample.size][layer, sample.seeds][:, places] = classes_of(known, scores.new, exponent)
        if problem.own_data and sample.is_whole and layer == layers - 1:
            log_p = Calibration(known, [scores.held_out]).log_probabilities
            details["probabilities"][places] = np.exp(log_p([scores.new], len(scored)))
            if not problem.cross_validation:
                details["train_probabilities"] = np.exp(log_p([scores.held_out], len(sample.rows))).astype(np.float32)

    def work() -> Iterator[Callable[[], None]]:
        with progress(f"{problem.name}: classic", layers, " layers") as bar:
            for layer, make_inputs in enumerate(layers_of(problem, subject)):
                for training, scored, samples in rounds:
                    inputs = make_inputs(training)
                    yield from (partial(predict, layer, inputs, sample, scored) for sample in samples)
                bar.update()

    # The fit on all training rows outweighs the samples, and if it stands alone it should have every core.
    largest = ridge_bytes(problem, subject, len(rounds[0][0]))
    in_parallel(work(), layers * len(rounds), largest, device_for(problem))
    whole = problem.sizes[-1]
    return [Outcome(size, rows, predictions[size], details=details if size == whole else {}) for size in problem.sizes]
