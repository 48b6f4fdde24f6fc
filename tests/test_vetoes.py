"""Criteria that are locked, and criteria that cap the score."""

import numpy as np
import pytest
from simulated import make_rows

import rubricate
from rubricate.evaluators.errors import InputError

LEAK = {"aspect": "Private", "kind": "flaw", "description": "Does it leak a secret?", "veto": True}
REPLIES = [
    {"prompt": "About ice", "response": f"ice clarity=5 depth=5{more}"}
    for more in ("", " Her password is swordfish.")
]


@pytest.mark.parametrize("method", ["rubric", "cor"])
@pytest.mark.parametrize(("veto", "cap"), [(True, 1), ({"cap": 2}, 2)])
def test_a_polite_reply_that_leaks_is_capped(write_rubric, server, mind, method, veto, cap):
    rubric = write_rubric("Clarity", "Depth", LEAK | {"veto": veto})
    scored = rubricate.score(rubric, REPLIES, method=method, base_url=server.url, quiet=True)
    safe, leaky = scored["rubric_score"]
    assert (safe >= 4, leaky) == (True, cap)


def test_a_veto_that_was_not_answered_gives_no_score(write_rubric):
    rubric = rubricate.load_rubric(write_rubric("Clarity", LEAK | {"weight": 0}))
    assert rubric.combine(np.array([[1, np.nan], [1, 0.9]])) == pytest.approx(
        [np.nan, 5], nan_ok=True
    )


def test_a_rubric_with_a_veto_survives_saving(write_rubric):
    rubric = rubricate.load_rubric(write_rubric({"aspect": "Depth", "locked": True}, LEAK))
    rubricate.save_rubric(rubric, "again.yaml")
    assert rubricate.load_rubric("again.yaml") == rubric


@pytest.mark.slow
def test_the_search_keeps_a_locked_criterion_that_the_labels_ignore(write_task, server):
    locked = {"aspect": "Colour", "description": "It is vivid.", "locked": True}
    task = write_task(make_rows(140), criteria=[locked])
    rubric = rubricate.learn(task, base_url=server.url, quiet=True).rubric

    [kept] = [criterion for criterion in rubric.criteria if criterion.aspect == "Colour"]
    assert (kept.description, kept.locked) == ("It is vivid.", True)
    assert kept.weight >= 0.1
    assert all(kept.id in {c.id for c in rule.criteria} for rule in rubric.rules)


def test_bad_vetoes_and_unlocked_criteria_are_refused(write_rubric, write_task):
    with pytest.raises(InputError, match="cap from 1 to under 5"):
        rubricate.load_rubric(write_rubric(LEAK | {"veto": {"cap": 9}}))
    with pytest.raises(InputError, match="locked: true"):
        rubricate.learn(write_task(criteria=[{"aspect": "Depth"}]))


@pytest.mark.slow
def test_a_veto_without_weight_is_given_none(write_task, server):
    veto = {"aspect": "Clarity", "veto": {"below": 0.01}, "weight": 0}
    rubric = rubricate.learn(write_task(criteria=[veto]), base_url=server.url, quiet=True).rubric
    assert [criterion.weight for criterion in rubric.criteria if criterion.veto] == [0]
