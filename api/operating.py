"""Running a job on many tasks, and re-auditing a production rubric now."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from rubricate.evaluators.errors import InputError, suggestion
from rubricate.evaluators.production.watching import Reaudit
from rubricate.launching import Finished, running
from rubricate.resources.home import Home
from rubricate.resources.production import REAUDIT
from rubricate.resources.registry import TASK_SUFFIXES, Registration
from rubricate.resources.settings import ModelChoice
from rubricate.resources.task_names import resolve_task_name
from rubricate.resources.versions import stored_rubric
from rubricate.terminal import plain_console

Job = Literal["learn", "audit", "repair", "train", "score", "reaudit", "rebuild"]


@dataclass(frozen=True)
class Reaudited:
    reaudit: Reaudit
    report_path: Path

    @property
    def regressed(self) -> bool:
        return bool(self.reaudit.regressions())

    @property
    def verdict(self) -> str:
        return self.reaudit.verdict


def reaudit(name: str, *, quiet: bool = False) -> Reaudited:
    """Test a production rubric for drift with fresh judgments, as the schedule does."""
    home = Home()
    home.production.require(name)
    with running(home, "reaudit", name, None, quiet) as finished:
        artifact = finished.artifact(REAUDIT)
        return Reaudited(
            artifact.read("trend.json", list[Reaudit])[-1], artifact.folder / "report.html"
        )


def backfill(
    tasks: Sequence[str | Path] = (), *, job: Job = "learn", quiet: bool = False, **options: Any
) -> dict[str, str | None]:
    """Run a job on each task, named or in a file; by default on all. One that fails stops no other.

    `options` name the models. Returns each task's error, or None.
    """
    home, models = Home(), ModelChoice.parse(options, "The model's options")
    if not (tasks := tasks or home.registry.names()):
        raise InputError(
            f"There is no task. Name task files, or put them in {home.registry.tasks_folder}."
        )
    errors: dict[str, str | None] = {}
    for task in map(str, tasks):
        if not quiet:
            plain_console(stderr=True).print(f"Running {job} on {task}")
        try:
            with running(home, job, *_registered(home, task, models), quiet) as finished:
                errors[task] = _get_repair_regression(finished) if job == "repair" else None
        # Whatever is wrong with one task, the others are to run.
        except Exception as error:
            errors[task] = str(error) or type(error).__name__
    return errors


def _get_repair_regression(finished: Finished) -> str | None:
    return stored_rubric(finished.artifact("repaired_rubric")).worse_than_original or None


def _registered(home: Home, task: str, models: ModelChoice) -> tuple[str, Registration | None]:
    """The task's partition, and its registration if that is to change."""
    if task in (known := home.registry.names()):
        return task, home.registry.get(task).with_models(models) if models else None
    if not task.lower().endswith(TASK_SUFFIXES):
        raise InputError(f"There is no task {task!r}. {suggestion(task, known)}")
    registration = resolve_task_name(home, Registration.of(task, {}, models))
    return registration.task().name, registration
