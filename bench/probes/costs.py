"""How long each protocol takes, for the plan. The constants come from `python -m benchmarks.plan`."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bench.models.files import Size
from bench.models.identity import MAJORITY, TFIDF, TYPING
from bench.probes.folds import FOLDS, cuts
from bench.probes.problem import Problem


@dataclass(frozen=True)
class Machine:
    rate: float
    """The speed of its best matrix product, in FLOP/s."""
    threads: int
    is_gpu: bool


@dataclass(frozen=True)
class Workload:
    problem: Problem
    layers: int
    width: int
    baseline: str | None = None
    """The baseline's id, if the source is one."""
    size: Size | None = None
    """The network's size. Only fine-tuning needs this and `tokens`."""
    tokens: np.ndarray = field(default_factory=lambda: np.zeros(1))

    @property
    def sides(self) -> int:
        return self.problem.sides.shape[1]

    @property
    def characters_a_row(self) -> float:
        return self.sides * float(np.mean([len(text) for text in self.problem.texts]))


Planned = set[Any]
"""What earlier jobs of the run will have left in the cache."""


def pass_seconds(size: Size, tokens: np.ndarray, machine: Machine) -> float:
    """Estimates one text's forward pass, on average over these lengths."""
    # Attention's operations count twice, since they run at half the speed.
    flops = tokens.mean() * size.flops_per_token + 8 * np.square(tokens).mean() * size.width * size.layers
    # The narrower a model, the more of its time goes to what lies between its products.
    share_of_peak = size.width / (size.width + (4000 if machine.is_gpu else 170))
    tokenising = 6e-5 + 2e-6 * tokens.mean()
    return float(flops / (machine.rate * share_of_peak) + tokenising)


def _classic_fits(problem: Problem) -> Iterator[tuple[int, int]]:
    """Returns each training size, with the number of fits at it."""
    for size in filter(None, problem.sizes):
        if problem.cross_validation:
            yield size, FOLDS * len(problem.seeds)
        else:
            yield size, 1 if size == problem.sizes[-1] else len(problem.seeds)


def _ridge_seconds(rows: int, width: int, machine: Machine) -> float:
    rank = min(rows, width)
    products = 3.3 * rows * width * rank
    if machine.is_gpu:
        return 0.003 + 1.5e-5 * rank + (products + 20 * rank**3) / machine.rate
    # An eigendecomposition runs far below the product's rate, and gains little from many threads.
    # A large one also outgrows the processor's cache.
    return 0.001 + (products + (14 + rank / 800) * rank**3) / (machine.rate * min(1, 6 / machine.threads))


def _word_ridge_seconds(work: Workload, rows: int, machine: Machine) -> float:
    if work.sides == 2:
        return _ridge_seconds(rows, 8, machine)
    if rows > work.problem.words_are_exact_up_to:
        return 1.2e-6 * rows * work.characters_a_row * (1 + work.problem.examples.classes / 4)
    sparse_work = work.characters_a_row * rows * (2.5e-7 + 1e-10 * rows)
    return 0.005 + sparse_work + _ridge_seconds(rows, rows, machine)


def _counting_seconds(work: Workload) -> float:
    return 1 + 1e-6 * work.characters_a_row * len(work.problem.sides)


def _reading_seconds(work: Workload, folds: int = 1) -> float:
    return (5e-9 + 8e-9 * folds * work.sides**2) * len(work.problem.texts) * work.width


def linear_classic(work: Workload, machine: Machine, planned: Planned) -> float:
    fits = list(_classic_fits(work.problem))
    if work.baseline in (TFIDF, TYPING):
        # A fit on all rows that stands alone has every thread, and uses them badly.
        waste = 0.7 if work.problem.cross_validation else 1.1
        return _counting_seconds(work) + waste * sum(n * _word_ridge_seconds(work, rows, machine) for rows, n in fits)
    ridges = sum(n * _ridge_seconds(rows, work.width * work.sides, machine) for rows, n in fits)
    return work.layers * (ridges + _reading_seconds(work, fits[-1][1]))


