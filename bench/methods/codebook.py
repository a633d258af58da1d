"""The linear probe with a description of each class, which gives labels before any row is coded."""

from dataclasses import replace

from bench.citations import RIDGE
from bench.methods.method import Method, learning_curves
from bench.protocols.learning import Learner


def _learner() -> Learner:
    from bench.protocols.linear.codebook import with_codebook

    return with_codebook


METHOD = Method(
    "codebook",
    "codebook",
    "Each text was scored against a written description of each class. Those scores were combined with ridge "
    "regression on the coded texts (Dempster et al., 2024), with weights fitted on its leave-one-out predictions.",
    [RIDGE],
    _learner,
    smallest_sample=0,
    reads_codebook=True,
)
# Version 1 measured every guess against the corpus.
PROTOCOLS = (learning_curves(METHOD, version=2), replace(learning_curves(METHOD, version=1), is_retired=True))
