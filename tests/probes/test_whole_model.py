"""The whole model: its layers are mixed without flattering any score, and it is never ranked with a last layer."""

import json
import weakref
import zlib
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize
from sklearn.metrics import f1_score

import bench
from bench.models.features import layers_of_whole
from bench.probes import registry
from bench.probes.inputs import ModelVectors
from bench.probes.linear import EVEN_ROWS, weights_of
from bench.probes.mdl import blocks_of
from bench.probes.problem import Examples, Problem
from bench.probes.registry import MDL
from bench.results.store import load_all
from bench.tasks.catalog import suite_tasks
from tests import made, simulated
from tests.made import one

RESULTS = Path("results")
QUICK = made.QUICK | {"seeds": [0]}


@dataclass
class Stack:
    """Vectors that count how many of their layers are in memory at once."""

    vectors: np.ndarray
    loaded: list = field(default_factory=list)
    most_at_once: int = 0

    @property
    def widths(self):
        return dict.fromkeys(range(1, len(self.vectors) + 1), self.vectors.shape[2])

    def load(self, layers):
        vectors = self.vectors[[layer - 1 for layer in layers]].astype(np.float32)
        self.loaded.append(weakref.ref(vectors))
        self.most_at_once = max(self.most_at_once, sum(len(each()) for each in self.loaded if each() is not None))
        return vectors


