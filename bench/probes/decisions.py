"""Turns a probe's scores into probabilities and into classes.

These are steps 3 and 4 of the linear probe in docs/protocol.md.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import softmax

from bench.probes.metrics import class_f1, confusion, macro_f1, tallies
from bench.probes.problem import KnownLabels, Scores

EXPONENTS = (1, 0.75, 0.5, 0.25, 0)
MAX_STEPS = 100
UNLABELLED_ROWS_READ = 4000
TOLERANCE = 1e-9
"""In nats: how much a further Newton step may still promise."""

# For `weigh`, as standard deviations: how far labels may move an offset, a weight, and one class's share of a weight.
OFFSET_SPREAD = 0.8
GUESS_SPREAD = 0.5
LEARNT_SPREAD = 0.7
SPREAD_BY_CLASS = 0.2
LEARNT_WEIGHT = 0.7
PRIOR_SCALES = {0.1: 2, 0.4: 1, 1.5: 0}
"""Factors on those spreads, from "the guesses are right" to "the labels know better", with their log prior odds."""


@dataclass(frozen=True)
class Softmax:
    """p = softmax over k of θₖ₀ + Σⱼ θₖⱼ·scaleⱼ·sₖⱼ, with one term of the sum for each set of scores."""

    parameters: np.ndarray
    """θ, [class][term]."""
    scales: Sequence[float]
    """A set of scores whose scale is 0 has no term."""
    log_evidence: float = 0
    """Once fitted: how likely its penalty, taken as a prior, made the labels, by Laplace's approximation."""

    def features(self, scores: Sequence[np.ndarray], rows: int) -> np.ndarray:
        """[class][term][row]: 1 for the offset, then the scaled scores."""
        terms = (scale * term.T for scale, term in zip(self.scales, scores, strict=True) if scale)
        return np.stack([np.ones((len(self.parameters), rows)), *terms], axis=1)

    def log_probabilities(self, scores: Sequence[np.ndarray], rows: int) -> np.ndarray:
        """[row][class], in nats."""
        return _log_p(self.parameters, self.features(scores, rows)).T

    def fitted(
        self, labels: np.ndarray, scores: Sequence[np.ndarray], penalty_near: Callable[[np.ndarray], np.ndarray]
    ) -> "Softmax":
        """Minimises the log loss plus δᵀRδ/2, where δ is the move from these parameters and R is `penalty_near(δ)`.

        It is Newton's method, halving a step until it lowers the objective enough.
        """
        features = self.features(scores, len(labels))
        classes, terms, rows = features.shape
        truth = labels == np.arange(classes)[:, None]
        diagonal = np.arange(classes)
        observed = (features * truth[:, None]).sum(axis=2).ravel()

        def evaluate(move: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
            log_p = _log_p(self.parameters + move, features)
            penalty = penalty_near(move)
            return move.ravel() @ penalty @ move.ravel() / 2 - np.vdot(log_p, truth), log_p, penalty

        move = np.zeros((classes, terms))
        objective, log_p, penalty = evaluate(move)
        for _ in range(MAX_STEPS):
            weighted = features * np.exp(log_p)[:, None]
            stacked = weighted.reshape(classes * terms, rows)
            gradient = stacked.sum(axis=1) - observed + penalty @ move.ravel()
            hessian = penalty - stacked @ stacked.T
            hessian.reshape(classes, terms, classes, terms)[diagonal, :, diagonal] += weighted @ features.mT
            step = np.linalg.solve(hessian, gradient)
            promised = gradient @ step
            while promised > TOLERANCE:
                tried = move - step.reshape(classes, terms)
                reached = evaluate(tried)
                if reached[0] <= objective - promised / 10:
                    move = tried
                    objective, log_p, penalty = reached
                    break
                step = step / 2
                promised = promised / 2
            else:
                break
        log_evidence = (np.linalg.slogdet(penalty)[1] - np.linalg.slogdet(hessian)[1]) / 2 - objective
        return Softmax(self.parameters + move, self.scales, log_evidence)


def _log_p(parameters: np.ndarray, features: np.ndarray) -> np.ndarray:
    logits = (parameters[:, None] @ features)[:, 0]
    logits -= logits.max(axis=0)
    return logits - np.log(np.exp(logits).sum(axis=0))


def calibrate(known: KnownLabels, held_out: Sequence[np.ndarray]) -> Softmax:
    """Step 3: p = softmax over k of log πₖ + bₖ + Σ K·(c + aₖ)·sₖ, with one term of the sum for each ridge.

    The parameters minimise the known rows' log loss on their held-out scores, plus c²/2 + 2·Σ(aₖ² + bₖ²), with c ≥ 0.
    Only the slopes c + aₖ reach the loss, and given those the best c has a closed form. So the search is over offsets
    and slopes, and needs no constraint.
    """
    # Scores that are all 0 are left out, so that they give the blind code to the last bit.
    scales = [known.classes * bool(scores.any()) for scores in held_out]
    classes = known.classes
    terms = 1 + sum(map(bool, scales))

    def penalty_near(move: np.ndarray) -> np.ndarray:
        penalty = 4 * np.eye(classes * terms)
        for term in range(1, terms):
            # The best c is 4·Σ slopes / (1 + 4K), or 0 if that is negative.
            if move[:, term].sum() >= 0:
                penalty[term::terms, term::terms] -= 16 / (1 + 4 * classes)
        return penalty

    start = np.zeros((classes, terms))
    start[:, 0] = np.log(known.prior)
    return Softmax(start, scales).fitted(known.labels, held_out, penalty_near)


def weigh(labels: np.ndarray, classes: int, held_out: Sequence[np.ndarray], trusts: Sequence[float]) -> Softmax:
    """Step 3 for several scorers: fits their weights. With no labels, a guess's weight is its trust.

    Good guesses should hardly be moved by a few labels, and bad ones overruled at once. So it fits under a tight, a
    middling and a loose prior, and averages the three by how well each foresaw the labels.
    """
    terms = 1 + len(trusts)
    scales = [1 if trust else np.sqrt(2 * classes) for trust in trusts]

    def fitted(factor: float) -> Softmax:
        start = np.zeros((classes, terms))
        penalty = np.eye(classes * terms) / OFFSET_SPREAD**2
        for term, trust in enumerate(trusts, 1):
            start[:, term] = trust or min(factor, 1) * LEARNT_WEIGHT / trusts.count(0)
            covariance = (GUESS_SPREAD if trust else LEARNT_SPREAD) ** 2 + SPREAD_BY_CLASS**2 * np.eye(classes)
            penalty[term::terms, term::terms] = np.linalg.inv(covariance)
        return Softmax(start, scales).fitted(labels, held_out, lambda _: penalty / factor**2)

    fits = list(map(fitted, PRIOR_SCALES))
    shares = softmax([fit.log_evidence + odds for fit, odds in zip(fits, PRIOR_SCALES.values(), strict=True)])
    return Softmax(np.tensordot(shares, [fit.parameters for fit in fits], axes=1), scales)


@dataclass(frozen=True)
class Predictions:
    classes: np.ndarray
    probabilities: np.ndarray


class OneRidge:
    """Step 4: the seen class with the largest (sₖ + πₖ) / πₖ^β, where β has the best macro-F1 on held-out scores."""

    def __init__(self, scores: Scores, known: KnownLabels) -> None:
        self._held_out = scores.held_out
        self._known = known

        def held_out_f1(exponent: float) -> float:
            predicted = _classes_given(known.counts, scores.held_out, exponent)
            return float(macro_f1(*tallies(confusion(predicted, known.labels, known.classes))))

        self._exponent = max(EXPONENTS, key=held_out_f1)

    def classes(self, new: Sequence[np.ndarray]) -> np.ndarray:
        return _classes_given(self._known.counts, new[0], self._exponent)

    def predict(self, new: Sequence[np.ndarray]) -> Predictions:
        return self._predictions(self._known.counts, new[0])

    def held_out(self) -> Predictions:
        return self._predictions(self._known.counts_without_each(), self._held_out)

    @cached_property
    def _softmax(self) -> Softmax:
        return calibrate(self._known, [self._held_out])

    def _predictions(self, counts: np.ndarray, scores: np.ndarray) -> Predictions:
        log_p = self._softmax.log_probabilities([scores], len(scores))
        return Predictions(_classes_given(counts, scores, self._exponent), np.exp(log_p))


def _classes_given(counts: np.ndarray, scores: np.ndarray, exponent: float) -> np.ndarray:
    """Applies step 4's rule. The class counts may differ from row to row."""
    prior = (counts + 1) / (counts + 1).sum(axis=-1, keepdims=True)
    return np.where(counts > 0, (scores + prior) / prior**exponent, -np.inf).argmax(axis=1).astype(np.uint8)


class Committee:
    """Step 4 for several scorers: the class with the largest log p − β·log π.

    A few labels would choose π and β badly. So π is the mean p on the training texts, and β has the best macro-F1 there
    if p is true. With no labels β is 0.
    """

    def __init__(self, scores: Sequence[Scores], known: KnownLabels) -> None:
        self._scores = scores
        self._known = known
        self._softmax = self._weigh(np.ones(len(known.labels), bool))
        of_training = [np.vstack([scorer.held_out, scorer.unlabelled]) for scorer in scores]
        log_p = self._softmax.log_probabilities(of_training, len(of_training[0]))
        p = np.exp(log_p)
        log_shares = np.log(p.mean(axis=0).clip(min=1e-12))

        def expected_f1(exponent: float) -> float:
            given = np.eye(known.classes)[(log_p - exponent * log_shares).argmax(axis=1)]
            return float(class_f1((given * p).sum(axis=0), p.sum(axis=0), given.sum(axis=0)).mean())

        self._share_penalty = log_shares * (max(reversed(EXPONENTS), key=expected_f1) if len(known.labels) else 0)

    def _weigh(self, is_fitted_on: np.ndarray) -> Softmax:
        held_out = [scorer.held_out[is_fitted_on] for scorer in self._scores]
        return weigh(
            self._known.labels[is_fitted_on], self._known.classes, held_out, [scorer.trust for scorer in self._scores]
        )

    def _predictions(self, log_p: np.ndarray) -> Predictions:
        return Predictions((log_p - self._share_penalty).argmax(axis=1).astype(np.uint8), np.exp(log_p))

    def classes(self, new: Sequence[np.ndarray]) -> np.ndarray:
        return self.predict(new).classes

    def predict(self, new: Sequence[np.ndarray]) -> Predictions:
        return self._predictions(self._softmax.log_probabilities(new, len(new[0])))

    def held_out(self) -> Predictions:
        """Predicts the known rows. There are many weights, so they too are fitted without the rows that they judge."""
        log_p = np.zeros((len(self._known.labels), self._known.classes))
        for is_judged in self._known.parts:
            scores = [scorer.held_out[is_judged] for scorer in self._scores]
            log_p[is_judged] = self._weigh(~is_judged).log_probabilities(scores, is_judged.sum())
        return self._predictions(log_p)


Classifier = OneRidge | Committee


def classifier(scores: Sequence[Scores], known: KnownLabels) -> Classifier:
    """Fits steps 3 and 4. The classifier's methods take new rows' scores, in the order of `scores`."""
    if len(scores) == 1 and not scores[0].trust:
        return OneRidge(scores[0], known)
    return Committee(scores, known)
