"""No answer to a truncated prompt, of a fallback model or of a changed model is used or cached."""

import math
import random
import re
import socket
import sqlite3
import threading
import time
from contextlib import closing, suppress

import polars as pl
import pytest
from simulated import chances, make_rows

import rubricate
from rubricate.evaluators.budget import Budget
from rubricate.evaluators.criterion import Criterion
from rubricate.evaluators.errors import ModelError
from rubricate.evaluators.fingerprint import fingerprint
from rubricate.evaluators.model_names import is_same_model
from rubricate.evaluators.models import OVER_BUDGET, TOO_LONG, Judgment, Reply, Request
from rubricate.evaluators.prompts import Frame, Prompt, Templates
from rubricate.evaluators.rubric import Rubric
from rubricate.resources import endpoint
from rubricate.resources.cache import Cache
from rubricate.resources.cached_model import CachedModel
from rubricate.resources.model_changes import (
    BATCH_SIZE,
    ModelChangedError,
    Sample,
    has_model_changed,
)
from rubricate.resources.progress import Progress
from rubricate.resources.retired import GONE, RetiredBackend
from rubricate.resources.settings import ModelSpec
from rubricate.resources.truncation import TruncationDetector

FRAME, CLARITY = Frame("Judge the text.", Templates()), Criterion(aspect="Clarity")
TEXTS = [(("text", row["text"]),) for row in make_rows(24)]
TEMPLATE_TOKENS = 20


@pytest.fixture
def open_model(home, server):
    """Each call without a `backend` starts a run."""

    def open_model(backend=None, budget=None):
        backend = backend or home.open(ModelSpec(base_url=server.url))
        server.requests.clear()
        return CachedModel(backend, home.cache, budget or Budget(), Progress())

    return open_model


def judge(model, texts):
    return [judgment for [judgment] in model.judge(FRAME, texts, [CLARITY])]


def build_calibrated_rubric(identity):
    fields = {"calibration": [(0, 1), (1, 5)], "judge": identity, "instruction": FRAME.instruction}
    return Rubric(inputs=["text"], criteria=[{"aspect": "Clarity"}], **fields)


def count_tokens(message):
    """A short word, a run of one character, a digit or a CJK character is one token."""
    pattern = r"\d|[\u4e00-\u9fff]| ?[^\W\d\u4e00-\u9fff]{1,6}|\s+|(\W)\1*"
    return TEMPLATE_TOKENS + sum(1 for _ in re.finditer(pattern, message))


# By name: the count that a server reports for a prompt of `count` tokens, over its `context`.
TRUNCATIONS = {
    "drops the message": lambda count, context: TEMPLATE_TOKENS - 5,
    "cuts to the context": lambda count, context: context,
    "keeps room for the reply": lambda count, context: context - 16,
    "cuts to half of the context": lambda count, context: context // 2 + 2,
}
UNITS = {"English": "the harbour lamp ", "Chinese": "河边的石头", "digits": "3141592653"}
DENSE_TEXTS = [
    " " * 20_000 + "end",
    "=" * 9000,
    "-" * 40 + "\n\t\t\t\t\n" * 900,
    "достопримечательность " * 400,
    "परिस्थितियों " * 300,
    "河边的石头" * 400,
]


@pytest.mark.parametrize("unit", UNITS)
@pytest.mark.parametrize("context", [512, 900, 2048, 3000])
@pytest.mark.parametrize("truncation", TRUNCATIONS)
def test_exactly_the_prompts_over_the_context_are_truncated(truncation, context, unit):
    def report_count(prompt):
        count = count_tokens(prompt.message)
        return count if count <= context else TRUNCATIONS[truncation](count, context)

    detector, shares = TruncationDetector(), [0.3, 0.9, 1.05, 0.5, 1.5, 0.95, 3, 9, 0.7, 1.1]
    unit_count = context / (count_tokens(UNITS[unit] * 100) - TEMPLATE_TOKENS) * 100
    prompts = [Prompt(UNITS[unit] * int(share * unit_count)) for share in shares]

    outcomes = [detector.is_truncated(p, report_count(p), report_count) for p in prompts]

    assert outcomes == [count_tokens(prompt.message) > context for prompt in prompts]


