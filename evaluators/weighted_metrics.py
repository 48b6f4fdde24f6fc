"""The metrics of `metrics.py` on many resamples at once.

A resample is a row of `weights`, which holds the number of copies of each data row.
"""

from collections.abc import Callable

import numpy as np
import scipy

from rubricate.evaluators.metrics import METRICS, Floats, Labels, wins
from rubricate.evaluators.task import MetricName

WeightedStatistic = Callable[[Floats], Floats]

# Above this row count, Kendall's matrix of row pairs costs more than sorting each resample.
MAX_PAIR_MATRIX_ROWS = 2000


def build_weighted_metric(labels: Labels, name: MetricName, scores: Floats) -> WeightedStatistic:
    """For any metric but those within groups. The result is NaN where the metric is undefined."""
    values, scores = labels.values - labels.floor, scores - labels.floor
    if name == "accuracy":
        choices = labels.margins(values)
        rows = labels.firsts[choices != 0]
        mean = build_weighted_mean(wins(choices, labels.margins(scores))[choices != 0])
        return lambda weights: mean(weights[:, rows])
    if METRICS[name].is_error:
        return build_weighted_mean(np.abs(values - scores) ** (2 if name == "mse" else 1))
    return {"qwk": _build_qwk, "spearman": _build_spearman, "kendall": _build_kendall}[name](
        values, scores
    )


def build_weighted_mean(values: Floats) -> WeightedStatistic:
    return lambda weights: _divide(weights @ values, weights.sum(axis=1), np.nan)


def _divide(numerator: Floats, denominator: Floats, default: float) -> Floats:
    result = np.full(len(numerator), default)
    np.divide(numerator, denominator, out=result, where=denominator > 1e-9)
    return result


def _build_qwk(labels: Floats, scores: Floats) -> WeightedStatistic:
    x, y = np.rint(labels), np.rint(scores)
    moments = np.column_stack([np.ones(len(x)), x, y, x**2 + y**2, (x - y) ** 2])

    def compute_qwk(weights: Floats) -> Floats:
        count, x_sum, y_sum, squares, error = (weights @ moments).T
        return 1 - _divide(error, squares - 2 * x_sum * y_sum / count, np.nan)

    return compute_qwk


def _build_tie_matrix(values: Floats) -> "scipy.sparse.csr_array":
    """Distinct values in ascending order by rows, with 1 where the row has that value."""
    codes = np.unique(values, return_inverse=True)[1]
    return scipy.sparse.csr_array((np.ones(len(codes)), (codes, np.arange(len(codes)))))


def _build_spearman(labels: Floats, scores: Floats) -> WeightedStatistic:
    ties = [_build_tie_matrix(values) for values in (labels, scores)]
    codes = [np.unique(values, return_inverse=True)[1] for values in (labels, scores)]

    def compute_spearman(weights: Floats) -> Floats:
        columns = np.ascontiguousarray(weights.T)
        ranks, variances = [], []
        for tie_matrix, row_codes in zip(ties, codes, strict=True):
            counts = tie_matrix @ columns
            totals = counts.cumsum(axis=0)
            centred_ranks = totals - (counts + totals[-1]) / 2
            ranks.append(centred_ranks[row_codes])
            variances.append(np.einsum("ij,ij,ij->j", counts, centred_ranks, centred_ranks))
        covariance = np.einsum("ij,ij,ij->j", columns, *ranks)
        return _divide(covariance, np.sqrt(variances[0] * variances[1]), 0.0)

    return compute_spearman


def _build_kendall(labels: Floats, scores: Floats) -> WeightedStatistic:
    if len(labels) > MAX_PAIR_MATRIX_ROWS:
        measure = METRICS["kendall"].measure
        return lambda weights: np.array(
            [measure(labels.repeat(row), scores.repeat(row)) for row in weights.astype(np.int64)]
        )
    ties = [_build_tie_matrix(values) for values in (labels, scores)]
    label_signs, score_signs = (
        np.greater.outer(values, values).astype(np.int8) - np.less.outer(values, values)
        for values in (labels, scores)
    )
    concordance = (label_signs * score_signs).astype(np.float32)

    def compute_kendall(weights: Floats) -> Floats:
        net_concordant = np.einsum("ij,ij->i", weights.astype(np.float32) @ concordance, weights)
        columns, pair_count = np.ascontiguousarray(weights.T), weights.sum(axis=1) ** 2
        untied = [pair_count - np.square(tie_matrix @ columns).sum(axis=0) for tie_matrix in ties]
        return _divide(net_concordant, np.sqrt(untied[0] * untied[1]), 0.0)

    return compute_kendall
