"""Real models, and real scores against those of a separate plain implementation of the protocol."""

import io
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import bench
from bench.models.checks import SAMPLE_TEXTS
from bench.models.files import local_folder
from bench.models.frozen import FrozenModel
from bench.models.identity import ModelOptions
from bench.models.resolve import resolve_model
from benchmarks.baselines import encode_padded
from tests import made
from tests.made import one

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
COMMIT = "a" * 40


def bench_process(*words, **environment):
    command = [sys.executable, "-m", "bench", *map(str, words)]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("status", "code", "message"),
    [(401, 2, "check the spelling"), (404, 2, "hf auth login"), (500, 1, "Cannot reach")],
)
def test_a_model_that_the_hub_will_not_give_costs_one_line(status, code, message):
    with made.serving(lambda *_: (status, b"{}")) as address:
        done = bench_process("run", "--model", "someone/model", "--task", "agreement", HF_ENDPOINT=address)
    assert (done.returncode, done.stderr.count("\n")) == (code, 1) and message in done.stderr


def test_an_alias_is_recorded_by_its_canonical_id_and_commit_even_offline(monkeypatch):
    from huggingface_hub import constants

    files = [
        {"rfilename": name} for name in ("config.json", "model.safetensors", "pytorch_model.bin", "onnx/config.json")
    ]
    with made.serving(
        lambda *_: (200, json.dumps({"id": "org/alias", "sha": COMMIT, "siblings": files}).encode())
    ) as address:
        monkeypatch.setattr(constants, "ENDPOINT", address)
        online = resolve_model("alias")
    assert (online.id, online.revision, list(dict(online.files))) == (
        "org/alias",
        COMMIT,
        ["config.json", "model.safetensors"],
    )
    assert resolve_model("alias") == resolve_model("org/alias", ModelOptions(COMMIT)) == online


@pytest.mark.slow
def test_the_mlp_probe_agrees_with_the_reference_scores(cli, hub, real_data):
    found = cli.json("run", "--model", MINILM, "--task", "fb-wiki-gender-lite", "--probe", "mlp")
    assert one(found, metric="codelength_bits")["mean"] == pytest.approx(1713.8, rel=0.015)
    assert one(found, metric="macro_f1")["mean"] == pytest.approx(0.7316, abs=0.03)


WORDS = "baseline:tfidf"
# The code length, the gain, the gain beyond words, and macro-F1 by the number of labels.
QUICK_REFERENCES = {
    (MINILM, "fb-wiki-gender-lite"): (1699.9, 0.1429, 0.036, {1981: 0.7121}),
    (WORDS, "bill-similarity-lite"): (270.0, 0.6409, 0, {50: 0.6645, 200: 0.7014, 371: 0.7069}),
    (WORDS, "fomc"): (2332.7, 0.1087, 0, {50: 0.3846, 200: 0.465, 1728: 0.5805}),
}
SLOW_REFERENCES = {
    (WORDS, "fb-wiki-gender-lite"): (1604.9, 0.191, 0, {1981: 0.7958}),
    (WORDS, "trustpilot-age"): (3049.2, 0.1779, 0, {3736: 0.7401}),
    (MINILM, "bill-similarity-lite"): (304.4, 0.5922, 0.0059, {50: 0.6157, 200: 0.6463, 371: 0.6509}),
    (MINILM, "happydb-country"): (1931.8, 0.2274, 0.0551, {4692: 0.7653}),
    (MINILM, "cap-sotu"): (10642.5, 0.4553, None, {50: 0.174, 200: 0.3282, 5134: 0.6232}),
}


@pytest.mark.parametrize(
    ("model", "task"), [*QUICK_REFERENCES, *(pytest.param(*pair, marks=pytest.mark.slow) for pair in SLOW_REFERENCES)]
)
def test_the_linear_probe_agrees_with_the_reference_scores(cli, hub, real_data, model, task):
    bits, gain, beyond_words, curve = (QUICK_REFERENCES | SLOW_REFERENCES)[model, task]
    found = cli.json("run", "--model", model, "--task", task, "--precision", "fp32", "--layers", "last")
    assert one(found, metric="codelength_bits")["mean"] == pytest.approx(bits, rel=0.002)
    assert one(found, metric="mdl_gain")["mean"] == pytest.approx(gain, abs=0.002)
    if beyond_words is not None:
        assert one(found, metric="mdl_gain_beyond_words")["mean"] == pytest.approx(beyond_words, abs=0.002)
    for size, f1 in curve.items():
        assert one(found, metric="macro_f1", train_size=size)["mean"] == pytest.approx(f1, abs=0.01)


def test_a_first_run_shows_a_small_model_beating_word_counts(cli, hub):
    cli("run", "--model", MINILM, "--model", "baseline:tfidf", "--task", "word-kinds")
    assert cli.json("compare", MINILM, "baseline:tfidf")["low"] > 0.3


@pytest.mark.parametrize("downloader", ["sociobench", "transformers"])
def test_a_cached_model_runs_with_no_hub(hub, downloader):
    from transformers import AutoConfig

    local_folder(resolve_model(MINILM))
    if downloader == "transformers":
        # Only its downloads tell the Hub's cache which commit is main; ours note that in our own cache.
        AutoConfig.from_pretrained(MINILM)
        shutil.rmtree("cache")
    with made.serving(None) as closed:
        pass
    quick = ["--task", "agreement", "--protocol", "mdl", "--seeds", "0"]
    done = bench_process("run", "--model", MINILM, *quick, HF_ENDPOINT=closed)
    assert done.returncode == 0 and "MDL gain" in done.stdout, done.stderr


