"""A trained judge on the test rows, beside what it started from and what it has to beat."""

from dataclasses import dataclass

import numpy as np

from rubricate.evaluators.budget import Budget
from rubricate.evaluators.criterion import Criterion
from rubricate.evaluators.dataset import Dataset
from rubricate.evaluators.evaluation import (
    BASE,
    CHAIN_OF_RULE,
    RUBRIC,
    TRAINED,
    WARMED,
    Evaluation,
    compare,
    judge_within_budget,
    no_rubric_scores,
    simple_scores,
)
from rubricate.evaluators.matrix import COVERAGE_FLOOR, require_paid, score_matrix
from rubricate.evaluators.models import Model
from rubricate.evaluators.ruae.curve import Point, why_stalled
from rubricate.evaluators.rubric import Rubric
from rubricate.evaluators.scoring import Scorer


@dataclass(frozen=True)
class Contenders:
    """`warmed` is the base model after the warm-up, and `judge` is the rubric's own."""

    trained: Model
    warmed: Model | None
    base: Model
    judge: Model


@dataclass(frozen=True)
class TrainingEvaluation:
    """`parsed` is the share of the test texts to which each method gave a score."""

    evaluation: Evaluation
    parsed: dict[str, float]
    curve: list[Point]

    @property
    def verdict(self) -> str:
        if self.parsed[TRAINED] < COVERAGE_FLOOR:
            share = self.parsed[TRAINED]
            return f"Not usable: only {share:.0%} of the trained judge's replies hold a score."
        return self.evaluation.verdict

    @property
    def stalled(self) -> str | None:
        return why_stalled(self.curve)


def evaluate_training(
    rubric: Rubric,
    source: Rubric,
    dataset: Dataset,
    train: Dataset,
    models: Contenders,
    curve: list[Point],
    seed: int,
    budget: Budget,
) -> TrainingEvaluation:
    """`rubric` is the trained judge's, made from `source`, and `train` is what it learned from.

    Every model is asked by the very code that `score` runs.
    """
    unseen, searched = dataset.only("test").without(source.fitted_to), dataset.only("train")
    source.require_judge(models.judge.identity)
    plain = Criterion.plain(source.scale)
    on_train = models.judge.judge(source.frame, searched.texts, [plain])
    require_paid(on_train)
    test, judged = judge_within_budget(
        unseen, source.frame, [*source.judged_criteria, plain], models.judge, budget
    )
    texts, as_trained, on_test = test.texts, Scorer(rubric), [row[-1:] for row in judged]
    methods = {
        TRAINED: as_trained.totals(texts, models.trained),
        **({WARMED: as_trained.totals(texts, models.warmed)} if models.warmed else {}),
        BASE: as_trained.totals(texts, models.base),
        CHAIN_OF_RULE: Scorer(source, "cor").totals(texts, models.base),
        RUBRIC: Scorer(source).totals(texts, models.judge),
        **no_rubric_scores(searched, score_matrix(on_train, "expected")[:, 0], on_test),
        **simple_scores(train, test),
    }
    parsed = {method: float(np.mean(~np.isnan(scores))) for method, scores in methods.items()}
    covered = test.scored_rows(methods[TRAINED])
    evaluation = Evaluation(
        metric=test.brief.metric,
        results=compare(methods, test, np.arange(len(test.rows)), seed),
        labels=test.labels.values[covered].tolist(),
        scores=methods[TRAINED][covered].tolist(),
        coverage=len(covered) / len(test.rows),
        rows_over_budget=unseen.size - test.size,
        breakdown={},
    )
    return TrainingEvaluation(evaluation, parsed, curve)
