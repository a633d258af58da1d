"""Every cell that `bench label` copies comes back as it was, or the copy is refused before any work."""

import csv
import json
from datetime import date, datetime, timedelta
from pathlib import Path

import openpyxl
import pandas
import pyarrow.parquet
import pyreadstat
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from openpyxl.utils.escape import unescape
from python_calamine import CalamineWorkbook

from bench.outputs import Output
from bench.tables.writing import write_table
from tests.helpers import labelling, read, sheet_with
from tests.made import survey_rows, write_csv

# Each example is a whole run, so shrinking one would take minutes.
few = settings(max_examples=3, phases=[Phase.generate])
HEADER = ["text", "note", "other"]
PARTS = [*" ,;\"'\t\n\r=+-@\\\x07\uffff😀é", "\r\n", "_x000D_", "007", "1e5", "NA", "#N/A", "a", ', "']
texts = st.lists(st.sampled_from(PARTS), max_size=5).map("".join)
numbers = st.integers(-(2**62), 2**62) | st.floats(allow_nan=False, allow_infinity=False)


@pytest.fixture(autouse=True)
def coded():
    write_csv(Path("survey.csv"), survey_rows(20))


def as_workbook(path, rows):
    path.unlink(missing_ok=True)
    write_table(Output(path, "test"), rows)


WRITERS = {
    "csv": lambda path, rows: write_csv(path, rows, lineterminator="\r\n"),
    "tsv": lambda path, rows: write_csv(path, rows, delimiter="\t", lineterminator="\r\n", quoting=csv.QUOTE_ALL),
    "xlsx": as_workbook,
    "jsonl": lambda path, rows: path.write_text(
        "\n".join(json.dumps(dict(zip(HEADER, row, strict=True))) for row in rows[1:])
    ),
    "parquet": lambda path, rows: pandas.DataFrame(rows[1:], columns=HEADER).to_parquet(path),
    "sav": lambda path, rows: pyreadstat.write_sav(pandas.DataFrame(rows[1:], columns=HEADER), path),
    "dta": lambda path, rows: pyreadstat.write_dta(pandas.DataFrame(rows[1:], columns=HEADER), path),
}


def copy_of(cli, corpus, ending):
    cli(*labelling(corpus), "--output", f"out.{ending}")
    if ending == "csv":
        return [row[:-3] for row in read()]
    if ending != "xlsx":
        readers = {
            "dta": pandas.read_stata,
            "sav": lambda path: pyreadstat.read_sav(path)[0],
            "parquet": pandas.read_parquet,
        }
        frame = readers[ending](f"out.{ending}").iloc[:, :-3].astype(object).fillna("")
        return [list(frame.columns), *frame.to_numpy().tolist()]
    rows = openpyxl.load_workbook("out.xlsx").active.values
    return [
        ["" if cell is None else unescape(cell) if isinstance(cell, str) else cell for cell in row[:-3]] for row in rows
    ]


@pytest.mark.parametrize("written", ["csv", "xlsx", "dta", "sav", "parquet"])
@pytest.mark.parametrize("given_as", WRITERS)
@few
@given(cells=st.lists(st.tuples(texts, texts), min_size=8, max_size=20))
def test_any_text_comes_back(cli, given_as, written, cells):
    if {given_as, written} & {"sav", "dta"}:
        # Those formats pad their texts with spaces, and so cannot end one in a space.
        cells = [[cell.rstrip(" ") for cell in row] for row in cells]
    rows = [HEADER, *([f"w{at}", *row] for at, row in enumerate(cells))]
    WRITERS[given_as](Path(f"corpus.{given_as}"), rows)
    for row, copied in zip(rows, copy_of(cli, f"corpus.{given_as}", written), strict=True):
        for cell, its_copy in zip(row, copied, strict=True):
            is_a_formula = written == "csv" and (cell.lstrip()[:1] in tuple("=+-@") or cell[:1] in tuple("\t\r"))
            assert its_copy in ((cell, f"'{cell}") if is_a_formula else (cell,))


@pytest.mark.parametrize("written", ["csv", "xlsx"])
@few
@given(values=st.lists(numbers, min_size=10, max_size=30))
def test_any_number_comes_back(cli, written, values):
    values = [*values, 6.02e23, 0.1 + 0.2]
    WRITERS["jsonl"](Path("corpus.jsonl"), [HEADER, *([f"w{at}", value, ""] for at, value in enumerate(values))])
    copied = [row[1] for row in copy_of(cli, "corpus.jsonl", written)[1:]]
    assert [type(value)(its_copy) for value, its_copy in zip(values, copied, strict=True)] == values
    assert str(copied[-2]) == "6.02e+23"


