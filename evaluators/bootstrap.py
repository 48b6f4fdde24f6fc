"""Seeded bootstrap intervals, resampling whole clusters of rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from rubricate.evaluators.clustering import count_effective_clusters, encode_context
from rubricate.evaluators.metrics import METRICS, Floats, Integers, Labels
from rubricate.evaluators.prompts import Text
from rubricate.evaluators.replicates import Bounds, Difference, Replicates
from rubricate.evaluators.task import MetricName
from rubricate.evaluators.weighted_metrics import (
    WeightedStatistic,
    build_weighted_mean,
    build_weighted_metric,
)

RESAMPLES = 500
MIN_CLUSTERS, MIN_EFFECTIVE_CLUSTERS = 5, 2.5
# The minimum number of clusters that hold a label other than the most common one.
MIN_FAILURES = 4
TOO_FEW_GROUPS, TOO_FEW_FAILURES = "too few groups", "too few failures"
REMEDIES = {
    TOO_FEW_GROUPS: (
        f"Add rows from more groups, to at least {MIN_CLUSTERS} of similar size. Rows that share "
        "any input but the last, such as a system prompt, are one group: if there are only a few "
        "such values, make a task for each, or remove that column from `inputs` if the judge does "
        "not need it"
    ),
    TOO_FEW_FAILURES: "Add rows whose label is not the most common one",
}
# One more failure among k moves a correlation by about this much over k.
CORRELATION_SENSITIVITY = 0.75
# For means of skewed terms, whose rare large terms a few clusters often lack. Set by simulation.
TAIL_SIZES: dict[MetricName, float] = {"mse": 3.5, "mae": 1.5, "map": 3, "ndcg": 3}
# The maximum number of weights, resamples by rows, in memory at once.
BATCH_SIZE = 2**18

# Takes row numbers, which may repeat, and gives NaN where it is undefined.
Statistic = Callable[[Integers], float]


@dataclass(frozen=True)
class Estimate:
    """A figure and its 95% interval.

    `undecidable` says why the rows give no interval. `low` and `high` are then the figure's whole
    range, so that no comparison with a threshold succeeds.
    """

    value: float
    low: float
    high: float
    undecidable: str | None = None

    @classmethod
    def of(cls, statistic: Replicates | Difference) -> Self | None:
        """From `resample` or `draw`, or the difference of two. None where it is undefined."""
        if np.isnan(value := statistic.value):
            return None
        low, high = min(value, statistic.bounds[0]), max(value, statistic.bounds[1])
        if statistic.undecidable:
            return cls(value, float(low), float(high), statistic.undecidable)
        down, up = statistic.compute_margins()
        return cls(value, float(max(low, value - down)), float(min(high, value + up)))

    def __str__(self) -> str:
        return format(self)

    def __format__(self, style: str) -> str:
        value, low, high = (format(x, style or "z.3f") for x in (self.value, self.low, self.high))
        if self.undecidable:
            return f"{value} ({self.undecidable} to tell)"
        return f"{value} ({low} to {high})"


def estimate_lead(metric: MetricName, subject: Replicates, other: Replicates) -> Estimate | None:
    """The paired gain of `subject` over `other`, which is positive where `subject` is better."""
    return Estimate.of(other - subject if METRICS[metric].is_error else subject - other)


def resample(labels: Labels, metric: MetricName, scores: Floats, seed: int) -> Replicates:
    """The metric on the rows themselves, and on each resample of their clusters.

    The same labels and seed give the same resamples, so two methods' results are paired.
    """
    terms = labels.compute_terms(metric, scores)
    if np.isnan(terms).all():
        return _build_undefined()
    definition, codes, case_count = METRICS[metric], labels.cluster_codes, len(scores)
    if definition.within_groups:
        is_rankable = ~np.isnan(terms)
        statistic = build_weighted_mean(terms[is_rankable])
        codes = _get_group_clusters(labels)[is_rankable]
    else:
        statistic = build_weighted_metric(labels, metric, scores)
    factors = counted = [np.unique(column, return_inverse=True)[1] for column in codes.T]
    if definition.pairwise:
        decided = labels.firsts[labels.margins(labels.values) != 0]
        counted, case_count = [factor[decided] for factor in factors], len(decided)

    bounds, failure_size = _get_range(labels, metric, scores)
    replicates = _summarize(
        float(np.nanmean(terms)),
        [_draw_weighted(statistic, factor, [seed, index]) for index, factor in enumerate(factors)],
        [np.unique_counts(factor).counts for factor in counted],
        bounds,
        failure_size / case_count,
        failure_size,
    )
    replicates = replace(replicates, tail_size=TAIL_SIZES.get(metric, 0))
    if definition.within_groups or definition.pairwise:
        return replicates
    return adjust_for_imbalance(replicates, labels, _compute_sensitivity(labels, metric, scores))


def draw(
    statistic: Statistic,
    factors: Sequence[Sequence[Integers]],
    seed: int,
    bounds: Bounds = (-1, 1),
    case_count: int | None = None,
    cluster_failure_size: float = 1,
) -> Replicates:
    """Any statistic within `bounds`. `factors` is as `Labels.cluster_members` returns it.

    One failing case of `case_count`, by default one row, moves the statistic by 1 / `case_count`.
    A failing cluster is one in which `cluster_failure_size` of the cases fail.
    """
    rows = np.sort(np.concatenate(factors[0]))
    if np.isnan(value := statistic(rows)):
        return _build_undefined()
    draws = []
    for index, clusters in enumerate(factors):
        random = np.random.default_rng([seed, index])
        picks = random.integers(len(clusters), size=(RESAMPLES, len(clusters))).tolist()
        resamples = (np.concatenate([clusters[pick] for pick in picked]) for picked in picks)
        draws.append(np.array([*map(statistic, resamples)]))
    sizes = [np.array([*map(len, clusters)]) for clusters in factors]
    row_effect = 1 / (case_count or len(rows))
    return _summarize(float(value), draws, sizes, bounds, row_effect, cluster_failure_size)


def adjust_for_imbalance(replicates: Replicates, labels: Labels, sensitivity: float) -> Replicates:
    """Account for labels that are nearly all equal. The other rows are the failures.

    One more failure among k moves the statistic by `sensitivity` / k, however many rows there are.
    """
    values, counts = np.unique_counts(labels.values)
    failures = labels.cluster_codes[labels.values != values[counts.argmax()]]
    failure_count = min(len(np.unique(codes)) for codes in failures.T)
    if failure_count < MIN_FAILURES:
        return replace(replicates, undecidable=replicates.undecidable or TOO_FEW_FAILURES)
    return replace(
        replicates,
        row_effect=max(replicates.row_effect, sensitivity / len(failures)),
        cluster_effect=max(replicates.cluster_effect, sensitivity / failure_count),
    )


def describe_shared_context(texts: Sequence[Text]) -> str | None:
    """Name the first context input whose shared values alone leave too few clusters, if any."""
    for column in zip(*(text[:-1] for text in texts), strict=True):
        sizes = np.unique_counts(encode_context([cell for _, cell in column])).counts
        if _lacks_clusters(sizes):
            return (
                f"The input {column[0][0]!r} divides the test rows into {len(sizes)} groups, the "
                f"largest with {sizes.max() / len(column):.0%} of them"
            )
    return None


def _lacks_clusters(sizes: Integers) -> bool:
    return len(sizes) < MIN_CLUSTERS or count_effective_clusters(sizes) < MIN_EFFECTIVE_CLUSTERS


def _compute_sensitivity(labels: Labels, metric: MetricName, scores: Floats) -> float:
    """An error is a mean over all rows. A rank correlation is small where only the labels tie."""
    if METRICS[metric].is_error:
        return 0
    if metric == "qwk":
        return CORRELATION_SENSITIVITY
    label_variance, score_variance = (
        1 - np.sum((np.unique_counts(values).counts / len(values)) ** 3)
        for values in (labels.values, scores)
    )
    ratio = label_variance / max(label_variance, score_variance, 1e-9)
    return CORRELATION_SENSITIVITY * float(np.sqrt(ratio))


def _build_undefined() -> Replicates:
    return Replicates(np.nan, np.full(RESAMPLES, np.nan), (0, 0), 0, 0, 0)


def _summarize(
    value: float,
    draws: Sequence[Floats],
    cluster_sizes: Sequence[Integers],
    bounds: Bounds,
    row_effect: float,
    cluster_failure_size: float,
) -> Replicates:
    """`draws` and `cluster_sizes` have an entry for each factor. Crossed factors' variances add."""
    total = value + np.sum([each - value for each in draws], axis=0)
    effective = min(map(count_effective_clusters, cluster_sizes))
    has_too_few = any(map(_lacks_clusters, cluster_sizes)) or np.isnan(total).mean() > 0.5
    reason = TOO_FEW_GROUPS if has_too_few else None
    return Replicates(
        value, total, bounds, effective, row_effect, cluster_failure_size / effective, reason
    )


