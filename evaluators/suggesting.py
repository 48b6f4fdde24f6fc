"""Which unlabelled rows would teach a rubric most."""

from collections.abc import Sequence
from itertools import chain, zip_longest

import numpy as np

from rubricate.evaluators.dataset import mark
from rubricate.evaluators.empty_inputs import has_empty_response
from rubricate.evaluators.errors import InputError
from rubricate.evaluators.fingerprint import position
from rubricate.evaluators.fitting import MIN_SPREAD
from rubricate.evaluators.metrics import Floats
from rubricate.evaluators.pairs import read_pairs
from rubricate.evaluators.prompts import Text
from rubricate.evaluators.rubric import Rubric
from rubricate.evaluators.table import Table
from rubricate.evaluators.task import Task

UNDECIDED = ("response_a", "response_b")


def unlabelled_cases(rubric: Rubric, table: Table, label: str | None) -> dict[int, list[Text]]:
    """By row, in hash order: each text or pair once, unless the rubric was fitted to it."""
    cases = _pairs(rubric, table) or [[text] for text in table.texts(rubric.inputs)]
    labels = table.strings(label) if label else [""] * len(cases)
    labelled = {tuple(case) for case, cell in zip(cases, labels, strict=True) if cell}
    fitted, first_rows = set(rubric.fitted_to.split()), dict[tuple[Text, ...], int]()
    for row, case in enumerate(cases):
        is_new = not fitted.issuperset(mark([cell for _, cell in text]) for text in case)
        if is_new and tuple(case) not in labelled and not any(map(has_empty_response, case)):
            first_rows.setdefault(tuple(case), row)
    if not first_rows:
        raise InputError(f"{table.source} has no text without a label. Add some new rows.")
    return {first_rows[case]: [*case] for case in sorted(first_rows, key=position)}


def _pairs(rubric: Rubric, table: Table) -> list[list[Text]]:
    *context, response = rubric.inputs
    if table.has(response) or not all(map(table.has, UNDECIDED)):
        return []
    first, second = UNDECIDED
    task = Task(
        name="pairs", data="", rubric="given", inputs=context, chosen=first, rejected=second
    )
    return [[pair.first, pair.second] for pair in read_pairs(task, table, response)]


def find_entered_column(
    rubric: Rubric, earlier: Table, table: Table, indices: Sequence[int]
) -> str | None:
    """A column of the `earlier` suggestions with a filled cell that is empty or absent in `table`.

    A row that `table` lacks is compared with its unlabelled rows, which are at `indices`.
    """
    names = [name for name in (*rubric.inputs, *UNDECIDED) if table.has(name) and earlier.has(name)]
    # Of the copies of a text, an unlabelled one was suggested.
    index_of = {text: index for index, text in enumerate(table.texts(names))}
    index_of |= dict(zip(table.take(indices).texts(names), indices, strict=False))
    matches = [index_of.get(text) for text in earlier.texts(names)] or [None] * len(earlier.rows)
    for name in earlier.rows.columns:
        originals = table.strings(name) if table.has(name) else [""] * len(table.rows)
        is_ever_filled = any(originals[index] for index in indices)
        for cell, match in zip(earlier.strings(name), matches, strict=True):
            # NaN is an empty cell, which only Parquet reads back as one.
            was_filled = is_ever_filled if match is None else originals[match]
            if cell not in ("", "NaN") and not was_filled:
                return name
    return None


def most_telling(answers: Floats, count: int) -> list[int]:
    """One row of `answers` from each cluster of like ones, the largest clusters first."""
    from sklearn.cluster import KMeans

    columns = (answers - answers.mean(axis=0)) / np.maximum(answers.std(axis=0), MIN_SPREAD)
    kinds = min(count, len(np.unique(columns, axis=0)))
    clusters = KMeans(kinds, n_init=3, random_state=0).fit(columns)
    apart = np.linalg.norm(columns - clusters.cluster_centers_[clusters.labels_], axis=1)
    members = (np.flatnonzero(clusters.labels_ == at) for at in range(kinds))
    lanes = sorted(
        (rows[apart[rows].argsort()].tolist() for rows in members), key=len, reverse=True
    )
    return [row for row in chain(*zip_longest(*lanes)) if row is not None][:count]
