"""Protocol 2's closed forms equal the plain method, and its scores measure vectors and nothing else."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from bench.probes import registry, ridge
from bench.probes import ridge as iterative
from bench.probes.baselines import NOTHING, WORDS, fit_sparse
from bench.probes.decisions import calibrate
from bench.probes.inputs import ModelVectors
from bench.probes.mdl import blocks_of
from bench.probes.metrics import Evidence
from bench.probes.problem import Examples, KnownLabels, Problem
from bench.probes.ridge import fit_vectors
from bench.probes.tfidf import Tfidf, count_words, inner_products
from benchmarks import plain_linear
from tests import made
from tests.helpers import noisy_rows

seeds = st.integers(0, 1000)
few = settings(max_examples=8)


@dataclass
class Layer:
    vectors: np.ndarray

    @property
    def widths(self):
        return {0: self.vectors.shape[1]}

    def load(self, layers):
        return self.vectors[None].astype(np.float32)


def planted(seed=0, rows=200, classes=2, strength=2.0, grouped=False, pairs=False, labels=None):
    rng = np.random.default_rng(seed)
    labels = rng.integers(classes, size=rows) if labels is None else labels
    sides = np.arange(rows * (1 + pairs)).reshape(rows, -1)
    texts = [" ".join(rng.choice(made.WORDS, 5)) + f" t{at}" for at in range(sides.size)]
    vectors = rng.normal(size=(sides.size, 24))
    vectors[sides[:, 0]] += strength * np.eye(classes, 24)[labels]
    groups, names = (np.arange(rows) % 40, list(map(str, range(40)))) if grouped else (None, None)
    splits = np.split(np.arange(rows), [rows * 8 // 10, rows * 9 // 10])
    examples = Examples([f"{seed}-{row}" for row in range(rows)], labels, classes, *splits, groups, names)
    return Problem("made", examples, texts, sides, [0, 1], [20, len(splits[0])]), Layer(vectors)


def scores(problem, subject):
    found = {}
    for name in ("classic", "mdl"):
        protocol = registry.with_probe(name, "linear")
        outcome = protocol.run(problem, ModelVectors(subject) if isinstance(subject, Layer) else subject)[-1]
        beside = {key: array[0] for key, array in outcome.beside.items()}
        labels = problem.examples.labels[outcome.rows]
        found |= protocol.score(Evidence(labels, problem.examples.classes, outcome.by_seed[0], beside))
    return found


@few
@given(seeds)
@pytest.mark.parametrize(
    ("rows", "width", "groups"), [(12, 30, None), (20, 4, None), (18, 30, 5), (30, 12, 7), (60, 3, 4)]
)
def test_held_out_scores_equal_refitting_without_the_row_or_group(rows, width, groups, seed):
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.arange(rows) % 3)
    inputs = (rng.normal(size=(rows + 5, width)) / width**0.5).astype(np.float32)
    inputs[:rows] += np.eye(3, width, dtype=np.float32)[labels]
    group = groups and np.append(np.arange(groups), rng.integers(groups, size=rows - groups))
    held_out, score = fit_vectors(torch.from_numpy(inputs[:rows]), KnownLabels(labels, 3, group))
    units = np.arange(rows) if group is None else group
    expected, new = plain_linear.ridge_scores(inputs[:rows].astype(float), labels, 3, units, inputs[rows:])
    np.testing.assert_allclose(held_out, expected, atol=2e-4)
    np.testing.assert_allclose(score(torch.from_numpy(inputs[rows:])), new, atol=2e-4)


@few
@given(seeds, st.sampled_from([2, 5, 21]), st.sampled_from([(1,), (-1,), (1, 0.3), (3, -1)]))
def test_probabilities_equal_a_general_optimisers(seed, classes, strengths):
    rng = np.random.default_rng(seed)
    labels = rng.integers(classes, size=60)
    held_out = [0.2 * rng.normal(size=(60, classes)) + 0.3 * slope * np.eye(classes)[labels] for slope in strengths]
    found = calibrate(KnownLabels(labels, classes), held_out).log_probabilities(held_out, 60)
    expected = plain_linear.log_probabilities(labels, classes, held_out, held_out)
    np.testing.assert_allclose(np.exp(found), np.exp(expected), atol=1e-3)


@given(st.lists(st.text("abİΣσ é!\t\n", max_size=30).map(lambda text: f"{text} so"), min_size=3, max_size=9))
def test_tfidf_has_the_inner_products_of_scikit_learns_vectorisers(texts):
    training = np.array([0, 0, *range(len(texts) - 1)])
    plain = plain_linear.tfidf([texts[at] for at in training], texts)
    np.testing.assert_allclose(
        inner_products(Tfidf(count_words(texts), training).of_own_texts()), (plain @ plain.T).toarray(), atol=1e-5
    )


@few
@given(seeds, st.booleans(), st.booleans())
def test_a_scale_and_offset_for_each_dimension_change_nothing(seed, grouped, pairs):
    problem, layer = planted(seed, grouped=grouped, pairs=pairs)
    rng = np.random.default_rng(seed)
    scale = 10 ** rng.uniform(-4, 4, 24) * rng.choice([-1, 1], 24)
    moved = scores(problem, Layer((layer.vectors + rng.normal(0, 5, 24)) * scale))
    for metric, values in scores(problem, layer).items():
        np.testing.assert_allclose(moved[metric], values, atol=1e-3, rtol=1e-3)


@settings(max_examples=4)
@given(seeds)
@pytest.mark.parametrize("grouped", [False, True])
def test_shuffled_labels_gain_nothing(grouped, seed):
    problem, layer = planted(seed, rows=1000, strength=4, grouped=grouped)
    assert scores(problem, layer)["mdl_gain"].min() > 0.6
    assert scores(problem.shuffled(), layer)["mdl_gain"].mean() < 0.01


@few
@given(seeds, st.booleans(), st.booleans(), st.sampled_from([0, 0.1, -3e4]))
def test_a_constant_layer_gains_exactly_nothing(seed, grouped, pairs, value):
    problem, layer = planted(seed, classes=3, grouped=grouped, pairs=pairs)
    found = scores(problem, Layer(np.full_like(layer.vectors, value)))
    assert found["mdl_gain"].tolist() == [0, 0]
    assert found["mdl_gain_beyond_words"].tolist() == [0, 0]


@pytest.mark.parametrize("subject", ["vectors", WORDS, NOTHING])
@pytest.mark.parametrize(
    "labels",
    [np.arange(60) % 2, np.append(2, np.arange(59) % 2), np.arange(420) % 21],
    ids=["separable", "a class of one row", "21 classes"],
)
@pytest.mark.parametrize("known", [1, 2])
def test_the_fewest_rows_and_the_easiest_data_give_finite_scores(labels, subject, known):
    problem, layer = planted(rows=len(labels), classes=int(labels.max()) + 1, strength=1000, labels=labels)
    found = scores(replace(problem, sizes=[known]), layer if subject == "vectors" else subject)
    assert np.isfinite(list(found.values())).all()


def test_no_block_is_coded_by_a_probe_that_knows_its_authors():
    problem, _ = planted(grouped=True)
    groups, blocks = problem.examples.groups, blocks_of(problem, 0)
    assert not any(set(groups[block.known]) & set(groups[block.rows]) for block in blocks)
    assert sorted([*blocks[0].known, *blocks[0].rows]) == problem.examples.train.tolist()


def test_a_model_that_only_knows_the_words_gains_nothing_beyond_them():
    problem, layer = planted(rows=400, strength=3)
    telling = [f"{text} class{label}" for text, label in zip(problem.texts, problem.examples.labels, strict=True)]
    assert scores(problem, layer)["mdl_gain_beyond_words"].min() > 0.5
    keyed_anew = replace(problem.examples, keys=telling)
    assert scores(replace(problem, texts=telling, examples=keyed_anew), layer)["mdl_gain_beyond_words"].max() < 0.15


def test_cross_validation_keeps_each_rows_held_out_probabilities():
    problem, layer = planted(strength=1.5, classes=3)
    problem = replace(problem, cross_validation=True, own_data=True)
    classic = registry.with_probe("classic", "linear").run
    before = classic(problem, ModelVectors(layer))[-1].details["probabilities"]
    assert (before.argmax(axis=1) == problem.examples.labels).mean() > 0.6
    np.testing.assert_allclose(before.sum(axis=1), 1, atol=1e-5)
    noise, layer = planted(strength=0, classes=3)
    guessed = classic(replace(noise, cross_validation=True, own_data=True), ModelVectors(layer))[-1].details[
        "probabilities"
    ]
    assert (guessed.argmax(axis=1) == noise.examples.labels).mean() < 0.45


@pytest.mark.parametrize("classes", [2, 5])
@pytest.mark.parametrize("grouped", [False, True])
def test_the_iterative_ridge_gives_the_exact_ones_scores(monkeypatch, grouped, classes):
    rng = np.random.default_rng(0)
    labels = rng.integers(classes, size=500)
    inputs = sparse.random(500, 3000, 0.01, "csr", np.float32, rng) + sparse.csr_matrix(
        np.eye(classes, 3000, dtype=np.float32)[labels] * (rng.random((500, 1)) < 0.4)
    )
    known = KnownLabels(labels[:400], classes, np.arange(400) // 7 if grouped else None)
    monkeypatch.setattr(ridge, "PENALTIES", (3.0,))
    monkeypatch.setattr(iterative, "PENALTIES", (3.0,))
    monkeypatch.setattr(iterative, "FIRST_PENALTY", 0)
    held_out, score = iterative.fit_iteratively(inputs[:400], known)
    np.testing.assert_allclose(
        score(inputs[400:]), fit_sparse(planted()[0], inputs[:400], known)[1](inputs[400:]), atol=3e-3
    )
    is_left_out = (np.arange(400) // (7 if grouped else 1)) % 5 == 2
    rest = KnownLabels(labels[:400][~is_left_out], classes)
    refitted = fit_sparse(planted()[0], inputs[:400][~is_left_out], rest)[1](inputs[:400][is_left_out])
    np.testing.assert_allclose(held_out[is_left_out], refitted, atol=3e-3)


@pytest.mark.parametrize("rows", [20_000, 64_000, 80_000])
@pytest.mark.parametrize("odd_rows", [0, 3])
def test_the_iterative_ridge_learns_nothing_from_rows_that_are_alike(rows, odd_rows):
    rng = np.random.default_rng(rows)
    inputs = np.tile(rng.random(24, dtype=np.float32), (rows, 1))
    inputs[:odd_rows, 0] += 0.01
    inputs = sparse.csr_matrix(inputs)
    held_out, score = iterative.fit_iteratively(inputs, KnownLabels(rng.integers(3, size=rows), 3))
    assert np.abs(held_out[odd_rows:]).max() < 1e-4 and np.abs(score(inputs[-5:])).max() < 1e-4


def test_words_on_large_own_data_keep_their_code_length(monkeypatch):
    problem, _ = planted(rows=1500)
    texts, labels = zip(*noisy_rows(1500, 0), strict=True)
    examples = replace(problem.examples, labels=np.unique(labels, return_inverse=True)[1])
    problem = replace(problem, texts=texts, examples=examples)
    exact = scores(problem, WORDS)["codelength_bits"]
    monkeypatch.setattr("bench.probes.problem.EXACT_WORD_ROWS", 200)
    found = scores(replace(problem, own_data=True), WORDS)["codelength_bits"]
    assert 0 < abs(found.mean() / exact.mean() - 1) < 0.01
