"""Models and machines that would give a wrong score, or none, without a word."""

import io
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

import bench
from bench.models import devices
from bench.models import files as fixes
from bench.models.checks import SAMPLE_TEXTS
from bench.models.devices import choose_device
from bench.models.loading import load_tokenizer
from bench.models.resolve import resolve_model
from bench.results.store import load_all
from bench.tasks.catalog import suite_tasks
from tests import made
from tests.stand_ins import COMMIT, Hub

TEXTS = ["w1 w2 w3", "the shop"]


@pytest.mark.parametrize("dtype", [torch.int8, torch.float8_e4m3fn])
@pytest.mark.parametrize("config", [{}, {"quantization_config": {"quant_method": "home-made"}}])
def test_quantised_weights_whose_scales_would_be_dropped_are_refused(tiny, dtype, config):
    folder, name = Path(shutil.copytree(tiny, "quantised")), "encoder.layer.0.output.dense.weight"
    weights = load_file(folder / "model.safetensors")
    weights |= {name: (weights[name] * 1000).to(dtype), f"{name}_scale": torch.tensor(1e-3)}
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    (folder / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | config))
    with pytest.raises(bench.InputError, match="quantised"):
        bench.embed(folder, TEXTS)


def test_a_high_share_of_unknown_tokens_is_recorded_and_reported(cli, tiny, survey):
    rows = [[0, f"{row[1]} " + "foreign " * 30, *row[2:]] for row in made.survey_rows(60)[1:]]
    made.write_csv(Path("survey.csv"), [made.survey_rows(0)[0], *rows])
    assert "of the tokens are unknown" in cli("run", "--model", tiny, *survey, "--protocol", "mdl").stderr
    assert 0.7 < load_all(Path("results"))[0].result.texts.unknown_token_share < 0.8


@pytest.mark.parametrize(
    ("kind", "auto", "options", "message"),
    [
        ("mamba", "AutoModel", {"hidden_size": 16, "num_hidden_layers": 2, "state_size": 4}, "layer 0 is the first"),
        ("clip_text_model", "CLIPTextModel", made.ARCHITECTURES["bert"], "before the model's final norm"),
    ],
)
def test_layer_numbers_that_mean_something_else_get_a_notice(capsys, kind, auto, options, message):
    bench.embed(made.model_folder(Path("model"), kind, auto=auto, **options), TEXTS)
    assert message in capsys.readouterr().err


def test_debertas_tokenizer_gives_sentencepieces_ids_on_emoji_and_rare_scripts():
    import sentencepiece

    folder, pieces = Path("deberta"), io.BytesIO()
    made.network("deberta-v2").save_pretrained(folder)
    special = {"pad": "[PAD]", "bos": "[CLS]", "eos": "[SEP]", "unk": "[UNK]"}
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(SAMPLE_TEXTS),
        model_writer=pieces,
        vocab_size=400,
        hard_vocab_limit=False,
        byte_fallback=True,
        user_defined_symbols=["[MASK]"],
        minloglevel=2,
        **{f"{name}_id": at for at, name in enumerate(special)},
        **{f"{name}_piece": piece for name, piece in special.items()},
    )
    (folder / "spm.model").write_bytes(pieces.getvalue())
    (folder / "tokenizer_config.json").write_text('{"do_lower_case": false, "vocab_type": "spm"}')
    tokenizer = load_tokenizer(resolve_model(str(folder)))
    theirs = sentencepiece.SentencePieceProcessor(model_proto=pieces.getvalue())
    for text in ("the shop 😀🎉", "ᚠᚢᚦ and ሰላም", "late 𓀀x", SAMPLE_TEXTS[1]):
        assert tokenizer(text, add_special_tokens=False)["input_ids"] == theirs.encode(text)


def test_a_fix_to_some_models_vectors_changes_their_keys_alone(cli, tiny, survey, monkeypatch):
    run = ["run", "--model", tiny, "--model", shutil.copytree(tiny, "other"), *survey, "--protocol", "mdl"]
    cli(*run)
    monkeypatch.setitem(fixes.FIXES, "a-fix", lambda model: model.id == "other")
    saved = [line for line in cli(*run).stderr.splitlines() if line.startswith("Saved")]
    assert [line.split()[5] for line in saved] == ["other"]


@pytest.fixture
def hub_with(tiny, monkeypatch, tmp_path):
    """A stand-in Hub that first gives the answers in this list."""
    from huggingface_hub import constants

    answers, hub = [], Hub(tiny)

    def answer(method, path, body):
        return answers.pop(0) if answers and "me/" in path else hub(method, path, body)

    with made.serving(answer) as address:
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        yield answers, hub


def test_one_failure_of_the_hubs_server_is_not_the_end(hub_with):
    hub_with[0].append((502, b"{}"))
    assert resolve_model("me/model").revision == COMMIT


def test_a_busy_hub_is_asked_again_when_its_headers_say(hub_with, monkeypatch):
    waits = []
    monkeypatch.setattr("time.sleep", waits.append)
    hub_with[0].extend(
        [(429, b"{}", {"RateLimit": '"api";r=0;t=55', "RateLimit-Policy": '"fixed window";"api";q=500;w=300'})] * 2
    )
    assert resolve_model("me/model").revision == COMMIT
    assert max(waits) >= 55