@pytest.mark.parametrize("message", ["河边的石头" * 100, " " * 3000])
def test_dropped_message_is_truncated_however_it_tokenizes(message):
    """As Ollama 0.24 reports it, with one token for each byte."""

    def report_count(prompt):
        return 16 + prompt.size if prompt.size < 256 else 11

    assert TruncationDetector().is_truncated(Prompt(message), 11, report_count)


def test_context_length_need_not_be_a_round_number():
    def report_count(prompt):
        return min(777, count_tokens(prompt.message))

    prompt = Prompt("the lamp " * 400)

    assert TruncationDetector().is_truncated(prompt, report_count(prompt), report_count)


@pytest.mark.parametrize(
    "report_count",
    [count_tokens, lambda message: 7, lambda message: None, lambda message: len(message.split())],
    ids=["exact", "constant", "absent", "words"],
)
def test_dense_text_is_not_truncated(report_count):
    detector = TruncationDetector()

    for text in DENSE_TEXTS:
        prompt = Prompt(f"Judge the text below. {text} Rate it.")
        count = report_count(prompt.message)
        assert not detector.is_truncated(prompt, count, lambda p: report_count(p.message))


def test_few_ordinary_prompts_need_a_probe():
    detector, rng, probes = TruncationDetector(), random.Random(0), []

    def report_count(prompt):
        probes.append(prompt)
        return prompt.size // 4

    for _ in range(2000):
        prompt = Prompt("word " * rng.randint(100, 3000))
        assert not detector.is_truncated(prompt, prompt.size // 4, report_count)

    assert len(probes) < 60


@pytest.mark.parametrize("truncation", TRUNCATIONS)
def test_truncated_prompt_is_missing_and_not_cached(open_model, server, truncation):
    def report_count(request):
        count = count_tokens(request["messages"][0]["content"])
        return count if count <= context else TRUNCATIONS[truncation](count, context)

    context, server.count_prompt_tokens = 1024, report_count
    long_text = "clarity=4 " + "the lamp " * 600
    texts, requests = [TEXTS[0], (("text", long_text),)], [Request(Prompt(long_text), 16)]
    budget = Budget()
    model, server.tokens = open_model(budget=budget), 0

    assert [judgment.missing for judgment in judge(model, texts)] == [None, TOO_LONG]
    assert model.write(requests)[0].missing == TOO_LONG
    assert budget.used == server.tokens

    context, model = 8192, open_model()
    assert judge(model, texts)[1].probabilities
    assert model.write(requests)[0].text
    assert long_text in [request["messages"][0]["content"] for request in server.requests]


@pytest.mark.parametrize("context", [1024, 100_000])
def test_count_without_cached_tokens_is_not_mistaken_for_truncation(open_model, server, context):
    seen_prefixes = set()

    def report_count(request):
        message = request["messages"][0]["content"]
        count = 12 if message[:200] in seen_prefixes else min(context, count_tokens(message))
        seen_prefixes.add(message[:200])
        return count

    server.count_prompt_tokens, model = report_count, open_model()

    for repeat_count in (300, 200, 900):
        text = (("text", f"{repeat_count} " + "the lamp " * repeat_count),)
        [row] = model.judge(FRAME, [text], [CLARITY, Criterion(aspect="Depth")])
        expected = TOO_LONG if 2 * repeat_count > context else None
        assert [judgment.missing for judgment in row] == [expected] * 2


@pytest.fixture
def fall_back(server, monkeypatch):
    """Another model, which always says 1, answers the requests for which `predicate` holds."""
    monkeypatch.setattr(endpoint, "_BACK_OFF", lambda state: 0)

    def fall_back(predicate):
        def answer(number):
            if not predicate(number):
                return None
            _, body = server.complete(server.requests[number - 1])
            position = {"token": "1", "logprob": -0.1}
            logprobs = {"content": [position | {"top_logprobs": [position]}]}
            choice = {"message": {"content": "1"}, "finish_reason": "stop", "logprobs": logprobs}
            return 200, body | {"model": "simulated-mini", "choices": [choice]}

        server.fault = answer

    return fall_back


def get_expected_probabilities(texts, lean=0.0):
    distributions = (chances(FRAME.question(t, CLARITY).prompt.message, lean=lean) for t in texts)
    return [pytest.approx(tuple(each.values()), abs=1e-5) for each in distributions]


@pytest.mark.parametrize("name", ["simulated", "simulated-2026-08-06"])
def test_reply_of_a_fallback_model_is_retried(open_model, server, fall_back, name):
    server.get_model_name = lambda request: name
    identity = open_model().identity
    fall_back(lambda number: number % 4 == 1)

    model = open_model()

    assert model.identity == identity
    assert [j.probabilities for j in judge(model, TEXTS)] == get_expected_probabilities(TEXTS)


def test_lasting_fallback_stops_the_run_and_caches_nothing_wrong(open_model, fall_back):
    model = open_model()
    fall_back(lambda number: number > 5)

    with pytest.raises(ModelError, match="with simulated and now answers with simulated-mini"):
        judge(model, TEXTS[:8])
    with pytest.raises(ModelError, match="simulated-mini"):
        model.write([Request(Prompt("Why?"), 16)])

    fall_back(lambda number: False)
    judgments = judge(open_model(), TEXTS)
    assert [j.probabilities for j in judgments] == get_expected_probabilities(TEXTS)


def test_another_served_name_is_another_judge(open_model, server):
    server.get_model_name = lambda request: "simulated-2026-08-06"
    judge(first := open_model(), TEXTS[:3])
    server.get_model_name = lambda request: "simulated-2026-11-20"

    judge(second := open_model(), TEXTS[:3])

    assert len(server.judged()) == 3
    with pytest.raises(ModelError, match="rubricate migrate"):
        build_calibrated_rubric(first.identity).require_judge(second.identity)


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("gpt-4o", "gpt-4o-2024-08-06", True),
        ("openai/gpt-4o", "GPT-4o-2024-08-06", True),
        ("claude-3-5-sonnet-latest", "claude-3-5-sonnet-20241022", True),
        ("llama3", "llama3:latest", True),
        ("gpt-4o-2024-05-13", "gpt-4o-2024-08-06", False),
        ("gpt-4o", "gpt-4o-mini-2024-07-18", False),
        ("llama3:8b", "llama3:70b", False),
        ("judge-1", "judge-2", False),
        ("/models/a/model.gguf", "/models/b/model.gguf", False),
        ("llama", "tinyllama", False),
    ],
)
def test_model_names_match_only_as_alias_and_snapshot(first, second, expected):
    assert is_same_model(first, second) == is_same_model(second, first) == expected


