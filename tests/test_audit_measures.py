"""The audit's statistics and readers, against values from outside the code."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rubricate.evaluators.audit import statistics
from rubricate.evaluators.audit.plan import plan_for
from rubricate.evaluators.audit.settings import AuditSettings
from rubricate.evaluators.audit.structure import wording_faults
from rubricate.evaluators.criterion import Criterion
from rubricate.evaluators.incumbent import fill, read_unit_score
from rubricate.evaluators.metrics import Labels
from rubricate.evaluators.models import Reply


def alpha_by_definition(by_judge):
    """From the coincidences, with the ordinal distance as Krippendorff defines it."""
    units = [unit[~np.isnan(unit)] for unit in by_judge.T if (~np.isnan(unit)).sum() > 1]
    ratings = np.concatenate(units)

    def distance(a, b):
        between = np.sum((ratings >= min(a, b)) & (ratings <= max(a, b)))
        return (between - (np.sum(ratings == a) + np.sum(ratings == b)) / 2) ** 2

    def disagreement(values):
        return sum(distance(a, b) for a, b in combinations(values, 2)) / (len(values) - 1)

    return 1 - sum(map(disagreement, units)) / disagreement(ratings)


@pytest.mark.parametrize("seed", range(5))
def test_alpha_is_ordinal_and_allows_missing_ratings(seed):
    rng = np.random.default_rng(seed)
    by_judge = (rng.integers(0, 8, 20) + rng.choice([0, 0, 3], (3, 20))) / 10
    by_judge[rng.random((3, 20)) < 0.2] = np.nan
    assert statistics.ordinal_alpha(by_judge) == pytest.approx(alpha_by_definition(by_judge))


def test_alpha_is_undefined_for_a_constant_score():
    assert np.isnan(statistics.ordinal_alpha(np.full((2, 9), 0.5)))


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 4)), min_size=2, max_size=25))
def test_accuracy_on_scores_counts_every_pair_that_people_told_apart(rows):
    labels, scores = np.array(rows, dtype=float).T
    wins = [
        (np.sign((a - b) * (x - y)) + 1) / 2 for (a, x), (b, y) in combinations(rows, 2) if a != b
    ]
    found = statistics.accuracy(Labels(labels, np.arange(len(rows)), 0), scores, "ordinal")
    assert found == pytest.approx(np.mean(wins) if wins else np.nan, nan_ok=True)


def test_copies_add_no_dimension():
    one, other = np.array([1.0, 1, -1, -1]), np.array([1.0, -1, 1, -1])
    assert statistics.effective_dimensionality(np.column_stack([one, one])) == pytest.approx(1)
    assert statistics.effective_dimensionality(np.column_stack([one, other])) == pytest.approx(2)


@given(st.integers(1, 30), st.integers(1, 4), st.booleans())
def test_a_default_audit_plans_at_most_900_calls_a_criterion(criteria, judges, reruns):
    plan = plan_for(AuditSettings(), criteria, judges, reruns=reruns)
    assert plan.calls(criteria, judges, reruns=reruns, quick=False) <= 900 * criteria
    assert plan.texts >= 80


@pytest.mark.parametrize(
    ("description", "fault"),
    [
        ("It cites a source for each claim, with a link.", None),
        ("word " * 151, "over 150 words"),
        ("It is short, kind, true, neat, and funny.", "5 clauses in a sentence"),
        ("Is it true? Is it kind?", "more than one question"),
        ("If it has code, it has tests unless they were waived.", "nested conditions"),
    ],
)
def test_the_wording_budget(description, fault):
    criterion = Criterion(aspect="A", kind="yes_no", description=description)
    assert wording_faults(criterion) == ([fault] if fault else [])


@pytest.mark.parametrize(
    ("reply", "score"),
    [
        ("7", 7),
        ("**7**/10. It names 3 things.", 7),
        ("It has 2 faults. Rating: [[4]]", 4),
        ('{"reason": "2 faults", "score": 6.5}', 6.5),
        ("Score (1-10): 8", 8),
        ("1. It is clear.\n2. It is short.\nFinal score: 9 out of 10", 9),
        ("I would give it a 5.", 5),
        ("It is fine.\n8", 8),
        ("1. It is clear.\n2. It is short.", None),
        ("3 of its claims are wrong, so it is poor.", None),
        ("Score: 4/5", None),
        ("Score: 11", None),
        ("Score: 6-7", None),
        ("Score: 10-11", None),
        ("Yes", None),
        ("Score: 9\nThe result is 4, which is right.", 9),
        ('{"score": 9, "reason": "fit for grade 3 readers"}', 9),
        ("Rating: 2. A score of 10 would need sources.", 2),
        ("Clarity score: 3\nDepth score: 9\nOverall score: 6", 6),
        ("Clarity score: 3\nDepth score: 9", None),
        ("It is sound. [RESULT] 4", 4),
    ],
)
def test_an_incumbents_score_is_read_or_missing(reply, score):
    expected = np.nan if score is None else (score - 1) / 9
    assert read_unit_score(Reply(reply), (1, 10)) == pytest.approx(expected, nan_ok=True)


def test_a_placeholder_inside_a_text_stays_text():
    prompt = fill("{a} and ${b}, not {c}", (("a", "{b}"), ("b", r"\1 $a")))
    assert prompt.message == r"{b} and \1 $a, not {c}"
