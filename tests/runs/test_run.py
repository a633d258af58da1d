import csv
import io
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml

import bench
from bench.models.encoder import Encoder
from bench.results.intervals import estimate
from bench.results.store import load_all
from tests import made
from tests.made import one

QUICK = ("--seeds", "0-1", "--train-sizes", "9999")


@pytest.fixture
def encoded(monkeypatch):
    """Every text that goes through a model."""
    texts, encode = [], Encoder.encode
    monkeypatch.setattr(Encoder, "encode", lambda self, new, *rest: texts.extend(new) or encode(self, new, *rest))
    return texts


def test_records_have_the_fixed_shape_and_match_export_python_and_evidence(cli, tiny, survey):
    found = cli.json("run", "--model", tiny, *survey, *QUICK, "--layers", "all")
    fields = [
        "model",
        "revision",
        "task",
        "protocol",
        "layer",
        "train_size",
        "metric",
        "mean",
        "std",
        "values",
        "probe",
        "low",
        "high",
    ]
    assert all(list(record) == fields for record in found)
    f1 = one(found, model="tiny-bert", layer=2, metric="macro_f1")
    assert f1["mean"] > 0.8 and f1["std"] == pytest.approx(np.std(f1["values"], ddof=1))
    assert sorted(json.loads(cli("export", "--format", "json").stdout), key=str) == sorted(found, key=str)
    table = bench.run(
        tiny,
        data="survey.csv",
        text_column="text",
        label_column="label",
        seeds=[0, 1],
        train_sizes=9999,
        layers="all",
    ).to_pandas()
    assert table.to_dict("records") == found
    for stored in load_all(Path("results")):
        for score in stored.result.scores:
            if score.layer == stored.result.top_layer:
                assert estimate(stored, score.metric).value == pytest.approx(score.mean, abs=1e-4)
        assert str(tiny.parent) not in stored.path.read_text() and "w1" not in stored.path.read_text()


def test_the_same_command_gives_the_same_scores_from_nothing(cli, tiny, survey, monkeypatch):
    first = cli.json("run", "--model", tiny, *survey, *QUICK)
    monkeypatch.setenv("BENCH_CACHE_DIR", "other-cache")
    assert cli.json("run", "--model", tiny, *survey, *QUICK, "--output", "other") == first


def test_a_finished_run_is_repeated_without_torch(cli, tiny, survey):
    words = ["run", "--model", str(tiny), *survey, *QUICK]
    table = cli(*words).stdout
    script = f"import sys; from bench.cli.main import main; main({words}, standalone_mode=False)"
    script += "; assert 'torch' not in sys.modules"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == table


def test_no_text_is_encoded_twice_and_the_cache_holds_only_the_layers_asked_for(cli, tiny, survey, encoded):
    cli("run", "--model", tiny, *survey, *QUICK, "--protocol", "mdl")
    cli("run", "--model", tiny, *survey, *QUICK, "--layers", "last")
    assert len(encoded) == 150
    (shard,) = Path("cache/features").rglob("*.npz")
    assert [name for name in np.load(shard) if name[-1].isdigit()] == ["layer1", "layer2"]
    made.write_csv(Path("survey.csv"), made.survey_rows(160))
    cli("run", "--model", tiny, *survey, *QUICK)
    assert len(encoded) == len(set(encoded)) == 160


def test_a_change_gets_a_new_result_beside_the_old_one(cli, survey):
    def gain(*more):
        return one(
            cli.json("run", "--model", "model", *survey, *QUICK, "--protocol", "mdl", *more),
            metric="mdl_gain",
        )["mean"]

    made.model_folder(Path("model"))
    gains = [
        gain(),
        gain("--max-tokens", 5),
        gain("--precision", "bf16"),
        gain("--seeds", "2,3"),
        gain("--group-column", "author"),
    ]
    made.write_csv(Path("survey.csv"), made.survey_rows(150, seed=1))
    gains.append(gain())
    made.model_folder(Path("model"), seed=1)
    gains.append(gain())
    exported = [each for each in json.loads(cli("export", "--format", "json").stdout) if each["metric"] == "mdl_gain"]
    assert len(set(gains)) == 7 and sorted(each["mean"] for each in exported) == sorted(gains)
    assert len({(each["revision"], each.get("variant")) for each in exported}) == 7