@pytest.mark.parametrize("status", [401, 403])
def test_an_expired_token_does_not_block_a_model_on_disk(hub_with, status):
    before = bench.embed("me/model", TEXTS)
    hub_with[0].extend([(status, b"{}")] * 9)
    assert np.array_equal(bench.embed("me/model", TEXTS), before)


def test_a_renamed_model_is_evaluated_under_its_submissions_name(cli, hub_with):
    hub_with[1].record = {"id": "me/renamed"}
    cli("submission", "evaluate", "--model", "me/model", "--revision", COMMIT, "--tasks", "word-kinds")
    assert {(each.result.model.id, each.result.model.source) for each in load_all(Path("results"))} == {
        ("me/model", "me/renamed")
    }


def test_few_parameters_with_many_operations_are_over_the_runners_limit(cli, hub_with):
    hub_with[1].folder = folder = made.model_folder(Path("albert"), "albert")
    large = {"hidden_size": 4096, "intermediate_size": 16384, "num_hidden_layers": 12}
    (folder / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | large))
    hub_with[1].record = {"safetensors": {"parameters": {}, "total": 223_000_000}}
    assert "would take an estimated" in cli.refuses("submit", "me/model")


def test_an_nvidia_card_that_torch_cannot_use_is_reported(monkeypatch, capsys):
    from bench.console import forget_notices

    forget_notices()
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(shutil, "which", lambda name: name)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    assert devices.choose_device(None).type == "cpu"
    assert "update the driver" in capsys.readouterr().err


def test_the_mlp_probe_needs_no_private_torch_function(cli, tiny, survey, monkeypatch):
    run = ["run", "--model", tiny, *survey, "--probe", "mlp", "--protocol", "mdl", "--device", "cpu"]
    fused = made.one(cli.json(*run), metric="codelength_bits")["mean"]
    monkeypatch.delattr(torch, "_fused_adam_")
    assert made.one(cli.json(*run, "--output", "public"), metric="codelength_bits")["mean"] == pytest.approx(
        fused, rel=1e-3
    )


@pytest.mark.parametrize(
    ("where", "options", "advice"),
    [
        ("torch.linalg.eigh", [], "Lower the number of rows"),
        ("torch.optim.AdamW.step", ["--protocol", "finetune"], "Lower --batch-tokens"),
    ],
)
def test_running_out_of_memory_says_what_to_lower(cli, tiny, survey, monkeypatch, where, options, advice):
    def failing(*_):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(where, failing)
    assert advice in cli("run", "--model", tiny, *survey, *options, code=1).stderr


def test_the_plan_is_written_as_json_and_counts_the_baselines(cli, tiny, survey):
    plan = cli.json("run", "--model", tiny, *survey, "--dry-run", "--plan", "plan.json")
    assert plan == json.loads(Path("plan.json").read_text())
    assert {step["model"] for step in plan["steps"]} == {"tiny-bert", "baseline:tfidf", "baseline:majority"}
    assert plan["seconds"] > 0
    assert {step["model"]: step["texts_to_encode"] for step in plan["steps"] if step["texts_to_encode"]} == {
        "tiny-bert": 150
    }


def test_a_plan_counts_absent_data_from_their_cards_and_names_what_it_cannot_count(cli, tiny):
    plan = cli.json("run", "--model", tiny, "--dry-run")
    assert {step["task"] for step in plan["steps"]} == set(suite_tasks("lite"))
    assert sum(step["texts_to_encode"] for step in plan["steps"] if step["task"] == "cola") > 9000
    assert (plan["not_counted"], list(plan["terms"])) == ([], ["rtgender"])
    assert plan["download_bytes"] > 1e6
    assert cli.json("run", "--model", tiny, "--suite", "tess", "--dry-run")["not_counted"] == ["regulatory-barrier"]


@pytest.mark.skipif(torch.backends.mps.is_available(), reason="needs a machine on which MPS cannot allocate")
def test_a_gpu_that_is_reported_and_cannot_allocate_is_passed_over(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert choose_device(None).type == "cpu"


def test_a_weight_that_a_block_leaves_unused_is_refused():
    folder = made.model_folder(Path("relative"), auto="AutoModelForMaskedLM")
    bench.embed(folder, TEXTS)
    weights = load_file(folder / "model.safetensors")
    weights["bert.encoder.layer.1.attention.self.distance_embedding.weight"] = torch.ones(127, 16)
    save_file(weights, folder / "model.safetensors")
    with pytest.raises(bench.InputError, match=r"inside its blocks.*distance_embedding"):
        bench.embed(folder, TEXTS)


def test_a_model_with_several_streams_of_states_is_refused_for_that():
    shape = {"num_key_value_heads": 2, "head_dim": 16, "num_kv_shared_layers": 0, "laurel_rank": 4}
    by_layer = {"activation_sparsity_pattern": [0.0] * 2, "layer_types": ["sliding_attention", "full_attention"]}
    inputs = {"vocab_size_per_layer_input": 100, "hidden_size_per_layer_input": 8}
    folder = made.model_folder(
        Path("gemma"), "gemma3n_text", **made.ARCHITECTURES["llama"], **shape, **by_layer, **inputs
    )
    with pytest.raises(bench.InputError, match="several streams"):
        bench.embed(folder, TEXTS)
