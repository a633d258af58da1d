"""A task's features: encoded through the cache, or fitted by TF-IDF, and combined for pairs."""

from collections.abc import Sequence

import numpy as np

from bench.console import progress
from bench.data.dataset import Dataset
from bench.errors import BenchError, InputError
from bench.models.frozen import FrozenModel

TFIDF_DIMENSIONS = 768


def pair_features(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.concatenate([np.abs(first - second), first * second], axis=-1)


def _row_features(dataset: Dataset, text_vectors: np.ndarray) -> np.ndarray:
    """[layer][row][dimension], from the vectors of `dataset.texts`."""
    if len(dataset.rows[0].texts) == 1 and len(dataset.texts) == len(dataset.rows):
        return text_vectors
    position = {text: at for at, text in enumerate(dataset.texts)}
    sides = np.array([[position[text] for text in row.texts] for row in dataset.rows]).T
    vectors = [text_vectors.take(side, axis=1) for side in sides]
    return vectors[0] if len(sides) == 1 else pair_features(*vectors)


class TaskFeatures:
    def __init__(
        self,
        frozen: FrozenModel,
        dataset: Dataset,
        layers: Sequence[int],
        max_tokens: int,
        budget: int | None,
    ) -> None:
        self._frozen, self._dataset, self._layers, self._budget = frozen, dataset, layers, budget
        self._max_tokens, self.cache = max_tokens, frozen.cache(dataset.texts, max_tokens)

    def encode_missing(self, description: str) -> None:
        missing = self.cache.missing(self._layers)
        if not len(missing):
            return
        texts = [self._dataset.texts[position] for position in missing]
        batches = self._frozen.encoder.encode(texts, self._layers, self._max_tokens, self._budget)
        # Counted in characters: the long texts go first, so a count of texts would overstate the time left.
        with progress(f"{description} {len(texts):,} texts", sum(map(len, texts)), " characters") as bar:
            try:
                for batch in batches:
                    self.cache.add(missing[batch.positions], batch, self._layers)
                    bar.update(sum(len(texts[at]) for at in batch.positions))
            finally:
                self.cache.flush(self._layers)
        self.cache.scan()

    def load(self, layers: Sequence[int]) -> np.ndarray:
        width = self._frozen.profile.widths[layers[0]]
        vectors = np.empty((len(layers), len(self._dataset.texts), width), dtype=np.float32)
        for _ in range(len(layers) + 2):
            if all(map(self.cache.read, layers, vectors)):
                self._check_texts_differ(vectors[-1])
                return _row_features(self._dataset, vectors)
            self.encode_missing("repairing the cache:")
        raise BenchError(f"Features written to {self.cache.folder} do not read back; check that disk.")

    def _check_texts_differ(self, vectors: np.ndarray) -> None:
        if np.allclose(vectors.min(0), vectors.max(0), rtol=1e-6, atol=1e-7):
            raise InputError(
                f"{self._frozen.model.id} gives every text the same vector; check its tokenizer "
                "(--tokenizer) and --max-tokens."
            )


def tfidf_features(dataset: Dataset, training_rows: np.ndarray) -> np.ndarray:
    from sklearn.decomposition import TruncatedSVD
    from sklearn.feature_extraction.text import TfidfVectorizer

    training = [text for row in training_rows for text in dataset.rows[row].texts]
    words = TfidfVectorizer(ngram_range=(1, 2), dtype=np.float32)
    try:
        weights = words.fit_transform(training)
    except ValueError as error:
        raise InputError("TF-IDF finds no word of two or more letters in the training texts.") from error
    vectors = words.transform(dataset.texts)
    if weights.shape[1] > 1:
        reduction = TruncatedSVD(min(TFIDF_DIMENSIONS, *weights.shape), random_state=0).fit(weights)
        return _row_features(dataset, reduction.transform(vectors)[None])
    return _row_features(dataset, vectors.toarray()[None])