@pytest.mark.parametrize("alias_first", [True, False])
def test_alias_and_snapshot_are_one_judge(open_model, server, alias_first):
    names = ["simulated", "simulated-2026-08-06"][:: 1 if alias_first else -1]
    server.get_model_name = lambda request: names[0]
    first = open_model()
    server.get_model_name = lambda request: names[len(server.requests) % 2]
    judge(first, TEXTS[:6])
    assert len(server.requests) == 6

    server.get_model_name = lambda request: names[1]
    assert open_model().identity == first.identity


def test_second_snapshot_in_a_run_is_another_model(open_model, server, fall_back):
    model = open_model()
    server.get_model_name = lambda request: "simulated-2026-08-06"
    judge(model, TEXTS[:1])
    server.get_model_name = lambda request: "simulated-2026-11-20"

    with pytest.raises(ModelError, match="now answers with simulated-2026-11-20"):
        judge(model, TEXTS[:2])


def test_only_a_mixed_run_repeats_cached_judgments(open_model, server):
    server.context, too_long = 500, (("text", "long " * 900),)
    model = open_model()
    judge(model, TEXTS[:10])
    judge(model, TEXTS[:20])
    assert len(server.requests) == 20

    judge(open_model(), [*TEXTS[:20], too_long])
    assert len(server.requests) == 1

    budget = Budget()
    model, server.tokens = open_model(budget=budget), 0
    judgments = judge(model, TEXTS)
    assert len(server.requests) == 4 + BATCH_SIZE
    assert budget.used == server.tokens + sum(judgment.tokens for judgment in judgments[:20])


