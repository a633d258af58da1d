"""`column:NAME`: guesses at the class that are already in a user's table, or as a control any column at all."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from scipy import sparse

from bench.data.guesses import Column
from bench.models.source import Account, Profile
from bench.protocols.learning import Features, LaterRow, Layer, View
from bench.protocols.linear.baselines import fit_sparse, view_of_numbers
from bench.protocols.linear.inputs import device_for
from bench.protocols.linear.ridge import fit_vectors
from bench.protocols.problem import Problem
from bench.sources.source import Request

DOUBT = 0.3
"""The share of a guess's probability that is spread over all classes, so that a sure guess can be overruled."""


@dataclass(frozen=True)
class ColumnSource:
    """Its own `Subject`, since the values were read with the task's rows."""

    column: Column
    layer_count = 1
    is_whole = False

    def read(self, request: Request) -> tuple["ColumnSource", Account]:
        return self, Account(Profile("vectors", 0, [self.width], None))

    @property
    def width(self) -> int:
        return self.column.values.shape[1]

    def layers(self, problem: Problem) -> Iterator[Layer]:
        values = self.column.values

        def of_later(rows: Sequence[LaterRow]) -> np.ndarray:
            return self.column.of_later([row.values for row in rows])

        def features(probabilities: np.ndarray) -> Features:
            log_p = np.log((1 - DOUBT) * probabilities + DOUBT / self.width)
            inputs = torch.from_numpy(probabilities).float().to(device_for(problem))
            return Features(inputs, log_p - log_p.mean(axis=1, keepdims=True))

        if self.column.kind == "guesses":
            yield lambda _: [View(features(values), fit_vectors, lambda rows: features(of_later(rows)))]
        elif self.column.kind == "numbers":
            yield lambda training: [view_of_numbers(problem, values[:, 0], training, of_later)]
        else:
            rows = np.arange(len(values) + 1)
            one_hot = Features(sparse.csr_matrix((np.ones(len(values), np.float32), values[:, 0].astype(int), rows)))
            yield lambda _: [View(one_hot, partial(fit_sparse, problem), lambda rows: Features(of_later(rows)))]
