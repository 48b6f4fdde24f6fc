"""The drift tests' error rates, in simulation. benchmarks/drift.py measures them more closely."""

import numpy as np
import pytest
from drifting import World
from scipy import stats

from rubricate.evaluators.production.jackknife import jackknife


def test_the_jackknife_of_a_mean_is_students_interval():
    values = np.random.default_rng(0).normal(size=40)
    ours = jackknife(lambda rows: values[rows].mean(), np.arange(40).reshape(-1, 1)).estimate
    assert (ours.low, ours.high) == pytest.approx(
        stats.ttest_1samp(values, 0).confidence_interval()
    )


@pytest.mark.slow
def test_false_alarms_stay_under_one_in_twenty():
    world = World("mse", group_size=5, tolerance=0)
    assert np.mean([bool(world.failed_checks(seed)) for seed in range(200)]) < 0.05


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "check"),
    [
        ({"judge": 0.5}, "judge_drift"),
        ({"scramble": 0.8}, "judge_drift"),
        ({"texts": -0.5}, "score_drift"),
        ({"people": -0.5}, "agreement_drift"),
    ],
)
def test_a_shift_is_caught_by_its_own_check(change, check):
    assert np.mean([check in World("mse").failed_checks(s, **change) for s in range(40)]) >= 0.95


def test_a_judge_that_cannot_vary_is_allowed_the_tolerance():
    world = World("mse", noise=0)
    assert "judge_drift" not in world.failed_checks(0, judge=0.05)
    assert "judge_drift" in world.failed_checks(0, judge=0.15)
