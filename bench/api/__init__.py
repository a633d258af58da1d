"""The Python interface."""

from pathlib import Path

from bench.analysis.compare import compare as compare
from bench.api.embedding import embed as embed
from bench.api.labelling import Labelled as Labelled
from bench.api.labelling import label as label
from bench.api.scoring import Results as Results
from bench.api.scoring import load_results as load_results
from bench.api.scoring import run as run
from bench.api.tasks import TaskData as TaskData
from bench.api.tasks import list_tasks as list_tasks
from bench.api.tasks import load_task as load_task

MDL_PROBE = str(Path(__file__).parents[1] / "evaluate_modules" / "mdl_probe.py")
"""For `evaluate.load`: the linear MDL probe, on vectors and labels."""
