"""Turns documents into masked sequences, without end and in the same order on every start.

15% of the tokens are hidden, in n-grams of whole words with ALBERT's lengths.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count, islice, pairwise
from typing import Any

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

from bench.adapt.corpus import Survey
from bench.errors import InputError
from bench.models.seen import text_hash
from bench.models.tokens import added_tokens

MASKED_SHARE = 0.15
SPAN_WORDS = (1, 2, 3)
SPAN_CHANCES = (6 / 11, 3 / 11, 2 / 11)
"""In proportion to 1/n."""
NOT_PREDICTED = -100


@dataclass(frozen=True)
class Vocabulary:
    mask: int
    ordinary: np.ndarray
    before: Sequence[int]
    """The tokens that the tokenizer puts before a text. `after` has those behind it."""
    after: Sequence[int]


def choose_tokens(word_starts: Sequence[int], tokens: int, rng: np.random.Generator) -> np.ndarray:
    """Marks the tokens to predict. Spans never touch, so none is longer than was drawn."""
    edges = [*word_starts, tokens]
    chosen = np.zeros(tokens, dtype=bool)
    is_free = np.ones(len(word_starts), dtype=bool)
    left = MASKED_SHARE * tokens
    for words in rng.choice(SPAN_WORDS, len(word_starts), p=SPAN_CHANCES):
        words = min(words, len(word_starts))
        places = np.flatnonzero(np.lib.stride_tricks.sliding_window_view(is_free, words).all(axis=1))
        if not len(places):
            continue
        first = rng.choice(places)
        start = edges[first]
        end = edges[first + words]
        # The span that crosses the budget is taken by chance, so that short texts get their share too.
        if rng.random() * (end - start) < left:
            chosen[start:end] = True
            is_free[max(0, first - 1) : first + words + 1] = False
        left -= end - start
        if left <= 0:
            break
    return chosen


def masked(
    ids: Sequence[int], word_starts: Sequence[int], vocabulary: Vocabulary, rng: np.random.Generator
) -> dict[str, list[int]]:
    """Hides the chosen tokens.

    As in BERT, eight in ten chosen tokens become the mask, one a random token, and one stays.
    """
    own = np.array(ids)
    chosen = choose_tokens(word_starts, len(own), rng)
    luck = rng.random(len(own))
    shown = np.where(chosen & (luck < 0.9), rng.choice(vocabulary.ordinary, len(own)), own)
    shown[chosen & (luck < 0.8)] = vocabulary.mask
    before, after = ([NOT_PREDICTED] * len(added) for added in (vocabulary.before, vocabulary.after))
    return {
        "input_ids": [*vocabulary.before, *shown.tolist(), *vocabulary.after],
        "labels": [*before, *np.where(chosen, own, NOT_PREDICTED).tolist(), *after],
    }


def word_starts_of(word_ids: Sequence[int | None], longest: int) -> list[int]:
    """Returns the positions of the tokens that start a word.

    A word of more than `longest` tokens, as a sentence is in a script without spaces, counts token by token.
    """
    starts = [index for index, word in enumerate(word_ids) if index == 0 or word != word_ids[index - 1]]
    words = pairwise([*starts, len(word_ids)])
    return [index for start, end in words for index in (range(start, end) if end - start > longest else [start])]


LONGEST_WORD = 16
SHUFFLED_SEQUENCES = 10_000
HELD_OUT_TOKENS = 20_000
Example = dict[str, list[int]]
Piece = tuple[list[int], list[int]]
"""A sequence's tokens, and where its words start."""


