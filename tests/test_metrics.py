import math
from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score, cohen_kappa_score

from rubricate.evaluators.bootstrap import Estimate, resample
from rubricate.evaluators.metrics import METRICS, Labels

LABELS = Labels(
    np.array([1.0, 2, 4, 1, 1, 4]),
    np.array([0, 0, 0, 1, 1, 1]),
    floor=1,
    relevant_from=2,
    seats=np.arange(6),
)
SCORES = np.array([2.0, 1, 4, 1, 3, 2])

WORKED_OUT = {
    # 1 - MSE / (both variances + the squared gap of the means); it counts the unused point 3.
    "qwk": 1 - (10 / 6) / (65 / 36 + 41 / 36),
    "mae": 1.0,
    "mse": 10 / 6,
    "spearman": 4.75 / math.sqrt(15 * 16.5),
    "kendall": 3 / math.sqrt(11 * 13),
    # Of the three pairs in turn, only the second is in people's order.
    "accuracy": 1 / 3,
    "map": ((1 + 2 / 3) / 2 + 1 / 2) / 2,
    "ndcg": ((3 + 1 / 2) / (3 + 1 / math.log2(3)) + 1 / math.log2(3)) / 2,
}


@pytest.mark.parametrize("name", METRICS)
def test_matches_a_value_worked_out_on_paper(name):
    assert LABELS.measure(name, SCORES) == pytest.approx(WORKED_OUT[name])


@pytest.mark.parametrize("name", METRICS)
@given(order=st.permutations(range(6)))
def test_ignores_the_order_of_rows(name, order):
    order = np.array(order)
    if METRICS[name].pairwise:
        order = np.array([[row, row + 1] for row in order if row % 2 == 0]).ravel()
    assert LABELS.take(order).measure(name, SCORES[order]) == pytest.approx(WORKED_OUT[name])


@pytest.mark.parametrize("name", METRICS)
def test_the_labels_themselves_are_perfect_and_a_constant_is_not(name):
    perfect = 0 if METRICS[name].is_error else 1
    assert LABELS.measure(name, LABELS.values) == pytest.approx(perfect)
    assert abs(LABELS.measure(name, np.full(6, 2.0)) - perfect) > 0.1


@given(st.lists(st.tuples(st.integers(0, 6), st.floats(0, 6)), min_size=2))
def test_qwk_is_scikit_learns(rows):
    labels, scores = np.array([(0, 1), *rows]).T
    theirs = cohen_kappa_score(labels, scores.round(), labels=range(7), weights="quadratic")
    assert METRICS["qwk"].measure(labels, scores) == pytest.approx(theirs, abs=1e-9)


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 2)), min_size=1, max_size=3))
def test_tied_rows_count_in_map_as_if_shuffled(rows):
    relevant, scores = np.array([(True, 1), *rows], dtype=float).T
    shuffled = [
        average_precision_score(relevant, scores + np.array(order) / 10)
        for order in permutations(range(len(scores)))
    ]
    assert METRICS["map"].measure(relevant, scores) == pytest.approx(np.mean(shuffled))


def test_a_group_with_nothing_relevant_is_left_out_of_a_ranking():
    labels = Labels(np.array([0.0, 1, 0, 0]), np.array([0, 0, 1, 1]), floor=0, relevant_from=1)
    assert labels.measure("map", np.array([0.0, 1, 0, 1])) == 1


def test_copies_within_a_group_do_not_narrow_the_interval():
    rng = np.random.default_rng(0)
    values, scores = rng.normal(size=(2, 30))

    def width(groups, copies):
        labels = Labels(values.repeat(copies), groups, floor=0)
        estimate = Estimate.of(resample(labels, "mae", scores.repeat(copies), seed=0))
        return estimate.high - estimate.low

    alone = width(np.arange(30), 1)
    assert width(np.arange(30).repeat(9), 9) == pytest.approx(alone, rel=0.05)
    assert width(np.arange(270), 9) < alone / 2
