"""From a raw corpus to a finding: the sheet, several coders, shares by group, regressions and the write-up."""

import csv
import json
import random
from pathlib import Path

import numpy as np
import pandas
import pyreadstat
import pytest

import bench
from bench.models.frozen import FrozenModel
from bench.tasks.coders import alpha
from benchmarks.shares import slopes
from tests.helpers import read
from tests.made import WORDS, one, write_csv

SAMPLE = ["sample", "--data", "corpus.csv", "--text-column", "text"]
LABEL = [
    "label",
    "--model",
    "baseline:tfidf",
    "--data",
    "coded.csv",
    "--text-column",
    "text",
    "--unlabelled",
    "corpus.csv",
    "--output",
    "out.csv",
]
TRUTH = ["--label-column", "truth"]


def corpus_rows(count):
    """One party is small and speaks of war much more. The words only hint at the topic."""
    rng, rows = random.Random(0), [["text", "party", "year", "truth"]]
    for _ in range(count):
        party = "Right" if rng.random() < 0.25 else "Left"
        is_war = rng.random() < (0.5 if party == "Right" else 0.2)
        text = " ".join(rng.choices(WORDS[10:45] if is_war else WORDS[:36], k=8))
        rows.append([text, party, rng.randrange(1980, 2010), "war" if is_war else "other"])
    return rows


CORPUS = corpus_rows(1200)


@pytest.fixture(autouse=True)
def corpus():
    write_csv(Path("corpus.csv"), CORPUS)


@pytest.fixture
def sheet(cli):
    cli(*SAMPLE, "--rows", 150, "--by", "party", "--output", "sheet.csv")
    write_csv(Path("coded.csv"), read("sheet.csv"))
    return read("sheet.csv")


def true_share(party):
    return np.mean([row[3] == "war" for row in CORPUS if row[1] == party])


def test_a_sheet_has_as_many_from_each_group_with_their_places_and_chances(sheet):
    rows = list(csv.DictReader(Path("sheet.csv").read_text().splitlines()))
    assert sheet[0][:4] == CORPUS[0]
    assert all(CORPUS[int(row["sample_row"])][0] == row["text"] for row in rows)
    right = [float(row["sample_chance"]) for row in rows if row["party"] == "Right"]
    assert right == pytest.approx([75 / sum(row[1] == "Right" for row in CORPUS)] * 75, rel=1e-5)


def test_more_rows_go_on_from_the_last(cli, sheet):
    cli(*SAMPLE, "--rows", 50, "--after", "sheet.csv", "--output", "more.csv")
    cli(*SAMPLE, "--rows", 200, "--by", "party", "--output", "whole.csv")
    assert [row[:6] for row in sheet + read("more.csv")[1:]] == [row[:6] for row in read("whole.csv")]


def test_a_sheet_survives_a_spreadsheet(cli, sheet):
    expected = cli.json(*LABEL, *TRUTH, "--by", "party")
    rows = ([*row[:6], f"{float(row[6]):.1f}".replace(".", ","), row[7]] for row in sorted(sheet[1:]))
    write_csv(Path("coded.csv"), [sheet[0], *rows], "utf-8-sig", delimiter=";")
    assert cli.json(*LABEL, *TRUTH, "--by", "party") == expected


@pytest.mark.parametrize(
    ("blank", "has_shares"), [(range(100, 151), True), (range(10, 14), True), (range(10, 30), False)]
)
def test_a_coder_may_stop_early_but_not_skip_much(cli, sheet, blank, has_shares):
    write_csv(Path("coded.csv"), [[*row[:3], "" if at in blank else row[3], *row[4:]] for at, row in enumerate(sheet)])
    assert (cli.json(*LABEL, *TRUTH)["classes"]["war"]["share"] is not None) == has_shares


def test_a_changed_corpus_and_a_bad_by_column_are_refused(cli, sheet):
    assert "has no column 'region'" in cli.refuses(*LABEL, *TRUTH, "--by", "region")
    assert "too many groups" in cli.refuses(*LABEL, *TRUTH, "--by", "text")
    write_csv(Path("corpus.csv"), [CORPUS[0], *sorted(CORPUS[1:])])
    assert "was not drawn from corpus.csv as it is now" in cli.refuses(*LABEL, *TRUTH)


@pytest.mark.parametrize("drawn_by", [[], ["--by", "party"]])
def test_shares_contrasts_and_slopes_cover_the_truth(cli, drawn_by):
    gap, covered, errors = true_share("Left") - true_share("Right"), [], []
    predictors = np.array([[1, row[1] == "Left"] for row in CORPUS[1:]], float)
    for seed in range(20):
        cli(*SAMPLE, "--rows", 150, *drawn_by, "--seed", seed, "--output", "coded.csv")
        found = cli.json(*LABEL, *TRUTH, "--by", "party")
        share, contrast = (
            one(found["groups"], group="Right", **{"class": "war"}),
            one(found["contrasts"], **{"class": "war"}),
        )
        slope, reach = slopes(predictors, pandas.read_csv("out.csv")[["corrected_war"]].to_numpy(), predictors[:, 0])
        covered.append(
            [
                share["low"] <= true_share("Right") <= share["high"],
                contrast["low"] <= gap <= contrast["high"],
                abs(slope.item() - gap) <= reach.item(),
            ]
        )
        errors.append(contrast["difference"] - gap)
    assert np.sum(covered, axis=0).min() >= 17
    assert abs(np.mean(errors)) < 0.03


