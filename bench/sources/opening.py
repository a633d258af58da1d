"""The one place that knows which kind of source each model is."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import numpy as np
import torch

from bench.models.answers import AnsweringModel
from bench.models.entailment import EntailmentModel
from bench.models.frozen import FrozenModel
from bench.models.identity import LENGTH, MAJORITY, TFIDF, TYPING, Model
from bench.models.source import Account, Identified, Profile
from bench.protocols.learning import Layer, Subject, View
from bench.protocols.linear import baselines
from bench.protocols.problem import Problem
from bench.sources.answers import AnswerSource
from bench.sources.columns import ColumnSource
from bench.sources.entailment import EntailmentSource
from bench.sources.source import Request, Source
from bench.sources.vectors import VectorSource

BASELINES: dict[str, Subject] = {
    TFIDF: baselines.WORDS,
    TYPING: baselines.TYPING,
    LENGTH: baselines.LENGTH,
    MAJORITY: baselines.NOTHING,
}


@dataclass(frozen=True)
class BaselineSource:
    subject: Subject

    def read(self, request: Request) -> tuple[Subject, Account]:
        subject = self.subject
        if subject is baselines.WORDS and request.descriptions:
            subject = replace(baselines.WORDS, descriptions=request.described_classes)
        return subject, Account(Profile("baseline", 0, [0], None))


@dataclass(frozen=True)
class Joined:
    """A `Subject` of several. The parts' lower layers come one by one, and then all their last layers together."""

    parts: Sequence[Subject]

    @property
    def layer_count(self) -> int:
        return 1 + sum(part.layer_count - 1 for part in self.parts)

    @property
    def is_whole(self) -> bool:
        return any(part.is_whole for part in self.parts)

    @property
    def width(self) -> int | None:
        widths = [part.width for part in self.parts]
        return None if None in widths else max(filter(None, widths))

    def layers(self, problem: Problem) -> Iterator[Layer]:
        def views(layers: Mapping[int, Layer], training: np.ndarray) -> list[View]:
            return [replace(view, source=source) for source, layer in layers.items() for view in layer(training)]

        last_layers = {}
        for source, part in enumerate(self.parts):
            layers = part.layers(problem)
            for layer in islice(layers, part.layer_count - 1):
                yield partial(views, {source: layer})
            last_layers[source] = next(layers)
        yield partial(views, last_layers)


@dataclass(frozen=True)
class JoinedSource:
    parts: Sequence[Source]

    def read(self, request: Request) -> tuple[Subject, Account]:
        subjects, accounts = zip(*(part.read(request) for part in self.parts), strict=True)
        most_cut = max(accounts, key=lambda account: (account.counts, account.texts_in_windows))
        joined = Joined(subjects)
        return joined, replace(
            most_cut,
            profile=Profile("joined", sum(account.profile.parameters for account in accounts), [0], None),
            layers=[None] if joined.is_whole else [0],
            precision=next((account.precision for account in accounts if account.precision != "fp32"), "fp32"),
            encode_seconds=sum(account.encode_seconds for account in accounts),
            texts_in_windows=max(account.texts_in_windows for account in accounts),
        )


def open_embedder(model: Model, device: torch.device, precision: str, batch_tokens: int | None) -> Identified:
    if model.vectors:
        return model.vectors
    if model.pooling == "model":
        from bench.models.sentence import SavedSentenceModel

        return SavedSentenceModel(model, device, precision)
    return FrozenModel(model, device, precision, batch_tokens)


def open_source(model: Model, device: torch.device, precision: str, batch_tokens: int | None) -> Source:
    if model.parts:
        return JoinedSource([open_source(part, device, precision, batch_tokens) for part in model.parts])
    if model.is_baseline:
        return BaselineSource(BASELINES[model.id])
    if model.column:
        return ColumnSource(model.column)
    if model.asks:
        return AnswerSource(AnsweringModel(model, device, precision, batch_tokens))
    if model.entails:
        return EntailmentSource(EntailmentModel(model, device, batch_tokens))
    return VectorSource(open_embedder(model, device, precision, batch_tokens))