@pytest.mark.parametrize(
    "parts",
    [[TEXTS], [TEXTS[:12], TEXTS[12:]], [TEXTS[12:], TEXTS[:12]], [TEXTS[11:]]],
    ids=["one part", "cached part first", "fresh part first", "one cached row"],
)
def test_mixed_run_notices_a_changed_model(open_model, home, server, parts):
    judge(original := open_model(), TEXTS[:12])
    server.lean = -0.8
    backend = home.open(ModelSpec(base_url=server.url))
    assert backend.identity == original.identity

    with pytest.raises(ModelChangedError, match="has changed"):
        [judge(open_model(backend), part) for part in parts]

    later = open_model()
    assert [j.probabilities for j in judge(later, TEXTS)] == get_expected_probabilities(TEXTS, -0.8)
    with pytest.raises(ModelError, match="rubricate migrate"):
        build_calibrated_rubric(original.identity).require_judge(later.identity)
    assert later.identity.judges_like(open_model().identity)


@pytest.mark.parametrize(
    "parts",
    [[TEXTS], [TEXTS[4:], TEXTS[:4]], [[*TEXTS[4:], (("text", "new"),)], TEXTS[:4]]],
    ids=["one part", "older part last", "older part after a check"],
)
def test_cached_answers_of_two_models_are_not_mixed(open_model, home, server, parts):
    """The run after the change is wholly fresh, so it has nothing to repeat."""
    judge(open_model(), TEXTS[:4])
    server.lean = -0.8
    judge(open_model(), TEXTS[4:])
    backend = home.open(ModelSpec(base_url=server.url))

    with pytest.raises(ModelChangedError):
        [judge(open_model(backend), part) for part in parts]


def test_cached_answers_of_one_run_or_a_resumed_run_are_not_repeated(open_model, server):
    for texts in (TEXTS[:10], TEXTS[:16], TEXTS[16:]):
        judge(open_model(), texts)

    for texts, expected in ((TEXTS[:16], 0), (TEXTS[16:], 0), (TEXTS, BATCH_SIZE)):
        judge(open_model(), texts)
        assert len(server.requests) == expected


def test_cache_without_run_ids_keeps_its_judgments(tmp_path):
    path, judgments = tmp_path / "cache.sqlite", {("text", "criterion"): Judgment((0.2, 0.8))}
    Cache(path).keep_judgments("judge", "template", judgments)
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("ALTER TABLE judgments DROP COLUMN run_id")

    assert Cache(path).judgments("judge", "template", ["text"], ["criterion"]) == judgments


def test_score_judges_every_row_with_the_changed_model(hand_written, server, start_server):
    texts, reference = [text for [(_, text)] in TEXTS[:10]], start_server()
    rubricate.score(hand_written, texts[:6], base_url=server.url, quiet=True)
    server.lean = reference.lean = -0.8

    scores = rubricate.score(hand_written, texts, base_url=server.url, quiet=True)

    assert scores.equals(rubricate.score(hand_written, texts, base_url=reference.url, quiet=True))


def test_score_refuses_a_calibrated_rubric_after_a_change(open_model, server):
    rubric, texts = build_calibrated_rubric(open_model().identity), [t for [(_, t)] in TEXTS[:10]]
    rubricate.score(rubric, texts[:6], quiet=True)
    server.lean = -0.8

    for rows in (texts, texts[:6], texts[6:]):
        with pytest.raises(ModelError, match=r"calibrated for simulated.*rubricate migrate"):
            rubricate.score(rubric, rows, quiet=True)


def test_reward_notices_a_change_between_calls(hand_written, server):
    reward, texts = rubricate.Reward(hand_written, base_url=server.url), [t for [(_, t)] in TEXTS]
    reward([""] * 6, texts[:6])
    server.lean = -0.8

    with pytest.raises(ModelChangedError):
        reward([""] * 8, texts[:8])


