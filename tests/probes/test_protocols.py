import hashlib
from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from bench.probes import mlp, registry
from bench.probes.folds import assign_folds, cuts
from bench.probes.metrics import Evidence
from bench.probes.mlp import class_frequencies, train_probes
from bench.probes.mlp_protocols import classic, cross_validate, mdl
from bench.probes.problem import Examples, Fit
from benchmarks.baselines import one_at_a_time


def planted(rows, strengths, classes=2, width=16, shares=None):
    """Features with one layer for each strength of the label in them."""
    rng = np.random.default_rng(0)
    labels = rng.choice(classes, rows, p=shares)
    signal = np.eye(classes, width)[labels]
    features = np.stack([rng.normal(size=(rows, width)) + strength * signal for strength in strengths])
    splits = np.split(np.arange(rows), [rows * 8 // 10, rows * 9 // 10])
    return torch.tensor(features, dtype=torch.float32), Examples(list(map(str, range(rows))), labels, classes, *splits)


def metrics_of(outcome, examples, protocol):
    evidence = Evidence(examples.labels[outcome.rows], examples.classes, outcome.by_seed[-1], {})
    return registry.with_probe(protocol, "mlp").score(evidence)


def fit_for(examples, seeds, size):
    return Fit(
        seeds,
        [examples.sample(size, seed) for seed in seeds],
        examples.validation,
        examples.test,
        examples.train,
    )


@pytest.mark.parametrize(("classes", "size"), [(2, 150), (5, 33), (3, 1)])
def test_stacked_probes_equal_probes_trained_one_at_a_time(classes, size):
    # Layers of unlike difficulty halve their rates and stop at different epochs.
    features, examples = planted(300, [0, 1, 2], classes)
    fit = fit_for(examples, [0, 1, 7], size)
    stacked, plain = train_probes(features, examples, fit), one_at_a_time(features, examples, fit)
    np.testing.assert_allclose(np.exp(stacked), np.exp(plain), atol=2e-3)


def test_a_probe_does_not_depend_on_its_neighbours_or_the_global_seed():
    features, examples = planted(300, [0, 1])
    together = train_probes(features, examples, fit_for(examples, [0, 3], 100))
    torch.manual_seed(99)
    np.testing.assert_allclose(
        train_probes(features[1:], examples, fit_for(examples, [3], 100))[0, 0], together[1, 1], atol=1e-3
    )
    np.testing.assert_array_equal(train_probes(features, examples, fit_for(examples, [0, 3], 100)), together)


def test_a_planted_label_is_found_and_a_shuffled_one_is_not():
    features, examples = planted(4000, [6], shares=[0.8, 0.2])
    learn = partial(train_probes, features)
    assert metrics_of(mdl(learn, examples, [0, 1])[0], examples, "mdl")["mdl_gain"].min() > 0.8
    shuffled = metrics_of(mdl(learn, examples.shuffled(), [0, 1])[0], examples.shuffled(), "mdl")
    assert shuffled["mdl_gain"].max() <= 0.01
    assert shuffled["compression"].min() > 1.2


def test_the_code_length_is_the_sum_worked_by_hand():
    labels = np.array([0, 0, 1, 0, 1, 0, 0, 0])
    examples = Examples(list("abcdefgh"), labels, 2, np.arange(8), np.arange(2), np.arange(2))
    (outcome,) = mdl(class_frequencies, examples, [0])
    # Cuts at 1, 2, 4 and 8 rows; add-one frequencies of the rows before each block.
    length = -np.log2([1 / 2, 2 / 3, 1 / 4, 3 / 4, 2 / 6, 4 / 6, 4 / 6, 4 / 6]).sum()
    entropy = -(0.75 * np.log2(0.75) + 0.25 * np.log2(0.25))
    found = [
        metrics_of(outcome, examples, "mdl")[name].item() for name in ("codelength_bits", "compression", "mdl_gain")
    ]
    assert found == pytest.approx([length, 8 / length, 1 - length / (8 * entropy)])


@given(st.integers(1, 10**7))
def test_cuts_use_exact_arithmetic(n):
    assert cuts(n) == sorted(
        {n * part // 10000 for part in (10, 20, 40, 80, 160, 320, 625, 1250, 2500, 5000, 10000)} - {0}
    )


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=1))
def test_scores_equal_scikit_learns(pairs):
    labels, predictions = np.array(pairs).T
    found = registry.with_probe("classic", "mlp").score(Evidence(labels, 5, predictions[None], {}))
    assert [values.item() for values in found.values()] == pytest.approx(
        [
            metrics.f1_score(labels, predictions, labels=range(5), average="macro", zero_division=0),
            metrics.accuracy_score(labels, predictions),
            metrics.matthews_corrcoef(labels, predictions),
        ]
    )


def test_samples_follow_the_hash_order_and_may_lack_a_class():
    features, examples = planted(300, [5], classes=5)
    expected = sorted(examples.train, key=lambda row: hashlib.sha256(f"3:{row}".encode()).hexdigest())
    assert examples.sample(50, 3).tolist() == expected[:50]
    small, full = classic(partial(train_probes, features), examples, [0], [2, 240])
    assert metrics_of(small, examples, "classic")["macro_f1"].item() < 0.4
    assert metrics_of(full, examples, "classic")["macro_f1"].item() > 0.9


def test_cross_validation_scores_every_row_once_and_keeps_groups_and_budgets():
    labels, groups = np.arange(200) % 3, np.arange(200) % 23
    examples = Examples(list(map(str, range(200))), labels, 3, *np.split(np.arange(200), [160, 180]), groups)
    budgets = []

    def oracle(examples, fit):
        parts = [set(groups[rows]) for rows in (fit.train[0], fit.validation, fit.test)]
        assert sum(map(len, parts)) == len(set.union(*parts)) and not set(fit.corpus) & set(fit.test)
        budgets.append(len(fit.train[0]) + len(fit.validation))
        return np.broadcast_to(np.eye(3)[labels[fit.test]], (1, len(fit.seeds), len(fit.test), 3))

    for outcome in cross_validate(oracle, examples, [0, 1], [50, 160]):
        np.testing.assert_array_equal(outcome.by_seed[0], [labels, labels])
    assert budgets.count(50) == 10
    assert sum(budgets) == 10 * 50 + 2 * 4 * 200


@given(st.lists(st.integers(0, 3), min_size=5, max_size=15))
def test_folds_share_a_small_class_evenly(labels):
    rows = np.arange(len(labels))
    folds = assign_folds(Examples(list(map(str, rows)), np.array(labels), 4, rows, rows, rows), rows, 0)
    assert all(np.ptp(np.bincount(folds[np.array(labels) == label], minlength=5)) <= 1 for label in range(4))


def test_an_edit_moves_no_other_row_to_another_fold():
    rows, keys = np.arange(280), list(map(str, range(280)))
    before = assign_folds(Examples(keys, rows % 3, 3, rows, rows, rows), rows, 0)
    edited = Examples(["new", *keys[1:]], np.where(rows == 1, 0, rows % 3), 3, rows, rows, rows)
    assert assign_folds(edited, rows, 0)[2:].tolist() == before[2:].tolist()


def test_blocks_of_layers_fit_the_budget_and_have_one_width():
    blocks = partial(mlp.layer_blocks, range(5), seeds=5, device=torch.device("cpu"))
    assert list(blocks([768] * 5, rows=200_000)) == [[0], [1], [2], [3], [4]]
    assert list(blocks([16] * 4 + [8], rows=100)) == [[0, 1, 2, 3], [4]]
