"""Inferring which column the judge sees. A wrong guess could send graders' notes to it."""

import re
from collections.abc import Iterator

import polars as pl

from rubricate.evaluators.chat import messages
from rubricate.evaluators.column_names import is_notes_name, split_words
from rubricate.evaluators.errors import InputError
from rubricate.evaluators.json_values import decode_column, is_json
from rubricate.evaluators.nested_cells import decode_cell
from rubricate.evaluators.table import Table, as_text
from rubricate.evaluators.task import Task

# Graders comment on some rows, and every labelled row has a text.
MIN_FILLED_SHARE = 0.5

_PROSE = r"\S\s+\S|[^\x00-\x7f]{4}"
_TIMESTAMP = r"^\s*\d+[-/.]\d+[-/.]\d+[ T,]+\d+:[\d:.+ -]+(?:[APap][Mm])? ?(?:[A-Z]{1,4}[\d:+-]*)?$"
# A column whose name ends with one of these could be meant, even if it holds single words.
_RESPONSE_WORDS = split_words(
    "answer completion content conversation generation message output prediction reply response "
    "summary text transcript translation"
)
_METADATA_WORDS = split_words("meta metadata tags usage")
_REMEDY = "Name it with `inputs` in the task file, or with --input."


def infer_inputs(task: Task, table: Table) -> tuple[str, ...]:
    """Return the task's inputs, or else the only column that could hold the text."""
    if task.inputs:
        return task.inputs
    columns = _list_unassigned_columns(task, table)
    texts = [column.name for column in columns if _holds_text(column)]
    names = [c.name for c in columns if c.name in texts or (texts and _is_response_column(c))]
    if len(names) > 1:
        cause = f"several could be: {', '.join(map(str.strip, names))}"
    elif not names:
        cause = "none looks like one"
    elif _looks_like_notes(task, table, names[0]):
        cause = f"the only candidate, {names[0].strip()!r}, may hold graders' notes"
    else:
        return (names[0].strip(),)
    raise InputError(
        f"{table.source}: cannot tell which column holds the text to judge; {cause}. {_REMEDY}"
    )


def infer_prompt_inputs(task: Task, table: Table) -> tuple[str, ...]:
    """Return the only column that could hold the prompt of a pair. Pairs need not have one."""
    names = [c.name for c in _list_unassigned_columns(task, table) if _holds_text(c)]
    if all(map(is_notes_name, names)):
        return ()
    if len(names) > 1:
        cause = f"several could: {', '.join(map(str.strip, names))}"
    elif _looks_like_notes(task, table, names[0]):
        cause = f"the only candidate, {names[0].strip()!r}, is mostly empty, as graders' notes are"
    else:
        return (names[0].strip(),)
    raise InputError(
        f"{table.source}: cannot tell which column holds the prompt; {cause}. {_REMEDY}"
    )


def _list_unassigned_columns(task: Task, table: Table) -> list[pl.Series]:
    named = (*task.label_columns, task.rater, task.id, task.group, task.split, *task.breakdown)
    taken = {table.column(name).name for name in named if name}
    return [column for column in table.rows if column.name not in taken]


def _holds_text(column: pl.Series) -> bool:
    """Whether any cell is prose, chat messages, or a list or object with prose in it."""
    if column.dtype.is_nested() or is_json(column.dtype):
        column = pl.Series(column.name, map(as_text, decode_column(column)), pl.String)
    elif column.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return False
    cells = column.cast(pl.String).drop_nulls()
    is_nested = cells.str.contains(r"^\s*[\[{]")
    plain = cells.filter(~is_nested & ~cells.str.contains(_TIMESTAMP))
    if plain.str.contains(_PROSE).any():
        return True
    is_metadata = any(word in _METADATA_WORDS for word in split_words(column.name)[-1:])
    return any(_is_nested_text(cell.strip(), is_metadata) for cell in cells.filter(is_nested))


def _is_nested_text(cell: str, is_metadata: bool) -> bool:
    if (value := decode_cell(cell)) is None:
        return bool(re.search(_PROSE, cell)) and not re.fullmatch(r"\[[\d\s.,e+-]*\]", cell)
    if is_metadata:
        return False
    return any(re.search(_PROSE, text) for text in _iterate_strings(value)) or bool(messages(cell))


def _iterate_strings(value: object) -> Iterator[str]:
    stack = [value]
    while stack:
        if isinstance(item := stack.pop(), str):
            yield item
        elif isinstance(item, dict | list):
            stack += item.values() if isinstance(item, dict) else item


def _is_response_column(column: pl.Series) -> bool:
    words = split_words(column.name)
    if not (words and words[-1] in _RESPONSE_WORDS) or column.dtype == pl.Boolean:
        return False
    # Beside another word, as in `tokens_output`, numbers are a measurement.
    is_measurement = len(words) > 1 and column.dtype.is_numeric()
    return not is_measurement and any(map(as_text, decode_column(column)))


def _looks_like_notes(task: Task, table: Table, name: str) -> bool:
    if is_notes_name(name):
        return True
    cells = table.strings(name)
    if task.label_columns:
        labels = zip(*map(table.strings, task.label_columns), strict=True)
        cells = [cell for cell, row in zip(cells, labels, strict=True) if any(row)]
    return sum(map(bool, cells)) < MIN_FILLED_SHARE * len(cells)
