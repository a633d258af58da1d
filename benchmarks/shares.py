"""How often what `bench label --by` says is true: `python -m benchmarks.shares [words] [minilm]`.

The corpus is the State of the Union statements, by party and decade. Each sample is drawn as `bench sample` draws it.
The command's own probe, summary and columns run here on texts that are counted or encoded once.
"""

import csv
import tempfile
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import click
import numpy as np
from sklearn.metrics import f1_score

from bench.cards.schema import Source
from bench.cards.task import load_task
from bench.data.cells import TableFile
from bench.data.dataset import Dataset, prepare
from bench.data.reading import Reader, files_of
from bench.data.rows import Row
from bench.evaluate_modules.standalone import OneLayer
from bench.labelling.coded import Coded
from bench.labelling.corpus import Corpus, read_corpus
from bench.labelling.probe import Probe
from bench.labelling.shares import Z, sampling_weights, tally
from bench.labelling.sheet import Design, drawing_order
from bench.labelling.summary import summarise
from bench.protocols.learning import Subject
from bench.protocols.linear.baselines import Terms
from bench.protocols.linear.inputs import ModelVectors
from bench.protocols.linear.learners import ridges
from bench.protocols.linear.tfidf import count_words
from bench.protocols.problem import Problem
from bench.runner.jobs import examples_of, sides_of
from benchmarks.coding import vectors_of

TASK, BY, CODED, LARGE_CLASS = "cap-sotu", ("party", "year:10"), 500, 0.05
SubjectFor = Callable[[Sequence[str]], Subject]


@dataclass(frozen=True)
class Truth:
    rows: list[Row]
    classes: list[str]
    labels: np.ndarray
    """[row][class], one-hot."""
    predictors: np.ndarray
    """[row][3]: 1, the party, and the year in decades."""


def write_corpus(path: Path) -> Truth:
    task = load_task(TASK)
    dataset = prepare(task)
    about = {texts: cells for _, texts, cells in Reader(task, files_of(task)).cells(["pres_party", "year"])}
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(
            [["text", "party", "year"], *([*row.texts, *about[row.texts]] for row in dataset.rows)]
        )
    party, year = np.array([about[row.texts] for row in dataset.rows], float).T
    predictors = np.column_stack([np.ones(len(year)), party == party.max(), (year - year.mean()) / 10])
    return Truth(dataset.rows, dataset.classes, np.eye(len(dataset.classes))[examples_of(dataset).labels], predictors)


def subjects(model: str, texts: Sequence[str]) -> SubjectFor:
    if model == "words":
        place, kinds = {text: at for at, text in enumerate(texts)}, count_words(texts)
        return lambda _: Terms(
            "words", lambda some: [replace(kind, matrix=kind.matrix[[place[text] for text in some]]) for kind in kinds]
        )
    vectors = vectors_of(TASK)

    def embed(some: Sequence[str], layer: int = 0) -> np.ndarray:
        return np.stack([vectors[text] for text in some])

    return lambda coded: ModelVectors(OneLayer(embed(coded)), embed)


