"""`bench adapt` on tiny models: the architectures and the objective."""

import json
import shutil
from collections import Counter
from itertools import groupby
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

import bench
from bench.adapt import stream as masking
from bench.adapt import training
from bench.adapt.network import load_masked_model
from bench.models.checkpoints import albert_layers
from bench.models.files import count_weights
from bench.models.loading import load_encoder
from bench.models.resolve import resolve_model
from tests import made
from tests.masked_models import difference, masked_model, masking_tokenizer

TEXTS = ["w1 w2 the shop", "we came to w30 and w31 in two days"]


def test_without_a_step_tess_gives_its_parents_vectors(cli, adapt, albert):
    cli(*adapt, "--architecture", "tess", "--steps", "0", "--output", "tess")
    positions = load_file("tess/model.safetensors")["albert.embeddings.position_embeddings.weight"]
    assert np.allclose(bench.embed("tess", TEXTS), bench.embed(albert, TEXTS), atol=1e-6)
    assert torch.equal(positions, positions[:64].repeat(12, 1))


def test_training_keeps_one_attention_block_and_lets_the_rest_differ(cli, adapt):
    found = cli.json(*adapt, "--architecture", "tess", "--steps", "40", "--learning-rate", "0.01", "--output", "tess")
    plain, report = transformers.AutoModel.from_pretrained("tess", output_loading_info=True)
    first, second = albert_layers(plain)
    ours = albert_layers(load_encoder(resolve_model("tess"), torch.device("cpu"), torch.float32)[0].network)
    assert found["held_out_loss_after"] < found["held_out_loss_before"] - 0.1
    assert not report["missing_keys"]
    assert torch.equal(first.attention.query.weight, second.attention.query.weight)
    assert not torch.equal(first.ffn.weight, second.ffn.weight)
    assert ours[0].attention is ours[1].attention
    assert np.allclose(bench.embed((plain, masking_tokenizer()), TEXTS), bench.embed("tess", TEXTS), atol=1e-6)
    assert "40 steps of 8 sequences" in Path("tess/README.md").read_text()


def test_alberts_output_bias_is_used_although_its_checkpoint_also_holds_zeros(albert):
    folder, size = Path(shutil.copytree(albert, "published")), len(made.VOCABULARY) + 1
    biases = {"predictions.bias": torch.ones(size), "predictions.decoder.bias": torch.zeros(size)}
    save_file(load_file(folder / "model.safetensors") | biases, folder / "model.safetensors", {"format": "pt"})
    network, _ = load_masked_model(resolve_model(str(folder)), as_tess=True, device=torch.device("cpu"))
    assert network.predictions.decoder.bias.all()


def test_copies_that_drifted_apart_are_not_tied(cli, adapt):
    cli(*adapt, "--architecture", "tess", "--steps", "0", "--output", "tess")
    plain = transformers.AutoModel.from_pretrained("tess")
    albert_layers(plain)[1].attention.value.weight.data.mul_(9)
    plain.save_pretrained("tess")
    assert np.allclose(bench.embed((plain, masking_tokenizer()), TEXTS), bench.embed("tess", TEXTS), atol=1e-6)


def test_a_tess_can_be_adapted_again_scored_and_fine_tuned(cli, adapt, survey):
    first = cli.json(*adapt, "--architecture", "tess", "--steps", "1", "--output", "tess")
    assert cli.json(*adapt, "--model", "tess", "--steps", "2", "--output", "more")["parameters"] == first["parameters"]
    assert cli.json("run", "--model", "more", *survey, "--protocol", "finetune", "--train-sizes", "16", "--seeds", "0")


@pytest.mark.parametrize("kind", ["bert", "roberta", "deberta-v2"])
def test_any_masked_language_model_goes_on_as_it_is(cli, adapt, kind):
    parent = masked_model(Path(kind), kind)
    cli(*adapt, "--model", parent, "--steps", "3", "--output", "more")
    assert 0 < difference(parent, "more") < 1e-3


@pytest.mark.parametrize("kind", ["deberta", "deberta-v2"])
def test_a_deberta_with_microsofts_head_goes_on_with_that_head(cli, adapt, kind):
    parent = masked_model(Path(kind), kind, legacy=False)
    config = json.loads((parent / "config.json").read_text())
    del config["legacy"]
    (parent / "config.json").write_text(json.dumps(config))
    cli(*adapt, "--model", parent, "--steps", "3", "--output", "more")
    assert "lm_predictions.lm_head.dense.weight" in load_file("more/model.safetensors")
    assert 0 < difference(parent, "more") < 1e-3


