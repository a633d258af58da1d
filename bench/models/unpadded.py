"""BERT's and DeBERTa's blocks written out for a frozen model on a CPU, where they do no work on padding.

A batch's tokens lie end to end in one matrix. Attention takes one run of equally long texts at a time, and so needs no
mask. `bench.models.frozen` uses this only once it has given the network's own vectors.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from bench.models.linear import DTYPES, KERNELS, Product

TOKENS_AT_ONCE = 32
_BERT = (
    *("attention.self.query", "attention.self.key", "attention.self.value"),
    *("attention.output.dense", "attention.output.LayerNorm", "intermediate.dense", "output.dense", "output.LayerNorm"),
)
_DISTILBERT = (
    *("attention.q_lin", "attention.k_lin", "attention.v_lin"),
    *("attention.out_lin", "sa_layer_norm", "ffn.lin1", "ffn.lin2", "output_layer_norm"),
)
_DEBERTA = (*(f"{name}_proj" for name in _BERT[:3]), *_BERT[3:])
LAYOUTS = {
    **dict.fromkeys(("BertModel", "RobertaModel", "XLMRobertaModel", "CamembertModel"), ("encoder.layer", _BERT)),
    "DistilBertModel": ("transformer.layer", _DISTILBERT),
    "DebertaV2Model": ("encoder.layer", _DEBERTA),
}
"""Where each of transformers' classes keeps its blocks, and what it calls a block's parts."""


def has_known_blocks(network: Any) -> bool:
    kind, config = type(network), network.config
    if kind.__name__ not in LAYOUTS or not kind.__module__.startswith("transformers.models."):
        return False
    if getattr(config, "is_decoder", False) or getattr(config, "hidden_act", "gelu") != "gelu":
        return False
    if kind.__name__ != "DebertaV2Model":
        return True
    is_disentangled = config.relative_attention and set(config.pos_att_type or ()) == {"c2p", "p2c"}
    return is_disentangled and getattr(config, "share_att_key", False) and not getattr(config, "conv_kernel_size", 0)


@dataclass(frozen=True)
class Run:
    """Neighbouring texts of one length."""

    tokens: slice
    length: int
    table_rows: Tensor | None
    """For DeBERTa, the row of its position table for each distance from 1 − length to length − 1."""


@dataclass(frozen=True)
class RelativePositions:
    """DeBERTa's position table as one block's keys and queries, [row][head][dimension]. No text changes them."""

    keys: Tensor
    queries: Tensor

    def attention_bias(self, query: Tensor, key: Tensor, table_rows: Tensor) -> Tensor:
        """For tokens i and j at the distance d = i − j: queryᵢ · keys[d] + keyⱼ · queries[d]."""
        bias = query.new_empty(*query.shape[:3], query.shape[2])
        for tokens, products in _by_distance(query, self.keys[table_rows.flip(0)]):
            bias[:, :, tokens] = products
        for tokens, products in _by_distance(key, self.queries[table_rows]):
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
        count, row = end - start, len(needed)
        strides = count * row, products.stride(0), row - 1, 1
        yield slice(start, end), products.as_strided((texts, heads, count, length), strides, count - 1)


class Block:
    def __init__(self, parts: Sequence[Any], heads: int, table: Tensor | None, kernel: str, precision: str) -> None:
        query, key, value, mix, self._attention_norm, widen, narrow, self._output_norm = parts
        self._heads, self._dtype = heads, DTYPES[precision]

        def product(weight: Tensor, bias: Tensor) -> Product:
            return KERNELS[kernel](weight.detach().to(self._dtype), bias.detach().to(self._dtype))

        self._query_key_value = product(*_joined([query, key, value]))
        self._mix, self._widen, self._narrow = (product(part.weight, part.bias) for part in (mix, widen, narrow))
        # DeBERTa's attention is a sum of three terms, and is scaled down for that.
        self._scale = (query.out_features // heads * (1 if table is None else 3)) ** -0.5
        self._positions = None
        if table is not None:
            keys, queries = (self._scale * part(table).unflatten(1, (heads, -1)) for part in (key, query))
            self._positions = RelativePositions(keys, queries)

    def __call__(self, states: Tensor, runs: Sequence[Run]) -> Tensor:
        projected = self._query_key_value(states.to(self._dtype)).float()
        attended = states.new_empty(len(states), projected.shape[1] // 3, dtype=self._dtype)
        for run in runs:
            context = self._attend(projected[run.tokens], run)
            attended[run.tokens].view(context.shape).copy_(context)
        states = self._attention_norm(self._mix(attended).float().add_(states))
        widened = torch.ops.aten.gelu_(self._widen(states.to(self._dtype)))
        return self._output_norm(self._narrow(widened).float().add_(states))

    def _attend(self, projected: Tensor, run: Run) -> Tensor:
        """[text][token][head][dimension]"""
        by_text = projected.unflatten(0, (-1, run.length)).unflatten(2, (3, self._heads, -1))
        query, key, value = by_text.permute(2, 0, 3, 1, 4)
        bias = None
        if self._positions and run.table_rows is not None:
            bias = self._positions.attention_bias(query, key, run.table_rows)
        return scaled_dot_product_attention(query, key, value, bias, scale=self._scale).transpose(1, 2)


def _joined(layers: Sequence[nn.Linear]) -> tuple[Tensor, Tensor]:
    """One weight and bias that give the layers' outputs side by side. The layers then share that weight's memory."""
    weight = torch.cat([layer.weight for layer in layers])
    for layer, its_rows in zip(layers, weight.chunk(len(layers)), strict=True):
        layer.weight.data = its_rows
    return weight, torch.cat([layer.bias for layer in layers])


class UnpaddedStack:
    @torch.no_grad()
    def __init__(self, network: Any, kernel: str, precision: str) -> None:
        blocks, names = LAYOUTS[type(network).__name__]
        self._embeddings, self._table_rows, table = network.embeddings, None, None
        if names is _DEBERTA:
            table = network.encoder.get_rel_embedding()
            self._table_rows = _table_rows(network, len(table))
        heads = network.config.num_attention_heads
        self._blocks = [
            Block(attrgetter(*names)(block), heads, table, kernel, precision) for block in attrgetter(blocks)(network)
        ]

    def states(self, inputs: dict[str, Tensor]) -> Iterator[Tensor]:
        """[token][dimension] at layer 0, then after each block. Takes the network's own padded inputs."""
        is_token = inputs["attention_mask"].bool()
        states = self._embeddings(**{name: ids for name, ids in inputs.items() if name != "attention_mask"})[is_token]
        yield states
        runs = list(self._runs(is_token.sum(1).tolist()))
        for block in self._blocks:
            states = block(states, runs)
            yield states

    def __len__(self) -> int:
        return len(self._blocks)

    def _runs(self, lengths: Sequence[int]) -> Iterator[Run]:
        start = 0
        for length, texts in groupby(lengths):
            end, rows = start + sum(texts), self._table_rows
            if rows is not None:
                rows = rows[len(rows) // 2 - length + 1 : len(rows) // 2 + length]
            yield Run(slice(start, end), length, rows)
            start = end


def _table_rows(network: Any, table_size: int) -> Tensor:
    """For every distance that a text can have, from the most negative. Far ones share a row."""
    longest_text = torch.empty(network.config.max_position_embeddings, 0)
    (buckets,) = network.encoder.get_rel_pos(longest_text)
    by_distance = torch.cat([buckets[0, 1:].flip(0), buckets[:, 0]])
    return (by_distance + table_size // 2).clamp(0, table_size - 1)
