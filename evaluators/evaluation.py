"""The one use of the test split: a rubric's figures, beside every baseline on the same rows."""

from bisect import bisect_right
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import accumulate, takewhile

import numpy as np
import polars as pl

from rubricate.evaluators import baselines
from rubricate.evaluators.bootstrap import (
    REMEDIES,
    TOO_FEW_GROUPS,
    Estimate,
    describe_shared_context,
    estimate_lead,
    resample,
)
from rubricate.evaluators.breakdown import MIN_CASES, slices
from rubricate.evaluators.budget import RAISE_IT, Budget
from rubricate.evaluators.ceiling import Ceiling, ceiling
from rubricate.evaluators.criterion import Criterion
from rubricate.evaluators.dataset import MIN_ROWS, Dataset
from rubricate.evaluators.distillation import BASELINE_COLUMN, Tree, columns_of
from rubricate.evaluators.errors import BudgetError
from rubricate.evaluators.head.explanation import measure_explained_share
from rubricate.evaluators.head.readout import Readout, StatesCriterion
from rubricate.evaluators.head.regression import TrainingStates, stack_states
from rubricate.evaluators.incumbent import INCUMBENT, incumbent_scores
from rubricate.evaluators.learning_curve import LearningCurve, learning_curve
from rubricate.evaluators.matrix import is_covered, require_coverage, score_matrix
from rubricate.evaluators.metrics import METRICS, REPORTED, Floats, Integers
from rubricate.evaluators.models import OVER_BUDGET, Judge, Judgment, Model
from rubricate.evaluators.preflight import incumbent_tokens
from rubricate.evaluators.prompts import Frame
from rubricate.evaluators.replicates import Replicates
from rubricate.evaluators.rubric import Rubric
from rubricate.evaluators.task import Incumbent, MetricName, Task

RUBRIC = "Rubric"
CRITERIA_ALONE = "Criteria alone"
HEAD_ALONE = "Head alone"
# Parts of the rubric, which `head_summary` compares it with instead of the verdict.
COMPONENTS = (CRITERIA_ALONE, HEAD_ALONE)
ORIGINAL = "Your rubric, calibrated"
CALIBRATED = "No rubric, calibrated"
RAW = "No rubric, raw"
TF_IDF = "TF-IDF"
LENGTH = "Text length"
CONSTANT = "Constant"
TRAINED = "Trained judge"
WARMED = "After warm-up"
BASE = "Base model"
CHAIN_OF_RULE = "Chain-of-Rule"
IN_A_SENTENCE = {
    RUBRIC: "the rubric",
    ORIGINAL: "your own rubric, once calibrated",
    TRAINED: "the trained judge",
    WARMED: "it was after the warm-up",
    BASE: "the base model",
    CHAIN_OF_RULE: "Chain-of-Rule",
    CALIBRATED: "the calibrated judge without a rubric",
    RAW: "the raw judge without a rubric",
    TF_IDF: "TF-IDF",
    LENGTH: "text length",
    INCUMBENT: "the incumbent",
}


@dataclass(frozen=True)
class Result:
    """One method's figures. `lead` is the first one's paired gain over it on the task's metric."""

    method: str
    figures: dict[MetricName, Estimate | None]
    lead: Estimate | None
    rows: int

    @property
    def standing(self) -> str:
        """How the first method stands against this method, beyond the noise of the test rows."""
        if self.rows < MIN_CASES:
            return "not measured"
        if self.lead and self.lead.undecidable:
            return "undecidable"
        if self.lead and self.lead.low > 0:
            return "ahead"
        return "behind" if self.lead and self.lead.high < 0 else "level"


