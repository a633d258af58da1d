"""The transfer study: a probe learns an attribute on one task, and is tested on every other that has it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from bench.console import listing, notice
from bench.errors import BenchError, InputError
from bench.models.devices import choose_device, full_precision
from bench.models.identity import TFIDF, TYPING
from bench.probes.decisions import classifier
from bench.probes.linear import LinearProbe, Round, TrainingSample, fit_samples
from bench.probes.metrics import auc_and_effects
from bench.probes.problem import Examples, KnownLabels, Problem, ReadRequest, Representation, each_text_once
from bench.probes.registry import DEFAULT_PROBE
from bench.probes.sources import open_source
from bench.results.figures import draw_matrices
from bench.results.intervals import CHANCE, DRAWS, Estimate, Verdict, mean_of, resampling, side
from bench.results.names import in_prose, short_names
from bench.results.schema import READINGS, Reading
from bench.runs.job import examples_of
from bench.runs.options import Options, Selection, about_age_or_gender, prepare_all
from bench.studies.findings import Findings
from bench.studies.sweep import Sweep, resolve_named
from bench.tables.printing import Table, csv_text
from bench.tasks.dataset import Dataset
from bench.tasks.rows import class_name
from bench.tasks.task import Task

HALVINGS = 10
TransferMatrix = dict[tuple[str, str], Estimate]
"""AUC by the task that was learnt and the task that was tested."""


@dataclass(frozen=True)
class AttributeTask:
    """One task's rows, with its classes numbered as every task of the attribute numbers them."""

    name: str
    fingerprint: str
    texts: list[str]
    labels: np.ndarray
    train: np.ndarray
    groups: np.ndarray | None = None

    @classmethod
    def of(cls, task: Task, dataset: Dataset) -> "AttributeTask":
        assert task.card.attribute
        classes = [class_name(name) for _, name in sorted(task.card.attribute.classes.items())]
        examples = examples_of(dataset)
        labels = np.array([classes.index(row.label) for row in dataset.rows])
        texts = [row.texts[0] for row in dataset.rows]
        return cls(task.id, dataset.fingerprint, texts, labels, examples.train, examples.groups)


def joint_problem(corpora: Sequence[AttributeTask]) -> Problem:
    """Makes one problem of every task's rows, one task after another."""
    texts, sides = each_text_once([[text] for corpus in corpora for text in corpus.texts])
    labels = np.concatenate([corpus.labels for corpus in corpora])
    no_rows = np.zeros(0, int)
    return Problem("transfer", Examples([], labels, 2, no_rows, no_rows, no_rows), texts, sides, [0], [])


def _halves(corpus: AttributeTask) -> Iterator[np.ndarray]:
    """Divides the training rows in two several times, keeping groups whole. Yields each half."""
    units = np.unique(corpus.train if corpus.groups is None else corpus.groups[corpus.train], return_inverse=True)[1]
    random = np.random.default_rng(int(corpus.fingerprint[:16], 16))
    for _ in range(HALVINGS):
        is_in_first = (random.permutation(units.max() + 1) % 2 == 0)[units]
        yield from (corpus.train[is_in_first], corpus.train[~is_in_first])


def _noise_from_training_rows(corpus: AttributeTask, aucs_of_halves: np.ndarray) -> np.ndarray:
    """Returns, for each bootstrap draw, how far another sample of training rows would move an AUC.

    It is judged by the gaps in `aucs_of_halves`, which has the two halves of each division side by side.
    A probe on all the rows varies no more than one on half of them. Every model gets the same halves and multipliers,
    so that differences between models are paired.
    """
    gaps = (aucs_of_halves[::2] - aucs_of_halves[1::2]) / np.sqrt(2 * HALVINGS)
    random = np.random.default_rng([int(corpus.fingerprint[:16], 16), HALVINGS])
    return random.normal(size=(DRAWS, HALVINGS)) @ gaps


