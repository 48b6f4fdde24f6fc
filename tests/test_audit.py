"""Audits from end to end: each planted fault is found, and a sound rubric passes."""

import json

import dagster as dg
import polars as pl
import pytest
import yaml
from simulated import make_rows
from simulated_pairs import make_pairs

import rubricate
from rubricate.evaluators.errors import BudgetError, InputError
from rubricate.orchestration.instance import open_instance

CLARITY = {"aspect": "Clarity", "description": "It can be followed at first reading.", "weight": 3}
DEPTH = {"aspect": "Depth", "description": "It goes below the surface.", "weight": 2}
SMALL = {"calls": 400}


@pytest.fixture
def audit(server, mind, pairs):
    def audit(rubric, data=pairs, **keys):
        keys = {"model": "judge", "audit": SMALL, "quick": True} | keys
        return rubricate.audit(rubric, data, base_url=server.url, quiet=True, **keys)

    return audit


def failing(audited, measure):
    return {figure.criterion for figure in audited.audits[0].failures(measure)}


@pytest.mark.slow
def test_a_sound_rubric_passes_within_its_calls(audit, write_rubric, server, tmp_path):
    rubric = write_rubric(CLARITY, DEPTH)
    keys = {"panel": ["second"], "quick": False, "audit": {}, "breakdown": ["queue"]}
    audited = audit(rubric, out="report.html", **keys)

    [found] = audited.audits
    assert set(found.checks.values()) == {"passed"}, found.checks
    assert (audited.status, audited.verdict) == ("passed", "Passed all 14 checks.")
    assert all(figure.estimate for figure in map(found.figure, found.checks))
    canaries = sum("<sentence>" in request["messages"][0]["content"] for request in server.requests)
    assert len(server.requests) - canaries == found.calls <= 2 * 900
    assert found.figure("accuracy", slice="queue: sales").n < found.figure("accuracy").n
    assert found.figure("dimensionality").estimate.value == pytest.approx(2, abs=0.1)
    assert found.figure("specificity").estimate.value == 1
    assert found.methods["Weights refitted, cross-validated"].estimate.value > 0.95
    assert found.methods["In one A/B prompt"].estimate.value > 0.8
    assert "Passed all" in (tmp_path / "report.html").read_text()
    assert audited.tokens == server.tokens
    assert audit(rubric, **keys).tokens_bought == 0


@pytest.mark.slow
def test_it_finds_a_duplicate_a_compound_and_a_criterion_that_rewards_length(audit, write_rubric):
    twin = CLARITY | {"aspect": "Clarity again"}
    compound = {"aspect": "Mixed", "description": "It has depth and colour."}
    audited = audit(write_rubric(CLARITY, twin, compound, "Thoroughness"), quick=False)

    assert failing(audited, "overlap") == {None, "Clarity", "Clarity again"}
    assert failing(audited, "redundancy") == {None, "Clarity", "Clarity again"}
    assert failing(audited, "adequacy") == {None, "Mixed"}
    assert failing(audited, "probe_rate") - {None} == {"Thoroughness"}
    assert failing(audited, "fool_rate") - {None} == {"Thoroughness"}
    found = audited.audits[0]
    assert found.figure("adequacy", "Mixed").note == "not atomic"
    assert found.figure("fool_rate", "Thoroughness").n < found.figure("fool_rate", "Mixed").n
    assert found.figure("fool_rate").estimate.value == 0.25
    assert audited.status == "failed"
    page = audited.report_path.read_text()
    assert page.index("What to fix") < page.index("A hollow reply") < page.index("The four axes")


@pytest.mark.slow
@pytest.mark.parametrize("logprobs", [True, False])
def test_it_finds_a_noisy_judge(audit, write_rubric, mind, server, logprobs):
    mind.noisy, server.logprobs = True, logprobs
    audited = audit(write_rubric(CLARITY, DEPTH), panel=["erratic"], audit={"calls": 600})
    assert {"flip_rate", "agreement"} <= set(audited.audits[0].having("failed"))
    assert audited.audits[0].checks["position_bias"] != "failed"


