"""SocioProbe's own probe, version 1 of the protocols: a small MLP on the vectors as they are."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from bench.citations import SOCIOPROBE
from bench.methods import costs
from bench.methods.method import Method, Protocol
from bench.protocols.classic import classic, cross_validate
from bench.protocols.examples import Trainer
from bench.protocols.learning import Subject
from bench.protocols.mdl import cuts, mdl
from bench.protocols.metrics import (
    CODELENGTH,
    COMPRESSION,
    Evidence,
    Metric,
    Total,
    label_information,
)
from bench.protocols.problem import Outcome, Problem, join_layers

METHOD = Method(
    "mlp",
    "MLP probe",
    "The classifier was a network with two hidden layers of 100 units (Lauscher et al., 2022).",
    [SOCIOPROBE],
)


def _gain(evidence: Evidence, total: Total) -> np.ndarray:
    return 1 - total(evidence.by_seed) / label_information(evidence, total)


MDL_GAIN = Metric("mdl_gain", "MDL gain", _gain, bounds=(-math.inf, 1))


def _classic(learn: Trainer, problem: Problem) -> list[Outcome]:
    method = cross_validate if problem.cross_validation else classic
    return method(learn, problem.examples, problem.seeds, problem.sizes)


def _mdl(learn: Trainer, problem: Problem) -> list[Outcome]:
    return mdl(learn, problem.examples, problem.seeds)


def _on_every_layer(
    method: Callable[[Trainer, Problem], list[Outcome]], problem: Problem, subject: Subject
) -> list[Outcome]:
    from bench.protocols.mlp_inputs import trainers

    return join_layers(method(learn, problem) for learn in trainers(problem, subject))


def _flaw_in_code(evidence: Evidence) -> str | None:
    first_block = evidence.by_seed[:, : cuts(len(evidence.labels))[0]]
    return None if np.allclose(first_block, np.log2(evidence.classes)) else "a first block that is not coded uniformly"


PROTOCOLS = (
    Protocol(METHOD, "classic", 1, partial(_on_every_layer, _classic), costs.mlp_classic),
    Protocol(
        METHOD,
        "mdl",
        1,
        partial(_on_every_layer, _mdl),
        costs.mlp_mdl,
        (CODELENGTH, COMPRESSION, MDL_GAIN),
        MDL_GAIN,
        scored_split="train",
        find_flaw=_flaw_in_code,
    ),
)
