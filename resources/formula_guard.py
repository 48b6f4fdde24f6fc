"""Escaping the CSV cells that a spreadsheet would run as formulas, reversibly.

A user's own text may start with an apostrophe, so only an escape that is known to be ours is
removed. Scored files are recognised by their columns. In any other file that we write, a word
joiner (U+2060) follows the apostrophe.
"""

from collections.abc import Sequence

import polars as pl

FORMULA = r"\s*[=+\-@]"
SIGNED_NUMBER = r"^\s*[+-]?[\d.,]*([eE][+-]?\d+)?\s*$"
MARKED_APOSTROPHE = "'\u2060"


def _has_score_columns(names: Sequence[str]) -> bool:
    return any(
        name.endswith("_missing") and f"{name.removesuffix('_missing')}_score" in names
        for name in names
    )


def _map_text(rows: pl.DataFrame, expression: pl.Expr) -> pl.DataFrame:
    """Apply `expression` to the String columns and to the column names."""
    names = pl.DataFrame({"name": rows.columns}, {"name": pl.String}).select(expression)
    mapped = rows.with_columns(expression)
    mapped.columns = names.to_series().to_list()
    return mapped


def escape_formulas(rows: pl.DataFrame) -> pl.DataFrame:
    """Escape the cells of String, Categorical and Enum columns, and the column names."""
    is_scored, text = _has_score_columns(rows.columns), pl.col(pl.String)
    # In a scored file, text that already looks escaped gets a second apostrophe.
    prefix, pattern = ("'", f"^'*{FORMULA}") if is_scored else (MARKED_APOSTROPHE, f"^{FORMULA}")
    is_unsafe = text.str.contains(pattern) & ~text.str.contains(SIGNED_NUMBER)
    rows = rows.with_columns((pl.selectors.categorical() | pl.selectors.enum()).cast(pl.String))
    return _map_text(rows, pl.when(is_unsafe).then(text.str.replace("^", prefix)).otherwise(text))


def unescape_formulas(rows: pl.DataFrame) -> pl.DataFrame:
    """The inverse of `escape_formulas`."""
    pattern = f"^{MARKED_APOSTROPHE}({FORMULA})"
    if _has_score_columns(rows.columns):
        pattern = f"^{MARKED_APOSTROPHE}?('*{FORMULA})"
    return _map_text(rows, pl.col(pl.String).str.replace(pattern, "$1"))
