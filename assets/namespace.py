"""The names that Rubricate takes in a Dagster deployment, all under one optional prefix."""

from dataclasses import dataclass
from typing import Any

import dagster as dg

from rubricate.resources.home import Home

RESOURCES = ("state", "models", "settings", "trainer", "webhook", "progress")


@dataclass(frozen=True)
class Namespace:
    prefix: tuple[str, ...] = ()

    def key(self, asset: str) -> dg.AssetKey:
        return dg.AssetKey([*self.prefix, asset])

    def name(self, name: str) -> str:
        """For a job, sensor, schedule, group or resource."""
        return "_".join([*self.prefix, name])

    @property
    def tasks(self) -> dg.DynamicPartitionsDefinition:
        """Every asset has one partition for each task."""
        return dg.DynamicPartitionsDefinition(name=self.name("tasks"))

    def resource_keys(self, *names: str) -> set[str]:
        return set(map(self.name, names or RESOURCES))

    def resource(self, context: Any, name: str) -> Any:
        """From the context of an asset, op, sensor or schedule."""
        return getattr(context.resources, self.name(name))

    def home(self, context: Any) -> Home:
        home: Home = self.resource(context, "state").home
        return home
