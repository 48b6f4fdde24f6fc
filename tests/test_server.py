"""The server back end, against the habits and failures of real servers."""

import json
import time
from contextlib import ExitStack
from itertools import cycle

import pytest
from simulated import make_rows

import rubricate
from rubricate.evaluators.criterion import Criterion
from rubricate.evaluators.errors import ModelError
from rubricate.evaluators.prompts import Frame, Templates
from rubricate.resources.endpoint import Endpoint
from rubricate.resources.model_changes import BATCH_SIZE
from rubricate.resources.replies import read_judgment
from rubricate.resources.server import Dialect
from rubricate.resources.throttle import BACK_OFF, CEILING, START, Throttle

TEXTS = [row["text"] for row in make_rows(30)]


@pytest.fixture
def score(hand_written, server):
    def score(texts=TEXTS, on=server, **keys):
        return rubricate.score(hand_written, texts, base_url=on.url, quiet=True, **keys)

    return score


@pytest.mark.parametrize(
    ("habits", "has_probabilities"),
    [
        ({"refused_fields": {"continue_final_message"}}, True),
        ({"takes_opening": False, "preamble": ["**", "Score", ":", " "]}, True),
        ({"preamble": ["<think>", "3", *[" hm"] * 30, "</think>", "\n"]}, True),
        ({"logprobs": False}, False),
        ({"refused_fields": {"max_tokens", "temperature", "logprobs"}}, False),
    ],
)
def test_each_kind_of_server_gives_the_same_answers(score, start_server, habits, has_probabilities):
    other = start_server()
    vars(other).update(habits)
    expected, found = score()["rubric_clarity"], score(on=other)["rubric_clarity"]
    if has_probabilities:
        assert found.equals(expected)
    else:
        assert found.equals(found.round())
        assert (found - expected).abs().max() < 0.7


def test_a_repeated_opening_is_not_read_as_the_answer(server):
    server.preamble = ["Score", " (", "1", "-", "5", "):", " "]
    question = Frame("", Templates()).question(
        (("text", "clarity=5"),), Criterion(aspect="Clarity")
    )
    request = Dialect(reasoning=False, logprobs=True, opening=None).request(question.prompt, 16)
    reply = Endpoint(server.url, None).complete(request | {"model": "", "logprobs": True})

    judgment = read_judgment(reply, question, True)
    assert judgment.score("expected") > 0.5


def test_one_unreadable_canary_does_not_refuse_the_server(score, server):
    expected = score()

    def continue_after_answer(number):
        if "Me and him" not in str(request := server.requests[number - 1]):
            return None
        status, body = server.complete(request)
        [choice] = body["choices"]
        choice["message"]["content"] += ", 2, 3"
        choice["logprobs"]["content"].append({"token": ", 2, 3", "logprob": -1.0})
        return status, body

    server.fault, server.requests = continue_after_answer, []
    assert score().equals(expected)
    assert not server.judged()


@pytest.mark.slow
def test_three_failures_in_ten_change_nothing(score, start_server, monkeypatch):
    monkeypatch.setattr("rubricate.resources.endpoint.TIMEOUT_SECONDS", 0.2)
    flaky = start_server()
    broken_off = {"choices": [{"message": {"content": "5"}, "finish_reason": "abort"}]}
    replies = [{"choices": []}, broken_off, "<html>Sign in</html>", '{"choices": [{"mess']
    faults = cycle([(429, {}), (500, {}), "silence", *((200, body) for body in replies)])

    def fault(number):
        chosen = next(faults) if number % 10 in (2, 5, 8) else None
        return time.sleep(1) if chosen == "silence" else chosen

    flaky.fault = fault
    assert score(on=flaky).equals(score())


def test_a_wrong_model_fails_at_once(score, server):
    server.fault = lambda _: (404, {"error": {"message": "no such model"}})
    with pytest.raises(ModelError, match="does not know this model"):
        score(model="simulatde")
    assert len(server.requests) == 1


def test_other_scripts_reach_the_judge_as_they_are(score, server):
    score(["안녕 こんにちは clarity=4"])
    score([{"text": {"greeting": "こんにちは clarity=2"}}])
    assert len([prompt for prompt in server.judged() if "こんにちは" in prompt]) == 4


def test_a_ten_is_never_read_as_a_one(score, server):
    score(["clarity=1"])
    server.mind = lambda request: "clarity=5" in str(request) and {"10": 1.0}
    assert score(["clarity=5"])["rubric_clarity"].to_list() == [None]


