"""Coverage of the 95% intervals, and the cases in which the rows cannot give one."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from pydantic import TypeAdapter

from benchmarks.coverage import SCENARIOS, Scenario, simulate, summarize
from rubricate.evaluators import bootstrap, weighted_metrics
from rubricate.evaluators.audit import fit
from rubricate.evaluators.audit.inspection import Inspection
from rubricate.evaluators.audit.results import Audit, Figure
from rubricate.evaluators.audit.statistics import weighted_sum
from rubricate.evaluators.audit.subjects import PromptSubject
from rubricate.evaluators.bootstrap import Estimate, resample
from rubricate.evaluators.dataset import Dataset
from rubricate.evaluators.evaluation import CONSTANT, RUBRIC, Evaluation, compare
from rubricate.evaluators.learning_curve import LearningCurve
from rubricate.evaluators.metrics import METRICS, Labels
from rubricate.evaluators.task import Brief


def create_dataset(labels, contexts=(), groups=None, metric="qwk"):
    """`contexts` has a list of cells for each input but the last."""
    responses = [f"response {row}" for row in range(len(labels))]
    brief = Brief(
        instruction="",
        inputs=(*(f"context {index}" for index in range(len(contexts))), "response"),
        scale=(int(min(labels)), int(max(labels))),
        kind="ordinal",
        metric=metric,
    )
    rows = {
        "label": np.array(labels, dtype=float),
        "group": responses if groups is None else list(map(str, groups)),
        "text": [list(map(str, cells)) for cells in zip(*contexts, responses, strict=True)],
    }
    return Dataset(brief, "rows.csv", pl.DataFrame(rows))


def evaluate_perfect_scores(dataset):
    labels = dataset.labels.values
    methods = {RUBRIC: labels, CONSTANT: np.full(len(labels), labels.mean())}
    results = compare(methods, dataset, np.arange(len(labels)), seed=0, headline=True)
    return Evaluation(dataset.brief.metric, results, [], [], 1, 0, {})


def count_clusters(dataset):
    return [len(clusters) for clusters in dataset.labels.cluster_members()]


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["10 groups of 10", "10 unequal groups", "95% in one class, 200 rows"]
)
def test_coverage_is_at_least_93_percent(name, monkeypatch):
    monkeypatch.setattr(Scenario, "metrics", ("qwk", "mse"))
    outcomes = simulate(replace(SCENARIOS[name], population_rows=100_000), 200, seed=2)
    for key, trials in outcomes.items():
        coverage, _, declined = summarize(trials)
        assert coverage >= 0.93, key
        assert declined < 0.05, key


@pytest.mark.parametrize("metric", [name for name in METRICS if not METRICS[name].within_groups])
@pytest.mark.parametrize("max_rows", [0, 100])
def test_a_weighted_metric_equals_the_metric_of_repeated_rows(metric, max_rows, monkeypatch):
    monkeypatch.setattr(weighted_metrics, "MAX_PAIR_MATRIX_ROWS", max_rows)
    random = np.random.default_rng(0)
    labels = Labels(random.integers(1, 6, 40) * 1.0, np.arange(40) // 2, 1, seats=np.arange(40))
    copies = random.integers(3, size=(5, 20))
    pairs = np.arange(40).reshape(20, 2)
    for scores in (random.uniform(1, 5, 40).round(1), np.full(40, 3.0)):
        resamples = [pairs.repeat(counts, axis=0).ravel() for counts in copies]
        expected = [labels.take(rows).measure(metric, scores[rows]) for rows in resamples]
        statistic = weighted_metrics.build_weighted_metric(labels, metric, scores)
        assert statistic(copies.repeat(2, axis=1) * 1.0) == pytest.approx(expected)


def test_an_interval_on_many_independent_rows_is_close_to_the_normal_one(monkeypatch):
    monkeypatch.setattr(bootstrap, "RESAMPLES", 500)
    labels, (scores, *_) = Scenario().sample(np.random.default_rng(0))
    estimate = Estimate.of(resample(labels, "mae", scores, seed=0))
    expected_width = 2 * 1.96 * np.abs(labels.values - scores).std() / np.sqrt(200)
    assert estimate.high - estimate.low == pytest.approx(expected_width, rel=0.15)
    assert estimate == Estimate.of(resample(labels, "mae", scores, seed=0))


@pytest.mark.parametrize("metric", ["qwk", "mae", "mse", "spearman", "kendall"])
@pytest.mark.parametrize("group_size", [1, 3])
def test_perfect_scores_get_a_nonzero_width_and_beat_a_constant(metric, group_size):
    groups = np.arange(30) // group_size
    evaluation = evaluate_perfect_scores(create_dataset([1, 2, 3, 4, 5] * 6, (), groups, metric))
    estimate = evaluation.headline
    assert (estimate.low == 0) if METRICS[metric].is_error else (estimate.high == pytest.approx(1))
    assert 0.05 < estimate.high - estimate.low < 0.5
    assert evaluation.verdict == "The rubric beats every baseline."


@pytest.mark.parametrize(
    ("dataset", "reason"),
    [
        (create_dataset([0] + [1] * 59), "too few failures"),
        (create_dataset([0] * 6 + [1] * 54, groups=np.arange(60) // 6), "too few failures"),
        (create_dataset([0, 1] * 30, groups=np.arange(60) // 20), "too few groups"),
        (create_dataset([0, 1] * 30, [np.arange(60) // 20]), "too few groups"),
        (create_dataset([0, 1] * 30, groups=np.arange(60).clip(50)), "too few groups"),
    ],
)
def test_too_little_data_gives_no_interval_and_no_verdict(dataset, reason):
    evaluation = evaluate_perfect_scores(dataset)
    assert evaluation.headline == Estimate(1, -1, 1, reason)
    assert str(evaluation.headline) == f"1.000 ({reason} to tell)"
    assert evaluation.results[1].standing == "undecidable"
    assert evaluation.verdict.startswith(f"Undecidable: {reason} to tell")
    assert not evaluation.beats_every_baseline

    scores = dataset.labels.values[:, None]
    inspection = Inspection(PromptSubject("", None), None, dataset, scores, None, 0)
    audit = Audit("", [], fit.accuracy_of(inspection, scores[:, 0]), {}, [], {"accuracy": 0.6}, 0)
    assert audit.checks == {"accuracy": "inconclusive"}
    assert reason in audit.why_open("accuracy")


def test_an_undecidable_figure_decides_nothing():
    gain = Estimate(0, 0, 0, "too few failures")
    assert LearningCurve("qwk", [80, 160], [0.5, 0.5], gain).advice.startswith("It is unclear")
    flat = LearningCurve("qwk", [80, 160], [0.5, 0.5], Estimate(0, -0.01, 0.01))
    assert "would help little" in flat.advice
    assert replace(flat, lacks_test_rows=True).advice.startswith("It is unclear")
    audit = Audit("", [], [Figure("lead_over_length", gain)], {}, [], {"lead_over_length": 0}, 0)
    assert audit.status == "inconclusive"
    change = weighted_sum([Estimate(0.9, 0, 1, "too few groups"), Estimate(0, 0, 0.1)], [1, -1])
    assert change == Estimate(0.9, -0.1, 1, "too few groups")


def test_an_estimate_stored_without_a_reason_opens():
    stored = '{"value": 0.5, "low": 0.4, "high": 0.6}'
    assert TypeAdapter(Estimate).validate_json(stored) == Estimate(0.5, 0.4, 0.6)


ROWS = np.arange(120)


@pytest.mark.parametrize(
    ("contexts", "groups", "expected"),
    [
        pytest.param([ROWS // 10], None, [12], id="shared prompts"),
        pytest.param([ROWS * 0], None, [120], id="a system prompt"),
        pytest.param([ROWS.clip(110)], None, [120], id="a prompt that nearly all share"),
        pytest.param([ROWS * 0, ROWS // 10], None, [12], id="a system prompt and shared prompts"),
        pytest.param([[""] * 60 + list(ROWS[:60] // 10)], None, [66], id="blank contexts"),
        pytest.param([ROWS // 20, ROWS // 5], None, [6], id="questions within articles"),
        pytest.param([ROWS // 20], ROWS // 5, [6], id="groups within articles"),
        pytest.param([ROWS // 5], ROWS // 20, [6], id="prompts within groups"),
        pytest.param([ROWS // 10, ROWS % 10], None, [10, 12], id="crossed contexts"),
        pytest.param([ROWS % 105], ROWS // 10, [12], id="a few contexts repeat across groups"),
    ],
)
def test_rows_that_share_a_context_form_a_cluster(contexts, groups, expected):
    dataset = create_dataset([0, 1] * 60, contexts, groups)
    assert count_clusters(dataset) == expected
    assert len(dataset.labels.members()) == (120 if groups is None else len(set(groups)))


def test_a_shared_context_gives_the_interval_of_an_explicit_group():
    labels, (scores, *_) = SCENARIOS["10 groups of 10"].sample(np.random.default_rng(0))
    implicit, explicit = (
        compare({RUBRIC: scores}, dataset, np.arange(100), seed=0)[0]
        for dataset in (
            create_dataset(labels.values, [labels.groups]),
            create_dataset(labels.values, groups=labels.groups),
        )
    )
    assert implicit == explicit


def test_verdict_names_the_input_that_leaves_too_few_groups():
    labels = np.arange(60) % 5 + 1
    data = create_dataset(labels, [range(60), np.arange(60) % 3])
    results = compare({RUBRIC: labels * 1.0, CONSTANT: np.full(60, 3.0)}, data, np.arange(60), 0)
    context = bootstrap.describe_shared_context(data.texts)

    verdict = Evaluation("qwk", results, [], [], 1, 0, {}, shared_context=context).verdict

    assert "The input 'context 1' divides the test rows into 3 groups" in verdict
    assert "make a task for each" in verdict


@pytest.mark.parametrize("contexts", [(), [["one system prompt"] * 60], [np.arange(60) % 6]])
def test_no_input_is_named_where_there_are_enough_groups(contexts):
    data = create_dataset(np.arange(60) % 5 + 1, contexts)

    assert bootstrap.describe_shared_context(data.texts) is None
