"""A small file that unpacks to a vast one is refused under a cap on memory, and a damaged one costs a sentence."""

import errno
import gzip
import io
import json
import random
import subprocess
import sys
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import openpyxl
import pyarrow.parquet
import pytest

from bench.console import command_line
from tests.helpers import check, labelling, sheet_with, workbook
from tests.made import survey_rows, write_csv

CAPPED = (
    "import resource; resource.setrlimit(resource.RLIMIT_DATA, (3 * 10**9,) * 2); "
    "from bench.cli.main import main; main()"
)


def far_cell_in_ods(path):
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"' for name in ("office", "table", "text")
    )
    cell = '<table:table-cell office:value-type="string"><text:p>text</text:p></table:table-cell>'
    rows = (
        f"<table:table-row>{cell}</table:table-row>"
        '<table:table-row table:number-rows-repeated="90000"><table:table-cell/></table:table-row>'
        f'<table:table-row><table:table-cell table:number-columns-repeated="1000"/>{cell}</table:table-row>'
    )
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(
            "content.xml",
            f'<office:document {spaces}><table:table table:name="a">{rows}</table:table></office:document>',
        )


def copies_in_parquet(path):
    texts = pyarrow.DictionaryArray.from_arrays([0] * 3000, ["word " * 200_000])
    table = pyarrow.table([texts, ["a"] * 3000], ["text", "label"])
    pyarrow.parquet.write_table(table, path, store_schema=False, dictionary_pagesize_limit=10**7, compression="zstd")


def one_long_line(path):
    path.write_bytes(gzip.compress(b"a" * 10**7) * 30)


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory as Linux does")
@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("far.ods", far_cell_in_ods),
        ("copies.parquet", copies_in_parquet),
        ("line.csv.gz", one_long_line),
        ("line.jsonl.gz", one_long_line),
    ],
)
def test_a_file_that_unpacks_past_a_limit_is_refused(name, make):
    make(Path(name))
    done = subprocess.run([sys.executable, "-c", CAPPED, *check(name)], capture_output=True, text=True, timeout=100)
    assert done.returncode == 2
    assert "over the limit" in done.stderr


def test_a_corpus_that_is_nearly_all_empty_cells_is_refused(cli, survey):
    corpus = sheet_with([row[:2] for row in survey_rows(60)], lambda sheet: sheet.cell(1_048_576, 16_384, "x"))
    assert "1,048,576 rows and 16,384 columns; delete any stray cell" in cli.refuses(*labelling(corpus))
    Path("keys.jsonl").write_text("".join(json.dumps({"text": "w1", f"key{at}": 1}) + "\n" for at in range(5000)))
    assert "give its rows the same keys" in cli.refuses(*labelling("keys.jsonl"))


def flipped(content, seed):
    damaged, rng = bytearray(content), random.Random(seed)
    for _ in range(3):
        damaged[rng.randrange(len(damaged))] ^= 0xFF
    return damaged


def test_flipped_bytes_in_a_workbook_never_give_a_traceback_or_other_rows(cli):
    workbook("rows.xlsx", survey_rows(40))
    whole, expected = Path("rows.xlsx").read_bytes(), cli(*check("rows.xlsx")).stdout
    for seed in range(30):
        Path("rows.xlsx").write_bytes(flipped(whole, seed))
        done = cli(*check("rows.xlsx"), code=(0, 2))
        assert done.stdout == (expected if done.exit_code == 0 else "")


def test_a_damaged_file_of_vectors_is_refused(cli, survey):
    np.savez_compressed("whole.npz", texts=["a", "b"], vectors=np.random.default_rng(0).random((2, 500)))
    for seed in range(10):
        Path("v.npz").write_bytes(flipped(Path("whole.npz").read_bytes(), seed))
        assert "v.npz" in cli.refuses("run", "--model", "v.npz", *survey)
    np.lib.format.write_array_header_1_0(
        vast := io.BytesIO(), {"descr": "<f4", "fortran_order": False, "shape": (10**8,) * 2}
    )
    with zipfile.ZipFile("v.npz", "w") as archive:
        for name in ("texts.npy", "vectors.npy"):
            archive.writestr(name, vast.getvalue())
    assert "Cannot read v.npz" in cli.refuses("run", "--model", "v.npz", *survey)


def test_a_hidden_sheet_does_not_count_as_a_second(cli):
    workbook("two.xlsx", survey_rows(30), survey_rows(40))
    book = openpyxl.load_workbook("two.xlsx")
    book.worksheets[1].sheet_state = "hidden"
    book.save("two.xlsx")
    assert cli.json(*check("two.xlsx"))["rows"] == 40


def test_a_report_outlives_damaged_lists_and_odd_class_names(cli, survey):
    long = "a class with a very long name, which differs {} and then goes on alike"
    write_csv(Path("survey.csv"), survey_rows(90, ("bell\x07\U00010400", long.format(1), long.format(2))))
    cli("run", "--model", "baseline:tfidf", *survey, "--protocol", "classic", "--seeds", "0")
    cli("report")
    for name in (".sociobench-digests", ".sociobench-report"):
        Path("report", name).write_bytes(b"\xff\0\xfe\n.")
    cli("report")
    labels = {text.text for text in ElementTree.parse("report/confusion.svg").iterfind(".//{*}text")}
    assert len([label for label in labels if "a class" in label]) == 2


@pytest.mark.parametrize(
    ("error", "advice"),
    [
        (PermissionError(errno.EACCES, "Permission denied"), "one that you may use"),
        (NotADirectoryError(errno.ENOTDIR, "Not a directory"), "where the path needs a folder"),
        (RuntimeError("I/O error: No space left on device (os error 28)"), "Free some space"),
    ],
)
def test_a_write_that_fails_gets_the_advice_that_fits(cli, survey, monkeypatch, error, advice):
    def failing(*_):
        raise error

    write_csv(Path("corpus.csv"), [["text"], ["w1"]])
    monkeypatch.setattr("openpyxl.writer.excel.ExcelWriter.write_data", failing)
    message = cli(*labelling(), "--output", "out.xlsx", code=1).stderr
    assert advice in message
    assert ("Free some space" in message) == isinstance(error, RuntimeError)
    assert not Path("out.xlsx").exists()


def test_a_suggested_command_has_the_quotes_of_windows_there(monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    assert command_line("--task", r"C:\my cards\a&b.yaml") == r'--task "C:\my cards\a&b.yaml"'
