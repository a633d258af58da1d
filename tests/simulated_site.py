"""A site built from simulated results, with a name and a study that try to be markup."""

from functools import partial

import pytest

from bench.leaderboard.site import build_site
from bench.results.schema import StudyNotes
from bench.storage import write_text
from bench.tables.printing import Table
from tests import simulated

HOSTILE = '=<img src=x onerror="alert(1)">|</script>'

FIGURE = '<svg xmlns="http://www.w3.org/2000/svg" width="900" height="300"/>'


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    root = tmp_path_factory.mktemp("site")
    for model, skill, size in (
        ("org/large", 1.3, 350),
        ("org/base", 1.0, 120),
        ("org/gpt", 0.6, 80),
        (HOSTILE, 0.4, 20),
        ("baseline:tfidf", 0.5, 0),
    ):
        simulated.suite(root / "results", model, skill, parameters=size * 10**6)
    for model, skill, size in (("org/large", 1.3, 350), ("org/base", 1.0, 120), ("baseline:tfidf", 0.5, 0)):
        simulate = partial(simulated.result, root / "results", model, skill=skill, parameters=size * 10**6)
        for task in ("environmental-claims", "fomc", "claimbuster", "cap-sotu"):
            simulate(task, "classic")
        if size:
            simulate("bill-similarity-lite", "finetune", sizes=[50, 200])
    simulated.suite(root / "results", "org/partial", 1, ["trustpilot-age", "agreement"])
    for name in ("with notes", "figures-alone"):
        write_text(root / "results/studies" / name / "mdl_gain.svg", FIGURE)
    write_text(root / "results/studies/with notes/mdl_gain.csv", "mean\n0.5\n")
    write_text(root / "results/studies/with notes/outdated.svg", FIGURE)
    table = Table(HOSTILE, ["task", HOSTILE], [[HOSTILE, "-0.250"]])
    notes = StudyNotes(format_version=1, question=HOSTILE, figures=["mdl_gain"], tables=[table], probe="mlp")
    (root / "results/studies/with notes/study.json").write_text(notes.model_dump_json())
    build_site(root / "results", root / "www/sub/path", None, repository="https://example.org/lab/board")
    return root / "www/sub/path"