class Splitter:
    def __init__(self, tokenizer: Any, max_tokens: int) -> None:
        self.tokenizer = tokenizer
        before, after = added_tokens(tokenizer)
        ordinary = np.setdiff1d(np.arange(len(tokenizer)), tokenizer.all_special_ids)
        self.vocabulary = Vocabulary(tokenizer.mask_token_id, ordinary, before, after)
        self._room = max_tokens - len(before) - len(after)
        if self._room < 8:
            raise InputError(f"--max-tokens {max_tokens} leaves too little room for a text.")

    def pieces(self, documents: Sequence[str]) -> list[Piece]:
        """Splits each document between words into pieces of about equal length. No token is lost."""
        pieces = []
        encoded = self.tokenizer(list(documents), add_special_tokens=False, split_special_tokens=True, verbose=False)
        for number, ids in enumerate(encoded["input_ids"]):
            edges = [*word_starts_of(encoded.word_ids(number), min(LONGEST_WORD, self._room)), len(ids)]
            first = 0
            while (start := edges[first]) < len(ids):
                even_end = start + (len(ids) - start) / -(-(len(ids) - start) // self._room)
                last = min(bisect_left(edges, even_end), bisect_right(edges, start + self._room) - 1)
                pieces.append((ids[start : edges[last]], [edge - start for edge in edges[first:last]]))
                first = last
        return pieces

    def padded(self, examples: Sequence[Example]) -> dict[str, torch.Tensor]:
        def pad(rows: Iterable[list[int]], value: int) -> torch.Tensor:
            return pad_sequence(list(map(torch.tensor, rows)), batch_first=True, padding_value=value)

        return {
            "input_ids": pad((row["input_ids"] for row in examples), self.tokenizer.pad_token_id or 0),
            "attention_mask": pad(([1] * len(row["input_ids"]) for row in examples), 0),
            "labels": pad((row["labels"] for row in examples), NOT_PREDICTED),
        }


def held_out_examples(splitter: Splitter, survey: Survey) -> list[Example]:
    """Masks the held-out texts, in the same way before and after training, and several times over if they are few."""
    pieces = splitter.pieces(survey.held_out)
    rng = np.random.default_rng(0)
    order = rng.permutation(len(pieces)).tolist()
    examples = []
    tokens = 0
    for index in order * 5:
        ids, word_starts = pieces[index]
        examples.append(masked(ids, word_starts, splitter.vocabulary, rng))
        tokens += len(ids)
        if tokens > HELD_OUT_TOKENS:
            break
    return sorted(examples, key=lambda example: len(example["input_ids"]))


class Sequences(torch.utils.data.IterableDataset[Example]):
    def __init__(self, survey: Survey, splitter: Splitter, batch: int, seed: int, done: int) -> None:
        """Makes an endless stream of masked sequences, which skips those of the first `done` steps."""
        self._survey = survey
        self._splitter = splitter
        self._batch = batch
        self._seed = seed
        self._start = done * batch

    def _one_pass(self, rng: np.random.Generator) -> Iterator[Piece]:
        """Yields the corpus once.

        The documents come in a random order, so that even a short run draws on the whole corpus.
        """
        documents = self._survey.documents
        highest = self._survey.highest_held_out
        shuffled = (documents[number] for number in rng.permutation(len(documents)))
        training = (document for document in shuffled if text_hash(document) > highest)
        while True:
            # A long document's pieces are mixed with those of the others.
            pieces: list[Piece] = []
            while len(pieces) < SHUFFLED_SEQUENCES and (some := list(islice(training, 64))):
                pieces += self._splitter.pieces(some)
            if not pieces:
                return
            yield from (pieces[index] for index in rng.permutation(len(pieces)))

    def _pieces(self) -> Iterator[Piece]:
        for epoch in count():
            remaining = self._one_pass(np.random.default_rng([self._seed, epoch, 1]))
            first = next(remaining, None)
            if first is None:
                raise InputError("The tokenizer finds no token in the corpus.")
            yield first
            yield from remaining

    def __iter__(self) -> Iterator[Example]:
        numbered = islice(enumerate(self._pieces()), self._start, None)
        while True:
            # A step's sequences go in order of length, so that its parts need little padding.
            for number, piece in sorted(islice(numbered, self._batch), key=lambda pair: -len(pair[1][0])):
                rng = np.random.default_rng([self._seed, number])
                yield masked(*piece, self._splitter.vocabulary, rng)
