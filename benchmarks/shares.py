"""How often what `bench label` says is true: `python -m benchmarks.shares [DESIGN]...`.

The corpus is the State of the Union statements, by party and decade; for several labels it is HappyDB's 10,000 moments,
by country. Each sample is drawn, written as a sheet and read back by the commands' own code. The source is MiniLM,
encoded once, and read at its last layer unless the design's name says whole.
"""

import csv
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cache
from pathlib import Path
from typing import Any

import click
import numpy as np
import torch
from sklearn.metrics import f1_score

from bench.coding.coded import coded_rows
from bench.coding.copy import closest_calls
from bench.coding.corpus import Corpus, CorpusRow, read_corpus
from bench.coding.labeller import Labeller, probes_on_shared_rows
from bench.coding.shares import tally
from bench.coding.sheet import drawing_order, fingerprint_of, to_end_of_document
from bench.coding.summary import Summary, measure, summarise
from bench.models.features import cached_vectors
from bench.models.frozen import FrozenModel
from bench.models.resolve import resolve_model
from bench.probes.inputs import ModelVectors
from bench.probes.linear import LinearProbe
from bench.probes.problem import Problem, each_text_once
from bench.results.intervals import NORMAL_QUANTILE
from bench.runs.job import examples_of
from bench.tables.cells import TableFile, TableSource
from bench.tasks.dataset import prepare
from bench.tasks.own_data import OwnData, own_task
from bench.tasks.reader import Reader, each_variable, read_rows
from bench.tasks.rows import class_name
from bench.tasks.sheet import DRAW, ORDER, ROW, Draw
from bench.tasks.task import load_task

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
CODED = 500
CODE_NEXT_ROWS = 50


@dataclass(frozen=True)
class Scenario:
    is_stratified: bool = False
    documents: int = 0
    code_next_rounds: int = 0
    skipped_rows: int = 0
    """So many rows of one class, another in each sample, are left blank."""
    has_several_labels: bool = False
    layers: str = "last"


SCENARIOS = {
    "plain": Scenario(),
    "stratified": Scenario(is_stratified=True),
    "plain-whole": Scenario(layers="whole"),
    "code-next": Scenario(code_next_rounds=4),
    "6-speeches": Scenario(documents=6),
    "15-speeches": Scenario(documents=15),
    "skipped": Scenario(skipped_rows=24),
    "several-labels": Scenario(has_several_labels=True),
}


@dataclass(frozen=True)
class CorpusInMemory(Corpus):
    every_row: Sequence[CorpusRow] = ()

    def rows(self) -> Iterator[CorpusRow]:
        return iter(self.every_row)


@cache
def table_of(has_several_labels: bool) -> list[list[str]]:
    """A header, and rows that start with a text and its true label."""
    if has_several_labels:
        task = load_task("happydb-country")
        task = replace(task, card=task.card.model_copy(update={"sources": task.card.sources[:1]}))
        rows = Reader(task).cells(["concepts", "country"])
        return [
            ["text", "label", "in_india"],
            *([*texts, labels, str(country == "IND")] for _, texts, (labels, country) in rows),
        ]
    task = load_task("cap-sotu")
    rows = Reader(task).cells([task.card.label.column, "pres_party", "year", "doc_id"])
    coded = {row.texts for row in prepare(task).rows}
    distinct = {texts: [*texts, class_name(label), *rest] for _, texts, (label, *rest) in rows if texts in coded}
    return [["text", "label", "party", "year", "speech"], *distinct.values()]


@cache
def vectors_by_layer(has_several_labels: bool, layers: str) -> dict[int, dict[str, np.ndarray]]:
    """For each layer, each text's vector."""
    texts = list(dict.fromkeys(row[0] for row in table_of(has_several_labels)[1:]))
    embedder = FrozenModel(resolve_model(MODEL), torch.device("cpu"), "auto")
    vectors, _ = cached_vectors(embedder, "corpus", texts, layers, 300)
    return {layer: dict(zip(texts, vectors.load([layer])[0], strict=True)) for layer in vectors.widths}


@dataclass(frozen=True)
class VectorsInMemory:
    by_layer: dict[int, np.ndarray]

    @property
    def widths(self) -> dict[int, int]:
        return {layer: vectors.shape[1] for layer, vectors in self.by_layer.items()}

    def load(self, layers: Sequence[int]) -> np.ndarray:
        return np.stack([self.by_layer[layer] for layer in layers])


def _write(path: Path, rows: Sequence[Sequence[object]]) -> Path:
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    return path


