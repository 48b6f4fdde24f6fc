"""From columns of scores to one score on people's scale, and the reward that this earns."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import scipy
from numpy.typing import NDArray

from rubricate.evaluators.calibration import OF_DISTANCE, Knots, calibrate, fit_calibration
from rubricate.evaluators.criterion import WeightedCriterion
from rubricate.evaluators.matrix import complete_rows
from rubricate.evaluators.metrics import METRICS, Floats, Integers, Labels, soft_accuracy
from rubricate.evaluators.task import Brief, Kind, Pooling, SearchSettings

# The pull towards equal weights is worth this many rows of evidence.
SHRINKAGE_ROWS = 20
# Below this spread a column is mostly rounding noise, which standardising must not magnify.
MIN_SPREAD = 0.01
# A locked criterion keeps at least this part of an equal share of the weight.
LOCKED_SHARE = 0.5
FEWEST_TO_CALIBRATE = 10
# No answer counts as surer than this, or one criterion could outvote all the others.
SUREST = 1e-4


def as_pooled(matrix: Floats, pooling: Pooling) -> Floats:
    """The values that are averaged. In log-odds, a judge's lean to yes adds to a quality just
    what it takes from a flaw, so the two cancel."""
    return scipy.special.logit(matrix.clip(SUREST, 1 - SUREST)) if pooling == "odds" else matrix


def straight_line(scale: tuple[float, float]) -> Knots:
    return (0, scale[0]), (1, scale[1])


@dataclass(frozen=True)
class Fit:
    weights: Floats
    calibration: Knots
    pooling: Pooling = "mean"

    def predict(self, matrix: Floats) -> Floats:
        mean = as_pooled(matrix, self.pooling) @ self.weights / self.weights.sum()
        return calibrate(
            self.calibration, scipy.special.expit(mean) if self.pooling == "odds" else mean
        )


def _failures(
    criteria: Sequence[WeightedCriterion], matrix: Floats
) -> Iterator[tuple[float | None, NDArray[np.bool_]]]:
    """Each veto's cap, and the rows that fail it."""
    for criterion, column in zip(criteria, matrix.T, strict=False):
        if veto := criterion.veto:
            yield veto.cap, column < veto.below


def apply_vetoes(
    scores: Floats, criteria: Sequence[WeightedCriterion], matrix: Floats, lowest: float
) -> Floats:
    """Cap the scores of the rows that fail a veto. `criteria` name the matrix's first columns."""
    for cap, failed in _failures(criteria, matrix):
        scores = np.where(failed, np.minimum(scores, lowest if cap is None else cap), scores)
    return scores


def calibration_under_vetoes(
    raw: Floats, labels: Floats, brief: Brief, criteria: Sequence[WeightedCriterion], matrix: Floats
) -> Knots:
    """Rows that fail a veto are left out, or their low labels would drag down all the others."""
    counted = ~np.isnan(raw)
    passing = counted.copy()
    for _, failed in _failures(criteria, matrix):
        passing &= ~failed
    rows = passing if passing.sum() >= min(FEWEST_TO_CALIBRATE, counted.sum()) else counted
    return fit_calibration(raw[rows], labels[rows], brief)


def fit_kept_weights(
    matrix: Floats,
    targets: Floats,
    criteria: Sequence[WeightedCriterion],
    shrinkage_rows: float = SHRINKAGE_ROWS,
) -> Floats:
    """`criteria` name the first columns. A locked one gets some weight, or it would be kept in
    name only; and a veto that was given none only caps."""
    if not criteria:
        return fit_weights(matrix, targets, shrinkage_rows)
    weighed = np.ones(matrix.shape[1], dtype=bool)
    weighed[: len(criteria)] = [bool(c.weight or not c.veto) for c in criteria]
    weights = np.zeros(len(weighed))
    weights[weighed] = fit_weights(matrix[:, weighed], targets, shrinkage_rows)
    floors = np.zeros(len(weights))
    floors[: len(criteria)] = [
        LOCKED_SHARE / len(weights) * (c.locked and not c.veto) for c in criteria
    ]
    if (weights >= floors).all():
        return weights
    spare = np.maximum(weights - floors, 0)
    return np.asarray(floors + spare * (1 - floors.sum()) / spare.sum())


def fit_weights(matrix: Floats, targets: Floats, shrinkage_rows: float = SHRINKAGE_ROWS) -> Floats:
    """Non-negative least squares on standardised columns, shrunk towards equal weights."""
    count, width = matrix.shape
    centred = matrix - matrix.sum(axis=0) / count
    spread = np.maximum(np.sqrt(np.einsum("ij,ij->j", centred, centred) / count), MIN_SPREAD)
    columns, targets = centred / spread, targets - targets.sum() / count
    total = columns @ np.ones(width)
    equal = max(0.0, total @ targets) / max(total @ total, 1e-9)
    pull = math.sqrt(shrinkage_rows)
    weights, _ = scipy.optimize.nnls(
        np.concatenate([columns, pull * np.eye(width)]),
        np.concatenate([targets, [pull * equal] * width]),
    )
    weights = weights / spread if weights.any() else np.ones(width)
    return np.asarray(weights / weights.sum())


