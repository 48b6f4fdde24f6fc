"""A user's rows, with what an error message needs to point at one of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from unicodedata import normalize

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rubricate.evaluators.chat import readable
from rubricate.evaluators.errors import InputError, suggestion
from rubricate.evaluators.json_values import (
    decode_column,
    is_missing,
    normalize_float,
    render_json,
    replace_surrogates,
)
from rubricate.evaluators.prompts import Text

PART_BYTES = 8_000_000
# What any cell takes in memory, besides its text.
CELL_BYTES = 16


def folded(name: str) -> str:
    """A name without the differences that people do not see."""
    return " ".join(normalize("NFKC", name).split()).casefold()


@dataclass(frozen=True)
class Table:
    rows: pl.DataFrame
    source: str
    numbers: Sequence[int]
    # The rows that the reader skipped because all their cells are empty.
    blank_row_count: int = 0

    @classmethod
    def of(cls, rows: pl.DataFrame) -> "Table":
        """Of rows that came from no file."""
        return cls(rows, "The data", range(1, len(rows) + 1))

    def where(self, index: int) -> str:
        return f"{self.source}, row {self.numbers[index]}"

    def parts(self, size: int) -> Iterator["Table"]:
        """Slices of at most `size` rows and, unless one row is larger, `PART_BYTES`.

        There is at least one, so that a table without rows keeps its columns. The first carries
        `blank_row_count`.
        """
        offsets = np.concatenate([[0], measure_rows(self.rows).cumsum()])
        start, blank_row_count = 0, self.blank_row_count
        while start < (len(self.rows) or 1):
            byte_end = int(offsets.searchsorted(offsets[start] + PART_BYTES, "right")) - 1
            part = slice(start, max(start + 1, min(start + size, byte_end)))
            yield Table(self.rows[part], self.source, self.numbers[part], blank_row_count)
            start, blank_row_count = part.stop, 0

    def take(self, indices: Sequence[int]) -> "Table":
        return Table(self.rows[list(indices)], self.source, [self.numbers[at] for at in indices])

    def has(self, name: str) -> bool:
        return folded(name) in map(folded, self.rows.columns)

    def column(self, name: str) -> pl.Series:
        if name in self.rows.columns:
            return self.rows[name]
        matches = [column for column in self.rows.columns if folded(column) == folded(name)]
        if len(matches) == 1:
            return self.rows[matches[0]]
        hint = suggestion(name, self.rows.columns)
        raise InputError(f"{self.source} has no column {name!r}. {hint}")

    def strings(self, name: str) -> list[str]:
        """A column as text, the same whichever format or system saved it."""
        return [as_text(cell) for cell in decode_column(self.column(name))]

    def render_responses(self, name: str) -> list[str]:
        return [render_response(cell) for cell in decode_column(self.column(name))]

    def texts(self, inputs: Sequence[str]) -> list[Text]:
        raw = [*map(self.strings, inputs[:-1]), *map(self.render_responses, inputs[-1:])]
        columns = [[readable(cell) for cell in cells] for cells in raw]
        return [tuple(zip(inputs, cells, strict=True)) for cells in zip(*columns, strict=True)]


def as_text(cell: object) -> str:
    if isinstance(cell, str):
        return replace_surrogates(cell).replace("\r\n", "\n").strip()
    if is_missing(cell):
        return ""
    if isinstance(cell, float):
        return str(normalize_float(float(cell)))
    if isinstance(cell, list | tuple | dict | bool):
        return render_json(cell)
    if isinstance(cell, np.ndarray | np.number | np.bool_):
        return as_text(cell.tolist())
    return as_text(str(cell))


def render_response(cell: object) -> str:
    """`as_text` for a judged input. A list without content is empty, and the string "[]" is not."""
    is_blank_list = isinstance(cell, list) and all(
        isinstance(item, str | None) and not as_text(item) for item in cell
    )
    return "" if is_blank_list else as_text(cell)


def measure_rows(rows: pl.DataFrame) -> NDArray[np.int64]:
    """The bytes of each row. A string that several cells share is counted in each."""
    return sum(map(_measure_cells, rows), np.zeros(len(rows), np.int64))


def _measure_cells(column: pl.Series) -> NDArray[np.int64]:
    dtype = column.dtype
    if isinstance(dtype, pl.BaseExtension):
        return _measure_cells(column.ext.storage())
    if isinstance(dtype, pl.Struct):
        return sum(map(_measure_cells, column.struct.unnest()), np.zeros(len(column), np.int64))
    if isinstance(dtype, pl.Map):
        return _measure_cells(column.map.entries())
    if isinstance(dtype, pl.Array):
        return _measure_cells(column.arr.to_list())
    if isinstance(dtype, pl.List):
        counts = column.list.len().fill_null(0).to_numpy().astype(np.int64)
        if dtype.inner.is_numeric() or dtype.inner in (pl.Boolean, pl.Null):
            return CELL_BYTES * (counts + 1)
        items = column.explode(empty_as_null=False, keep_nulls=False)
        offsets = np.concatenate([[0], _measure_cells(items).cumsum()])
        return np.asarray(CELL_BYTES + np.diff(offsets[counts.cumsum()], prepend=0), np.int64)
    if dtype in (pl.Categorical, pl.Enum):
        # A cast to String would copy the category into each cell.
        return CELL_BYTES + column.cat.len_bytes().fill_null(0).to_numpy().astype(np.int64)
    if dtype == pl.String:
        column = column.cast(pl.Binary)
    if column.dtype == pl.Binary:
        return CELL_BYTES + column.bin.size().fill_null(0).to_numpy().astype(np.int64)
    return np.full(len(column), CELL_BYTES, np.int64)
