"""The fast path: transformer blocks written out for a frozen model on a CPU, where they do no work on padding.

There are two kinds. BERT's blocks, which DeBERTa's extend, normalise after each step. Llama's and ModernBERT's
normalise before each step, and rotate their queries and keys. A run uses them only if `checks.agreeing_stack` finds
that they give the network's own vectors.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from operator import attrgetter
from typing import Any

import torch
from torch import Tensor, nn

from bench.models.attention import Layout, RelativePositions, Span, attend, lay_out, window_bias
from bench.models.kernels import Kernel

_BERT = (
    *("attention.self.query", "attention.self.key", "attention.self.value"),
    *("attention.output.dense", "attention.output.LayerNorm", "intermediate.dense", "output.dense", "output.LayerNorm"),
)
_DISTILBERT = (
    *("attention.q_lin", "attention.k_lin", "attention.v_lin"),
    *("attention.out_lin", "sa_layer_norm", "ffn.lin1", "ffn.lin2", "output_layer_norm"),
)
_DEBERTA = (*(f"{name}_proj" for name in _BERT[:3]), *_BERT[3:])
BERT_LIKE = {
    **dict.fromkeys(("BertModel", "RobertaModel", "XLMRobertaModel", "CamembertModel"), ("encoder.layer", _BERT)),
    "DistilBertModel": ("transformer.layer", _DISTILBERT),
    "DebertaV2Model": ("encoder.layer", _DEBERTA),
}
"""Where each of transformers' classes keeps its blocks, and what it calls a block's parts."""
LLAMA_LIKE = ("llama", "mistral", "qwen2", "qwen3", "smollm3")


def _side_by_side(layers: Sequence[nn.Linear]) -> tuple[Tensor, Tensor | None]:
    """Joins layers into one weight and bias, whose outputs lie side by side.

    The layers then share that weight's memory.
    """
    weight = torch.cat([layer.weight for layer in layers])
    for layer, its_rows in zip(layers, weight.split([layer.out_features for layer in layers]), strict=True):
        layer.weight.data = its_rows
    return weight, None if layers[0].bias is None else torch.cat([layer.bias for layer in layers])


class BertBlock:
    def __init__(
        self, parts: Sequence[Any], heads: int, kernel: Kernel, positions: tuple[Tensor, Tensor] | None
    ) -> None:
        """`positions` are DeBERTa's table of relative positions, and its row for each distance.

        Among the `parts`, `mix` is attention's output projection, and `widen` and `narrow` are the feed-forward layers.
        """
        query, key, value, mix, self._attention_norm, widen, narrow, self._output_norm = parts
        self._heads = heads
        self._dtype = kernel.dtype
        self._query_key_value = kernel.product(*_side_by_side([query, key, value]))
        self._mix = kernel.product(mix.weight, mix.bias)
        self._widen = kernel.product(widen.weight, widen.bias, "gelu")
        self._narrow = kernel.product(narrow.weight, narrow.bias)
        # DeBERTa's attention is a sum of three terms, and is scaled down for that.
        self._scale = (query.out_features // heads * (3 if positions else 1)) ** -0.5
        self._positions = None
        if positions:
            table, table_rows = positions
            keys, queries = (
                (self._scale * part(table)).unflatten(1, (heads, -1)).to(self._dtype) for part in (key, query)
            )
            self._positions = RelativePositions(keys, queries, table_rows)

    def __call__(self, states: Tensor, spans: Sequence[Span]) -> Tensor:
        projected = self._query_key_value(states.to(self._dtype)).unflatten(1, (3, self._heads, -1))
        attended = torch.empty_like(projected[:, 0])
        for span in spans:
            query, key, value = map(span.own, projected.unbind(1))
            bias = self._positions.bias(query, key) if self._positions else None
            attend(query, key, value, self._scale, bias, into=span.own(attended))
        states = self._attention_norm(self._mix(attended.flatten(1)).float().add_(states))
        return self._output_norm(self._narrow(self._widen(states.to(self._dtype))).float().add_(states))


@dataclass(frozen=True)
class RotaryParts:
    """What Llama's and ModernBERT's blocks have in common, under their different names."""

    attention_norm: nn.Module
    query_key_value: tuple[Tensor, Tensor | None]
    mix: nn.Linear
    feed_forward_norm: nn.Module
    gate: tuple[Tensor, Tensor | None]
    activation: str
    widen: tuple[Tensor, Tensor | None]
    narrow: nn.Linear
    head_norms: Sequence[nn.Module] = ()
    """Qwen3's, for the query and the key."""