def folds_of(labels: Labels, count: int, seed: int) -> list[tuple[Integers, Integers]]:
    """Training and held-out rows for each fold. One fold fits and measures on the same rows."""
    from sklearn.model_selection import GroupKFold

    rows = np.arange(len(labels.values))
    if count == 1:
        return [(rows, rows)]
    splitter = GroupKFold(min(count, len(labels.members())), shuffle=True, random_state=seed)
    return list(splitter.split(rows, groups=labels.groups))


def compute_contrasts(values: Floats, labels: Labels, kind: Kind) -> Floats:
    """The differences that matter: only those within a pair, or within a ranked group."""
    if kind == "preference":
        # Which of two responses comes first means nothing, so each pair counts both ways.
        return np.concatenate([labels.margins(values), -labels.margins(values)])
    if kind == "ranking":
        values = values.copy()
        for rows in labels.members():
            values[rows] -= values[rows].mean(axis=0)
    return values


class Fitter:
    """Fits and rewards sets of columns on one task's training rows.

    Every matrix that it is given starts with the columns of the `kept` criteria.
    """

    def __init__(
        self,
        brief: Brief,
        labels: Labels,
        settings: SearchSettings,
        seed: int,
        kept: Sequence[WeightedCriterion] = (),
        shrinkage_rows: float = SHRINKAGE_ROWS,
    ) -> None:
        self._shrinkage_rows = shrinkage_rows
        self.brief, self.labels, self.settings, self.kept = brief, labels, settings, kept
        self.pooling: Pooling = "odds" if brief.kind == "preference" and settings.fit else "mean"
        # Where only order counts, folds that each had their own calibration would shuffle it.
        self._calibrates_once = settings.fit and brief.metric not in (*OF_DISTANCE, "accuracy")
        self._folds = folds_of(labels, settings.folds, seed)
        constant = np.zeros((len(labels.values), 1))
        centre = calibrate(fit_calibration(constant[:, 0], labels.values, brief), constant[:, 0])
        self._constant = labels.measure(brief.metric, centre)

    def fit(self, matrix: Floats, rows: Integers | None = None, *, raw: bool = False) -> Fit:
        if not self.settings.fit:
            equal = np.full(matrix.shape[1], 1 / matrix.shape[1])
            return Fit(equal, straight_line(self.brief.scale))
        rows = np.arange(len(matrix)) if rows is None else rows
        rows = rows[complete_rows(matrix[rows])]
        matrix, labels = as_pooled(matrix[rows], self.pooling), self.labels.take(rows)
        contrasts = self.contrasts(matrix, labels), self.contrasts(labels.values, labels)
        weights = fit_kept_weights(*contrasts, self.kept, self._shrinkage_rows)
        if self.brief.kind == "preference" or raw:
            return Fit(weights, straight_line(self.brief.scale), self.pooling)
        return Fit(weights, self._calibration(matrix @ weights, labels, matrix))

    def _calibration(self, raw: Floats, labels: Labels, matrix: Floats) -> Knots:
        return calibration_under_vetoes(raw, labels.values, self.brief, self.kept, matrix)

    def influence(self, matrix: Floats, rows: Integers | None = None) -> Floats:
        """How far each column moves the score, in a fit of them all."""
        spread = np.nanstd(self.contrasts(as_pooled(matrix, self.pooling), self.labels), axis=0)
        return np.asarray(self.fit(matrix, rows, raw=True).weights * spread)

    def contrasts(self, values: Floats, labels: Labels) -> Floats:
        return compute_contrasts(values, labels, self.brief.kind)

    def correlation(self, column: Floats) -> float:
        """How well one column follows the labels, on the rows where it was judged."""
        judged = ~np.isnan(column)
        labels = self.labels.take(judged)
        if judged.sum() < 2:
            return 0.0
        pair = np.array(
            [self.contrasts(values, labels) for values in (column[judged], labels.values)]
        )
        varies = pair.size and (pair.std(axis=1) > 1e-12).all()
        return float(np.corrcoef(pair)[0, 1]) if varies else 0.0

    def cross_validate(self, matrix: Floats) -> Floats:
        """Predict each row from a fit that did not see its group."""
        scores = np.full(len(matrix), np.nan)
        for train, held_out in self._folds:
            fit = self.fit(matrix, train, raw=self._calibrates_once)
            scores[held_out] = fit.predict(matrix[held_out])
        if self._calibrates_once and not np.isnan(scores).all():
            raw = np.interp(scores, self.brief.scale, (0, 1))
            scores = calibrate(self._calibration(raw, self.labels, matrix), raw)
        return apply_vetoes(scores, self.kept, matrix, self.brief.scale[0])

    def reward(self, matrix: Floats) -> float:
        """Agreement with the labels, less a cost per criterion. At most 1, and higher is better."""
        agreement = self._agreement(self.cross_validate(matrix))
        return float(np.nan_to_num(agreement) - self.settings.criterion_cost * matrix.shape[1])

    def _agreement(self, scores: Floats) -> float:
        """An error becomes the share of a constant's error that is removed, so that one pair of
        exploration constants suits every metric and scale."""
        if self.brief.kind == "ranking" and self.settings.fit:
            # A ranking metric hangs on a few top rows, which some state gets right by luck.
            return self.correlation(scores)
        judged = ~np.isnan(scores)
        labels, scores = self.labels.take(judged), scores[judged]
        if self.brief.kind == "preference":
            return soft_accuracy(labels.margins(labels.values), labels.margins(scores))
        value = labels.measure(self.brief.metric, scores)
        return 1 - value / self._constant if METRICS[self.brief.metric].is_error else value
