"""Sets each plan's estimate beside the time taken: `python -m benchmarks.plan [CASE...]`. Run it on an idle machine."""

import json
import sys
import tempfile
from pathlib import Path

from bench.results.store import load_all
from bench.tasks.dataset import prepare
from bench.tasks.task import load_task
from benchmarks.coding import COLUMNS, MODEL, save
from benchmarks.measure import run_bench


def cases(folder: Path) -> dict[str, list[object]]:
    small = save(folder / "small.csv", prepare(load_task("trustpilot-gender")).rows[:1500])
    large = save(folder / "large.csv", prepare(load_task("cap-sotu")).rows)
    return {
        "own-1500": ["--data", small, *COLUMNS, "--layers", "all"],
        "own-1500-mlp": ["--data", small, *COLUMNS, "--probe", "mlp", "--seeds", "0,1"],
        "own-6400": ["--data", large, *COLUMNS],
        "own-6400-mlp": ["--data", large, *COLUMNS, "--probe", "mlp"],
        "bills": ["--task", "bill-similarity-lite", "--layers", "all"],
        "cola-mlp": ["--task", "cola", "--layers", "all", "--probe", "mlp"],
        "finetune": ["--task", "fomc", "--protocol", "finetune", "--train-sizes", "100", "--seeds", "0"],
    }


def main(folder: Path) -> None:
    for name, options in cases(folder).items():
        if sys.argv[1:] and name not in sys.argv:
            continue
        places = ["--output", folder / name, "--plan", folder / "plan.json"]
        usage = run_bench("run", "--model", MODEL, *options, *places, cache=folder / f"{name}-cache")
        plan = json.loads((folder / "plan.json").read_text())
        planned = plan["seconds"]
        print(f"{name}: planned {planned:.0f} s, took {usage.seconds:.0f} s: {usage.seconds / planned:.2f}x")
        took = {
            (run.result.model.id, run.result.settings.protocol): run.result.seconds for run in load_all(folder / name)
        }
        for step in plan["steps"]:
            print(
                f"  {step['model']}, {step['protocol']}: {step['seconds']} s, {took[step['model'], step['protocol']]}",
                flush=True,
            )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
