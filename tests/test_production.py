"""Promoting, rolling back, migrating and re-auditing."""

import json
import re
from pathlib import Path

import dagster as dg
import polars as pl
import pytest
from simulated import make_rows
from simulated_pairs import make_pairs

import rubricate
from rubricate.evaluators.errors import BudgetError, InputError, ModelError, RubricateError
from rubricate.orchestration.instance import open_instance
from rubricate.resources.settings import ModelSpec

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("small_search")]


@pytest.fixture
def promote(server):
    return lambda *what, **keys: rubricate.promote(*what, base_url=server.url, quiet=True, **keys)


@pytest.fixture
def poor(tmp_path):
    (tmp_path / "poor.yaml").write_text("inputs: [text]\ncriteria: [{aspect: Colour}]")
    return tmp_path / "poor.yaml"


@pytest.fixture
def alerts(start_server, monkeypatch):
    receiver = start_server()
    receiver.fault = lambda number: (200, {})
    monkeypatch.setenv("RUBRICATE_WEBHOOK", f"{receiver.url}/hook-secret")
    return receiver


def reaudit(name="notes"):
    return rubricate.reaudit(name, quiet=True).reaudit


def test_a_worse_rubric_needs_an_override_which_is_recorded(
    promote, write_task, hand_written, poor
):
    first = promote(hand_written, task := write_task())
    with pytest.raises(RubricateError, match=r"notes is unchanged\. The new rubric is worse"):
        promote(poor, task)
    assert rubricate.history() == [first]

    second = promote(poor, task, override="Legal asked for it")
    assert second.decision.comparison.lead.high < 0
    assert second.reason.endswith("Overridden: Legal asked for it")
    third = promote(hand_written, task, override="Not needed")
    assert (third.decision.override, third.decision.version) == (None, first.decision.version)
    assert [entry.number for entry in rubricate.history("notes")] == [1, 2, 3]


def test_each_rollback_goes_further_back(promote, write_task, hand_written, poor, tmp_path):
    (other := tmp_path / "other.yaml").write_text(poor.read_text().replace("Colour", "Depth"))
    task = write_task()
    a, b, c = (promote(r, task, override="A test").rubric for r in (hand_written, poor, other))

    assert [rubricate.rollback("notes").rubric for _ in range(2)] == [b, a]
    with pytest.raises(InputError, match="Nothing was in production"):
        rubricate.rollback("notes")
    assert rubricate.rollback("notes", to=3).rubric == c
    assert "rubric_depth" in rubricate.score("production:notes", ["depth=2"], quiet=True).columns
    assert not reaudit().regressions()
    with pytest.raises(InputError, match="Did you mean 'notes'"):
        rubricate.rollback("nots")


def test_relearning_leaves_production_alone(write_task, server, start_server, tmp_path):
    learned = rubricate.learn(write_task(), base_url=server.url, quiet=True)
    rubricate.promote("notes", quiet=True)
    pl.DataFrame(make_rows(60, seed=5)).write_csv("notes.csv")
    again = rubricate.learn("notes.csv", label="score", base_url=start_server().url, quiet=True)

    assert rubricate.history()[0].rubric == learned.rubric != again.rubric
    asked = len(server.judged())
    assert not reaudit().regressions()
    assert len(server.judged()) > asked


