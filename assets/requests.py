"""Which assets spend nothing until they are asked for, and what counts as asking."""

from datetime import UTC, datetime

import dagster as dg

from rubricate.assets.namespace import Namespace
from rubricate.assets.step import NOT_APPLICABLE, Result, Step

# By the job that asks for them.
ON_REQUEST = {
    "audit": ("audit_report",),
    "repair": ("repaired_rubric",),
    "train": ("ruae_prompts", "ruae_checkpoint", "ruae_evaluation"),
    "score": ("scores",),
    "reaudit": ("production_audit",),
}


def why_unasked(step: Step, names: Namespace, asset: str) -> str | None:
    """Its job asks for an asset; so does the task's `also`, and a selection that holds only
    such assets. Materialising everything does not."""
    job = next((job for job, assets in ON_REQUEST.items() if asset in assets), None)
    run = step.context.run
    if not job or run.job_name == names.name(job):
        return None
    selected = run.asset_selection
    # One run of a backfill may hold any part of what was selected.
    if backfill_id := run.tags.get("dagster/backfill"):
        backfill = step.context.instance.get_backfill(backfill_id)
        selected = frozenset(backfill.asset_selection or ()) if backfill else None
    optional = {names.key(asset) for assets in ON_REQUEST.values() for asset in assets}
    if (selected and selected <= optional) or job in step.task.also:
        return None
    return f"Not asked for. Run the job {names.name(job)}, or select this asset by itself."


def left_as_it_was(step: Step, key: dg.AssetKey, reason: str) -> Result:
    """The last result again, with any check that it failed, which a skipped run must not hide."""
    instance, wanted = (
        step.context.instance,
        dg.AssetRecordsFilter(key, asset_partitions=[step.name]),
    )
    last = next(iter(instance.fetch_materializations(wanted, limit=1).records), None)
    if not (last and (shown := last.asset_materialization)) or NOT_APPLICABLE in shown.metadata:
        return step.not_applicable(reason)
    events = instance.all_logs(last.run_id, dg.DagsterEventType.ASSET_CHECK_EVALUATION)
    evaluations = (event.get_dagster_event().asset_check_evaluation_data for event in events)
    failed = [
        dg.AssetCheckResult(
            check_name=check.check_name,
            passed=False,
            severity=check.severity,
            description=check.description,
            metadata=check.metadata,
        )
        for check in evaluations
        if check.asset_key == key and not check.passed
    ]
    when = datetime.fromtimestamp(last.timestamp, UTC)
    note = {"not run again": f"{reason} What follows is from {when:%Y-%m-%d %H:%M} UTC."}
    version = (shown.tags or {})["dagster/data_version"]
    return Result(version, note | dict(shown.metadata) | dict.fromkeys(step.bought, 0), failed)
