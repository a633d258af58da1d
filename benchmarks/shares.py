"""How often what `bench label --random-sample` says is true: `python -m benchmarks.shares [words] [minilm]`.

Each sample has 400 random rows of a real task. For every other one the corpus is the whole task, and for the rest it
is the task without the sample. The command's own probe and summary run here on texts that are counted or encoded once.
"""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import click
import numpy as np
from sklearn.metrics import f1_score

from bench.cards.schema import Source
from bench.cards.task import load_task
from bench.data.cells import TableFile
from bench.data.dataset import Dataset, prepare
from bench.data.near_duplicates import keep_together
from bench.data.rows import Row
from bench.data.splits import fingerprint
from bench.labelling.coded import Coded
from bench.labelling.corpus import Corpus, text_id
from bench.labelling.probe import Probe
from bench.labelling.reading import ModelReading, Reading, WordReading
from bench.labelling.run import problem_of, rows_to_measure
from bench.labelling.shares import tally
from bench.labelling.summary import summarise
from bench.labelling.vocabulary import hashed_counts
from bench.models.anonymous import KnownByVectors
from bench.models.arrays import FunctionEmbedder
from bench.protocols.problem import Problem
from benchmarks.coding import CODED, TASKS, vectors_of

FILE = TableFile(Path(), "corpus", ["text"], Source(file="corpus"))
Reader = Callable[[Problem], Reading]


@dataclass(frozen=True)
class Outcome:
    told_f1: float
    real_f1: float
    covered: list[bool]
    """For each class of the sample. Empty if the shares were withheld."""
    share_errors: list[float]
    count_errors: list[float]


def word_reader(rows: Sequence[Row]) -> Reader:
    place = {row.texts[0]: at for at, row in enumerate(rows)}
    kinds = hashed_counts(list(place))
    return partial(WordReading, count=lambda texts: [kind[[place[text] for text in texts]] for kind in kinds])


def minilm_reader() -> Reader:
    vectors = {text: vector for task in TASKS for text, vector in vectors_of(task).items()}
    embedder = KnownByVectors(FunctionEmbedder("minilm", lambda texts: np.stack([vectors[text] for text in texts])))
    return lambda problem: ModelReading(embedder, problem, None, 300, whole=False, cache=False)


def label(reader: Reader, sample: list[Row], rest: Sequence[Row], ids: dict[str, int]) -> Outcome:
    splits = {"train": keep_together(sorted(sample), {})[0], "validation": [], "test": []}
    dataset = Dataset(splits, {}, 0, [], fingerprint(splits))
    coded = Coded("sample", dataset, np.array([ids[row.key] for row in dataset.rows]), np.zeros(len(sample), bool))
    corpus = Corpus(FILE, "", ["text"], np.array([ids[row.key] for row in rest]), set())
    problem, classes = problem_of(coded), dataset.classes
    probe = Probe(problem, reader(problem), coded.text_ids, coded.was_offered)
    verdicts = probe.judge([row.texts for row in rest], corpus.text_ids, rows_to_measure(len(rest)))
    f1 = probe.cross_validated(dataset.fingerprint)[0]
    found = summarise(probe, f1, tally([verdicts], len(classes)), corpus, coded, is_random_sample=True)

    truth = np.array([row.label for row in rest])
    real_f1 = f1_score(truth, np.array(classes)[verdicts["predicted"]], average="macro", zero_division=0)
    given = [(its, np.mean(truth == name)) for name, its in found["classes"].items() if its["share"] is not None]
    return Outcome(
        f1.value,
        real_f1,
        [its["low"] <= share <= its["high"] for its, share in given],
        [its["share"] - share for its, share in given],
        [its["predicted"] / len(rest) - share for its, share in given],
    )


def describe(outcomes: Sequence[Outcome]) -> str:
    told, real = np.array([[each.told_f1, each.real_f1] for each in outcomes]).T
    covered, errors, counted = (
        np.concatenate([getattr(each, name) for each in outcomes])
        for name in ("covered", "share_errors", "count_errors")
    )
    return (
        f"intervals cover {covered.mean():.1%}; withheld from {np.mean([not each.covered for each in outcomes]):.1%}; "
        f"share off by {np.abs(errors).mean():.3f}, by counting {np.abs(counted).mean():.3f}; macro-F1 told "
        f"{told.mean():.3f}, real {real.mean():.3f}, apart by {np.abs(told - real).mean():.3f}"
    )


@click.command()
@click.argument("models", nargs=-1, type=click.Choice(["words", "minilm"]))
@click.option("--samples", default=1000, show_default=True)
@click.option("--task", "tasks", multiple=True, type=click.Choice(TASKS), default=TASKS)
def main(models: tuple[str, ...], samples: int, tasks: tuple[str, ...]) -> None:
    rows = {task: list({row.key: row for row in prepare(load_task(task)).rows}.values()) for task in TASKS}
    every = {row.key: row for its in rows.values() for row in its}
    ids = {key: text_id(row.texts) for key, row in every.items()}
    for model in models or ("words", "minilm"):
        reader = word_reader(list(every.values())) if model == "words" else minilm_reader()
        for task in tasks:
            outcomes = []
            for seed in range(samples):
                order = random.Random(seed).sample(rows[task], len(rows[task]))
                outcomes.append(label(reader, order[:CODED], order if seed % 2 else order[CODED:], ids))
            others = [label(reader, order[:CODED], rows[other], ids) for other in TASKS if other != task]
            withheld = sum(not each.covered for each in others)
            print(f"{model}, {task}: {describe(outcomes)}; withheld from {withheld} of 2 other corpora", flush=True)


if __name__ == "__main__":
    main()
