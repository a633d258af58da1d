from pathlib import Path

import numpy as np
import pytest

from bench.probes import registry
from bench.probes.metrics import ACCURACY, Evidence
from bench.results import intervals as bootstrap
from bench.results.intervals import intervals_between, side
from bench.results.printout import warnings
from bench.results.ranking import few_labels_rule, gather, rank, relative_gains, suite_rule
from bench.results.schema import ModelInfo
from bench.results.store import load_all
from bench.storage import text_digest
from tests import made, simulated

RESULTS = Path("results")
FEW_LABELS = few_labels_rule("lite", registry.with_probe("classic", "linear"))


def simulated_estimate(rng, metric, labels, margin, seed_noise, row_noise, shared):
    margins = margin + seed_noise * rng.normal(size=(5, 1)) + row_noise * rng.normal(size=(5, len(labels)))
    evidence = np.log2(1 + np.exp(-margins)) if metric == "mdl_gain" else np.where(margins > 0, labels, 1 - labels)
    compute = registry.measuring(metric, "mlp").metric(metric).compute
    by_seed = compute(Evidence(labels, 2, evidence, {}), bootstrap.resampling("0" * 64, None))
    return bootstrap.over_seeds(by_seed, text_digest("seeds" if shared else str(rng.random())), shared)


@pytest.mark.parametrize(
    ("metric", "seed_noise", "row_noise"),
    [("mdl_gain", 0.1, 0), ("mdl_gain", 0.05, 0.3), ("macro_f1", 0.2, 0.2)],
)
@pytest.mark.parametrize("shared", [False, True])
def test_one_model_differs_from_itself_at_most_seven_times_in_a_hundred(metric, seed_noise, row_noise, shared):
    rng = np.random.default_rng(0)
    labels, margin = rng.integers(2, size=200), rng.normal(0.8, 1, 200)
    runs = [simulated_estimate(rng, metric, labels, margin, seed_noise, row_noise, shared) for _ in range(300)]
    alarms = np.mean([bool(side(runs[at] - runs[at - step])) for at in range(300) for step in range(1, 30)])
    assert alarms <= 0.07
    assert row_noise or alarms > 0.02


def test_intervals_cover_the_truth_and_widen_for_groups():
    rng, labels, groups = np.random.default_rng(0), np.arange(300) % 2, np.arange(300) // 10

    def accuracy(right, groups=None):
        evidence = Evidence(labels, 2, np.where(right, labels, 1 - labels)[None], {})
        by_seed = ACCURACY.compute(evidence, bootstrap.resampling("0" * 64, groups))
        return bootstrap.over_seeds(by_seed, "0").interval

    assert (
        0.9
        <= np.mean([low <= 0.7 <= high for low, high in (accuracy(rng.random(300) < 0.7) for _ in range(200))])
        < 0.99
    )
    by_author = (rng.random(30) < 0.7)[groups]
    assert np.ptp(accuracy(by_author, groups)) > 2.5 * np.ptp(accuracy(by_author))


@pytest.fixture
def entries():
    for model, skill in {
        "org/best": 1.2,
        "org/twin-a": 0.8,
        "org/twin-b": 0.8,
        "org/seen": 2,
        "baseline:tfidf": 1,
    }.items():
        simulated.suite(RESULTS, model, skill)
    simulated.suite(RESULTS, "org/partial", 3, ["trustpilot-age"])
    simulated.suite(RESULTS, "org/seeds", 3, seeds=[5, 6, 7, 8, 9])
    simulated.suite(RESULTS, "org/other-data", 3, task_info={"fingerprint": "f" * 64})
    simulated.suite(RESULTS, "org/old-card", 3, task_info={"card_version": 9})
    found = gather(load_all(RESULTS))
    next(each for each in found if each.model.id == "org/seen").trained_on = ("trustpilot-age",)
    return {each.model.id: each for each in found}


