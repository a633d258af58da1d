"""Installed outside the checkout, the package runs as it does inside."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from bench.leaderboard.views import Site
from bench.results.published import declared_training, published_results
from bench.results.ranking import gather
from bench.results.schema import load_notes
from bench.results.store import load_all
from tests import made
from tests.stand_ins import git

RUN = ("run", "--model", "baseline:majority", "--task", "agreement", "--seeds", "0")


@pytest.mark.parametrize("source", ["wheel", pytest.param("git", marks=pytest.mark.slow)])
def test_an_installed_copy_runs_and_builds_a_site(cli, tmp_path, source):
    project = tmp_path / "project"
    shutil.copytree(made.ROOT, project, ignore=shutil.ignore_patterns(".*", "__pycache__", "site-packages", "dist"))
    pip = [sys.executable, "-m", "pip", "--quiet"]
    options = ["--no-deps", "--no-index", "--no-build-isolation"]
    if source == "wheel":
        subprocess.run([*pip, "wheel", *options, project], check=True)
        wanted = next(tmp_path.glob("*.whl"))
    else:
        for words in (["init"], ["add", "."], ["commit", "-m", "Start"]):
            git(project, *words)
        wanted = f"git+{project.as_uri()}"
    subprocess.run([*pip, "install", *options, "--target", "installed", wanted], check=True)
    shutil.rmtree(project)

    def installed(*words):
        script = "import bench.cli.main as it; assert 'installed' in it.__file__; it.main()"
        environment = os.environ | {"PYTHONPATH": str(tmp_path / "installed")}
        return subprocess.check_output([sys.executable, "-c", script, *words], env=environment, text=True)

    # The wheel does the whole run; the git copy, which has the same files, finds it done.
    expected = cli.json(*RUN, "--output", "results" if source == "git" else "inside")
    assert json.loads(installed(*RUN, "--json")) == expected
    installed("site", "build")
    assert Path("site/static/site.css").is_file()
    assert "FacebookAI/roberta-base" in installed("board")
    pair = ("compare", "roberta-base", "e5-small-v2", "--suite", "lite", "--json")
    in_clone = json.loads(cli(*pair, "--results", made.ROOT / "leaderboard").stdout)
    without = json.loads(installed(*pair))
    assert (without["low"], without["high"]) == pytest.approx((in_clone["low"], in_clone["high"]), abs=2e-5)
    assert source == "git" or wanted.stat().st_size < 10_000_000


def test_reading_results_never_imports_torch():
    script = "import sys, bench.leaderboard.site, bench.results.compare; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_files_stored_in_format_1_still_open_whole(cli):
    folder = made.ROOT / "tests/formats/1"
    released = json.loads((folder / "records.json").read_text())
    exported = json.loads(cli("export", "--results", folder, "--format", "json").stdout)
    assert made.without_intervals(exported) == [record | {"probe": "mlp"} for record in released]
    for stored in load_all(folder):
        assert stored.result.key in stored.path.name and "labels" in stored.evidence
    assert (
        cli.json("data", "check", folder / "survey.yaml")["fingerprint"] == load_all(folder)[0].result.task.fingerprint
    )
    notes = load_notes(folder)
    assert notes.model_dump(mode="json", exclude_unset=True) == json.loads((folder / "study.json").read_text())
    assert notes.probe == "mlp"
    assert "valid" in cli("submission", "validate", "--offline", folder / "submission.yaml").stdout


def test_files_stored_with_the_linear_probe_still_open_whole(cli):
    folder = made.ROOT / "tests/formats/linear"
    exported = json.loads(cli("export", "--results", folder, "--format", "json").stdout)
    assert made.without_intervals(exported) == json.loads((folder / "records.json").read_text())
    assert all(stored.result.key in stored.path.name for stored in load_all(folder))
    assert load_notes(folder).answer
    cli("report", "--results", folder, "--data", made.ROOT / "tests/formats/1/survey.csv")


def test_a_stored_result_of_a_whole_model_still_opens(cli):
    folder = made.ROOT / "tests/formats/whole"
    exported = cli("export", "--results", folder, "--format", "json").stdout
    stored_records = json.loads((folder / "records.json").read_text())
    assert made.without_intervals(json.loads(exported)) == made.without_intervals(stored_records)
    (stored,) = load_all(folder)
    assert stored.result.is_whole and stored.result.key in stored.path.name
    assert [list(weights) for weights in stored.result.layer_weights.values()] == [[1, 2, 3, 4, 5, 6]]


def test_the_wheels_board_prefers_the_same_runs_as_a_clone():
    def preferred(results):
        return {runs[-1].result.key for entry in gather(results) for runs in entry.results.values()}

    assert preferred(published_results()) == preferred(load_all(made.ROOT / "leaderboard/results"))


def test_the_published_boards_open_on_whole_models_and_each_ranks_several():
    results = published_results()
    site = Site(results, gather(results, declared_training()), "linear", is_official=True)
    assert (site.views[0].id, site.opening_labels_view.id) == ("lite-mdl_gain-whole", "coding-tess-classic-200-whole")
    for view in site.views + site.tess_views:
        assert len(view.board.ranked) > 1 and not view.board.rule.protocol.is_retired, view.id


def test_a_joined_sources_page_keeps_its_whole_scores_apart_from_its_last_layers():
    results = [stored for stored in published_results() if stored.result.model.parts]
    (entry,) = gather(results)
    rows = Site(results, [entry], "linear", is_official=True).scores_by_task(entry)
    assert len(rows) == len(results) and ("fomc", "codebook, whole model") in [row[:2] for row in rows]
