"""`bench adapt` on tiny models: the architecture, the objective, and a run that is stopped or shared."""

import io
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections import Counter
from itertools import groupby, islice
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file, save_file

import bench
from bench.adapt import corpus, masking, stream, training
from bench.adapt.network import count_parameters, load_masked_model
from bench.adapt.record import read_record
from bench.adapt.stream import Splitter
from bench.models.loading import load_encoder
from bench.models.resolve import resolve_model
from bench.models.seen import HASH, text_hash
from bench.models.tess import albert_layers
from bench.outputs import claiming
from tests import made

TEXTS = ["w1 w2 the shop", "we came to w30 and w31 in two days"]
NO_DROPOUT = {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0}
# Another process times the real kernels and may choose bf16, whose rounding depends on how a batch is split.
EXACTLY = ["--device", "cpu", "--precision", "fp32"]


@pytest.fixture(scope="module")
def albert(tmp_path_factory):
    return masked_model(tmp_path_factory.mktemp("adapt") / "albert", "albert", "AlbertForPreTraining")


def masked_model(folder, kind, auto="AutoModelForMaskedLM", **options):
    made.network(kind, auto, vocab_size=len(made.VOCABULARY) + 1, **NO_DROPOUT | options).save_pretrained(folder)
    masking_tokenizer().save_pretrained(folder)
    return folder


def masking_tokenizer():
    tokenizer = made.tokenizer()
    tokenizer.add_special_tokens({"mask_token": "<mask>"})
    return tokenizer


@pytest.fixture
def adapt(albert, survey):
    return ["adapt", "--model", albert, "--data", "survey.csv", "--text-column", "text", "--batch-size", "8"]


def difference(first, second):
    weights = [load_file(f"{folder}/model.safetensors") for folder in (first, second)]
    return max(
        float((weights[0][name] - weights[1][name]).abs().max()) for name in weights[0] if "key.bias" not in name
    )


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
    network, _ = load_masked_model(resolve_model(str(folder)), as_tess=True)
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


@given(st.integers(1, 400), st.integers(10, 64))
def test_a_long_document_is_split_and_not_cut(words, limit):
    tokenizer, text = masking_tokenizer(), " ".join((made.WORDS * 7)[:words])
    pieces = Splitter(tokenizer, limit).pieces([text])["ids"]
    assert [token for piece in pieces for token in piece] == tokenizer(text)["input_ids"][1:-1]
    assert max(map(len, pieces)) <= limit - 2


def test_a_folder_of_text_files_is_read_whole_in_blocks(monkeypatch):
    monkeypatch.setattr(corpus, "BLOCK_CHARACTERS", 50)
    texts = {"a.txt": " ".join(made.WORDS), "deep/b.TXT": "\n".join(made.COMMON), ".hidden.txt": "no", "c.png": "no"}
    for name, text in texts.items():
        Path("texts", name).parent.mkdir(exist_ok=True)
        Path("texts", name).write_text(text)
    files = corpus.Corpus([Path("texts")], None, None, "skip")
    assert " ".join(files.documents()).split() == made.WORDS + made.COMMON
    assert max(map(len, files.documents())) <= 50
    assert len(corpus.survey(files, io.BytesIO(), io.BytesIO()).held_out) == 1


def test_files_of_unknown_endings_are_counted_and_not_skipped_unasked(cli, albert):
    Path("speeches").mkdir()
    for name, row in zip(("a.txt", "b.txt", "c.1998", "d.1998", "e.RTF"), made.survey_rows(5)[1:], strict=True):
        Path("speeches", name).write_text(row[1])
    command = ["adapt", "--model", albert, "--data", "speeches", "--steps", "0", "--dry-run", "--output", "out"]
    assert "2 end in '.1998', 1 end in '.rtf'). Pass --other-files" in cli.refuses(*command)
    assert cli.json(*command, "--other-files", "read")["documents"] == 5
    assert cli.json(*command, "--other-files", "skip")["documents"] == 2