def test_the_board_ranks_only_complete_untainted_runs_and_agrees_with_compare(cli, entries):
    board = rank(list(entries.values()), suite_rule("lite", "linear"))
    rows = {each.entry.model.id: each for each in board.standings}
    assert {name: each.rank_range for name, each in rows.items()} == {
        "org/best": (1, 1),
        "org/twin-a": (2, 3),
        "org/twin-b": (2, 3),
        "org/seen": None,
        "org/partial": None,
        "baseline:tfidf": None,
    }
    assert rows["org/seen"].why_unranked == "trained on trustpilot-age" and rows["org/partial"].score is None
    best = rows["org/best"]
    assert best.score.value == pytest.approx(
        np.mean([score.value for task, score in best.by_task.items() if task != "cola"])
    )
    found = cli.json("compare", "best", f"org/twin-a@{simulated.revision_of('org/twin-a')[:7]}", "--suite", "lite")
    assert found["significant"]
    assert (found["low"], found["high"]) == pytest.approx(
        tuple(intervals_between([best.score, rows["org/twin-a"].score])[0][0])
    )
    by_folder = cli.json("compare", "results/org__best", "results/org__twin-a")
    assert (by_folder["low"], by_folder["high"]) == pytest.approx((found["low"], found["high"]))
    assert not cli.json("compare", "org/twin-a", "org/twin-b")["significant"]
    assert "differ in data fingerprint" in cli.refuses("compare", "org/best", "org/other-data")
    assert "no mdl result on" in cli.refuses("compare", "org/best", "org/partial", "--suite", "lite")
    assert "Did you mean 'org/best'?" in cli.refuses("compare", "org/bets", "org/partial")


def test_the_tess_score_and_the_papers_statistic(entries):
    def f1(model):
        return np.array(
            [
                entries[model].find("bill-similarity-lite", FEW_LABELS).result.score("macro_f1", size).mean
                for size in (50, 200)
            ]
        )

    three = [entries[name] for name in ("org/best", "org/twin-a", "org/twin-b")]
    assert rank(three, FEW_LABELS).standings[0].score.value == pytest.approx(f1("org/best").mean())
    expected = np.mean([f1("org/best") / f1(other) - 1 for other in ("org/twin-a", "org/twin-b")])
    assert relative_gains(three, three, FEW_LABELS)[0] == pytest.approx(expected)


def test_a_confidently_wrong_probe_is_pointed_out_and_a_merely_useless_one_is_not():
    useless, wrong = (
        simulated.result(RESULTS, f"org/m{-skill}", "cola", "mdl", skill, probe="mlp") for skill in (0, -5)
    )
    assert warnings([useless]) == []
    (line,) = warnings([wrong])
    assert "org/m5 on cola" in line and "at layer 0, 1, 2." in line


def test_compare_tells_two_folders_of_one_name_apart(cli, survey):
    first, second = (made.model_folder(Path(run, "final"), seed=seed) for seed, run in enumerate("ab"))
    cli("run", "--model", first, *survey, "--protocol", "mdl", "--seeds", "0-1")
    assert "no results of" in cli.refuses("compare", first, second)
    cli("run", "--model", second, *survey, "--protocol", "mdl", "--seeds", "0-1")
    found = cli.json("compare", first, second)
    assert found["a"]["revision"] != found["b"]["revision"] and found["difference"]


@pytest.mark.parametrize(
    ("parts", "is_baseline"),
    [
        (["random:org/a", "org/b"], True),
        (["org/b", "random:org/a"], True),
        (["baseline:tfidf", "baseline:typing"], True),
        (["baseline:tfidf", "org/b"], False),
    ],
)
def test_joined_sources_are_a_baseline_in_any_order(parts, is_baseline):
    fields = {"revision": "0", "origin": "joined", "architecture": "joined", "parameters": 0, "last_layer": 0}
    assert ModelInfo(id="+".join(parts), parts=[f"{part}@1" for part in parts], **fields).is_baseline == is_baseline
