"""Reading users' data, in the format that the file's extension names."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import polars as pl

from rubricate.evaluators.errors import InputError
from rubricate.evaluators.json_values import is_json
from rubricate.evaluators.table import PART_BYTES, Table
from rubricate.resources import limits
from rubricate.resources.delimited import read_delimited
from rubricate.resources.excel import read_excel
from rubricate.resources.extras import require_extra
from rubricate.resources.files import by_extension, reading
from rubricate.resources.frames import (
    convert_columns,
    convert_records,
    name_class_labels,
    parse_features,
)
from rubricate.resources.json_records import read_json, read_json_lines
from rubricate.resources.parquet_reader import read_parquet

HUB_PREFIX = "hf:"
PART_ROWS = 10_000
# What each row of a table that is held whole takes, besides its cells.
ROW_BYTES = 64

# Runs of a file's rows, each with the number of its first.
Frames = Iterator[tuple[pl.DataFrame, int]]


class NoRowsError(InputError):
    pass


def read_table(source: str | Path, expected: Sequence[str] = ()) -> Table:
    """Read a file, a saved Hugging Face data set, or `hf:OWNER/NAME[:CONFIG][@SPLIT]`.

    The `expected` columns tell a spreadsheet's header from any title above it.
    """
    if is_file := Path(source).is_file():
        limits.require_fits_memory(source, Path(source).stat().st_size)
    parts, size = [], 0
    for part in read_parts(source, expected):
        parts.append(part)
        if is_file:
            size += int(part.rows.estimated_size()) + ROW_BYTES * len(part.rows)
            limits.require_fits_memory(source, size)
    return Table(
        pl.concat(part.rows for part in parts),
        str(source),
        list(chain.from_iterable(part.numbers for part in parts)),
        sum(part.blank_row_count for part in parts),
    )


def read_parts(source: str | Path, expected: Sequence[str] = ()) -> Iterator[Table]:
    """The same rows, in parts of at most `PART_ROWS` rows and `PART_BYTES`, all of one schema."""
    has_rows = False
    for rows, first in _frames(source, expected):
        if not rows.is_empty():
            has_rows = True
            whole = Table(rows, str(source), range(first, first + len(rows)))
            for part in whole.parts(PART_ROWS):
                limits.require_cells_fit(part)
                yield _skip_blank_rows(part)
    if not has_rows:
        raise NoRowsError(f"{source} has no rows. Add some below the header.")


def _skip_blank_rows(table: Table) -> Table:
    is_blank = pl.repeat(True, len(table.rows), eager=True)
    for column in table.rows:
        is_blank &= _find_blank_cells(column)
        if not is_blank.any():
            return table
    numbers = [table.numbers[index] for index in (~is_blank).arg_true()]
    return Table(table.rows.filter(~is_blank), table.source, numbers, int(is_blank.sum()))


def _find_blank_cells(column: pl.Series) -> pl.Series:
    if is_json(column.dtype):
        return column.ext.storage().str.contains(r'^"(\s|\\[nrt])*"$').fill_null(True)
    if column.dtype == pl.String:
        return ~column.str.contains(r"\S").fill_null(False)
    return column.is_null()


def _frames(source: str | Path, expected: Sequence[str]) -> Frames:
    path = Path(source)
    if str(source).startswith(HUB_PREFIX) or (path / "dataset_info.json").exists():
        yield from _read_hugging_face(str(source))
        return
    reader = by_extension(_READERS, path)
    with reading(path):
        path.open("rb").close()
        try:
            yield from reader(path, expected)
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
            raise _unreadable(path, error) from None


def is_frame(rows: object) -> bool:
    """As opposed to a list of rows or texts. pandas and `datasets` may not be installed."""
    kinds = (pl.DataFrame, pl.LazyFrame, Mapping)
    return isinstance(rows, kinds) or hasattr(rows, "num_rows") or hasattr(rows, "columns")


def as_frame(rows: Any) -> pl.DataFrame:
    """From a polars or pandas frame, a Hugging Face data set, columns by name, or a list."""
    if isinstance(rows, pl.DataFrame | pl.LazyFrame):
        return rows.lazy().collect()
    try:
        return _convert_rows(rows)
    except (TypeError, ValueError, RecursionError, pl.exceptions.PolarsError) as error:
        cause = str(error).partition("\n")[0][:200]
        raise InputError(
            f"The data is no table ({cause}). Pass a dict for each row, or columns of equal "
            "length with different names."
        ) from None


def _convert_rows(rows: Any) -> pl.DataFrame:
    if isinstance(rows, Mapping) and hasattr(rows, "with_format"):
        raise InputError(f"The data holds the splits {', '.join(rows)}. Pass one of them.")
    if isinstance(rows, Mapping) or (hasattr(rows, "iloc") and hasattr(rows, "columns")):
        return convert_columns(rows.items())
    if hasattr(rows, "with_format") and hasattr(rows, "num_rows"):
        frame = pl.DataFrame(rows.with_format("arrow")[:])
        return name_class_labels(frame, rows.features.to_dict(), "The data")
    if hasattr(rows, "num_rows"):
        features = parse_features((rows.schema.metadata or {}).get(b"huggingface"))
        return name_class_labels(pl.DataFrame(rows), features, "The data")
    items = list(rows)
    if all(isinstance(item, Mapping | None) for item in items):
        features = rows.features.to_dict() if getattr(rows, "features", None) else {}
        frame = convert_records([item or {} for item in items])
        return name_class_labels(frame, features, "The data")
    if any(isinstance(item, Mapping) for item in items):
        raise TypeError("some rows are dicts, and some are not")
    if all(isinstance(item, str | None) for item in items):
        return convert_columns([("column_0", items)])
    return pl.DataFrame(items, infer_schema_length=None)


def _unreadable(path: Path, error: BaseException) -> InputError:
    cause = str(error).partition("\n")[0][:200]
    return InputError(
        f"{path} is not a valid {path.suffix} file ({cause}). Mend it or save it again."
    )


def _read_hugging_face(source: str) -> Frames:
    require_extra("datasets")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("HF_UPDATE_DOWNLOAD_COUNTS", "0")
    import datasets

    try:
        if source.startswith(HUB_PREFIX):
            name, _, split = source.removeprefix(HUB_PREFIX).partition("@")
            name, _, config = name.partition(":")
            loaded = datasets.load_dataset(name, config or None, split=split or "train")
        else:
            loaded = datasets.load_from_disk(source)
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(
            f"Cannot load {source}: {error} Name a data set as hf:OWNER/NAME[:CONFIG][@SPLIT]."
        ) from None
    if isinstance(loaded, datasets.DatasetDict):
        raise InputError(f"{source} holds several splits. Name the folder of one.")
    row_bytes = loaded.data.nbytes // max(1, loaded.data.num_rows)
    step, features = max(1, PART_BYTES // max(1, row_bytes)), loaded.features.to_dict()
    for index, batch in enumerate(loaded.with_format("arrow").iter(step)):
        yield name_class_labels(pl.DataFrame(batch), features, source), 1 + index * step


_READERS: dict[str, Callable[[Path, Sequence[str]], Frames]] = {
    ".csv": read_delimited,
    ".tsv": read_delimited,
    ".json": read_json,
    ".jsonl": read_json_lines,
    ".ndjson": read_json_lines,
    ".parquet": read_parquet,
    ".xlsx": read_excel,
}
