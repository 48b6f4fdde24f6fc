"""The assets, and the jobs that select them."""

from typing import Any

import dagster as dg

from rubricate.assets.audit import audit_report, repaired_rubric
from rubricate.assets.data import dataset
from rubricate.assets.discovery import discovered_criteria, selected_criteria
from rubricate.assets.distillation import distilled_rules, mcts_tree, sub_rule_pool
from rubricate.assets.head import regression_head
from rubricate.assets.lineage import lineage
from rubricate.assets.namespace import Namespace
from rubricate.assets.production import production_audit
from rubricate.assets.requests import ON_REQUEST
from rubricate.assets.ruae import ruae_checkpoint, ruae_evaluation, ruae_prompts
from rubricate.assets.rubric import evaluation_report, rubric

_TO_THE_RUBRIC = [
    dataset,
    sub_rule_pool,
    mcts_tree,
    distilled_rules,
    discovered_criteria,
    selected_criteria,
    regression_head,
    rubric,
]
_LEARNING = [*_TO_THE_RUBRIC, evaluation_report, lineage]
ASSETS = [
    *_LEARNING,
    audit_report,
    repaired_rubric,
    ruae_prompts,
    ruae_checkpoint,
    ruae_evaluation,
    production_audit,
]

LEARNING = [asset.name for asset in _LEARNING]
_EXTRAS = [asset for job, assets in ON_REQUEST.items() if job != "reaudit" for asset in assets]
JOBS = {
    "learn": ("Learn and evaluate a rubric.", LEARNING),
    "audit": ("Audit a task's rubric.", ["dataset", "rubric", *ON_REQUEST["audit"]]),
    "repair": ("Repair a task's rubric.", ["dataset", "rubric", *ON_REQUEST["repair"]]),
    "train": (
        "Train a judge on a rubric.",
        [*(asset.name for asset in _TO_THE_RUBRIC), *ON_REQUEST["train"]],
    ),
    "score": ("Score a task's `scoring.data`, in shards.", [*ON_REQUEST["score"]]),
    "reaudit": ("Test the production rubric for drift.", [*ON_REQUEST["reaudit"]]),
    "trace": ("Show the lineage of any rubric, criterion or data.", ["lineage"]),
    "rebuild": ("Learn, and run the jobs that the task lists in `also`.", [*LEARNING, *_EXTRAS]),
}


def define_jobs(names: Namespace, executor: dg.ExecutorDefinition) -> dict[str, Any]:
    return {
        job: dg.define_asset_job(
            names.name(job),
            list(map(names.key, assets)),
            description=description,
            executor_def=executor,
        )
        for job, (description, assets) in JOBS.items()
    }
