"""The published board without a clone: `bench board`, and `bench compare` against it."""

from pathlib import Path

import pytest

from bench.leaderboard import official
from bench.leaderboard.submission import Submission
from bench.results import published
from bench.results.board import provisional_places
from bench.tasks.catalog import suite_tasks
from tests import simulated

SKILLS = {"org/best": 1.3, "org/worst": 0.5, "org/seen": 2}


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    root = tmp_path_factory.mktemp("clone")
    runs = [run for model, skill in SKILLS.items() for run in simulated.suite(root / "runs", model, skill)]
    seen = {"org/seen": ["trustpilot-age", "cap-sotu"]}
    submissions = [
        Submission(model=name, revision=simulated.revision_of(name), trained_on=seen.get(name, [])) for name in SKILLS
    ]
    official.publish(root / "leaderboard", submissions, runs, "ci")
    return root


@pytest.fixture(autouse=True)
def installed(clone, monkeypatch):
    monkeypatch.setattr(published, "shipped", lambda name: clone / name)


def test_a_users_own_results_take_their_place(cli):
    mine = simulated.suite(Path("results"), "me/new", 1)
    score, place, next_step = provisional_places(mine)
    assert score.startswith("me/new scores 0.")
    assert "provisional place 2 of 3" in place
    assert "`bench submit me/new`" in next_step
    rows = [row.split("  ")[0:1] + row.split()[1:3] for row in cli("board").stdout.splitlines()[4:7]]
    assert [row[:2] for row in rows] == [["1", "org/best"], ["2", "me/new"], ["3", "org/worst"]]
    assert rows[1][2] == "(yours)"


@pytest.mark.parametrize("method", [{"probe": "mlp"}, {"whole": True}])
def test_a_model_without_rivals_gets_a_score_and_no_place(method):
    score, line = provisional_places(simulated.suite(Path("results"), "me/new", 1, **method))
    assert score.startswith("me/new scores 0.") and "no place" in line


def test_the_command_after_a_run_shows_the_board_of_its_probe(cli):
    runs = [run for model in ("me/new", "me/other") for run in simulated.suite(Path("results"), model, 1, probe="mlp")]
    *_, line = provisional_places(runs)
    assert "me/new (yours)" in cli(*line.split("`")[1].split()[1:]).stdout


@pytest.mark.parametrize("metric", ["mdl_gain", "mdl_gain_beyond_surface", "macro_f1"])
def test_a_comparison_with_the_board_has_the_interval_that_a_clone_gives(cli, clone, metric):
    simulated.suite(Path("results"), "me/new", 1)
    found = cli.json("compare", "new", "best", "--suite", "lite", "--metric", metric)
    in_clone = cli.json(
        "compare", "new", clone / "leaderboard/results/ci/org__best", "--suite", "lite", "--metric", metric
    )
    for key in ("difference", "low", "high"):
        assert found[key] == pytest.approx(in_clone[key], abs=5e-5)
    assert found["notes"] == ["the scores of org/best are from the published board"]
    assert "cola" in found["controls"]


def test_what_the_board_cannot_give_is_said(cli):
    assert "in a clone" in cli.refuses("compare", "best", "worst", "--metric", "codelength_bits")
    simulated.suite(Path("results"), "me/new", 1, ["cola"])
    assert "no results of 'nwe'" in cli.refuses("compare", "best", "nwe")
    assert "No model has" in cli.refuses("board", "--suite", "authors")


def test_a_table_by_task_has_the_users_rows_and_those_that_they_choose(cli):
    simulated.suite(Path("results"), "me/new", 1)
    header, *rows = cli("board", "--by-task", "--model", "best", "--format", "csv").stdout.splitlines()
    assert header.split(",")[:4] == ["model", "mean", "trustpilot-gender", "trustpilot-age"]
    assert [row.split(",")[0] for row in rows] == ["best", "", "new", ""]
    assert " to " in rows[1]


def test_an_entailment_model_is_not_ranked_on_what_its_checkpoint_saw(cli):
    for model, skill in (("entails:org/seen", 2), ("entails:org/best", 2), ("entails:org/worst", 1)):
        for task in suite_tasks("coding")[:4]:
            simulated.result(Path("results"), model, task, "classic", skill, probe="codebook")
    printed = cli("board", "--suite", "coding", "--probe", "codebook", "--train-size", 0).stdout
    assert "entails:org/seen (yours, trained on cap-sotu)" in printed
    assert "\n1       entails:org/best" in printed


def test_the_shortest_code_is_first(cli, clone):
    printed = cli("board", "--results", clone / "runs", "--metric", "codelength_bits", "--format", "csv").stdout
    best, worst = (row.split(",") for row in printed.splitlines()[1:3])
    assert [*best[:2], best[3]] == ["1", "org/best (yours)", "1"]
    assert [*worst[:2], worst[3]] == ["2", "org/worst (yours)", "2"]


def test_the_board_does_not_answer_a_question_about_a_users_own_file(cli, survey):
    for task in ("trustpilot-age", "trustpilot-gender"):
        for model in ("org/best", "org/worst"):
            simulated.result(Path("results"), model, task, "mdl", 1, task_info={"id": "survey", "builtin": False})
    assert "Choose with --fingerprint" in cli.refuses("compare", "best", "worst")
    assert cli.json("compare", "best", "worst", "--suite", "lite")["significant"]


def test_an_own_card_gets_a_column_and_no_part_in_the_mean(cli, survey, monkeypatch):
    monkeypatch.setattr(simulated, "revision_of", lambda _: "1")
    simulated.suite(Path("results"), "baseline:tfidf", 1)
    records = cli.json("run", "--model", "baseline:tfidf", *survey, "--protocol", "mdl")
    header, *rows = (line.split(",") for line in cli("board", "--by-task", "--format", "csv").stdout.splitlines())
    assert header[-1] == "survey (yours)"
    gain = next(its["mean"] for its in records if its["metric"] == "mdl_gain")
    assert [row[-1] for row in rows if row[0] == "baseline:tfidf"] == [f"{gain:.3f}"]


def test_fine_tuned_models_are_ranked_on_the_tasks_that_two_of_them_have(cli):
    for model, skill, tasks in (("me/good", 2, ["fomc", "cap-sotu"]), ("me/poor", 0.5, ["fomc"])):
        for task in tasks:
            simulated.result(Path("results"), model, task, "finetune", skill)
    printed = cli("board", "--suite", "coding", "--probe", "finetune", "--train-size", 200).stdout
    assert printed.startswith("macro-F1 with 200 labels on fomc, fine-tuned")
    assert [row.split()[:2] for row in printed.splitlines()[4:]] == [["1", "me/good"], ["2", "me/poor"]]
    assert "No model has" in cli.refuses("board", "--probe", "finetune")
