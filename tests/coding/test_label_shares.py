"""`bench label` gives a share, or a macro-F1 to expect, only where it holds."""

import json
import random
from pathlib import Path

import numpy as np
import pandas
import pytest
from sklearn.metrics import f1_score

from bench.probes.tfidf import Tfidf, count_words
from tests.helpers import labelling, noisy_rows, read
from tests.made import WORDS, survey_rows, write_csv

LABEL = [*labelling(), "--random-sample"]


def files(coded, corpus):
    write_csv(Path("survey.csv"), [["text", "label"], *coded])
    write_csv(Path("corpus.csv"), [["text", "truth"], *corpus])


def share_of(name, rows):
    return np.mean([row[1] == name for row in rows])


def real_f1():
    copy = pandas.read_csv("out.csv")
    return f1_score(copy.truth, copy.predicted, average="macro")


def with_rare_words(count, seed):
    """As in real texts, many words are in one text alone."""
    rng = random.Random(seed)
    return [
        [f"{text} " + " ".join("".join(rng.choices("bcdfghklmnprstv", k=7)) for _ in range(4)), name]
        for text, name in noisy_rows(count, seed)
    ]


@pytest.mark.parametrize("corpus_holds_the_sample", [False, True])
def test_the_expected_quality_is_what_the_user_gets(cli, corpus_holds_the_sample):
    gaps, covered, errors = [], [], []
    for seed in range(30):
        hidden = with_rare_words(400, 100 + seed)
        files(hidden[:200] if corpus_holds_the_sample else with_rare_words(200, seed), hidden)
        found = cli.json(*LABEL)
        rare, truth = found["classes"]["rare"], share_of("rare", hidden)
        gaps.append(found["macro_f1"]["value"] - real_f1())
        covered.append(rare["low"] <= truth <= rare["high"])
        errors.append(rare["share"] - truth)
    assert abs(np.mean(gaps)) < 0.03
    assert abs(np.mean(errors)) < 0.012
    assert sum(covered) >= 26


def test_a_new_text_gets_the_tfidf_that_it_would_have_had_among_the_coded_ones():
    texts = [row[0] for row in with_rare_words(200, 0)]
    exact = Tfidf(count_words(texts), np.arange(200)).of_own_texts()
    products = (exact @ exact.T).toarray()
    others = Tfidf(count_words(texts[1:]), np.arange(199))
    new, coded = others.of_later_texts(count_words(texts[:1])), others.of_own_texts()
    np.testing.assert_allclose((new @ coded.T).toarray()[0], products[0, 1:], rtol=0.03)


def test_without_the_users_word_there_are_labels_and_no_shares(cli):
    files(noisy_rows(200, 0), noisy_rows(100, 1))
    found, printed = cli.json(*labelling()), cli(*labelling()).stdout
    assert [found["classes"]["rare"][key] for key in ("share", "low", "high")] == [None] * 3
    assert found["macro_f1"] == pytest.approx(cli.json(*LABEL)["macro_f1"], abs=0.03)
    assert "Measured on the coded rows" in printed
    assert "--random-sample" in printed
    assert "Expect" not in printed


def test_a_corpus_that_is_unlike_the_sample_gets_no_shares(cli):
    files(noisy_rows(200, 0), [[f"the shop came {at}", ""] for at in range(60)])
    found = cli.json(*LABEL)
    assert found["classes"]["rare"]["share"] is None
    assert "unlike the coded ones" in found["warnings"][0]


@pytest.mark.parametrize("kept", ["left,right", "left"])
def test_the_classes_that_are_not_kept_are_learnt_as_other(cli, kept):
    classes = ("left", "right", "centre", "green")
    coded, corpus = ([row[1:3] for row in survey_rows(200, classes, seed)[1:]] for seed in (0, 1))
    files([*coded, *([f"not coded {at}", "NA"] for at in range(5))], corpus)
    assert "--missing" in cli.refuses(*LABEL, "--keep-labels", kept)
    found = cli.json(*LABEL, "--keep-labels", kept, "--missing", "NA")["classes"]
    assert list(found) == sorted([*kept.split(","), "other"])
    assert found["left"]["share"] == pytest.approx(0.25, abs=0.02)


@pytest.mark.parametrize("keeps_the_lines", [False, True])
def test_rows_from_code_next_teach_and_do_not_estimate(cli, monkeypatch, keeps_the_lines):
    corpus = noisy_rows(1500, 1)
    coded = [["", *row] for row in noisy_rows(200, 0)]
    write_csv(Path("corpus.csv"), [["text", "truth"], *corpus])
    for number in range(4):
        if keeps_the_lines:
            monkeypatch.setenv("BENCH_CACHE_DIR", f"another machine {number}")
            for output in ("out.csv", "next.csv"):
                Path(output).unlink(missing_ok=True)
        write_csv(
            Path("survey.csv"), [row[not keeps_the_lines :] for row in [["line_in_file", "text", "label"], *coded]]
        )
        found = cli.json(*LABEL, "--code-next", "next.csv", "--code-next-rows", "60")
        coded += [row[:3] for row in read("next.csv")[1:]]
    assert (found["coded_rows"], found["code_next_rows"]) == (380, 180)
    assert found["macro_f1"]["value"] == pytest.approx(real_f1(), abs=0.06)
    assert found["classes"]["rare"]["low"] < share_of("rare", corpus) < found["classes"]["rare"]["high"]


