"""Decoding a cell that holds a list or an object, as JSON or as a Python repr."""

import ast
import re
import warnings

from rubricate.evaluators.json_values import encode_json, parse_json

_STRUCTURE_START = re.compile(r"\[\s*[\[{\"']|\{\s*[\"']")
_REPR_START = re.compile(r"(?:\[\s*)?\{\s*'")
# String literals come first, so that their content is never rewritten.
_NUMPY_SYNTAX = re.compile(
    r"""(?P<string>'(?:[^'\\]++|\\.)*+'|"(?:[^"\\]++|\\.)*+")"""
    r"|(?P<separator>(?<=\})\s+(?=\{))"
    r"|(?P<nan>\bnan\b)"
    r"|\barray(?=\()|\bnp\.\w+(?=\()|,\s*dtype=[\w'<]+"
)


def decode_cell(cell: str) -> object:
    """Return the list or dict that `cell` encodes, or None for any other text.

    pandas writes a list to CSV as its repr, and a list read from Arrow as a NumPy array's.
    """
    if not _STRUCTURE_START.match(cell):
        return None
    try:
        if not _REPR_START.match(cell):
            return parse_json(cell)
        with warnings.catch_warnings(action="ignore"):
            value = ast.literal_eval(_NUMPY_SYNTAX.sub(_replace_numpy_syntax, cell))
        return parse_json(encode_json(value))
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return None


def _replace_numpy_syntax(match: re.Match[str]) -> str:
    return {"string": match[0], "separator": ",", "nan": "None"}.get(match.lastgroup or "", "")
