"""`entails:MODEL`: an NLI model reads each text with each of the codebook's descriptions."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from bench.cards.catalog import reference_texts
from bench.models.entailment import EntailmentModel, WithStatement
from bench.models.features import cached_vectors
from bench.models.source import Account
from bench.protocols.learning import Features, LaterRow, Layer, View
from bench.protocols.linear.inputs import Normaliser, device_for, each_text_once
from bench.protocols.linear.likeness import ENTAILMENT
from bench.protocols.linear.ridge import fit_vectors
from bench.protocols.problem import Problem
from bench.sources.source import Request
from bench.sources.vectors import CorpusVectors


@dataclass(frozen=True)
class Entailments:
    """A `Subject`. Its inputs are the pairs' mean states side by side, and its guesses their log odds."""

    pairs: np.ndarray
    """[text][description][dimension], with the log odds last."""
    usual_log_odds: np.ndarray
    """For each description, the mean over the reference texts."""
    is_described: Sequence[bool]
    embedders: Sequence[Callable[[Sequence[str], int], np.ndarray]]
    layer_count = 1
    is_whole = False

    @property
    def width(self) -> int:
        return self.pairs[0].size

    def layers(self, problem: Problem) -> Iterator[Layer]:
        def states(pairs: np.ndarray) -> torch.Tensor:
            return torch.from_numpy(pairs[:, :, :-1].reshape(len(pairs), -1)).to(device_for(problem))

        def views(training: np.ndarray) -> list[View]:
            rows = self.pairs[problem.sides[:, 0]]
            normalise = Normaliser(states(rows[training]))

            def features(pairs: np.ndarray) -> Features:
                guesses = ENTAILMENT.guesses(pairs[:, :, -1] - self.usual_log_odds, self.is_described)
                return Features(normalise(states(pairs)), guesses)

            def later(rows: Sequence[LaterRow]) -> Features:
                texts, sides = each_text_once(rows)
                return features(np.stack([embed(texts, 0) for embed in self.embedders], axis=1)[sides[:, 0]])

            return [View(features(rows), fit_vectors, later)]

        yield views


@dataclass(frozen=True)
class EntailmentSource:
    nli: EntailmentModel

    def read(self, request: Request) -> tuple[Entailments, Account]:
        embedders = [WithStatement(self.nli, text) for text in request.descriptions if text]
        for embedder in embedders:
            embedder.check_fits(request.max_tokens)

        def pairs_of(texts: Sequence[str]) -> tuple[np.ndarray, Sequence[Account]]:
            how = request.task, texts, "last", request.max_tokens, request.in_windows
            vectors, accounts = zip(*(cached_vectors(each, *how) for each in embedders), strict=True)
            return np.stack([its.load([0])[0] for its in vectors], axis=1), accounts

        pairs, accounts = pairs_of(request.texts)
        usual = pairs_of(reference_texts())[0][:, :, -1].mean(axis=0)
        later = [CorpusVectors(embedder, request, [0]) for embedder in embedders]
        most_cut = max(accounts, key=lambda account: (account.counts, account.texts_in_windows))
        account = replace(most_cut, encode_seconds=sum(account.encode_seconds for account in accounts))
        return Entailments(pairs, usual, list(map(bool, request.descriptions)), later), account
