import json
import re
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

import bench
from bench.models.files import local_folder
from bench.models.resolve import resolve_model
from bench.probes import finetune, registry
from bench.results.ranking import few_labels_rule
from bench.results.store import load_all
from bench.runs import options as selection
from bench.tasks import task as cards
from tests import made, true_shape
from tests.helpers import TEXTS, assert_same, by_hand, load
from tests.made import one

COLUMNS = ("--text-column", "text", "--label-column", "label")


@pytest.fixture
def brisk(monkeypatch):
    """A tiny untrained model needs higher rates than the protocol's to learn in a few steps."""
    monkeypatch.setattr(finetune, "LEARNING_RATES", (1e-6, 1e-2))


def tune(cli, model, *more):
    return cli.json(
        "run",
        "--model",
        model,
        "--data",
        "survey.csv",
        *COLUMNS,
        "--protocol",
        "finetune",
        "--seeds",
        "0",
        *more,
    )


def test_the_protocols_own_grid_learns_a_learnable_task(cli):
    made.write_csv(Path("survey.csv"), made.survey_rows(500))
    wide = made.model_folder(Path("wide"), hidden_size=128, num_hidden_layers=1)
    found = tune(cli, wide, "--train-sizes", "16,400")
    assert one(found, metric="macro_f1", train_size=400, layer=None)["mean"] > 0.9
    assert one(found, metric="macro_f1", train_size=16)["mean"] < 0.8
    assert len(list(Path("cache/finetune").iterdir())) == 6
    assert max(path.stat().st_size for path in Path("cache").rglob("*")) < 200_000


@pytest.mark.parametrize(
    ("kind", "auto"),
    [
        ("gpt2", "AutoModel"),
        ("t5", "AutoModel"),
        ("bart", "AutoModelForSequenceClassification"),
        ("roberta", "AutoModelForMaskedLM"),
    ],
)
def test_every_kind_of_model_learns_three_classes(cli, brisk, kind, auto):
    rows = made.survey_rows(150, ("a", "b", "c"))
    rows[1][1] += " </s> w1"
    made.write_csv(Path("survey.csv"), rows)
    found = tune(cli, made.model_folder(Path("model"), kind, auto=auto), "--train-sizes", "96")
    assert {record["train_size"] for record in found} == {96}
    rule = few_labels_rule("lite", registry.with_probe("finetune", "linear"))
    assert rule.sizes(load_all(Path("results"))[0].result) == [96]
    assert one(found, metric="best_validation_macro_f1")["mean"] > 0.7


def test_test_labels_cannot_influence_the_choice(cli, tiny, survey, brisk):
    found = {}
    for name, classes in (("true", ("left", "right")), ("flipped", ("right", "left"))):
        made.write_csv(Path("test.csv"), made.survey_rows(40, classes, seed=1))
        records = tune(cli, tiny, "--test-data", "test.csv", "--train-sizes", "64", "--output", name)
        found[name] = one(records, metric="accuracy")["mean"], load_all(Path(name))[0].evidence["n64"]
    np.testing.assert_array_equal(found["true"][1], found["flipped"][1])
    assert found["true"][0] > 0.8 and found["flipped"][0] == pytest.approx(1 - found["true"][0])


def test_an_interrupted_grid_repeats_no_finished_trial(cli, tiny, survey, brisk, monkeypatch):
    trials, train = [], finetune.train

    def stopping_once(model, data, rate, *rest):
        trials.append(rate)
        if len(trials) == 2:
            raise KeyboardInterrupt
        return train(model, data, rate, *rest)

    monkeypatch.setattr(finetune, "train", stopping_once)
    cli(
        "run",
        "--model",
        tiny,
        *survey,
        "--protocol",
        "finetune",
        "--seeds",
        "0",
        "--train-sizes",
        "32",
        code=1,
    )
    resumed = tune(cli, tiny, "--train-sizes", "32")
    assert trials == [1e-6, 1e-2, 1e-2]
    monkeypatch.setenv("BENCH_CACHE_DIR", "other-cache")
    assert tune(cli, tiny, "--train-sizes", "32", "--output", "other") == resumed


