"""Moving a rubric to another judge: the same criteria, fitted again."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rubricate.evaluators.criterion import WeightedCriterion
from rubricate.evaluators.dataset import MIN_ROWS, Dataset
from rubricate.evaluators.errors import InputError, ModelError
from rubricate.evaluators.fitting import Fit, Fitter, calibration_under_vetoes, straight_line
from rubricate.evaluators.head.readout import StatesCriterion, has_states
from rubricate.evaluators.head.regression import NO_STATES, collect_states
from rubricate.evaluators.head.stacking import add_head
from rubricate.evaluators.matrix import complete_rows, require_coverage, score_matrix
from rubricate.evaluators.metrics import Floats
from rubricate.evaluators.models import Judge
from rubricate.evaluators.rubric import Rubric
from rubricate.evaluators.schema import Scale
from rubricate.evaluators.task import SearchSettings


def require_movable(rubric: Rubric, train: Dataset) -> None:
    if rubric.training:
        raise InputError("A trained judge is its weights. Train the other model with `train`.")
    if train.brief.kind == "unlabelled":
        raise InputError(
            f"{train.source}: recalibrating needs people's labels. Name them with --label; or, for "
            "a rubric without a calibration, promote it with the new --model."
        )
    if train.size < MIN_ROWS["train"] or train.rows["label"].n_unique() == 1:
        raise InputError(
            f"{train.source}: recalibrating needs {MIN_ROWS['train']} training "
            f"{train.brief.unit} with different labels, and there are {train.size}. Add more."
        )


def recalibrate(rubric: Rubric, train: Dataset, judge: Judge, score_range: Scale) -> Rubric:
    """Weights that were fitted are fitted again. Those of a written or edited rubric stay.

    A head is fitted again too, and is dropped on a server or where it gains nothing.
    `score_range` holds the label values that the ends of `rubric.scale` stand for.
    """
    source_version, had_head, is_edited = rubric.version, bool(rubric.head), rubric.is_edited
    rubric = rubric.without_head()
    if is_edited:
        cleared = {"rules": (), "provenance": None, "repaired_from": None}
        rubric = rubric.model_copy(update=cleared)
    if score_range == rubric.scale != train.brief.scale and not rubric.label_order:
        # The labels are in the rubric's units and exceed its scale, which would clip the scores.
        score_range = train.brief.scale
        rubric = rubric.model_copy(update={"scale": score_range})
    criteria = sorted(rubric.criteria, key=lambda criterion: not criterion.is_kept)
    riders = [StatesCriterion.for_scale(rubric.scale)] * (had_head and has_states(judge.identity))
    answered = judge.judge(rubric.frame, train.texts, [*criteria, *riders])
    require_coverage(judgments := [row[: len(criteria)] for row in answered])
    matrix = score_matrix(judgments, rubric.score)
    if rubric.calibration and (rubric.provenance or rubric.repaired_from):
        kept = [criterion for criterion in criteria if criterion.is_kept]
        fit = Fitter(train.brief, train.labels, SearchSettings(folds=1), 0, kept).fit(matrix)
    else:
        fit = _calibrated(criteria, rubric, train, matrix)
    weights = dict(zip((c.aspect for c in criteria), fit.weights.round(6).tolist(), strict=True))
    moved = rubric.model_copy(
        update={
            "criteria": tuple(
                c.model_copy(update={"weight": weights[c.aspect]}) for c in rubric.criteria
            ),
            "pooling": fit.pooling,
            "calibration": tuple(
                (raw, round(float(np.interp(score, score_range, rubric.scale)), 4))
                for raw, score in fit.calibration
            ),
            "judge": judge.identity,
            "migrated_from": source_version,
            "fitted_to": train.added_to(rubric.fitted_to),
        }
    ).record_fit_hash()
    if not riders:
        return moved
    in_file_order = matrix[:, [criteria.index(criterion) for criterion in rubric.criteria]]
    brief = train.brief.model_copy(update={"scale": score_range})
    rescaled = replace(train, brief=brief).on_scale(moved.scale)
    return _refit_head(moved, rescaled, in_file_order, judge)


def _refit_head(rubric: Rubric, train: Dataset, matrix: Floats, judge: Judge) -> Rubric:
    if not (states := collect_states(train, rubric.frame, judge)):
        raise ModelError(
            f"The head cannot be refitted. {NO_STATES} Raise the budget, or delete `head`."
        )
    return add_head(rubric, states.fit(), train, matrix, seed=0)


def _calibrated(
    criteria: Sequence[WeightedCriterion], rubric: Rubric, train: Dataset, matrix: Floats
) -> Fit:
    weights = np.array([criterion.weight for criterion in criteria])
    if train.brief.kind == "preference":
        return Fit(weights, straight_line(train.brief.scale), rubric.pooling)
    rows = complete_rows(matrix)
    raw = Fit(weights, straight_line((0, 1)), rubric.pooling).predict(matrix[rows])
    knots = calibration_under_vetoes(
        raw, train.labels.values[rows], train.brief, criteria, matrix[rows]
    )
    return Fit(weights, knots, rubric.pooling)
