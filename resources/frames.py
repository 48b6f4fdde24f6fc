"""Building data frames in which no cell's value depends on the other rows."""

import json
from collections.abc import Iterable, Mapping, Sequence, Set
from math import isinf
from typing import Any

import numpy as np
import polars as pl

from rubricate.evaluators.errors import InputError
from rubricate.evaluators.json_values import (
    JSON,
    JSON_NUMBER,
    encode_json,
    is_missing,
    replace_surrogates,
)
from rubricate.evaluators.table import as_text

UNLABELLED = -1


class LongInteger:
    """Stands for the type of an integer that Int64 holds and Float64 would round."""


class HugeInteger:
    """Stands for the type of an integer that Int64 cannot hold."""


class InfiniteFloat:
    """Stands for the type of a float that JSON cannot hold."""


def find_types(values: Sequence[Any]) -> set[type]:
    types: set[type] = set(map(type, values)) - {type(None)}
    if int in types:
        integers = [value for value in values if type(value) is int]
        magnitude = max(max(integers), -min(integers))
        if magnitude > 2**53:
            types.add(LongInteger if magnitude < 2**63 else HugeInteger)
    if float in types and any(type(value) is float and isinf(value) for value in values):
        types.add(InfiniteFloat)
    return types


def choose_dtype(types: Set[type]) -> pl.DataType:
    """A primitive dtype if one holds values of all these `types` unchanged, and else JSON."""
    dtypes: list[tuple[set[type], pl.DataType]] = [
        (set(), pl.Null()),
        ({str}, pl.String()),
        ({bool}, pl.Boolean()),
        ({int, LongInteger}, pl.Int64()),
        ({float}, pl.Float64()),
        ({int, float}, JSON_NUMBER),
        ({int, float, InfiniteFloat}, pl.Float64()),
    ]
    return next((dtype for supported, dtype in dtypes if types <= supported), JSON)


def build_column(name: str, values: Sequence[Any], dtype: pl.DataType) -> pl.Series:
    name = replace_surrogates(name)
    if dtype in (JSON, JSON_NUMBER):
        documents = [None if is_missing(value) else encode_json(value) for value in values]
        return pl.Series(name, documents, pl.String).ext.to(dtype)
    try:
        return pl.Series(name, values, dtype)
    except UnicodeEncodeError:
        return pl.Series(name, [value and replace_surrogates(value) for value in values], dtype)


def _infer_column(name: str, cells: Iterable[Any]) -> pl.Series:
    values = list(cells)
    if not (types := find_types(values)) <= {str, bool, int, LongInteger}:
        values = [_to_scalar(value) for value in values]
        types = find_types(values)
    dtype = choose_dtype(types)
    is_nested = any(issubclass(each, list | tuple | Mapping) for each in types)
    if dtype == JSON and len(types) == 1 and not is_nested:
        # Dates and decimals keep their dtype, unless a common time zone or scale changes one.
        column = pl.Series(name, values, strict=False)
        is_primitive = not (column.dtype.is_nested() or column.dtype.is_object())
        if is_primitive and list(map(as_text, column)) == list(map(as_text, values)):
            return column
    return build_column(name, values, dtype)


def _to_scalar(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.number | np.bool_ | np.str_):
        value = value.tolist()
    return None if is_missing(value) else value


def convert_columns(columns: Iterable[tuple[object, Any]]) -> pl.DataFrame:
    """From pairs of a name and its cells: a polars or pandas series, or any sequence."""
    return pl.DataFrame([_convert_column(str(name), cells) for name, cells in columns])


def _convert_column(name: str, cells: Any) -> pl.Series:
    if isinstance(cells, pl.Series):
        return cells.alias(name)
    if isinstance(cells, str | bytes | Mapping) or not isinstance(cells, Iterable):
        return _infer_column(name, [cells])
    dtype = getattr(cells, "dtype", None)
    if hasattr(dtype, "pyarrow_dtype"):
        return pl.Series(name, cells)
    column = _infer_column(name, cells.tolist() if hasattr(cells, "tolist") else cells)
    if dtype is not None and getattr(dtype, "ordered", False) and column.dtype == pl.String:
        return column.cast(pl.Enum([replace_surrogates(str(each)) for each in dtype.categories]))
    return column


def convert_records(records: Sequence[Mapping[Any, Any]]) -> pl.DataFrame:
    names = dict.fromkeys(name for record in records for name in record)
    return convert_columns((name, [record.get(name) for record in records]) for name in names)


def parse_features(metadata: str | bytes | None) -> dict[str, Any]:
    """The features in the `huggingface` metadata of a Parquet file or an Arrow table."""
    try:
        return dict(json.loads(metadata or "{}")["info"]["features"])
    except (ValueError, KeyError, TypeError):
        return {}


def name_class_labels(rows: pl.DataFrame, features: Mapping[str, Any], source: str) -> pl.DataFrame:
    """Convert each `ClassLabel` column to an Enum of its names, with null for -1."""
    return rows.with_columns(_name_classes(each, features.get(each.name), source) for each in rows)


def _name_classes(column: pl.Series, feature: Any, source: str) -> pl.Series:
    is_list = isinstance(column.dtype, pl.List)
    if is_list and isinstance(feature, dict):
        feature = feature.get("feature")
    if not (isinstance(feature, dict) and feature.get("_type") == "ClassLabel"):
        return column
    indices = column.explode() if is_list else column
    if not (indices.dtype.is_numeric() and (names := list(map(str, feature.get("names") or ())))):
        return column
    known = pl.Series(range(UNLABELLED, len(names)), dtype=pl.Float64).implode()
    if len(unknown := indices.filter(~indices.cast(pl.Float64).fill_nan(None).is_in(known))):
        raise InputError(
            f"{source}: column {column.name!r} holds {unknown[0]}, but its ClassLabel has only "
            f"{len(names)} names. Correct the value, or cast the column to a plain integer."
        )
    dtype = pl.Enum(list(dict.fromkeys(names)))
    index = (pl.element() if is_list else pl.first()).cast(pl.Int64, strict=False)
    named = index.replace_strict(dict(enumerate(names)), default=None, return_dtype=dtype)
    return column.list.eval(named) if is_list else column.to_frame().select(named).to_series()
