"""What is the probe picking up? Typing, a control of the user's own, other corpora, and other tasks."""

import random
import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

import bench
from bench.models.embedder import OneLayer
from bench.probes.baselines import WORDS
from bench.probes.inputs import ModelVectors
from bench.probes.metrics import auc_and_effects
from bench.probes.tfidf import bleached
from bench.results.intervals import Estimate, resampling, side
from bench.results.ranking import Firmness, firmness_of_ranks, gather, rank, suite_rule
from bench.results.store import load_all
from bench.storage import text_digest
from bench.studies.transfer import AttributeTask, findings_of, joint_problem, transfer_matrix
from bench.tasks.catalog import suite_tasks
from bench.tasks.task import builtin_task
from tests import made, simulated
from tests.helpers import counting, data, hard_rows
from tests.made import QUICK, one, write_csv

HABITS = [
    "  ",
    r"\bi\b",
    r"\.\.\.",
    "!",
    r"\?",
    ",",
    "'",
    r"[A-Z]{2}",
    r"^[a-z]",
    r"[^.!?]$",
    r" [,.]",
    r"[.,][a-zA-Z]",
]


def habits(texts):
    return np.array([[bool(re.search(habit, text)) for habit in HABITS] for text in texts], float)


def gains(results, model):
    return {record["metric"]: record["mean"] for record in results if record["model"] == model}


def test_a_text_is_bleached_to_its_shape():
    assert bleached("I ran  500 km, ÉTÉ!!!") == "A aa  00 aa, AA!!!"


def test_typing_habits_gain_beyond_words_and_not_beyond_the_surface():
    rng = random.Random(0)
    rows = [
        [("  " if (at % 2) ^ (rng.random() < 0.15) else " ").join(rng.choices(made.WORDS, k=8)), at % 2]
        for at in range(900)
    ]
    write_csv(Path("survey.csv"), [["text", "label"], *rows])
    results = bench.run({"habits": habits, "typing": "baseline:typing"}, **QUICK, protocols="mdl")
    assert gains(results, "typing")["mdl_gain"] > 0.25
    assert gains(results, "habits")["mdl_gain_beyond_words"] > 0.25
    assert gains(results, "habits")["mdl_gain_beyond_surface"] < 0.03


def test_on_real_texts_a_dozen_habits_add_nothing_to_the_surface(real_data):
    found = gains(bench.run({"habits": habits}, "worry-age", protocols="mdl", seeds=[0, 1]), "habits")
    assert found["mdl_gain_beyond_words"] > 0.02
    assert found["mdl_gain_beyond_surface"] < 0.005


def test_a_model_adds_nothing_to_a_column_that_holds_the_answer_and_much_to_length():
    header, *rows = made.survey_rows(300)
    write_csv(Path("survey.csv"), [[*header, "topic"], *([*row, f"about {row[2]}"] for row in rows)])

    def beyond(control):
        results = bench.run({"counts": counting}, **QUICK, protocols="mdl", control=control)
        return one(results, metric="mdl_gain_beyond_control")["mean"]

    assert beyond("baseline:length") > 0.6
    assert beyond("column:topic") < 0.1
    assert beyond(lambda texts: 2 * counting(texts)) < 0.1


