"""The assets that a user takes away: the rubric and its report."""

from typing import Any

import dagster as dg
from pydantic_core import to_json

from rubricate.assets.head import HEAD, find_head, get_head_inputs, read_regression
from rubricate.assets.previews import picture, report, table
from rubricate.assets.step import Result, Step
from rubricate.assets.task_asset import task_asset
from rubricate.evaluators.budget import Budget
from rubricate.evaluators.dataset import Dataset
from rubricate.evaluators.distillation import Tree, columns_of, fit_rubric, search_asset
from rubricate.evaluators.errors import InputError
from rubricate.evaluators.evaluation import Evaluation, evaluate
from rubricate.evaluators.fingerprint import fingerprint
from rubricate.evaluators.head.regression import collect_states
from rubricate.evaluators.head.stacking import add_head
from rubricate.evaluators.metrics import METRICS
from rubricate.evaluators.report import render_report
from rubricate.evaluators.rubric import Rubric
from rubricate.resources.artifacts import Artifact, Draft
from rubricate.resources.formats import read_dataset, read_parquet
from rubricate.resources.rubrics import load_rubric
from rubricate.resources.versions import Versions, rubric_draft, stored_rubric


@task_asset(
    group="rubric",
    code_version="5",
    deps=["dataset", "mcts_tree", "distilled_rules", "selected_criteria", HEAD],
)
def rubric(step: Step) -> Result:
    """The rubric, learned or given, as a file that `score` reads. One row is one criterion."""
    if step.task.rubric:
        given = Versions(step.home).restore_fit_hash(load_rubric(step.task.rubric))
        artifact = step.reuse_or_build(
            lambda: rubric_draft(given), given=fingerprint(given), tree=None
        )
    else:
        artifact = _fitted(step)
    return step.result(artifact, describe_rubric(artifact))


def _fitted(step: Step) -> Artifact:
    train = read_dataset(step.parent("dataset")).only("train")
    searched = step.parent(search_asset(train.brief), train=train.version)
    if searched.manifest.kind == "mcts_tree":
        step.parent("distilled_rules", tree=searched.manifest.version)

    tree = searched.read("tree.json", Tree)
    head = find_head(step, train, tree)

    def build() -> Draft:
        scores = read_parquet(searched, "scores.parquet")
        fitted = fit_rubric(step.task.name, train, tree, scores)
        if regression := read_regression(head):
            matrix = columns_of(scores, fitted.criteria)
            fitted = add_head(fitted, regression, train, matrix, tree.seed)
        tokens = sum(part.manifest.tokens for part in (searched, head) if part)
        return Draft(rubric_draft(fitted).files, tokens)

    inputs = {"name": step.task.name, "tree": searched.manifest.version}
    return step.reuse_or_build(build, None, **inputs, **get_head_inputs(head))


def data_and_rubric(step: Step) -> tuple[Dataset, Rubric]:
    data = read_dataset(step.parent("dataset"))
    rubric = stored_rubric(step.parent("rubric"))
    if rubric.inputs != data.brief.inputs:
        raise InputError("rubric and dataset are out of step. Materialise both first.")
    return data, rubric


def describe_rubric(artifact: Artifact) -> dict[str, Any]:
    path = artifact.folder / "rubric.yaml"
    stored = load_rubric(path)
    criteria = table(
        [
            {
                "aspect": criterion.aspect,
                "weight": round(criterion.weight, 2),
                "criterion": criterion.in_words,
            }
            for criterion in stored.criteria
        ]
    )
    return {
        "version": stored.version,
        "criteria": criteria,
        "has a regression head": bool(stored.head),
        "file": dg.MetadataValue.path(path),
    }


@task_asset(
    group="rubric",
    code_version="5",
    deps=["dataset", "mcts_tree", "selected_criteria", HEAD, "rubric"],
)
def evaluation_report(step: Step) -> Result:
    """The rubric on the test rows, beside every baseline. One row is one method."""
    task, data = step.task, read_dataset(step.parent("dataset"))
    if task.rubric:
        return step.not_applicable("The task names its rubric, which audit_report measures.")
    searched = step.parent(search_asset(data.brief), train=data.only("train").version)
    fitted = step.parent("rubric", tree=searched.manifest.version)
    learned, judging = stored_rubric(fitted), step.backend("judge")
    if judging.identity != learned.judge:
        raise InputError(
            f"The judge has changed since the search. Materialise {searched.manifest.kind} first."
        )

    # The rubric's recorded parent may be a purged artifact with the current one's content.
    head = step.parent(HEAD) if HEAD in fitted.manifest.parents else None
    step.parent("rubric", **get_head_inputs(head))

    def build() -> Draft:
        tree, scores = searched.read("tree.json", Tree), read_parquet(searched, "scores.parquet")
        train, budget = data.only("train"), Budget(task.budget, fitted.manifest.tokens)
        states = None
        if read_regression(head):
            # They are cached, and the head's tokens have counted them.
            states = collect_states(train, learned.frame, step.model(judging, Budget()))
        evaluation = evaluate(
            learned, data, task, tree, scores, step.model(judging, budget), budget, states
        )
        token_counts = fitted.manifest.tokens, budget.used - fitted.manifest.tokens
        page, plot = render_report(learned, evaluation, train, tree, scores, token_counts)
        files = {
            "evaluation.json": to_json(evaluation),
            "report.html": page.encode(),
            "baselines.png": plot,
        }
        return Draft(files, budget.used)

    artifact = step.reuse_or_build(
        build,
        data=data.version,
        tree=searched.manifest.version,
        rubric=fitted.manifest.version,
        incumbent=task.incumbent,
        seed=task.seed,
        budget=task.budget,
        **get_head_inputs(head),
    )
    evaluation = artifact.read("evaluation.json", Evaluation)
    return step.result(artifact, describe_evaluation(artifact, evaluation))


def describe_evaluation(
    artifact: Artifact, evaluation: Evaluation, parsed: dict[str, float] | None = None
) -> dict[str, Any]:
    title, plot = METRICS[evaluation.metric].title, (artifact.folder / "baselines.png").read_bytes()
    methods = [
        {"method": result.method, title: str(result.figures[evaluation.metric] or "undefined")}
        | ({"parses": f"{parsed[result.method]:.0%}"} if parsed else {})
        for result in evaluation.results
    ]
    return {
        "verdict": evaluation.verdict,
        **({"regression head": summary} if (summary := evaluation.head_summary) else {}),
        title: evaluation.headline.value if evaluation.headline else None,
        f"test {evaluation.unit}": evaluation.rows,
        "coverage": evaluation.coverage,
        "methods": table(methods),
        "plot": picture("Each method's figure, with its interval", plot),
        **report(artifact),
    }
