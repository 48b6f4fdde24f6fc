"""The baseline that a promotion records, and a re-audit against it.

Scored rows are kept as frames with the columns `label`, `group` and `score`, and no text.
"""

from dataclasses import dataclass, replace
from datetime import datetime

import polars as pl

from rubricate.evaluators.dataset import Dataset
from rubricate.evaluators.metrics import Floats
from rubricate.evaluators.models import Model
from rubricate.evaluators.production.comparison import covered_scores
from rubricate.evaluators.production.drift import CHECKS, Check, Drift, Finding, Reference, Sample
from rubricate.evaluators.rubric import Rubric
from rubricate.evaluators.schema import Scale

NO_ROWS = pl.DataFrame(schema={"label": pl.Float64, "group": pl.String, "score": pl.Float64})


@dataclass(frozen=True)
class NewData:
    """Rows that no earlier re-audit has read; or, for each kind, why there are none to use."""

    texts: Dataset | str
    labelled: Dataset | str

    @property
    def reasons(self) -> dict[Check, str]:
        kinds: dict[Check, Dataset | str] = {
            "score_drift": self.texts,
            "agreement_drift": self.labelled,
        }
        return {check: rows for check, rows in kinds.items() if isinstance(rows, str)}


@dataclass(frozen=True)
class Recent:
    """The latest new rows, as re-audits scored them. A finding stands until newer rows undo it."""

    texts: pl.DataFrame
    labelled: pl.DataFrame


@dataclass(frozen=True)
class Reaudit:
    """`unmeasured` says why a check had no new rows."""

    number: int
    at: datetime
    promotion: int
    version: str
    judge_changed: bool
    findings: list[Finding]
    unmeasured: dict[Check, str]

    def regressions(self, check: Check | None = None) -> list[str]:
        found = [str(f) for f in self.findings if f.regressed and check in (None, f.check)]
        if self.judge_changed and check in (None, "judge_drift"):
            return ["The model behind the judge's name has changed", *found]
        return found

    @property
    def checks(self) -> dict[Check, bool]:
        """Whether each check that was made passed."""
        made = {finding.check for finding in self.findings} | {"judge_drift"}
        return {check: not self.regressions(check) for check in CHECKS if check in made}

    @property
    def verdict(self) -> str:
        found = self.regressions()
        return f"Regressed. {'. '.join(found)}." if found else "No drift was found."


def scored_frame(
    rubric: Rubric, rows: Dataset, judge: Model, score_range: Scale | None = None
) -> pl.DataFrame:
    scores = covered_scores(rubric, rows, judge, score_range)
    return rows.rows.select("label", "group", score=scores)[rows.scored_rows(scores)]


def two_passes(
    rubric: Rubric, rows: Dataset, judge: Model, again: Model, score_range: Scale | None = None
) -> pl.DataFrame:
    """`again` must share no answers with `judge`, unless the judge cannot vary."""
    first, second = (covered_scores(rubric, rows, model, score_range) for model in (judge, again))
    return pl.DataFrame({"score": first, "repeated": second})


@dataclass(frozen=True)
class Baseline:
    """The reference set with its `two_passes`, and the scored texts that new ones are held to."""

    rubric: Rubric
    reference: Dataset
    passes: pl.DataFrame
    usual: pl.DataFrame
    tolerance: float
    score_range: Scale | None = None

    def judge_has_drifted(self, judge: Model) -> bool:
        return any(finding.regressed for finding in self._drift.of_judge(self._rescored(judge)))

    def findings(self, judge: Model, recent: Recent) -> list[Finding]:
        fixed, drift = self._rescored(judge), self._drift
        findings = list(drift.of_judge(fixed))
        if len(recent.texts):
            findings += drift.of_scores(self._sample(self.usual), self._sample(recent.texts))
        if self.reference.brief.kind != "unlabelled":
            findings += drift.of_agreement(fixed)
            if len(recent.labelled):
                findings += drift.of_new_labels(fixed.then, self._sample(recent.labelled))
        return findings

    def with_new(self, recent: Recent, new: NewData, judge: Model, most: int) -> Recent:
        """`most` is in pairs, for a task of pairs."""

        def latest(earlier: pl.DataFrame, rows: Dataset | str) -> pl.DataFrame:
            if isinstance(rows, str):
                return earlier
            scored = pl.concat([earlier, scored_frame(self.rubric, rows, judge, self.score_range)])
            return scored.tail(most * self.reference.brief.texts_per_case)

        return Recent(latest(recent.texts, new.texts), latest(recent.labelled, new.labelled))

    @property
    def _drift(self) -> Drift:
        return Drift(self.reference.brief, self.tolerance)

    def _sample(self, scored: pl.DataFrame) -> Sample:
        return Sample(replace(self.reference, rows=scored).labels, scored["score"].to_numpy())

    def _rescored(self, judge: Model) -> Reference:
        now = covered_scores(self.rubric, self.reference, judge, self.score_range)
        scores: Floats = self.passes.with_columns(now=now).to_numpy()
        rows = self.reference.scored_rows(scores)
        then = Sample(self.reference.labels, scores[:, 0]).take(rows)
        return Reference(then, scores[rows, 1], scores[rows, 2])