def linear_mdl(work: Workload, machine: Machine, planned: Planned) -> float:
    from bench.probes import baselines
    from bench.probes.mdl import blocks_of, cache_paths

    problem = work.problem
    known_row_counts = cuts(len(work.problem.examples.train))[:-1]
    calibration = sum(8e-4 + 3e-7 * rows * problem.examples.classes**1.5 for rows in known_row_counts)
    seconds = 3.0 * len(problem.seeds) * calibration
    # A seed's largest block stands for all of its blocks.
    largest = [block for seed in problem.seeds for block in blocks_of(problem, seed)[:1]]
    for terms in (baselines.WORDS, baselines.TYPING):
        if missing := {path for path in cache_paths(problem, terms, largest) if not path.is_file()} - planned:
            planned.update(missing)
            fits = sum(_word_ridge_seconds(work, rows, machine) for rows in known_row_counts)
            seconds += _counting_seconds(work) + len(missing) * fits
    if work.baseline:
        return seconds
    ridges = sum(_ridge_seconds(rows, work.width * work.sides, machine) for rows in known_row_counts)
    return seconds + work.layers * (len(problem.seeds) * (ridges + 3 * calibration) + _reading_seconds(work))


def _mlp_seconds(work: Workload, rows: int, validation: float, together: int, machine: Machine) -> float:
    """Estimates the time to train `together` probes for each layer, at one training size."""
    width = 768 if work.baseline else work.width
    probes = work.layers * together
    epochs = 16 if rows > 500 else 22
    steps = epochs * (-(-rows // 32) + validation / 100 + 2)
    flops = 32 * 6 * 100 * (width * work.sides + 100)
    launches = 1 if machine.is_gpu else -(-probes // 10)
    return steps * (2.5e-4 * launches + probes * flops / (0.6 * machine.rate))


def _svd_seconds(work: Workload, rows: int, machine: Machine) -> float:
    rank = min(768, rows * work.sides)
    terms = 1.1 * (rows * work.characters_a_row) ** 0.87
    return 0.3 * _counting_seconds(work) + terms * rank * (0.9e-7 + 0.65e-10 * rank)


def mlp_classic(work: Workload, machine: Machine, planned: Planned) -> float:
    problem = work.problem
    seeds = len(work.problem.seeds)
    if work.baseline == MAJORITY:
        return 0.1
    is_words = work.baseline == TFIDF
    if not problem.cross_validation:
        seconds = sum(
            _mlp_seconds(work, size, len(problem.examples.validation), seeds, machine) for size in problem.sizes
        )
        return seconds + (_svd_seconds(work, problem.sizes[-1], machine) if is_words else 0)
    seconds = 0.0
    for size, fits in _classic_fits(problem):
        rows = size * 4 // 5
        seconds += fits * _mlp_seconds(work, rows, size / 5, 1, machine)
        seconds += fits * _svd_seconds(work, rows, machine) if is_words else 0
    return seconds


def mlp_mdl(work: Workload, machine: Machine, planned: Planned) -> float:
    examples = work.problem.examples
    seeds = len(work.problem.seeds)
    if work.baseline == MAJORITY:
        return 0.1
    known_row_counts = cuts(len(examples.train))[:-1]
    seconds = sum(_mlp_seconds(work, rows, len(examples.validation), seeds, machine) for rows in known_row_counts)
    return seconds + (_svd_seconds(work, len(examples.train), machine) if work.baseline else 0)


def fine_tuning(work: Workload, machine: Machine, planned: Planned) -> float:
    from bench.probes.finetune import BATCH_SIZE, EPOCHS, LEARNING_RATES, VALIDATE_AFTER

    assert work.size
    examples = work.problem.examples
    size = work.size
    forward = pass_seconds(size, work.tokens, machine)
    # A training batch is not sorted by length, so it is padded, and each step also updates every parameter.
    update = size.layers * 2.5e-3 if machine.is_gpu else 9e-9 * size.parameters
    step = 4.5 * BATCH_SIZE * forward + update
    checks = forward * (len(VALIDATE_AFTER) * len(examples.validation) + 0.7 * len(examples.test))
    reloading = 0.3 + size.parameters / 1.5e8
    trials = sum(EPOCHS * -(-rows // BATCH_SIZE) * step + checks + reloading for rows in work.problem.sizes)
    return trials * len(work.problem.seeds) * len(LEARNING_RATES)
