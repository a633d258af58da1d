"""`bench label`: the labelled copy, what it tells the user to expect, and a run that is stopped."""

import errno
import gc
import json
import zipfile
from datetime import date
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest

import bench
from tests import made
from tests.helpers import CORPUS, labelling, noisy_rows, read
from tests.made import survey_rows, write_csv


@pytest.fixture
def label(survey):
    write_csv(Path("corpus.csv"), CORPUS)
    return labelling()


@pytest.mark.parametrize("uses_a_model", [False, True])
def test_the_files_own_rows_get_labels_and_probabilities(cli, label, tiny, uses_a_model):
    cli(*label, *(["--model", tiny] if uses_a_model else []))
    header, *rows = read()
    assert header == ["Note", "text", "n", "predicted", "p_left", "p_right"]
    assert [row[1:3] for row in rows] == [row[1:] for row in CORPUS[1:]]
    assert np.mean([row[3] == ("left", "right")[at % 2] for at, row in enumerate(rows)]) > 0.85
    assert [float(row[4]) + float(row[5]) for row in rows] == pytest.approx([1] * 80, abs=1e-5)


def test_empty_texts_stay_and_formulas_stay_text(cli, label):
    rows = [["=cmd()", "w1 w2", "-3.5"], ["x", " ", ""], ["", "", ""], ["@sum", "+w11\nw12", "1"]]
    write_csv(Path("corpus.csv"), [CORPUS[0], *rows])
    found = cli.json(*label)
    assert [row[:4] for row in read()[1:]] == [
        ["'=cmd()", "w1 w2", "-3.5", "left"],
        ["x", " ", "", ""],
        ["", "", "", ""],
        ["'@sum", "'+w11\nw12", "1", "right"],
    ]
    assert (found["rows"], found["labelled_rows"]) == (4, 2)
    cli(*label, "--output", "out.xlsx")
    first = openpyxl.load_workbook("out.xlsx").active["A2"]
    assert (first.value, first.data_type) == ("=cmd()", "s")


def test_json_rows_keep_all_their_keys(cli, label):
    Path("corpus.jsonl").write_text('{"text": "w1 w2", "id": 1234567890123456789}\n{"text": "w11", "tags": ["a"]}\n')
    cli(*labelling("corpus.jsonl"))
    assert [row[:4] for row in read()] == [
        ["text", "id", "tags", "predicted"],
        ["w1 w2", "1234567890123456789", "", "left"],
        ["w11", "", '["a"]', "right"],
    ]
    cli(*labelling("corpus.jsonl"), "--output", "out.xlsx")
    assert openpyxl.load_workbook("out.xlsx").active["B2"].value == "1234567890123456789"


def test_pairs_can_be_labelled(cli, tiny):
    texts = [row[1] for row in survey_rows(121)[1:]]
    rows = [[texts[at], texts[at + at % 2], "other" if at % 2 else "same"] for at in range(120)]
    write_csv(Path("coded.csv"), [["a", "b", "label"], *rows[:90]])
    write_csv(Path("rest.csv"), [["a", "b", "truth"], *rows[90:]])
    columns = ["--text-column", "a", "--text-column", "b", "--label-column", "label"]
    for model in (tiny, "baseline:tfidf"):
        cli(
            "label",
            "--model",
            model,
            "--data",
            "coded.csv",
            *columns,
            "--unlabelled",
            "rest.csv",
            "--output",
            "out.csv",
        )
        assert all(row[2] == row[3] for row in read()[1:])


@pytest.mark.parametrize(
    ("output", "message"),
    [
        ("corpus.csv", "one of the inputs"),
        ("survey.csv", "one of the inputs"),
        ("new/../survey.csv", "a folder that does not exist"),
        ("mine.csv", "may hold your own work"),
        ("new/../mine.csv", "a folder that does not exist"),
    ],
)
def test_no_file_of_the_users_is_overwritten(cli, label, output, message):
    write_csv(Path("mine.csv"), [["a"], ["b"]])
    before = Path(output).resolve().read_bytes()
    assert message in cli.refuses(*label, "--output", output)
    assert message in cli.refuses(*label, "--code-next", output)
    assert Path(output).resolve().read_bytes() == before


def test_coding_added_to_an_output_is_not_lost(cli, label):
    for _ in range(2):
        cli(*label, "--code-next", "next.csv")
    write_csv(Path("next.csv"), [[*row, "my coding"] for row in read("next.csv")])
    assert "may hold your own work" in cli.refuses(*label, "--code-next", "next.csv")


