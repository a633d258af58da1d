"""Classic and MDL probing with the MLP, which reads validation labels, and the inputs that it gets."""

from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from itertools import pairwise

import numpy as np
import torch

from bench.console import progress
from bench.errors import InputError
from bench.probes.baselines import WORDS
from bench.probes.folds import FOLDS, assign_folds, cross_validation_rounds, cuts, full_size
from bench.probes.inputs import ModelVectors
from bench.probes.mlp import class_frequencies, layer_blocks, train_probes
from bench.probes.problem import Examples, Fit, Outcome, Problem, Representation, Trainer

TFIDF_DIMENSIONS = 768


def trainers(problem: Problem, representation: Representation) -> Iterator[Trainer]:
    if not isinstance(representation, ModelVectors):
        yield _tfidf_trainer(problem) if representation is WORDS else class_frequencies
        return
    device = torch.device(problem.device)
    rows, sides = problem.sides.shape
    widths = {layer: width * sides for layer, width in representation.vectors.widths.items()}
    with progress(f"{problem.name}: probing", len(widths), " layers") as bar:
        for block in layer_blocks(list(widths), widths, rows, len(problem.seeds), device):
            features = row_features(problem, representation.vectors.load(block))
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
        weights = words.fit_transform([problem.texts[index] for index in problem.sides[training_rows].ravel()])
    except ValueError as error:
        raise InputError("TF-IDF finds no word of two or more letters in the training texts.") from error
    vectors = words.transform(problem.texts)
    if weights.shape[1] == 1:
        return vectors.toarray()
    return TruncatedSVD(min(TFIDF_DIMENSIONS, *weights.shape), random_state=0).fit(weights).transform(vectors)


def classic(learn: Trainer, examples: Examples, seeds: Sequence[int], sizes: Sequence[int]) -> list[Outcome]:
    outcomes = []
    for size in sizes:
        samples = [examples.sample(size, seed) for seed in seeds]
        log_p = learn(examples, Fit(seeds, samples, examples.validation, examples.test, corpus=examples.train))
        outcomes.append(Outcome(size, examples.test, log_p.argmax(axis=3).astype(np.uint8)))
    return outcomes


def cross_validate(learn: Trainer, examples: Examples, seeds: Sequence[int], sizes: Sequence[int]) -> list[Outcome]:
    """Scores every row by cross-validation. Validation labels count towards the training size."""
    rows = np.arange(len(examples.labels))

    def predictions(size: int, seed: int) -> np.ndarray:
        rounds = cross_validation_rounds(examples, seed)
        parts = []
        for rest, held_out in rounds:
            labelled = rest if size == full_size(len(rows)) else examples.in_hash_order(rest, seed)[:size]
            parts.append(learn(examples, _split_off_validation(examples, seed, labelled, held_out)).argmax(axis=3))
        row_order = np.argsort(np.concatenate([held_out for _, held_out in rounds]))
        return np.concatenate(parts, axis=2)[:, :, row_order].astype(np.uint8)

    return [Outcome(size, rows, np.concatenate([predictions(size, seed) for seed in seeds], axis=1)) for size in sizes]


def _split_off_validation(examples: Examples, seed: int, labelled: np.ndarray, test: np.ndarray) -> Fit:
    """The fold that is nearest to a fifth of the labelled rows validates, and the rest train."""
    folds = assign_folds(examples, labelled, seed)
    numbers, sizes = np.unique(folds, return_counts=True)
    validates = folds == numbers[np.abs(sizes - len(labelled) / FOLDS).argmin()]
    if validates.all():
        validates = np.arange(len(labelled)) % FOLDS == 0
    train = labelled[~validates]
    return Fit([seed], [train], labelled[validates], test, corpus=train)


def mdl(learn: Trainer, examples: Examples, seeds: Sequence[int]) -> list[Outcome]:
    rows = examples.train
    n = len(examples.train)

    blocks = []
    for start, end in pairwise(cuts(n)):
        known = rows[:start]
        block = rows[start:end]
        log_p = learn(examples, Fit(seeds, [known] * len(seeds), examples.validation, block, corpus=rows))
        blocks.append(-log_p[:, :, np.arange(len(block)), examples.labels[block]] / np.log(2))
    first_block = np.full((*blocks[0].shape[:2], cuts(n)[0]), np.log2(examples.classes))
    return [Outcome(n, rows, np.concatenate([first_block, *blocks], axis=2))]