def test_changed_model_is_noticed_without_logprobs(open_model, server):
    server.logprobs = False
    judge(open_model(), TEXTS[:20])
    server.lean = -2

    with pytest.raises(ModelChangedError):
        judge(open_model(), TEXTS)


def test_changed_model_is_noticed_in_written_scores(open_model, server):
    requests = [Request(Prompt(f"Grade text {index}."), 16) for index in range(12)]
    server.mind = lambda request: "Grade" in str(request) and {"Final score: 4/5": 1.0}
    open_model().write(requests[:10])
    server.mind = lambda request: "Grade" in str(request) and {"Final score: 2/5": 1.0}

    with pytest.raises(ModelChangedError):
        open_model().write(requests)


def test_answers_of_an_ended_epoch_are_not_checked_again(open_model, home, server):
    """`migrate` reads the cached answers, and then ends their epoch itself."""
    judge(open_model(), TEXTS[:10])
    server.lean = -0.8
    backend = home.open(ModelSpec(base_url=server.url))
    judge(open_model(backend), TEXTS[:10])
    backend.identity = home.cache.next_epoch(backend.identity)

    judge(open_model(backend), TEXTS[:10])

    assert len(server.requests) == 10


def test_cache_is_verified_before_work_is_split(open_model, server):
    judge(original := open_model(), TEXTS[:12])
    server.lean = -0.8

    open_model().verify_cache(FRAME, TEXTS[:12], [CLARITY])
    assert not server.requests

    open_model().verify_cache(FRAME, TEXTS, [CLARITY])
    assert not original.identity.judges_like(open_model().identity)


@pytest.mark.slow
def test_shards_do_not_mix_two_models(write_task, hand_written, server, start_server):
    """The first shard is wholly cached, and the second wholly fresh."""
    rows, reference = pl.DataFrame(make_rows(20, seed=1)), start_server()
    rows.write_parquet("new.parquet")
    scoring = {"data": "new.parquet", "out": "scored.parquet", "shard_rows": 10}
    task = write_task(scoring=scoring)
    rubricate.promote(hand_written, task, base_url=server.url, override="A test", quiet=True)
    rubricate.score("production:notes", rows[:10], quiet=True)
    server.lean = reference.lean = -0.8

    assert rubricate.backfill(["notes"], job="score", quiet=True) == {"notes": None}

    expected = rubricate.score(hand_written, rows, base_url=reference.url, quiet=True)
    assert pl.read_parquet("scored.parquet")["rubric_clarity"].equals(expected["rubric_clarity"])


def test_no_mix_is_returned_when_the_budget_cannot_pay_for_the_check(open_model, server):
    cached = judge(open_model(), TEXTS[:12])
    server.lean = -0.8
    budget = Budget(sum(judgment.tokens for judgment in cached) + 450)

    judgments = judge(open_model(budget=budget), TEXTS[:13])

    assert judgments[12].missing == OVER_BUDGET
    assert budget.used <= budget.limit


def draw_noisy_judgment(rng, mean, deviation=0.06):
    probability = min(0.999, max(0.001, rng.gauss(mean, deviation)))
    return Judgment((1 - probability, probability))


def draw_sampled_judgment(rng, mean):
    return Judgment((0.0, 1.0) if rng.random() < mean else (1.0, 0.0))


def draw_sampled_reply(rng, mean):
    return Reply(f"Final score: {1 + int(rng.random() < mean)}")


def count_alarms(draw, sample_count, shift, trial_count=200):
    rng = random.Random(0)

    def build_sample():
        mean = rng.uniform(0.1, 0.6)
        return Sample(draw(rng, mean), lambda budget: draw(rng, mean + shift))

    trials = ([build_sample() for _ in range(sample_count)] for _ in range(trial_count))
    return sum(has_model_changed(samples, Budget()) for samples in trials)


@pytest.mark.parametrize("sample_count", [3, 8, 64])
@pytest.mark.parametrize("draw", [draw_noisy_judgment, draw_sampled_judgment, draw_sampled_reply])
def test_noise_is_not_a_change(draw, sample_count):
    assert count_alarms(draw, sample_count, shift=0) == 0


