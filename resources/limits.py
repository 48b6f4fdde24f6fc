"""The largest inputs that are read. Anything larger is refused before it costs time or memory."""

import math
from pathlib import Path

import polars as pl

from rubricate.evaluators.errors import InputError
from rubricate.evaluators.json_values import is_json
from rubricate.evaluators.table import Table, measure_rows

MEGABYTE = 10**6
YAML_BYTES = 5 * MEGABYTE
# With its aliases written out.
YAML_VALUES = 200_000
# For data that is held whole. Scoring reads all formats but xlsx in parts, at any size.
DATA_BYTES = 2000 * MEGABYTE
CELL_CHARACTERS = 4_000_000
# For a list, an object or binary data, which may hold an image that the judge never sees.
NESTED_CELL_BYTES = 100 * MEGABYTE
BATCH_ROWS = 10_000
BATCH_CELLS = 1_000_000


def require_size(path: str | Path, size: int, limit: int, remedy: str) -> None:
    if size > limit:
        raise InputError(
            f"{path} holds {math.ceil(size / MEGABYTE):,} MB, and the limit is "
            f"{limit // MEGABYTE:,} MB. {remedy}"
        )


def require_fits_memory(source: str | Path, size: int) -> None:
    remedy = "Learn from a sample of it. To score it all, save it as CSV, JSON Lines or Parquet."
    require_size(source, size, DATA_BYTES, remedy)


def require_cells_fit(table: Table) -> None:
    for column in table.rows:
        if column.dtype == pl.String:
            limit = f"{CELL_CHARACTERS:,} characters"
            is_over = (column.str.len_chars() > CELL_CHARACTERS).fill_null(False).to_numpy()
        elif is_json(column.dtype) or column.dtype.is_nested() or column.dtype == pl.Binary:
            limit = f"{NESTED_CELL_BYTES // MEGABYTE} MB"
            is_over = measure_rows(column.to_frame()) > NESTED_CELL_BYTES
        else:
            continue
        if is_over.any():
            raise InputError(
                f"{table.where(int(is_over.argmax()))}: column {column.name!r} has over {limit}. "
                "Shorten it, or remove the row."
            )


def get_batch_rows(column_count: int) -> int:
    """How many rows a reader converts at a time."""
    return max(1, min(BATCH_ROWS, BATCH_CELLS // max(1, column_count)))
