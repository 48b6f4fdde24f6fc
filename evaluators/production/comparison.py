"""A rubric against the one in production and against a constant, on held-out rows."""

from dataclasses import dataclass, replace

import numpy as np

from rubricate.evaluators import baselines
from rubricate.evaluators.bootstrap import REMEDIES, Estimate
from rubricate.evaluators.breakdown import MIN_CASES
from rubricate.evaluators.dataset import Dataset
from rubricate.evaluators.empty_inputs import has_empty_response
from rubricate.evaluators.errors import InputError, ModelError
from rubricate.evaluators.evaluation import CONSTANT, Result, compare
from rubricate.evaluators.matrix import COVERAGE_FLOOR
from rubricate.evaluators.metrics import METRICS, Floats
from rubricate.evaluators.models import Model
from rubricate.evaluators.production.scales import get_score_range
from rubricate.evaluators.rubric import Rubric
from rubricate.evaluators.schema import Scale
from rubricate.evaluators.scoring import Scorer
from rubricate.evaluators.task import MetricName, Task

# A new rubric that trails still passes if it cannot be worse by more than this share.
NO_WORSE = 0.05
NO_PRODUCTION_RUBRIC = "no rubric is in production yet"


@dataclass(frozen=True)
class Comparison:
    """`lead` is the new rubric's paired gain over the old. `unmeasured` says why there is none.

    `constant` is the result of the best constant score, with the new rubric's lead over it.
    """

    metric: MetricName
    rows: int = 0
    new: Estimate | None = None
    old: Estimate | None = None
    lead: Estimate | None = None
    unmeasured: str | None = None
    constant: Result | None = None

    @property
    def passed(self) -> bool:
        """Beating a useless rubric is not enough, so every promotion must beat the constant."""
        is_first = self.unmeasured == NO_PRODUCTION_RUBRIC
        return self.beats_constant and (is_first or self._is_no_worse)

    @property
    def beats_constant(self) -> bool:
        return self.constant is not None and self.constant.standing == "ahead"

    @property
    def verdict(self) -> str:
        return " ".join(filter(None, [self._describe_lead(), self._describe_constant()]))

    @property
    def _is_no_worse(self) -> bool:
        if not (self.lead and self.old) or self.lead.undecidable:
            return False
        return self.lead.value >= 0 or self.lead.low > -NO_WORSE * abs(self.old.value)

    def _describe_lead(self) -> str:
        title = METRICS[self.metric].title
        if not self.lead or self.lead.undecidable:
            reason = f"{self.lead.undecidable} to tell" if self.lead else self.unmeasured
            own = f" Its own {title} is {self.new}." if self.new else ""
            return f"Not compared: {reason}.{own}"
        standing = "not clearly different" if self._is_no_worse else "possibly worse"
        if self.lead.low > 0 or self.lead.high < 0:
            standing = "better" if self.lead.low > 0 else "worse"
        return (
            f"The new rubric is {standing}: {title} {self.new} against {self.old}, a lead of "
            f"{self.lead:+z.3f} on {self.rows} held-out cases."
        )

    def _describe_constant(self) -> str | None:
        if not self.constant:
            return None
        if not (lead := self.constant.lead):
            return "Its lead over a constant score is undefined on these rows."
        if lead.undecidable:
            cause = f"There are {lead.undecidable} to tell whether it beats a constant score."
            return f"{cause} {REMEDIES[lead.undecidable]}."
        standing = "It beats" if self.beats_constant else "It is not clearly better than"
        return f"{standing} a constant score, with a lead of {lead:+z.3f}."


def covered_scores(
    rubric: Rubric, rows: Dataset, judge: Model, score_range: Scale | None = None
) -> Floats:
    """Mapped onto `score_range`, by default the rows' scale, with NaN for the few missing ones."""
    scored = Scorer(rubric).score(rows.texts, judge, judge)
    scorable_count = sum(not has_empty_response(text) for text in rows.texts)
    if (count := scored["score"].count()) < COVERAGE_FLOOR * scorable_count:
        raise ModelError(
            f"The judge scored only {count} of {scorable_count} rows, mostly because "
            f"{scored['missing'].drop_nulls().mode()[0]}. At least {COVERAGE_FLOOR:.0%} are needed."
        )
    scores: Floats = scored["score"].to_numpy()
    return np.interp(scores, rubric.scale, score_range or rows.brief.scale)


def compare_rubrics(
    new: tuple[Rubric, Model], old: tuple[Rubric, Model] | None, data: Dataset, task: Task
) -> Comparison:
    """With the constant on the rows that `new` was not fitted to, and with `old` on those that
    neither was fitted to."""
    metric, (rubric, judge) = data.brief.metric, new
    if data.brief.kind == "unlabelled":
        return Comparison(metric, unmeasured="the rows have no labels")
    rows = data.without(rubric.fitted_to)
    if rows.size < MIN_CASES:
        return Comparison(metric, unmeasured=f"only {rows.size} {rows.brief.unit} are new to it")
    scores = covered_scores(rubric, rows, judge, get_score_range(rubric, data, task))
    methods = {"new": scores, CONSTANT: baselines.constant(rows, rows)}
    new_result, constant = compare(
        methods, rows, rows.scored_rows(scores), task.seed, headline=True
    )
    alone = Comparison(metric, new_result.rows, new_result.figures[metric], constant=constant)
    paired = _compare_with_old(new, old, data, task) if old else NO_PRODUCTION_RUBRIC
    if isinstance(paired, str):
        return replace(alone, unmeasured=paired)
    return replace(paired, constant=constant)


def _compare_with_old(
    new: tuple[Rubric, Model], old: tuple[Rubric, Model], data: Dataset, task: Task
) -> Comparison | str:
    """Return the reason if they cannot be compared. The old judge may be gone, and leave gaps."""
    metric, (rubric, judge), (old_rubric, old_judge) = data.brief.metric, new, old
    if old_rubric.inputs != rubric.inputs:
        return "the two rubrics read different inputs"
    if old_rubric.belongs_to_judge and old_rubric.is_edited:
        return "the old rubric was edited after it was fitted"
    try:
        old_range = get_score_range(old_rubric, data, task)
    except InputError:
        return f"the labels do not match the old rubric's scale {list(old_rubric.scale)}"
    rows = data.without(f"{rubric.fitted_to} {old_rubric.fitted_to}")
    if rows.size < MIN_CASES:
        return f"only {rows.size} {rows.brief.unit} are new to both"
    old_scores = Scorer(old_rubric).totals(rows.texts, old_judge)
    methods = {
        "new": covered_scores(rubric, rows, judge, get_score_range(rubric, data, task)),
        "old": np.interp(old_scores, old_rubric.scale, old_range),
    }
    both = rows.scored_rows(np.column_stack(list(methods.values())))
    if len(both) < MIN_CASES * rows.brief.texts_per_case:
        return "the old rubric's judge is gone, and had scored too few of these rows"
    new_result, old_result = compare(methods, rows, both, task.seed, headline=True)
    undefined = None if old_result.lead else "the metric is undefined on these rows"
    figures = new_result.figures[metric], old_result.figures[metric]
    return Comparison(metric, new_result.rows, *figures, old_result.lead, undefined)