@pytest.mark.parametrize("sample_count", [1, 2, 8, 64])
@pytest.mark.parametrize("answer_count", [2, 5])
def test_batch_dependent_rounding_is_not_a_change(answer_count, sample_count):
    """Every repeat is the same, and differs from the cached answer by about 0.04 steps."""
    rng, padding = random.Random(0), (0.0,) * (answer_count - 2)

    def build_sample():
        shift = rng.gauss(0, 0.04 * math.sqrt(math.pi / 2))
        repeat = Judgment((0.5 - shift, 0.5 + shift, *padding))
        return Sample(Judgment((0.5, 0.5, *padding)), lambda budget: repeat)

    trials = ([build_sample() for _ in range(sample_count)] for _ in range(200))
    assert not any(has_model_changed(samples, Budget()) for samples in trials)


def test_small_change_of_every_answer_is_noticed():
    cached, repeat = Judgment((0.5, 0.5, 0, 0, 0)), Judgment((0.35, 0.65, 0, 0, 0))

    assert has_model_changed([Sample(cached, lambda budget: repeat)] * BATCH_SIZE, Budget())


def test_change_is_noticed_through_noise():
    assert count_alarms(draw_noisy_judgment, 64, shift=0.25) >= 198


def test_unversioned_server_judgments_are_kept_but_not_reused(open_model, home, server):
    model = open_model()
    legacy = model.identity.model_copy(update={"cache_version": 0, "epoch": 1})
    cell, spoiled = (fingerprint(TEXTS[0]), CLARITY.id), Judgment((1.0, 0.0, 0.0, 0.0, 0.0))
    for identity in (legacy, legacy.model_copy(update={"epoch": 0})):
        home.cache.keep_judgments(fingerprint(identity), FRAME.id, {cell: spoiled})

    assert judge(open_model(RetiredBackend(legacy)), TEXTS[:1])[0].missing == GONE
    assert [judge(model, TEXTS[:1])[0].probabilities] == get_expected_probabilities(TEXTS[:1])
    assert home.cache.forget([cell[0]], set()) == (3, 0)


def test_rubric_calibrated_without_a_served_name_needs_no_migration(open_model, server):
    legacy = open_model().identity.model_copy(update={"cache_version": 0})
    server.get_model_name = lambda request: "simulated-2026-08-06"

    scores = rubricate.score(build_calibrated_rubric(legacy), ["clarity=4"], quiet=True)

    assert scores["rubric_score"].count() == 1


@pytest.fixture
def start_slow_server():
    """Its server sends `prefix` and then a byte every 10 ms, for as long as a client listens."""
    listener, threads = socket.create_server(("127.0.0.1", 0)), []

    def serve(prefix):
        for _ in range(2):
            connection, _ = listener.accept()
            with connection, suppress(ConnectionError):
                connection.recv(65536)
                connection.sendall(prefix)
                for _ in range(1000):
                    time.sleep(0.01)
                    connection.sendall(b" ")

    def start(prefix):
        threads.append(threading.Thread(target=serve, args=[prefix], daemon=True))
        threads[0].start()
        return f"http://127.0.0.1:{listener.getsockname()[1]}/v1", threads[0]

    with listener:
        yield start


@pytest.mark.parametrize(
    "prefix",
    [b"HTTP/1.1 200 OK\r\nX-Padding: a", b"HTTP/1.1 200 OK\r\nContent-Length: 1000\r\n\r\n"],
    ids=["headers", "body"],
)
def test_slow_reply_times_out_and_its_connection_is_closed(start_slow_server, monkeypatch, prefix):
    monkeypatch.setattr(endpoint, "TIMEOUT_SECONDS", 0.15)
    monkeypatch.setattr(endpoint, "TIMEOUTS", 2)
    monkeypatch.setattr(endpoint, "_BACK_OFF", lambda state: 0)
    url, thread = start_slow_server(prefix)
    client = endpoint.Endpoint(url, None)

    with pytest.raises(ModelError, match="does not answer in time"):
        client.complete({"messages": []})

    thread.join(5)
    assert not thread.is_alive()