class RotaryBlock:
    def __init__(self, parts: RotaryParts, heads: int, kernel: Kernel) -> None:
        self._parts = parts
        self._heads = heads
        self._dtype = kernel.dtype
        self._query_key_value = kernel.product(*parts.query_key_value)
        self._mix = kernel.product(parts.mix.weight, parts.mix.bias)
        self._gate = kernel.product(*parts.gate, parts.activation)
        self._widen = kernel.product(*parts.widen)
        self._narrow = kernel.product(parts.narrow.weight, parts.narrow.bias)

    def __call__(
        self, states: Tensor, spans: Sequence[Span], biases: Sequence[Tensor | None], angles: Sequence[Tensor]
    ) -> Tensor:
        """`angles` are each token's cosines and sines, or none for a block that does not rotate."""
        parts = self._parts
        width = parts.mix.in_features // self._heads
        projected = self._query_key_value(parts.attention_norm(states).to(self._dtype)).unflatten(1, (-1, width))
        key_heads = (projected.shape[1] - self._heads) // 2
        query, key, value = projected.split([self._heads, key_heads, key_heads], dim=1)
        for vectors, norm in zip((query, key), parts.head_norms, strict=False):
            vectors.copy_(norm(vectors.float()))
        if angles:
            _rotate(projected[:, :-key_heads], *angles)
        attended = torch.empty_like(query)
        for span, bias in zip(spans, biases, strict=True):
            attend(span.own(query), span.whole(key), span.whole(value), width**-0.5, bias, into=span.own(attended))
        states = self._mix(attended.flatten(1)).float().add_(states)
        normalised = parts.feed_forward_norm(states).to(self._dtype)
        return self._narrow(self._gate(normalised).mul_(self._widen(normalised))).float().add_(states)


def _rotate(vectors: Tensor, cosines: Tensor, sines: Tensor) -> None:
    """Turns each pair of dimensions, one from each half of a head, by its token's angle."""
    exact = vectors.float()
    first, second = exact.chunk(2, dim=2)
    vectors.copy_(torch.cat([-second, first], dim=2).mul_(sines[0, :, None]).addcmul_(exact, cosines[0, :, None]))


class UnpaddedStack:
    """A network's blocks. Each subclass is for one family of networks."""

    is_causal = False

    @torch.no_grad()
    def __init__(self, network: Any, kernel: Kernel) -> None:
        self._network = network
        self._dtype = kernel.dtype
        self._blocks = [self._block(block, kernel) for block in self._own_blocks()]

    def __len__(self) -> int:
        return len(self._blocks)

    def run(self, inputs: dict[str, Tensor]) -> tuple[list[Tensor], Iterator[Tensor]]:
        """Takes the network's own padded inputs.

        Returns the places of each text's tokens, and the [place][dimension] states at layer 0 and after each block.
        """
        lengths = inputs["attention_mask"].sum(1).tolist()
        layout = lay_out(
            [ids[:length] for ids, length in zip(inputs["input_ids"].numpy(), lengths, strict=True)], self.is_causal
        )
        return layout.places, self._states(inputs, layout)

    def free_original_weights(self) -> None:
        """Empties the network's own linear layers, which this stack has copied. The network can then no longer run."""
        for block in self._own_blocks():
            for module in block.modules():
                if isinstance(module, nn.Linear):
                    module.weight.data = torch.empty(0)

    def _own_blocks(self) -> Sequence[Any]:
        return self._network.layers

    def _block(self, block: Any, kernel: Kernel) -> Any:
        raise NotImplementedError

    def _states(self, inputs: dict[str, Tensor], layout: Layout) -> Iterator[Tensor]:
        raise NotImplementedError


class BertStack(UnpaddedStack):
    def _own_blocks(self) -> Sequence[Any]:
        return attrgetter(BERT_LIKE[type(self._network).__name__][0])(self._network)

    def _block(self, block: Any, kernel: Kernel) -> BertBlock:
        network = self._network
        names = BERT_LIKE[type(network).__name__][1]
        positions = _relative_positions(network) if names is _DEBERTA else None
        return BertBlock(attrgetter(*names)(block), network.config.num_attention_heads, kernel, positions)

    def _states(self, inputs: dict[str, Tensor], layout: Layout) -> Iterator[Tensor]:
        ids = {name: values for name, values in inputs.items() if name != "attention_mask"}
        states = self._network.embeddings(**ids)[layout.texts, layout.positions]
        yield states
        for block in self._blocks:
            states = block(states, layout.spans)
            yield states