def test_numbers_become_numeric_unless_that_would_lose_something(cli):
    rows = [["text", "year", "id", "code"], ["w1", "1990", "007", "1.1"], ["w2", "2001", "8", "1.10"]]
    copied = copy_of(cli, write_csv(Path("corpus.csv"), rows), "dta")
    assert copied[1:] == [["w1", 1990, "007", "1.1"], ["w2", 2001, "8", "1.10"]]


@pytest.mark.parametrize("save", [sheet_with, lambda rows: write_csv(Path("corpus.csv"), rows)])
def test_a_title_that_is_the_columns_name_is_not_the_header(cli, save):
    table = [["id", "text"], ["1", "w1 w2"], ["2", "w11"]]
    assert copy_of(cli, save([["Text"], [], *table]), "csv") == table


def test_a_column_without_a_heading_stays_and_formatting_adds_no_rows(cli):
    corpus = sheet_with(
        [["id", "text"], [1, "w1", "memo"]], lambda sheet: setattr(sheet["XFD200"], "number_format", "0.0")
    )
    assert copy_of(cli, corpus, "csv") == [["id", "text", ""], ["1", "w1", "memo"]]


def test_errors_and_formulas_without_a_value_stay(cli):
    rows = [["text", "v"], ["w1", "#N/A"], ["w2", "=A2+1"]]
    assert copy_of(cli, sheet_with(rows), "xlsx") == rows
    assert cli.json(*labelling(sheet_with([*rows, ["=A2", "x"], ["#REF!", "y"]])))["labelled_rows"] == 2


def test_two_columns_of_one_name_keep_their_own_values(cli):
    pyarrow.parquet.write_table(pyarrow.table([["w1"], ["first"], ["second"]], ["text", "a", "a"]), "twice.parquet")
    assert copy_of(cli, "twice.parquet", "csv") == [["text", "a", "a"], ["w1", "first", "second"]]


def test_old_dates_long_durations_and_codes_of_one_label_stay(cli):
    frame = pandas.DataFrame(
        {"text": ["w1", "w2"], "town": [1.0, 2], "day": [date(1789, 4, 30), date(1980, 1, 1)], "took": [93_600.0] * 2}
    )
    labels, formats = {"town": {1: "Newtown", 2: "Newtown"}}, {"took": "TIME8"}
    pyreadstat.write_sav(frame, "old.sav", variable_value_labels=labels, variable_format=formats)
    assert copy_of(cli, "old.sav", "xlsx")[1:] == [
        ["w1", "Newtown (1)", "1789-04-30", timedelta(hours=26)],
        ["w2", "Newtown (2)", datetime(1980, 1, 1), timedelta(hours=26)],
    ]


def test_a_stata_date_that_is_a_code_stays_a_number(cli):
    frame = pandas.DataFrame({"text": ["w1", "w2"], "day": [1.0, 99_999_999]})
    pyreadstat.write_dta(frame, "old.dta", variable_format={"day": "%td"})
    assert [row[1] for row in copy_of(cli, "old.dta", "csv")] == ["day", "1960-01-02", "99999999"]


def test_another_reader_sees_escaped_characters_as_they_were(cli):
    rows = [["text", "v"], ["w1", "a_x000D_b"], ["w2", "a\r\nb"]]
    cli(*labelling(write_csv(Path("corpus.csv"), rows)), "--output", "out.xlsx")
    assert [
        row[:2]
        for row in CalamineWorkbook.from_path("out.xlsx").get_sheet_by_index(0, load_merged_cells=False).to_python()
    ] == rows


def test_a_wide_table_goes_to_csv_and_not_to_a_workbook(cli):
    rows = [["text", *(f"question_{at}" for at in range(17_000))], ["w1", *["1"] * 17_000]]
    assert copy_of(cli, write_csv(Path("wide.csv"), rows), "csv") == rows
    assert "holds 16,384 columns" in cli.refuses(*labelling("wide.csv"), "--output", "out.xlsx")


@pytest.mark.parametrize("cell", ["😀" * 17_000, "\x07" * 5000], ids=["emoji", "escapes"])
def test_a_cell_that_a_workbook_would_cut_is_refused_before_any_work(cli, cell):
    corpus = write_csv(Path("corpus.csv"), [["text", "v"], ["w1", cell]])
    message = cli.refuses(*labelling(corpus), "--output", "out.xlsx")
    assert "line 2, has more" in message
    assert "Labelling" not in message
