"""The schedule that re-audits each production rubric at its own interval."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

import dagster as dg

from rubricate.assets.namespace import Namespace
from rubricate.evaluators.errors import RubricateError
from rubricate.evaluators.production.settings import ProductionSettings
from rubricate.resources.production import Promotion

PERIOD_TAG = "rubricate/reaudit"


def reaudit_schedule(names: Namespace, job: Any) -> dg.ScheduleDefinition:
    @dg.schedule(
        name=names.name("reaudits"),
        cron_schedule="* * * * *",
        job=job,
        default_status=dg.DefaultScheduleStatus.RUNNING,
        required_resource_keys=names.resource_keys("state"),
    )
    def reaudits(context: dg.ScheduleEvaluationContext) -> Iterator[dg.RunRequest]:
        """Re-audits each production rubric whose `every_hours` have passed."""
        production, instance = names.home(context).production, context.instance
        partitions = instance.get_dynamic_partitions(str(names.tasks.name))
        for name in sorted({*production.names()} & {*partitions}):
            promotion = production.require(name)
            if not (every := _interval(promotion)) or datetime.now(UTC) < promotion.at + every:
                continue
            # Counted from the promotion, so that a late run does not push the next one back.
            period = f"{promotion.number}/{every}/{(datetime.now(UTC) - promotion.at) // every}"
            ours = dg.RunsFilter(job_name=job.name, tags={"dagster/partition": name})
            runs = instance.get_runs(ours, limit=5)
            if all(run.is_finished and run.tags.get(PERIOD_TAG) != period for run in runs):
                yield dg.RunRequest(run_key=name, partition_key=name, tags={PERIOD_TAG: period})

    return reaudits


def _interval(promotion: Promotion) -> timedelta:
    """A task file that cannot be read gets its run all the same, which then raises the alarm."""
    try:
        settings = promotion.decision.registration.task().production
    except RubricateError:
        settings = ProductionSettings()
    return timedelta(hours=settings.every_hours)
