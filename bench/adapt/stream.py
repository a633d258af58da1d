"""From documents to masked sequences, without end and the same on every start."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import count, islice
from typing import Any

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

from bench.adapt.corpus import Survey
from bench.adapt.masking import NOT_PREDICTED, Vocabulary, masked, word_starts_of
from bench.errors import InputError
from bench.models.seen import text_hash

LONGEST_WORD = 16
SHUFFLED_SEQUENCES = 10_000
HELD_OUT_TOKENS = 20_000
Example = dict[str, list[int]]
Piece = tuple[list[int], list[int]]
"""A sequence's tokens, and where its words start."""


class Splitter:
    def __init__(self, tokenizer: Any, max_tokens: int) -> None:
        self.tokenizer, sample = tokenizer, tokenizer("a", return_special_tokens_mask=True)
        own = [at for at, is_special in enumerate(sample["special_tokens_mask"]) if not is_special]
        before, after = sample["input_ids"][: own[0]], sample["input_ids"][own[-1] + 1 :]
        ordinary = np.setdiff1d(np.arange(len(tokenizer)), tokenizer.all_special_ids)
        self.vocabulary = Vocabulary(tokenizer.mask_token_id, ordinary, before, after)
        self._room = max_tokens - len(before) - len(after)
        if self._room < 8:
            raise InputError(f"--max-tokens {max_tokens} leaves too little room for a text.")

    def pieces(self, documents: Sequence[str]) -> dict[str, list[list[int]]]:
        """Each document in pieces of about equal length, cut between words. No token is lost."""
        found: dict[str, list[list[int]]] = {"ids": [], "word_starts": []}
        encoded = self.tokenizer(list(documents), add_special_tokens=False, split_special_tokens=True, verbose=False)
        for number, ids in enumerate(encoded["input_ids"]):
            edges = [*word_starts_of(encoded.word_ids(number), min(LONGEST_WORD, self._room)), len(ids)]
            first = 0
            while (start := edges[first]) < len(ids):
                even_end = start + (len(ids) - start) / -(-(len(ids) - start) // self._room)
                last = min(bisect_left(edges, even_end), bisect_right(edges, start + self._room) - 1)
                found["ids"].append(ids[start : edges[last]])
                found["word_starts"].append([edge - start for edge in edges[first:last]])
                first = last
        return found

    def padded(self, examples: Sequence[Example]) -> dict[str, torch.Tensor]:
        def pad(rows: Iterable[list[int]], value: int) -> torch.Tensor:
            return pad_sequence(list(map(torch.tensor, rows)), batch_first=True, padding_value=value)

        return {
            "input_ids": pad((row["input_ids"] for row in examples), self.tokenizer.pad_token_id or 0),
            "attention_mask": pad(([1] * len(row["input_ids"]) for row in examples), 0),
            "labels": pad((row["labels"] for row in examples), NOT_PREDICTED),
        }


def held_out_examples(splitter: Splitter, survey: Survey) -> list[Example]:
    """Masked alike before and after training, and several times over if they are few."""
    pieces, rng = splitter.pieces(survey.held_out), np.random.default_rng(0)
    order, examples, tokens = rng.permutation(len(pieces["ids"])).tolist(), [], 0
    for at in order * 5:
        examples.append(masked(pieces["ids"][at], pieces["word_starts"][at], splitter.vocabulary, rng))
        tokens += len(pieces["ids"][at])
        if tokens > HELD_OUT_TOKENS:
            break
    return sorted(examples, key=lambda example: len(example["input_ids"]))


class Sequences(torch.utils.data.IterableDataset[Example]):
    def __init__(self, survey: Survey, splitter: Splitter, batch: int, seed: int, done: int) -> None:
        """The first `done` steps' sequences are passed over."""
        self._survey, self._splitter = survey, splitter
        self._batch, self._seed, self._start = batch, seed, done * batch

    def _one_pass(self, rng: np.random.Generator) -> Iterator[Piece]:
        """The documents come in a random order, so that even a short run draws on the whole corpus."""
        documents, highest = self._survey.documents, self._survey.highest_held_out
        shuffled = (documents[number] for number in rng.permutation(len(documents)))
        training = (document for document in shuffled if text_hash(document) > highest)
        while True:
            # A long document's pieces are mixed with those of the others.
            pieces: list[Piece] = []
            while len(pieces) < SHUFFLED_SEQUENCES and (some := list(islice(training, 64))):
                found = self._splitter.pieces(some)
                pieces += zip(found["ids"], found["word_starts"], strict=True)
            if not pieces:
                return
            yield from (pieces[at] for at in rng.permutation(len(pieces)))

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
