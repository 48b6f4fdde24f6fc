"""Putting a rubric into production, taking it back, and moving it to another judge."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import polars as pl

from rubricate.evaluators.dataset import MIN_ROWS, Dataset
from rubricate.evaluators.errors import InputError, RubricateError
from rubricate.evaluators.models import ModelIdentity
from rubricate.evaluators.production.comparison import Comparison, compare_rubrics
from rubricate.evaluators.production.migration import recalibrate, require_movable
from rubricate.evaluators.production.scales import get_score_range
from rubricate.evaluators.production.settings import BASELINE_FACTOR
from rubricate.evaluators.production.watching import scored_frame
from rubricate.evaluators.rubric import Rubric
from rubricate.launching import Source, named_output
from rubricate.resources.files import parquet, require_separate
from rubricate.resources.formats import dataset_draft, keep_dataset
from rubricate.resources.home import Home, hold_home_lock
from rubricate.resources.new_data import NewRows
from rubricate.resources.production import Decision, Promotion, whoever
from rubricate.resources.registry import Registration
from rubricate.resources.rubric_output import (
    deliver_rubric,
    iterate_stored_texts,
    require_replaceable,
)
from rubricate.resources.settings import ModelChoice
from rubricate.resources.versions import MIGRATED, Reference, Versions, rubric_draft
from rubricate.subject import Subject, is_local


@dataclass(frozen=True)
class Migrated:
    """The rubric under its new judge, and how that compares with it under the old."""

    rubric: Rubric
    comparison: Comparison
    rubric_path: Path
    dropped_head: bool = False

    @property
    def verdict(self) -> str:
        note = " The regression head was dropped: this judge has no hidden states that gain."
        return self.comparison.verdict + note * self.dropped_head


@hold_home_lock
def promote(
    rubric: Reference,
    task: Source | None = None,
    *,
    override: str | None = None,
    quiet: bool = False,
    **keys: Any,
) -> Promotion:
    """Pin a rubric as the task's in production, if it beats a constant score and is no worse
    than the one that is.

    `task` is by default the one that the rubric is named after. `override` is the reason to
    promote it anyway. `keys` are keys of a task file, and `model`, `base_url` or `profile`.
    """
    subject = Subject(rubric, task, keys)
    home, launch, rubric, data = subject.home, subject.launch, subject.rubric, subject.data
    name, settings, as_given = launch.task.name, launch.task.production, launch.registration
    rubric.require_unedited()
    subject.require_own_name()
    has_override, regression = bool((override or "").strip()), rubric.worse_than_original
    if regression and not has_override:
        raise _build_refusal(name, f"The rubric is a repair that came out worse. {regression}")
    rubric = rubric.model_copy(update={"worse_than_original": ""})
    current, reference = home.production.current(name), _reference(subject)
    new_rows = NewRows(launch.task, rubric, reference, BASELINE_FACTOR * settings.new_rows)
    traffic = new_rows.texts()

    spec = subject.spec(rubric.judge)
    cases = 2 * data.size + 2 * reference.size + BASELINE_FACTOR * settings.new_rows
    with subject.judging([spec, *([current.decision.judge] if current else [])], cases, quiet):
        backend, old = subject.open(spec), None
        rubric.require_judge(backend.identity)
        # The baseline may find a changed model, whose cached answers must not be compared.
        baseline = subject.baseline(reference, backend)
        rubric.require_judge(backend.identity)
        if current:
            old = (
                Versions(home).restore_fit_hash(current.rubric),
                subject.old_judge(current.decision.identity, current.decision.judge),
            )
        comparison = compare_rubrics((rubric, subject.model(backend)), old, data, launch.task)
        is_refused = not (comparison.passed or _is_no_change(current, rubric, backend.identity))
        if is_refused and not has_override:
            raise _build_refusal(name, comparison.verdict)
        usual_rows = data if isinstance(traffic, str) else traffic
        usual = scored_frame(rubric, usual_rows, subject.model(backend), subject.score_range)

    if not (rubric.judge and rubric.belongs_to_judge):
        rubric = rubric.model_copy(update={"judge": backend.identity})
    decision = Decision(
        version=rubric.version,
        by=whoever(),
        registration=launch.registration,
        judge=spec.model_copy(update=backend.identity.model_dump(include={"model", "revision"})),
        identity=backend.identity,
        comparison=comparison,
        override=override if is_refused or regression else None,
        score_range=subject.score_range,
    )
    frames = {"passes": baseline.passes, "usual": usual, "seen": new_rows.seen}
    files = {f"{frame}.parquet": parquet(rows) for frame, rows in frames.items()}
    if name not in home.registry.names():
        home.registry.add(name, _as_a_task(as_given))
    drafts = rubric_draft(rubric), dataset_draft(reference)
    return home.production.add(
        name, current, decision, {**files, **drafts[0].files, **drafts[1].files}
    )


def _build_refusal(name: str, reason: str) -> RubricateError:
    return RubricateError(
        f"{name} is unchanged. {reason} To promote it anyway, give your reason with --override."
    )


def _is_no_change(current: Promotion | None, rubric: Rubric, judge: ModelIdentity) -> bool:
    """Whether this rubric and judge are already in production."""
    return current is not None and (
        current.decision.version == rubric.version and current.decision.identity.judges_like(judge)
    )


def _as_a_task(registration: Registration) -> Registration:
    """For its partition. It still learns its own rubric, and under another name, not by itself."""
    keys = {key: value for key, value in registration.overrides.items() if key != "rubric"}
    alias = {"automatic": False} if "name" in keys else {}
    return registration.model_copy(update={"overrides": keys | alias})


@hold_home_lock
def rollback(name: str, *, to: int | None = None) -> Promotion:
    """Put the rubric before this one back into production, or that of the history's entry `to`."""
    return Home().production.roll_back(name, to)


