"""The assets that question a rubric: its audit, with a check for each threshold, and its repair."""

from collections.abc import Iterator

import dagster as dg
from pydantic_core import to_json

from rubricate.assets.casting import Casting
from rubricate.assets.previews import picture, report, table
from rubricate.assets.rubric import data_and_rubric, describe_rubric
from rubricate.assets.step import Result, Step
from rubricate.assets.task_asset import task_asset
from rubricate.evaluators.audit.auditing import audit_all
from rubricate.evaluators.audit.measures import MEASURES
from rubricate.evaluators.audit.report import render_audit, threshold
from rubricate.evaluators.audit.results import Audit
from rubricate.evaluators.fingerprint import fingerprint
from rubricate.evaluators.repair.repairing import COMPARED, Repair, repair
from rubricate.evaluators.repair.report import diff, render_repair
from rubricate.resources.artifacts import Draft
from rubricate.resources.rubrics import side_by_side
from rubricate.resources.versions import rubric_draft, stored_rubric


@task_asset(
    group="audit",
    code_version="2",
    deps=["dataset", "rubric"],
    checks={name: measure.meaning for name, measure in MEASURES.items()},
)
def audit_report(step: Step) -> Result:
    """The rubric's structure, reliability, fit and robustness. One row is one measure."""
    task, (data, rubric) = step.task, data_and_rubric(step)
    rubrics = side_by_side(rubric, task.rubric, task.audit.compare)
    casting = Casting.of(step, rubric)

    def build() -> Draft:
        cast, budget = casting.open(step)
        audits, sample = audit_all(rubrics, data, task, cast)
        page, radar = render_audit(audits, rubric, casting.setting(sample, budget))
        files = {"audits.json": to_json(audits), "report.html": page.encode(), "radar.png": radar}
        return Draft(files, budget.used)

    artifact = step.reuse_or_build(
        build,
        data=data.version,
        rubrics=[(name, fingerprint(each)) for name, each in rubrics.items()],
        settings=task.audit.model_dump(exclude={"compare"}),
        incumbent=task.incumbent,
        models=casting.identities,
        seed=task.seed,
    )
    audits = artifact.read("audits.json", list[Audit])
    radar = (artifact.folder / "radar.png").read_bytes()
    return step.result(
        artifact,
        {
            "verdict": audits[0].verdict,
            "measures": _measures(audits, list(MEASURES)),
            "calls for each criterion": audits[0].calls // len(rubric.criteria),
            "plot": picture("The measures as a radar chart", radar),
            **report(artifact),
        },
        list(_check_results(audits[0])),
    )


def _measures(audits: list[Audit], names: list[str]) -> dg.TableMetadataValue:
    return table(
        [
            {"measure": MEASURES[name].title, **{a.name: str(a.figure(name)) for a in audits}}
            for name in names
        ]
    )


def _check_results(audit: Audit) -> Iterator[dg.AssetCheckResult]:
    """An open check is no pass, so it warns. Dagster wants a result even without a threshold."""
    for name in MEASURES:
        status, figure = audit.checks.get(name), audit.figure(name)
        is_open = status in ("inconclusive", "not measured")
        yield dg.AssetCheckResult(
            check_name=name,
            passed=status == "passed" or (status is None and bool(figure.estimate)),
            severity=dg.AssetCheckSeverity.ERROR
            if status == "failed"
            else dg.AssetCheckSeverity.WARN,
            metadata={
                "status": status or "no threshold",
                "figure": str(figure),
                "threshold": threshold(audit, name) or "none",
                "failing criteria": ", ".join(
                    f.criterion for f in audit.failures(name) if f.criterion
                ),
                "note": audit.why_open(name) if is_open else figure.note,
            },
        )


# The audit reads the test rows, so a repair must not start from it.
@task_asset(group="audit", code_version="4", deps=["dataset", "rubric"])
def repaired_rubric(step: Step) -> Result:
    """The rubric after selection and refinement, or as it was. One row is one criterion."""
    task, (data, rubric) = step.task, data_and_rubric(step)
    casting = Casting.of(step, rubric)

    def build() -> Draft:
        cast, budget = casting.open(step)
        repaired, outcome, sample = repair(rubric, data, task, cast)
        page = render_repair(outcome, rubric, repaired, casting.setting(sample, budget))
        files = {
            **rubric_draft(repaired).files,
            "repair.json": to_json(outcome),
            "report.html": page.encode(),
        }
        return Draft(files, budget.used)

    artifact = step.reuse_or_build(
        build,
        data=data.version,
        rubric=fingerprint(rubric),
        settings=task.audit.model_dump(include={"quick", "calls"}),
        incumbent=task.incumbent,
        models=casting.identities,
        seed=task.seed,
    )
    outcome = artifact.read("repair.json", Repair)
    changed = diff(rubric, stored_rubric(artifact))
    return step.result(
        artifact,
        {
            "verdict": outcome.verdict,
            "diff": table([{"line": line} for line in changed]),
            "measures": _measures(outcome.audits, list(COMPARED)),
            **report(artifact),
            "worse than the original": outcome.is_worse,
            **describe_rubric(artifact),
        },
    )
