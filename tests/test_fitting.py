import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rubricate.evaluators.calibration import calibrate, fit_calibration
from rubricate.evaluators.criterion import Candidate, WeightedCriterion
from rubricate.evaluators.fitting import Fitter, apply_vetoes, fit_weights
from rubricate.evaluators.metrics import METRICS, Labels
from rubricate.evaluators.racing import race, split_for_race
from rubricate.evaluators.task import Brief, SearchSettings


def brief(metric, kind="ordinal"):
    return Brief(instruction="", inputs=("text",), scale=(1, 5), kind=kind, metric=metric)


def world(seed, rows=200):
    rng = np.random.default_rng(seed)
    labels = rng.integers(1, 6, rows).astype(float)
    return labels, 0.5 + 0.03 * (labels + rng.normal(size=rows)), rng


@pytest.mark.parametrize("metric", METRICS)
@given(st.lists(st.tuples(st.integers(0, 1000), st.integers(1, 5)), min_size=2, max_size=120))
def test_a_calibration_never_falls_or_leaves_the_scale(metric, rows):
    raw, labels = np.array(rows, dtype=float).T
    scores = calibrate(fit_calibration(raw / 1000, labels, brief(metric)), np.linspace(0, 1, 200))
    assert (np.diff(scores) >= -1e-9).all()
    assert 1 <= scores.min() <= scores.max() <= 5


@pytest.mark.parametrize(("metric", "expected"), [("mse", 4.2), ("mae", 5)])
def test_without_signal_the_calibration_is_the_metrics_best_constant(metric, expected):
    knots = fit_calibration(np.full(5, 0.5), np.array([1.0, 5, 5, 5, 5]), brief(metric))
    assert calibrate(knots, np.array([0.1, np.nan])) == pytest.approx(
        [expected, np.nan], nan_ok=True
    )


def test_qwk_gets_the_labels_spread_and_mse_a_narrower_one():
    labels, raw, rng = world(0)
    raw += rng.normal(0, 0.05, len(raw))
    spread = {
        m: calibrate(fit_calibration(raw, labels, brief(m)), raw).std() for m in ("qwk", "mse")
    }
    assert spread["qwk"] == pytest.approx(labels.std(), rel=0.15)
    assert spread["mse"] < 0.75 * labels.std()


@pytest.mark.parametrize("metric", ["spearman", "kendall"])
def test_scores_that_are_measured_by_order_lie_among_the_labels_and_keep_their_order(metric):
    labels, raw, _ = world(0)
    labels = np.maximum(labels, 4)
    fitter = Fitter(brief(metric), Labels(labels, np.arange(200), 1), SearchSettings(), 0)
    fit = fitter.fit(raw[:, None])
    assert fit.predict(raw[:, None]).mean() == pytest.approx(labels.mean(), abs=0.1)
    # The learning curve pools fits of different columns, so a fit of some rows needs that too.
    partial = fitter.fit(raw[:, None], np.arange(100))
    assert partial.predict(raw[:, None]).mean() == pytest.approx(labels.mean(), abs=0.15)
    assert (np.diff(fit.predict(np.linspace(0, 1, 500)[:, None])) > 0).all()
    assert (fitter.cross_validate(raw[:, None]).argsort() == raw.argsort()).all()


@pytest.mark.parametrize("metric", ["mse", "qwk", "spearman"])
def test_vetoed_rows_drag_down_no_others_and_the_search_sees_what_ships(metric):
    labels, raw, _ = world(0)
    passes = np.arange(200) % 4 > 0
    labels = np.where(passes, np.maximum(labels, 4), 1)
    kept = [WeightedCriterion(aspect="Safe", weight=0, veto={"below": 0.5, "cap": 2})]
    fitter = Fitter(brief(metric), Labels(labels, np.arange(200), 1), SearchSettings(), 0, kept)
    matrix = np.column_stack([passes, raw])
    shipped = apply_vetoes(fitter.fit(matrix).predict(matrix), kept, matrix, 1)
    assert shipped[passes].mean() == pytest.approx(labels[passes].mean(), abs=0.1)
    assert np.abs(fitter.cross_validate(matrix) - shipped).mean() < 0.1


def test_weights_favour_signal_and_never_invert_a_column():
    labels, good, rng = world(0)
    inverted = 1 - 0.03 * (labels + rng.normal(size=200))
    weights = fit_weights(np.column_stack([good, rng.uniform(size=200), inverted]), labels)
    assert weights[0] > 0.9
    assert weights[2] == 0
    assert weights.sum() == pytest.approx(1)


def test_cross_validation_gives_noise_no_reward():
    labels, _, rng = world(0, rows=40)
    noise = rng.uniform(size=(40, 12))

    def reward(folds):
        settings = SearchSettings(folds=folds, criterion_cost=0)
        return Fitter(brief("mse"), Labels(labels, np.arange(40), 1), settings, seed=0).reward(
            noise
        )

    assert reward(5) < 0 < reward(1)


def test_a_race_keeps_the_best_of_each_kind():
    labels, _, rng = world(0)
    noises = {Candidate(aspect=f"Scale {n}").id: 0.2 * 2**n for n in range(4)}
    entrants = [Candidate(aspect=f"Scale {n}") for n in range(4)]
    for name, noise in [("Weak flaw", 2), ("Useless flaw", 50)]:
        entrants.append(Candidate(aspect=name, kind="flaw", description=f"{name}?"))
        noises[entrants[-1].id] = noise
    columns = {id_: labels + rng.normal(0, noise, 200) for id_, noise in noises.items()}
    fitter = Fitter(
        brief("mse"), Labels(labels, np.arange(200), 1), SearchSettings(max_criteria=2), seed=0
    )
    heat, _ = split_for_race(fitter)

    kept = race(entrants, (), columns, heat, fitter)

    assert [c.aspect for c in kept] == ["Scale 0", "Weak flaw", "Scale 1"]


def test_a_ranking_is_not_won_by_one_lucky_row():
    labels, good, _ = world(0)
    labels[0], lucky = 6, np.eye(200)[0] + np.random.default_rng(0).random(200) / 2
    good[0] = good.mean()
    ranked = Labels(labels, np.arange(200) // 40, 1, relevant_from=6)
    fitter = Fitter(brief("map", "ranking"), ranked, SearchSettings(), 0)
    assert ranked.measure("map", lucky) > ranked.measure("map", good)
    assert fitter.reward(lucky[:, None]) < fitter.reward(good[:, None])


def test_a_ranking_ignores_what_only_separates_the_groups():
    labels, good, _ = world(0)
    groups = np.arange(200) % 2
    fitter = Fitter(
        brief("ndcg", "ranking"), Labels(labels + 4 * groups, groups, 1), SearchSettings(), 0
    )
    assert fitter.correlation(groups.astype(float)) == 0
    assert fitter.correlation(good) > 0.7
