"""A task whose rows come from an asset of the deployment that loads Rubricate."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import dagster as dg

from rubricate.assets.namespace import Namespace
from rubricate.resources.readers import as_frame, read_table
from rubricate.resources.registry import Registration, load_dataset
from rubricate.resources.settings import ModelChoice

When = dg.AutomationCondition
_CHANGED = When.newly_missing() | When.any_deps_updated()
# `eager` loses an update that arrives in the same tick as the request for the last one.
AFTER_EACH_UPDATE = (
    _CHANGED.since(When.newly_requested() & ~_CHANGED)
    & ~When.any_deps_missing()
    & ~When.any_deps_in_progress()
    & ~When.in_progress()
)


@dataclass(frozen=True)
class Feed:
    """Makes `asset` the data of the task `name`, whose other keys are `task`.

    The asset's value is a polars or pandas frame, a list of rows, or the path of a data file.
    `load_as` is the type to ask its IO manager for, if that needs one.
    """

    name: str
    asset: str | list[str] | dg.AssetKey
    task: Mapping[str, Any] = field(default_factory=dict)
    load_as: Any = Any

    def define(self, names: Namespace) -> dg.AssetsDefinition:
        source = dg.AssetKey.from_coercible(self.asset)

        def feed(context: dg.AssetExecutionContext, rows: Any) -> dg.MaterializeResult[None]:
            registry = names.home(context).registry
            frame = read_table(rows).rows if isinstance(rows, str | Path) else as_frame(rows)
            kept = registry.keep_rows(frame, source.to_python_identifier())
            registration = Registration.of(kept, {**self.task, "name": self.name}, ModelChoice())
            version = load_dataset(registration.task()).version
            registry.add(self.name, registration)
            context.instance.add_dynamic_partitions(str(names.tasks.name), [self.name])
            return dg.MaterializeResult(
                metadata={"dagster/row_count": len(frame)}, data_version=dg.DataVersion(version)
            )

        feed.__annotations__["rows"] = self.load_as
        return dg.asset(
            key=names.key("_".join([re.sub(r"\W", "_", self.name), "feed"])),
            description=f"The rows of the task {self.name}, as {source.to_user_string()} has them.",
            ins={"rows": dg.AssetIn(source)},
            group_name=names.name("data"),
            required_resource_keys=names.resource_keys("state"),
            automation_condition=AFTER_EACH_UPDATE,
        )(feed)
