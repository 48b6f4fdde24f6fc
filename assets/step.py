"""What all assets do alike: find their task and parents, reuse or build, and report."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import dagster as dg

from rubricate.assets.namespace import Namespace
from rubricate.evaluators.budget import Budget
from rubricate.evaluators.dataset import Dataset
from rubricate.evaluators.errors import InputError
from rubricate.evaluators.models import ModelIdentity
from rubricate.evaluators.task import Task
from rubricate.resources.artifacts import Artifact, Draft
from rubricate.resources.backend import Backend
from rubricate.resources.cache import Cache
from rubricate.resources.cached_model import CachedModel
from rubricate.resources.embedder import SentenceEmbedder
from rubricate.resources.formats import read_dataset
from rubricate.resources.progress import Progress
from rubricate.resources.registry import Registration
from rubricate.resources.settings import ModelChoice, ModelSpec, Role
from rubricate.resources.spending import Allowance

NOT_APPLICABLE = "not applicable"


@dataclass(frozen=True)
class Result:
    """`error` fails the step, once the rest has been reported."""

    version: str
    metadata: Mapping[str, Any]
    checks: Sequence[dg.AssetCheckResult] = ()
    error: Exception | None = None


class Step:
    """One asset's work on one task."""

    def __init__(
        self, context: dg.OpExecutionContext, names: Namespace, kind: str, code_version: str
    ) -> None:
        self.context, self.name, self.home = context, context.partition_key, names.home(context)
        self._names, self._kind = names, kind
        # Dagster skips no work, so the asset's code version has to be part of the fingerprint.
        self._code = {"code": code_version}
        self._parents: dict[str, Artifact] = {}
        self._models: list[CachedModel] = []
        self.progress: Progress = self.resource("progress")
        self._bought_before = self.progress.tokens, self.progress.judgments
        self.progress.step = kind

    def resource(self, name: str) -> Any:
        return self._names.resource(self.context, name)

    def configured(self, registration: Registration) -> Task:
        """Its task, with what is set in the launchpad, and a `budget` that `max_cost` allows."""
        task = registration.with_keys(self.resource("settings").task_keys).task()
        if not task.max_cost:
            return task
        choice = self.resource("models").choice or registration.models_for(task)
        judge = choice.spec("judge", self.home.settings)
        return task.model_copy(
            update={"budget": Allowance(task.budget, task.max_cost).planned(judge)}
        )

    @cached_property
    def task(self) -> Task:
        return self.configured(self._registration)

    @cached_property
    def _registration(self) -> Registration:
        return self.home.registry.get(self.name)

    @property
    def choice(self) -> ModelChoice:
        chosen: ModelChoice = self.resource("models").choice
        return chosen or self._registration.models_for(self.task)

    def parent(self, kind: str, **expected_inputs: object) -> Artifact:
        """A parent's current artifact, which must itself have been built from what is current."""
        artifact = self.home.artifacts.current(self.name, kind)
        if (
            not artifact
            or artifact.manifest.purged
            or any(artifact.manifest.inputs[k] != v for k, v in expected_inputs.items())
        ):
            raise InputError(
                f"{kind} is missing or out of date for {self.name}. Materialise it first."
            )
        return self.adopt(artifact)

    def adopt(self, parent: Artifact) -> Artifact:
        """Record it as a parent of what is built next."""
        self._parents[parent.manifest.kind] = parent
        return parent

    def earlier(self) -> Artifact | None:
        """What this asset last materialised for this task."""
        return self.home.artifacts.current(self.name, self._kind)

    def warm_start(self, data: Dataset, inputs: dict[str, Any], rows_key: str) -> Artifact | None:
        """What this asset last built from scratch, if only its rows differ, and only a little.

        `rows_key` names the one of the `inputs` that depends on the rows.
        """
        if not (self.task.search.warm_start and (earlier := self.earlier())):
            return None
        before = earlier.manifest.inputs
        rows = {rows_key: before.get("start") or before[rows_key]}
        start = self.home.artifacts.find(self._kind, inputs | rows | self._code)
        rows_then = start and self.home.artifacts.parent(start, "dataset")
        if not (start and rows_then) or start.manifest.purged or rows_then.manifest.purged:
            return None
        return start if data.is_near(read_dataset(rows_then)) else None

    def rows_behind(self, artifact: Artifact) -> Dataset:
        rows = self.home.artifacts.parent(artifact, "dataset")
        assert rows
        return read_dataset(rows)

    def open(self, spec: ModelSpec, task: Task | None = None) -> Backend:
        """Within the limits of `task`, which a run shares with its retries."""
        task, run = task or self.task, self.context.run
        allowance = Allowance(task.budget, task.max_cost, run.root_run_id or run.run_id)
        backend: Backend = self.resource("models").backend(spec, self.home, allowance)
        return backend

    def backend(self, role: Role, learned_with: ModelIdentity | None = None) -> Backend:
        return self.open(self.choice.spec(role, self.home.settings, learned_with))

    def panel(self, learned_with: ModelIdentity | None) -> list[Backend]:
        return list(map(self.open, self.choice.panel_specs(self.home.settings, learned_with)))

    def embedder(self) -> SentenceEmbedder:
        return SentenceEmbedder(self.choice.embedder_name(self.home.settings), self.home.cache)

    def model(self, backend: Backend, budget: Budget, cache: Cache | None = None) -> CachedModel:
        self._models.append(CachedModel(backend, cache or self.home.cache, budget, self.progress))
        return self._models[-1]

    def reuse_or_build(
        self, build: Callable[[], Draft], part: str | None = None, **inputs: object
    ) -> Artifact:
        """A `part` is stored under that name, and becomes a parent of what is built next."""

        def draft() -> Draft:
            built = build()
            was_refused = any(model.was_refused for model in self._models)
            return replace(built, provisional=built.provisional or was_refused)

        parents = list(self._parents.values())
        artifact = self.home.artifacts.reuse_or_build(
            part or self._kind, inputs | self._code, parents, draft
        )
        if part:
            return self.adopt(artifact)
        self.home.artifacts.set_current(self.name, artifact)
        return artifact

    def observe(self, metadata: Mapping[str, Any]) -> None:
        """Show something in the web UI while the work goes on."""
        key = self._names.key(self._kind)
        self.context.log_event(dg.AssetObservation(key, partition=self.name, metadata=metadata))

    def not_applicable(self, reason: str) -> Result:
        """For a branch that a task does not take, so that nothing waits for it."""
        return Result(NOT_APPLICABLE, {NOT_APPLICABLE: reason})

    @property
    def bought(self) -> dict[str, int]:
        tokens, judgments = self._bought_before
        return {
            "tokens bought": self.progress.tokens - tokens,
            "judgments bought": self.progress.judgments - judgments,
        }

    def result(
        self,
        artifact: Artifact,
        metadata: Mapping[str, Any],
        checks: Sequence[dg.AssetCheckResult] = (),
    ) -> Result:
        common: dict[str, Any] = {
            "reused": artifact.reused,
            **self.bought,
            "artifact": dg.MetadataValue.path(artifact.folder),
        }
        return Result(artifact.manifest.version, {**metadata, **common}, checks)