def test_an_outage_stops_the_run_and_a_rerun_buys_only_the_rest(score, server):
    server.fault = lambda number: (503, {}) if number > 30 else None
    with pytest.raises(ModelError, match="keeps failing with status 503"):
        score()
    server.fault, server.requests = lambda number: None, []
    assert score()["rubric_score"].null_count() == 0
    assert len(server.judged()) == 2 * len(TEXTS) - (30 - 4) + BATCH_SIZE


def test_a_passing_refusal_at_the_start_costs_no_cached_judgment(score, server):
    score()
    server.fault, server.requests = lambda number: number == 2 and (400, {}), []
    score()
    assert not server.judged()


def test_a_wrong_key_fails_at_once_and_is_not_repeated_back(score, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "secret-key")
    server.fault = lambda number: (401, {"error": {"message": "secret-key is wrong"}})
    with pytest.raises(ModelError, match="did not accept the key") as refusal:
        score()
    assert "secret" not in str(refusal.value)
    assert len(server.requests) == 1


@pytest.mark.parametrize("logprobs", [True, False])
def test_a_failed_judgment_is_missing_with_a_reason_and_never_cached(score, server, logprobs):
    server.context, server.logprobs = 500, logprobs
    texts = ["clarity=4", "unanswerable", "long " * 900]
    scored = score(texts)
    assert scored["rubric_score"].is_null().to_list() == [False, True, True]
    assert "exactly one of the possible answers" in scored["rubric_missing"][1]
    assert "longer than the model's context" in scored["rubric_missing"][2]

    server.context = 5000
    assert score(texts)["rubric_score"][2] is not None


def test_requests_overlap_up_to_the_profiles_limit(hand_written, server, home):
    waiting, most = set(), []

    def linger(number):
        waiting.add(number)
        most.append(len(waiting))
        time.sleep(0.05)
        waiting.remove(number)

    server.fault = linger
    profile = {"judge": {"base_url": server.url, "concurrency": 5}}
    (home.root / "settings.yaml").write_text(json.dumps({"profiles": {"few": profile}}))
    rubricate.score(hand_written, TEXTS, profile="few", quiet=True)
    assert 1 < max(most) <= 5


def test_quick_answers_bring_more_requests_and_objections_fewer(monkeypatch):
    throttle = Throttle()

    def answer_all(objections=0):
        with ExitStack() as in_flight:
            for _ in range(throttle.limit):
                in_flight.enter_context(throttle.request())
            for _ in range(objections):
                throttle.objected()
        return throttle.limit

    monkeypatch.setattr("rubricate.resources.throttle.QUICK_SECONDS", 0)
    assert answer_all() == START
    monkeypatch.setattr("rubricate.resources.throttle.QUICK_SECONDS", 600)
    assert [answer_all() for _ in range(4)] == [32, 64, CEILING, CEILING]
    assert answer_all(objections=10) == int(BACK_OFF * CEILING) + 1
    monkeypatch.setattr("rubricate.resources.throttle.QUICK_SECONDS", 0)
    assert answer_all() == START


def test_a_rate_limit_outlasts_the_retries_and_slows_the_run(server):
    endpoint = Endpoint(server.url, None)
    server.fault = lambda number: number < 10 and (429, {})
    assert endpoint.complete({"messages": [{"role": "user", "content": ""}], "max_tokens": 9}).text
    assert endpoint.throttle.limit == int(BACK_OFF * START)


def test_a_run_that_is_stopping_waits_out_no_rate_limit(server):
    endpoint = Endpoint(server.url, None)
    server.fault = lambda _: (endpoint.throttle.stopping.set(), (429, {}))[1]
    with pytest.raises(ModelError, match="status 429"):
        endpoint.complete({"messages": []})
    assert len(server.requests) == 1


def test_a_text_that_is_over_the_rate_limit_by_itself_is_missing(score, server):
    refusal = 429, {"error": {"message": "Request too large on tokens per min"}}
    server.fault = lambda number: "endless" in str(server.requests[number - 1]) and refusal
    assert score(["clarity=4", "endless"])["rubric_score"].is_null().to_list() == [False, True]


def test_an_empty_account_is_not_waited_for(score, server):
    server.fault = lambda _: (429, {"error": {"code": "insufficient_quota", "message": "Pay"}})
    with pytest.raises(ModelError, match=r"429 \(Pay\)"):
        score()
    assert len(server.requests) == 1
