"""The Findings page says what its results show, on boards whose truth is known."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from bench.leaderboard.conclusion import as_markdown
from bench.leaderboard.questions import conclude, overtaking, rank_correlation, swaps, swaps_in_words
from bench.results.details import LearningCurve, labels_to_reach
from bench.results.intervals import DRAWS, Estimate, over_tasks
from bench.results.names import Names
from bench.results.ranking import gather
from bench.results.store import load_all
from bench.tasks.catalog import suite_tasks
from tests import simulated

BASE, LARGE = "FacebookAI/roberta-base", "FacebookAI/roberta-large"


def known(value, within=0.0):
    return Estimate(value, value + np.linspace(-within, within, DRAWS))


def curve(scores):
    return LearningCurve(list(scores), np.array([[score] * 3 for score in scores.values()]))


def findings(folder):
    stored = load_all(folder)
    return {found.id: found for found in conclude(gather(stored), Names(each.result for each in stored))}


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5)), min_size=3, max_size=9))
def test_the_rank_correlation_is_spearmans_with_ties_too(pairs):
    columns = list(zip(*pairs, strict=True))
    found = rank_correlation(*({str(at): known(value) for at, value in enumerate(column)} for column in columns))
    if any(len(set(column)) == 1 for column in columns):
        assert found is None
    else:
        assert found.value == pytest.approx(stats.spearmanr(*columns).statistic)


def test_a_swap_must_be_significant_on_both_suites():
    first = {"a": known(0.3), "b": known(0.2), "c": known(0.1)}
    assert swaps(first, {"a": known(0.2), "b": known(0.3), "c": known(0.1)}) == [("a", "b")]
    assert swaps(first, {"a": known(0.2), "b": known(0.3, within=0.2), "c": known(0.0)}) == []
    assert swaps(first | {"a": known(0.3, within=0.2)}, {"a": known(0.2), "b": known(0.3), "c": known(0.1)}) == []


def test_each_swap_gets_a_sentence_until_they_are_too_many_to_read():
    lite = {name: known(0.6 - at / 10, within=at / 50) for at, name in enumerate("abcdef")}
    assert swaps_in_words(lite, lite) == ["No pair changes places significantly."]
    reversed_order = {name: known(at / 5, within=at / 25) for at, name in enumerate("abcdef")}
    how_many, first, *others = swaps_in_words(lite, reversed_order)
    assert how_many == "15 pairs change places significantly. These are the first 12, in the order of lite."
    assert first == (
        "a leads b by 0.100 (0.081 to 0.119) on the lite suite, and trails by 0.200 (0.162 to 0.238) on the authors "
        "suite."
    )
    assert len(others) == 11


@given(st.lists(st.integers(0, 100), min_size=4, max_size=4), st.integers(0, 100))
def test_a_curve_has_the_target_score_where_it_first_reaches_it(scores, target):
    learning = curve(dict(zip((50, 200, 800, 2000), scores, strict=True)))
    labels = learning.first_reaching(np.full(3, target))[0]
    if scores[0] >= target or max(scores) < target:
        assert labels == (0 if scores[0] >= target else np.inf)
    else:
        assert learning.at(labels)[0] == pytest.approx(target)
        assert all(score < target for size, score in zip(learning.sizes, scores, strict=True) if size < labels - 1e-6)


@pytest.mark.parametrize(
    ("scores", "said", "is_marked"),
    [
        ((0.5, 0.7, 0.8), "about 100", True),
        ((0.7, 0.8, 0.9), "50 or fewer", True),
        ((0.4, 0.5, 0.6), "about 800", False),
        ((0.3, 0.4, 0.5), "over 800", False),
    ],
)
def test_labels_are_counted_on_a_logarithmic_axis_and_never_past_the_curve(scores, said, is_marked):
    found = labels_to_reach(curve(dict(zip((50, 200, 800), scores, strict=True))), np.full(3, 0.6))
    assert (found.count, found.high < 800) == (said, is_marked)


def test_fine_tuning_overtakes_only_where_it_stays_ahead():
    assert "ahead from 200 labels" in overtaking({50: known(-0.1), 200: known(0.1), 800: known(0.1)})
    assert "ahead from 800 labels" in overtaking({50: known(0.1), 200: known(0.01, within=0.1), 800: known(0.1)})
    lost = overtaking({50: known(0.1), 200: known(-0.1), 800: known(0.01, within=0.1)})
    assert "has not overtaken the probe at 800" in lost
    assert lost.endswith("behind at 200")


def test_the_interval_over_tasks_is_students():
    values = [0.1, 0.14, 0.09, 0.2, 0.12]
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert over_tasks(values).interval == pytest.approx(tuple(expected), abs=1e-3)
    expected = stats.ttest_ind([0.3], values).confidence_interval()
    assert over_tasks(values, against=0.3).interval == pytest.approx(tuple(expected), abs=1e-3)


@pytest.mark.parametrize(
    ("slopes", "verdict"),
    [
        ((0.24, 0.25, 0.26), "supported, but not tested on the authors suite"),
        ((-0.24, -0.25, -0.26), "contradicted, but not tested on the authors suite"),
        ((0.6, -0.2, 0.1), "not shown"),
        ((0.3,), "not tested"),
    ],
)
def test_seeds_that_agree_do_not_settle_a_claim_about_layers(tmp_path, slopes, verdict):
    for task, slope in zip(("trustpilot-age", "trustpilot-gender", "fb-wiki-gender-lite"), slopes, strict=False):
        simulated.suite(tmp_path, BASE, 1.5, [task], seed_noise=0.001, slope=slope)
        simulated.suite(tmp_path, f"random:{BASE}", 0.2, [task])
    (table,) = findings(tmp_path)["socioprobe"].tables
    (cell,) = (row[2] for row in table.rows if row[0] == "In RoBERTa-base, higher layers hold more about authors")
    assert getattr(cell, "value", cell) == verdict


def test_a_board_gets_only_the_answers_that_its_results_allow(tmp_path):
    simulated.suite(tmp_path, "org/partial", 1, ["trustpilot-age"])
    assert findings(tmp_path) == {}


def test_the_board_names_who_beats_words_and_who_changes_places(tmp_path):
    skills = {"org/a": (1.6, 0.9), "org/b": (1.2, 1.6), "org/c|<b>": (0.3, 0.3), "baseline:tfidf": (0.7, 0.6)}
    for model, by_suite in skills.items():
        for suite, skill in zip(("lite", "authors"), by_suite, strict=True):
            simulated.suite(tmp_path, model, skill, suite_tasks(suite))
    found = findings(tmp_path)
    assert "2 of 3 models beat word counts on their own, whichever tasks are used: a and b." in found["words"].answer
    assert "1 of 3 models lose to word counts on their own, whichever tasks are used: c|<b>." in found["words"].answer
    correlation, how_many, swapped = found["order"].answer
    assert "over the 3 models that have both suites, the rank correlation is 0.50" in correlation
    assert how_many == "One pair changes places significantly."
    assert swapped.startswith("a leads b by 0.")
    assert "c|<b>" not in as_markdown(list(found.values()))


def test_an_untrained_model_is_named_where_it_adds_to_word_counts(tmp_path):
    for model, by_suite in {"org/a": (1.6, 1.6), "random:org/a": (0.0, 1.2), "baseline:tfidf": (0.7, 0.7)}.items():
        for suite, skill in zip(("lite", "authors"), by_suite, strict=True):
            simulated.suite(tmp_path, model, skill, suite_tasks(suite))
    untrained, _ = (line for line in findings(tmp_path)["words"].answer if "untrained" in line)
    assert untrained.startswith("On the authors suite, even an untrained a adds 0.")


def test_a_better_model_needs_fewer_labels_and_fine_tuning_is_set_beside_it(tmp_path):
    for model, skill in (("org/good", 1.6), ("org/poor", 0.2), ("baseline:tfidf", 0.8)):
        for task in suite_tasks("coding"):
            simulated.result(tmp_path, model, task, "classic", skill)
    simulated.result(tmp_path, "org/poor", "fomc", "finetune", 2, sizes=[200, 800])
    found = findings(tmp_path)
    assert found["labels"].answer[1] == "Significantly fewer than 800 are enough for good. More are needed by poor."
    (answer,) = found["fine-tuning"].answer
    assert answer.startswith("For poor on fomc, fine-tuning is ahead from 200 labels")


def test_no_model_is_singled_out_when_none_reaches_word_counts(tmp_path):
    for model, skill in (("org/a", 0.1), ("org/b", 0.2), ("baseline:tfidf", 3)):
        for task in suite_tasks("coding"):
            simulated.result(tmp_path, model, task, "classic", skill)
    assert "a and b share the fewest labels: over " in findings(tmp_path)["labels"].answer[0]


def test_fine_tuned_models_are_ranked_on_the_tasks_and_sizes_that_they_share(tmp_path):
    for task in ("fomc", "claimbuster"):
        simulated.result(tmp_path, "org/poor", task, "finetune", 0.2, sizes=[200, 800])
    simulated.result(tmp_path, "org/good", "cap-sotu", "finetune", 2, sizes=[200])
    assert "fine-tuned-order" not in findings(tmp_path)
    good = simulated.result(tmp_path, "org/good", "fomc", "finetune", 2, sizes=[200]).result.score("macro_f1")
    found = findings(tmp_path)["fine-tuned-order"]
    (answer,), (table,) = found.answer, found.tables
    assert answer.startswith("With 200 labels: There is a real difference: good is above poor by 0.")
    assert table.header[3:] == ["mean", "fomc"]
    assert [row[:3] for row in table.rows] == [["200", "good", "1"], ["200", "poor", "2"]]
    assert table.rows[0][3].value == f"{good.mean:.3f}"


def test_each_probe_has_its_own_verdict_on_the_tasks_that_both_have(tmp_path):
    shared, other = ["fb-wiki-gender-lite"], ["trustpilot-age"]
    simulated.suite(tmp_path, LARGE, 1.5, shared + other, probe="mlp")
    simulated.suite(tmp_path, f"{LARGE}-mnli", 0.5, shared, probe="mlp")
    simulated.suite(tmp_path, f"{LARGE}-mnli", 9, other, probe="mlp")
    simulated.suite(tmp_path, LARGE, 0.5, shared)
    simulated.suite(tmp_path, f"{LARGE}-mnli", 1.5, shared)
    found = findings(tmp_path)["socioprobe"]
    (table,) = found.tables
    left = simulated.result(tmp_path, f"{LARGE}-mnli", shared[0], "mdl", 1.5).result.score("mdl_gain").mean
    assert found.answer[-1].startswith(f"The MDL gain that fine-tuning on MNLI leaves is {left:.3f} (")
    ((_, tested_by, linear, mlp),) = (row for row in table.rows if row[2:] != ["not tested"] * 2)
    assert tested_by == "RoBERTa-large minus its MNLI version, on fb-wiki-gender-lite alone"
    assert (linear.value, mlp.value) == (
        "contradicted, but not tested on the authors suite",
        "supported, but not tested on the authors suite",
    )


@pytest.mark.parametrize(("skill", "has_share"), [(1.5, True), (0, False)])
def test_what_fine_tuning_leaves_is_a_share_only_where_there_was_a_gain_to_lose(tmp_path, skill, has_share):
    task, gains = "fb-wiki-gender-lite", []
    for model, its_skill in ((LARGE, skill), (f"{LARGE}-mnli", 1)):
        simulated.suite(tmp_path, model, its_skill, [task])
        gains.append(simulated.result(tmp_path, model, task, "mdl", its_skill).result.score("mdl_gain").mean)
    _, _, share = findings(tmp_path)["socioprobe"].answer[-1].partition("That is ")
    assert share.split(" ")[0] == (f"{gains[1] / gains[0]:.0%}" if has_share else "")


def test_a_claim_that_rests_on_one_corpus_is_not_made(tmp_path):
    for task in (*suite_tasks("lite"), *suite_tasks("authors")):
        simulated.suite(tmp_path, "org/a", 2.5 if task.startswith("fb-") else 0.8, [task])
        simulated.suite(tmp_path, "baseline:tfidf", 1, [task])
    (line,) = (line for line in findings(tmp_path)["words"].answer if "beat word counts" in line)
    assert line.startswith("None of 1 models")
    assert line.endswith("a does on the lite suite, but not without Facebook or on the authors suite.")


def test_a_question_keeps_to_the_last_layer_until_its_own_tasks_are_run_whole(tmp_path):
    for model, last, whole in (("org/a", 1.6, 1.7), ("org/b", 1.2, 1.4), ("org/c", 0.3, 1.5)):
        for suite in ("lite", "authors"):
            simulated.suite(tmp_path, model, last, suite_tasks(suite))
        simulated.suite(tmp_path, model, whole, whole=True)
    for suite in ("lite", "authors"):
        for baseline in ("baseline:tfidf", "baseline:typing"):
            simulated.suite(tmp_path, baseline, 0.7, suite_tasks(suite), layers=0)
    by_id = findings(tmp_path)
    beat = "models beat word counts on their own"
    assert f"All 3 {beat}, on the lite suite with any one corpus left out." in by_id["words"].answer
    assert f"2 of 3 {beat}, whichever tasks are used: a and b." in by_id["words-last"].answer
    assert [len(by_id[each].tables) for each in ("words", "words-last")] == [1, 2]
    assert "for the last layer" in by_id["order"].answer[0]


def test_a_models_own_answers_have_no_part_in_a_finding(tmp_path):
    tasks = [*suite_tasks("lite"), *suite_tasks("authors")]
    for model, skill in (("org/a", 1), ("org/b", 0.7), ("org/c", 0.4), ("asks:org/a", 2)):
        simulated.suite(tmp_path, model, skill, tasks)
    text = as_markdown(list(findings(tmp_path).values()))
    assert "over the 3 models" in text and "asks" not in text.replace("tasks", "")