@dataclass(frozen=True)
class Evaluation:
    """`results` starts with the subject's. `labels` and `scores` are those of the rows measured."""

    metric: MetricName
    results: list[Result]
    labels: list[float]
    scores: list[float]
    coverage: float
    rows_over_budget: int
    breakdown: dict[str, list[Result]]
    # The same rows' scores from the judge without a rubric.
    unguided: list[float] = field(default_factory=list)
    learning_curve: LearningCurve | None = None
    ceiling: Ceiling | None = None
    # With a head: the share of the score's variance that the criteria's own score explains.
    explained_share: float | None = None
    # Names the input, if any, whose shared values leave too few groups for an interval.
    shared_context: str | None = None

    @property
    def rows(self) -> int:
        """In pairs, for a task of pairs."""
        return self.results[0].rows

    @property
    def unit(self) -> str:
        return "pairs" if METRICS[self.metric].pairwise else "rows"

    @property
    def headline(self) -> Estimate | None:
        return self.results[0].figures[self.metric]

    def methods(self, standing: str) -> list[str]:
        return [result.method for result in self._baselines if result.standing == standing]

    @property
    def _baselines(self) -> list[Result]:
        return [result for result in self.results[1:] if result.method not in COMPONENTS]

    @property
    def head_summary(self) -> str | None:
        """What scores a text, where a regression head was tried."""
        results = {result.method: result for result in self.results}
        if HEAD_ALONE not in results:
            return None
        if self.explained_share is None:
            return "The criteria alone give the score: a regression head gained too little."
        criteria, head = (results[method].figures[self.metric] for method in COMPONENTS)
        return (
            "The score combines the criteria with a regression head on the judge's hidden states. "
            f"The criteria explain {self.explained_share:.0%} of its variance. "
            f"{METRICS[self.metric].title} is {criteria or 'undefined'} for the criteria alone, "
            f"and {head or 'undefined'} for the head alone."
        )

    @property
    def beats_every_baseline(self) -> bool:
        return all(result.standing in ("ahead", "not measured") for result in self._baselines)

    @property
    def verdict(self) -> str:
        ahead, level, behind = map(self.methods, ("ahead", "level", "behind"))
        ours = IN_A_SENTENCE[self.results[0].method]
        lead = next((result.lead for result in self.results if result.method == CONSTANT), None)
        if lead and (reason := lead.undecidable):
            cause = self.shared_context if reason == TOO_FEW_GROUPS else None
            advice = ". ".join(filter(None, (cause, REMEDIES[reason])))
            return f"Undecidable: {reason} to tell how good {ours} is. {advice}."
        if CONSTANT not in ahead:
            return f"No signal: {ours} is not clearly better than giving every text one score."
        ours = ours.capitalize()
        if behind:
            return f"{ours} is worse than {_listed(behind, 'and')}."
        if level:
            return f"{ours} is not clearly better than {_listed(level, 'or')}."
        if undecidable := self.methods("undecidable"):
            return f"{ours} could not be compared with {_listed(undecidable, 'or')}."
        if few := self.methods("not measured"):
            others = _listed(few, "and")
            others = others[0].upper() + others[1:]
            return f"{ours} beats every baseline. {others} scored too few rows to compare."
        return f"{ours} beats every baseline."


def _listed(methods: list[str], joint: str) -> str:
    *others, last = (IN_A_SENTENCE[method] for method in methods)
    return f"{', '.join(others)} {joint} {last}" if others else last


def evaluate(
    rubric: Rubric,
    dataset: Dataset,
    task: Task,
    tree: Tree,
    on_train: pl.DataFrame,
    judge: Model,
    budget: Budget,
    states: TrainingStates | None = None,
) -> Evaluation:
    """`states` are given wherever a head was tried, also if the rubric did not take it."""
    train, whole_test = dataset.only("train"), dataset.only("test")
    original, width = _measurable_original(tree, on_train), len(rubric.criteria)
    criteria = [
        *rubric.criteria,
        *(original.criteria if original else ()),
        Criterion.plain(rubric.scale),
    ]
    riders = [StatesCriterion.for_scale(rubric.scale)] if states or rubric.head else []
    test, answered = judge_within_budget(
        whole_test, rubric.frame, [*criteria, *riders], judge, budget, task.incumbent
    )
    require_coverage(answered)
    judgments = [row[: len(criteria)] for row in answered]

    matrix, plain = score_matrix(judgments, rubric.score), on_train[BASELINE_COLUMN].to_numpy()
    methods = {RUBRIC: rubric.without_head().combine(matrix[:, :width])}
    explained_share = None
    if rubric.head:
        readouts = _read_states(rubric.head.readout, answered)
        combined = rubric.combine(np.column_stack([matrix[:, :width], readouts]))
        explained_share = measure_explained_share(test, combined, methods[RUBRIC])
        methods = {RUBRIC: combined, CRITERIA_ALONE: methods[RUBRIC]}
    if states:
        regression = states.fit()
        held_out = np.array(regression.held_out_scores, dtype=float)
        readouts = _read_states(regression.readout, answered)
        is_ordered = train.brief.kind == "preference"
        methods[HEAD_ALONE] = (
            readouts if is_ordered else baselines.calibrated(states.train, held_out, readouts)
        )
    if original:
        parts = columns_of(on_train, original.criteria), matrix[:, width:-1]
        methods[ORIGINAL] = baselines.recalibrated(train, *map(original.combine, parts))
    methods |= no_rubric_scores(train, plain, [row[-1:] for row in judgments])
    methods |= simple_scores(train, test)
    covered = test.scored_rows(np.column_stack(list(methods.values())))
    if task.incumbent:
        methods[INCUMBENT] = incumbent_scores(task.incumbent, test, judge)

    sliced = {part.name: np.intersect1d(part.rows, covered) for part in slices(test)}
    shown = {m: methods[m] for m in (RUBRIC, CALIBRATED, LENGTH, INCUMBENT) if m in methods}
    results = compare(methods, test, covered, task.seed)
    curve = learning_curve(train, tree, on_train, states if rubric.head else None)
    headline = results[0].figures[dataset.brief.metric]
    if curve and (not headline or headline.undecidable):
        curve = replace(curve, lacks_test_rows=True)
    return Evaluation(
        metric=dataset.brief.metric,
        results=results,
        labels=test.labels.values[covered].tolist(),
        scores=methods[RUBRIC][covered].tolist(),
        coverage=len(covered) / len(test.rows),
        rows_over_budget=whole_test.size - test.size,
        breakdown={
            name: compare(shown, test, rows, task.seed, headline=True)
            for name, rows in sliced.items()
        },
        unguided=methods[RAW][covered].tolist(),
        learning_curve=curve,
        ceiling=ceiling(test, task.seed),
        explained_share=explained_share,
        shared_context=describe_shared_context(test.texts),
    )


