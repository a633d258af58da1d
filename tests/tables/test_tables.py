"""A file as people save it gives the clean file's fingerprint, or a message that names the cause."""

import csv
import gzip
import json
import zipfile
from pathlib import Path

import openpyxl
import pandas
import pyreadstat
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bench.tables import cells
from bench.tables import reading as tables
from bench.tables.cells import TableSource
from tests.helpers import check, workbook
from tests.made import survey_rows, write_csv

AWKWARD = [
    "NA",
    "null",
    "007",
    'She said "no"; twice, even',
    "two\nlines",
    "café ☕",
    "=1+1",
    "long " * 6000 + "end",
]
ROWS = survey_rows(60, ("0", "1")) + [[100 + at, text, str(at % 2), "x"] for at, text in enumerate(AWKWARD)]


def relabelled(change):
    return [ROWS[0], *([a, b, change(label), c] for a, b, label, c in ROWS[1:])]


def frame():
    return pandas.DataFrame(relabelled(float)[1:], columns=ROWS[0])


def r_table(path, rows, separator="\t"):
    """As `write.table` writes: texts quoted, a backslash before a quote in one, and nothing for an empty cell."""
    quoted = [['"' + str(cell).replace('"', '\\"') + '"' if cell != "" else "" for cell in row] for row in rows]
    path.write_text("".join(separator.join(row) + "\n" for row in quoted), encoding="utf-8")


def with_row_names(*more):
    return [[*ROWS[0], *("note" for _ in more)], *([at, *row, *more] for at, row in enumerate(ROWS[1:], 1))]


