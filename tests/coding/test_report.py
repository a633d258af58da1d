"""`bench report`: the answer, the forecast, the doubted labels and the files."""

import codecs
import csv
import html
import json
import random
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from sklearn.metrics import confusion_matrix, f1_score, precision_recall_fscore_support

from bench.results.details import forecast, why_no_forecast
from bench.results.store import load_all
from tests import simulated
from tests.made import WORDS, one, survey_rows, write_csv

HOSTILE = "=<b>&$_"
COLUMNS = ["--text-column", "text", "--label-column", "label"]
RUN = ["run", "--model", "baseline:tfidf", "--data", "survey.csv", *COLUMNS, "--protocol", "classic"]


def table(name):
    with Path("report", f"{name}.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def page():
    return Path("report/index.html").read_text(encoding="utf-8")


def test_the_answer_and_tables_are_those_of_the_stored_results(cli, tiny):
    write_csv(Path("survey.csv"), survey_rows(300, ("left", "right", HOSTILE)))
    records = cli.json(*RUN, "--model", tiny)
    printed = cli("report", "--task", "survey").stdout
    first, second, _ = table("models")
    expected = one(records, model=first["model"], metric="macro_f1", train_size=240)["mean"]
    evidence = next(stored for stored in load_all(Path("results")) if stored.result.model.id == first["model"]).evidence
    scores = np.mean([precision_recall_fscore_support(evidence["labels"], its) for its in evidence["n240"]], axis=0)
    assert float(first["macro-F1"]) == pytest.approx(expected, abs=5e-4)
    assert float(first["macro-F1"]) >= float(second["macro-F1"])
    assert f"macro-F1 of {expected:.3f}" in printed.splitlines()[0]
    assert printed.splitlines()[0] in html.unescape(page())
    for name, values in zip(("precision", "recall", "F1"), scores, strict=False):
        assert [float(row[name]) for row in table("classes")] == pytest.approx(values, abs=5e-4)
    counts = [[float(count) for count in list(row.values())[1:]] for row in table("confusion")]
    assert counts == pytest.approx(
        np.mean([confusion_matrix(evidence["labels"], its) for its in evidence["n240"]], axis=0)
    )
    assert table("classes")[0]["class"] == f"'{HOSTILE}"
    assert "<b>" not in page()
    assert r"\&\$\_" in Path("report/classes.tex").read_text(encoding="utf-8")


def test_the_page_stands_alone_and_its_files_are_beside_it(cli, survey):
    cli(*RUN)
    script = (
        "import sys, bench.cli.main as it; it.main(['report'], standalone_mode=False); sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
    assert all(address.startswith("data:") for address in re.findall(r'src="([^"]*)"', page()))
    linked = set(re.findall(r'<a href="([^"]*)"', page()))
    assert linked == {path.name for path in Path("report").glob("[!.]*")} - {"index.html"}
    assert Path("report/confusion.pdf").read_bytes().startswith(b"%PDF")
    assert "150 coded texts into 2 classes" in Path("report/methods.txt").read_text(encoding="utf-8")
    assert "not a sociobench report" in cli.refuses("report", "--output", ".")


def test_noise_gets_no_winner_and_no_forecast(cli):
    rng = random.Random(1)
    write_csv(
        Path("survey.csv"),
        [["text", "label"], *([" ".join(rng.choices(WORDS, k=8)), rng.choice("ab")] for _ in range(300))],
    )
    cli(*RUN)
    assert cli("report").stdout.startswith("There is no sign that the texts predict the labels.")
    assert "No figure can be given" in page()
    cli("report", "--data", "survey.csv")
    assert table("doubted-labels") == []
    assert "yes" not in {row["is that real?"] for row in table("models")}


@pytest.mark.parametrize("has_test_file", [False, True])
def test_flipped_labels_are_listed_with_their_lines(cli, has_test_file):
    rows, flipped = survey_rows(200), {12, 57, 140}
    for line in flipped:
        rows[line - 1][2] = "left" if rows[line - 1][2] == "right" else "right"
    write_csv(Path("survey.csv"), rows)
    cli(*RUN, *(["--test-data", write_csv(Path("test.csv"), survey_rows(40, seed=3))] if has_test_file else []))
    cli("report", "--data", "survey.csv", "--doubts", "3")
    _, *listed = openpyxl.load_workbook("report-labels-to-check.xlsx").active.values
    places = {f"survey.csv, {line}" if has_test_file else str(line): rows[line - 1][1] for line in flipped}
    assert {str(row[0]): row[1] for row in listed} == places
    assert {row["line"] for row in table("doubted-labels")} == set(places)
    shared = b"".join(path.read_bytes() for path in Path("report").iterdir())
    assert not any(row[1].encode() in shared for row in rows[1:])
    cli("report")
    assert not Path("report/doubted-labels.csv").exists()


def test_the_users_notes_in_the_rows_to_check_outlive_the_next_report(cli):
    rows = survey_rows(100)
    rows[5][2] = "right"
    write_csv(Path("survey.csv"), rows)
    cli(*RUN)
    for _ in range(2):
        cli("report", "--data", "survey.csv")
    Path("report-labels-to-check.xlsx").write_text("my notes")
    cli("report", "--data", "survey.csv")
    assert [path.read_text() for path in Path().glob("*-edited-*")] == ["my notes"]


def test_an_edited_file_is_not_matched_to_old_results(cli, survey):
    cli(*RUN)
    write_csv(Path("survey.csv"), survey_rows(151))
    assert "not the rows" in cli.refuses("report", "--data", "survey.csv")
    cli(*RUN)
    assert "results on several sets of rows" in cli("report").stderr
    for count in (151, 150):
        write_csv(Path("survey.csv"), survey_rows(count))
        assert f"on {count} coded texts" in cli("report", "--data", "survey.csv").stdout


def test_a_forecast_holds_the_sizes_that_were_hidden():
    stored = simulated.result(Path("results"), "org/a", "claimbuster", "classic", 1.5)
    for found in forecast(stored, [50, 100, 200]):
        low, high = found.score.interval
        assert low < stored.result.score("macro_f1", found.labels).mean < high
        assert found.gain.value > 0


@pytest.mark.parametrize("sizes", [[50, 100], [50, 100, 800], [400, 800]])
def test_a_thin_curve_gets_no_forecast(sizes):
    stored = simulated.result(Path("results"), "org/a", "claimbuster", "classic", 1.5)
    assert "too few points" in why_no_forecast(stored, sizes)


def test_a_file_that_the_user_edited_outlives_the_next_report(cli, survey):
    cli(*RUN)
    cli("report", "--data", "survey.csv")
    for name in ("doubted-labels.csv", "methods.txt"):
        Path("report", name).write_text(f"my {name}")
    for _ in range(2):
        cli("report")
    kept = {path.name: path.read_text() for path in Path("report").glob("*-edited-*")}
    assert kept == {"doubted-labels-edited-1.csv": "my doubted-labels.csv", "methods-edited-1.txt": "my methods.txt"}
    assert "ridge regression" in Path("report/methods.txt").read_text()


def test_a_class_without_test_rows_is_left_out_of_the_mean(cli):
    write_csv(Path("survey.csv"), survey_rows(150, ("left", "right", "centre")))
    write_csv(Path("test.csv"), survey_rows(40, seed=1))
    done = cli(*RUN, "--test-data", "test.csv", "--json")
    stored = next(each for each in load_all(Path("results")) if each.result.model.id == "baseline:tfidf")
    expected = f1_score(stored.evidence["labels"], stored.evidence["n135"][0], labels=[1, 2], average="macro")
    record = one(json.loads(done.stdout), model="baseline:tfidf", metric="macro_f1", train_size=135)
    assert record["mean"] == pytest.approx(expected)
    assert "the mean over 'left', 'right'" in done.stderr
    printed = cli("report").stdout
    assert f"macro-F1 of {expected:.3f}" in printed
    assert "no test row has the class “centre”" in printed


def test_a_class_that_only_chosen_rows_have_is_left_out_of_the_mean(cli):
    header, *drawn = survey_rows(100)
    chosen = [row for row in survey_rows(90, ("left", "right", "centre"), seed=1)[1:] if "centre" in row]
    rows = [*([*row, ""] for row in drawn), *([*row, line] for line, row in enumerate(chosen, 2))]
    write_csv(Path("survey.csv"), [[*header, "line_in_file"], *rows])
    assert "the mean over 'left', 'right'" in cli(*RUN).stderr
    stored = next(each for each in load_all(Path("results")) if each.result.model.id == "baseline:tfidf")
    is_drawn = stored.evidence["weights"] > 0
    predictions = stored.evidence[f"n{stored.result.settings.train_sizes[-1]}"][0]
    expected = f1_score(stored.evidence["labels"][is_drawn], predictions[is_drawn], labels=[1, 2], average="macro")
    assert stored.result.score("macro_f1").values[0] == pytest.approx(expected)


def test_keep_labels_chooses_among_the_runs_of_one_file(cli):
    write_csv(Path("survey.csv"), survey_rows(150, ("left", "right", "centre")))
    cli(*RUN)
    cli(*RUN, "--keep-labels", "left,right")
    cli("report", "--data", "survey.csv", "--keep-labels", "Right,left")
    assert [row["class"] for row in table("classes")] == ["left", "right"]


def test_keep_labels_that_no_run_used_does_not_report_on_other_classes(cli):
    write_csv(Path("survey.csv"), survey_rows(150, ("left", "right", "centre")))
    cli(*RUN)
    assert "No result on survey is on those columns or rows" in cli.refuses("report", "--keep-labels", "left,right")
    assert not Path("report").exists()
    cli("report", "--keep-labels", "left,right,centre")
    assert len(table("classes")) == 3


def test_letters_that_no_font_has_are_left_to_the_browser(cli, recwarn):
    write_csv(Path("survey.csv"), survey_rows(60, ("left", "\U00010400")))
    cli(*RUN)
    assert "its PDF shows boxes" in cli("report").stderr
    assert "\U00010428</text>" in Path("report/confusion.svg").read_text(encoding="utf-8")
    assert not [warning for warning in recwarn if "Glyph" in str(warning.message)]


def test_a_plan_replaces_only_a_plan(cli, survey):
    before = Path("survey.csv").read_bytes()
    assert "may hold your own work" in cli.refuses(*RUN, "--dry-run", "--plan", "survey.csv")
    assert "does not exist" in cli.refuses(*RUN, "--dry-run", "--plan", "new/../survey.csv")
    assert Path("survey.csv").read_bytes() == before
    for _ in range(2):
        cli(*RUN, "--dry-run", "--plan", "plan.json")


def test_labels_to_check_are_the_spreadsheets_rows_with_every_copy_and_each_text_coded_two_ways(cli):
    header, *rows = survey_rows(200)
    rows = [[row[0], row[1].replace(" ", "\n", 2), *row[2:]] for row in rows]
    rows[50][2] = "right"
    write_csv(Path("survey.csv"), [header, *rows, rows[50], [*rows[100][:2], "right", ""]])
    cli(*RUN)
    cli("report", "--data", "survey.csv", "--doubts", "1")
    listed = [(row["line"], row["why"]) for row in table("doubted-labels")]
    assert listed == [("52", "doubted"), ("202", "doubted"), ("102", "coded two ways"), ("203", "coded two ways")]


def test_the_methods_paragraph_has_no_raw_id_and_says_what_was_left_out(cli):
    rows = [*survey_rows(90, ("left", "right", "grün")), [0, "the shop", "NA", ""], [0, "", "left", ""]]
    write_csv(Path("survey.csv"), rows)
    cli(*RUN, "--missing", "NA")
    cli("report")
    paragraph = Path("report/methods.txt").read_text(encoding="utf-8")
    assert "We left out 2 rows without a text or label (or marked “NA”)." in paragraph
    assert not re.search("baseline:|[0-9a-f]{10}", paragraph)
    assert Path("report/classes.csv").read_bytes().startswith(codecs.BOM_UTF8)