def transfer_matrix(
    corpora: Sequence[AttributeTask], problem: Problem, representation: Representation
) -> TransferMatrix:
    """Measures AUC from each task to each task, on all the rows whose texts the probe did not learn from."""
    starts = np.cumsum([0, *(len(corpus.texts) for corpus in corpora)])
    matrix = {}
    for source, start in zip(corpora, starts, strict=False):
        samples = [source.train, *_halves(source)]
        by_phrasing = list(_scores_learnt_from(problem, representation, source, start, samples))
        is_new = ~np.isin(problem.sides[:, 0], problem.sides[start + source.train])
        for target, rows in zip(corpora, np.split(np.arange(starts[-1]), starts[1:-1]), strict=True):
            tested = is_new[rows]
            is_positive = target.labels[tested] == 1
            row_effects = np.zeros(len(rows))
            aucs = np.zeros(len(samples))
            for scores in by_phrasing:
                measured = [auc_and_effects(of_sample[rows[tested]], is_positive) for of_sample in scores]
                aucs += [auc / len(by_phrasing) for auc, _ in measured]
                row_effects[tested] += measured[0][1] / len(by_phrasing)
            auc = float(aucs[0])
            noise_from_test_rows = resampling(target.fingerprint, target.groups)(row_effects)[1:]
            draws = auc + noise_from_test_rows + _noise_from_training_rows(source, aucs[1:])
            matrix[source.name, target.name] = Estimate(auc, draws, (0, 1))
    return matrix


def _scores_learnt_from(
    problem: Problem, representation: Representation, source: AttributeTask, start: int, samples: Sequence[np.ndarray]
) -> Iterator[list[np.ndarray]]:
    """Fits a probe on each sample of the source's rows, and yields each probe's probability of class 1 for every row.

    The source's rows begin at `start` in `problem`. It yields once, or once a phrasing for a model's own answers.
    """
    every_row = np.arange(len(problem.sides))
    known = KnownLabels(source.labels, 2, source.groups)
    fits = [TrainingSample(start + rows, known[rows], every_row, rows[:0]) for rows in samples]
    for mixtures in fit_samples(LinearProbe, problem, representation, [Round(start + source.train, fits)], source.name):
        yield [
            classifier(mixture.scores, fit.known).predict([scores.new for scores in mixture.scores]).probabilities[:, 1]
            for mixture, fit in zip(mixtures, fits, strict=True)
        ]


def _within(matrix: TransferMatrix) -> list[Estimate]:
    return [auc for (source, target), auc in matrix.items() if source == target]


def _across(matrix: TransferMatrix) -> list[Estimate]:
    return [auc for (source, target), auc in matrix.items() if source != target]


def _count_significant_pairs(matrix: TransferMatrix, direction: int) -> int:
    return sum(side(auc - CHANCE) == direction for auc in _across(matrix))


def _best_first(matrices: Mapping[str, TransferMatrix]) -> dict[str, TransferMatrix]:
    return {name: matrices[name] for name in sorted(matrices, key=lambda name: -mean_of(_across(matrices[name])).value)}


def _leads_over_words(matrices: Mapping[str, TransferMatrix]) -> dict[str, Estimate]:
    """Returns each model's lead over word counts, in mean AUC on the other corpora.

    Empty if word counts were not run.
    """
    across = {name: mean_of(_across(matrix)) for name, matrix in matrices.items()}
    return {name: auc - across[TFIDF] for name, auc in across.items() if TFIDF in across and name != TFIDF}


def _answer(attribute: str, matrices: Mapping[str, TransferMatrix], references: Sequence[str]) -> Iterator[str]:
    """Gives the best model's figures, and says where the others stand."""
    best, *others = (name for name in matrices if name not in references)
    matrix = matrices[best]
    leads = _leads_over_words(matrices)
    above = _count_significant_pairs(matrix, 1)
    below = _count_significant_pairs(matrix, -1)
    line = (
        f"With {best}{', the highest' if others else ''}, {attribute} learnt on one corpus has a mean AUC of "
        f"{mean_of(_across(matrix)).in_prose()} on the others, against {mean_of(_within(matrix)).value:.3f} on its "
        f"own; 0.5 is chance. It is above chance for {above} of {len(_across(matrix))} pairs of corpora"
        + (f", and below it for {below}." if below else ".")
    )
    yield f"{line} {Verdict(leads[best]).sentence(best, in_prose(TFIDF))}" if best in leads else line
    for direction, standing in ((1, "Above"), (0, "Not shown to differ from"), (-1, "Below")):
        if names := [name for name in others if name in leads and side(leads[name]) == direction]:
            yield f"{standing} word counts at carrying {attribute} to another corpus: {listing(names)}."


