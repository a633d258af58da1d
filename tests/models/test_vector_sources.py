"""Every kind of source gives the same vectors the same score, and is known by what it gives."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas
import pytest
import torch

import bench
from bench.probes.mdl_probe import online_code
from tests import made
from tests.helpers import SOURCE_TEXTS, change_config, change_weights, counting, noise, pair
from tests.made import QUICK


def scores(results, model):
    return {(r["protocol"], r["metric"], r["train_size"]): r["mean"] for r in results if r["model"] == model}


def test_the_same_vectors_score_alike_from_every_source(cli, tiny, survey):
    cli("data", "texts", *survey, "--output", "texts.jsonl")
    texts = [json.loads(line)["text"] for line in Path("texts.jsonl").read_text().splitlines()][::-1]
    np.savez("file.npz", texts=texts, vectors=bench.embed(tiny, texts)[-1])
    vectors = dict(zip(texts, bench.embed(tiny, texts).swapaxes(0, 1), strict=True))
    sources = {
        "folder": tiny,
        "file": "file.npz",
        "pair": pair(tiny),
        "function": lambda batch: np.stack([vectors[text][-1] for text in batch]),
        "layers": lambda batch: torch.tensor(np.stack([vectors[text] for text in batch], axis=1)),
    }
    results = bench.run(sources, **QUICK)
    for name in sources:
        assert scores(results, name) == pytest.approx(scores(results, "folder"), rel=1e-3, abs=1e-3)


def test_a_function_is_called_in_batches_and_once_for_each_text(survey):
    calls = []
    bench.run(lambda texts: calls.append(list(texts)) or counting(texts), **QUICK)
    seen = [text for call in calls for text in call]
    assert len(seen) == len(set(seen)) == 150
    assert len(calls) == 3


def test_a_changed_function_gets_no_old_score(survey):
    before = bench.run({"mine": counting}, **QUICK)
    after = bench.run({"mine": lambda texts: counting(texts)[:, 30:]}, **QUICK)
    assert scores(after, "mine")["classic", "macro_f1", 120] < scores(before, "mine")["classic", "macro_f1", 120] - 0.2
    with pytest.raises(bench.InputError, match="could be any of"):
        bench.compare("mine", "baseline:tfidf", metric="macro_f1")


def test_a_function_run_on_two_tasks_is_one_model(survey):
    made.write_csv(Path("other.csv"), made.survey_rows(100, seed=1))
    for file in ("survey.csv", "other.csv"):
        bench.run({"a": counting, "b": lambda texts: counting(texts)[:, 30:]}, **QUICK | {"data": file})
    found = bench.compare("a", "b")
    assert found["tasks"] == ["other", "survey"]
    assert found["significant"]
    assert "only the name a says" in found["notes"][0]


@pytest.mark.parametrize("is_changed", [False, True])
def test_texts_that_two_tasks_share_tell_whether_a_name_is_one_function(survey, is_changed):
    made.write_csv(Path("other.csv"), made.survey_rows(100, seed=1) + made.survey_rows(3)[1:])
    bench.run({"a": counting}, **QUICK)
    bench.run({"a": noise if is_changed else counting}, **QUICK | {"data": "other.csv"})
    if is_changed:
        with pytest.raises(bench.InputError, match="could be any of"):
            bench.compare("a", "baseline:majority")
    else:
        assert bench.compare("a", "baseline:majority")["notes"] == []


def test_a_hook_that_is_added_between_two_calls_counts(tiny):
    def with_hook(network):
        network.encoder.layer[0].register_forward_hook(lambda _, __, output: 0 * output)
        return network

    (used, tokenizer), (fresh, _), (recorded, _) = pair(tiny), pair(tiny), pair(tiny)
    bench.embed((used, tokenizer), SOURCE_TEXTS)
    recorded(torch.tensor([[5]]), output_hidden_states=True)
    expected = bench.embed((with_hook(fresh), tokenizer), SOURCE_TEXTS)
    assert not expected[1].any()
    for network in (used, recorded):
        assert np.array_equal(bench.embed((with_hook(network), tokenizer), SOURCE_TEXTS), expected)
        assert len(network(torch.tensor([[5]]), output_hidden_states=True).hidden_states) == 3


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda texts: counting(texts)[1:], "63 rows for 64 texts"),
        (lambda texts: counting(texts)[:, 0], "shape"),
        (lambda texts: counting(texts) * np.nan, "NaN"),
        (lambda texts: counting(texts)[:, : len(texts) // 2], "and then"),
        (lambda texts: texts, "array of numbers"),
    ],
)
def test_bad_vectors_are_refused_by_the_sources_name(survey, function, message):
    with pytest.raises(bench.InputError, match=f"mine .*{message}"):
        bench.run({"mine": function}, **QUICK)


def test_texts_missing_from_a_file_are_counted(cli, survey):
    texts = [row[1] for row in made.survey_rows(150)[4:]]
    np.savez("some.npz", texts=texts, vectors=counting(texts))
    assert "some.npz lacks vectors for 3 of 150 texts" in cli.refuses("run", "--model", "some.npz", *survey)


def test_a_model_in_memory_is_left_as_it_was(tmp_path):
    folder = made.model_folder(tmp_path / "decoder", "gpt2")
    network, tokenizer = pair(folder)
    network.double().train()
    assert np.allclose(bench.embed((network, tokenizer), SOURCE_TEXTS), bench.embed(folder, SOURCE_TEXTS), atol=1e-5)
    assert (network.training, network.dtype) == (True, torch.float64)
    assert (tokenizer.padding_side, tokenizer.pad_token) == ("left", None)


@pytest.fixture
def sentence_model(library, tiny):
    transformer = library("sentence_transformers").SentenceTransformer
    from sentence_transformers.sentence_transformer import modules as models

    modules = [models.Transformer(str(tiny)), models.Pooling(32, "cls"), models.Dense(32, 8)]
    model = transformer(modules=modules, prompts={"query": "the shop "}, default_prompt_name="query")
    model.save("sentences")
    return model


def test_a_sentence_transformer_keeps_its_pooling_modules_and_prompt(sentence_model):
    expected = sentence_model.encode(SOURCE_TEXTS)[None]
    assert np.allclose(bench.embed(sentence_model, SOURCE_TEXTS), expected, atol=1e-5)
    assert np.allclose(bench.embed("sentences", SOURCE_TEXTS, pooling="model"), expected, atol=1e-5)


def test_a_sentence_transformer_that_runs_out_of_memory_gets_smaller_batches(sentence_model):
    def scarce(_, arguments):
        if len(arguments[0]["input_ids"]) > 2:
            raise torch.OutOfMemoryError

    expected = sentence_model.encode(SOURCE_TEXTS)[None]
    sentence_model[0].register_forward_pre_hook(scarce)
    assert np.allclose(bench.embed(sentence_model, SOURCE_TEXTS), expected, atol=1e-5)


def test_a_sentence_transformers_folder_is_mean_pooled_with_a_notice(sentence_model, tiny, capsys):
    assert np.allclose(bench.embed("sentences", SOURCE_TEXTS), bench.embed(tiny, SOURCE_TEXTS), atol=1e-6)
    assert "--pooling model" in capsys.readouterr().err


def test_a_prefix_is_the_models_prompt(sentence_model):
    sentence_model[1].include_prompt, sentence_model[1].pooling_mode = False, "mean"
    sentence_model.save("sentences")
    expected = sentence_model.encode(SOURCE_TEXTS, prompt="we came ")[None]
    assert np.allclose(bench.embed("sentences", SOURCE_TEXTS, pooling="model", prefix="we came "), expected, atol=1e-5)


@pytest.mark.parametrize("kind", ["SparseEncoder", "MultiVectorEncoder"])
def test_a_model_without_one_dense_vector_is_not_mean_pooled_as_its_own(sentence_model, kind):
    Path("sentences/config_sentence_transformers.json").write_text(json.dumps({"model_type": kind}))
    with pytest.raises(bench.InputError, match=f"is a {kind}"):
        bench.embed("sentences", SOURCE_TEXTS, pooling="model")


def test_a_sentence_models_own_code_is_never_run_unasked(sentence_model, monkeypatch):
    Path("sentences/custom.py").write_text("open('ran', 'w')\nclass Module: pass\n")
    listed = json.loads(Path("sentences/modules.json").read_text())
    Path("sentences/modules.json").write_text(json.dumps([listed[0] | {"type": "custom.Module"}, *listed[1:]]))
    with pytest.raises(bench.InputError, match="cannot load"):
        bench.embed("sentences", SOURCE_TEXTS, pooling="model")
    monkeypatch.setattr("bench.models.in_memory.version", lambda _: "5.4.1")
    with pytest.raises(bench.InputError, match="sentence-transformers>=6"):
        bench.embed("sentences", SOURCE_TEXTS, pooling="model")
    assert not Path("ran").exists()


def test_a_models_own_pooling_is_checked_at_load_time_too(sentence_model):
    lost = "encoder.layer.0.attention.self.query.weight"
    shutil.copytree("sentences", "damaged")
    change_weights(Path("damaged"), lambda weights: {name: its for name, its in weights.items() if name != lost})
    with pytest.raises(bench.InputError, match=lost):
        bench.embed("damaged", SOURCE_TEXTS, pooling="model")
    change_config(Path("sentences"), auto_map={"AutoModel": "custom.Model"})
    with pytest.raises(bench.InputError, match="--trust-remote-code"):
        bench.embed("sentences", SOURCE_TEXTS, pooling="model")


def test_a_static_model_can_be_scored(library, survey):
    transformer = library("sentence_transformers").SentenceTransformer
    from sentence_transformers.sentence_transformer import modules as models

    static = models.StaticEmbedding(made.tokenizer(), np.eye(len(made.VOCABULARY), dtype=np.float32))
    transformer(modules=[static]).save("static")
    assert scores(bench.run("static", **QUICK), "static")["classic", "macro_f1", 120] > 0.9


def test_a_missing_library_is_named_with_its_extra(sentence_model, monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    with pytest.raises(bench.InputError, match=r"sentence-transformers.*\[sources\]"):
        bench.embed("sentences", SOURCE_TEXTS, pooling="model")


@pytest.mark.parametrize(("pooling", "position"), [("first", 0), ("last", -1)])
def test_pooling_takes_one_token_after_the_prefix(tiny, pooling, position):
    network, tokenizer = pair(tiny)
    expected = [
        network(**tokenizer(f"the {text}", return_tensors="pt"))[0][0, position].detach() for text in SOURCE_TEXTS
    ]
    assert np.allclose(
        bench.embed(tiny, SOURCE_TEXTS, pooling=pooling, prefix="the ")[-1], np.stack(expected), atol=1e-5
    )


def test_pooling_and_prefix_are_recorded_as_departures(cli, tiny, survey):
    records = cli.json("run", "--model", tiny, *survey, "--pooling", "last", "--prefix", "the ", "--seeds", "0")
    assert records[0]["variant"] == "pooling last; prefix 'the '"


def test_a_data_frame_or_data_set_gives_the_files_result(survey):
    from datasets import Dataset

    frame, expected = pandas.read_csv("survey.csv"), scores(bench.run(counting, **QUICK), "counting")
    for table in (frame, Dataset.from_pandas(frame).class_encode_column("label")):
        assert scores(bench.run(counting, **QUICK | {"data": table}), "counting") == expected


def test_a_missing_value_in_a_data_frame_is_no_class(survey, capsys):
    frame = pandas.read_csv("survey.csv").convert_dtypes()
    frame.loc[:9, "label"] = pandas.NA
    bench.run(counting, **QUICK | {"data": frame[:100], "test_data": frame[100:]})
    assert "dropped 10 rows with no label" in capsys.readouterr().err


def test_the_evaluate_module_gives_a_runs_code(cli, survey, monkeypatch, tmp_path):
    import evaluate

    from bench.tasks.dataset import prepare
    from bench.tasks.own_data import OwnData, own_task

    rows = prepare(own_task(OwnData("survey.csv", ["text"], "label"))).splits["train"]
    texts, labels = [row.texts[0] for row in rows], [row.label for row in rows]
    probe = evaluate.load(bench.MDL_PROBE, cache_dir=tmp_path)
    found = probe.compute(vectors=counting(texts), labels=labels, texts=texts, seeds=[0, 1])
    expected = scores(bench.run(counting, **QUICK), "counting")
    assert found == pytest.approx({name: expected["mdl", name, len(rows)] for name in found}, abs=1e-3)
    numbered = [label == "left" for label in labels]
    assert probe.compute(vectors=np.ones((len(rows), 3)), labels=np.array(numbered, dtype=int))["mdl_gain"] == 0


@pytest.mark.parametrize(("first", "second"), [("{}", "random:{}"), ("baseline:tfidf", "baseline:majority")])
def test_a_name_does_not_hand_one_models_score_to_another_of_its_revision(tiny, survey, first, second):
    bench.run({"x": first.format(tiny)}, **QUICK)
    with pytest.raises(bench.InputError, match="The name 'x' stands for"):
        bench.run({"x": second.format(tiny)}, **QUICK)


def test_the_same_numbers_in_other_layers_are_another_source(survey):
    stacked, joined = (
        bench.run({"f": lambda texts, join=join: join([counting(texts), noise(texts)])}, **QUICK)
        for join in (np.stack, np.hstack)
    )
    assert scores(joined, "f")["classic", "macro_f1", 120] > scores(stacked, "f")["classic", "macro_f1", 120] + 0.2


def test_files_of_one_name_are_compared_by_their_content(cli, survey):
    texts, files = [row[1] for row in made.survey_rows(150)[1:]], ["before/vectors.npz", "after/vectors.npz"]
    for file, function in zip(files, (counting, noise), strict=True):
        Path(file).parent.mkdir()
        np.savez(file, texts=texts, vectors=function(texts))
    bench.run(files[0], **QUICK)
    assert "as it is now" in cli.refuses("compare", *files)
    bench.run(files[1], **QUICK)
    assert cli.json("compare", *files)["low"] > 0.1


def test_a_layer_with_a_signal_is_not_judged_by_the_last(cli, survey):
    sources = {
        "a": lambda texts: np.stack([counting(texts), noise(texts)]),
        "b": lambda texts: np.stack([noise(texts)] * 2),
    }
    bench.run(sources, **QUICK, layers="all", protocols="classic")
    assert [row["significant"] for row in bench.compare("a", "b", layers="all")] == [True, False]
    assert "No verdict at layer 1, since there is no sign" in cli("compare", "a", "b", "--layers", "all").stdout


def test_compare_prefers_the_plain_run_to_a_later_one_with_other_pooling(tiny, survey):
    plain = bench.run(tiny, **QUICK)
    bench.run(tiny, **QUICK, pooling="first")
    found = bench.compare(str(tiny), "baseline:tfidf", metric="macro_f1")
    assert found["a"]["score"] == pytest.approx(scores(plain, tiny.name)["classic", "macro_f1", 120])


def test_a_change_on_one_route_of_a_sentence_model_changes_its_revision(library, tiny, survey):
    transformer = library("sentence_transformers").SentenceTransformer
    from sentence_transformers.sentence_transformer import modules as models

    revisions = set()
    for _ in range(2):
        routes = ([models.Transformer(str(tiny)), models.Pooling(32), models.Dense(32, 8)] for _ in range(2))
        transformer(modules=[models.Router.for_query_document(*routes)]).save("routed", create_model_card=False)
        found = bench.run("routed", **QUICK, pooling="model")
        revisions |= {record["revision"] for record in found if record["model"] == "routed"}
    assert len(revisions) == 2


def test_a_folder_run_with_its_own_pooling_is_found_by_its_path(sentence_model, survey):
    bench.run("sentences", **QUICK, pooling="model")
    assert bench.compare("sentences", "baseline:tfidf")["a"]["model"] == "sentences"


def test_a_repeated_seed_counts_once_for_bare_vectors():
    texts, labels = zip(*(row[1:3] for row in made.survey_rows(100)[1:]), strict=True)
    assert online_code(counting(texts), labels, seeds=[1, 1]) == online_code(counting(texts), labels, seeds=[1])
    with pytest.raises(bench.InputError, match="seeds"):
        online_code(counting(texts), labels, seeds=[])