def test_a_suite_skips_what_cannot_be_had_unless_told_not_to(cli):
    run = ("run", "--model", "baseline:majority", "--seeds", "0")
    done = cli(*run, "--suite", "quickstart")
    assert "Synthetic and never ranked: agreement, word-kinds" in done.stdout
    assert done.stderr.count("bench data fetch trustpilot-age") == 2
    cli(*run, "--suite", "quickstart", "--strict", code=1)
    cli(*run, "--task", "agreement", "--task", "cola", code=1)
    assert "Nothing was scored" in cli(*run, "--suite", "tess", code=1).stderr


def test_a_dry_run_plans_and_does_nothing(cli, tiny, encoded):
    plan = cli("run", "--model", tiny, "--suite", "quickstart", "--dry-run").stdout
    assert "1,500" in plan and "of disk" in plan and "0.8 MB to download" in plan
    assert not encoded
    assert not Path("results").exists()
    assert not list(Path().glob("cache/downloads/*"))


def test_own_data_come_with_baselines_intervals_a_curve_and_a_comparison(cli, tiny, survey):
    made.write_csv(Path("survey.csv"), made.survey_rows(150, ("red", "green", "blue")))
    run = (
        "run",
        "--model",
        tiny,
        "--model",
        made.model_folder(Path("gpt"), "gpt2"),
        *survey,
        "--seeds",
        "0-1",
        "--protocol",
        "classic",
    )
    run += ("--group-column", "author", "--max-tokens", "12", "--train-sizes", "30")
    done = cli(*run)
    for part in (
        "150 rows scored by 5-fold cross-validation by group",
        "95% interval",
        "green",
        "macro-F1 by labels",
        "is it real?",
    ):
        assert part in done.stdout
    assert "were cut at 12 tokens (--max-tokens sets the cut)" in done.stderr
    found = cli.json(*run)
    assert one(found, model="baseline:majority", metric="accuracy", train_size=120)["mean"] < 0.35
    assert one(found, model="baseline:tfidf", metric="accuracy", train_size=120)["mean"] > 0.6
    assert cli.json("compare", "tiny-bert", "baseline:majority", "--metric", "macro_f1")["significant"]


def test_pairs_are_scored_on_a_test_file(cli, tiny):
    for name, seed in (("train", 0), ("test", 1)):
        texts = [row[1] for row in made.survey_rows(201, seed=seed)[1:]]
        pairs = [[text, text if at % 2 else texts[at + 1], at % 2] for at, text in enumerate(texts[:-1])]
        made.write_csv(Path(f"{name}.csv"), [["a", "b", "same"], *pairs])
    columns = ("--text-column", "a", "--text-column", "b", "--label-column", "same")
    found = cli.json("run", "--model", tiny, "--data", "train.csv", "--test-data", "test.csv", *columns, *QUICK)
    assert one(found, model="tiny-bert", metric="macro_f1", train_size=180)["mean"] > 0.95


def test_shuffled_labels_are_marked_and_give_the_selectivity(cli, tiny, survey):
    run = ("run", "--model", tiny, *survey, *QUICK, "--protocol", "mdl")
    real, control = one(cli.json(*run), metric="mdl_gain"), cli.json(*run, "--shuffle-labels")
    shuffled = one(control, metric="mdl_gain", variant="shuffled labels")["mean"]
    assert shuffled <= 0.01
    assert one(control, metric="mdl_gain_selectivity")["mean"] == pytest.approx(real["mean"] - shuffled)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--layers", "3"), "has layers 0 to 2"),
        (("--layers", "top"), "whole numbers"),
        (("--seeds", "4-0"), "whole numbers"),
        (("--seeds", "0-99999999"), "limit of 1,000"),
        (("--device", "abacus"), "Try --device cpu"),
        (("--max-tokens", "2"), "leaves no room"),
        (("--batch-tokens", "0"), "at least 1"),
        (("--revision", "main"), "is a folder"),
        (("--output", "survey.csv/results"), "not a folder"),
        (("--model", "./no/such/folder"), "neither a folder nor"),
        (("--model", "baseline:tfidf", "--protocol", "finetune"), "no weights to fine-tune"),
        (("--group-column", "label"), "too few rows to fill"),
    ],
)
def test_wrong_options_get_a_sentence(cli, tiny, survey, options, message):
    assert message in cli.refuses("run", "--model", tiny, *survey, *options)


