"""Slices of a data set, by the columns that a user names and by whether length can decide."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from rubricate.evaluators.dataset import Dataset
from rubricate.evaluators.metrics import Floats, Integers

MAX_VALUES = 12
MIN_CASES = 10
SIMILAR_LENGTH = 1.25


@dataclass(frozen=True)
class Slice:
    name: str
    rows: Integers


def response_lengths(dataset: Dataset) -> Floats:
    return np.array([len(text[-1][1]) for text in dataset.texts], dtype=float)


def slices(dataset: Dataset) -> list[Slice]:
    """Each column's commonest values, and the rest of them together."""
    columns = dataset.breakdowns
    if dataset.brief.kind == "preference":
        shorter, longer = np.sort(response_lengths(dataset).reshape(-1, 2)).T
        similar = np.repeat(longer <= SIMILAR_LENGTH * shorter, 2)
        columns = {"Lengths": np.where(similar, "similar", "different").tolist()} | columns
    found = []
    for column, cells in columns.items():
        common = sorted(value for value, _ in Counter(cells).most_common(MAX_VALUES))
        for value in common:
            rows = np.flatnonzero([cell == value for cell in cells])
            found.append(Slice(f"{column}: {value or '(empty)'}", rows))
        if others := [at for at, cell in enumerate(cells) if cell not in common]:
            found.append(Slice(f"{column}: (other values)", np.array(others)))
    return found
