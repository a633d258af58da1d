"""The manual's example tells erasure from rescaling, and an eraser gets no score on the rows it was fitted to."""

import re
import runpy
import sys
import zlib
from pathlib import Path

import numpy as np
import pandas
import pytest

import bench
from bench.probes.inputs import means_are_too_close
from bench.probes.problem import KnownLabels
from tests import made


def counting(texts):
    return np.array(
        [np.bincount([zlib.crc32(word.encode()) % 200 for word in text.split()], minlength=200) for text in texts],
        float,
    )


def run_debiasing_example(model, task, monkeypatch, capsys):
    """Each line's gain before and after, and the change with its interval."""
    monkeypatch.setattr(sys, "argv", ["debiasing.py", str(model), str(task)])
    runpy.run_path(str(made.ROOT / "examples/debiasing.py"))
    lines = (line.split(": MDL gain") for line in capsys.readouterr().out.splitlines())
    return {name: list(map(float, re.findall(r"[+-]?\d\.\d+", figures))) for name, figures in lines}


def test_the_debiasing_example_tells_erasure_from_rescaling(tiny, monkeypatch, capsys):
    made.write_csv(Path("rows.csv"), made.survey_rows(1500))
    Path("rows.yaml").write_text("sources: [{file: rows.csv}]\ntext: text\nlabel: label\nvalidation_share: 0.5")
    found = run_debiasing_example(tiny, "rows.yaml", monkeypatch, capsys)
    before, after, *_ = found["linear probe, erased"]
    assert after < before / 4
    assert found["linear probe, rescaled"][2:] == [0, 0, 0]


@pytest.mark.slow
def test_the_debiasing_example_on_real_reviews(hub, real_data, monkeypatch, capsys):
    found = run_debiasing_example("sentence-transformers/all-MiniLM-L6-v2", "trustpilot-gender", monkeypatch, capsys)
    assert found["linear probe, erased"][-1] < 0
    assert found["linear probe, rescaled"][2:] == [0, 0, 0]


def mean_difference(inputs, gap):
    return gap


def leace(inputs, gap):
    return np.linalg.pinv(np.cov(inputs.T), rcond=1e-6) @ gap


@pytest.mark.parametrize("direction_of", [leace, mean_difference])
@pytest.mark.parametrize("splits", [["train"], ["train", "validation", "test"]])
@pytest.mark.parametrize(("probe", "protocol"), [("linear", "mdl"), ("linear", "classic"), ("mlp", "mdl")])
def test_an_erasure_gets_no_score_on_the_rows_that_it_was_fitted_to(direction_of, splits, probe, protocol):
    data = bench.load_task("word-kinds")
    rows = pandas.concat([getattr(data, split) for split in splits])
    inputs, is_first = counting(list(rows.text)), np.array(rows.label == data.train.label.mode()[0])
    gap = inputs[is_first].mean(axis=0) - inputs[~is_first].mean(axis=0)
    direction = direction_of(inputs, gap)

    def erased(texts):
        return counting(texts) - np.outer(counting(texts) @ direction / (gap @ direction), gap)

    with pytest.raises(bench.InputError, match=r"far closer than shuffled labels.*Cross-fit"):
        bench.run(erased, "word-kinds", protocols=protocol, probe=probe)
    assert not Path("results").exists()


@pytest.mark.parametrize(
    ("rows", "width", "rank", "classes", "group_size"),
    [(20, 300, 300, 2, 1), (400, 1, 1, 2, 1), (400, 50, 2, 2, 1), (400, 50, 50, 9, 1), (400, 50, 8, 2, 40)],
)
def test_chance_is_never_taken_for_an_erasure(rows, width, rank, classes, group_size):
    rng, groups = np.random.default_rng(0), np.arange(rows) // group_size
    for _ in range(400):
        hidden = rng.standard_t(3, size=(rows, rank)) + rng.normal(size=(rows, rank))[groups]
        known = KnownLabels(rng.integers(classes, size=rows)[groups], classes, groups if group_size > 1 else None)
        assert not means_are_too_close(hidden @ rng.normal(size=(rank, width)), known)


def test_minimal_pairs_in_groups_are_not_taken_for_an_erasure():
    vectors = np.repeat(np.random.default_rng(0).normal(size=(200, 50)), 2, axis=0)
    vectors += np.random.default_rng(1).normal(0, 0.01, vectors.shape)
    assert not means_are_too_close(vectors, KnownLabels(np.arange(400) % 2, 2, np.arange(400) // 2))
