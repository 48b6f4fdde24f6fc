"""Nested and mixed values, stored as JSON text so that no row takes on another row's schema."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import asdict, is_dataclass
from typing import Any

import polars as pl
from pydantic_core import from_json

# Arrow's canonical JSON type: each cell is one JSON document. It survives a Parquet round trip.
JSON = pl.Extension("arrow.json", pl.String)
# The same, for a column of integers and floats that Float64 holds exactly.
JSON_NUMBER = pl.Extension("arrow.json", pl.String, '{"type":"number"}')
# Below this magnitude, a whole float is written as an integer, as in RFC 8785.
MAX_WHOLE_FLOAT = 1e21

_WHOLE_FLOAT = re.compile(r"\.0\b|e\+")


def replace_surrogates(text: str) -> str:
    """Join surrogate pairs, and replace each lone surrogate with U+FFFD."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def reject_constant(name: str) -> None:
    raise ValueError(f"{name} is not a JSON value")


def parse_json(text: str) -> Any:
    """Parse strict JSON, with U+FFFD for each lone surrogate. Raises ValueError."""
    try:
        return from_json(text, allow_inf_nan=False)
    except (ValueError, TypeError):
        # Only the slower standard parser accepts lone surrogates.
        try:
            return json.loads(encode_json(json.loads(text, parse_constant=reject_constant)))
        except RecursionError:
            raise ValueError("nested too deeply") from None


def _to_builtin(value: Any) -> object:
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "model_dump"):
        return value.model_dump()
    if is_dataclass(value) and not isinstance(value, type):
        return asdict(value)
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)
    return None if is_missing(value) else str(value)


def is_missing(value: object) -> bool:
    """Whether `value` is None, NaN, or pandas' NA or NaT."""
    if isinstance(value, float):
        return value != value
    return value is None or type(value).__name__ in ("NAType", "NaTType")


_ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=_to_builtin)


def encode_json(value: object) -> str:
    """JSON has no NaN or infinity, so they become null."""
    try:
        text = _ENCODER.encode(value)
    except ValueError:
        finite = json.loads(json.dumps(value, default=_to_builtin), parse_constant=lambda _: None)
        text = _ENCODER.encode(finite)
    return replace_surrogates(text)


def normalize_float(number: float) -> float:
    return int(number) if number.is_integer() and abs(number) < MAX_WHOLE_FLOAT else number


def render_json(value: object) -> str:
    """The JSON text in a prompt. 1.0 is written as 1: a typed column cannot tell them apart."""
    if _WHOLE_FLOAT.search(text := encode_json(value)):
        return encode_json(json.loads(text, parse_float=lambda x: normalize_float(float(x))))
    return text


def is_json(dtype: object) -> bool:
    return isinstance(dtype, pl.BaseExtension) and dtype.ext_name() == JSON.ext_name()


def _decode_cell(text: str) -> Any:
    try:
        return parse_json(text)
    except ValueError:
        return text


def _build_decoder(dtype: object) -> Callable[[Any], Any] | None:
    """A function of a non-null value of `dtype`, or None if such values need no decoding."""
    if is_json(dtype):
        return _decode_cell
    if isinstance(dtype, pl.Struct):
        decoders = {field.name: _build_decoder(field.dtype) for field in dtype.fields}
        return lambda fields: {
            name: decode(value) if (decode := decoders[name]) else value
            for name, value in fields.items()
            if value is not None
        }
    if isinstance(dtype, pl.List | pl.Array) and (decode_item := _build_decoder(dtype.inner)):
        return lambda items: [None if item is None else decode_item(item) for item in items]
    return None


def decode_column(column: pl.Series) -> list[Any]:
    """The cells as Python values. A struct's null fields are dropped: they pad it to the keys of
    the other rows."""
    cells = column.to_list()
    if decode := _build_decoder(column.dtype):
        return [None if cell is None else decode(cell) for cell in cells]
    return cells


def _flatten_column(column: pl.Series) -> pl.Series:
    if column.dtype == JSON_NUMBER:
        return column.ext.storage().cast(pl.Float64)
    cells = [
        value if value is None or isinstance(value, str) else render_json(value)
        for value in decode_column(column)
    ]
    return pl.Series(column.name, cells, pl.String)


def flatten_json_columns(rows: pl.DataFrame, *, nested: bool = False) -> pl.DataFrame:
    """Convert JSON columns to Float64 if numeric, and otherwise to String: a string as it is, any
    other value as JSON text. With `nested`, convert list and struct columns too."""
    return rows.with_columns(
        _flatten_column(column)
        for column in rows
        if is_json(column.dtype) or (nested and column.dtype.is_nested())
    )


def encode_json_rows(rows: pl.DataFrame) -> list[str]:
    """One JSON object for each row, with nested and mixed values as they were read."""
    members = []
    for column in rows:
        if is_json(column.dtype) or column.dtype.is_nested() or column.dtype == pl.Binary:
            key = encode_json(column.name)
            members.append([f"{key}:{encode_json(value)}" for value in decode_column(column)])
        else:
            objects = column.to_frame().to_struct().struct.json_encode()
            members.append(objects.str.strip_prefix("{").str.strip_suffix("}").to_list())
    return ["{" + ",".join(row) + "}" for row in zip(*members, strict=True)]