def _read_states(readout: Readout, judgments: list[list[Judgment]]) -> Floats:
    """The readout for each row, whose last judgment holds its states."""
    return readout.predict(stack_states([row[-1] for row in judgments]))


def _measurable_original(tree: Tree, on_train: pl.DataFrame) -> Rubric | None:
    """The rubric that was improved, unless the search could not judge all of it."""
    if not tree.original:
        return None
    ids = [criterion.id for criterion in tree.original.criteria]
    is_judged = all(id_ in on_train and is_covered(on_train[id_].to_numpy()) for id_ in ids)
    return tree.original if is_judged else None


def no_rubric_scores(
    train: Dataset, on_train: Floats, on_test: list[list[Judgment]]
) -> dict[str, Floats]:
    """From the judge's answers to the plain criterion."""
    return {
        CALIBRATED: baselines.calibrated(train, on_train, score_matrix(on_test, "expected")[:, 0]),
        RAW: np.interp(score_matrix(on_test, "top")[:, 0], (0, 1), train.brief.scale),
    }


def simple_scores(train: Dataset, test: Dataset) -> dict[str, Floats]:
    return {
        TF_IDF: baselines.tf_idf(train, test),
        LENGTH: baselines.text_length(train, test),
        CONSTANT: baselines.constant(train, test),
    }


def compare(
    methods: dict[str, Floats], test: Dataset, rows: Integers, seed: int, *, headline: bool = False
) -> list[Result]:
    """Each method on those of `rows` that it scored, and the first one's lead where both did.

    A `headline` comparison has the task's metric alone.
    """
    metric, width, first = test.brief.metric, test.brief.texts_per_case, next(iter(methods))
    names = list(dict.fromkeys([metric, *(() if headline else REPORTED[test.brief.kind])]))
    labels = test.labels
    scored = {m: set(rows.tolist()) & set(test.scored_rows(s).tolist()) for m, s in methods.items()}

    @cache
    def draws(method: str, name: MetricName, among: frozenset[int]) -> Replicates:
        own = np.array(sorted(among))
        replicates = resample(labels.take(own), name, methods[method][own], seed)
        # A constant agrees with the labels exactly at chance, whichever rows are drawn.
        is_exact = method == CONSTANT and not (
            METRICS[name].is_error or METRICS[name].within_groups
        )
        return replicates.as_exact() if is_exact else replicates

    results = []
    for method in methods:
        own, both = frozenset(scored[method]), frozenset(scored[method] & scored[first])
        figures: dict[MetricName, Estimate | None] = dict.fromkeys(names)
        lead = None
        if len(own) >= width * MIN_CASES:
            figures = {name: Estimate.of(draws(method, name, own)) for name in names}
        if method != first and len(both) >= width * MIN_CASES:
            lead = estimate_lead(metric, draws(first, metric, both), draws(method, metric, both))
        results.append(Result(method, figures, lead, len(own) // width))
    return results


def judge_within_budget(
    test: Dataset,
    frame: Frame,
    criteria: list[Criterion],
    judge: Judge,
    budget: Budget,
    incumbent: Incumbent | None = None,
) -> tuple[Dataset, list[list[Judgment]]]:
    """The first test rows that the budget pays for. They are in hash order, so a fair sample."""
    texts = test.texts
    if budget.limit:
        prices = (
            judge.price(frame, [text], criteria) + incumbent_tokens(incumbent, text)
            for text in texts
        )
        totals = list(accumulate(prices))
        texts = texts[: bisect_right(totals, budget.left)]
    judgments = judge.judge(frame, texts, criteria)
    # A server may charge more than was planned.
    paid = list(takewhile(lambda row: all(j.missing != OVER_BUDGET for j in row), judgments))
    test = test.head(len(paid))
    if test.size < MIN_ROWS["test"]:
        raise BudgetError(
            f"What is left of the budget covers {test.size} test {test.brief.unit}. {RAISE_IT}"
        )
    return test, paid[: len(test.rows)]
