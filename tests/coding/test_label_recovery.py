"""Whatever happens during `bench label`, it ends with an undisturbed run's output or with a refusal."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from bench.coding import label as run
from bench.coding.labeller import Labeller
from tests.helpers import CORPUS, labelling, read
from tests.made import survey_rows, write_csv

LABEL = labelling()


@pytest.fixture
def at_third_batch(cli, survey, monkeypatch):
    """Makes whole.csv undisturbed, and then lets something happen once, before the third batch of a run."""
    write_csv(Path("corpus.csv"), CORPUS)
    monkeypatch.setattr(run, "ROWS_AT_ONCE", 10)
    cli(*LABEL, "--output", "whole.csv")
    judge, judged = Labeller.judge, []

    def arrange(event):
        def judging(probe, rows, *rest):
            judged.append(len(rows))
            if len(judged) == 3:
                event()
            return judge(probe, rows, *rest)

        monkeypatch.setattr(Labeller, "judge", judging)
        return judged

    return arrange


def stop():
    raise KeyboardInterrupt


def files_here():
    return {path.name for path in Path().iterdir()} - {"cache"}


def test_a_stopped_run_goes_on_and_leaves_nothing_but_its_output(cli, at_third_batch):
    judged = at_third_batch(stop)
    cli(*LABEL, code=1)
    assert not Path("out.csv").exists()
    assert "Going on from row 21" in cli(*LABEL).stderr
    assert sum(judged) == 90
    assert read() == read("whole.csv")
    assert files_here() == {"survey.csv", "corpus.csv", "out.csv", "whole.csv"}


@pytest.mark.parametrize("harm", [lambda saved: bytes(len(saved)), lambda saved: saved[:-3], lambda saved: saved * 9])
def test_damaged_saved_verdicts_are_made_again(cli, at_third_batch, harm):
    at_third_batch(stop)
    cli(*LABEL, code=1)
    (saved,) = Path().glob(".*.partial")
    saved.write_bytes(harm(saved.read_bytes()))
    cli(*LABEL)
    assert read() == read("whole.csv")


def test_a_second_run_at_once_is_refused(cli, at_third_batch):
    second = []
    command = [sys.executable, "-m", "bench", *LABEL]
    at_third_batch(lambda: second.append(subprocess.run(command, capture_output=True, text=True)))
    cli(*LABEL)
    assert second[0].returncode == 2
    assert "Another run is writing out.csv" in second[0].stderr
    assert read() == read("whole.csv")


@pytest.mark.parametrize("rows", [CORPUS[:0:-1], CORPUS[1:40], CORPUS[1:] * 2])
def test_a_corpus_that_is_saved_again_meanwhile_is_refused(cli, at_third_batch, rows):
    at_third_batch(lambda: write_csv(Path("corpus.csv"), [CORPUS[0], *rows]))
    assert "was saved again" in cli.refuses(*LABEL)
    assert not Path("out.csv").exists()
    write_csv(Path("corpus.csv"), CORPUS)
    cli(*LABEL)
    assert read() == read("whole.csv")


def test_a_file_that_the_user_saves_meanwhile_is_kept(cli, at_third_batch):
    at_third_batch(lambda: Path("out.csv").write_text("mine"))
    assert "may hold your own work" in cli.refuses(*LABEL)
    assert Path("out.csv").read_text() == "mine"


def test_rows_to_code_do_not_replace_a_labelled_corpus(cli, at_third_batch):
    before = read("whole.csv")
    assert "may hold your own work" in cli.refuses(*LABEL, "--code-next", "whole.csv")
    assert read("whole.csv") == before


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
@pytest.mark.parametrize("while_it_has", [".out.csv.*.partial", ".out.csv.partial"])
def test_after_a_kill_the_same_command_gives_the_undisturbed_output(cli, survey, while_it_has):
    write_csv(Path("corpus.csv"), [row[:2] for row in survey_rows(5000, seed=1)])
    with subprocess.Popen([sys.executable, "-m", "bench", *LABEL]) as process:
        while process.poll() is None and not any(path.stat().st_size for path in Path().glob(while_it_has)):
            time.sleep(0.002)
        process.send_signal(signal.SIGKILL)
    cli(*LABEL)
    cli(*LABEL, "--output", "whole.csv")
    assert read() == read("whole.csv")
    assert files_here() == {"survey.csv", "corpus.csv", "out.csv", "whole.csv"}


@pytest.mark.skipif(sys.platform == "win32", reason="a Windows profile is private by itself")
def test_the_cache_is_for_its_owner_alone(cli, tiny, survey):
    Path("cache/rows").mkdir(parents=True)
    mask = os.umask(0o022)
    try:
        cli("run", "--model", tiny, *survey, "--seeds", "0")
    finally:
        os.umask(mask)
    held = [*Path("cache").iterdir(), *(path for path in Path("cache").rglob("*") if path.is_file())]
    assert {path.stat().st_mode & 0o077 for path in held} == {0}
    assert next(Path("results").rglob("*.json")).stat().st_mode & 0o044