def zipped(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.write(write_csv(Path("inner.csv"), ROWS), "wave/rows.csv")
        archive.writestr("__MACOSX/wave/._rows.csv", "")
        archive.writestr("README.txt", "About the survey")


def stray_cell(path):
    workbook(path, ROWS)
    book = openpyxl.load_workbook(path)
    book.worksheets[1]["XFD1048576"] = " "
    book.save(path)


QUALTRICS = [
    ["StartDate", "text", "label", "author"],
    ["Start Date", "What is the problem?", "Topic", "Who?"],
    ['{"ImportId":"startDate"}', '{"ImportId":"QID2_TEXT"}', '{"ImportId":"QID3"}', '{"ImportId":"QID4"}'],
]
SAVED = {
    "qualtrics.csv": lambda path: write_csv(path, [*QUALTRICS, *ROWS[1:]]),
    "qualtrics.xlsx": lambda path: workbook(path, [*QUALTRICS[:2], *ROWS[1:]]),
    "r-quotes.tsv": lambda path: r_table(path, ROWS),
    "r-quotes.csv": lambda path: r_table(path, ROWS, ","),
    "r-spaces.txt": lambda path: r_table(path, with_row_names(), " "),
    "r-named-rows.tsv": lambda path: write_csv(
        path, [[*ROWS[0][1:], "note"], *([f"doc{row[0]}", *row[1:], ""] for row in ROWS[1:])], delimiter="\t"
    ),
    "quoted-trailing-commas.csv": lambda path: write_csv(
        path,
        [["id", "text", "body", "label"], *([*row[:2], f"more {row[1]} " * 3, row[2], ""] for row in ROWS[1:])],
        quoting=csv.QUOTE_ALL,
    ),
    "r-row-names.tsv": lambda path: r_table(path, with_row_names()),
    "r-row-names-empty-last.tsv": lambda path: r_table(path, with_row_names("")),
    "unicode-text.txt": lambda path: write_csv(path, ROWS, "utf-16", delimiter="\t"),
    "table.dat": lambda path: write_csv(path, ROWS, delimiter="\t"),
    "array.json": lambda path: frame().to_json(path, orient="records", indent=2),
    "table.csv.gz": lambda path: path.write_bytes(gzip.compress(write_csv(Path("inner.csv"), ROWS).read_bytes())),
    "table.zip": zipped,
    "stray-cell.xlsx": stray_cell,
    "table.sav": lambda path: pyreadstat.write_sav(frame(), path),
    "table.dta": lambda path: frame().to_stata(path, version=118, write_index=False),
    "semicolons.csv": lambda path: write_csv(path, ROWS, delimiter=";"),
    "tabs.tsv": lambda path: write_csv(path, ROWS, delimiter="\t"),
    "tabs.CSV": lambda path: write_csv(path, ROWS, delimiter="\t"),
    "bom.csv": lambda path: write_csv(path, [row[1:] for row in ROWS], "utf-8-sig"),
    "crlf.csv": lambda path: path.write_bytes(write_csv(path, ROWS).read_bytes().replace(b"\n", b"\r\n")),
    "title.csv": lambda path: write_csv(path, [["Survey, wave 2: text"], [], *ROWS], delimiter=";"),
    "blank-rows.csv": lambda path: write_csv(path, [*ROWS[:9], [], ["", "", "", ""], *ROWS[9:], []]),
    "header-case.csv": lambda path: write_csv(path, [["ID", " Text", "LABEL ", ""], *ROWS[1:]]),
    "header-twice.csv": lambda path: write_csv(path, [*ROWS[:9], ["\ufeffid", "Text", "label", "author"], *ROWS[9:]]),
    "tall-header.csv": lambda path: write_csv(path, [["id\n(ours)", *ROWS[0][1:]], *ROWS[1:]]),
    "trailing-commas.csv": lambda path: write_csv(path, [ROWS[0], *([*row, ""] for row in ROWS[1:])]),
    "reversed.csv": lambda path: write_csv(path, [ROWS[0], *ROWS[:0:-1]]),
    "floats.csv": lambda path: write_csv(path, relabelled(lambda label: f" {label}.0 ")),
    "book.xlsx": lambda path: workbook(path, [["Notes"]], [["Survey"], [], *relabelled(int)]),
    "lines.jsonl": lambda path: frame().to_json(path, orient="records", lines=True),
    "table.parquet": lambda path: frame().to_parquet(path),
}


@pytest.fixture
def clean(cli):
    return cli.json(*check(write_csv(Path("clean.csv"), ROWS))) | {"task": None}


@pytest.mark.parametrize("name", SAVED)
def test_every_way_of_saving_gives_the_same_rows(cli, clean, name):
    SAVED[name](Path(name))
    assert cli.json(*check(name)) | {"task": None} == clean
    assert clean["rows"] == 68


@given(
    st.lists(st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0\r")), max_size=8),
    st.sampled_from(",;\t|"),
)
def test_any_text_survives_a_round_trip(texts, separator):
    path = write_csv(Path("any.csv"), [["text", "label"], *([text, "x"] for text in texts)], delimiter=separator)
    read = [cells[0].strip() for _, cells in tables.read_table(path, ["text", "label"], TableSource(file="any.csv"))]
    assert read == [text.strip() for text in texts]


def test_stray_quotes_in_a_tsv_merge_no_rows():
    path = Path("raw.tsv")
    path.write_text('text\tlabel\tnote\n"Well\ta\t\nso\tb\nthen"\ta\t\n')
    rows = tables.read_table(path, ["text"], TableSource(file="raw.tsv"))
    assert [cells[0] for _, cells in rows] == ['"Well', "so", 'then"']


@pytest.mark.parametrize("encoding", ["utf-16-le", "gb18030"])
def test_another_encoding_needs_the_option(cli, clean, encoding):
    write_csv(Path("other.csv"), ROWS, encoding)
    assert "--encoding" in cli.refuses(*check("other.csv"))
    assert cli.json(*check("other.csv", "--encoding", encoding))["fingerprint"] == clean["fingerprint"]


def test_each_file_can_have_its_own_encoding(cli):
    rows = [ROWS[0], *([0, f"Grüße {text}", label, ""] for _, text, label, _ in ROWS[1:61])]
    train, test = write_csv(Path("train.csv"), rows[:41]), write_csv(Path("test.csv"), [rows[0], *rows[41:]])
    expected = cli.json(*check(train, "--test-data", test))
    write_csv(test, [rows[0], *rows[41:]], "cp1252")
    assert "with --test-encoding" in cli.refuses(*check(train, "--test-data", test))
    assert cli.json(*check(train, "--test-data", test, "--test-encoding", "cp1252")) == expected


@pytest.mark.parametrize("name", ["coded.sav", "coded.dta"])
def test_value_labels_name_the_classes_and_declared_missing_values_are_no_class(cli, name):
    is_spss = name.endswith("sav")
    table = pandas.DataFrame({"text": [f"text {at}" for at in range(60)], "label": [1, 2, 9 if is_spss else "a"] * 20})
    labels = {"variable_value_labels": {"label": {1: "Left", 2: "Right"}}}
    if is_spss:
        pyreadstat.write_sav(table, name, missing_ranges={"label": [9]}, **labels)
    else:
        pyreadstat.write_dta(table, name, missing_user_values={"label": ["a"]}, **labels)
    found = cli.json(*check(name))
    assert found["labels"] == {"left": 20, "right": 20}
    assert found["dropped"] == 20


def test_half_an_emoji_is_read_as_a_replacement_character(cli):
    rows = [{"text": f"text {at} \ud83d", "label": "ab"[at % 2] + "\ud83d"} for at in range(40)]
    Path("cut.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert cli.json(*check("cut.jsonl"))["labels"] == {"a\ufffd": 20, "b\ufffd": 20}


def test_a_workbooks_lines_are_its_row_numbers(cli):
    workbook(
        "low.xlsx",
        [[], [], *([None, *row] for row in ROWS[:3]), [None, 1, "words"], *([None, *row] for row in ROWS[3:])],
    )
    assert "low.xlsx, line 6" in cli(*check("low.xlsx")).stderr


def test_a_zip_of_two_tables_is_not_guessed_between(cli):
    with zipfile.ZipFile("two.zip", "w") as archive:
        for name in ("a.csv", "b.csv"):
            archive.write(write_csv(Path(name), ROWS))
    assert "2 tables (a.csv, b.csv)" in cli.refuses(*check("two.zip"))


def test_a_data_set_with_a_loading_script_is_refused(cli):
    Path("set").mkdir()
    Path("set/set.py").write_text("raise SystemExit")
    Path("card.yaml").write_text("sources: [{dataset: set}]\ntext: text\nlabel: label\n")
    assert "loading script" in cli.refuses("data", "check", "card.yaml")


def test_dropped_rows_are_counted_aloud(cli, clean):
    write_csv(Path("gaps.csv"), [*ROWS[:3], [1, "  ", "1", "x"], [2, "words", "", "x"], *ROWS[3:]])
    done = cli(*check("gaps.csv"), "--json")
    assert json.loads(done.stdout)["dropped"] == 2
    assert "an empty text (the first: gaps.csv, line 4)" in done.stderr and "no label" in done.stderr


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([["id", "answer", "party"], [1, "a", "b"]], "no column 'text'. Its columns are: id, answer, party"),
        ([["text", "text", "label"], ["a", "b", "c"]], "2 columns named 'text'"),
        ([*ROWS[:5], [1, "yes", " and no", "1", "x"], *ROWS[5:]], "line 6, has more cells"),
        ([*ROWS[:5], [1, "yes", " and no", "1", ""], *ROWS[5:]], "line 6, has more cells"),
        (relabelled(lambda _: "same"), "only one class"),
        (ROWS[:8], "too few rows"),
        ([ROWS[0], *([0, row[1], row[0], 0] for row in ROWS[1:])], "looks like an id"),
        ([ROWS[0], *([0, f"text {at}", at % 201, 0] for at in range(900))], "limit of 200"),
        ([*ROWS, [0, "x" * 5_000_001, "1", 0]], "limit of 5,000,000 characters"),
        ([], "is empty"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_tables_are_refused(cli, rows, message):
    assert message in cli.refuses(*check(write_csv(Path("bad.csv"), rows)))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("open.csv", 'text,label\nfine,a\n"never closed,b\nmore,a\n', "line 3, has a quote"),
        ("broken.jsonl", '{"text": "a", "label": 1}\n{"text": \n', "line 2, is not a JSON object"),
        ("nested.jsonl", '{"text": ["a", "b"], "label": 1}\n', "line 1, has a list"),
        ("keys.jsonl", '{"answer": "a", "label": 1}\n', "Its columns are: answer, label"),
        ("merged.tsv", 'text\tlabel\n"Well\ta\nso\tb\nthen"\ta\nfooter\n', "line 2, opens a quote"),
        ("fake.xlsx", "text,label\n", "as a workbook"),
        ("fake.parquet", "text,label\n", "as Parquet"),
        ("survey.docx", "", "must end in"),
        ("fake.sav", "text,label\n", "as an SPSS or Stata file"),
        ("fake.csv.gz", "text,label\n", "Cannot unpack"),
        ("fake.zip", "text,label\n", "Cannot unpack"),
        ("lists.json", '[["text", "label"]]', "item 1 of its array"),
        ("cut.json", '[{"text": "a"', "not valid JSON"),
        ("either.tsv", '"a"\t"text"\t"label"\n"1"\t"xx"\t"yy"\t\n"2"\t"ww"\t"zz"\t\n', "row names"),
    ],
)
def test_bad_files_are_refused(cli, name, content, message):
    Path(name).write_text(content)
    assert message in cli.refuses(*check(name))


def test_two_matching_sheets_are_not_guessed_between(cli):
    workbook("two.xlsx", ROWS, ROWS)
    assert "several sheets" in cli.refuses(*check("two.xlsx"))


def test_a_huge_file_is_refused_unread(cli):
    with Path("huge.csv").open("wb") as file:
        file.truncate(cells.MAX_FILE_BYTES + 1)
    assert "limit of 2 GB" in cli.refuses(*check("huge.csv"))


@pytest.mark.parametrize("name", ["train.csv", "train.parquet"])
def test_a_card_can_name_a_data_set_folder(cli, clean, name):
    Path("set").mkdir()
    write_csv(Path("set", name), ROWS) if name.endswith("csv") else frame().to_parquet(Path("set", name))
    Path("card.yaml").write_text("sources: [{dataset: set}]\ntext: text\nlabel: label\n")
    assert cli.json("data", "check", "card.yaml")["fingerprint"] == clean["fingerprint"]


def test_a_hub_data_set_must_be_pinned(cli):
    Path("card.yaml").write_text("sources: [{dataset: someone/set, revision: main}]\ntext: text\nlabel: label\n")
    assert "give its commit" in cli.refuses("data", "check", "card.yaml")
