"""Writing scored rows, in the format that the file's extension names."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from io import BytesIO
from itertools import chain
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

import polars as pl
from polars.io.plugins import register_io_source

from rubricate.evaluators.errors import InputError
from rubricate.evaluators.json_values import encode_json_rows, flatten_json_columns, is_json
from rubricate.evaluators.table import PART_BYTES, Table
from rubricate.resources.drafts import open_draft
from rubricate.resources.excel_writer import require_fits_sheet, write_excel
from rubricate.resources.files import by_extension, require_separate
from rubricate.resources.formula_guard import escape_formulas
from rubricate.resources.output_cells import (
    encode_unsupported,
    quote_non_finite,
    require_finite_nested,
)

ROW_GROUP = 10_000

Parts = Iterable[pl.DataFrame]


def _flat(rows: pl.DataFrame) -> pl.DataFrame:
    """Lists and objects as JSON text, for the formats that have only cells."""
    return flatten_json_columns(encode_unsupported(rows), nested=True)


def _write_delimited(parts: Parts, file: IO[bytes], separator: str) -> None:
    for index, rows in enumerate(parts):
        escape_formulas(_flat(rows)).write_csv(file, separator=separator, include_header=not index)


def _encode_lines(rows: pl.DataFrame) -> str:
    rows = quote_non_finite(encode_unsupported(rows))
    if any(is_json(dtype) or dtype.is_nested() for dtype in rows.dtypes):
        return "".join(f"{row}\n" for row in encode_json_rows(rows))
    return rows.write_ndjson()


def _write_json_lines(parts: Parts, file: IO[bytes]) -> None:
    file.writelines(_encode_lines(rows).encode() for rows in parts)


def _write_json(parts: Parts, file: IO[bytes]) -> None:
    file.write(b"[")
    for index, lines in enumerate(filter(None, map(_encode_lines, parts))):
        file.write(b"," * bool(index) + lines.encode()[:-1].replace(b"\n", b","))
    file.write(b"]")


def _write_parquet(parts: Parts, file: IO[bytes]) -> None:
    """Polars pulls rows from its own threads, so the parts are first spooled in this one."""
    sizes: list[int] = []
    group_size = ROW_GROUP
    with TemporaryFile() as spool:
        for rows in map(flatten_json_columns, parts):
            rows.write_parquet(buffer := BytesIO(), compression="lz4")
            sizes.append(spool.write(buffer.getbuffer()))
            if part_bytes := int(rows.estimated_size()):
                group_size = min(group_size, max(1, PART_BYTES * len(rows) // part_bytes))
        spool.seek(0)
        spooled = (pl.read_parquet(spool.read(size)) for size in sizes)
        source = register_io_source(lambda *_: spooled, schema=rows.schema)
        source.sink_parquet(file, row_group_size=group_size)


def _write_excel(parts: Parts, file: IO[bytes]) -> None:
    write_excel(map(_flat, parts), file)


WRITERS: dict[str, Callable[[Parts, IO[bytes]], None]] = {
    ".csv": partial(_write_delimited, separator=","),
    ".tsv": partial(_write_delimited, separator="\t"),
    ".json": _write_json,
    ".jsonl": _write_json_lines,
    ".ndjson": _write_json_lines,
    ".parquet": _write_parquet,
    ".xlsx": _write_excel,
}


def require_writable(out: Path, *sources: object) -> None:
    """A source may be a file, or something in memory."""
    by_extension(WRITERS, out)
    require_separate(out, *(Path(each) for each in sources if isinstance(each, str | Path)))


def require_representable(part: Table, out: Path, row_count: int) -> None:
    """Raise InputError if the format of `out` cannot hold `part` without loss.

    `row_count` is the number of rows in the output up to the end of this part.
    """
    writer, rows = by_extension(WRITERS, out), part.rows
    if names := [column.name for column in rows if column.dtype == pl.Object]:
        raise InputError(
            f"Cannot write {out}: column {names[0]!r} holds Python objects. Convert it to text, "
            "or drop it."
        )
    with _explaining(out):
        if writer is not _write_parquet:
            require_finite_nested(rows)
        if writer is _write_excel:
            require_fits_sheet(_flat(rows), part.numbers, row_count)
        # Every part has the same types, so a trial with one row finds those that are unsupported.
        if row_count <= len(rows):
            writer([rows.head(1)], BytesIO())


@contextmanager
def _explaining(out: Path) -> Iterator[None]:
    try:
        yield
    except (InputError, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        cause = str(error).partition("\n")[0]
        other_format = ".jsonl" if out.suffix.lower() == ".parquet" else ".parquet"
        raise InputError(f"Cannot write {out}: {cause}. Write to {other_format} instead.") from None


def write_table(
    parts: Parts, path: Path, get_destination: Callable[[], Path] | None = None
) -> None:
    """The file appears only once the last part has been written.

    `get_destination` is called then, and may return another path than `path`.
    """
    writer = by_extension(WRITERS, path)
    # Bad input fails at the first part, and should leave no folder behind.
    first = next(parts := _check_parts(parts, path))
    with open_draft(path) as draft:
        writer(chain([first], parts), draft.file)
        draft.publish(get_destination() if get_destination else path)


def _check_parts(parts: Parts, path: Path) -> Iterator[pl.DataFrame]:
    row_count = 0
    for rows in parts:
        numbers = range(row_count + 1, row_count + len(rows) + 1)
        row_count += len(rows)
        require_representable(Table(rows, str(path), numbers), path, row_count)
        yield rows