def test_groups_are_crossed_binned_and_ordered_and_a_tiny_one_gets_no_share(cli):
    write_csv(Path("corpus.csv"), [*CORPUS, ["w1 w2", "Left", "1 May 1975", "other"]])
    cli(*SAMPLE, "--rows", 150, "--output", "coded.csv")
    groups = [
        its
        for its in cli.json(*LABEL, *TRUTH, "--by", "party:right,left", "--by", "year:10")["groups"]
        if its["class"] == "war"
    ]
    decades = [f"{start} to {start + 9}" for start in (1980, 1990, 2000)]
    assert [its["group"] for its in groups] == [
        *(f"Right, {each}" for each in decades),
        *(f"Left, {each}" for each in ("1970 to 1979", *decades)),
    ]
    assert [its["share"] is None for its in groups] == [False] * 3 + [True] + [False] * 3


def test_alpha_is_that_of_krippendorffs_worked_example():
    # Computing Krippendorff's Alpha-Reliability (2011), example C, without its unit of one value.
    units = ["111", "2232", "3333", "3333", "2222", "1234", "4444", "1121", "2222", "555", "11"]
    votes = np.array([[unit.count(value) for value in "12345"] for unit in units], float)
    assert alpha(votes, np.ones(len(units))) == pytest.approx(0.743, abs=5e-4)


def test_coders_in_rows_and_in_columns_give_one_result(cli, sheet):
    header, *rows = sheet
    votes = [[row[3], row[3], "war" if at % 10 == 0 else row[3]] for at, row in enumerate(rows)]
    write_csv(
        Path("coded.csv"), [[*header, "a", "b", "c"], *([*row, *its] for row, its in zip(rows, votes, strict=True))]
    )
    wide = cli.json(*LABEL, "--vote-columns", "a,b,c")
    long = ([*row, coder, its[at]] for at, coder in enumerate("abc") for row, its in zip(rows, votes, strict=True))
    write_csv(Path("coded.csv"), [[*header, "coder", "code"], *long])
    assert cli.json(*LABEL, "--coder-column", "coder", "--label-column", "code") == wide
    agreed = wide["agreement"]
    assert agreed["disputed_lines"] == [at + 2 for at, its in enumerate(votes) if len(set(its)) > 1]
    assert agreed["alpha"]["low"] < agreed["alpha"]["value"] < agreed["alpha"]["high"] < 1
    assert agreed["model_with_coder"] < agreed["coder_with_coder"]
    run = (
        "run",
        "--model",
        "baseline:tfidf",
        *LABEL[3:7],
        "--coder-column",
        "coder",
        "--label-column",
        "code",
        "--protocol",
        "classic",
    )
    assert "150 rows scored by 5-fold" in (done := cli(*run)).stdout
    assert "Two coders give a text the same class" in done.stderr


@pytest.mark.parametrize("ending", ["dta", "sav", "parquet"])
def test_statistics_files_hold_the_same_figures_and_a_second_variable_can_follow(cli, sheet, ending):
    cli(*LABEL, *TRUTH)
    cli(*LABEL, *TRUTH, "--output", f"out.{ending}")
    readers = {
        "dta": pandas.read_stata,
        "sav": lambda path: pyreadstat.read_sav(path)[0],
        "parquet": pandas.read_parquet,
    }
    expected = pandas.read_csv("out.csv")
    for name in ("text", "year", "corrected_war"):
        assert readers[ending](f"out.{ending}")[name].tolist() == expected[name].tolist()
    assert expected["coded_as"].count() == 150
    second = [f"out.{ending}" if word == "corpus.csv" else word for word in LABEL]
    cli(*second, "--label-column", "party", "--name", "side", "--output", "both.csv")
    assert {"corrected_war", "side_corrected_left"} <= set(read("both.csv")[0])


def test_the_write_up_has_the_commands_figures_and_no_text(cli, sheet):
    found = cli.json(*LABEL, *TRUTH, "--by", "party", "--write-up", "paper")
    paragraph = Path("paper/methods.txt").read_text(encoding="utf-8")
    for part in (
        "stratified by party",
        "model-labelled",
        f"{found['macro_f1']['value']:.3f}",
        f"about {found['rows_for_the_same_precision']} random",
    ):
        assert part in paragraph
    assert f"war,Right,{100 * found['groups'][-1]['share']:.1f}" in Path("paper/groups.csv").read_text()
    assert not any(sheet[1][0].encode() in path.read_bytes() for path in Path("paper").iterdir())


def test_python_labels_a_data_frame_as_the_command_does(cli, sheet):
    expected = json.loads(cli(*LABEL, *TRUTH, "--by", "party", "--json").stdout)
    frame = pandas.read_csv("corpus.csv").set_axis(range(5000, 6200)).astype({"party": "category"})
    labelled = bench.label(
        "baseline:tfidf", pandas.read_csv("coded.csv"), frame, text_column="text", label_column="truth", by="party"
    )
    assert labelled.summary == expected
    pandas.testing.assert_frame_equal(labelled.data[frame.columns], frame)
    assert labelled.data["corrected_war"].tolist() == pandas.read_csv("out.csv")["corrected_war"].tolist()


def test_a_second_round_encodes_only_the_new_coded_rows(cli, sheet, tiny, monkeypatch):
    write_csv(Path("coded.csv"), sheet[:101])
    cli(*LABEL, *TRUTH, "--model", tiny)
    encode, encoded = FrozenModel.encode, []
    monkeypatch.setattr(
        FrozenModel, "encode", lambda model, texts, *rest: encoded.extend(texts) or encode(model, texts, *rest)
    )
    write_csv(Path("coded.csv"), sheet)
    cli(*LABEL, *TRUTH, "--model", tiny)
    assert len(encoded) == 50
    assert "corpora that were labelled" in cli("cache").stdout
