"""Listing the unlabelled rows that are most worth labelling next."""

from itertools import islice
from pathlib import Path

import numpy as np
import polars as pl

from rubricate.estimating import DryRun
from rubricate.evaluators.errors import InputError
from rubricate.evaluators.json_values import flatten_json_columns
from rubricate.evaluators.matrix import complete_rows
from rubricate.evaluators.rubric import Rubric
from rubricate.evaluators.scoring import require_scored
from rubricate.evaluators.suggesting import find_entered_column, most_telling, unlabelled_cases
from rubricate.evaluators.table import Table
from rubricate.resources.home import Home, hold_home_lock
from rubricate.resources.readers import NoRowsError, read_table
from rubricate.resources.settings import ModelChoice
from rubricate.resources.spending import Allowance
from rubricate.resources.versions import Versions
from rubricate.resources.writers import require_representable, require_writable, write_table
from rubricate.scoring import Data, Scoring, as_table

# How many rows are judged for each one that is listed.
CHOICE = 5


@hold_home_lock
def suggest(
    rubric: Rubric | str | Path,
    data: Data,
    *,
    count: int = 50,
    label: str | None = None,
    out: str | Path | None = None,
    model: str | None = None,
    base_url: str | None = None,
    profile: str | None = None,
    budget: int | None = None,
    max_cost: float | None = None,
    quiet: bool = False,
) -> pl.DataFrame:
    """Return the `count` rows of `data` to label next, the most useful first.

    Rows whose `label` column is filled are passed over. The rubric's scores are left out, so that
    they sway no grader. An `out` in which graders have filled cells is refused.
    """
    if out:
        require_writable(Path(out), rubric, data)
    rubric = Versions(Home()).load(rubric)
    table, places, texts = _offered(rubric, data, count, label)
    if out:
        require_representable(table.take(places), Path(out), min(count, len(places)))
        _require_unlabelled(Path(out), rubric, table, places)
    models = ModelChoice.among({"model": model, "base_url": base_url, "profile": profile})
    scoring = Scoring(rubric, texts, None, models)
    scored = pl.concat(scoring.run(Allowance(budget, max_cost), quiet=quiet))
    answers = scored[:, -len(rubric.criteria) :].to_numpy().reshape(len(places), -1)
    if answers.shape[1] > len(rubric.criteria):
        answers = np.subtract(*np.hsplit(answers, 2))
    whole = complete_rows(answers)
    require_scored(int(whole.sum()), len(places), "rubric", "the output of `rubricate score`")
    rows = table.rows[np.array(places)[whole][most_telling(answers[whole], count)]]
    if out:
        # A grader may have saved the file in the meantime.
        _require_unlabelled(Path(out), rubric, table, places)
        write_table([rows], Path(out))
    return flatten_json_columns(rows)


def estimate_suggest(
    rubric: Rubric | str | Path,
    data: Data,
    *,
    count: int = 50,
    label: str | None = None,
    **models: str | None,
) -> DryRun:
    """What `suggest` would use. No model is contacted."""
    rubric = Versions(Home()).load(rubric)
    _, _, texts = _offered(rubric, data, count, label)
    return Scoring(rubric, texts, None, ModelChoice.parse(models, "The model's options")).estimate()


def _require_unlabelled(out: Path, rubric: Rubric, table: Table, indices: list[int]) -> None:
    """Raise InputError if `out` has cells that graders entered, or that cannot be checked."""
    if not (out.is_file() and out.stat().st_size):
        return
    remedy = "so it is not replaced. Choose another --out, or move the file away."
    try:
        earlier = read_table(out, rubric.inputs)
    except NoRowsError:
        return
    except InputError as error:
        raise InputError(f"{error} It may hold graders' labels, {remedy}") from None
    if (name := find_entered_column(rubric, earlier, table, indices)) is not None:
        raise InputError(f"Column {name!r} of {out} may hold graders' labels, {remedy}")


def _offered(
    rubric: Rubric, data: Data, count: int, label: str | None
) -> tuple[Table, list[int], list[dict[str, str]]]:
    """The table, the numbers of its rows to choose among, and their texts. A pair has two."""
    if count < 1:
        raise InputError("Ask for at least one row.")
    if rubric.training:
        raise InputError("A trained judge answers no single criterion. Name its original rubric.")
    table = (
        read_table(data, rubric.inputs) if isinstance(data, str | Path) else as_table(data, rubric)
    )
    cases = dict(islice(unlabelled_cases(rubric, table, label).items(), CHOICE * count))
    return table, [*cases], [dict(text) for case in cases.values() for text in case]
