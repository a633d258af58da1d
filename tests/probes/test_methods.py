"""A new method is one module, and a verdict holds as often as it says."""

import inspect
import json
from pathlib import Path

import numpy as np
import pytest

import bench
from bench.probes import registry
from bench.probes.metrics import MACRO_F1, Evidence, confusion, macro_f1, tallies
from bench.probes.problem import Scorer
from bench.probes.registry import Method, learning_curves
from bench.results import intervals as bootstrap
from bench.results.intervals import Verdict, side
from tests import made
from tests.helpers import counting, hard_rows, noisy_rows
from tests.made import QUICK, one, survey_rows, write_csv


def dense(inputs):
    return inputs.toarray() if hasattr(inputs, "toarray") else inputs.numpy()


class NearestMean:
    def __init__(self, views, training):
        self.inputs = views[0].rows.inputs

    def fit(self, rows, known):
        inputs = dense(self.inputs[rows])
        own = np.eye(known.classes)[known.labels]
        sums = own.T @ inputs
        without_itself = inputs @ sums.T - own * np.square(inputs).sum(axis=1, keepdims=True)
        held_out = without_itself / known.counts_without_each().clip(min=1)
        return [Scorer(held_out, lambda features: dense(features[0].inputs) @ sums.T / known.counts.clip(min=1))]


TOY = Method("nearest", "nearest mean", "Each text took the class of the nearest mean.", load_probe=lambda: NearestMean)


def test_a_toy_method_goes_through_every_command_and_changes_no_other_result(cli, tiny, survey, monkeypatch):
    run = ("run", "--model", tiny, *survey, "--seeds", "0,1", "--train-sizes", "50")
    before = cli.json(*run)
    monkeypatch.setattr(registry, "PROTOCOLS", [*registry.PROTOCOLS, learning_curves(TOY)])

    records = cli.json(*run, "--probe", "nearest")
    assert one(records, model="tiny-bert", metric="macro_f1", train_size=120, probe="nearest")["low"] > 0.7
    found = cli.json("compare", tiny, tiny, "--probe", "nearest", "--probe", "linear")
    assert (found["a"]["method"], found["b"]["method"]) == ("nearest", "linear")
    cli("report", "--probe", "nearest")
    assert TOY.sentence in Path("report/methods.txt").read_text()
    cli("report")
    assert "tiny-bert (nearest mean)" in Path("report/models.csv").read_text()
    write_csv(Path("corpus.csv"), [row[:2] for row in survey_rows(40, seed=1)])
    labelled = cli.json(
        "label", "--model", tiny, *survey, "--probe", "nearest", "--unlabelled", "corpus.csv", "--output", "o.csv"
    )
    assert labelled["macro_f1"]["value"] > 0.7
    cli("site", "build")
    assert "nearest mean" in Path("site/index.html").read_text()
    again = cli(*run, "--json")
    assert json.loads(again.stdout) == before
    assert "Saved" not in again.stderr


def f1_estimate(labels, predictions, classes, groups=None):
    evidence = Evidence(labels, classes, predictions[None], {}, tested_classes_only=True)
    return bootstrap.over_seeds(MACRO_F1.compute(evidence, bootstrap.resampling("0" * 64, groups)), "0")


