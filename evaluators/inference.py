"""Reading a table's labels, and inferring from it what the task file left out."""

import math
from itertools import chain

import numpy as np

from rubricate.evaluators.criterion import DEFAULT_SCALE
from rubricate.evaluators.errors import InputError
from rubricate.evaluators.metrics import METRICS, REPORTED
from rubricate.evaluators.ratings import Ratings
from rubricate.evaluators.schema import Scale
from rubricate.evaluators.table import Table, folded
from rubricate.evaluators.task import Brief, Kind, Task

MAX_ORDINAL_STEPS = 10
MAX_QWK_STEPS = 100
# A rare 1 among fours and fives is no typo.
MIN_SLACK = 4


def require_labels_unseen(task: Task) -> None:
    for name in task.label_columns:
        if folded(name) in map(folded, task.inputs):
            raise InputError(f"The judge must not see the label. Take {name!r} out of `inputs`.")


def _scale(task: Task, table: Table, ratings: Ratings) -> Scale:
    """The task's scale or else the labels' range, which one mistyped label must not stretch."""
    if ratings.order:
        return task.scale or (1, len(ratings.order))
    known = list(chain.from_iterable(ratings.rows))
    low, high = task.scale or np.quantile(known, [0.02, 0.98], method="nearest")
    slack = 0 if task.scale else max(high - low, MIN_SLACK)
    for index, row in enumerate(ratings.rows):
        for label in row:
            if not low - slack <= label <= high + slack:
                fault = (
                    f"is off the scale {list(task.scale)}. Correct the label, or widen `scale`."
                    if task.scale
                    else f"is far from the rest ({low:g} to {high:g}). Correct it, or set `scale`."
                )
                raise InputError(f"{table.where(index)}: the label {label:g} {fault}")
    return task.scale or (math.floor(min(known)), math.ceil(max(known)))


def infer_brief(
    task: Task, table: Table, inputs: tuple[str, ...], ratings: Ratings | None = None
) -> Brief:
    if task.metric and task.has_pairs != (task.metric == "accuracy"):
        raise InputError("Accuracy is the metric of pairs, and their only one. Take `metric` out.")
    if not ratings:
        return Brief(
            instruction=task.instruction
            or f"Read the {' and the '.join(inputs)} below, and judge the {inputs[-1]}.",
            inputs=inputs,
            scale=task.scale or DEFAULT_SCALE,
            kind="preference" if task.has_pairs else "unlabelled",
            metric="accuracy",
        )
    scale = _scale(task, table, ratings)
    steps, is_mean = scale[1] - scale[0], task.has_raters
    whole = all(float(value).is_integer() for value in chain(scale, *ratings.rows))
    is_ordinal = whole and not is_mean and steps <= MAX_ORDINAL_STEPS
    kind: Kind = "ordinal" if is_ordinal else "regression"
    if task.metric == "qwk":
        if not whole or steps > MAX_QWK_STEPS:
            raise InputError(
                f"{table.source}: QWK needs whole-number labels on a scale of at most "
                f"{MAX_QWK_STEPS} steps. Set `metric` to mse or spearman."
            )
        kind = "ordinal"
    if task.metric and METRICS[task.metric].within_groups:
        if not task.group:
            raise InputError(
                f"The metric {task.metric} ranks within groups. Name a `group` column."
            )
        kind = "ranking"

    asked = "quality" if task.label[1:] else task.label[0]
    default_instruction = f"Read the {' and '.join(inputs)} below and judge its {asked}."
    return Brief(
        instruction=task.instruction or default_instruction,
        inputs=inputs,
        scale=scale,
        kind=kind,
        metric=task.metric or REPORTED[kind][0],
        relevant_from=_relevant_from(task, scale, whole) if kind == "ranking" else None,
        label_order=ratings.order,
    )


def _relevant_from(task: Task, scale: Scale, whole: bool) -> float:
    """The lowest label that mAP counts as relevant: by default, the first above the middle."""
    if task.relevant_from is None:
        return math.floor(sum(scale) / 2) + 1 if whole else sum(scale) / 2
    if not scale[0] < task.relevant_from <= scale[1]:
        raise InputError(f"Set `relevant_from` to a label above {scale[0]} and up to {scale[1]}.")
    return task.relevant_from


def require_variety(labels: list[float | None], source: str, where: str) -> None:
    if len(distinct := {label for label in labels if label is not None}) < 2:
        found = f"only the label {distinct.pop():g}" if distinct else "no label beside a text"
        raise InputError(
            f"{source}: {where} has {found}. Add rows with at least two different labels."
        )
