"""How much of a score with a head the criteria account for."""

import numpy as np

from rubricate.evaluators.dataset import Dataset
from rubricate.evaluators.fitting import compute_contrasts
from rubricate.evaluators.metrics import Floats


def measure_explained_share(test: Dataset, scores: Floats, criteria_scores: Floats) -> float:
    """The squared correlation of the two, or 0 if it is negative. Only differences within a pair
    or a ranked group count, as they do for the task's metric."""
    rows = test.scored_rows(np.column_stack([scores, criteria_scores]))
    labels = test.labels.take(rows)
    pair = np.array(
        [
            compute_contrasts(values[rows], labels, test.brief.kind)
            for values in (scores, criteria_scores)
        ]
    )
    return max(0.0, float(np.corrcoef(pair)[0, 1])) ** 2 if pair.std(axis=1).all() else 0.0