REAL = {
    "FacebookAI/roberta-base": 13,
    "FacebookAI/xlm-roberta-base": 13,
    "google-bert/bert-base-uncased": 13,
    "distilbert/distilbert-base-uncased": 7,
    "albert/albert-base-v2": 13,
    "answerdotai/ModernBERT-base": 23,
    "distilbert/distilgpt2": 7,
    "google-t5/t5-small": 7,
    "facebook/bart-large-mnli": 13,
    "dslim/bert-base-NER": 13,
    "HuggingFaceTB/SmolLM2-135M-Instruct": 31,
}


@pytest.mark.parametrize("name", [MINILM, *(pytest.param(name, marks=pytest.mark.slow) for name in REAL)])
def test_real_models_give_the_plain_methods_vectors(hub, name):
    from transformers import AutoModel, AutoTokenizer

    texts = [*SAMPLE_TEXTS, "A literal </s> or [SEP], and a snowman ☃."]
    vectors = bench.embed(name, texts, "fp32")
    folder = local_folder(resolve_model(name))
    network, tokenizer = (
        AutoModel.from_pretrained(folder, dtype=torch.float32),
        AutoTokenizer.from_pretrained(folder, padding_side="right"),
    )
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    expected = encode_padded(
        network.get_encoder() if network.config.is_encoder_decoder else network, tokenizer, texts, 64
    ).numpy()
    assert len(vectors) == REAL.get(name, 7)
    assert (np.linalg.norm(vectors - expected, axis=2) / np.linalg.norm(expected, axis=2)).max() < 1e-4


@pytest.mark.slow
@pytest.mark.parametrize("memory", ["", "600MB"])
def test_real_deberta_is_right_for_long_texts_in_padded_batches_and_offloaded(hub, monkeypatch, memory):
    from transformers import AutoModel, AutoTokenizer

    name, texts = "MoritzLaurer/deberta-v3-base-zeroshot-v2.0", [" ".join(SAMPLE_TEXTS * 4), *SAMPLE_TEXTS[:2]]
    folder = local_folder(resolve_model(name))
    network, tokenizer = AutoModel.from_pretrained(folder, dtype=torch.float32), AutoTokenizer.from_pretrained(folder)
    expected = encode_padded(network, tokenizer, texts).numpy()
    monkeypatch.setenv("BENCH_MAX_MEMORY", memory)
    encoder = FrozenModel(resolve_model(name), torch.device("cpu"), "fp32").encoder
    assert any(weight.is_meta for weight in encoder.network.parameters()) if memory else encoder.unpadded
    np.testing.assert_allclose(encoder.pool(encoder.tokenize(texts, 300)), expected, atol=1e-3)


@pytest.mark.parametrize(
    ("layers", "width", "words"), [(2, 64, 200), pytest.param(24, 1024, 128_100, marks=pytest.mark.slow)]
)
def test_the_flagships_packaging(cli, layers, width, words):
    """microsoft/deberta-v3-large's config, with fp16 weights in a .bin file and only an spm.model for a tokenizer."""
    import sentencepiece

    folder, rows, pieces = Path("deberta"), made.survey_rows(60), io.BytesIO()
    network = made.network(
        "deberta-v2",
        hidden_size=width,
        num_hidden_layers=layers,
        num_attention_heads=width // 64,
        intermediate_size=4 * width,
        vocab_size=words,
        max_position_embeddings=512,
        position_buckets=256,
        norm_rel_ebd="layer_norm",
        share_att_key=True,
        position_biased_input=False,
        type_vocab_size=0,
        pad_token_id=0,
        layer_norm_eps=1e-7,
        dtype="float16",
    ).half()
    network.config.save_pretrained(folder)
    torch.save(
        {f"deberta.{name}": weight for name, weight in network.state_dict().items()},
        folder / "pytorch_model.bin",
    )
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([*SAMPLE_TEXTS, *(row[1] for row in rows)]),
        model_writer=pieces,
        vocab_size=120,
        hard_vocab_limit=False,
        pad_id=0,
        bos_id=1,
        eos_id=2,
        unk_id=3,
        pad_piece="[PAD]",
        bos_piece="[CLS]",
        eos_piece="[SEP]",
        unk_piece="[UNK]",
        user_defined_symbols=["[MASK]"],
        minloglevel=2,
    )
    (folder / "spm.model").write_bytes(pieces.getvalue())
    (folder / "tokenizer_config.json").write_text('{"do_lower_case": false, "vocab_type": "spm"}')

    ids = sentencepiece.SentencePieceProcessor(model_proto=pieces.getvalue()).encode(rows[1][1])
    with torch.no_grad():
        expected = network.float()(torch.tensor([[1, *ids, 2]])).last_hidden_state[0, 1:-1].mean(0)
    np.testing.assert_allclose(
        bench.embed(folder, [rows[1][1], SAMPLE_TEXTS[-1]], "fp32")[layers, 0], expected, atol=1e-4
    )
    made.write_csv(Path("survey.csv"), rows)
    found = cli.json(
        "run",
        "--model",
        folder,
        "--data",
        "survey.csv",
        "--text-column",
        "text",
        "--label-column",
        "label",
        "--layers",
        "all",
        "--seeds",
        "0",
    )
    assert {record["layer"] for record in found} == {*range(layers + 1), None}
    assert one(found, model="deberta", layer=0, metric="macro_f1")["mean"] > 0.7
