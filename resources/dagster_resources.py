"""The home, the language models, a run's settings and its progress log, as Dagster resources."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cached_property
from logging import Logger
from typing import Any, Self

import dagster as dg
from pydantic import Field, PrivateAttr

from rubricate.resources.backend import Backend
from rubricate.resources.home import Home
from rubricate.resources.progress import Progress
from rubricate.resources.settings import ModelChoice, ModelSpec
from rubricate.resources.spending import Allowance

LOG_EVERY_SECONDS = 30


class HomeResource(dg.ConfigurableResource):  # type: ignore[type-arg]
    """The cache, the artifact store and the tasks."""

    path: str | None = Field(default=None, description="By default, RUBRICATE_HOME.")
    cache: str | None = Field(
        default=None, description="A PostgreSQL URL. By default, RUBRICATE_CACHE, or SQLite."
    )
    artifacts: str | None = Field(
        default=None, description="A folder or an fsspec URL. By default, RUBRICATE_ARTIFACTS."
    )

    @cached_property
    def home(self) -> Home:
        return Home(self.path, self.cache, self.artifacts)

    @contextmanager
    def yield_for_execution(self, context: dg.InitResourceContext) -> Iterator[Self]:
        """Every process of a run holds the shared lock. Sensors and schedules store no rows."""
        with self.home.lock_shared() if context.run else nullcontext():
            yield self


class LanguageModels(dg.ConfigurableResource):  # type: ignore[type-arg]
    """The back end for each role. With nothing set, a task keeps its last command's models."""

    model: str | None = Field(
        default=None, description="A hub name, a folder, or a model on the server."
    )
    base_url: str | None = Field(default=None, description="An OpenAI-compatible server.")
    proposer: str | None = Field(default=None, description="Another model to write the criteria.")
    panel: list[str] = Field(default=[], description="More judges, for an audit's agreement.")
    writer: str | None = Field(default=None, description="Writes responses that game a rubric.")
    verifier: str | None = Field(default=None, description="Confirms that they game it.")
    embedder: str | None = Field(default=None, description="A sentence-transformers model.")
    profile: str | None = Field(default=None, description="A profile of settings.yaml.")

    _opened: dict[tuple[ModelSpec, Allowance], Backend] = PrivateAttr(default_factory=dict)

    @property
    def choice(self) -> ModelChoice:
        return ModelChoice(**{key: getattr(self, key) for key in ModelChoice.model_fields})

    def backend(self, spec: ModelSpec, home: Home, allowance: Allowance) -> Backend:
        if (spec, allowance) not in self._opened:
            self._opened[spec, allowance] = home.open(spec, allowance)
        return self._opened[spec, allowance]


class TaskSettings(dg.ConfigurableResource):  # type: ignore[type-arg]
    """Keys of the task file, for one run. A section's other keys stay as the file has them."""

    instruction: str | None = None
    metric: str | None = None
    budget: int | None = Field(default=None, description="The most tokens to use.")
    max_cost: float | None = Field(default=None, description="The most money to spend.")
    seed: int | None = None
    train_rows: int | None = None
    test_rows: int | None = None
    aspects: list[str] | None = None
    also: list[str] | None = Field(default=None, description="audit, repair, train or score.")
    search: dict[str, Any] | None = None
    discovery: dict[str, Any] | None = None
    templates: dict[str, Any] | None = None
    audit: dict[str, Any] | None = None
    training: dict[str, Any] | None = None
    production: dict[str, Any] | None = None
    scoring: dict[str, Any] | None = None

    @property
    def task_keys(self) -> dict[str, Any]:
        return self.model_dump(exclude_none=True)


class LoggedProgress(Progress):
    def __init__(self, log: Logger) -> None:
        super().__init__()
        self._log, self._logged_at = log, 0.0

    def note(self, message: str) -> None:
        self._log.info(message)

    def show(self) -> None:
        if self.done == self.total or time.monotonic() - self._logged_at > LOG_EVERY_SECONDS:
            self._logged_at = time.monotonic()
            self.note(
                f"{self.activity}: {self.done:,} of {self.total:,}; {self.tokens:,} tokens bought"
            )


@dg.resource(description="Writes a run's progress to its log.")
def logged_progress(context: dg.InitResourceContext) -> Progress:
    assert context.log
    return LoggedProgress(context.log)
