"""Ridge regression with many more features than rows, validated by leaving out whole groups.

scikit-learn's closed-form validation leaves out single rows. A row's padded copies, or the other
summaries of its article, would then predict it, and the smallest penalty would always win.
"""

from dataclasses import dataclass

import numpy as np
import scipy

from rubricate.evaluators.metrics import Floats, Integers

# Multiples of the number of features, which are standardised.
PENALTIES = np.logspace(-2, 2, 9)
# The square of a constant feature, in the same unit: large, so the intercept is hardly shrunk.
INTERCEPT_SCALE = 1e4


@dataclass(frozen=True)
class RidgeFit:
    """`held_out_scores` has a prediction for each text from the fit without its group."""

    coefficients: Floats
    bias: float
    held_out_scores: Floats
    held_out_error: float


def fit_ridge(
    features: Floats, design: Floats, targets: Floats, groups: Integers, measured_count: int
) -> RidgeFit:
    """Minimise |design @ features @ coefficients - targets|² plus the best of `PENALTIES`.

    `features` has a row for each text and `groups` its group. A row of `design` selects one text,
    or a difference between texts of a group. The error of its first `measured_count` rows
    selects the penalty.
    """
    mean, spread = features.mean(axis=0), features.std(axis=0)
    spread = np.maximum(spread, 0.01 * np.median(spread) + 1e-12)
    standardised = (features - mean) / spread
    constant = INTERCEPT_SCALE * features.shape[1]
    sparse_design = scipy.sparse.csr_array(design)
    # Between each text and each row of the design.
    similarity = (sparse_design @ (standardised @ standardised.T + constant)).T
    eigenvalues, eigenvectors = np.linalg.eigh(sparse_design @ similarity)
    # In the eigenbasis each penalty's inverse is diagonal, so none needs a dense matrix product.
    # `inverses`, `duals` and `scores` have a row for each penalty.
    inverses = 1 / np.add.outer(np.multiply(PENALTIES, features.shape[1]), eigenvalues)
    projected = similarity @ eigenvectors
    duals = inverses * (targets @ eigenvectors) @ eigenvectors.T
    scores = duals @ similarity.T

    row_groups = groups[np.abs(design).argmax(axis=1)]
    for group in np.unique(groups):
        rows, texts = np.flatnonzero(row_groups == group), np.flatnonzero(groups == group)
        # The change that removing `rows` makes to each dual, by the inverse of a block matrix.
        columns = inverses[:, :, None] * eigenvectors[rows].T
        corrections = np.linalg.solve(eigenvectors[rows] @ columns, duals[:, rows, None])
        scores[:, texts] -= (columns @ corrections)[:, :, 0] @ projected[texts].T

    residuals = ((sparse_design @ scores.T).T - targets)[:, :measured_count]
    errors = np.mean(residuals**2, axis=1)
    best = errors.argmin()
    text_weights = duals[best] @ design
    coefficients = text_weights @ standardised / spread
    bias = float(constant * text_weights.sum() - mean @ coefficients)
    return RidgeFit(coefficients, bias, scores[best], float(errors[best]))
