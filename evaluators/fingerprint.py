"""Stable hashes: the names of judgments and artifacts, and the source of every split."""

import hashlib
import json

from pydantic_core import to_jsonable_python

_ENCODER = json.JSONEncoder(sort_keys=True, default=to_jsonable_python)


def fingerprint(*parts: object) -> str:
    """Hash JSON-like values, dataclasses and pydantic models to 32 hexadecimal digits."""
    return hashlib.sha256(_ENCODER.encode(parts).encode()).hexdigest()[:32]


def position(*parts: object) -> float:
    """Place a value in [0, 1), evenly, and at the same spot on every machine."""
    return int(fingerprint(*parts)[:13], 16) / 16**13
