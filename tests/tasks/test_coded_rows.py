"""From a user's file to one row for each text: votes, near-duplicates, shared groups and coding tools' exports."""

import json
import random
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas
import pyreadstat
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bench.coding.coded import CodedRows
from bench.errors import InputError
from bench.storage import text_digest
from bench.tables import workbooks
from bench.tasks.dataset import prepare
from bench.tasks.own_data import OwnData, own_task
from bench.tasks.reader import each_variable
from bench.tasks.rows import Place, Row
from bench.tasks.sheet import whole_numbers
from bench.tasks.splits import sets_of
from tests.helpers import COLUMNS, WORDS_ONLY, data
from tests.made import one, survey_rows, write_csv

CLEAN = survey_rows(60)
HEADER, *ROWS = CLEAN


def fingerprint(cli, *options):
    return cli.json("data", "check", *options)["fingerprint"]


@pytest.fixture
def clean(cli):
    return fingerprint(cli, *data(CLEAN, "clean.csv"))


def voting(label):
    return [[*row[:2], label, row[3]] for row in ROWS]


@given(st.randoms(), st.sampled_from(["left", "right", "centre"]))
def test_a_text_takes_its_majoritys_label_in_any_order(cli, clean, rng, dissent):
    assert fingerprint(cli, *data([HEADER, *rng.sample(ROWS * 2 + voting(dissent), 180)])) == clean


def test_a_class_that_is_not_kept_can_win_a_vote(cli, clean):
    outvoted = [[0, "the shop", label, ""] for label in ("left", "centre", "centre")]
    assert fingerprint(cli, *data(CLEAN + outvoted), "--keep-labels", "left,right") == clean


def test_a_tie_is_listed_by_its_lines_and_not_scored(cli, clean):
    done = cli("data", "check", *data([*CLEAN, [0, "the shop", "left", ""], [0, "the shop", "right", ""]]), "--json")
    assert json.loads(done.stdout)["fingerprint"] == clean
    assert "See rows.csv, lines 62, 63 (left or right)" in done.stderr
    assert "the shop" not in done.stderr


def test_a_test_file_takes_votes_too_and_counts_each_persons_answer(cli):
    test = survey_rows(30, seed=1)[1:] + [[0, "no idea", "left", ""]] * 4
    dissent = [[*row[:2], "right", ""] for row in test]
    once, thrice = (
        write_csv(Path(name), [HEADER, *rows]) for name, rows in (("a.csv", test), ("b.csv", test * 2 + dissent))
    )
    found = cli.json("data", "check", *data(CLEAN), "--test-data", thrice)
    assert found["splits"]["test"] == 34
    assert found["fingerprint"] == fingerprint(cli, *data(CLEAN), "--test-data", once)


def stories(count, words, seed=0):
    rng = random.Random(seed)
    vocabulary = ["".join(rng.choices("abcdefghiklmnoprstuv", k=6)) for _ in range(3000)]
    return [(" ".join(rng.choices(vocabulary, k=words)), rng.choice("ab")) for _ in range(count)]


@pytest.mark.parametrize("copy", [lambda text: f"RT @ann: {text}"[:139] + "…", lambda text: f"By our staff. {text}"])
def test_texts_that_are_mostly_the_same_do_not_teach_each_other(cli, copy):
    rows = [[0, form(text), label, ""] for text, label in stories(120, 30) for form in (str, copy)]
    done = cli(*WORDS_ONLY, *data([HEADER, *rows]), "--json")
    assert one(json.loads(done.stdout), model="baseline:tfidf", metric="macro_f1", train_size=192)["mean"] < 0.62
    assert "240 rows are near-duplicates of 120 texts" in done.stderr


def count_sets(texts):
    return len(set(sets_of(Row(text_digest(text), "a", "", (text,)) for text in texts).values()))


def test_boilerplate_joins_no_texts_and_hides_no_reprint():
    (footer, _), own = stories(1, 200, seed=1)[0], [text for text, _ in stories(300, 15)]
    assert count_sets([f"{text} {footer}" for text in own]) == 300
    assert count_sets([f"{byline}{text} {footer}" for text in own for byline in ("", "Wire: ")]) == 300


