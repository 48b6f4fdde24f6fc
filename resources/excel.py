"""Reading one sheet of an xlsx file."""

import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

import polars as pl

from rubricate.evaluators.errors import InputError
from rubricate.evaluators.table import folded
from rubricate.resources import limits
from rubricate.resources.headers import HEADER_SEARCH_ROWS, Row, count_matches, find_header

CHUNK_BYTES = 4_000_000
# The parser allocates this much for every cell of the rectangle that a sheet's values span.
GRID_CELL_BYTES = 32

_TAG = r"<(?:\w+:)?"
_FILLED_CELL = _TAG + r"""c\s(?:[^>]*\s)?r=["']([A-Z]+[0-9]+)["'](?:[^>]*[^/>])?>"""
_SHARED_CELL = r"""\st=["']s["'][^>]*>\s*""" + _TAG + r"v>([0-9]+)"
_STRING_END = re.compile(rb"</(?:\w+:)?si>|<(?:\w+:)?si\s*/>")


def read_excel(path: Path, expected: Sequence[str]) -> Iterator[tuple[pl.DataFrame, int]]:
    import fastexcel

    try:
        _require_unpacked_size(path)
        book = fastexcel.read_excel(path)

        @cache
        def read_top(sheet: int) -> Sequence[Row]:
            rows = book.load_sheet(
                sheet, header_row=None, skip_rows=0, n_rows=HEADER_SEARCH_ROWS, dtypes="string"
            )
            return rows.to_polars().rows()

        def get_header(sheet: int) -> Row:
            top = read_top(sheet) or [()]
            return top[find_header(top, expected)]

        sheets = range(len(book.sheet_names)) if expected else ()
        sheet = next((each for each in sheets if count_matches(get_header(each), expected)), 0)
        names = [folded(name or "") for name in get_header(sheet)]
        if twice := [name for name in expected if names.count(folded(name)) > 1]:
            raise InputError(f"{path} has two columns named {twice[0]!r}. Rename one.")
        header_index = find_header(read_top(sheet), expected)
        typed = book.load_sheet(sheet, header_row=header_index, schema_sample_rows=None).to_polars()
        if any(dtype != pl.String for dtype in typed.dtypes):
            texts = book.load_sheet(sheet, header_row=header_index, dtypes="string").to_polars()
            typed = pl.DataFrame(list(map(_choose_column, typed, texts)))
    except (fastexcel.FastExcelError, zipfile.BadZipFile, zlib.error) as error:
        cause = str(error).partition("\n")[0][:200]
        raise InputError(
            f"{path} is not a valid .xlsx file ({cause}). Mend it or save it again."
        ) from None
    yield typed, header_index + 2


def _choose_column(typed: pl.Series, text: pl.Series) -> pl.Series:
    """Beside numbers, fastexcel reads TRUE as 1, and text such as "None" or "NA" as null."""
    is_lost = typed.is_null() & (text.str.strip_chars() != "")
    if typed.dtype.is_numeric():
        is_lost |= text.is_in(["true", "false"])
    return text if is_lost.any() else typed


def _require_unpacked_size(path: Path) -> None:
    """Count the XML, each use of a shared string, and the grid of the largest sheet."""
    with zipfile.ZipFile(path) as book:
        limits.require_fits_memory(path, sum(member.file_size for member in book.infolist()))
        lengths: list[int] = []
        for name in book.namelist():
            if name.lower().endswith("sharedstrings.xml"):
                lengths += map(len, _STRING_END.split(book.read(name)))
        string_lengths = pl.Series(lengths, dtype=pl.Int64)
        for name in book.namelist():
            if "worksheets/" in name and name.endswith(".xml"):
                text_bytes, cell_count, last_cell = _measure_sheet(book, name, string_lengths)
                limits.require_fits_memory(path, text_bytes)
                remedy = f"Its values reach to cell {last_cell}. Delete those outside the table."
                limits.require_size(path, cell_count * GRID_CELL_BYTES, limits.DATA_BYTES, remedy)


def _measure_sheet(book: zipfile.ZipFile, name: str, lengths: pl.Series) -> tuple[int, int, str]:
    """The bytes of shared text that a sheet uses, the cells of its grid, and its last cell."""
    text_bytes, row_count, columns, tail = 0, 0, {"A"}, b""
    with book.open(name) as member:
        while chunk := member.read(CHUNK_BYTES):
            complete, _, tail = (tail + chunk).rpartition(b"c>")
            xml = pl.Series([complete.decode(errors="replace")])
            indices = _extract_all(xml, _SHARED_CELL).cast(pl.Int64, strict=False)
            text_bytes += int(lengths.gather(indices.filter(indices < len(lengths))).sum())
            cells = _extract_all(xml, _FILLED_CELL)
            columns.update(cells.str.strip_chars_end("0123456789").unique())
            numbers = cells.str.replace("^[A-Z]+", "").cast(pl.Int64, strict=False).drop_nulls()
            row_count = max([row_count, *numbers.top_k(1)])
    last_column = max(columns, key=lambda letters: (len(letters), letters))
    column_count = sum(
        (ord(letter) - ord("A") + 1) * 26**power for power, letter in enumerate(last_column[::-1])
    )
    return text_bytes, row_count * column_count, f"{last_column}{row_count}"


def _extract_all(xml: pl.Series, pattern: str) -> pl.Series:
    return xml.str.extract_all(pattern).explode().drop_nulls().str.extract(pattern)
