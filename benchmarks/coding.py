"""How far `bench report` can be trusted, on the real coding tasks read as a user's own files.

`python -m benchmarks.coding [forecast|flips|regression]`. Nothing is timed, so the machine may be busy.
"""

import csv
import random
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from click.testing import CliRunner
from openpyxl import load_workbook
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import bench
from bench.cli.main import main
from bench.models.devices import choose_device
from bench.models.features import cached_vectors
from bench.models.resolve import resolve_model
from bench.probes.sources import open_embedder
from bench.results.details import forecast, why_no_forecast
from bench.results.store import load_all
from bench.runs.job import examples_of
from bench.storage import shipped
from bench.tasks.catalog import suite_tasks
from bench.tasks.dataset import prepare
from bench.tasks.rows import Row
from bench.tasks.task import load_task

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
TASKS = ("cap-sotu", "fomc", "claimbuster")
COLUMNS = ("--text-column", "text", "--label-column", "label")
CODED = 400


def command(*words: object) -> str:
    done = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


def save(path: Path, rows: Sequence[Row]) -> Path:
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([["text", "label"], *([row.texts[0], row.label] for row in rows)])
    return path


def vectors_of(task: str) -> dict[str, np.ndarray]:
    """Through the cache, so that no sample encodes a text again."""
    texts = prepare(load_task(task)).texts
    vectors, _ = cached_vectors(
        open_embedder(resolve_model(MODEL), choose_device("cpu"), "fp32", None), task, texts, "last", 300
    )
    return dict(zip(texts, vectors.load(list(vectors.widths))[0], strict=True))


def vector_file(folder: Path, *tasks: str) -> Path:
    vectors = {text: vector for task in tasks for text, vector in vectors_of(task).items()}
    np.savez(folder / "minilm.npz", texts=list(vectors), vectors=np.stack(list(vectors.values())))
    return folder / "minilm.npz"


def samples(task: str, count: int) -> Iterator[tuple[list[Row], list[Row]]]:
    """Coded rows, and the hidden rest."""
    rows = list({row.key: row for row in prepare(load_task(task)).rows}.values())
    for seed in range(count):
        order = random.Random(seed).sample(rows, len(rows))
        yield order[:CODED], order[CODED:]


def check_forecast(folder: Path) -> None:
    """On the published results, with the sizes above 200 or 400 hidden."""
    errors: dict[int, list[tuple[float, bool, float]]] = {2: [], 4: []}
    results = [
        stored
        for stored in load_all(Path(sys.argv[2]) if sys.argv[2:] else shipped("leaderboard") / "results")
        if stored.result.task.id in suite_tasks("coding") and stored.result.probe in ("linear", "codebook")
    ]
    declined = 0
    for stored in (stored for stored in results if stored.result.score("macro_f1", 800)):
        for seen in ([50, 100, 200], [50, 100, 200, 400]):
            if why_no_forecast(stored, seen):
                declined += 1
                continue
            for found in forecast(stored, seen):
                truth, now = (stored.result.score("macro_f1", size) for size in (found.labels, seen[-1]))
                if truth and now:
                    low, high = found.score.interval
                    outcome = found.score.value - truth.mean, low <= truth.mean <= high, truth.mean - now.mean
                    errors[found.labels // seen[-1]].append(outcome)
    print(f"{sorted({stored.result.model.id for stored in results})}; no figure given for {declined} curves")
    for factor, outcomes in errors.items():
        error, covered, gain = np.array(outcomes).T
        print(
            f"{factor}x, {len(error)} forecasts: mean absolute error {np.abs(error).mean():.3f}, largest "
            f"{np.abs(error).max():.3f}, bias {error.mean():+.3f}, in range {covered.mean():.0%}; "
            f"true gain {gain.mean():.3f}"
        )


def check_flips(folder: Path) -> None:
    for task in TASKS:
        model, hits = vector_file(folder, task), []
        for seed, (coded, _) in enumerate(samples(task, 5)):
            rng, classes = random.Random(seed), sorted({row.label for row in coded})
            flips = rng.sample(range(CODED), CODED // 20)
            for at in flips:
                coded[at] = coded[at]._replace(label=rng.choice([name for name in classes if name != coded[at].label]))
            data = ("--data", save(folder / f"{task}-{seed}.csv", coded))
            options = ("--protocol", "classic", "--train-sizes", CODED, "--output", folder / "results")
            command("run", "--model", model, *data, *COLUMNS, *options)
            command("report", "--results", folder / "results", *data, "--output", folder / "report")
            _, *doubted = load_workbook(folder / "report-labels-to-check.xlsx").active.values
            hits.append(len({row[1] for row in doubted if row[3]} & {coded[at].texts[0] for at in flips}))
        print(f"{task}: of the 20 most doubted rows, {hits} are among the 20 flips", flush=True)


def check_regression(folder: Path) -> None:
    """The linear probe beside logistic regression, on the same vectors and samples."""
    sizes = [50, 100, 200, 400, 800]
    for task in TASKS:
        dataset, vectors = prepare(load_task(task)), vectors_of(task)
        examples, inputs = examples_of(dataset), np.stack([vectors[row.texts[0]] for row in dataset.rows])
        theirs = []
        for rows in (examples.sample(size, seed) for size in sizes for seed in range(5)):
            regression = make_pipeline(StandardScaler(), LogisticRegression(C=0.03, class_weight="balanced"))
            predicted = regression.fit(inputs[rows], examples.labels[rows]).predict(inputs[examples.test])
            theirs.append(f1_score(examples.labels[examples.test], predicted, average="macro"))
        train, test = (save(folder / f"{task}-{split}.csv", dataset.splits[split]) for split in ("train", "test"))
        columns: dict[str, Any] = {"text_column": "text", "label_column": "label", "protocols": "classic"}
        found = bench.run(
            vector_file(folder, task),
            data=train,
            test_data=test,
            train_sizes=sizes,
            output=folder / "results",
            **columns,
        )
        ours = [
            r["mean"] for r in found if (r["model"], r["metric"]) == ("minilm", "macro_f1") and r["train_size"] in sizes
        ]
        print(f"{task}: linear probe {np.mean(ours):.3f}, logistic regression {np.mean(theirs):.3f}", flush=True)


if __name__ == "__main__":
    checks = {"forecast": check_forecast, "flips": check_flips, "regression": check_regression}
    for chosen in sys.argv[1:2] or checks:
        with tempfile.TemporaryDirectory() as scratch:
            checks[chosen](Path(scratch))
