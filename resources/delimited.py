"""Reading CSV and TSV files. Every cell stays text, so that `007` is written back as `007`."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, zip_longest
from pathlib import Path

import polars as pl

from rubricate.evaluators.errors import InputError
from rubricate.evaluators.table import PART_BYTES
from rubricate.resources import limits
from rubricate.resources.formula_guard import unescape_formulas
from rubricate.resources.frames import build_column
from rubricate.resources.headers import (
    HEADER_SEARCH_ROWS,
    count_matches,
    find_header,
    get_filled_cells,
    is_number,
)

Record = list[str]

MAX_ID_CHARACTERS = 60
MIN_ID_COUNT = 10
NEIGHBOUR_ROWS = 50
MIN_ESCAPED_ROWS = 5
CODE_FENCE = "```"

_LINE_BREAK = re.compile(r"\r\n?|\n")


def _read_lines(path: Path) -> Iterator[str]:
    with path.open(encoding="utf-8-sig", errors="surrogatepass", newline="") as file:
        yield from file


def read_delimited(path: Path, expected: Sequence[str]) -> Iterator[tuple[pl.DataFrame, int]]:
    csv.field_size_limit(max(csv.field_size_limit(), path.stat().st_size))
    separator = _choose_separator(path, expected)
    is_quoted = separator != "\t" or _uses_quoting(path, expected)
    records = _read_records(path, separator, is_quoted)
    top = list(islice(records, HEADER_SEARCH_ROWS)) or [[]]
    header_index = find_header(top, expected)
    names = _get_column_names(top[header_index], path)
    records, first = chain(top[header_index + 1 :], records), header_index + 2
    if header_index and "".join(top[0]).startswith(CODE_FENCE):
        # The table was pasted from Markdown, and the closing fence is not a row.
        records = (record if record != [CODE_FENCE] else [] for record in records)
    for body in _batch_records(records, limits.get_batch_rows(len(names))):
        frame = _build_frame(body, names, path, first)
        _require_unsplit(body, len(names), path, first)
        if is_quoted:
            _require_unmerged(frame, body, separator, path, first)
        yield unescape_formulas(frame), first
        first += len(body)


def _batch_records(records: Iterable[Record], max_rows: int) -> Iterator[list[Record]]:
    batch: list[Record] = []
    size = 0
    for record in records:
        batch.append(record)
        size += len("".join(record))
        if size >= PART_BYTES or len(batch) >= max_rows:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _choose_separator(path: Path, expected: Sequence[str]) -> str:
    def rank_separator(separator: str) -> tuple[int, int]:
        top = _read_top(path, separator)
        header = top[find_header(top, expected)]
        if match_count := count_matches(header, expected):
            return match_count, len(header)
        return 0, len(next(filter(None, top), []))

    return max("\t,;|" if path.suffix.lower() == ".tsv" else ",;\t|", key=rank_separator)


def _read_top(path: Path, separator: str) -> list[Record]:
    records = csv.reader(_read_lines(path), delimiter=separator)
    return list(islice(records, HEADER_SEARCH_ROWS)) or [[]]


def _get_column_names(header: Record, path: Path) -> list[str]:
    names = [name or f"column_{index}" for index, name in enumerate(header, 1)]
    if twice := [name for name in names if names.count(name) > 1]:
        raise InputError(f"{path} has two columns named {twice[0]!r}. Rename one.")
    return names


def _build_quote_error(path: Path, number: int, cause: str) -> InputError:
    return InputError(
        f"{path}, row {number}: a quotation mark {cause}. Put quotes around each cell that holds "
        'one and write each " inside it twice, or save the rows as JSON Lines or xlsx.'
    )


def _read_records(path: Path, separator: str, is_quoted: bool) -> Iterator[Record]:
    number = 1
    try:
        for record in csv.reader(
            _read_lines(path),
            delimiter=separator,
            quoting=csv.QUOTE_MINIMAL if is_quoted else csv.QUOTE_NONE,
            strict=True,
        ):
            number += 1
            yield record
    except csv.Error:
        raise _build_quote_error(path, number, "is out of place or never closed") from None


def _build_frame(body: list[Record], names: list[str], path: Path, first: int) -> pl.DataFrame:
    if max(map(len, body)) > len(names):
        for number, row in enumerate(body, first):
            if get_filled_cells(row[len(names) :]):
                raise InputError(
                    f"{path}, row {number}: {len(row)} cells under a header of {len(names)}. "
                    "Put quotes around any text that holds the separator."
                )
    columns = islice(zip_longest(names, *body), len(names))
    frame = pl.DataFrame([build_column(name, cells, pl.String()) for name, *cells in columns])
    return frame.with_columns(pl.all().replace("", None))


def _require_unsplit(body: list[Record], width: int, path: Path, first: int) -> None:
    """An unquoted line break leaves a short row that starts with the rest of a text, in a column
    of numbers or single words. Short rows after the last whole one may be a footer."""
    if all(len(row) in (0, width) for row in body):
        return
    keys = [row[0].strip() for row in body if len(row) >= width]
    if len(keys) < 2 or any(" " in key for key in keys):
        return
    is_numeric = all(map(is_number, get_filled_cells(keys)))
    end = max(index for index, row in enumerate(body) if len(row) >= width)
    for number, row in enumerate(body[:end], first):
        cell = row[0].strip() if 0 < len(row) < width else ""
        if " " in cell or (cell and is_numeric and not is_number(cell)):
            raise InputError(
                f"{path}, row {number}: {len(row)} of the header's {width} cells, as if a line "
                "break had split the row above. Put quotes around any text that holds a line "
                "break, or delete the row."
            )


def _split_merged(record: Record, separator: str, width: int) -> tuple[int, list[Record]] | None:
    """If two stray quotes could have merged whole rows into one cell: its index, and those rows."""
    for index, cell in enumerate(record):
        if not (line_break := _LINE_BREAK.search(cell)):
            continue
        if index + cell.count(separator, 0, line_break.start()) + 1 != width:
            continue
        rows = [line.split(separator) for line in _LINE_BREAK.split(cell)]
        rows[0], rows[-1] = record[:index] + rows[0], rows[-1] + record[index + 1 :]
        rows = [row for row in rows if get_filled_cells(row)]
        whole = [row for row in rows if len(row) == width]
        # Tabs are rare in text, so in a TSV file some of the rows may be short.
        min_count = len(rows) / 2 if separator == "\t" else len(rows)
        if separator in cell and len(whole) >= max(2, min_count):
            return index, whole
    return None


def _is_same_kind(cells: Sequence[str], known: Sequence[str]) -> bool:
    """Whether the cells are all labels that their column holds, or all ids of one pattern."""
    cells = get_filled_cells(cells)
    if len(cells) < 2 or max(map(len, cells)) > MAX_ID_CHARACTERS:
        return False
    if len(set(known)) == len(known) >= MIN_ID_COUNT and len(set(cells) & set(known)) > 1:
        # Ids do not repeat.
        return False
    patterns = {re.sub(r"\d{1,2}", "0", cell) for cell in cells}
    return (len(patterns) == 1 and "0" in patterns.pop()) or set(cells) <= set(known)


def _is_merged(record: Record, separator: str, width: int, others: Sequence[Record]) -> bool:
    """Text such as "Hi,\\nThanks, Ann" also splits into whole rows, so the pieces must resemble
    the cells of the `others` too."""
    if not (split := _split_merged(record, separator, width)):
        return False
    text_index, rows = split
    return len(record) != width or any(
        _is_same_kind(cells, [other[index] for other in others if index < len(other)])
        for index, cells in enumerate(zip(*rows, strict=True))
        if index != text_index
    )


def _require_unmerged(
    frame: pl.DataFrame, body: list[Record], separator: str, path: Path, first: int
) -> None:
    """Cells with both a quotation mark and a separator or line break show that the file's writer
    escapes quotation marks, so that none is stray."""
    text = pl.all().str
    has_separator, has_break = text.contains(separator, literal=True), text.contains("[\r\n]")
    is_escaped = text.contains('"', literal=True) & (has_separator | has_break)
    if frame.select(pl.any_horizontal(is_escaped).sum()).item() >= MIN_ESCAPED_ROWS:
        return
    spans_rows = has_separator & has_break
    suspects = frame.select(pl.any_horizontal(spans_rows)).to_series().arg_true().to_list()
    for index in suspects:
        others = body[max(0, index - NEIGHBOUR_ROWS) : index + NEIGHBOUR_ROWS]
        if _is_merged(body[index], separator, frame.width, others):
            cause = "opens a cell that takes in the rows below it"
            raise _build_quote_error(path, first + index, cause)


def _uses_quoting(path: Path, expected: Sequence[str]) -> bool:
    """Some programs quote a TSV file's cells as in CSV, and others write quotation marks as they
    are. Raises InputError if the file fits both dialects and their rows differ."""
    if not any('"' in line for line in _read_lines(path)):
        return True
    top = _read_top(path, "\t")
    header_index = find_header(top, expected)
    width = len(top[header_index])
    lines = islice(_read_lines(path), header_index, None)
    is_rectangular = all(line.count("\t") == width - 1 for line in lines if line.strip())
    has_bare_quote = has_escape = has_merged_row = False
    multiline_number = ambiguous_number = 0
    try:
        for number, (record, source) in enumerate(_read_with_source(path), 1):
            if number <= header_index or '"' not in source:
                continue
            quoted = ['"' + cell.replace('"', '""') + '"' for cell in record if '"' in cell]
            has_bare_quote |= any(cell not in source for cell in quoted)
            has_escape |= any(cell in source for cell in quoted) or number == header_index + 1
            if _is_merged(record, "\t", width, top) or (is_rectangular and len(record) < width):
                has_merged_row = True
            elif any("\n" in cell or "\t" in cell for cell in record):
                multiline_number = multiline_number or number
                if _fits_columns(record, width, top[header_index + 1 :]):
                    ambiguous_number = ambiguous_number or number
    except csv.Error:
        # Quoted line breaks and a stray quote in one file: reading the records names the row.
        return bool(multiline_number) and not is_rectangular
    if has_escape and not (has_merged_row and has_bare_quote and is_rectangular):
        return True
    if (has_merged_row or has_bare_quote) and (is_rectangular or not multiline_number):
        return False
    if ambiguous_number and is_rectangular:
        raise _build_quote_error(path, ambiguous_number, "may open a cell of several lines, or not")
    return True


def _fits_columns(record: Record, width: int, others: Sequence[Record]) -> bool:
    """Whether the record splits into rows that have no text where it has a number, and that are
    not just lines indented with tabs."""
    if not (split := _split_merged(record, "\t", width)):
        return False
    if not any(row[0] for row in split[1][1:]) and all(other[0] for other in others if other):
        return False
    return all(
        all(map(is_number, get_filled_cells(cells)))
        for cell, cells in zip(record, zip(*split[1], strict=True), strict=False)
        if is_number(cell)
    )


def _read_with_source(path: Path) -> Iterator[tuple[Record, str]]:
    """Each record of a quoted TSV file, with the text that it was parsed from."""
    consumed: list[str] = []

    def track_lines() -> Iterator[str]:
        for line in _read_lines(path):
            consumed.append(line)
            yield line

    for record in csv.reader(track_lines(), delimiter="\t", strict=True):
        yield record, "".join(consumed)
        consumed.clear()
