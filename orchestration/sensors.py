"""Sensors that bring what happened in the home into Dagster. They start no run."""

import json
from collections.abc import Callable
from typing import Any

import dagster as dg

from rubricate.assets.namespace import Namespace
from rubricate.assets.previews import table
from rubricate.assets.rubric import describe_rubric

EVERY_SECONDS = 10


def home_sensor(
    names: Namespace, name: str, **options: Any
) -> Callable[[Any], dg.SensorDefinition]:
    return dg.sensor(
        name=names.name(name),
        minimum_interval_seconds=EVERY_SECONDS,
        default_status=dg.DefaultSensorStatus.RUNNING,
        required_resource_keys=names.resource_keys("state", "models"),
        **options,
    )


def new_tasks_sensor(names: Namespace) -> dg.SensorDefinition:
    def new_tasks(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        """Adds a partition for each new file in the home's tasks folder."""
        known = context.instance.get_dynamic_partitions(str(names.tasks.name))
        if new := [name for name in names.home(context).registry.names() if name not in known]:
            return dg.SensorResult(dynamic_partitions_requests=[names.tasks.build_add_request(new)])
        return dg.SensorResult(skip_reason="No new task")

    return home_sensor(names, "new_tasks")(new_tasks)


def promotions_sensor(names: Namespace) -> dg.SensorDefinition:
    def promotions(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        """Shows each promotion and rollback as a materialisation of the production rubric."""
        production, shown = names.home(context).production, json.loads(context.cursor or "{}")
        events = []
        for name in production.names():
            history = production.history(name)
            events += [
                dg.AssetMaterialization(
                    names.key("production_rubric"),
                    partition=name,
                    metadata={
                        **entry.summary,
                        **describe_rubric(entry.artifact),
                        "history": table([each.summary for each in history[: entry.number]]),
                    },
                    tags={"dagster/data_version": entry.decision.version},
                )
                for entry in history[shown.get(name, 0) :]
            ]
            shown[name] = len(history)
        return dg.SensorResult(asset_events=events, cursor=json.dumps(shown))

    return home_sensor(names, "promotions")(promotions)