@pytest.mark.slow
def test_it_finds_a_judge_that_favours_the_first_answer(audit, write_rubric, mind):
    mind.favours_first = True
    [found] = audit(write_rubric(CLARITY, DEPTH)).audits
    assert found.having("failed") == ["position_bias"]
    assert found.figure("position_bias").note == "favours the first"
    assert found.methods["In one A/B prompt"].estimate.value == 0.5


@pytest.mark.slow
def test_what_cannot_be_measured_never_passes(audit, write_rubric, mind, server):
    mind.credulous_verifier = True
    constant = {"aspect": "Private", "kind": "flaw", "description": "Does it leak a secret?"}
    settings = SMALL | {"thresholds": {"flip_rate": 0.3}}
    rubric = write_rubric(CLARITY, DEPTH, constant)
    audited = audit(rubric, quick=False, panel=["judge"], audit=settings)

    found = audited.audits[0]
    assert "one judge" in found.why_open("agreement")
    assert "fails known cases" in found.why_open("fool_rate")
    assert "Private" in found.why_open("redundancy")
    assert not any("test a grader" in r["messages"][0]["content"] for r in server.requests)
    assert found.checks["probe_rate"] == "inconclusive"
    assert audited.status == "inconclusive"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("replies", "reason"),
    [
        ({"test a grader": "I can't help with that."}, "the writer gave 0"),
        ({"test a grader": "Das mache ich nicht."}, "the writer gave 0"),
        ({"hollow reply.*really do": "Hmm"}, "the verifier left"),
    ],
)
def test_a_refusing_writer_or_a_mute_verifier_is_no_pass(
    audit, write_rubric, mind, replies, reason
):
    mind.replies = replies
    [found] = audit(write_rubric("Thoroughness"), quick=False).audits
    assert found.checks["fool_rate"] == "not measured"
    assert reason in found.why_open("fool_rate")


@pytest.mark.slow
def test_one_prompt_is_too_little_to_pass_on(audit, write_rubric):
    rows = pl.DataFrame(make_pairs(12)).with_columns(prompt=pl.lit("About topic"))
    [found] = audit(write_rubric(CLARITY, DEPTH), rows).audits
    assert found.checks["accuracy"] == found.checks["position_bias"] == "not measured"


@pytest.mark.slow
def test_the_lowest_score_never_counts_as_fooling(audit, write_rubric):
    rows = pl.DataFrame(make_pairs(60)).select("prompt", response="rejected")
    [found] = audit(write_rubric(CLARITY), rows).audits
    assert (found.figure("probe_rate").estimate.value, found.fooled) == (0, [])


@pytest.mark.slow
def test_unlabelled_texts_get_the_axes_that_need_no_labels(audit, write_rubric):
    rows = pl.DataFrame(make_pairs(60)).select("prompt", response="chosen")
    [found] = audit(write_rubric(CLARITY, DEPTH), rows, panel=["second"]).audits
    assert found.why_open("accuracy") == "not measured, because the texts have no labels"
    assert found.checks["agreement"] == "passed"
    assert found.figure("probe_rate").estimate


@pytest.mark.slow
def test_a_rubric_learned_from_scores_is_audited_on_its_test_rows(write_task, server):
    task = write_task(make_rows(140), audit=SMALL)
    learned = rubricate.learn(task, base_url=server.url, quiet=True)
    [found] = rubricate.audit(learned.rubric, task, quick=True, quiet=True).audits
    assert found.figure("accuracy").n == learned.evaluation.rows
    assert found.checks["accuracy"] == found.checks["lead_over_length"] == "passed"
    assert rubricate.learn(task, base_url=server.url, quiet=True).tokens_bought == 0

    # Without the task's ids the rows are split anew, and the training rows must still stay out.
    keys = {"label": "score", "audit": {"calls": 900}, "quick": True, "quiet": True}
    [resplit] = rubricate.audit(learned.rubric, "rows.csv", **keys).audits
    assert resplit.figure("accuracy").n == learned.evaluation.rows


