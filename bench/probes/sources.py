"""Every kind of source that `--model` can name.

Each turns a task's texts into the `Representation` that a probe reads.

There are a model's vectors, a user's column, a model's answers, an entailment model, the baselines, and several of
these joined. `open_source` is the one place that knows which kind a model is.
"""

import time
import typing
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import islice

import numpy as np
import torch
from scipy import sparse

from bench.console import notice
from bench.errors import BenchError, InputError
from bench.models.answers import AnsweringModel
from bench.models.arrays import KnownByVectors
from bench.models.embedder import CacheableEmbedder, Embedder, EncodingRecord, Profile
from bench.models.entailment import EntailmentModel, WithStatement
from bench.models.features import cached_vectors, fresh_vectors
from bench.models.frozen import FrozenModel
from bench.models.identity import LENGTH, MAJORITY, TFIDF, TYPING, Model
from bench.probes import baselines
from bench.probes.baselines import fit_sparse, view_of_numbers
from bench.probes.codebook import ENTAILMENT
from bench.probes.inputs import ModelVectors, Normaliser
from bench.probes.problem import (
    Features,
    LayerFeatures,
    LayerMaker,
    NewRow,
    Outcome,
    Problem,
    ReadRequest,
    Representation,
    each_text_once,
)
from bench.probes.ridge import device_for, fit_vectors
from bench.storage import cache_folder, cache_path, read_arrays, write_arrays
from bench.tasks.catalog import reference_texts
from bench.tasks.guesses import ColumnValues


class Source(typing.Protocol):
    def read(self, request: ReadRequest) -> tuple[Representation, EncodingRecord]: ...


CORPUS_CACHE_BYTES = 5_000_000_000


class CorpusVectors:
    """Encodes a corpus's texts and caches each batch, so that a second round of labelling encodes nothing.

    When the cache is full, the oldest batches are deleted.
    """

    def __init__(self, embedder: CacheableEmbedder, request: ReadRequest, layers: Sequence[int]) -> None:
        self._embedder = embedder
        self._request = request
        self._layers = layers
        self._started = time.time() - 1
        self._room = 0
        # One pass gives every layer, and the layers are asked for one after another.
        self._of_batch = lru_cache(maxsize=1)(self._cached)

    def __call__(self, texts: Sequence[str], layer: int) -> np.ndarray:
        return self._of_batch(tuple(texts))[f"layer{layer}"]

    def _cached(self, texts: tuple[str, ...]) -> dict[str, np.ndarray]:
        embedder = self._embedder
        request = self._request
        if isinstance(embedder, KnownByVectors):
            # Such a source is not cached, since only its vectors could show that it is the same source next time.
            return self._encode(embedder.uncached, texts)
        key = [embedder.cache_folder(request.max_tokens).name, self._layers, request.in_windows, texts]
        path = cache_path("corpus", key, ".npz")
        if saved := read_arrays(path):
            path.touch()
            return saved
        vectors = self._encode(embedder, texts)
        if self._make_room(sum(layer.nbytes for layer in vectors.values())):
            # A full disk must not stop a run that can do without the cache.
            with suppress(BenchError):
                write_arrays(path, vectors)
        return vectors

    def _encode(self, embedder: Embedder, texts: Sequence[str]) -> dict[str, np.ndarray]:
        vectors, cut = fresh_vectors(embedder, texts, self._layers, self._request.max_tokens, self._request.in_windows)
        if cut:
            notice("Some of the corpus's texts were cut short; without --max-tokens they are read whole.", once=True)
        return {f"layer{layer}": layer_vectors for layer, layer_vectors in zip(self._layers, vectors, strict=True)}

    def _make_room(self, size: int) -> bool:
        """Deletes the oldest batches until `size` bytes fit, and returns whether they do.

        This run's batches stay. Otherwise a very large corpus would push out each batch before the next run read it.
        """
        if self._room < size:
            files = []
            for path in cache_folder("corpus").glob("[0-9a-f]" * 32 + ".npz"):
                with suppress(FileNotFoundError):
                    files.append((path.stat().st_mtime, path.stat().st_size, path))
            self._room = CORPUS_CACHE_BYTES - sum(its_size for _, its_size, _ in files)
            for used, its_size, path in sorted(files):
                if self._room < size and used < self._started:
                    path.unlink(missing_ok=True)
                    self._room += its_size
        self._room -= size
        return self._room >= 0