def test_each_line_can_be_a_document(cli, albert):
    Path("lines.txt").write_text("".join(f"{row[1]}\n\n" for row in made.survey_rows(40)[1:]))
    command = ["adapt", "--model", albert, "--data", "lines.txt", "--steps", "0", "--dry-run", "--output", "out"]
    assert "--line-by-line" in cli.refuses(*command)
    assert cli.json(*command, "--line-by-line")["documents"] == 40


def test_a_short_run_draws_on_the_whole_corpus(monkeypatch):
    monkeypatch.setattr(stream, "SHUFFLED_SEQUENCES", 50)
    rng = np.random.default_rng(0)
    halves = [[" ".join(rng.choice(words, 8))] for words in (made.WORDS[:30], made.WORDS[30:]) for _ in range(2000)]
    files = corpus.Corpus([made.write_csv(Path("sorted.csv"), [["text"], *halves])], "text", None)
    found = corpus.survey(files, io.BytesIO(), io.BytesIO())
    first = islice(stream.Sequences(found, Splitter(masking_tokenizer(), 32), 8, 0, 0), 200)
    from_first_half = [np.median(example["input_ids"][1:-1]) < made.VOCABULARY.index("w30") for example in first]
    assert np.mean(from_first_half) == pytest.approx(0.5, abs=0.1)


def test_a_score_on_rows_of_the_corpus_is_marked_and_gets_no_verdict(cli, adapt, survey):
    rows = made.survey_rows(60, seed=5)
    for name, test in (("fresh", rows), ("leaky", [*rows, *made.survey_rows(7)[1:]])):
        made.write_csv(Path(f"{name}.csv"), test)
    cli(*adapt, "--steps", "0", "--output", "more")
    run = ["run", "--model", "more", *survey, "--protocol", "classic", "--seeds", "0", "--test-data"]
    compare, mark = ["compare", "more", "baseline:majority"], "adapted on 7 of the test rows"
    assert "adapted on" not in cli(*run, "fresh.csv", "--output", "fresh").output
    assert cli.json(*compare, "--results", "fresh")["significant"]
    assert "no verdict" in cli(*run, "leaky.csv").stdout
    assert not cli.json(*compare)["significant"]
    cli("site", "build")
    for shown in (cli(*compare), cli("export"), cli("export", "--format", "csv"), cli("report")):
        assert mark in shown.stdout
    assert "really beats" not in Path("report/index.html").read_text()
    assert mark in Path("site/index.html").read_text()


def test_the_folder_to_upload_holds_no_hash_of_a_text(cli, adapt, survey):
    cli(*adapt, "--steps", "1", "--output", "more")
    guess = np.array([text_hash(made.survey_rows(1)[1][1])], HASH).tobytes()
    assert not any(guess in file.read_bytes() for file in Path("more").iterdir())
    assert any(guess in file.read_bytes() for file in Path("cache/corpora").iterdir())


def test_a_model_from_another_machine_gets_its_hashes_back_without_training(cli, adapt, survey):
    cli(*adapt, "--steps", "1", "--output", "more")
    shutil.rmtree("cache")
    run = ["run", "--model", "more", *survey, "--protocol", "classic", "--seeds", "0"]
    assert "may hold the test rows" in cli(*run).stdout
    assert not cli.json("compare", "more", "baseline:majority")["significant"]
    (hers := Path("more/checkpoints/checkpoint-5")).mkdir(parents=True)
    assert "Estimated" not in cli(*adapt, "--steps", "1", "--output", "more").stderr
    assert "adapted on 150 of the test rows" in cli(*run).stdout
    assert hers.is_dir()


def test_a_model_of_the_first_format_opens_with_its_hashes(cli, survey):
    folder = made.ROOT / "tests/formats/adapted"
    assert read_record(folder).held_out_loss_after is not None
    assert "adapted on" in cli("run", "--model", folder, *survey, "--protocol", "classic", "--seeds", "0").stdout


@pytest.fixture
def old_bert():
    """With dropout, and with LayerNorms under the names that bert-base-uncased has."""
    folder = masked_model(Path("bert"), "bert", hidden_dropout_prob=0.1)
    weights = load_file(folder / "model.safetensors")
    renamed = {
        name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): weight + 0.3 * ("Norm" in name)
        for name, weight in weights.items()
    }
    save_file(renamed, folder / "model.safetensors", {"format": "pt"})
    return folder


