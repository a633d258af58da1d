"""TESS's protocol: the whole model is trained on each sample, and the best of a grid is scored on the test rows."""

import typing

import numpy as np

from bench.citations import TESS
from bench.methods import costs
from bench.methods.method import Method, Protocol
from bench.protocols.metrics import CLASSIFICATION, Metric
from bench.protocols.problem import Outcome, Problem

if typing.TYPE_CHECKING:
    from bench.protocols.finetune import Trial

METHOD = Method(
    "finetune",
    "fine-tuned",
    "The whole model was fine-tuned, with the learning rate and epoch chosen on validation texts (Ge et al.).",
    [TESS],
    trains_model=True,
)
BEST_VALIDATION = Metric("best_validation_macro_f1", "best validation F1", None, bounds=(0, 1))


class Tunable(typing.Protocol):
    def best_trial(self, size: int, seed: int) -> "Trial": ...


def _run(problem: Problem, model: Tunable) -> list[Outcome]:
    outcomes = []
    for size in problem.sizes:
        best = [model.best_trial(size, seed) for seed in problem.seeds]
        predictions = np.array([[trial.test_predictions for trial in best]], dtype=np.uint8)
        validation = {BEST_VALIDATION.name: np.array([[trial.validation_f1 for trial in best]])}
        outcomes.append(Outcome(size, problem.examples.test, predictions, figures=validation))
    return outcomes


PROTOCOLS = (
    Protocol(
        METHOD,
        "finetune",
        1,
        _run,
        costs.fine_tuning,
        (*CLASSIFICATION, BEST_VALIDATION),
        seeds=(0, 1, 2),
        max_tokens=768,
        sizes_stand_alone=True,
    ),
)
