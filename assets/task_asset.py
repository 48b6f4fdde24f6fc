"""An asset as a function of its `Step`, which a deployment can define under any key prefix."""

import os
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import dagster as dg

from rubricate.assets.namespace import Namespace
from rubricate.assets.requests import left_as_it_was, why_unasked
from rubricate.assets.step import Result, Step

Compute = Callable[[Step], Result]


@dataclass(frozen=True)
class TaskAsset:
    """`checks` holds a description for each name. A run may leave any of them out."""

    compute: Compute
    group: str
    code_version: str
    deps: Sequence[str] = ()
    checks: Mapping[str, str] = field(default_factory=dict)
    pool: str | None = None
    config: type[dg.Config] | None = None

    @property
    def name(self) -> str:
        return self.compute.__name__

    def define(
        self, names: Namespace, more_deps: Sequence[dg.AssetKey] = ()
    ) -> dg.AssetsDefinition:
        key, queue = names.key(self.name), os.environ.get("RUBRICATE_TRAINER_QUEUE")
        spec = dg.AssetSpec(
            key,
            deps=[*map(names.key, self.deps), *more_deps],
            description=self.compute.__doc__,
            group_name=names.name(self.group),
            code_version=self.code_version,
            partitions_def=names.tasks,
        )
        # Checks by partition are a preview in Dagster, and users can do nothing about its warning.
        with warnings.catch_warnings(action="ignore", category=dg.PreviewWarning):
            checks = [
                dg.AssetCheckSpec(name, asset=key, description=meaning, partitions_def=names.tasks)
                for name, meaning in self.checks.items()
            ]

        @dg.multi_asset(
            name=names.name(self.name),
            specs=[spec],
            check_specs=checks,
            can_subset=bool(checks),
            required_resource_keys=names.resource_keys(),
            config_schema=self.config.to_fields_dict() if self.config else None,
            pool=self.pool,
            op_tags={"dagster-celery/queue": queue} if self.pool and queue else None,
        )
        def asset(context: dg.AssetExecutionContext) -> Iterator[Any]:
            step = Step(context.op_execution_context, names, self.name, self.code_version)
            unasked = why_unasked(step, names, self.name)
            result = left_as_it_was(step, key, unasked) if unasked else self.compute(step)
            if key in context.selected_asset_keys:
                yield dg.MaterializeResult(
                    metadata=result.metadata, data_version=dg.DataVersion(result.version)
                )
            selected = {check.name for check in context.selected_asset_check_keys}
            yield from (check for check in result.checks if check.check_name in selected)
            if result.error:
                raise result.error

        return asset


def task_asset(**options: Any) -> Callable[[Compute], TaskAsset]:
    """The function's name and docstring become the asset's, and `options` its other fields."""
    return lambda compute: TaskAsset(compute, **options)