@dataclass(frozen=True)
class VectorSource:
    embedder: CacheableEmbedder

    def read(self, request: ReadRequest) -> tuple[ModelVectors, EncodingRecord]:
        how = request.layers, request.max_tokens, request.in_windows
        vectors, record = cached_vectors(self.embedder, request.task, request.texts, *how)
        texts = request.codebook_texts
        codebook = cached_vectors(self.embedder, "codebook", texts, *how)[0] if texts else None
        is_described = list(map(bool, request.descriptions))
        later = CorpusVectors(self.embedder, request, list(vectors.widths))
        is_whole = request.layers == "whole" and len(self.embedder.profile.widths) > 1
        representation = ModelVectors(vectors, later, codebook, is_described, is_whole)
        return representation, replace(record, layers=[None]) if is_whole else record


DOUBT = 0.3
"""The share of a guess's probability that is spread over all classes, so that a sure guess can be overruled."""


@dataclass(frozen=True)
class ColumnSource:
    """A column of the user's table. It is its own `Representation`, since its values were read with the task's rows."""

    column: ColumnValues
    layer_count = 1
    is_whole = False

    def read(self, request: ReadRequest) -> tuple["ColumnSource", EncodingRecord]:
        return self, EncodingRecord(Profile("vectors", 0, [self.width], None))

    @property
    def width(self) -> int:
        return self.column.values.shape[1]

    def layers(self, problem: Problem) -> Iterator[LayerMaker]:
        values = self.column.values

        def of_later(rows: Sequence[NewRow]) -> np.ndarray:
            return self.column.of_later([row.values for row in rows])

        def features(probabilities: np.ndarray) -> Features:
            log_p = np.log((1 - DOUBT) * probabilities + DOUBT / self.width)
            inputs = torch.from_numpy(probabilities).float().to(device_for(problem))
            return Features(inputs, log_p - log_p.mean(axis=1, keepdims=True))

        if self.column.kind == "guesses":
            yield lambda _: [LayerFeatures(features(values), fit_vectors, lambda rows: features(of_later(rows)))]
        elif self.column.kind == "numbers":
            yield lambda training: [view_of_numbers(problem, values[:, 0], training, of_later)]
        else:
            rows = np.arange(len(values) + 1)
            one_hot = Features(sparse.csr_matrix((np.ones(len(values), np.float32), values[:, 0].astype(int), rows)))
            yield lambda _: [
                LayerFeatures(one_hot, partial(fit_sparse, problem), lambda rows: Features(of_later(rows)))
            ]


@dataclass(frozen=True)
class Answers:
    """A model's answers, as a `Representation`.

    Each phrasing takes the place of a layer, and gets a score of its own.
    """

    log_odds: np.ndarray
    """[phrasing][text]: of the task's second class against its first."""
    is_whole = False
    width = 1

    @property
    def layer_count(self) -> int:
        return len(self.log_odds)

    def layers(self, problem: Problem) -> Iterator[LayerMaker]:
        def refuse(_: object) -> Features:
            raise InputError("A model's answers about authors are for the shipped tasks alone.")

        def views(log_odds: np.ndarray, training: np.ndarray) -> list[LayerFeatures]:
            # Standardised, and not scaled to length 1 as vectors are, which would leave only the sign.
            standard = (log_odds - log_odds[training].mean()) / (log_odds[training].std() or 1)
            return [
                LayerFeatures(
                    Features(torch.from_numpy(standard[:, None]).to(device_for(problem))), fit_vectors, refuse
                )
            ]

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

    def read(self, request: ReadRequest) -> tuple[Answers, EncodingRecord]:
        self.model.phrasings = request.phrasings
        vectors, record = cached_vectors(self.model, request.task, request.texts, "last", request.max_tokens)
        return Answers(vectors.load([0])[0].T), record