def test_a_run_with_an_edited_control_column_has_records_of_its_own():
    header, *rows = made.survey_rows(300)
    for topics in ([row[2] for row in rows], ["ab"[at // 150] for at in range(300)]):
        write_csv(
            Path("survey.csv"), [[*header, "topic"], *([*row, topic] for row, topic in zip(rows, topics, strict=True))]
        )
        bench.run("baseline:tfidf", **QUICK, protocols="mdl", control="column:topic")
    gains = sorted(record["mean"] for record in bench.load_results() if record["metric"] == "mdl_gain_beyond_control")
    assert len(gains) == 2 and gains[0] < 0.1 < gains[1]


@given(st.lists(st.tuples(st.integers(0, 5), st.booleans()), max_size=30))
def test_auc_is_scikit_learns_with_ties_too(rows):
    scores, labels = np.array([*rows, (1, True), (2, False)]).T
    assert auc_and_effects(scores, labels == 1)[0] == pytest.approx(roc_auc_score(labels, scores))


def test_aucs_interval_covers_the_truth_with_a_rare_class():
    rng, covered, labels = np.random.default_rng(0), [], np.arange(600) % 6 == 0
    for _ in range(400):
        auc, effects = auc_and_effects(rng.normal(size=600) + 0.5 * labels, labels)
        low, high = np.percentile(auc + resampling("0" * 64, None)(effects)[1:], (2.5, 97.5))
        covered.append(low <= 0.6382 <= high)
    assert 0.92 <= np.mean(covered) <= 0.98


def test_transfer_finds_a_shared_cue_a_reversed_one_and_none():
    def corpus(name, cues, share):
        rng = random.Random(name)
        labels = np.array([int(rng.random() < share) for _ in range(300)])
        texts = [" ".join([cues[label], *rng.choices(made.WORDS, k=6)]) for label in labels]
        return AttributeTask(name, "0" * 64, texts, labels, np.arange(240))

    cues = {"first": ("cat", "dog"), "alike": ("cat", "dog"), "reversed": ("dog", "cat"), "other": ("sun", "fir")}
    corpora = [corpus(name, its, 0.9 if name == "alike" else 0.5) for name, its in cues.items()]
    matrix = transfer_matrix(corpora, joint_problem(corpora), WORDS)
    assert [matrix["first", name].value for name in list(cues)[:3]] == pytest.approx([1, 1, 0], abs=0.01)
    low, high = matrix["first", "other"].interval
    assert low < 0.5 < high


@pytest.mark.parametrize(
    ("shared", "group_size", "tries"),
    [
        (0.25, 1, 200),
        pytest.param(0, 1, 200, marks=pytest.mark.slow),
        pytest.param(0.25, 10, 200, marks=pytest.mark.slow),
    ],
)
def test_two_halves_of_the_same_training_rows_seldom_differ_in_transfer(shared, group_size, tries):
    """The tested corpus's classes differ in a way that the training rows know nothing of, and a little in their own."""
    rng, rows, width = np.random.default_rng(0), 120, 20
    cue, other_cue = np.eye(width)[:2]

    def corpus(name, count, gap):
        groups = np.arange(count) // group_size
        labels = rng.permutation(count // group_size)[groups] % 2
        vectors = (
            rng.normal(size=(count, width)) + 0.5 * rng.normal(size=(count, width))[groups] + np.outer(labels, gap)
        )
        texts = [f"{name} {at}" for at in range(count)]
        return AttributeTask(
            name, text_digest(name), texts, labels, np.arange(rows), groups if group_size > 1 else None
        ), vectors

    real = []
    for _ in range(tries):
        tested = corpus("tested", 800, shared * cue + 2 * other_cue)
        corpora, vectors = zip(corpus("a", rows + 40, cue), corpus("b", rows + 40, cue), tested, strict=True)
        subject = ModelVectors(OneLayer(np.vstack(vectors).astype(np.float32)))
        matrix = transfer_matrix(corpora, joint_problem(corpora), subject)
        real.append(side(matrix["a", "tested"] - matrix["b", "tested"]) != 0)
    assert 0.01 <= np.mean(real) <= 0.08


def test_transfer_names_the_best_model_and_sorts_the_others_against_word_counts():
    def matrix(name, across):
        noise = np.random.default_rng(list(name.encode())).normal(0, 0.01, 2000)
        aucs = {("a", "a"): 0.9, ("a", "b"): across, ("b", "a"): across, ("b", "b"): 0.9}
        return {pair: Estimate(auc, auc + noise) for pair, auc in aucs.items()}

    across = {"poor": 0.5, "level": 0.61, "best": 0.8, "good": 0.7, "baseline:tfidf": 0.6}
    found = findings_of({"age": {name: matrix(name, auc) for name, auc in across.items()}}, ["baseline:tfidf"])
    first, above, level, below = found.answer
    assert first.startswith("With best, the highest, age learnt on one corpus has a mean AUC of 0.800")
    assert (above[:5], level[:9], below[:5]) == ("Above", "Not shown", "Below")
    assert [line.split(": ")[1] for line in (above, level, below)] == ["good.", "level.", "poor."]
    leads = {row[1]: row[-1][:6] for row in found.tables["transfer"].rows}
    assert list(leads) == ["best", "good", "level", "baseline:tfidf", "poor"]
    assert list(leads.values()) == ["+0.200", "+0.100", "+0.010", "", "-0.100"]


def test_cards_say_how_their_classes_correspond():
    cards = [builtin_task(name).card for name in (*suite_tasks("lite"), *suite_tasks("authors"))]
    assert sorted(card.attribute.name for card in cards if card.attribute) == ["age"] * 2 + ["gender"] * 6
    for card in (card for card in cards if card.attribute and card.attribute.name == "gender"):
        assert card.label.meanings[card.attribute.classes["woman"].lower()] == "written by a woman"


def test_transfer_is_refused_on_a_users_texts(cli, survey):
    assert "shipped tasks alone" in cli.refuses("study", "transfer", "--models", "baseline:tfidf", *survey)


def test_the_transfer_study_writes_a_matrix_and_an_answer(cli, real_data):
    tasks = ("--task", "worry-age", "--task", "trustpilot-age")
    printed = cli("study", "transfer", "--models", "baseline:length", "--no-baselines", *tasks).stdout
    assert "age learnt on one corpus has a mean AUC of 0." in printed
    assert len(Path("studies/transfer/age.csv").read_text().splitlines()) == 5


def test_a_rank_that_rests_on_one_corpus_shows_as_that():
    for task in (*suite_tasks("lite"), *suite_tasks("authors")):
        for model, skill in (
            ("org/even", 1),
            ("org/facebook", 3 if task.startswith("fb-") else 0.8),
            ("org/weak", 0.1),
        ):
            simulated.result(Path("results"), model, task, "mdl", skill)
    entries = gather(load_all(Path("results")))
    board = rank(entries, suite_rule("lite", "linear"))
    assert board.ranked[0].entry.model.id == "org/facebook"
    assert firmness_of_ranks(entries, "lite", board) == [
        Firmness(1, 2, (2, 3)),
        Firmness(1, 2, (1, 3)),
        Firmness(3, 3, (3, 3)),
    ]


def test_a_controls_precision_is_part_of_the_result(cli, tiny, survey, monkeypatch):
    monkeypatch.setattr("bench.models.frozen.close_to_fp32", lambda *_: True)
    monkeypatch.setattr("bench.models.frozen.measure_kernels", lambda *_: {"plain": 1e11})
    run = "run", "--model", "baseline:tfidf", "--control", tiny, *survey, "--protocol", "mdl", "--seeds", "0"
    for precision in ("bf16", "fp32"):
        assert "Saved mdl" in cli(*run, "--precision", precision).stderr
    assert {stored.result.settings.precision for stored in load_all(Path("results"))} == {"bf16", "fp32"}


def test_a_control_that_was_cut_is_not_taken_for_one_that_read_whole_texts(cli, tiny):
    rows = [[f"{text} " * 40, label] for text, label, _ in hard_rows(60)[1:]]
    run = "run", "--model", "baseline:tfidf", "--control", tiny, *data([["text", "label"], *rows]), "--protocol", "mdl"
    for cut in (["--max-tokens", "300"], []):
        assert "Saved mdl" in cli(*run, "--seeds", "0", *cut).stderr
    results = [stored.result for stored in load_all(Path("results"))]
    assert {result.settings.in_windows for result in results} == {False, True}