@pytest.mark.parametrize(("classes", "rows", "group_size"), [(2, 200, 1), (150, 750, 1), (3, 600, 6)])
def test_macro_f1s_interval_covers_the_truth(classes, rows, group_size):
    rng = np.random.default_rng(0)

    def drawn(count):
        labels = rng.integers(classes, size=count)
        skill = np.repeat(rng.uniform(0.1, 0.9, count // group_size), group_size)
        return labels, np.where(rng.random(count) < skill, labels, rng.integers(classes, size=count))

    labels, predictions = drawn(1_200_000)
    truth, groups = macro_f1(*tallies(confusion(predictions, labels, classes))), np.arange(rows) // group_size
    intervals = [f1_estimate(*drawn(rows), classes, groups).interval for _ in range(500)]
    assert 0.92 <= np.mean([low <= truth <= high for low, high in intervals]) <= 0.98


def cross_validated(rows, model="baseline:tfidf"):
    write_csv(Path("survey.csv"), [["text", "label"], *rows])
    found = bench.run(model, **QUICK | {"seeds": None, "train_sizes": [5000]}, protocols="classic")
    return next(record for record in found if record["metric"] == "macro_f1")


def test_one_changed_word_and_label_hardly_move_a_cross_validated_score():
    moves = []
    for seed in range(4):
        rows = [row[:2] for row in hard_rows(280, seed)[1:]]
        edited = [[rows[0][0] + " w59", rows[0][1]], [rows[1][0], rows[0][1]], *rows[2:]]
        moves.append(abs(cross_validated(edited)["mean"] - cross_validated(rows)["mean"]))
    assert np.median(moves) < 0.01
    assert max(moves) < 0.02


@pytest.mark.slow
def test_the_interval_of_cross_validation_covers_what_such_a_probe_scores():
    records = [cross_validated(noisy_rows(200, seed), {f"counts {seed}": counting}) for seed in range(150)]
    truth = np.mean([record["mean"] for record in records])
    assert 0.92 <= np.mean([record["low"] <= truth <= record["high"] for record in records]) <= 0.98


def test_intervals_for_many_layers_hold_together():
    rng, total = np.random.default_rng(0), bootstrap.resampling("0" * 64, None)
    alone, together = [], []
    for _ in range(400):
        means = total(rng.normal(size=(13, 300)) + 0.5 * rng.normal(size=300)) / 300
        gaps = [bootstrap.Estimate(layer[0], layer[1:]) for layer in means.T]
        alone.append(any(map(side, gaps)))
        together.append(any(map(side, bootstrap.together(gaps))))
    assert np.mean(alone) > 0.3
    assert 0.02 < np.mean(together) < 0.08


@pytest.mark.parametrize(
    ("low", "high", "word"), [(0.041, 0.17, "yes"), (-0.2, -0.01, "yes"), (-0.01, 0.1, "too close to tell")]
)
def test_a_verdict_follows_its_interval(low, high, word):
    assert Verdict(bootstrap.Estimate((low + high) / 2, np.repeat([low, high], 1000))).word == word


def test_a_score_on_150_classes_is_inside_its_interval_and_has_a_report(cli):
    rng = np.random.default_rng(0)
    rows = [
        [f"class{at % 150 if rng.random() < 0.5 else 'x'} {' '.join(rng.choice(made.WORDS, 5))}", at % 150]
        for at in range(600)
    ]
    write_csv(Path("survey.csv"), [["text", "label"], *rows])
    found = bench.run("baseline:tfidf", **QUICK | {"seeds": [0]}, protocols="classic")
    record = one(found, model="baseline:tfidf", metric="macro_f1", train_size=480)
    assert record["low"] < record["mean"] < record["high"]
    cli("report")
    assert [line.split(",")[0] for line in Path("report/classes.csv").read_text().splitlines()[1:]] == list(
        map(str, range(150))
    )


def test_a_code_beside_a_test_file_says_that_it_is_on_the_training_rows(cli, survey):
    write_csv(Path("test.csv"), survey_rows(40, seed=1))
    records = cli.json(
        "run", "--model", "baseline:length", *survey, "--test-data", "test.csv", "--protocol", "mdl", "--seeds", "0"
    )
    assert {record["variant"] for record in records} == {"on the training rows"}


def test_python_lists_loads_and_compares(survey):
    assert set(dir(bench)) == set(bench.__all__)
    assert "fomc" in bench.list_tasks("coding")
    task = bench.load_task("word-kinds")
    assert set(task.train["label"]) == set(task.classes)
    first, second = (bench.run(source, **QUICK) for source in ({"counts": counting}, {"mine": "baseline:length"}))
    assert bench.compare(first, second) == bench.compare("counts", "mine")
    assert len(bench.load_results()) > len(first)


@pytest.mark.parametrize("name", ["run", "compare", "embed", "label", "load_task", "list_tasks", "load_results"])
def test_every_parameter_is_documented(name):
    function = getattr(bench, name)
    described = " ".join(line.split(":")[0] for line in function.__doc__.split("Args:")[1].splitlines())
    assert set(inspect.signature(function).parameters) <= set(described.replace(",", " ").split())