def _relative_positions(network: Any) -> tuple[Tensor, Tensor]:
    """Returns DeBERTa's table, and its row for every distance that a text can have. Far distances share a row."""
    table = network.encoder.get_rel_embedding()
    longest_text = torch.empty(network.config.max_position_embeddings, 0)
    (buckets,) = network.encoder.get_rel_pos(longest_text)
    by_distance = torch.cat([buckets[0, 1:].flip(0), buckets[:, 0]])
    return table, (by_distance + len(table) // 2).clamp(0, len(table) - 1)


class LlamaStack(UnpaddedStack):
    is_causal = True

    def _block(self, block: Any, kernel: Kernel) -> RotaryBlock:
        attention = block.self_attn
        mlp = block.mlp
        parts = RotaryParts(
            block.input_layernorm,
            _side_by_side([attention.q_proj, attention.k_proj, attention.v_proj]),
            attention.o_proj,
            block.post_attention_layernorm,
            (mlp.gate_proj.weight, mlp.gate_proj.bias),
            "silu",
            (mlp.up_proj.weight, mlp.up_proj.bias),
            mlp.down_proj,
            (attention.q_norm, attention.k_norm) if hasattr(attention, "q_norm") else (),
        )
        return RotaryBlock(parts, self._network.config.num_attention_heads, kernel)

    def _states(self, inputs: dict[str, Tensor], layout: Layout) -> Iterator[Tensor]:
        network = self._network
        states = network.embed_tokens(inputs["input_ids"][layout.texts, layout.positions])
        angles = network.rotary_emb(states, layout.positions[None])
        biases = cache(lambda reach: [window_bias(span, reach, 0, self._dtype) for span in layout.spans])
        for block, own in zip(self._blocks, network.layers, strict=True):
            yield states
            # Mistral has one window for all its blocks, and Qwen one for each.
            window = getattr(own.self_attn, "sliding_window", getattr(network.config, "sliding_window", None))
            rotates = getattr(own.self_attn, "use_rope", True)
            states = block(states, layout.spans, biases(window and window - 1), angles if rotates else ())
        yield network.norm(states)


class ModernBertStack(UnpaddedStack):
    def _block(self, block: Any, kernel: Kernel) -> RotaryBlock:
        attention = block.attn
        mlp = block.mlp
        biases = (None, None) if mlp.Wi.bias is None else mlp.Wi.bias.chunk(2)
        gate, widen = zip(mlp.Wi.weight.chunk(2), biases, strict=True)
        projection = attention.Wqkv.weight, attention.Wqkv.bias
        parts = RotaryParts(block.attn_norm, projection, attention.Wo, block.mlp_norm, gate, "gelu", widen, mlp.Wo)
        return RotaryBlock(parts, self._network.config.num_attention_heads, kernel)

    def _states(self, inputs: dict[str, Tensor], layout: Layout) -> Iterator[Tensor]:
        network = self._network
        kinds = network.config.layer_types
        reach = network.config.sliding_window
        states = network.embeddings(inputs["input_ids"][layout.texts, layout.positions])
        angles = {kind: network.rotary_emb(states, layout.positions[None], kind) for kind in set(kinds)}
        biases = {
            "sliding_attention": [window_bias(span, reach, reach, self._dtype) for span in layout.spans],
            "full_attention": [None] * len(layout.spans),
        }
        for block, kind in zip(self._blocks, kinds, strict=True):
            yield states
            states = block(states, layout.spans, biases[kind], angles[kind])
        yield network.final_norm(states)


def stack_for(network: Any) -> type[UnpaddedStack] | None:
    """Returns the fast path for a network, or None if its class or config is of a kind that is not written out here."""
    name = type(network).__name__
    config = network.config
    if not type(network).__module__.startswith("transformers.models."):
        return None
    if config.model_type in LLAMA_LIKE:
        return LlamaStack
    if name == "ModernBertModel":
        return ModernBertStack
    if name not in BERT_LIKE or getattr(config, "is_decoder", False) or getattr(config, "hidden_act", "gelu") != "gelu":
        return None
    if name != "DebertaV2Model":
        return BertStack
    is_disentangled = config.relative_attention and set(config.pos_att_type or ()) == {"c2p", "p2c"}
    is_v3 = is_disentangled and getattr(config, "share_att_key", False) and not getattr(config, "conv_kernel_size", 0)
    return BertStack if is_v3 else None
