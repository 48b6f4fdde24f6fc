"""The asset that fits a regression head to the hidden states that the search has cached."""

from pydantic_core import to_json

from rubricate.assets.step import Result, Step
from rubricate.assets.task_asset import task_asset
from rubricate.evaluators.budget import HEAD_SHARE, Budget
from rubricate.evaluators.dataset import Dataset
from rubricate.evaluators.distillation import Tree, search_asset
from rubricate.evaluators.errors import InputError
from rubricate.evaluators.head.readout import STATES_VERSION, get_headless_reason
from rubricate.evaluators.head.regression import NO_STATES, Regression, collect_states
from rubricate.evaluators.prompts import Frame
from rubricate.resources.artifacts import Artifact, Draft
from rubricate.resources.formats import read_dataset

HEAD, REGRESSION_FILE = "regression_head", "regression.json"


@task_asset(group="rubric", code_version="1", deps=["dataset", "mcts_tree", "selected_criteria"])
def regression_head(step: Step) -> Result:
    """Ridge regression on the in-process judge's hidden states. One coefficient is one feature."""
    task, train = step.task, read_dataset(step.parent("dataset")).only("train")
    if task.rubric:
        return step.not_applicable("The task names its rubric, so no head is fitted.")
    searched = step.parent(search_asset(train.brief), train=train.version)
    tree = searched.read("tree.json", Tree)
    if reason := get_headless_reason(task, tree.judge):
        return step.not_applicable(reason)

    def build() -> Draft:
        backend = step.backend("judge")
        if backend.identity != tree.judge:
            kind = searched.manifest.kind
            raise InputError(f"The judge has changed since the search. Materialise {kind} first.")
        budget = Budget.share(task.budget, HEAD_SHARE)
        frame = Frame(train.brief.instruction, tree.templates)
        states = collect_states(train, frame, step.model(backend, budget))
        return Draft({REGRESSION_FILE: to_json(states.fit())} if states else {}, budget.used)

    artifact = step.reuse_or_build(
        build, None, **_get_inputs(train, tree), states=STATES_VERSION, budget=task.budget
    )
    if not (regression := read_regression(artifact)):
        step.progress.note(f"No regression head is fitted. {NO_STATES}")
        return step.result(artifact, {"not fitted": NO_STATES})
    return step.result(
        artifact,
        {
            "features": len(regression.readout.vector),
            "padded and mismatched copies": regression.copy_count,
            "learning tokens": artifact.manifest.tokens,
        },
    )


def _get_inputs(train: Dataset, tree: Tree) -> dict[str, object]:
    return {
        "train": train.version,
        "judge": tree.judge.model_dump(mode="json"),
        "templates": tree.templates.model_dump(mode="json"),
    }


def find_head(step: Step, train: Dataset, tree: Tree) -> Artifact | None:
    """The head that belongs to this search, if the task takes one and has ever fitted one."""
    if get_headless_reason(step.task, tree.judge):
        return None
    if not step.home.artifacts.current(step.name, HEAD):
        return None
    return step.parent(HEAD, **_get_inputs(train, tree))


def get_head_inputs(artifact: Artifact | None) -> dict[str, str]:
    """A head's part in its children's keys, which without one have no such input."""
    return {"head": artifact.manifest.version} if artifact else {}


def read_regression(artifact: Artifact | None) -> Regression | None:
    """None also if the states were lacking, or a purge has deleted the file."""
    if not (artifact and (artifact.folder / REGRESSION_FILE).exists()):
        return None
    return artifact.read(REGRESSION_FILE, Regression)