def test_empty_lines_of_a_single_column_stay(cli, label):
    Path("corpus.csv").write_text("text\nw1, w2\n\n\nw11\n\n")
    cli(*label)
    assert [row[:2] for row in read()[1:]] == [["w1, w2", "left"], ["", ""], ["", ""], ["w11", "right"]]


def test_a_class_of_one_row_does_not_lower_the_expected_quality(cli, label):
    write_csv(Path("survey.csv"), [*survey_rows(150), [0, "the shop", "typo", ""]])
    assert cli.json(*label)["macro_f1"]["value"] > 0.95


def test_a_labelled_file_is_not_labelled_again(cli, label):
    cli(*label)
    assert "has a column 'predicted' already" in cli.refuses(*labelling("out.csv"), "--output", "again.csv")


def test_the_closest_calls_are_listed_to_code_next(cli, label):
    write_csv(Path("corpus.csv"), [*CORPUS, *(["", "w1 w2 w3 w11 w12 w13", ""] for _ in range(2))])
    cli(*label, "--code-next", "next.csv", "--code-next-rows", "5")
    labelled, listed = read(), read("next.csv")[1:]
    margins = sorted({abs(float(row[-1]) - 0.5) for row in labelled[1:]})
    assert [abs(float(row[-1]) - 0.5) for row in listed] == margins[:5]
    assert all(labelled[int(row[0]) - 1] == row[1:] for row in listed)


def test_labels_that_are_noise_are_called_that(cli, label):
    write_csv(
        Path("survey.csv"),
        [["text", "label"], *([text, "ab"[at % 2]] for at, (text, _) in enumerate(noisy_rows(150, 0)))],
    )
    assert "no sign" in json.loads(cli(*label, "--json").stdout)["warnings"][0]


def test_a_shipped_author_task_is_refused(cli, label, real_data):
    from bench.tasks.task import builtin_task

    file = real_data / builtin_task("trustpilot-gender").card.sources[0].file
    for column in ("gender", "age_cat"):
        command = [column if word == "label" and at else word for at, word in enumerate(labelling(coded=file))]
        assert "a task about authors" in cli.refuses(*command)


def test_rows_that_were_pasted_twice_do_not_raise_the_expected_quality(cli, label):
    coded = noisy_rows(150, 0)
    write_csv(Path("corpus.csv"), [["text", "truth"], *coded, *noisy_rows(300, 1)])
    told = []
    for rows in (coded, coded * 2):
        write_csv(Path("survey.csv"), [["text", "label"], *rows])
        told.append(cli.json(*label)["macro_f1"])
    assert told[0] == told[1]


def test_a_class_in_one_group_is_named_and_does_not_hide_the_signal(cli, label):
    header, *rows = survey_rows(150, ("left", "right", "centre"))
    rows = [[*row[:3], "one" if row[2] == "centre" else f"author{at // 6}"] for at, row in enumerate(rows)]
    write_csv(Path("survey.csv"), [header, *rows])
    done = cli(*label, "--group-column", "author", "--json")
    assert "all rows of 'centre' are in one group" in done.stderr
    assert "no sign" not in done.stderr
    assert json.loads(done.stdout)["macro_f1"]["value"] > 0.85


@pytest.mark.parametrize(("separator", "text"), [("\t", "Text, like and share"), (";", "like, text, share")])
def test_a_text_that_holds_the_columns_name_is_not_the_header(cli, label, separator, text):
    rows = [[row[1], row[2]] for row in CORPUS]
    rows[60][0] = text
    write_csv(Path("corpus.csv"), rows, delimiter=separator)
    cli(*label)
    assert [row[:2] for row in read()] == rows


def test_a_missing_column_is_not_found_among_the_texts(cli, label):
    write_csv(Path("corpus.csv"), [["note", "body", "n"], *CORPUS[1:20], ["-", "text", "1"], *CORPUS[20:]])
    assert "has no column 'text'. Its columns are: note, body, n" in cli.refuses(*label)


