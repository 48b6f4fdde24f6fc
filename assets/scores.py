"""Scoring a large data set in shards, each a step that any worker can take."""

import math
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from hashlib import sha256
from itertools import pairwise
from pathlib import Path
from typing import Any

import dagster as dg
import polars as pl
from pydantic_core import to_json

from rubricate.assets.namespace import Namespace
from rubricate.assets.previews import picture, table
from rubricate.assets.requests import left_as_it_was, why_unasked
from rubricate.assets.step import Result, Step
from rubricate.evaluators.budget import Budget
from rubricate.evaluators.empty_inputs import has_empty_response
from rubricate.evaluators.errors import InputError, ModelError
from rubricate.evaluators.fingerprint import fingerprint
from rubricate.evaluators.forecast import forecast_scoring
from rubricate.evaluators.json_values import flatten_json_columns
from rubricate.evaluators.models import ModelIdentity
from rubricate.evaluators.rubric import Rubric
from rubricate.evaluators.scoring import Scorer, with_scores
from rubricate.evaluators.table import Table
from rubricate.resources.artifacts import Artifact, Draft
from rubricate.resources.files import parquet
from rubricate.resources.formats import read_parquet
from rubricate.resources.readers import read_table
from rubricate.resources.score_output import Coverage, require_output_fits
from rubricate.resources.settings import ModelSpec
from rubricate.resources.versions import Versions, rubric_draft, stored_rubric
from rubricate.resources.writers import require_writable, write_table

CODE_VERSION, PLAN, SHARD = "2", "scoring_plan", "scored_shard"
# Every shard is a step in the run's log and graph, so past this many they grow instead.
MAX_SHARDS = 200
# What one step hands to the next.
Ticket = dict[str, Any]


@dataclass(frozen=True)
class Plan:
    """Shard n has the rows from `edges[n]` to `edges[n + 1]`, and its own part of the budget."""

    spec: ModelSpec
    judge: ModelIdentity
    edges: list[int]
    budgets: list[int | None]


