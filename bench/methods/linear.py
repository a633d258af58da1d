"""The linear probe, version 2 of the protocols: a ridge on normalised vectors, with controls. See docs/protocol.md."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from bench.citations import RIDGE
from bench.methods import costs
from bench.methods.method import Method, Protocol, learning_curves
from bench.protocols.learning import Learner, Subject
from bench.protocols.mdl import cuts
from bench.protocols.metrics import (
    ANSWER_AUC,
    CLASSIFICATION,
    CODELENGTH,
    COMPRESSION,
    Evidence,
    Metric,
    Total,
    label_information,
)
from bench.protocols.problem import Outcome, Problem


def _learner() -> Learner:
    from bench.protocols.linear.learners import ridges

    return ridges


METHOD = Method(
    "linear",
    "linear probe",
    "The classifier was ridge regression, with its penalty chosen by leave-one-out error (Dempster et al., 2024).",
    [RIDGE],
    _learner,
)


def _gain(evidence: Evidence, total: Total) -> np.ndarray:
    """(L₀ − L) / (n·H), where L₀ is the blind code."""
    return total(evidence.beside["blind"] - evidence.by_seed) / label_information(evidence, total)


def _gain_beyond(saved: str, evidence: Evidence, total: Total) -> np.ndarray:
    """(L of a control − L of the control and the model) / (n·H)."""
    return total(evidence.beside[saved]) / label_information(evidence, total)


MDL_GAIN = Metric("mdl_gain", "MDL gain", _gain)
GAINS_BEYOND = tuple(
    Metric(f"mdl_gain_{saved}", heading, partial(_gain_beyond, saved), reads=saved)
    for saved, heading in (
        ("beyond_words", "gain beyond words"),
        ("beyond_surface", "gain beyond surface"),
        ("beyond_control", "gain beyond control"),
    )
)


def _mdl(problem: Problem, subject: Subject) -> list[Outcome]:
    from bench.protocols.linear.mdl import mdl

    return mdl(_learner(), problem, subject)


def _flaw_in_code(evidence: Evidence) -> str | None:
    # A seed's order cannot be known without the texts, so the first block is only counted.
    uniform = np.isclose(evidence.by_seed, math.log2(evidence.classes)) & (evidence.beside["beyond_words"] == 0)
    if (uniform.sum(axis=1) < cuts(len(evidence.labels))[0]).any():
        return "a first block that is not coded uniformly"
    return None


MDL = Protocol(
    METHOD,
    "mdl",
    2,
    _mdl,
    costs.linear_mdl,
    (CODELENGTH, COMPRESSION, MDL_GAIN, *GAINS_BEYOND, ANSWER_AUC),
    MDL_GAIN,
    scored_split="train",
    seeds_are_shared=True,
    find_flaw=_flaw_in_code,
)
PROTOCOLS = (replace(learning_curves(METHOD, version=2), metrics=(*CLASSIFICATION, ANSWER_AUC)), MDL)
