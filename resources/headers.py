"""Finding the header among the first rows of a CSV, TSV or xlsx file.

The rows above the header are discarded, so a later row is chosen only on evidence that they are
a title and not a header and its data.
"""

import re
from collections.abc import Sequence

from rubricate.evaluators.table import folded

HEADER_SEARCH_ROWS = 20

Row = Sequence[str | None]


def is_number(cell: str) -> bool:
    return bool(re.fullmatch(r"\s*[+-]?\d+([.,]\d+)?\s*", cell))


def get_filled_cells(row: Row) -> list[str]:
    return [cell for cell in row if cell and cell.strip()]


def count_matches(row: Row, expected: Sequence[str]) -> int:
    """How many of the `expected` column names the row holds."""
    return len(set(map(folded, get_filled_cells(row))) & set(map(folded, expected)))


def _get_width(row: Row) -> int:
    """Up to the last filled cell, so that pandas' empty first header cell counts."""
    return max((index for index, cell in enumerate(row, 1) if cell and cell.strip()), default=0)


def _holds_only_names(row: Row) -> bool:
    cells = get_filled_cells(row)
    return len(set(cells)) == len(cells) and not any(map(is_number, cells))


def _find_by_layout(rows: Sequence[Row], filled: Sequence[int]) -> int:
    """The first row, unless it starts a title: rows narrower than the table, each of one cell or
    above a blank row."""
    for position, index in enumerate(filled[1:], 1):
        title, body = filled[:position], filled[position + 1 :]
        title_width = max(_get_width(rows[each]) for each in title)
        if _get_width(rows[index]) <= title_width:
            continue
        last_blank = max(set(range(index)) - set(title), default=-1)
        wider_count = sum(_get_width(rows[each]) > title_width for each in body)
        if (
            all(each < last_blank or len(get_filled_cells(rows[each])) == 1 for each in title)
            and _holds_only_names(rows[index])
            and 2 * wider_count > len(body)
        ):
            return index
    return filled[0]


def _is_above_numbers(rows: Sequence[Row], index: int) -> bool:
    """Whether a filled cell of the row at `index` has only numbers below it, and at least two."""
    for column, cell in enumerate(rows[index]):
        below = get_filled_cells([row[column] for row in rows[index + 1 :] if column < len(row)])
        if cell and len(below) > 1 and all(map(is_number, below)):
            return True
    return False


def _is_data_row(rows: Sequence[Row], index: int, header: int, expected: Sequence[str]) -> bool:
    """Whether the row at `index`, which holds an expected name, is data under `header`."""
    row, cells = rows[index], get_filled_cells(rows[index])
    if _get_width(rows[header]) < _get_width(row) or count_matches(row, expected) > 1:
        return False
    if not _holds_only_names(row):
        return True
    if not get_filled_cells(rows[index - 1]):
        return False
    if len(cells) == 1:
        return index > header + 1 or _get_width(rows[header]) > _get_width(row)
    if index == header + 1 and _is_above_numbers(rows, index):
        return False
    # A row of group headings has gaps or repeats, and a title that holds commas has spaces.
    return _holds_only_names(rows[header]) and all(
        cell and not cell.startswith(" ") for cell in rows[header][1 : _get_width(row)]
    )


def find_header(rows: Sequence[Row], expected: Sequence[str]) -> int:
    """The index of the first row with the most `expected` names that is not a data row. Without
    one, the layout decides."""
    if not (filled := [index for index, row in enumerate(rows) if get_filled_cells(row)]):
        return 0
    by_layout = _find_by_layout(rows, filled)
    candidates = [
        index
        for index in filled
        if index <= by_layout or not _is_data_row(rows, index, by_layout, expected)
    ]
    return max([by_layout, *candidates], key=lambda index: count_matches(rows[index], expected))