@dataclass(frozen=True)
class Entailments:
    """An entailment model's `Representation`. Its inputs are the pairs' mean states, and its guesses their log odds."""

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

    def layers(self, problem: Problem) -> Iterator[LayerMaker]:
        def states(pairs: np.ndarray) -> torch.Tensor:
            return torch.from_numpy(pairs[:, :, :-1].reshape(len(pairs), -1)).to(device_for(problem))

        def views(training: np.ndarray) -> list[LayerFeatures]:
            rows = self.pairs[problem.sides[:, 0]]
            normalise = Normaliser(states(rows[training]))

            def features(pairs: np.ndarray) -> Features:
                guesses = ENTAILMENT.guesses(pairs[:, :, -1] - self.usual_log_odds, self.is_described)
                return Features(normalise(states(pairs)), guesses)

            def later(rows: Sequence[NewRow]) -> Features:
                texts, sides = each_text_once([row.texts for row in rows])
                return features(np.stack([embed(texts, 0) for embed in self.embedders], axis=1)[sides[:, 0]])

            return [LayerFeatures(features(rows), fit_vectors, later)]

        yield views


@dataclass(frozen=True)
class EntailmentSource:
    nli: EntailmentModel

    def read(self, request: ReadRequest) -> tuple[Entailments, EncodingRecord]:
        embedders = [WithStatement(self.nli, text) for text in request.descriptions if text]
        for embedder in embedders:
            embedder.check_fits(request.max_tokens)

        def pairs_of(texts: Sequence[str]) -> tuple[np.ndarray, Sequence[EncodingRecord]]:
            how = request.task, texts, "last", request.max_tokens, request.in_windows
            vectors, records = zip(*(cached_vectors(embedder, *how) for embedder in embedders), strict=True)
            return np.stack([of_description.load([0])[0] for of_description in vectors], axis=1), records

        pairs, records = pairs_of(request.texts)
        usual = pairs_of(reference_texts())[0][:, :, -1].mean(axis=0)
        later = [CorpusVectors(embedder, request, [0]) for embedder in embedders]
        most_cut = max(records, key=lambda record: (record.counts, record.texts_in_windows))
        record = replace(most_cut, encode_seconds=sum(record.encode_seconds for record in records))
        return Entailments(pairs, usual, list(map(bool, request.descriptions)), later), record


BASELINES: dict[str, Representation] = {
    TFIDF: baselines.WORDS,
    TYPING: baselines.TYPING,
    LENGTH: baselines.LENGTH,
    MAJORITY: baselines.NOTHING,
}


@dataclass(frozen=True)
class BaselineSource:
    representation: Representation

    def read(self, request: ReadRequest) -> tuple[Representation, EncodingRecord]:
        representation = self.representation
        if representation is baselines.WORDS and request.descriptions:
            representation = replace(baselines.WORDS, descriptions=request.described_classes)
        return representation, EncodingRecord(Profile("baseline", 0, [0], None))


@dataclass(frozen=True)
class Joined:
    """Several representations as one. Their lower layers come one by one, and then their last layers together."""

    parts: Sequence[Representation]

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

    def layers(self, problem: Problem) -> Iterator[LayerMaker]:
        def views(layers: Mapping[int, LayerMaker], training: np.ndarray) -> list[LayerFeatures]:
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

    def read(self, request: ReadRequest) -> tuple[Representation, EncodingRecord]:
        representations, records = zip(*(part.read(request) for part in self.parts), strict=True)
        most_cut = max(records, key=lambda record: (record.counts, record.texts_in_windows))
        joined = Joined(representations)
        return joined, replace(
            most_cut,
            profile=Profile("joined", sum(record.profile.parameters for record in records), [0], None),
            layers=[None] if joined.is_whole else [0],
            precision=next((record.precision for record in records if record.precision != "fp32"), "fp32"),
            encode_seconds=sum(record.encode_seconds for record in records),
            texts_in_windows=max(record.texts_in_windows for record in records),
        )


def open_embedder(model: Model, device: torch.device, precision: str, batch_tokens: int | None) -> CacheableEmbedder:
    if model.vectors:
        return model.vectors
    if model.pooling == "model":
        from bench.models.in_memory import SavedSentenceModel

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