def _draw_weighted(statistic: WeightedStatistic, codes: Integers, seed: list[int]) -> Floats:
    random, count = np.random.default_rng(seed), codes.max() + 1
    batch_size, batches = max(1, BATCH_SIZE // len(codes)), []
    for start in range(0, RESAMPLES, batch_size):
        size = min(batch_size, RESAMPLES - start)
        picks = random.integers(count, size=(size, count)) + count * np.arange(size)[:, None]
        copies = np.bincount(picks.ravel(), minlength=picks.size).reshape(size, count)
        batches.append(statistic(copies.astype(float).take(codes, axis=1)))
    return np.concatenate(batches)


def _get_group_clusters(labels: Labels) -> Integers:
    """Cluster codes, as groups by factors."""
    _, first_rows, groups = np.unique(labels.groups, return_index=True, return_inverse=True)
    # A factor that varies within a group cannot be resampled without changing that group's figure.
    factors = [
        codes[first_rows]
        for codes in labels.cluster_codes.T
        if np.array_equal(codes, codes[first_rows][groups])
    ]
    return np.column_stack(factors or [first_rows])


def _get_range(labels: Labels, metric: MetricName, scores: Floats) -> tuple[Bounds, float]:
    """The metric's bounds, and the loss of a typical failing case."""
    definition = METRICS[metric]
    if definition.within_groups:
        return (0, 1), 0.5
    if not definition.is_error:
        return (0 if definition.pairwise else -1, 1), 1
    scale = [labels.floor, labels.floor if labels.top is None else labels.top]
    span = float(np.ptp(np.concatenate([scale, labels.values, scores]))) or 1
    is_discrete = np.array_equal(labels.values, labels.values.round())
    power = 2 if metric == "mse" else 1
    return (0, span**power), max(span / 4, is_discrete) ** power
