import csv
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import bench
from bench.results import published
from bench.results.details import concentration
from bench.results.intervals import estimate
from bench.results.schema import load_notes
from bench.results.store import load_all, save
from bench.storage import shipped
from bench.studies import papers as answers
from bench.studies.findings import gaps_to_first
from bench.studies.papers import families, pretraining_cost
from bench.studies.study import load_study
from tests import made, simulated
from tests.made import one


@pytest.fixture
def study(cli, survey):
    cli("tasks", "new", *survey)
    for seed, name in enumerate(("parent", "child")):
        made.model_folder(Path(name), seed=seed)

    def run(name, *more):
        done = cli("study", name, "--task", "survey.yaml", "--seeds", "0-1", "--train-sizes", "40", *more)
        folder = Path("studies", Path(name).stem)
        assert (folder / "macro_f1.pdf").read_bytes().startswith(b"%PDF") and "<svg" in (
            folder / "macro_f1.svg"
        ).read_text()
        return (
            done,
            list(csv.DictReader((folder / "macro_f1.csv").read_text().splitlines())),
            json.loads(cli("export", "--format", "json").stdout),
        )

    return run


def means(rows, series):
    return [float(row["mean"]) for row in rows if row["series"] == series]


def test_the_built_in_studies_have_the_papers_models():
    counts = {path.stem: len(load_study(path.stem).models) for path in shipped("tasks").glob("studies/*.yaml")}
    assert counts == {
        "chat": 3,
        "families": 8,
        "pretraining-data": 13,
        "layers": 6,
        "multilingual": 3,
        "stilts": 7,
        "small-sample": 3,
        "transfer": 2,
    }


@pytest.mark.parametrize(
    ("words", "dollars", "pounds"),
    [(1e6, 50, 5.825), (1e7, 500, 58.25), (1e8, 5075, 582.5), (1e9, 20_320, 2330), (3e10, 609_600, 69_900)],
)
def test_costs_match_the_papers_second_table(words, dollars, pounds):
    assert pretraining_cost(words) == pytest.approx((dollars, pounds), rel=0.02)


def test_concentration():
    assert [concentration(gains) for gains in ([0.2] * 4, [0, -0.1, 0, 0.4], [0, -0.1], [])] == [0, 0.75, None, None]


def test_probing_studies_share_their_runs_and_go_on_without_a_missing_model(study):
    done, rows, records = study("layers", "--models", "parent", "./missing,child")
    assert "Left out ./missing" in done.stderr
    assert {row["series"] for row in rows} == {"parent", "child", "baseline:tfidf", "random:parent"}
    best = max(
        (each for each in records if (each["model"], each["metric"]) == ("child", "mdl_gain")),
        key=lambda each: each["mean"],
    )
    assert (
        f"child & survey & {best['layer']} of 2 & {best['mean']:.3f}"
        in Path("studies/layers/best-layer.tex").read_text()
    )

    def f1(model, layer):
        return one(records, model=model, layer=layer, metric="macro_f1", train_size=120)["mean"]

    done, rows, _ = study("stilts", "--models", "parent", "child")
    assert "Saved" not in done.stderr
    assert {(row["metric"], row["difference_from"]) for row in rows} == {("macro_f1_difference", "parent")}
    gap = bench.compare("child", "parent")
    assert f"{abs(gap['difference']):.3f} (95% interval" in done.stdout
    assert means(rows, "child") == pytest.approx([f1("child", layer) - f1("parent", layer) for layer in range(3)])
    assert means(rows, "baseline:tfidf") == pytest.approx(
        [f1("baseline:tfidf", 0) - f1("parent", layer) for layer in range(3)]
    )
    study("families", "--models", "parent", "child")
    top = one(records, model="child", layer=2, metric="macro_f1", train_size=120)
    assert "{mean:.3f} ({low:.3f} to {high:.3f})".format(**top) in Path("studies/families/macro_f1.md").read_text()

    Path("mine.yaml").write_text(
        "question: q\nanalysis: pretraining-data\nsuite: lite\n"
        "models: [{id: parent, words: 1_000_000}, {id: child, words: 10000000}]"
    )
    study("mine.yaml")
    assert (
        f"10,000,000 & 507.90 & 58.25 & {100 * (f1('child', 2) - f1('parent', 2)):+.2f}"
        in Path("studies/mine/cost-benefit.tex").read_text()
    )