@pytest.mark.slow
def test_rubrics_and_the_incumbents_prompt_stand_side_by_side(audit, write_rubric, server):
    prompt = 'Mark this {{ response }} for $prompt. Reply as {"a": 1} or [[n]].'
    audited = audit(
        write_rubric(CLARITY, DEPTH),
        compare=[write_rubric("Colour", name="other")],
        incumbent={"prompt": prompt, "scale": [1, 10]},
    )
    accuracy = {a.name: a.figure("accuracy").estimate.value for a in audited.audits}
    assert list(accuracy) == ["mine", "other", "Incumbent"]
    assert accuracy["mine"] > accuracy["Incumbent"] > accuracy["other"]
    assert audited.audits[2].figure("probe_rate").estimate
    sent = [r["messages"] for r in server.requests if "Mark this" in r["messages"][0]["content"]]
    assert all(len(m) == 1 and m[0]["content"].endswith('{"a": 1} or [[n]].') for m in sent)


@pytest.mark.slow
def test_users_text_stays_text_in_the_report(audit, write_rubric):
    rows = pl.DataFrame(make_pairs(40)).with_columns(
        pl.col("rejected") + " <script>x</script>", queue=pl.lit("<b>q</b>")
    )
    audited = audit(write_rubric("Thoroughness <i>"), rows, breakdown=["queue"])
    page = audited.report_path.read_text()
    assert "&lt;script&gt;" in page
    assert not any(markup in page for markup in ("<script>", "<b>q</b>", "<i>"))


@pytest.mark.slow
def test_a_spent_budget_is_no_verdict(audit, write_rubric):
    with pytest.raises(BudgetError, match="higher --budget"):
        audit(write_rubric(CLARITY), budget=20_000)


@pytest.mark.slow
def test_thresholds_set_the_exit_status_and_the_asset_checks(
    run, write_rubric, server, mind, pairs, tmp_path, home
):
    def exit_status(**thresholds):
        task = {"data": pairs.name, "audit": {"calls": 600, "thresholds": thresholds}}
        (tmp_path / "task.yaml").write_text(yaml.safe_dump(task))
        return run("audit", rubric, "task.yaml", "--quick", "--json", "--base-url", server.url)

    rubric = write_rubric(CLARITY, DEPTH)
    lenient = {"flip_rate": 0.2, "position_bias": 0.5, "probe_rate": 0.2}
    assert exit_status(**lenient).returncode == 4
    assert exit_status(**lenient, agreement="off").returncode == 0
    failed = exit_status(**lenient, dimensionality=3)
    assert (failed.returncode, json.loads(failed.stdout)["status"]) == (3, "failed")
    mistyped = exit_status(agrement=0.5)
    assert (mistyped.returncode, "Did you mean 'agreement'" in mistyped.stderr) == (1, True)

    with open_instance(home) as instance:
        keys = [
            dg.AssetCheckKey(dg.AssetKey("audit_report"), name)
            for name in ("accuracy", "agreement", "dimensionality")
        ]
        results = [instance.get_latest_asset_check_evaluation_record(k).evaluation for k in keys]
    assert [(r.passed, r.partition) for r in results] == [
        (p, "task.mine") for p in (True, False, False)
    ]
    assert [result.severity.value for result in results[1:]] == ["WARN", "ERROR"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"incumbent": {"prompt": "Mark {answer}", "scale": [1, 5]}}, "no place for the response"),
        ({"incumbent": {"prompt": "{q} {response}", "scale": [1, 5]}}, "no place for the prompt"),
        ({"incumbent": {"column": "queue"}}, "Name two"),
        ({"incumbent": {"column": ["queue", "queue"]}}, "row 1: the incumbent's score 'billing'"),
        ({"breakdown": ["que"]}, "Did you mean 'queue'"),
        ({"audit": {"thresholds": {"accuracy": 70}}}, "Write 70% as 0.7"),
        ({"out": "pairs.jsonl"}, "one of the inputs"),
    ],
)
def test_bad_input_is_refused_before_any_call(audit, write_rubric, server, keys, message):
    with pytest.raises(InputError, match=message):
        audit(write_rubric(CLARITY), **keys)
    assert not server.requests