def planted(strengths, rows=600, width=12, seed=0, group_size=1):
    """A layer of each strength, with noise of its own."""
    rng = np.random.default_rng(seed)
    groups = np.arange(rows) // group_size
    labels = rng.integers(2, size=rows)[groups]
    vectors = rng.normal(size=(len(strengths), rows, width))
    vectors += rng.normal(size=vectors.shape)[:, groups] * (group_size > 1)
    vectors[:, :, 0] += np.outer(strengths, labels)
    train, test = np.split(np.arange(rows), [rows * 4 // 5])
    grouping = (groups, list(map(str, range(rows)))) if group_size > 1 else ()
    examples = Examples(list(map(str, range(rows))), labels, 2, train, train[:0], test, *grouping)
    return Problem("made", examples, [], np.arange(rows)[:, None], [0, 1], [len(train)]), vectors


def code(problem, vectors, is_whole=True):
    (outcome,) = MDL.run(problem, ModelVectors(Stack(vectors), is_whole=is_whole))
    return outcome


def gains(outcome):
    return (outcome.beside["blind"] - outcome.by_seed).mean(axis=(1, 2))


@pytest.mark.parametrize(
    ("last", "layers"), [(0, [0]), (1, [1]), (3, [1, 2, 3]), (12, [2, 4, 6, 8, 10, 12]), (22, [4, 7, 11, 15, 18, 22])]
)
def test_six_layers_are_read_and_never_the_embeddings(last, layers):
    assert layers_of_whole(last) == layers


@given(st.integers(0, 10**6))
def test_the_weights_are_those_of_a_plain_search(seed):
    rng = np.random.default_rng(seed)
    errors = rng.normal(size=80) + rng.normal(size=(4, 80)) * rng.uniform(0, 2, (4, 1))
    penalty = EVEN_ROWS * np.square(errors).mean(axis=1).min()
    plain = minimize(
        lambda weights: (np.square(weights @ errors).sum() + penalty * weights @ weights) / 80,
        np.full(4, 0.25),
        bounds=[(0, 1)] * 4,
        constraints={"type": "eq", "fun": lambda weights: weights.sum() - 1},
        tol=1e-12,
    )
    assert weights_of(errors @ errors.T, 80) == pytest.approx(plain.x, abs=1e-4)


@pytest.mark.parametrize("group_size", [1, 5])
def test_the_whole_finds_the_layer_that_knows_and_noise_costs_little(group_size):
    problem, vectors = planted([0, 0, 2.5, 0, 0, 0], rows=3000, group_size=group_size)
    whole = code(problem, vectors)
    assert gains(whole)[0] > gains(code(problem, vectors, False)).max() - 0.01 > 0.2
    assert whole.layer_weights[0][3] > 0.8 and sum(whole.layer_weights[0].values()) == pytest.approx(1)
    assert gains(code(*planted([0] * 6, rows=3000, group_size=group_size)))[0] < 0.003


def test_layers_that_know_different_things_add_up():
    problem, vectors = planted([1, 1, 1])
    assert gains(code(problem, vectors))[0] > gains(code(problem, vectors, False)).max() + 0.1


def test_a_blocks_code_depends_on_no_later_label():
    problem, vectors = planted([1, 0.5, 0])
    last_block = blocks_of(problem, 0)[0].rows
    labels = problem.examples.labels.copy()
    labels[last_block] = 1 - labels[last_block]
    flipped = code(replace(problem, examples=replace(problem.examples, labels=labels)), vectors).by_seed[0, 0]
    bits, is_earlier = code(problem, vectors).by_seed[0, 0], ~np.isin(problem.examples.train, last_block)
    assert np.array_equal(bits[is_earlier], flipped[is_earlier])
    assert 2 ** -bits[last_block] + 2 ** -flipped[last_block] == pytest.approx(1, abs=1e-5)


def test_features_are_read_a_layer_at_a_time():
    problem, vectors = planted([1] * 6)
    for protocol in ("mdl", "classic"):
        stack = Stack(vectors)
        registry.with_probe(protocol, "linear").run(problem, ModelVectors(stack, is_whole=True))
        # The next layer is read while the last fits of one are running.
        assert len(stack.loaded) == 6 and stack.most_at_once <= 2


@pytest.mark.parametrize(
    ("strength", "samples"), [(0, 20), *(pytest.param(strength, 300, marks=pytest.mark.slow) for strength in (0, 0.6))]
)
def test_the_f1_to_expect_and_the_shares_are_not_flattered_by_the_mixing(strength, samples):
    """Unrelated layers and few labels are the worst case: without `Refits`, F1 is promised about 0.06 too high."""
    too_much, covered = [], []
    for seed in range(samples):
        problem, vectors = planted([strength] * 6, rows=600, seed=seed)
        labels = problem.examples.labels
        rows = [[f"text {at}", "ab"[label]] for at, label in enumerate(labels)]
        labelled = bench.label(
            lambda texts, vectors=vectors: vectors[[0, *range(6)]][:, [int(text.split()[1]) for text in texts]],
            made.write_csv(Path("coded.csv"), [["text", "label"], *rows[:100]]),
            made.write_csv(Path("corpus.csv"), [["text", "truth"], *rows]),
            text_column="text",
            label_column="label",
            random_sample=True,
        )
        new = labelled.data[100:]
        too_much.append(labelled.summary["macro_f1"]["value"] - f1_score(new.truth, new.predicted, average="macro"))
        share = labelled.summary["classes"]["b"]
        covered.append(share["low"] <= labels.mean() <= share["high"])
    assert abs(np.mean(too_much)) < 0.01 + 0.1 / samples**0.5
    assert np.mean(covered) > 0.95 - 0.5 / samples**0.5


def knows_in_the_middle(texts):
    """Three layers, of which only the second tells the survey's classes apart."""
    noise = np.stack([np.random.default_rng(zlib.crc32(text.encode())).normal(size=(3, 60)) for text in texts], axis=1)
    noise[1] += 3 * np.array([[text.split().count(word) for word in made.WORDS] for text in texts])
    return noise


def test_a_run_reads_the_whole_model_and_all_adds_it_to_each_layer(survey):
    whole, last, every = (
        list(bench.run(knows_in_the_middle, **QUICK, protocols="mdl", **layers))
        for layers in ({}, {"layers": "last"}, {"layers": "all"})
    )
    assert {record["layer"] for record in whole} == {None}
    assert one(whole, metric="mdl_gain")["mean"] > 0.5 > 0.05 > one(last, metric="mdl_gain")["mean"]
    assert {record["layer"] for record in every} == {0, 1, 2, None}
    assert [record for record in every if record["layer"] is None] == whole
    assert bench.compare(*["knows_in_the_middle"] * 2, layers=["whole", "last"])["low"] > 0.3


def test_a_source_of_one_layer_has_one_result_for_both_readings(survey):
    sources = {"flat": lambda texts: knows_in_the_middle(texts)[1], "words": "baseline:tfidf"}
    assert list(bench.run(sources, **QUICK)) == list(bench.run(sources, **QUICK, layers="last"))
    assert len(list(RESULTS.glob("flat/*/*.json"))) == 2


def test_a_run_says_which_layers_it_used(cli, tiny, survey):
    printed = cli("run", "--model", tiny, *survey, "--seeds", 0, "--details").stdout
    (weights,) = (each.result.layer_weights["tiny-bert"] for each in load_all(RESULTS) if each.result.score("mdl_gain"))
    assert f"survey {weights[1]:.2f} {weights[2]:.2f}" in " ".join(printed.split())
    cli("report")
    cli("site", "build")
    assert f"<td>{weights[1]:.2f}</td>" in Path("site/models/tiny-bert.html").read_text(encoding="utf-8")
    assert "one layer at a time" in cli.refuses("run", "--model", tiny, *survey, "--probe", "mlp", "--layers", "whole")


def test_a_model_adds_nothing_to_itself_as_a_control(survey):
    results = bench.run(knows_in_the_middle, **QUICK, protocols="mdl", control=knows_in_the_middle)
    assert one(results, metric="mdl_gain_beyond_control")["mean"] == 0
    words = bench.run("baseline:tfidf+baseline:typing", **QUICK, protocols="mdl")
    assert one(words, metric="mdl_gain_beyond_surface")["mean"] == 0


def test_each_joined_source_is_read_whole(survey):
    texts = [row[1] for row in made.survey_rows(150)[1:]]
    np.savez("middle.npz", texts=texts, vectors=knows_in_the_middle(texts))
    np.savez("noise.npz", texts=texts, vectors=knows_in_the_middle(texts)[[0, 2, 0, 2]])
    results = bench.run("noise.npz+baseline:length+middle.npz", **QUICK, protocols="mdl")
    weights = results.stored[0].result.layer_weights
    assert (list(weights["noise"]), list(weights["middle"])) == ([1, 2, 3], [1, 2]) and weights["middle"][1] > 0.6
    assert one(results, metric="mdl_gain", layer=None)["mean"] > 0.5


def test_a_codebooks_guess_keeps_the_last_layer(tiny, survey):
    options = QUICK | {"train_sizes": [0, 50], "codebook": {"left": "w1 w2 w3", "right": "w11 w12 w13"}}
    whole, last = (bench.run(tiny, **options, layers=layers).stored[0] for layers in ("whole", "last"))
    assert np.array_equal(whole.evidence["n0"], last.evidence["n0"])
    assert list(whole.result.layer_weights["tiny-bert"]) == [1, 2]


def test_labelling_reads_the_whole_model_and_each_text_once(survey):
    corpus, seen = made.write_csv(Path("corpus.csv"), made.survey_rows(100, seed=1)), []

    def model(texts):
        seen.extend(texts)
        return knows_in_the_middle(texts)

    def label(**layer):
        return bench.label(model, "survey.csv", corpus, text_column="text", label_column="label", **layer)

    whole = label()
    assert len(seen) == 250 and np.mean(whole.data.predicted == whole.data.label) > 0.9
    assert whole.summary["layer_weights"]["model"][1] > 0.7 and "layer 1 (" in repr(whole)
    assert label(layer="last").summary == label(layer=2).summary
    assert label(layer=2).summary["macro_f1"]["value"] < 0.7


@pytest.fixture
def board(monkeypatch):
    """Two models that were run in both ways, and change places; one with only its last layer; and word counts."""
    monkeypatch.setattr("bench.results.published.published_results", list)
    for model, last, whole in (("org/deep", 0.5, 2), ("org/flat", 1, 1.1), ("org/old", 0.8, None)):
        simulated.suite(RESULTS, model, last)
        if whole:
            simulated.suite(RESULTS, model, whole, whole=True)
    simulated.suite(RESULTS, "baseline:tfidf", 0.3, layers=0)


def models_on(printed):
    return [line.split(",")[1].split()[0] for line in printed.stdout.splitlines()[1:]]


def test_a_board_ranks_whole_models_or_last_layers_and_never_both(cli, board):
    whole, last = (cli("board", "--format", "csv", *layers) for layers in ([], ["--layers", "last"]))
    assert models_on(whole) == ["org/deep", "org/flat", "baseline:tfidf"]
    assert "Only the last layer has been run for org/old" in whole.stderr
    assert models_on(last) == ["org/flat", "org/old", "org/deep", "baseline:tfidf"]


def test_a_board_without_whole_results_shows_the_last_layer_and_says_so(cli, board):
    simulated.suite(RESULTS, "org/old", 1, suite_tasks("authors"))
    printed = cli("board", "--suite", "authors").stdout
    assert "linear probe, last layer" in printed and "org/old" in printed


def test_a_model_that_stands_alone_has_no_rank(cli, board):
    def ranks():
        return [
            line.split(",")[0] for line in cli("board", "--suite", "authors", "--format", "csv").stdout.splitlines()
        ]

    simulated.suite(RESULTS, "org/old", 1, suite_tasks("authors"))
    assert ranks() == ["rank", ""]
    simulated.suite(RESULTS, "org/flat", 2, suite_tasks("authors"))
    assert ranks() == ["rank", "1", "2"]


def test_a_comparison_reads_both_models_alike_unless_it_is_asked_not_to(cli, board):
    def compared(*words):
        comparison = cli.json("compare", *words)
        return comparison["a"]["layers"], comparison["b"]["layers"], comparison["difference"] > 0

    assert compared("deep", "flat") == ("whole", "whole", True)
    assert compared("deep", "flat", "--layers", "last") == ("last", "last", False)
    assert compared("deep", "old") == ("last", "last", False)
    assert compared("deep", "baseline:tfidf") == ("whole", None, True)
    assert compared("deep", "old", "--layers", "whole", "--layers", "last") == ("whole", "last", True)
    simulated.suite(RESULTS, "org/new", 1, whole=True)
    assert "run it with --layers last" in cli.refuses("compare", "new", "old")


def test_a_report_and_a_site_keep_the_two_readings_apart(cli, board):
    def reported(*layers):
        cli("report", "--task", "cola", *layers)
        return [line.split(",")[0] for line in Path("report/models.csv").read_text().splitlines()[1:]]

    assert reported() == ["org/deep", "org/flat", "baseline:tfidf"]
    assert "layer 1 (0.25) and 2 (0.75)" in Path("report/methods.txt").read_text()
    assert reported("--layers", "last") == ["org/flat", "org/old", "org/deep", "baseline:tfidf"]
    cli("site", "build")
    boards = json.loads(Path("site/compare-data.js").read_text().removeprefix("window.comparison = ").rstrip(";\n"))[
        "boards"
    ]
    models = {each["id"]: each["models"] for each in boards}
    assert next(iter(models)) == "lite-mdl_gain-whole"
    assert (models["lite-mdl_gain-whole"][0], models["lite-mdl_gain"][0]) == ("org/deep", "org/flat")
    assert "org/old" not in models["lite-mdl_gain-whole"]
    assert "Only the last layer has been run for old." in Path("site/index.html").read_text("utf-8")