def test_a_story_that_many_papers_print_is_one_set():
    (story, _), own = stories(1, 80, seed=1)[0], [text for text, _ in stories(500, 15)]
    assert count_sets(own + [f"From paper{at}. {story}" for at in range(45)]) == 501
    assert count_sets([f"From paper{at}. {text}" for text, _ in stories(5, 80) for at in range(60)]) == 5


def test_groups_in_both_files_are_refused(cli):
    test = write_csv(Path("test.csv"), survey_rows(30, seed=1))
    message = cli.refuses("data", "check", *data(CLEAN), "--test-data", test, "--group-column", "author")
    assert "30 groups are in both the training and the test data" in message


def test_a_class_in_one_group_is_left_out(cli):
    expected = fingerprint(cli, *data(CLEAN), "--group-column", "author")
    alone = [[0, f"schools {at}", "education", "teacher"] for at in range(12)]
    assert fingerprint(cli, *data(CLEAN + alone), "--group-column", "author") == expected


def jsonl(records):
    Path("rows.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    return "--data", "rows.jsonl"


def test_labels_that_the_coder_rejected_are_not_learnt(cli, clean):
    accepted = [{"text": row[1], "label": row[2], "answer": "accept"} for row in ROWS]
    file = jsonl([*accepted, {"text": "the shop", "label": "left", "answer": "reject"}])
    assert "column 'answer'" in (message := cli.refuses("data", "check", *file, *COLUMNS))
    assert "--where answer=accept" in message
    assert fingerprint(cli, *file, *COLUMNS, "--where", "answer=accept") == clean
    assert fingerprint(cli, *jsonl(accepted), *COLUMNS) == clean


def test_a_single_choice_is_read_from_its_list(cli, clean):
    records = [{"text": row[1], "label": [row[2]]} for row in ROWS] + [{"text": "skipped", "label": []}]
    assert fingerprint(cli, *jsonl(records), *COLUMNS) == clean
    several = jsonl([*records, {"text": "the shop", "label": ["left", "right"]}])
    assert "line 62, has a list, object or bytes in 'label'" in cli.refuses("data", "check", *several, *COLUMNS)


@pytest.mark.parametrize("path", ["annotations.result.choices", "annotations.0.result.0.choices.0"])
def test_nested_values_are_read_by_a_dotted_path(cli, clean, path):
    file = jsonl({"data": {"text": row[1]}, "annotations": [{"result": [{"choices": [row[2]]}]}]} for row in ROWS)
    assert "data.text, annotations.result.choices" in cli.refuses("data", "check", *file, *COLUMNS)
    assert fingerprint(cli, *file, "--text-column", "data.text", "--label-column", path) == clean


BLOCKS = [sorted(ROWS, key=lambda row: row[2])[start : start + 5] for start in range(0, 60, 5)]


@pytest.mark.parametrize("is_streamed", [False, True])
def test_a_label_merged_over_rows_stands_for_each(cli, clean, monkeypatch, is_streamed):
    monkeypatch.setattr(workbooks, "GRID_CELLS", 1 if is_streamed else workbooks.GRID_CELLS)
    book = openpyxl.Workbook()
    sheet = book.create_sheet("coded")
    for row in ([], [None, "label", "text"], *([None, row[2], row[1]] for block in BLOCKS for row in block)):
        sheet.append(row)
    for start in range(3, 63, 5):
        sheet.merge_cells(f"B{start}:B{start + 4}")
    book.save("merged.xlsx")
    assert fingerprint(cli, "--data", "merged.xlsx", *COLUMNS) == clean


def test_a_merged_label_in_an_ods_file_stands_for_each_row(cli, clean):
    def cell(text, more=""):
        return f'<table:table-cell office:value-type="string"{more}><text:p>{text}</text:p></table:table-cell>'

    def label(row, block):
        return cell(row[2], ' table:number-rows-spanned="5"') if row is block[0] else "<table:covered-table-cell/>"

    rows = [cell("label") + cell("text"), *(label(row, block) + cell(row[1]) for block in BLOCKS for row in block)]
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"' for name in ("office", "table", "text")
    )
    table = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    with zipfile.ZipFile("merged.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f'<office:document-content {spaces}><office:body><office:spreadsheet><table:table table:name="a">{table}'
            "</table:table></office:spreadsheet></office:body></office:document-content>",
        )
    assert fingerprint(cli, "--data", "merged.ods", *COLUMNS) == clean


