"""Two checkpoints of one's own are told apart, compared layer by layer, plotted and studied."""

from pathlib import Path

import pytest

import bench
from tests import made
from tests.made import QUICK


@pytest.fixture
def checkpoints(tmp_path, survey):
    folders = [made.model_folder(tmp_path / name / "checkpoint-500", seed=seed) for seed, name in enumerate("ab")]
    return folders, bench.run(folders, layers="all", **QUICK)


def test_checkpoints_of_one_name_are_told_apart(cli, checkpoints):
    folders, results = checkpoints
    names = {f"checkpoint-500@{record['revision'][:8]}" for record in results if record["model"] == "checkpoint-500"}
    legend = {text.get_text() for text in results.plot_layers().legends[0].get_texts()}
    assert len(names) == 2
    for shown in (
        legend,
        repr(results),
        results._repr_html_(),
        cli("export", "--format", "latex").stdout,
        cli("compare", *folders).stdout,
    ):
        assert all(name in shown for name in names)


def test_compare_goes_layer_by_layer(cli, checkpoints):
    folders, results = checkpoints
    by_layer = cli.json("compare", *folders, "--layers", "all")
    assert by_layer == bench.compare(*folders, layers="all")
    alone = bench.compare(*folders, layers=1)
    assert by_layer[1]["difference"] == alone["difference"]
    assert by_layer[1]["low"] < alone["low"] < alone["high"] < by_layer[1]["high"]
    for row in by_layer:
        record = made.one(results, revision=row["a"]["revision"], metric="mdl_gain", layer=row["layer"])
        assert row["a"]["score"] == pytest.approx(record["mean"], abs=1e-5)
    cli("compare", *folders, "--layers", "all", "--figure", "layers.pdf")
    assert Path("layers.pdf").read_bytes().startswith(b"%PDF")


def test_a_baseline_stands_beside_every_layer(checkpoints):
    by_layer = bench.compare(checkpoints[0][0], "baseline:tfidf", layers="all", train_size=50)
    assert [row["layer"] for row in by_layer] == [0, 1, 2]
    assert len({row["b"]["score"] for row in by_layer}) == 1


def test_learning_curves_are_drawn_with_their_baselines(checkpoints):
    (panel,) = checkpoints[1].plot_learning_curves().axes
    assert [list(line.get_xdata()) for line in panel.lines] == [[50, 120]] * 6
    assert len({text.get_text() for text in panel.figure.legends[0].texts}) == 6


def test_a_study_can_be_made_of_ones_own_file_and_checkpoints(cli, checkpoints, survey):
    first, second = checkpoints[0]
    done = cli("study", "stilts", *survey, "--models", f"start={first}", f"end={second}", "--seeds", "0,1")
    assert "minus that of start" in done.stdout
    assert Path("studies/stilts/mdl_gain.svg").is_file()
