"""The blocks that are written out give plain transformers' vectors, or are not used."""

from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers.models.bert.modeling_bert import BertOutput

import bench
from bench.models import kernels as linear
from bench.models.attention import attend, lay_out
from bench.models.encoder import Encoder
from bench.models.frozen import FrozenModel
from bench.models.kernels import Kernel
from bench.models.loading import load_encoder
from bench.models.resolve import resolve_model
from bench.models.unpadded import BertStack, LlamaStack, stack_for
from tests import made
from tests.helpers import CPU, TEXTS, assert_same, by_hand

# Large weights, so that attention is far from even and a wrong position shows.
SHARP = {"initializer_range": 0.3}
GROUPED = {"num_attention_heads": 4, "num_key_value_heads": 2}
FAMILIES = {
    "bert": {},
    "roberta": {},
    "xlm-roberta": {},
    "distilbert": {},
    "deberta-v2": made.DEBERTA_V3,
    "modernbert": {},
    "llama": GROUPED,
    "mistral": GROUPED | {"sliding_window": 5},
    "qwen2": GROUPED | {"use_sliding_window": True, "sliding_window": 5, "max_window_layers": 1},
    "qwen3": GROUPED | {"head_dim": 16},
    "smollm3": GROUPED | {"no_rope_layer_interval": 2},
}


def opened(folder, precision="fp32"):
    return FrozenModel(resolve_model(str(folder)), CPU, precision).encoder


@pytest.mark.parametrize("kind", FAMILIES)
def test_it_is_used_and_gives_the_networks_vectors(kind):
    folder = made.model_folder(Path("model"), kind, **FAMILIES[kind], **SHARP)
    texts = [*TEXTS, " ".join(made.WORDS), "w1 w7 w3"]
    assert opened(folder).unpadded
    encoder = opened(folder)
    tokens = encoder.tokenize(texts, 300)
    fast = encoder.pool(tokens)
    encoder.unpadded = None
    assert_same(fast, encoder.pool(tokens), 1e-4)
    if kind not in made.LLAMA_LIKE:
        assert_same(bench.embed(folder, texts, "fp32"), by_hand(made.network(kind, **FAMILIES[kind], **SHARP), texts))


@pytest.mark.parametrize("buckets", [256, -1])
def test_deberta_is_right_where_far_positions_share_a_bucket(buckets):
    options = made.DEBERTA_V3 | SHARP | {"max_position_embeddings": 512, "position_buckets": buckets}
    words = np.random.default_rng(0).choice(made.WORDS, 510)
    texts = [" ".join(words[:length]) for length in (510, 298, 257, 129, 31)]
    encoder = opened(made.model_folder(Path("model"), "deberta-v2", **options))
    assert encoder.unpadded
    assert_same(encoder.pool(encoder.tokenize(texts, 512)), by_hand(made.network("deberta-v2", **options), texts))


@given(
    st.lists(st.lists(st.sampled_from(made.WORDS), max_size=70).map(" ".join), min_size=1, max_size=9),
    st.integers(1, 300),
    st.sampled_from(["mean", "first", "last"]),
    st.sampled_from([None, [0], [1], [-1], [0, 2]]),
)
def test_any_batches_on_any_cores_give_each_text_its_own_vector(texts, budget, pooling, layers):
    encoder = Encoder(made.network("deberta-v2", **made.DEBERTA_V3, **SHARP), made.tokenizer(), 64, pooling=pooling)
    alone = np.hstack([encoder.pool([row], layers) for row in encoder.tokenize(texts, 300)])
    encoder.unpadded, threads = BertStack(encoder.network, Kernel()), torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        batches = list(encoder.encode(texts, layers, 300, budget))
        assert torch.get_num_threads() == 3
    finally:
        torch.set_num_threads(threads)
    assert sorted(at for batch in batches for at in batch.positions) == list(range(len(texts)))
    for batch in batches:
        assert_same(batch.vectors, alone[:, batch.positions], 5e-5)