@pytest.mark.parametrize(
    ("stored", "named"),
    [("utf-8", None), ("cp1252", None), ("latin-1", "latin-1"), ("mac_roman", "mac_roman"), ("utf-8", "utf_8")],
)
def test_an_old_stata_file_is_read_in_any_encoding(stored, named):
    frame = pandas.DataFrame({"text": [f"caf## {row[1]}" for row in ROWS], "label": [row[2] for row in ROWS]})
    pyreadstat.write_dta(frame, "old.dta", version=13)
    Path("old.dta").write_bytes(Path("old.dta").read_bytes().replace(b"caf##", "café".encode(stored).ljust(5)))
    dataset = prepare(own_task(OwnData("old.dta", ["text"], "label", encoding=named)))
    assert {text.split()[0] for text in dataset.texts} == {"café"}


def test_two_files_of_one_name_keep_their_own_rows(cli):
    test = survey_rows(30, seed=1)
    for folder in ("train", "test"):
        Path(folder).mkdir()
    options = *data(CLEAN, "train/rows.csv"), "--random-sample", "--test-data"
    expected = fingerprint(cli, *options, write_csv(Path("test/other.csv"), test))
    assert fingerprint(cli, *options, write_csv(Path("test/rows.csv"), test)) == expected


def test_a_line_that_where_leaves_out_is_no_vote(cli, clean):
    answers = (("ann", "reject"), ("bo", "accept"), ("cy", "reject"), ("di", "accept"))
    rows = [
        [row[0], row[1], row[2] if answer == "accept" else "centre", coder, answer]
        for row in ROWS
        for coder, answer in answers
    ]
    options = data([["id", "text", "label", "coder", "answer"], *rows])
    done = cli("data", "check", *options, "--coder-column", "coder", "--where", "answer=accept", "--json")
    assert json.loads(done.stdout)["fingerprint"] == clean
    assert "alpha for 2 coders is 1.00" in done.stderr
    by_id = own_task(
        OwnData("rows.csv", ["text"], "label", coder_column="coder", id_column="id", where=["answer=accept"])
    )
    assert prepare(by_id).fingerprint == clean


def test_a_text_that_is_its_columns_name_stays_in_a_random_sample(cli):
    summary = cli.json("data", "check", *data([*CLEAN, [0, "Text", "left", ""]]), "--random-sample")
    assert sum(summary["splits"].values()) == len(ROWS) + 1


@pytest.mark.parametrize(
    ("cells", "numbers"), [(["999", "1.000", "1.001"], [999, 1000, 1001]), (["1.000", "1,000.000"], [1, 1000])]
)
def test_a_sheets_whole_column_says_whether_a_point_marks_thousands(cells, numbers):
    by_place = {Place("sheet.csv", line): cell for line, cell in enumerate(cells)}
    assert list(whole_numbers(by_place, "sample_order").values()) == numbers


def test_columns_of_several_labels_are_all_read_and_cannot_choose_rows():
    write_csv(Path("wide.csv"), [["text", "1.0", "1.1"], *([row[1], row[0] % 2, row[0] % 3 // 2] for row in ROWS)])
    variables = each_variable(own_task(OwnData("wide.csv", ["text"], ["1.0", "1.1"])))
    assert [variable.card.label.column for variable in variables] == ["1.0", "1.1"]
    for column in ("1.0", "1.1"):
        with pytest.raises(InputError, match="cannot be chosen by the label column"):
            each_variable(own_task(OwnData("wide.csv", ["text"], ["1.0", "1.1"], where=[f"{column}=1"])))


def test_a_drawn_row_is_not_hidden_by_one_that_only_teaches():
    assert CodedRows(None, None, positions=np.array([7, 3, -1, 7])).row_at == {7: 0, 3: 1}