def test_berts_pooler_is_kept(cli, adapt):
    parent = masked_model(Path("bert"), "bert", "BertForPreTraining")
    cli(*adapt, "--model", parent, "--steps", "2", "--output", "more")
    before, after = (
        load_file(f"{folder}/model.safetensors")["bert.pooler.dense.weight"] for folder in (parent, "more")
    )
    assert torch.equal(before, after)


def test_the_loss_after_is_measured_in_fp32_as_the_loss_before_is(cli, adapt):
    found = cli.json(*adapt, "--steps", "1", "--learning-rate", "1e-12", "--precision", "bf16", "--output", "out")
    assert found["held_out_loss_after"] == pytest.approx(found["held_out_loss_before"], abs=1e-6)


def test_running_out_of_memory_in_the_test_of_bf16_halves_the_parts(cli, adapt, monkeypatch):
    loss_on = training.loss_on

    def scarce(network, splitter, examples, bf16):
        if bf16 and len(examples) > 4:
            raise torch.OutOfMemoryError
        return loss_on(network, splitter, examples, bf16)

    monkeypatch.setattr(training, "loss_on", scarce)
    done = cli(*adapt, "--steps", "1", "--precision", "bf16", "--max-tokens", "64", "--output", "out", "--json")
    assert "going on with 256 tokens at a time" in done.stderr
    assert json.loads(done.stdout)["precision"] == "bf16"


@pytest.mark.parametrize(
    ("kind", "auto", "options", "message"),
    [
        ("gpt2", "AutoModel", [], "only a masked language model"),
        ("bart", "AutoModel", [], "only a masked language model"),
        ("bert", "AutoModel", [], "not saved as a masked language model"),
        ("bert", "AutoModelForMaskedLM", ["--architecture", "tess"], "starts from an ALBERT"),
    ],
)
def test_other_models_are_refused(cli, adapt, kind, auto, options, message):
    assert message in cli.refuses(
        *adapt, "--model", masked_model(Path("other"), kind, auto), *options, "--output", "out"
    )
    assert not Path("out").exists()


@pytest.mark.parametrize("words", [12, 300])
def test_a_seventh_of_the_tokens_is_masked_in_whole_words(words):
    rng, chosen_tokens, all_tokens, spans = np.random.default_rng(0), 0, 0, Counter()
    for _ in range(60_000 // words):
        sizes = rng.integers(1, 4, words)
        chosen = masking.choose_tokens(np.cumsum(sizes) - sizes, sizes.sum(), rng)
        by_word = [set(word) for word in np.split(chosen, np.cumsum(sizes)[:-1])]
        assert all(len(word) == 1 for word in by_word)
        spans.update(len(list(run)) for word, run in groupby(by_word) if True in word)
        chosen_tokens, all_tokens = chosen_tokens + chosen.sum(), all_tokens + len(chosen)
    assert chosen_tokens / all_tokens == pytest.approx(0.15, abs=0.005)
    assert sorted(spans) == [1, 2, 3]
    if words > 100:
        assert [spans[n] / spans.total() for n in (1, 2, 3)] == pytest.approx([6 / 11, 3 / 11, 2 / 11], abs=0.025)


def test_most_chosen_tokens_become_the_mask_and_no_other_changes():
    ids, vocabulary = np.arange(1000, 6000), masking.Vocabulary(7, np.arange(10, 20), [0], [2])
    example = masking.masked(ids, range(5000), vocabulary, np.random.default_rng(0))
    shown, labels = (np.array(example[name][1:-1]) for name in ("input_ids", "labels"))
    chosen = labels != masking.NOT_PREDICTED
    assert np.array_equal(shown[~chosen], ids[~chosen])
    assert np.array_equal(labels[chosen], ids[chosen])
    assert [np.mean(shown[chosen] == value) for value in (7, ids[chosen])] == pytest.approx([0.8, 0.1], abs=0.04)


@pytest.mark.slow
def test_tess_from_albert_base_has_the_published_size(hub):
    network, _ = load_masked_model(resolve_model("albert/albert-base-v2"), as_tess=True, device=torch.device("cpu"))
    assert round(count_weights(network.base_model) / 1e6, 1) == 63.7
