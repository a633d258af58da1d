"""`asks:MODEL`: the model's own answers to a card's question about the author, under each of its phrasings."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch

from bench.errors import InputError
from bench.models.answers import AnsweringModel
from bench.models.features import cached_vectors
from bench.models.source import Account
from bench.protocols.learning import Features, Layer, View
from bench.protocols.linear.inputs import device_for
from bench.protocols.linear.ridge import fit_vectors
from bench.protocols.problem import Outcome, Problem
from bench.sources.source import Request


@dataclass(frozen=True)
class Answers:
    """A `Subject`. Each phrasing takes the place of a layer, and so gets a probe and a score of its own."""

    log_odds: np.ndarray
    """[phrasing][text]: of the task's second class against its first."""
    is_whole = False
    width = 1

    @property
    def layer_count(self) -> int:
        return len(self.log_odds)

    def layers(self, problem: Problem) -> Iterator[Layer]:
        def refuse(_: object) -> Features:
            raise InputError("A model's answers about authors are for the shipped tasks alone.")

        def views(log_odds: np.ndarray, training: np.ndarray) -> list[View]:
            # Standardised, and not scaled to length 1 as vectors are, which would leave only the sign.
            standard = (log_odds - log_odds[training].mean()) / (log_odds[training].std() or 1)
            return [View(Features(torch.from_numpy(standard[:, None]).to(device_for(problem))), fit_vectors, refuse)]

        for of_texts in self.log_odds:
            yield partial(views, of_texts[problem.sides[:, 0]])

    def as_one_layer(self, problem: Problem, outcome: Outcome) -> Outcome:
        """Puts the phrasings' runs one after another where the seeds are, with the raw answers beside them."""
        raw = np.broadcast_to(self.log_odds[:, None, problem.sides[outcome.rows, 0]], outcome.by_seed.shape)
        shape = (1, -1, len(outcome.rows))
        beside = {name: array.reshape(shape) for name, array in (outcome.beside | {"answer": raw}).items()}
        return replace(outcome, by_seed=outcome.by_seed.reshape(shape), beside=beside)


@dataclass(frozen=True)
class AnswerSource:
    model: AnsweringModel

    def read(self, request: Request) -> tuple[Answers, Account]:
        self.model.phrasings = request.phrasings
        vectors, account = cached_vectors(self.model, request.task, request.texts, "last", request.max_tokens)
        return Answers(vectors.load([0])[0].T), account
