"""The statistics of an audit. Each is NaN where it is undefined."""

from collections.abc import Sequence

import numpy as np
import scipy

from rubricate.evaluators.bootstrap import Estimate
from rubricate.evaluators.metrics import Floats, Labels
from rubricate.evaluators.task import Kind

# Expected scores are put into this many steps, to make the levels that alpha compares.
ALPHA_STEPS = 10


def varies(column: Floats) -> bool:
    known = column[~np.isnan(column)]
    return len(known) > 1 and bool(np.ptp(known) > 1e-9)


def mean_of_known(values: Floats | list[float]) -> float:
    known = np.asarray(values)[~np.isnan(values)]
    return float(known.mean()) if len(known) else np.nan


def ordinal_alpha(by_judge: Floats) -> float:
    """Krippendorff's alpha for judges by texts. His ordinal distance between two levels is the
    interval distance between their mid-ranks among all the ratings."""
    from nltk.metrics.agreement import AnnotationTask
    from nltk.metrics.distance import interval_distance

    levels = np.rint(by_judge[:, (~np.isnan(by_judge)).sum(axis=0) > 1] * ALPHA_STEPS)
    if not varies(levels.ravel()):
        return np.nan
    ranks = scipy.stats.rankdata(levels, axis=None, nan_policy="omit").reshape(levels.shape)
    ratings = [(judge, text, rank) for (judge, text), rank in np.ndenumerate(ranks) if rank == rank]
    return float(AnnotationTask(ratings, distance=interval_distance).alpha())


def rank_correlations(matrix: Floats) -> Floats:
    """Spearman's correlation between each two columns, on the rows that have them all."""
    ranks = scipy.stats.rankdata(matrix[~np.isnan(matrix).any(axis=1)], axis=0)
    if len(ranks) < 2:
        return np.full((matrix.shape[1],) * 2, np.nan)
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.atleast_2d(np.corrcoef(ranks, rowvar=False))


def effective_dimensionality(matrix: Floats) -> float:
    """The exponential of the entropy of the covariance's normalised eigenvalues."""
    spectrum = np.linalg.eigvalsh(np.atleast_2d(np.cov(matrix, rowvar=False))).clip(0)
    return float(np.exp(scipy.stats.entropy(spectrum))) if spectrum.sum() > 1e-12 else np.nan


def accuracy(labels: Labels, scores: Floats, kind: Kind) -> float:
    """The share of pairs that the scores order as people did; equal scores count as half.

    With scores for labels, any two rows whose labels differ are a pair: in a ranking, any two
    of one group.
    """
    if kind == "preference":
        return labels.measure("accuracy", scores)
    parts = labels.members() if kind == "ranking" else [np.arange(len(scores))]
    lead, pairs = np.sum([_concordance(labels.values[p], scores[p]) for p in parts], axis=0)
    return float((1 + lead / pairs) / 2) if pairs else np.nan


def _concordance(labels: Floats, scores: Floats) -> tuple[float, float]:
    """Concordant less discordant pairs, from Kendall's tau-b, and the pairs whose labels differ."""
    by_label, by_score = (
        (len(values) ** 2 - np.sum(np.unique_counts(values).counts ** 2)) / 2
        for values in (labels, scores)
    )
    if not (by_label and by_score):
        return 0.0, by_label
    return scipy.stats.kendalltau(labels, scores).statistic * np.sqrt(by_label * by_score), by_label


def binomial(share: float, trials: int, confidence: float = 0.95) -> Estimate:
    """Clopper and Pearson's interval."""
    interval = scipy.stats.binomtest(round(share * trials), trials).proportion_ci(confidence)
    return Estimate(share, min(share, float(interval.low)), max(share, float(interval.high)))


def weighted_sum(estimates: Sequence[Estimate], weights: Sequence[float]) -> Estimate:
    """Of independent estimates, with an interval made from theirs by Newcombe's method."""
    terms = np.array([[e.value, e.low, e.high] for e in estimates]) * np.array(weights)[:, None]
    down, up = np.sqrt(np.sum((np.sort(terms[:, 1:]) - terms[:, :1]) ** 2, axis=0)).tolist()
    total = float(terms[:, 0].sum())
    if reason := next(filter(None, (estimate.undecidable for estimate in estimates)), None):
        low, high = np.sort(terms[:, 1:]).sum(axis=0).tolist()
        return Estimate(total, min(low, 0), max(high, 0), reason)
    return Estimate(total, total - down, total + up)


def exactly(value: float) -> Estimate:
    """For what is counted, not sampled."""
    return Estimate(value, value, value)
