"""What a task must have for a judge to be trained on it."""

from rubricate.evaluators.dataset import MIN_ROWS, Dataset, require_learnable
from rubricate.evaluators.errors import InputError
from rubricate.evaluators.rubric import Rubric
from rubricate.evaluators.task import Task


def require_trainable(task: Task, dataset: Dataset, rubric: Rubric | None) -> None:
    """`rubric` is None while it is still to be learned."""
    brief = dataset.brief
    if brief.kind == "unlabelled":
        raise InputError(
            f"{dataset.source}: training needs people's labels. Name them with `label`."
        )
    if brief.kind == "preference" and not task.training.order_reward:
        raise InputError(
            "Pairs have no scores to reward but their order. Set `order_reward: true`."
        )
    if rubric and rubric.training:
        raise InputError(
            "That rubric is a trained judge's own. Give the one that it was trained from, and "
            "name its folder with --model to train it further."
        )
    if rubric and brief.kind != "preference" and rubric.scale != brief.scale:
        raise InputError(
            f"The rubric scores from {rubric.scale[0]} to {rubric.scale[1]}, and the labels run "
            f"from {brief.scale[0]} to {brief.scale[1]}. Give the rubric and the task one `scale`."
        )
    require_learnable(dataset, dataset.size, task.group)
    if rubric and (left := dataset.only("test").without(rubric.fitted_to).size) < MIN_ROWS["test"]:
        raise InputError(
            f"{dataset.source}: the rubric was fitted to all but {left} of the test "
            f"{brief.unit}, and {MIN_ROWS['test']} is the least. Add rows that it has not seen."
        )