def _table(by_attribute: Mapping[str, Mapping[str, TransferMatrix]], reading: Reading) -> Table:
    header = ["attribute", "model", "on its own corpus", "on the others", "pairs above chance"]
    rows = []
    if has_words := all(TFIDF in matrices for matrices in by_attribute.values()):
        header.append("on the others, minus word counts")
    for attribute, matrices in by_attribute.items():
        leads = _leads_over_words(matrices)
        for name, matrix in matrices.items():
            means = (mean_of(part(matrix)).describe() for part in (_within, _across))
            rows.append([attribute, name, *means, f"{_count_significant_pairs(matrix, 1)} of {len(_across(matrix))}"])
            if has_words:
                rows[-1].append(leads[name].describe("+") if name in leads else "")
    return Table(f"Mean AUC of the {READINGS[reading]}, with 95% intervals", header, rows, names=2)


def _by_attribute(selection: Selection, strict: bool) -> dict[str, list[tuple[Task, Dataset]]]:
    by_attribute: dict[str, list[tuple[Task, Dataset]]] = {}
    for task, dataset in prepare_all(about_age_or_gender(selection), strict)[0]:
        assert task.card.attribute
        by_attribute.setdefault(task.card.attribute.name, []).append((task, dataset))
    if not any(of_attribute[1:] for of_attribute in by_attribute.values()):
        raise InputError(
            "The transfer study needs two tasks about age, or two about gender; leave out --suite and --task."
        )
    return {name: of_attribute for name, of_attribute in by_attribute.items() if of_attribute[1:]}


@full_precision()
def transfer(
    models: Sequence[str], references: Sequence[str] | None, selection: Selection, options: Options
) -> Findings:
    if options.probe != DEFAULT_PROBE or options.shuffle_labels:
        raise InputError(
            "The transfer study uses the linear probe on the real labels; leave out --probe and --shuffle-labels."
        )
    reading: Reading = "last" if options.layers == "last" else "whole"
    references = [TFIDF, TYPING] if references is None else references
    ready = _by_attribute(selection, options.strict)
    device = choose_device(options.device)
    attempts = Sweep()
    corpora = {
        attribute: [AttributeTask.of(*pair) for pair in of_attribute] for attribute, of_attribute in ready.items()
    }
    matrices_by_model: dict[str, dict[str, TransferMatrix]] = {}
    ids = {}
    for name in dict.fromkeys([*models, *references]):
        with attempts.reporting(name):
            model = resolve_named(name)
            if model.has_guesses:
                raise InputError(f"{model.name} is made for one task's classes, and cannot be transferred.")
            source = open_source(model, device, options.precision, options.batch_tokens)
            matrices = {}
            for attribute, of_attribute in corpora.items():
                notice(f"Transferring {attribute} with {model.name}")
                problem = joint_problem(of_attribute)
                cards = [task.card for task, _ in ready[attribute]]
                max_tokens = max(card.max_tokens for card in cards)
                # An attribute's tasks share their phrasings, and a probe ignores the order of the answer words.
                request = ReadRequest(attribute, problem.texts, max_tokens, reading, phrasings=cards[0].phrasings)
                matrices[attribute] = transfer_matrix(of_attribute, problem, source.read(request)[0])
            matrices_by_model[name] = matrices
            ids[name] = model.name
    if not matrices_by_model.keys() & set(models):
        raise BenchError(f"The study cannot be made without {models[0]}; the lines above say why it failed.")
    short = short_names(ids)
    by_attribute = {
        attribute: {short[name]: matrices[attribute] for name, matrices in matrices_by_model.items()}
        for attribute in corpora
    }
    return findings_of(
        by_attribute, [short[name] for name in references if name in short and name not in models], reading
    )


def findings_of(
    by_attribute: Mapping[str, Mapping[str, TransferMatrix]], references: Sequence[str], reading: Reading = "whole"
) -> Findings:
    findings = Findings("", [], [])
    ranked = {attribute: _best_first(matrices) for attribute, matrices in by_attribute.items()}
    for attribute, matrices in ranked.items():
        tasks = list(dict.fromkeys(source for source, _ in next(iter(matrices.values()))))
        values = {}
        marks = {}
        data = []
        for name, matrix in matrices.items():
            cells = [matrix[source, target] for source, target in product(tasks, tasks)]
            values[name] = np.reshape([auc.value for auc in cells], (len(tasks), -1))
            marks[name] = np.reshape([side(auc - CHANCE) for auc in cells], (len(tasks), -1))
            data += [[name, *pair, auc.value, *auc.interval] for pair, auc in matrix.items()]
        header = ["model", "learnt_on", "tested_on", "auc", "low", "high"]
        findings.figures[attribute] = draw_matrices(values, tasks, marks), csv_text(header, data)
        findings.answer += _answer(attribute, matrices, references)
    findings.tables["transfer"] = _table(ranked, reading)
    return findings