def test_exports_keep_names_as_text(cli):
    folder = made.model_folder(Path("=a_b|<i>&"))
    cli("run", "--model", folder, "--task", "agreement", "--protocol", "classic")

    def export(form):
        return cli("export", "--format", form).stdout

    assert {row["model"] for row in csv.DictReader(io.StringIO(export("csv")))} == {"'=a_b|<i>&"}
    assert r"=a_b\|&lt;i&gt;&amp;" in export("markdown")
    assert r"=a\_b\textbar{}\textless{}i\textgreater{}\&, with 95\% intervals" in export("latex")
    (card,) = next(yaml.safe_load_all(export("model-card")))["model-index"]
    assert card["name"] == folder.name and card["results"][0]["metrics"][0]["type"] == "macro_f1"


def test_the_cache_is_listed_and_cleared_without_touching_other_files(cli, tiny, survey):
    cli("run", "--model", tiny, *survey, *QUICK, "--protocol", "mdl")
    Path("cache/thesis.tex").write_text("mine")
    assert "tiny-bert" in cli("cache", "list").stdout
    cli("cache", "clear", "--model", "tiny-bert")
    assert "tiny-bert" not in cli("cache", "list").stdout and Path("cache/rows").exists()
    cli("cache", "clear")
    assert [path.name for path in Path("cache").rglob("*") if path.is_file()] == ["thesis.tex"]


def test_a_run_prints_its_main_scores_and_names_the_best_layer(cli, tiny):
    run = ("run", "--model", tiny, "--task", "word-kinds", "--layers", "all", "--seeds", "0,1")
    printed = cli(*run).stdout
    (row,) = (line for line in printed.splitlines() if line.startswith("word-kinds"))
    gains = {its["layer"]: its["mean"] for its in cli.json(*run) if its["metric"] == "mdl_gain"}
    best = max((0, 1, 2), key=gains.__getitem__)
    assert row.split()[1] == f"{gains[None]:z.3f}"
    assert row.endswith(f"{best} of 2 ({gains[best]:z.3f})")
    assert "compression" not in printed
    assert "compression" in cli(*run, "--details").stdout


def test_the_help_is_grouped_by_job_and_hides_the_workflows_steps(cli):
    assert "Your own corpus:\n  sample" in cli("--help").stdout
    assert "Where it runs:\n  --device" in cli("run", "--help").stdout
    assert "collect" not in cli("submission", "--help").stdout


@pytest.mark.parametrize("study", ["families", "transfer"])
def test_a_study_can_be_planned(cli, tiny, encoded, study):
    plan = cli("study", study, "--models", tiny, "--suite", "lite", "--dry-run").stdout
    assert all(word in plan for word in ("tiny-bert", "trustpilot-age", "Estimated"))
    # The published board holds the word counts' results, and no transfer.
    assert ("baseline:tfidf" in plan) == (study == "transfer")
    assert not encoded
    assert not Path("studies").exists()


def test_a_card_about_authors_gets_its_gain_a_page_and_no_list_of_people(cli, tiny, survey):
    card = "title: Which side\nrole: sociodemographic\nsources: [{file: survey.csv}]\ntext: text\nlabel: label\n"
    Path("sides.yaml").write_text(card)
    records = cli.json("run", "--model", tiny, "--task", "sides.yaml", "--control", "baseline:length")
    gain = made.one(records, model="tiny-bert", metric="mdl_gain")["mean"]
    assert f"supplies, is {gain:.3f}" in cli("report", "--task", "sides.yaml").stdout
    assert "None are listed" in Path("report/index.html").read_text(encoding="utf-8")
    assert not [*Path().glob("*.xlsx"), *Path().glob("report/doubted*")]
    cli("site", "build")
    (page,) = (path.read_text(encoding="utf-8") for path in Path("site/tasks").glob("own-*"))
    assert "<h1>Which side</h1>" in page
    assert page.count('data-text="tiny-bert') == 1
