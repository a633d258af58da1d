"""No command replaces what a user made or edited, and no output is less private than its inputs."""

import csv
import stat
import sys
from pathlib import Path

import pytest

from bench.outputs import OutputFolder
from tests import made

WORDS = ("--model", "baseline:tfidf")
LABEL = ("label", *WORDS, "--text-column", "text", "--unlabelled", "corpus.csv", "--random-sample")
CODED = ("--data", "survey.csv", "--label-column", "label", "--output", "out.csv")


@pytest.fixture
def corpus(survey):
    return made.write_csv(Path("corpus.csv"), [row[:2] for row in made.survey_rows(300)])


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).glob("[!.]*")}


def test_a_write_up_replaces_neither_a_report_nor_that_of_another_variable(cli, survey, corpus):
    cli("run", *WORDS, *survey, "--protocol", "classic", "--seeds", "0")
    cli("report", "--output", "report")
    cli(*LABEL, *CODED, "--write-up", "paper")
    before = contents("report"), contents("paper")
    assert "not a sociobench write-up" in cli.refuses(*LABEL, *CODED, "--write-up", "report")
    assert "as 'stance'" in cli.refuses(*LABEL, *CODED, "--write-up", "paper", "--name", "stance")
    assert "not a sociobench report" in cli.refuses("report", "--output", "paper")
    assert (contents("report"), contents("paper")) == before
    cli(*LABEL, *CODED, "--write-up", "paper")
    assert contents("paper").keys() == before[1].keys()


@pytest.mark.parametrize(("command", "edited"), [("study", "macro_f1.tex"), ("site", "index.html")])
def test_an_edited_file_of_a_study_or_site_is_kept(cli, survey, command, edited):
    study = ("study", "families", "--models", "baseline:tfidf", "--no-baselines", *survey, "--protocol", "classic")
    cli(*study, "--output", "study")
    again = (*study, "--output", "study") if command == "study" else ("site", "build")
    cli(*again)
    path = Path(command, edited)
    written = path.read_text(encoding="utf-8")
    path.write_text("mine")
    assert f"{path.stem}-edited-1" in cli(*again).stderr
    assert [each.read_text() for each in Path(command).glob("*-edited-*")] == ["mine"]
    assert path.read_text(encoding="utf-8") == written


def test_a_folder_goes_on_after_a_kill_at_any_file(monkeypatch):
    replace = Path.replace
    for survives in range(5):
        folder, replaced = OutputFolder(Path(f"paper{survives}"), "write-up"), []

        def killed(scratch, target, survives=survives, replaced=replaced):
            if len(replaced) == survives:
                raise KeyboardInterrupt
            replaced.append(replace(scratch, target))

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(Path, "replace", killed)
            # A kill tidies nothing up.
            patch.setattr(Path, "unlink", lambda *_, **__: None)
            folder.write({"a.txt": "old", "b.txt": "old", "c.txt": "old"})
        folder.write({"a.txt": "new", "b.txt": "new", "c.txt": "new"})
        assert contents(folder.path) == dict.fromkeys(["a.txt", "b.txt", "c.txt"], b"new")
        assert not list(folder.path.glob("*.partial"))


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no file modes")
def test_an_output_is_as_private_as_before_and_as_its_inputs(cli, survey, corpus):
    def mode(name):
        return stat.S_IMODE(Path(name).stat().st_mode)

    cli(*LABEL, *CODED, "--write-up", "paper")
    for name in ("out.csv", "paper/methods.txt"):
        Path(name).chmod(0o600)
    cli(*LABEL, *CODED, "--write-up", "paper")
    assert mode("out.csv") == mode("paper/methods.txt") == 0o600
    assert mode("paper/shares.csv") == mode("corpus.csv")

    corpus.chmod(0o600)
    cli("sample", "--data", corpus, "--text-column", "text", "--rows", 30, "--output", "sheet.xlsx")
    assert mode("sheet.xlsx") == 0o600

    rows = made.survey_rows(150)
    rows[1][2] = "right"
    made.write_csv(Path("survey.csv"), rows).chmod(0o600)
    cli("run", *WORDS, *survey, "--protocol", "classic", "--seeds", "0")
    cli("report", "--data", "survey.csv")
    assert mode("report-labels-to-check.xlsx") == 0o600
    cli("report")
    assert not Path("report-labels-to-check.xlsx").exists()


def test_a_sheets_rows_are_known_by_their_place(cli):
    header, *rows = made.survey_rows(60)
    rows[0][1], rows[1][1], rows[2][1] = "007", "1/2", "7"
    made.write_csv(Path("corpus.csv"), [header, *rows])
    cli("sample", "--data", "corpus.csv", "--text-column", "text", "--rows", 60, "--output", "sheet.csv")
    label = (*LABEL, "--data", "sheet.csv", "--label-column", "label", "--output", "out.csv")
    as_drawn = cli.json(*label)

    with Path("sheet.csv").open(newline="") as file:
        sheet = list(csv.reader(file))
    for row in sheet:
        row[1] = {"007": "7", "1/2": "02-Jan"}.get(row[1], row[1])
    made.write_csv(Path("sheet.csv"), sheet)
    assert cli.json(*label) == as_drawn

    sheet[5][1], sheet[6][1] = sheet[6][1], sheet[5][1]
    made.write_csv(Path("sheet.csv"), sheet)
    refusals = cli.refuses(*label) + cli.refuses(
        "sample", "--data", "corpus.csv", "--text-column", "text", "--rows", 60, "--output", "sheet.csv"
    )
    assert "line 6 is not the row that was drawn" in refusals
    assert "delete" not in refusals.lower()
