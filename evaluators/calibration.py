"""A monotone map from a judge's raw scores onto people's scale, suited to the metric."""

import math
from itertools import pairwise
from statistics import median

import numpy as np
import scipy

from rubricate.evaluators.metrics import Floats, Integers
from rubricate.evaluators.task import Brief

# Pairs of a raw score and its calibrated score, joined by straight lines.
Knots = tuple[tuple[float, float], ...]

ROWS_PER_KNOT = 25
# Some of the straight line is always kept: it steadies the curve, and it breaks the curve's ties.
LINE_SHARE = 0.3
TIE_BREAK = 0.02
# The metrics that measure how far a score is from its label. The others see only order.
OF_DISTANCE = ("qwk", "mae", "mse")


def calibrate(knots: Knots, raw: Floats) -> Floats:
    xs, ys = zip(*knots, strict=True)
    return np.where(np.isnan(raw), np.nan, np.interp(raw, xs, ys))


def fit_calibration(raw: Floats, labels: Floats, brief: Brief) -> Knots:
    """Predict the mean label at each raw score; or the median, for MAE.

    QWK punishes predictions that huddle around the mean, so for it the curve is stretched until
    it has the labels' own spread.

    A search calls this for every fold of every state, so it keeps to NumPy's cheapest calls.
    """
    order = raw.argsort()
    raw, labels, count = raw[order], labels[order], len(raw)
    is_median, mean = brief.metric == "mae", labels.sum() / count
    if raw[0] == raw[-1]:
        return ((float(raw[0]), float(np.median(labels) if is_median else mean)),)
    if brief.metric not in OF_DISTANCE:
        return _line_through_labels(raw, labels, brief.scale)

    edges = _bin_edges(raw)
    sizes = edges[1:] - edges[:-1]
    xs = np.add.reduceat(raw, edges[:-1]) / sizes
    centres = np.add.reduceat(labels, edges[:-1]) / sizes
    if is_median:
        # Medians on both axes, so that a bin with several raw scores gives a point on the curve.
        xs = (raw[edges[:-1] + (sizes - 1) // 2] + raw[edges[:-1] + sizes // 2]) / 2
        centres = np.array([median(labels[a:b].tolist()) for a, b in pairwise(edges.tolist())])
    curve = scipy.optimize.isotonic_regression(centres, weights=sizes).x

    middle = raw.sum() / count
    apart, above = raw - middle, labels - mean
    slope = max(0.0, apart @ above / (apart @ apart))
    all_xs = np.array(sorted({raw[0], *xs.tolist(), raw[-1]}))
    ys = np.interp(all_xs, xs, curve) + slope * (all_xs - all_xs.clip(xs[0], xs[-1]))
    if not is_median:
        ys += LINE_SHARE * (mean + slope * (all_xs - middle) - ys)
    if brief.metric == "qwk":
        fitted = np.interp(raw, all_xs, ys)
        fitted -= (centre := fitted.sum() / count)
        if (spread := fitted @ fitted) > 1e-18 * count:
            ys = mean + (ys - centre) * math.sqrt(above @ above / spread)
    return _knots(all_xs, ys.clip(*brief.scale))


def _line_through_labels(raw: Floats, labels: Floats, scale: tuple[float, float]) -> Knots:
    """A line with the labels' mean and spread, which bends where it would leave the scale."""
    slope = labels.std() / raw.std()
    ends = min(raw.min(), 0), max(raw.max(), 1)
    xs = np.unique(np.round([*ends, raw.min(), raw.mean(), raw.max()], 6))
    return _untied(xs, (labels.mean() + slope * (xs - raw.mean())).clip(*scale), scale)


def _bin_edges(ascending: Floats) -> Integers:
    """Bins of about one size. Equal scores share one, or the file's order would count."""
    count = len(ascending)
    bins = max(2, count // ROWS_PER_KNOT)
    lasts = ascending[[(count - 1) * at // bins for at in range(1, bins)]]
    return np.array(sorted({0, *ascending.searchsorted(lasts, "right").tolist(), count}))


def match_distribution(raw: Floats, model: Floats, scale: tuple[float, float]) -> Knots:
    """Spread raw scores, from 0 to 1, as the `model` scores are spread, and tie none of them."""
    shares = np.linspace(0.05, 0.95, 7)
    xs, first = np.unique(np.nanquantile(raw, shares).round(6), return_index=True)
    ys = np.nanquantile(model, shares)[first]
    inner = (xs > 0) & (xs < 1)
    xs, ys = np.array([0, *xs[inner], 1]), np.array([scale[0], *ys[inner], scale[1]])
    return _untied(xs, ys, scale)


def _untied(xs: Floats, ys: Floats, scale: tuple[float, float]) -> Knots:
    return _knots(xs, ys + TIE_BREAK * (np.interp(xs, (xs[0], xs[-1]), scale) - ys))


def _knots(xs: Floats, ys: Floats) -> Knots:
    return tuple(zip(xs.round(6).tolist(), ys.round(4).tolist(), strict=True))
