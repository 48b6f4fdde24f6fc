"""The scheduled re-audit of the rubric that is in production."""

from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

import dagster as dg
from pydantic_core import to_json

from rubricate.assets.previews import picture, report, table
from rubricate.assets.step import Result, Step
from rubricate.assets.task_asset import task_asset
from rubricate.evaluators.breakdown import MIN_CASES
from rubricate.evaluators.budget import Budget
from rubricate.evaluators.errors import InputError
from rubricate.evaluators.production.drift import CHECKS
from rubricate.evaluators.production.report import render_reaudit
from rubricate.evaluators.production.watching import NO_ROWS, Baseline, Reaudit, Recent
from rubricate.resources.artifacts import Draft
from rubricate.resources.cache import empty_cache
from rubricate.resources.files import parquet
from rubricate.resources.formats import read_dataset, read_parquet
from rubricate.resources.new_data import NewRows
from rubricate.resources.production import Promotion
from rubricate.resources.webhook import Webhook

# Each re-audit carries this many of the last, for its plot. Older ones keep their own artifacts.
TREND = 120
# What one re-audit leaves to the next.
CARRIED = ("seen", "recent_texts", "recent_labels")


@task_asset(group="production", code_version="1", deps=["production_rubric"], checks=CHECKS)
def production_audit(step: Step) -> Result:
    """The production rubric under fresh judgments, against its promotion. One row is one test."""
    if not (promotion := step.home.production.current(step.name)):
        return step.not_applicable("No rubric is in production. See `rubricate promote`.")
    try:
        result, reaudit = _reaudit(step, promotion)
    except Exception as error:
        _alert(step, promotion, "error", f"could not finish ({type(error).__name__}).")
        raise
    failure = None
    if reaudit.regressions():
        failed = [check for check, passed in reaudit.checks.items() if not passed]
        text = f"found drift. {'. '.join(reaudit.regressions())}."
        failure = _alert(step, promotion, "regression", text, failed_checks=failed)
    if result.error:
        failure = _alert(step, promotion, "error", "could not read the new data.") or failure
    return replace(result, error=failure or result.error)


def _alert(
    step: Step, promotion: Promotion, event: str, text: str, **more: Any
) -> Exception | None:
    """Nothing in it comes from the rows, as an error's message might."""
    about = {"rubric": step.name, "version": promotion.decision.version, "run": step.context.run_id}
    payload = {"event": event, "text": f"The re-audit of {step.name} {text}", **about, **more}
    webhook: Webhook = step.resource("webhook")
    if failure := webhook.call(payload):
        step.context.log.error(str(failure))
    return failure


def _reaudit(step: Step, promotion: Promotion) -> tuple[Result, Reaudit]:
    promoted, rubric, decision = (
        step.adopt(promotion.artifact),
        promotion.rubric,
        promotion.decision,
    )
    task = step.configured(decision.registration)
    task, settings = task.model_copy(update={"rubric": str(promotion.rubric_path)}), task.production
    passes, usual, seen = (
        read_parquet(promoted, f"{n}.parquet") for n in ("passes", "usual", "seen")
    )
    if len(passes) < MIN_CASES:
        raise InputError(
            f"Purging left {len(passes)} of this promotion's reference rows, too few to test for "
            "drift. Promote the rubric again."
        )
    baseline = Baseline(
        rubric, read_dataset(promoted), passes, usual, settings.tolerance, decision.score_range
    )
    earlier, recent = step.earlier(), Recent(NO_ROWS, NO_ROWS)
    trend = earlier.read("trend.json", list[Reaudit]) if earlier else []
    if earlier and trend[-1].promotion == promotion.number:
        seen, *kept = (read_parquet(earlier, f"{name}.parquet") for name in CARRIED)
        recent = Recent(*kept)
    rows = NewRows(task, rubric, baseline.reference, settings.new_rows, seen)
    new, unreadable = rows.read()

    def build() -> Draft:
        backend = step.open(decision.judge, task)
        budget = Budget(task.budget, backend.probe_tokens)
        with empty_cache() as cache:
            judge = step.model(backend, budget, cache)
            latest = baseline.with_new(recent, new, judge, settings.new_rows)
            findings = baseline.findings(judge, latest)
        reaudit = Reaudit(
            number=trend[-1].number + 1 if trend else 1,
            at=datetime.now(UTC),
            promotion=promotion.number,
            version=decision.version,
            judge_changed=not decision.identity.judges_like(backend.identity),
            findings=findings,
            unmeasured=new.reasons,
        )
        # What a drifted judge made of the new rows must not outlast its drift.
        carried = (seen, recent.texts, recent.labelled)
        if reaudit.checks["judge_drift"]:
            carried = (rows.seen, latest.texts, latest.labelled)
        shown = [*trend, reaudit][-TREND:]
        page, plot = render_reaudit(step.name, shown, backend.identity.model)
        files = {f"{name}.parquet": parquet(f) for name, f in zip(CARRIED, carried, strict=True)}
        files |= {"trend.json": to_json(shown), "report.html": page.encode(), "trend.png": plot}
        return Draft(files, budget.used)

    artifact = step.reuse_or_build(build, run=step.context.run_id)
    reaudit = artifact.read("trend.json", list[Reaudit])[-1]
    metadata = {
        "verdict": reaudit.verdict,
        "version": reaudit.version,
        "tests": table([finding.summary for finding in reaudit.findings]),
        "trend": picture("Each measure over time", (artifact.folder / "trend.png").read_bytes()),
        **report(artifact),
    }
    checks = [
        dg.AssetCheckResult(
            check_name=check,
            passed=passed,
            description=". ".join(reaudit.regressions(check)) or reaudit.unmeasured.get(check),
            metadata={f.measure: f.after for f in reaudit.findings if f.check == check},
        )
        for check, passed in reaudit.checks.items()
    ]
    return replace(step.result(artifact, metadata, checks), error=unreadable), reaudit
