"""The assets of rule distillation: the pool, the search and its high-value rules."""

from pydantic_core import to_json

from rubricate.assets.previews import table
from rubricate.assets.search import (
    current_pool,
    keep_or_write_pool,
    other_branch,
    pool_budget,
    search,
)
from rubricate.assets.step import Result, Step
from rubricate.assets.task_asset import task_asset
from rubricate.evaluators.distillation import Distilled, Tree, distil
from rubricate.evaluators.fingerprint import fingerprint
from rubricate.evaluators.proposer import POOL_SETTINGS, Pool, Proposer, choose_examples
from rubricate.evaluators.proposer_prompts import PROMPTS_VERSION
from rubricate.resources.artifacts import Draft
from rubricate.resources.formats import read_dataset
from rubricate.resources.registry import with_original


@task_asset(group="distillation", code_version="1", deps=["dataset", "model_identity"])
def sub_rule_pool(step: Step) -> Result:
    """The criteria that the proposer wrote. One row is one candidate for the search to add."""
    data = read_dataset(step.parent("dataset"))
    task, _ = with_original(step.task, data)
    if reason := other_branch(task, data, "mcts_tree"):
        return step.not_applicable(reason)
    earlier = step.earlier()
    examples = choose_examples(
        data.only("train"), earlier.read("pool.json", Pool).examples if earlier else ()
    )
    writer = step.backend("proposer")

    def build() -> Draft:
        budget = pool_budget(step, data)
        proposer = Proposer(step.model(writer, budget), data.brief, task.search, task.seed)
        return Draft({"pool.json": to_json(proposer.pool(task.aspects, examples))}, budget.used)

    artifact = keep_or_write_pool(
        step,
        data,
        build,
        "examples",
        brief=data.brief.model_dump(include={"instruction", "scale"}),
        examples=fingerprint(examples),
        aspects=task.aspects,
        settings=task.search.model_dump(include=POOL_SETTINGS),
        seed=task.seed,
        proposer=writer.identity,
        prompts=PROMPTS_VERSION,
        budget=task.budget,
    )
    pool = artifact.read("pool.json", Pool).candidates
    criteria = table([{"aspect": c.aspect, "criterion": c.in_words} for c in pool])
    return step.result(artifact, {"candidates": len(pool), "criteria": criteria})


@task_asset(
    group="distillation",
    code_version="4",
    deps=["dataset", "model_identity", "sub_rule_pool"],
)
def mcts_tree(step: Step) -> Result:
    """The search tree and the score matrix behind it. One node is one set of criteria."""
    data = read_dataset(step.parent("dataset"))
    if reason := other_branch(step.task, data, "mcts_tree"):
        return step.not_applicable(reason)
    pool = step.parent("sub_rule_pool").read("pool.json", Pool)
    examples = fingerprint(choose_examples(data.only("train"), pool.examples))
    return search(step, data, current_pool(step, data, "sub_rule_pool", examples=examples))


@task_asset(group="distillation", code_version="1", deps=["dataset", "mcts_tree"])
def distilled_rules(step: Step) -> Result:
    """The five high-value rules that Chain-of-Rule samples from, and the single best rule."""
    if reason := other_branch(step.task, read_dataset(step.parent("dataset")), "mcts_tree"):
        return step.not_applicable(reason)
    searched = step.parent("mcts_tree")
    tree = searched.read("tree.json", Tree)
    artifact = step.reuse_or_build(
        lambda: Draft({"rules.json": to_json(distil(tree))}, tree.tokens),
        tree=searched.manifest.version,
    )
    rules = table(
        [
            {
                "aspects": ", ".join(criterion.aspect for criterion in tree.criteria(at)),
                "mean reward": round(tree.nodes[at].mean_reward, 4),
                "visits": tree.nodes[at].visits,
            }
            for at in artifact.read("rules.json", Distilled).high_value
        ]
    )
    return step.result(artifact, {"high-value rules": rules})