def test_the_best_epoch_is_the_one_that_predicts(tiny):
    encoder, _ = load(tiny)
    model, tokens = finetune.Classifier(encoder, 2, False, None), encoder.tokenize(TEXTS, 64)

    def epochs():
        for epoch, favoured in zip(range(1, 6), (0, 0, 1, 0, 0), strict=True):
            model.head.bias.data = 100 * torch.eye(2)[favoured]
            yield epoch

    run = partial(finetune.run_trial, model, validation=finetune.LabelledTokens(tokens, np.ones(4, int)), test=tokens)
    assert run(epochs(), to_beat=0.4) == finetune.Trial(0.5, [1, 1, 1, 1])
    assert run(epochs(), to_beat=0.5) == finetune.Trial(0.5, None)


def test_a_batch_that_does_not_fit_gives_the_same_gradient_in_parts(tiny):
    encoder, _ = load(tiny)
    model, tokens = finetune.Classifier(encoder, 2, False, None).eval(), encoder.tokenize(TEXTS, 64)
    labels = torch.tensor([0, 1, 1, 0])
    torch.nn.functional.cross_entropy(model(tokens), labels).backward()
    whole = encoder.network.get_input_embeddings().weight.grad.clone()

    def scarce(_, __, inputs):
        if inputs["input_ids"].numel() > 32:
            raise torch.OutOfMemoryError("CUDA out of memory")

    encoder.network.register_forward_pre_hook(scarce, with_kwargs=True)
    model.find_gradients(tokens, labels)
    torch.testing.assert_close(encoder.network.get_input_embeddings().weight.grad, whole)


def test_mixed_precision_learns_and_is_refused_where_it_overflows(cli, tiny, survey, brisk):
    assert one(tune(cli, tiny, "--precision", "bf16", "--train-sizes", "64"), metric="macro_f1")["mean"] > 0.8
    assert not finetune.mixed_precision_is_safe(load(made.model_folder(Path("v1"), "deberta"))[0])


@pytest.mark.parametrize(("kind", "expected"), [("bert", "<s> w1 w1 </s> w2 </s>"), ("gpt2", "w1 w1 w1 w1 </s> w2")])
def test_a_pair_is_one_separated_sequence_cut_longest_first(kind, expected):
    encoder, _ = load(made.model_folder(Path("model"), kind))
    (row,) = finetune.tokenize_rows(encoder, [("w1 " * 9, "w2")], 6)
    assert " ".join(made.VOCABULARY[at] for at in row.ids) == expected
    assert row.cut and row.types is None


def test_the_tess_suite_runs_at_the_cards_sample_sizes(cli, tiny, tmp_path, monkeypatch):
    true_shape.bill_files(tmp_path)
    cli("data", "add", "regulatory-barrier", *true_shape.barrier_files(tmp_path))
    with made.serving(true_shape.files_in(tmp_path)) as address:
        bills = true_shape.served_from("bill-similarity", address, tmp_path)
        monkeypatch.setattr(
            selection, "builtin_task", lambda name: bills if name == bills.id else cards.builtin_task(name)
        )
        found = cli.json("run", "--model", tiny, "--suite", "tess", "--strict", "--seeds", "0")
    for task, sizes in {
        "bill-similarity": [50, 200, 500, 800, 1000, 3305],
        "regulatory-barrier": [100, 400, 700, 1000, 2161],
    }.items():
        assert [each["train_size"] for each in found if (each["task"], each["metric"]) == (task, "macro_f1")] == sizes
        assert one(found, task=task, metric="mdl_gain")["mean"] > 0.1


