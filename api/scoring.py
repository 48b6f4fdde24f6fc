"""Scoring rows with a rubric. This needs neither Dagster nor, with a server, torch."""

import gc
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any, Literal

import polars as pl

from rubricate.estimating import DryRun
from rubricate.evaluators.budget import Budget
from rubricate.evaluators.errors import InputError
from rubricate.evaluators.forecast import Forecast, forecast_scoring
from rubricate.evaluators.json_values import flatten_json_columns
from rubricate.evaluators.rubric import Rubric
from rubricate.evaluators.scoring import Scorer, with_scores
from rubricate.evaluators.table import Table
from rubricate.resources.cached_model import CachedModel
from rubricate.resources.home import Home, hold_home_lock
from rubricate.resources.model_changes import ModelChangedError
from rubricate.resources.readers import PART_ROWS, as_frame, is_frame, read_parts
from rubricate.resources.score_output import (
    get_incomplete_path,
    require_output_fits,
    write_scored_rows,
)
from rubricate.resources.settings import ModelChoice
from rubricate.resources.spending import Allowance
from rubricate.resources.versions import Versions
from rubricate.resources.writers import require_writable
from rubricate.terminal import agreed, showing_progress

# Frames and data sets have no type in common but this.
Rows = Iterable[Any] | pl.DataFrame
Data = str | Path | Rows


@hold_home_lock
def score(
    rubric: Rubric | str | Path,
    data: Data,
    *,
    out: str | Path | None = None,
    method: Literal["rubric", "cor"] = "rubric",
    explain: bool = False,
    prefix: str = "rubric",
    model: str | None = None,
    base_url: str | None = None,
    profile: str | None = None,
    budget: int | None = None,
    max_cost: float | None = None,
    quiet: bool = False,
) -> pl.DataFrame:
    """Return the rows in order, with `rubric_score`, `rubric_missing` and a column per criterion.

    `data` is a file, a polars or pandas frame, a Hugging Face data set, a list of rows, or a list
    of texts for a rubric with one input.
    A row that could not be judged has a null score, and the reason in `rubric_missing`. If so
    many are that `out` would lose its earlier scores, it is kept, and ModelError is raised.
    """
    models = ModelChoice.among({"model": model, "base_url": base_url, "profile": profile})
    scoring = Scoring(rubric, data, out, models, method, explain, prefix)
    parts = list(scoring.run(Allowance(budget, max_cost), quiet=quiet))
    if out:
        path, coverage = write_scored_rows(parts, Path(out), prefix)
        if path != Path(out):
            coverage.require_success(prefix, path, Path(out))
    return flatten_json_columns(pl.concat(parts))


def estimate_score(
    rubric: Rubric | str | Path,
    data: Data,
    *,
    method: Literal["rubric", "cor"] = "rubric",
    explain: bool = False,
    prefix: str = "rubric",
    **models: str | None,
) -> DryRun:
    """What `score` would use. No model is contacted."""
    choice = ModelChoice.parse(models, "The model's options")
    return Scoring(rubric, data, None, choice, method, explain, prefix).estimate()


class Scoring:
    """Holds one part of a file at a time. All of it is read once before anything is bought."""

    def __init__(
        self,
        rubric: Rubric | str | Path,
        data: Data,
        out: str | Path | None,
        models: ModelChoice,
        method: str = "rubric",
        explain: bool = False,
        prefix: str = "rubric",
    ) -> None:
        if out:
            require_writable(Path(out), rubric, data)
            require_writable(get_incomplete_path(Path(out)), rubric, data)
        self._home, self._prefix, self._count = Home(), prefix, 0
        self.blank_row_count = 0
        rubric = Versions(self._home).load(rubric)
        self.scorer = Scorer(rubric, method, explain)
        self._parts = (
            partial(read_parts, data, rubric.inputs)
            if isinstance(data, str | Path)
            else partial(as_table(data, rubric).parts, PART_ROWS)
        )
        for part in self._parts():
            for name in rubric.inputs:
                part.column(name)
            self.scorer.require_free(part, prefix)
            self._count += len(part.rows)
            self.blank_row_count += part.blank_row_count
            if out:
                require_output_fits(self.scorer, part, prefix, Path(out), self._count)
        self.spec = models.spec("judge", self._home.settings, rubric.judge)

    def forecast(self) -> Forecast:
        inputs = self.scorer.rubric.inputs
        each = [forecast_scoring(self.scorer, part.texts(inputs)) for part in self._parts()]
        return Forecast([work for part in each for work in part.work], each[0].prompt)

    def estimate(self) -> DryRun:
        return DryRun.of(self.forecast(), lambda _: self.spec)

    def run(self, allowance: Allowance, *, quiet: bool = False) -> Iterator[pl.DataFrame]:
        scorer, rubric = self.scorer, self.scorer.rubric
        allowance = agreed([self.spec], allowance, lambda: self.forecast().budget)
        backend = self._home.open(self.spec, allowance)
        if scorer.method == "rubric":
            rubric.require_judge(backend.identity)
        spent, done = Budget(allowance.planned(self.spec), backend.probe_tokens), 0

        def score_part(part: Table) -> pl.DataFrame:
            judge = CachedModel(backend, self._home.cache, spent, progress)
            return scorer.score(part.texts(rubric.inputs), judge, judge)

        with showing_progress(quiet) as progress:
            if self.blank_row_count:
                progress.note(f"Blank rows to skip: {self.blank_row_count:,}")
            for part in self._parts():
                if self._count > len(part.rows):
                    progress.step = f"from row {done + 1:,} of {self._count:,}"
                try:
                    scores = score_part(part)
                except ModelChangedError:
                    if scorer.method == "rubric":
                        rubric.require_judge(backend.identity)
                    if done:
                        raise
                    progress.note("The model has changed, so its cached answers are not used.")
                    scores = score_part(part)
                yield with_scores(part.rows, scores, self._prefix)
                done += len(scores)
                # The HTTP client leaves each request's text in a reference cycle, and the collector
                # runs by the count of objects, not by their bytes.
                gc.collect(1)
            progress.note(
                f"Bought {progress.judgments:,} judgments, for {progress.tokens:,} tokens"
            )


def as_table(data: Rows, rubric: Rubric) -> Table:
    if is_frame(data):
        return Table.of(as_frame(data))
    rows = [*data]
    if any(isinstance(row, Mapping) for row in rows):
        return Table.of(as_frame(rows))
    if not rows:
        return Table.of(pl.DataFrame(schema=dict.fromkeys(rubric.inputs, pl.String)))
    if len(rubric.inputs) > 1:
        raise InputError(f"This rubric reads {', '.join(rubric.inputs)}. Pass a dict for each row.")
    return Table.of(as_frame({rubric.inputs[0]: rows}))
