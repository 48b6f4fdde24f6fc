"""Measures of agreement between people's labels and predicted scores."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy
from numpy.typing import NDArray

from rubricate.evaluators.task import Kind, MetricName

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

# Margins under this share of the typical one count as close.
SOFTNESS = 0.25


# These three are written out, since scikit-learn's checks cost a search a hundred times the sum.
def _mae(labels: Floats, scores: Floats) -> float:
    return float(np.abs(labels - scores).sum() / len(labels))


def _mse(labels: Floats, scores: Floats) -> float:
    return float((labels - scores) @ (labels - scores) / len(labels))


def _qwk(labels: Floats, scores: Floats) -> float:
    """Cohen's kappa with quadratic weights, on scores rounded to whole points: one less the squared
    error over what it would be if the scores were shuffled."""
    truth, guess = np.rint(labels), np.rint(scores)
    by_chance = truth @ truth + guess @ guess - 2 * truth.sum() * guess.sum() / len(truth)
    return float(1 - len(truth) * _mse(truth, guess) / by_chance) if by_chance else np.nan


def _spearman(labels: Floats, scores: Floats) -> float:
    return float(scipy.stats.spearmanr(labels, scores).statistic) if _vary(labels, scores) else 0.0


def _kendall(labels: Floats, scores: Floats) -> float:
    return float(scipy.stats.kendalltau(labels, scores).statistic) if _vary(labels, scores) else 0.0


def _vary(*columns: Floats) -> bool:
    return all(np.ptp(column) > 0 for column in columns)


def _average_precision(relevant: Floats, scores: Floats) -> float:
    """The mean over every order of tied rows. In scikit-learn's, ties do worse than chance, so
    mere noise would beat a constant."""
    if not relevant.any():
        return np.nan
    _, tie, sizes = np.unique(-scores, return_inverse=True, return_counts=True)
    hits = np.bincount(tie, relevant)
    rows_above, hits_above = sizes.cumsum() - sizes, hits.cumsum() - hits
    ranks, tie = np.arange(1, len(scores) + 1), np.sort(tie)
    # Given that a rank is a hit, each earlier rank of its tie is one with this chance.
    others = (hits - 1) / np.maximum(sizes - 1, 1)
    found = hits_above[tie] + 1 + (ranks - 1 - rows_above[tie]) * others[tie]
    return float((hits / sizes)[tie] @ (found / ranks) / hits.sum())


def _ndcg(gains: Floats, scores: Floats) -> float:
    from sklearn import config_context, metrics

    with config_context(assume_finite=True, skip_parameter_validation=True):
        return float(metrics.ndcg_score(gains[None], scores[None])) if gains.any() else np.nan


def wins(choices: Floats, margins: Floats) -> Floats:
    """For each pair, 1 if the scores side with people, 0 if not, and a half for equal scores."""
    return np.asarray((np.sign(choices * margins.round(9)) + 1) / 2)


def _accuracy(choices: Floats, margins: Floats) -> float:
    return float(wins(choices, margins)[choices != 0].mean()) if choices.any() else np.nan


def soft_accuracy(choices: Floats, margins: Floats) -> float:
    """Accuracy in which a near miss counts as nearly a half, so that a search cannot gain by
    nudging a few close pairs over the line."""
    signed = (np.sign(choices) * margins)[choices != 0]
    width = SOFTNESS * np.sqrt(np.mean(signed**2)) if signed.any() else 0
    return float(np.mean(np.tanh(signed / width) + 1) / 2) if width else 0.5


@dataclass(frozen=True)
class Metric:
    """`measure` takes labels and scores as distances from the bottom of the scale.

    A `binary` one takes each label as 1 for relevant or 0 for not, and a `pairwise` one takes
    the differences within each pair.
    """

    title: str
    measure: Callable[[Floats, Floats], float]
    is_error: bool = False
    within_groups: bool = False
    binary: bool = False
    pairwise: bool = False

    @property
    def direction(self) -> str:
        return "lower is better" if self.is_error else "higher is better"


METRICS: dict[MetricName, Metric] = {
    "qwk": Metric("QWK", _qwk),
    "mae": Metric("MAE", _mae, is_error=True),
    "mse": Metric("MSE", _mse, is_error=True),
    "spearman": Metric("Spearman", _spearman),
    "kendall": Metric("Kendall", _kendall),
    "map": Metric("mAP", _average_precision, within_groups=True, binary=True),
    "ndcg": Metric("nDCG", _ndcg, within_groups=True),
    "accuracy": Metric("Accuracy", _accuracy, pairwise=True),
}

REPORTED: dict[Kind, tuple[MetricName, ...]] = {
    "ordinal": ("qwk", "mae", "mse", "spearman", "kendall"),
    "regression": ("mse", "mae", "spearman", "kendall"),
    "ranking": ("map", "ndcg", "spearman", "kendall"),
    "preference": ("accuracy",),
    "unlabelled": (),
}


def _split_by_code(codes: Integers) -> list[Integers]:
    order = np.argsort(codes, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(codes[order])) + 1)


@dataclass(frozen=True)
class Labels:
    """People's labels, with the groups that hold dependent rows together.

    In a task of pairs, rows 2k and 2k + 1 are a pair, and `seats` keeps those numbers.
    `top` is the scale's maximum. `clusters` is the result of `find_clusters`, which intervals
    resample in place of `groups`.
    """

    values: Floats
    groups: Integers
    floor: float
    relevant_from: float | None = None
    seats: Integers | None = None
    top: float | None = None
    clusters: Integers | None = None

    def take(self, rows: Integers | NDArray[np.bool_]) -> "Labels":
        seats = None if self.seats is None else self.seats[rows]
        clusters = None if self.clusters is None else self.clusters[rows]
        values, groups = self.values[rows], self.groups[rows]
        return Labels(values, groups, self.floor, self.relevant_from, seats, self.top, clusters)

    @property
    def firsts(self) -> Integers:
        """The first row of each pair that is whole."""
        assert self.seats is not None
        return np.flatnonzero((self.seats[:-1] % 2 == 0) & (np.diff(self.seats) == 1))

    def margins(self, values: Floats) -> Floats:
        """Each pair's first row less its second."""
        firsts = self.firsts
        return np.asarray(values[firsts] - values[firsts + 1])

    def members(self) -> list[Integers]:
        """The row numbers of each group."""
        return _split_by_code(self.groups)

    @property
    def cluster_codes(self) -> Integers:
        """Rows by factors. There are several factors only where they are crossed."""
        return self.groups[:, None] if self.clusters is None else self.clusters

    def cluster_members(self) -> list[list[Integers]]:
        """For each factor, the row numbers of each cluster."""
        return [_split_by_code(codes) for codes in self.cluster_codes.T]

    def compute_terms(self, name: MetricName, scores: Floats) -> Floats:
        """The figures that the metric is the mean of: one for each group, or just one. NaN where
        a figure is undefined."""
        metric = METRICS[name]
        labels, scores = self.values - self.floor, scores - self.floor
        if metric.binary:
            assert self.relevant_from is not None
            labels = (self.values >= self.relevant_from).astype(float)
        if metric.pairwise:
            labels, scores = self.margins(labels), self.margins(scores)
        parts = self.members() if metric.within_groups else [np.arange(len(labels))]
        return np.array(
            [metric.measure(labels[p], scores[p]) if len(p) > 1 else np.nan for p in parts]
        )

    def measure(self, name: MetricName, scores: Floats) -> float:
        """The metric's value, or NaN where it is undefined."""
        terms = self.compute_terms(name, scores)
        terms = terms[~np.isnan(terms)]
        return float(terms.mean()) if len(terms) else np.nan
