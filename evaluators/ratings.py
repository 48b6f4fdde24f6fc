"""People's labels as they come: numbers or ordered words, from one rater or several."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from rubricate.evaluators.empty_inputs import has_empty_response
from rubricate.evaluators.errors import InputError, suggestion
from rubricate.evaluators.label_scales import find_closest_scale, order_class_names
from rubricate.evaluators.prompts import Text
from rubricate.evaluators.schema import Scale
from rubricate.evaluators.table import Table, folded
from rubricate.evaluators.task import MetricName, Task

MAX_LISTED_CLASSES = 12


def _number(cell: str) -> float:
    # A comma before one or two digits cannot be a thousands separator.
    try:
        return float(re.sub(r",(?=\d\d?$)", ".", cell))
    except ValueError:
        return math.nan


def read_numbers(
    table: Table, column: str, row_mask: list[bool], noun: str, hint: str = ""
) -> list[float | None]:
    """None for an empty cell, and for each row outside `row_mask`."""
    cells = table.strings(column)
    numbers = [_number(c) if c and keep else None for c, keep in zip(cells, row_mask, strict=True)]
    for index, number in enumerate(numbers):
        if number is not None and not math.isfinite(number):
            raise InputError(
                f"{table.where(index)}: the {noun} {cells[index][:40]!r} in column {column!r} "
                f"is not a number. Write a number, or empty the cell to leave the row out.{hint}"
            )
    return numbers


def consensus(ratings: Sequence[float], metric: MetricName | None) -> float:
    """The raters' mean. QWK takes only whole labels."""
    mean = sum(ratings) / len(ratings)
    return math.floor(mean + 0.5) if metric == "qwk" and len(ratings) > 1 else mean


@dataclass(frozen=True)
class Ratings:
    """For each row, what each of its raters gave. A row without text has none."""

    rows: list[list[float]]
    order: tuple[str, ...]

    @classmethod
    def read(cls, task: Task, table: Table, texts: list[Text]) -> "Ratings":
        row_mask = [not has_empty_response(text) for text in texts]
        order = _order(task, table, row_mask)
        hint = " If the labels are words, list them as `label_order`, from the lowest."
        columns = [
            _read_words(table, name, row_mask, order, task.scale or (1, len(order)))
            if order
            else read_numbers(table, name, row_mask, "label", hint)
            for name in task.label
        ]
        rows = [[r for r in row if r is not None] for row in zip(*columns, strict=True)]
        return cls(rows, order)

    def merged(self, texts: list[Text]) -> "Ratings":
        """For a file with a row for each rater: a text's first rated row gets all its ratings."""
        rows: list[list[float]] = [[] for _ in texts]
        first: dict[Text, int] = {}
        for at, (text, ratings) in enumerate(zip(texts, self.rows, strict=True)):
            if ratings:
                rows[first.setdefault(text, at)] += ratings
        return Ratings(rows, self.order)


def _order(task: Task, table: Table, row_mask: list[bool]) -> tuple[str, ...]:
    """The task's, or a known scale. There is none for labels that are plain numbers."""
    pairs = (
        pair for name in task.label for pair in zip(table.strings(name), row_mask, strict=True)
    )
    used = set(map(folded, {cell for cell, keep in pairs if cell and keep}))
    if used.isdisjoint(map(folded, task.label_order)) and all(
        map(math.isfinite, map(_number, used))
    ):
        return ()
    return task.label_order or _order_classes(task, table, used) or find_closest_scale(used)


def _order_classes(task: Task, table: Table, used: set[str]) -> tuple[str, ...]:
    """The order of the names that the label columns declare, unused ones included, if any do."""
    dtypes = (table.column(name).dtype for name in task.label)
    declared = (name for dtype in dtypes if isinstance(dtype, pl.Enum) for name in dtype.categories)
    if not (names := list(dict.fromkeys(declared))):
        return ()
    order = order_class_names(list(dict.fromkeys(map(folded, names))))
    # An unused class, such as `skipped`, need not be on the scale.
    if not (order or used <= set(order := find_closest_scale(used))):
        listed = ", ".join(map(repr, names[:MAX_LISTED_CLASSES]))
        raise InputError(
            f"{table.source}: cannot tell how the classes of column {task.label[0]!r} are ordered "
            f"({listed}{', ...' if names[MAX_LISTED_CLASSES:] else ''}). Their indices need not "
            "rank them. List them as `label_order`, from the lowest."
        )
    return order


def _read_words(
    table: Table, column: str, row_mask: list[bool], order: Sequence[str], scale: Scale
) -> list[float | None]:
    points = dict(zip(map(folded, order), np.linspace(*scale, len(order)).tolist(), strict=True))
    cells = [cell * keep for cell, keep in zip(table.strings(column), row_mask, strict=True)]
    for index, cell in enumerate(cells):
        if cell and folded(cell) not in points:
            raise InputError(
                f"{table.where(index)}: the label {cell[:40]!r} in column {column!r} is unknown. "
                f"{suggestion(cell[:40], order)} Or empty the cell to leave the row out, or list "
                "every label as `label_order`, from the lowest."
            )
    return [points.get(folded(cell)) for cell in cells]
