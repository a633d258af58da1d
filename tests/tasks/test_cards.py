import subprocess
import sys
from pathlib import Path

import pytest

from bench.tasks.catalog import card_files, suites
from bench.tasks.task import builtin_task, load_task
from tests.made import ROOT

CARD = "sources:\n  - file: survey.csv\ntext: text\nlabel: label\n"


def test_every_built_in_card_is_described_credited_and_pinned():
    assert {task for tasks in suites().values() for task in tasks} <= set(card_files())
    for name in card_files():
        card = builtin_task(name).card
        assert card.id == name and card.title and card.description and card.citation and card.terms
        assert all(source.sha256 or source.git_blob or source.rows for source in card.sources if source.url)
    assert {name: len(tasks) for name, tasks in suites().items()} == {
        "full": 9,
        "socioprobe": 7,
        "tess": 2,
        "lite": 8,
        "multilingual": 8,
        "quickstart": 4,
        "coding": 5,
        "authors": 4,
    }
    assert {task for tasks in suites().values() for task in tasks} <= set(card_files())


def test_listing_tasks_and_help_import_nothing_heavy():
    script = (
        "import sys; from bench.cli.main import main\n"
        "for words in (['--help'], ['tasks', 'list']): main(words, standalone_mode=False)\n"
        "print({'torch', 'numpy', 'pydantic', 'transformers'} & set(sys.modules))"
    )
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert "trustpilot-age" in output and output.endswith("set()\n")


@pytest.mark.parametrize("name", ["agreement", "word-kinds"])
def test_a_shipped_synthetic_file_is_what_its_script_makes(name):
    made = subprocess.check_output([sys.executable, ROOT / f"tasks/{name}/generate.py"], text=True)
    assert made == (ROOT / f"tasks/{name}/{name}.csv").read_text()


def test_a_shown_card_reads_back_as_the_same_card(cli):
    for name in card_files():
        Path("copy.yaml").write_text(cli("tasks", "show", name).stdout)
        assert load_task("copy.yaml").card == builtin_task(name).card
        assert not load_task("copy.yaml").builtin


def test_a_card_can_extend_a_built_in_one_without_inheriting_its_counts():
    Path("mine.yaml").write_text("extends: trustpilot-age\nlabel: gender\n")
    card = load_task("mine.yaml").card
    assert (card.id, card.label.column, card.expected.rows) == ("mine", "gender", None)
    assert card.sources == builtin_task("trustpilot-age").card.sources


def test_values_stay_as_typed_whatever_the_letter_case_of_keys_or_line_ends():
    typed = "\ufeffSources:\n- File: a.csv\n  Split: Train\nText: [text]\n"
    typed += "Group:\nlabel: {column: no, classes: [yes, no, 007]}\n"
    Path("card.yaml").write_bytes(typed.replace("\n", "\r\n").encode())
    card = load_task("card.yaml").card
    assert (card.label.column, card.label.classes, card.group) == ("no", ["yes", "no", "007"], None)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CARD + "grup: author\n", "unknown key 'grup'. Did you mean 'group'?"),
        (CARD.replace("file:", "fiel:"), "Did you mean 'file'?"),
        (CARD + "text: other\n", "line 5, repeats the key 'text'"),
        (CARD.replace("label: label\n", ""), "'label' is missing"),
        (CARD.replace("label: label", "label: Text"), "must all be different"),
        (CARD.replace("survey.csv", "a.csv\n    url: https://example.org/a.csv"), "needs 'sha256'"),
        (
            CARD.replace("survey.csv", "../a.csv\n    rows: 5\n    url: https://example.org/a"),
            "relative name",
        ),
        (CARD.replace("l: label", "l: {column: age, ranges: {a: {below: 40}, b: {above: 30}}}"), "overlap"),
        (CARD + "title: a: b\n", "line 5, is not valid YAML"),
        (CARD + "title: &a x\nterms: *a\n", "alias"),
        (CARD + "title: " + "[" * 11 + "]" * 11, "nested deeper"),
        (CARD + "title: " + "[" * 40_000, "nest"),
        (CARD + "#" * 200_000, "over the limit"),
        (CARD + "extends: nothing\n", "extends 'nothing'"),
        ("just words", "`key: value`"),
    ],
    ids=lambda value: value[-25:],
)
def test_a_wrong_card_is_refused_with_its_cause(cli, text, message):
    Path("card.yaml").write_text(text)
    assert message in cli.refuses("tasks", "validate", "card.yaml")


def test_unknown_names_get_a_suggestion(cli):
    assert "Did you mean 'trustpilot-age'?" in cli.refuses("tasks", "show", "trustpilot-ag")
    assert "Did you mean 'lite'?" in cli.refuses("run", "--model", "baseline:tfidf", "--suite", "lit")


def test_a_new_card_gives_the_files_rows_from_anywhere_and_replaces_nothing(cli, survey, monkeypatch):
    expected = cli.json("data", "check", *survey)
    cli("tasks", "new", *survey, "--output", "cards/survey.yaml")
    assert "your own work" in cli.refuses(
        "tasks", "new", *survey, "--group-column", "author", "--output", "cards/survey.yaml"
    )
    monkeypatch.chdir("cards")
    assert cli.json("data", "check", "survey.yaml") == expected