def zeroed(checkpoint):
    file = checkpoint / "model.safetensors"
    save_file({name: 0 * weight for name, weight in load_file(file).items()}, file, {"format": "pt"})


DAMAGE = {
    "none": (lambda checkpoint: None, 12),
    "zeroed weights": (zeroed, 10),
    "no optimiser": (lambda checkpoint: (checkpoint / "optimizer.pt").unlink(), 10),
    "half a seal": (lambda checkpoint: (checkpoint / "whole").write_text("{"), 10),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_stopped_run_goes_on_from_a_sound_checkpoint_to_the_same_weights(cli, adapt, old_bert, monkeypatch, damage):
    command, seal = [*adapt, "--model", old_bert, "--steps", "20", "--learning-rate", "0.01"], training.seal
    cli(*command, "--output", "whole")

    def stopping(folder, step):
        seal(folder, step)
        if step == 12:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(training, "seal", stopping)
        cli(*command, "--output", "stopped", code=1)
    harm, step = DAMAGE[damage]
    harm(Path("stopped/checkpoints/checkpoint-12"))
    assert f"going on from step {step}" in cli(*command, "--output", "stopped").stderr
    assert difference("stopped", "whole") < 1e-6


def test_a_finished_model_that_was_cut_short_is_not_called_done(cli, adapt):
    cli(*adapt, "--steps", "1", "--output", "out")
    os.truncate("out/model.safetensors", 5000)
    assert "model.safetensors has been damaged" in cli.refuses(*adapt, "--steps", "1", "--output", "out")


def test_a_second_run_on_one_folder_is_refused(cli, adapt):
    with claiming(Path("out")):
        assert "Another run is writing out" in cli.refuses(*adapt, "--steps", "1", "--output", "out")


def test_a_folder_that_holds_something_else_is_left_alone(cli, adapt):
    cli(*adapt, "--steps", "1", "--output", "out")
    before = Path("out/model.safetensors").read_bytes()
    assert "differs in its steps" in cli.refuses(*adapt, "--steps", "2", "--output", "out")
    assert "holds something else" in cli.refuses(*adapt, "--steps", "2", "--output", ".")
    assert "Held-out loss" in cli(*adapt, "--steps", "1", "--output", "out").stdout
    assert Path("out/model.safetensors").read_bytes() == before


def test_parts_add_up_to_the_batch(cli, adapt):
    for name, tokens in (("whole", 512), ("parts", 128)):
        cli(*adapt, "--steps", "5", "--learning-rate", "0.01", "--batch-tokens", tokens, "--output", name)
    assert difference("whole", "parts") < 1e-3


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_after_a_kill_the_same_command_gives_the_uninterrupted_result(cli, adapt):
    command = [*map(str, adapt), "--architecture", "tess", "--steps", "100", "--learning-rate", "0.003", *EXACTLY]
    with subprocess.Popen([sys.executable, "-m", "bench", *command, "--output", "killed"]) as process:
        while process.poll() is None and not list(Path().glob("killed/checkpoints/*/whole")):
            time.sleep(0.005)
        process.send_signal(signal.SIGKILL)
    Path("killed/checkpoints/checkpoint-99").mkdir()
    assert "going on from step" in cli(*command, "--output", "killed").stderr
    cli(*command, "--output", "whole")
    assert difference("killed", "whole") < 1e-4


@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")
@pytest.mark.slow
def test_two_processes_give_one_processs_result(cli, adapt):
    command = [*map(str, adapt), "--architecture", "tess", "--steps", "5", "--learning-rate", "0.01", *EXACTLY]
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    torchrun = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    printed = subprocess.check_output(
        [sys.executable, *torchrun, "-m", "bench", *command, "--output", "two", "--json"],
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"},
        timeout=300,
    )
    cli(*command, "--output", "one")
    assert json.loads(printed)["processes"] == 2
    assert difference("one", "two") < 1e-4


@pytest.mark.slow
def test_tess_from_albert_base_has_the_published_size(hub):
    network, _ = load_masked_model(resolve_model("albert/albert-base-v2"), as_tess=True)
    assert round(count_parameters(network) / 1e6, 1) == 63.7