def test_a_swapped_model_is_caught_and_migrated_to(write_task, server, alerts, home):
    learned = rubricate.learn(
        write_task(make_rows(200), {"max_aspects": 4, "max_rewritten": 3}),
        base_url=server.url,
        quiet=True,
    )
    rubricate.promote("notes", quiet=True)
    assert reaudit().checks == {"judge_drift": True, "agreement_drift": True}
    assert not alerts.requests

    server.lean = -0.6
    drifted = reaudit()
    assert not drifted.judge_changed
    assert drifted.checks == {"judge_drift": False, "agreement_drift": False}
    [alert] = alerts.requests
    assert "clarity=" not in str(alert)
    assert (alert["event"], alert["version"]) == ("regression", learned.rubric.version)
    assert "clarity=" not in json.dumps(alert)
    with open_instance(home) as instance:
        events = instance.all_logs(instance.get_runs(limit=1)[0].run_id)
    checks = [e.dagster_event.event_specific_data for e in events if e.dagster_event]
    results = {c.check_name: c.passed for c in checks if isinstance(c, dg.AssetCheckEvaluation)}
    assert results == drifted.checks

    moved = rubricate.migrate("production:notes", quiet=True)
    assert moved.rubric.migrated_from == learned.rubric.version != moved.rubric.version
    assert moved.comparison.new.value > moved.comparison.old.value - 0.05
    assert rubricate.history()[0].rubric == learned.rubric
    promoted = rubricate.promote(moved.rubric.version, override="The old one is gone", quiet=True)
    assert promoted.decision.comparison == moved.comparison
    scored = rubricate.score("production:notes", "rows.csv", quiet=True)
    assert (scored["rubric_score"] - scored["score"].cast(int)).mean() == pytest.approx(0, abs=0.1)
    assert not reaudit().regressions()


def test_migrating_compares_with_a_judge_that_is_gone(write_task, server, start_server):
    learned = rubricate.learn(task := write_task(), base_url=server.url, quiet=True)
    rubricate.promote("notes", quiet=True)
    server.turned_over = True
    assert reaudit().judge_changed
    with pytest.raises(ModelError, match="rubricate migrate"):
        rubricate.promote("notes", quiet=True)

    moved = rubricate.migrate(learned.rubric, task, out="moved.yaml", quiet=True)
    assert moved.comparison.old.value == pytest.approx(learned.evaluation.headline.value)
    assert "is worse" in moved.verdict
    assert rubricate.score("moved.yaml", ["clarity=3"], quiet=True)["rubric_score"].count() == 1


def test_migrating_keeps_the_weights_that_a_person_wrote(write_task, hand_written, server):
    moved = rubricate.migrate(
        hand_written, write_task(make_rows(250)), base_url=server.url, quiet=True
    )
    assert [criterion.weight for criterion in moved.rubric.criteria] == [1, 1]
    assert moved.comparison.lead.low > 0
    with pytest.raises(InputError, match="needs people's labels"):
        rubricate.migrate(hand_written, "rows.csv", base_url=server.url, quiet=True)


def test_new_rows_are_tested_once_there_are_enough(promote, write_task, hand_written, alerts):
    rows = make_rows(100, seed=1)

    def log(more, **changes):
        rows.extend(row | changes for row in more)
        pl.DataFrame(rows, infer_schema_length=None).write_csv("log-2.csv")

    log([])
    Path("log-1.csv").write_text("not the last")
    promote(hand_written, write_task(make_rows(200), production={"new_data": "log-*.csv"}))
    log(make_rows(20, seed=2), score=None)
    assert reaudit().unmeasured["score_drift"] == "20 new rows have come in, and 30 are needed."

    log(make_rows(80, seed=3), score=None)
    steady = reaudit()
    assert (steady.checks["score_drift"], steady.findings[2].rows) == (True, 100)

    log([row for row in make_rows(400, seed=4) if row["quality"] < 2.6], score=None)
    assert reaudit().checks == {"judge_drift": True, "score_drift": False, "agreement_drift": True}
    assert not reaudit().checks["score_drift"], "No new row has undone the finding"

    log([row | {"score": max(1, row["score"] - 1)} for row in make_rows(200, seed=5)])
    assert reaudit().checks == {"judge_drift": True, "score_drift": True, "agreement_drift": False}
    assert [alert["failed_checks"] for alert in alerts.requests[1:]] == [
        ["score_drift"],
        ["agreement_drift"],
    ]

    Path("log-3.csv").write_text("words\nno column of texts")
    with pytest.raises(InputError, match="has no column 'text'"):
        reaudit()
    assert alerts.requests[-1]["event"] == "error"