def test_the_small_sample_study_gives_the_relative_gain(study):
    done, rows, records = study("small-sample", "--models", "parent", "child", "--protocol", "classic")
    parent, child = (
        one(records, model=model, metric="macro_f1", train_size=40)["mean"] for model in ("parent", "child")
    )
    assert f"{parent / child - 1:+.1%}" in done.stdout
    assert means(rows, "baseline:tfidf") == [
        one(records, model="baseline:tfidf", metric="macro_f1", train_size=size)["mean"] for size in (40, 120)
    ]


def test_reference_lines_can_be_chosen_or_left_out(study):
    def drawn(*options):
        return {row["series"] for row in study("families", "--models", "parent", "--protocol", "classic", *options)[1]}

    assert drawn("--no-baselines") == {"parent"}
    assert drawn("--reference", "random:child", "--reference", "./missing") == {"parent", "random:child"}


def test_shuffled_labels_add_selectivity_and_leave_the_real_scores(study, cli):
    options = ("--models", "parent", "--protocol", "classic", "--no-baselines", "--shuffle-labels")
    _, rows, records = study("layers", *options)
    scores = [each for each in records if (each["metric"], each["train_size"]) == ("macro_f1", 120)]
    real, shuffled = ([each["mean"] for each in scores if ("variant" in each) == marked] for marked in (False, True))
    selectivity = csv.DictReader(Path("studies/layers/macro_f1_selectivity.csv").read_text().splitlines())
    assert means(rows, "parent") == real and len(real) == 3
    assert means(selectivity, "parent") == pytest.approx([a - b for a, b in zip(real, shuffled, strict=True)])
    assert "is for the families" in cli.refuses("study", "stilts", "--task", "survey.yaml", *options)


def test_an_untrained_model_keeps_its_mark_in_a_short_name(tmp_path):
    runs = {name: simulated.suite(tmp_path, name, 1, ["cola"]) for name in ("random:org/a", "org/b", "x/c", "y/c")}
    assert {point.series for point in families(runs, {}).points} == {"random:a", "b", "x/c", "y/c"}


def test_the_difference_table_says_what_compare_says(cli):
    runs = {name: simulated.suite(Path("results"), name, skill) for name, skill in (("org/a", 1), ("org/b", 1.2))}
    cells = dict(families(runs, {}).tables["difference"].rows)
    for row, scope in (("cola", "--task=cola"), ("mean of the tasks about authors", "--suite=lite")):
        found = cli.json("compare", "org/b", "org/a", scope)
        assert cells[row] == "{difference:+.3f} ({low:+.3f} to {high:+.3f})".format(**found)


def test_a_layers_lead_is_resampled_where_its_evidence_was_kept(tmp_path):
    last, first = (simulated.result(tmp_path / str(skill), "org/a", "cola", "mdl", skill, slope=-1) for skill in (1, 2))
    lower = {f"layer0.{name}": array for name, array in first.evidence.items()}
    whole = save(tmp_path, last.result.model_dump(), last.evidence, lower)
    lead = estimate(first, "mdl_gain") - estimate(last, "mdl_gain")
    (line,) = answers._layers_answer({"org/a": [whole]})
    assert f"layer 0 of 2, above the last by {lead.describe().replace('(', '(95% interval ')}." in line


def test_without_that_evidence_only_several_tasks_give_an_interval(tmp_path):
    tasks = ("trustpilot-age", "trustpilot-gender", "fb-wiki-gender-lite")
    results = [simulated.result(tmp_path, "org/a", task, "mdl", 1.5, slope=-1) for task in tasks]
    leads = [stored.result.score("mdl_gain").mean for stored in results]
    assert f"above the last by {leads[0]:.3f}. " in answers._layers_answer({"org/a": results[:1]})[0]
    low, high = stats.ttest_1samp(leads, 0).confidence_interval()
    assert f"(95% interval over tasks {low:.3f} to {high:.3f})" in answers._layers_answer({"org/a": results})[0]


def test_a_study_runs_nothing_that_the_published_board_holds(study, cli, monkeypatch):
    _, run_here, _ = study("stilts", "--models", "parent", "child")
    results = [stored for stored in load_all(Path("results")) if stored.result.model.id != "child"]
    Path("published.zip").write_bytes(published.pack(results, {}, Path("none")))
    monkeypatch.setattr(published, "shipped", lambda _: Path.cwd())
    shutil.rmtree("results")

    done, from_board, records = study("stilts", "--models", "parent", "child")
    assert "2 of 2 results of parent are from the published board" in done.stderr
    assert {record["model"] for record in records} == {"child"}
    for series in ("child", "baseline:tfidf"):
        assert means(from_board, series) == pytest.approx(means(run_here, series), abs=1e-5)
    assert "Saved" not in study("families", "--models", "parent", "child")[0].stderr
    assert "Saved classic on survey for parent" in study("families", "--models", "parent", "--seeds", "3")[0].stderr
    sweep = "sweep", "--models", "parent", "--task", "survey.yaml", "--seeds", "0-1", "--train-sizes", "40"
    assert "Saved mdl on survey for parent" in cli(*sweep, "--layers", "all").stderr