def history(name: str | None = None) -> list[Promotion]:
    """Every promotion and rollback under a name, oldest first; or what is in production now."""
    production = Home().production
    if name is None:
        return [production.require(each) for each in production.names()]
    return production.history(production.require(name).name)


@hold_home_lock
def migrate(
    rubric: Reference,
    task: Source | None = None,
    *,
    out: str | Path | None = None,
    quiet: bool = False,
    **keys: Any,
) -> Migrated:
    """Fit a rubric to the judge that `model`, `base_url` or `profile` names, as a new version.

    Without those, it is whatever model now stands behind its judge's name, which also refits a
    rubric that was edited. Production is not changed. With `out`, the rubric is also written
    there; a folder gets `NAME.migrated.yaml`.
    """
    subject = Subject(rubric, task, keys)
    home, launch, rubric, data = subject.home, subject.launch, subject.rubric, subject.data
    require_movable(rubric, train := data.only("train"))
    score_range = get_score_range(rubric, data, launch.task, needs_units=True)
    if path := named_output(out, f"{launch.task.name}.migrated.yaml"):
        require_separate(path, *launch.inputs)
        require_replaceable(path, iterate_stored_texts(home.artifacts, MIGRATED))
    own, checked = rubric.judge, train.head(launch.task.production.reference_rows)
    spec = subject.spec(own and own.model_copy(update={"revision": None}))

    with subject.judging([spec], 2 * data.size + 2 * checked.size, quiet):
        backend = subject.open(spec)
        if spec.base_url and own and own.judges_like(backend.identity):
            subject.baseline(checked, backend)
        judge = old = subject.model(backend)
        moved = recalibrate(rubric, train, judge, score_range)
        if own:
            local = ModelChoice().spec("judge", home.settings, own) if is_local(own) else None
            old = subject.old_judge(own, local)
        comparison = compare_rubrics((moved, judge), (rubric, old), data, launch.task)

    parents = [Versions(home).keep(rubric), keep_dataset(home.artifacts, launch.dataset)]
    stored = home.artifacts.reuse_or_build(
        MIGRATED, {"version": moved.version}, parents, lambda: rubric_draft(moved)
    )
    path = deliver_rubric(home.artifacts, stored, path)
    return Migrated(moved, comparison, path, dropped_head=bool(rubric.head and not moved.head))


def _reference(subject: Subject) -> Dataset:
    """Rows that the rubric was not fitted to, the test rows first."""
    data, settings = subject.data, subject.launch.task.production
    rows = pl.concat([data.only("test").rows, data.only("train").rows])
    unfitted = replace(data, rows=rows, notes=()).without(subject.rubric.fitted_to)
    if unfitted.size < MIN_ROWS["test"]:
        raise InputError(
            f"{data.source}: re-audits need {MIN_ROWS['test']} {data.brief.unit} that the rubric "
            f"was not fitted to, and there are {unfitted.size}. Add more."
        )
    return unfitted.head(settings.reference_rows * data.brief.texts_per_case)
