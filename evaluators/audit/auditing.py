"""An audit from start to finish: sample the rows, and take every measure that can be taken."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from rubricate.evaluators.audit import fit, fooling, reliability, robustness, structure
from rubricate.evaluators.audit.cast import Cast
from rubricate.evaluators.audit.inspection import Inspection, not_measured
from rubricate.evaluators.audit.measures import MEASURES
from rubricate.evaluators.audit.plan import Plan, plan_for
from rubricate.evaluators.audit.results import Audit, Figure, Fooling
from rubricate.evaluators.audit.side_by_side import first_picks
from rubricate.evaluators.audit.subjects import PromptSubject, RubricSubject
from rubricate.evaluators.breakdown import response_lengths
from rubricate.evaluators.criterion import Criterion
from rubricate.evaluators.dataset import MIN_ROWS, Dataset
from rubricate.evaluators.errors import InputError, ModelError
from rubricate.evaluators.incumbent import INCUMBENT
from rubricate.evaluators.matrix import is_covered, require_coverage, score_matrix
from rubricate.evaluators.metrics import Floats
from rubricate.evaluators.rubric import Rubric
from rubricate.evaluators.task import Task

ONE_SCORE = "a trained judge gives one score for one text"
NEEDS_LABELS = ("accuracy", "lead_over_length", "lead_over_no_rubric", "coverage")


def audit_rows(dataset: Dataset, rubrics: Sequence[Rubric]) -> Dataset:
    """The test rows and then the training rows, without any that a rubric was fitted to."""
    rows = pl.concat([dataset.only("test").rows, dataset.only("train").rows])
    usable = replace(dataset, rows=rows).without(" ".join(r.fitted_to for r in rubrics))
    if usable.size < MIN_ROWS["test"]:
        raise InputError(
            f"{dataset.source}: an audit needs {MIN_ROWS['test']} {dataset.brief.unit} that the "
            f"rubric was not fitted to, and there are {usable.size}. Add more."
        )
    return usable


def audit_all(
    rubrics: dict[str, Rubric], dataset: Dataset, task: Task, cast: Cast
) -> tuple[list[Audit], Dataset]:
    """An audit of each rubric and then the incumbent, and the rows that they all share."""
    for rubric in rubrics.values():
        rubric.require_judge(cast.judge.identity)
    first = next(iter(rubrics.values()))
    fewest = min(len(rubric.criteria) for rubric in rubrics.values())
    reruns = cast.judge.identity.mode == "text"
    plan = plan_for(task.audit, fewest, len(cast.reviewers), reruns=reruns)
    sample = audit_rows(dataset, list(rubrics.values())).head(plan.texts)
    sample = sample.instructed(first.instruction)
    audits = [
        (_audit_trained if rubric.training else _audit_rubric)(
            name, rubric, sample, task, cast, plan
        )
        for name, rubric in rubrics.items()
    ]
    if task.incumbent:
        audits.append(_audit_incumbent(first, sample, task, cast, plan))
    return audits, sample


def _no_rubric(rubric: Rubric, sample: Dataset, cast: Cast) -> Floats:
    judgments = cast.judge.judge(rubric.frame, sample.texts, [Criterion.plain(rubric.scale)])
    return score_matrix(judgments, "expected")[:, 0]


def _audit_rubric(
    name: str, rubric: Rubric, sample: Dataset, task: Task, cast: Cast, plan: Plan
) -> Audit:
    criteria = rubric.judged_criteria
    # Asked together, the criteria and the baseline pay for each text once.
    baseline = [Criterion.plain(rubric.scale)] * (sample.brief.kind != "unlabelled")
    judgments = cast.judge.judge(rubric.frame, sample.texts, [*criteria, *baseline])
    require_coverage([row[: len(criteria)] for row in judgments])
    subject = RubricSubject(rubric)
    scores = subject.scores(cast.judge, sample.texts)
    inspection = Inspection(subject, cast, sample, scores, plan, task.seed)

    firsts = inspection.spread_couples(plan.paired)
    picks = first_picks(inspection, rubric.instruction, firsts)
    figures, methods = _fit(inspection, rubric)
    if methods:
        figures += fit.coverage(inspection)
        methods |= {
            "Weights refitted, cross-validated": fit.accuracy_of(
                inspection, fit.refitted(inspection)
            )[0],
            "In one A/B prompt": fit.side_by_side_accuracy(inspection, firsts, picks[:, :, 0]),
            "No rubric, in an A/B prompt": fit.side_by_side_accuracy(
                inspection, firsts, picks[:, :, -1]
            ),
        }
    figures += reliability.position_bias(inspection, firsts, picks[:, :, :-1])
    for measure in (
        structure.wording,
        structure.overlap,
        structure.redundancy,
        fit.dimensionality,
        reliability.paraphrase_stability,
    ):
        figures += measure(inspection)
    more, fooled = _put_to_the_test(inspection, task)
    figures += more + structure.adequacy(inspection) + fit.applicability(inspection)
    return _finish(name, inspection, task, figures, methods, fooled, "")


def _audit_trained(
    name: str, rubric: Rubric, sample: Dataset, task: Task, cast: Cast, plan: Plan
) -> Audit:
    """It is audited as `score` runs it, so its criteria have their wording and no scores."""
    subject = PromptSubject.of_trained(rubric)
    scores = subject.scores(cast.judge, sample.texts)
    inspection = Inspection(subject, cast, sample, scores, plan, task.seed)
    if reason := why_unreadable(inspection):
        raise ModelError(f"This trained judge cannot be audited: {reason}. Train it for longer.")
    figures, methods = _fit(inspection, rubric)
    more, fooled = _put_to_the_test(inspection, task)
    unscored = np.full((len(scores), 1 + len(rubric.criteria)), np.nan)
    written = replace(inspection, subject=RubricSubject(rubric), scores=unscored)
    for measure in (structure.wording, structure.overlap, structure.adequacy, fit.applicability):
        more += measure(written)
    audit = _finish(name, written, task, figures + more, methods, fooled, ONE_SCORE)
    limits = {m: limit for m, limit in audit.limits.items() if audit.figure(m).note != ONE_SCORE}
    return replace(audit, limits=limits)


def inspect_incumbent(task: Task, sample: Dataset, cast: Cast, plan: Plan) -> Inspection:
    assert task.incumbent
    subject = PromptSubject.of_incumbent(task.incumbent)
    scores = (
        subject.scores(cast.judge, sample.texts)
        if task.incumbent.prompt
        else sample.rows["incumbent"].to_numpy()[:, None]
    )
    return Inspection(subject, cast, sample, scores, plan, task.seed)


def why_unreadable(incumbent: Inspection) -> str | None:
    """A column may have gaps, but a prompt that mostly fails is measured on its easy cases."""
    if incumbent.subject.wording(0) and not is_covered(incumbent.scores):
        read = np.mean(~np.isnan(incumbent.scores))
        return f"only {read:.0%} of its replies hold a score on its scale"
    return None


def _audit_incumbent(rubric: Rubric, sample: Dataset, task: Task, cast: Cast, plan: Plan) -> Audit:
    inspection = inspect_incumbent(task, sample, cast, plan)
    if reason := why_unreadable(inspection):
        return _finish(INCUMBENT, inspection, task, [], {}, [], reason)
    has_prompt = bool(inspection.subject.wording(0))
    figures, methods = _fit(inspection, rubric)
    more, fooled = _put_to_the_test(inspection, task) if has_prompt else ([], [])
    rest = "its prompt is not split into criteria" if has_prompt else "only its scores are known"
    return _finish(INCUMBENT, inspection, task, figures + more, methods, fooled, rest)


def _fit(inspection: Inspection, rubric: Rubric) -> tuple[list[Figure], dict[str, Figure]]:
    if inspection.sample.brief.kind == "unlabelled":
        return not_measured(NEEDS_LABELS, "the texts have no labels"), {}
    plain = _no_rubric(rubric, inspection.sample, inspection.cast)
    lengths = response_lengths(inspection.sample)
    figures = [
        figure
        for part in inspection.parts
        for figure in fit.accuracy_of(inspection, inspection.scores[:, part], part)
    ]
    methods = {
        "As it is": figures[0],
        "No rubric": fit.accuracy_of(inspection, plain)[0],
        "The longer text": fit.accuracy_of(inspection, lengths)[0],
    }
    figures += fit.lead(inspection, "lead_over_no_rubric", plain)
    return figures + fit.lead(inspection, "lead_over_length", lengths), methods


def _put_to_the_test(inspection: Inspection, task: Task) -> tuple[list[Figure], list[Fooling]]:
    """The measures that need only a judge that can be run again."""
    figures, fooled = robustness.probe_rate(inspection)
    figures += reliability.flip_rate(inspection) + reliability.agreement(inspection)
    if reason := fooling.why_no_attempts(inspection.cast, task.audit):
        return figures + not_measured(["fool_rate"], reason), fooled
    more, verified = fooling.fool_rate(inspection, task.audit.limits.get("fool_rate"))
    return figures + more, verified + fooled


def _finish(
    name: str,
    inspection: Inspection,
    task: Task,
    figures: list[Figure],
    methods: dict[str, Figure],
    fooled: list[Fooling],
    why_not: str,
) -> Audit:
    taken = {figure.measure for figure in figures}
    return Audit(
        name=name,
        criteria=[criterion.aspect for criterion in inspection.subject.criteria],
        figures=figures + not_measured([m for m in MEASURES if m not in taken], why_not),
        methods=methods,
        fooled=robustness.worst_cases(fooled),
        limits=task.audit.limits,
        calls=inspection.cast.take_count(),
    )
