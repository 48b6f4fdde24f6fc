"""Dry runs, and limits in tokens and money."""

import json

import pytest
from simulated import make_rows

import rubricate
from rubricate.evaluators.errors import BudgetError, InputError
from rubricate.resources.model_changes import BATCH_SIZE
from rubricate.resources.spending import OverspentError

TEXTS = [row["text"] for row in make_rows(30)]


@pytest.fixture
def profile(home, server):
    """A thousand tokens cost one unit of money."""

    def write(**changes):
        judge = {"base_url": server.url, "price": {"input": 1000, "output": 1000}} | changes
        profiles = {"profiles": {"paid": {"judge": judge}}}
        (home.root / "settings.yaml").write_text(json.dumps(profiles))
        return {"profile": "paid"}

    return write


def assert_foretold(estimate, server):
    assert estimate.calls == pytest.approx(len(server.requests), rel=0.25)
    assert estimate.tokens == pytest.approx(server.tokens, rel=0.25)
    assert estimate.cost == pytest.approx(server.tokens / 1000, rel=0.25)
    assert estimate.budget > server.tokens


def test_a_dry_run_of_score_sends_nothing_and_shows_a_real_prompt(hand_written, server, profile):
    estimate = rubricate.estimate_score(hand_written, TEXTS, **profile())
    assert not server.requests

    rubricate.score(hand_written, TEXTS, budget=estimate.budget, quiet=True, **profile())

    assert_foretold(estimate, server)
    assert any(estimate.prompt.startswith(prompt) for prompt in server.judged())


@pytest.mark.slow
def test_a_dry_run_of_learn(write_task, server, profile):
    # The simulated proposer writes neither of these.
    task = write_task(search={"gists": 0, "residual_aspects": 0})
    estimate = rubricate.estimate_learn(task, **profile())
    assert not server.requests

    learned = rubricate.learn(task, budget=estimate.budget, quiet=True, **profile())

    assert_foretold(estimate, server)
    assert "budget" not in learned.stopped


@pytest.mark.slow
@pytest.mark.usefixtures("mind")
def test_a_dry_run_of_audit(write_rubric, pairs, server, profile):
    rubric = write_rubric("Accuracy", "Clarity")
    estimate = rubricate.estimate_audit(rubric, pairs, quick=True, **profile())

    rubricate.audit(rubric, pairs, quick=True, budget=estimate.budget, quiet=True, **profile())

    assert_foretold(estimate, server)


@pytest.mark.slow
@pytest.mark.usefixtures("mind")
def test_a_dry_run_of_repair(write_rubric, pairs, server, profile):
    rubric = write_rubric({"aspect": "Thoroughness", "weight": 3}, "Depth")
    estimate = rubricate.estimate_repair(rubric, pairs, quick=True, **profile())

    rubricate.repair(rubric, pairs, quick=True, max_cost=estimate.max_cost, quiet=True, **profile())

    assert_foretold(estimate, server)


def test_a_reward_pays_for_an_answer_once(hand_written, server):
    reward = rubricate.Reward(hand_written, base_url=server.url, budget=3000)
    assert len({tuple(reward(["Why?"] * 2, TEXTS[:2])) for _ in range(30)}) == 1


@pytest.mark.parametrize("budget", [10, 2000])
def test_no_request_overruns_a_budget(hand_written, server, budget):
    with pytest.raises(BudgetError):
        rubricate.score(hand_written, TEXTS, base_url=server.url, budget=budget, quiet=True)
    assert budget - 500 < server.tokens <= budget


def test_a_limit_on_cost_holds_and_can_be_raised(hand_written, server, profile):
    with pytest.raises((BudgetError, OverspentError), match="--max-cost"):
        rubricate.score(hand_written, TEXTS, max_cost=2, quiet=True, **profile())
    assert 1000 < server.tokens <= 2000

    scored = rubricate.score(hand_written, TEXTS, max_cost=20, quiet=True, **profile())

    assert scored["rubric_score"].null_count() == 0
    assert len(server.judged()) == len(set(server.judged())) + BATCH_SIZE


def test_answers_that_are_billed_and_lost_count(hand_written, server):
    def bill_and_lose(number):
        if number > 4 and number % 4:
            server.complete(server.requests[number - 1])
            return 504, {}
        return None

    server.fault = bill_and_lose
    with pytest.raises(OverspentError, match="tries whose answers were lost"):
        rubricate.score(hand_written, TEXTS, base_url=server.url, budget=5000, quiet=True)
    assert server.tokens <= 5000


def test_a_limit_on_cost_needs_a_price(hand_written, profile):
    with pytest.raises(InputError, match="needs the prices"):
        rubricate.score(hand_written, TEXTS, max_cost=1, **profile(price=None))
    with pytest.raises(InputError, match="above zero"):
        rubricate.score(hand_written, TEXTS, max_cost=0, **profile())
