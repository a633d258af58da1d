"""Every architecture gives the protocol's vectors, and every broken checkpoint is refused."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import bench
from bench.models import frozen
from bench.models import kernels as linear
from bench.models.embedder import CUT, OWN_TOKENS
from bench.models.encoder import Encoder
from bench.models.resolve import resolve_model
from tests import made
from tests.helpers import (
    BROKEN,
    CPU,
    TEXTS,
    as_bin,
    assert_same,
    by_hand,
    change_config,
    change_weights,
    load,
    with_code,
)


@pytest.mark.parametrize("auto", ["AutoModel", "AutoModelForSequenceClassification"])
@pytest.mark.parametrize("kind", made.ARCHITECTURES)
def test_vectors_are_the_mean_of_a_texts_own_tokens(kind, auto):
    folder, is_decoder = made.model_folder(Path("model"), kind, auto=auto), kind in ("gpt2", "llama")
    network = made.network(kind, auto).base_model
    assert_same(bench.embed(folder, TEXTS, "fp32"), by_hand(network, TEXTS, not is_decoder))
    encoder, profile = load(folder)
    assert profile.architecture == (
        "decoder" if is_decoder else "encoder-decoder" if kind in ("t5", "bart") else "encoder"
    )
    assert profile.limit == (None if kind == "t5" else 62 if "roberta" in kind else 64)
    (batch,) = encoder.encode(["w1 " * 400], None, 300)
    assert batch.counts[0, CUT]
    assert len(encoder.tokenize(["w1 " * 400], 300)[0]) == (profile.limit or 300)


@pytest.mark.parametrize(
    ("kind", "options", "layers"),
    [
        ("t5", {"auto": "T5EncoderModel"}, 3),
        ("roberta", {"auto": "AutoModelForMaskedLM"}, 3),
        ("albert", {"inner_group_num": 2}, 5),
        (
            "opt",
            {
                **made.ARCHITECTURES["bert"],
                "ffn_dim": 48,
                "word_embed_proj_dim": 16,
                "do_layer_norm_before": False,
            },
            3,
        ),
    ],
)
def test_unusual_checkpoints_and_hidden_states(kind, options, layers):
    network = made.network(kind, **options)
    vectors = bench.embed(made.model_folder(Path("model"), kind, **options), TEXTS)
    assert len(vectors) == layers
    assert_same(vectors, by_hand(network if kind != "opt" else network.decoder, TEXTS))


@given(
    st.lists(st.lists(st.sampled_from(made.WORDS), max_size=70).map(" ".join), min_size=1, max_size=9),
    st.integers(1, 300),
)
def test_the_token_budget_is_kept_and_changes_vectors_only_by_rounding(tiny, texts, budget):
    encoder = Encoder(made.network(), made.tokenizer(), 64)
    alone = [encoder.pool([row], [2])[0][0] for row in encoder.tokenize(texts, 300)]
    batches = list(encoder.encode(texts, [2], 300, budget))
    assert sorted(at for batch in batches for at in batch.positions) == list(range(len(texts)))
    for batch in batches:
        assert len(batch.positions) == 1 or len(batch.positions) * (batch.counts[:, OWN_TOKENS].max() + 2) <= budget
        assert batch.counts[:, CUT].tolist() == [len(texts[at].split()) > 62 for at in batch.positions]
        np.testing.assert_allclose(batch.vectors[0], [alone[at] for at in batch.positions], atol=1e-5)


@pytest.mark.parametrize("kind", ["bert", "gpt2"])
def test_a_text_without_tokens_gets_the_zero_vector(kind):
    folder = made.model_folder(Path("model"), kind)
    assert not bench.embed(folder, [""]).any()
    assert bench.embed(folder, ["", "w1"]).any(axis=2).tolist() == [[False, True]] * 3


@pytest.fixture
def copy(tiny):
    return Path(shutil.copytree(tiny, "copy"))


@pytest.mark.parametrize("message", BROKEN)
def test_a_broken_model_is_refused(copy, message):
    BROKEN[message](copy)
    with pytest.raises(bench.InputError, match=message):
        bench.embed(copy, TEXTS)
    assert not Path("ran").exists()


def test_what_a_refusal_offers_works(copy, tiny):
    with_code(copy)
    BROKEN["--tokenizer"](copy)
    assert_same(bench.embed(copy, TEXTS, tokenizer=tiny, trust_remote_code=True), bench.embed(tiny, TEXTS))


def test_half_precision_bin_weights_run_in_fp32(copy):
    network = made.network().half()
    as_bin(copy, network.state_dict())
    change_config(copy, dtype="float16")
    assert_same(bench.embed(copy, TEXTS, "fp32"), by_hand(network.float(), TEXTS))


def test_untrained_weights_are_seeded_and_not_the_checkpoints():
    folder = made.model_folder(Path("model"), seed=5)
    first = bench.embed(f"random:{folder}", TEXTS)
    torch.manual_seed(1)
    np.testing.assert_array_equal(bench.embed(f"random:{folder}", TEXTS), first)
    assert np.abs(first - bench.embed(folder, TEXTS)).max() > 0.1


@pytest.mark.parametrize("kind", ["bert", "gpt2", "t5"])
@pytest.mark.parametrize(("kernel", "precision"), [("onednn", "fp32"), ("plain", "bf16"), ("onednn", "bf16")])
def test_each_kernel_gives_the_plain_vectors(kind, kernel, precision):
    if kernel != "plain" and kernel not in linear.measure_kernels(CPU, precision, rows=2):
        pytest.skip(f"this processor has no oneDNN product in {precision}")
    encoder, _ = load(made.model_folder(Path("model"), kind))
    tokens = encoder.tokenize(TEXTS, 300)
    exact = encoder.pool(tokens)
    linear.use_kernel(encoder.network, linear.Kernel(kernel, precision))
    assert_same(encoder.pool(tokens), exact, 2e-5 if precision == "fp32" else 0.1)
    assert precision == "fp32" or not np.array_equal(encoder.pool(tokens)[-1], exact[-1])
    linear.use_kernel(encoder.network, linear.Kernel())
    assert_same(encoder.pool(tokens), exact, 0)


@pytest.mark.parametrize(
    ("rates", "precision", "chosen"),
    [
        ({"plain": 100, "onednn": 103}, "fp32", "plain"),
        ({"plain": 100, "onednn": 120}, "fp32", "onednn"),
        ({"plain": 103, "onednn": 100}, "bf16", "onednn"),
        ({"plain": 120, "onednn": 100}, "bf16", "plain"),
        ({"plain": 100}, "bf16", "plain"),
        ({}, "bf16", "plain"),
    ],
)
def test_only_a_clear_lead_changes_the_kernel(rates, precision, chosen):
    assert linear.choose_kernel(rates, precision).name == chosen


def test_auto_takes_bf16_only_where_it_is_faster_and_close_and_remembers(tiny, copy, monkeypatch):
    def precision(folder):
        return frozen.FrozenModel(resolve_model(str(folder)), CPU, "auto").precision

    assert precision(tiny) == "fp32"
    monkeypatch.setattr(frozen, "bf16_is_faster", lambda _: True)
    assert precision(tiny) == "fp32"
    assert precision(copy) == "bf16"
    # An offset that bf16 cannot hold beside the signal, and that the next layer norm removes.
    change_weights(
        copy,
        lambda all: {
            k: v + 1000 * k.endswith("output.dense.bias") if "output.dense" not in k or "bias" in k else v * 30
            for k, v in all.items()
        },
    )
    assert precision(copy) == "fp32"
    np.testing.assert_array_equal(bench.embed(copy, TEXTS), bench.embed(copy, TEXTS, "fp32"))
    with pytest.raises(bench.InputError, match="use --precision fp32"):
        bench.embed(copy, TEXTS, "bf16")


@pytest.mark.parametrize("kind", made.ARCHITECTURES)
def test_layers_above_the_highest_asked_for_do_not_run(kind):
    encoder, _ = load(made.model_folder(Path("model"), kind))
    tokens, calls = encoder.tokenize(TEXTS, 300), []
    every_layer = encoder.pool(tokens)
    assert_same(encoder.pool(tokens, [0, 1]), every_layer[:2], 0)
    blocks = next(module for module in encoder.network.modules() if isinstance(module, torch.nn.ModuleList))
    for block in blocks:
        block.register_forward_pre_hook(lambda *_: calls.append(1))
    encoder.pool(tokens, [1])
    assert len(calls) == 1


def test_a_batch_of_short_texts_is_capped_in_texts_too(tiny):
    batches = load(tiny)[0].encode(["w1"] * 600, [2], 300, 16384)
    assert [len(batch.positions) for batch in batches] == [256, 256, 88]


def test_out_of_memory_shrinks_the_batch(tiny, capsys):
    encoder, _ = load(tiny)

    def scarce(_, __, inputs):
        if inputs["input_ids"].numel() > 20:
            raise torch.OutOfMemoryError("CUDA out of memory")

    encoder.network.register_forward_pre_hook(scarce, with_kwargs=True)
    assert sum(len(batch.positions) for batch in encoder.encode(TEXTS[:3] * 5, None, 300)) == 15
    assert "Out of memory" in capsys.readouterr().err
    with pytest.raises(bench.BenchError, match="Out of memory on one text"):
        list(encoder.encode(TEXTS, None, 300))
