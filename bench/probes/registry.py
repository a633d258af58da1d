"""Defines the four methods and their protocols, and looks them up by name.

The methods are the linear probe, SocioProbe's MLP, the codebook and TESS's fine-tuning. A protocol imports torch only
when it is run, so stored results can be read without it.
"""

import math
import typing
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np

from bench.citations import RIDGE, SOCIOPROBE, TESS
from bench.errors import InputError, suggestion
from bench.probes import costs
from bench.probes.folds import cuts
from bench.probes.metrics import (
    ANSWER_AUC,
    CLASSIFICATION,
    CODELENGTH,
    COMPRESSION,
    MACRO_F1,
    Evidence,
    Metric,
    Total,
    label_information,
    total_as_is,
)
from bench.probes.problem import Outcome, ProbeClass, Problem, Representation, join_layers

if typing.TYPE_CHECKING:
    from bench.probes.finetune import Trial


SEEDS = (0, 1, 2, 3, 4)
STUDY_METRICS = ("macro_f1", "mdl_gain", "mdl_gain_beyond_words", "mdl_gain_beyond_surface")
"""The metrics that studies draw, which are also those that the wheel keeps of the published board."""


@dataclass(frozen=True, eq=False)
class Method:
    name: str
    """As `--probe` takes it, and as results store it."""
    title: str
    """As a table's heading has it, such as "linear probe"."""
    sentence: str
    """Describes it in a paper's methods section."""
    citations: Sequence[str] = ()
    """BibTeX entries."""
    load_probe: Callable[[], ProbeClass] | None = None
    """Imports its probe class. This waits for a run, since it imports torch."""
    smallest_sample: int = 2
    reads_codebook: bool = False
    trains_model: bool = False
    """Whether it trains the whole model, where a probe reads frozen layers."""

    @property
    def reads_validation(self) -> bool:
        """Whether validation labels come on top of each training size."""
        return self.load_probe is None

    @property
    def reads_whole_models(self) -> bool:
        """Whether it can mix a model's layers. Such a method also reads any source, and can label a corpus."""
        return self.load_probe is not None


@dataclass(frozen=True, eq=False)
class Protocol:
    method: Method
    name: str
    version: int
    run: Callable[[Problem, Any], list[Outcome]]
    """Takes a `Representation`, or a model to train. Imports torch only when called."""
    cost: Callable[[costs.Workload, costs.Machine, costs.Planned], float]
    """About how many seconds `run` takes."""
    metrics: tuple[Metric, ...] = CLASSIFICATION
    headline: Metric = MACRO_F1
    seeds: tuple[int, ...] = SEEDS
    scored_split: Literal["train", "test"] = "test"
    max_tokens: int | None = None
    """Where texts are cut, if not where the card says."""
    seeds_are_shared: bool = False
    """Whether a seed means the same for every model, so that the bootstrap may pair them."""
    sizes_stand_alone: bool = False
    """Whether a run may cover only some of a card's training sizes, and is then official at those."""
    find_flaw: Callable[[Evidence], str | None] = lambda evidence: None
    """What, if anything, shows that evidence from a stranger did not come from this protocol."""

    is_retired: bool = False
    """Whether a later version has replaced it. Its results are still read, and compared among themselves."""

    @property
    def title(self) -> str:
        return self.method.title + (f", earlier version {self.version}" if self.is_retired else "")

    @property
    def probe(self) -> str | None:
        """The method's name, as records give it: None for fine-tuning."""
        return None if self.method.trains_model else self.method.name

    @property
    def has_curve(self) -> bool:
        """Whether it scores several training sizes. A code cannot, since it covers all the training rows."""
        return self.scored_split == "test"

    def metric(self, name: str) -> Metric | None:
        return next((metric for metric in self.metrics if metric.name == name), None)

    def score(self, evidence: Evidence) -> dict[str, np.ndarray]:
        """Returns each seed's value of every metric that the evidence determines."""
        return {
            metric.name: metric.by_seed(evidence, total_as_is)[0]
            for metric in self.metrics
            if metric.compute and metric.reads in (None, *evidence.beside)
        }


def learning_curves(method: Method, version: int = 1) -> Protocol:
    """Makes the `classic` protocol for any method that has a probe class."""

    def run(problem: Problem, representation: Representation) -> list[Outcome]:
        from bench.probes.classic import classic

        assert method.load_probe
        return classic(method.load_probe(), problem, representation)

    return Protocol(method, "classic", version, run, costs.linear_classic, seeds_are_shared=True)


def _linear_probe() -> ProbeClass:
    from bench.probes.linear import LinearProbe

    return LinearProbe


LINEAR = Method(
    "linear",
    "linear probe",
    "The classifier was ridge regression, with its penalty chosen by leave-one-out error (Dempster et al., 2024).",
    [RIDGE],
    _linear_probe,
)