@pytest.mark.parametrize(
    ("content", "note"),
    [
        ("Wave 2\n\ntext,n\nw1,1\n", "the header of corpus.csv is on line 3"),
        ('text\nw1\n"w2\nw3\nw4"\n', "line 3, starts a text of several lines"),
        ("text,n\nw1,1\nNA,2\n", "line 3, has the text NA"),
    ],
)
def test_rows_that_may_not_be_as_the_user_thinks_are_named(cli, label, content, note):
    Path("corpus.csv").write_text(content)
    assert note in cli(*label).stderr


@pytest.mark.parametrize(
    ("content", "line"),
    [
        ("n\ttext\tyear\n1\tw1\t2020\n2\tw2\nw3\t2020\n", 3),
        ("text,year\nw1\nw2,2020\nw3,2021\n", 2),
        ("n,text\n1,w1\nw2\n2,w3\n", 3),
        ("n,text,year,party\n1,w1,2020,a\n2,w2, w3\nw4, w5,2021,b\n", 3),
        ("n,text,year,party\n1,w1,2020,a\n2,w2, w3, w4\nw5,2021,b\n", 4),
    ],
)
def test_a_text_that_a_line_break_may_have_split_is_refused(cli, label, content, line):
    Path("corpus.csv").write_text(content)
    assert f"line {line}, has fewer cells than other rows" in cli.refuses(*label)


@pytest.mark.parametrize("plain", ["w1, w2", 'w1 "w2" w3'])
def test_a_quotation_that_runs_over_a_list_of_texts_is_refused(cli, label, plain):
    Path("corpus.csv").write_text(f'text\nw1\n"w2.\nw3.\nw4."\n{plain}\n')
    assert "line 3, opens a quote that runs over other lines" in cli.refuses(*label)


@pytest.mark.parametrize(("corpus", "separator"), [("corpus.csv", ","), ("corpus.csv", ";"), ("corpus.tsv", "\t")])
def test_one_column_that_a_program_wrote_keeps_its_texts_of_several_lines(cli, label, corpus, separator):
    rows = [["text"], ["w1, w2"], ['w2 "w3"\nw4, w5\n"w6"'], ['w1 "w2" w3'], ["w7"]]
    cli(*labelling(write_csv(Path(corpus), rows, delimiter=separator)))
    assert [row[:1] for row in read()] == rows


@pytest.mark.parametrize("content", ["text,note\nw1\nw2\n", "text,year,note\nw1,2020\nw2,2021,late\n"])
def test_rows_that_only_lack_empty_cells_at_the_end_are_labelled(cli, label, content):
    Path("corpus.csv").write_text(content)
    cli(*label)
    assert [row[0] for row in read()[1:]] == ["w1", "w2"]


def test_a_text_that_spss_declares_missing_is_copied_and_not_labelled(cli, label):
    frame = pd.DataFrame({"text": ["w1 w2", "-99"], "day": [date(2020, 1, 2)] * 2})
    pyreadstat.write_sav(frame, "corpus.sav", missing_ranges={"text": ["-99"]})
    cli(*labelling("corpus.sav"), "--output", "out.xlsx")
    _, first, second = openpyxl.load_workbook("out.xlsx").active.values
    assert (first[1].date(), first[2]) == (date(2020, 1, 2), "left")
    assert (second[0], second[2]) == ("-99", None)


def test_a_utf8_corpus_is_not_garbled_by_the_coded_files_encoding(cli, label):
    write_csv(Path("corpus.csv"), [["text"], ["w1 café"]])
    assert "add --unlabelled-encoding utf-8" in cli.refuses(*label, "--encoding", "cp1252")
    cli(*label, "--encoding", "cp1252", "--unlabelled-encoding", "utf-8")
    assert read()[1][0] == "w1 café"


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
def test_a_disk_that_fills_while_a_workbook_is_written_leaves_nothing(cli, label, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(zipfile.ZipFile, "writestr", full)
    assert "Free some space" in cli(*label, "--output", "out.xlsx", code=1).stderr
    assert not Path("out.xlsx").exists()
    # Whatever was left open fails now, with a traceback that would follow the error message.
    gc.collect()


def test_a_probe_that_learnt_from_pairs_does_not_label_single_texts():
    made.write_csv(
        Path("pairs.csv"), [["a", "b", "y"], *([row[1], row[1][::-1], row[2]] for row in made.survey_rows(60)[1:])]
    )
    with pytest.raises(bench.InputError, match="as often as"):
        bench.label(
            "baseline:length",
            "pairs.csv",
            "pairs.csv",
            text_column=["a", "b"],
            label_column="y",
            unlabelled_text_column="a",
        )