def as_tess(albert, folder, prefix=""):
    """Saves a TESS checkpoint with ALBERT's attention and a feed-forward block for each layer; returns its equal."""
    from transformers import AlbertConfig, AlbertModel

    layers = albert.config.num_hidden_layers
    config = albert.config.to_dict() | {"max_position_embeddings": 768}
    equal = AlbertModel(AlbertConfig(**config | {"num_hidden_groups": layers})).eval()
    tess, weights, noise = {}, {}, torch.Generator().manual_seed(0)
    for name, weight in albert.state_dict().items():
        part = re.sub(r"encoder.albert_layer_groups.0.albert_layers.0.", "", name)
        if part == name:
            tess[name] = weights[name] = weight.repeat(12, 1)[:768] if "position_emb" in name else weight
        for layer in range(layers if part != name else 0):
            shared = part.startswith("attention.")
            block = part.replace("attention.", "attentions.0.") if shared else f"ffn_group.{layer}.{part}"
            value = weight if shared else weight + 0.01 * torch.randn(weight.shape, generator=noise)
            tess[f"encoder.tess_layer_groups.0.{block}"] = value
            weights[f"encoder.albert_layer_groups.{layer}.albert_layers.0.{part}"] = value
    equal.load_state_dict(weights)
    AlbertConfig(**config).save_pretrained(folder)
    named = {prefix + name: weight.contiguous() for name, weight in tess.items()}
    torch.save(named, folder / "pytorch_model.bin") if prefix else save_file(
        named, folder / "model.safetensors", {"format": "pt"}
    )
    return equal


@pytest.mark.parametrize("prefix", ["", "tess."])
def test_tess_loads_every_weight_and_keeps_attention_shared(prefix):
    folder, texts = Path("tess"), [*TEXTS, "w1 w2 " * 380]
    equal = as_tess(made.network("albert", num_hidden_layers=3), folder, prefix)
    made.tokenizer().save_pretrained(folder)
    assert_same(bench.embed(folder, texts, max_tokens=768), by_hand(equal, texts))
    encoder, profile = load(folder)
    model = finetune.Classifier(encoder, 2, False, None)
    first, _, last = (group.albert_layers[0] for group in encoder.network.encoder.albert_layer_groups)
    before = first.attention.query.weight.clone()
    list(finetune.train(model, finetune.LabelledTokens(encoder.tokenize(TEXTS, 64), np.arange(4) % 2), 1e-3, 0, int))
    assert load("random:tess")[1] == profile
    assert profile.limit == 768 and first.ffn.weight is not last.ffn.weight
    assert first.attention.query.weight is last.attention.query.weight and not first.attention.query.weight.equal(
        before
    )


def test_tess_without_a_layers_weights_is_refused():
    folder = Path("tess")
    as_tess(made.network("albert"), folder)
    made.tokenizer().save_pretrained(folder)
    (folder / "config.json").write_text(
        json.dumps(json.loads((folder / "config.json").read_text()) | {"num_hidden_layers": 3})
    )
    with pytest.raises(bench.InputError, match="lacks weights"):
        load(folder)


@pytest.mark.slow
def test_tess_at_its_true_size_equals_the_equivalent_albert(hub):
    from transformers import AutoModel, AutoTokenizer

    source, folder = local_folder(resolve_model("albert/albert-base-v2")), Path("tess")
    equal, tokenizer = (
        as_tess(AutoModel.from_pretrained(source), folder, "tess."),
        AutoTokenizer.from_pretrained(source),
    )
    tokenizer.save_pretrained(folder)
    text = "The Secretary shall submit a report on each grant. " * 90
    with torch.no_grad():
        states = equal(
            **tokenizer(text, truncation=True, max_length=768, return_tensors="pt"), output_hidden_states=True
        ).hidden_states
    assert states[0].shape[1] == 768
    assert_same(
        bench.embed(folder, [text], "fp32", max_tokens=768),
        [state[:, 1:-1].mean(1) for state in states],
        1e-4,
    )
    assert load(folder)[1].parameters == pytest.approx(63.7e6, rel=0.02)