def slopes(predictors: np.ndarray, outcomes: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """[predictor][class] without the intercept, and the half-widths of their robust (HC1) 95% intervals."""
    solver = np.linalg.solve(predictors.T @ (weights[:, None] * predictors), predictors.T * weights)
    estimates = solver @ outcomes
    variances = np.square(solver) @ np.square(outcomes - predictors @ estimates)
    return estimates[1:], Z * np.sqrt(variances[1:] * len(weights) / (len(weights) - len(solver)))


def wilson_width(has_class: np.ndarray) -> float:
    rows, count = max(1, len(has_class)), has_class.sum()
    return float(2 * Z * np.sqrt(count * (rows - count) / rows + Z**2 / 4) / (rows + Z**2))


Checks = dict[str, list[tuple[str, bool, float, float]]]
"""By kind of figure: its class, whether its interval held the truth, its width, and that from the coded rows alone."""


def check_sample(
    truth: Truth, corpus: Corpus, subject_for: SubjectFor, seed: int, checks: Checks
) -> tuple[float, float, float]:
    """Returns the macro-F1 that it says to expect, the one on the corpus, and the rows that would be as precise."""
    drawn, groups = drawing_order(corpus, seed)[:CODED], corpus.groups.of_rows
    dataset = Dataset(
        {"train": [truth.rows[at] for at in drawn], "validation": [], "test": []}, {}, 0, [], f"{seed:064x}"
    )
    coded = Coded(dataset, corpus.text_ids[drawn], drawn >= 0, drawn, groups[drawn], drawn[:0], Design(seed, "", ()))
    examples, columns = examples_of(dataset), [truth.classes.index(name) for name in dataset.classes]
    problem = Problem(TASK, examples, dataset.texts, sides_of(dataset), [0], [])
    probe = Probe(ridges, subject_for(dataset.texts), problem, coded, 0)
    weights = sampling_weights(corpus, coded)
    verdicts = probe.judge(truth.rows, 0, corpus.text_ids, groups < 0)  # type: ignore[arg-type]
    f1 = probe.cross_validated(weights)[0]
    found = summarise(probe, f1, tally([verdicts], corpus, len(columns)), corpus, coded)

    true, alone = {}, {}
    for at, group in enumerate(corpus.groups.names):
        sampled = truth.labels[drawn[groups[drawn] == at]]
        for name, column in zip(dataset.classes, columns, strict=True):
            true[group, name] = truth.labels[groups == at, column].mean()
            alone[group, name] = wilson_width(sampled[:, column])
    for its in (its for its in found["groups"] if its["share"] is not None):
        key = its["group"], its["class"]
        checks["group shares"].append(
            (key[1], its["low"] <= true[key] <= its["high"], its["high"] - its["low"], alone[key])
        )
    for its in (its for its in found["contrasts"] if its["difference"] is not None):
        a, b = ((its[side], its["class"]) for side in "ab")
        holds = its["low"] <= true[a] - true[b] <= its["high"]
        checks["contrasts"].append((a[1], holds, its["high"] - its["low"], np.hypot(alone[a], alone[b])))

    labels, corrected, ones = truth.labels[:, columns], verdicts["p"].astype(float), np.ones(len(groups))
    for (name, its), share in zip(found["classes"].items(), labels.mean(axis=0), strict=True):
        width_alone = 2 * Z * np.sqrt(share * (1 - share) * np.square(weights).sum()) / weights.sum()
        checks["whole corpus"].append((name, its["low"] <= share <= its["high"], its["high"] - its["low"], width_alone))
    corrected[drawn] += weights[:, None] * (labels[drawn] - corrected[drawn])
    (estimates, reaches), wanted = slopes(truth.predictors, corrected, ones), slopes(truth.predictors, labels, ones)[0]
    reaches_alone = slopes(truth.predictors[drawn], labels[drawn], weights)[1]
    for place, reach in np.ndenumerate(reaches):
        holds = abs(estimates[place] - wanted[place]) <= reach
        checks["slopes"].append((dataset.classes[place[1]], holds, 2 * reach, 2 * reaches_alone[place]))
    real = f1_score(truth.labels.argmax(axis=1), np.array(columns)[verdicts["predicted"]], average="macro")
    return f1.value, real, found["rows_for_the_same_precision"]


@click.command()
@click.argument("models", nargs=-1, type=click.Choice(["words", "minilm"]))
@click.option("--samples", default=200, show_default=True)
def main(models: tuple[str, ...], samples: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        truth = write_corpus(path := Path(folder) / "corpus.csv")
        file = TableFile(path, path.name, ["text"], Source(file=path.name))
        corpora = {"plain": read_corpus(file, BY), "stratified": read_corpus(file, BY, BY)}
    large = [name for name, share in zip(truth.classes, truth.labels.mean(axis=0), strict=True) if share >= LARGE_CLASS]
    for model in models or ("words", "minilm"):
        subject_for = subjects(model, [row.texts[0] for row in truth.rows])
        for design, corpus in corpora.items():
            checks: Checks = defaultdict(list)
            told, real, rows = np.mean(
                [check_sample(truth, corpus, subject_for, seed, checks) for seed in range(samples)], axis=0
            )
            print(f"{model}, {design}: macro-F1 told {told:.3f}, real {real:.3f}; as precise as {rows:.0f} rows alone")
            for kind, outcomes in checks.items():
                names, holds, widths, widths_alone = map(np.array, zip(*outcomes, strict=True))
                worst = min(holds[names == name].mean() for name in large)
                ratio = widths.mean() / widths_alone.mean()
                print(
                    f"  {kind}: cover {holds.mean():.1%}, worst large class {worst:.1%}, width {ratio:.2f} of alone",
                    flush=True,
                )


if __name__ == "__main__":
    main()