def _linear_gain(evidence: Evidence, total: Total) -> np.ndarray:
    """Returns (L₀ − L) / (n·H), where L₀ is the blind code."""
    return total(evidence.beside["blind"] - evidence.by_seed) / label_information(evidence, total)


def _gain_beyond(saved: str, evidence: Evidence, total: Total) -> np.ndarray:
    """Returns (L of a control − L of the control and the model) / (n·H)."""
    return total(evidence.beside[saved]) / label_information(evidence, total)


LINEAR_GAIN = Metric("mdl_gain", "MDL gain", _linear_gain)
GAINS_BEYOND = tuple(
    Metric(f"mdl_gain_{saved}", heading, partial(_gain_beyond, saved), reads=saved)
    for saved, heading in (
        ("beyond_words", "gain beyond words"),
        ("beyond_surface", "gain beyond surface"),
        ("beyond_control", "gain beyond control"),
    )
)


def _linear_mdl(problem: Problem, representation: Representation) -> list[Outcome]:
    from bench.probes.mdl import mdl

    return mdl(problem, representation)


def _flaw_in_linear_code(evidence: Evidence) -> str | None:
    # A seed's order cannot be known without the texts, so the first block is only counted.
    uniform = np.isclose(evidence.by_seed, math.log2(evidence.classes)) & (evidence.beside["beyond_words"] == 0)
    if (uniform.sum(axis=1) < cuts(len(evidence.labels))[0]).any():
        return "a first block that is not coded uniformly"
    return None


MDL = Protocol(
    LINEAR,
    "mdl",
    2,
    _linear_mdl,
    costs.linear_mdl,
    (CODELENGTH, COMPRESSION, LINEAR_GAIN, *GAINS_BEYOND, ANSWER_AUC),
    LINEAR_GAIN,
    scored_split="train",
    seeds_are_shared=True,
    find_flaw=_flaw_in_linear_code,
)
LINEAR_PROTOCOLS = (replace(learning_curves(LINEAR, version=2), metrics=(*CLASSIFICATION, ANSWER_AUC)), MDL)


MLP = Method(
    "mlp",
    "MLP probe",
    "The classifier was a network with two hidden layers of 100 units (Lauscher et al., 2022).",
    [SOCIOPROBE],
)


def _mlp_gain(evidence: Evidence, total: Total) -> np.ndarray:
    return 1 - total(evidence.by_seed) / label_information(evidence, total)


MLP_GAIN = Metric("mdl_gain", "MDL gain", _mlp_gain, bounds=(-math.inf, 1))


def _mlp_classic(problem: Problem, representation: Representation) -> list[Outcome]:
    from bench.probes.mlp_protocols import classic, cross_validate, trainers

    protocol = cross_validate if problem.cross_validation else classic
    by_block = trainers(problem, representation)
    return join_layers(protocol(train, problem.examples, problem.seeds, problem.sizes) for train in by_block)


def _mlp_mdl(problem: Problem, representation: Representation) -> list[Outcome]:
    from bench.probes.mlp_protocols import mdl, trainers

    return join_layers(mdl(train, problem.examples, problem.seeds) for train in trainers(problem, representation))


def _flaw_in_mlp_code(evidence: Evidence) -> str | None:
    first_block = evidence.by_seed[:, : cuts(len(evidence.labels))[0]]
    return None if np.allclose(first_block, np.log2(evidence.classes)) else "a first block that is not coded uniformly"


MLP_PROTOCOLS = (
    Protocol(MLP, "classic", 1, _mlp_classic, costs.mlp_classic),
    Protocol(
        MLP,
        "mdl",
        1,
        _mlp_mdl,
        costs.mlp_mdl,
        (CODELENGTH, COMPRESSION, MLP_GAIN),
        MLP_GAIN,
        scored_split="train",
        find_flaw=_flaw_in_mlp_code,
    ),
)


def _codebook_probe() -> ProbeClass:
    from bench.probes.codebook import CodebookProbe

    return CodebookProbe


CODEBOOK = Method(
    "codebook",
    "codebook",
    "Each text was scored against a written description of each class. Those scores were combined with ridge "
    "regression on the coded texts (Dempster et al., 2024), with weights fitted on its leave-one-out predictions.",
    [RIDGE],
    _codebook_probe,
    smallest_sample=0,
    reads_codebook=True,
)
# Version 1 measured every guess against the corpus.
CODEBOOK_PROTOCOLS = (
    learning_curves(CODEBOOK, version=2),
    replace(learning_curves(CODEBOOK, version=1), is_retired=True),
)


FINE_TUNING = Method(
    "finetune",
    "fine-tuned",
    "The whole model was fine-tuned, with the learning rate and epoch chosen on validation texts (Ge et al.).",
    [TESS],
    trains_model=True,
)
BEST_VALIDATION = Metric("best_validation_macro_f1", "best validation F1", None, bounds=(0, 1))