def with_non_answers(count, seed):
    rng = random.Random(seed)
    return [
        [rng.choice(["don't know", "No idea", "no idea!"]), "silent"] if rng.random() < 0.4 else row
        for row in noisy_rows(count, seed)
    ]


@pytest.mark.parametrize("coders", [1, 3])
def test_answers_that_many_give_count_once_for_each_of_them(cli, coders):
    hidden = with_non_answers(1500, 99)
    drawn = [*with_non_answers(300, 1), ["don't know", "common"]]
    files(drawn * coders, hidden)
    if coders > 1:
        assert "say which rows are one draw with --id-column" in cli.json(*LABEL)["why_no_shares"]
        write_csv(Path("survey.csv"), [["id", "text", "label"], *([at, *row] for at, row in [*enumerate(drawn)] * 3)])
        write_csv(Path("corpus.csv"), [["text", "truth", "id"], *([*row, at] for at, row in enumerate(hidden, 1000))])
    found = cli.json(*LABEL, *(["--id-column", "id"] if coders > 1 else []))
    assert found["coded_rows"] == 301
    assert found["classes"]["silent"]["share"] == pytest.approx(share_of("silent", hidden), abs=0.015)
    assert found["macro_f1"]["value"] == pytest.approx(real_f1(), abs=0.05)
    assert found["warnings"] == []


def test_several_coders_give_their_majoritys_shares(cli):
    coded, corpus = noisy_rows(200, 0), noisy_rows(300, 1)
    files(coded, corpus)
    expected = cli.json(*LABEL)
    files([*coded, *([text, "common"] for text, _ in coded), *coded], corpus)
    assert cli.json(*LABEL) == expected


def test_ties_are_listed_and_shrink_no_class(cli):
    coded = noisy_rows(300, 0)
    second = [[text, "common" if at % 2 else name] for at, (text, name) in enumerate(coded)]
    files(coded + second, coded)
    done = cli(*LABEL, "--json")
    first_tie = next(at for at, row in enumerate(coded) if row != second[at])
    assert f"lines {first_tie + 2}, {first_tie + 302} (common or rare)" in done.stderr
    rare = json.loads(done.stdout)["classes"]["rare"]
    assert rare["share"] == pytest.approx(share_of("rare", coded + second), abs=0.005)


def test_a_frequent_text_that_was_never_coded_is_left_out(cli):
    coded, corpus = noisy_rows(300, 0), noisy_rows(500, 1)
    files(coded, corpus)
    expected = cli.json(*LABEL)["classes"]
    files(coded, corpus + [["[deleted]", ""]] * 40)
    found = cli.json(*LABEL)
    assert found["classes"] == expected
    assert "line 502, has the text [deleted], which is in 40 rows" in found["warnings"][0]
    assert {row[2] for row in read()[501:]} == {""}


def test_short_answers_that_all_recur_are_not_taken_for_coders(cli):
    rng, parties = random.Random(0), [[f"party {name}", "ab"[at % 2]] for at, name in enumerate(WORDS[:30])]
    coded, corpus = (rng.choices(parties, range(1, 31), k=count) for count in (400, 8000))
    files(coded, corpus)
    found = cli.json(*LABEL)
    assert found["coded_rows"] == 400
    assert found["classes"]["a"]["share"] == pytest.approx(share_of("a", corpus), abs=0.02)


def test_a_form_letter_with_many_signatures_is_not_counted_twice(cli):
    letter = " ".join(f"word{at}" for at in range(40))

    def with_letters(count, seed):
        return noisy_rows(count, seed) + [[f"{letter} signed{seed}x{at}", "rare"] for at in range(count // 12)]

    files(with_letters(360, 0), corpus := with_letters(1200, 1))
    assert cli.json(*LABEL)["classes"]["rare"]["share"] == pytest.approx(share_of("rare", corpus), abs=0.03)


def test_a_filter_on_the_coded_rows_leaves_no_random_sample(cli):
    files([], noisy_rows(100, 1))
    rows = ([*row, 2020 + at % 2] for at, row in enumerate(noisy_rows(200, 0)))
    write_csv(Path("survey.csv"), [["text", "label", "year"], *rows])
    assert "--where chose" in cli.json(*LABEL, "--where", "year=2020")["why_no_shares"]
