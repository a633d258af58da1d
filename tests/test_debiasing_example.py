"""The manual's example runs as written, and tells erasure from rescaling."""

import re
import runpy
import sys

import pandas
import pytest

from tests import made


def run_debiasing_example(model, table, monkeypatch, capsys):
    """Each line's gain before and after, and the change with its interval."""
    monkeypatch.setattr(sys, "argv", ["debiasing.py", str(model), str(table)])
    runpy.run_path(str(made.ROOT / "examples/debiasing.py"))
    lines = (line.split(": MDL gain") for line in capsys.readouterr().out.splitlines())
    return {name: list(map(float, re.findall(r"[+-]?\d\.\d+", figures))) for name, figures in lines}


def test_the_debiasing_example_tells_erasure_from_rescaling(tiny, monkeypatch, capsys):
    pandas.DataFrame(made.survey_rows(600)[1:], columns=["id", "text", "gender", "author"]).to_excel("rows.xlsx")
    found = run_debiasing_example(tiny, "rows.xlsx", monkeypatch, capsys)
    before, after, *_ = found["linear probe, erased"]
    assert after < before / 4
    assert found["linear probe, rescaled"][2:] == [0, 0, 0]


@pytest.mark.slow
def test_the_debiasing_example_on_real_reviews(hub, real_data, monkeypatch, capsys):
    table = real_data / "trustpilot/en_us_TRAIN.xlsx"
    found = run_debiasing_example("sentence-transformers/all-MiniLM-L6-v2", table, monkeypatch, capsys)
    assert found["linear probe, erased"][-1] < 0
    assert found["linear probe, rescaled"][2:] == [0, 0, 0]
