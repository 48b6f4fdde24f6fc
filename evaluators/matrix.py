"""The score matrix: texts by criteria, from 0 to 1, with NaN for a missing judgment."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from rubricate.evaluators.budget import RAISE_IT
from rubricate.evaluators.errors import BudgetError, ModelError
from rubricate.evaluators.metrics import Floats
from rubricate.evaluators.models import OVER_BUDGET, Judgment
from rubricate.evaluators.task import ScoreRule

COVERAGE_FLOOR = 0.9


def score_matrix(judgments: Sequence[Sequence[Judgment]], rule: ScoreRule) -> Floats:
    return np.array([[judgment.score(rule) for judgment in row] for row in judgments])


def complete_rows(matrix: Floats) -> np.ndarray[tuple[int], np.dtype[np.bool_]]:
    return np.asarray(~np.isnan(matrix).any(axis=1))


def is_covered(values: Floats) -> bool:
    return bool(np.count_nonzero(~np.isnan(values)) >= COVERAGE_FLOOR * values.size)


def why_missing(row: Sequence[Judgment]) -> str | None:
    return next((judgment.missing for judgment in row if judgment.missing), None)


def require_paid(judgments: Sequence[Sequence[Judgment]]) -> None:
    if OVER_BUDGET in {judgment.missing for row in judgments for judgment in row}:
        raise BudgetError(f"The token budget ran out before every row was judged. {RAISE_IT}")


def require_coverage(judgments: Sequence[Sequence[Judgment]]) -> None:
    reasons = list(map(why_missing, judgments))
    if (covered := reasons.count(None)) < COVERAGE_FLOOR * len(reasons):
        [(reason, _)] = Counter(filter(None, reasons)).most_common(1)
        if reason == OVER_BUDGET:
            raise BudgetError(f"The token budget ran out after {covered} rows. {RAISE_IT}")
        raise ModelError(
            f"The judge answered for only {covered} of {len(reasons)} rows, mostly because "
            f"{reason}. At least {COVERAGE_FLOOR:.0%} are needed: try another model."
        )