class Tunable(typing.Protocol):
    def best_trial(self, size: int, seed: int) -> "Trial": ...


def _fine_tune(problem: Problem, model: Tunable) -> list[Outcome]:
    outcomes = []
    for size in problem.sizes:
        best = [model.best_trial(size, seed) for seed in problem.seeds]
        predictions = np.array([[trial.test_predictions for trial in best]], dtype=np.uint8)
        validation = {BEST_VALIDATION.name: np.array([[trial.validation_f1 for trial in best]])}
        outcomes.append(Outcome(size, problem.examples.test, predictions, figures=validation))
    return outcomes


FINE_TUNING_PROTOCOLS = (
    Protocol(
        FINE_TUNING,
        "finetune",
        1,
        _fine_tune,
        costs.fine_tuning,
        (*CLASSIFICATION, BEST_VALIDATION),
        seeds=(0, 1, 2),
        max_tokens=768,
        sizes_stand_alone=True,
    ),
)


DEFAULT_PROBE = "linear"
BOARD_PROBES = (DEFAULT_PROBE, "mlp")
"""The probes under which the papers' findings are judged."""

PROTOCOLS: list[Protocol] = [*LINEAR_PROTOCOLS, *MLP_PROTOCOLS, *CODEBOOK_PROTOCOLS, *FINE_TUNING_PROTOCOLS]
"""In the order in which they are offered. A protocol's newest version comes first."""


def protocols() -> list[Protocol]:
    """Lists the protocols that can be run."""
    return [protocol for protocol in PROTOCOLS if not protocol.is_retired]


def methods() -> dict[str, Method]:
    return {protocol.method.name: protocol.method for protocol in protocols()}


def probes() -> dict[str, Method]:
    return {name: method for name, method in methods().items() if not method.trains_model}


def protocol_names() -> list[str]:
    return list(dict.fromkeys(protocol.name for protocol in protocols()))


def probing_names(probe: str = DEFAULT_PROBE) -> list[str]:
    """The protocols that a run does unless it names others."""
    return [protocol.name for protocol in protocols() if protocol.probe == probe]


def check_probe(name: str) -> str:
    if name.lower() not in probes():
        raise InputError(f"There is no probe '{name}'; use {' or '.join(probes())}.{suggestion(name, probes())}")
    return name.lower()


def at_version(method: str | None, name: str, version: int) -> Protocol | None:
    """Finds the protocol of a stored result. None for a method or version from a later release."""
    wanted = method, name, version
    return next(
        (candidate for candidate in PROTOCOLS if (candidate.method.name, candidate.name, candidate.version) == wanted),
        None,
    )


def versions_of(protocol: Protocol) -> list[Protocol]:
    """Lists every version of a protocol, the newest first."""
    return [
        candidate for candidate in PROTOCOLS if (candidate.method, candidate.name) == (protocol.method, protocol.name)
    ]


def with_probe(name: str, probe: str) -> Protocol:
    """The protocol of that name under this probe, or the one that needs none."""
    for protocol in protocols():
        if protocol.name == name and protocol.probe in (probe, None):
            return protocol
    names = protocol_names()
    if name in names:
        raise InputError(f"--probe {probe} has no protocol {name}; use --protocol {' or '.join(probing_names(probe))}.")
    raise InputError(f"There is no protocol '{name}'; use {', '.join(names)}.{suggestion(name, names)}")


def giving(metric: str, method: str) -> Protocol | None:
    """Finds the protocol that gives this metric under this method. Where `measuring` would refuse, it returns None."""
    return next(
        (candidate for candidate in protocols() if candidate.method.name == method and candidate.metric(metric)), None
    )


def measuring(metric: str, method: str) -> Protocol:
    """The protocol that gives this metric under this method."""
    if protocol := giving(metric, method):
        return protocol
    others = [name for name in probes() if giving(metric, name)]
    if not others:
        raise InputError(f"There is no metric '{metric}'.{suggestion(metric, comparable_metrics())}")
    raise InputError(f"The method {method} does not give {metric}; run and compare with --probe {others[0]}.")


def selectivity_of(metric: Metric) -> Metric:
    """Makes the metric that is the real labels' score minus that of shuffled labels."""
    return Metric(f"{metric.name}_selectivity", f"{metric.heading} selectivity", None)


def metrics() -> dict[str, Metric]:
    """Lists every metric, in the order of a table's columns."""
    listed = [metric for protocol in protocols() for metric in protocol.metrics]
    listed += [selectivity_of(protocol.headline) for protocol in protocols()]
    return {metric.name: metric for metric in listed}


def comparable_metrics() -> list[str]:
    return [name for name, metric in metrics().items() if metric.compute]
