"""A user's own texts are read whole, in windows, unless they name a cut."""

import json
import random
from pathlib import Path

import numpy as np
import pytest
import transformers
from hypothesis import given
from hypothesis import strategies as st

import bench
from bench.models.features import in_windows
from bench.models.in_memory import PairEmbedder
from bench.results.commands import commands
from bench.results.store import load_all
from tests import made
from tests.helpers import labelling, read
from tests.made import COMMON, QUICK, one, survey_rows, write_csv


def late_topics(count, seed=0):
    """The tiny model reads 64 tokens, and what tells the classes apart comes after 70."""
    rng, (header, *rows) = random.Random(seed), survey_rows(count, seed=seed)
    return [header, *([row[0], " ".join(rng.choices(COMMON, k=70) + [row[1]] * 5), *row[2:]] for row in rows)]


def f1(results):
    return one(results, model="m", metric="macro_f1", train_size=120)["mean"]


@given(st.lists(st.lists(st.sampled_from(made.WORDS), min_size=1, max_size=300).map(" ".join), min_size=1, unique=True))
def test_every_word_is_in_one_window_that_fits(texts):
    embedder = PairEmbedder("m", made.network(), made.tokenizer(), "mean", "the shop ")
    windows = in_windows(embedder, texts, 300)
    assert max(embedder.count_tokens(windows.pieces)) <= 64
    shares_of_w1 = np.array([[piece.split().count("w1") / len(piece.split())] for piece in windows.pieces])
    expected = [text.split().count("w1") / len(text.split()) for text in texts]
    assert windows.mean(shares_of_w1)[:, 0] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("in_memory", [False, True])
def test_what_comes_late_counts_unless_the_user_cuts(tiny, in_memory):
    write_csv(Path("survey.csv"), late_topics(150))
    source = {"m": (transformers.AutoModel.from_pretrained(tiny), made.tokenizer()) if in_memory else tiny}
    cut = bench.run(source, **QUICK, protocols="classic", max_tokens=300)
    assert f1(cut) < 0.65
    assert f1(bench.run(source, **QUICK, protocols="classic")) > 0.85
    assert sum("--max-tokens 300" in command for command in commands(load_all(Path("results")))) == 1


def test_a_finished_run_in_windows_counts_as_done_and_is_preferred(cli, tiny, survey):
    write_csv(Path("survey.csv"), late_topics(150))
    run = ["run", "--model", tiny, *survey, "--protocol", "classic", "--seeds", "0"]
    cli(*run)
    assert "Saved" not in cli(*run).stderr
    cli(*run, "--max-tokens", "300")
    assert cli.json("compare", tiny, "baseline:majority")["a"]["score"] > 0.85


def test_short_texts_keep_their_key(cli, tiny, survey):
    run = ["run", "--model", tiny, *survey, "--protocol", "classic", "--seeds", "0"]
    cli(*run, "--max-tokens", "300")
    assert "Saved" not in cli(*run).stderr


def test_label_reads_whole_texts(cli, tiny):
    write_csv(Path("survey.csv"), late_topics(150))
    write_csv(Path("corpus.csv"), [row[1:3] for row in late_topics(60, seed=1)])
    assert json.loads(cli(*labelling(), "--model", tiny, "--json").stdout)["warnings"] == []
    assert np.mean([row[1] == row[2] for row in read()[1:]]) > 0.85


def test_fine_tuning_does_not_cut_own_texts_unasked(cli, tiny, survey):
    write_csv(Path("survey.csv"), late_topics(60))
    tune = ["run", "--model", tiny, *survey, "--protocol", "finetune", "--train-sizes", "8", "--seeds", "0"]
    assert "--max-tokens 64" in cli.refuses(*tune)
    cli(*tune, "--max-tokens", "64")