def test_a_promotion_needs_no_log_and_leaves_its_task_free_to_learn(
    promote, write_task, hand_written, home
):
    task = write_task(automatic=True, production={"new_data": "log-*.csv"})
    promote(hand_written, task)
    promote(hand_written, task, name="alias")
    assert reaudit().unmeasured["score_drift"].startswith("There is no file")
    own, alias = (home.registry.get(name).task() for name in ("notes", "alias"))
    assert (own.rubric, own.automatic, alias.automatic) == (None, True, False)


def test_a_ranking_is_watched_too(promote, write_task, hand_written, server):
    task = write_task(
        make_rows(160), group="query", metric="ndcg", production={"new_data": "new.csv"}
    )
    promote(hand_written, task)
    pl.DataFrame(make_rows(160, seed=1)).write_csv("new.csv")
    assert list(reaudit().checks.values()) == [True] * 3
    server.turned_over = True
    assert any(found.startswith("nDCG on the reference") for found in reaudit().regressions())


def test_a_remote_judge_needs_a_budget_which_then_caps_each_reaudit(
    promote, write_task, hand_written, server, monkeypatch
):
    monkeypatch.setattr(ModelSpec, "is_remote", property(lambda spec: bool(spec.base_url)))
    with pytest.raises(BudgetError, match="needs up to about") as refused:
        promote(hand_written, write_task())
    assert not server.requests
    estimate = int(re.sub(r"\D", "", str(refused.value).rpartition("about")[2]))
    entry = promote(hand_written, write_task(), budget=estimate)
    assert server.tokens <= entry.decision.registration.task().budget == estimate
    assert not reaudit().regressions()


def test_pairs_are_watched_too(promote, pairs, mind, write_rubric):
    pl.DataFrame(make_pairs(40)).write_ndjson("new.jsonl")
    rubric = write_rubric("Clarity")
    promote(rubric, pairs, production={"new_data": "new.jsonl"})
    pl.DataFrame(make_pairs(260)).write_ndjson("new.jsonl")
    found = reaudit("pairs")
    assert "Accuracy on new labels" in [finding.measure for finding in found.findings]
    assert list(found.checks.values()) == [True] * 3


def test_a_reaudit_that_cannot_finish_calls_the_webhook(
    promote, write_task, hand_written, server, alerts, home
):
    promote(hand_written, write_task())
    server.fault = lambda number: (401, {})
    with pytest.raises(ModelError):
        reaudit()
    assert alerts.requests[0]["text"] == "The re-audit of notes could not finish (ModelError)."

    server.fault, server.lean, alerts.fault = lambda number: None, 1, lambda number: (404, {})
    with pytest.raises(RubricateError, match=r"webhook failed \(status 404\)"):
        reaudit()
    files = (path for path in home.root.rglob("*") if path.is_file())
    assert not [path for path in files if b"hook-secret" in path.read_bytes()]


def test_the_commands(run, write_task, hand_written, poor, server):
    task, url = write_task(), ("--base-url", server.url)
    assert "production:notes (entry 1)" in run("promote", hand_written, task, *url).stdout
    assert run("promote", poor, "notes").returncode == 1
    server.lean = 1
    drifted = run("reaudit", "notes", "--json")
    assert (drifted.returncode, json.loads(drifted.stdout)["checks"]["judge_drift"]) == (3, False)
    [entry] = json.loads(run("history", "notes", "--json").stdout)
    assert json.loads(run("lineage", entry["version"], "--json").stdout)["making"] == "given"


def test_one_broken_task_fails_alone(run, write_task, server, tmp_path):
    good = write_task().rename(tmp_path / "good.yaml")
    result = run("backfill", write_task(label="scores"), "nobody", good, "--base-url", server.url)
    assert result.returncode == 1
    broken, unknown, done = result.stdout.splitlines()
    assert "has no column 'scores'" in broken
    assert "There is no task 'nobody'" in unknown
    assert done == f"{good}: done"