@pytest.mark.parametrize(("kernel", "precision"), [("onednn", "fp32"), ("plain", "bf16"), ("onednn", "bf16")])
@pytest.mark.parametrize("kind", ["deberta-v2", "llama", "modernbert"])
def test_each_kernel_gives_the_plain_vectors(kind, kernel, precision):
    if kernel != "plain" and kernel not in linear.measure_kernels(CPU, precision, rows=2):
        pytest.skip(f"this processor has no oneDNN product in {precision}")
    encoder = Encoder(made.network(kind, **FAMILIES[kind]), made.tokenizer(), 64)
    tokens = encoder.tokenize(TEXTS, 300)
    exact = encoder.pool(tokens)
    encoder.unpadded = stack_for(encoder.network)(encoder.network, Kernel(kernel, precision))
    assert_same(encoder.pool(tokens), exact, 2e-5 if precision == "fp32" else 0.02)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("bert", {"hidden_act": "relu"}),
        ("bert", {"is_decoder": True}),
        ("distilbert", {"activation": "relu"}),
        ("deberta-v2", made.DEBERTA_V3 | {"pos_att_type": ["c2p"]}),
        ("deberta-v2", made.DEBERTA_V3 | {"share_att_key": False}),
        ("deberta-v2", made.DEBERTA_V3 | {"conv_kernel_size": 3}),
    ],
)
def test_it_is_not_used_for_a_config_that_it_does_not_fit(kind, options):
    folder = made.model_folder(Path("model"), kind, **options, **SHARP)
    assert not opened(folder).unpadded
    assert_same(bench.embed(folder, TEXTS, "fp32"), by_hand(made.network(kind, **options, **SHARP), TEXTS))


def test_it_is_not_used_where_transformers_computes_something_else(tiny, monkeypatch):
    monkeypatch.setattr(BertOutput, "forward", lambda self, states, residual: self.dense(states) + 2 * residual)
    assert not opened(tiny).unpadded


def test_fine_tuning_still_reaches_the_position_table():
    folder = made.model_folder(Path("model"), "deberta-v2", **made.DEBERTA_V3, **SHARP)
    encoder, _ = load_encoder(resolve_model(str(folder)), CPU, torch.float32)
    encoder.pooled_states(encoder.tokenize(TEXTS, 300), [-1])[0][:, 0].sum().backward()
    assert encoder.network.encoder.rel_embeddings.weight.grad.any()


@given(
    st.lists(
        st.tuples(st.integers(0, 12), st.lists(st.sampled_from(made.WORDS[:3]), max_size=9)), min_size=1, max_size=8
    )
)
def test_texts_that_begin_alike_share_those_tokens_and_keep_their_own_vectors(openings_and_ends):
    texts = [" ".join([*made.WORDS[:length], *end]) for length, end in openings_and_ends]
    encoder = Encoder(made.network("mistral", **FAMILIES["mistral"], **SHARP), made.tokenizer(bare=True), 64)
    tokens = encoder.tokenize(texts, 64)
    alone = np.hstack([encoder.pool([row]) for row in tokens])
    encoder.unpadded = LlamaStack(encoder.network, Kernel())
    assert_same(encoder.pool(tokens), alone, 1e-4)


def test_shared_tokens_have_one_place():
    opening, first, second = np.arange(10), np.arange(20, 50), np.arange(60, 90)
    texts = [np.array([*opening, *text, ending]) for text in (first, second) for ending in (97, 98, 99)]
    assert len(lay_out(texts, is_causal=True).positions) == 10 + 2 * 30 + 6
    assert len(lay_out(texts, is_causal=False).positions) == 6 * 41


@pytest.mark.parametrize("offset", [0, 200, -200])
def test_attention_in_bf16_is_right_where_its_exponentials_would_overflow_or_vanish(offset):
    query, key, value = torch.randn(3, 2, 4, 9, 16, generator=torch.Generator().manual_seed(0)).bfloat16()
    attended = torch.empty_like(query)
    attend(query, key, value, 0.25, torch.full((9, 9), offset, dtype=torch.bfloat16), into=attended)
    exact = (query.float() @ key.float().mT / 4).softmax(3) @ value.float()
    assert (attended - exact).abs().max() < 0.03


@pytest.mark.skipif(not linear.supports_bf16(CPU), reason="this processor has no bf16")
def test_in_bf16_the_fp32_blocks_are_freed_and_the_vectors_stay_close(tiny):
    exact, lean = (FrozenModel(resolve_model(str(tiny)), CPU, precision).encoder for precision in ("fp32", "bf16"))
    assert exact.network.encoder.layer[0].output.dense.weight.numel()
    assert not lean.network.encoder.layer[0].output.dense.weight.numel()
    tokens = exact.tokenize(TEXTS, 64)
    assert np.allclose(lean.pool(tokens), exact.pool(tokens), atol=0.05)
