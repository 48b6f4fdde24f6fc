"""Everything that a Dagster deployment loads, from one call."""

from collections.abc import Mapping, Sequence
from typing import Any

import dagster as dg

from rubricate.assets.feeds import Feed
from rubricate.assets.namespace import RESOURCES, Namespace
from rubricate.assets.scores import define_scores
from rubricate.assets.sources import source_specs
from rubricate.evaluators.errors import InputError, suggestion
from rubricate.orchestration.changes import changes_sensor
from rubricate.orchestration.jobs import ASSETS, define_jobs
from rubricate.orchestration.model_watch import models_schedule
from rubricate.orchestration.reaudits import reaudit_schedule
from rubricate.orchestration.sensors import new_tasks_sensor, promotions_sensor
from rubricate.resources.dagster_resources import (
    HomeResource,
    LanguageModels,
    TaskSettings,
    logged_progress,
)
from rubricate.resources.handover import Handover
from rubricate.resources.trainer import Trainer
from rubricate.resources.webhook import Webhook


def definitions(
    key_prefix: str | Sequence[str] = (),
    *,
    resources: Mapping[str, Any] | None = None,
    feeds: Sequence[Feed] = (),
    executor: dg.ExecutorDefinition = dg.in_process_executor,
) -> dg.Definitions:
    """Rubricate's assets, jobs, sensors and schedules, to merge with a deployment's own.

    Asset keys start with `key_prefix`, and every other name with it and an underscore. `resources`
    replace `state`, `models`, `settings`, `trainer` or `webhook`, and are given by those names.
    """
    names = Namespace((key_prefix,) if isinstance(key_prefix, str) else tuple(key_prefix))
    for name in resources or ():
        if name not in RESOURCES:
            raise InputError(f"There is no resource {name!r}. {suggestion(name, RESOURCES)}")

    @dg.io_manager(required_resource_keys=names.resource_keys("state"))
    def handover(context: dg.InitResourceContext) -> Handover:
        return Handover(names.home(context).artifacts)

    defaults = {
        "state": HomeResource(),
        "models": LanguageModels(),
        "settings": TaskSettings(),
        "trainer": Trainer(),
        "webhook": Webhook(),
        "progress": logged_progress,
        "handover": handover,
    }
    fed, jobs = [feed.define(names) for feed in feeds], define_jobs(names, executor)
    upstream = {"dataset": [asset.key for asset in fed]}
    return dg.Definitions(
        assets=[
            *source_specs(names),
            *fed,
            *(asset.define(names, upstream.get(asset.name, ())) for asset in ASSETS),
            define_scores(names),
        ],
        jobs=jobs.values(),
        sensors=[
            new_tasks_sensor(names),
            promotions_sensor(names),
            changes_sensor(names, jobs["rebuild"]),
        ],
        schedules=[reaudit_schedule(names, jobs["reaudit"]), models_schedule(names, executor)],
        resources={
            names.name(name): resource
            for name, resource in {**defaults, **(resources or {})}.items()
        },
    )
