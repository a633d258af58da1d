"""A method, and a protocol under it: everything that the rest of the program needs to know about them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from bench.methods import costs
from bench.protocols.learning import Learner, Subject
from bench.protocols.metrics import CLASSIFICATION, MACRO_F1, Evidence, Metric, total_as_is
from bench.protocols.problem import Outcome, Problem

SEEDS = (0, 1, 2, 3, 4)


@dataclass(frozen=True, eq=False)
class Method:
    name: str
    """As `--probe` takes it, and as results store it."""
    title: str
    """As a table's heading has it, such as "linear probe"."""
    sentence: str
    """For a paper's methods section."""
    citations: Sequence[str] = ()
    """BibTeX entries."""
    learner: Callable[[], Learner] | None = None
    """Gives its `Learner`, so that torch is imported only by a run. With one, it can read any source and can label."""
    smallest_sample: int = 2
    reads_codebook: bool = False
    trains_model: bool = False
    """Whether it trains the whole model, where a probe reads frozen layers."""

    @property
    def reads_validation(self) -> bool:
        """Whether validation labels come on top of each training size."""
        return self.learner is None


@dataclass(frozen=True, eq=False)
class Protocol:
    method: Method
    name: str
    version: int
    run: Callable[[Problem, Any], list[Outcome]]
    """Takes a `Subject`, or a model to train. Imports torch only when called."""
    cost: Callable[[costs.Workload, costs.Machine, costs.Planned], float]
    """About how many seconds `run` takes."""
    metrics: tuple[Metric, ...] = CLASSIFICATION
    headline: Metric = MACRO_F1
    seeds: tuple[int, ...] = SEEDS
    scored_split: Literal["train", "test"] = "test"
    max_tokens: int | None = None
    """In place of the card's."""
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
        """Scores on the test rows can be had at several training sizes; a code is over all training rows."""
        return self.scored_split == "test"

    def metric(self, name: str) -> Metric | None:
        return next((metric for metric in self.metrics if metric.name == name), None)

    def score(self, evidence: Evidence) -> dict[str, np.ndarray]:
        """Each seed's value of every metric that the evidence determines."""
        return {
            metric.name: metric.by_seed(evidence, total_as_is)[0]
            for metric in self.metrics
            if metric.compute and metric.reads in (None, *evidence.beside)
        }


def learning_curves(method: Method, version: int = 1) -> Protocol:
    """The `classic` protocol, for any method that has a learner."""

    def run(problem: Problem, subject: Subject) -> list[Outcome]:
        from bench.protocols.linear.classic import classic

        assert method.learner
        return classic(method.learner(), problem, subject)

    return Protocol(method, "classic", version, run, costs.linear_classic, seeds_are_shared=True)
