"""What the assets are made from. Dagster does not make these: sensors and schedules report them."""

import dagster as dg

from rubricate.assets.namespace import Namespace

SOURCES = {
    "task_source": (
        "data",
        "The task's settings and rows. It is watched if the task is automatic.",
    ),
    "model_identity": ("data", "The judge and the proposer, as an automatic task last found them."),
    "production_rubric": ("production", "The version that `rubricate promote` has pinned."),
}


def source_specs(names: Namespace) -> list[dg.AssetSpec]:
    return [
        dg.AssetSpec(
            names.key(source),
            description=description,
            group_name=names.name(group),
            partitions_def=names.tasks,
        )
        for source, (group, description) in SOURCES.items()
    ]