def plan_shards(step: Step) -> list[Ticket]:
    settings, budget = step.task.scoring, step.task.budget
    assert settings.data
    rubric, spec = _rubric_and_judge(step)
    if settings.out:
        require_writable(Path(settings.out), Path(settings.data), Path(step.task.data))
    data, scorer = read_table(settings.data, rubric.inputs), Scorer(rubric)
    scorer.require_free(data, settings.prefix)
    if settings.out:
        require_output_fits(scorer, data, settings.prefix, Path(settings.out), len(data.rows))
    texts, judge = data.texts(rubric.inputs), step.open(spec)
    rubric.require_judge(judge.identity)
    # One shard may be all cached and another all fresh, so neither would notice a changed model.
    spent = Budget(budget, judge.probe_tokens)
    judged = [text for text in texts if not has_empty_response(text)]
    step.model(judge, spent).verify_cache(rubric.frame, judged, *scorer.asks(judged))
    rubric.require_judge(judge.identity)

    count = min(MAX_SHARDS, math.ceil(len(texts) / settings.shard_rows) or 1)
    edges = [len(texts) * at // count for at in range(count + 1)]
    budgets: list[int | None] = [None] * count
    if budget:
        needs = [forecast_scoring(scorer, texts[a:b]).budget for a, b in pairwise(edges)]
        budgets = [max(1, (budget - spent.used) * need // sum(needs)) for need in needs]
    plan, rows = Plan(spec, judge.identity, edges, budgets), parquet(data.rows)
    files = {"plan.json": to_json(plan), "rows.parquet": rows, **rubric_draft(rubric).files}
    stored = step.reuse_or_build(
        lambda: Draft(files), PLAN, plan=plan, rubric=rubric.version, rows=sha256(rows).hexdigest()
    )
    ticket = {"plan": stored.manifest.key, "blank_rows": data.blank_row_count}
    return [ticket | {"shard": index} for index in range(count)]


def _rubric_and_judge(step: Step) -> tuple[Rubric, ModelSpec]:
    wanted, production = step.task.scoring.rubric, step.home.production
    if wanted == "production" or (wanted is None and production.current(step.name)):
        promotion = production.require(step.name)
        step.adopt(promotion.artifact)
        return Versions(step.home).load(promotion.rubric), promotion.decision.judge
    rubric = Versions(step.home).load(stored_rubric(step.parent("rubric")))
    return rubric, step.choice.spec("judge", step.home.settings, rubric.judge)


def score_shard(step: Step, ticket: Ticket) -> Ticket:
    planned, at = _stored(step, PLAN, ticket["plan"]), ticket["shard"]
    plan, rubric = planned.read("plan.json", Plan), stored_rubric(planned)
    start, end = plan.edges[at : at + 2]
    rows = pl.scan_parquet(planned.folder / "rows.parquet", glob=False)[start:end].collect()
    texts = Table(rows, "The shard", range(start, end)).texts(rubric.inputs)

    def build() -> Draft:
        backend = step.open(plan.spec)
        if not plan.judge.judges_like(backend.identity):
            raise ModelError("The judge changed while the rows were being scored. Run again.")
        budget = Budget(plan.budgets[at], backend.probe_tokens)
        judge = step.model(backend, budget)
        scores = Scorer(rubric).score(texts, judge, judge)
        has_failed = bool(Coverage().add(scores["missing"]).get_failure())
        return Draft({"scores.parquet": parquet(scores)}, budget.used, provisional=has_failed)

    scored = step.reuse_or_build(
        build, SHARD, rubric=rubric.version, judge=plan.judge, texts=fingerprint(texts)
    )
    return ticket | {"scores": scored.manifest.key, "bought": step.bought}


def gather_shards(step: Step, tickets: list[Ticket]) -> Result:
    from rubricate.evaluators.plots import scores_plot

    tickets, settings = sorted(tickets, key=lambda ticket: ticket["shard"]), step.task.scoring
    planned = _stored(step, PLAN, tickets[0]["plan"])
    shards = [_stored(step, SHARD, ticket["scores"]) for ticket in tickets]
    scores = pl.concat(read_parquet(shard, "scores.parquet") for shard in shards)
    scored = with_scores(read_parquet(planned, "rows.parquet"), scores, settings.prefix)
    step.adopt(planned)
    coverage, out = Coverage().add(scores["missing"]), Path(settings.out) if settings.out else None
    artifact = step.reuse_or_build(
        lambda: Draft({"scores.parquet": parquet(flatten_json_columns(scored))}),
        # Stored as a part, a failed result does not become the task's current one.
        "scores" if coverage.get_failure() else None,
        plan=planned.manifest.key,
        shards=[shard.manifest.version for shard in shards],
        prefix=settings.prefix,
    )
    coverage.require_success(settings.prefix, artifact.folder / "scores.parquet", out)
    if out:
        write_table([scored], out)
    rubric, missing = stored_rubric(planned), scores["missing"].drop_nulls().value_counts(sort=True)
    result = step.result(
        artifact,
        {
            "dagster/row_count": len(scored),
            "version": rubric.version,
            "shards": len(shards),
            "blank rows": tickets[0].get("blank_rows", 0),
            "missing": table(missing.head(5).to_dicts()),
            "plot": picture("The scores", scores_plot(scores["score"].to_numpy(), rubric.scale)),
            "file": dg.MetadataValue.path(settings.out or artifact.folder / "scores.parquet"),
        },
    )
    bought = {name: sum(ticket["bought"][name] for ticket in tickets) for name in step.bought}
    return replace(result, metadata={**result.metadata, **bought})


def _stored(step: Step, kind: str, key: str) -> Artifact:
    artifact = step.home.artifacts.get(kind, key)
    if not artifact or artifact.manifest.purged:
        raise InputError(f"`purge` or `clean` deleted {kind}/{key} during this run. Run again.")
    return artifact


def define_scores(names: Namespace) -> dg.AssetsDefinition:
    needs, handover = names.resource_keys(), names.name("handover")

    def step_of(context: dg.OpExecutionContext) -> Step:
        return Step(context, names, "scores", CODE_VERSION)

    def why_none(step: Step) -> str | None:
        unasked = why_unasked(step, names, "scores")
        return unasked or (None if step.task.scoring.data else "The task names no `scoring.data`.")

    @dg.op(
        name=names.name("plan_shards"),
        ins={"rubric": dg.In(dg.Nothing), "production_rubric": dg.In(dg.Nothing)},
        out=dg.DynamicOut(io_manager_key=handover),
        required_resource_keys=needs,
    )
    def plan(context: dg.OpExecutionContext) -> Iterator[dg.DynamicOutput[Any]]:
        step = step_of(context)
        for ticket in [] if why_none(step) else plan_shards(step):
            yield dg.DynamicOutput(ticket, mapping_key=str(ticket["shard"]))

    @dg.op(
        name=names.name("score_shard"),
        out=dg.Out(io_manager_key=handover),
        required_resource_keys=needs,
    )
    def score(context: dg.OpExecutionContext, ticket: Any) -> Any:
        return score_shard(step_of(context), ticket)

    @dg.op(name=names.name("gather_shards"), out=dg.Out(dg.Nothing), required_resource_keys=needs)
    def gather(context: dg.OpExecutionContext, tickets: Any) -> Iterator[dg.Output[None]]:
        step = step_of(context)
        result = (
            gather_shards(step, tickets)
            if tickets
            else left_as_it_was(step, names.key("scores"), why_none(step) or "")
        )
        # Only here is a data version still a beta, and users can do nothing about its warning.
        with warnings.catch_warnings(action="ignore", category=dg.BetaWarning):
            version = dg.DataVersion(result.version)
            output = dg.Output(None, metadata=result.metadata, data_version=version)
        yield output

    @dg.graph_asset(
        key=names.key("scores"),
        description="The task's `scoring.data` under its rubric. One row is one text, with scores.",
        ins={
            parent: dg.AssetIn(names.key(parent), dagster_type=dg.Nothing)
            for parent in ("rubric", "production_rubric")
        },
        group_name=names.name("production"),
        partitions_def=names.tasks,
        code_version=CODE_VERSION,
    )
    def scores(rubric: Any, production_rubric: Any) -> Any:
        return gather(plan(rubric=rubric, production_rubric=production_rubric).map(score).collect())

    return scores
