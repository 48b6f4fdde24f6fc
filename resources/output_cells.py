"""Lossless text forms of the values that CSV, JSON and xlsx have no type for."""

from collections.abc import Iterator

import polars as pl

from rubricate.evaluators.errors import InputError
from rubricate.evaluators.json_values import JSON

NON_FINITE_NAMES = {"NaN": '"NaN"', "inf": '"Infinity"', "-inf": '"-Infinity"'}


def encode_unsupported(rows: pl.DataFrame) -> pl.DataFrame:
    """Convert bytes to Base64, and durations and nested times to ISO 8601."""
    return rows.with_columns(
        _encode(pl.nth(index), dtype, is_nested=False) for index, dtype in enumerate(rows.dtypes)
    )


def _encode(values: pl.Expr, dtype: object, *, is_nested: bool = True) -> pl.Expr:
    if isinstance(dtype, pl.Binary):
        return values.bin.encode("base64")
    if isinstance(dtype, pl.Duration) or (is_nested and isinstance(dtype, pl.Datetime | pl.Time)):
        return values.dt.to_string("iso")
    if isinstance(dtype, pl.List | pl.Array):
        items = values.arr.to_list() if isinstance(dtype, pl.Array) else values
        return items.list.eval(_encode(pl.element(), dtype.inner))
    if isinstance(dtype, pl.Struct) and dtype.fields:
        return values.struct.with_fields(_encode(pl.field(f.name), f.dtype) for f in dtype.fields)
    return values


def quote_non_finite(rows: pl.DataFrame) -> pl.DataFrame:
    """JSON has no NaN or infinity, so they become the strings that Protocol Buffers uses."""
    return rows.with_columns(
        column.rename("").cast(pl.String).replace(NON_FINITE_NAMES).ext.to(JSON).rename(column.name)
        for column in rows
        if _has_non_finite(column)
    )


def require_finite_nested(rows: pl.DataFrame) -> None:
    for column in rows:
        if column.dtype.is_nested() and any(map(_has_non_finite, _iterate_leaves(column))):
            raise InputError(
                f"column {column.name!r} has NaN or infinity inside a list or an object, which "
                "JSON text cannot hold"
            )


def _has_non_finite(column: pl.Series) -> bool:
    return column.dtype.is_float() and not column.rename("").is_finite().all()


def _iterate_leaves(column: pl.Series) -> Iterator[pl.Series]:
    if isinstance(column.dtype, pl.Struct):
        for field in column.struct.unnest():
            yield from _iterate_leaves(field)
    elif isinstance(column.dtype, pl.List | pl.Array):
        yield from _iterate_leaves(column.explode(empty_as_null=False, keep_nulls=False))
    else:
        yield column
