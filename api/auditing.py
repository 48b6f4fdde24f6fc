"""Auditing and repairing a rubric from Python or the command line, by materialising assets."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

from rubricate.estimating import DryRun
from rubricate.evaluators.audit.auditing import audit_rows
from rubricate.evaluators.audit.results import Audit, Status
from rubricate.evaluators.forecast import Forecast, forecast_audit, forecast_repair
from rubricate.evaluators.repair.repairing import Repair, split_for_repair
from rubricate.evaluators.repair.report import diff
from rubricate.evaluators.rubric import Rubric
from rubricate.launching import (
    Finished,
    Launch,
    Source,
    deliver,
    given_partition,
    named_output,
    with_options,
)
from rubricate.resources.files import require_separate
from rubricate.resources.home import Home, hold_home_lock
from rubricate.resources.rubric_output import (
    deliver_rubric,
    iterate_stored_texts,
    require_replaceable,
)
from rubricate.resources.rubrics import load_rubric, short_name, side_by_side
from rubricate.resources.settings import ModelChoice, ModelSpec, Role
from rubricate.resources.versions import Versions, stored_rubric


@dataclass(frozen=True)
class Audited:
    """`audits` has the rubric's own first, then each that it was compared with."""

    audits: list[Audit]
    report_path: Path
    tokens: int
    tokens_bought: int
    judgments_bought: int

    @property
    def status(self) -> Status:
        return self.audits[0].status

    @property
    def verdict(self) -> str:
        return self.audits[0].verdict


@dataclass(frozen=True)
class Repaired:
    """`rubric` is the original if nothing helped."""

    rubric: Rubric
    repair: Repair
    diff: list[str]
    rubric_path: Path
    report_path: Path
    tokens: int
    tokens_bought: int
    judgments_bought: int

    @property
    def is_worse(self) -> bool:
        """If so, `rubric` has the key `worse_than_original`, and `score` refuses it."""
        return self.repair.is_worse

    @property
    def verdict(self) -> str:
        return self.repair.verdict


@hold_home_lock
def audit(
    rubric: Rubric | str | Path,
    task: Source,
    *,
    out: str | Path | None = None,
    compare: Sequence[Rubric | str | Path] = (),
    quick: bool = False,
    quiet: bool = False,
    **keys: Any,
) -> Audited:
    """Audit a rubric on a task file, a data file or a polars frame.

    `keys` are keys of a task file, and the models: `model`, `base_url`, `proposer`, `panel`,
    `writer`, `verifier` and `profile`. With `out`, the report is also written there.
    """
    given = _Given(rubric, task, compare, quick, keys)
    launch = given.launch
    audit_rows(launch.dataset, given.rubrics("audit"))
    if report := named_output(out, f"{given.stem}.audit.html"):
        require_separate(report, *launch.inputs, *map(Path, launch.task.audit.compare))
    with given.run("audit", quiet) as finished:
        artifact = finished.artifact("audit_report")
        return Audited(
            artifact.read("audits.json", list[Audit]),
            deliver(artifact.folder / "report.html", report),
            artifact.manifest.tokens,
            finished.progress.tokens,
            finished.progress.judgments,
        )


@hold_home_lock
def repair(
    rubric: Rubric | str | Path,
    task: Source,
    *,
    out: str | Path | None = None,
    quick: bool = False,
    quiet: bool = False,
    **keys: Any,
) -> Repaired:
    """Repair a rubric on a task's training rows, and measure the result on its test rows.

    It takes what `audit` does. With `out`, the rubric is also written there, and the report
    beside it.
    """
    given = _Given(rubric, task, (), quick, keys)
    split_for_repair(given.rubric, given.launch.dataset)
    if path := named_output(out, f"{given.stem}.repaired.yaml"):
        require_separate(path, *given.launch.inputs)
        require_replaceable(
            path, iterate_stored_texts(given.launch.home.artifacts, "repaired_rubric")
        )
    with given.run("repair", quiet) as finished:
        artifact = finished.artifact("repaired_rubric")
        repaired = stored_rubric(artifact)
        return Repaired(
            repaired,
            artifact.read("repair.json", Repair),
            diff(given.rubric, repaired),
            deliver_rubric(finished.home.artifacts, artifact, path),
            deliver(artifact.folder / "report.html", path and path.with_suffix(".report.html")),
            artifact.manifest.tokens,
            finished.progress.tokens,
            finished.progress.judgments,
        )


def estimate_audit(
    rubric: Rubric | str | Path,
    task: Source,
    *,
    compare: Sequence[Rubric | str | Path] = (),
    quick: bool = False,
    **keys: Any,
) -> DryRun:
    """What `audit` would use. No model is contacted."""
    given = _Given(rubric, task, compare, quick, keys)
    return DryRun.of(given.forecast("audit"), given.spec)


def estimate_repair(
    rubric: Rubric | str | Path, task: Source, *, quick: bool = False, **keys: Any
) -> DryRun:
    """What `repair` would use. No model is contacted."""
    given = _Given(rubric, task, (), quick, keys)
    return DryRun.of(given.forecast("repair"), given.spec)


class _Given:
    """A task that is given its rubric."""

    def __init__(
        self,
        rubric: Rubric | str | Path,
        source: Source,
        compare: Sequence[Rubric | str | Path],
        quick: bool,
        keys: dict[str, Any],
    ) -> None:
        self._home = Home()
        file = Versions(self._home).file
        path = file(rubric)
        self.rubric, self.stem = load_rubric(path), short_name(path)
        others = [str(file(other)) for other in compare]
        keys = with_options(keys, "audit", quick=quick or None, compare=others or None)
        keys["rubric"] = str(path)
        self.launch = Launch(self._home, source, keys, ModelChoice.among(keys))

    def rubrics(self, job: str) -> list[Rubric]:
        compared = self.launch.task.audit.compare if job == "audit" else ()
        return list(side_by_side(self.rubric, self.launch.task.rubric, compared).values())

    def spec(self, role: Role) -> ModelSpec:
        return self.launch.models.spec(role, self._home.settings, self.rubric.judge)

    def forecast(self, job: str) -> Forecast:
        data, task, judges = self.launch.dataset, self.launch.task, 1 + len(self._panel)
        if job == "repair":
            return forecast_repair(self.rubric, data, task, judges)
        return forecast_audit(self.rubrics(job), data, task, judges)

    def run(self, job: str, quiet: bool) -> AbstractContextManager[Finished]:
        specs, name = (
            [*map(self.spec, get_args(Role)), *self._panel],
            given_partition(self.launch.task),
        )
        return self.launch.run(job, name, specs, lambda: self.forecast(job).budget, quiet)

    @property
    def _panel(self) -> list[ModelSpec]:
        return self.launch.models.panel_specs(self._home.settings, self.rubric.judge)
