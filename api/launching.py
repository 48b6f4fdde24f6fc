"""What the commands that materialise assets do alike: register a task, and run a job on it."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import polars as pl

from rubricate.evaluators.task import Task, as_task_name
from rubricate.resources.artifacts import Artifact
from rubricate.resources.files import read_text, write_text
from rubricate.resources.home import Home
from rubricate.resources.progress import Progress
from rubricate.resources.readers import as_frame
from rubricate.resources.registry import Registration, load_dataset
from rubricate.resources.rubrics import load_rubric, short_name
from rubricate.resources.settings import ModelChoice, ModelSpec
from rubricate.resources.spending import Allowance
from rubricate.resources.task_names import (
    find_unique_name,
    require_name_available,
    resolve_task_name,
)
from rubricate.resources.versions import Versions
from rubricate.terminal import agreed, plain_console, showing_progress

Source = str | Path | pl.DataFrame


@dataclass(frozen=True)
class Finished:
    home: Home
    task: str
    progress: Progress

    def artifact(self, asset: str) -> Artifact:
        artifact = self.home.artifacts.current(self.task, asset)
        assert artifact
        return artifact


class Launch:
    """A task whose data has been read and checked, before any model is called."""

    def __init__(
        self, home: Home, source: Source, task_keys: dict[str, Any], models: ModelChoice
    ) -> None:
        self.home = home
        if not isinstance(source, str | Path):
            with home.lock_shared():
                source = home.registry.keep_rows(as_frame(source))
        overrides = {
            key: value
            for key, value in task_keys.items()
            if value is not None and key not in ModelChoice.model_fields
        }
        if "improve" in overrides:
            overrides["improve"] = Versions(home).file(overrides["improve"])
        if (
            isinstance(source, str)
            and source in home.registry.names()
            and not Path(source).is_file()
        ):
            known = home.registry.get(source).with_keys(overrides)
            self.registration = known.with_models(models) if models else known
        else:
            self.registration = Registration.of(source, overrides, models)
        self.registration = resolve_task_name(home, self.registration)
        self.task = self.registration.task()
        self.dataset = load_dataset(self.task)
        if self.registration.unique_name:
            self.add_note(f"Another source has this one's name, so its task is {self.task.name}")
        paths = (self.registration.origin, self.task.data, self.task.rubric, self.task.improve)
        self.inputs = [Path(path) for path in paths if path]

    def add_note(self, note: str) -> None:
        self.dataset = replace(self.dataset, notes=(*self.dataset.notes, note))

    @property
    def models(self) -> ModelChoice:
        return self.registration.models_for(self.task)

    def keep_models(self, otherwise: ModelChoice) -> None:
        """Use the models that this task was learned with. Another file's, under the same name,
        could send these texts to a server that nobody chose for them."""
        models, name = otherwise, self.task.name
        if not self.task.rubric and self.home.artifacts.current(name, "rubric"):
            earlier = self.home.registry.get(name)
            if earlier.origin.resolve() == self.registration.origin.resolve():
                models = earlier.models
        self.registration = self.registration.with_models(models)

    def prepare(
        self, specs: list[ModelSpec], estimate: Callable[[], int], quiet: bool
    ) -> Allowance:
        """Say what was inferred, and settle the budget."""
        if not quiet:
            plain_console(stderr=True).print("\n".join(self.dataset.notes))
        allowance = agreed(specs, Allowance(self.task.budget, self.task.max_cost), estimate)
        if allowance.tokens != self.task.budget:
            self.registration = self.registration.with_keys({"budget": allowance.tokens})
        return allowance

    def run(
        self, job: str, name: str, specs: list[ModelSpec], estimate: Callable[[], int], quiet: bool
    ) -> AbstractContextManager[Finished]:
        compared = self.task.audit.compare if job == "audit" else ()
        for path in filter(None, (self.task.rubric, *compared)):
            Versions(self.home).restore_fit_hash(load_rubric(path)).require_unedited(path)
        if name != self.task.name:
            name = find_unique_name(self.home, name, self.registration)
        self.prepare(specs, estimate, quiet)
        return running(self.home, job, name, self.registration, quiet)


@contextmanager
def running(
    home: Home, job: str, name: str, registration: Registration | None, quiet: bool
) -> Iterator[Finished]:
    """Run a job on the partition `name`, which no other command may touch until the block ends."""
    # Dagster is slow to import, and bad input should not wait for it.
    from rubricate.orchestration.runs import run_job

    with home.lock(name):
        with showing_progress(quiet) as progress:
            if registration:
                require_name_available(home, name, registration)
                home.registry.add(name, registration)
            run_job(job, home, name, progress)
        yield Finished(home, name, progress)


def with_options(keys: dict[str, Any], section: str, **options: object) -> dict[str, Any]:
    """The keys, with the options that were given put into one of their sections."""
    given = {key: value for key, value in options.items() if value is not None}
    return keys | {section: dict(keys.get(section) or {}) | given}


def given_partition(task: Task) -> str:
    """A task that is given a rubric has a partition of its own, so that it displaces none."""
    assert task.rubric
    return as_task_name(f"{task.name[:40]}.{short_name(task.rubric)}")


def deliver(stored: Path, out: Path | None) -> Path:
    """The stored file, or a copy of it at `out`."""
    if out:
        write_text(out, read_text(stored))
    return out or stored


def named_output(out: str | Path | None, default_name: str) -> Path | None:
    """A folder gets a file of the default name."""
    if not out:
        return None
    return Path(out, default_name) if Path(out).is_dir() else Path(out)
