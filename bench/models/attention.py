"""Attention without padding, for the blocks in `unpadded.py`.

A batch's tokens lie end to end in one matrix, and a token's "place" is its row there. Attention takes one span of
equally long texts at a time, and so needs no mask for padding. In a decoder, the tokens with which several texts begin
have one place, and are computed once.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

FEWEST_SHARED_TOKENS = 4
"""Sharing fewer would save less than it costs to give those texts a span of their own."""
LONGEST_BY_PRODUCTS = 512
"""The longest text for which `attend` forms the scores of all pairs of tokens itself. Longer ones take much memory."""
SAFE_TOTALS = (1e-20, 1e20)
"""The range in which a row's sum of exp(score) has neither underflowed nor overflowed."""
TOKENS_AT_ONCE = 32


@dataclass(frozen=True)
class Span:
    """Texts that have one length, and share equally many of their first tokens with other texts."""

    tokens: slice
    """The places of the tokens that they do not share."""
    places: Tensor
    """[text][token]: the place of every token."""
    shared: int

    @property
    def length(self) -> int:
        return self.places.shape[1]

    def own(self, states: Tensor) -> Tensor:
        """Reshapes the tokens that are not shared, from [place][head][dimension] to [text][head][token][dimension]."""
        return states[self.tokens].unflatten(0, (len(self.places), -1)).transpose(1, 2)

    def whole(self, states: Tensor) -> Tensor:
        """Reshapes as `own` does, for every token."""
        return states[self.places].transpose(1, 2) if self.shared else self.own(states)


@dataclass(frozen=True)
class Layout:
    """Where a batch's tokens lie in the matrix."""

    spans: list[Span]
    places: list[Tensor]
    """For each text, the place of each of its tokens."""
    texts: Tensor
    """For each place, the text that it belongs to."""
    positions: Tensor
    """For each place, its position in that text."""


def _common_start(first: np.ndarray, second: np.ndarray) -> int:
    length = min(len(first), len(second))
    return int(np.append(first[:length] != second[:length], True).argmax())


def _shared_with_previous(texts: Sequence[np.ndarray]) -> list[int]:
    """How many first tokens each text takes from the one before it."""
    common = [_common_start(*pair) for pair in pairwise(texts)]
    opening = min(common, default=0)
    if opening < FEWEST_SHARED_TOKENS:
        opening = 0
    return [0] + [count if count >= opening + FEWEST_SHARED_TOKENS else opening for count in common]


def lay_out(texts: Sequence[np.ndarray], is_causal: bool) -> Layout:
    """Lays out texts from their token ids. Only a causal model can share tokens, whose states ignore what follows."""
    shared = _shared_with_previous(texts) if is_causal else [0] * len(texts)

    def shape(text: int) -> tuple[int, int]:
        return len(texts[text]), shared[text]

    order = sorted(range(len(texts)), key=shape)
    own_counts = [len(texts[text]) - shared[text] for text in order]
    starts = dict(zip(order, np.cumsum([0, *own_counts]).tolist(), strict=False))
    places = [torch.zeros(0, dtype=torch.long)]
    for text, ids in enumerate(texts):
        own = starts[text] + torch.arange(len(ids) - shared[text])
        places.append(torch.cat([places[-1][: shared[text]], own]))
    del places[0]

    spans = []
    for (length, shared_tokens), group in groupby(order, shape):
        members = list(group)
        start = starts[members[0]]
        if length > shared_tokens:
            tokens = slice(start, start + len(members) * (length - shared_tokens))
            spans.append(Span(tokens, torch.stack([places[text] for text in members]), shared_tokens))
    positions = torch.cat([torch.arange(shared[text], len(texts[text])) for text in order])
    return Layout(spans, places, torch.from_numpy(np.repeat(order, own_counts)), positions)


def attend(query: Tensor, key: Tensor, value: Tensor, scale: float, bias: Tensor | None, into: Tensor) -> None:
    """Writes softmax(scale·query·keyᵀ + bias)·value. The four tensors are [text][head][token][dimension].

    Several neighbouring heads of the query can share one head of the key and value.
    """
    if query.dtype == torch.bfloat16 and key.shape[2] <= LONGEST_BY_PRODUCTS:
        # PyTorch's own attention is slow in bf16, most of all its softmax over short rows. So the scores are not
        # shifted by each row's largest, which is needed only where a row's total leaves the safe range.
        keys, values = (tensor.flatten(0, 1).contiguous() for tensor in (key, value))
        queries = query.reshape(len(keys), -1, query.shape[3])
        scores = queries.new_empty(*queries.shape[:2], keys.shape[1]).baddbmm_(queries, keys.mT, beta=0, alpha=scale)
        by_head = scores.view(*query.shape[:3], -1)
        if bias is not None:
            by_head += bias
        totals = by_head.exp_().sum(3, keepdim=True)
        least, most = totals.aminmax()
        if SAFE_TOTALS[0] < least.item() and most.item() < SAFE_TOTALS[1]:
            torch.div((scores @ values).view(query.shape), totals, out=into)
            return
    exact = query.float(), key.float(), value.float(), None if bias is None else bias.float()
    into.copy_(scaled_dot_product_attention(*exact, scale=scale, enable_gqa=True))


def window_bias(span: Span, reach_back: int | None, reach_ahead: int, dtype: torch.dtype) -> Tensor | None:
    """[own token][token]: −∞ where a token is out of reach. None if every token is within it."""
    distances = torch.arange(span.length) - torch.arange(span.shared, span.length)[:, None]
    is_hidden = (distances > reach_ahead) | (distances < -(span.length if reach_back is None else reach_back))
    return torch.zeros(is_hidden.shape, dtype=dtype).masked_fill_(is_hidden, -torch.inf) if is_hidden.any() else None


@dataclass(frozen=True)
class RelativePositions:
    """DeBERTa's position table as one block's keys and queries, [row][head][dimension]. No text changes them."""

    keys: Tensor
    queries: Tensor
    table_rows: Tensor
    """The table's row for every distance that a text can have, from the most negative."""

    def bias(self, query: Tensor, key: Tensor) -> Tensor:
        """Returns for tokens i and j at the distance d = i − j: queryᵢ · keys[d] + keyⱼ · queries[d]."""
        length = query.shape[2]
        middle = len(self.table_rows) // 2
        rows = self.table_rows[middle - length + 1 : middle + length]
        bias = query.new_empty(*query.shape[:3], length)
        for tokens, products in _by_distance(query, self.keys[rows.flip(0)]):
            bias[:, :, tokens] = products
        for tokens, products in _by_distance(key, self.queries[rows]):
            bias.mT[:, :, tokens].add_(products)
        return bias


def _by_distance(tokens: Tensor, positions: Tensor) -> Iterator[tuple[slice, Tensor]]:
    """[text][head][a][b]: token a's product with the position that lies b − a places from the middle one.

    It takes a few tokens at a time, since together they need only half of the positions.
    """
    texts, heads, length, _ = tokens.shape
    for start in range(0, length, TOKENS_AT_ONCE):
        end = min(length, start + TOKENS_AT_ONCE)
        needed = positions[length - end : 2 * length - 1 - start]
        products = tokens[:, :, start:end].transpose(0, 1).flatten(1, 2) @ needed.permute(1, 2, 0)
        # Each token's window on its row starts one place further left, which a shorter stride gives without a copy.
        count = end - start
        row = len(needed)
        strides = count * row, products.stride(0), row - 1, 1
        yield slice(start, end), products.as_strided((texts, heads, count, length), strides, count - 1)
