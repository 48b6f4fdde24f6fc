"""Reading Parquet files in slices of bounded size."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl

from rubricate.evaluators.errors import InputError
from rubricate.evaluators.table import CELL_BYTES, measure_rows
from rubricate.resources import limits
from rubricate.resources.frames import name_class_labels, parse_features

# Each slice decodes the pages that it touches again, so it is larger than a part.
SLICE_BYTES = 32 * limits.MEGABYTE
# Beyond DATA_BYTES, how many times its packed size a file, or one row group, may unpack to.
MAX_FILE_RATIO = 1000
MAX_ROW_GROUP_RATIO = 100
PREFIX_BATCH_ROWS = 64


def read_parquet(path: Path, _: object) -> Iterator[tuple[pl.DataFrame, int]]:
    """The footer bounds what polars allocates. It omits the repeats of dictionary strings, which
    polars shares between cells, so those are counted in each slice before anything copies them."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(path) as file:
            metadata = file.metadata
            sizes = [_measure_row_group(file, i, path) for i in range(metadata.num_row_groups)]
    except (pa.ArrowException, OSError) as error:
        raise pl.exceptions.ComputeError(str(error)) from None
    _require_ratio(path, sum(sizes), path.stat().st_size, MAX_FILE_RATIO)
    features = parse_features((metadata.metadata or {}).get(b"huggingface"))
    row_counts = [metadata.row_group(index).num_rows for index in range(len(sizes))]
    rows, total_bytes = pl.scan_parquet(path, glob=False), 0
    for start, length in _plan_slices(row_counts, sizes):
        frame = rows.slice(start, length).collect()
        total_bytes += int(measure_rows(frame).sum())
        _require_ratio(path, total_bytes, path.stat().st_size, MAX_FILE_RATIO)
        yield name_class_labels(frame, features, str(path)), 1 + start


def _plan_slices(row_counts: list[int], sizes: list[int]) -> Iterator[tuple[int, int]]:
    """Offsets and lengths, which join small row groups and split large ones."""
    start = end = pending_bytes = 0
    for row_count, size in zip(row_counts, sizes, strict=True):
        if pending_bytes + size > SLICE_BYTES and end > start:
            yield start, end - start
            start, pending_bytes = end, 0
        end, pending_bytes = end + row_count, pending_bytes + size
        if size > SLICE_BYTES:
            step = max(1, row_count * SLICE_BYTES // size)
            yield from ((offset, min(step, end - offset)) for offset in range(start, end, step))
            start, pending_bytes = end, 0
    if end > start:
        yield start, end - start


def _measure_row_group(file: Any, index: int, path: Path) -> int:
    """Run-length encoding hides any number of values in a few bytes, so count the values too."""
    group = file.metadata.row_group(index)
    chunks = [group.column(column) for column in range(group.num_columns)]
    packed_size = sum(chunk.total_compressed_size for chunk in chunks)
    size: int = sum(
        chunk.total_uncompressed_size
        + chunk.num_values * max(CELL_BYTES, file.schema.column(column).length)
        for column, chunk in enumerate(chunks)
    )
    _require_ratio(path, size, packed_size, MAX_ROW_GROUP_RATIO)
    # This encoding omits the prefix that a string shares with the one before it.
    if names := [chunk.path_in_schema for chunk in chunks if "DELTA_BYTE_ARRAY" in chunk.encodings]:
        for batch in file.iter_batches(PREFIX_BATCH_ROWS, [index], names, use_threads=False):
            size += batch.nbytes
            _require_ratio(path, size, packed_size, MAX_ROW_GROUP_RATIO)
    return size


def _require_ratio(path: Path, size: int, packed_size: int, max_ratio: int) -> None:
    if size > max(limits.DATA_BYTES, max_ratio * packed_size):
        raise InputError(
            f"{path} unpacks to at least {size // limits.MEGABYTE:,} MB, and the limit is "
            f"{limits.DATA_BYTES // limits.MEGABYTE:,} MB or {max_ratio:,} times the packed size. "
            "Remove the repeated rows or values, or split the file."
        )