class Trials:
    """One scenario's samples."""

    def __init__(self, scenario: Scenario, folder: Path) -> None:
        self._scenario = scenario
        self._sheet = folder / "sheet.csv"
        self._header, *self._table = table_of(scenario.has_several_labels)
        by = ["in_india"] if scenario.has_several_labels else ["party", "year:10"]
        path = _write(folder / "corpus.csv", [self._header, *self._table])
        draw = Draw(0, "", by if scenario.is_stratified else (), "speech" if scenario.documents else None)
        # A few speeches fall in different decades, so they are compared by party alone.
        corpus = read_corpus(
            TableFile(path, path.name, ["text"], TableSource(file=path.name)),
            by[: 1 if scenario.documents else 2],
            draw,
        )
        self._corpus = CorpusInMemory(
            **{field.name: getattr(corpus, field.name) for field in fields(corpus)}, every_row=list(corpus.rows())
        )
        self._draw = replace(draw, corpus=fingerprint_of(corpus))
        labels = [set(row[1].split("|")) for row in self._table]
        self._has = {name: np.array([name in its for its in labels]) for name in sorted(set().union(*labels))}

    def _sheet_rows(self, seed: int) -> list[list[object]]:
        order = drawing_order(self._corpus, seed)
        end = 0 if self._scenario.documents else CODED
        for _ in range(self._scenario.documents):
            end = to_end_of_document(self._corpus, order, end + 1)
        draw = replace(self._draw, seed=seed)
        rows: list[list[object]] = [[*self._table[at], turn, at + 1, draw] for turn, at in enumerate(order[:end], 1)]
        for row in [row for row in rows if row[1] == rows[0][1]][: self._scenario.skipped_rows]:
            row[1] = ""
        return rows

    def _label(self, rows: Sequence[Sequence[object]]) -> tuple[Labeller, np.ndarray]:
        _write(self._sheet, [[*self._header, ORDER, ROW, DRAW], *rows])
        task = own_task(
            OwnData(self._sheet, ["text"], "label", label_separator="|" if self._scenario.has_several_labels else None)
        )
        assert task
        variables = [coded_rows(each, read_rows(each, True), self._corpus) for each in each_variable(task)]
        vectors = vectors_by_layer(self._scenario.has_several_labels, self._scenario.layers)

        def embed(texts: Sequence[str], layer: int) -> np.ndarray:
            return np.stack([vectors[layer][text] for text in texts])

        coded_texts, probes = probes_on_shared_rows(variables)
        texts, sides = each_text_once(coded_texts)
        problem = Problem("sheet", examples_of(variables[0].dataset), texts, sides, [0], [])
        coded_vectors = VectorsInMemory({layer: embed(texts, layer) for layer in vectors})
        representation = ModelVectors(coded_vectors, embed, is_whole=len(vectors) > 1)
        labeller = Labeller(LinearProbe, representation, problem, probes, 0)
        ids = self._corpus.text_ids
        return labeller, labeller.judge(self._corpus.every_row, 0, ids, np.zeros(len(ids), bool))

    def summary(self, seed: int) -> tuple[Summary, float]:
        """What `bench label` says, and the macro-F1 that its labels really have."""
        corpus, rows = self._corpus, self._sheet_rows(seed)
        labeller, verdicts = self._label(rows)
        for _ in range(self._scenario.code_next_rounds):
            coded_ids = corpus.text_ids[labeller.probes[0].coded.positions].tolist()
            closest = closest_calls(zip(corpus.every_row, verdicts, strict=True), coded_ids, CODE_NEXT_ROWS)
            rows += [[*row.values, "", "", ""] for row, _ in closest]
            labeller, verdicts = self._label(rows)
        probes = labeller.probes
        summary = summarise(
            [measure(its, tally([verdicts], corpus, at, its.known.classes)) for at, its in enumerate(probes)], corpus
        )
        if self._scenario.has_several_labels:
            real = [
                f1_score(self._has[str(its.coded.label)], verdicts["predicted"][:, at]) for at, its in enumerate(probes)
            ]
            return summary, float(np.mean(real))
        predicted = np.array(probes[0].coded.dataset.classes)[verdicts["predicted"][:, 0]]
        return summary, f1_score([row[1] for row in self._table], predicted, average="macro")

    def intervals(self, seed: int) -> Iterator[tuple[str, Any, Any, float]]:
        """For each figure of one sample: its kind, the ends of its interval, and the truth."""
        summary, real_f1 = self.summary(seed)
        groups = self._corpus.groups

        def share(name: str, group: str) -> float:
            return self._has[name][groups.of_rows == groups.names.index(group)].mean()

        for name, its in summary["classes"].items():
            yield "shares of the corpus", its["low"], its["high"], self._has[name].mean()
        for its in summary["groups"]:
            yield "shares of groups", its["low"], its["high"], share(its["class"], its["group"])
        for its in summary["contrasts"]:
            yield "contrasts", its["low"], its["high"], share(its["class"], its["a"]) - share(its["class"], its["b"])
        yield "macro-F1", summary["macro_f1"]["low"], summary["macro_f1"]["high"], real_f1


def slopes(predictors: np.ndarray, outcomes: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """[predictor][class] without the intercept, and the half-widths of their robust (HC1) 95% intervals."""
    solver = np.linalg.solve(predictors.T @ (weights[:, None] * predictors), predictors.T * weights)
    estimates = solver @ outcomes
    variances = np.square(solver) @ np.square(outcomes - predictors @ estimates)
    return estimates[1:], NORMAL_QUANTILE * np.sqrt(variances[1:] * len(weights) / (len(weights) - len(solver)))


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(SCENARIOS)))
@click.option("--samples", default=200, show_default=True)
@click.option("--first-seed", default=0, show_default=True)
def main(names: tuple[str, ...], samples: int, first_seed: int) -> None:
    for name in names or SCENARIOS:
        by_kind = defaultdict(list)
        with tempfile.TemporaryDirectory() as folder:
            trials = Trials(SCENARIOS[name], Path(folder))
            for seed in range(first_seed, first_seed + samples):
                for kind, *figures in trials.intervals(seed):
                    by_kind[kind].append(figures)
        print(name)
        for kind, rows in by_kind.items():
            low, high, truth = np.array([row for row in rows if row[0] is not None]).T
            print(
                f"  {kind}: cover {np.mean((low <= truth) & (truth <= high)):.1%} (truth below "
                f"{np.mean(truth < low):.1%}), "
                f"mean width {np.mean(high - low):.3f}, withheld {1 - len(low) / len(rows):.0%}",
                flush=True,
            )


if __name__ == "__main__":
    main()
