"""Applying a rubric to texts, criterion by criterion, by Chain-of-Rule or by a trained judge."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from rubricate.evaluators.chain_of_rule import (
    chain_of_rule,
    explanation_request,
    rationale,
    rule_request,
)
from rubricate.evaluators.criterion import Criterion
from rubricate.evaluators.empty_inputs import get_empty_reason
from rubricate.evaluators.errors import InputError, ModelError
from rubricate.evaluators.fitting import apply_vetoes
from rubricate.evaluators.matrix import COVERAGE_FLOOR, require_paid, score_matrix, why_missing
from rubricate.evaluators.metrics import Floats
from rubricate.evaluators.models import Judge, Judgment, Model, Request, Writer
from rubricate.evaluators.prompts import Text
from rubricate.evaluators.ruae.judging import trained_request, trained_verdicts
from rubricate.evaluators.rubric import Rubric
from rubricate.evaluators.table import Table

TEXT_COLUMNS = ("missing", "rationale")
Columns = list[Floats | list[str | None]]


@dataclass(frozen=True)
class Scorer:
    rubric: Rubric
    method: str = "rubric"
    explain: bool = False
    # For a trained judge that an audit runs again.
    temperature: float = 0.0
    seed: int = 0

    def __post_init__(self) -> None:
        if self.method not in ("rubric", "cor"):
            raise InputError(f"There is no method {self.method!r}. Choose rubric or cor.")
        if self.method == "cor" and self.rubric.training:
            raise InputError("A trained judge has a prompt of its own. Leave out --method cor.")

    @property
    def in_one_prompt(self) -> bool:
        return self.method == "cor" or bool(self.rubric.training)

    @property
    def columns(self) -> list[str]:
        score, *others = self._answered
        return [score, *["label"] * bool(self.rubric.label_order), *others]

    @property
    def _answered(self) -> list[str]:
        if self.in_one_prompt:
            return ["score", "missing", "rationale"]
        names = ["score", "missing", *(["criteria_score"] if self.rubric.head else [])]
        for criterion in self.rubric.criteria:
            name = re.sub(r"\W+", "_", criterion.aspect.casefold()).strip("_") or "criterion"
            while name in (*names, *TEXT_COLUMNS, "label"):
                name += "_"
            names.append(name)
        return [*names, "rationale"] if self.explain else names

    def require_free(self, table: Table, prefix: str) -> None:
        if taken := [name for column in self.columns if table.has(name := f"{prefix}_{column}")]:
            raise InputError(
                f"{table.source} already has a column {taken[0]!r}. Choose another prefix."
            )

    def asks(self, texts: Sequence[Text]) -> tuple[Sequence[Criterion], list[Request]]:
        """The criteria that each text is judged on, and about what is asked in writing."""
        rubric = self.rubric
        vetoes = [criterion for criterion in rubric.criteria if criterion.veto]
        criteria = vetoes if self.in_one_prompt else rubric.judged_criteria
        ask = trained_request if rubric.training else rule_request
        writes = self.in_one_prompt or self.explain
        return criteria, [ask(rubric, text) for text in texts if writes]

    def score(self, texts: Sequence[Text], judge: Judge, writer: Writer) -> pl.DataFrame:
        """One row for each text, with `columns`. An empty judged input is not sent to the judge."""
        empty_reasons = pl.Series(map(get_empty_reason, texts), dtype=pl.String)
        blank = empty_reasons.is_not_null()
        filled = [texts[at] for at in (~blank).arg_true()]
        columns: Columns = [[] for _ in self._answered]
        if filled:
            columns = (self._by_rule if self.in_one_prompt else self._by_criteria)(
                filled, judge, writer
            )
        scored = pl.DataFrame(
            pl.Series(name, column, pl.String if name in TEXT_COLUMNS else pl.Float64)
            for name, column in zip(self._answered, columns, strict=True)
        )
        if order := self.rubric.label_order:
            low, high = self.rubric.scale
            step = (
                (pl.col("score").fill_nan(None) - low) / (high - low) * (len(order) - 1)
            ).round()
            words = step.cast(pl.Int64).replace_strict(
                dict(enumerate(order)), return_dtype=pl.String
            )
            scored = scored.with_columns(label=words).select(self.columns)
        places = ((~blank).cum_sum() - 1).set(blank, None)
        return scored.select(pl.all().gather(places)).with_columns(
            pl.col(pl.Float64).fill_nan(None).round(4),
            missing=pl.coalesce(empty_reasons, "missing"),
        )

    def totals(self, texts: Sequence[Text], model: Model) -> Floats:
        """The `score` column alone, with NaN for a missing one."""
        return self.score(texts, model, model)["score"].to_numpy()

    def _judge(
        self, texts: Sequence[Text], criteria: Sequence[Criterion], judge: Judge
    ) -> list[list[Judgment]]:
        judgments = judge.judge(self.rubric.frame, texts, criteria)
        require_paid(judgments)
        return judgments

    def _by_rule(self, texts: Sequence[Text], judge: Judge, writer: Writer) -> Columns:
        """A veto is asked by itself, since one prompt for all criteria is free to overlook it."""
        rubric = self.rubric
        verdicts = (
            trained_verdicts(rubric, texts, writer, self.temperature, self.seed)
            if rubric.training
            else chain_of_rule(rubric, texts, writer)
        )
        scores = np.array([verdict.score for verdict in verdicts], dtype=float)
        reasons = [verdict.missing for verdict in verdicts]
        if vetoes := [criterion for criterion in rubric.criteria if criterion.veto]:
            judgments = self._judge(texts, vetoes, judge)
            matrix = score_matrix(judgments, rubric.score)
            scores = apply_vetoes(scores, vetoes, matrix, rubric.scale[0])
            reasons = [r or why_missing(row) for r, row in zip(reasons, judgments, strict=True)]
        scores[[reason is not None for reason in reasons]] = np.nan
        return [scores, reasons, [verdict.rationale or None for verdict in verdicts]]

    def _by_criteria(self, texts: Sequence[Text], judge: Judge, writer: Writer) -> Columns:
        rubric = self.rubric
        judgments = self._judge(texts, rubric.judged_criteria, judge)
        matrix = rubric.build_matrix(judgments)
        scores = rubric.combine(matrix)
        columns: Columns = [
            scores,
            list(map(why_missing, judgments)),
            *([rubric.without_head().combine(matrix)] if rubric.head else []),
            *(c.on_own_scale(matrix[:, index]) for index, c in enumerate(rubric.criteria)),
        ]
        if self.explain:
            scored = np.flatnonzero(~np.isnan(scores)).tolist()
            replies = writer.write(
                [explanation_request(rubric, texts[at], scores[at]) for at in scored]
            )
            reasons = dict(zip(scored, map(rationale, replies), strict=True))
            columns.append([reasons.get(at) or None for at in range(len(texts))])
        return columns


def with_scores(rows: pl.DataFrame, scores: pl.DataFrame, prefix: str) -> pl.DataFrame:
    return rows.hstack(scores.select(pl.all().name.prefix(f"{prefix}_")))


def require_scored(scored: int, rows: int, prefix: str, out: object) -> None:
    if scored < COVERAGE_FLOOR * rows:
        raise ModelError(
            f"Under {COVERAGE_FLOOR:.0%} of the rows were scored. See {prefix}_missing in {out}."
        )
