"""What the MLP probe reads: a block of layers at a time, or TF-IDF reduced to as many dimensions."""

from collections.abc import Iterator
from functools import lru_cache, partial

import numpy as np
import torch

from bench.console import progress
from bench.errors import InputError
from bench.protocols.examples import Examples, Fit, Trainer
from bench.protocols.learning import Subject
from bench.protocols.linear.baselines import WORDS
from bench.protocols.linear.inputs import ModelVectors
from bench.protocols.mlp import class_frequencies, layer_blocks, train_probes
from bench.protocols.problem import Problem

TFIDF_DIMENSIONS = 768


def trainers(problem: Problem, subject: Subject) -> Iterator[Trainer]:
    if not isinstance(subject, ModelVectors):
        yield _tfidf_trainer(problem) if subject is WORDS else class_frequencies
        return
    device, (rows, sides) = torch.device(problem.device), problem.sides.shape
    widths = {layer: width * sides for layer, width in subject.vectors.widths.items()}
    with progress(f"{problem.name}: probing", len(widths), " layers") as bar:
        for block in layer_blocks(list(widths), widths, rows, len(problem.seeds), device):
            features = row_features(problem, subject.vectors.load(block))
            yield partial(train_probes, torch.from_numpy(features).to(device))
            bar.update(len(block))


def row_features(problem: Problem, text_vectors: np.ndarray) -> np.ndarray:
    """[layer][row][dimension]. A pair is |u − v| followed by u ⊙ v."""
    if problem.sides.shape == (len(problem.texts), 1):
        return text_vectors
    vectors = [text_vectors.take(side, axis=1) for side in problem.sides.T]
    if len(vectors) == 1:
        return vectors[0]
    first, second = vectors
    return np.concatenate([np.abs(first - second), first * second], axis=-1)


def _tfidf_trainer(problem: Problem) -> Trainer:
    @lru_cache(maxsize=1)
    def features(corpus: tuple[int, ...]) -> torch.Tensor:
        vectors = row_features(problem, _reduced_tfidf(problem, np.array(corpus))[None])
        return torch.from_numpy(vectors).float().contiguous().to(problem.device)

    def learn(examples: Examples, fit: Fit) -> np.ndarray:
        return train_probes(features(tuple(fit.corpus.tolist())), examples, fit)

    return learn


def _reduced_tfidf(problem: Problem, training_rows: np.ndarray) -> np.ndarray:
    from sklearn.decomposition import TruncatedSVD
    from sklearn.feature_extraction.text import TfidfVectorizer

    words = TfidfVectorizer(ngram_range=(1, 2), dtype=np.float32)
    try:
        weights = words.fit_transform([problem.texts[at] for at in problem.sides[training_rows].ravel()])
    except ValueError as error:
        raise InputError("TF-IDF finds no word of two or more letters in the training texts.") from error
    vectors = words.transform(problem.texts)
    if weights.shape[1] == 1:
        return vectors.toarray()
    return TruncatedSVD(min(TFIDF_DIMENSIONS, *weights.shape), random_state=0).fit(weights).transform(vectors)