def test_the_published_studies_hold_the_published_scores():
    board = made.ROOT / "leaderboard"
    by_model = {}
    for stored in load_all(board / "results"):
        by_model.setdefault(stored.result.model.id, []).append(stored)
    by_short_name = {re.sub(r"[^:]*/", "", name): results for name, results in by_model.items()}

    def curves(model, probe, task, metric, layers):
        """One for each published run that has these layers. A model can have two, in fp32 and in bf16."""
        for result in (each.result for each in by_short_name[model]):
            if (result.task.id, result.probe) == (task, probe):
                means = {each.layer: each.mean for each in result.scores if each.metric == metric}
                wanted = [result.model.last_layer if result.model.is_baseline else int(layer) for layer in layers]
                if means.keys() >= set(wanted):
                    yield np.array([means[layer] for layer in wanted])

    for row in csv.DictReader((board / "studies/chat/mdl_gain.csv").read_text().splitlines()):
        runs = [each.result for each in by_short_name[("asks:" if row["score"] == "says" else "") + row["model"]]]
        gains = [
            run.score("mdl_gain").mean
            for run in runs
            if run.task.id == f"trustpilot-{row['attribute']}" and run.score("mdl_gain") and run.is_read_as("whole")
        ]
        assert gains == pytest.approx([float(row["value"])], abs=1e-3), row

    files = [path for path in sorted(board.glob("studies/*/m*.csv")) if path.parent.name != "chat"]
    assert files
    for path in files:
        probe, series = load_notes(path.parent).probe, {}
        for row in csv.DictReader(path.read_text().splitlines()):
            key = row["series"], row.get("difference_from"), row["task"], row["metric"].removesuffix("_difference")
            series.setdefault(key, {})[row["layer"]] = float(row["mean"])
        for (model, parent, task, metric), drawn in series.items():
            own = list(curves(model, probe, task, metric, drawn))
            parents = curves(parent, probe, task, metric, drawn) if parent else [0]
            gaps = [np.abs(curve - minus - list(drawn.values())).max() for minus in parents for curve in own]
            assert min(gaps) < 1e-5, (path, model, task)


def test_a_sweep_outlives_a_failure_and_repeats_nothing(cli, tiny):
    (made.model_folder(Path("broken")) / "model.safetensors").write_bytes(b"half")
    words = (
        "sweep",
        "--models",
        "broken",
        tiny,
        "--task",
        "agreement",
        "--seeds",
        "0",
        "--protocol",
        "mdl",
        "--json",
    )
    first = cli(*words, code=1)
    assert {each["model"] for each in json.loads(first.stdout)} == {"tiny-bert"} and "broken failed" in first.stderr
    made.model_folder(Path("broken"))
    assert cli(*words).stderr.count("Saved") == 1


def test_a_study_gives_no_verdict_where_compare_gives_none(cli, survey):
    header, *rows = made.survey_rows(300)
    labels = np.random.default_rng(0).choice(["a", "b", "c"], len(rows), p=[0.5, 0.3, 0.2])
    made.write_csv(Path("survey.csv"), [header, *([*row[:2], label] for row, label in zip(rows, labels, strict=True))])
    models = "baseline:tfidf", "baseline:majority"
    printed = cli("study", "families", "--models", *models, "--no-baselines", *survey, "--protocol", "classic").stdout
    compared = cli.json("compare", *models)
    assert compared["low"] > 0 and compared["withheld"] in printed and "a real difference" not in printed


def test_a_table_of_differences_is_left_out_if_a_model_lacks_its_metric_on_a_task(tmp_path):
    tasks = ("trustpilot-age", "trustpilot-gender")
    runs = {
        model: [simulated.result(tmp_path, model, task, "mdl", 1) for task in tasks] for model in ("org/a", "org/b")
    }
    scores = runs["org/b"][0].result.scores
    scores[:] = [score for score in scores if score.metric != "mdl_gain_beyond_surface"]
    assert set(gaps_to_first(runs)) == {"difference", "difference-beyond-words"}
