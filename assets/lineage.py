"""The asset that shows where a rubric came from."""

import dagster as dg
from pydantic import Field

from rubricate.assets.previews import page, table
from rubricate.assets.step import Result, Step
from rubricate.assets.task_asset import task_asset
from rubricate.evaluators.lineage import Difference, Lineage
from rubricate.evaluators.pages import render_page
from rubricate.resources.tracing import Tracer
from rubricate.resources.versions import stored_rubric


class Query(dg.Config):
    rubric: str | None = Field(
        default=None, description="A version, or production:NAME. By default, the task's latest."
    )
    criterion: str | None = Field(default=None, description="An aspect. By default, all.")
    diff: str | None = Field(
        default=None, description="Another rubric. By default, the task's in production."
    )
    data: str | None = Field(
        default=None, description="A file or a data version, for every rubric that used it."
    )
    row: str | None = Field(default=None, description="An id, for every rubric that used it.")


@task_asset(group="rubric", code_version="1", deps=["rubric"], config=Query)
def lineage(step: Step) -> Result:
    """Which rows, models and prompts made the rubric. One row is one criterion, with its origin."""
    query, tracer = Query(**step.context.op_config), Tracer(step.home)
    if query.rubric:
        traced = tracer.trace(tracer.versions.load(query.rubric))
    else:
        traced = tracer.trace(stored_rubric(latest := step.parent("rubric")), latest)
    difference = _difference(step, tracer, traced, query.diff)
    uses = list(tracer.uses(query.data, query.row)) if query.data or query.row else []
    if query.criterion:
        traced = traced.only(query.criterion)
    metadata = {
        "report": page(render_page("lineage", lineage=traced, difference=difference, uses=uses)),
        "criteria": table([criterion.summary for criterion in traced.criteria]),
        **{name.lower(): dg.MetadataValue.text(fact) for name, fact in traced.facts.items()},
    }
    if query.data or query.row:
        metadata["rubrics that used the data"] = table([use.summary for use in uses])
    return Result(traced.version, metadata)


def _difference(step: Step, tracer: Tracer, ours: Lineage, named: str | None) -> Difference | None:
    promoted = step.home.production.current(step.name)
    other = tracer.versions.load(named) if named else promoted and promoted.rubric
    if not other or other.version == ours.version:
        return None
    return Difference.of(tracer.trace(other), ours)
