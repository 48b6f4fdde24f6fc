"""Writing xlsx. A column that Excel's numbers or dates would change is written as text."""

import math
from collections.abc import Iterable, Sequence
from datetime import date
from decimal import Decimal
from typing import IO, Any

import polars as pl

from rubricate.evaluators.errors import InputError

# Without the header row.
MAX_ROWS = 1_048_575
MAX_COLUMNS = 16_384
# In UTF-16 code units.
MAX_CELL_LENGTH = 32_767
MAX_DIGITS = 15
# Excel counts a 29 February 1900.
FIRST_DATE = date(1900, 3, 1)


class _ExactFloat(float):
    """XlsxWriter formats a number with 16 digits, and a double can need 17."""

    def __format__(self, specification: str) -> str:
        return repr(float(self)).upper().removesuffix(".0")


def require_fits_sheet(rows: pl.DataFrame, row_numbers: Sequence[int], row_count: int) -> None:
    """`rows` is a flat part, and `row_count` the number of rows up to its end."""
    if row_count > MAX_ROWS:
        raise InputError(f"a sheet holds at most {MAX_ROWS:,} rows")
    if rows.width > MAX_COLUMNS:
        raise InputError(f"a sheet holds at most {MAX_COLUMNS:,} columns")
    if _find_long_cell(pl.Series(rows.columns, dtype=pl.String)) is not None:
        raise InputError(f"a column name has over {MAX_CELL_LENGTH:,} characters")
    for column in rows:
        if column.dtype in (pl.String, pl.Categorical, pl.Enum):
            index = _find_long_cell(column.rename("").cast(pl.String))
            if index is not None:
                raise InputError(
                    f"column {column.name!r} has over {MAX_CELL_LENGTH:,} characters in row "
                    f"{row_numbers[index]:,}, which is more than a cell holds"
                )


def _find_long_cell(column: pl.Series) -> int | None:
    candidates = (column.str.len_chars() > MAX_CELL_LENGTH // 2).arg_true()
    return next(
        (i for i in candidates if len(column[i].encode("utf-16-le")) > 2 * MAX_CELL_LENGTH), None
    )


def write_excel(parts: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
    """`parts` must be flat. An Excel table would need names that differ in more than case."""
    from xlsxwriter import Workbook

    rows = pl.concat(parts)
    # By default, XlsxWriter stages the cells in named temporary files.
    with Workbook(file, {"in_memory": True, "use_zip64": True}) as book:
        sheet, bold = book.add_worksheet(), book.add_format({"bold": True})
        for column_index, named in enumerate(rows):
            _write_string(sheet, 0, column_index, named.name, bold)
            # Polars' Series methods would read a name such as ^a$ as a pattern.
            original = named.rename("")
            column = original if _is_exact_in_excel(original) else _convert_to_text(original)
            number_format = _get_number_format(column.dtype)
            style = number_format and book.add_format({"num_format": number_format})
            if column.dtype.is_temporal():
                sheet.set_column(column_index, column_index, len(number_format or ""))
            for row_index, value in enumerate(column, 1):
                if value is not None:
                    _write_cell(sheet, row_index, column_index, value, style)
        sheet.freeze_panes(1, 0)
        sheet.autofilter(0, 0, len(rows), rows.width - 1)


def _is_exact_in_excel(column: pl.Series) -> bool:
    dtype, values = column.dtype, column.drop_nulls()
    if dtype.is_integer() or dtype.is_decimal():
        return all(map(_has_few_digits, values.unique()))
    if isinstance(dtype, pl.Datetime):
        is_coarse = (values.dt.nanosecond() % 1_000_000 == 0).all()
        return not dtype.time_zone and is_coarse and _is_exact_in_excel(values.dt.date())
    if dtype == pl.Date:
        return values.is_between(FIRST_DATE, date.max).all()
    return dtype.is_float() or dtype == pl.Boolean


def _has_few_digits(number: int | Decimal) -> bool:
    return abs(number) < 10**MAX_DIGITS and Decimal(f"{float(number):.{MAX_DIGITS}g}") == number


def _convert_to_text(column: pl.Series) -> pl.Series:
    return column.dt.to_string("iso") if column.dtype.is_temporal() else column.cast(pl.String)


def _get_number_format(dtype: pl.DataType) -> str | None:
    if dtype.is_integer():
        return "0"
    if dtype.is_temporal():
        return "yyyy-mm-dd" if dtype == pl.Date else "yyyy-mm-dd hh:mm:ss"
    return None


def _write_cell(sheet: Any, row_index: int, column_index: int, value: Any, style: Any) -> None:
    if isinstance(value, str):
        _write_string(sheet, row_index, column_index, value)
    elif isinstance(value, bool):
        sheet.write_boolean(row_index, column_index, value)
    elif isinstance(value, date):
        sheet.write_datetime(row_index, column_index, value, style)
    elif math.isfinite(value):
        sheet.write_number(row_index, column_index, _ExactFloat(value), style)
    else:
        sheet.write_string(row_index, column_index, "NaN" if math.isnan(value) else str(value))


def _write_string(
    sheet: Any, row_index: int, column_index: int, text: str, style: Any = None
) -> None:
    if text.startswith("<r>") and text.endswith("</r>"):
        # XlsxWriter would insert such a string as XML. It escapes the fragments of a rich string.
        sheet.write_rich_string(row_index, column_index, text[0], text[1], text[2:])
    else:
        sheet.write_string(row_index, column_index, text, style)
