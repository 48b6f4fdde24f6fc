"""Combining a head's readout with the criteria's score, where that gains in cross-validation."""

from collections.abc import Sequence

import numpy as np

from rubricate.evaluators.criterion import WeightedCriterion
from rubricate.evaluators.dataset import Dataset
from rubricate.evaluators.fitting import FEWEST_TO_CALIBRATE, Fitter, apply_vetoes
from rubricate.evaluators.head.readout import Head
from rubricate.evaluators.head.regression import Regression
from rubricate.evaluators.metrics import Floats
from rubricate.evaluators.rubric import Rubric
from rubricate.evaluators.task import SearchSettings

# In units of the search's reward. A smaller gain is not worth a score that cannot be read.
MIN_GAIN = 0.02
# The two scores can differ greatly in quality, so the pull towards equal weights is slight.
SHRINKAGE_ROWS = 1
# Stands for the criteria's score, so that a lock guarantees it half of an equal share.
_LOCKED_CRITERIA = WeightedCriterion(aspect="Criteria", locked=True)


def fit_head(
    regression: Regression,
    criteria_scores: Floats,
    train: Dataset,
    seed: int,
    criteria: Sequence[WeightedCriterion],
    criteria_matrix: Floats,
) -> Head | None:
    """`criteria_scores` has a value from 0 to 1 for each row of `train`, or NaN to leave it out.
    `criteria` give the locks and vetoes, and name the first columns of `criteria_matrix`.

    The criteria were chosen and fitted on these rows and the readouts are held out, so the
    comparison favours the criteria.
    """
    # A veto sets its rows' scores, so their labels must not lower the calibration of the others.
    caps = apply_vetoes(np.full(len(criteria_scores), np.inf), criteria, criteria_matrix, 0)
    readouts = np.array(regression.held_out_scores, dtype=float)
    unvetoed_scores = np.where(np.isfinite(caps), np.nan, criteria_scores)
    matrix = np.column_stack([unvetoed_scores[: len(readouts)], readouts])
    train = train.head(len(readouts))
    rows = train.scored_rows(matrix)
    matrix, labels = matrix[rows], train.labels.take(rows)
    if len(rows) < FEWEST_TO_CALIBRATE or len(labels.members()) < 2 or not np.ptp(labels.values):
        return None
    is_locked = any(criterion.locked and not criterion.veto for criterion in criteria)
    kept = [_LOCKED_CRITERIA] if is_locked else []
    fitter = Fitter(
        train.brief, labels, SearchSettings(criterion_cost=0), seed, kept, SHRINKAGE_ROWS
    )
    fit = fitter.fit(matrix)
    weight = round(float(fit.weights[1]), 6)
    if not weight or fitter.reward(matrix) - fitter.reward(matrix[:, :1]) < MIN_GAIN:
        return None
    return Head(
        weight=weight, pooling=fit.pooling, calibration=fit.calibration, readout=regression.readout
    )


def add_head(
    rubric: Rubric, regression: Regression, train: Dataset, matrix: Floats, seed: int
) -> Rubric:
    """`matrix` holds the scores of `rubric.criteria` on `train`, and `rubric` has no head."""
    scores = np.interp(rubric.fit.predict(matrix), rubric.scale, (0, 1))
    head = fit_head(regression, scores, train, seed, rubric.criteria, matrix)
    framed = head and head.model_copy(update={"frame_id": rubric.frame.id})
    return rubric.model_copy(update={"head": framed})
