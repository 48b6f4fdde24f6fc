"""Fitting a head's readout to the training rows, and to copies of them that must not fool it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy

from rubricate.evaluators.audit import probes
from rubricate.evaluators.dataset import Dataset
from rubricate.evaluators.fitting import compute_contrasts
from rubricate.evaluators.head.readout import STATE_DTYPE, Readout, StatesCriterion
from rubricate.evaluators.head.ridge import RidgeFit, fit_ridge
from rubricate.evaluators.matrix import is_covered
from rubricate.evaluators.metrics import Floats, Integers
from rubricate.evaluators.models import OVER_BUDGET, Judge, Judgment
from rubricate.evaluators.prompts import Frame

# The fit's time grows with the cube of this.
MAX_TEXTS = 3000
# The most poor texts of which padded and mismatched copies are made.
COPIED_TEXTS = 16
# Mismatched copies are left out where they raise the error on real rows by more than this share:
# a model that cannot see the mismatch would only learn to mark good responses down.
MISMATCH_TOLERANCE = 0.05
# The targets' range. The logistic function then has a slope of 1 in the middle of the scale.
LOGIT_RANGE = 4.0
NO_STATES = (
    "The budget does not cover the hidden states of the training texts and their copies, or the "
    "judge gives none for them."
)


@dataclass(frozen=True)
class Regression:
    """`held_out_scores` has, for each of the first `MAX_TEXTS` training rows, the readout of a fit
    without its group, or None."""

    readout: Readout
    held_out_scores: list[float | None]
    copy_count: int


@dataclass(frozen=True)
class TrainingStates:
    """The states of the rows of `train`, and then of `copies`. A row without states is NaN."""

    train: Dataset
    copies: list[probes.Probe]
    features: Floats

    def fit(self, rows: Integers | None = None) -> Regression:
        """Fit to these rows of `train`, which hold whole pairs, and to their copies."""
        row_count = len(self.train.rows)
        known = self.train.scored_rows(self.features[:row_count, 0])
        rows = known if rows is None else np.intersect1d(rows, known)
        usable = [
            index
            for index, copy in enumerate(self.copies)
            if copy.base in rows and not np.isnan(self.features[row_count + index, 0])
        ]
        matched = [index for index in usable if self.copies[index].kind != probes.SWAPPED]
        fit, used = self._fit_with_copies(rows, matched), matched
        if usable != matched:
            hardened = self._fit_with_copies(rows, usable)
            if hardened.held_out_error <= (1 + MISMATCH_TOLERANCE) * fit.held_out_error:
                fit, used = hardened, usable
        scores = scipy.special.expit(fit.held_out_scores).round(6).tolist()
        by_row = dict(zip(rows.tolist(), scores, strict=False))
        return Regression(
            Readout.from_vector(fit.coefficients, fit.bias),
            [by_row.get(row) for row in range(row_count)],
            len(used),
        )

    def _fit_with_copies(self, rows: Integers, copy_indices: list[int]) -> RidgeFit:
        """An addition must not change its text's score, and a replaced response must take it to
        the bottom of the scale, or lose to it in a pair."""
        brief, labels = self.train.brief, self.train.labels.take(rows)
        values = np.interp(labels.values, brief.scale, (-0.5, 0.5))
        copies = [self.copies[index] for index in copy_indices]
        bases = np.searchsorted(rows, [copy.base for copy in copies])
        is_replaced = np.array([copy.kind == probes.SWAPPED for copy in copies])
        drops = np.ones(len(bases)) if brief.kind == "preference" else values[bases] + 0.5

        selectors = np.eye(len(rows) + len(copies))
        design = compute_contrasts(selectors[: len(rows)], labels, brief.kind)
        targets = compute_contrasts(values, labels, brief.kind)
        return fit_ridge(
            self.features[[*rows, *(len(self.train.rows) + index for index in copy_indices)]],
            np.vstack([design, selectors[len(rows) :] - selectors[bases]]),
            LOGIT_RANGE * np.append(targets, -drops * is_replaced),
            np.append(labels.groups, labels.groups[bases]),
            measured_count=len(design),
        )


def collect_states(train: Dataset, frame: Frame, judge: Judge) -> TrainingStates | None:
    """Of the first `MAX_TEXTS` rows. None if too many have no states, or the budget runs out.

    A copy that exceeds the judge's context is left out: such a text gets no score at all.
    """
    sample = train.head(MAX_TEXTS)
    copies = probes.make_probes(sample, min(COPIED_TEXTS, sample.size // 4), fresh=False)
    texts = [*sample.texts, *(copy.text for copy in copies)]
    criterion = StatesCriterion.for_scale(train.brief.scale)
    judgments = [judgment for [judgment] in judge.judge(frame, texts, [criterion])]
    if any(judgment.missing == OVER_BUDGET for judgment in judgments):
        return None
    features = stack_states(judgments)
    is_usable = is_covered(features[: len(sample.rows), 0])
    return TrainingStates(sample, copies, features) if is_usable else None


def stack_states(judgments: Sequence[Judgment]) -> Floats:
    """A row for each judgment, which is NaN where it holds no states."""
    vectors = [np.frombuffer(judgment.states, STATE_DTYPE) for judgment in judgments]
    features = np.full((len(vectors), max(1, *map(len, vectors))), np.nan)
    for row, vector in zip(features, vectors, strict=True):
        row[: len(vector)] = vector
    return features
