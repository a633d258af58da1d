"""What `bench site build` writes, and what it leaves alone."""

import csv
import errno
import json
import re
import shlex
import shutil
import sys
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest

from bench.console import command_line
from bench.leaderboard.charts import Series, chart, label_points
from bench.results.details import Point
from bench.storage import write_text
from bench.tasks.catalog import card_files
from bench.tasks.task import builtin_task
from tests import made, simulated
from tests.simulated_site import FIGURE, HOSTILE


def test_every_link_is_relative_and_leads_somewhere(built):
    for page in built.rglob("*.html"):
        for kind, address in re.findall(r'<(\w+)[^<>]* (?:href|src)="([^"#?]+)[^"]*"', page.read_text()):
            assert (
                kind == "a"
                if urlsplit(address).scheme
                else (page.parent / unquote(address)).is_file() and address[0] != "/"
            ), address


def test_downloads_hold_every_score_with_names_as_text(built):
    flat, rows = (
        json.loads((built / "results.json").read_text()),
        list(csv.DictReader((built / "results.csv").read_text().splitlines())),
    )
    assert [float(row["mean"]) for row in rows] == [record["mean"] for record in flat]
    assert f"'{HOSTILE}" in {row["model"] for row in rows}
    assert not any("<img src=x" in page.read_text() for page in built.rglob("*.html"))


def test_a_users_own_runs_make_a_site_and_a_rebuild_removes_only_its_own_pages(cli, tiny, survey):
    cli("run", "--model", tiny, *survey, "--seeds", "0", "--layers", "all", "--train-sizes", "40")
    cli("site", "build")
    front = Path("site/index.html").read_text()
    assert "on no board: own data" in front
    assert 'table class="board' not in front
    assert (
        "--model FOLDER --probe linear --layers all --precision fp32 --seeds 0"
        in Path("site/models/tiny-bert.html").read_text()
    )
    Path("site/CNAME").touch()
    shutil.rmtree("results/tiny-bert")
    cli("site", "build")
    assert Path("site/CNAME").exists() and not Path("site/models/tiny-bert.html").exists()
    assert "not a sociobench site" in cli.refuses("site", "build", "--output", ".")


def test_models_of_one_size_and_score_are_named_above_and_below_their_points():
    sizes = {"far-smaller": 2e7, "first-of-four": 9e7, "second-of-four": 1e8, "third-of-four": 1.1e8, "last": 1.25e8}
    series = [Series(name, [Point(size, 0.07, 0.06, 0.08)]) for name, size in sizes.items()]
    drawn = label_points(chart("", series, "", "", size=(720, 320), x_axis="log", y_span=(0, 0.15)))["series"]
    _, first, second, third, last = (each["label"] for each in drawn)
    point = drawn[2]["points"][0]
    assert (first["anchor"], last["anchor"]) == ("end", "start")
    assert second["y"] < point.high and third["y"] > point.low


def test_an_edited_files_scores_come_first_and_the_older_ones_are_marked(cli, survey):
    for rows in (60, 61, 62):
        made.write_csv(Path("survey.csv"), made.survey_rows(rows))
        cli("run", "--model", "baseline:tfidf", *survey, "--protocol", "classic", "--seeds", "0")
    cli("site", "build")
    front = Path("site/index.html").read_text(encoding="utf-8")
    assert re.findall(r"<h2>(survey[^<]*?) <", re.sub("</?a\\b[^>]*>", "", front)) == [
        "survey",
        *["survey, before it was edited"] * 2,
    ]
    assert re.findall(r"on (\d+) coded texts", front) == ["62"]


def test_a_models_page_names_the_best_layer(built):
    assert "<b>2</b> of 2" in (built / "models/org__large.html").read_text(encoding="utf-8")


def test_every_task_says_what_its_classes_mean_and_who_collected_it():
    for card in (builtin_task(name).card for name in card_files()):
        assert set(card.label.meanings) == {name.lower() for name in card.label.classes or card.label.ranges}, card.id
        assert card.collected, card.id
        assert card.link or card.role == "synthetic", card.id


def test_the_repositorys_address_comes_from_the_build(built, cli, monkeypatch):
    assert "pip install git+https://example.org/lab/board" in (built / "submit.html").read_text(encoding="utf-8")
    assert "url = {https://example.org/lab/board}" in (built / "cite.html").read_text(encoding="utf-8")
    monkeypatch.delenv("GITHUB_SERVER_URL", raising=False)
    Path("results").mkdir()
    cli("site", "build")
    assert "git+" not in Path("site/submit.html").read_text(encoding="utf-8")


def test_a_failed_build_leaves_the_last_site_whole(cli, monkeypatch):
    simulated.suite(Path("results"), "org/a", 1, ["cola"])
    cli("site", "build")
    before, write = {path: path.read_bytes() for path in Path("site").rglob("*.html")}, Path.write_bytes
    simulated.suite(Path("results"), "org/b", 1, ["cola"])

    def filling_up(path, content):
        if b"org/b" in content and b"Provenance" in content:
            write(path, b"")
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(path, content)

    monkeypatch.setattr(Path, "write_bytes", filling_up)
    assert "No space left" in cli("site", "build", code=1).stderr
    assert {path: path.read_bytes() for path in Path("site").rglob("*.html")} == before


def test_a_damaged_study_is_named(cli):
    write_text(Path("results/studies/mine/mdl_gain.svg"), FIGURE)
    write_text(Path("results/studies/mine/study.json"), '{"question": ')
    assert "study.json is damaged" in cli.refuses("site", "build")


@pytest.mark.parametrize("word", ["two words", "it's", "query: ", "a&b", "$HOME", 'say "no"'])
def test_a_printed_command_has_double_quotes_unless_a_shell_would_expand_the_word(word):
    line = command_line("bench", word)
    if sys.platform != "win32":
        assert shlex.split(line) == ["bench", word]
        assert (line == f'bench "{word}"') == set(word).isdisjoint('$"')
